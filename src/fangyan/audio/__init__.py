"""From files to samples, speech segments and features."""

from typing import Literal

SAMPLE_RATE = 16000
RATES = range(1000, 768_001)  # Hertz, of what can be read.
SampleFormat = Literal["s16le", "s16be", "s32le", "f32le", "u8", "mulaw", "alaw"]  # Of raw bytes.
