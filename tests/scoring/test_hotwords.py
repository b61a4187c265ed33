import json

import pytest

from fangyan.scoring.hotwords import HotwordCounts, HotwordScorer


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("我在解放碑等你", (1, 1, 0, 3, 0, 4, 0)),
        ("我再解放杯等你", (1, 0, 0, 3, 1, 4, 1)),
        ("我在解放的碑等你", (1, 0, 0, 3, 1, 4, 0)),
        ("我在解放碑洪崖洞等你", (1, 1, 1, 3, 0, 4, 3)),
        ("", (1, 0, 0, 3, 3, 4, 4)),
    ],
)
def test_errors_are_shared_out(hypothesis, expected):
    assert HotwordScorer(["解放碑", "洪崖洞"]).count("我在解放碑等你", hypothesis) == HotwordCounts(*expected)


@pytest.mark.parametrize("rules", [[], ["--official"]])
def test_the_command_measures_a_list_in_either_script(cli, tmp_path, rules):
    files = {
        "text": "a 我去廣州\nb 你好\n",
        "heard.txt": "a 我去广州。\nb 你解放碑\n",
        "list.txt": "廣州 2\n解放碑\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8")
    command = [
        "score",
        tmp_path / "text",
        tmp_path / "heard.txt",
        "--hotwords",
        tmp_path / "list.txt",
        *rules,
    ]
    found = json.loads(cli(*command, "--json").out)["hotwords"]
    assert [found[key] for key in ("recall", "false_alarms", "hotword_cer", "other_cer")] == [100, 1, 0, 75]
    assert "75.00 (3/4)" in cli(*command, "--report", tmp_path / "report.html").out
    assert "75.00 (3/4)" in (tmp_path / "report.html").read_text("utf-8")
