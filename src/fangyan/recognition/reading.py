"""From a clip to its blocks of samples, as the options ask."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fangyan.audio.decode import read_blocks
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.options import Options


def clip_blocks(clip: Clip, options: Options, file: BinaryIO | None = None) -> Iterator[np.ndarray]:
    """The clip's part of its recording, or of the open and seekable `file` if one is given."""
    source = clip.audio if file is None else file
    if source is None:
        raise AudioError(f"The manifest names no audio for {clip.key}.")
    yield from source_blocks(source, options, start=clip.start, end=clip.end, channel=clip.channel)


def source_blocks(source: Path | BinaryIO, options: Options, **others: Any) -> Generator[np.ndarray]:
    """The blocks of a path or an open file. `others` are further keywords of `read_blocks`."""
    return read_blocks(
        source,
        split=options.channels == "split",
        track=options.track,
        rate=options.rate,
        language=options.language,
        **others,
    )
