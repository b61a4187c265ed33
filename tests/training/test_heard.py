import shutil

import pytest

from fangyan.errors import DataError, ModelError
from fangyan.training import heard
from fangyan.training.corpus import Corpus
from fangyan.training.recipe_file import read_recipe
from tests.training import toy


def test_a_model_is_not_tested_on_what_its_ancestors_heard(trained, tones, tmp_path):
    first = trained("first", steps=1)
    second = trained("second", tones.dev, model=first, network=None, steps=1)
    assert "train3" not in (second / heard.FILE).read_text("utf-8")
    copy = shutil.copy(toy.read_rows(tones.train)[3]["audio"], tmp_path / "renamed.wav")
    held_out = toy.write_rows(tmp_path / "test.jsonl", [{"key": "part", "audio": copy, "start": 0.1}])
    further = {"train": tones.dev, "model": second, "network": None, "steps": 1}
    with pytest.raises(DataError, match=r"base model was trained on .* 1 evaluation clips, such as 'part'"):
        trained(data={"evaluation": held_out}, **further)
    (second / heard.FILE).write_text('{"format": 1}')
    with pytest.raises(ModelError, match="damaged"):
        trained(**further)
    (second / heard.FILE).unlink()  # As in a model from before the record was kept.
    assert trained(data={"evaluation": held_out}, **further).is_dir()


def prepared(tmp_path, train):
    corpus = Corpus.read(read_recipe(toy.write_recipe(tmp_path, train)))
    corpus.prepare(punctuation=False)
    return [each.clip for each in corpus.training]


def test_results_train_on_their_own_span(example, tmp_path):
    row = {"key": "a", "audio": str(example), "model": "m", "duration": 1.0, "text": "一", "segments": []}
    rows = [row | {"start": 1, "end": 2}, row | {"key": "b", "start": 0, "error": "It is damaged."}]
    [clip] = prepared(tmp_path, toy.write_rows(tmp_path / "results.jsonl", rows))
    assert (clip.start, clip.end, clip.duration) == (1, 2, 1)
    with pytest.raises(DataError, match="'a' is the result for a part"):
        prepared(tmp_path, toy.write_rows(tmp_path / "older.jsonl", [row]))


def test_a_recipe_names_the_transcript(example, tmp_path):
    path = tmp_path / "m.csv"
    path.write_text(f"audio,方言,普通话\n{example},我欲去,我要去\n", "utf-8")
    assert prepared(tmp_path, {"manifest": path, "tier": "方言"})[0].text == "我欲去"
