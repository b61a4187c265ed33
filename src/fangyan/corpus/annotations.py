"""ELAN and Praat TextGrid files: one clip for each transcribed interval."""

import codecs
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from fangyan.corpus.fields import field_named
from fangyan.corpus.media import MEDIA_SUFFIXES, unique_keys
from fangyan.corpus.rows import Row, read_text
from fangyan.errors import DataError

_TRANSCRIPT_TIER = re.compile(
    r"(?<![a-z])(txt?|text|transcri\w+|utterances?|sentences?|orthograph\w+)(?![a-z])"
    r"|文本|转写|轉寫|汉字|漢字|句子",
    re.IGNORECASE,
)
_ANALYSIS_TIER = re.compile(
    r"(?<![a-z])((word|morph|morpheme|phone|phoneme|syllable|tone|note|comment|translation|noise|gesture)s?"
    r"|gloss|gls|pinyin|jyutping|ipa|ft|ref|title|mandarin|english)(?![a-z])"
    r"|音节|音節|音素|声韵|聲韻|声调|聲調|拼音|音标|音標|翻译|翻譯|备注|備註|释义|釋義|普通话|普通話",
    re.IGNORECASE,
)
_PAUSE = re.compile(r"(sil|sp)\d?|silen(t|ce)|[#_]", re.IGNORECASE)
_SUFFIXES = [
    form for suffix in (".wav", ".flac", *sorted(MEDIA_SUFFIXES)) for form in (suffix, suffix.upper())
]

Span = tuple[float, float]


class _Media(NamedTuple):
    path: Path
    offset: float = 0.0  # Its time at the annotations' zero.


@dataclass(frozen=True)
class _Tier:
    name: str
    intervals: dict[Span, str]
    speaker: str | None = None
    parent: str | None = None

    @property
    def rank(self) -> int:
        """0 for a tier named as a transcript, 2 for one that describes another, 1 for the rest."""
        if _ANALYSIS_TIER.search(self.name) or field_named(self.name) in ("speaker", "dialect"):
            return 2
        return 0 if _TRANSCRIPT_TIER.search(self.name) else 1 + bool(self.parent)


def annotation_rows(files: Sequence[Path], root: Path, encoding: str, chosen: str | None) -> Iterator[Row]:
    """Keys are the file's name, the tier's number if several hold speech, and the span in milliseconds."""
    warn = logging.getLogger(__name__).warning
    elan = {file.with_suffix("") for file in files if _is_elan(file)}
    if copies := {file for file in files if not _is_elan(file) and file.with_suffix("") in elan}:
        warn("TextGrids with an ELAN file of the same name are not read, such as %s.", min(copies))
        files = [file for file in files if file not in copies]
    guessed: list[str] = []
    for file, name in zip(files, unique_keys(files, root), strict=True):
        tiers, linked = _read_elan(file) if _is_elan(file) else (_read_praat(file, encoding), [])
        tiers = [tier for tier in tiers if tier.intervals]
        speech = _speech_tiers([tier for tier in tiers if not chosen or tier.name in chosen.split(",")])
        guessed += [tier.name for tier, _ in speech if tier.rank and len(tiers) > 1]
        yield from sorted(
            _rows(file, name, speech, _media(file, linked)), key=lambda row: row.fields["start"]
        )
    if names := sorted(set(guessed)):
        warn("These tiers are taken for transcripts: %s.", ", ".join(names[:10]) + ", …" * (len(names) > 10))


def _is_elan(path: Path) -> bool:
    return path.suffix.lower() == ".eaf"


def _rows(path: Path, name: str, speech: list[tuple[_Tier, list[_Tier]]], media: _Media) -> Iterator[Row]:
    for number, (tier, parallel) in enumerate(speech, 1):
        prefix = f"{name}_{number}" if len(speech) > 1 else name
        for span, text in tier.intervals.items():
            if _PAUSE.fullmatch(text):
                continue
            fields: dict[str, Any] = {"speaker": tier.speaker} if tier.speaker else {}
            fields |= {other.name: other.intervals.get(span) for other in parallel}
            key = "_".join([prefix, *(f"{round(time * 1000):08d}" for time in span)])
            start, end = (round(time + media.offset, 6) for time in span)
            fields |= {"key": key, "audio": media.path, "text": text, "start": start, "end": end}
            yield Row(path, None, fields | {"recording": name, "tier": tier.name})


