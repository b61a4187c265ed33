import csv
import json
import os
from dataclasses import replace

import pytest

from fangyan.corpus.manifest import read_manifest
from tests.media import example_speech, write_tracks

ROWS = [
    {
        "key": "a",
        "audio": "wav/a b.wav",
        "text": '=1+1, "你好"',
        "dialect": "四川",
        "speaker": "s",
        "duration": 2.5,
    },
    {"key": "b", "audio": "wav/b.wav", "text": "'@好"},
]


def comparable(clips):
    return [replace(clip, audio=clip.audio.resolve(), extra={}) for clip in clips]


@pytest.mark.parametrize("layout", ["jsonl", "csv", "tsv", "kaldi", "swift", "wenet"])
def test_conversion_round_trips_from_another_folder(cli, write, tmp_path, layout):
    spans = {} if layout == "swift" else {"start": 1.5, "end": 4.0}
    source = write("corpus/m.jsonl", [ROWS[0] | spans, ROWS[1]])
    output = tmp_path / "far/away/out"
    assert cli("data", "convert", source, "--format", layout, "-o", output).status == 0
    assert comparable(read_manifest(output)) == comparable(read_manifest(source))
    assert output.is_dir() or "as_written" not in output.read_text("utf-8")


def test_spreadsheet_cells_are_never_formulas(cli, write, tmp_path):
    cli("data", "convert", write("m.jsonl", [ROWS[0] | {"@note": "-2+3"}]), "-o", tmp_path / "m.csv")
    header, row = csv.reader((tmp_path / "m.csv").read_text("utf-8-sig").splitlines())
    assert not [cell for cell in header + row if cell.startswith(tuple("=+-@"))]
    assert read_manifest(tmp_path / "m.csv")[0].extra == {"@note": "-2+3"}


def test_layout_without_spans_refuses_them(cli, write, tmp_path):
    source = write("m.jsonl", [ROWS[1] | {"end": 1}])
    result = cli("data", "convert", source, "--format", "swift", "-o", tmp_path / "out.jsonl")
    assert (result.status, "part of a recording" in result.err) == (1, True)


def test_inputs_are_never_replaced_and_outputs_only_on_request(cli, write, tmp_path):
    source, audio, stale = write("m.jsonl", ROWS), write("wav/b.wav"), write("kaldi/segments", "x r 0 1")
    for target in (source, audio):
        assert cli("data", "convert", source, "--format", "csv", "-o", target, "--overwrite").status == 2
    to_kaldi = ("--format", "kaldi", "-o", stale.parent)
    assert cli("data", "convert", source, *to_kaldi).status == 2
    assert cli("data", "convert", source, *to_kaldi, "--overwrite").status == 0
    assert not stale.exists()
    assert cli("data", "convert", stale.parent, *to_kaldi, "--overwrite").status == 2


