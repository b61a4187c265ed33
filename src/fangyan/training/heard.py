"""A model's record of the audio that it and its ancestors were trained on, so that none is tested on."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.errors import ModelError

FORMAT = 1
FILE = "training-audio.json"
_DIGITS = 20  # Of a file's SHA-256. The record holds no names, since a model may be published.


def fingerprint(clip: Clip, digest: str) -> Clip:
    """The clip with its file's digest for a path, so that it overlaps its copies wherever they are."""
    return Clip(clip.key, Path(digest[:_DIGITS]), start=clip.start, end=clip.end, channel=clip.channel)


def write_heard(folder: Path, fingerprints: Iterable[Clip]) -> None:
    spans: dict[str, dict[object, None]] = defaultdict(dict)
    for clip in fingerprints:
        spans[str(clip.audio)][clip.start, clip.end, clip.channel] = None
    record = {"format": FORMAT, "files": {digest: list(spans[digest]) for digest in sorted(spans)}}
    (folder / FILE).write_text(json.dumps(record, separators=(",", ":")) + "\n", "utf-8")


def read_heard(folder: Path) -> list[Clip]:
    """Empty for a model that keeps no record."""
    if not (path := folder / FILE).is_file():
        return []
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise ModelError(f"{path} was written by a later release. Upgrade fangyan.")
        return [
            fingerprint(
                Clip("", start=start and float(start), end=end and float(end), channel=channel), digest
            )
            for digest, spans in record["files"].items()
            for start, end, channel in spans
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError(
            f"{path} is damaged ({error}). Restore it, or delete it to train unchecked."
        ) from None
