"""Speech that a model leaves out is decoded again or reported, whatever the model."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fangyan
from fangyan.models.interface import Decoded
from fangyan.models.whisper import CANTONESE_PROMPT
from fangyan.recognition.invention import may_echo
from fangyan.recognition.timeline import gather, lay_out, splice
from fangyan.recognition.word_times import time_words
from fangyan.search.align import TokenTime
from fangyan.search.hypothesis import Hypothesis
from fangyan.text.words import spell_out
from tests.media import silence, write_media
from tests.recognition.scripted import RATE, ScriptedModel
from tests.serving.running import serving
from tests.streaming.drive import run

TURNS = ["物业锁了西门", "记者就在现场", "大家很不方便", "推出三千套房"]


def said(result):
    return result.text.replace(" ", "")


def skipping(*skipped):
    """Leaves these turns out, unless one is all that it hears."""
    return lambda turns, _: [each for each in turns if each.text not in skipped or len(turns) == 1]


def deaf_to(text):
    return lambda turns, _: [each for each in turns if each.text != text]


def test_a_whole_text_is_decoded_once():
    model = ScriptedModel(TURNS)
    transcript = model.transcribe()
    assert (transcript.text, transcript.gaps, model.decodings) == ("".join(TURNS), (), 1)


@pytest.mark.parametrize("words", [True, False])
@pytest.mark.parametrize("skipped", [[0], [1], [3], [0, 2], [1, 2], [0, 1, 2, 3]])
def test_skipped_turns_come_back_in_their_place(skipped, words):
    model = ScriptedModel(TURNS, skipping(*(TURNS[number] for number in skipped)))
    transcript = model.transcribe(words=words)
    assert (said(transcript), transcript.gaps) == ("".join(TURNS), ())
    [segment] = transcript.segments
    starts = [turn.start for turn in model.turns] if words else []
    assert [word.start for word in segment.words[::6]] == pytest.approx(starts, abs=0.15)


def test_words_that_are_aligned_to_the_start_of_a_skipped_turn_do_not_hide_it():
    model = ScriptedModel(
        [TURNS[0], TURNS[3], TURNS[1], TURNS[2]], lambda turns, _: turns[::3] if len(turns) > 2 else turns
    )
    decode = model.decode

    def astray(speech, *others):
        results = decode(speech, *others)
        if model.decodings == 1:
            results[0].times[6] = TokenTime(2.6, 4.4, 0.9)
        return results

    model.decode = astray
    assert said(model.transcribe()) == "".join(each.text for each in model.turns)


def test_a_sentence_said_three_times_is_written_three_times():
    model = ScriptedModel([TURNS[0]] * 3, lambda turns, _: turns[:1])
    assert said(model.transcribe()) == TURNS[0] * 3


def test_a_model_without_times_is_judged_by_how_much_it_wrote():
    model = ScriptedModel(TURNS, lambda turns, _: turns[:1] if len(turns) > 2 else turns, has_times=False)
    transcript = model.transcribe()
    assert (said(transcript), transcript.gaps) == ("".join(TURNS), ())


def test_speech_that_never_gets_text_is_a_gap_everywhere(tmp_path, cli, monkeypatch):
    model = ScriptedModel(TURNS, deaf_to(TURNS[1]))
    transcript = model.transcribe()
    [gap] = transcript.gaps
    assert (gap.start, gap.end) == pytest.approx((2.6, 4.8), abs=0.2) and gap.cause == "no-text"
    assert said(transcript) == "".join(TURNS).replace(TURNS[1], "") and model.decodings <= 4

    updates = run(model.recognizer.stream(punctuation="off"), model.samples)
    assert [each for update in updates for each in update.gaps] == [gap]

    path = write_media(tmp_path / "call.wav", model.samples, codec="pcm_f32le")
    with serving(model.recognizer) as server:
        assert server.upload(path).json()["gaps"] == [*transcript.to_dict()["gaps"]]
        assert server.upload(path, response_format="srt").headers["X-Fangyan-Gaps"] == "1"

    monkeypatch.setattr(fangyan, "load", lambda *_, **__: model.recognizer, raising=False)
    done = cli("transcribe", path, "--model", "whisper-tiny", "--format", "jsonl")
    assert json.loads(done.out)["gaps"][0]["start"] == gap.start and "1 gap" in done.err


def test_each_language_gets_its_own_segment_in_files_and_streams():
    texts = [TURNS[0], "thank you all for coming here", TURNS[1]]
    model = ScriptedModel(texts, skipping(texts[1]))
    for segments in (
        model.transcribe().segments,
        run(model.recognizer.stream(punctuation="off"), model.samples),
    ):
        assert [(each.text, each.language) for each in segments] == [
            *zip(texts, ["zh", "en", "zh"], strict=True)
        ]
        assert segments[0].end == segments[1].start == pytest.approx(2.4, abs=0.2)


@pytest.mark.parametrize(
    ("with_prompt", "expected"), [("勿业锁了西门", "勿业锁了西门"), ("欢迎收听节目", TURNS[0])]
)
def test_a_prompt_may_respell_speech_but_not_stand_in_for_it(with_prompt, expected):
    def writes(turns, options):
        return [replace(each, text=with_prompt) if options.prompt else each for each in turns]

    assert ScriptedModel(TURNS[:1], writes).transcribe(prompt=f"{with_prompt}。").text == expected


def test_a_forced_dialect_leaves_another_language_alone():
    texts = ["thank you all for coming here", "we will now begin the meeting"]
    transcript = ScriptedModel(texts, skipping(texts[1])).transcribe(dialect="cantonese", prompt=texts[0])
    assert (transcript.text, transcript.dialect) == (" ".join(texts), None)


@pytest.mark.parametrize(
    ("text", "is_suspect"), [("唔係", False), ("佢話唔係咁", False), ("我哋而家就講吓呢啲嘢", True)]
)
def test_everyday_cantonese_is_not_taken_for_the_style_prompt(text, is_suspect):
    assert may_echo(replace(timed(text, 0), style_prompt=CANTONESE_PROMPT)) == is_suspect


def test_words_stay_within_their_segment():
    decoded = timed("天气好", 2.7)
    words = time_words(spell_out(decoded.pieces)[1], decoded.times, silence(3), (2.8, 3), 0)
    assert (words[0].start, words[-1].end) == (2.8, 3) and all(each.start < each.end for each in words)


def test_loud_sound_that_is_not_speech_is_a_gap(tiny, speech):
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    samples = np.r_[speech, silence(2), noise, silence(2), noise / 100]
    gaps = fangyan.load(tiny("dolphin")).transcribe(samples, RATE).gaps
    [sound] = [gap for gap in gaps if gap.cause == "not-speech"]
    assert (sound.start, sound.end) == pytest.approx((7.92, 10.92), abs=0.1)


def timed(text, start):
    pieces = [bytes([byte]) for byte in text.encode()]
    times = [TokenTime(start + at / 15, start + (at + 1) / 15, 1) for at in range(len(pieces))]
    return Decoded(Hypothesis(tuple(range(len(pieces))), -1), pieces, times)


@given(st.text("天氣𠮶ab3 ，.'", min_size=1).filter(lambda text: any(map(str.isalnum, text))))
def test_laying_a_text_out_loses_no_byte_and_splits_no_character(text):
    decoded = timed(text, 0)
    units = lay_out(decoded, 0, 30)
    assert [b"".join(decoded.pieces[unit.tokens]).decode() for unit in units] == [unit.text for unit in units]
    [(*_, whole)] = gather(units, decoded)
    assert (whole.pieces, whole.times) == (decoded.pieces, decoded.times)


def test_a_character_of_the_next_phrase_that_was_aligned_in_a_hole_is_kept():
    first = timed("市政府", 0)
    first = replace(first, times=[*first.times[:3], *timed("政府", 3).times])
    units = splice(lay_out(first, 0, 4), lay_out(timed("基金公司", 0), 0, 2), 0, 2.5)
    assert "".join(unit.text for unit in units) == "基金公司市政府"


def test_a_character_that_the_second_try_wrote_in_another_script_is_not_doubled():
    first = replace(timed("再說", 0), times=[*timed("再", 0).times, *timed("說", 1).times])
    units = splice(lay_out(first, 0, 4), lay_out(timed("说今天", 0), 1, 2), 0.9, 3)
    assert "".join(unit.text for unit in units) == "再说今天"
