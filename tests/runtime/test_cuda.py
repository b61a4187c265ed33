"""The CUDA path with tiny random models: on the GPU if there is one, and else on a simulated device."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState, PartialState

import fangyan
from fangyan.identification.back_ends import neural_training, tabpfn
from fangyan.identification.settings import NeuralSettings, Settings
from fangyan.nn.network import Network
from fangyan.recognition.decoding import decode
from fangyan.runtime import graphs
from fangyan.runtime.cuda import cuda_obstacle
from fangyan.runtime.placement import choose_placement
from fangyan.training.recipe_file import read_recipe
from fangyan.training.run import train
from tests.identification.test_identifier import NearestMean
from tests.media import write_media
from tests.runtime.real_cuda import counted
from tests.runtime.simulated_cuda import plugged_in
from tests.streaming.drive import finals, run
from tests.training import toy

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")]

IS_REAL = cuda_obstacle() is None
needs_gradients = pytest.mark.skipif(not IS_REAL, reason="the simulated device computes no gradients")
VARIANTS = {
    "dolphin": {"hotword_module": True, "prompt": True},
    "qwen": {"says": ("language", "ĠChinese", "<asr_text>")},
}


@pytest.fixture(autouse=True)
def counts():
    if not IS_REAL and (sys.platform != "linux" or torch.backends.cuda.is_built()):
        pytest.skip("needs a GPU, or PyTorch's CPU build for Linux to simulate one")
    with counted() if IS_REAL else plugged_in() as counts:
        yield counts


@pytest.fixture(scope="module")
def clips(speech):
    return [speech[:12_000], speech[9_000:30_123], speech[40_000:41_600]]


def load(tiny, family, **where):
    return fangyan.load(tiny(family, **VARIANTS.get(family, {})), **where)


def half_precision():
    return "bfloat16" if torch.cuda.get_device_capability() >= (8, 0) else "float16"


def out_of_memory(*_):
    raise torch.OutOfMemoryError


@pytest.mark.skipif(IS_REAL, reason="checks the simulation")
def test_the_simulated_device_keeps_cudas_rules():
    ones = torch.ones(2, device="cuda")
    assert (ones + torch.tensor(1))[torch.tensor([0])].tolist() == [2]
    for mistake in (lambda: ones + torch.ones(2), lambda: torch.ones(2)[ones.long()], ones.numpy):
        with pytest.raises(RuntimeError):
            mistake()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="capturing"):
        ones.sum().item()


@pytest.mark.parametrize(
    ("family", "search", "beam"),
    [
        ("dolphin", "ctc-greedy", None),
        ("dolphin", "rescore", None),
        ("firered", "attention", None),
        ("firered", "attention", 1),
        ("whisper", "attention", None),
    ],
)
def test_searches_give_the_cpus_text_and_times(tiny, clips, monkeypatch, family, search, beam):
    monkeypatch.setattr(graphs, "_STEPS_AHEAD", 4)
    models = [load(tiny, family, device=each, precision="float32").model for each in ("cpu", "auto")]
    options = fangyan.Options(search=search, beam=beam)
    for plain, placed in zip(*(each.decode(clips, options) for each in models), strict=True):
        assert (placed.pieces, placed.region) == (plain.pieces, plain.region)
        assert placed.hypothesis.score == pytest.approx(plain.hypothesis.score, abs=1e-3)
        assert [time.start for time in placed.times or ()] == [time.start for time in plain.times or ()]


def test_whisper_writes_the_cpus_time_tokens_in_a_long_clip(tiny, clips, speech):
    models = [load(tiny, "whisper", device=each, precision="float32").model for each in ("cpu", "auto")]
    both = (each.decode([np.resize(speech, 14 * 16_000), clips[0]], fangyan.Options()) for each in models)
    for plain, placed in zip(*both, strict=True):
        assert placed.hypothesis.tokens == plain.hypothesis.tokens != ()
        assert placed.language == plain.language
        assert [time.start for time in placed.times] == pytest.approx([time.start for time in plain.times])


@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper", "qwen"])
def test_the_defaults_run_with_every_hotword_method(tiny, clips, counts, family):
    model, clips = load(tiny, family).model, clips[2:] if family == "qwen" else clips[:2]
    assert model.placement.dtype == getattr(torch, half_precision())
    plain = decode(model, clips, fangyan.Options(words=False))[-1]
    phrase = b"".join(plain.pieces).decode(errors="ignore")[:2] or "天气"
    biased = decode(model, clips, fangyan.Options(hotwords={phrase: 100, "天气": 1}))[-1]
    assert biased.pieces and (counts["replays"] > 0) == (family in ("firered", "whisper"))


def test_a_stream_gives_the_cpus_text(tiny, speech):
    both = (
        fangyan.load(tiny("dolphin", causal=True), device=each, precision="float32")
        for each in ("cpu", "cuda")
    )
    plain, placed = (finals(run(each.stream(), speech[:30_000], 12_000)) for each in both)
    assert placed == plain != []


@pytest.mark.parametrize("back_end", ["linear", "neural", "tabpfn"])
def test_identifiers_train_and_then_agree_with_the_cpu(tiny, clips, tmp_path, monkeypatch, back_end):
    monkeypatch.setattr(tabpfn, "new_estimator", lambda device: NearestMean())
    monkeypatch.setattr(neural_training, "_LEAST_STEPS_PER_EPOCH", 1)
    rows = [
        {"key": str(at), "audio": write_media(tmp_path / f"{at}.wav", clips[1][at * 900 :]), "dialect": label}
        for at, label in enumerate(["wuyu", "minnan"] * 2)
    ]
    neural = NeuralSettings(epochs=1, unfreeze=1) if back_end == "neural" else NeuralSettings()
    settings, folder = Settings(back_end, [[1]], folds=2, views=0, neural=neural), tmp_path / "identifier"
    fangyan.train_identifier(
        toy.write_rows(tmp_path / "clips.jsonl", rows), tiny("firered"), folder, settings
    )
    both = (fangyan.load_identifier(folder, device=each, precision="float32") for each in ("cpu", "cuda"))
    plain, placed = (each.identify(clips[0], 16_000).dialect_probabilities for each in both)
    assert placed == pytest.approx(plain, abs=1e-3) and len(plain) == 2


@pytest.fixture
def trained(tmp_path, monkeypatch):
    """`trained(name, runtime, **settings)` runs a quick recipe on the toy language."""
    if not IS_REAL:
        monkeypatch.setattr(PartialState, "default_device", torch.device("cuda"))
    clips, held_out = toy.write_set(tmp_path, "train", 3), toy.write_set(tmp_path, "dev", 2)

    def run(name, runtime, clips=clips, **settings):
        AcceleratorState._reset_state(reset_partial_state=True)  # It keeps a process's first device.
        settings |= {"data": {"validation": held_out}, "runtime": {"device": "auto"} | runtime}
        return train(read_recipe(toy.write_recipe(tmp_path, clips, name, **settings)), quiet=True)

    yield run
    AcceleratorState._reset_state(reset_partial_state=True)


def test_a_model_goes_through_training_under_autocast(trained):
    record = toy.record(trained("model", {"precision": "auto"}, steps=1))
    assert record["precision"] == half_precision() and record["validation"]
    assert record["skipped_updates"] == 0


@needs_gradients
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_the_toy_language_is_learnt_in_mixed_precision(trained, tmp_path, precision):
    settings = {"steps": 200, "batch": {"clips": 12}, "optimizer": {"rate": 1e-2}}
    clips, unseen = toy.write_set(tmp_path, "many", 300), toy.write_set(tmp_path, "unseen", 9)
    model = fangyan.load(trained("model", {"precision": precision, "workers": 2}, clips, **settings))
    pairs = zip(model.transcribe_many(unseen, detect_speech=False), toy.read_rows(unseen), strict=True)
    assert sum((heard.text, heard.dialect) == (row["text"], row["dialect"]) for heard, row in pairs) >= 8


@needs_gradients
@pytest.mark.parametrize("method", [{}, {"lora": {"rank": 2}}, {"optimizer": {"muon": True}}], ids=str)
@pytest.mark.parametrize("family", ["dolphin", "firered", "whisper", "qwen"])
def test_every_family_learns_as_it_does_on_the_cpu(trained, tiny, family, method):
    def losses(name, **runtime):
        return toy.logged(trained(name, runtime, model=tiny(family), steps=4, **method), "train/loss")

    plain = losses("plain", device="cpu")
    assert len(plain) == 4 and losses("placed") == pytest.approx(plain, rel=0.01)
    assert losses("mixed", precision="auto", gradient_checkpointing=True) == pytest.approx(plain, rel=0.1)


def test_a_search_is_recorded_once_and_its_clips_add_no_waits(tiny, clips, counts):
    model, seen = load(tiny, "firered", precision="float32").model, []
    for copies in (1, 4):
        counts.clear()
        decode(model, [clips[0], *[clips[2]] * 4] * copies, fangyan.Options())
        seen.append((counts["recordings"], counts["waits"]))
    assert seen[0] == seen[1] and seen[0][0] == 2  # The short clips run out of room, and are tried again.


def test_only_one_thread_at_a_time_has_graphs():
    def search():
        with graphs.RecordedSteps(None):
            return True

    with ThreadPoolExecutor(1) as pool:
        with graphs.RecordedSteps(None), pytest.raises(TimeoutError):
            (other := pool.submit(search)).result(0.1)
        assert other.result()


def test_attention_is_not_planned_again_for_each_length():
    torch.backends.cuda.enable_cudnn_sdp(True)
    choose_placement("auto", "auto")
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_batch_that_does_not_fit_is_halved(tiny, clips, tmp_path):
    recognizer = load(tiny, "dolphin", precision="float32")
    paths = [write_media(tmp_path / f"{at}.wav", clip) for at, clip in enumerate([*clips, clips[0]])]
    expected = [each.text for each in recognizer.transcribe_many(paths, detect_speech=False)]
    recognizer.model.network.encoder.register_forward_pre_hook(
        lambda _, inputs: out_of_memory() if inputs[0].numel() > 100 * 80 else None
    )
    rows = list(recognizer.transcribe_many(paths, detect_speech=False))
    assert "ran out of memory" in rows.pop(1).error
    assert [(each.text, each.error) for each in rows] == [(expected[at], None) for at in (0, 2, 3)]


def test_a_model_that_does_not_fit_is_a_clear_error(tiny, monkeypatch):
    monkeypatch.setattr(Network, "to", out_of_memory)
    with pytest.raises(fangyan.ModelError, match="--device cpu"):
        load(tiny, "firered")
