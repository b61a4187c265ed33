"""A transcript in each of OpenAI's response formats."""

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from starlette.responses import JSONResponse, Response

from fangyan.languages import CHINESE, is_chinese
from fangyan.output.formats import FORMATS, render
from fangyan.output.style import Style
from fangyan.output.transcript import Transcript
from fangyan.results import Segment, Word
from fangyan.serving.fields import Transcription


def transcription_answer(transcript: Transcript, fields: Transcription, ignored: Sequence[str]) -> Response:
    if fields.response_format in FORMATS:
        media_type = "text/vtt" if fields.response_format == "vtt" else "text/plain"
        return Response(render(transcript, fields.response_format, fields.style), media_type=media_type)
    body: dict[str, Any] = {
        "text": transcript.text,
        "dialect": transcript.dialect,
        "dialect_probabilities": transcript.dialect_probabilities,
        "speakers": transcript.speakers
        and {name: asdict(each) for name, each in transcript.speakers.items()},
        "gaps": [asdict(gap) for gap in transcript.gaps],
        "ignored_hotwords": ignored,
        "usage": {"type": "duration", "seconds": transcript.duration},
    }
    if transcript.unspoken is not None:
        body["unspoken"] = [asdict(line) for line in transcript.unspoken]
    if fields.response_format == "verbose_json":
        body |= {
            "task": "transcribe",
            "language": _main_language(transcript),
            "duration": transcript.duration,
        }
        body["segments"] = segments = [_segment(*each) for each in enumerate(transcript.segments)]
        if "word" in fields.timestamp_granularities:
            for row, segment in zip(segments, transcript.segments, strict=True):
                row["words"] = list(map(_word, segment.words))
            body["words"] = [word for row in segments for word in row["words"]]
        if "subtitles" in fields.include:
            body["subtitles"] = {each: render(transcript, each, fields.style) for each in ("srt", "vtt")}
    return JSONResponse(body)


def identification_answer(transcript: Transcript) -> Response:
    return Response(render(transcript, "jsonl", Style(dialects_only=True)), media_type="application/json")


def _main_language(transcript: Transcript) -> str:
    """The one that is spoken longest: `chinese`, as OpenAI writes it, or else its code."""
    seconds: dict[str, float] = defaultdict(float)
    for segment in transcript.segments:
        code = segment.language or CHINESE
        seconds["chinese" if is_chinese(code) else code] += segment.end - segment.start
    return max(seconds, key=seconds.__getitem__, default="chinese")


def _segment(number: int, segment: Segment) -> dict[str, Any]:
    data = segment.text.encode()
    return {
        "id": number,
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "channel": segment.channel,
        "speaker": segment.speaker,
        "dialect": segment.dialect,
        "language": segment.language,
        "region": segment.region,
        "confidence": segment.confidence,
        "avg_logprob": round(math.log(segment.confidence), 4) if segment.confidence else None,
        "compression_ratio": round(len(data) / len(zlib.compress(data)), 4),
        # Typed clients expect Whisper's other fields too.
        "no_speech_prob": None,
        "seek": 0,
        "temperature": 0.0,
        "tokens": [],
    }


def _word(word: Word) -> dict[str, Any]:
    return {"word": word.text, "start": word.start, "end": word.end, "confidence": word.confidence}
