"""--overwrite and --skip-existing, over output that holds results, around a fake recogniser."""

import hashlib
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from tests.output.fake_recognizer import contents, read, write

pytestmark = pytest.mark.usefixtures("fake")

every_output = pytest.mark.parametrize(
    "command",
    [
        "transcribe {} -o out/rows.jsonl",
        "transcribe {} -o out/rows.txt",
        "transcribe {} -o out --format srt",
        "transcribe {} -o out --format challenge",
        "transcribe {} -o out/rows.txt -o out/ --format vtt",
        "identify {} -o out/rows.jsonl",
        "identify {} -o out/rows.txt",
    ],
)


def visible():
    return {name: data for name, data in contents("out").items() if not name.startswith(".")}


def lines():
    return {name: sorted(data.splitlines()) for name, data in contents("out").items()}


def rehashed(data):
    """With the hash that recording b has once it is changed."""
    return data.replace(*(hashlib.sha256(each.encode()).hexdigest().encode() for each in ("要得", "改了")))


def fresh(cli, command):
    """What the command writes with no earlier output."""
    shutil.rmtree("out")
    assert cli(*command).status == 0
    return lines()


@every_output
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: write(path, "半句\ndamage")])
def test_failures_never_replace_results(command, harm, cli):
    write("list.scp", "a in/a.wav\nb in/b.wav\nc in/c.wav\n")
    command = command.format("list.scp").split()
    assert cli(*command).status == 0
    before = visible()
    harm(Path("in/a.wav"))
    write("in/b.wav", "改了")
    after = {name: rehashed(data.replace("要得".encode(), "改了".encode())) for name, data in before.items()}
    for _ in range(2):
        done = cli(*command, "--overwrite")
        assert (done.status, visible()) == (1, after) and "earlier results" in done.err
    shutil.rmtree("in")
    write("in/other.wav", "")
    assert (cli(*command, "--overwrite", "--model", "model").status, visible()) == (1, after)


@pytest.mark.parametrize("output", ["a.txt", "a.srt", "a.jsonl"])
def test_a_lone_recordings_result_is_not_replaced_by_part_of_one(output, cli):
    cli("transcribe", "in/a.wav", "-o", output)
    before = read(output)
    write("in/a.wav", "你好\ndamage")
    assert (cli("transcribe", "in/a.wav", "-o", output, "--overwrite").status, read(output)) == (1, before)


def test_the_results_of_an_unfinished_run_outlast_their_audio(cli):
    command = ("transcribe", "in/a.wav", "gone.wav", "--model", "model", "-o", "out.txt")
    cli(*command)
    Path("in/a.wav").unlink()
    assert (cli(*command, "--overwrite").status, read("out.txt")) == (1, "a\t你好再见\ngone\t\n")


def test_an_interrupted_overwrite_leaves_the_old_rows_and_is_resumed(cli, fake, interrupt):
    write("out.txt", old := "a\t旧\nb\t旧\nc\t旧\nz\t旧\n")
    interrupt("transcribe", "in", "-o", "out.txt", "--overwrite")
    assert read("out.txt") == old
    assert (cli("transcribe", "in", "-o", "out.txt", "--overwrite").status, fake.heard) == (0, ["c"])
    assert read("out.txt") == "a\t你好再见\nb\t要得\nc\t巴适\n" and not [*Path().glob(".*")]


@every_output
def test_skipping_does_only_new_recordings_and_keeps_corrections(command, cli, fake):
    command = command.format("in").split()
    cli(*command)
    for name, data in visible().items():
        Path("out", name).write_bytes(data.replace("要得".encode(), "改了".encode()))
    write("in/a0.wav", "新的")
    assert "Pass --skip-existing" in cli(*command).err
    fake.heard = []
    done = cli(*command, "--skip-existing")
    assert (done.status, fake.heard) == (0, ["a0"]) and "Skipping 3 of 4" in done.err
    skipped = {name: [*map(rehashed, rows)] for name, rows in lines().items()}
    write("in/b.wav", "改了")
    assert skipped == fresh(cli, command)


