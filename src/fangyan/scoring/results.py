"""What scoring returns. Rates are percentages; None means that there was nothing to measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fangyan.scoring.hotwords import HotwordCounts
from fangyan.scoring.statistics import Correlation, correlation
from fangyan.scoring.tally import Counts, Tally

Metric = Literal["cer", "accuracy"]
METRICS: tuple[Metric, ...] = ("cer", "accuracy")


class Figure(NamedTuple):
    """Both rates for one dialect, or for all of them."""

    cer: float | None = None
    accuracy: float | None = None
    cer_interval: tuple[float, float] | None = None  # 95%.
    accuracy_interval: tuple[float, float] | None = None

    def rate(self, metric: Metric) -> float | None:
        return self.cer if metric == "cer" else self.accuracy

    def interval(self, metric: Metric) -> tuple[float, float] | None:
        return self.cer_interval if metric == "cer" else self.accuracy_interval


@dataclass(frozen=True, slots=True)
class Scores:
    """One system under one set of rules."""

    name: str
    macro: Figure
    pooled: Figure
    dialects: Mapping[str, Figure]
    counts: Mapping[str, Counts]  # By dialect.
    tally: Tally
    failed: int  # Rows with an error.
    missing: int  # References with no row.
    unexpected: int  # Rows with no reference.
    official: Scores | None = None  # Beside the default rules, without intervals.
    hotwords: HotwordCounts | None = None

    @property
    def metrics(self) -> list[Metric]:
        return [metric for metric in METRICS if self.pooled.rate(metric) is not None]

    def points(self) -> dict[str, tuple[float, float]]:
        """Accuracy and CER of the dialects that have both."""
        return {
            label: (figure.accuracy, figure.cer)
            for label, figure in self.dialects.items()
            if figure.accuracy is not None and figure.cer is not None
        }

    def to_dict(self) -> dict[str, Any]:
        shown = ("utterances", "identified", "tokens", "substitutions", "deletions", "insertions")
        found = correlate(self.points())
        return {
            "name": self.name,
            **self._headline(),
            "dialects": {
                label: {field: getattr(counts, field) for field in shown}
                for label, counts in self.counts.items()
            },
            "dialect_rates": {label: figure._asdict() for label, figure in self.dialects.items()},
            "totals": self.tally.total()._asdict(),
            "confusion": self.tally.confusion(),
            "correlation": found and found._asdict(),
            "failed": self.failed,
            "missing": self.missing,
            "unexpected": self.unexpected,
            **({"official": self.official._headline()} if self.official else {}),
            **({"hotwords": self.hotwords.rates() | self.hotwords._asdict()} if self.hotwords else {}),
        }

    def _headline(self) -> dict[str, Any]:
        return {
            f"{kind}_{field}": value
            for kind, figure in (("macro", self.macro), ("pooled", self.pooled))
            for field, value in figure._asdict().items()
            if field in METRICS or value is not None
        }


class Comparison(NamedTuple):
    """A paired test of two systems' macro rates."""

    metric: Metric
    better: str
    worse: str
    difference: float  # Percentage points.
    p_value: float


@dataclass(frozen=True, slots=True)
class Evaluation:
    official: bool
    systems: Sequence[Scores]  # Best first: by macro CER, then by macro accuracy.
    dialects: Sequence[str]
    comparisons: Sequence[Comparison]
    notes: Sequence[str]  # What a reader needs to know before quoting the figures.

    @property
    def metrics(self) -> list[Metric]:
        return [metric for metric in METRICS if any(metric in system.metrics for system in self.systems)]

    def ranking(self, metric: Metric) -> list[Scores]:
        """The systems that did this task, best first."""
        sign = 1 if metric == "cer" else -1
        entered = (system for system in self.systems if metric in system.metrics)
        return sorted(entered, key=lambda system: sign * (system.macro.rate(metric) or 0))

    def mean_rate(self, dialect: str, metric: Metric) -> float | None:
        """A dialect's mean over the systems that have a rate for it."""
        rates = (system.dialects.get(dialect, Figure()).rate(metric) for system in self.systems)
        known = [rate for rate in rates if rate is not None]
        return sum(known) / len(known) if known else None

    def points(self) -> dict[str, tuple[float, float]]:
        """Mean accuracy and mean CER of the dialects that have both."""
        return {
            dialect: (accuracy, cer)
            for dialect in self.dialects
            if (accuracy := self.mean_rate(dialect, "accuracy")) is not None
            and (cer := self.mean_rate(dialect, "cer")) is not None
        }

    def to_dict(self) -> dict[str, Any]:
        """The best system's scores; with several, also every system's and their comparisons."""
        systems = [system.to_dict() for system in self.systems]
        result = {"rules": "official" if self.official else "default", **systems[0], "notes": self.notes}
        if len(systems) > 1:
            found = correlate(self.points())
            result["systems"] = systems
            result["comparisons"] = [comparison._asdict() for comparison in self.comparisons]
            result["correlation_of_means"] = found and found._asdict()
        return _rounded(result)


def correlate(points: Mapping[str, tuple[float, float]]) -> Correlation | None:
    return correlation([x for x, _ in points.values()], [y for _, y in points.values()])


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, 4) if isinstance(value, float) else value
