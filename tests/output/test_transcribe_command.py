"""The command around a fake recogniser."""

import json
import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
from praatio.textgrid import IntervalTier, Textgrid

import fangyan
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import ModelError
from tests.output import fake_recognizer
from tests.output.fake_recognizer import read


@pytest.fixture(autouse=True)
def fake(monkeypatch, tmp_path):
    recognizer = fake_recognizer.FakeRecognizer()
    monkeypatch.setitem(vars(fangyan), "load", recognizer.load)
    monkeypatch.chdir(tmp_path)
    Path("a.wav").write_text("你好\n再见", "utf-8")
    Path("b.wav").write_text("要得", "utf-8")
    return recognizer


def rows(path):
    return [json.loads(line) for line in read(path).splitlines()]


def test_one_recording_gives_plain_lines(cli, fake):
    assert cli("transcribe", "a.wav") == SimpleNamespace(status=0, out="你好\n再见\n", err="")
    assert fake.loads[0][0] == "dolphin-cn-small"
    assert not fake.options.words


def test_options_reach_the_recogniser(cli, fake):
    settings = "--model dolphin-cn-base --device CPU --precision float32 --hub modelscope --threads 3"
    choices = "--format SRT --dialect 陕西 --search attention --beam 2 --full-window --no-detect-speech -q"
    assert cli("transcribe", "a.wav", *settings.split(), *choices.split()).out.startswith("1\n00:00:00,000")
    loaded = {"identifier": None, "device": "cpu", "precision": "float32", "hub": "modelscope", "threads": 3}
    assert fake.loads == [("dolphin-cn-base", loaded)]
    options = fake.options
    assert (options.dialect, options.search, options.beam) == ("陕西", "attention", 2)
    assert options.words and options.full_window and not options.detect_speech


@pytest.mark.parametrize("command", ["transcribe", "identify"])
@pytest.mark.parametrize(("typed", "track"), [("1", 1), ("ALL", "all")])
def test_the_track_and_rate_reach_the_reader(command, typed, track, cli, fake):
    assert cli(command, "a.wav", "--track", typed, "--rate", "8000").status == 0
    assert (fake.options.track, fake.options.rate) == (track, 8000)


@pytest.mark.parametrize("command", ["transcribe", "identify"])
def test_a_named_tier_gives_the_clips(command, cli, fake):
    grid = Textgrid()
    grid.addTier(IntervalTier("one", [(0, 1, "你好"), (1, 2, "再见")], 0, 2))
    grid.addTier(IntervalTier("two", [(0, 2, "你好再见")], 0, 2))
    grid.save("a.TextGrid", "long_textgrid", True)
    assert (cli(command, "a.TextGrid", "--tier", "two").status, len(fake.heard)) == (0, 1)
    assert (cli(command, "a.TextGrid", "--tier", "one").status, len(fake.heard)) == (0, 3)


@pytest.mark.filterwarnings("default")
def test_the_librarys_warnings_are_one_line_messages(cli, fake):
    def warn():
        logging.getLogger("fangyan.audio").warning("%s has\ntwo tracks.", "b.wav")
        warnings.warn_explicit("It is\nquiet.", UserWarning, fangyan.__file__, 1)

    fake.after_segment = warn
    assert cli("transcribe", "b.wav").err == "fangyan: b.wav has two tracks.\nfangyan: It is quiet.\n"


def test_a_failed_clip_is_reported_and_harms_no_other(cli):
    done = cli("transcribe", "a.wav", "gone.wav", "b.wav")
    assert (done.status, done.out) == (1, "a\t你好再见\ngone\t\nb\t要得\n")
    assert "gone: no such file" in done.err and "1 of 3" in done.err
    assert cli("transcribe", "a.wav", "gone.wav", "b.wav", "-o", "new/out.JSONL").status == 1
    assert [row["error"] for row in rows("new/out.JSONL")] == [None, "no such file", None]


