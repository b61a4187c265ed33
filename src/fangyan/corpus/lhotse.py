"""Lhotse's manifests: cuts, or recordings with their supervisions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fangyan.corpus.fields import field_named
from fangyan.errors import DataError

Fields = dict[str, Any]


def is_recording(values: Fields) -> bool:
    return "sources" in values and "sampling_rate" in values


def is_supervision(values: Fields) -> bool:
    has_shape = "recording_id" in values and values.keys() >= {"id", "start", "duration"}
    return has_shape and not any(field_named(name) == "audio" for name in values)


def partner(path: Path, own: str, other: str) -> Path | None:
    """Lhotse's recipes name a set's two files alike, but for the words recordings and supervisions."""
    file = path.with_name(path.name.replace(own, other))
    return file if file != path and file.is_file() else None


def pair(path: Path) -> list[Path]:
    """The other file of a set's two, if there is one."""
    words = ("recordings", "supervisions")
    return [file for file in (partner(path, *words), partner(path, *words[::-1])) if file]


def cut_fields(cut: Fields, audio: bool) -> Iterator[Fields]:
    """One clip for each supervision, or the whole cut if it has none."""
    supervisions = cut["supervisions"] or [{"start": 0, "duration": cut["duration"]}]
    for supervision in supervisions:
        placed = {"channel": cut.get("channel"), **supervision, "start": cut["start"] + supervision["start"]}
        if len(supervisions) == 1:
            placed["id"] = cut["id"]
        yield (cut.get("custom") or {}) | supervision_fields(placed, cut["recording"] if audio else None)


def recording_fields(recording: Fields) -> Fields:
    channels = [number for source in recording["sources"] for number in source["channels"]]
    whole = {"id": recording["id"], "start": 0, "duration": recording["duration"], "channel": channels}
    return supervision_fields(whole, recording)


def supervision_fields(supervision: Fields, recording: Fields | None) -> Fields:
    fields = dict(supervision.get("custom") or {})
    described = ("text", "speaker", "language", "gender")
    fields |= {name: supervision[name] for name in described if supervision.get(name) is not None}
    fields |= {"key": supervision["id"], "duration": supervision["duration"]}
    if recording:
        fields |= _source(recording, supervision.get("channel", 0))
        start = round(supervision["start"], 6)
        if start > 0 or supervision["duration"] < recording["duration"]:
            fields["start"] = start
    return fields


def _source(recording: Fields, channel: int | list[int]) -> Fields:
    if any(step["name"] != "Resample" for step in recording.get("transforms") or ()):
        raise DataError("the cut alters its audio (speed, volume or the like). Use the unaugmented cuts.")
    wanted = channel if isinstance(channel, list) else [channel]
    source = {number: source for source in recording["sources"] for number in source["channels"]}[wanted[0]]
    if source["type"] != "file":
        raise DataError(f"the audio is a {source['type']} source. Only files are read; nothing is run.")
    if len(wanted) == 1 and len(source["channels"]) > 1:
        return {"wav": source["source"], "channel": source["channels"].index(wanted[0])}
    return {"wav": source["source"]}
