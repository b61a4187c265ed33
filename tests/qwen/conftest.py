from functools import cache, partial
from types import SimpleNamespace

import pytest

import fangyan
from fangyan.training import run
from fangyan.training.recipe_file import read_recipe
from tests.training import toy

OPENINGS = {
    "chinese": ("ĠChinese",),
    "cantonese": ("ĠCantonese",),
    "silence": ("ĠNone",),
    "other": ("Ġwu",),
    "shan3xi": ("ĠChinese", "Ġshan", "3", "xi"),
}


@pytest.fixture(scope="session")
def scripted(tiny):
    """`scripted("shan3xi")` is a model that opens its reply so, and goes on with `text` or at random."""

    def folder(opening, text=(), **variant):
        return tiny("qwen", says=("language", *OPENINGS[opening], "<asr_text>", *text), **variant)

    return folder


@pytest.fixture(scope="session")
def recognizer():
    @cache
    def load(folder, precision="float32"):
        return fangyan.load(folder, device="cpu", precision=precision)

    return load


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    write = partial(toy.write_set, folder, characters=toy.CHARACTERS[:4])
    return SimpleNamespace(train=write("train", 300), dev=write("dev", 9))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tones):
    """`trained(base, **settings)` runs a quick recipe on the toy language, and returns the model's folder."""

    def train(base, train=tones.train, **settings):
        recipe = toy.write_recipe(tmp_path_factory.mktemp("run"), train, model=base, **settings)
        return run.train(read_recipe(recipe), quiet=True)

    return train


@pytest.fixture(scope="session")
def fluent(tiny, trained):
    """A model that has learnt the toy language's labels and text."""
    return trained(tiny("qwen"), steps=300, batch={"clips": 10}, optimizer={"rate": 6e-3, "clip": 1})
