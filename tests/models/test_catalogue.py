import hashlib
import os
import re

import pytest

import fangyan
from fangyan.errors import UsageError
from fangyan.models.catalogue import CATALOGUE, DEFAULT_MODEL, find_entry
from fangyan.models.digests import file_digest
from fangyan.models.dolphin import REGIONS
from fangyan.models.download import locate, resolve
from fangyan.models.repositories import repository_entry, with_files


def test_no_two_models_share_weights_or_a_repository():
    weights = [list(entry.files.values())[-1] for entry in CATALOGUE.values()]
    assert all(re.fullmatch("[0-9a-f]{64}", digest) for digest in weights)
    assert len(set(weights)) == len(CATALOGUE)
    places = [
        (hub, r) for entry in CATALOGUE.values() for hub, ids in entry.repositories.items() for r in ids
    ]
    assert len(set(places)) == len(places)


def test_dolphin_files_and_repositories_follow_the_makers_spelling():
    default = CATALOGUE[DEFAULT_MODEL]
    assert list(default.files) == ["train.yaml", "units.txt", "small.cn.pt"]
    assert default.repositories["huggingface"][0] == "DataoceanAI1/dolphi-cn-dialect-small"
    assert default.repositories["modelscope"][0] == "DataoceanAI/dolphin-cn-dialect-small"
    assert "base.cn.streaming.pt" in CATALOGUE["dolphin-cn-base-streaming"].files


def test_a_name_may_be_in_any_letter_case():
    assert find_entry("Whisper-Small").name == "whisper-small"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("wisper-small", "Did you mean whisper-small"),
        ("dolphin-small", "Did you mean dolphin-cn-small"),
        ("whisper-large", "Did you mean whisper-large-v3"),
        ("", "Choose from dolphin-cn-small"),
        ("~nobody-at-all/model", "nor a folder"),
    ],
)
def test_a_misspelt_name_is_refused_with_the_nearest(name, advice):
    with pytest.raises(UsageError, match=advice):
        locate(name)


def test_a_misspelt_hub_is_refused(tmp_path):
    with pytest.raises(UsageError, match="Did you mean modelscope"):
        fangyan.load(tmp_path, hub="modelscop")


def test_a_folder_never_stands_in_for_the_model_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "whisper-small").mkdir()
    assert resolve("whisper-small") is CATALOGUE["whisper-small"]
    assert locate("./whisper-small").samefile(tmp_path / "whisper-small")
    with pytest.raises(UsageError, match="no model folder"):
        locate(tmp_path / "whisper-base")


def test_a_weights_file_is_refused_in_favour_of_its_folder(tmp_path):
    (tmp_path / "small.cn.pt").touch()
    with pytest.raises(UsageError, match="Name the folder"):
        locate(str(tmp_path / "small.cn.pt"))


def test_a_digest_is_computed_once_for_each_version_of_a_file(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"one")
    written = path.stat().st_mtime_ns
    assert file_digest(path) == hashlib.sha256(b"one").hexdigest()
    path.write_bytes(b"two")
    os.utime(path, ns=(written, written))
    assert file_digest(path) == hashlib.sha256(b"one").hexdigest()
    os.utime(path, ns=(written, written + 10**9))
    assert file_digest(path) == hashlib.sha256(b"two").hexdigest()


def test_a_digest_survives_a_damaged_or_unwritable_cache(tmp_path, monkeypatch):
    path = tmp_path / "weights"
    path.write_bytes(b"one")
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path / "cache"))
    digest = file_digest(path)
    (record,) = (tmp_path / "cache" / "digests").iterdir()
    record.write_bytes(b"\xff")
    assert file_digest(path) == digest
    monkeypatch.setenv("FANGYAN_CACHE", str(path / "beneath-a-file"))
    assert file_digest(path) == digest


def test_dolphins_labels_are_known_before_it_is_downloaded():
    assert CATALOGUE[DEFAULT_MODEL].labels == tuple(sorted(set(REGIONS.values())))


def test_an_id_names_a_repository_unless_its_owner_is_a_folder_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve("OpenAI/whisper-small") is CATALOGUE["whisper-small"]
    assert resolve("runs/kejia").repositories["huggingface"] == ("runs/kejia",)
    (tmp_path / "runs").mkdir()
    with pytest.raises(UsageError, match="nor a folder"):
        resolve("runs/kejia")


@pytest.mark.parametrize(
    ("listed", "wanted"),
    [
        (
            "config.json pytorch_model.bin model.safetensors modeling.py run/model.safetensors",
            "config.json model.safetensors",
        ),
        (
            "pytorch_model.bin.index.json pytorch_model-1-of-2.bin pytorch_model-2-of-2.bin "
            "training_args.bin vocab.json",
            "vocab.json pytorch_model.bin.index.json pytorch_model-1-of-2.bin pytorch_model-2-of-2.bin",
        ),
        ("base.cn.pt train.yaml units.txt README.md", "train.yaml units.txt base.cn.pt"),
    ],
)
def test_only_a_repositorys_data_is_chosen(listed, wanted):
    assert list(with_files(repository_entry("a/b"), listed.split()).files) == wanted.split()
