"""Soak a server with good, corrupt, oversized and abandoned uploads, or time it against the command line.

python -m benchmarks.serving soak MODEL --manifest clips.jsonl --seconds 600
python -m benchmarks.serving throughput MODEL --manifest clips.jsonl --clips 100

Memory is read from the server's metrics, which have it on Linux only.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.clips import choose_clips, write_clips

FANGYAN = [sys.executable, "-m", "fangyan"]
UPLOAD_MEGABYTES = 2
KINDS = {"good": 70, "corrupt": 8, "truncated": 7, "oversized": 5, "cut off": 5, "abandoned": 5}
REFUSALS = {"corrupt": 400, "truncated": 400, "oversized": 413}


def command_line(model, paths):
    """The text of each clip, and the seconds from the end of loading to the last row."""
    timed = (
        "import sys, time, fangyan; from fangyan.cli.app import main; load = fangyan.load\n"
        "fangyan.load = lambda *a, **k: (load(*a, **k), print('loaded', flush=True))[0]; main()"
    )
    command = [sys.executable, "-u", "-c", timed, "transcribe", *paths, "--model", model, "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        process.stdout.readline()
        started = time.perf_counter()
        rows = dict(process.stdout.readline().rstrip("\n").split("\t") for _ in paths)
        seconds = time.perf_counter() - started
    return [rows[path.stem] for path in paths], seconds


@contextmanager
def serving(model, *options):
    command = [*FANGYAN, "serve", "--model", model, "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            if "Serving" not in line:
                sys.exit(line)
            yield int(line.rpartition(":")[2])
        finally:
            process.terminate()
            for line in process.stderr:
                if "Stopping" not in line:
                    print(f"server: {line}", end="")


async def exchange(port, head, body=b"", hang_up=None):
    """The status and the body. `hang_up` is the share of the body to send, and how long to stay after it.

    Bare sockets cost the server's cores least, and can hang up anywhere.
    """
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(f"{head}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        share, stay = hang_up or (1, 0)
        sent = memoryview(body)[: round(len(body) * share)]
        for at in range(0, len(sent), 1 << 20):  # In one piece, asyncio would copy it several times.
            writer.write(sent[at : at + (1 << 20)])
            await writer.drain()
        if hang_up:
            return await asyncio.sleep(stay, (None, b""))
        headers = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(re.search(r"content-length: (\d+)", headers, re.I)[1])
        return int(headers.split()[1]), await reader.readexactly(length)
    finally:
        writer.close()
        with suppress(ConnectionError):
            await writer.wait_closed()


async def upload(port, data, hang_up=None, route="transcriptions", fields=None):
    mark = "fangyan-benchmark-boundary"
    head = f"POST /v1/audio/{route} HTTP/1.1\r\nContent-Type: multipart/form-data; boundary={mark}"
    part = f"--{mark}\r\nContent-Disposition: form-data; name="
    before = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in (fields or {}).items())
    before += f'{part}"file"; filename="clip.wav"\r\n\r\n'
    return await exchange(
        port, head, b"".join([before.encode(), data, f"\r\n--{mark}--\r\n".encode()]), hang_up
    )


async def metrics(port):
    _, body = await exchange(port, "GET /metrics HTTP/1.1")
    return {name: float(value) for name, value in re.findall(r"(?m)^(\w+) (\S+)$", body.decode())}


async def soak(port, files, texts, clients, seconds):
    outcomes, wrong, samples = Counter(), Counter(), []
    deadline = time.monotonic() + seconds

    async def client(chance):
        while time.monotonic() < deadline:
            [kind] = chance.choices(list(KINDS), KINDS.values())
            data = files[index := chance.randrange(len(files))]
            if kind == "corrupt":
                data = b"RIFF" + chance.randbytes(20_000)
            elif kind == "truncated":
                data = data[: len(data) // 2]
            elif kind == "oversized":
                data = bytes(UPLOAD_MEGABYTES * 1_000_000 + 1)
            hang_up = {"cut off": (chance.random() * 0.9, 0), "abandoned": (1, chance.random())}.get(kind)
            status, body = await upload(port, data, hang_up)
            outcomes[kind, status or "-"] += 1
            if status == 429:
                await asyncio.sleep(1)
            elif kind == "good":
                wrong[kind] += status != 200 or json.loads(body)["text"] != texts[index]
            else:
                wrong[kind] += status != REFUSALS.get(kind)

    async def watch():
        while time.monotonic() < deadline:
            samples.append((await metrics(port))["process_resident_memory_bytes"] / 1e6)
            await asyncio.sleep(seconds / 100)

    await asyncio.gather(watch(), *(client(random.Random(seed)) for seed in range(clients)))
    await asyncio.sleep(2)
    after = await metrics(port)
    for (kind, status), count in sorted(outcomes.items(), key=str):
        print(f"{kind:10} {status:>3} {count:6}")
    print(f"wrong answers: {wrong.total()} {dict(+wrong)}")
    fifths = [samples[len(samples) * n // 5 : len(samples) * (n + 1) // 5] for n in range(5)]
    print("median MB in each fifth:", *(f"{statistics.median(each):.0f}" for each in fifths))
    queued = after["fangyan_queued_requests"]
    print(f"afterwards: {queued:.0f} queued, {after['process_open_fds']:.0f} files open")
    return wrong.total() + queued


async def throughput(port, files, texts, clients):
    waiting, answers = iter(enumerate(files)), {}

    async def client():
        for index, data in waiting:
            answers[index] = json.loads((await upload(port, data))[1]).get("text")

    await metrics(port)
    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return time.perf_counter() - started, sum(answers[index] != text for index, text in enumerate(texts))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("test", choices=["soak", "throughput"])
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--dialect", nargs="+")
    parser.add_argument("--clips", type=int, default=40)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--queue", type=int, default=24, help="For the soak: fewer than the clients.")
    arguments = parser.parse_args()

    with TemporaryDirectory() as folder:
        chosen = choose_clips(arguments.manifest, arguments.dialect, arguments.clips)
        clips = write_clips(chosen, Path(folder), cut_silence=False)
        files = [clip.audio.read_bytes() for clip in clips]
        texts, alone = command_line(arguments.model, [clip.audio for clip in clips])
    audio = sum(clip.duration for clip in clips)
    print(f"{len(clips)} clips, {audio:.0f} s, {len(set(texts))} different texts", flush=True)
    if arguments.test == "soak":
        limits = ["--max-upload-mb", UPLOAD_MEGABYTES, "--max-queue", arguments.queue]
        with serving(arguments.model, *limits) as port:
            faults = asyncio.run(soak(port, files, texts, arguments.clients, arguments.seconds))
    else:
        with serving(arguments.model) as port:
            served, faults = asyncio.run(throughput(port, files, texts, arguments.clients))
        print(f"command line {alone:.2f} s, server {served:.2f} s: {alone / served:.0%} of its throughput")
        print(f"different texts: {faults}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
