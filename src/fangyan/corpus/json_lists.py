"""JSON Lines: flat rows, ms-swift conversations and Lhotse cuts."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fangyan.corpus.rows import Row, numbered_lines, place
from fangyan.errors import DataError

_SWIFT_ANSWER = re.compile(r"\s*(?:language \S+?(?: ([^<]*))?)?<asr_text>(.*)", re.DOTALL)


def json_rows(path: Path, text: str, audio: bool) -> Iterator[Row]:
    for line, values in _objects(path, text):
        if not isinstance(values, dict):
            raise DataError(f'{place(path, line)}: expected an object such as {{"key": …, "audio": …}}.')
        try:
            if "messages" in values:
                yield Row(path, line, _swift_fields(values))
            elif "supervisions" in values:
                yield from (Row(path, line, fields) for fields in _cut_fields(values, audio))
            elif values.get("type") in ("MixedCut", "PaddingCut"):
                raise DataError("mixed and padded Lhotse cuts have no one recording. Use the plain cuts.")
            else:
                yield Row(path, line, values)
        except DataError as error:
            raise DataError(f"{place(path, line)}: {error}") from None
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            kind = "ms-swift row" if "messages" in values else "Lhotse cut"
            raise DataError(f"{place(path, line)}: not a complete {kind} ({error}).") from None


def _objects(path: Path, text: str) -> Iterator[tuple[int | None, Any]]:
    line = 1
    try:
        if text.lstrip().startswith("["):
            yield from ((None, values) for values in json.loads(text))
            return
        decode = json.JSONDecoder().raw_decode  # Much faster than loads() on short, trimmed lines.
        for line, content in numbered_lines(text):
            values, end = decode(content)
            if end < len(content):
                raise json.JSONDecodeError("Extra data", content, end)
            yield line, values
    except json.JSONDecodeError as error:
        raise DataError(
            f"{place(path, line + error.lineno - 1)}: not valid JSON ({error.msg}, column {error.colno}). "
            "Each line must hold one whole object."
        ) from None
    except (RecursionError, ValueError):
        raise DataError(f"{place(path, line)}: a value is too deeply nested or too long.") from None


def _swift_fields(values: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in values.items() if name not in ("messages", "audios")}
    audios = values.get("audios") or []
    if isinstance(audios, str):
        audios = [audios]
    if len(audios) > 1:
        raise DataError(f"the row has {len(audios)} recordings, and a clip has one.")
    if audios:
        fields["wav"] = audios[0]
    answers = [message["content"] for message in values["messages"] if message["role"] == "assistant"]
    if answers:
        tagged = _SWIFT_ANSWER.match(answers[-1])
        fields["text"] = tagged[2] if tagged else answers[-1]
        if tagged and tagged[1]:
            fields["dialect"] = tagged[1]
    return fields


def _cut_fields(cut: dict[str, Any], audio: bool) -> Iterator[dict[str, Any]]:
    """One clip for each supervision, or the whole cut if it has none."""
    supervisions = cut["supervisions"] or [{"start": 0, "duration": cut["duration"]}]
    for supervision in supervisions:
        fields = {**(cut.get("custom") or {}), **(supervision.get("custom") or {})}
        described = ("text", "speaker", "language", "gender")
        fields |= {name: supervision[name] for name in described if supervision.get(name) is not None}
        fields["key"] = cut["id"] if len(supervisions) == 1 else supervision["id"]
        fields["duration"] = supervision["duration"]
        if audio:
            recording = cut["recording"]
            fields |= _cut_source(recording, supervision.get("channel", cut["channel"]))
            start = round(cut["start"] + supervision["start"], 6)
            if start > 0 or supervision["duration"] < recording["duration"]:
                fields["start"] = start
        yield fields


def _cut_source(recording: dict[str, Any], channel: int | list[int]) -> dict[str, Any]:
    if any(step["name"] != "Resample" for step in recording.get("transforms") or ()):
        raise DataError("the cut alters its audio (speed, volume or the like). Use the unaugmented cuts.")
    wanted = channel if isinstance(channel, list) else [channel]
    source = {number: source for source in recording["sources"] for number in source["channels"]}[wanted[0]]
    if source["type"] != "file":
        raise DataError(f"the audio is a {source['type']} source. Only files are read; nothing is run.")
    if len(wanted) == 1 and len(source["channels"]) > 1:
        return {"wav": source["source"], "channel": source["channels"].index(wanted[0])}
    return {"wav": source["source"]}
