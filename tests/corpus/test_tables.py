import datetime
import gzip
import json
import re
import zipfile

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from fangyan.corpus import rows, workbooks
from fangyan.corpus.manifest import read_manifest
from fangyan.errors import DataError


def texts(path, **options):
    return [clip.text for clip in read_manifest(path, **options)]


@pytest.mark.parametrize(
    "cells", [['"一', "二", '三"', "四"], ['"走啦"佢話', "二"], ["一", '"二'], ['"一', '二"', '"三', '四"']]
)
def test_stray_quotes_between_tabs_are_text(write, cells):
    lines = "".join(f"{number}.wav\t{cell}\tyue\n" for number, cell in enumerate(cells))
    assert texts(write("m.tsv", f"path\tsentence\tlocale\n{lines}")) == cells


@pytest.mark.parametrize("cell", ['"他说""好""\n再见"', '"你\t好"', '"一\n\n二"'])
@pytest.mark.parametrize("rows", ["a.wav\t{0}\t\nb.wav\t{1}\ts\n", "a.wav\t{1}\ts\nb.wav\t{0}\ts\n"])
def test_a_quoted_cell_is_not_torn_apart_for_a_stray_quote(write, rows, cell):
    path = write("m.tsv", "audio\ttext\tspeaker\n" + rows.format(cell, '"走啦"佢話'))
    with pytest.raises(DataError, match=r"line [23]: a quoted cell"):
        read_manifest(path)


@pytest.mark.parametrize("separator", ",\t")
def test_quoted_cells_keep_their_line_breaks(write, separator):
    content = 'audio|text\na.wav|"一, ""二""\n三, 四"\n'.replace("|", separator)
    assert texts(write("m.csv", content)) == ['一, "二"\n三, 四']


@pytest.mark.parametrize("header", ["方言,普通话", "Dialect,Mandarin", "transcription,text"])
def test_a_doubtful_column_is_asked_for_and_can_be_named(cli, write, tmp_path, header):
    path = write("m.csv", f"音频,{header}\n1.wav,我欲去,我要去\n2.wav,伊来矣,他来了\n")
    result = cli("data", "check", path)
    assert (result.status, "--tier" in result.err) == (1, True)
    assert len(read_manifest(path, needs_text=False)) == 2
    assert cli("data", "convert", path, "--tier", header.split(",")[0], "-o", tmp_path / "n.csv").status == 0
    clips = read_manifest(tmp_path / "n.csv")
    assert [(clip.text, clip.dialect, *clip.extra.values()) for clip in clips] == [
        ("我欲去", None, "我要去"),
        ("伊来矣", None, "他来了"),
    ]
    results = write("results.jsonl", [{"key": "1", "text": "我欲去"}, {"key": "2", "text": "伊来矣"}])
    assert cli("score", path, results, "--tier", header.split(",")[0]).status == 0


def test_romanised_words_are_not_silently_taken_for_labels(write, caplog):
    table = "audio,方言\na.wav,{}\nb.wav,{}\n".format
    with pytest.raises(DataError, match="seems to hold sentences"):
        read_manifest(write("m.csv", table("ngo5heoi3", "keoi5lai4")))
    for labels in (("shan1xi", "shan3xi"), ("ruian", "ruian")):
        read_manifest(write("m.csv", table(*labels)))
    assert not caplog.text
    read_manifest(write("m.csv", table("gua-beh-khi", "i-lai-ah")))
    assert "--tier" in caplog.text


@pytest.mark.parametrize(
    ("header", "cells", "is_told"),
    [
        ("内容,speaker", "你好,s", True),
        ("内容,dialect", "你好,wuyu", True),
        ("age,dialect", "61,wuyu", False),
    ],
)
def test_a_label_does_not_hide_that_no_column_is_the_text(write, caplog, header, cells, is_told):
    read_manifest(write("m.csv", f"audio,{header}\na.wav,{cells}\n"))
    assert ("no column is named as the text" in caplog.text) == is_told


def test_json_with_two_texts_is_asked_about_as_a_table_is(write):
    path = write("m.jsonl", [{"audio": "a.wav", "text": "我要去", "transcription": "我欲去"}])
    for tier in (None, "tx"):
        with pytest.raises(DataError, match=r"text and transcription differ.*--tier"):
            read_manifest(path, tier=tier)
    assert (texts(path, tier="transcription"), texts(path, needs_text=False)) == (["我欲去"], ["我要去"])
    for other in ("好", "", None):
        assert texts(write("m.jsonl", [{"audio": "a.wav", "text": other, "sentence": "好"}])) == ["好"]


@pytest.mark.parametrize("labels", [["漳浦", "漳浦"], ["瑞安话", "四川"], ["ruian", "zhangpu"]])
def test_new_labels_are_not_taken_for_sentences(write, labels):
    path = write("m.csv", "音频,方言\n1.wav,{}\n2.wav,{}\n".format(*labels))
    assert read_manifest(path)[0].dialect == labels[0]


@pytest.mark.parametrize(
    ("unit", "times"),
    [("ss.msec", "1.5,3.0"), ("msec", "1500,3000"), ("hh:mm:ss.ms", "00:00:01.500,00:00:03.000")],
)
def test_elan_export(write, unit, times):
    audio = write("talk.flac")
    path = write("m.csv", f"Begin Time - {unit},End Time - {unit},tx,File\n{times},好,talk.eaf\n")
    [clip] = read_manifest(path)
    assert (clip.audio, clip.start, clip.end, clip.text) == (audio, 1.5, 3, "好")


