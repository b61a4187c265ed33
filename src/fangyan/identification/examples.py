"""From labelled clips to the views that an identifier is trained on."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fangyan.audio.decode import read_blocks
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.identification.views import draw_view
from fangyan.models.family import Samples
from fangyan.recognition.cutting import Cutter
from fangyan.recognition.options import Options

_LONGEST_SECONDS = 12.0
_VIEWS_PER_LABEL = 200
_MOST_VIEWS = 8  # Of one clip.


def view_counts(clips: Sequence[Clip]) -> dict[str | None, int]:
    """Views of each clip, by label: more for rare labels. Powers of two keep the cache valid for longer."""
    return {
        label: min(_MOST_VIEWS, 2 ** max(0, math.ceil(math.log2(_VIEWS_PER_LABEL / count))))
        for label, count in Counter(clip.dialect for clip in clips).items()
    }


def read_views(clip: Clip, count: int) -> tuple[list[Samples], list[Samples]]:
    """The clip's stretches of speech, and `count` changed views of them, or one of each if that is more."""
    assert clip.audio is not None
    blocks = read_blocks(clip.audio, start=clip.start, end=clip.end, channel=clip.channel)
    cutter = Cutter(blocks, _LONGEST_SECONDS, Options())
    stretches = [stretch.samples for stretch in cutter]
    if cutter.error:
        raise AudioError(cutter.error)
    if not stretches or not count:
        return stretches, []
    # Seeded by the sound, so that neither a clip's name nor its place in the manifest changes its views.
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(stretches[0].tobytes()).digest()[:8]))
    turns = range(max(count, len(stretches)))
    return stretches, [draw_view(stretches[turn % len(stretches)], rng) for turn in turns]
