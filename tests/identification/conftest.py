import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

import fangyan
from benchmarks.wav import write_wav
from fangyan.identification.settings import Settings


@pytest.fixture(scope="session")
def phrases(speech):
    """Two "dialects" that even a random encoder tells apart: the halves of the bundled clip."""
    return {"early": speech[:40_000], "late": speech[48_000:88_000]}


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, phrases):
    """A manifest of four noisy takes of each phrase. Only `early` has several speakers."""
    folder, rng, rows = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0), []
    for label, samples in phrases.items():
        for take in range(4):
            key = f"{label}{take}"
            write_wav(
                folder / f"{key}.wav", samples[200 * take :] + rng.normal(0, 1e-3, len(samples) - 200 * take)
            )
            speaker = f"voice{take % 2}" if label == "early" else None
            rows.append(
                {
                    "key": key,
                    "audio": str(folder / f"{key}.wav"),
                    "dialect": label,
                    "speaker": speaker,
                    "text": "你好",
                }
            )
    (folder / "clips.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "clips.jsonl"


@pytest.fixture(scope="session")
def trained(tmp_path_factory, corpus, tiny):
    """An identifier on the first of a tiny Dolphin's layers."""
    folder = tmp_path_factory.mktemp("identifier")
    fangyan.train_identifier(corpus, tiny("dolphin"), folder, Settings(layers=[[1]], views=0))
    return folder


@pytest.fixture
def calls(monkeypatch):
    """`calls(cls)` is a list that gains each module of that class as it runs."""

    def watch(cls):
        seen, forward = [], cls.forward
        monkeypatch.setattr(cls, "forward", lambda self, *a, **k: seen.append(self) or forward(self, *a, **k))
        return seen

    return watch


@pytest.fixture
def random_tabpfn(monkeypatch, tmp_path):
    """The package finds random weights in its own format, and downloads nothing."""
    pytest.importorskip("tabpfn")
    from tabpfn import model_loading
    from tabpfn.architectures import tabpfn_v2

    config = tabpfn_v2.TabPFNV2Config(max_num_classes=10, num_buckets=0, nlayers=1)
    checkpoint = {"state_dict": tabpfn_v2.get_architecture(config).state_dict(), "config": asdict(config)}
    torch.save(checkpoint, tmp_path / model_loading.ModelSource.get_classifier_v2().default_filename)
    monkeypatch.setattr(model_loading.settings.tabpfn, "model_cache_dir", tmp_path)
    monkeypatch.setattr(model_loading, "download_model", None)
