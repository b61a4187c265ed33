"""From a clip to its blocks of samples, as the options ask."""

from collections.abc import Iterator

import numpy as np

from fangyan.audio.decode import read_blocks
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.recognition.options import Options


def clip_blocks(clip: Clip, options: Options) -> Iterator[np.ndarray]:
    if clip.audio is None:
        raise AudioError(f"The manifest names no audio for {clip.key}.")
    split = options.channels == "split"
    yield from read_blocks(clip.audio, start=clip.start, end=clip.end, channel=clip.channel, split=split)
