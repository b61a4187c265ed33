import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

REFERENCES = [
    {"key": "a", "text": "我要去解放碑。", "dialect": "四川"},
    {"key": "b", "text": "今天很热", "dialect": "sichuan"},
    {"key": "c", "text": "唔該你哋", "dialect": "cantonese"},
]
ANSWERS = [
    {"key": "a", "text": "我要去解放杯", "dialect": "sichuan"},
    {"key": "b", "text": "今天热", "dialect": "wuhan"},
    {"key": "c", "text": "唔该你哋啦", "dialect": "cantonese"},
]


@pytest.fixture
def write(tmp_path):
    def write_rows(name, rows, without=None):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            "".join(json.dumps({k: v for k, v in r.items() if k != without}) + "\n" for r in rows)
        )
        return path

    return write_rows


@pytest.fixture
def reference(write):
    return write("reference.jsonl", REFERENCES)


@pytest.fixture
def scores(cli):
    def run(*arguments):
        result = cli("score", *arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run


def prediction(key, reference, hypothesis, truth="wuyu", answer="wuyu", **others):
    sides = {"ref_text": reference, "pred_text": hypothesis, "ref_dialect": truth, "pred_dialect": answer}
    return {"utt_id": key, **sides, "error": "", **others}


def test_macro_pooled_and_confusion(scores, write, reference):
    result = scores(reference, write("system.jsonl", ANSWERS))
    assert (result["macro_cer"], result["pooled_cer"]) == (22.5, 21.4286)
    assert (result["macro_accuracy"], result["pooled_accuracy"]) == (75, 66.6667)
    assert list(result["dialects"]["sichuan"].values()) == [2, 1, 10, 1, 1, 0]
    assert result["confusion"] == {"cantonese": {"cantonese": 1}, "sichuan": {"sichuan": 1, "wuhan": 1}}


def test_the_table_shows_the_official_figure_and_missing_dialects(cli, write):
    out = cli("score", write("p.jsonl", [prediction("a", "你好.", "你好")])).out
    macro = next(line for line in out.splitlines() if line.startswith("macro"))
    assert macro.split()[1:4] == ["0.00", "0.0-0.0", "33.33"]
    assert "Only 1 of the challenge's 16 dialects" in out


def test_failed_and_missing_rows_are_wholly_wrong_unless_official(scores, write, reference):
    system = write("system.jsonl", [ANSWERS[0], ANSWERS[2] | {"error": "crash"}, {"key": "z", "text": "多"}])
    result = scores(reference, system)
    assert (result["macro_cer"], result["macro_accuracy"]) == (75, 25)
    assert (result["failed"], result["missing"], result["unexpected"]) == (1, 1, 1)
    assert scores(reference, system, "--official")["macro_cer"] == result["official"]["macro_cer"] == 16.6667


def test_only_official_rules_cut_loops_and_compare_labels_exactly(scores, write):
    path = write("p.jsonl", [prediction("a", "我要去解放碑", "我要去解放碑" * 3, answer="WuYu")])
    result = scores(path)
    assert (result["macro_cer"], result["macro_accuracy"]) == (200, 100)
    assert (result["official"]["macro_cer"], result["official"]["macro_accuracy"]) == (0, 0)


def test_a_dialect_without_tokens_scores_zero_only_officially(scores, write):
    result = scores(write("p.jsonl", [prediction("a", "你好", "你"), prediction("b", "", "多", "kejia")]))
    assert (result["macro_cer"], result["pooled_cer"], result["official"]["macro_cer"]) == (50, 100, 25)


def test_raw_output_stands_in_for_missing_fields(scores, write):
    row = prediction("a", "你好", None, answer="", pred_full="language Chinese wuyu<asr_text>你")
    result = scores(write("p.jsonl", [row]), "--official")
    assert (result["macro_cer"], result["macro_accuracy"]) == (50, 100)


def test_either_task_alone_or_a_whole_submission(scores, write, reference):
    asr, lid = write("entry/asr.jsonl", ANSWERS, "dialect"), write("entry/lid.jsonl", ANSWERS, "text")
    for paths, expected in [
        ([asr], (22.5, None)),
        ([lid], (None, 75)),
        ([asr.parent], (22.5, 75)),
        ([asr, lid], (22.5, 75)),
    ]:
        result = scores(reference, *paths)
        assert (result["macro_cer"], result["macro_accuracy"]) == expected


def test_references_without_text_or_label_are_left_out_and_counted(scores, write):
    extra = [{"key": "d", "text": None, "dialect": "kejia"}, {"key": "e", "text": "一二三四五六"}]
    answers = [{"key": key, "text": "一二三四五六", "dialect": "kejia"} for key in "de"]
    result = scores(write("r.jsonl", REFERENCES + extra), write("h.jsonl", ANSWERS + answers))
    assert (result["macro_cer"], result["pooled_cer"], result["pooled_accuracy"]) == (22.5, 15, 75)
    assert "1 reference without text" in str(result["notes"])
    assert "1 reference without a dialect label" in str(result["notes"])


def test_key_text_files(scores, tmp_path):
    (tmp_path / "ref.txt").write_text("a 你好\nb 再见\n", encoding="utf-8")
    (tmp_path / "hyp.txt").write_text("b\na 你 好\n", encoding="utf-8")
    assert scores(tmp_path / "ref.txt", tmp_path / "hyp.txt")["macro_cer"] == 50


def test_several_systems_are_ranked(cli, scores, write, reference):
    paths = [
        write("weak.jsonl", ANSWERS),
        write("ids.jsonl", ANSWERS, "text"),
        write("best.jsonl", REFERENCES),
    ]
    result = scores(reference, *paths)
    assert [system["name"] for system in result["systems"]] == ["best", "weak", "ids"]
    assert result["comparisons"][0]["difference"] == 22.5
    assert cli("score", reference, *paths).out.splitlines()[3].split()[:3] == ["1", "best", "0.00"]


def test_prediction_files_are_ranked_only_on_the_same_references(cli, scores, write):
    one = write("one.jsonl", [prediction("a", "你好", "你好")])
    two = write("two.jsonl", [prediction("a", "你好", "你"), prediction("b", "再见", "再见")])
    assert [(s["name"], s["macro_cer"]) for s in scores(one, two)["systems"]] == [("two", 25), ("one", 50)]
    assert (
        "another reference for 'a'" in cli("score", one, write("x.jsonl", [prediction("a", "别", "别")])).err
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"key": "z", "text": "好"}], "No key of system is in the reference"),
        ([{"key": "a", "error": "crash"}], "Every row of system has an error"),
        ([{"key": "a", "words": "好"}], "neither transcripts nor dialect labels"),
        ([{"key": "a", "text": "好" * 50_001}], "the limit is 50,000"),
        ([prediction("a", "好", 3)], "pred_text of 'a' is not text"),
    ],
)
def test_unusable_hypotheses_are_explained(cli, write, reference, rows, message):
    result = cli("score", reference, write("system.jsonl", rows))
    assert result.status == 1
    assert message in result.err


