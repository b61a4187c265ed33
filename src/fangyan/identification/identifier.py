"""The identifier that `fangyan.load_identifier` returns."""

from collections.abc import Iterator, Sequence
from typing import Any

from fangyan.errors import UsageError
from fangyan.identification.labels import no_labels
from fangyan.recognition.arguments import Audio, Recordings
from fangyan.recognition.cutting import Stretch
from fangyan.recognition.decoded import Named
from fangyan.recognition.options import Options
from fangyan.recognition.pipeline import Pipeline
from fangyan.results import Transcript


class Identifier(Pipeline):
    """Results have no text, and a segment's `confidence` is the probability of its dialect.

    Keyword `options` are the fields of `fangyan.Options` that concern the audio, such as `channels`.
    """

    @property
    def dialects(self) -> tuple[str, ...]:
        """The labels that it can give."""
        return self._model.dialects

    def identify(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> Transcript:
        """Name the dialect of a path, bytes, an open file or an array at `sample_rate`. Raises on failure."""
        return self._one(audio, sample_rate, Options.of(options))

    def identify_many(
        self, inputs: Recordings, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Transcript]:
        """Identify recordings, folders and manifests, lazily and in order. A failure goes in its `error`."""
        return self._many(inputs, Options.of(options), sample_rate)

    def check(self, options: Options) -> Options:
        if not self.dialects:
            raise no_labels(self.name)
        if options.dialect is not None:
            raise UsageError("A dialect can be forced on a transcription, but not on an identification.")
        return options

    def _process(self, stretches: Sequence[Stretch], options: Options) -> Sequence[Named]:
        return self._model.name_dialects([each.samples for each in stretches], options)
