"""Running a spec in this process, and what a job needs of any other way to run it."""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from fangyan.corpus.clip import Clip
from fangyan.jobs.spec import JobSpec
from fangyan.output.transcript import Transcript
from fangyan.results import SavedPassages, Segment

ExecutorName = Literal["local", "ray"]
# Where the passages of a clip are saved, given the digest of its audio.
PassagesOf = Callable[[Clip, str], SavedPassages | None]


class Finished(NamedTuple):
    transcript: Transcript
    audio_digest: str | None = None  # Taken before the audio was read. None: the result is not to be kept.


class Executor(Protocol):
    name: str
    dialects: tuple[str, ...]

    @property
    def fingerprint(self) -> str:
        """The spec's, where it runs."""

    def run(self, clips: Sequence[Clip], digests: bool) -> Generator[Segment | Finished]:
        """For each clip in turn, its segments and then its transcript."""


class AudioDigests:
    """Hashes of recordings. One that is cut into many clips is read once, unless it changes."""

    def __init__(self) -> None:
        self._remembered = lru_cache(maxsize=100_000)(self._read)

    def of(self, clip: Clip) -> str | None:
        try:
            if clip.audio is None or not clip.audio.is_file():  # Hashing a pipe would use it up.
                return None
            status = clip.audio.stat()
            return self._remembered(clip.audio, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            return None  # The pipeline names the cause.

    @staticmethod
    def _read(path: Path, *state: int) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


class LocalExecutor:
    def __init__(self, spec: JobSpec, passages_of: PassagesOf | None = None) -> None:
        self._spec, self._passages_of = spec, passages_of
        self._pipeline = spec.load()
        self._pipeline.check(spec.options)
        self._digests = AudioDigests()
        self.name, self.dialects = self._pipeline.name, self._pipeline.dialects

    @cached_property
    def fingerprint(self) -> str:
        return self._spec.fingerprint()

    def run(self, clips: Sequence[Clip], digests: bool) -> Generator[Segment | Finished]:
        begun: dict[str, str | None] = {}

        def hashed() -> Iterator[Clip]:
            for clip in clips:
                begun[clip.key] = self._digests.of(clip) if digests else None
                yield clip

        def saved(clip: Clip) -> SavedPassages | None:
            digest = begun[clip.key]
            return self._passages_of(clip, digest) if self._passages_of and digest else None

        for clip, result in self._pipeline.run(hashed(), self._spec.options, saved):
            yield result if isinstance(result, Segment) else Finished(result, begun.pop(clip.key))
