"""macOS, Windows and Python 3.14 do not fork: a worker starts afresh, and is sent all that it needs."""

import multiprocessing
import pickle

import pytest

from fangyan.corpus.manifest import read_manifest
from fangyan.training.loading import Loader
from fangyan.training.recipe_file import read_recipe
from fangyan.training.sampling import Draw
from fangyan.training.task import TrainingData
from fangyan.training.tasks import open_start
from tests.training import toy


@pytest.fixture
def spawning():
    usual = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    yield
    multiprocessing.set_start_method(usual, force=True)


@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper", "qwen"])
def test_a_spawned_worker_gives_the_same_losses(trained, tiny, spawning, family):
    settings = {"model": tiny(family), "steps": 2, "augmentation": {"noise": {}, "spec_augment": {}}}
    if family == "dolphin":
        settings["hotwords"] = {"method": "encoder"}
    spawned, alone = (trained(f"{count}", **settings, runtime={"workers": count}) for count in (1, 0))
    assert len(losses := toy.logged(spawned, "train/loss")) == 2
    assert losses == pytest.approx(toy.logged(alone, "train/loss"), rel=1e-5)


def test_a_worker_is_not_sent_the_audio_that_validation_cached(tones, tmp_path):
    recipe, clips = read_recipe(toy.write_recipe(tmp_path, tones.train)), list(read_manifest(tones.train))
    loader = Loader(recipe, open_start(recipe).build(TrainingData(clips, [])).examples, on_cuda=False)
    before = len(pickle.dumps(loader))
    [loaded] = loader.load([[Draw((clip,)) for clip in clips]])
    assert len(loaded.draws) == len(clips) and len(pickle.dumps(loader)) < before + 1000