def test_a_list_of_one_clip_keeps_its_key(cli):
    Path("list.csv").write_text("key,audio\n甲,b.wav", "gb18030")
    assert cli("transcribe", "list.csv", "--encoding", "gb18030").out == "甲\t要得\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.wav --model wisper-small", "Did you mean whisper-small"),
        ("a.wav --dialect sichuang", "Did you mean sichuan"),
        ("a.wav --dialect shanxi", "ambiguous"),
        ("a.wav --dialect sichuan --model whisper-tiny", "no label for sichuan"),
        ("a.wav --beam 0", "beam"),
        ("a.wav --track first", "number counted from 0, or 'all'"),
        ("a.wav --workers 2", "--engine ray"),
        ("a.wav -o b.wav --format text", "--overwrite"),
        ("a.wav -o a.wav --format text --overwrite", "one of the inputs"),
        (". -o b.wav --format text --overwrite", "one of the inputs"),
        ("kaldi -o kaldi/text --overwrite", "one of the inputs"),
        ("a.wav -o b.wav/out.txt", "not a folder"),
        ("a.wav -o .", "is a folder"),
        ("a.wav -o out/", "is a folder"),
        ("a.wav b.wav -o out/ --format jsonl", "-o out/results.jsonl"),
        ("a.wav b.wav --format srt", "-o DIR"),
        ("a.wav b.wav -o both.srt", "-o DIR"),
        ("a.wav --format challenge", "-o DIR"),
        ("a.wav -o a.lrc", "does not write .lrc"),
        ("a.wav -o a.TextGrid", "does not write .textgrid"),
        ("a.wav -o a.srt -o a.docx", "does not write .docx"),
        ("a.wav -o a.jsonl.gz", "does not write .gz"),
        ("a.wav -o b.wav --overwrite", "does not write .wav"),
        ("a.wav --format vvt", "Did you mean vtt"),
        ("a.wav --format srt --format vtt", "an -o of its own"),
        ("a.wav --format srt --format jsonl -o out", "an -o of its own"),
        ("a.wav --format srt --format vtt -o a.srt", "an -o of its own"),
        ("a.wav --format srt -o one -o two", "an -o of its own"),
        ("a.wav -o a.srt -o ./a.srt", "its own path"),
        ("a.wav -o out -o out/a.srt", "its own path"),
        ("a.wav -o - -o -", "standard output"),
        ("a.wav --skip-existing", "Name one with -o"),
        ("a.wav -o a.srt --skip-existing --overwrite", "only one"),
        ("a.wav --format challenge -o b.wav --overwrite", "not a folder"),
    ],
)
def test_wrong_usage_is_refused_before_a_model_is_loaded(arguments, message, cli, fake):
    if "kaldi" in arguments:
        Path("kaldi").mkdir()
        Path("kaldi/wav.scp").write_text("a ../a.wav\n")
        Path("kaldi/text").write_text("a reference\n")
    done = cli("transcribe", *arguments.split())
    assert (done.status, done.out, fake.loads) == (2, "", [])
    assert message in done.err


def test_old_output_stays_until_there_is_a_result(cli, monkeypatch):
    Path("out.srt").write_text("old")
    overwrite = ("-o", "out.srt", "--overwrite")
    assert cli("transcribe", "a.wav", "--search", "ctc-beam", *overwrite).status == 2
    assert cli("transcribe", "gone.wav", *overwrite).status == 1
    with monkeypatch.context() as patch:

        def fail(*arguments, **settings):
            raise ModelError("no network")

        patch.setitem(vars(fangyan), "load", fail)
        assert cli("transcribe", "a.wav", *overwrite).status == 1
    assert read("out.srt") == "old"
    assert cli("transcribe", "a.wav", *overwrite).status == 0
    assert read("out.srt").count(" --> ") == 2


def test_several_recordings_get_a_subtitle_file_each(cli):
    listed = [("../a", "a.wav"), ("b", "b.wav"), ("B", "a.wav"), ("gone", "gone.wav")]
    Path("list.jsonl").write_text("\n".join(json.dumps({"key": key, "audio": file}) for key, file in listed))
    assert cli("transcribe", "list.jsonl", "--format", "vtt", "-o", "subs").status == 1
    assert {path.name for path in Path().rglob("*.vtt")} == {"_._a.vtt", "b.vtt", "B~2.vtt"}
    assert read("subs/b.vtt") == "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\n要得\n\n"
    assert "--overwrite" in cli("transcribe", "b.wav", "--format", "vtt", "-o", "subs").err


@pytest.mark.parametrize(
    ("arguments", "formats"),
    [
        ("-o a.srt -o a.JSONL -o hyp.dev", {"a.srt": "srt", "a.JSONL": "jsonl", "hyp.dev": "text"}),
        ("-o a.jsonl -o subs/ --format vtt", {"a.jsonl": "jsonl", "subs/a.vtt": "vtt"}),
        ("--format jsonl -o a.txt --format srt -o a.sub", {"a.txt": "jsonl", "a.sub": "srt"}),
        ("--format srt --format vtt -o subs", {"subs/a.srt": "srt", "subs/a.vtt": "vtt"}),
    ],
)
def test_one_decoding_gives_several_formats(arguments, formats, cli, fake):
    assert (cli("transcribe", "a.wav", *arguments.split()).status, fake.heard) == (0, ["a"])
    assert fake.options.words and not [*Path().rglob(".*")]
    for path, format in formats.items():
        assert read(path) == cli("transcribe", "a.wav", "--format", format).out


