import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fangyan.corpus.clip import Clip
from fangyan.models.registry import open_checkpoint
from fangyan.nn.cache import KVCache
from fangyan.nn.layers import DepthwiseConv
from fangyan.training.network_task import adapt
from fangyan.training.recipe import Recipe
from fangyan.training.task import Sample, TrainingData
from fangyan.training.trainable import quicken_convolutions
from tests.oracles import dolphin


def task_for(folder, **settings):
    recipe = Recipe(model=folder, output="unused", data={"train": "unused"}, steps=1, **settings)
    return adapt(
        recipe, open_checkpoint(folder), TrainingData([Clip("a", text="一二三", dialect="kejia")], [])
    )


def example(task, samples, text="一二", dialect="sichuan", spans=(), rng=None):
    return task.examples.example(Sample(samples, text, dialect, spans), lambda features: features, rng)


def supervised(task, target):
    pairs = zip(target.tokens, target.weights, strict=True)
    return [task.family.vocabulary.names[token] for token, weight in pairs if weight]


def test_dolphin_learns_the_dialect_that_is_known_and_times_when_asked(tiny, speech):
    task = task_for(tiny("dolphin"), loss={"timestamps": 1})
    names = supervised(task, example(task, speech, dialect="kejia").target)
    assert names == ["<zh>", "<DIALECT_RES_0>", "<asr>", "一", "二", "<eos>"]
    assert supervised(task, example(task, speech, "hello", None).target) == [
        "<en>",
        "<asr>",
        "▁hello",
        "<eos>",
    ]
    timed = example(task, speech, spans=[(0, 4.8, "一"), (4.8, 9, "二")], rng=np.random.default_rng(0))
    assert supervised(task, timed.target)[3:] == [
        "<0.00>",
        "一",
        "<5.00>",
        "<5.00>",
        "二",
        "<10.00>",
        "<eos>",
    ]
    assert timed.text == task.family.vocabulary.encode("一二")


def test_whisper_learns_text_and_not_its_prefix(tiny, speech):
    task = task_for(tiny("whisper"))
    target = example(task, speech, "我们今天").target
    assert target.tokens[:4] == list(task.family.prefix) and target.weights == [0, 0, 0, 0, 1, 1, 1]


def test_the_loss_is_that_of_the_decoding_path_with_a_labels_regions_pooled(tiny, speech):
    task = task_for(tiny("dolphin"), loss={"label_smoothing": 0})
    one, network, token = (
        example(task, speech[:20000], dialect="dongbei"),
        task.model,
        task.family.vocabulary.id,
    )
    encoded, lengths = network.encoder(one.features[None], torch.tensor([len(one.features)]))
    cache = KVCache([network.decoder.precompute_cross_kv(encoded, lengths)])
    rows = network.decoder.output(network.decoder(torch.tensor([one.target.tokens]), cache))[0].softmax(-1)
    right = [["<zh>"], ["<LIAONING>", "<JILIN>", "<HEILONGJIANG>"], ["<asr>"], [], ["一"], ["二"], ["<eos>"]]
    attention = -sum(rows[i, list(map(token, names))].sum().log() for i, names in enumerate(right) if names)
    ctc = F.ctc_loss(
        network.ctc(encoded)[0].log_softmax(-1), torch.tensor(one.text), lengths[0], torch.tensor(2), 0, "sum"
    )
    # Beside a longer clip, so that padding is shown to change nothing.
    losses = task.losses(task.examples.collate([one, example(task, speech, "一二三")]), None)
    torch.testing.assert_close(losses["loss"][0], 0.7 * attention + 0.3 * ctc)


def test_chunked_attention_is_the_makers(tiny, speech):
    folder = tiny("dolphin", causal=True)
    checkpoint, oracle = open_checkpoint(folder), dolphin.load(folder)
    network, features = (
        checkpoint.family.network(checkpoint.read()),
        oracle.features(speech),
    )
    encoded, _ = network.encoder(features[None], torch.tensor([len(features)]), chunk=5)
    torch.testing.assert_close(encoded[0], oracle.encode(speech, chunk=5), atol=1e-3, rtol=0)


def test_chunks_and_dropout_apply_in_training_only(tiny, speech):
    folder = tiny("dolphin", causal=True)

    def loss(training, **settings):
        task = task_for(folder, **settings)
        task.model.train(training)
        batch = task.examples.collate([example(task, speech)])
        return task.losses(batch, np.random.default_rng(0) if training else None)["loss"].item()

    for settings in ({"streaming": {"full_context": 0}}, {"dropout": 0.1}):
        assert loss(False, **settings) == loss(True) != loss(True, **settings)


@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper"])
def test_gradient_checkpointing_changes_no_gradient(tiny, speech, family):
    def gradients(checkpointing):
        window = {"padding_seconds": 1} if family == "whisper" else {}
        task = task_for(
            tiny(family), dropout=0.1, runtime={"gradient_checkpointing": checkpointing}, **window
        )
        torch.manual_seed(0)
        task.model.train()
        task.losses(task.examples.collate([example(task, speech[:16000])]), None)["loss"].sum().backward()
        return {name: each.grad for name, each in task.model.named_parameters() if each.requires_grad}

    torch.testing.assert_close(gradients(True), gradients(False))


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_the_quick_convolution_has_the_stock_gradients(precision):
    torch.manual_seed(0)
    # Sums of small whole numbers are exact in either precision, whatever their order.
    x, seed, weight = (torch.randint(-3, 4, shape).float() for shape in [(3, 11, 6), (3, 7, 6), (6, 1, 5)])
    layer = DepthwiseConv(6, 5)
    layer.weight.data, x.requires_grad = weight, True

    def gradients():
        with torch.autocast("cpu", enabled=precision == torch.bfloat16):
            output = layer(x)
        return torch.autograd.grad(output, [x, *layer.parameters()], seed.to(precision))

    stock = gradients()
    quicken_convolutions(layer)
    torch.testing.assert_close(gradients(), stock, atol=0, rtol=0)
