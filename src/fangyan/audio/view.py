"""Several readers of one open file, each with a position of its own."""

import os
from collections.abc import Mapping
from typing import BinaryIO, Literal


class FileView:
    """Reads a seekable file as if it ended at `size`, and held each of `patches` at its offset."""

    def __init__(
        self, file: BinaryIO, *, size: int | None = None, patches: Mapping[int, bytes] | None = None
    ) -> None:
        self._file, self._patches = file, patches or {}
        self.name = str(getattr(file, "name", ""))  # FFmpeg knows some formats by their suffix alone.
        self.size = file.seek(0, os.SEEK_END) if size is None else size
        self._position = 0

    def at(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes from `offset`, leaving the position as it is."""
        if not 0 <= offset < self.size:
            return b""
        self._file.seek(offset)
        data = self._file.read(min(count, self.size - offset))
        for start, patch in self._patches.items():
            if -len(patch) < (first := start - offset) < len(data):
                part = patch[max(0, -first) : len(data) - first]
                data = data[: max(0, first)] + part + data[max(0, first) + len(part) :]
        return data

    def number(self, offset: int, count: int, order: Literal["big", "little"] = "big") -> int:
        return int.from_bytes(self.at(offset, count), order)

    def read(self, count: int) -> bytes:
        data = self.at(self._position, count)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        if target < 0:
            return -1  # A damaged index can point anywhere, and FFmpeg takes this for a failed seek.
        self._position = target
        return target

    def tell(self) -> int:
        return self._position
