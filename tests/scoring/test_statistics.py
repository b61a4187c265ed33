import random

import pytest

from fangyan.scoring import Inputs, Row, evaluate
from fangyan.scoring.statistics import correlation

TEXT = "一二三四五六七八九十"


def with_errors(count):
    return Row("错" * count + TEXT[count:])


def test_the_organisers_means_give_their_correlations():
    # The challenge's top three systems, by dialect (Liao, Mu et al., ChinaVoices Challenge 2026).
    accuracy = (
        "85.38 98.62 74.73 67.09 99.48 81.88 43.25 68.14 67.92 67.08 65.99 95.56 86.65 89.35 75.07 87.57"
    )
    cer = "7.32 7.19 9.00 21.89 5.24 7.24 31.01 15.04 12.89 7.36 17.71 4.95 5.96 6.30 5.09 17.37"
    found = correlation([*map(float, accuracy.split())], [*map(float, cer.split())])
    assert (round(found.pearson, 2), round(found.spearman, 2)) == (-0.76, -0.74)


def test_ties_share_ranks_and_constants_have_no_correlation():
    assert correlation([1, 2, 2, 3], [1, 3, 2, 9]).spearman == pytest.approx(0.9486833)
    assert correlation([1, 1, 1], [1, 2, 3]) is None
    assert correlation([1, 2], [1, 2]) is None


def test_the_interval_of_a_proportion_is_the_binomial_one():
    references = {str(n): Row(dialect="wuyu") for n in range(400)}
    system = {str(n): Row(dialect="wuyu" if n % 2 else "kejia") for n in range(400)}
    macro = evaluate(Inputs(references, {"half": system})).systems[0].macro
    assert macro.accuracy_interval == pytest.approx((45.1, 54.9), abs=0.7)


def test_speakers_are_resampled_whole():
    def width(speaker_of):
        references = {str(n): Row(TEXT, "wuyu", speaker_of(n)) for n in range(400)}
        system = {str(n): with_errors(n % 8) for n in range(400)}
        low, high = evaluate(Inputs(references, {"system": system})).systems[0].macro.cer_interval
        return high - low

    by_clip = width(lambda n: None)
    assert width(lambda n: f"voice{n % 8}") > 5 * by_clip
    assert width(lambda n: "alone") == by_clip > 0


def test_the_paired_test_sees_a_small_steady_gain_and_not_noise():
    rng = random.Random(0)
    errors = [rng.randint(0, 9) for _ in range(200)]
    references = {str(n): Row(TEXT, ("wuyu", "kejia")[n < 100]) for n in range(200)}
    systems = {
        "worse": [count + (n % 10 == 0) for n, count in enumerate(errors)],
        "good": errors,
        "shuffled": rng.sample(errors, 200),
    }
    rows = {name: {str(n): with_errors(count) for n, count in enumerate(s)} for name, s in systems.items()}
    tests = {frozenset((t.better, t.worse)): t for t in evaluate(Inputs(references, rows)).comparisons}
    gain = tests[frozenset(("good", "worse"))]
    assert (gain.better, gain.difference) == ("good", pytest.approx(1.0))
    assert gain.p_value < 0.01
    assert tests[frozenset(("good", "shuffled"))].p_value == 1


def test_two_speakers_cannot_make_a_difference_significant():
    references = {str(n): Row(TEXT, "wuyu", f"voice{n % 2}") for n in range(100)}
    systems = {name: dict.fromkeys(references, with_errors(count)) for name, count in (("a", 1), ("b", 5))}
    [test] = evaluate(Inputs(references, systems)).comparisons
    assert test.p_value == pytest.approx(0.5, abs=0.06)
