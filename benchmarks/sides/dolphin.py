"""dataoceanai-dolphin with its defaults: attention rescoring, beam 10."""

from pathlib import Path

import torch

from benchmarks.sides import Runner, in_batches
from benchmarks.steering import steer_ctc
from benchmarks.wav import read_wav
from fangyan.recognition.decoding import decode
from tests.oracles import dolphin


def load(folder, threads, *, digest):
    torch.set_num_threads(threads)
    package, model = dolphin.import_package(), dolphin.load_model(Path(folder), digest)
    model.ctc.ctc_lo.register_forward_hook(lambda _, inputs, logits: steer_ctc(logits.detach().numpy()))
    tokenizer = package.init_tokenizer(model.model_configs)

    def waveform(path):
        return torch.from_numpy(read_wav(path))[None]

    @torch.no_grad()
    def batch(paths):
        # The package has no call for a batch, but the method under `transcribe` takes one.
        features = package.extract_feats([waveform(path) for path in paths], model.model_configs)
        (results,) = decode(
            model,
            ["attention_rescoring"],
            features["feats"],
            features["feats_lengths"],
            beam_size=10,
            infos={"tokenizer": tokenizer},
        ).values()
        kept = (package._filter_nonspecial_tokens(result.tokens, tokenizer) for result in results)
        return [tokenizer.detokenize(tokens)[0] for tokens in kept]

    return Runner(lambda path: package.transcribe(model, waveform(path)).text_nospecial, in_batches(batch))
