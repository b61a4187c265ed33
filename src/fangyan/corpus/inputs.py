"""The clips meant by a command line's mix of recordings, folders and lists."""

from collections.abc import Sequence
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import is_manifest, read_manifest
from fangyan.corpus.media import common_folder, find_recordings, unique_keys
from fangyan.errors import DataError


def collect_clips(
    inputs: Sequence[str | Path], *, encoding: str = "utf-8", tier: str | None = None
) -> list[Clip]:
    """Clips in input order, with unique keys. A missing recording still gives a clip."""
    entries: list[Clip | Path] = []
    source_of_key: dict[str, Path] = {}
    recordings: dict[Path, Path] = {}  # The absolute path of each, by the path as given.
    seen: set[Path] = set()
    roots = []
    for path in map(Path, inputs):
        if is_manifest(path):
            entries += _listed_clips(path, encoding, tier, source_of_key)
            continue
        is_folder = path.is_dir()
        files = find_recordings(path) if is_folder else [path]
        if not files:
            raise DataError(f"{path} holds no audio or video files.")
        root = path if is_folder else path.parent
        roots.append(root.resolve())
        for file in files:
            full = roots[-1] / file.relative_to(root)
            if full not in seen:
                seen.add(full)
                recordings[file] = full
                entries.append(file)
    common = common_folder(roots)
    keys = dict(zip(recordings, unique_keys([*recordings.values()], common, source_of_key), strict=True))
    return [entry if isinstance(entry, Clip) else Clip(keys[entry], entry) for entry in entries]


def _listed_clips(path: Path, encoding: str, tier: str | None, source_of_key: dict[str, Path]) -> list[Clip]:
    clips = read_manifest(path, encoding=encoding, tier=tier, needs_text=False)
    for clip in clips:
        if clip.key in source_of_key:
            raise DataError(f"{path}: the key '{clip.key}' is also in {source_of_key[clip.key]}.")
        source_of_key[clip.key] = path
    return clips
