"""Awkward recordings, from file to text, with real Whisper weights on synthetic speech."""

import itertools
import json

import numpy as np
import pytest

import fangyan
from fangyan.corpus.clip import Clip
from fangyan.recognition import reading
from fangyan.text.normalise import normalise
from tests.media import silence, write_media

SENTENCE = "今天天气很好我们一起去公园散步"


@pytest.fixture(scope="module")
def small(whisper):
    return whisper("small")


def said(result):
    return normalise(result.text).replace(" ", "")


def words_of(transcript):
    words = [word for segment in transcript.segments for word in segment.words]
    edges = [edge for word in words for edge in (word.start, word.end)]
    assert edges == sorted(edges) and edges[0] >= 0
    assert all(word.end > word.start and 0 <= word.confidence <= 1 for word in words)
    return words


@pytest.mark.parametrize(
    ("name", "channels", "settings"),
    [
        ("会议 录音 一.wav", 1, {"rate": 44_100}),
        ("stereo.mp3", 2, {"rate": 48_000}),
        ("voice.m4a", 1, {"rate": 44_100}),
        ("video.mp4", 2, {"rate": 48_000, "video_seconds": 6}),
        ("deep.wav", 1, {"codec": "pcm_s24le"}),
        ("float.wav", 1, {"codec": "pcm_f32le"}),
        ("mulaw.wav", 1, {"codec": "pcm_mulaw"}),
    ],
)
def test_a1_every_format_gives_the_words(small, speech, tmp_path, name, channels, settings):
    transcript = small.transcribe(write_media(tmp_path / name, [speech] * channels, **settings))
    assert said(transcript) == SENTENCE
    assert transcript.dialect is None and transcript.dialect_probabilities is None


def test_a1_the_telephone_band_costs_at_most_a_character(small, speech, tmp_path):
    text = said(small.transcribe(write_media(tmp_path / "call.wav", speech, codec="pcm_mulaw", rate=8000)))
    assert sum(heard != spoken for heard, spoken in zip(text, SENTENCE, strict=True)) <= 1


def test_a2_each_channel_is_heard(small, speech, tmp_path):
    quiet = np.zeros(len(speech) + 32_000, np.float32)
    path = write_media(tmp_path / "call.wav", [np.r_[quiet, speech], np.r_[speech, quiet]])
    assert said(small.transcribe(path)) == SENTENCE * 2
    segments = small.transcribe(path, channels="split").segments
    assert [(segment.channel, said(segment)) for segment in segments] == [(1, SENTENCE), (0, SENTENCE)]


@pytest.mark.parametrize("level", [0, 0.05])
@pytest.mark.parametrize("dialect", [None, "sichuan"])
def test_a3_silence_and_noise_give_nothing(tiny, level, dialect):
    noise = np.random.default_rng(0).normal(0, level, 80_000)
    transcript = fangyan.load(tiny("dolphin")).transcribe(noise, 16_000, dialect=dialect)
    assert (transcript.text, transcript.dialect, transcript.segments) == ("", None, ())


@pytest.mark.parametrize("detect_speech", [True, False])
@pytest.mark.parametrize("count", [0, 320])
def test_a4_next_to_no_audio_gives_empty_text(small, speech, tmp_path, count, detect_speech):
    path = write_media(tmp_path / "blip.wav", speech[8000 : 8000 + count])
    transcript = small.transcribe(path, detect_speech=detect_speech)
    assert (transcript.text, transcript.error, transcript.duration) == ("", None, count / 16_000)


