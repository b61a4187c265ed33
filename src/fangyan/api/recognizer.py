"""The recogniser that `fangyan.load` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Unpack

import torch

from fangyan.alignment.aligner import align_script, for_alignment, require_word_times
from fangyan.alignment.script import parse_script
from fangyan.api.arguments import Audio, Recordings, run_many, run_one
from fangyan.api.identifier import Identifier
from fangyan.audio import SAMPLE_RATE, SampleFormat
from fangyan.audio.pcm import PcmReader
from fangyan.audio.segmenter import SpeechSegment
from fangyan.corpus.clip import Clip
from fangyan.dialects import forcible_labels, require_label
from fangyan.errors import UsageError, suggest
from fangyan.finishing.speakers import SpeakerModel, load_speaker_model
from fangyan.finishing.stages import Stage, finishing_stages
from fangyan.identification.ensemble import Ensemble, OwnLabels
from fangyan.identification.labels import forced_and_identified, no_text
from fangyan.languages import AUTO
from fangyan.models.download import locate_helper
from fangyan.models.interface import SpeechModel
from fangyan.options import Hub, Keywords, Options, documented
from fangyan.output.transcript import Transcript
from fangyan.recognition.builder import TranscriptBuilder
from fangyan.recognition.coverage import CheckedSegment, decode_and_check
from fangyan.recognition.pipeline import Pipeline
from fangyan.recognition.speakers import Diarizer
from fangyan.streaming.model import LiveModel
from fangyan.streaming.stream import Stream
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS, Timing


class Recognizer(Pipeline):
    """Writes down speech with one model. Make it with `fangyan.load`."""

    def __init__(
        self, name: str, model: SpeechModel, ensemble: Ensemble | None = None, hub: Hub = "auto"
    ) -> None:
        super().__init__(name, model.placement, model.abilities.max_seconds)
        self.model, self._ensemble, self._hub = model, ensemble, hub
        self._classifier = ensemble or OwnLabels(model)
        self.identifier = Identifier(name, self._classifier)
        self._live = LiveModel(model, ensemble)  # One for all streams, so that they share batches.

    @property
    def dialects(self) -> tuple[str, ...]:
        """The labels that this model can give, or those of the identifier that it was loaded with."""
        return self.identifier.dialects

    @documented()
    def transcribe(
        self, audio: Audio, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Transcript:
        """Transcribe one recording.

        `audio` is a path, a file's bytes, a file that is open in binary mode, or an array of samples at
        `sample_rate` hertz. A recording that cannot be read raises `AudioError`.
        """
        return run_one(self, audio, sample_rate, Options.of(options))

    @documented()
    def transcribe_many(
        self, inputs: Recordings, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Iterator[Transcript]:
        """Transcribe any number of recordings, folders and manifests, in shared batches.

        Results come lazily and in order. A recording that fails has the cause in its transcript's `error`.
        """
        return run_many(self, inputs, sample_rate, Options.of(options))

    @documented("Audio")
    def identify(
        self, audio: Audio, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Transcript:
        """Name the dialect of a recording without transcribing it. `audio` is as for `transcribe`."""
        return self.identifier.identify(audio, sample_rate, **options)

    @documented("Recognition", "Finishing")
    def stream(
        self,
        sample_rate: int = SAMPLE_RATE,
        *,
        sample_format: SampleFormat = "s16le",
        chunk_ms: int = CHUNK_MS,
        endpoint_ms: int = ENDPOINT_MS,
        **options: Unpack[Keywords],
    ) -> Stream:
        """Begin to recognise one channel of audio that arrives in pieces.

        Raw bytes are read as `sample_format`. A streaming model encodes `chunk_ms` of audio at a time, and a
        pause of `endpoint_ms` ends an utterance.
        """
        pcm, timing = PcmReader(sample_rate, sample_format), Timing(chunk_ms, endpoint_ms)
        if (checked := Options.of(options)).speakers:
            raise UsageError("Speakers are known only at the end of a recording, so a stream has none.")
        checked = self.check(checked)
        return Stream(self._live, checked, pcm, timing, self._stages(checked))

    @documented("language", "dialect", "track", "rate", "search", "beam", "prompt", "hotwords")
    def align(
        self, audio: Audio, text: str, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Transcript:
        """Time a script against one recording. `text` is the script itself; `audio` is as for `transcribe`.

        The segments are the lines that were spoken, and the others are in `unspoken`. Speech outside the
        script is in `gaps`. If the script does not belong to the recording, `error` says so.
        """
        require_word_times(self.name, self.model.abilities.times_words)
        lines = parse_script(text)
        return align_script(lines, run_one(self, audio, sample_rate, for_alignment(Options.of(options))))

    def check(self, options: Options) -> Options:
        options, able = options.with_preset(), self.model.abilities
        if not able.searches:
            raise no_text(self.name)
        if options.search not in (None, *able.searches):
            raise UsageError(f"{self.name} has no {options.search} search: use {' or '.join(able.searches)}.")
        for method in options.hotword_methods:
            if method not in able.hotword_methods:
                methods = " or ".join(able.hotword_methods)
                raise UsageError(f"{self.name} has no {method} method for hotwords: use {methods}.")
        if options.language not in (AUTO, *able.languages):
            advice = suggest(options.language, (AUTO, *able.languages))
            raise UsageError(f"{self.name} cannot write the language '{options.language}'. {advice}")
        if options.prompt and not able.takes_prompt:
            raise UsageError(f"{self.name} takes no prompt. Use hotwords, or Whisper or Qwen3-ASR.")
        self.model.prepare(options)
        self._builder(Clip(""), options)  # Loads the models that finishing needs.
        if options.dialect is None:
            return options
        if self._ensemble:
            raise forced_and_identified()
        label = require_label(options.dialect, forcible_labels(self.dialects, able.takes_prompt), self.name)
        if options.labels and label not in options.labels:
            raise UsageError(f"{label} is not one of the {len(options.labels)} labels that may be given.")
        return replace(options, dialect=label)

    def _process(self, options: Options, speech: Sequence[SpeechSegment]) -> Sequence[CheckedSegment]:
        results = decode_and_check(self.model, speech, options, self._ensemble)
        if diarizer := self._diarizer(options):
            return [
                replace(result, voices=diarizer.listen(each, result.first.dialect_probabilities))
                if result.texts
                else result
                for each, result in zip(speech, results, strict=True)
            ]
        return results

    def _builder(self, clip: Clip, options: Options) -> TranscriptBuilder:
        return TranscriptBuilder(clip, options, self._stages(options), self._diarizer(options))

    def _stages(self, options: Options) -> Sequence[Stage]:
        return finishing_stages(options, self.model.abilities.mixes_scripts, self._hub)

    def _diarizer(self, options: Options) -> Diarizer | None:
        if not options.speakers:
            return None
        by_channel = options.channels == "split" or options.track == "all"
        model = (
            None if by_channel else _speaker_model(options.speaker_model, self._hub, self._placement.device)
        )
        return Diarizer(options, model, self._classifier)


@lru_cache(maxsize=2)
def _speaker_model(name: str, hub: Hub, device: torch.device) -> SpeakerModel:
    return load_speaker_model(locate_helper(name, "speakers", hub), device)
