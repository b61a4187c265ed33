import pytest

from benchmarks.lineups import Lineup
from benchmarks.measure import Side
from benchmarks.report import conditions


@pytest.mark.parametrize("steer", [None, "decoder", "ctc"])
def test_the_report_tells_only_of_steering_that_was_done(steer):
    text = conditions(Lineup({"fangyan": Side("ours", "model", {"steer": steer} if steer else {})}, {}, True))
    assert ("steered" in text, "CTC" in text) == (steer is not None, steer == "ctc")
