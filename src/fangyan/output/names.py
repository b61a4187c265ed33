"""File names for keys, which may hold anything."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f]|^[. ]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_MAX_BYTES = 230  # File systems allow 255; the rest is for a number and the extension.


def file_stems(keys: Iterable[str]) -> dict[str, str]:
    """A stem for each key that is valid on every system, stays in its folder and is shared with no other."""
    stems = {key: _safe(key) for key in keys}
    taken: set[str] = set()
    clashes: Counter[str] = Counter()
    # Keys that are already good names choose first, and so keep them.
    for key in sorted(stems, key=lambda key: stems[key] != key):
        plain = stems[key]
        while _folded(stems[key]) in taken:
            clashes[_folded(plain)] += 1
            stems[key] = f"{plain}~{clashes[_folded(plain)] + 1}"
        taken.add(_folded(stems[key]))
    return stems


def _safe(key: str) -> str:
    stem = _UNSAFE.sub("_", key.encode(errors="replace")[:_MAX_BYTES].decode(errors="ignore"))
    return f"_{stem}" if not stem or _WINDOWS_DEVICE.match(stem) else stem


def _folded(stem: str) -> str:
    """The form in which macOS and Windows compare names."""
    return unicodedata.normalize("NFD", stem).casefold()