def _media(path: Path, linked: list[_Media]) -> _Media:
    """A link that still leads somewhere, else a linked name or the file's own name beside it."""
    first = linked[0] if linked else _Media(path.with_suffix(".wav"))
    moved = (each._replace(path=path.parent / each.path.name) for each in linked)
    beside = (first._replace(path=path.with_suffix(suffix)) for suffix in _SUFFIXES)
    return next((each for each in chain(linked, moved, beside) if each.path.is_file()), first)


def _speech_tiers(tiers: list[_Tier]) -> list[tuple[_Tier, list[_Tier]]]:
    """The tiers that hold speech, each with those that say more about the same intervals."""
    speech: list[tuple[_Tier, list[_Tier]]] = []
    for tier in sorted(tiers, key=lambda tier: tier.rank):
        for main, parallel in speech:
            if tier.intervals.keys() <= main.intervals.keys() and tier.speaker in (None, main.speaker):
                parallel.append(tier)
                break
        else:
            # A transcript's parent only numbers the utterances.
            is_transcript = tier.rank < 2 and all(main.parent != tier.name for main, _ in speech)
            if is_transcript or all(
                main.rank == 2 and tier.speaker not in (None, main.speaker) for main, _ in speech
            ):
                speech.append((tier, []))
    return speech


def _read_elan(path: Path) -> tuple[list[_Tier], list[_Media]]:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(path), suppress_version_warning=True)
        tiers = [_elan_tier(document, name) for name in document.get_tier_names()]
        links = sorted(document.media_descriptors, key=lambda link: "audio" not in link.get("MIME_TYPE", ""))
        return tiers, [
            _Media(
                path.parent / unquote(re.sub("^file:(//)?", "", url)), int(link.get("TIME_ORIGIN", 0)) / 1000
            )
            for link in links
            for url in (link.get("RELATIVE_MEDIA_URL"), link.get("MEDIA_URL"))
            if url
        ]
    except Exception as error:  # pympi raises a bare Exception.
        raise DataError(f"{path}: not a readable ELAN file ({error.__context__ or error}).") from None


def _elan_tier(document: Any, name: str) -> _Tier:
    def times(annotation: str) -> list[int | None]:
        """pympi's own look-up fails below a tier that is both dependent and timed."""
        timed, referring, *_ = document.tiers[document.annotations[annotation]]
        if annotation in referring:
            return times(referring[annotation][0])
        return [document.timeslots[slot] for slot in timed[annotation][:2]]

    timed, referring, attributes, _ = document.tiers[name]
    texts = {key: each[2] for key, each in timed.items()} | {key: each[1] for key, each in referring.items()}
    intervals: dict[Span, str] = {}
    for annotation, text in texts.items():
        start, end = times(annotation)
        if start is not None and end is not None and text and text.strip():
            span = (start / 1000, end / 1000)
            # The subdivisions of one annotation share its times.
            intervals[span] = f"{intervals.get(span, '')} {text.strip()}".strip()
    return _Tier(name, intervals, attributes.get("PARTICIPANT") or None, attributes.get("PARENT_REF"))


def _read_praat(path: Path, encoding: str) -> list[_Tier]:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    # UTF-16 with a byte-order mark is part of the format: Praat writes it for any Chinese text.
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
    text = read_text(path, "utf-16" if is_utf16 else encoding)
    try:
        return [
            _Tier(tier["name"], {(float(start), float(end)): label for start, end, label in tier["entries"]})
            for tier in parseTextgridStr(text.strip() + "\n")["tiers"]
            if tier["class"] == "IntervalTier"
        ]
    except (PraatioException, ValueError, LookupError, AttributeError):
        raise DataError(f"{path}: not a readable TextGrid. Save it from Praat as a text file.") from None
