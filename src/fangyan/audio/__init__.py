"""From files to samples, speech segments and features."""

SAMPLE_RATE = 16000
