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


def test_shares_are_the_chances_of_a_speaker():
    clips = [Clip(str(index), speaker=f"s{index}") for index in range(10_000)]
    sets = split_clips(clips, {"test": 0.2, "dev": 0.1})
    assert [len(members) / len(clips) for members in sets.values()] == pytest.approx(
        [0.7, 0.1, 0.2], abs=0.01
    )


def homes(sets):
    return {clip.speaker: name for name, members in sets.items() for clip in members}


@pytest.mark.parametrize("seed", range(20))
def test_growth_moves_no_speaker_out_of_train(seed):
    before, after = (split_clips(corpus({"wuyu": count}), SHARES, seed=seed) for count in (10, 14))
    assert {homes(after)[clip.speaker] for clip in before["train"]} == {"train"}
    before, after = (split_clips(corpus({"wuyu": count}), SHARES, seed=seed) for count in (80, 120))
    assert homes(before).items() <= homes(after).items()


@given(st.integers(3, 9), st.integers(0, 99))
def test_an_earlier_split_is_kept_whatever_made_it(count, seed):
    before = split_clips(corpus({"wuyu": count}), SHARES, seed=seed)
    after = split_clips(corpus({"wuyu": 20, "kejia": 3}, seed=1), SHARES, earlier=before)
    assert homes(before).items() <= homes(after).items()
    assert all({clip.dialect for clip in members} == {"wuyu", "kejia"} for members in after.values())


def test_a_held_out_list_is_the_test_set():
    clips = corpus({"wuyu": 9})
    sets = split_clips(clips, {"dev": 0.1}, held_out=["wuyu-2", "wuyu-5-0"])
    assert {clip.speaker for clip in sets["test"]} == {"wuyu-2", "wuyu-5"}
    with pytest.raises(DataError, match="match no clip or group, such as 'wuyu-9'"):
        split_clips(clips, SHARES, held_out=["wuyu-9"])


def test_only_the_seed_changes_the_split():
    clips = corpus({"wuyu": 40})
    test = split_clips(clips, SHARES)["test"]
    assert split_clips(clips[::-1], SHARES)["test"] == test[::-1]
    assert split_clips(clips, SHARES, seed=1)["test"] != test


def test_copied_audio_stays_together(write):
    clips = [Clip(str(index), write(f"{index}.wav", str(index // 2))) for index in range(20)]
    sets = split_clips(clips, {"test": 0.5}, group_by=None)
    assert set(Counter(int(clip.key) // 2 for clip in sets["test"]).values()) == {2}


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
    sets = split_clips(clips, SHARES, group_by="village")
    assert sum(len({clip.extra["village"] for clip in members}) for members in sets.values()) == 5
