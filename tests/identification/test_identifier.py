"""Using a trained identifier."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fangyan
from benchmarks.wav import write_wav
from fangyan.identification.settings import Settings
from fangyan.nn.branchformer import BranchformerBlock
from fangyan.nn.decoder import Decoder


def test_the_folder_is_versioned_and_holds_no_pickle(trained):
    assert sorted(path.name for path in trained.iterdir()) == ["identifier.json", "identifier.safetensors"]
    description = json.loads((trained / "identifier.json").read_text())
    assert (description["format"], description["labels"]) == (1, ["early", "late"])


def test_an_identifier_stored_in_format_1_gives_what_it_gave(phrases):
    """If this fails, users' identifiers have changed their answers too."""
    folder = Path(__file__).parent / "format-1"
    encoder = folder.parents[1] / "training" / "format-1"
    identifier = fangyan.load_identifier(folder, models=[encoder], device="cpu", precision="float32")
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
    result = joint.transcribe(clip)
    assert blocks == list(joint.engine.network.encoder.blocks)
    assert result.text and result.text == plain.transcribe(clip).text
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


def test_other_encoders_are_refused_and_a_moved_one_is_accepted(cli, trained, tiny, example, tmp_path):
    wrong = cli("identify", example, "--identifier", trained, "--model", tiny("dolphin", seed=1))
    assert wrong.status == 2 and "was trained on" in wrong.err

    path = shutil.copytree(trained, tmp_path / "copy") / "identifier.json"
    description = json.loads(path.read_text())
    for place, message in [(tmp_path / "gone", "no longer there"), (tiny("dolphin", seed=1), "have changed")]:
        description["encoders"][0]["model"] = str(place)
        path.write_text(json.dumps(description))
        done = cli("identify", example, "--identifier", path.parent)
        assert done.status == 1 and message in done.err
    assert cli("identify", example, "--identifier", path.parent, "--model", tiny("dolphin")).status == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "Upgrade fangyan"), ({"weights": "0"}, "is damaged"), ({"encoders": 3}, "is damaged")],
)
def test_a_newer_or_damaged_folder_is_refused(trained, tmp_path, change, message):
    path = shutil.copytree(trained, tmp_path / "copy") / "identifier.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(fangyan.ModelError, match=message):
        fangyan.load_identifier(path.parent)
