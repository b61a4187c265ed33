"""JSON Lines: flat rows, ms-swift conversations and Lhotse's manifests."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fangyan.corpus import lhotse
from fangyan.corpus.result_rows import is_result
from fangyan.corpus.rows import Row, numbered_lines, place, read_text
from fangyan.errors import DataError

_SWIFT_ANSWER = re.compile(r"\s*(?:language \S+?(?: ([^<]*))?)?<asr_text>(.*)", re.DOTALL)


def json_rows(path: Path, text: str, audio: bool) -> Iterator[Row]:
    recordings = None
    for line, values in json_objects(path, text):
        if not isinstance(values, dict):
            raise DataError(f'{place(path, line)}: expected an object such as {{"key": …, "audio": …}}.')
        try:
            if "messages" in values:
                yield Row(path, line, _swift_fields(values))
            elif "supervisions" in values:
                yield from (Row(path, line, fields) for fields in lhotse.cut_fields(values, audio))
            elif lhotse.is_supervision(values):
                recordings = recordings or (_recordings_for(path) if audio else {})
                if audio and values["recording_id"] not in recordings:
                    raise DataError(f"the recording '{values['recording_id']}' is not among the recordings.")
                yield Row(
                    path, line, lhotse.supervision_fields(values, recordings.get(values["recording_id"]))
                )
            elif lhotse.is_recording(values):
                yield Row(path, line, lhotse.recording_fields(values))
            elif values.get("type") in ("MixedCut", "PaddingCut"):
                raise DataError("mixed and padded Lhotse cuts have no one recording. Use the plain cuts.")
            else:
                # A result's path is as it was given to the command, so it is looked for as other tools' are.
                if audio and is_result(values) and not (path.parent / str(values.get("audio", ""))).exists():
                    values["wav"] = values.pop("audio", None)
                yield Row(path, line, values)
        except DataError as error:
            raise DataError(f"{place(path, line)}: {error}") from None
        except (LookupError, TypeError, AttributeError, ValueError, OSError) as error:
            kind = "ms-swift row" if "messages" in values else "Lhotse row"
            raise DataError(f"{place(path, line)}: not a complete {kind} ({error}).") from None


def _recordings_for(supervisions: Path) -> dict[str, Any]:
    if (path := lhotse.partner(supervisions, "supervisions", "recordings")) is None:
        raise DataError(
            "Lhotse supervisions need their recordings beside them, in a file of the same name with "
            "'recordings' in place of 'supervisions'."
        )
    return {values["id"]: values for _, values in json_objects(path, read_text(path, None))}


def json_objects(path: Path, text: str) -> Iterator[tuple[int | None, Any]]:
    """The values of JSON Lines, each with its line, or those of one JSON array."""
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
    except RecursionError, ValueError:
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
