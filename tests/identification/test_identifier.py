"""Using a trained identifier."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fangyan
from benchmarks.wav import write_wav
from fangyan.identification.back_ends import tabpfn
from fangyan.identification.settings import Settings
from fangyan.identification.stored import written_place
from fangyan.nn.branchformer import BranchformerBlock
from fangyan.nn.decoder import Decoder


class NearestMean:
    """In the place of TabPFN, whose weights are not part of an identifier."""

    def fit(self, table, labels):
        self.means = np.stack([table[labels == label].mean(0) for label in np.unique(labels)])
        return self

    def predict_proba(self, table):
        nearness = 1 / (1 + np.linalg.norm(table[:, None] - self.means, axis=-1))
        return nearness / nearness.sum(1, keepdims=True)


def test_the_folder_is_versioned_and_holds_no_pickle(trained):
    assert sorted(path.name for path in trained.iterdir()) == ["identifier.json", "identifier.safetensors"]
    description = json.loads((trained / "identifier.json").read_text("utf-8"))
    assert (description["format"], description["labels"]) == (2, ["early", "late"])


@pytest.mark.parametrize("back_end", ["linear", "neural", "tabpfn"])
def test_an_identifier_stored_in_format_1_gives_what_it_gave(phrases, monkeypatch, back_end):
    """If this fails, users' identifiers have changed their answers too. The neural one has a tuned layer."""
    monkeypatch.setattr(tabpfn, "new_estimator", lambda device: NearestMean())
    folder = Path(__file__).parent / "format-1" / back_end
    identifier = fangyan.load_identifier(folder, device="cpu", precision="float32")
    for label, expected in json.loads((folder / "results.json").read_bytes()).items():
        result = identifier.identify(phrases[label], 16_000)
        assert result.dialect == label and result.dialect_probabilities == pytest.approx(expected, abs=1e-3)


def test_no_needless_layer_runs(trained, phrases, calls):
    identifier = fangyan.load_identifier(trained)
    blocks, decoders = calls(BranchformerBlock), calls(Decoder)
    assert identifier.identify(phrases["late"], 16_000).dialect == "late"
    assert (len(blocks), len(decoders)) == (1, 0)


def test_a_long_file_gets_a_label_per_segment_and_one_overall(cli, trained, phrases, tmp_path):
    gap = np.zeros(32_000)
    long = np.concatenate([phrases["late"], gap, phrases["early"], gap, phrases["late"]])
    write_wav(tmp_path / "long.wav", long + np.random.default_rng(1).normal(0, 1e-3, len(long)))
    lines = [
        line.split("\t")
        for line in cli("identify", tmp_path / "long.wav", "--identifier", trained).out.splitlines()
    ]
    assert [line[1] for line in lines] == ["late", "early", "late", "late"]
    assert lines[0][0].startswith("0.00-") and lines[-1][0] == "long"


def test_transcribing_shares_the_encoder_pass(trained, tiny, corpus, calls):
    clip = corpus.with_name("early1.wav")
    plain, joint = fangyan.load(tiny("dolphin")), fangyan.load(tiny("dolphin"), identifier=trained)
    alone, blocks = fangyan.load_identifier(trained).identify(clip), calls(BranchformerBlock)
    result, passes = joint.transcribe(clip), len(blocks)
    assert result.text and result.text == plain.transcribe(clip).text
    assert len(blocks) == 2 * passes  # The identifier added none.
    assert result.dialect_probabilities == pytest.approx(alone.dialect_probabilities)


def test_another_model_can_transcribe(cli, trained, tiny, corpus):
    clip = corpus.with_name("late1.wav")
    done = cli("transcribe", clip, "--model", tiny("firered"), "--identifier", trained, "--format", "jsonl")
    assert json.loads(done.out)["dialect"] == "late"
    assert cli("transcribe", clip, "--identifier", trained, "--dialect", "sichuan").status == 2


