"""The programs that are compared. Each runs alone in a process, and imports only what it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PEER_BATCH = 8


@dataclass(frozen=True)
class Runner:
    """A loaded model: from WAV files to text."""

    one: Callable[[str], str]
    many: Callable[[list[str]], list[str]] | None = None


def in_batches(transcribe: Callable[[list[str]], list[str]]) -> Callable[[list[str]], list[str]]:
    """Give a peer batches of like length, so that it pads little."""

    def many(paths: list[str]) -> list[str]:
        ordered = sorted(paths, key=lambda path: Path(path).stat().st_size)
        texts: dict[str, str] = {}
        for first in range(0, len(ordered), PEER_BATCH):
            batch = ordered[first : first + PEER_BATCH]
            texts.update(zip(batch, transcribe(batch), strict=True))
        return [texts[path] for path in paths]

    return many
