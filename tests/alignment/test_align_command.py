import json
from dataclasses import replace
from pathlib import Path

import pytest

import fangyan
from benchmarks.wav import write_wav
from fangyan.audio.decode import read_samples
from tests.recognition.scripted import RATE, ScriptedModel

SAID = ["今天早上的天气非常好", "请各位观众关闭手机铃声", "火车下午三点准时出发"]
SCRIPT = "標題\r\n今天早上的天氣，非常好！\r\n\r\n火車下午3點準時出發\r\n"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel(SAID)
    model.abilities = replace(model.abilities, times_words=True)
    write_wav(Path("talk.wav"), model.samples)
    model.samples = read_samples("talk.wav")
    Path("talk.txt").write_bytes(SCRIPT.encode("utf-8-sig"))
    monkeypatch.setattr(fangyan, "load", lambda *_, **__: model.recognizer)
    monkeypatch.setattr(fangyan, "tune_process", lambda: None)
    return model


def test_both_kinds_of_difference_are_marked_and_counted(cli, model):
    done = cli("align", "talk.wav", "talk.txt", "-o", "talk.jsonl", "-o", "talk.srt")
    row = json.loads(Path("talk.jsonl").read_bytes())
    assert done.status == 0
    assert [each["text"] for each in row["segments"]] == ["今天早上的天氣，非常好！", "火車下午3點準時出發"]
    assert [each["start"] for each in row["segments"]] == pytest.approx([0, 5.2], abs=0.3)
    assert row["unspoken"] == [{"line": 1, "text": "標題"}]
    assert [(gap["cause"], round(gap["start"])) for gap in row["gaps"]] == [("unscripted", 3)]
    assert "not spoken: 1 of 3" in done.err and "not in the script: 1 " in done.err
    subtitles = Path("talk.srt").read_text("utf-8")
    assert "火車下午3點" in subtitles and "標題" not in subtitles


def test_python_gives_what_the_command_does(cli, model):
    row = json.loads(cli("align", "talk.wav", "talk.txt", "--format", "jsonl").out)
    transcript = model.recognizer.align("talk.wav", SCRIPT)
    assert json.loads(transcript.to_json()) == row | {"audio_sha256": None}
    with pytest.raises(fangyan.UsageError, match="its text"):
        model.recognizer.align("talk.wav", Path("talk.txt"))
    with pytest.raises(fangyan.UsageError, match="one channel"):
        model.recognizer.align(model.samples, SCRIPT, RATE, channels="split")


def test_another_encoding_must_be_named(cli, model):
    expected = cli("align", "talk.wav", "talk.txt").out
    Path("talk.txt").write_bytes(SCRIPT.encode("big5"))
    assert "--encoding" in cli("align", "talk.wav", "talk.txt").err
    assert cli("align", "talk.wav", "talk.txt", "--encoding", "big5").out == expected != ""


def test_a_manifest_goes_on_past_a_wrong_script_and_resumes(cli, model):
    rows = [("wrong", "we never said this"), ("right", SCRIPT)]
    lines = [json.dumps({"key": key, "audio": "talk.wav", "text": text}) for key, text in rows]
    Path("list.jsonl").write_text("\n".join(lines))
    first, written = cli("align", "list.jsonl", "-o", "out.jsonl"), Path("out.jsonl").read_bytes()
    wrong, right = map(json.loads, written.splitlines())
    assert first.status == 1 and "wrong: The script does not match" in first.err
    assert (wrong["segments"], len(right["segments"])) == ([], 2)
    assert "Resuming: 1 of 2" in cli("align", "list.jsonl", "-o", "out.jsonl").err
    assert Path("out.jsonl").read_bytes() == written


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["talk.wav"], "and then its script"),
        (["talk.txt", "talk.wav"], "and then its script"),
        (["talk.wav", "none.txt"], "Cannot read none.txt"),
        (["talk.wav", "empty.txt"], "empty.txt: The script has no words"),
        (["talk.wav", "talk.txt", "-o", "talk.txt", "--overwrite"], "one of the inputs"),
        (["talk.wav", "talk.txt", "--format", "challenge", "-o", "out"], "no times"),
    ],
)
def test_mistakes_are_refused_before_decoding(cli, model, arguments, message):
    Path("empty.txt").write_text("\n...\n")
    done = cli("align", *arguments)
    assert done.status and message in done.err and not model.decodings


def test_a_model_without_word_times_is_refused_before_decoding(cli, model):
    model.abilities = replace(model.abilities, times_words=False)
    done = cli("align", "talk.wav", "talk.txt")
    assert done.status == 2 and "gives no word times" in done.err
    with pytest.raises(fangyan.UsageError, match="gives no word times"):
        model.recognizer.align("talk.wav", SCRIPT)
    assert not model.decodings


def test_a_network_says_that_it_times_words(tiny):
    assert fangyan.load(tiny("firered"), device="cpu", precision="float32").model.abilities.times_words