@every_output
@pytest.mark.parametrize("earlier", ["fails", "fails while skipping", "is interrupted"])
def test_skipping_does_again_what_was_left_partial(command, earlier, cli, fake, interrupt):
    command = command.format("in").split()
    if earlier == "fails while skipping":
        Path("in/c.wav").unlink()
        cli(*command)
    write("in/c.wav", "巴适\ndamage")
    if earlier == "is interrupted":
        interrupt(*command)
    else:
        assert cli(*command, *["--skip-existing"] * ("skipping" in earlier)).status == 1
    fake.heard = []
    assert cli(*command, "--skip-existing").status == 1
    write("in/c.wav", "巴适\n得很")
    assert (cli(*command, "--skip-existing").status, fake.heard) == (0, ["c", "c"])
    assert lines() == fresh(cli, command)


def test_subtitles_beside_their_recordings_are_skipped(cli, fake):
    command = ("transcribe", "in", "--format", "srt", "-o", "in", "--skip-existing")
    cli(*command)
    write("in/d.wav", "新的")
    assert (cli(*command).status, fake.heard) == (0, ["a", "b", "c", "d"])


def test_with_nothing_new_no_model_is_loaded(cli, fake):
    command = ("transcribe", "in", "-o", "out/rows.jsonl", "--skip-existing")
    cli(*command)
    before = contents("out")
    assert (cli(*command).status, len(fake.loads), contents("out")) == (0, 1, before)


def test_a_new_format_is_added_without_touching_the_others(cli):
    write("out/a.srt", "mine")
    assert cli("transcribe", "in/a.wav", "-o", "out/a.srt", "-o", "out/a.txt", "--skip-existing").status == 0
    assert contents("out") == {"a.srt": b"mine", "a.txt": "你好\n再见\n".encode()}


def test_rows_saved_by_an_editor_or_for_other_recordings_stay(cli, fake):
    Path("out.txt").write_bytes('\ufeff"a"\t改了\r\n\r\nold\t旧的\rb\t要得'.encode())
    assert (cli("transcribe", "in", "-o", "out.txt", "--skip-existing").status, fake.heard) == (0, ["c"])
    write("d.wav", "单独")
    assert cli("transcribe", "d.wav", "-o", "out.txt", "--skip-existing").status == 0
    assert read("out.txt") == '"a"\t改了\n\nold\t旧的\nb\t要得\nc\t巴适\nd\t单独\n'


def test_a_correction_made_during_the_run_stays(cli, fake):
    write("out.txt", "a\t你好\n")
    fake.after_segment = lambda: write("out.txt", "a\t改了\n")
    assert cli("transcribe", "in", "-o", "out.txt", "--skip-existing").status == 0
    assert read("out.txt") == "a\t改了\nb\t要得\nc\t巴适\n"


@pytest.mark.parametrize("output", ["out.jsonl", "out.txt"])
def test_a_line_torn_by_a_kill_is_written_again(output, cli):
    write("in/c.wav", "巴适\ndamage")
    cli("transcribe", "in", "-o", output)
    Path(output).write_bytes(Path(output).read_bytes()[:-3])
    write("in/c.wav", "巴适")
    assert cli("transcribe", "in", "-o", output, "--skip-existing").status == 0
    assert read(output) == cli("transcribe", "in", "--format", "jsonl" if "json" in output else "text").out


@pytest.mark.parametrize(
    ("output", "data"),
    [
        ("out.txt", b"notes\n"),
        ("out.txt", "a\t你好\n".encode("utf-16")),
        ("out.txt", "a\t你好\n".encode("gb18030")),
        ("out.jsonl", b'{"key": "a", "text": "a reference"}\n'),
        ("out.jsonl", b"[1]\n"),
    ],
)
def test_nothing_is_added_to_a_file_of_another_kind(output, data, cli, fake):
    Path(output).write_bytes(data)
    done = cli("transcribe", "in", "-o", output, "--skip-existing")
    assert (done.status, fake.loads, Path(output).read_bytes()) == (2, [], data) and "line 1" in done.err


