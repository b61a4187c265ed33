"""Whisper before and after it is adapted to one dialect, with Mandarin replayed.

    python -m benchmarks.adaptation MANIFEST FOLDER [--dialect minnan] [--set KEY=VALUE]

In order of key, every third clip of the dialect is tested and the others are learnt. In order of name, the
last Mandarin speaker is tested and the others are replayed.
"""

import argparse
from pathlib import Path

from benchmarks.experiment import RECIPES, print_comparison, score_model, write_sets
from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest
from fangyan.training.recipe_file import parse_changes, read_recipe
from fangyan.training.run import train


def split(clips: list[Clip], dialect: str) -> dict[str, list[Clip]]:
    clips = sorted((clip for clip in clips if clip.text), key=lambda clip: clip.key)
    own = [clip for clip in clips if clip.dialect == dialect]
    mandarin = [clip for clip in clips if clip.dialect == "mandarin" and clip.speaker]
    speakers = sorted({clip.speaker for clip in mandarin})
    if len(own) < 3 or len(speakers) < 2:
        raise SystemExit(f"The manifest needs three transcribed {dialect} clips and two Mandarin speakers.")
    return {
        "dialect": [clip for place, clip in enumerate(own) if place % 3 != 2],
        "replay": [clip for clip in mandarin if clip.speaker != speakers[-1]],
        "test": own[2::3] + [clip for clip in mandarin if clip.speaker == speakers[-1]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("folder", type=Path, help="for the sets, the model and the transcripts")
    parser.add_argument("--dialect", default="minnan")
    parser.add_argument("--set", action="append", default=[], help="changes a key of the recipe")
    arguments = parser.parse_args()
    folder = arguments.folder
    write_sets(split(read_manifest(arguments.manifest), arguments.dialect), folder)
    (path := folder / "recipe.yaml").write_bytes((RECIPES / "adaptation" / "whisper.yaml").read_bytes())
    recipe = read_recipe(path, parse_changes(arguments.set))
    models = {"before": recipe.model, "after": train(recipe)}
    test = folder / "test.jsonl"
    print_comparison(*(score_model(model, test, folder / f"{name}.jsonl") for name, model in models.items()))


if __name__ == "__main__":
    main()
