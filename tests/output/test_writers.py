import io
import itertools
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.corpus.clip import Clip
from fangyan.output.cues import cut_cues
from fangyan.output.names import file_stems
from fangyan.output.sink import StreamSink
from fangyan.output.subtitles import SrtWriter, VttWriter
from fangyan.output.writers import JsonlWriter, KeyedTextWriter, PlainTextWriter, Style
from fangyan.results import Segment, Transcript, Word
from fangyan.text.join import join_text


def spoken(pieces, start=0.0, step=0.2, channel=None):
    words = tuple(Word(text, start + i * step, start + (i + 1) * step, 1.0) for i, text in enumerate(pieces))
    return Segment(start, words[-1].end, channel, join_text(pieces), words=words)


def written(make_writer, segments, clip=Clip("a")):  # noqa: B008
    stream = io.StringIO()
    writer = make_writer(StreamSink(stream), Style())
    for segment in segments:
        writer.add_segment(clip, segment)
    text = join_text(segment.text for segment in segments)
    writer.finish_clip(Transcript(clip.key, None, "model", 9.0, text, segments=tuple(segments)))
    writer.close()
    return stream.getvalue()


srt, vtt = SrtWriter, VttWriter


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["我", "用", "iPhone", "15", "打", "call"], "我用iPhone 15打call"),
        (["Hello,", "world.", "好", "，", "OK"], "Hello, world.好，OK"),
        (["café", "", "au", "lait", "!"], "café au lait!"),
        (["好。", "OK"], "好。OK"),
        ([], ""),
    ],
)
def test_spaces_stand_only_between_alphabetic_words(pieces, text):
    assert join_text(pieces) == text


def test_text_is_a_line_per_segment_or_a_keyed_line_per_clip():
    segments = [spoken(["你", "好", "good"]), Segment(1, 2, None, ""), spoken(["day"], 3), spoken("啊", 5)]
    assert written(PlainTextWriter, segments) == "你好good\nday\n啊\n"
    assert written(KeyedTextWriter, segments) == "a\t你好good day啊\n"
    assert written(KeyedTextWriter, [], Clip("two\nlines\x1b")) == "two lines\t\n"


def test_split_channels_are_marked_but_a_clips_own_channel_is_not():
    segments = [spoken("喂", 0, channel=0), spoken("你", 1, channel=1), spoken("好", 2, channel=1)]
    assert written(PlainTextWriter, segments) == "[ch0] 喂\n[ch1] 你\n[ch1] 好\n"
    assert written(KeyedTextWriter, segments) == "a\t[ch0] 喂 [ch1] 你好\n"
    assert written(KeyedTextWriter, segments[1:], Clip("a", channel=1)) == "a\t你好\n"


def test_jsonl_is_one_unescaped_row():
    (line,) = written(JsonlWriter, [spoken("好")]).splitlines()
    row = json.loads(line)
    assert '"text": "好"' in line
    assert row["dialect"] is None and row["error"] is None
    assert row["segments"][0]["words"] == [{"text": "好", "start": 0.0, "end": 0.2, "confidence": 1.0}]


def test_subtitle_layouts():
    segments = [spoken("你好", 1.5), spoken("再见", 39599.9996)]
    assert written(srt, segments) == (
        "1\n00:00:01,500 --> 00:00:01,900\n你好\n\n2\n11:00:00,000 --> 11:00:00,400\n再见\n\n"
    )
    assert written(vtt, segments[:1]) == "WEBVTT\n\n00:00:01.500 --> 00:00:01.900\n你好\n\n"
    assert written(vtt, []) == "WEBVTT\n\n"


def test_markup_in_subtitles_stays_text():
    segments = [spoken(["<b>a&b-->\n\n{\\an8}"])]
    assert written(vtt, segments).splitlines()[3:] == ["&lt;b&gt;a&amp;b--&gt; {\\an8}", ""]
    assert written(srt, segments).splitlines()[2:] == ["＜b＞a&b--＞ ｛＼an8｝", ""]


def test_no_cue_crosses_a_silence_inside_a_segment():
    words = spoken("你好").words + spoken("再见", 5.4).words
    cues = cut_cues(Segment(0, 5.8, None, "你好再见", words=words))
    assert [(cue.start, cue.end, cue.text) for cue in cues] == [(0, 1000, "你好"), (5400, 5800, "再见")]


def test_a_long_run_breaks_at_punctuation_or_else_evenly():
    punctuated = spoken([*"一" * 11, "二，", *"三" * 22], step=0.1)
    assert [cue.text for cue in cut_cues(punctuated)] == ["一" * 11 + "二，", "三" * 22]
    assert [len(cue.text) for cue in cut_cues(spoken("一" * 34, step=0.1))] == [17, 17]


def test_text_without_word_times_is_spread_over_its_segment():
    cues = cut_cues(Segment(10, 22, None, "我们用 open source 软件。" * 2))
    assert [(cue.start, cue.end) for cue in cues] == [(10000, 16000), (16000, 22000)]
    assert {cue.text for cue in cues} == {"我们用open source软件。"}


def test_overlapping_channels_give_cues_in_start_order():
    output = written(vtt, [spoken("甲" * 40, 0, channel=0), spoken("乙", 1, channel=1)])
    assert [line[:7] for line in output.splitlines() if "ch" in line] == ["[ch0] 甲", "[ch1] 乙", "[ch0] 甲"]


WORDS = st.tuples(
    st.sampled_from(["好", "吗？", "hello", "x" * 70]),
    st.sampled_from([0, 0, 0.1, 0.7, 5]),
    st.sampled_from([0, 0.0004, 0.04, 0.3, 9]),
)


@given(st.lists(WORDS, min_size=1, max_size=80), st.sampled_from(["", "[ch1] "]))
def test_cues_keep_every_character_within_the_limits(plan, label):
    words, now = [], 0.0
    for text, gap, length in plan:
        words.append(Word(text, now + gap, now + gap + length, 1.0))
        now += gap + length
    cues = cut_cues(Segment(0, now, None, "", words=tuple(words)), label)
    kept = "".join(cue.text.removeprefix(label) for cue in cues)
    assert kept.replace(" ", "") == "".join(word.text for word in words)
    assert all(0 < cue.end - cue.start <= 7000 and len(cue.text) <= 32 for cue in cues)
    assert all(first.end <= second.start for first, second in itertools.pairwise(cues))


def test_good_keys_keep_their_names():
    stems = file_stems(["a/b", "a_b", "A_B", "会议 一", "../up", "NUL"])
    assert list(stems.values()) == ["a_b~3", "a_b", "A_B~2", "会议 一", "_._up", "_NUL"]


@given(st.sets(st.text("aA/\\._~2\0é") | st.text(max_size=3).map(lambda tail: "长" * 90 + tail)))
def test_file_stems_are_safe_and_distinct(keys):
    stems = file_stems(sorted(keys)).values()
    assert len({unicodedata.normalize("NFC", stem).casefold() for stem in stems}) == len(keys)
    assert all(stem[0] != "." and not set(stem) & set("/\\\0") and len(stem.encode()) < 250 for stem in stems)
