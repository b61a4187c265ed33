"""What a request may say, and the options that follow from it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ValidationError

from fangyan.audio import SampleFormat
from fangyan.errors import suggest
from fangyan.hotwords.phrases import Hotwords
from fangyan.languages import AUTO, language_code
from fangyan.recognition.decoded import SpeechEngine
from fangyan.recognition.engine import Engine
from fangyan.recognition.options import MAX_PROMPT, Channels, Options
from fangyan.serving.limits import Limits
from fangyan.serving.refusals import Refusal
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS
from fangyan.text.script import Script

ResponseFormat = Literal["json", "text", "srt", "verbose_json", "vtt"]

_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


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
    """How to read an uploaded file, which is all that naming its dialect takes."""

    channels: Annotated[Channels, _ANY_CASE] = "mix"
    track: Annotated[int | Literal["all"] | None, _ANY_CASE] = None
    rate: int | None = None

    def options(self, limits: Limits) -> Options:
        return Options(**self._reading)

    @property
    def _reading(self) -> dict[str, Any]:
        return {"channels": self.channels, "track": self.track, "rate": self.rate}


class Recognition(Fields):
    dialect: str | None = None
    script: Annotated[Script, _ANY_CASE] = "simplified"
    hotwords: list[str] | str = []  # As in a hotword file, or its lines.
    language: str = AUTO
    prompt: str = ""

    def _options(self, limits: Limits, *keywords: str, **others: Any) -> Options:
        lines = [self.hotwords] if isinstance(self.hotwords, str) else self.hotwords
        text = "\n".join([*lines, *keywords]).replace("\r\n", "\n").replace("\r", "\n").rstrip()
        if len(text) > limits.field_bytes or len(hotwords := _parsed(text)) > limits.hotwords:
            raise too_many_hotwords(limits)
        # Clients pass all the text so far as a prompt, and its end is what counts.
        chosen: dict[str, Any] = {
            "language": self.language,
            "prompt": self.prompt[-MAX_PROMPT:] or None,
        } | others
        return Options(dialect=self.dialect, script=self.script, hotwords=hotwords, **chosen)


class Transcription(Recognition, Identification):
    response_format: Annotated[ResponseFormat, _ANY_CASE] = "json"
    timestamp_granularities: list[Annotated[Literal["word", "segment"], _ANY_CASE]] = []
    include: list[Literal["subtitles"]] = []
    keywords: list[str] = []  # OpenAI's name for hotwords.
    languages: list[str] = []  # Those that may be spoken. Only a list of one forces anything.
    stream: bool = False
    # OpenAI's clients send these unasked. They change nothing here.
    temperature: float = 0
    chunking_strategy: str = "auto"

    def options(self, limits: Limits) -> Options:
        if self.stream:
            advice = "Results are not streamed over HTTP. Use the WebSocket at /v1/audio/stream."
            raise Refusal(400, "invalid_value", advice, "stream")
        codes = {*map(language_code, self.languages)}
        language = codes.pop() if len(codes) == 1 else self.language
        timed = "word" in self.timestamp_granularities
        if (timed or self.include) and self.response_format != "verbose_json":
            advice = "Word times and included subtitles need response_format=verbose_json."
            raise Refusal(400, "invalid_value", advice, "response_format")
        words = timed or bool(self.include) or self.response_format in ("srt", "vtt")
        return self._options(limits, *self.keywords, words=words, language=language, **self._reading)


class Live(Recognition):
    sample_rate: int
    sample_format: Annotated[SampleFormat, _ANY_CASE] = "s16le"
    chunk_ms: int = CHUNK_MS
    endpoint_ms: int = ENDPOINT_MS
    words: bool = True

    def options(self, limits: Limits) -> Options:
        return self._options(limits, words=self.words)


def without_idle_prompt(engine: SpeechEngine, options: Options) -> Options:
    """Clients send a prompt whatever the model, so one that takes none ignores it."""
    return options if engine.follows_text else replace(options, prompt=None)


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
