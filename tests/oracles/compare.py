"""Measuring our model against an oracle."""

import torch

from fangyan import Options
from fangyan.models.family import Request
from fangyan.recognition.decoding import decode
from tests.models.running import encoded


def our_tokens(model, clips, **options):
    results = decode(model, clips, Options(words=False, **options))
    return [list(result.hypothesis.tokens) for result in results]


@torch.inference_mode()
def differences(model, oracle, samples):
    """The largest absolute difference in each of the network's outputs, from the same samples."""
    family, network = model.family, model.network
    [states], cache = encoded(model, [family.features(samples, full_window=True)])
    [opening] = family.build_prefix(network.decoder, cache, [Request(samples, language="zh")])
    tokens = [*opening.tokens, *our_tokens(model, [samples], full_window=True)[0]]
    cache.length = 0
    logits = network.decoder.output(network.decoder(torch.tensor([tokens]), cache))[0]
    pairs = {
        "encoder": (states, oracle.encode(samples)),
        "decoder": (logits.log_softmax(-1), oracle.decoder_log_probs(samples, tokens)),
    }
    if network.ctc is not None:
        pairs["ctc"] = (network.ctc(states).log_softmax(-1), oracle.ctc_log_probs(samples))
    assert all(ours.shape == theirs.shape for ours, theirs in pairs.values())
    return {name: float((ours - theirs).abs().max()) for name, (ours, theirs) in pairs.items()}
