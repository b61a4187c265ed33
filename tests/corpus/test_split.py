import random
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.corpus.clip import Clip
from fangyan.corpus.overlap import shared_speakers
from fangyan.corpus.split import split_clips
from fangyan.errors import DataError, UsageError

SHARES = {"test": 0.1, "dev": 0.1}


def corpus(speakers, seed=0):
    draw = random.Random(seed)
    return [
        Clip(f"{dialect}-{speaker}-{take}", dialect=dialect, speaker=f"{dialect}-{speaker}")
        for dialect, count in speakers.items()
        for speaker in range(count)
        for take in range(draw.randint(1, 12))
    ]


@given(st.lists(st.integers(3, 12), min_size=1, max_size=4), st.integers(0, 99))
def test_sets_partition_the_speakers_and_hold_every_dialect(counts, seed):
    speakers = dict(zip("abcd", counts, strict=False))
    clips = corpus(speakers, seed)
    sets = split_clips(clips, {"test": 0.3, "dev": 0.1}, seed=seed)
    assert sorted(clip.key for members in sets.values() for clip in members) == sorted(c.key for c in clips)
    assert not any(shared_speakers(*pair) for pair in combinations(sets.values(), 2))
    assert all({clip.dialect for clip in members} == set(speakers) for members in sets.values())


def test_shares_hold_for_large_and_small_dialects():
    clips = corpus({"wuyu": 300, "kejia": 40})
    totals = Counter(clip.dialect for clip in clips)
    sets = split_clips(clips, SHARES)
    for name in SHARES:
        counts = Counter(clip.dialect for clip in sets[name])
        assert all(counts[label] / total == pytest.approx(0.1, abs=0.01) for label, total in totals.items())


def test_only_the_seed_changes_the_split():
    clips = corpus({"wuyu": 40})
    test = split_clips(clips, SHARES)["test"]
    assert split_clips(clips[::-1], SHARES)["test"] == test[::-1]
    assert split_clips(clips, SHARES, seed=1)["test"] != test


def test_copied_audio_stays_together(write):
    clips = [Clip(str(index), write(f"{index}.wav", str(index // 2))) for index in range(20)]
    sets = split_clips(clips, {"test": 0.5}, group_by=None)
    assert sorted(Counter(int(clip.key) // 2 for clip in sets["test"]).values()) == [2] * 5


def test_refusals():
    clips = [Clip(str(index), extra={"village": index % 5}) for index in range(20)]
    with pytest.raises(UsageError, match=r"--group-by FIELD.*village.*--by-clip"):
        split_clips(clips, SHARES)
    with pytest.raises(UsageError, match="Did you mean village"):
        split_clips(clips, SHARES, group_by="vilage")
    with pytest.raises(UsageError, match="less than 1"):
        split_clips(clips, {"test": 10})
    with pytest.raises(DataError, match="Too few groups"):
        split_clips(corpus({"wuyu": 2}), SHARES)
    assert len({clip.extra["village"] for clip in split_clips(clips, SHARES, group_by="village")["dev"]}) == 1
