"""The lists by which well-known kinds of corpus folder describe their recordings."""

from pathlib import Path

from fangyan.corpus.lhotse import partner
from fangyan.corpus.media import find_files, is_hidden
from fangyan.corpus.rows import file_in


def lists_in(folder: Path) -> list[Path]:
    """The lists of the first layout that the folder has."""
    layouts = (_own, _reference_set, _audio_folder, _common_voice, _lhotse, _shards)
    return next(filter(None, (layout(folder) for layout in layouts)), [])


def _own(folder: Path) -> list[Path]:
    return _named(folder, "manifest.jsonl", "data.jsonl", "data.list")[:1]


def _reference_set(folder: Path) -> list[Path]:
    return _matching(folder, "*/data.jsonl")


def _audio_folder(folder: Path) -> list[Path]:
    """Hugging Face's has a list at its top, or one in the folder of each set."""
    for pattern in ("", "*/", "*/*/"):
        files = _matching(folder, f"{pattern}[Mm]etadata.*")
        if lists := list({file.parent: file for file in files if _names_files(file)}.values()):
            return lists
    return []


def _names_files(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".jsonl"):
        return path.suffix == ".parquet"
    with path.open("rb") as file:
        return b"file_name" in file.read(2**16).replace(b"\0", b"").lower()


def _common_voice(folder: Path) -> list[Path]:
    """The other lists repeat rows of the validated one, or hold clips that failed or await review."""
    if not (folder / "clips").is_dir():
        return []
    return _named(folder, "validated.tsv") or _named(folder, "train.tsv", "dev.tsv", "test.tsv")


def _lhotse(folder: Path) -> list[Path]:
    files = _matching(folder, "*supervisions*.json*")
    return [file for file in files if partner(file, "supervisions", "recordings")]


def _shards(folder: Path) -> list[Path]:
    files = [file for pattern in ("", "*/", "*/*/") for file in _matching(folder, f"{pattern}*.parquet")]
    return [] if not files or find_files(folder) else files


def _named(folder: Path, *names: str) -> list[Path]:
    return [file for name in names if (file := file_in(folder, name)).is_file()]


def _matching(folder: Path, pattern: str) -> list[Path]:
    files = filter(Path.is_file, folder.glob(pattern))
    return sorted(file for file in files if not any(map(is_hidden, file.relative_to(folder).parts)))
