"""Writing clips in the layouts that other tools read."""

import csv
import io
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import FIELDS, clip_fields
from fangyan.corpus.kaldi import FOLDER_FILES
from fangyan.corpus.media import absolute
from fangyan.corpus.tables import escape_cell
from fangyan.errors import DataError, UsageError
from fangyan.files import check_output, staged

Layout = Literal["jsonl", "csv", "tsv", "kaldi", "swift", "wenet"]

# What to write at each path. None removes a file that would contradict the new ones.
Files = Mapping[Path, str | None]


def render(clips: Sequence[Clip], layout: Layout, output: Path, movable: bool = True) -> Files:
    """The files that hold the clips at `output`, which for Kaldi is a folder.

    Unless it is `movable` with its audio, JSON Lines has absolute paths too: a pipe's reader may be anywhere.
    """
    match layout:
        case "jsonl":
            folder = output.parent.resolve()
            # Through a link the file is read from two folders, and no relative path is right in both.
            movable = movable and output.resolve().parent == folder
            return {output: _json_lines(_own_row(clip, folder) if movable else _row(clip) for clip in clips)}
        case "csv" | "tsv":
            return {output: _table(clips, "," if layout == "csv" else "\t")}
        case "swift":
            return {output: _json_lines(map(_swift_row, clips))}
        case "wenet":
            return {output: _json_lines(map(_wenet_row, clips))}
        case "kaldi":
            tables = _kaldi_tables(clips)
            return {output / name: _kaldi_lines(tables[name]) or None for name in FOLDER_FILES}


def save(files: Files, inputs: Sequence[Path], overwrite: bool) -> None:
    """Write all of the files, or none of them."""
    for path in files:
        check_output(path, inputs, overwrite)
    with ExitStack() as stack:
        for path, text in files.items():
            if text is not None:
                stack.enter_context(staged(path)).write_bytes(encode(text))
    for path, text in files.items():
        if text is None:
            path.unlink(missing_ok=True)


def encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        nearby = text[max(0, error.start - 40) : error.end]
        raise DataError(f"A file name or text is not valid Unicode, near {nearby!r}. Rename it.") from None


def _json_lines(rows: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _row(clip: Clip) -> dict[str, Any]:
    """With an absolute audio path: other tools read paths from wherever they are run."""
    return clip_fields(clip) | ({"audio": str(absolute(clip.audio))} if clip.audio else {})


def _own_row(clip: Clip, folder: Path) -> dict[str, Any]:
    row = _row(clip)
    # A relative path lets a corpus move, unless it would have to climb to the root of the disk.
    if clip.audio and Path(row["audio"]).parts[:2] == folder.parts[:2]:
        row["audio"] = Path(os.path.relpath(row["audio"], folder)).as_posix()
    return row


def _table(clips: Sequence[Clip], delimiter: str) -> str:
    rows = [_row(clip) for clip in clips]
    present = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in FIELDS if name in present] + [name for name in present if name not in FIELDS]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return "\ufeff" + text.getvalue()  # Without the mark, Excel garbles Chinese text.


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return escape_cell(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _require_audio(clip: Clip, tool: str, unsupported: Sequence[str]) -> dict[str, Any]:
    row = _row(clip)
    if clip.audio is None:
        raise DataError(f"'{clip.key}' names no audio file, and {tool} needs one.")
    if row.get("start") == 0 and clip.end is None:
        del row["start"]
    if used := [name for name in unsupported if name in row]:
        raise DataError(
            f"'{clip.key}' is part of a recording ({', '.join(used)}), and {tool} would read all of it. "
            "Convert to kaldi, or cut the audio first."
        )
    return row


def _swift_row(clip: Clip) -> dict[str, Any]:
    row = _require_audio(clip, "ms-swift", ("start", "end", "channel"))
    messages = [{"role": "user", "content": "<audio>"}]
    if clip.text is not None:
        language = f"Chinese {row.pop('dialect', '')}".strip()
        messages.append({"role": "assistant", "content": f"language {language}<asr_text>{row.pop('text')}"})
    named = {"id": row.pop("key"), "messages": messages, "audios": [row.pop("audio")]}
    return named | {name: value for name, value in row.items() if name not in named}


def _wenet_row(clip: Clip) -> dict[str, Any]:
    row = _require_audio(clip, "WeNet", ("channel", "start") if clip.end is None else ("channel",))
    if clip.end is not None:
        row.setdefault("start", 0.0)
    return {"key": clip.key, "wav": row.pop("audio"), "txt": row.pop("text", None)} | {
        name: value for name, value in row.items() if name not in ("wav", "txt")
    }


def _kaldi_tables(clips: Sequence[Clip]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    keys = _kaldi_names(clip.key for clip in clips)
    speakers = _kaldi_names(clip.speaker for clip in clips if clip.speaker)
    segmented = any(clip.start or clip.end is not None or clip.channel is not None for clip in clips)
    recordings: dict[Path, str] = {}
    utterances = defaultdict(list)
    for clip in clips:
        key = keys[clip.key]
        if clip.audio:
            audio = absolute(clip.audio)
            # A recording is named after its first clip, which is known to be unique.
            recording = recordings.setdefault(audio, f"{key}-recording") if segmented else key
            tables["wav.scp"][recording] = audio
            if segmented:
                channel = "" if clip.channel is None else clip.channel
                tables["segments"][key] = f"{recording} {clip.start or 0} {clip.end or -1} {channel}"
        speaker = tables["utt2spk"][key] = speakers[clip.speaker] if clip.speaker else key
        utterances[speaker].append(key)
        tables["text"][key] = clip.text and " ".join(clip.text.split())
        tables["utt2lang"][key] = clip.dialect
        tables["utt2dur"][key] = clip.duration
    tables["spk2utt"] = {speaker: " ".join(sorted(spoken)) for speaker, spoken in utterances.items()}
    return tables


def _kaldi_names(names: Iterable[str]) -> dict[str, str]:
    """Names without white space, which ends a name in Kaldi's files."""
    joined = {name: "_".join(name.split()) for name in names}
    for name, uses in Counter(joined.values()).items():
        if uses > 1:
            raise UsageError(f"Kaldi names hold no spaces, so several would become '{name}'. Rename them.")
    return joined


def _kaldi_lines(table: Mapping[str, Any]) -> str:
    return "".join(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table) if table[key] is not None)
