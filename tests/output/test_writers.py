import io
import itertools
import json
import unicodedata

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.corpus.clip import Clip
from fangyan.output.ass import AssWriter
from fangyan.output.names import file_stems
from fangyan.output.rttm import RttmWriter
from fangyan.output.sink import StreamSink
from fangyan.output.style import LineOptions, Style
from fangyan.output.subtitles import SrtWriter, VttWriter
from fangyan.output.transcript import Transcript
from fangyan.output.writers import JsonlWriter, KeyedTextWriter, PlainTextWriter
from fangyan.results import Segment
from fangyan.text.join import join_text
from tests.output.fake_recognizer import spoken


def written(make_writer, segments, clip=Clip("a"), **lines):  # noqa: B008
    stream = io.StringIO()
    writer = make_writer(StreamSink(stream), Style(subtitles=LineOptions(**lines)))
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
    segments = [spoken("你好good"), Segment(1, 2, None, ""), spoken("day", 3), spoken("啊", 5)]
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
    segments = [spoken("<b>a&b-->\n\n{\\an8}")]
    assert written(vtt, segments).splitlines()[3:] == ["&lt;b&gt;a&amp;b--&gt; {\\an8}", ""]
    assert written(srt, segments).splitlines()[2:] == ["＜b＞a&b--＞ ｛＼an8｝", ""]
    assert written(AssWriter, segments).endswith(",,<b>a&b--> ｛＼an8｝\n")


def test_overlapping_channels_give_cues_in_start_order():
    output = written(vtt, [spoken("甲甲甲。甲甲甲甲。", 0, 0.5, channel=0), spoken("乙", 1, channel=1)])
    assert [line[:7] for line in output.splitlines() if "ch" in line] == ["[ch0] 甲", "[ch1] 乙", "[ch0] 甲"]


DIALOGUE = [spoken("你好。", 1, speaker="客服"), spoken("我想退货。", 62.5, speaker="Li <Wei>, 2")]


def test_text_has_times_and_speakers_only_where_there_are_several():
    assert written(PlainTextWriter, DIALOGUE).splitlines() == [
        "00:00:01.0-00:00:01.4 [客服] 你好。",
        "00:01:02.5-00:01:03.3 [Li <Wei>, 2] 我想退货。",
    ]
    assert written(KeyedTextWriter, DIALOGUE) == "a\t[客服] 你好。 [Li <Wei>, 2] 我想退货。\n"
    assert written(PlainTextWriter, DIALOGUE[:1]) == "你好。\n"
    assert written(KeyedTextWriter, DIALOGUE[:1]) == "a\t你好。\n"


@pytest.mark.parametrize("make_writer", [PlainTextWriter, KeyedTextWriter, AssWriter])
def test_an_interrupted_writer_gives_up_what_it_held(make_writer):
    writer = make_writer(StreamSink(stream := io.StringIO()), Style())
    writer.add_segment(Clip("a"), DIALOGUE[0])
    writer.close()
    assert "你好" in stream.getvalue() and stream.getvalue().endswith("\n")


def test_subtitles_name_their_speakers():
    assert written(srt, DIALOGUE).splitlines()[2::4] == ["[客服] 你好", "[Li ＜Wei＞, 2] 我想退货"]
    assert written(vtt, DIALOGUE).splitlines()[3::3] == [
        "<v 客服>你好</v>",
        "<v Li &lt;Wei&gt;, 2>我想退货</v>",
    ]
    lines = written(AssWriter, DIALOGUE).splitlines()
    colours = {fields[0]: fields[3] for line in lines if (fields := line.split(","))[0].startswith("Style: ")}
    assert colours["Style: 客服"] != colours["Style: Li <Wei>， 2"]
    assert lines[-1] == "Dialogue: 0,0:01:02.50,0:01:03.30,Li <Wei>， 2,Li <Wei>， 2,0,0,0,,我想退货"


def test_a_label_takes_no_room_from_the_line():
    text = "我们今天讨论一下明年的工作计划吧"
    assert written(srt, [spoken(text, speaker="王经理")]).splitlines()[2:] == [f"[王经理] {text}", ""]


@pytest.mark.parametrize("make_writer", [srt, vtt, AssWriter])
def test_ffmpeg_reads_the_cues_back(make_writer):
    segments = [*DIALOGUE, spoken("如果明天下雨，我们就不去了。", 36000)]
    with av.open(io.BytesIO(written(make_writer, segments, line_length=8, lines=2).encode())) as file:
        packets = [each for each in file.demux() if each.size]
        times = [(each.pts * each.time_base, each.duration * each.time_base) for each in packets]
        assert [tuple(map(float, each)) for each in times] == [(1, 0.4), (62.5, 0.8), (36000, 2.4)]
        assert bytes(packets[-1]).decode().replace("\\N", "\n").endswith("如果明天下雨\n我们就不去了")


def test_cues_of_overlapping_segments_follow_one_another():
    segments = [spoken("我们走吧", 0, 0.5), spoken("好的", 0.5), spoken("等一下我", 2.2, 0.5)]
    times = [line.split(" --> ") for line in written(vtt, segments).splitlines() if "-->" in line]
    assert times[1] == ["00:00:02.000", "00:00:02.400"]
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(times))


def test_rttm_has_a_line_of_ten_fields_for_each_segment():
    assert written(RttmWriter, DIALOGUE, Clip("my\tcall 1")).splitlines() == [
        "SPEAKER my_call_1 1 1.000 0.400 <NA> <NA> 客服 <NA> <NA>",
        "SPEAKER my_call_1 1 62.500 0.800 <NA> <NA> Li_<Wei>,_2 <NA> <NA>",
    ]


@pytest.mark.parametrize(
    ("channel", "clip", "fields"),
    [
        (1, Clip("a", speaker="张三"), ["2", "ch1"]),
        (1, Clip("a", speaker="张 三", channel=1), ["2", "张_三"]),
        (None, Clip("a"), ["1", "S1"]),
    ],
)
def test_rttm_without_speakers_takes_the_best_name_that_there_is(channel, clip, fields):
    assert written(RttmWriter, [spoken("喂", channel=channel)], clip).split()[2::5] == fields


def test_good_keys_keep_their_names():
    stems = file_stems(["a/b", "a_b", "A_B", "会议 一", "../up", "NUL"])
    assert list(stems.values()) == ["a_b~3", "a_b", "A_B~2", "会议 一", "_._up", "_NUL"]


@given(st.sets(st.text("aA/\\._~2\0é") | st.text(max_size=3).map(lambda tail: "长" * 90 + tail)))
def test_file_stems_are_safe_and_distinct(keys):
    stems = file_stems(sorted(keys)).values()
    assert len({unicodedata.normalize("NFC", stem).casefold() for stem in stems}) == len(keys)
    assert all(stem[0] != "." and not set(stem) & set("/\\\0") and len(stem.encode()) < 250 for stem in stems)
