"""Giving each word a speaker, and splitting segments where the speaker changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import geometric_mean

import numpy as np

from fangyan.errors import UsageError
from fangyan.finishing.speakers.turns import Turn
from fangyan.finishing.speakers.viterbi import best_path
from fangyan.results import Segment, Word
from fangyan.text.join import separator
from fangyan.text.words import word_pieces, word_spans

_SLACK = 0.15  # Seconds by which the times of words and of turns may disagree.
_PAUSE = 0.2  # Seconds between two words that make as good a break as a mark.
# Of a change of speaker, in words. Twice the lower is over 1, so no lone word is cut out from between others.
_CHANGE_COST, _CHANGE_COST_AT_BREAK = 1.5, 0.55


def split_at_turns(segments: Sequence[Segment], turns: Sequence[Turn], names: Sequence[str]) -> list[Segment]:
    """The same text and words, in segments of one speaker each. `names` are by the speakers' numbers.

    A segment without word times, or whose words no longer match its text, goes whole to the speaker who
    talks longest in it.
    """
    if not turns:
        return list(segments)
    timeline = _Timeline(turns)
    if timeline.count > len(names):
        raise UsageError(f"There are {timeline.count} speakers, but only {len(names)} names.")
    return [part for segment in segments for part in _split(segment, timeline, names)]


class _Timeline:
    """Turns in order and without overlap, for looking up by time."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._starts = np.array([turn.start for turn in turns])
        self._ends = np.array([turn.end for turn in turns])
        self._speakers = np.array([turn.speaker for turn in turns])
        self.count = int(self._speakers.max()) + 1

    def shares(self, start: float, end: float) -> np.ndarray:
        """Each speaker's share of the speech between two times. In a silence, the nearest has it all."""
        near = slice(max(0, self._ends.searchsorted(start) - 1), self._starts.searchsorted(end) + 1)
        overlaps = np.minimum(self._ends[near], end) - np.maximum(self._starts[near], start)
        weights = overlaps.clip(0) if overlaps.max() > 0 else overlaps == overlaps.max()
        return np.bincount(self._speakers[near], weights, self.count) / weights.sum()


def _split(segment: Segment, timeline: _Timeline, names: Sequence[str]) -> Iterator[Segment]:
    text, words, spans = segment.text, segment.words, word_spans(segment.text)
    if not words or [text[start:end] for start, end in spans] != [word.text for word in words]:
        yield replace(segment, speaker=names[int(timeline.shares(segment.start, segment.end).argmax())])
        return
    between = [text[end:start] for (_, end), (start, _) in pairwise(spans)]
    speakers = best_path(
        np.array([timeline.shares(word.start - _SLACK, word.end + _SLACK) for word in words]),
        np.array([_change_cost(*pair, gap) for pair, gap in zip(pairwise(words), between, strict=True)]),
    )
    changes = (np.flatnonzero(np.diff(speakers)) + 1).tolist()
    if not changes:
        yield replace(segment, speaker=names[speakers[0]])
        return
    pieces = word_pieces(text)
    for first, stop in pairwise([0, *changes, len(words)]):
        own = words[first:stop]
        yield replace(
            segment,
            start=own[0].start if first else segment.start,
            end=own[-1].end if stop < len(words) else segment.end,
            text="".join(pieces[first:stop]).strip(),
            words=own,
            confidence=None if segment.confidence is None else _confidence(own),
            speaker=names[speakers[first]],
        )


def _confidence(words: Sequence[Word]) -> float:
    return round(geometric_mean(word.confidence for word in words), 4)


def _change_cost(before: Word, after: Word, between: str) -> float:
    # Alphabetic words always have a space between them. Between Chinese characters, one ends a phrase.
    is_plain_space = between.isspace() and separator(before.text, after.text)
    pause = _PAUSE if between and not is_plain_space else after.start - before.end
    return float(np.interp(pause, (0, _PAUSE), (_CHANGE_COST, _CHANGE_COST_AT_BREAK)))
