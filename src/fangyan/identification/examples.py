"""From labelled clips to the views that an identifier is trained on."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial

from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.identification.views import draw_view, reversed_view
from fangyan.models.family import Samples
from fangyan.recognition.cutting import Cutter
from fangyan.recognition.options import Options
from fangyan.recognition.reading import clip_blocks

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


def read_stretches(clip: Clip) -> list[Samples]:
    cutter = Cutter(clip_blocks(clip, Options()), _LONGEST_SECONDS, Options())
    stretches = [stretch.samples for stretch in cutter]
    if cutter.error:
        raise AudioError(cutter.error)
    return stretches


def make_examples(stretches: Sequence[Samples], views: int) -> list[Example]:
    """The stretches, `views` changed views (or one of each stretch, if that is more) and one reversed."""
    examples: list[Example] = [(Kind.CLEAN, stretch.view) for stretch in stretches]
    if stretches and views:
        turns = (divmod(turn, len(stretches)) for turn in range(max(views, len(stretches))))
        examples += [(Kind.CHANGED, partial(draw_view, stretches[index], number)) for number, index in turns]
        examples.append((Kind.REVERSED, partial(reversed_view, max(stretches, key=len))))
    return examples
