import re
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from fangyan.errors import ModelError
from fangyan.finishing.punctuation import Punctuator, load_punctuator
from fangyan.finishing.punctuation.packaged import PACKAGED
from fangyan.finishing.punctuation.tagger import in_windows
from fangyan.finishing.punctuation.tokens import COMMA, MARKS, STOP, tokenise
from fangyan.results import Segment, Word
from fangyan.text.script import to_script


@pytest.fixture(scope="module")
def punctuator():
    return load_punctuator(None)


def constant(odds):
    """A stage whose model gives every token the same log odds of a comma, and lower ones of a full stop."""

    def tagger(tokens):
        logits = torch.full((len(tokens), len(MARKS)), -torch.inf)
        logits[:, 0], logits[:, COMMA], logits[:, STOP] = 0, odds, odds - 2
        return logits

    return Punctuator(tagger)


def spoken(script, channel=None, **fields):
    """A segment at five words a second, in which each | is a pause of 0.6 s."""
    words, time = [], 0.0
    for phrase in script.split("|"):
        for token in tokenise(phrase).tokens:
            words.append(Word(token, time, time + 0.2, 1.0))
            time += 0.2
        time += 0.6
    return Segment(0, time, channel, script.replace("|", ""), words=tuple(words), **fields)


@pytest.mark.parametrize(
    "text",
    [
        "你好，请问附近有什么好吃的餐馆吗？",
        "虽然今天下雨了，但是我们还是要去学校。",
        "你食咗飯未呀？",
        "如果聽日落雨，我哋就唔去行山喇。",
    ],
)
def test_the_packaged_model_restores_plain_sentences(punctuator, text):
    assert punctuator.punctuate(re.sub("[，。？]", "", text)) == text


@pytest.mark.parametrize("script", ["traditional", "hong-kong"])
def test_every_script_gets_the_same_marks(punctuator, script):
    bare = "这个问题很复杂我们明天开会的时候再讨论你觉得怎么样"
    assert punctuator.punctuate(to_script(bare, script)) == to_script(punctuator.punctuate(bare), script)


def test_a_pause_decides_what_the_text_leaves_open(punctuator):
    scripts = ["明天下午我们去看电影", "明天下午|我们去看电影", "明天|下午我们去看电影"]
    assert [each.text for each in punctuator(list(map(spoken, scripts)))] == [
        "明天下午我们去看电影。",
        "明天下午，我们去看电影。",
        "明天，下午我们去看电影。",
    ]


def test_only_the_text_changes(punctuator):
    segment = spoken("我用iPhone 15|花了3.5万", dialect="mandarin", language="zh", speaker="A")
    [finished] = punctuator([segment])
    assert finished.text != segment.text
    assert replace(finished, text=segment.text) == segment


def test_times_are_ignored_once_the_text_was_edited():
    edited = replace(spoken("我们|走吧"), text="我们都走吧")
    assert constant(-3)([edited])[0].text == "我们都走吧，"


def test_a_change_of_speaker_ends_a_sentence_on_its_own_channel():
    turns = [(0, "A"), (1, "C"), (0, "A"), (0, "B"), (1, "C")]
    finished = constant(-3)([spoken("然后", channel, speaker=speaker) for channel, speaker in turns])
    assert [each.text[-1] for each in finished] == list("，，。，，")


@pytest.mark.parametrize(
    "segment",
    [
        spoken("東京に行く", language="ja"),
        spoken("he said 你好, twice", language="en"),
        spoken("hello, world 3"),
        spoken(""),
        spoken("…"),
    ],
)
def test_other_languages_are_left_alone(punctuator, segment):
    assert punctuator([segment]) == [segment]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你好,在吗? 在!", "你好，在吗？在！"),
        ("涨了3.5%,共1,000元,10:30到.", "涨了3.5%，共1,000元，10:30到。"),
        ("他说OK, thank you,就走了.", "他说OK, thank you，就走了。"),
        ("打开https://a.cn/b?c=1,用.NET写...", "打开https://a.cn/b?c=1，用.NET写..."),
        ("他问：“走吗？”", "他问：“走吗？”"),
        ("来吧朋友 我们走吧 好不好?", "来吧朋友，我们走吧，好不好？"),
        ("我 们 走 吧。", "我们走吧。"),
    ],
)
def test_a_recognisers_marks_and_spaces_are_set_in_chinese_form(text, expected):
    assert constant(-3).punctuate(text) == expected


def test_a_recognisers_own_clauses_are_trusted_unless_they_run_on():
    assert constant(1).punctuate("我们走吧。") == "我们走吧。"
    assert constant(1).punctuate("好" * 30 + "。") == "，".join("好" * 30) + "。"


@pytest.mark.parametrize(
    "whole",
    [
        "二零二六",
        "三点一四",
        "百分之十五",
        "兩萬五千",
        "第十二",
        "3.5万",
        "New York 2",
        "1,000",
        "马·云",
        "C++",
    ],
)
def test_no_mark_splits_a_number_or_a_foreign_phrase(whole):
    assert constant(20).punctuate(f"是{whole}吧") == f"是，{whole}，吧，"


def test_marks_go_outside_quotations():
    assert constant(20).punctuate("看《海》吧") == "看，《海》，吧，"


@given(
    st.lists(
        st.sampled_from([*"我们好吗呢點三十𠮶 ,.?。，“”%-|", "OK", "3", "NET", "我觉得不错", "...", "\n"])
    ).map("".join)
)
def test_words_never_change_and_a_second_pass_changes_nothing(punctuator, script):
    segment = spoken(script)
    once = punctuator([segment])
    assert tokenise(once[0].text).tokens == tokenise(segment.text).tokens
    assert punctuator(once) == once


@pytest.mark.parametrize("length", [1, 10, 11, 16, 17, 100])
def test_windows_give_each_id_once_with_its_context(length):
    def read(ids):
        assert len(ids) <= 10
        return torch.tensor([[each, ids[0], ids[-1]] for each in ids])

    own, first, last = in_windows(read, list(range(length)), 10, 2).T
    assert own.tolist() == list(range(length))
    assert (first <= (own - 2).clamp_min(0)).all()
    assert (last >= (own + 2).clamp_max(length - 1)).all()


def test_a_long_text_is_punctuated_throughout(punctuator):
    text = punctuator.punctuate("虽然今天下雨了但是我们还是要去学校" * 60)
    assert max(map(len, re.split("[，。？]", text))) <= 17


def test_the_packaged_file_is_small_and_credits_its_text():
    assert PACKAGED.stat().st_size <= 10_000_000
    with safe_open(PACKAGED, "pt") as file:
        assert "HKCanCor" in file.metadata()["credit"]


def test_a_file_that_is_not_a_model_is_explained(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(ModelError, match="missing or damaged"):
        load_punctuator(path)
    path.write_bytes(PACKAGED.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="missing or damaged"):
        load_punctuator(path)
    save_file(load_file(PACKAGED), path, {"format": "2"})
    with pytest.raises(ModelError, match="format 1"):
        load_punctuator(path)


def test_a_hesitation_inside_a_word_gets_no_mark():
    [segment] = constant(-4)([spoken("这个东|西不错|我们去解|放碑")])
    assert segment.text == "这个东西不错，我们去解放碑，"


@pytest.mark.parametrize("text", ["Mr.王来了。", "他住在U.S.那边。", "1.打开门，2.关上窗。"])
def test_the_dot_of_an_abbreviation_or_a_list_stays(text):
    assert constant(-9).punctuate(text) == text
