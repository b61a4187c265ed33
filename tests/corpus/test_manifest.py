import gzip
import subprocess
import sys

import pytest

from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest
from fangyan.errors import DataError, UsageError
from fangyan.output.transcript import Transcript

ANSWER = {"role": "assistant", "content": "language Chinese sichuan<asr_text>你 好"}
SAME_CLIP = {
    "own.jsonl": [{"key": "a 1", "audio": "wav/a 1.wav", "text": "你 好", "dialect": "sichuan"}],
    "marked.jsonl": '\ufeff\r\n{"audio": "wav/a 1.wav", "text": "你 好", "dialect": "四川话"}\r\n\r\n',
    "array.json": '[\n{"audio": "wav/a 1.wav", "text": "你 好", "dialect": "sichuan"}\n]',
    "swift.jsonl": [
        {"messages": [{"role": "user", "content": "<audio>"}, ANSWER], "audios": ["wav/a 1.wav"]}
    ],
    "lists/data.list": [{"key": "a 1", "wav": "wav/a 1.wav", "txt": "你 好", "accent": "ＳICHUAN。"}],
    "plain.csv": "key,audio,text,dialect\na 1,wav/a 1.wav,你 好,sichuan\n",
    "excel.csv": 'Survey;;\r\n;;\r\nAudio; Text ;Dialect;\r\n;;\r\nwav\\a 1.wav;"你 好";Sichuan;\r\n',
    "chinese.tsv": "音频\t文本\t方言\nwav/a 1.wav\t你 好\t四川\n",
    "unicode-text.txt": "audio\ttext\tdialect\nwav/a 1.wav\t你 好\tsichuan\n",
}


