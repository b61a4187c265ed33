"""Turning a row into a clip: what other tools call each field, and what it may hold."""

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from fangyan.corpus.clip import Clip
from fangyan.dialects import KNOWN_LABELS, canonical_label
from fangyan.errors import DataError, UsageError

DIALECT_AS_WRITTEN = "dialect_as_written"

# Where a row has several names for one field, the earliest wins and the others stay in `extra`.
_NAMES = {
    "key": "key utt_id uttid utterance_id utt id 编号 編號",
    "audio": "audio wav_path wav audio_path audio_filepath audio_file path file_path file file_name filename "
    "音频 音頻 路径 路徑 文件 文件名",
    "text": "text txt transcript transcription sentence 文本 转写 轉寫 tx 句子 汉字 漢字",
    "dialect": "dialect accent 方言",
    "speaker": "speaker speaker_id spk spk_id client_id 说话人 說話人 发音人 發音人",
    "duration": "duration 时长 時長",
    "start": "start start_time begin begin_time offset tmin 开始 开始时间 起始时间 開始 開始時間",
    "end": "end end_time tmax 结束 结束时间 結束 結束時間",
    "channel": "channel 声道 聲道",
}
FIELDS = tuple(_NAMES)
_TIMES = ("duration", "start", "end")
_FIELD_AND_RANK = {
    name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())
}
# As in "Start (s)", "start_ms" and ELAN's "Begin Time - ss.msec".
_UNIT = re.compile(
    r"[ _(（\[-](?:(?P<milli>ms|msec|milliseconds|毫秒)|s|secs?|seconds|秒|ss\.msec|hh:mm:ss\.ms)[)）\]]?$"
)
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):(\d\d(?:\.\d+)?)")

# Takes the audio as written and the name of its column.
Locator = Callable[[Any, str], Path]


@lru_cache(maxsize=256)
def field_named(column: str) -> str | None:
    """The clip field that a column stands for."""
    return _FIELD_AND_RANK.get(_fold(column), (None,))[0]


def make_clip(values: dict[str, Any], locate: Locator | None) -> Clip:
    """Use up a row's values. Without `locate` the clip has no audio."""
    columns = _columns(tuple(values))
    key, audio, text, label, speaker, duration, start, end, channel = [
        None if column is None else values.pop(column) for column in columns
    ]
    if not (duration is start is end is channel is None):
        duration, start, end = _span(
            *map(_seconds, (duration, start, end), _TIMES, columns[5:8], strict=True)
        )
        channel = _channel(channel)
    if audio is not None and not isinstance(audio, str | Path):
        raise DataError(f"audio must be a path, not {audio!r:.60}.")
    dialect = None
    if label is not None:
        dialect = typed_label(_string(label, "dialect"))
        if dialect != label:
            values[DIALECT_AS_WRITTEN] = label
    return Clip(
        _name(key, "key") or _key_from_audio(audio, start, end),
        locate(audio, columns[1] or "") if locate and audio else None,
        None if text is None else _string(text, "text"),
        dialect,
        _name(speaker, "speaker"),
        duration,
        start,
        end,
        channel,
        values,
    )


def clip_fields(clip: Clip) -> dict[str, Any]:
    """Everything known about a clip, under the names of fangyan's own manifest."""
    known = {name: value for name in FIELDS if (value := getattr(clip, name)) is not None}
    return known | {name: value for name, value in clip.extra.items() if name != DIALECT_AS_WRITTEN}


def _fold(column: str) -> str:
    return "_".join(_UNIT.sub("", column.lower().strip()).replace("-", " ").split())


@lru_cache(maxsize=256)
def _columns(names: tuple[str, ...]) -> tuple[str | None, ...]:
    """The column that holds each of FIELDS."""
    known = sorted((_FIELD_AND_RANK[_fold(name)], name) for name in names if field_named(name))
    chosen = {field: name for (field, _), name in reversed(known)}
    return tuple(chosen.get(field) for field in FIELDS)


@lru_cache(maxsize=256)
def typed_label(name: str) -> str | None:
    """The label for a name as it was typed into a list."""
    return canonical_label(unicodedata.normalize("NFKC", name).strip().rstrip(".。")) or None


def known_label(name: str) -> str | None:
    """The name, if it is that of a known dialect."""
    with suppress(UsageError):
        return name if canonical_label(name) in KNOWN_LABELS else None
    return name  # Ambiguous, which is reported with the row that it would label.


def _string(value: Any, field: str) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    raise DataError(f"{field} must be text, not {value!r:.60}.")


def _name(value: Any, field: str) -> str | None:
    return None if value is None else _string(value, field).strip() or None


def _key_from_audio(audio: str | Path | None, start: float | None, end: float | None) -> str:
    if not audio:
        raise DataError("the row has no key, and no audio to name it after.")
    stem = PureWindowsPath(audio).stem  # Splits at both kinds of slash.
    if not start and end is None:
        return stem
    return "_".join([stem, *(f"{round(time * 1000):08d}" for time in (start or 0, end) if time is not None)])


def _span(
    duration: float | None, start: float | None, end: float | None
) -> tuple[float | None, float | None, float | None]:
    if end is None and start is not None and duration:
        end = round(start + duration, 6)
    if end is not None and end <= (start or 0):
        raise DataError(f"end ({end:g}) must be after start ({start or 0:g}).")
    return duration, start, end


def _seconds(value: Any, field: str, column: str | None) -> float | None:
    if value is None or value == "":
        return None
    if isinstance(value, str):
        value = unicodedata.normalize("NFKC", value).strip()  # Chinese keyboards type full-width digits.
        if clock := _CLOCK.fullmatch(value):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
    seconds = _number(value) / _units_a_second(column)
    if not 0 <= seconds < 1e9:
        raise DataError(f"{field} must be a number of seconds such as 12.5, not {value!r:.60}.")
    return seconds


@lru_cache(maxsize=256)
def _units_a_second(column: str | None) -> int:
    return 1000 if (unit := _UNIT.search((column or "").lower().strip())) and unit["milli"] else 1


def _channel(value: Any) -> int | None:
    if value is None or value == "":
        return None
    number = _number(value)
    if not (number >= 0 and number.is_integer()):
        raise DataError(f"channel must be a whole number counted from 0, not {value!r:.60}.")
    return int(number)


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan
