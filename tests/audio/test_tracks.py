import io

import numpy as np
import pytest

from fangyan.audio.decode import read_blocks, read_samples
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError
from fangyan.options import Options
from fangyan.recognition.reading import clip_blocks
from tests.media import example_speech, silence, write_media, write_tracks

FIRST = example_speech()
SECOND = np.tile(FIRST[::-1], 2)
HISS = np.random.default_rng(0).uniform(-3e-4, 3e-4, len(FIRST))


def heard(path, **options):
    return np.concatenate(list(clip_blocks(Clip("a", path), Options(**options))), axis=1)


def same(samples, expected):
    return samples.shape == expected.shape and np.abs(samples - expected).max() < 1e-4


@pytest.mark.parametrize(
    ("tracks", "options", "expected", "note"),
    [
        ([(None, FIRST), (None, SECOND)], {}, FIRST, "read: 0; not read: 1."),
        ([("eng", FIRST), ("chi", SECOND)], {}, SECOND, "read: 1 (chi); not read: 0 (eng)."),
        ([("chi", FIRST), ("eng", SECOND)], {"language": "en"}, SECOND, "read: 1 (eng)"),
        ([("chi", FIRST), ("yue", SECOND)], {"language": "yue"}, SECOND, "read: 1 (yue)"),
        ([(None, silence(4)), (None, SECOND)], {}, SECOND, "read: 1; not read: 0."),
        ([("chi", HISS), ("eng", SECOND)], {}, SECOND, "read: 1 (eng)"),
        ([(None, silence(4)), (None, HISS)], {}, HISS, "read: 1;"),
    ],
)
def test_the_chinese_or_sounding_track_is_read_and_the_others_are_named(
    tmp_path, caplog, tracks, options, expected, note
):
    assert same(heard(write_tracks(tmp_path / "a.mkv", tracks), **options)[0], expected)
    assert note in caplog.text
    assert "--track" in caplog.text


def test_all_clips_of_a_file_come_from_one_track_with_one_note(tmp_path, caplog):
    path = write_tracks(tmp_path / "a.mkv", [(None, np.r_[silence(3), FIRST]), (None, SECOND)])
    assert not read_samples(path, start=1, end=2).any()
    assert read_samples(path, start=4, end=5).any()
    assert len(caplog.records) == 1


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "flac"), ("a.mp4", "alac")])
def test_one_track_or_all_may_be_asked_for(tmp_path, caplog, name, codec):
    path = write_tracks(tmp_path / name, [("chi", [FIRST, FIRST]), ("eng", SECOND)], codec=codec)
    both = np.stack([np.pad(FIRST, (0, len(FIRST))), SECOND])
    assert same(heard(path, track=1)[0], SECOND)
    assert same(heard(path, track="all"), both)
    assert same(heard(path, track="all", channels="split"), both[[0, 0, 1]])
    assert same(np.concatenate(list(read_blocks(path, track="all", start=8)), axis=1), both[:, 128000:])
    assert not caplog.text
    with pytest.raises(AudioError, match=r"no track 2, only 0 \(chi\), 1 \(eng\)"):
        heard(path, track=2)


def test_a_single_track_needs_no_mention(tmp_path, caplog):
    path = write_media(tmp_path / "a.mkv", FIRST, video_seconds=2)
    assert same(heard(path, track="all"), heard(path))
    assert not caplog.text


def test_an_open_file_is_read_as_its_path_is(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [(None, silence(4)), (None, SECOND)])
    blocks = clip_blocks(Clip("a"), Options(), io.BytesIO(path.read_bytes()))
    assert same(np.concatenate(list(blocks), axis=1), heard(path))