def test_a5_speech_around_a_long_silence(small, speech, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(fangyan, "load", lambda *_, **__: small, raising=False)
    path = write_media(tmp_path / "gap.flac", np.r_[speech, silence(5), speech])
    run = cli("transcribe", path, "--model", "whisper-small", "--format", "srt")
    cues = [cue.splitlines() for cue in run.out.strip().split("\n\n")]
    assert normalise("".join(cue[2] for cue in cues)).replace(" ", "") == SENTENCE * 2
    for cue in cues:
        start, end = cue[1].split(" --> ")
        assert end < "00:00:06,5" or start > "00:00:10,5"


@pytest.mark.parametrize("gain", [1, 0.02])
def test_a6_the_first_character_is_kept(small, speech, gain):
    onset = np.argmax(abs(speech) > 0.02)
    assert said(small.transcribe(speech[onset:] * gain, 16_000)) == SENTENCE


def test_a7_results_come_while_little_is_held(tiny, speech, monkeypatch):
    read = []

    def endless(*_, **__):
        while True:
            read.append(len(speech) / 16_000 + 2)
            yield np.r_[speech, silence(2)][None]

    monkeypatch.setattr(reading, "read_blocks", endless)
    events = fangyan.load(tiny("dolphin"), device="cpu").run([Clip("day", "day.wav")], fangyan.Options())
    assert max(sum(read) - segment.end for _, segment in itertools.islice(events, 120)) < 450
    assert sum(read) > 900


def test_a8_bad_files_do_not_harm_the_others(tiny, speech, example, tmp_path, cli):
    (tmp_path / "corrupt.mp3").write_text("not audio" * 100)
    cut = write_media(tmp_path / "cut.wav", speech)
    cut.write_bytes(cut.read_bytes()[:100_000])
    inputs = [tmp_path / "corrupt.mp3", cut, example, tmp_path / "gone.wav"]
    run = cli("transcribe", *inputs, "--model", tiny("dolphin"), "--format", "jsonl")
    rows = [json.loads(line) for line in run.out.splitlines()]
    assert run.status == 1
    assert [(row["key"], bool(row["error"])) for row in rows] == [
        ("corrupt", True),
        ("cut", True),
        ("example", False),
        ("gone", True),
    ]
    assert rows[2]["text"] == fangyan.load(tiny("dolphin")).transcribe(example).text
    with pytest.raises(fangyan.AudioError, match=r"gone\.wav"):
        fangyan.load(tiny("dolphin")).transcribe(inputs[-1])


def test_t2_times_keep_a_pause(small, speech):
    middle = int(2.35 * 16_000)  # After 好, in the comma's short pause.
    samples = np.r_[speech[:middle], silence(0.6), speech[middle:]]
    words = {word.text[0]: word for word in words_of(small.transcribe(samples, 16_000, detect_speech=False))}
    assert words["好"].end < 2.5 and 2.9 < words["我"].start < 3.3


def test_t2_ctc_times_keep_a_pause(tiny, speech):
    recognizer = fangyan.load(tiny("dolphin"), device="cpu")

    def spikes(_, inputs, logits):
        logits.zero_()[:, 0] = 20
        if len(logits) > 140:  # The whole clip. Its parts, decoded again, get no text.
            logits[[0, 5, 60], [200, 201, 202]] = 40

    recognizer.model.network.ctc.register_forward_hook(spikes)
    words = words_of(recognizer.transcribe(speech, 16_000, search="ctc-beam", detect_speech=False))
    assert [(word.start, word.end) for word in words] == [(0, 0.2), (0.2, 0.44), (2.4, 2.64)]


@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper"])
def test_t2_times_rise_for_every_family(tiny, speech, family):
    transcript = fangyan.load(tiny(family)).transcribe(np.tile(speech, 7), 16_000)
    assert len(transcript.segments) > 1
    assert words_of(transcript)[-1].end <= transcript.duration


def test_t6_the_chosen_script_is_used(small, example):
    assert "公園" in small.transcribe(example, script="traditional").text


def test_a_clip_inside_a_recording_has_the_recordings_times(small, speech, tmp_path):
    write_media(
        tmp_path / "long.flac", [np.r_[speech, speech, speech], np.r_[speech * 0, speech, speech * 0]]
    )
    row = {"key": "middle", "audio": "long.flac", "start": 5.92, "end": 11.84, "channel": 1}
    (tmp_path / "clips.jsonl").write_text(json.dumps(row))
    [transcript] = small.transcribe_many(tmp_path / "clips.jsonl")
    assert (said(transcript), transcript.duration, transcript.segments[0].channel) == (SENTENCE, 5.92, 1)
    assert 5.92 <= words_of(transcript)[0].start < 6.2
