"""The finishing stages, through Python, streams and the server."""

import json
import re
from dataclasses import asdict

import numpy as np
import pytest

import fangyan
from fangyan.corpus.clip import Clip
from fangyan.finishing.stages import finishing_stages, run_stages
from fangyan.identification.views import change_voice
from fangyan.models.interface import Abilities, Decoded, DialectResult
from fangyan.results import Passage, Segment, from_row
from fangyan.search.align import TokenTime
from fangyan.search.hypothesis import Hypothesis
from fangyan.serving.errors import ApiError
from fangyan.serving.fields import Live, Transcription
from fangyan.serving.limits import Limits
from tests.media import example_speech, silence, write_media
from tests.oracles import campplus
from tests.recognition.scripted import RATE, ScriptedModel
from tests.serving.running import serving
from tests.streaming.drive import run

SAID = ["你好请问多少钱", "一共三十五块"]


class TwoVoices(ScriptedModel):
    """A low voice that says 甲 in Sichuanese, and a high one that says 乙 in Cantonese, in turns."""

    abilities = Abilities(("attention",), dialects=("cantonese", "sichuan"), languages=("zh",))

    def __init__(self):
        super().__init__(SAID)
        self.low = example_speech()[:64_000]
        self.high = change_voice(self.low, pitch=1.9, formants=1.25, tempo=1)[:64_000]
        self.samples = np.concatenate([self.low, silence(0.3), self.high, silence(0.3)] * 2).astype(
            np.float32
        )

    def classify(self, speech, states, options):
        high, low = (
            np.array([np.isin(each[each != 0], own).mean() for each in speech])
            for own in (self.high, self.low)
        )
        return [
            DialectResult({"cantonese": share, "sichuan": 1 - share})
            for share in (high / (high + low)).tolist()
        ]

    def _decode(self, samples, options):
        pieces, times = [], []
        for start in range(0, len(samples) - 4000, 4000):
            if (part := samples[start : start + 4000]).std() > 0.01:
                pieces.append(("乙" if np.isin(part[part != 0], self.high).mean() > 0.5 else "甲").encode())
                times.append(TokenTime(start / RATE, start / RATE + 0.25, 0.9))
        [told] = self.classify([samples], None, options)
        return Decoded(
            Hypothesis(tuple(range(len(pieces))), 0), pieces, times, None, told.dialect_probabilities
        )


@pytest.fixture(scope="module")
def voices():
    return TwoVoices()


def times(transcript):
    return [(word.start, word.end) for segment in transcript.segments for word in segment.words]


def test_marks_are_added_by_default_and_change_no_word():
    model = ScriptedModel(SAID)
    marked, bare = model.recognizer.transcribe(model.samples, RATE), model.transcribe(punctuation="off")
    assert bare.text == "".join(SAID) == model.transcribe(challenge=True, punctuation="on").text
    assert re.fullmatch("你好，请问多少钱[，。？]一共三十五块[。？]", marked.text)
    assert marked.segments[0].words == bare.segments[0].words
    untimed = model.transcribe(words=False, punctuation=True)
    assert (untimed.text, untimed.segments[0].words) == (marked.text, ())


def test_a_streams_finals_are_finished_like_a_files_segments():
    model, options = ScriptedModel(SAID), {"punctuation": "on", "numerals": "digits", "script": "traditional"}
    [segment] = model.transcribe(**options).segments
    [final] = run(model.recognizer.stream(**options), model.samples, 4000)
    assert final.text == segment.text and "一共35塊" in final.text
    assert "35" in [word.text for word in final.words]
    with pytest.raises(fangyan.UsageError, match="a stream has none"):
        model.recognizer.stream(speakers=2)


@pytest.mark.parametrize(("asked", "names"), [("auto", ["S1", "S2"]), ("张三，李四", ["张三", "李四"])])
def test_a_segment_is_split_by_speaker_and_each_has_their_own_dialect(voices, asked, names):
    plain = voices.transcribe()
    found = voices.transcribe(speakers=asked, speaker_model=campplus.published_folder())
    assert len(plain.segments) == 1 and times(found) == times(plain)
    assert [(each.speaker, each.text[1], each.dialect) for each in found.segments] == [
        (names[0], "甲", "sichuan"),
        (names[1], "乙", "cantonese"),
    ] * 2
    assert [each.dialect_probabilities[each.dialect] > 0.9 for each in found.speakers.values()] == [
        True,
        True,
    ]