def test_empty_references_have_no_error_rate(cli, write):
    result = cli("score", write("r.jsonl", [{"key": "a", "text": "。"}]), write("h.jsonl", ANSWERS))
    assert result.status == 1
    assert "Every reference text is empty" in result.err


def test_a_reference_alone_is_wrong_usage(cli, reference):
    assert cli("score", reference).status == 2


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_report_has_every_section_and_is_not_replaced_unasked(cli, write, reference, tmp_path):
    report = tmp_path / "report.html"
    command = [
        "score",
        reference,
        write("a.jsonl", ANSWERS),
        write("b.jsonl", ANSWERS, "text"),
        "--report",
        report,
    ]
    assert cli(*command).status == 0
    text = Page(report).text
    for wanted in (
        "Leaderboard",
        "By dialect",
        "Confusion",
        "Error composition",
        "against CER",
        "碑 → 杯",
        "Worst",
    ):
        assert wanted in text
    assert cli(*command).status == 2
    assert cli(*command, "--overwrite").status == 0
    assert cli(*command[:-1], reference, "--overwrite").status == 2


@pytest.mark.parametrize("options", [[], ["--official"]])
def test_text_from_files_stays_text(cli, write, tmp_path, options):
    markup = '"><img src=x onerror=alert(1)></style><script>\x1b[2J'
    path = write("<img>.jsonl", [prediction(markup, "a&lt;好" + markup, markup * 2, markup, "x" + markup)])
    result = cli("score", path, "--report", tmp_path / "r.html", *options)
    page = Page(tmp_path / "r.html")
    assert markup in page.text
    assert not page.tags & {"img", "script", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert "\x1b" not in result.out


def test_scoring_never_imports_torch(write, reference, tmp_path):
    arguments = ["score", reference, write("system.jsonl", ANSWERS), "--report", tmp_path / "r.html"]
    command = [sys.executable, "-X", "importtime", "-m", "fangyan", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "numpy" in modules
    assert not modules & {"torch", "av", "scipy", "rich"}


@pytest.mark.parametrize("named", [["asr.jsonl", "lid.jsonl"], ["."]])
def test_a_submission_beside_its_reference_is_what_gets_scored(scores, write, tmp_path, named):
    reference = write("manifest.jsonl", REFERENCES)
    write("asr.jsonl", ANSWERS, without="dialect")
    write("lid.jsonl", ANSWERS, without="text")
    for source in (reference, tmp_path):
        result = scores(source, *(tmp_path / name for name in named))
        assert (result["macro_cer"], result["macro_accuracy"]) == (22.5, 75)


@pytest.mark.parametrize("command", ["score", "data check"])
def test_tables_are_printed_whatever_the_locale(write, monkeypatch, command):
    path = write("四川.jsonl", [row | {"audio": "没有.wav"} for row in REFERENCES])
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    arguments = [*command.split(), path, *([path] if command == "score" else [])]
    result = subprocess.run([sys.executable, "-m", "fangyan", *arguments], capture_output=True)
    assert "四川" in result.stdout.decode() and not result.stderr


def test_a_sheet_from_chinese_excel_is_scored_against_utf8_results(scores, tmp_path):
    (tmp_path / "sheet.csv").write_text("编号,文本,方言\na,吃饭没得,四川。\nb,你好,ｗｕｙｕ\n", "gb18030")
    rows = [
        {"key": "a", "text": "吃饭没得", "dialect": "sichuan"},
        {"key": "b", "text": "你好", "dialect": "wuyu"},
    ]
    (tmp_path / "ours.jsonl").write_text(
        "\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "utf-8"
    )
    found = scores(tmp_path / "sheet.csv", tmp_path / "ours.jsonl", "--encoding", "gb18030")
    assert (found["macro_cer"], found["macro_accuracy"]) == (0, 100)
