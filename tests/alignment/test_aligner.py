import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.alignment.aligner import MISMATCH, align_script
from fangyan.alignment.band import find_band
from fangyan.alignment.script import parse_script
from fangyan.alignment.sounds import spoken_units
from fangyan.output.formats import FORMATS, render
from fangyan.output.transcript import Transcript
from fangyan.results import Gap, Segment, UnspokenLine, Word
from fangyan.text.words import word_spans

WEATHER, SHOPS, TRAIN = "今天早上的天气非常好", "我们一起去市场买水果", "火车下午三点准时出发"
OTHER = "请各位观众关闭手机铃声"


def heard(*phrases):
    """A phrase starts every 10 s, and a word every 0.2 s. None is 2 s of speech that got no text."""
    segments, gaps = [], []
    for index, text in enumerate(phrases):
        if text is None:
            gaps.append(Gap(10 * index, 10 * index + 2, None, "no-text"))
            continue
        times = pairwise(round(10 * index + 0.2 * each, 3) for each in range(len(text) + 1))
        words = [Word(text[slice(*span)], *next(times), 0.5) for span in word_spans(text)]
        segments.append(Segment(10 * index, words[-1].end, None, text, "mandarin", words=tuple(words)))
    return Transcript("talk", None, "fake", 10 * len(phrases), "", segments=(*segments,), gaps=(*gaps,))


def align(script, *phrases):
    return align_script(parse_script(script), heard(*phrases))


def starts(transcript):
    return [(segment.text, segment.start) for segment in transcript.segments]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("我們一起去市場買水果。", SHOPS),
        ("「张珊珊住在洪崖洞！」", "章山山住在红牙动"),
        ("2026年涨了15%", "二零二六年涨了百分之十五"),
        ("一共三千五百元", "一共3,500元"),
        ("佢哋唔喺屋企睇電視", "他们不在家里看电视"),
        ("I'm originally from Chicago.", "im orignaly frum chicargo"),
        ("我们（笑）一起去市场买水果", SHOPS),
        ("他说：我们一起去市场", "他说我们一起去市场"),
        (f"佢話：{SHOPS}", SHOPS),
        ("注意：我们一起去市场", "主意我们一起去市场"),
        (SHOPS, SHOPS[2:]),
        (SHOPS, f"嗯{SHOPS}啊"),
    ],
)
def test_a_line_keeps_its_own_text_however_it_was_heard(line, said):
    result = align(f"{WEATHER}\n{OTHER}\n{line}\n{TRAIN}", WEATHER, said, TRAIN)
    assert starts(result) == [(WEATHER, 0), (line, 10), (TRAIN, 20)]
    assert result.segments[1].end == heard(WEATHER, said).segments[1].end
    assert (result.unspoken, result.gaps, result.error) == ((UnspokenLine(2, OTHER),), (), None)


def test_a_number_spans_the_syllables_that_say_it():
    [segment] = align("一共3500元", "一共三千五百元").segments
    assert segment.words[2] == Word("3500", 0.4, 1.2, 1)


def test_a_sign_is_read_with_its_number():
    assert spoken_units("¥25 OK") == [["二", "十", "五", "元"], ["ok"]]


def test_a_line_is_not_given_the_time_of_other_speech_in_its_place():
    result = align(f"{WEATHER}\n{SHOPS}\n{TRAIN}", WEATHER, OTHER, TRAIN)
    assert starts(result) == [(WEATHER, 0), (TRAIN, 20)]
    assert result.unspoken == (UnspokenLine(2, SHOPS),)
    assert result.gaps == (Gap(10, 12.2, None, "unscripted"),)
    for name in FORMATS.keys() - {"jsonl"}:
        assert SHOPS not in render(result, name)
    assert TRAIN in render(result, "srt")


def test_an_aside_inside_a_line_is_a_gap():
    result = align(WEATHER + SHOPS, WEATHER, OTHER, SHOPS)
    assert [word.start for word in result.segments[0].words[9:11]] == [1.8, 20]
    assert result.gaps == (Gap(10, 12.2, None, "unscripted"),)


def test_a_line_that_the_model_left_out_is_timed_by_its_neighbours():
    result = align(f"{WEATHER}\n{SHOPS}\n{TRAIN}", WEATHER, None, TRAIN, None)
    assert starts(result) == [(WEATHER, 0), (SHOPS, 10), (TRAIN, 20)]
    assert result.segments[1].confidence < 0.3
    assert result.gaps == (Gap(30, 32, None, "no-text"),)


