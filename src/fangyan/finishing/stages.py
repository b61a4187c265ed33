"""The finishing stages that the options ask for, in the order in which they run."""

from collections.abc import Callable, Sequence
from functools import partial

from fangyan.finishing.script import convert_script
from fangyan.options import Options
from fangyan.results import Segment

# A stage takes consecutive segments that are ready, and gives them back changed, with their times kept.
Stage = Callable[[Sequence[Segment]], list[Segment]]


def finishing_stages(options: Options, mixes_scripts: bool = False) -> list[Stage]:
    """`mixes_scripts` says that the model writes traditional forms among simplified ones."""
    return [partial(convert_script, script=options.script, is_mixed=mixes_scripts)]


def run_stages(stages: Sequence[Stage], segments: Sequence[Segment]) -> list[Segment]:
    for stage in stages:
        segments = stage(segments)
    return list(segments)
