"""The forms of audio that the Python API takes, on a tiny random model."""

import io
from types import SimpleNamespace

import numpy as np
import pytest

import fangyan

QUICK = {"search": "ctc-greedy", "words": False, "detect_speech": False}


@pytest.fixture(scope="module")
def recognizer(tiny):
    return fangyan.load(tiny("dolphin"), device="cpu")


def test_bytes_and_open_files_give_what_the_path_does(recognizer, example):
    expected = recognizer.transcribe(example, **QUICK).segments
    data = example.read_bytes()
    unseekable = SimpleNamespace(read=io.BytesIO(data).read)
    with example.open("rb") as file:
        for audio in (data, bytearray(data), io.BytesIO(data), unseekable, file):
            transcript = recognizer.transcribe(audio, **QUICK)
            assert expected and transcript.segments == expected
        assert transcript.key == "example" and not file.closed
    with pytest.raises(fangyan.AudioError):
        recognizer.transcribe(b"not audio" * 100)


def test_the_bytes_of_raw_samples_are_read_at_their_rate(recognizer, speech):
    data = (speech * 32767).astype("<i2").tobytes()
    assert recognizer.identify(data, 8000).duration == pytest.approx(len(speech) / 8000, abs=0.01)


def test_many_inputs_may_mix_their_forms(recognizer, example, speech):
    inputs = [speech, example, b"not audio" * 100, example.read_bytes()]
    results = list(recognizer.identifier.identify_many(inputs, 16_000))
    assert [each.key for each in results] == ["0", "example", "2", "3"]
    assert results[0].segments and results[0].segments == results[1].segments == results[3].segments
    [stereo] = recognizer.identifier.identify_many(np.stack([speech, speech]), 16_000)
    assert stereo.duration == results[0].duration


def test_a_wrong_argument_is_a_usage_error_at_once(recognizer, example, speech):
    for inputs in ([speech], speech, [example, None], 3):
        with pytest.raises(fangyan.UsageError, match="sample_rate"):
            recognizer.transcribe_many(inputs)
    with example.open() as text, pytest.raises(fangyan.UsageError, match="binary"):
        recognizer.transcribe(text)


def test_arrays_are_transcribed_in_a_batch(recognizer, speech):
    [batched] = recognizer.transcribe_many([speech], 16_000, **QUICK)
    assert batched.segments == recognizer.transcribe(speech, 16_000, **QUICK).segments != ()


def test_an_unknown_option_is_a_usage_error(recognizer, example):
    for call in (recognizer.transcribe, recognizer.transcribe_many, recognizer.identify):
        with pytest.raises(fangyan.UsageError, match="Did you mean hotwords"):
            call(example, hot_words=["解放碑"])
    with pytest.raises(fangyan.UsageError, match="no_such_option"):
        recognizer.stream(no_such_option=1)
