"""ELAN and Praat TextGrid files: one clip for each transcribed interval."""

import codecs
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from fangyan.corpus.fields import field_named
from fangyan.corpus.finder import recording_beside
from fangyan.corpus.media import unique_keys
from fangyan.corpus.rows import Reading, Row, check_size, read_text
from fangyan.corpus.tiers import Span, Tier, ask_for_tier, is_named, set_aside, tier_doubts, transcript_tiers
from fangyan.errors import DataError

_PAUSE = re.compile(r"(sil|sp)\d?|silen(t|ce)|[#_]|", re.IGNORECASE)


class _Media(NamedTuple):
    path: Path
    offset: float = 0.0  # Its time at the annotations' zero.


def annotation_rows(files: Sequence[Path], root: Path, reading: Reading) -> list[Row]:
    """Keys are the file's name, the tier's number if several hold speech, and the span in milliseconds."""
    warn = logging.getLogger(__name__).warning
    elan = {file.with_suffix("") for file in files if _is_elan(file)}
    if copies := {file for file in files if not _is_elan(file) and file.with_suffix("") in elan}:
        warn("TextGrids with an ELAN file of the same name are not read, such as %s.", min(copies))
        files = [file for file in files if file not in copies]
    rows: list[Row] = []
    untranscribed, names = [], set()
    doubts: dict[str, list[Path]] = defaultdict(list)
    for file, name in zip(files, unique_keys(files, root), strict=True):
        tiers, linked = _read_elan(file) if _is_elan(file) else (_read_praat(file, reading.encoding), [])
        names |= {tier.name for tier in tiers}
        speech = [tier for tier in transcript_tiers(file, tiers, reading.tier) if tier.intervals]
        if not speech:
            problem = "its transcript is empty"
            untranscribed.append(ask_for_tier(file, problem, (tier.name for tier in tiers)))
        for doubt in () if reading.tier else tier_doubts(tiers, speech):
            doubts[doubt].append(file)
        others = [tier for tier in tiers if tier not in speech]
        own = _rows(file, name, speech, others, _media(file, linked))
        rows += sorted(own, key=lambda row: row.fields["start"])
    if untranscribed and not rows:
        raise DataError(untranscribed[0])
    for message in untranscribed:
        warn("%s", message)
    for doubt, (first, *rest) in doubts.items():
        warn("%s: %s. --tier chooses the tiers.", f"{first} and {len(rest)} more" if rest else first, doubt)
    if reading.tier not in names:
        for wanted in filter(None, (reading.tier or "").split(",")):
            if not any(is_named(name, wanted) for name in names):
                warn("No tier in %s is named '%s'.", files[0] if len(files) == 1 else root, wanted)
    return rows


def _is_elan(path: Path) -> bool:
    return path.suffix.lower() == ".eaf"


def _rows(path: Path, name: str, speech: list[Tier], others: list[Tier], media: _Media) -> Iterator[Row]:
    for number, tier in enumerate(speech, 1):
        prefix = f"{name}_{number}" if len(speech) > 1 else name
        parallel = {_field(other): other for other in others if other.speaker in (None, tier.speaker)}
        for span, text in tier.intervals.items():
            fields: dict[str, Any] = {"speaker": tier.speaker} if tier.speaker else {}
            fields |= {
                field: other.intervals[span] for field, other in parallel.items() if span in other.intervals
            }
            key = "_".join([prefix, *(f"{round(time * 1000):08d}" for time in span)])
            start, end = (round(time + media.offset, 6) for time in span)
            fields |= {"key": key, "audio": media.path, "text": text, "start": start, "end": end}
            yield Row(path, None, fields | {"recording": name, "tier": tier.name})


def _field(tier: Tier) -> str:
    """The field that a tier fills in the clips whose intervals it repeats."""
    is_label = field_named(tier.name) in (None, "speaker", "dialect") and not tier.is_misnamed
    return tier.name if is_label else set_aside(tier.name)


def _media(path: Path, linked: list[_Media]) -> _Media:
    """A link that still leads somewhere, else a linked name or the file's own name beside it."""
    first = linked[0] if linked else _Media(path.with_suffix(".wav"))
    moved = (each._replace(path=path.parent / each.path.name) for each in linked)
    found = next((each for each in chain(linked, moved) if each.path.is_file()), None)
    return found or first._replace(path=recording_beside(path) or first.path)