@pytest.mark.parametrize("name", SAME_CLIP)
def test_layouts_give_the_same_clip(write, name):
    audio = write("wav/a 1.wav")
    [clip] = read_manifest(write(name, SAME_CLIP[name]))
    assert (clip.key, clip.audio, clip.text, clip.dialect) == ("a 1", audio, "你 好", "sichuan")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.jsonl", '{"audio": "a"}\n\n{"audio": "a"}', "line 3: the key 'a' repeats line 1"),
        ("m.jsonl", '{"audio": "a"}\n{"key": ', "line 2: not valid JSON"),
        ("m.jsonl", '{"audio": "a"}{"audio": "b"}', "line 1: not valid JSON"),
        ("m.jsonl", "3", "line 1: expected an object"),
        ("m.jsonl", '{"a":' * 100_000, "too deeply nested"),
        ("m.jsonl", "\n", "holds no rows"),
        ("m.jsonl", [{"key": "a"}], "line 1: 'a' names no audio"),
        ("m.jsonl", [{"text": "a"}], "line 1: the row has no key"),
        ("m.jsonl", [{"audio": "a", "text": ["x"]}], "text must be text"),
        ("m.jsonl", [{"audio": "a", "start": 2, "end": 1}], "must be after start"),
        ("m.jsonl", [{"audio": "a", "duration": "nan"}], "duration must be a number"),
        ("m.jsonl", [{"audio": "a", "channel": -1}], "channel must be"),
        ("m.jsonl", [{"audio": "a", "dialect": "Shanxi"}], "line 1: 'shanxi' is ambiguous"),
        ("m.jsonl", [{"messages": [{}]}], "line 1: not a complete ms-swift row"),
        ("m.jsonl.gz", b"plain", "Cannot read"),
        ("m.csv", "audio,text\na,你好".encode("gbk"), "line 2: not utf-8 text.*--encoding"),
        ("m.csv", "audio,text".encode("utf-16-le"), "--encoding"),
        ("m.csv", "a.wav,你好", "no header row"),
        ("m.csv", "audio,text\na,one,two", "line 2: 3 cells"),
        ("m.csv", 'audio,text\na,"one\nb,two', "line 2: .*quotes"),
        ("m.csv", "audio,text,Text\na,b,c", "two columns"),
        ("m.csv", "key,audio,from,text\na,a.wav,0,好\nb,a.wav,900,是", "line 3: .*'start' and 'end'"),
        ("m.jsonl", '{"text": "你好"}'.encode("gbk"), r"not utf-8 text. Save it as UTF-8\."),
        ("m.csv", 'audio,text\na.wav,"一\nb.wav,二"', "line 2: .*quotes"),
        ("m.csv", 'key,text\na,"一\nb,二"', "line 2: .*quotes"),
        ("m.parquet", b"PAR1", "Parquet"),
        ("m.xls", b"", "Save the sheet as xlsx"),
        ("m.xlsx", b"PK", "Save the sheet as CSV"),
        ("m.eaf", "<a>", "not a readable ELAN file"),
        ("m.TextGrid", 'File type = "ooTextFile"', "not a readable TextGrid"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors_name_the_place_and_cause(write, name, content, message):
    with pytest.raises(DataError, match=f"(?=.*{name}).*{message}"):
        read_manifest(write(name, content))


def test_encoding_is_honoured(write):
    path = write("text", "a 你好\nb\n".encode("gbk"))
    assert read_manifest(path, encoding="gbk", audio=False) == [Clip("a", text="你好"), Clip("b", text="")]
    with pytest.raises(UsageError, match="not a known encoding"):
        read_manifest(path, encoding="gbq")


def test_a_row_without_audio_is_refused_among_rows_with_it(write):
    path = write("m.csv", "key,audio,duration\na,a.wav,2\nTotal,,2\n")
    with pytest.raises(DataError, match="line 3: 'Total' names no audio"):
        read_manifest(path, audio="optional")


def test_times_as_spreadsheets_write_them(write):
    [clip] = read_manifest(write("m.csv", "audio;start;end;channel\na.wav;1,5;0:01:02.5;1\n"))
    assert (clip.key, clip.start, clip.end, clip.channel) == ("a_00001500_00062500", 1.5, 62.5, 1)


def test_piped_command_is_refused_and_not_run(write, tmp_path):
    path = write("set/wav.scp", f"a a.wav\nb touch {tmp_path}/ran |\n")
    for source in (path, path.parent):
        with pytest.raises(DataError, match="line 2: this is a piped command"):
            read_manifest(source)
    assert not (tmp_path / "ran").exists()


def test_other_tools_paths_resolve_upwards_unless_ambiguous(write):
    audio = write("set/wav/a.wav")
    path = write("set/wav.scp", "a set/wav/a.wav\n")
    assert read_manifest(path)[0].audio == audio
    write("set/set/wav/a.wav")
    with pytest.raises(DataError, match=r"line 1: .* could be"):
        read_manifest(path)


def test_own_paths_are_relative_to_the_manifest_alone(write, tmp_path):
    write("a.wav")
    assert read_manifest(write("set/m.jsonl", [{"audio": "a.wav"}]))[0].audio == tmp_path / "set/a.wav"


def test_kaldi_folder_with_segments(write, tmp_path):
    audio = write("long one.wav")
    write("set/wav.scp", "rec long one.wav\n")
    write("set/segments", "a rec 0.5 2\nb rec 2 -1 1\n")
    write("set/text", "b 再见\na 你 好\n")
    write("set/utt2spk", "a s1\nb b\n")
    write("set/utt2lang", "a wuyu\n")
    assert read_manifest(tmp_path / "set") == [
        Clip("a", audio, "你 好", "wuyu", "s1", start=0.5, end=2, extra={"recording": "rec"}),
        Clip("b", audio, "再见", start=2, channel=1, extra={"recording": "rec"}),
    ]
    write("set/text", "a 你好\nc 谁\n")
    with pytest.raises(DataError, match="text, line 2: 'c' is not in"):
        read_manifest(tmp_path / "set")


def test_reference_set(write, tmp_path):
    for label, fields in (("wuhan", {}), ("xiang", {}), ("wuyu", {"accent": "kejia"})):
        write(f"reference_set/{label}/wav/{label}_1.wav")
        row = {"key": f"{label}_1", "wav_path": f"reference_set/{label}/wav/{label}_1.wav", "text": "好"}
        write(f"reference_set/{label}/data.jsonl", [row | fields])
    clips = read_manifest(tmp_path / "reference_set")
    assert [clip.dialect for clip in clips] == ["wuhan", "kejia", "xiang"]
    assert all(clip.audio.is_file() for clip in clips)
    assert read_manifest(tmp_path / "reference_set/wuhan") == clips[:1]


def test_folder_per_dialect(write, tmp_path):
    for name in ("Xiang/wav/1.wav", "四川话/anna/1.wav", "四川话/2.MP3", "loose.wav", "四川话/._2.MP3"):
        write(name)
    assert {clip.key: clip.dialect for clip in read_manifest(tmp_path)} == {
        "Xiang/wav/1": "xiang",
        "loose": None,
        "2": "sichuan",
        "四川话/anna/1": "sichuan",
    }


def test_lhotse_cuts(write):
    audio = write("a.wav")
    source = {"type": "file", "channels": [0, 1], "source": "a.wav"}
    cut = {"id": "cut", "start": 10, "duration": 5, "channel": 1, "type": "MonoCut"}
    cut["recording"] = {"sources": [source], "duration": 60}
    cut["supervisions"] = [
        {"id": "x", "start": 0, "duration": 2, "text": "一", "speaker": "s", "custom": {"dialect": "wuyu"}},
        {"id": "y", "start": 3, "duration": 2, "text": "二"},
    ]
    path = write("cuts.jsonl.gz", gzip.compress(write("cuts.jsonl", [cut]).read_bytes()))
    assert read_manifest(path) == [
        Clip("x", audio, "一", "wuyu", "s", duration=2, start=10, end=12, channel=1),
        Clip("y", audio, "二", duration=2, start=13, end=15, channel=1),
    ]
    source["type"] = "command"
    with pytest.raises(DataError, match="nothing is run"):
        read_manifest(write("cuts.jsonl", [cut]))


def test_submission_folder_is_merged_by_key(write, tmp_path):
    write("asr.jsonl", [{"key": "a", "text": "一"}, {"key": "b", "text": ""}])
    write("lid.jsonl", [{"key": "c", "dialect": "wuyu"}, {"key": "a", "dialect": "Wuhan"}])
    assert read_manifest(tmp_path, audio=False) == [
        Clip("a", text="一", dialect="wuhan", extra={"dialect_as_written": "Wuhan"}),
        Clip("b", text=""),
        Clip("c", dialect="wuyu"),
    ]


def test_result_and_prediction_rows_keep_their_fields(write):
    result = Transcript("a", "a.wav", "m", None, "", error="no such file").to_dict()
    sides = {"ref_text": " 一", "pred_text": "", "ref_dialect": "Wuyu", "pred_dialect": "", "error": ""}
    path = write("m.jsonl", [result, {"utt_id": "b", "audio_path": "b.wav"} | sides])
    failed, prediction = read_manifest(path, audio=False)
    assert (failed.text, failed.extra["error"]) == ("", "no such file")
    assert prediction == Clip("b", extra=sides)


def test_reading_json_lines_loads_no_heavy_library(write):
    path = write("m.jsonl", [{"key": "a"}])
    code = (
        "import sys, fangyan.cli.data, fangyan.corpus.manifest as m;"
        "m.read_manifest(sys.argv[1], audio=False);"
        "heavy = {'torch', 'numpy', 'av', 'pympi', 'praatio', 'pyarrow', 'openpyxl'};"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("会议 一\t你好\n会议 二\t\n", {"会议 一": "你好", "会议 二": ""}),
        ("a 你好\t吗\nb 再见\n", {"a": "你好\t吗", "b": "再见"}),
        ("a 你好\t\nb 再见\t\n", {"a": "你好", "b": "再见"}),
    ],
)
def test_keys_may_hold_spaces_in_a_file_of_tabs(tmp_path, text, expected):
    (tmp_path / "hypotheses.txt").write_text(text, encoding="utf-8")
    clips = read_manifest(tmp_path / "hypotheses.txt", audio=False)
    assert {clip.key: clip.text for clip in clips} == expected


