"""From files to samples, speech segments and features."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # Help and scoring must not wait for NumPy.
    import numpy as np
    from numpy.typing import NDArray

type Samples = NDArray[np.float32]  # One channel at 16 kHz, from -1 to 1.

SAMPLE_RATE = 16000
RATES = range(1000, 768_001)  # Hertz, of what can be read.
SampleFormat = Literal["s16le", "s16be", "s32le", "f32le", "u8", "mulaw", "alaw"]  # Of raw bytes.
