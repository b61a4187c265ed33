"""The identifier that `fangyan.load_identifier` returns."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from fangyan.api.arguments import Audio, Recordings, run_many, run_one
from fangyan.audio.segmenter import SpeechSegment
from fangyan.errors import UsageError
from fangyan.identification.ensemble import DialectClassifier
from fangyan.identification.labels import no_labels
from fangyan.models.interface import DialectResult
from fangyan.options import Keywords, Options, documented
from fangyan.output.transcript import Transcript
from fangyan.recognition.pipeline import Pipeline


class Identifier(Pipeline):
    """Names dialects. Results have no text, and a segment's `confidence` is its dialect's probability."""

    def __init__(self, name: str, classifier: DialectClassifier) -> None:
        super().__init__(name, classifier.placement, classifier.max_seconds)
        self.dialects, self._classifier = classifier.dialects, classifier

    @documented("Audio")
    def identify(
        self, audio: Audio, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Transcript:
        """Name the dialect of one recording, and of each of its segments.

        `audio` is a path, a file's bytes, a file that is open in binary mode, or an array of samples at
        `sample_rate` hertz. A recording that cannot be read raises `AudioError`.
        """
        return run_one(self, audio, sample_rate, Options.of(options))

    @documented("Audio")
    def identify_many(
        self, inputs: Recordings, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Iterator[Transcript]:
        """Identify recordings, folders and manifests, lazily and in order. A failure goes in its `error`."""
        return run_many(self, inputs, sample_rate, Options.of(options))

    def check(self, options: Options) -> Options:
        options = options.with_preset()
        if not self.dialects:
            raise no_labels(self.name)
        if options.dialect is not None:
            raise UsageError("A dialect can be forced on a transcription, but not on an identification.")
        return options

    def _process(self, options: Options, speech: Sequence[SpeechSegment]) -> Sequence[DialectResult]:
        return self._classifier.classify_dialects([each.samples for each in speech], options)
