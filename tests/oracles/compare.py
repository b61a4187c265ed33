"""Measuring our engine against an oracle."""

import torch

from fangyan import Options


def our_tokens(engine, clips, **options):
    results = engine.decode(clips, Options(words=False, **options))
    return [list(result.hypothesis.tokens) for result in results]


@torch.inference_mode()
def differences(engine, oracle, samples):
    """The largest absolute difference in each of the network's outputs."""
    network = engine.network
    [result] = engine.decode([samples], Options(words=False, full_window=True))
    tokens = [*result.opening.prefix, *result.hypothesis.tokens]
    [states], cache = engine.encode([engine.family.features(samples, full_window=True)])
    logits = network.decoder.output(network.decoder(torch.tensor([tokens]), cache))[0]
    pairs = {
        "encoder": (states, oracle.encode(samples)),
        "decoder": (logits.log_softmax(-1), oracle.decoder_log_probs(samples, tokens)),
    }
    if network.ctc is not None:
        pairs["ctc"] = (network.ctc(states).log_softmax(-1), oracle.ctc_log_probs(samples))
    assert all(ours.shape == theirs.shape for ours, theirs in pairs.values())
    return {name: float((ours - theirs).abs().max()) for name, (ours, theirs) in pairs.items()}
