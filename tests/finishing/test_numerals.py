import csv
import json
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.finishing.numerals import write_numerals
from fangyan.results import Segment, Word
from fangyan.text.numerals.patterns import set_phrases
from fangyan.text.numerals.spans import fold
from fangyan.text.script import to_script
from fangyan.text.words import word_spans

SPOKEN = [
    *"一二三五八十百千万亿两零幺廿点分年月号块到比个半几，3",
    "百分之",
    "分之",
    "下午",
    "星期",
    "零下",
    "萬",
]
WRITTEN = [*"00125.-~:/%¥, a年月点第个万３", "kg", "℃", "2026"]
texts = st.lists(st.sampled_from(SPOKEN), max_size=8) | st.lists(st.sampled_from(WRITTEN), max_size=8)
styles = st.sampled_from(["digits", "characters"])


def rewrite(text, style="digits", traditional=False, language=None):
    [segment] = write_numerals([Segment(0, 1, None, text, language=language)], style, traditional)
    return segment.text


def words_of(text):
    return [text[start:end] for start, end in word_spans(text)]


def timed(text):
    """A segment whose words last a second each."""
    words = tuple(Word(word, index, index + 1, 1 / (index + 1)) for index, word in enumerate(words_of(text)))
    return Segment(0, len(words), None, text, words=words)


def times(segment):
    return [(word.text, pytest.approx(word.start), pytest.approx(word.end)) for word in segment.words]


def mistakes(name):
    with Path(__file__).with_name(name).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        traditional = to_script(row["text"], "simplified") != row["text"]
        row["found"] = rewrite(row["text"], row["style"], traditional)
    return len(rows), [row for row in rows if row["found"] != row["expected"]]


def test_the_tuning_sentences_are_all_right():
    assert mistakes("numerals_tuning.tsv")[1] == []


def test_97_percent_of_the_test_sentences_are_right_and_no_idiom_is_harmed():
    count, wrong = mistakes("numerals_test.tsv")
    assert len(wrong) <= 0.03 * count
    assert [row for row in wrong if row["kind"] == "idiom"] == []


def test_set_phrases_are_kept_in_both_scripts():
    phrases = "，".join(set_phrases())
    assert fold(phrases) == phrases
    for text in (phrases, to_script(phrases, "traditional")):
        assert rewrite(text) == text


@pytest.mark.parametrize(
    ("text", "expected"), [("下晝三點三", "下晝3點3"), ("四點三見", "4點3見"), ("重四點三公斤", "重4.3公斤")]
)
def test_a_cantonese_time_is_no_decimal(text, expected):
    assert rewrite(text, language="yue") == expected


def test_a_number_spans_the_times_of_its_characters():
    [segment] = write_numerals([timed("涨了百分之十五，到三万。")], "digits", False)
    assert segment.text == "涨了15%，到3万。"
    assert times(segment) == [
        ("涨", 0, 1),
        ("了", 1, 2),
        ("15%", 2, 7),
        ("到", 7, 8),
        ("3", 8, 9),
        ("万", 9, 10),
    ]
    assert 1 / 7 < segment.words[2].confidence < 1 / 3


def test_characters_share_the_time_of_their_number():
    [segment] = write_numerals([timed("OK，2000個，-5%。")], "characters", True)
    assert segment.text == "OK，兩千個，負百分之五。"
    assert times(segment)[:5] == [("OK", 0, 1), ("兩", 1, 1.5), ("千", 1.5, 2), ("個", 2, 3), ("負", 3, 3.2)]
    assert times(segment)[-1] == ("五", 3.8, 4)


def test_one_word_may_hold_two_numbers():
    [segment] = write_numerals([timed("9:00-10:00开")], "characters", False)
    assert [word.text for word in segment.words] == list(segment.text) == list("九点到十点开")
    assert (segment.words[0].start, segment.words[-2].end) == (0, 1)


def test_digits_after_letters_join_their_word():
    [segment] = write_numerals([timed("坐CA一八三七走")], "digits", False)
    assert times(segment) == [("坐", 0, 1), ("CA1837", 1, 6), ("走", 6, 7)]


def test_the_words_of_an_edited_text_are_left_alone():
    edited = replace(timed("有三十个"), text="共有四十个")
    assert write_numerals([edited], "digits", False) == [replace(edited, text="共有40个")]


@pytest.mark.parametrize("style", ["digits", "characters"])
def test_other_languages_are_left_alone(style):
    segment = Segment(0, 1, None, "三十人と40人", language="ja")
    assert write_numerals([segment], style, False) == [segment]
    assert write_numerals([replace(segment, language="yue")], style, False)[0].text != segment.text


@given(texts.map("".join), styles)
def test_writing_twice_changes_nothing(text, style):
    once = rewrite(text, style)
    assert rewrite(once, style) == once


@given(texts.map("".join), styles)
def test_words_follow_the_text_and_keep_its_times(text, style):
    before = timed(text)
    [after] = write_numerals([before], style, False)
    assert [word.text for word in after.words] == words_of(after.text)
    assert all(first.end == second.start for first, second in pairwise(after.words))
    assert sum(word.end - word.start for word in after.words) == pytest.approx(len(before.words))


@given(st.integers(12, 999_999).filter(lambda value: value % 10_000))
def test_a_quantity_survives_both_directions(value):
    assert rewrite(rewrite(f"共{value}个", "characters")) == f"共{value}个"


@given(st.text(st.characters(exclude_categories=["Lo", "N"])), styles)
def test_all_other_text_stays_as_it_is(text, style):
    number, expected = ("三十个", "30个") if style == "digits" else ("30个", "三十个")
    assert rewrite(f"{text}有{number}{text}", style) == f"{text}有{expected}{text}"


def test_a_very_long_number_is_read_digit_by_digit():
    assert rewrite("7" * 5000 + "个", "characters") == "七" * 5000 + "个"


def test_wetext_is_loaded_only_for_a_number_and_torch_never():
    script = (
        "import sys; from fangyan.text.numerals import to_characters, to_digits;"
        "loaded = lambda: print('wetext' in sys.modules, 'torch' in sys.modules);"
        "to_digits('\\u4e00\\u8d77'); to_characters('30'); loaded(); to_digits('\\u4e09\\u5341'); loaded()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["False False", "True False"]


def test_real_transcripts_change_only_in_their_numerals(shared):
    lines = (shared / "speech" / "manifest.jsonl").read_text("utf-8").splitlines()
    before = [text for line in lines if (text := json.loads(line)["text"])]
    after = list(map(rewrite, before))
    numerals = str.maketrans("", "", "零一二三四五六七八九十百千万萬两兩廿卅点點分之0123456789.%/")
    assert 0 < sum(old != new for old, new in zip(before, after, strict=True)) < len(before) / 5
    assert [text.translate(numerals) for text in after] == [text.translate(numerals) for text in before]
