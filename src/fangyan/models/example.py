"""The synthetic speech on which a model is tried at its first load, as when int8 is compared with float32."""

from importlib.resources import as_file, files

import numpy as np

from fangyan.audio import Samples, effects
from fangyan.audio.decode import read_samples


def example_speech() -> Samples:
    with as_file(files("fangyan") / "data" / "example.flac") as path:
        return read_samples(path)


def calibration_clips() -> list[Samples]:
    """The example as it is, and in a higher, quieter voice that telephones from a noisy room."""
    example, rng = example_speech(), np.random.default_rng(0)
    voice = effects.reverberate(effects.change_speed(example, 1.15), effects.room_response(0.3, rng))
    noisy = effects.add_noise(voice, effects.coloured_noise(len(voice), 1, rng), snr_db=25)
    return [example, effects.telephone(0.3 * noisy)]
