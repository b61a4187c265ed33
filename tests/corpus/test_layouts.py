from contextlib import nullcontext

import pytest

from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest
from fangyan.errors import DataError
from fangyan.output.transcript import Transcript
from fangyan.results import Segment
from tests.media import example_speech, write_tracks


def test_audio_folder(write, tmp_path):
    audio = write("data/1.wav")
    write("metadata.csv", "file_name,transcription\ndata/1.wav,好\n")
    assert read_manifest(tmp_path) == [Clip("1", audio, "好")]


def test_audio_folder_whose_sets_number_their_files_alike(write, tmp_path):
    for name in ("test", "train"):
        write(f"data/{name}/1.wav")
        write(f"data/{name}/metadata.jsonl", [{"file_name": "1.wav", "text": name}])
    clips = read_manifest(tmp_path)
    assert [(clip.key, clip.text, clip.audio.parent.name, clip.dialect) for clip in clips] == [
        ("data/test/1", "test", "test", None),
        ("data/train/1", "train", "train", None),
    ]


def test_a_list_that_a_folder_is_not_read_by_is_named(write, tmp_path, caplog):
    write("1.wav")
    write("metadata.csv", "recorder,date\nZoom,2020\n")
    assert [clip.text for clip in read_manifest(tmp_path)] == [None]
    assert "metadata.csv" in caplog.text


def test_common_voice(write, tmp_path):
    audio = write("clips/cv_1.mp3")
    path = write("train.tsv", "client_id\tpath\tsentence\taccents\ns1\tcv_1.mp3\t好\t\n")
    assert read_manifest(path) == read_manifest(tmp_path) == [Clip("cv_1", audio, "好", speaker="s1")]


def test_texts_beside_recordings(cli, write, tmp_path):
    for name in ("1.wav", "2.wav", "3.wav", "4.wav"):
        write(name)
    for name, text in {
        "1.txt": "\ufeff一\r\n二\r\n",
        "1.lab": "一 二",
        "2.LAB": "三",
        "3.wav.txt": "四",
    }.items():
        write(name, text)
    assert [clip.text for clip in read_manifest(tmp_path)] == ["一 二", "三", "四", None]
    assert (
        cli("data", "convert", tmp_path, "--to", "csv", "-o", tmp_path / "1.txt", "--overwrite").status == 2
    )
    write("1.lab", "yi1 er4")
    with pytest.raises(DataError, match=r"differ.*--tier"):
        read_manifest(tmp_path)
    assert read_manifest(tmp_path, tier="lab")[0].text == "yi1 er4"
    write("1.lab", "0 2500000 sil\n2500000 4000000 i\n")
    with pytest.raises(DataError, match="timed labels"):
        read_manifest(tmp_path)


@pytest.mark.parametrize(
    "labels",
    [
        "0.0\t1.5\t你好\n1.5\t2.0\t\n",
        "0,0\t1,5\t你好\n",
        "访谈\n第一天\n0.0\t1.5\t你好\n",
        "0.0\t1.5\t1\n\\\t100.0\t900.0\n",
        "访谈\n0 1,5 你好\n",
        "0:01.5 0:03 你好\n0:03 0:04\n",
    ],
)
def test_timed_labels_are_never_a_transcript(write, tmp_path, labels):
    write("a.wav")
    write("a.txt", labels)
    with pytest.raises(DataError, match="timed labels"):
        read_manifest(tmp_path)


@pytest.mark.parametrize("text", ["1 2 3 4", "12 34", "3.5 块钱", "1, 2, 走", ""])
def test_a_transcript_may_begin_with_numbers(write, tmp_path, text):
    write("a.wav")
    write("a.txt", text)
    assert read_manifest(tmp_path)[0].text == text


def test_lhotse_recordings_with_supervisions(write, tmp_path):
    audio = write("a.wav")
    source = {"type": "file", "channels": [0, 1], "source": "a.wav"}
    recording = {"id": "r", "sources": [source], "sampling_rate": 16000, "duration": 60}
    recordings = write("set_recordings_dev.jsonl", [recording])
    assert read_manifest(recordings) == [Clip("r", audio, duration=60)]
    supervision = {"id": "x", "recording_id": "r", "start": 0, "duration": 2, "channel": 1, "text": "一"}
    supervisions = write("set_supervisions_dev.jsonl", [supervision])
    for path in (recordings, supervisions, tmp_path):
        assert read_manifest(path) == [Clip("x", audio, "一", duration=2, start=0, end=2, channel=1)]
    recordings.unlink()
    assert read_manifest(supervisions, audio=False)[0].text == "一"
    with pytest.raises(DataError, match="need their recordings"):
        read_manifest(supervisions)


def test_results_keep_their_span_channel_and_speaker(cli, write, tmp_path):
    audio = write("calls/a.wav")
    result = Transcript("a", "calls/a.wav", "m", 2.0, "好", start=3, end=5, channel=1, speaker="s")
    path = write("out/results.jsonl", [result.to_dict()])
    assert cli("data", "convert", path, "-o", tmp_path / "m.csv").status == 0
    for [clip] in map(read_manifest, (path, tmp_path / "m.csv")):
        assert (clip.audio, clip.start, clip.end, clip.channel, clip.speaker) == (audio, 3, 5, 1, "s")


@pytest.mark.parametrize(("count", "refused"), [(2, [1, "all"]), (1, [])])
def test_results_are_not_paired_with_another_track(write, tmp_path, count, refused):
    write_tracks(tmp_path / "a.mkv", [(None, example_speech())] * count)
    for track in (None, "all", *range(count)):
        path = write("results.jsonl", [Transcript("a", "a.mkv", "m", 5.9, "好", track=track).to_dict()])
        assert len(read_manifest(path, audio=False)) == 1
        with pytest.raises(DataError, match=f"--track {track}") if track in refused else nullcontext():
            read_manifest(path)


def older_result(key, start):
    row = Transcript(
        key, "a.wav", "m", 2.0, "好", segments=(Segment(start, start + 2, None, "好"),)
    ).to_dict()
    return {name: row[name] for name in ("key", "audio", "model", "duration", "text", "segments", "error")}


@pytest.mark.parametrize("clips", [{"a_00000000_00002000": 0}, {"x": 3}, {"left": 0, "right": 0}])
def test_older_results_for_parts_are_not_paired_with_the_whole(write, clips):
    path = write("results.jsonl", [older_result(*each) for each in clips.items()])
    with pytest.raises(DataError, match=r"a part of .*a\.wav"):
        read_manifest(path)
    assert len(read_manifest(path, audio=False)) == len(clips)
    assert read_manifest(write("whole.jsonl", [older_result("a", 0)]))[0].start is None
