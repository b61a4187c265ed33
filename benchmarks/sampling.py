"""Natural against temperature sampling, with one dialect cut to 3% of the training clips.

    python -m benchmarks.sampling TRAIN_MANIFEST TEST_MANIFEST FOLDER [--dialect cantonese] [--set KEY=VALUE]

Both runs use the tutorial's recipe, shortened, and differ in sampling.temperature alone.
"""

import argparse
from pathlib import Path

from benchmarks.experiment import RECIPES, print_comparison, score_model, write_sets
from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest
from fangyan.training.recipe_file import parse_changes, read_recipe
from fangyan.training.run import train

SHARE, STEPS = 0.03, 800
TEMPERATURES = {"natural": 1.0, "temperature": 0.5}


def cut(clips: list[Clip], dialect: str) -> list[Clip]:
    others = [clip for clip in clips if clip.dialect != dialect]
    own = [clip for clip in clips if clip.dialect == dialect]
    kept = round(len(others) * SHARE / (1 - SHARE))
    if not 0 < kept <= len(own):
        raise SystemExit(f"{len(own)} {dialect} clips among {len(clips)} cannot be cut to {SHARE:.0%}.")
    return others + own[:kept]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("folder", type=Path, help="for the cut set, the models and the transcripts")
    parser.add_argument("--dialect", default="cantonese")
    parser.add_argument("--set", action="append", default=[], help="changes a key of the recipe")
    arguments = parser.parse_args()
    folder, test = arguments.folder, arguments.test
    write_sets({"train": cut(read_manifest(arguments.train), arguments.dialect)}, folder)
    common = {"data": {"train": folder / "train.jsonl", "evaluation": test}, "steps": STEPS}
    scores = []
    for name, temperature in TEMPERATURES.items():
        own = {"sampling.temperature": temperature, "output": folder / name}
        recipe = read_recipe(
            RECIPES / "tutorial" / "recipe.yaml", common | parse_changes(arguments.set) | own
        )
        scores.append(score_model(train(recipe), test, folder / f"{name}.jsonl"))
    print_comparison(*scores)
    for each in scores:
        print(f"{each.name}: {each.dialects[arguments.dialect].accuracy:.1f}% of {arguments.dialect} named")


if __name__ == "__main__":
    main()
