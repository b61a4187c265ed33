"""The tables that the terminal and the report share."""

from collections.abc import Sequence
from typing import NamedTuple

from fangyan.dialects import chinese_name
from fangyan.scoring.results import Evaluation, Figure, Metric, Scores
from fangyan.scoring.tally import Counts, in_label_order

METRIC_NAMES: dict[Metric, str] = {"cer": "CER", "accuracy": "Accuracy"}
NO_ANSWER = "(none)"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()
    text_columns: int = 1  # The columns after these hold numbers.


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2f}"


def dialect_name(label: str) -> str:
    return f"{label} {chinese_name(label) or ''}".strip()


def leaderboard(evaluation: Evaluation, metric: Metric) -> Table:
    ranking = evaluation.ranking(metric)
    rates = [system.macro.rate(metric) for system in ranking]
    header = ["rank", "system", "macro", "95% interval", "pooled"]
    rows = [
        [
            str(rates.index(rate) + 1),
            system.name,
            percent(rate),
            _interval(system.macro, metric),
            percent(system.pooled.rate(metric)),
            *([percent(system.official.macro.rate(metric))] if system.official else []),
        ]
        for system, rate in zip(ranking, rates, strict=True)
    ]
    if not evaluation.official:
        header.append("official macro")
    if len(ranking) > 1:
        header += ["behind first", "p against first", "p against next"]
        tests = {(test.better, test.worse): test for test in evaluation.comparisons if test.metric == metric}
        names = [system.name for system in ranking]
        for row, name, following in zip(rows, names, [*names[1:], ""], strict=True):
            first, below = tests.get((names[0], name)), tests.get((name, following))
            row.append(percent(first.difference if first else None))
            row += [f"{test.p_value:.3f}" if test else "-" for test in (first, below)]
    return Table(f"{METRIC_NAMES[metric]} ranking (%)", header, rows, text_columns=2)


def side_by_side(evaluation: Evaluation, metric: Metric) -> Table:
    ranking = evaluation.ranking(metric)
    rows = [
        [
            dialect_name(label),
            *(percent(system.dialects.get(label, Figure()).rate(metric)) for system in ranking),
            percent(evaluation.mean_rate(label, metric)),
        ]
        for label in evaluation.dialects
    ]
    macros = [system.macro.rate(metric) or 0 for system in ranking]
    footer = ["macro", *map(percent, macros), percent(sum(macros) / len(macros))]
    header = ["dialect", *(system.name for system in ranking), "mean"]
    return Table(f"{METRIC_NAMES[metric]} by dialect (%)", header, rows, [footer])


def system_table(system: Scores) -> Table:
    beside = system.official or system

    def row(name: str, figure: Figure, counts: Counts | None, official: Figure) -> list[str]:
        cells = [name, f"{counts.utterances:,}" if counts else ""]
        if "cer" in system.metrics:
            fields = ("tokens", "substitutions", "deletions", "insertions")
            cells += [f"{getattr(counts, field):,}" if counts else "" for field in fields]
        for metric in system.metrics:
            cells += [percent(figure.rate(metric)), _interval(figure, metric)]
            cells += [percent(official.rate(metric))] if system.official else []
        return cells

    header = ["dialect", "clips", *(["tokens", "sub", "del", "ins"] if "cer" in system.metrics else [])]
    for metric in system.metrics:
        header += [METRIC_NAMES[metric], "95% interval", *(["official"] if system.official else [])]
    rows = [
        row(dialect_name(label), figure, system.counts[label], beside.dialects.get(label, Figure()))
        for label, figure in system.dialects.items()
    ]
    footer = [
        row("macro", system.macro, None, beside.macro),
        row("pooled", system.pooled, system.tally.total(), beside.pooled),
    ]
    rules = "official" if system.tally.official else "default"
    return Table(f"{system.name}: {rules} rules, rates in %", header, rows, footer)


def hotword_tables(evaluation: Evaluation) -> list[Table]:
    """One table, or none if no list was given."""
    header = ["system", "spoken", "recall", "false alarms", "CER on hotwords", "CER on other text"]
    rows = []
    for system in evaluation.systems:
        if counts := system.hotwords:
            recall, on_hotwords, on_others = map(percent, counts.rates().values())
            rows.append(
                [
                    system.name,
                    f"{counts.spoken:,}",
                    recall,
                    f"{counts.false_alarms:,}",
                    f"{on_hotwords} ({counts.hotword_errors:,}/{counts.hotword_tokens:,})",
                    f"{on_others} ({counts.other_errors:,}/{counts.other_tokens:,})",
                ]
            )
    return [Table("Hotwords, rates in %", header, rows)] if rows else []


def confusion_grid(system: Scores) -> tuple[list[str], dict[str, list[int]]]:
    """The answers, beginning with the true dialects in their order, and each dialect's row of counts."""
    confusion = system.tally.confusion()
    others = {answer for row in confusion.values() for answer in row} - confusion.keys()
    answers = [*confusion, *in_label_order(others)]
    grid = {dialect: [row.get(answer, 0) for answer in answers] for dialect, row in confusion.items()}
    return [answer or NO_ANSWER for answer in answers], grid


def _interval(figure: Figure, metric: Metric) -> str:
    limits = figure.interval(metric)
    return f"{limits[0]:.1f}-{limits[1]:.1f}" if limits else "-"
