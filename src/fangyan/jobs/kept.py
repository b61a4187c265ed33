"""The results in a journal that apply to a job: whole clips, and passages of unfinished ones."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from fangyan.corpus.clip import Clip
from fangyan.jobs.executor import AudioDigests
from fangyan.jobs.journal import Journal
from fangyan.jobs.spec import digest_of
from fangyan.output.transcript import Transcript
from fangyan.results import Passage


@dataclass(frozen=True)
class JournalledPassages:
    journal: Journal
    mark: str
    job: str

    def get(self, place: str) -> Passage | None:
        return self.journal.passage(self.mark, place)

    def __setitem__(self, place: str, passage: Passage) -> None:
        self.journal.keep_passage(self.mark, place, self.job, passage)


class KeptResults:
    """`fingerprints` and `jobs` each give today's digest first, and then any that format 1 had for it."""

    def __init__(
        self, journal: Journal, clips: Sequence[Clip], fingerprints: Sequence[str], jobs: Sequence[str]
    ) -> None:
        self._journal, self._fingerprints, self._jobs = journal, fingerprints, jobs
        self._stored = journal.results()
        self._digests = AudioDigests()
        self._mark_of_key: dict[str, str] = {}
        self._changed: list[Clip] = []
        for clip in clips if self._stored else ():
            self._claim(clip, clip.key)
        self._claim_renamed(clips)
        used = set(self._mark_of_key.values())
        self._lost = [mark for mark, (job, _) in self._stored.items() if job in jobs and mark not in used]

    @property
    def keys(self) -> Collection[str]:
        """Those of the clips that need no decoding."""
        return self._mark_of_key.keys()

    def loss(self) -> str | None:
        """Why some row that this job finished earlier cannot be written again, if that is so."""
        if not self._lost:
            return None
        if self._changed:
            return f"the audio of {self._changed[0].key} has changed or cannot be read"
        return f"the clip {self._journal.transcript(self._lost[0]).key} is no longer among the inputs"

    def adopt(self) -> None:
        """Make the rows that apply this job's own."""
        for mark in self._mark_of_key.values():
            if self._stored[mark][0] != self._jobs[0]:
                self._journal.assign(mark, self._jobs[0])

    def disown_lost(self) -> None:
        for mark in self._lost:
            self._journal.assign(mark, None)

    def transcript(self, clip: Clip) -> Transcript:
        return replace(
            self._journal.transcript(self._mark_of_key[clip.key]),
            key=clip.key,
            audio=str(clip.audio),
            start=clip.start,
            end=clip.end,
            channel=clip.channel,
            speaker=clip.speaker,
            audio_sha256=self._stored[self._mark_of_key[clip.key]][1],
        )

    def keep(self, clip: Clip, audio_digest: str, transcript: Transcript) -> None:
        self._journal.keep(next(self._marks(clip, clip.key)), self._jobs[0], audio_digest, transcript)
        self._journal.drop_passages(self.passages(clip, audio_digest).mark)

    def passages(self, clip: Clip, audio_digest: str) -> JournalledPassages:
        return JournalledPassages(self._journal, next(self._marks(clip, audio_digest)), self._jobs[0])

    def _marks(self, clip: Clip, name: str) -> Iterator[str]:
        """Without the path, which may be spelt otherwise next time: a recording is known by its bytes."""
        return (digest_of(each, name, clip.start, clip.end, clip.channel) for each in self._fingerprints)

    def _claim(self, clip: Clip, key: str) -> bool:
        """Take the row that was stored under `key`, if it is of this clip's audio."""
        for mark in filter(self._stored.__contains__, self._marks(clip, key)):
            job, audio_digest = self._stored[mark]
            if audio_digest == self._digests.of(clip):
                self._mark_of_key[clip.key] = mark
                return True
            if job in self._jobs:
                self._changed.append(clip)
        return False

    def _claim_renamed(self, clips: Sequence[Clip]) -> None:
        """A recording's key changes when another of the same name joins or leaves its folder."""
        used = set(self._mark_of_key.values())
        old_keys: dict[str, dict[str, list[str]]] = defaultdict(dict)  # By file name, then by audio digest.
        for mark, (job, audio_digest) in self._stored.items():
            if job in self._jobs and mark not in used:
                row = self._journal.transcript(mark)
                old_keys[PurePath(row.audio or "").name].setdefault(audio_digest, []).append(row.key)
        for clip in clips:
            is_whole = clip.start is None and clip.end is None
            if is_whole and clip.audio and clip.audio.name in old_keys and clip.key not in self.keys:
                for key in old_keys[clip.audio.name].get(self._digests.of(clip) or "", ()):
                    if self._claim(clip, key):
                        break
