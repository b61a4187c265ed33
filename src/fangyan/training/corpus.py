"""The recipe's data: read, kept apart from what it will be tested on, cleaned, measured and fingerprinted."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.decode import probe_duration, read_samples
from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest
from fangyan.corpus.overlap import shared_audio
from fangyan.corpus.result_rows import TOLERANCE, is_result, lacks_span, lost_span
from fangyan.errors import AudioError, DataError, UsageError, suggest
from fangyan.training.heard import fingerprint
from fangyan.training.recipe import Dataset, Recipe
from fangyan.training.transcripts import clean_transcript

NO_LABEL = "unlabelled"


@dataclass(frozen=True, slots=True)
class Recording:
    clip: Clip
    dataset: int  # Its place in the recipe's list.
    copies: tuple[Clip, ...] = ()  # The same words in other voices.


class Skipped(NamedTuple):
    key: str
    audio: str
    reason: str

    @classmethod
    def of(cls, clip: Clip, reason: str) -> Skipped:
        return cls(clip.key, shown_path(clip.audio or Path()), reason)


class _File(NamedTuple):
    seconds: float | None
    digest: str | None


def read_clip(clip: Clip) -> Samples:
    assert clip.audio is not None
    return read_samples(clip.audio, start=clip.start, end=clip.end, channel=clip.channel)


def seconds(clip: Clip) -> float:
    return clip.duration or 0.0


@dataclass
class Corpus:
    recipe: Recipe
    training: list[Recording]
    validation: list[Recording]
    evaluation: list[Recording] = field(default_factory=list)
    inherited: list[Clip] = field(default_factory=list)  # Fingerprints of what the base model was trained on.
    file_digests: dict[Path | None, str | None] = field(default_factory=dict)
    digests: list[str] = field(default_factory=list)  # Of each training set, then each validation set.
    skipped: list[Skipped] = field(default_factory=list)

    @classmethod
    def read(cls, recipe: Recipe, inherited: Sequence[Clip] = ()) -> Corpus:
        data = recipe.data
        corpus = cls(recipe, _read_sets(data.train), _read_sets(data.validation))
        corpus.evaluation, corpus.inherited = _read_sets(data.evaluation), list(inherited)
        heard = [clip for each in corpus.training for clip in (each.clip, *each.copies)]
        _refuse_overlap(heard, corpus.validation, "validation")
        _refuse_overlap(heard, corpus.evaluation, "evaluation")
        labels = sorted({each.clip.dialect for each in corpus.training if each.clip.dialect})
        for label in recipe.sampling.oversample:
            if label not in labels:
                advice = suggest(label, labels) if labels else "The clips have no labels."
                raise UsageError(f"sampling.oversample names {label}, which no training clip has. {advice}")
        return corpus

    def prepare(self, punctuation: bool) -> None:
        """Give every clip its clean text and true duration, and skip those of no usable length."""
        data = self.recipe.data
        clips = [clip for each in self.training + self.validation for clip in (each.clip, *each.copies)]
        paths = list({clip.audio: None for clip in clips if clip.audio})
        with ThreadPoolExecutor(4) as pool:
            files: dict[Path | None, _File] = dict(zip(paths, pool.map(_examine, paths), strict=True))
        self.file_digests = {path: file.digest for path, file in files.items()}
        self._refuse_inherited_overlap()

        def prepared(clip: Clip) -> Clip:
            length = files[clip.audio].seconds
            if lacks_span(clip) and length and clip.duration and not clip.extra.get("error"):
                _refuse_part(clip, clip.duration, length)
            if length is not None:
                length = min(length, length if clip.end is None else clip.end) - (clip.start or 0)
            text = clean_transcript(clip.text or "", self.recipe.text, punctuation)
            return replace(clip, text=text, duration=length)

        for recordings, sets in ((self.training, data.train), (self.validation, data.validation)):
            digests = [hashlib.sha256() for _ in sets]
            for index, each in enumerate(recordings):
                for clip in (each.clip, *each.copies):
                    facts = (clip.text, clip.dialect, clip.speaker, clip.start, clip.end, clip.channel)
                    digests[each.dataset].update(json.dumps([files[clip.audio].digest, *facts]).encode())
                recordings[index] = Recording(
                    prepared(each.clip), each.dataset, tuple(map(prepared, each.copies))
                )
            self.digests += [digest.hexdigest() for digest in digests]
        self.drop(self._fault)

    def drop(self, fault: Callable[[Clip], str | None], validation: bool = True) -> None:
        """Skip the clips for which `fault` gives a reason."""

        def is_sound(clip: Clip) -> bool:
            if reason := fault(clip):
                self.skipped.append(Skipped.of(clip, reason))
            return not reason

        def kept(recordings: list[Recording]) -> list[Recording]:
            sound = [each for each in recordings if is_sound(each.clip)]
            return [replace(each, copies=tuple(filter(is_sound, each.copies))) for each in sound]

        self.training = kept(self.training)
        self.validation = kept(self.validation) if validation else self.validation
        self.check_losses(self.skipped, len(self.training) + len(self.validation) + len(self.skipped))

    def check_losses(self, skipped: Sequence[Skipped], total: int) -> None:
        data = self.recipe.data
        for sets, left in ((data.train, self.training), (data.validation, self.validation)):
            for index in set(range(len(sets))) - {each.dataset for each in left}:
                raise DataError(f"No clip of {sets[index].manifest} can be used: {summarise(skipped)}.")
        if len(skipped) > max(1, data.max_skipped * total):
            raise DataError(
                f"{len(skipped)} of {total} clips cannot be used: {summarise(skipped)}. "
                "Repair them, or raise data.max_skipped."
            )

    def describe(self) -> list[dict[str, Any]]:
        """Each training and validation set, for the model's record."""
        data, digests = self.recipe.data, iter(self.digests)
        described = []
        for use, sets, recordings in (
            ("train", data.train, self.training),
            ("validation", data.validation, self.validation),
        ):
            for index, dataset in enumerate(sets):
                own = [each for each in recordings if each.dataset == index]
                facts = {
                    "clips": len(own),
                    "hours": round(sum(seconds(each.clip) for each in own) / 3600, 4),
                    "converted_copies": sum(len(each.copies) for each in own),
                    "dialects": dict(Counter(each.clip.dialect or NO_LABEL for each in own)),
                }
                name = shown_path(dataset.manifest)
                described.append({"use": use, "manifest": name, "sha256": next(digests)} | facts)
        return described

    def heard(self) -> list[Clip]:
        """Fingerprints of all that the new model will have been trained on."""
        clips = [clip for each in self.training for clip in (each.clip, *each.copies)]
        return [*self.inherited, *self._fingerprints(clips)]

    def _fingerprints(self, clips: Sequence[Clip]) -> list[Clip]:
        for path in {clip.audio for clip in clips if clip.audio} - self.file_digests.keys():
            self.file_digests[path] = _digest(path)
        return [fingerprint(clip, digest) for clip in clips if (digest := self.file_digests[clip.audio])]

    def _refuse_inherited_overlap(self) -> None:
        for use, held_out in (("validation", self.validation), ("evaluation", self.evaluation)):
            clips = [each.clip for each in held_out] if self.inherited else []
            if clips and (pairs := shared_audio(self.inherited, self._fingerprints(clips))):
                raise DataError(
                    f"The base model was trained on the audio of {len(pairs)} {use} clips, such as "
                    f"'{pairs[0][1].key}'. Move them to the training set: `fangyan data split --keep FOLDER` "
                    "keeps the sets of the earlier split."
                )

    def _fault(self, clip: Clip) -> str | None:
        data = self.recipe.data
        if is_result(clip.extra) and clip.extra.get("error"):
            return "a result that ended in an error"
        if clip.duration is None:
            return "missing or unreadable audio"
        if clip.duration < data.min_seconds:
            return f"shorter than {data.min_seconds:g} s"
        return f"longer than {data.max_seconds:g} s" if clip.duration > data.max_seconds else None


