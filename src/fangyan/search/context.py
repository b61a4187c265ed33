"""The context graph: an Aho-Corasick automaton that rewards hypotheses for spelling listed phrases.

It reads bytes, so that a match does not depend on where a model's tokens begin and end. A node is the bytes
matched so far. Failure links and arcs are worked out when first needed, so a long list compiles quickly.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_REMEMBERED = 1 << 16
_TWO_LETTERS = re.compile(b"[a-z]{2}")


def _begins_any(start: bytes, ordered: Sequence[bytes]) -> bool:
    index = bisect_left(ordered, start)
    return index < len(ordered) and ordered[index].startswith(start)


class Spellings:
    """What each token of a vocabulary spells, and the reverse."""

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.pieces = pieces
        # Word pieces hold their spaces where they happen to, whereas a model that spells decides on each.
        self.is_by_letter = b" " in pieces and not any(map(_TWO_LETTERS.search, pieces))
        self.tokens: dict[bytes, list[int]] = {}
        for token, piece in enumerate(pieces):
            self.tokens.setdefault(self.fold(piece), []).append(token)
        self.sorted = sorted(self.tokens)

    def fold(self, spelling: bytes) -> bytes:
        """Letter case never decides a match, and spaces do so only for a model that writes by letter."""
        return spelling.lower() if self.is_by_letter else spelling.lower().replace(b" ", b"")


class Match(NamedTuple):
    """Where a hypothesis stands in the graph."""

    node: bytes = b""
    earned: float = 0.0  # By whole phrases.
    advanced: float = 0.0  # For the phrase under way, and given back if that fails.
    spent: tuple[bytes, ...] = ()  # Phrases that earn no more.

    @property
    def held(self) -> float:
        return self.earned + self.advanced


class ContextGraph:
    def __init__(self, bonuses: Mapping[bytes, float], spellings: Spellings) -> None:
        """`bonuses` gives, for each folded phrase, what it adds to a hypothesis's log-probability."""
        self._bonuses, self._spellings, self.is_by_letter = bonuses, spellings, spellings.is_by_letter
        self._sorted = sorted(bonuses)
        self._ranked = np.array([bonuses[phrase] / len(phrase) for phrase in self._sorted])
        self._step = lru_cache(_REMEMBERED)(self._step)  # type: ignore[method-assign]
        self._advance = lru_cache(_REMEMBERED)(self._advance)  # type: ignore[method-assign]
        self.arcs = lru_cache(_REMEMBERED)(self.arcs)  # type: ignore[method-assign]

    def follow(self, match: Match, token: int, once: bool = False) -> Match:
        """A decoder is not tied to the audio's frames: paid more than `once`, it would repeat a phrase."""
        node, ended, advanced = self._step(match.node, token)
        earned, spent = match.earned, match.spent
        for phrase in ended:
            if phrase not in spent:
                earned, spent = earned + self._bonuses[phrase], (*spent, phrase) if once else spent
        return Match(node, earned, advanced, spent)

    def read(self, tokens: Sequence[int]) -> Match:
        match = Match()
        for token in tokens:
            match = self.follow(match, token)
        return match

    def arcs(self, node: bytes) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The tokens that carry a phrase on from the node, and the bonus held after each."""
        bonuses = {
            token: self._bonuses.get(node + piece, 0.0) + self._advance(node + piece)
            for piece in self._onward(node, b"")
            for token in self._spellings.tokens.get(piece, ())
        }
        return np.fromiter(bonuses, np.intp), np.fromiter(bonuses.values(), np.float32)

    def largest_gains(self) -> dict[int, float]:
        """For each token that is part of a phrase, about the most that it can add. For short lists only."""
        gains: dict[int, float] = {}
        for phrase in self._sorted:
            for node in (phrase[:end] for end in range(len(phrase))):
                for token, held in zip(*(each.tolist() for each in self.arcs(node)), strict=True):
                    gains[token] = max(gains.get(token, 0.0), held - self._advance(node))
        return gains

    def _onward(self, node: bytes, piece: bytes) -> Iterator[bytes]:
        """Each longer piece that begins a token and carries a phrase on from the node, in order."""
        read = node + piece
        first, last = self._span(read)
        first += read in self._bonuses
        while first < last:
            longer = self._sorted[first][len(node) : len(read) + 1]
            if _begins_any(longer, self._spellings.sorted):
                yield longer
                yield from self._onward(node, longer)
            first = bisect_left(self._sorted, node + longer + b"\xff", first, last)

    def _step(self, node: bytes, token: int) -> tuple[bytes, tuple[bytes, ...], float]:
        """The next node, the phrases that ended on the way, and the advance there."""
        piece = self._spellings.pieces[token].lower()
        # A Latin phrase neither starts nor ends among a token's letters: "ai" is not in "said" or "air".
        ended, starts = [], True
        for index, byte in enumerate(piece):
            if byte != ord(" ") or self.is_by_letter:
                node = self._fall_back(node + bytes([byte])) if node or starts or byte > 127 else b""
                if not _TWO_LETTERS.match(piece, index):
                    ended += self._ending(node)
            starts = not ord("a") <= byte <= ord("z")
        return node, tuple(ended), self._advance(node)

    def _fall_back(self, read: bytes) -> bytes:
        """Follow failure links: the longest ending of what was read that begins a phrase."""
        while read and not _begins_any(read, self._sorted):
            read = read[1:]
        return read

    def _ending(self, node: bytes) -> list[bytes]:
        """The longest phrase that ends here, if any does."""
        return [node[start:] for start in range(len(node)) if node[start:] in self._bonuses][:1]

    def _advance(self, node: bytes) -> float:
        """The node's share of the best phrase that it begins, which keeps a hypothesis in the beam."""
        first, last = self._span(node)
        first += node in self._bonuses
        return len(node) * float(self._ranked[first:last].max(initial=0))

    def _span(self, node: bytes) -> tuple[int, int]:
        """The phrases that begin with the node. No UTF-8 holds the byte 255."""
        return bisect_left(self._sorted, node), bisect_left(self._sorted, node + b"\xff")