def _read_elan(path: Path) -> tuple[list[Tier], list[_Media]]:
    from pympi.Elan import Eaf

    check_size(path, path.stat().st_size)
    try:
        document = Eaf(str(path), suppress_version_warning=True)
        tiers = [_elan_tier(document, name) for name in document.get_tier_names()]
        # ELAN starts every file with this tier, and many leave it unused.
        tiers = [tier for tier in tiers if tier.intervals or tier.name != "default"]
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


def _elan_tier(document: Any, name: str) -> Tier:
    intervals: dict[Span, list[str]] = defaultdict(list)
    # Annotations that share a span are the subdivisions of one, and are joined in order.
    for span, text in _elan_annotations(document, name):
        if not _PAUSE.fullmatch(text := (text or "").strip()):
            intervals[span].append(text)
    root = name
    for _ in document.tiers:
        root = document.tiers[root][2].get("PARENT_REF") or root
    texts = {span: " ".join(parts) for span, parts in intervals.items()}
    return Tier(
        name, texts, document.tiers[name][2].get("PARTICIPANT") or None, None if root == name else root
    )


def _elan_annotations(document: Any, name: str) -> Iterator[tuple[Span, str | None]]:
    """In reading order. pympi's own look-up fails below a tier that is both dependent and timed."""
    timed, referring, *_ = document.tiers[name]
    spans = _elan_spans(document, name)
    # A timed subdivision begins where the one before it ends, and an untimed one names the one before it.
    ending_at = {each[1]: key for key, each in timed.items() if document.timeslots[each[1]] is None}
    previous = {key: ending_at.get(each[0]) for key, each in timed.items()}
    previous |= {key: each[2] for key, each in referring.items()}
    following = {before: key for key, before in previous.items()}
    for key in [
        key for key, before in previous.items() if before not in previous or following[before] != key
    ]:
        while key in previous:
            yield spans[key], timed[key][2] if key in timed else referring[key][1]
            key = following.get(key)


def _elan_spans(document: Any, name: str) -> dict[str, Span]:
    """An annotation with an unaligned boundary reaches, through its neighbours, to the next aligned one."""
    timed, referring, attributes, _ = document.tiers[name]
    if referring:
        parents = _elan_spans(document, attributes["PARENT_REF"])
        return {key: parents[each[0]] for key, each in referring.items()}
    # A parent's boundaries are its subdivisions' too, so the search may go on in the tiers above.
    parent = attributes.get("PARENT_REF")
    slots = [each[:2] for each in chain(document.tiers[parent][0].values() if parent else (), timed.values())]
    used = set(chain.from_iterable(slots))
    # Annotations that share no slot are neighbours by the order of the file's slots.
    links = [*pairwise(slot for slot in document.timeslots if slot in used), *slots]
    earlier, later = {end: start for start, end in links}, dict(links)

    def aligned(slot: str, step: dict[str, str]) -> float:
        passed: dict[str, None] = {}
        while document.timeslots[slot] is None:
            if slot not in step or slot in passed:
                raise ValueError(f"an annotation on tier '{name}' has no time. Align it in ELAN")
            passed[slot], slot = None, step[slot]
        step.update(dict.fromkeys(passed, slot))
        return document.timeslots[slot] / 1000

    return {key: (aligned(each[0], earlier), aligned(each[1], later)) for key, each in timed.items()}


def _read_praat(path: Path, encoding: str) -> list[Tier]:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    # UTF-16 with a byte-order mark is part of the format: Praat writes it for any Chinese text.
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
    text = read_text(path, "utf-16" if is_utf16 else encoding)
    try:
        return [
            Tier(
                tier["name"],
                {
                    (float(start), float(end)): label.strip()
                    for start, end, label in tier["entries"]
                    if not _PAUSE.fullmatch(label.strip())
                },
            )
            for tier in parseTextgridStr(text.strip() + "\n")["tiers"]
            if tier["class"] == "IntervalTier"
        ]
    except PraatioException, ValueError, LookupError, AttributeError:
        raise DataError(f"{path}: not a readable TextGrid. Save it from Praat as a text file.") from None
