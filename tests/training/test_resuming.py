import os
import signal
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from fangyan.errors import ModelError
from fangyan.training import workspace
from fangyan.training.network_task import NetworkTask
from tests.training import toy

# Everything that draws random numbers or carries state.
BUSY = {
    "steps": 6,
    "dropout": 0.1,
    "streaming": {},
    "loss": {"timestamps": 0.5},
    "sampling": {"temperature": 0.5, "join": {}},
    "augmentation": {"speed": [0.9, 1.1], "noise": {}, "spec_augment": {}},
    "freeze": {"parts": "decoder", "until": 0.5},
    "checkpoints": {"every": 2, "average": 2},
}
# The fourth file that a run writes is its second state.
KILLED_WHILE_SAVING = """
import os, psutil
from fangyan.cli.app import main
from fangyan.training import workspace

def save_file(tensors, path, metadata, save=workspace.save_file, written=[]):
    save(tensors, path, metadata)
    written.append(path)
    if len(written) == 4:
        os.truncate(path, 1000)
        for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
            process.kill()

workspace.save_file = save_file
main()
"""


def assert_same(first, second, tolerance=0):
    torch.testing.assert_close(toy.weights(first), toy.weights(second), atol=tolerance, rtol=0)


def interrupt(patch, owner, name, call):
    original, calls = getattr(owner, name), iter(range(1, 1000))

    def interrupted(*arguments, **keywords):
        if next(calls) == call:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    patch.setattr(owner, name, interrupted)


def test_a_run_killed_while_saving_resumes_to_the_same_weights(trained, tones, tmp_path, cli):
    recipe = toy.write_recipe(tmp_path, tones.train, "killed", **BUSY, runtime={"workers": 1})
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, "train", recipe]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    killed = subprocess.run(command, env=os.environ | threads, timeout=120, check=False)
    assert killed.returncode == (signal.SIGTERM if os.name == "nt" else -signal.SIGKILL)
    resumed = cli("train", recipe, "--set", "runtime.workers=0")
    assert resumed.status == 0 and "Resuming from step 2." in resumed.err
    assert_same(tmp_path / "killed", trained(**BUSY))
    assert not list((tmp_path / "killed").rglob("*.partial"))


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (workspace, "save_file", 1),
        (workspace.Workspace, "_prune", 2),
        (NetworkTask, "save", 1),
        (workspace.Path, "rmdir", 1),
    ],
)
def test_a_run_interrupted_anywhere_resumes_to_the_same_weights(trained, tones, owner, name, call):
    settings = BUSY | {"data": {"validation": tones.dev}}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, owner, name, call)
        trained("broken", **settings)
    broken, whole = trained("broken", **settings), trained(**settings)
    assert_same(broken, whole)
    assert toy.record(broken)["history"] == toy.record(whole)["history"]


def test_lora_resumes_too(trained, tiny):
    settings = {"model": tiny("dolphin"), "lora": {}, "steps": 4, "checkpoints": {"every": 2}}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, NetworkTask, "losses", 4)
        trained("broken", **settings)
    assert_same(trained("broken", **settings), trained(**settings))


def test_two_processes_and_accumulation_equal_one_large_batch(trained, tones, tmp_path):
    # Five clips split unevenly. The tolerance is a tenth of one step.
    settings = BUSY | {"dropout": 0, "batch": {"clips": 5}, "data": {"validation": tones.dev}, "steps": 4}
    recipe = toy.write_recipe(tmp_path, tones.train, "two", **settings)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    group["OMP_NUM_THREADS"] = "1"
    if os.name == "posix":
        group["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    command = [sys.executable, "-m", "fangyan", "train", recipe, "-q"]
    processes = [
        subprocess.Popen(command, env=os.environ | group | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    one = trained(**settings)
    # More passes than clips, so that some are empty.
    for other in (tmp_path / "two", trained("passes", **settings | {"batch": {"clips": 5, "accumulate": 6}})):
        assert_same(other, one, tolerance=1e-4)
        # Adam would hide a gradient of the wrong scale.
        for tag in ("train/gradient_norm", "train/loss"):
            assert toy.logged(other, tag) == pytest.approx(toy.logged(one, tag), rel=1e-4)
        for dialect, scores in toy.record(one)["validation"].items():
            assert toy.record(other)["validation"][dialect] == pytest.approx(scores, rel=1e-4)


def poison(patch, calls):
    losses, count = NetworkTask.losses, iter(range(1, 1000))

    def poisoned(task, batch, rng):
        return {"loss": losses(task, batch, rng)["loss"] * (torch.nan if next(count) in calls else 1)}

    patch.setattr(NetworkTask, "losses", poisoned)


def test_an_update_without_a_finite_loss_is_skipped_and_counted(trained, monkeypatch):
    poison(monkeypatch, {2})
    folder = trained()
    assert toy.record(folder)["skipped_updates"] == 1
    assert all(tensor.isfinite().all() for tensor in toy.weights(folder).values())


def test_a_diverged_run_stops_and_leaves_a_sound_checkpoint(trained, monkeypatch, tmp_path):
    poison(monkeypatch, range(3, 1000))
    with pytest.raises(ModelError, match=r"diverged.*optimizer\.rate"):
        trained(steps=40, batch={"clips": 1}, checkpoints={"every": 10})
    saved = [load_file(path) for path in (tmp_path / "model").rglob("*.safetensors")]
    assert len(saved) == 2 and all(tensor.isfinite().all() for file in saved for tensor in file.values())


def test_muon_changes_the_update_and_resumes_to_the_same_weights(trained, monkeypatch):
    settings = BUSY | {"optimizer": {"muon": True}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, NetworkTask, "losses", 6)
        trained("broken", **settings)
    whole = trained("whole", **settings)
    assert_same(trained("broken", **settings), whole)
    with pytest.raises(AssertionError):
        assert_same(whole, trained("adamw", **BUSY))
