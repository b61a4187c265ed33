import json
import threading
from itertools import groupby, pairwise

import numpy as np
import pytest

import fangyan
from fangyan.audio.speech import SpeechSegmenter
from fangyan.audio.vad import VoiceActivityDetector
from fangyan.errors import ModelError, UsageError
from fangyan.identification.settings import Settings
from fangyan.recognition.decoding import decode
from fangyan.streaming.stream import advance
from tests.media import silence, write_media
from tests.streaming.drive import cut, finals, run


def test_partials_grow_and_one_final_ends_each_utterance(live, talk):
    updates = run(live.stream(), talk, 320)
    first, second = [list(group) for _, group in groupby(updates, lambda update: update.start)]
    for *partials, final in (first, second):
        assert len(partials) >= 2 and not any(each.final for each in partials) and final.final
        assert np.diff([each.end for each in partials]) == pytest.approx(0.64, abs=0.002)
        assert all(partials[-1].text.startswith(each.text) for each in partials)
        assert final.dialect in live.dialects and final.region
        assert final.start <= final.words[0].start < final.words[-1].end <= final.end
    assert 0.5 < first[0].start < 1.2 and first[-1].end < second[0].start
    assert first[0].dialect is None and first[-2].dialect in live.dialects
    assert {each.dialect for each in second[:-1]} == {first[-1].dialect}


def test_a_forced_dialect_is_on_every_update(live, speech):
    assert {each.dialect for each in run(live.stream(dialect="四川"), speech)} == {"sichuan"}


@pytest.mark.parametrize("endpoint_ms", [320, 800])
def test_a_final_comes_as_soon_as_the_pause_is_long_enough(live, talk, endpoint_ms):
    segmenter, stream = SpeechSegmenter(30, endpoint_ms / 1000), live.stream(endpoint_ms=endpoint_ms)
    ends = [(len(segmenter.push(x)), sum(each.final for each in stream.push(x))) for x in cut(talk, 512)]
    expected, found = zip(*ends, strict=True)
    assert found == expected and sum(found) >= 2


def test_with_one_chunk_a_stream_equals_the_offline_pass(live, speech):
    [offline], [final] = live.transcribe(speech, 16_000).segments, run(live.stream(chunk_ms=10_000), speech)
    assert (final.text, final.words, final.dialect) == (offline.text, offline.words, offline.dialect)


@pytest.mark.parametrize("family", ["dolphin", "firered"])
def test_other_models_decode_each_utterance_when_it_ends(tiny, talk, family):
    recognizer = fangyan.load(tiny(family), device="cpu", precision="float32")
    stream = recognizer.stream(endpoint_ms=1000, beam=1)
    early = [update for piece in cut(talk[:-30_000], 999) for update in stream.push(piece)]
    assert len(early) == 1
    offline = recognizer.transcribe(talk, 16_000, beam=1).segments
    assert finals(early + run(stream, talk[-30_000:])) == [
        (s.start, s.end, s.text, s.dialect) for s in offline
    ]


def test_h1_hotwords_apply_to_every_utterance_as_on_a_short_clip(live, speech):
    clip = np.concatenate([silence(1.024), speech[:32_768], silence(1.024)])
    plain = live.transcribe(clip, 16_000).text
    [span] = SpeechSegmenter(30).push(np.concatenate([clip, silence(1)]))
    rival = decode(live.model, [span.samples], fangyan.Options(search="ctc-greedy"))[0].text
    phrase = next(
        a + b
        for a, b in pairwise(rival)
        if (a + b).isalpha() and not (a + b).isascii() and a + b not in plain
    )
    options = {"hotwords": {phrase: 10}, "chunk_ms": 640}
    assert phrase in live.transcribe(clip, 16_000, hotwords={phrase: 10}).text
    for hotwords, expected in ((options, [True] * 3), ({}, [False] * 3)):
        assert [
            phrase in text for *_, text, _ in finals(run(live.stream(**hotwords), np.tile(clip, 3)))
        ] == expected


@pytest.mark.parametrize("level", [0, 0.05])
def test_a3_silence_and_noise_give_nothing(live, level):
    noise = np.random.default_rng(0).normal(0, level, 48_000)
    updates = run(live.stream(dialect="sichuan", hotwords=["天气"]), noise)
    loud = [("", (fangyan.Gap(0, 3, None, "not-speech"),))]
    assert [(each.text, each.gaps) for each in updates] == (loud if level else [])