def shown_path(path: Path) -> str:
    """Enough to recognise a file by. A model may be published, and must not give away its maker's folders."""
    path, home = path.resolve(), Path.home().resolve()
    return "/".join(path.relative_to(home if path.is_relative_to(home) else path.anchor).parts[-2:])


def summarise(skipped: Sequence[Skipped]) -> str:
    examples = {each.reason: each.key for each in reversed(skipped)}
    counts = Counter(each.reason for each in skipped).most_common(5)
    return "; ".join(f"{reason} ({count}, such as {examples[reason]})" for reason, count in counts)


def _read_sets(sets: Sequence[Dataset]) -> list[Recording]:
    recordings = []
    for index, dataset in enumerate(sets):
        clips = read_manifest(dataset.manifest, encoding=dataset.encoding, tier=dataset.tier)
        originals = {clip.key: replace(clip, dialect=clip.dialect or dataset.dialect) for clip in clips}
        copies = defaultdict(list)
        for path in dataset.converted:
            for copy in read_manifest(path, encoding=dataset.encoding, needs_text=False):
                # A copy of a test clip would leak as the clip itself does, and only its origin can tell.
                if (original := originals.get(str(copy.extra.get("original", copy.key)))) is None:
                    raise DataError(
                        f"{path}: '{copy.key}' is no copy of a clip in {dataset.manifest}. "
                        "Give it that clip's key, or name the key in the field 'original'."
                    )
                copies[original.key].append(replace(copy, text=original.text, dialect=original.dialect))
        recordings += [Recording(clip, index, tuple(copies.get(key, ()))) for key, clip in originals.items()]
    return recordings


def _refuse_overlap(heard: Sequence[Clip], held_out: Sequence[Recording], use: str) -> None:
    if pairs := shared_audio(heard, [each.clip for each in held_out]):
        first, second = pairs[0]
        raise DataError(
            f"Training shares audio with {len(pairs)} {use} clips: for one, '{first.key}' ({first.audio}) "
            f"with '{second.key}' ({second.audio}). `fangyan data split` makes sets that share none."
        )


def _refuse_part(result: Clip, stated: float, length: float) -> None:
    # The length that an MP3's header gives is an estimate, so a doubt is settled by decoding.
    with suppress(AudioError):
        if length - stated > TOLERANCE and len(read_clip(result)) / SAMPLE_RATE - stated > TOLERANCE:
            raise lost_span(result)


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _examine(path: Path) -> _File:
    with suppress(OSError, AudioError):
        if digest := _digest(path):
            return _File(probe_duration(path) or len(read_samples(path)) / SAMPLE_RATE, digest)
    return _File(None, None)
