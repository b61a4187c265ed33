"""The finishing stages that the options ask for, in the order in which they run.

A stage is imported only when it is wanted, since each brings a model or a grammar with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from fangyan.finishing.script import convert_script
from fangyan.models.download import locate_helper
from fangyan.options import Hub, Options
from fangyan.results import Segment

# A stage takes consecutive segments that are ready, and gives them back changed, with their times kept.
Stage = Callable[[Sequence[Segment]], list[Segment]]


def finishing_stages(options: Options, mixes_scripts: bool = False, hub: Hub = "auto") -> list[Stage]:
    """`mixes_scripts` says that the model writes traditional forms among simplified ones."""
    stages: list[Stage] = [partial(convert_script, script=options.script, is_mixed=mixes_scripts)]
    if options.punctuation != "off":
        stages.append(_punctuator(options.punctuation, hub))
    if options.numerals != "as-written":
        from fangyan.finishing.numerals import write_numerals

        traditional = None if options.script == "as-written" else options.script != "simplified"
        stages.append(partial(write_numerals, style=options.numerals, traditional=traditional))
    if not options.words:  # The stages before this one use their times.
        stages.append(lambda segments: [replace(each, words=()) for each in segments])
    return stages


def run_stages(stages: Sequence[Stage], segments: Sequence[Segment]) -> list[Segment]:
    for stage in stages:
        segments = stage(segments)
    return list(segments)


@lru_cache(maxsize=4)
def _punctuator(model: str, hub: Hub) -> Stage:
    from fangyan.finishing.punctuation import load_punctuator

    return load_punctuator(None if model == "on" else locate_helper(model, "punctuation", hub))
