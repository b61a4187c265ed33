"""What a request may say, and the options that follow from it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ValidationError

from fangyan.audio import SampleFormat
from fangyan.errors import suggest
from fangyan.hotwords.phrases import Hotwords
from fangyan.recognition.decoded import SpeechEngine
from fangyan.recognition.engine import Engine
from fangyan.recognition.options import Channels, Options
from fangyan.serving.limits import Limits
from fangyan.serving.refusals import Refusal
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS
from fangyan.text.script import Script

ResponseFormat = Literal["json", "text", "srt", "verbose_json", "vtt"]

_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
# ISO 639 codes of Chinese and its varieties, and the names that Whisper's users write.
_CHINESE = {"auto", "zh", "zho", "chi", "cmn", "yue", "wuu", "nan", "hak", "hsn", "gan", "cjy"}
_CHINESE |= {"chinese", "mandarin", "cantonese"}


class Fields(BaseModel):
    model: str | None = None

    @classmethod
    def read(cls, values: Mapping[str, Any], model: str) -> Self:
        """`model` is the name of the one that is served."""
        for name in values:
            if name not in cls.model_fields:
                advice = suggest(name[:40], cls.model_fields)
                raise Refusal(400, "unknown_field", f"Unknown field {name[:40]!r}. {advice}")
        try:
            fields = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            raise Refusal(400, "invalid_value", f"{name}: {first['msg']}.", name) from None
        if fields.model and fields.model.lower() != model.lower():
            advice = f"Ask for '{model}', or start the server with --name."
            raise Refusal(404, "model_not_found", f"{fields.model[:80]!r} is not served. {advice}", "model")
        return fields


class Identification(Fields):
    channels: Annotated[Channels, _ANY_CASE] = "mix"

    def options(self, limits: Limits) -> Options:
        return Options(channels=self.channels)


class Recognition(Fields):
    dialect: str | None = None
    script: Annotated[Script, _ANY_CASE] = "simplified"
    hotwords: list[str] | str = []  # As in a hotword file, or its lines.

    def _options(self, limits: Limits, *keywords: str, **others: Any) -> Options:
        lines = [self.hotwords] if isinstance(self.hotwords, str) else self.hotwords
        text = "\n".join([*lines, *keywords]).replace("\r\n", "\n").replace("\r", "\n").rstrip()
        if len(text) > limits.field_bytes or len(hotwords := _parsed(text)) > limits.hotwords:
            raise too_many_hotwords(limits)
        return Options(dialect=self.dialect, script=self.script, hotwords=hotwords, **others)


class Transcription(Recognition):
    response_format: Annotated[ResponseFormat, _ANY_CASE] = "json"
    timestamp_granularities: list[Annotated[Literal["word", "segment"], _ANY_CASE]] = []
    include: list[Literal["subtitles"]] = []
    channels: Annotated[Channels, _ANY_CASE] = "mix"
    keywords: list[str] = []  # OpenAI's name for hotwords.
    language: str = "zh"
    languages: list[str] = []
    stream: bool = False
    # OpenAI's clients send these unasked. They change nothing here.
    prompt: str = ""
    temperature: float = 0
    chunking_strategy: str = "auto"

    def options(self, limits: Limits) -> Options:
        if self.stream:
            advice = "Results are not streamed over HTTP. Use the WebSocket at /v1/audio/stream."
            raise Refusal(400, "invalid_value", advice, "stream")
        codes = [
            each.lower().replace("_", "-").partition("-")[0] for each in self.languages or [self.language]
        ]
        if _CHINESE.isdisjoint(codes):
            advice = "Only Chinese is transcribed. Leave the language out, or write zh."
            raise Refusal(400, "invalid_value", advice, "language")
        timed = "word" in self.timestamp_granularities
        if (timed or self.include) and self.response_format != "verbose_json":
            advice = "Word times and included subtitles need response_format=verbose_json."
            raise Refusal(400, "invalid_value", advice, "response_format")
        words = timed or bool(self.include) or self.response_format in ("srt", "vtt")
        return self._options(limits, *self.keywords, channels=self.channels, words=words)


class Live(Recognition):
    sample_rate: int
    sample_format: Annotated[SampleFormat, _ANY_CASE] = "s16le"
    chunk_ms: int = CHUNK_MS
    endpoint_ms: int = ENDPOINT_MS
    words: bool = True

    def options(self, limits: Limits) -> Options:
        return self._options(limits, words=self.words)


def ignored_hotwords(engine: SpeechEngine, options: Options) -> tuple[str, ...]:
    """Those with a character that the model cannot write. Qwen3-ASR can write any."""
    if options.hotwords and isinstance(engine, Engine):
        return engine.biaser.compile(options.hotwords).unwritten
    return ()


def too_many_hotwords(limits: Limits) -> Refusal:
    message = f"A request may have at most {limits.hotwords:,} hotwords, in {limits.field_bytes:,} bytes."
    return Refusal(400, "too_many_hotwords", message, "hotwords")


@lru_cache(maxsize=16)
def _parsed(text: str) -> Hotwords:
    """The same text gives the same object, which is compiled once and lets requests share batches."""
    return Hotwords.parse(text)
