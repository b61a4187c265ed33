import pytest

from fangyan import DataError, Hotwords, Options, UsageError
from fangyan.corpus import hotwords as phrases


def listed(hotwords):
    return dict(zip(hotwords.phrases, hotwords.weights, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "解放碑 2.5\n洪崖洞\n",
        "解放碑\t2.5\r\n\r\n  洪崖洞  \r\n",
        "\ufeff热词,权重\n解放碑,2.5\n洪崖洞,\n,\n",
        'Phrase;Weight\n"解放碑";2,5\n"洪崖洞";\n',
        "# ConcurrencyLimit\n解放碑：２.５\n洪崖洞\n洪崖洞\n",
        "解放碑\u30002.5\n洪崖洞",
        "解放碑,2.50E+00\n洪崖洞",
        "解放碑 :2.5\n洪崖洞",
        "重庆地名,\n,\n热词,权重\n解放碑,2.5\n洪崖洞,1",
        'sep=;\n"word";"weight"\n解放碑;2,5\n洪崖洞',
        "# ConcurrencyLimit\n热词：\n解放碑 2.5\n洪崖洞",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert listed(Hotwords.read(tmp_path / "list.txt")) == {"解放碑": 2.5, "洪崖洞": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("张三、李四，王五", {"张三": 1, "李四": 1, "王五": 1}),
        ("Excel\nWord\n权重", {"Excel": 1, "Word": 1, "权重": 1}),
        ("甲" + "\t" * 500_000 + "乙", {"甲": 1, "乙": 1}),
        ("iPhone 15\n解放碑", {"iPhone 15": 1, "解放碑": 1}),
        ("OpenAI 3\n解放碑 2", {"OpenAI": 3, "解放碑": 2}),
        ("iPhone 15,2\n12306", {"iPhone 15": 2, "12306": 1}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_and_several_phrases_on_a_line(text, expected):
    assert listed(Hotwords.parse(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("解放碑 2\n洪崖洞\niPhone 15", "line 3: is 15 a weight or part of the phrase"),
        ("解放碑\n洪崖洞 -1", "line 2: the weight"),
        ("解放碑,101", "at most 100"),
        ("解放碑,1,5", "one weight"),
        ("解放碑,#DIV/0!\n洪崖洞,2", "line 1: other lines have a weight"),
        ("长" * 65, "longer than 64"),
        ("圆周率 " + "3" * 500_000 + "等", "longer than 64"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_lines_are_named(text, message):
    with pytest.raises(DataError, match=message):
        Hotwords.parse(text)


def test_python_takes_lists_mappings_and_paths_but_no_bare_string(tmp_path, monkeypatch):
    (tmp_path / "list.txt").write_text("解放碑\n", "utf-8")
    for source in (["解放碑", " "], {"解放碑": 1}, tmp_path / "list.txt"):
        assert listed(Options(hotwords=source).hotwords) == {"解放碑": 1}
    assert Options(hotwords=[]).hotwords is None
    monkeypatch.setattr(phrases, "MAX_PHRASES", 2)
    for source in ("解放碑", [3], {"解放碑": float("nan")}, ["一", "二", "三"]):
        with pytest.raises(UsageError):
            Options(hotwords=source)
