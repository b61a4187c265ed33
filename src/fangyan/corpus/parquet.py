"""Parquet, as Hugging Face datasets are stored. Recordings inside it are unpacked into the cache."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from fangyan.corpus.fields import field_named
from fangyan.corpus.media import is_media, unique_keys
from fangyan.corpus.rows import MAX_BYTES, Row, table_library
from fangyan.errors import DataError
from fangyan.files import cache_folder, staged

MAX_ROWS = 5_000_000
_BATCH = 64  # Rows, each of which may hold a recording.


def parquet_rows(files: Sequence[Path], audio: bool) -> list[Row]:
    """The rows of a set's shards. Recordings with no names of their own are keyed by shard and row."""
    arrow = table_library("pyarrow", files[0])
    named: list[tuple[Row, str | None]] = []
    for path in files:
        try:
            named += _shard_rows(path, audio)
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise DataError(f"Cannot read {path} as Parquet: {error}") from None
    rows, stems = [row for row, _ in named], [stem for _, stem in named]
    # Some sets number their sentences, so that an `id` repeats for each speaker.
    keys = {value for row in rows for name, value in row.fields.items() if field_named(name) == "key"}
    if None not in stems and len(keys) < len(rows):
        full = [path.absolute() for path in files]
        shards = dict(zip(files, unique_keys(full, Path(os.path.commonpath(full))), strict=True))
        are_keys = all(stems) and len(set(stems)) == len(stems)
        for row, stem in named:
            row.fields["key"] = stem if are_keys else f"{shards[row.source]}_{row.line}"
    return rows


def _shard_rows(path: Path, audio: bool) -> Iterator[tuple[Row, str | None]]:
    """Each row, with the stem of the recording that it holds, if it holds one."""
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        if file.metadata.num_rows > MAX_ROWS:
            raise DataError(f"{path} holds more than {MAX_ROWS:,} rows. Divide it into several files.")
        schema = file.schema_arrow
        structs = [each for each in schema if types.is_struct(each.type)]
        sounds = [each.name for each in structs if {part.name for part in each.type} >= {"bytes", "path"}]
        sound = next((name for name in sounds if field_named(name) == "audio"), sounds[0] if sounds else None)
        if not sound and any(field_named(each.name) == "audio" for each in structs):
            raise DataError(f"{path} holds decoded samples. Store the column as the Audio feature's bytes.")
        # Features and other nested values are large, and nothing here uses them.
        columns = [each.name for each in schema if not types.is_nested(each.type)]
        columns += [sound if audio else f"{sound}.path"] if sound else []
        classes, size = _class_names(schema.metadata or {}), 0
        batches = file.iter_batches(_BATCH, columns=columns)
        for line, values in enumerate((values for batch in batches for values in batch.to_pylist()), 1):
            recording = (values.pop(sound) or {}) if sound else {}
            fields: dict[str, Any] = {
                name: classes[name].get(value) if name in classes else value
                for name, value in values.items()
                if isinstance(value, str | int | float)
            }
            size += sum(len(value) for value in fields.values() if isinstance(value, str))
            if size > MAX_BYTES:
                raise DataError(f"{path} holds more than 1 GiB of text. Divide it into several files.")
            name = recording.get("path") or ""
            if sound:
                fields["audio"] = _unpack(recording["bytes"], name) if recording.get("bytes") else name
            yield Row(path, line, fields), PureWindowsPath(name).stem if sound else None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[Any, str]]:
    """A ClassLabel column holds numbers, and the file's metadata their names."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }


def _unpack(content: bytes, name: str) -> Path:
    """The file is named by its content, so no name in the table can lead outside the cache."""
    digest = hashlib.sha256(content).hexdigest()[:32]
    suffix = Path(name).suffix.lower() if is_media(name) else ".audio"
    path = cache_folder() / "recordings" / digest[:2] / f"{digest}{suffix}"
    if not path.is_file() or path.read_bytes() != content:
        with staged(path) as temporary:
            temporary.write_bytes(content)
    return path
