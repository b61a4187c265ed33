"""Stored results in other formats."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import fangyan
from fangyan.output.transcript import Transcript
from fangyan.results import Speaker
from fangyan.text.join import join_text
from tests.output.fake_recognizer import FakeRecognizer, contents, read, spoken, write


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setitem(vars(fangyan), "load", FakeRecognizer().load)
    monkeypatch.chdir(tmp_path)


def stored(*segments, **changes):
    """Write a row of results, and give it."""
    text = join_text(segment.text for segment in segments)
    transcript = Transcript("talk", "talk.wav", "model", 9.0, text, segments=segments)
    write("r.jsonl", json.dumps(row := json.loads(transcript.to_json()) | changes, ensure_ascii=False) + "\n")
    return row


def convert(cli, *arguments):
    return cli("data", "convert", "r.jsonl", *arguments)


def cue_texts(result):
    return result.out.splitlines()[2::4]


@pytest.mark.parametrize(
    ("inputs", "format", "output"),
    [
        *((["a.wav"], None, f"a.{suffix}") for suffix in ("txt", "srt", "vtt", "ass", "rttm")),
        (["a.wav", "b.wav", "c.wav", "gone.wav"], "text", "all.txt"),
        (["a.wav", "b.wav", "c.wav", "gone.wav"], "srt", "subs/"),
        (["a.wav", "b.wav"], "rttm", "turns"),
        (["a.wav", "b.wav"], "challenge", "submission"),
    ],
)
def test_converting_gives_the_bytes_that_transcribing_would(cli, inputs, format, output):
    write("a.wav", "這裡的情況已經持續了三十年，大家都知道\nno-text\nSee you.")
    write("b.wav", "要得\ndamage")
    write("c.wav", "")
    choices = ["--line-length", "8", "--lines", "2", *(["--format", format] if format else [])]
    cli("transcribe", *inputs, "-o", "r.jsonl")
    cli("transcribe", *inputs, *choices, "-o", f"direct/{output}")
    assert convert(cli, *choices, "-o", f"converted/{output}").status == 0
    direct = {name: data for name, data in contents("direct").items() if not name.startswith(".")}
    assert direct and contents("converted") == direct


def test_results_come_back_as_they_were_or_finished(cli):
    speakers = {"S1": Speaker("sichuan", {"sichuan": 1.0}, 0.8)}
    segments = (spoken("这里很好。", speaker="S1"),)
    transcript = Transcript("a", None, "model", 1.0, "这里很好。", segments=segments, speakers=speakers)
    write("r.jsonl", transcript.to_json() + "\n")
    assert convert(cli, "--to", "results", "-o", "-").out == read("r.jsonl")
    assert convert(cli, "--script", "traditional", "-o", "new.jsonl").status == 0
    assert read("new.jsonl") == read("r.jsonl").replace("这", "這").replace("里", "裡")
    assert cue_texts(convert(cli, "--script", "traditional", "--to", "srt", "-o", "-")) == ["[S1] 這裡很好"]


def test_jsonl_still_means_a_manifest_which_converts_in_its_turn(cli):
    stored(spoken("你好"), duration=None)
    assert convert(cli, "-o", "manifest.jsonl").status == 0
    assert "dialect" not in json.loads(read("manifest.jsonl"))
    assert cli("data", "convert", "manifest.jsonl", "--to", "text", "-o", "-").out == "你好\n"
    refused = convert(cli, "--to", "jsonl", "--script", "traditional", "-o", "new.jsonl")
    assert refused.status == 2 and "--to results" in refused.err


def test_words_of_the_first_release_lose_their_marks_and_keep_their_times(cli):
    timed = [("“涨", 1), ("15%。”", 1.5), ("好", 4), ("吗？", 4.5)]
    words = [{"text": text, "start": start, "end": start + 0.5, "confidence": 0.9} for text, start in timed]
    text = "“涨15%。”好吗？"
    segment = {"start": 1, "end": 5, "channel": None, "text": text, "words": words}
    row = {"key": "a", "audio": "a.wav", "model": "m", "duration": 5, "text": text, "segments": [segment]}
    write("r.jsonl", json.dumps(row))
    assert convert(cli, "--to", "srt", "-o", "-").out == (
        "1\n00:00:01,000 --> 00:00:02,000\n“涨15%”\n\n2\n00:00:04,000 --> 00:00:05,000\n好吗？\n\n"
    )
    [segment] = json.loads(convert(cli, "--to", "results", "-o", "-").out)["segments"]
    assert [word["text"] for word in segment["words"]] == ["涨", "15%", "好", "吗"]


FIRST, SECOND = spoken("天汽很好。"), spoken("我们出去。", 3)


def test_a_corrected_segment_wins_even_through_a_finishing_stage(cli):
    row = stored(FIRST, SECOND)
    row["segments"][0]["text"] = "今天天气很好。"
    write("r.jsonl", json.dumps(row))
    result = convert(cli, "--to", "results", "--script", "traditional", "-o", "-")
    row = json.loads(result.out)
    assert row["text"] == "今天天氣很好。我們出去。" and not result.err
    assert [word["text"] for word in row["segments"][0]["words"]] == [*"今天天氣很好"]


def test_a_corrected_row_is_shared_among_its_segments(cli):
    stored(FIRST, SECOND, text="天气很好啊！那我们出去玩。")
    result = convert(cli, "--to", "srt", "-o", "-")
    assert cue_texts(result) == ["天气很好啊！", "那我们出去玩"]
    assert "00:00:03,000 -->" in result.out and "taken as a correction" in result.err


def test_an_added_segment_needs_only_times_and_text(cli):
    row = stored(FIRST)
    row["segments"].append({"start": 5, "end": 6, "text": "再见"})
    write("r.jsonl", json.dumps(row))
    assert convert(cli, "--to", "srt", "-o", "-").out.endswith("00:00:05,000 --> 00:00:06,000\n再见\n\n")


def test_a_deleted_segment_does_not_come_back_from_the_rows_text(cli):
    stored(SECOND, text=FIRST.text + SECOND.text)
    result = convert(cli, "--to", "srt", "-o", "-")
    assert cue_texts(result) == ["我们出去"] and "the segments were used" in result.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"start": 0.0', '"start": "0:00"', "line 1: Expected `float`, got `str` - at `$.segments[0].start`"),
        ('"start": 0.0', '"start": 7', "has the times 7 to 0.8"),
        ('"end": 0.8', '"end": NaN', "has the times 0 to nan"),
        ('"text": "天汽很好。", "dialect"', '"text": null, "dialect"', "fangyan identify"),
        ('"model"', '"name"', "Only the JSON Lines that `fangyan transcribe` writes"),
        ("null}\n", "nu", "line 1: not valid JSON"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(cli, old, new, message):
    stored(FIRST)
    write("r.jsonl", read("r.jsonl").replace(old, new, 1))
    result = convert(cli, "-o", "talk.srt")
    assert result.status == 1 and message in result.err and not Path("talk.srt").exists()


def test_outputs_are_checked_as_transcribes_are(cli):
    row = stored(FIRST)
    write("talk.srt", "mine")
    assert "--overwrite" in convert(cli, "-o", "talk.srt").err and read("talk.srt") == "mine"
    assert convert(cli, "-o", "talk.srt", "--overwrite").status == 0 and "天汽" in read("talk.srt")
    assert "one of the inputs" in convert(cli, "--to", "results", "-o", "r.jsonl", "--overwrite").err
    assert "Did you mean srt" in convert(cli, "--to", "str", "-o", "-").err
    write("r.jsonl", read("r.jsonl") + json.dumps(row | {"key": "other"}))
    assert "Name the folder" in convert(cli, "-o", "both.srt").err
    write("r.jsonl", f"{json.dumps(row)}\n" * 2)
    assert "line 2: the key 'talk' is used twice" in convert(cli, "-o", "both.txt").err


def test_a_clip_that_failed_outright_gives_its_cause(cli):
    stored(error="the audio is corrupt")
    result = convert(cli, "-o", "talk.srt")
    assert result.status == 1 and "the audio is corrupt" in result.err and not Path("talk.srt").exists()


def test_converting_does_not_import_torch():
    stored(FIRST)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "fangyan",
        "data",
        "convert",
        "r.jsonl",
        "-o",
        "a.ass",
    ]
    run = subprocess.run([*command, "--script", "traditional"], capture_output=True, text=True, check=True)
    assert "torch" not in {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "天汽很好" in read("a.ass")
