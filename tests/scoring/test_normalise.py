import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.text.normalise import normalise, tokenise

words = st.lists(st.sampled_from([*"我們乾隆乾淨後𠊎〇", "OK", "café", "１２", "3.5", "Wi-Fi"]), max_size=12)
separators = st.sampled_from([" ", "，", "。", "!", "…", "“", "\u3000", "\n", " <unk> ", "[noise]", "😀"])


def tokens(text):
    [found] = tokenise([text])
    return list(found)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("打開 Wi-Fi，好嗎？", ["打", "开", "wifi", "好", "吗"]),
        ("ＱＱ号１２", ["qq", "号", "12"]),
        ("don’t stop,now", ["dont", "stop", "now"]),
        ("3.5元. 3-5个", ["3.5", "元", "3", "5", "个"]),
        ("<unk>你好[NOISE]<|zh|>", ["你", "好"]),
        ("<三体>[笑]", ["三", "体", "笑"]),
        ("𠊎\ue000\U00031350二〇", ["𠊎", "\ue000", "\U00031350", "二", "〇"]),
        ("tsia̍h pn̄g", ["tsia̍h", "pn̄g"]),
        ("\uf967\u200b好\U000e0100\ud800\0", ["不", "好"]),
        ("我□□饭 ŋa˨˩", ["我", "□", "□", "饭", "ŋa˨˩"]),
        (" 。", []),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == expected


def test_script_can_be_kept():
    assert normalise("打開 Wi-Fi now！", "as-written") == "打開wifi now"


@given(words, separators)
def test_punctuation_spacing_and_case_do_not_matter(parts, separator):
    assert tokens(separator.join(parts).upper() + separator) == tokens(" ".join(parts))


@given(words, separators)
def test_normalising_twice_changes_nothing(parts, separator):
    once = normalise(separator.join(parts))
    assert normalise(once) == once


@given(st.text())
def test_tokens_spell_the_normalised_text(text):
    found = tokens(text)
    assert "".join(found) == normalise(text).replace(" ", "")
    assert all(token.split() == [token] for token in found)


@given(st.lists(st.text("乾隆淨a \n\r。") | st.text()))
def test_texts_do_not_affect_their_neighbours(texts):
    assert [list(found) for found in tokenise(texts)] == [tokens(text) for text in texts]