def test_split_writes_sets_that_pass_the_check(cli, write, noise, tmp_path):
    rows = [
        {"audio": noise(f"{n}.wav", 0.1, n).name, "speaker": n // 2, "dialect": "wuyu"} for n in range(20)
    ]
    source, output = write("m.jsonl", rows), tmp_path / "sets"
    assert cli("data", "split", source, "-o", output).status == 0
    result = cli("data", "check", *sorted(output.iterdir()), "--json")
    counts = [row["clips"] for row in json.loads(result.out)["dialects"]]
    assert (result.status, len(counts), sum(counts)) == (0, 3, 20)
    assert cli("data", "split", source, "-o", output, "--dev", 0, "--overwrite").status == 0
    assert sorted(path.name for path in output.iterdir()) == ["test.jsonl", "train.jsonl"]


def test_splitting_again_keeps_the_sets_unless_told_not_to(cli, write, tmp_path):
    def split(count, output, *options):
        source = write("m.jsonl", [{"audio": f"{n}.wav", "speaker": f"s{n // 2}"} for n in range(count)])
        assert cli("data", "split", source, "-o", tmp_path / output, *options).status == 0
        return {clip.key: file.stem for file in (tmp_path / output).iterdir() for clip in read_manifest(file)}

    first = split(20, "sets", "--seed", 7).items()
    assert first <= split(60, "other", "--keep", tmp_path / "sets").items()
    assert first <= split(60, "sets", "--overwrite").items()
    assert not first <= split(60, "sets", "--overwrite", "--afresh").items()
    for name, content in (("speakers.txt", "\ufeffs3\r\n\r\n"), ("test.csv", "key\n6\n7\n")):
        sets = split(20, f"by-{name}", "--held-out", write(name, content))
        assert [key for key, home in sets.items() if home == "test"] == ["6", "7"]


def test_conversion_prints_for_a_dash(cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("data", "convert", write("m.jsonl", ROWS[1:]), "-o", "-")
    assert json.loads(result.out) == ROWS[1] | {"audio": str(tmp_path.resolve() / "wav/b.wav")}
    assert cli("data", "convert", "m.jsonl", "-o", "-", "--format", "kaldi").status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["m.jsonl"]


@pytest.mark.skipif(os.name != "posix", reason="DialectResult pipes and file modes are POSIX's.")
def test_conversion_writes_through_pipes_and_links_and_keeps_a_mode(cli, write, tmp_path):
    source, private = write("m.jsonl", ROWS), write("far/private.jsonl")
    link, pipe = tmp_path / "link.jsonl", tmp_path / "pipe"
    private.chmod(0o600)
    link.symlink_to(private)
    assert cli("data", "convert", source, "-o", link, "--overwrite").status == 0
    assert (link.is_symlink(), private.stat().st_mode & 0o777) == (True, 0o600)
    assert (
        comparable(read_manifest(private))
        == comparable(read_manifest(link))
        == comparable(read_manifest(source))
    )
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert cli("data", "convert", source, "-o", pipe).status == 0
        assert (pipe.is_fifo(), reader.read()) == (True, private.read_bytes())


def test_check_finds_each_kind_of_problem(cli, write, noise):
    original = noise("a.wav", 9)
    noise("cut.wav", 2)
    noise("b.wav", 1, seed=1)
    write("copy.wav", original.read_bytes())
    write("broken.wav", "not audio")
    train = [{"key": "a", "audio": "a.wav", "end": 2, "text": "你好", "speaker": "s", "dialect": "[/x]\x1b"}]
    test = [
        {"audio": "copy.wav", "text": "好"},
        {"audio": "cut.wav", "duration": 7},
        {"audio": "b.wav", "text": "好" * 40, "speaker": "s"},
        {"audio": "broken.wav"},
        {"audio": "gone.wav"},
        {"key": "later", "audio": "a.wav", "start": 2, "end": 3},
    ]
    sets = write("train.jsonl", train), write("test.jsonl", test)
    report = json.loads(cli("data", "check", *sets, "--json").out)
    assert report["dialects"][0]["hours"] == pytest.approx(2 / 3600)
    assert {(problem["kind"], problem["subject"]) for problem in report["problems"]} == {
        ("implausible text length", "copy"),
        ("implausible text length", "b"),
        ("wrong duration", "cut"),
        ("unreadable audio", "broken"),
        ("unreadable audio", "gone"),
        ("shared speaker", "s"),
        ("shared audio", "copy"),
        ("shared audio", "cut"),
    }
    result = cli("data", "check", *sets)
    assert (result.status, "[/x]\\x1b" in result.out, "shared audio: 2" in result.out) == (1, True, True)


def test_check_counts_phonetic_text_by_the_word(cli, write, example):
    rows = [{"audio": str(example), "end": 1, "text": "ŋa21 tɕʰi55 ȵi33 zɿ13 ɦɔ31"}]
    assert cli("data", "check", write("ipa.jsonl", rows)).status == 0


def test_check_has_the_options_that_it_advises(cli, write, tmp_path):
    speech = example_speech()
    raw = write("raw/a.pcm", (speech * 32767).astype("<i2").tobytes()).parent
    assert "--rate" in cli("data", "check", raw).out
    assert cli("data", "check", raw, "--rate", 16000).status == 0
    video = write_tracks(write("video/a.mkv"), [("chi", speech), ("eng", speech * 0)]).parent
    assert cli("data", "check", video, "--track", "all").status == 0
    assert "silent audio" in cli("data", "check", video, "--track", 1).out
