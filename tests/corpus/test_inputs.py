import ntpath
import os

import pytest

from fangyan.corpus.clip import Clip
from fangyan.corpus.inputs import collect_clips
from fangyan.corpus.manifest import read_manifest
from fangyan.errors import DataError


def test_mixed_inputs_keep_their_order_and_missing_audio(write, tmp_path):
    inputs = [write("z.odd"), write("m.jsonl", [{"audio": "gone.wav"}]), str(tmp_path / "lost.mp3")]
    assert [clip.key for clip in collect_clips(inputs)] == ["z", "gone", "lost"]


def test_folder_gives_unique_keys_and_no_labels(write, tmp_path):
    for name in ("shanxi/1.wav", "b/1.wav", "b/1.mp4", "b/2.WAV", "b/notes.txt", ".git/3.wav", "b/.4.wav"):
        write(name)
    if os.name == "posix":  # Windows lets few users make links.
        (tmp_path / "b/loop").symlink_to(tmp_path)
    clips = collect_clips([tmp_path])
    assert [clip.key for clip in clips] == ["b/1.mp4", "b/1.wav", "2", "shanxi/1"]
    assert {clip.dialect for clip in clips} == {None}


def test_folder_keys_match_those_of_its_labels(write, tmp_path):
    for name in ("wuyu/1.wav", "wuhan/1.wav", "wuhan/2.wav"):
        write(name)
    assert [clip.key for clip in collect_clips([tmp_path])] == [clip.key for clip in read_manifest(tmp_path)]


def test_named_files_get_unique_keys_and_are_read_once(write):
    first, second = write("a/x.wav"), write("b/x.wav")
    assert collect_clips([first, second, first.parent]) == [Clip("a/x", first), Clip("b/x", second)]
    clips = collect_clips([first, write("m.jsonl", [{"audio": "x.wav"}])])
    assert [clip.key for clip in clips] == ["x.wav", "x"]


def test_inputs_may_share_no_root(write, monkeypatch):
    monkeypatch.setattr(os.path, "commonpath", lambda paths: ntpath.commonpath(["C:/a", "D:/b"]))
    first, second, third = collect_clips([write("a/x.wav"), write("b/x.wav"), write("b/y.wav")])
    assert (first.key[-4:], second.key[-4:], third.key) == ("/a/x", "/b/x", "y")


def test_folder_with_a_list_is_read_by_it(write, tmp_path, caplog):
    listed, _ = write("wav/1.wav"), write("wav/2.wav")
    write("wav.scp", "eval_1 wav/1.wav")
    assert collect_clips([tmp_path]) == [Clip("eval_1", listed)]
    assert "leave out 1" in caplog.text


def test_errors(write, tmp_path):
    manifest = write("m.jsonl", [{"audio": "a.wav"}])
    for inputs, message in (
        ([tmp_path], "no audio or video"),
        ([tmp_path / "gone.jsonl"], "does not exist"),
        ([manifest, manifest], "'a' is also in"),
    ):
        with pytest.raises(DataError, match=message):
            collect_clips(inputs)


def test_a_folder_gives_rare_and_unnamed_recordings_and_counts_the_rest(tmp_path, caplog):
    wav = b"RIFF\0\0\0\0WAVEfmt "
    taken = {"a.wav": b"", "b.silk": b"", "c.pcm": b"", "d.mpga": b"", "e.M4R": b"", "f": wav, "g.01.02": wav}
    counted = {"a.pcm": bytes(9), "h.xyz": bytes(9), "i": bytes(9), "j.wav.bak": wav}
    unmentioned = {"a.txt": b"", "cover.jpg": bytes(9), "README": b"Recorded in May.\n"}
    for name, data in (taken | counted | unmentioned).items():
        (tmp_path / name).write_bytes(data)
    assert [clip.audio.name for clip in collect_clips([tmp_path])] == list(taken)
    assert "Passed over 4 of the files" in caplog.text
    assert "1 .xyz" in caplog.text


def test_a_tidy_folder_needs_no_mention(write, tmp_path, caplog):
    write("a.wav"), write("a.lab"), write("utt2spk", "a one")
    assert len(collect_clips([tmp_path])) == 1
    assert not caplog.text
