"""How the organisers' script cuts a hypothesis that repeats itself."""

import re
from collections import Counter

import numpy as np

_PIECE = re.compile(r"[A-Za-z0-9]+|\S")


def cut_loop(text: str) -> str:
    """The text up to the end of the first copy of its dominant repeated block, if it has one."""
    pieces = _PIECE.findall(text)
    # One character for each distinct piece, so that blocks of pieces are substrings.
    symbols = {piece: chr(number) for number, piece in enumerate(set(pieces))}
    spelled = "".join(map(symbols.__getitem__, pieces))
    if kept := _back_to_back(spelled, shortest=8, fewest_copies=2) or _scattered(spelled):
        return text[: list(_PIECE.finditer(text))[kept - 1].end()]
    return text[: _back_to_back(text, shortest=6, fewest_copies=3)].strip()


def _back_to_back(text: str, shortest: int, fewest_copies: int) -> int | None:
    """Where the first copy ends, for the block whose consecutive copies cover the most text."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    covered, end = 0, None
    # Ties go to the block with more copies, so a longer block has to cover strictly more.
    for length in range(shortest, len(text) // fewest_copies + 1):
        copies = max(fewest_copies, covered // length + 1)
        if copies * length > len(text):
            continue
        echoes = (codes[length:] == codes[:-length]).tobytes()
        while (start := echoes.find(b"\1" * (length * (copies - 1)))) >= 0:
            covered, end = copies * length, start + length
            copies += 1
    return end


def _scattered(text: str) -> int | None:
    """Where the first copy ends, for the best block of 12 to 40 that stands three times anywhere."""
    if len(text) < 36:
        return None
    covered, end = 0, None
    for length in range(12, min(40, len(text)) + 1):
        blocks = Counter(text[start : start + length] for start in range(len(text) - length + 1))
        [(block, copies)] = blocks.most_common(1)  # The earliest among equals.
        if copies < 3:
            break
        if copies * length > covered:
            covered, end = copies * length, text.index(block) + length
    return end
