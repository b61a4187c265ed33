"""FireRedASR2's own code with its defaults: beam 3."""

from types import SimpleNamespace

import torch

from benchmarks.sides import Runner, in_batches
from benchmarks.steering import steer_step
from tests.oracles import firered


def load(folder, threads):
    torch.set_num_threads(threads)
    recognizer = firered.load_recognizer(folder)
    search = SimpleNamespace(step=0, frames=[])

    def begin(_, inputs, encoded):
        search.step, search.frames = 0, encoded[1].tolist()

    def steer(_, inputs, logits):
        by_clip = logits.unflatten(0, (len(search.frames), -1))
        steer_step(by_clip.numpy(), search.step, search.frames, firered.EOS)
        search.step += 1

    recognizer.model.encoder.register_forward_hook(begin)
    recognizer.model.decoder.tgt_word_prj.register_forward_hook(steer)

    def batch(paths):
        return [result["text"] for result in recognizer.transcribe(paths, paths)]

    return Runner(lambda path: batch([path])[0], in_batches(batch))
