"""Where subtitles are cut, and when they are shown."""

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from fangyan.errors import UsageError
from fangyan.output.cues import cut_cues
from fangyan.output.edits import bare_words, timed_words
from fangyan.output.style import LineOptions
from fangyan.results import Segment, Word
from tests.output.fake_recognizer import spoken


def cues(segment, **options):
    return [(cue.start, cue.end, "/".join(cue.lines)) for cue in cut_cues(segment, LineOptions(**options))]


def texts(text, step=0.2, **options):
    return [lines for *_, lines in cues(spoken(text, step=step), **options)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你来了？太好了！我们走吧。", ["你来了？", "太好了！", "我们走吧"]),
        ("你好，请问有什么事？", ["你好，请问有什么事？"]),
        ("如果下雨，我们就留在家里一起看一部电影。", ["如果下雨", "我们就留在家里一起看一部电影"]),
        (
            "他们到一家店里买东西，我们今天讨论明年的工作计划和具体安排",
            ["他们到一家店里买东西", "我们今天讨论明年的", "工作计划和具体安排"],
        ),
        ("他说：“我们走吧。”大家都笑了……", ["他说：“我们走吧”", "大家都笑了……"]),
        ("我们明天早上出发 然后坐火车去北京看长城", ["我们明天早上出发", "然后坐火车去北京看长城"]),
        ("我买了iPhone和MacBook还有iPad。", ["我买了iPhone和MacBook还有iPad"]),
    ],
)
def test_cuts_follow_sentences_and_clauses(text, expected):
    assert texts(text) == expected


@pytest.mark.parametrize(
    "text", ["我们用open source软件做了字幕,真的.", "其实，我们今天讨论一下明年的工作计划"]
)
def test_a_short_clause_is_not_left_as_a_crumb(text):
    first, second = texts(text)
    assert first + second == text.rstrip(".") and min(len(first), len(second)) > 4


@pytest.mark.parametrize(
    "marked",
    [
        "从 这个 角度 来看 这种 情况 已经 持续 了 30年 而且 还会 继续",
        "從 這個 角度 來看 這種 情況 已經 持續 了 三十年 而且 還會 繼續",
        "我哋 而家 喺 邊度 食飯 佢 聽日 唔使 返工 所以 好 得閒",
        "这批 货 一共 两万五千公斤 价格 涨 了 百分之十五 达到 3.5万元",
        "只要 花 ¥30 就 可以 请 3~4个 朋友 跑 完 10公里",
    ],
)
@pytest.mark.parametrize("length", range(7, 17))
def test_no_cut_falls_inside_a_word_or_a_quantity(marked, length):
    words = marked.split()
    ends = {len("".join(words[:count])) for count in range(1, len(words) + 1)}
    lines = texts("".join(words), line_length=length)
    assert {len("".join(lines[:count])) for count in range(1, len(lines) + 1)} <= ends
    assert all(4 < cell_len(line) <= 2 * length for line in lines)


def test_english_keeps_its_marks_and_its_phrases():
    text = "Dr. Smith drove 30 km to the station, but the train had left. It was late."
    assert texts(text, line_length=21) == [
        "Dr. Smith drove 30 km to the station,",
        "but the train had left.",
        "It was late.",
    ]
    assert texts("We put the books on the table in the garden") == [
        "We put the books",
        "on the table in the garden",
    ]
    assert texts("an internationalisation", line_length=4) == ["an", "internationalisation"]


def test_two_lines_make_a_cue_but_do_not_join_sentences():
    text = "如果明天下雨，我们就不去了。你呢？"
    assert texts(text, line_length=8, lines=2) == ["如果明天下雨/我们就不去了", "你呢？"]


def test_a_sentence_too_brief_to_read_joins_the_next():
    assert texts("好。我们走吧。") == ["好。我们走吧"]
    assert texts("好。我们走吧。", step=0.5) == ["好", "我们走吧"]


