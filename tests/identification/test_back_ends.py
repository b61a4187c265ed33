"""The back ends and their parts, on features that are drawn and not heard."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fangyan.corpus.clip import Clip
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.identification.back_ends import linear_training, tabpfn
from fangyan.identification.back_ends.linear import Linear
from fangyan.identification.back_ends.neural import Branch, Head
from fangyan.identification.back_ends.objectives import LabelledBatch, Objective
from fangyan.identification.examples import Kind
from fangyan.identification.folds import assign_folds
from fangyan.identification.material import Material, open_table
from fangyan.identification.settings import NeuralSettings, Settings
from fangyan.identification.stored import Source
from fangyan.identification.views import draw_view, through_codec
from fangyan.runtime.placement import choose_placement

LAYERS, WIDTH = 6, 24


def drawn(strengths, labels=CHALLENGE_LABELS, clips=20):
    """Material whose layers tell the labels apart this strongly, and a way to draw a stretch of a label."""
    torch.manual_seed(0)
    centres = torch.randn(len(labels), LAYERS, WIDTH) * torch.tensor(strengths)[:, None]

    def stretch(label):
        return centres[label] + torch.randn(LAYERS, WIDTH)

    def cached(number):
        rows = [stretch(number % len(labels)).half()]
        clip = Clip(str(number), dialect=labels[number % len(labels)], speaker=str(number // 2))
        return SimpleNamespace(clip=clip, kinds=[Kind.CLEAN], seconds=[3.0], read=lambda *_: rows)

    every = [cached(number) for number in range(clips * len(labels))]
    source = Source("drawn", "", tuple(range(1, LAYERS + 1)))
    extractor = SimpleNamespace(source=source, placement=choose_placement("cpu", "float32"))
    return Material(every, assign_folds([each.clip for each in every], "speaker", 5), [extractor]), stretch


def fit_and_try(module, trained, material, stretch, count):
    fitted = module.fit(material, Settings(), lambda items, title: items)
    truth, layers = torch.arange(count) % len(material.labels), [at - 1 for at in fitted.layers[0]]
    scores = trained(fitted.tensors).scores([[stretch(label)[layers, None]] for label in truth])
    return fitted.layers[0], scores.softmax(-1), truth


@pytest.mark.parametrize(("strengths", "layers"), [([0, 2, 0, 0, 0, 0], (2,)), ([2.0] * 6, (5,))])
def test_the_usual_layers_yield_only_to_clearly_better_ones(strengths, layers):
    chosen, probabilities, truth = fit_and_try(linear_training, Linear, *drawn(strengths), 64)
    assert set(layers) <= set(chosen) and (chosen == (5,)) == (layers == (5,))
    assert (probabilities.argmax(-1) == truth).all()


def test_a_tie_for_the_best_keeps_the_usual_layer():
    chosen, probabilities, truth = fit_and_try(linear_training, Linear, *drawn([0, 0, 0, 3, 0.8, 0]), 64)
    assert {4, 5} <= set(chosen) and (probabilities.argmax(-1) == truth).all()


def test_a_killed_run_would_leave_no_table_behind(monkeypatch, tmp_path):
    monkeypatch.setenv("FANGYAN_CACHE", str(tmp_path))
    material, _ = drawn([1.0] * 6, clips=2)
    with open_table(material) as table:
        for layer in (2, 6, 2):
            expected = torch.stack([each.read()[0][layer - 1] for each in material.cached])
            assert table.read(0, layer).equal(expected.float())
        assert os.name == "nt" or not any(tmp_path.iterdir())


def test_probabilities_are_calibrated():
    _, probabilities, truth = fit_and_try(
        linear_training, Linear, *drawn([0, 0, 0, 0, 0.5, 0], clips=60), 2000
    )
    confidence, answers = probabilities.max(-1)
    accuracy = (answers == truth).float().mean()
    assert 0.4 < accuracy < 0.9 and abs(confidence.mean() - accuracy) < 0.06


def test_folds_keep_groups_whole_and_split_a_lone_group_singly():
    clips = [Clip(f"a{n}", dialect="a", speaker=f"s{n % 3}") for n in range(12)]
    clips += [Clip(f"b{n}", dialect="b", speaker="one") for n in range(6)]
    folds = assign_folds(clips, "speaker", 5)
    assert folds.optimistic == ("b",) and len(set(folds.of_clip[12:])) == 5
    assert folds.of_clip[:12] == folds.of_clip[:3] * 4 and len(set(folds.of_clip[:3])) == 3
    assert assign_folds(clips[::-1], "speaker", 5).of_clip == folds.of_clip[::-1]


def test_sixteen_labels_through_an_estimator_that_takes_ten(monkeypatch):
    linear_model = pytest.importorskip("sklearn.linear_model")

    class TenClasses(linear_model.LogisticRegression):
        def fit(self, table, classes):
            assert len(set(classes)) <= 10
            return super().fit(table, classes)

    monkeypatch.setattr(tabpfn, "new_estimator", lambda device: TenClasses())
    _, probabilities, truth = fit_and_try(tabpfn, tabpfn.TabPfn, *drawn([2.0] * 6), 64)
    assert (probabilities.argmax(-1) == truth).all()


def test_the_tabpfn_package_takes_sixteen_labels(random_tabpfn):
    """With random weights in its own format, so this shows that the calls are right and no more."""
    scores = tabpfn.ManyClasses(torch.randn(48, 6), torch.arange(48) % 16).scores(torch.randn(3, 6))
    assert scores.shape == (3, 16) and scores.isfinite().all()


def test_each_extra_loss_reaches_the_layer_weights_and_padding_changes_nothing():
    torch.manual_seed(0)
    stretches = [[torch.randn(2, time, WIDTH)] for time in (12, 7, 1)]
    head = Head([Branch(torch.zeros(2, WIDTH), torch.ones(2, WIDTH), 48)], 3).eval()
    batch = LabelledBatch(stretches, torch.arange(3), torch.tensor([True, True, False]), [[1, 2], [2], []])

    def losses(**settings):
        return Objective(head, ["chaoshan", "minnan", "wuyu"], 2, stretches, NeuralSettings(**settings))(
            batch
        )

    found = losses()
    assert found.keys() == {"dialect", "family", "characters 0", "units 0"}
    for loss in found.values():
        assert torch.autograd.grad(loss, head.branches[0].layer_logits, retain_graph=True)[0].any()
    assert found["dialect"] > losses(hard_negatives=0)["dialect"]
    assert torch.allclose(head(stretches)[0][1], head(stretches[1:2])[0][0], atol=1e-5)


def test_views_are_repeatable_and_sound_even_from_a_tenth_of_a_second(speech):
    for number in range(16):
        view = draw_view(speech[20_000:21_600], number)
        assert len(view) >= 1600 and view.dtype == np.float32 and np.abs(view).max() <= 1
    assert np.array_equal(draw_view(speech, 1), draw_view(speech.copy(), 1))
    for codec in ("libopus", "libmp3lame"):
        assert through_codec(speech, codec, 16_000).std() == pytest.approx(speech.std(), rel=0.2)