def test_jsonl_knows_its_recordings_whatever_their_keys(cli, fake):
    flags = ("-o", "out.jsonl", "--skip-existing")
    cli("transcribe", "in", *flags)
    write("in/more/a.wav", "同名")
    assert (cli("transcribe", "in", *flags).status, fake.heard[3:]) == (0, ["more/a"])
    write("in/a.mp3", "又是")
    assert (cli("transcribe", "in", *flags).status, fake.heard[4:]) == (0, ["a.mp3"])
    write("other/a.wav", "别的")
    assert "another recording" in cli("transcribe", "other", *flags).err
    Path("in").rename("moved")
    assert (cli("transcribe", "moved/b.wav", *flags).status, fake.heard[5:]) == (0, [])
    assert len([*map(json.loads, read("out.jsonl").splitlines())]) == 5


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/fd")
@pytest.mark.parametrize("command", ["transcribe in --format jsonl", "data convert in"])
@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_a_redirected_descriptor_is_written_where_it_stands(command, flags, cli):
    with Path("rows").open("wb", buffering=0) as file:
        Path("stdout").symlink_to(f"/dev/fd/{file.fileno()}")
        file.write(b"before\n")
        assert cli(*command.split(), "-o", "stdout", *flags).status == 0
        file.write(b"after\n")
    assert read("rows") == f"before\n{cli(*command.split(), '-o', '-').out}after\n"


@pytest.mark.parametrize(
    ("name", "cause"), [("in/tue/a.wav", "another recording"), ("in/a.wav", "has changed")]
)
def test_jsonl_never_skips_other_audio_under_an_old_key(name, cause, cli, fake):
    command = ("transcribe", "in", "-o", "out.jsonl", "--skip-existing")
    cli(*command)
    before = read("out.jsonl")
    Path("in/a.wav").unlink()
    write(name, "您好\n再见")
    done = cli(*command)
    assert (done.status, read("out.jsonl")) == (2, before) and cause in done.err
    write("out.jsonl", before.replace('"key": "a"', '"key": "monday"'))
    assert (cli(*command).status, fake.heard[3:]) == (0, ["a"])
    assert (cli(*command).status, fake.heard[4:]) == (0, [])


def test_jsonl_knows_a_recording_whose_key_shrank_to_that_of_another(cli, fake):
    command = ("transcribe", "in", "-o", "out.jsonl", "--skip-existing")
    cli(*command)
    write("in/tue/a.wav", "同名")
    cli(*command)
    Path("in/a.wav").unlink()
    assert (cli(*command).status, fake.heard[3:]) == (0, ["tue/a"])


def test_jsonl_never_skips_another_span_under_an_old_key(cli):
    for end, status in ((2, 0), (2, 0), (6, 2)):
        write("list.csv", f"key,audio,start,end\nx,in/a.wav,0,{end}\n")
        assert cli("transcribe", "list.csv", "-o", "out.jsonl", "--skip-existing").status == status


@every_output
def test_without_a_hash_a_newer_recording_is_mentioned(command, cli):
    command = [*command.format("in").split(), "--skip-existing"]
    cli(*command)
    for name, data in visible().items():
        Path("out", name).write_bytes(data.replace(b"audio_sha256", b"other"))
    assert "changed" not in cli(*command).err
    os.utime("in/b.wav", (time.time() + 60,) * 2)
    done = cli(*command)
    assert done.status == 0 and f"new or changed since, such as {Path('in/b.wav')}" in done.err


@pytest.mark.parametrize("output", ["out.jsonl", "out.txt"])
def test_a_failure_does_not_replace_a_result_whose_key_has_changed(output, cli):
    write("in/d1/1.wav", "早先")
    cli("transcribe", "in", "-o", output)
    write("in/d2/1.wav", "同名")
    write("in/d1/1.wav", "damage")
    for _ in range(2):
        done = cli("transcribe", "in", "-o", output, "--overwrite")
        assert done.status == 1 and "earlier results" in done.err
        if output == "out.jsonl":
            rows = {row["key"]: row["text"] for row in map(json.loads, read(output).splitlines())}
            assert rows == {"a": "你好再见", "b": "要得", "c": "巴适", "d1/1": "早先", "d2/1": "同名"}
        else:
            assert read(output).endswith("d1/1\t\nd2/1\t同名\n1\t早先\n")
