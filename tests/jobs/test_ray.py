"""A private Ray cluster, on a tiny random model."""

import json
import os
import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from benchmarks.wav import write_wav

# Runs in every Python process of the cluster: it notes and stops any attempt to leave this machine.
GUARD = """
import sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open({log!r}, "a") as log:
            print(host, sys.argv[0], file=log)
        raise OSError("not loopback")

sys.addaudithook(guard)
"""


def wait_for(attempt, command):
    deadline = time.monotonic() + 300
    while command.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, psutil.Error):
            if found := attempt():
                return found
        time.sleep(0.1)
    raise AssertionError(Path("err").read_text())


def holder(pipe, processes):
    """The process that has the pipe open."""
    for process in processes:
        with suppress(OSError):
            if any(link.readlink() == pipe for link in Path(f"/proc/{process.pid}/fd").iterdir()):
                return process
    return None


def check_privacy(processes):
    listening = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            assert not any(part.endswith("dashboard.py") for part in process.cmdline())
            listening |= {each.laddr.ip for each in process.net_connections() if not each.raddr}
    assert listening and all(ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker in /proc")
def test_a_cluster_gives_one_process_rows_although_a_worker_is_killed(
    cli, tiny, speech, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    clips = [{"key": f"片段{n}", "audio": f"{n}.wav"} for n in range(12)]
    for n in range(12):
        write_wav(Path(f"{n}.wav"), speech[: 14_000 + 1000 * (n * 5 % 12)])
    Path("7.wav").write_text("not audio")
    clips[9] |= {"start": 0.2, "end": 1.0}
    Path("list.jsonl").write_text("\n".join(map(json.dumps, clips)))
    Path("hot.txt").write_text("𠮷𠮷", "utf-8")
    arguments = ["transcribe", "list.jsonl", "--model", str(tiny("dolphin")), "--hotwords", "hot.txt"]
    arguments += ["--device", "cpu", "--search", "ctc-beam", "--beam", "2", "--no-detect-speech"]
    assert cli(*arguments, "-o", "one.jsonl").status == 1

    # A pipe holds a worker in the middle of its lot, while the other overtakes it.
    pipe = tmp_path / "3.wav"
    pipe.rename("real.wav")
    os.mkfifo(pipe)
    Path("guard").mkdir()
    Path("guard/sitecustomize.py").write_text(GUARD.format(log=str(tmp_path / "left")))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "guard"), prepend=os.pathsep)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    arguments += ["--engine", "ray", "--workers", "2", "--threads", "1", "-o", "ray.jsonl"]

    def open_pipe():
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb")

    with Path("err").open("w") as err, Path("out").open("w") as out:
        command = psutil.Popen([sys.executable, "-m", "fangyan", *arguments], stdout=out, stderr=err)
    try:
        with wait_for(open_pipe, command):
            worker = wait_for(lambda: holder(pipe, command.children(recursive=True)), command)
            check_privacy([command, *command.children(recursive=True)])
            Path("real.wav").replace(pipe)
            worker.kill()
            wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, command)
        assert command.wait(300) == 1
    finally:
        with suppress(psutil.NoSuchProcess):
            command.kill()

    rows = Path("ray.jsonl").read_text("utf-8")
    assert rows == Path("one.jsonl").read_text("utf-8")
    assert len({json.loads(row)["text"] for row in rows.splitlines()}) > 3
    said = Path("err").read_text("utf-8")
    assert said.count("𠮷𠮷") == 1 and "片段7: " in said and "1 of 12 clips failed" in said
    assert "worker died" in said and Path("out").read_text() == ""
    assert not Path("left").exists(), Path("left").read_text()

    # Workers' rows are kept under the same fingerprint as one process's, so either can finish the job.
    write_wav(Path("7.wav"), speech[:16_000])
    done = cli(*arguments[: arguments.index("--engine")], "-o", "ray.jsonl")
    assert done.status == 0 and "11 of 12 clips are already done" in done.err


def test_a_missing_extra_is_named(cli, example, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    done = cli("identify", example, "--engine", "ray")
    assert done.status == 2 and "pip install '.[ray]'" in done.err
