"""`fangyan align`."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from fangyan.alignment.script import Line, parse_script
from fangyan.cli.names import check_names
from fangyan.cli.options import ModelOption, tell, with_flags
from fangyan.cli.results import finish_if_complete, write_results
from fangyan.cli.running import RunOptions, require_audio_before_download
from fangyan.corpus.clip import Clip
from fangyan.corpus.inputs import collect_clips
from fangyan.corpus.manifest import is_manifest, read_manifest
from fangyan.corpus.media import MEDIA_SUFFIXES
from fangyan.corpus.rows import read_text
from fangyan.errors import DataError, UsageError
from fangyan.jobs.executor import Finished, LocalExecutor, PassagesOf
from fangyan.jobs.job import Job
from fangyan.jobs.spec import JobSpec, digest_of
from fangyan.models.catalogue import DEFAULT_MODEL
from fangyan.options import LoadOptions, Options, select
from fangyan.output.destination import Destination
from fangyan.output.style import Style
from fangyan.output.transcript import Transcript
from fangyan.results import Segment


@with_flags(
    run=select(RunOptions, without=["engine", "workers"]),
    options=select(Options, "language", "dialect", "track", "rate", "search", "beam", "prompt"),
    loading=select(LoadOptions),
)
def align(
    audio: Annotated[
        Path, Argument(help="An audio or video file, or a manifest that has texts.", readable=False)
    ],
    text: Annotated[
        Path | None, Argument(help="The recording's script, as plain text or subtitles.", readable=False)
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    *,
    run: RunOptions,
    options: Options,
    loading: LoadOptions,
) -> None:
    """Time a script against its recording (forced alignment), and mark what only one of them has."""
    from fangyan.alignment.aligner import for_alignment

    if any(target.format.is_submission for target in run.targets):
        raise UsageError("A challenge submission has no times. Write subtitles or JSON Lines.")
    check_names(model, options.dialect)
    clips, inputs = _clips(audio, text, run), [audio, *filter(None, [text])]
    scripts = {clip.key: _script(clip, text or f"{audio}, {clip.key}") for clip in clips}
    style = Style(keyed=text is None, subtitles=run)
    destinations = [Destination(target, clips, inputs, style) for target in run.targets]
    outputs = tuple(each.path for each in destinations if each.path)
    spec = JobSpec((model,), (), for_alignment(options), loading, outputs)
    with Job(destinations, clips, inputs, run.existing) as job:
        if not finish_if_complete(job):
            require_audio_before_download(model, clips)
            aligner = _Aligner(spec, job.passages, scripts, run.quiet)
            try:
                write_results(job, aligner, quiet=True)
            finally:
                aligner.tell_of_differences()


def _clips(audio: Path, text: Path | None, run: RunOptions) -> list[Clip]:
    is_several = audio.is_dir() or is_manifest(audio)
    if is_several == bool(text) or (text and text.suffix.lower() in MEDIA_SUFFIXES):
        raise UsageError("Give one recording and then its script, or only a manifest that has texts.")
    if text is None:
        return read_manifest(audio, encoding=run.encoding, tier=run.tier)
    return [replace(clip, text=read_text(text, run.encoding)) for clip in collect_clips([audio])]


def _script(clip: Clip, place: Path | str) -> list[Line]:
    try:
        return parse_script(clip.text or "")
    except UsageError as error:
        raise DataError(f"{place}: {error}") from None


class _Aligner(LocalExecutor):
    """Transcribes each clip as usual, and gives its script's lines in place of what was heard."""

    def __init__(
        self, spec: JobSpec, passages_of: PassagesOf, scripts: dict[str, list[Line]], quiet: bool
    ) -> None:
        from fangyan.alignment.aligner import require_word_times
        from fangyan.api.recognizer import Recognizer

        super().__init__(spec, passages_of)
        assert isinstance(self._pipeline, Recognizer)
        require_word_times(self.name, self._pipeline.model.abilities.times_words)
        self._scripts, self._quiet = scripts, quiet
        self._lines = self._unspoken = 0
        self._unscripted: list[float] = []

    @property
    def fingerprint(self) -> str:
        """Results that are kept for resuming are of no use to other scripts."""
        texts = {key: [(line.number, line.text) for line in lines] for key, lines in self._scripts.items()}
        return digest_of(self._spec.fingerprint(), texts)

    def run(self, clips: Sequence[Clip], digests: bool) -> Generator[Segment | Finished]:
        from fangyan.alignment.aligner import align_script
        from fangyan.cli.progress import ProgressBar

        results = super().run(clips, digests)
        # No line has its time before its whole recording is heard, so the bar follows what is heard.
        with ProgressBar(len(clips), self._quiet) as bar:
            for clip in clips:
                while isinstance(result := next(results), Segment):
                    bar.reach(clip, result)
                transcript = align_script(self._scripts[clip.key], result.transcript)
                self._count(transcript)
                bar.finish_clip()
                with bar.hidden():
                    yield from transcript.segments
                    yield result._replace(transcript=transcript)

    def _count(self, transcript: Transcript) -> None:
        if transcript.error is None:
            self._lines += len(self._scripts[transcript.key])
            self._unspoken += len(transcript.unspoken or ())
            self._unscripted += [gap.end - gap.start for gap in transcript.gaps if gap.cause == "unscripted"]

    def tell_of_differences(self) -> None:
        if self._unspoken:
            tell(f"Lines not spoken: {self._unspoken} of {self._lines}. See `unspoken` in JSONL output.")
        if lengths := self._unscripted:
            amount = f"{len(lengths)} ({sum(lengths):.1f} s)"
            tell(f"Stretches of speech not in the script: {amount}. See `gaps` in JSONL output.")
