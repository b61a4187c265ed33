"""Splitting segments where the speaker changes."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.errors import UsageError
from fangyan.finishing.speakers import Turn, split_at_turns
from fangyan.results import Segment, Word
from fangyan.text.words import word_spans


def spoken(text, pause_before=None):
    """A word every 0.25 s from 0, with 0.25 s more before the word of the given number."""
    words, at = [], 0.0
    for number, (start, end) in enumerate(word_spans(text)):
        at += 0.25 * (number == pause_before)
        words.append(Word(text[start:end], at, at := at + 0.25, 0.5))
    return Segment(0, at + 0.5, None, text, "mandarin", confidence=0.6, words=tuple(words), language="zh")


def alternating(*edges):
    return [Turn(*edges[at : at + 2], at % 2) for at in range(len(edges) - 1)]


def lines(segment, turns):
    return [f"{part.speaker}:{part.text}" for part in split_at_turns([segment], turns, "AB")]


def test_parts_keep_the_words_the_labels_and_the_outer_times():
    segment = spoken("你吃饭了吗我吃过了")
    first, second = split_at_turns([segment], alternating(0, 1.25, 3), ["甲", "乙"])
    common = replace(segment, confidence=0.5)
    assert first == replace(common, end=1.25, text="你吃饭了吗", words=segment.words[:5], speaker="甲")
    assert second == replace(common, start=1.25, text="我吃过了", words=segment.words[5:], speaker="乙")


@pytest.mark.parametrize("change", [1.0, 1.25, 1.5])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你吃饭了吗？“我吃过了”", ["A:你吃饭了吗？", "B:“我吃过了”"]),
        ("你吃饭了吗 我吃过了", ["A:你吃饭了吗", "B:我吃过了"]),
        (
            'Have you had any lunch? "Yes I have thanks"',
            ["A:Have you had any lunch?", 'B:"Yes I have thanks"'],
        ),
    ],
)
def test_a_change_moves_to_a_mark_or_space_nearby(text, expected, change):
    assert lines(spoken(text), alternating(0, change, 3)) == expected


def test_a_change_moves_to_a_pause_nearby_but_not_to_one_far_off():
    assert lines(spoken("你吃饭了吗我吃过了", 5), alternating(0, 1, 3)) == ["A:你吃饭了吗", "B:我吃过了"]
    assert lines(spoken("你吃饭了吗我吃过了", 2), alternating(0, 1.5, 3)) == ["A:你吃饭了吗", "B:我吃过了"]


@pytest.mark.parametrize("text", ["我们今天下午去学校", "我们今天，下，午去学校"])
def test_one_word_is_not_cut_out_for_a_backchannel(text):
    assert lines(spoken(text), alternating(0, 0.85, 1.4, 3)) == [f"A:{text}"]


def test_a_reply_of_one_word_can_open_a_segment():
    assert lines(spoken("对。我们走吧", 1), alternating(0, 0.4, 3)) == ["A:对。", "B:我们走吧"]


def test_without_matching_words_a_segment_goes_whole_to_its_main_speaker():
    segment = spoken("你吃饭了吗我吃过了")
    for each in replace(segment, words=()), replace(segment, text="你吃面了吗我吃过了"):
        assert split_at_turns([each], alternating(0, 1, 3), "AB") == [replace(each, speaker="B")]


def test_speech_outside_every_turn_goes_to_the_nearest():
    turns = [Turn(10, 11, 0), Turn(20, 21, 1)]
    segments = [Segment(at, at + 1, None, "好") for at in (0, 12, 18, 30)]
    assert [each.speaker for each in split_at_turns(segments, turns, "AB")] == list("AABB")
    assert split_at_turns(segments, [], "AB") == segments


def test_too_few_names_are_an_error():
    with pytest.raises(UsageError, match="2 speakers"):
        split_at_turns([spoken("你好")], alternating(0, 1, 2), ["甲"])


@given(
    st.lists(st.sampled_from(["你", "好", "，", "“", "”", " ", "OK", "3.5%", "it's", "."]), max_size=30),
    st.lists(st.floats(0, 6), min_size=2, max_size=8, unique=True),
)
def test_nothing_but_spaces_at_the_cuts_is_lost(pieces, edges):
    segment = spoken("".join(pieces))
    parts = split_at_turns([segment], alternating(*sorted(edges)), "AB")
    assert "".join(part.text for part in parts).replace(" ", "") == segment.text.replace(" ", "")
    assert tuple(word for part in parts for word in part.words) == segment.words
    for part in parts:
        assert [part.text[start:end] for start, end in word_spans(part.text)] == [w.text for w in part.words]
