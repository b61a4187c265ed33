"""Dividing a corpus so that no speaker or audio is in two sets, and stays in its set as the corpus grows."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import FIELDS, clip_fields, field_named
from fangyan.corpus.media import absolute
from fangyan.corpus.overlap import audio_links
from fangyan.errors import DataError, UsageError, suggest

SETS = ("train", "dev", "test")


@dataclass(eq=False)
class _Group:
    """Clips that must stay together."""

    positions: list[int]
    dialects: set[str | None]
    draw: float  # From 0 to 1, and decided by the seed and the group's name alone.
    home: str = "train"
    is_fixed: bool = False


def split_clips(
    clips: Sequence[Clip],
    shares: Mapping[str, float],
    *,
    seed: int = 0,
    group_by: str | None = "speaker",
    held_out: Collection[str] = (),
    earlier: Mapping[str, Sequence[Clip]] | None = None,
) -> dict[str, list[Clip]]:
    """The sets train, dev and test, less any with no share. Clips keep their order.

    Clips with one value of `group_by` stay together; with None, only those that share audio do.
    `shares` are the chances that such a group goes to "dev" and to "test". `held_out` names keys or groups
    that go to the test set, and groups that are in the sets of an `earlier` split stay in them.
    """
    test, dev = shares.get("test", 0), shares.get("dev", 0)
    if not (min(test, dev) >= 0 and test + dev < 1 and (test or dev or held_out)):
        raise UsageError("The held-out shares must add up to more than 0 and less than 1, such as 0.1 each.")
    names = _values(clips, group_by) if group_by else [clip.key for clip in clips]
    groups = _groups(clips, names, seed)
    for group in groups:
        # The two sets take opposite ends, so that changing one's share leaves the other alone.
        group.home = "test" if group.draw < test else "dev" if group.draw >= 1 - dev else "train"
    wanted = ["train", *["test"] * bool(test), *["dev"] * bool(dev)]
    if earlier:
        _keep(groups, clips, {name: earlier[name] for name in wanted if name in earlier}, group_by)
    if held_out:
        _hold_out(groups, [{clip.key, name} for clip, name in zip(clips, names, strict=True)], held_out)
    _fill(groups, wanted)
    homes = {index: group.home for group in groups for index in group.positions}
    if empty := [name for name in wanted if name not in homes.values()]:
        raise DataError(
            f"Too few groups to fill the {empty[0]} set and leave every dialect in train: clips stay "
            f"together if they share {f'their {group_by} or ' if group_by else ''}audio. Add data, hold out "
            f"one set only, {'pass --afresh, ' * bool(earlier)}or group in another way."
        )
    sets = {name: [clip for index, clip in enumerate(clips) if homes[index] == name] for name in SETS}
    return {name: members for name, members in sets.items() if members}


def _keep(
    groups: list[_Group], clips: Sequence[Clip], earlier: Mapping[str, Sequence[Clip]], group_by: str | None
) -> None:
    def marks(clip: Clip) -> Iterator[Hashable]:
        yield (absolute(clip.audio), clip.start, clip.channel) if clip.audio else (clip.key,)
        if (name := _value(clip_fields(clip), group_by) if group_by else clip.key) is not None:
            yield name

    known = {name: {mark for clip in members for mark in marks(clip)} for name, members in earlier.items()}
    for group in groups:
        own = {mark for index in group.positions for mark in marks(clips[index])}
        # A group that joins clips of several sets goes to the first, so that nothing heard is tested on.
        if home := next((name for name in SETS if not own.isdisjoint(known.get(name, ()))), None):
            group.home, group.is_fixed = home, True


def _hold_out(groups: list[_Group], names: Sequence[set[str]], held_out: Collection[str]) -> None:
    listed = set(held_out)
    if unknown := listed.difference(*names):
        raise DataError(f"{len(unknown)} held-out names match no clip or group, such as '{min(unknown)}'.")
    chosen = [group for group in groups if any(names[index] & listed for index in group.positions)]
    if heard := sum(len(group.positions) for group in chosen if group.is_fixed and group.home == "train"):
        message = "%d held-out clips were in the earlier training set. Do not test its models on them."
        logging.getLogger(__name__).warning(message, heard)
    for group in chosen:
        group.home, group.is_fixed = "test", True


def _fill(groups: list[_Group], wanted: Sequence[str]) -> None:
    """Give each set, in turn, the dialects that it lacks.

    A set takes the group that missed it most narrowly. One that is passed over is passed over in a larger
    corpus too, so growth does not move a group out of train.
    """
    holders = defaultdict(list)
    for group in sorted(groups, key=lambda group: group.draw):
        for dialect in group.dialects:
            holders[dialect].append(group)
    counts = Counter((dialect, group.home) for group in groups for dialect in group.dialects)
    for done, name in enumerate(wanted):
        for dialect in sorted(holders, key=str):
            if counts[dialect, name]:
                continue
            for group in holders[dialect][:: 1 if name == "test" else -1]:
                is_spare = all(counts[each, group.home] > 1 for each in group.dialects)
                if not group.is_fixed and (is_spare or group.home in wanted[done + 1 :]):
                    counts.subtract((each, group.home) for each in group.dialects)
                    counts.update((each, name) for each in group.dialects)
                    group.home = name
                    break


def _groups(clips: Sequence[Clip], names: Sequence[str], seed: int) -> list[_Group]:
    leader = list(range(len(clips)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first: dict[str, int] = {}
    links = [(first.setdefault(name, at), at) for at, name in enumerate(names)]
    for one, other in (*links, *audio_links(clips)):
        leader[find(other)] = find(one)
    members = defaultdict(list)
    for index in range(len(clips)):
        members[find(index)].append(index)
    return [
        _Group(own, {clips[at].dialect for at in own}, _draw(seed, min(names[at] for at in own)))
        for own in members.values()
    ]


def _draw(seed: int, name: str) -> float:
    digest = hashlib.sha256(f"{seed} {name}".encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _value(row: Mapping[str, object], name: str) -> str | None:
    value = row.get(name if name in row else field_named(name) or name)
    if isinstance(value, Path):
        return "/".join(value.absolute().parts[-2:])  # The same wherever the corpus is kept.
    return None if value in (None, "") else str(value)


def _values(clips: Sequence[Clip], name: str) -> list[str]:
    rows = [clip_fields(clip) for clip in clips]
    present = list(dict.fromkeys(column for row in rows for column in row))
    values = [_value(row, name) for row in rows]
    lacking = [clip.key for clip, value in zip(clips, values, strict=True) if value is None]
    if not lacking:
        return list(map(str, values))
    if name not in present and not field_named(name):
        raise UsageError(f"No clip has a field '{name}'. {suggest(name, present)}")
    complete = [other for other in present if all(row.get(other) not in (None, "") for row in rows)]
    choices = [other for other in complete if other in ("audio", "speaker") or other not in FIELDS]
    raise UsageError(
        f"{len(lacking)} of {len(clips)} clips have no {name}, such as '{lacking[0]}', so one voice could "
        f"land in two sets. Pass --group-by FIELD to keep clips together by another field "
        f"({', '.join(choices) or 'none here'}), or --by-clip to accept that."
    )
