"""Clustering and resegmentation, on made-up embeddings that scatter as CAM++'s do."""

import tracemalloc
from itertools import groupby, product

import numpy as np
import pytest

from fangyan.errors import UsageError
from fangyan.finishing.speakers import Turn, Voices, find_turns
from fangyan.finishing.speakers.viterbi import best_path
from fangyan.finishing.speakers.voices import quantise, unit_length

WIDTH = 192


def conversation(script, likeness=0.1, is_narrowband=False):
    """Voices of 30 s each for (speaker, seconds) pairs. Different speakers have the similarity `likeness`."""
    random = np.random.default_rng(0)
    common, *own = unit_length(random.normal(size=(40, WIDTH)))
    means = np.sqrt(likeness) * common + np.sqrt(1 - likeness) * np.array(own)
    speakers = np.concatenate([[speaker] * round(4 * seconds) for speaker, seconds in script])
    voices = []
    for first in range(0, len(speakers), 120):
        heard = means[speakers[first : first + 120]]
        windows = heard + random.normal(0, 1.6 / np.sqrt(WIDTH), heard.shape)
        times = (first + np.arange(len(heard))[:, None] + [0, 1]) / 4
        starts = np.arange(0, len(heard), 4)
        chunks = quantise(np.add.reduceat(windows, starts))
        voices.append(Voices(times, quantise(windows), starts, chunks, is_narrowband))
    return voices


def order(turns):
    return [speaker for speaker, _ in groupby(turn.speaker for turn in turns)]


@pytest.mark.parametrize("count", [1, 2, 3, 6, 20])
def test_speakers_are_counted(count):
    turns = find_turns(conversation([(speaker, 4) for speaker in range(count)] * 3), None)
    assert order(turns) == (list(range(count)) * 3 if count > 1 else [0])


@pytest.mark.parametrize("seconds", [0.25, 1, 3, 600])
def test_one_voice_is_one_turn_at_any_length(seconds):
    assert find_turns(conversation([(5, seconds)]), None) == [Turn(0, seconds, 0)]


def test_changes_inside_chunks_are_placed_and_speakers_numbered_as_they_appear():
    voices = conversation([(7, 5.25), (2, 6.5), (7, 0.75), (2, 3), (7, 4)])
    edges = [0, 5.25, 11.75, 12.5, 15.5, 19.5]
    assert find_turns(voices, None) == [Turn(*edges[at : at + 2], at % 2) for at in range(5)]


def test_a_given_count_is_obeyed_as_far_as_the_speech_allows():
    voices = conversation([(0, 5), (1, 5), (2, 5)] * 2)
    assert [len(set(order(find_turns(voices, count)))) for count in (1, 2, 3)] == [1, 2, 3]
    assert order(find_turns(conversation([(0, 2), (1, 1)]), 2)) == [0, 1]
    assert order(find_turns(conversation([(0, 1)]), 100)) == [0]
    with pytest.raises(UsageError, match="at least 1"):
        find_turns(voices, 0)


@pytest.mark.parametrize(
    ("is_narrowband", "count", "found"), [(False, None, 1), (True, None, 2), (False, 2, 2)]
)
def test_like_voices_are_two_people_on_a_telephone_or_when_told(is_narrowband, count, found):
    voices = conversation([(0, 6), (1, 6)] * 5, likeness=0.7, is_narrowband=is_narrowband)
    assert len(set(order(find_turns(voices, count)))) == found


def test_a_long_pause_ends_a_turn():
    (voices,) = conversation([(0, 6)])
    voices.times[8:] += 0.25
    voices.times[16:] += 1
    assert find_turns([voices], None) == [Turn(0, 4.25, 0), Turn(5.25, 7.25, 0)]


def test_a_brief_guest_is_found_in_an_hour_without_a_matrix_of_all_pairs():
    half = [(0, 40), (1, 20)] * 30
    voices = conversation([*half, (2, 30), *half])
    tracemalloc.start()
    turns = find_turns(voices, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [turn for turn in turns if turn.speaker > 1] == [Turn(1800, 1830, 2)]
    assert peak < 25e6  # The similarities of all 3,630 chunks would take 53 MB.


def test_the_best_path_is_the_best_of_all():
    random = np.random.default_rng(0)
    paths = np.array(list(product(range(3), repeat=6)))
    for _ in range(50):
        scores, costs = random.random((6, 3)), random.random(5) / 2
        totals = scores[np.arange(6), paths].sum(axis=1) - (np.diff(paths) != 0) @ costs
        assert best_path(scores, costs).tolist() == paths[totals.argmax()].tolist()