@pytest.mark.parametrize("count", [0, 320])
def test_a4_next_to_no_audio_gives_nothing(live, speech, count):
    stream = live.stream(8000)
    assert run(stream, speech[8000 : 8000 + count]) == [] and stream.done


def test_text_from_what_proves_to_be_a_hum_is_withdrawn(live, monkeypatch):
    scores = iter([0.9] * 4 + [0.3] * 20 + [0.0] * 100)
    levels = iter([0.1, 0.2] * 10 + [0.1] * 104)
    monkeypatch.setattr(
        VoiceActivityDetector, "score", lambda _, x: ([next(scores) for _ in x], [next(levels) for _ in x])
    )
    updates = run(live.stream(chunk_ms=40), np.random.default_rng(0).normal(0, 0.1, 32_000), 512)
    assert updates[0].text and not updates[0].final
    withdrawal, loud = (each for each in updates if each.final)
    assert (withdrawal.start, withdrawal.text, withdrawal.gaps) == (0, "", ())
    assert (loud.text, [gap.cause for gap in loud.gaps]) == ("", ["not-speech"])


def test_a_stream_that_overflows_spares_the_others(folder, speech):
    recognizer = fangyan.load(folder, device="cpu", precision="float32")
    expected = finals(run(recognizer.stream(), speech))
    good, bad = streams = recognizer.stream(), recognizer.stream()
    for stream in streams:
        stream.push(speech[:20_000])
    for _, values, _ in bad._open.cache.slots.values():
        values.numpy().fill(np.inf)
    for stream in streams:
        stream.feed(speech[20_000:])
    advance(streams)
    assert bad.done and not good.done and finals(good.finish()) == expected
    with pytest.raises(ModelError, match="overflowed"):
        bad.finish()


def test_one_thread_may_feed_while_another_advances(live, talk):
    stream, updates = live.stream(), []

    def feed():
        for piece in cut(talk, 160):
            stream.feed(piece)
        stream.end()

    feeder = threading.Thread(target=feed)
    feeder.start()
    while not stream.done:
        updates += advance([stream]).get(stream, [])
    feeder.join()
    assert finals(updates) == finals(run(live.stream(), talk))


def test_a_finished_stream_takes_no_more(live, speech):
    stream = live.stream()
    assert stream.finish() == stream.finish() == []
    with pytest.raises(UsageError, match="ended"):
        stream.push(speech)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"chunk_ms": 650}, "multiple of 40"),
        ({"chunk_ms": 0.64}, "multiple of 40"),
        ({"endpoint_ms": 0}, "from 100"),
        ({"sample_rate": 16}, "hertz"),
        ({"sample_format": "ulaw"}, "mulaw"),
        ({"channels": "split"}, "one channel"),
        ({"detect_speech": False}, "detects speech"),
        ({"dialect": "sichaun"}, "sichuan"),
    ],
)
def test_wrong_settings_are_refused(live, settings, message):
    with pytest.raises(UsageError, match=message):
        live.stream(**settings)


def test_what_qwen_cannot_take_is_refused_before_it_shares_a_step(tiny):
    recognizer = fangyan.load(tiny("qwen"), device="cpu", precision="float32")
    with pytest.raises(UsageError, match="1024 tokens of hotwords"):
        recognizer.stream(hotwords=[f"{number:07}" for number in range(1000)])
    with pytest.raises(UsageError, match="beam"):
        recognizer.stream(beam=4)


@pytest.mark.parametrize("family", ["dolphin", "qwen"])
def test_an_identifier_names_the_dialect_of_a_stream(tiny, folder, speech, tmp_path, family):
    model, rows = folder if family == "dolphin" else tiny(family), []
    for take in range(8):
        audio = write_media(tmp_path / f"{take}.wav", speech[take % 2 * 48_000 + 100 * take :][:20_000])
        rows.append(json.dumps({"key": str(take), "audio": str(audio), "dialect": f"half{take % 2}"}))
    (tmp_path / "clips.jsonl").write_text("\n".join(rows))
    fangyan.train_identifier(
        tmp_path / "clips.jsonl", model, tmp_path / "mine", Settings(layers=[[1]], views=0)
    )
    recognizer = fangyan.load(model, identifier=tmp_path / "mine", device="cpu", precision="float32")
    [(*_, dialect)] = finals(run(recognizer.stream(hotwords=["天气"]), speech[:40_000]))
    assert dialect == recognizer.identify(speech[:40_000], 16_000).dialect
    assert dialect in ("half0", "half1")
