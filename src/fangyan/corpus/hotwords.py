"""The user's list of hotwords, whatever model it is used with. Importing this does not import torch."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fangyan.corpus.rows import numbered_lines, place, read_text
from fangyan.errors import DataError, UsageError

MAX_PHRASES = 200_000
MAX_CHARACTERS = 64
MAX_WEIGHT = 100

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_SEPARATOR = re.compile(rf"[\t,;|、]|(?<!\d):(?=\s*{_NUMBER}\s*$)")
_SPACED_NUMBER = re.compile(rf"(.*\S) +({_NUMBER})")
_DECIMAL_COMMA = re.compile(r'([;\t] *"?\d+),(\d+"?[;\s]*)$')
_HEADING = re.compile(
    r"(?:hot ?words?|phrases?|words?|热词|熱詞|词语)\W*(?P<weights>weights?|权重|權重)?\W?", re.I
)
_TITLE_LINES = 4

type HotwordSource = Hotwords | os.PathLike[str] | str | Iterable[str] | Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Hotwords:
    """Make one with `of`, `parse` or `read`, and pass it to many calls: a model compiles it only once."""

    phrases: tuple[str, ...]
    weights: tuple[float, ...]

    @classmethod
    def of(cls, source: HotwordSource) -> Hotwords:
        """From phrases, a mapping of phrases to weights, or a file's path."""
        if isinstance(source, Hotwords):
            return source
        if isinstance(source, os.PathLike):
            return cls.read(Path(source))
        if isinstance(source, str):
            raise UsageError("Give hotwords as a list of phrases, or the Path of a file; not as one string.")
        pairs = source.items() if isinstance(source, Mapping) else ((phrase, 1.0) for phrase in source)
        return cls._checked((_Entry("Hotwords", *pair) for pair in pairs), UsageError)

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8") -> Hotwords:
        return cls.parse(read_text(path, encoding), path)

    @classmethod
    def parse(cls, text: str, source: Path = Path("hotwords")) -> Hotwords:
        """A phrase a line, each with an optional weight."""
        if len(text) > 2 * MAX_PHRASES * MAX_CHARACTERS:
            raise DataError(f"{source} is too large for a list of up to {MAX_PHRASES:,} hotwords.")
        return cls._checked(_with_spaced_weights(list(_entries(text, source))), DataError)

    @classmethod
    def _checked(cls, entries: Iterable[_Entry], error: type[Exception]) -> Hotwords:
        weights: dict[str, float] = {}
        for where, phrase, given in entries:
            weight = 1.0 if given is None else given
            if not isinstance(phrase, str) or not isinstance(weight, int | float):
                raise error(f"{where}: expected text and a number, not {phrase!r} and {weight!r}.")
            phrase = " ".join(unicodedata.normalize("NFKC", phrase).split())
            if len(phrase) > MAX_CHARACTERS:
                raise error(f"{where}: '{phrase[:20]}…' is longer than {MAX_CHARACTERS} characters.")
            if not 0 < weight <= MAX_WEIGHT:
                raise error(f"{where}: the weight of '{phrase}' must be above 0 and at most {MAX_WEIGHT}.")
            if any(map(str.isalnum, phrase)):
                weights[phrase] = max(weight, weights.get(phrase, 0))
            if len(weights) > MAX_PHRASES:
                raise error(f"{where}: a list may hold at most {MAX_PHRASES:,} hotwords.")
        return cls(tuple(weights), tuple(weights.values()))

    def __len__(self) -> int:
        return len(self.phrases)


class _Entry(NamedTuple):
    where: str
    phrase: str
    weight: float | None


def _below_heading(text: str) -> list[tuple[int, str]]:
    """A title may stand above a heading of two columns. A lone `Word` after the first line is a phrase."""
    lines = [(number, line) for number, line in numbered_lines(text) if not line.startswith("#")]
    for index, (_, line) in enumerate(lines[: _TITLE_LINES + 1]):
        heading = _HEADING.fullmatch(line.strip(' ",;|'))
        if heading and (index == 0 or heading["weights"]):
            return lines[index + 1 :]
    return lines


def _entries(text: str, source: Path) -> Iterator[_Entry]:
    has_weights = False
    several: list[str] = []  # The lines with more than one phrase.
    for number, line in _below_heading(unicodedata.normalize("NFKC", text)):
        cells = [cell.strip(' "') for cell in _SEPARATOR.split(_DECIMAL_COMMA.sub(r"\1.\2", line))]
        cells, where = [cell for cell in cells if cell], place(source, number)
        weight = float(cells.pop()) if len(cells) == 2 and re.fullmatch(_NUMBER, cells[1]) else None
        if len(cells) > 1 and any(re.fullmatch(_NUMBER, cell) for cell in cells):
            raise DataError(f"{where}: expected a phrase and one weight, not '{line[:80]}'.")
        has_weights |= weight is not None
        several += [where] if len(cells) > 1 else []
        if has_weights and several:
            raise DataError(f"{several[0]}: other lines have a weight after the phrase, but this has text.")
        yield from (_Entry(where, cell, weight) for cell in cells)


def _with_spaced_weights(entries: list[_Entry]) -> Iterator[_Entry]:
    """After a space, a number is a weight in `解放碑 2`. In `iPhone 15`, the other lines must tell."""
    matches = [None if each.weight is not None else _SPACED_NUMBER.fullmatch(each.phrase) for each in entries]
    spaced_weights = any(match and not match[1][-1].isascii() for match in matches)
    for entry, match in zip(entries, matches, strict=True):
        if match is None or (not spaced_weights and not all(matches)):
            yield entry
        elif not match[1][-1].isascii() or (spaced_weights and all(matches)):
            yield _Entry(entry.where, match[1], float(match[2]))
        else:
            raise DataError(
                f"{entry.where}: is {match[2]} a weight or part of the phrase? "
                f"Write '{match[1]},{match[2]}' or '{entry.phrase},1'."
            )