@pytest.mark.parametrize(
    ("name", "line", "key"),
    [
        ("wav.scp", "wuhan/001 /corpus/wuhan/001.wav", "wuhan/001"),
        ("wav.scp", "wuhan/001 wav/wuhan/001.wav", "wuhan/001"),
        ("wav.scp", "/my corpus/001.wav", "001"),
        ("list.txt", "wuhan/001 /corpus/wuhan/001.wav", "wuhan/001"),
        ("list.txt", "wuhan/001\twav/wuhan/001.wav", "wuhan/001"),
        ("list.txt", "wav/take 1.wav", "take 1"),
    ],
)
def test_a_key_with_a_slash_is_told_from_a_path_with_a_space(write, name, line, key):
    [clip] = read_manifest(write(name, line))
    assert clip.key == key


def test_labelled_folders_are_not_taken_for_the_submission_in_them(write, tmp_path):
    write("wuhan/a.wav")
    write("lid.jsonl", [{"key": "a", "dialect": "henan"}])
    assert [clip.dialect for clip in read_manifest(tmp_path, audio=False)] == ["wuhan"]


@pytest.mark.parametrize("names", ["Start (s),End [sec]", "起始时间（秒）,结束时间(秒)", "tmin,tmax"])
def test_times_may_be_named_with_their_unit_or_as_praat_does(write, names):
    [clip] = read_manifest(write("m.csv", f"audio,{names}\na.wav,1.5,3\n"))
    assert (clip.start, clip.end) == (1.5, 3)
