"""Dividing a corpus so that no speaker or audio is in two sets, and each dialect is in all."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import FIELDS, clip_fields, field_named
from fangyan.corpus.overlap import audio_links
from fangyan.errors import DataError, UsageError, suggest

Amounts = dict[str | None, float]  # Seconds or clips of each dialect.


@dataclass(eq=False)
class _Group:
    """Clips that must stay together."""

    positions: list[int] = field(default_factory=list)
    amounts: Amounts = field(default_factory=lambda: defaultdict(float))


def split_clips(
    clips: Sequence[Clip], shares: Mapping[str, float], *, seed: int = 0, group_by: str | None = "speaker"
) -> dict[str, list[Clip]]:
    """A set for each named share of every dialect, and "train" with the rest. Clips keep their order.

    Clips with one value of `group_by` stay together; with None, only those that share audio do.
    Shares are of time if every clip's length is stated, and otherwise of clips.
    """
    if not (all(share >= 0 for share in shares.values()) and 0 < sum(shares.values()) < 1):
        raise UsageError("The held-out shares must add up to more than 0 and less than 1, such as 0.1 each.")
    groups = _groups(clips, group_by)
    random.Random(seed).shuffle(groups)
    totals = _total(groups)
    held_out: dict[str, Collection[_Group]] = {}
    names = [name for name, share in shares.items() if share]
    for done, name in enumerate(names):
        targets = {dialect: shares[name] * total for dialect, total in totals.items()}
        held_out[name] = drawn = _draw(groups, targets, later_sets=len(names) - done)
        if not drawn:
            raise DataError(
                f"Too few groups to fill the {name} set and leave every dialect in train: clips stay "
                f"together if they share {f'their {group_by} or ' if group_by else ''}audio. "
                "Add data, hold out one set only, or group in another way."
            )
        groups = [group for group in groups if group not in drawn]
    return {
        name: [clips[index] for index in sorted(index for group in members for index in group.positions)]
        for name, members in {"train": groups, **held_out}.items()
    }


def _draw(groups: list[_Group], targets: Amounts, later_sets: int) -> set[_Group]:
    """Groups that come close to the targets and leave some of each dialect for the later sets."""
    wanted = dict(targets)
    holders: dict[str | None, list[_Group]] = defaultdict(list)
    for group in groups:
        for dialect in group.amounts:
            holders[dialect].append(group)
    # With too few groups to go round, this set and train come first.
    spare = {
        dialect: max(len(members) - later_sets, min(len(members) - 1, 1))
        for dialect, members in holders.items()
    }
    drawn: set[_Group] = set()

    def is_free(group: _Group) -> bool:
        return group not in drawn and all(spare[dialect] for dialect in group.amounts)

    def take(group: _Group) -> None:
        drawn.add(group)
        for dialect, amount in group.amounts.items():
            wanted[dialect] -= amount
            spare[dialect] -= 1

    def added_error(group: _Group) -> float:
        return sum(
            (abs(wanted[dialect] - amount) - abs(wanted[dialect])) / targets[dialect]
            for dialect, amount in group.amounts.items()
        )

    for group in groups:
        if is_free(group) and all(amount <= wanted[name] + 1e-9 for name, amount in group.amounts.items()):
            take(group)
    # Whatever is left overshoots, which is worth it to come closer or to have the dialect at all.
    for dialect, members in holders.items():
        best = min(filter(is_free, members), key=added_error, default=None)
        if best and (added_error(best) < 0 or wanted[dialect] == targets[dialect]):
            take(best)
    return drawn


def _total(groups: list[_Group]) -> Amounts:
    totals: Amounts = defaultdict(float)
    for group in groups:
        for dialect, amount in group.amounts.items():
            totals[dialect] += amount
    return totals


def _groups(clips: Sequence[Clip], group_by: str | None) -> list[_Group]:
    leader = list(range(len(clips)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    links = []
    if group_by:
        first: dict[str, int] = {}
        links = [(first.setdefault(value, at), at) for at, value in enumerate(_values(clips, group_by))]
    for one, other in (*links, *audio_links(clips)):
        leader[find(other)] = find(one)
    lengths = [clip.stated_seconds or 0 for clip in clips]
    weights = lengths if all(lengths) else [1] * len(clips)
    groups: dict[int, _Group] = defaultdict(_Group)
    # In order of keys, so that the order of the rows does not change the split.
    for index in sorted(range(len(clips)), key=lambda index: clips[index].key):
        group = groups[find(index)]
        group.positions.append(index)
        group.amounts[clips[index].dialect] += weights[index]
    return list(groups.values())


def _values(clips: Sequence[Clip], name: str) -> list[str]:
    rows = [clip_fields(clip) for clip in clips]
    present = list(dict.fromkeys(column for row in rows for column in row))
    column = name if name in present else field_named(name) or name
    lacking = [clip.key for clip, row in zip(clips, rows, strict=True) if row.get(column) in (None, "")]
    if not lacking:
        return [str(row[column]) for row in rows]
    if column not in (*present, *FIELDS):
        raise UsageError(f"No clip has a field '{name}'. {suggest(name, present)}")
    complete = [other for other in present if all(row.get(other) not in (None, "") for row in rows)]
    choices = [other for other in complete if other in ("audio", "speaker") or other not in FIELDS]
    raise UsageError(
        f"{len(lacking)} of {len(clips)} clips have no {name}, such as '{lacking[0]}', so one voice could "
        f"land in two sets. Pass --group-by FIELD to keep clips together by another field "
        f"({', '.join(choices) or 'none here'}), or --by-clip to accept that."
    )
