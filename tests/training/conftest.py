from types import SimpleNamespace

import pytest

from fangyan.training import run
from fangyan.training.recipe_file import read_recipe
from tests.training import toy


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """Manifests of the toy language."""
    folder = tmp_path_factory.mktemp("tones")
    return SimpleNamespace(train=toy.write_set(folder, "train", 24), dev=toy.write_set(folder, "dev", 9))


@pytest.fixture
def trained(tmp_path, tones):
    """`trained(**settings)` runs a quick recipe, on the toy language by default, and returns its folder."""

    def train(name="model", train=tones.train, **settings):
        return run.train(read_recipe(toy.write_recipe(tmp_path, train, name, **settings)), quiet=True)

    return train


@pytest.fixture(scope="session")
def fluent(tmp_path_factory, tones):
    """A model that has learnt the toy language from scratch."""
    folder = tmp_path_factory.mktemp("fluent")
    recipe = toy.write_recipe(
        folder,
        toy.write_set(folder, "many", 300),
        data={"validation": tones.dev},
        steps=200,
        batch={"clips": 12},
        optimizer={"rate": 1e-2},
        streaming={"max_chunk": 8, "truncate_seconds": 0.1},
        checkpoints={"every": 20, "average": 2},
    )
    return run.train(read_recipe(str(recipe)), quiet=True)