def test_standard_output_can_be_one_of_several(cli):
    assert cli("transcribe", "b.wav", "-o", "-", "-o", "b.srt").out == "要得\n" and "要得" in read("b.srt")


def test_gaps_are_counted_by_cause_in_one_line(cli):
    Path("c.wav").write_text("no-text\n你好\nnot-speech\nno-text", "utf-8")
    done = cli("transcribe", "c.wav", "b.wav", "-o", "out.jsonl", "--quiet")
    assert (done.status, done.err) == (
        0,
        "fangyan: 3 gaps got no text: 2 of speech (no-text, 2.0 s) and 1 of other loud sound "
        "(not-speech, 1.0 s). For their times, see `gaps` in out.jsonl.\n",
    )
    assert "such as -o results.jsonl" in cli("transcribe", "c.wav").err


def test_a_trailing_slash_makes_a_folder_of_a_name_with_a_dot(cli):
    assert cli("transcribe", "b.wav", "--format", "srt", "-o", "2027.01/").status == 0
    assert "要得" in read("2027.01/b.srt")


def test_a_submission_has_every_key_and_names_the_labels_out_of_reach(cli, fake):
    fake.dialects = tuple(label for label in CHALLENGE_LABELS if label not in ("kejia", "chaoshan"))
    done = cli("transcribe", "b.wav", "gone.wav", "--format", "challenge", "-o", "out")
    assert done.status == 1 and "never give these labels: chaoshan, kejia." in done.err
    assert rows("out/asr.jsonl") == [{"key": "b", "text": "要得"}, {"key": "gone", "text": ""}]
    assert rows("out/lid.jsonl") == [{"key": "b", "dialect": "anhui"}, {"key": "gone", "dialect": ""}]
    assert fake.options.challenge and not fake.options.words


def test_another_models_labels_are_left_alone(cli, fake):
    Path("out").mkdir()
    Path("out/lid.jsonl").write_text("theirs")
    fake.dialects = ("sichuan",)
    assert cli("transcribe", "b.wav", "--format", "challenge", "-o", "out").status == 2
    fake.dialects = ()
    done = cli("transcribe", "b.wav", "--format", "challenge", "-o", "out")
    assert done.status == 0 and "lid.jsonl is not written" in done.err
    assert read("out/lid.jsonl") == "theirs"


@pytest.mark.parametrize("output", ["out.txt", "out.srt", "out.vtt"])
def test_each_segment_is_on_disk_at_once_and_survives_an_interrupt(output, cli, fake):
    def interrupt():
        assert "你好" in read(output)
        raise KeyboardInterrupt

    fake.after_segment = interrupt
    done = cli("transcribe", "a.wav", "-o", output)
    assert (done.status, done.err) == (130, "")
    assert "你好\n" in read(output) and "再见" not in read(output)


def start_command(*arguments, **streams):
    script = (
        "import runpy, fangyan\n"
        f"fangyan.load = runpy.run_path({fake_recognizer.__file__!r})['FakeRecognizer']().load\n"
        "import fangyan.audio.decode as decode; decode.probe_duration = lambda path: 10.0\n"
        "from fangyan.cli.app import main; main()"
    )
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "PYTHONIOENCODING": "ascii"}
    return subprocess.Popen(
        [sys.executable, "-c", script, "transcribe", *arguments], env=environment, **streams
    )


def test_a_closed_pipe_ends_the_run_quietly():
    Path("long.wav").write_text("你好\n" * 50_000, "utf-8")
    with start_command("long.wav", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().decode() == "你好\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_on_a_terminal_the_bar_moves_within_a_file_and_spares_the_results():
    reader, terminal = pytest.importorskip("pty").openpty()
    screen = b""
    with (
        start_command("a.wav", "b.wav", stdout=terminal, stderr=terminal),
        os.fdopen(reader, "rb", 0) as pipe,
    ):
        os.close(terminal)
        with pytest.raises((OSError, EOFError)):  # How a terminal says that its last writer has gone.
            while chunk := pipe.read(4096):
                screen += chunk
            raise EOFError
    erase_line = "\x1b[2K"
    assert "35%" in screen.decode()  # 7 of 10 seconds, in the first of two files.
    assert f"{erase_line}a\t你好再见\r\n" in screen.decode()
