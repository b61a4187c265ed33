from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.finishing.script import convert_script
from fangyan.results import Segment, Word
from fangyan.text.vocabulary import Vocabulary
from fangyan.text.words import spell_out, word_pieces


def in_script(pieces, script, is_cantonese=False, is_mixed=False):
    text, words = spell_out(pieces)
    segment = Segment(
        0,
        1,
        None,
        text,
        words=tuple(Word(each.text, 0, 1, 1) for each in words),
        language="yue" if is_cantonese else None,
    )
    [converted] = convert_script([segment], script, is_mixed)
    return converted.text, [
        replace(old, text=new.text) for old, new in zip(words, converted.words, strict=True)
    ]


def spell(names, script="simplified"):
    vocabulary = Vocabulary(names)
    return in_script([vocabulary.spell(token) for token in range(len(names))], script)


def test_t3_latin_words_keep_their_spaces_and_lose_the_mark():
    text, words = spell(["我", "用", "▁i", "phone", "▁pro", "<sil>", "打", "▁call"])
    assert text == "我用iphone pro打call"
    assert [word.text for word in words] == ["我", "用", "iphone", "pro", "打", "call"]
    assert (words[2].first, words[2].last) == (2, 4)


@pytest.mark.parametrize(
    ("script", "expected"),
    [("simplified", "我们头发很长"), ("traditional", "我們頭髮很長"), ("as-written", "我們头发很長")],
)
def test_t6_one_script_throughout(script, expected):
    text, words = spell(list("我們头发很長"), script)
    assert text == "".join(word.text for word in words) == expected


@pytest.mark.parametrize("written", ["因为这里一群人吃面条", "因為這裡一群人吃麵條"])
def test_traditional_characters_take_their_everyday_forms(written):
    assert spell(list(written), "traditional")[0] == "因為這裡一群人吃麵條"


def test_words_are_bare_and_pieces_keep_their_marks():
    text, words = spell_out(["他说：“涨了3.5%，don't go。”".encode()])
    assert [word.text for word in words] == ["他", "说", "涨", "了", "3.5%", "don't", "go"]
    assert word_pieces(text) == ["他", "说：", "“涨", "了", "3.5%，", "don't", " go。”"]
    assert [word.text for word in spell_out(["o͘-á ma˥˩".encode()])[1]] == ["o͘-á", "ma˥˩"]


def test_punctuation_alone_is_no_text():
    assert in_script([b"..."], "simplified") == ("", [])


@given(st.text("解放碑𠮷 ab，", min_size=1), st.data())
def test_characters_survive_any_cut_into_byte_tokens(text, data):
    encoded = ("好" + text).encode()
    cuts = sorted(data.draw(st.sets(st.integers(1, len(encoded) - 1))))
    pieces = [encoded[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    spelt, words = in_script(pieces, "as-written")
    assert spelt.replace(" ", "") == "好" + text.replace(" ", "")
    edges = [edge for word in words for edge in (word.first, word.last)]
    assert edges == sorted(edges) and edges[-1] <= len(pieces)
    assert all(word.last > word.first for word in words)


@pytest.mark.parametrize(
    ("written", "script", "expected"),
    [
        ("拉著手，對講著，看著名字", "simplified", "拉着手，对讲着，看着名字"),
        ("著名的原著，效果顯著，他著有三部著作", "simplified", "著名的原著，效果显著，他著有三部著作"),
        ("里面一群人看着著名的线路", "hong-kong", "裏面一群人看着著名的線路"),
        ("里面一群人看着著名的线路", "traditional", "裡面一群人看著著名的線路"),
    ],
)
def test_each_script_has_its_own_forms(written, script, expected):
    assert spell(list(written), script)[0] == expected


def test_cantonese_keeps_its_particles_in_traditional_script():
    assert (
        in_script(["你睇吓系统唔系坏晒".encode()], "hong-kong", is_cantonese=True)[0] == "你睇吓系統唔係壞晒"
    )


def test_simplified_text_keeps_its_own_forms_unless_its_model_mixes_scripts():
    pieces = ["鲁迅著，两人拉著手".encode()]
    assert in_script(pieces, "simplified")[0] == "鲁迅著，两人拉著手"
    assert in_script(pieces, "simplified", is_mixed=True)[0].endswith("拉着手")
