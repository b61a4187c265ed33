import pytest

from fangyan.errors import UsageError
from fangyan.yaml_text import load_yaml


def chain(first, link, count):
    links = (f"a{n}: &a{n} {link.replace('@', f'*a{n - 1}')}\n" for n in range(1, count))
    return f"a0: &a0 {first}\n" + "".join(links)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chain("[x, x]", "[@, @, @, @, @, @, @, @, @]", 10) + "? *a9\n: 1", "100,000 values"),
        (chain("{x: 1}", "{<<: [@, @, @, @, @, @, @, @, @]}", 10), "100,000 values"),
        (chain("x" * 4000, "[" + "@, " * 1000 + "]", 2), "100,000 values"),
        ("model: " + "[" * 3000 + "]" * 3000, "nest"),
        ("model:\n" + "- " * 3000, "nested more than 32"),
        (chain("[x]", "[@]", 100), "nested more than 32"),
        ("model: &a [*a]", "names no value"),
        ("steps: 1" + ":1" * 100_000, "longer than 4,096"),
        ("output: 2026-13-01", "quote it"),
        ("steps: !!bool perhaps", "cannot be read"),
        ("#" * (2**20 + 1), "over 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_recipe_past_a_limit_is_refused_by_both_commands(cli, tmp_path, text, message):
    path = tmp_path / "recipe.yaml"
    path.write_text(text, "utf-8")
    for command in (("train", path), ("train-identifier", "m.jsonl", "-o", "out", "--recipe", path)):
        result = cli(*command)
        assert (result.status, message in result.err, "recipe.yaml" in result.err) == (2, True, True)


def test_ordinary_aliases_are_read_and_no_object_is_built():
    assert load_yaml("a: &x {b: [1]}\nc: {<<: *x, d: 2}", "here")["c"] == {"b": [1], "d": 2}
    with pytest.raises(UsageError, match="here, line 1"):
        load_yaml("a: !!python/name:os.getcwd", "here")
