"""Measuring our engine against an oracle."""

import torch

from fangyan import Options
from fangyan.models.family import Request


def our_tokens(engine, clips, **options):
    results = engine.decode(clips, Options(words=False, **options))
    return [list(result.hypothesis.tokens) for result in results]


@torch.inference_mode()
def differences(engine, oracle, samples):
    """The largest absolute difference in each of the network's outputs, from the same samples."""
    family, network = engine.family, engine.network
    [states], cache = engine.encode([family.features(samples, full_window=True)])
    [opening] = family.open(network.decoder, cache, [Request(samples, language="zh")])
    tokens = [*opening.prefix, *our_tokens(engine, [samples], full_window=True)[0]]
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