def test_scores_are_fused(trained, tiny, corpus, tmp_path):
    fangyan.train_identifier(corpus, tiny("dolphin"), tmp_path, Settings(layers=[[2]], views=0))

    def odds(folders, **options):
        result = fangyan.load_identifier(folders, **options).identify(corpus.with_name("late2.wav"))
        return np.log(result.dialect_probabilities["late"] / result.dialect_probabilities["early"])

    first, second = odds(trained), odds(tmp_path)
    assert first != second and odds([trained, tmp_path]) == pytest.approx((first + second) / 2, abs=1e-3)
    assert odds(trained, views=2) == odds(trained, views=2) != first


def test_other_encoders_are_refused(cli, trained, tiny, example):
    wrong = cli("identify", example, "--identifier", trained, "--model", tiny("dolphin", seed=1))
    assert wrong.status == 2 and "was trained on" in wrong.err


def test_an_identifier_moves_alone_or_with_its_model(cli, corpus, tiny, example, tmp_path, monkeypatch):
    def identify(folder, *options):
        return cli("identify", example, "--identifier", tmp_path / folder, "--precision=float32", *options)

    model = shutil.copytree(tiny("dolphin"), tmp_path / "ours" / "runs" / "model")
    fangyan.train_identifier(corpus, model, tmp_path / "ours" / "mine", Settings(layers=[[1]], views=0))
    assert tmp_path.name not in (tmp_path / "ours" / "mine" / "identifier.json").read_text("utf-8")
    shutil.copytree(tmp_path / "ours" / "mine", tmp_path / "alone")
    expected = identify("ours/mine").out
    assert expected and identify("alone").out == expected

    (tmp_path / "ours").rename(tmp_path / "theirs")
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "another machine"))
    assert (lost := identify("alone")).status == 1 and "--model" in lost.err
    model = tmp_path / "theirs" / "runs" / "model"
    assert identify("alone", "--model", model).out == identify("alone").out == expected
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "a third"))
    assert identify("theirs/mine").out == expected

    shutil.copytree(tiny("dolphin", seed=1), model, dirs_exist_ok=True)
    assert (changed := identify("theirs/mine")).status == 1 and "have changed" in changed.err


@pytest.mark.parametrize(
    ("model", "identifier", "written"),
    [
        ("home/li/work/runs/kejia", "home/li/work/mine", "../runs/kejia"),
        ("home/li/clients/acme/kejia", "home/li/mine", "../kejia"),
        ("home/li/kejia", "home/wang/mine", "../kejia"),
        ("mine/whisper-small", "mine", "./whisper-small"),
    ],
)
def test_only_a_short_way_to_the_model_is_written(tmp_path, monkeypatch, model, identifier, written):
    monkeypatch.setenv("HOME", str(tmp_path / "home" / "li"))
    assert written_place(str(tmp_path / model), tmp_path / identifier) == written


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "Upgrade fangyan"), ({"weights": "0"}, "is damaged"), ({"encoders": 3}, "is damaged")],
)
def test_a_newer_or_damaged_folder_is_refused(trained, tmp_path, change, message):
    path = shutil.copytree(trained, tmp_path / "copy") / "identifier.json"
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | change))
    with pytest.raises(fangyan.ModelError, match=message):
        fangyan.load_identifier(path.parent)


def test_an_identifier_that_says_cantonese_has_whisper_write_it(tiny, corpus, tmp_path):
    renamed = corpus.with_name("renamed.jsonl")
    renamed.write_text(
        corpus.read_text("utf-8").replace('"dialect": "late"', '"dialect": "cantonese"'), "utf-8"
    )
    fangyan.train_identifier(renamed, tiny("whisper"), tmp_path, Settings(layers=[[1]], views=0))
    clips = [corpus.with_name(f"{name}1.wav") for name in ("early", "late")]
    results = fangyan.load(tiny("whisper"), identifier=tmp_path).transcribe_many(clips, beam=1)
    assert [(each.dialect, each.segments[0].language) for each in results] == [
        ("early", "zh"),
        ("cantonese", "yue"),
    ]
