"""Dividing labelled clips for cross-validation, so that no voice is heard on both sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import FIELDS, clip_fields, field_named
from fangyan.errors import UsageError, suggest


@dataclass(frozen=True)
class Folds:
    of_clip: list[int]  # From 0. Every label is in at least two folds.
    group_of_clip: list[int]
    optimistic: tuple[str, ...]  # The labels with too few groups, whose clips were split singly.


def group_values(clips: Sequence[Clip], field: str) -> list[Hashable]:
    """A label's clips without the field form one group, since they may all be one voice."""
    rows = [clip_fields(clip) for clip in clips]
    present = list(dict.fromkeys(name for row in rows for name in row))
    name = field if field in present else field_named(field) or field
    if name not in (*present, *FIELDS):
        raise UsageError(f"No clip has a field '{field}'. {suggest(field, present)}")
    return [(row["dialect"],) if row.get(name) in (None, "") else str(row[name]) for row in rows]


def assign_folds(clips: Sequence[Clip], field: str, count: int) -> Folds:
    """Each label needs two clips."""
    values, labels = group_values(clips, field), [str(clip.dialect) for clip in clips]
    singly: set[str] = set()
    while True:
        groups = [
            (label, clip.key) if label in singly else value
            for clip, label, value in zip(clips, labels, values, strict=True)
        ]
        fold_of_group = _spread(groups, labels, count)
        folds = [fold_of_group[group] for group in groups]
        spans = Counter(label for label, _ in set(zip(labels, folds, strict=True)))
        if not (confined := {label for label, span in spans.items() if span < 2} - singly):
            numbers = {group: number for number, group in enumerate(fold_of_group)}
            return Folds(folds, [numbers[group] for group in groups], tuple(sorted(singly)))
        singly |= confined


def _spread(groups: Sequence[Hashable], labels: Sequence[str], count: int) -> dict[Hashable, int]:
    """Largest group first, each into the fold that has the least of its labels so far."""
    totals = Counter(labels)
    shares: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for (group, label), clips in Counter(zip(groups, labels, strict=True)).items():
        shares[group][label] = clips / totals[label]
    held: list[dict[str, float]] = [defaultdict(float) for _ in range(count)]
    folds = {}
    # Ties go by name, so that the order of the rows does not change the folds.
    for group in sorted(shares, key=lambda group: (-max(shares[group].values()), repr(group))):
        loads = [sum(fold[label] * share for label, share in shares[group].items()) for fold in held]
        folds[group] = loads.index(min(loads))
        for label, share in shares[group].items():
            held[folds[group]][label] += share
    return folds
