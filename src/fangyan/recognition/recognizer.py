"""The recogniser that `fangyan.load` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fangyan.audio import SAMPLE_RATE, SampleFormat
from fangyan.audio.pcm import PcmReader
from fangyan.dialects import CHALLENGE_LABELS, forcible_labels, require_label
from fangyan.errors import UsageError, suggest
from fangyan.identification.ensemble import Ensemble
from fangyan.identification.identifier import Identifier
from fangyan.identification.labels import forced_and_identified, no_text
from fangyan.languages import AUTO
from fangyan.recognition.arguments import Audio, Recordings
from fangyan.recognition.cutting import Stretch
from fangyan.recognition.decoded import Checked, SpeechEngine
from fangyan.recognition.decoding import decode_stretches
from fangyan.recognition.options import Options
from fangyan.recognition.pipeline import Pipeline
from fangyan.results import Transcript
from fangyan.streaming.model import live_model
from fangyan.streaming.stream import Stream
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS, Timing


class Recognizer(Pipeline):
    """Keyword `options` are the fields of `fangyan.Options`."""

    def __init__(self, name: str, engine: SpeechEngine, ensemble: Ensemble | None = None) -> None:
        super().__init__(name, engine)
        self.engine, self._ensemble = engine, ensemble
        self.identifier = Identifier(name, ensemble or engine)
        self._live = live_model(engine, ensemble)  # One for all streams, so that they share batches.

    @property
    def dialects(self) -> tuple[str, ...]:
        """The labels that this model can give, or those of the identifier that it was loaded with."""
        return self.identifier.dialects

    def transcribe(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> Transcript:
        """Transcribe a path, bytes, an open file or an array at `sample_rate`. Raises if that fails."""
        return self._one(audio, sample_rate, Options.of(options))

    def transcribe_many(
        self, inputs: Recordings, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Transcript]:
        """Transcribe recordings, folders and manifests, lazily and in order. A failure goes in `error`."""
        return self._many(inputs, Options.of(options), sample_rate)

    def identify(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> Transcript:
        """Name the dialect without transcribing: see `Identifier`."""
        return self.identifier.identify(audio, sample_rate, **options)

    def stream(
        self,
        sample_rate: int = SAMPLE_RATE,
        *,
        sample_format: SampleFormat = "s16le",
        chunk_ms: int = CHUNK_MS,
        endpoint_ms: int = ENDPOINT_MS,
        **options: Any,
    ) -> Stream:
        """Begin to recognise audio that arrives in pieces: see `Stream`."""
        pcm, timing = PcmReader(sample_rate, sample_format), Timing(chunk_ms, endpoint_ms)
        checked = self.check(Options.of(options))
        # What the engine refuses must be refused now: later, it would end the streams that share the step.
        self.engine.decode([], checked)
        return Stream(self._live, checked, pcm, timing)

    def check(self, options: Options) -> Options:
        if not self.engine.searches:
            raise no_text(self.name)
        if options.search not in (None, *self.engine.searches):
            searches = " or ".join(self.engine.searches)
            raise UsageError(f"{self.name} has no {options.search} search: use {searches}.")
        for method in options.hotword_methods:
            if method not in self.engine.hotword_methods:
                methods = " or ".join(self.engine.hotword_methods)
                raise UsageError(f"{self.name} has no {method} method for hotwords: use {methods}.")
        if options.language not in (AUTO, *self.engine.languages):
            advice = suggest(options.language, (AUTO, *self.engine.languages))
            raise UsageError(f"{self.name} cannot write the language '{options.language}'. {advice}")
        if options.prompt and not self.engine.follows_text:
            raise UsageError(f"{self.name} takes no prompt. Use hotwords, or Whisper or Qwen3-ASR.")
        if options.dialect is None:
            return options
        if self._ensemble:
            raise forced_and_identified()
        label = require_label(
            options.dialect, forcible_labels(self.dialects, self.engine.follows_text), self.name
        )
        if options.challenge and label not in CHALLENGE_LABELS:
            raise UsageError(f"{label} is not one of the challenge's 16 labels.")
        return replace(options, dialect=label)

    def _process(self, stretches: Sequence[Stretch], options: Options) -> Sequence[Checked]:
        return decode_stretches(self.engine, self._ensemble, stretches, options)
