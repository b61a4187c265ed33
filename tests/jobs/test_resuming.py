"""Killed, interrupted and competing runs, around a fake recogniser."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fangyan.cli.identify import identify
from fangyan.cli.transcribe import transcribe
from fangyan.jobs.journal import Journal
from fangyan.output.sink import FileSink
from tests.output.fake_recognizer import contents, read, write

COMMAND = ("transcribe", "in", "--model", "model", "--hotwords", "hot.txt", "-o", "out.txt")
WHOLE = "a\t你好再见\nb\t要得\nc\t巴适\n"
JOURNAL = Path(".out.txt.resume")

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

pytestmark = pytest.mark.usefixtures("fake")


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def killed_at(step, command):
    """Whether the command lived to that step: a change to its journal, or a write, which is torn in half."""

    def work():
        steps, run, write_text = itertools.count(), Journal._run, FileSink.write

        def run_or_die(journal, statement, *values):
            if statement.split()[0] not in ("SELECT", "PRAGMA") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return run(journal, statement, *values)

        def write_or_die(sink, text):
            if text and next(steps) == step:
                os.write(sink._file.fileno(), text.encode()[: len(text.encode()) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            write_text(sink, text)

        Journal._run, FileSink.write = run_or_die, write_or_die
        command()

    status = in_child(work)
    assert status in (0, -signal.SIGKILL)
    return status != 0


@needs_fork
@pytest.mark.parametrize(
    ("function", "source", "format", "output"),
    [
        (transcribe, "in", "jsonl", "out/rows.jsonl"),
        (transcribe, "in", "text", "out/rows.txt"),
        (transcribe, "in", "vtt", "out"),
        (transcribe, "in", "challenge", "out"),
        (transcribe, "in/a.wav", "srt", "out/a.srt"),
        (transcribe, "in/a.wav", "text", "out/a.txt"),
        (identify, "in", "jsonl", "out/rows.jsonl"),
        (identify, "in", "challenge", "out"),
        (identify, "in/a.wav", "text", "out/a.txt"),
    ],
)
def test_a_kill_at_any_step_is_resumed_to_the_same_bytes(function, source, format, output, fake):
    def command():
        function([Path(source)], format=[format], output=[output])

    Path("in/c.wav").unlink()
    command()
    expected, keys = contents("out"), fake.heard
    assert not any(name.startswith(".") for name in expected)
    redone = []
    for step in itertools.count():
        shutil.rmtree("out")
        if not killed_at(step, command):
            break
        left, fake.heard = contents("out"), []
        if format == "challenge" and all(left.get(name) == data for name, data in expected.items()):
            break  # Its two files are whole, and are being released one after the other.
        command()
        assert contents("out") == expected
        if format == "jsonl":
            assert len(fake.heard) <= len(keys) - left.get("rows.jsonl", b"").count(b"\n")
        redone.append(fake.heard)
    # The later the kill, the less is left to do.
    assert [heard for heard, _ in itertools.groupby(redone)] == [keys[n:] for n in range(len(keys) + 1)]


@needs_fork
def test_a_kill_while_resuming_loses_nothing(fake):
    def command():
        transcribe([Path("in")], output=["out/rows.txt"])

    assert killed_at(15, command)  # Just after row b is kept, with its line unfinished.
    shutil.copytree("out", "left")
    for step in itertools.count():
        shutil.rmtree("out")
        shutil.copytree("left", "out")
        if not killed_at(step, command):
            break
        command()
        assert contents("out") == {"rows.txt": WHOLE.encode()}
    assert step > 10 and set(fake.heard) == {"c"}


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_an_interrupted_run_resumes_and_is_then_protected(flags, cli, fake, interrupt):
    interrupt(*COMMAND, *flags)
    os.utime("in/a.wav", (0, 0))
    write("in/a0.wav", "新的")
    write("model/run.log", "not part of the model")
    done = cli(*COMMAND, *flags, "--hub", "modelscope", "--quiet")
    assert (done.status, fake.heard) == (0, ["a0", "c"])
    assert "2 of 4 clips are already done" in done.err
    assert read("out.txt") == WHOLE.replace("b\t", "a0\t新的\nb\t") and not JOURNAL.exists()
    assert "out.txt exists" in cli(*COMMAND).err


def test_output_in_the_models_folder_is_not_part_of_the_model(cli, fake, interrupt):
    interrupt(*COMMAND[:-1], "model/out.txt")
    assert (cli(*COMMAND[:-1], "model/out.txt").status, fake.heard) == (0, ["c"])


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("model/weights.pt", ""),
        ("model/units.txt", ""),
        ("hot.txt", ""),
        (None, "--model dolphin-cn-base"),
        (None, "--beam 2"),
        (None, "--script traditional"),
        (None, "--dialect sichuan"),
        (None, "--channels split"),
        (None, "--precision bfloat16"),
        (None, "--format jsonl"),
    ],
)
def test_rows_from_another_model_or_other_options_are_never_used(file, flags, cli, fake, interrupt):
    interrupt(*COMMAND)
    before = read("out.txt")
    if file:
        write(file, "朝天门")
    refused = cli(*COMMAND, *flags.split())
    assert (refused.status, fake.heard, read("out.txt")) == (2, [], before)
    assert "unfinished run with other" in refused.err
    assert (cli(*COMMAND, *flags.split(), "--overwrite").status, fake.heard) == (0, ["a", "b", "c"])
    assert not JOURNAL.exists()


def test_changed_audio_is_noticed_by_its_content(cli, fake, interrupt):
    interrupt(*COMMAND)
    before, status = read("out.txt"), Path("in/a.wav").stat()
    write("in/a.wav", "早安\n晚安")
    os.utime("in/a.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    refused = cli(*COMMAND)
    assert (refused.status, read("out.txt")) == (2, before) and "audio of a has changed" in refused.err
    assert (cli(*COMMAND, "--overwrite").status, fake.heard) == (0, ["a", "c"])
    assert read("out.txt") == WHOLE.replace("你好再见", "早安晚安")


@pytest.mark.parametrize("flags", ["-o out/rows.jsonl", "-o out/rows.txt", "--format srt -o out"])
def test_a_clip_whose_key_has_changed_is_not_done_again(flags, cli, fake, interrupt):
    command = ("transcribe", "in", *flags.split())
    interrupt(*command)
    write("in/a.mp3", "同名")
    write("in/c.mp3", "也是")
    assert (cli(*command).status, fake.heard) == (0, ["a.mp3", "c.mp3", "c.wav"])
    resumed = contents("out")
    shutil.rmtree("out")
    assert cli(*command).status == 0 and resumed == contents("out")


def test_several_outputs_are_resumed_together(cli, fake, interrupt):
    command = ("transcribe", "in", "-o", "out/rows.jsonl", "-o", "out/", "--format", "vtt", "-o", "out.txt")
    interrupt(*command)
    assert (cli(*command).status, fake.heard, read("out.txt")) == (0, ["c"], WHOLE)
    assert set(contents("out")) == {"rows.jsonl", "a.vtt", "b.vtt", "c.vtt"}


def test_the_partial_subtitles_of_a_damaged_recording_outlast_it(cli):
    command = ("transcribe", "in", "--format", "srt", "-o", "subs")
    write("in/b.wav", "要得\ndamage")
    assert cli(*command).status == 1
    Path("in/b.wav").unlink()
    assert cli(*command).status == 0 and set(contents("subs")) == {"a.srt", "b.srt", "c.srt"}


def test_recordings_are_known_under_another_path(cli, fake, interrupt):
    interrupt("transcribe", "in", "-o", "out.jsonl")
    folder = Path("in").resolve()
    assert (cli("transcribe", folder, "-o", "out.jsonl").status, fake.heard) == (0, ["c"])
    assert read("out.jsonl") == cli("transcribe", folder, "--format", "jsonl").out


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_others_cannot_read_the_journal(cli, fake):
    modes = set()
    fake.after_segment = lambda: modes.update(
        (path.name, path.stat().st_mode & 0o777) for path in Path().glob(f"{JOURNAL}*")
    )
    assert cli(*COMMAND).status == 0
    assert modes == {(JOURNAL.name, 0o600), (f"{JOURNAL}-wal", 0o600)}


def test_a_finished_row_is_not_dropped_with_its_input(cli, interrupt):
    interrupt(*COMMAND)
    Path("in/b.wav").unlink()
    assert "clip b is no longer among the inputs" in cli(*COMMAND).err
    assert "要得" in read("out.txt")


@pytest.mark.parametrize("edit", [lambda text: "mine", lambda text: text + "mine", str.upper])
def test_output_that_was_edited_or_replaced_is_left_alone(edit, cli, interrupt):
    interrupt(*COMMAND)
    write("out.txt", edited := edit(read("out.txt")))
    refused = cli(*COMMAND)
    assert (refused.status, read("out.txt")) == (2, edited) and "--overwrite" in refused.err


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: os.truncate(path, 4)])
def test_lost_output_is_restored(lose, cli, fake, interrupt):
    interrupt(*COMMAND)
    lose(Path("out.txt"))
    assert (cli(*COMMAND).status, fake.heard, read("out.txt")) == (0, ["c"], WHOLE)


def test_only_failed_clips_are_tried_again(cli, fake):
    command = ("transcribe", "in/a.wav", "b.wav", "in/c.wav", "-o", "out.txt")
    assert "try only those again" in cli(*command).err
    write("b.wav", "要得")
    assert (cli(*command).status, fake.heard[3:], read("out.txt")) == (0, ["b"], WHOLE)
    assert not JOURNAL.exists()


def test_other_subtitles_in_a_folder_neither_suffer_nor_harm(cli, fake, interrupt):
    flags = ("--format", "srt", "-o", "subs")
    interrupt("transcribe", "in", *flags)
    write("d.wav", "别的")
    assert cli("transcribe", "d.wav", *flags).status == 0
    assert (cli("transcribe", "in", *flags).status, fake.heard) == (0, ["d", "c"])
    assert set(contents("subs")) == {"a.srt", "b.srt", "c.srt", "d.srt"}


def test_a_file_that_appears_during_the_run_is_not_replaced(cli, fake):
    fake.after_segment = lambda: write("subs/c.srt", "mine")
    done = cli("transcribe", "in", "--format", "srt", "-o", "subs")
    assert (done.status, read("subs/c.srt")) == (1, "mine") and "has appeared" in done.err


@needs_fork
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"output": ["out.txt"]}, "transcribe in -o out.txt"),
        ({"output": ["out.txt"]}, "transcribe in -o link.txt --overwrite"),
        ({"output": ["out"], "format": ["challenge"]}, "identify in --format challenge -o out --overwrite"),
    ],
)
def test_a_second_run_on_the_same_output_is_refused(first, second, cli, fake):
    Path("link.txt").symlink_to("out.txt")
    processes = multiprocessing.get_context("fork")
    begun, go_on = processes.Event(), processes.Event()
    fake.after_segment = lambda: (begun.set(), go_on.wait(60))
    child = processes.Process(target=transcribe, args=([Path("in")],), kwargs=first)
    child.start()
    assert begun.wait(60)
    refused = cli(*second.split())
    go_on.set()
    child.join()
    assert (refused.status, fake.loads, child.exitcode) == (2, [], 0)
    assert "Another run is writing" in refused.err
    assert read("out.txt" if "format" not in first else "out/lid.jsonl").count("\n") == 3


def test_a_journal_that_cannot_be_read_is_named(cli, interrupt):
    interrupt(*COMMAND)
    with closing(sqlite3.connect(JOURNAL)) as database:
        database.execute("PRAGMA user_version = 3")
    assert ".out.txt.resume is in format 3" in cli(*COMMAND).err
    JOURNAL.write_bytes(b"something else" * 100)
    assert ".out.txt.resume is damaged" in cli(*COMMAND).err
    assert read("out.txt") == WHOLE


def test_a_device_is_written_without_a_journal(cli, fake):
    assert (cli("transcribe", "in", "-o", os.devnull).status, len(fake.heard)) == (0, 3)
