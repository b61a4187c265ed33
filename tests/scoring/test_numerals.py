import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.scoring import Inputs, Row, evaluate
from fangyan.scoring.numerals import tokenise_pairs
from fangyan.text.normalise import tokenise


def scores(reference, hypothesis, **options):
    return evaluate(Inputs({"a": Row(reference)}, {"mine": {"a": Row(hypothesis)}}), **options).systems[0]


def errors(reference, hypothesis, **options):
    return scores(reference, hypothesis, **options).tally.errors()[0]


@pytest.mark.parametrize(
    ("digits", "characters"),
    [
        ("30", "三十"),
        ("有３０个", "有 三 十 個"),
        ("2026年", "二零二六年"),
        ("2026年", "二〇二六年"),
        ("2026年", "两千零二十六年"),
        ("涨了15%", "涨了百分之十五"),
        ("20%到30%", "百分之二十到三十"),
        ("3.5", "三点五"),
        ("2个2楼", "两个二楼"),
        ("2个", "二个"),
        ("打110", "打幺幺零"),
        ("139 2345 6789", "幺三九二三四五六七八九"),
        ("要25,000元", "要两万五元"),
        ("2万", "兩萬"),
        ("25蚊", "廿五蚊"),
        ("150蚊", "百五蚊"),
        ("8:30-17:00开", "八点半到十七点开"),
        ("1/3的人", "三分之一的人"),
        ("气温-5℃", "气温零下五度"),
        ("航班CA1837<spk1>", "航班CA一八三七"),
    ],
)
def test_the_same_number_is_no_error_either_way(digits, characters):
    assert (errors(digits, characters), errors(characters, digits)) == (0, 0)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "count"),
    [
        ("三十一个", "30个", 1),
        ("30个", "40个", 1),
        ("一百五", "105", 1),
        ("两三年", "23年", 2),
        ("三四个", "34个", 1),
        ("百分之十五", "15", 3),
        ("有150个", "有二百五个", 2),
        ("两个", "二个", 1),
        ("一百，二百", "100，200", 0),
    ],
)
def test_a_different_number_costs_the_characters_that_differ(reference, hypothesis, count):
    assert errors(reference, hypothesis) == count


def test_a_reference_has_the_same_tokens_for_every_system():
    pairs = tokenise_pairs(["要150元"] * 3, ["要一百五元", "要一五零元", ""])
    assert {"".join(reference) for reference, _ in pairs} == {"要一百五十元"}


def test_each_number_in_a_long_text_finds_its_reading():
    values = range(2, 10)
    digits = "".join(f"{'好' * 300}{value}50元" for value in values)
    characters = "".join(f"{'好' * 300}{'二三四五六七八九'[value - 2]}百五元" for value in values)
    assert (errors(digits, characters), errors(characters, digits)) == (0, 0)


def test_the_official_rules_still_count_numerals():
    assert errors("有三十个", "有30个", official=True) == 2
    assert scores("有三十个", "有30个").official.macro.cer == 50


def test_digits_stay_in_other_scripts():
    texts = ["I have 30 apples", "nei5 hou2"]
    assert tokenise_pairs(texts, texts) == list(zip(tokenise(texts), tokenise(texts), strict=True))


def test_a_hotword_with_digits_is_found():
    found = scores("打12306问5G", "打一二三零六问5G", hotwords=["12306", "5G"]).hotwords
    assert (found.spoken, found.recalled, found.false_alarms) == (2, 2, 0)


@given(st.text(st.characters() | st.sampled_from("0125.,:-/%年个\U0003fffd")))
def test_any_text_agrees_with_itself(text):
    [(reference, hypothesis)] = tokenise_pairs([text], [text])
    assert reference == hypothesis
