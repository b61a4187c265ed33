"""Time fangyan beside its peers, from file to text, one clip at a time and as a batch.

    python -m benchmarks.transcribe whisper-small --manifest clips.jsonl --cache /tmp/models

With firered-lid, the text is the label.
For what int8 and the short window cost in accuracy, add
`--sides fangyan fangyan-float32 fangyan-full-window --modes batch`.
The peers are listed in benchmarks/requirements.txt and tests/oracles/requirements.txt.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import measure

MODELS = ["dolphin-cn-small", "firered-asr2-aed", "firered-lid", "whisper-small"]
MODES = ["single", "batch"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True, help="folder for generated models (up to 10 GB)")
    parser.add_argument("--clips", type=int, help="use this many, spread evenly over the manifest")
    parser.add_argument("--dialects", nargs="+", help="use only clips with these labels")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--sides", nargs="+", help="run only these; accuracy is compared with the first")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--tiny", action="store_true", help="check the set-up on a tiny model of the family")
    parser.add_argument("--json", type=Path, help="also write every measurement and transcript here")
    return parser, parser.parse_args()


def main():
    parser, arguments = parse_arguments()
    # Each side's process imports this module, and must not pay for these.
    from benchmarks import report
    from benchmarks.clips import choose_clips, write_clips
    from benchmarks.lineups import LINEUPS

    if arguments.json and arguments.json.exists():
        parser.error(f"{arguments.json} already exists")
    chosen = choose_clips(arguments.manifest, arguments.dialects, arguments.clips)
    if not chosen:
        parser.error("no clip of the manifest was chosen")
    cache = arguments.cache.resolve()
    lineup = LINEUPS[arguments.model](cache, arguments.tiny)
    names = arguments.sides or [name for name in lineup.sides if name not in lineup.on_request]
    if not set(names) <= set(lineup.sides):
        parser.error(f"the sides are {', '.join(lineup.sides)}")
    os.environ.update(FANGYAN_CACHE=str(cache / "fangyan"), OMP_NUM_THREADS=str(arguments.threads))

    measurements = {}
    with TemporaryDirectory() as folder:
        clips = write_clips(chosen, Path(folder), cut_silence=lineup.random_weights)
        paths = [str(clip.audio) for clip in clips]
        for name in names:
            print(f"Running {name}", file=sys.stderr)
            measurements[name] = measure(lineup.sides[name], paths, arguments.threads, arguments.modes)
    title = arguments.model + (" (tiny stand-in)" if arguments.tiny else "")
    if arguments.json:
        sides = {name: asdict(measurement) for name, measurement in measurements.items()}
        content = {"model": title, "keys": [clip.key for clip in clips], "sides": sides}
        arguments.json.write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding="utf-8")
    print(report.render(title, arguments.threads, lineup, clips, measurements))


if __name__ == "__main__":
    main()
