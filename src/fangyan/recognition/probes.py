"""The speech on which int8 is compared with float32, and how one of our own networks is run on it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from fangyan.audio import effects
from fangyan.languages import CHINESE
from fangyan.models.family import Request, Samples
from fangyan.recognition.engine import Engine
from fangyan.recognition.options import Options
from fangyan.runtime.calibration import Outputs, Probe, spoken_frames


def calibration_clips(example: Samples) -> list[Samples]:
    """A clip as it is, and in a higher, quieter voice that telephones from a noisy room."""
    rng = np.random.default_rng(0)
    voice = effects.reverberate(effects.change_speed(example, 1.15), effects.room_response(0.3, rng))
    noisy = effects.add_noise(voice, effects.coloured_noise(len(voice), 1, rng), snr_db=25)
    return [example, effects.telephone(0.3 * noisy)]


def engine_probes(engine: Engine, clips: Sequence[Samples]) -> list[Probe]:
    """A probe for each of some clips that hold the same words."""
    tokens = decoder_tokens(engine, clips[0])
    return [partial(probe_outputs, engine, clip, tokens) for clip in clips]


@torch.inference_mode()
def decoder_tokens(engine: Engine, samples: Samples) -> list[int]:
    """The prefix for a clip, and the first of the tokens that the model writes after it."""
    family = engine.family
    states, kv_cache = engine.encode([family.features(samples, full_window=False)])
    [opening] = family.open(engine.network.decoder, kv_cache, [Request(samples, language=CHINESE)])
    quickest = Options(
        search="ctc-greedy" if family.config.ctc else None, beam=1, words=False, language=CHINESE
    )
    [heard] = engine.finish([samples], states, quickest)
    return [*opening.prefix, *heard.hypothesis.tokens[:40]]


def probe_outputs(engine: Engine, samples: Samples, tokens: Sequence[int]) -> Outputs:
    """What the network makes of a clip, when its decoder is given `tokens`."""
    family, network = engine.family, engine.network
    [states], kv_cache = engine.encode([family.features(samples, full_window=False)])
    # A model may make nothing of synthetic speech, and each layer's check needs tokens that differ.
    size = len(family.vocabulary)
    others = range(size // 2, size, max(1, size // 16))
    logits = network.decoder.output(network.decoder(torch.tensor([[*tokens, *others]]), kv_cache))
    frames = spoken_frames(states, samples, family.frame_seconds)
    return Outputs(frames, logits[0, : len(tokens)], network.ctc(states) if network.ctc else None)
