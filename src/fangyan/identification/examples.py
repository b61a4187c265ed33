"""From labelled clips to the views that an identifier is trained on."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial

from fangyan.audio import Samples
from fangyan.audio.decode import read_blocks
from fangyan.audio.segmenter import Segmenter
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.identification.views import draw_view, reversed_view

_LONGEST_SECONDS = 12.0
_VIEWS_PER_LABEL = 200
_MOST_VIEWS = 8  # Of one clip.


class Kind(IntEnum):
    CLEAN = 0
    CHANGED = 1  # Another voice and channel, with the same dialect.
    REVERSED = 2  # The same voice and channel, with no dialect.


Example = tuple[Kind, Callable[[], Samples]]  # Its samples are made only when they are wanted.


def view_counts(clips: Sequence[Clip]) -> dict[str | None, int]:
    """Views of each clip, by label: more for rare labels. Powers of two keep the cache valid for longer."""
    return {
        label: min(_MOST_VIEWS, 2 ** max(0, math.ceil(math.log2(_VIEWS_PER_LABEL / count))))
        for label, count in Counter(clip.dialect for clip in clips).items()
    }


def read_segments(clip: Clip) -> list[Samples]:
    if clip.audio is None:
        raise AudioError(f"The manifest names no audio for {clip.key}.")
    segmenter = Segmenter(
        read_blocks(clip.audio, start=clip.start, end=clip.end, channel=clip.channel), _LONGEST_SECONDS
    )
    segments = [segment.samples for segment in segmenter]
    if segmenter.error:
        raise AudioError(segmenter.error)
    return segments


def make_examples(segments: Sequence[Samples], views: int) -> list[Example]:
    """The segments, `views` changed views (or one of each segment, if that is more) and one reversed."""
    examples: list[Example] = [(Kind.CLEAN, segment.view) for segment in segments]
    if segments and views:
        turns = (divmod(turn, len(segments)) for turn in range(max(views, len(segments))))
        examples += [(Kind.CHANGED, partial(draw_view, segments[index], number)) for number, index in turns]
        examples.append((Kind.REVERSED, partial(reversed_view, max(segments, key=len))))
    return examples