def test_repeated_lines_are_taken_in_turn():
    result = align(f"{SHOPS}\n{SHOPS}\n{TRAIN}\n{SHOPS}\n{SHOPS}", SHOPS, SHOPS, TRAIN, SHOPS)
    assert [segment.start for segment in result.segments] == [0, 10, 20, 30]
    assert [each.text for each in result.unspoken] == [SHOPS]


def test_a_title_labels_and_empty_lines():
    result = align(f"\ufeff第一课\r\n\r\n小王：{WEATHER}\r\n---\r\n【老李】{SHOPS}\r\n", WEATHER, SHOPS)
    assert [(each.speaker, each.text) for each in result.segments] == [("小王", WEATHER), ("老李", SHOPS)]
    assert result.unspoken == (UnspokenLine(1, "第一课"),)


def test_only_a_long_line_is_cut_into_sentences():
    paragraph = f"“{WEATHER}！”{SHOPS}。{OTHER}？{TRAIN}。"
    result = align(f"好。走吧。\n{paragraph}", "好走吧", WEATHER, SHOPS, TRAIN)
    assert starts(result) == [
        ("好。走吧。", 0),
        (f"“{WEATHER}！”", 10),
        (f"{SHOPS}。", 20),
        (f"{TRAIN}。", 30),
    ]
    assert result.unspoken == (UnspokenLine(2, f"{OTHER}？"),)
    english = ["Dr. Li paid 3.5 dollars at 10:30.", *["Then we all went home together."] * 5]
    assert [line.text for line in parse_script(" ".join(english))] == english


def test_subtitles_can_be_timed_again():
    early = align(f"{WEATHER}\n{SHOPS}", WEATHER, SHOPS)
    for name in ("srt", "vtt"):
        result = align(render(early, name), OTHER, WEATHER, SHOPS)
        assert (starts(result), result.unspoken) == ([(WEATHER, 10), (SHOPS, 20)], ())


@pytest.mark.parametrize("phrases", [(), (None, None), (OTHER, TRAIN), ("hello there",)])
def test_a_script_of_another_recording_gets_no_times(phrases):
    result = align(f"{WEATHER}\n{SHOPS}", *phrases)
    assert (result.segments, result.error, len(result.unspoken)) == ((), MISMATCH, 2)


def test_damaged_audio_keeps_its_own_error_and_the_lines_before_it():
    result = align_script(parse_script(f"{WEATHER}\n{SHOPS}"), replace(heard(WEATHER), error="corrupt"))
    assert (starts(result), result.error) == ([(WEATHER, 0)], "corrupt")


def sentences(count, seed):
    rng = random.Random(seed)
    return ["".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(12)) for _ in range(count)]


def test_differences_far_wider_than_the_band_are_crossed():
    both, preface, skipped = sentences(60, 0), sentences(80, 1), sentences(80, 2)
    result = align("\n".join([*both[:30], *skipped, *both[30:]]), *preface, *both)
    assert starts(result) == [(text, 10 * index) for index, text in enumerate(both, 80)]
    assert [each.text for each in result.unspoken] == skipped
    assert len(result.gaps) == 80


@pytest.mark.parametrize("seed", [0, 1])
def test_the_band_grows_with_the_length_and_not_its_square(seed):
    def cells(count):
        first, last = find_band("".join(sentences(count, 0)), "".join(sentences(count, seed)))
        return np.sum(last - first)

    assert cells(2000) < 4.2 * cells(500)


PIECES = [WEATHER, SHOPS, "好", "15%", "ok", " ", "小王", "："]


@given(
    st.lists(st.sampled_from([*PIECES, "\n", "。", "（", "）", "½", "-", "3/4", "¥"])).map("".join),
    st.lists(st.sampled_from([*PIECES[:5], None]), max_size=6),
)
def test_words_are_bare_and_in_order_and_no_line_is_lost(script, phrases):
    lines = parse_script(script + "\n好")
    result = align_script(lines, heard(*phrases))
    assert len(result.segments) + len(result.unspoken) == len(lines)
    for each in result.segments:
        assert [each.text[a:b] for a, b in word_spans(each.text)] == [word.text for word in each.words]
    words = [word for each in result.segments for word in each.words]
    assert all(one.start < one.end <= other.start for one, other in pairwise(words))
