import csv
import json
import random
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.scoring import score_files
from fangyan.scoring.loops import cut_loop
from fangyan.scoring.official import official_tokens
from fangyan.scoring.official_script import simplify

FIELDS = ("tokens", "substitutions", "deletions", "insertions")


def counts_by_key(path):
    tally = score_files(path, official=True).systems[0].tally
    return {
        key: {field: tally.column(field)[row] for field in FIELDS}
        for row, key in enumerate(tally.keys)
        if tally.column("transcribed")[row]
    }


def test_json_equals_the_organisers_results(shared, cli):
    expected = json.loads((shared / "scoring/expected.json").read_text("utf-8"))
    result = json.loads(cli("score", shared / "scoring/predictions.jsonl", "--official", "--json").out)
    assert {name: result[name] for name in expected} == expected
    beside = json.loads(cli("score", shared / "scoring/predictions.jsonl", "--json").out)["official"]
    assert beside["macro_cer"] == expected["macro_cer"]


def test_every_utterance_equals_the_organisers_counts(shared):
    with (shared / "scoring/expected-by-utterance.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        expected = {row["key"]: {field: int(row[field]) for field in FIELDS} for row in rows}
    assert counts_by_key(shared / "scoring/predictions.jsonl") == expected


def test_edge_cases_equal_the_organisers_counts(shared):
    path = shared / "scoring/edge-cases.jsonl"
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    assert counts_by_key(path) == {row["utt_id"]: row["expected"] for row in rows}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("乾淨的乾隆", "干净的乾隆"), ("乾 隆", "干 隆"), ("店舖甦醒", "店舖苏醒"), ("乾乾淨淨", "干干净净")],
)
def test_conversion_uses_the_organisers_tables(text, expected):
    assert simplify(text) == expected


def tokens_one_character_at_a_time(text):
    tokens, is_open = [], False
    for character in " ".join(text.split()):
        category = unicodedata.category(character)
        if is_open and character.isascii() and character != " ":
            tokens[-1] += character
            is_open = not (character == ">" and tokens[-1][0] == "<")
        elif character in " !,?、。！，；？：「」︰『』《》" or category == "Cn":
            is_open = False
        else:
            tokens.append(character)
            is_open = category != "Lo"
    return [bare for token in tokens if (bare := re.sub("<.*?(>|$)", "", token.upper()))]


@given(
    st.lists(
        st.text("ab<<>>,.!_ \t\x1c\x00ßéＱ。、“好の𠊎〇\u0378\u3000", max_size=30) | st.text(), min_size=20
    )
)
def test_references_are_split_as_described(texts):
    for text in texts:
        assert list(official_tokens(text, "")[0]) == tokens_one_character_at_a_time(simplify(text))


def cut_by_trying_every_block(text):
    def winner(items, lengths, fewest, count):
        blocks = [
            (length * copies, copies, -start, start + length)
            for length in lengths
            for start in range(len(items) - length + 1)
            if (copies := count(items, start, length)) >= fewest
        ]
        return max(blocks)[-1] if blocks else None

    def consecutive(items, start, length):
        copies = 1
        while items[start + copies * length :][:length] == items[start : start + length]:
            copies += 1
        return copies

    def anywhere(items, start, length):
        block = items[start : start + length]
        return sum(items[at : at + length] == block for at in range(len(items)))

    matches = list(re.finditer(r"[A-Za-z0-9]+|\S", text))
    pieces = [match[0] for match in matches]
    kept = winner(pieces, range(8, len(pieces)), 2, consecutive)
    if not kept and len(pieces) >= 36:
        kept = winner(pieces, range(12, 41), 3, anywhere)
    if kept:
        return text[: matches[kept - 1].end()]
    return text[: winner(text, range(6, len(text)), 3, consecutive)].strip()


def test_loops_are_cut_as_described():
    rng = random.Random(0)
    cut = 0
    for _ in range(300):
        alphabet = rng.choice(["甲乙", "甲乙丙丁戊", "aA1 甲", "ha "])
        blocks = ["".join(rng.choices(alphabet, k=rng.randint(1, 15))) for _ in range(2)]
        parts = [
            rng.choice(blocks) + rng.choice(["", "", "子", "丑", "寅"]) for _ in range(rng.randint(1, 7))
        ]
        text = " ".join("".join(parts).split())
        assert cut_loop(text) == cut_by_trying_every_block(text), text
        cut += cut_loop(text) != text
    assert 50 < cut < 250


def test_a_long_loop_is_cut_to_its_first_copy():
    assert cut_loop("开头" + "今天天气真的很好啊哈" * 500) == "开头今天天气真的很好啊哈"
