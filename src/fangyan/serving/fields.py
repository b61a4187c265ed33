"""What a request may say, and the options that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import Field, replace
from functools import cache, cached_property, lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ValidationError, create_model

from fangyan.alignment.aligner import align_script, for_alignment
from fangyan.alignment.script import Line, parse_script
from fangyan.audio import SampleFormat
from fangyan.corpus.hotwords import Hotwords
from fangyan.errors import suggest
from fangyan.languages import language_code
from fangyan.models.interface import SpeechModel
from fangyan.options import MAX_PROMPT, Options, choices_of, select
from fangyan.output.formats import FORMATS
from fangyan.output.style import LineOptions, Style
from fangyan.output.transcript import Transcript
from fangyan.serving.errors import ApiError
from fangyan.serving.limits import Limits
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS

# OpenAI's two kinds of JSON, and every format of ours that holds one recording and is not JSON.
_RESPONSE_FORMATS = (
    "json",
    "verbose_json",
    *(name for name, each in FORMATS.items() if each.layout in (None, "keyed")),
)
_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Fields(BaseModel):
    offered: ClassVar[Sequence[Field[Any]]] = ()  # The options that it has a field for, beside its own.
    model: str | None = None

    @classmethod
    def read(cls, values: Mapping[str, Any], model: str) -> Self:
        """`model` is the name of the one that is served."""
        cls = _with_options(cls)
        for name in values:
            if name not in cls.model_fields:
                advice = suggest(name[:40], cls.model_fields)
                raise ApiError(400, "unknown_field", f"Unknown field {name[:40]!r}. {advice}")
        try:
            fields = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            raise ApiError(400, "invalid_value", f"{name}: {first['msg']}.", name) from None
        if fields.model and fields.model.lower() != model.lower():
            advice = f"Ask for '{model}', or start the server with --name."
            raise ApiError(404, "model_not_found", f"{fields.model[:80]!r} is not served. {advice}", "model")
        return fields

    @property
    def chosen(self) -> dict[str, Any]:
        """The values of the fields that are options."""
        return {each.name: getattr(self, each.name) for each in self.offered}


@cache
def _with_options[Form: Fields](form: type[Form]) -> type[Form]:
    added: dict[str, Any] = {
        each.name: (Annotated[each.type, _ANY_CASE] if choices_of(each.type) else each.type, each.default)
        for each in form.offered
        if each.name not in form.model_fields
    }
    return create_model(form.__name__, __base__=form, **added)


class Identification(Fields):
    """How to read an uploaded file, which is all that naming its dialect takes."""

    offered = select(Options, "Audio", without=["challenge"])
    track: int | str | None = None

    def options(self, limits: Limits, served: Options) -> Options:
        return Options(**self.chosen)

    def complete(self, transcript: Transcript) -> Transcript:
        """The result to send, given what was heard."""
        return transcript


class Recognition(Fields):
    offered = select(Options, "Recognition", "Finishing")
    punctuation: bool | None = None  # Only the server names a model.
    hotwords: list[str] | str = []  # As in a hotword file, or its lines.

    def _options(self, limits: Limits, served: Options, *keywords: str, **others: Any) -> Options:
        lines = [self.hotwords] if isinstance(self.hotwords, str) else self.hotwords
        text = "\n".join([*lines, *keywords]).replace("\r\n", "\n").replace("\r", "\n").rstrip()
        if len(text) > limits.field_bytes or len(hotwords := _parsed(text)) > limits.hotwords:
            raise too_many_hotwords(limits)
        # Clients pass all the text so far as a prompt, and its end is what counts.
        prompt = (self.chosen["prompt"] or "")[-MAX_PROMPT:] or None
        own = served.punctuation if served.punctuation != "off" or not self.punctuation else "on"
        models: dict[str, Any] = {
            "punctuation": "off" if self.punctuation is False else own,
            "speaker_model": served.speaker_model,
        }
        return Options.of(self.chosen | {"hotwords": hotwords, "prompt": prompt} | models | others)


class Transcription(Recognition, Identification):
    offered = select(Options, without=["challenge", "words", "speaker_model"])
    line_length: int = LineOptions.line_length
    lines: int = LineOptions.lines
    speakers: list[str] = []  # One value is read as on the command line, and several are names.
    response_format: Annotated[Literal[_RESPONSE_FORMATS], _ANY_CASE] = "json"  # type: ignore[valid-type]
    timestamp_granularities: list[Annotated[Literal["word", "segment"], _ANY_CASE]] = []
    include: list[Literal["subtitles"]] = []
    keywords: list[str] = []  # OpenAI's name for hotwords.
    languages: list[str] = []  # Those that may be spoken. Only a list of one forces anything.
    stream: bool = False
    # OpenAI's clients send these unasked. They change nothing here.
    temperature: float = 0
    chunking_strategy: str = "auto"

    @cached_property
    def style(self) -> Style:
        return Style(subtitles=LineOptions(self.line_length, self.lines))

    def options(self, limits: Limits, served: Options) -> Options:
        _ = self.style  # Wrong sizes are refused before any decoding.
        if self.stream:
            advice = "Results are not streamed over HTTP. Use the WebSocket at /v1/audio/stream."
            raise ApiError(400, "invalid_value", advice, "stream")
        codes = {*map(language_code, self.languages)}
        language = codes.pop() if len(codes) == 1 else self.chosen["language"]
        timed = "word" in self.timestamp_granularities
        if (timed or self.include) and self.response_format != "verbose_json":
            advice = "Word times and included subtitles need response_format=verbose_json."
            raise ApiError(400, "invalid_value", advice, "response_format")
        words = timed or bool(self.include) or self.response_format not in ("json", "verbose_json", "text")
        speakers = self.speakers[0] if len(self.speakers) == 1 else self.speakers or None
        return self._options(
            limits, served, *self.keywords, words=words, language=language, speakers=speakers
        )


class Alignment(Transcription):
    text: str

    @cached_property
    def script_lines(self) -> list[Line]:
        return parse_script(self.text)

    def options(self, limits: Limits, served: Options) -> Options:
        _ = self.script_lines  # An empty script is refused before any decoding.
        return for_alignment(super().options(limits, served))

    def complete(self, transcript: Transcript) -> Transcript:
        aligned = align_script(self.script_lines, transcript)
        if aligned.error:
            raise ApiError(400, "invalid_value", aligned.error, "text")
        return aligned


class Live(Recognition):
    sample_rate: int
    sample_format: Annotated[SampleFormat, _ANY_CASE] = "s16le"
    chunk_ms: int = CHUNK_MS
    endpoint_ms: int = ENDPOINT_MS

    def options(self, limits: Limits, served: Options) -> Options:
        return self._options(limits, served)


def without_idle_prompt(model: SpeechModel, options: Options) -> Options:
    """Clients send a prompt whatever the model, so one that takes none ignores it."""
    return options if model.abilities.takes_prompt else replace(options, prompt=None)


def too_many_hotwords(limits: Limits) -> ApiError:
    message = f"A request may have at most {limits.hotwords:,} hotwords, in {limits.field_bytes:,} bytes."
    return ApiError(400, "too_many_hotwords", message, "hotwords")


@lru_cache(maxsize=16)
def _parsed(text: str) -> Hotwords:
    """The same text gives the same object, which is compiled once and lets requests share batches."""
    return Hotwords.parse(text)
