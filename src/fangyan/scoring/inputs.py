"""References and systems, from the files that a user names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import DIALECT_AS_WRITTEN, typed_label
from fangyan.corpus.manifest import SUBMISSION_FILES, read_manifest, read_results
from fangyan.errors import DataError, UsageError

# About three hours of speech. Aligning two texts takes memory in proportion to both lengths.
MAX_CHARACTERS = 50_000


class Row(NamedTuple):
    """What a reference or a system says about one utterance. None where it says nothing."""

    text: str | None = None
    dialect: str | None = None  # As written: the organisers' script compares labels exactly.
    speaker: str | None = None
    failed: bool = False


Rows = Mapping[str, Row]


@dataclass(frozen=True, slots=True)
class Inputs:
    references: Rows
    systems: Mapping[str, Rows]  # By name.


def read_inputs(paths: Sequence[Path], encoding: str = "utf-8", tier: str | None = None) -> Inputs:
    """A reference followed by hypotheses, or files that each hold both sides."""
    first, *others = paths
    leading = read_manifest(first, encoding=encoding, tier=tier, audio=False)
    files = {path: read_results(path, encoding=encoding, tier=tier) for path in _join_submissions(others)}
    if _holds(leading, "pred_text", "pred_full", "pred_dialect"):
        files = {first: leading} | files
        references = _merged_references(files)
    elif not others:
        raise UsageError(
            f"{first} has no pred_text or pred_dialect. Name a reference and then hypotheses: "
            "fangyan score REFERENCE HYPOTHESES..."
        )
    else:
        references = _rows(first, leading, "ref")
    if not any(row.text is not None or row.dialect for row in references.values()):
        raise DataError(f"{first} has neither transcripts nor dialect labels to score against.")
    systems = (_rows(path, clips, "pred") for path, clips in files.items())
    return Inputs(references, dict(zip(_names(list(files)), systems, strict=True)))


@cache
def folded_label(written: str | None) -> str | None:
    """The label meant by a written one. An ambiguous one stays as it is, and so matches no known label."""
    try:
        return typed_label(written or "")
    except UsageError:
        return written


def _join_submissions(paths: Sequence[Path]) -> list[Path]:
    """asr.jsonl and lid.jsonl of one folder are one system."""
    return [
        path.parent
        if path.name in SUBMISSION_FILES and all(path.with_name(name) in paths for name in SUBMISSION_FILES)
        else path
        for path in paths
    ]


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest kind of name that tells the files apart."""
    short = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    return short if len(set(short)) == len(short) else list(map(str, paths))


def _holds(clips: Iterable[Clip], *fields: str) -> bool:
    wanted = set(fields)
    return not all(wanted.isdisjoint(clip.extra) for clip in clips)


def _merged_references(files: Mapping[Path, Sequence[Clip]]) -> Rows:
    (first, clips), *others = files.items()
    references = _rows(first, clips, "ref")
    for path, clips in others:
        if not _holds(clips, "ref_text", "ref_full", "ref_dialect"):
            continue
        for key, row in _rows(path, clips, "ref").items():
            known = references.setdefault(key, row)
            if (known.text, known.dialect) != (row.text, row.dialect):
                raise DataError(f"{path} has another reference for '{key}' than the files before it.")
    return references


def _rows(path: Path, clips: Sequence[Clip], side: str) -> dict[str, Row]:
    """One side of a file. The baseline's predictions hold both, under the prefixes ref_ and pred_."""
    text_field, label_field, full_field = f"{side}_text", f"{side}_dialect", f"{side}_full"
    prefixed = _holds(clips, text_field, label_field, full_field)
    rows = {}
    for clip in clips:
        extra = clip.extra
        if prefixed:
            text, label = extra.get(text_field), extra.get(label_field)
            if (text is None or not label) and extra.get(full_field) is not None:
                text, label = _fill_from_raw_output(text, label, str(extra[full_field]))
        else:
            text, label = clip.text, extra.get(DIALECT_AS_WRITTEN, clip.dialect)
        if text is not None and not isinstance(text, str):
            raise DataError(f"{path}: {text_field} of '{clip.key}' is not text.")
        if text and len(text) > MAX_CHARACTERS:
            raise DataError(
                f"{path}: the text of '{clip.key}' has {len(text):,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}. Score the recording in parts."
            )
        label = None if label is None else str(label).strip()
        rows[clip.key] = Row(text, label, clip.speaker, bool(extra.get("error")))
    return rows


def _fill_from_raw_output(text: Any, label: Any, raw: str) -> tuple[Any, Any]:
    """Take what is missing from `language Chinese LABEL<asr_text>TEXT`, as the organisers' script does."""
    head, marker, tail = raw.partition("<asr_text>")
    if text is None:
        text = tail if marker else raw
    if not label and (match := re.search(r"language\s+Chinese\s+([^\s<]+)", head, re.IGNORECASE)):
        label = match[1]
    return text, label
