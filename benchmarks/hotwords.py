"""What hotwords gain and cost: errors with and without a list, and decoding time with a long one.

python -m benchmarks.hotwords whisper-small --manifest clips.jsonl --speaker NAME --rule rarest-word
python -m benchmarks.hotwords MODEL --manifest names.jsonl --phrases hotwords.txt --methods graph prompt
python -m benchmarks.hotwords whisper-small --manifest clips.jsonl --clips 12 --distractors 10000 --rounds 3
"""

import argparse
import time
from pathlib import Path

import numpy as np

import fangyan
from benchmarks.hotword_lists import RULES, distractors
from benchmarks.report import paired_difference
from benchmarks.steering import steer_ctc
from fangyan.corpus.manifest import read_manifest
from fangyan.scoring.hotwords import HotwordCounts, HotwordScorer
from fangyan.text.normalise import normalise, tokenise


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--speaker", nargs="+", help="use only these speakers' clips")
    parser.add_argument("--clips", type=int, help="use only the first clips")
    parser.add_argument("--rule", choices=RULES, nargs="+", default=["rarest-word"], help="picks the phrases")
    parser.add_argument("--phrases", type=Path, help="a list, in place of the rule")
    parser.add_argument("--distractors", type=int, default=1000)
    parser.add_argument("--methods", nargs="+", default=["auto"], help="each alone, or joined with +")
    parser.add_argument("--search")
    parser.add_argument("--rounds", type=int, default=1, help="the quickest counts")
    parser.add_argument("--steer", action="store_true", help="random weights: give CTC realistic posteriors")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    clips = [
        clip
        for clip in read_manifest(arguments.manifest)
        if clip.speaker in (arguments.speaker or [clip.speaker])
    ]
    clips = [clip for clip in clips if clip.text][: arguments.clips]
    texts = [normalise(clip.text) for clip in clips]
    recognizer = fangyan.load(arguments.model, device="cpu")
    if arguments.steer:
        recognizer.model.network.ctc.register_forward_hook(lambda *call: steer_ctc(call[2].numpy()))
    names = recognizer.model.family.vocabulary.names
    # A model with a small vocabulary would simply leave most dictionary words out.
    small = len(names) < 5000 or arguments.steer
    alphabet = "".join(name for name in names[:3000] if len(name) == 1 and name >= "一") if small else ""

    def run(count=None, **options):
        start = time.perf_counter()
        events = recognizer.run(clips[:count], fangyan.Options(search=arguments.search, **options))
        heard = [result.text for _, result in events if isinstance(result, fangyan.Transcript)]
        return time.perf_counter() - start, heard

    if arguments.phrases:
        lists = {arguments.phrases.name: list(fangyan.Hotwords.read(arguments.phrases).phrases)}
    else:
        lists = {rule: list(filter(None, dict.fromkeys(map(RULES[rule], texts)))) for rule in arguments.rule}
    sides, scorers = {("", "none"): {}}, {}
    for name, phrases in lists.items():
        hotwords = fangyan.Hotwords.of(phrases + distractors(texts, phrases, arguments.distractors, alphabet))
        scorers[name] = HotwordScorer(phrases), HotwordScorer(hotwords.phrases)
        compiling = run(1, hotwords=hotwords)[0] - run(1, hotwords=hotwords)[0]
        print(f"{name}: {len(phrases)} phrases in a list of {len(hotwords)}; first use +{compiling:.2f} s")
        for method in arguments.methods:
            chosen = () if method == "auto" else method.split("+")
            sides[name, method] = {"hotwords": hotwords, "hotword_methods": chosen}
    rounds = [{side: run(**options) for side, options in sides.items()} for _ in range(arguments.rounds)]
    best = {side: min(each[side] for each in rounds) for side in sides}
    plain_seconds, plain = best.pop(("", "none"))
    for (name, method), (seconds, heard) in best.items():
        print(
            f"{name}, {method}: {plain_seconds:.2f} s to {seconds:.2f} s ({seconds / plain_seconds - 1:+.0%})"
        )
        report(*scorers[name], texts, plain, heard)


def report(spoken, listed, texts, plain, heard):
    before, after = (
        HotwordCounts(*np.array(list(map(spoken.count, tokenise(texts), tokenise(side), strict=True))).T)
        for side in (plain, heard)
    )
    for kind in ("hotword", "other"):
        old, new = getattr(before, f"{kind}_errors"), getattr(after, f"{kind}_errors")
        tokens = getattr(before, f"{kind}_tokens")
        print(
            f"  {kind} errors {old.sum()} to {new.sum()} in {tokens.sum()} characters "
            f"({new.sum() / max(1, old.sum()) - 1:+.0%}); points {paired_difference(new - old, tokens)}"
        )
    alarms = [
        listed.total(zip(tokenise(texts), tokenise(side), strict=True)).false_alarms
        for side in (plain, heard)
    ]
    print(
        f"  recalled {before.recalled.sum()} to {after.recalled.sum()} of {before.spoken.sum()}; "
        f"false alarms {alarms[0]} to {alarms[1]}"
    )


if __name__ == "__main__":
    main()
