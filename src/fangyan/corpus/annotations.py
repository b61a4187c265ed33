"""ELAN and Praat TextGrid files: one clip for each transcribed interval."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fangyan.corpus.fields import field_named
from fangyan.corpus.media import MEDIA_SUFFIXES
from fangyan.corpus.rows import Row, read_text
from fangyan.errors import DataError

_TRANSCRIPT_TIER = re.compile(
    r"(?<![a-z])(tx|text|transcri\w+|utterances?|sentences?|orthograph\w+)(?![a-z])|文本|转写|轉寫|汉字|漢字|句子",
    re.IGNORECASE,
)
_ANALYSIS_TIER = re.compile(
    r"(?<![a-z])((word|phone|phoneme|syllable|tone|note|comment|translation)s?|gloss|pinyin|jyutping|ipa|ft)"
    r"(?![a-z])|音节|音節|音素|声韵|聲韻|声调|聲調|拼音|音标|音標|翻译|翻譯|备注|備註",
    re.IGNORECASE,
)

Span = tuple[float, float]


@dataclass(frozen=True)
class _Tier:
    name: str
    intervals: dict[Span, str]
    speaker: str | None = None
    dependent: bool = False

    @property
    def rank(self) -> int:
        """0 for a tier named as a transcript, 2 for one that describes another, 1 for the rest."""
        if _ANALYSIS_TIER.search(self.name) or field_named(self.name) in ("speaker", "dialect"):
            return 2
        return 0 if _TRANSCRIPT_TIER.search(self.name) else 1 + self.dependent


def annotation_rows(path: Path, name: str, encoding: str) -> Iterator[Row]:
    """Keys are `name`, the tier's number if several hold speech, and the span in milliseconds."""
    tiers, linked = _read_elan(path) if path.suffix.lower() == ".eaf" else (_read_praat(path, encoding), [])
    beside = (path.with_suffix(form) for suffix in _by_preference() for form in (suffix, suffix.upper()))
    audio = next((file for files in (linked, beside) for file in files if file.is_file()), None)
    audio = audio or (linked[0] if linked else path.with_suffix(".wav"))
    speech = _speech_tiers(tiers)
    rows = []
    for number, (tier, parallel) in enumerate(speech, 1):
        prefix = f"{name}_{number}" if len(speech) > 1 else name
        for (start, end), text in tier.intervals.items():
            fields: dict[str, Any] = {"speaker": tier.speaker} if tier.speaker else {}
            fields |= {other.name: other.intervals.get((start, end)) for other in parallel}
            key = f"{prefix}_{round(start * 1000):08d}_{round(end * 1000):08d}"
            fields |= {"key": key, "audio": audio, "text": text, "start": start, "end": end}
            rows.append(Row(path, None, fields | {"recording": name, "tier": tier.name}))
    yield from sorted(rows, key=lambda row: row.fields["start"])


def _by_preference() -> list[str]:
    return [".wav", ".flac", *sorted(MEDIA_SUFFIXES)]


def _speech_tiers(tiers: list[_Tier]) -> list[tuple[_Tier, list[_Tier]]]:
    """The tiers that hold speech, each with those that say more about the same intervals."""
    speech: list[tuple[_Tier, list[_Tier]]] = []
    for tier in sorted((tier for tier in tiers if tier.intervals), key=lambda tier: tier.rank):
        for main, parallel in speech:
            if tier.intervals.keys() <= main.intervals.keys() and tier.speaker in (None, main.speaker):
                parallel.append(tier)
                break
        else:
            if tier.rank < 2 or not speech:
                speech.append((tier, []))
    return speech


def _read_elan(path: Path) -> tuple[list[_Tier], list[Path]]:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(path), suppress_version_warning=True)
        tiers = [_elan_tier(document, name) for name in document.get_tier_names()]
    except Exception as error:  # pympi raises a bare Exception.
        raise DataError(f"{path}: not a readable ELAN file ({error.__context__ or error}).") from None
    media = sorted(document.media_descriptors, key=lambda item: "audio" not in item.get("MIME_TYPE", ""))
    urls = (item.get(name) for item in media for name in ("RELATIVE_MEDIA_URL", "MEDIA_URL"))
    if media and float(media[0].get("TIME_ORIGIN", 0)):
        raise DataError(f"{path}: its recording is linked with a time offset, which is not supported.")
    return tiers, [path.parent / unquote(re.sub("^file:(//)?", "", url)) for url in urls if url]


def _elan_tier(document: Any, name: str) -> _Tier:
    attributes = document.get_parameters_for_tier(name)
    intervals: dict[Span, str] = {}
    for start, end, text, *_ in document.get_annotation_data_for_tier(name):
        if start is not None and end is not None and text and text.strip():
            span = (start / 1000, end / 1000)
            # The subdivisions of one annotation share its times.
            intervals[span] = f"{intervals.get(span, '')} {text.strip()}".strip()
    return _Tier(name, intervals, attributes.get("PARTICIPANT") or None, bool(attributes.get("PARENT_REF")))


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
