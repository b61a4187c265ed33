"""Small random wav2vec2 models, written by transformers itself."""

import json
from pathlib import Path

import torch
import transformers

LETTERS = "|ETAONIHSR'"
SIZES = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "conv_dim": [32] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
VARIANTS = {"base": {}, "xls-r": LARGE, "mms": LARGE | {"adapter_attn_dim": 8}}


def write_checkpoint(folder, variant="base", head=True):
    """A fine-tuned XLS-R has its blank last, as the usual tutorial leaves it. MMS nests its vocabulary."""
    folder = Path(folder)
    names = [*LETTERS.lower(), "[UNK]", "[PAD]"] if variant == "xls-r" else ["<pad>", "<unk>", *LETTERS]
    ids = {name: row for row, name in enumerate(names)}
    config = transformers.Wav2Vec2Config(
        vocab_size=len(ids), pad_token_id=ids.get("[PAD]", 0), **SIZES, **VARIANTS[variant]
    )
    torch.manual_seed(0)
    network = (transformers.Wav2Vec2ForCTC if head else transformers.Wav2Vec2ForPreTraining)(config)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if head and (parameter.ndim == 1 or "encoder.layers" in name or "lm_head" in name):
                parameter += 0.1 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    if head:
        (folder / "vocab.json").write_text(json.dumps({"eng": ids, "cmn": {}} if variant == "mms" else ids))
        (folder / "tokenizer_config.json").write_text(json.dumps({"target_lang": "eng"}))
    return folder


@torch.inference_mode()
def log_probs(folder, samples):
    """(frames, vocabulary), with the blank's column moved to the front."""
    network = transformers.Wav2Vec2ForCTC.from_pretrained(folder).eval()
    inputs = transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt")
    found, blank = network(inputs.input_values).logits[0].log_softmax(-1), network.config.pad_token_id
    return found[:, [blank, *(row for row in range(found.shape[1]) if row != blank)]]