def test_workbook_with_a_title_merged_cells_and_several_sheets(write, tmp_path, caplog):
    audio = write("wav/a.wav")
    book = openpyxl.Workbook()
    for row in (
        ["调查表"],
        [],
        ["编号", "Audio", "文本", "方言", "开始"],
        [1, "wav/a.wav", "一", "四川话", datetime.time(0, 1, 2)],
        [2, "wav/a.wav", 2, None, 70.5],
    ):
        book.active.append(row)
    book.active.merge_cells("D4:D5")
    book.active["A4"].number_format = "000"
    book.create_sheet("说明").append(["请勿外传"])
    more = book.create_sheet("补录")
    more.append(["audio", "text"])
    more.append(["b.wav", "三"])
    book.save(tmp_path / "m.xlsx")
    clips = read_manifest(tmp_path / "m.xlsx")
    assert [(clip.key, clip.text, clip.dialect, clip.start) for clip in clips] == [
        ("001", "一", "sichuan", 62),
        ("2", "2", "sichuan", 70.5),
        ("b", "三", None, None),
    ]
    assert (clips[0].audio, "说明" in caplog.text) == (audio, True)


def test_a_formula_without_its_value_is_not_an_empty_cell(tmp_path, caplog):
    book, path = openpyxl.Workbook(), tmp_path / "m.xlsx"
    for row in (["audio", "text", "length"], ["a.wav", "好", "=LEN(B2)"]):
        book.active.append(row)
    book.save(path)
    assert (texts(path), "'length' holds a formula" in caplog.text) == (["好"], True)
    book.active["B2"] = '="好"'
    book.save(path)
    with pytest.raises(DataError, match="line 2: 'text' holds a formula"):
        read_manifest(path)
    for value, text in (("好", "好"), ("", None)):
        cell = f'<c r="B2" t="str"><f>A1</f><v>{value}</v></c>'.encode()
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb'<c r="B2".*?</c>', cell, old.read(name)))
        assert texts(tmp_path / "saved.xlsx") == [text]


def write_parquet(path, records, metadata=None):
    path.parent.mkdir(exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(records, metadata=metadata), path)
    return path


def test_parquet_recordings_are_unpacked_inside_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "cache"))
    features = {"info": {"features": {"dialect": {"_type": "ClassLabel", "names": ["wuyu", "kejia"]}}}}
    for number, name in enumerate(["../../a.wav", "b.wav"]):
        row = {"id": 7, "audio": {"bytes": name.encode(), "path": name}, "sentence": "好", "dialect": number}
        write_parquet(tmp_path / f"set/train-{number}.parquet", [row], {"huggingface": json.dumps(features)})
    first, second = read_manifest(tmp_path / "set")
    assert [(clip.key, clip.text, clip.dialect) for clip in (first, second)] == [
        ("a", "好", "wuyu"),
        ("b", "好", "kejia"),
    ]
    assert first.audio.resolve().is_relative_to((tmp_path / "cache").resolve())
    second.audio.write_bytes(b"harmed")
    assert read_manifest(tmp_path / "set")[1].audio.read_bytes() == b"b.wav"
    assert [clip.key for clip in read_manifest(tmp_path / "set", audio=False)] == ["a", "b"]


def test_nameless_parquet_recordings_are_keyed_by_row(tmp_path):
    records = [{"audio": {"bytes": b"x", "path": None}, "text": text} for text in "一二"]
    clips = read_manifest(write_parquet(tmp_path / "dev.parquet", records), audio=False)
    assert [(clip.key, clip.text) for clip in clips] == [("dev_1", "一"), ("dev_2", "二")]


def test_lists_past_their_limits_are_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_BYTES", 1000)
    monkeypatch.setattr(rows, "_TRUSTED_BYTES", 100)
    monkeypatch.setattr(workbooks, "MAX_UNPACKED", 1000)
    half = gzip.compress(b"\n" * 600)
    large = {"a.csv": " " * 1001, "a.eaf": " " * 1001, "a.gz": gzip.compress(b" " * 1001), "b.gz": half * 2}
    for name, content in large.items():
        with pytest.raises(DataError, match="more than 1 GiB"):
            read_manifest(write(name, content))
    assert len(read_manifest(write("fits.txt.gz", half + gzip.compress(b"a.wav")))) == 1
    with zipfile.ZipFile(tmp_path / "m.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 1001)
    with pytest.raises(DataError, match="unpacks to more"):
        read_manifest(tmp_path / "m.xlsx")


@pytest.mark.parametrize("head", ["Key Text\n", "系统甲的结果\n\n编号 文本\n"])
def test_a_plain_list_may_have_a_header(write, head):
    assert texts(write("h.txt", f"{head}a 一\nb 二\n"), audio=False) == ["一", "二"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("系统甲的结果\na 一\nb 二\n", "line 1 looks like a title"),
        ("a,一\nb,二 三\n", "no header"),
        ("a\ta.wav\t一\nb\tb.wav\t二\n", "no header"),
    ],
)
def test_a_plain_list_of_another_shape_is_refused(write, content, message):
    with pytest.raises(DataError, match=message):
        read_manifest(write("h.txt", content), audio=False)


def test_an_unnamed_column_is_kept_and_pointed_out(write, caplog):
    path = write("m.csv", ",audio,\n0,a.wav,好\n")
    assert (texts(path), "--tier" in caplog.text) == ([None], True)
    assert texts(path, tier="column 3") == ["好"]


def test_lists_in_a_folder_may_be_capitalised(write, tmp_path):
    write("WAV.SCP", "a a.wav\n")
    write("Text", "a 好\n")
    assert texts(tmp_path) == ["好"]
