"""A transcript writes itself."""

import json
import pickle
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

import fangyan
from fangyan.output.formats import FORMAT_OF_SUFFIX
from fangyan.results import from_row
from tests.output.fake_recognizer import read, spoken, write

TEXT = "如果明天下雨，我们就不去了。"


@pytest.fixture
def transcript(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    speakers = {"S1": fangyan.Speaker("sichuan", {"sichuan": 1.0}, 2.4)}
    segments = (spoken(TEXT, speaker="S1"),)
    return fangyan.Transcript("a", "a.wav", "model", 3.0, TEXT, segments=segments, speakers=speakers)


def test_render_takes_the_line_options(transcript):
    assert transcript.render() == TEXT + "\n"
    assert transcript.render("SRT", line_length=8, lines=2) == (
        "1\n00:00:00,000 --> 00:00:02,400\n[S1] 如果明天下雨\n我们就不去了\n\n"
    )
    with pytest.raises(fangyan.UsageError, match="Did you mean srt"):
        transcript.render("str")


@pytest.mark.parametrize("suffix", FORMAT_OF_SUFFIX)
def test_the_extension_chooses_what_is_saved(transcript, suffix):
    transcript.save(path := Path("new", f"a{suffix}"), line_length=8)
    assert read(path) == transcript.render(FORMAT_OF_SUFFIX[suffix].name, line_length=8)
    assert [*path.parent.iterdir()] == [path]


def test_saving_harms_no_file(transcript):
    write("a.wav", "audio")
    write("a.srt", "mine")
    for path, overwrite in [("a.srt", False), ("a.wav", True), ("subs/", True)]:
        with pytest.raises(fangyan.UsageError):
            transcript.save(path, "srt", overwrite=overwrite)
    assert (read("a.wav"), read("a.srt")) == ("audio", "mine")
    transcript.save("a.srt", "vtt", overwrite=True)
    assert read("a.srt").startswith("WEBVTT")


def test_it_is_plain_frozen_data(transcript):
    assert transcript.to_dict()["speakers"]["S1"]["dialect"] == "sichuan"
    assert from_row(json.loads(transcript.to_json()), fangyan.Transcript) == transcript
    assert pickle.loads(pickle.dumps(transcript)) == transcript
    with pytest.raises(FrozenInstanceError):
        transcript.text = ""


def test_a_recogniser_returns_one(tiny, speech):
    found = fangyan.load(tiny("dolphin")).transcribe(speech[:16_000], 16_000)
    assert type(found) is fangyan.Transcript and json.loads(found.render("jsonl"))["text"] == found.text
