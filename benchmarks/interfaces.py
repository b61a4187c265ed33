"""Every task through every interface, on one clip, many clips and one long recording of the same speech.

    python -m benchmarks.interfaces MODEL --manifest clips.jsonl

The model must stream and name dialects, and the clips need text. A cell is cold / warm seconds: cold from the
start of the process, and warm once it has done the task for one clip. A command always starts cold.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
import wave
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

TASKS = ["transcribe", "identify", "stream", "score", "train"]
SIZES = ["one", "many", "long"]
# With word times, as the other interfaces give.
REQUESTS = {
    "transcribe": {"fields": {"response_format": "verbose_json", "timestamp_granularities[]": "word"}},
    "identify": {"route": "identifications"},
}
CLIENTS = 16


def write_inputs(folder, manifest, count, hours):
    """For each size: `audio`, the recordings; `heard`, their texts with errors; and `clips`, their parts."""
    from benchmarks.clips import choose_clips, write_clips
    from benchmarks.wav import RATE

    clips = write_clips(list(islice(cycle(choose_clips(manifest, None, None)), count)), folder, False)
    rows = [
        {"key": clip.audio.stem, "audio": str(clip.audio), "text": clip.text, "dialect": clip.dialect}
        for clip in clips
    ]
    parts, path = [], folder / "long.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for row in cycle(rows):
            if (start := file.tell() / RATE) >= hours * 3600:
                break
            file.writeframes(read_pcm(row["audio"]))
            parts.append(
                row
                | {"key": f"part{len(parts)}", "audio": str(path), "start": start, "end": file.tell() / RATE}
            )
    whole = {"key": "long", "audio": str(path), "text": "".join(row["text"] for row in parts)}
    for size, (recordings, pieces) in zip(
        SIZES, [(rows[:1],) * 2, (rows,) * 2, ([whole], parts)], strict=True
    ):
        heard = [
            row | {"text": "".join(row["text"][at : at + 9] for at in range(0, len(row["text"]), 10))}
            for row in recordings
        ]
        for name, content in {"audio": recordings, "heard": heard, "clips": pieces}.items():
            (folder / f"{size}-{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in content))


def read_pcm(path):
    with wave.open(str(path)) as file:
        return file.readframes(file.getnframes())


def recordings(folder, size):
    return [
        Path(json.loads(line)["audio"]) for line in (folder / f"{size}-audio.jsonl").read_text().splitlines()
    ]


def write_recipe(folder, size, model):
    output = folder / f"model-{time.time_ns()}"
    recipe = {"model": model, "output": str(output), "data": {"train": f"{size}-clips.jsonl"}, "epochs": 1}
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return folder / "recipe.yaml"


def python_task(task, model, folder):
    """A function that does the task for a size."""
    import fangyan

    if task == "score":
        from fangyan.scoring import score_files

        return lambda size: score_files(folder / f"{size}-audio.jsonl", folder / f"{size}-heard.jsonl")
    if task == "train":
        from fangyan.training.recipe_file import read_recipe
        from fangyan.training.run import train

        return lambda size: train(read_recipe(write_recipe(folder, size, model)), quiet=True)
    recognizer = fangyan.load(model)

    def stream(size):
        for path in recordings(folder, size):
            live = recognizer.stream()
            live.push(read_pcm(path))
            live.finish()

    many = recognizer.transcribe_many if task == "transcribe" else recognizer.identifier.identify_many
    return stream if task == "stream" else lambda size: list(many(folder / f"{size}-audio.jsonl"))


def python_child(task, model, folder, *sizes):
    run = python_task(task, model, Path(folder))
    for size in ("one", *sizes):
        run(size)
        print(time.time(), flush=True)


def through_python(task, model, folder, sizes):
    code = "import sys; from benchmarks.interfaces import python_child; python_child(*sys.argv[1:])"
    start = time.time()
    printed = subprocess.check_output([sys.executable, "-c", code, task, model, folder, *sizes], text=True)
    return cells(start, list(map(float, printed.split())), sizes)


def cells(start, ends, sizes):
    """`ends` begins with the first run on one clip. Its excess over a warm run is the cost of starting."""
    warm = {size: end - before for size, before, end in zip(sizes, ends, ends[1:], strict=False)}
    return {size: f"{ends[0] - start - warm['one'] + each:.2f} / {each:.2f}" for size, each in warm.items()}


def through_command(task, model, folder, sizes):
    found = {}
    for size in sizes:
        audio, paths = folder / f"{size}-audio.jsonl", recordings(folder, size)
        if task == "stream" and len(paths) > 1:
            continue
        arguments = {
            "score": [audio, folder / f"{size}-heard.jsonl"],
            "train": [write_recipe(folder, size, model), "--quiet"],
            "stream": [paths[0], "--model", model],
        }.get(task, [audio, "--model", model, "-o", folder / f"{task}-{size}.jsonl"])
        start = time.time()
        subprocess.run([sys.executable, "-m", "fangyan", task, *arguments], check=True, capture_output=True)
        found[size] = f"{time.time() - start:.2f}"
    return found


def through_server(task, model, folder, sizes):
    from websockets.asyncio.client import connect

    from benchmarks.serving import serving, upload

    async def stream(port, path):
        async with connect(
            f"ws://127.0.0.1:{port}/v1/audio/stream", ping_interval=None, max_queue=None
        ) as socket:
            await socket.send(json.dumps({"sample_rate": 16000}))
            pcm = read_pcm(path)
            for at in range(0, len(pcm), 1 << 16):
                await socket.send(pcm[at : at + (1 << 16)])
            await socket.send(json.dumps({"type": "end"}))
            assert json.loads([message async for message in socket][-1])["type"] == "done"

    async def client(port, paths):
        for path in paths:
            if task == "stream":
                await stream(port, path)
            else:
                assert (await upload(port, path.read_bytes(), **REQUESTS[task]))[0] == 200

    async def run(port, size):
        paths = iter(recordings(folder, size))
        await asyncio.gather(*(client(port, paths) for _ in range(CLIENTS)))
        return time.time()

    if task in ("score", "train"):
        return {}
    start = time.time()
    with serving(model) as port:
        return cells(start, [asyncio.run(run(port, size)) for size in ("one", *sizes)], sizes)


INTERFACES = {"python": through_python, "command": through_command, "server": through_server}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=lambda name: str(Path(name).resolve()) if Path(name).exists() else name)
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--hours", type=float, default=3)
    arguments = parser.parse_args()

    print(f"| task | through | one clip | {arguments.clips:,} clips | {arguments.hours:g} h |")
    print("|---" * 5 + "|")
    with TemporaryDirectory() as name:
        write_inputs(Path(name), arguments.manifest, arguments.clips, arguments.hours)
        python_task("transcribe", arguments.model, Path(name))  # Prepares the int8 weights.
        for task in arguments.tasks:
            for interface in arguments.interfaces:
                if found := INTERFACES[interface](task, arguments.model, Path(name), SIZES):
                    print(
                        f"| {task} | {interface} | {' | '.join(found.get(size, '') for size in SIZES)} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
