"""A journal in format 1 is resumed. The test builds one from that format's own description."""

import hashlib
import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from fangyan.models.download import resolve
from tests.output.fake_recognizer import contents, read, write

MODEL = "dolphin-cn-small"
COMMAND = ("transcribe", "in", "--model", MODEL, "--precision", "float32", "-o", "out/rows.jsonl")
SCHEMA = """
CREATE TABLE results (mark TEXT PRIMARY KEY, job TEXT, audio TEXT, transcript BLOB);
CREATE TABLE files (name BLOB PRIMARY KEY, job TEXT);
CREATE TABLE writes (name BLOB, data BLOB);
CREATE INDEX writes_by_name ON writes (name);
PRAGMA user_version = 1;
"""
OPTIONS = {
    "dialect": None,
    "script": "simplified",
    "channels": "mix",
    "search": None,
    "beam": None,
    "words": True,
    "full_window": False,
    "detect_speech": True,
    "challenge": False,
    "hotwords": None,
    "hotword_methods": [],
}
ROW = (
    '{"key": "a", "audio": "in/a.wav", "model": "fake", "duration": 9.0, "text": "早先", "dialect": null, '
    '"dialect_probabilities": null, "segments": [{"start": 0.0, "end": 1.0, "channel": null, "text": "早先", '
    '"dialect": null, "region": null, "confidence": null, "words": [{"text": "早先", "start": 0.0, '
    '"end": 1.0, "confidence": 0.5}]}], "error": null}'
)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def digest(*values):
    return sha256(json.dumps(values, sort_keys=True).encode())


@pytest.fixture(autouse=True)
def killed_after_the_first_clip(fake, monkeypatch):
    names = {*resolve(MODEL).files, "global_cmvn"}
    for name in names:
        write(f"model/{name}", name)
    monkeypatch.setattr("fangyan.jobs.spec.cached_folder", lambda entry: Path("model"))
    models = [[MODEL, {name: sha256(name.encode()) for name in names}]]
    fingerprint = digest("0.1.0", models, [], OPTIONS, [False, 0, "cpu", "float32"])
    job = digest(fingerprint, "jsonl", [str(Path("in").resolve())])
    mark, audio = digest(fingerprint, "a", None, None, None), sha256(Path("in/a.wav").read_bytes())
    Path("out").mkdir()
    Path("out/rows.jsonl").write_bytes(f"{ROW}\n".encode())
    with closing(sqlite3.connect("out/.rows.jsonl.resume", isolation_level=None)) as database:
        database.executescript(SCHEMA)
        result = (mark, job, audio, zlib.compress(ROW.encode()))
        database.execute("INSERT INTO results VALUES (?, ?, ?, ?)", result)
        database.execute("INSERT INTO files VALUES (?, ?)", (b"rows.jsonl", job))
        database.execute("INSERT INTO writes VALUES (?, ?)", (b"rows.jsonl", f"{ROW}\n".encode()))


def texts():
    return [json.loads(line)["text"] for line in read("out/rows.jsonl").splitlines()]


@pytest.mark.parametrize("flags", [(), ("--overwrite",), ("--skip-existing",)])
def test_its_finished_rows_are_kept(flags, cli, fake, interrupt):
    interrupt(*COMMAND, *flags)
    assert (cli(*COMMAND, *flags).status, fake.heard, texts()) == (0, ["c"], ["早先", "要得", "巴适"])
    assert set(contents("out")) == {"rows.jsonl"}


def test_its_rows_follow_a_change_of_key(cli):
    write("in/a.mp3", "同名")
    assert (cli(*COMMAND).status, texts()) == (0, ["同名", "早先", "要得", "巴适"])


def test_its_rows_do_not_serve_an_option_that_it_never_had(cli):
    done = cli(*COMMAND, "--language", "en")
    assert (done.status, texts()) == (2, ["早先"]) and "unfinished run with other" in done.err
