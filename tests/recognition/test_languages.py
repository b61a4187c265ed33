"""Other languages, Cantonese, prompts and invented text, with real Whisper weights on synthetic sound."""

import shutil
import subprocess

import numpy as np
import pytest

import fangyan
from fangyan.audio.decode import read_samples
from fangyan.languages import clear_language
from fangyan.models.family import Request
from fangyan.text.normalise import normalise
from tests.media import silence

RATE = 16_000
SENTENCE = "今天天气很好我们一起去公园散步"
ENGLISH = "Good morning everyone. Thank you for coming to the meeting today."


@pytest.fixture(scope="module")
def small(whisper):
    return whisper("small")


@pytest.fixture
def spoken(tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the espeak-ng program")

    def speak(voice, text):
        path = tmp_path / f"{voice}.wav"
        subprocess.run(
            ["espeak-ng", "-v", voice, "-s", "150", "-w", path, "--stdin"], input=text.encode(), check=True
        )
        return read_samples(path)

    return speak


def test_english_between_chinese_is_written_in_english(small, speech, spoken):
    segments = small.transcribe(np.r_[speech, spoken("en", ENGLISH), speech], RATE).segments
    expected = [(SENTENCE, "zh"), (normalise(ENGLISH), "en"), (SENTENCE, "zh")]
    assert [(normalise(each.text), each.language) for each in segments] == expected
    assert segments[2].words[0].start > segments[1].words[-1].start > 9


def test_german_is_german_unless_a_language_is_forced(small, spoken):
    german = spoken("de", "Guten Morgen, ich habe eine Frage zu meiner Rechnung.")
    [segment] = small.transcribe(german, RATE).segments
    assert segment.language == "de" and "eine Frage zu meiner Rechnung" in segment.text
    assert [each.language for each in small.transcribe(german, RATE, language="EN-us").segments] == ["en"]


def test_true_repetition_is_kept(small, speech):
    assert normalise(small.transcribe(np.tile(speech, 3), RATE).text) == SENTENCE * 3


def test_a_prompt_steers_the_text_and_stays_out_of_it(small, speech):
    transcript = small.transcribe(speech, RATE, prompt="以下是會議記錄，請使用繁體字。", script="as-written")
    assert normalise(transcript.text) == SENTENCE and "公園" in transcript.text


@pytest.mark.parametrize(
    "options", [{"challenge": True}, {"detect_speech": False, "prompt": "各位观众晚上好"}]
)
def test_silence_that_is_decoded_whole_gives_no_text(small, options):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 2 * RATE)
    assert [
        (each.text, each.gaps) for each in small.transcribe_many([silence(2), hiss], RATE, **options)
    ] == [("", ())] * 2


def test_a_crowd_gives_a_gap_and_no_text(small, speech):
    voices = [
        np.interp(np.arange(6 * RATE) * pace % len(speech), np.arange(len(speech)), speech[::-1])
        for pace in np.linspace(0.8, 1.4, 7)
    ]
    transcript = small.transcribe(sum(np.roll(each, 9000 * at) for at, each in enumerate(voices)) / 7, RATE)
    assert transcript.text == "" and sum(gap.end - gap.start for gap in transcript.gaps) > 4


def test_quiet_speech_on_an_offset_is_heard(small, speech):
    assert normalise(small.transcribe(speech * 0.007 + 0.1, RATE).text) == SENTENCE


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ({"en": 0.8, "zh": 0.003}, "en"),
        ({"en": 0.8, "zh": 0.1}, "zh"),
        ({"de": 0.3, "nl": 0.29, "zh": 0.001}, "zh"),
        ({"my": 0.999, "zh": 0.0}, "zh"),
        ({"vi": 0.98, "zh": 0.001}, "zh"),
        ({"ja": 0.9, "zh": 0.001}, "zh"),
        ({"ja": 0.995, "zh": 0.001}, "ja"),
        ({"yue": 0.99, "zh": 0.001}, "zh"),
    ],
)
def test_speech_is_chinese_unless_it_is_clearly_not(probabilities, expected):
    assert clear_language(probabilities) == expected


@pytest.mark.parametrize(("bands", "token"), [(80, "<|zh|>"), (128, "<|yue|>")])
@pytest.mark.parametrize("asked", [{"dialect": "cantonese", "language": "zh"}, {"language": "yue"}])
def test_cantonese_is_asked_for_with_a_prompt(tiny, speech, bands, token, asked):
    family = fangyan.load(tiny("whisper", bands=bands), precision="float32").model.family
    [opening] = family.build_prefix(None, None, [Request(speech, prompt="天气" * 900, **asked)])
    assert opening.language == "yue" and opening.tokens[-3] == family.vocabulary.id(token)
    assert len(opening.tokens) == 228
    assert "我哋" in b"".join(map(family.vocabulary.spell, opening.tokens)).decode(errors="ignore")


def test_a_forced_dialect_is_named_by_a_model_without_labels(tiny, speech):
    transcript = fangyan.load(tiny("whisper")).transcribe(speech[:30_000], RATE, dialect="粤语", beam=1)
    assert (transcript.dialect, transcript.segments[0].language) == ("cantonese", "yue")


def test_dolphin_can_be_forced_to_english_or_cantonese(tiny, speech):
    recognizer = fangyan.load(tiny("dolphin"))
    [english], [cantonese] = (
        recognizer.transcribe(speech, RATE, language=each).segments for each in ("en", "yue")
    )
    assert (english.language, english.dialect, cantonese.region) == ("en", None, "GUANGDONG")


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("dolphin", {"language": "de"}, "cannot write the language 'de'"),
        ("whisper", {"language": "klingon"}, "cannot write the language"),
        ("firered", {"prompt": "你好"}, "takes no prompt"),
        ("whisper", {"prompt": "好\ud800"}, "not valid Unicode"),
        ("whisper", {"prompt": "好" * 2001}, "at most 2,000"),
        ("whisper", {"language": "en", "dialect": "cantonese"}, "together with the language"),
    ],
)
def test_what_a_model_cannot_do_is_refused(tiny, example, family, options, message):
    with pytest.raises(fangyan.UsageError, match=message):
        fangyan.load(tiny(family)).transcribe(example, **options)