def test_a_pause_ends_a_cue_unless_it_is_inside_a_word():
    assert cues(spoken("你好|||||再见")) == [(0, 1000, "你好"), (5400, 5800, "再见")]
    assert texts("这种情|况持续了30|年") == ["这种情况持续了30年"]
    assert texts("这种情|||况") == ["这种情", "况"]


def test_slow_speech_is_cut_at_seven_seconds():
    assert cues(spoken("我们今天讨论工作计划", step=1)) in (
        [(0, 4000, "我们今天"), (4000, 10000, "讨论工作计划")],
        [(0, 6000, "我们今天讨论"), (6000, 10000, "工作计划")],
    )


def test_text_without_word_times_is_spread_over_its_segment():
    assert cues(Segment(10, 22, None, "我们用 open source 软件。" * 2)) == [
        (10000, 16000, "我们用 open source 软件"),
        (16000, 22000, "我们用 open source 软件"),
    ]
    assert cues(Segment(1, 2, None, "♪")) == [(1000, 2000, "♪")]


def test_edited_text_wins_and_keeps_the_times_of_what_is_unchanged():
    segment = spoken("今天天汽很好|||我们出去")

    def edited(text):
        return cues(replace(segment, text=text))

    assert edited("今天天气很好。我们出去。") == [(0, 1200, "今天天气很好"), (4200, 5000, "我们出去")]
    assert edited("今天天气很好啊。那我们出去。") == [(0, 1450, "今天天气很好啊"), (3950, 5000, "那我们出去")]
    assert edited("我们出去") == [(4200, 5000, "我们出去")]
    assert edited("") == []


def test_words_follow_a_segment_that_was_moved():
    assert cues(replace(spoken("我们走吧"), start=5, end=6)) == [(5000, 6000, "我们走吧")]


def test_a_sentence_added_where_there_is_no_pause_borrows_time():
    words = timed_words(
        replace(spoken("甲乙丙丁戊己庚辛", step=0.4), text="甲乙丙丁。子丑寅卯辰巳。戊己庚辛")
    )
    assert min(word.end - word.start for word in words) >= 0.099
    assert (words[0], words[-1].end) == (Word("甲", 0, 0.4, 1), 3.2)


@pytest.mark.parametrize("wrong", [{"line_length": 3}, {"line_length": "16"}, {"lines": 0}, {"lines": 1.5}])
def test_impossible_sizes_are_refused(wrong):
    with pytest.raises(UsageError, match="must be a whole number from"):
        LineOptions(**wrong)


PIECES = st.sampled_from(["好", "吗？", "情况", "，", "。", " hello ", "30", "年", "“", "\n", "𠮶", "\udce9"])
TEXTS = st.lists(PIECES, max_size=60).map("".join)
TIMES = st.tuples(st.sampled_from([0, 0, 0.1, 0.7, 5]), st.sampled_from([0, 0.0004, 0.04, 0.3, 9]))


@given(TEXTS, st.none() | TEXTS, st.integers(8, 20), st.integers(1, 3), st.data())
def test_cues_keep_every_word_within_the_limits(text, edited, length, lines, data):
    words, now = [], 0.0
    for word in bare_words(text):
        gap, seconds = data.draw(TIMES)
        words.append(Word(word, now + gap, now + gap + seconds, 1.0))
        now += gap + seconds
    text = text if edited is None else edited
    found = cut_cues(Segment(0, now, None, text, words=tuple(words)), LineOptions(length, lines))
    shown = [line for cue in found for line in cue.lines]
    assert bare_words(" ".join(shown)) == bare_words(text)
    assert all(cell_len(line) <= 2 * length or len(bare_words(line)) <= 1 for line in shown)
    assert not any(line.endswith(("，", "。", " ")) or "\n" in line for line in shown)
    assert all(0 < cue.end - cue.start <= 7000 and len(cue.lines) <= lines for cue in found)
    assert all(first.end <= second.start for first, second in pairwise(found))