def test_a_channel_is_a_speaker_and_needs_no_model(voices):
    stereo = np.stack([np.r_[voices.low, silence(5)], np.r_[silence(5), voices.high]]).astype(np.float32)
    found = voices.recognizer.transcribe(
        stereo, RATE, channels="split", speakers=["客服"], speaker_model="absent"
    )
    assert {name: each.dialect for name, each in found.speakers.items()} == {
        "客服": "sichuan",
        "S2": "cantonese",
    }


def test_speakers_come_out_the_same_from_stored_passages(voices):
    def events(store):
        options = voices.recognizer.check(
            fangyan.Options(speakers=2, speaker_model=campplus.published_folder())
        )
        builder, segmenter = voices.recognizer.begin(Clip("a", start=60.0), [voices.samples[None]], options)
        steps = [(builder, each) for each in segmenter]
        return [
            *voices.recognizer.decode_batch(steps, options, lambda _: store),
            *voices.recognizer.decode_batch([(builder, segmenter)], options),
        ]

    first = events(store := {})
    stored = {place: from_row(json.loads(json.dumps(asdict(each))), Passage) for place, each in store.items()}
    voices.decodings = 0
    assert events(stored) == first and voices.decodings == 0
    assert [segment.start for _, segment in first[:-1]] == pytest.approx([60, 64.2, 68.5, 72.8], abs=0.4)


@pytest.mark.parametrize("speakers", [0, 65, "甲,甲", ",", "\x00,", "call.wav"])
def test_wrong_speakers_are_refused(speakers):
    with pytest.raises(fangyan.UsageError, match="speakers"):
        fangyan.Options(speakers=speakers)


def test_a_request_cannot_name_a_model():
    served = fangyan.Options(punctuation="/models/punc", speaker_model="/models/cam")
    options = Transcription.read({"speakers": ["2"]}, "m").options(Limits(), served)
    assert (options.punctuation, options.speaker_model, options.speakers) == (
        "/models/punc",
        "/models/cam",
        2,
    )
    assert (
        Live.read({"sample_rate": 8000, "punctuation": "OFF"}, "m").options(Limits(), served).punctuation
        == "off"
    )
    for field in ("punctuation", "speaker_model"):
        with pytest.raises(ApiError, match=field):
            Transcription.read({field: "/etc"}, "m")


@pytest.mark.parametrize(
    ("sent", "meant"),
    [(["true"], "auto"), (["false"], None), (["甲,"], ("甲",)), (["甲", "乙"], ("甲", "乙"))],
)
def test_speakers_are_read_as_clients_send_them(sent, meant):
    assert Transcription.read({"speakers": sent}, "m").options(Limits(), fangyan.Options()).speakers == meant


@pytest.mark.parametrize(
    ("numerals", "text", "expected"),
    [
        ("characters", "這個賣2萬元", "這個賣兩萬元"),
        ("characters", "I have 3 cats", "I have 3 cats"),
        ("characters", "增长了-5%", "增长了负百分之五"),
        ("digits", "第一点三个方面", "第一点三个方面"),
    ],
)
def test_numerals_suit_a_stored_text(numerals, text, expected):
    options = fangyan.Options(script="as-written", punctuation="off", numerals=numerals)
    [finished] = run_stages(finishing_stages(options), [Segment(0, 1, None, text)])
    assert finished.text == expected


def test_the_server_aligns_a_script_and_sizes_its_cues(tmp_path):
    model = ScriptedModel(SAID)
    audio = write_media(tmp_path / "talk.wav", model.samples, codec="pcm_f32le")
    with serving(model.recognizer) as server:

        def align(text, **fields):
            return server.upload(audio, "/v1/audio/alignments", text=text, **fields)

        script = "你好，请问多少钱？\n一共35块。\n欢迎大家下次再来光临本店"
        answer = align(script).json()
        assert (answer["text"], answer["unspoken"][0]["line"]) == ("你好，请问多少钱？一共35块。", 3)
        assert "\n多少钱？\n" in align(script, response_format="srt", line_length=6).text
        assert [align(text).status_code for text in ("。", "昨晚雷雨交加，屋顶漏得厉害")] == [400, 400]
