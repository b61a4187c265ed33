"""The analysis as one web page that loads nothing and runs nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fangyan.scoring import charts
from fangyan.scoring.alignment import Step, align
from fangyan.scoring.markup import Markup, element
from fangyan.scoring.results import Evaluation, Scores, correlate
from fangyan.scoring.tables import (
    METRIC_NAMES,
    Table,
    hotword_tables,
    leaderboard,
    percent,
    side_by_side,
    system_table,
)

_SUBSTITUTIONS_SHOWN = 24
_UTTERANCES_SHOWN = 15
_STEPS_SHOWN = 200

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>fangyan scores</title>
"""
_DEFAULT_RULES = (
    "Default rules: both sides are normalised alike, failed and missing rows count as wholly wrong, and no "
    "hypothesis is trimmed. Columns marked official follow the ChinaVoices organisers' script."
)
_OFFICIAL_RULES = (
    "Official rules, as in the ChinaVoices organisers' script: failed rows are dropped, looping hypotheses "
    "are cut, and some punctuation in the reference counts."
)


def render_report(evaluation: Evaluation) -> str:
    style = Markup(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
    body = [
        element("h1", "Dialect speech scores"),
        _caption(_OFFICIAL_RULES if evaluation.official else _DEFAULT_RULES),
        element("ul", *(element("li", note) for note in evaluation.notes), class_="notes"),
        *_overview(evaluation),
        *(
            element("details", *_details(system), **({} if place else {"open": ""}))
            for place, system in enumerate(evaluation.systems)
        ),
    ]
    return f"{_HEAD}{element('style', style)}\n{element('main', *body)}\n</html>\n"


def _overview(evaluation: Evaluation) -> Iterator[Markup]:
    several = len(evaluation.systems) > 1
    yield element("h2", "Leaderboard")
    yield from (_table(leaderboard(evaluation, metric)) for metric in evaluation.metrics)
    if evaluation.comparisons:
        yield _caption(
            "p is from a paired permutation test of the macro rates; below 0.05, chance is unlikely."
        )

    yield from map(_table, hotword_tables(evaluation))

    if evaluation.dialects:
        yield element("h2", "By dialect")
        yield _caption("Whiskers are 95% intervals.")
        bars = (
            element(
                "div", element("h3", f"{METRIC_NAMES[metric]} (%)"), charts.dialect_bars(evaluation, metric)
            )
            for metric in evaluation.metrics
        )
        yield element("div", *bars, class_="columns")
        if several:
            tables = (_table(side_by_side(evaluation, metric)) for metric in evaluation.metrics)
            yield element("div", *tables, class_="columns" if len(evaluation.systems) <= 3 else "")

    if "cer" in evaluation.metrics:
        yield element("h2", "Error composition")
        yield _caption("Pooled over all utterances, in percent of the reference tokens.")
        yield charts.error_composition(evaluation.ranking("cer"))

    if points := evaluation.points():
        found = correlate(points)
        summary = (
            f"Pearson {found.pearson:.2f}, Spearman {found.spearman:.2f}, over {len(points)} dialects."
            if found
            else "Correlations need three dialects that differ in both rates."
        )
        yield element("h2", "Accuracy against CER")
        yield _caption(summary + (" Each point is the mean of the systems." if several else ""))
        yield charts.scatter(points)


def _details(system: Scores) -> Iterator[Markup]:
    rates = (f"{METRIC_NAMES[metric]} {percent(system.macro.rate(metric))}" for metric in system.metrics)
    yield element("summary", system.name, element("small", " · ".join(rates)))
    yield _table(system_table(system))
    if "accuracy" in system.metrics:
        yield element("h3", "Confusion")
        yield _caption(
            "True dialects in rows and answers in columns, in percent of the row. Right answers are masked, "
            "and cells of 5% or more are numbered."
        )
        yield charts.heat_map(system)
    if system.tally.total().substitutions:
        yield element("h3", "Commonest substitutions")
        yield _substitutions(system)
    if system.tally.errors().any():
        yield element("h3", "Worst utterances")
        yield _caption("Most errors first, as scored: the reference above, the hypothesis below.")
        yield charts.legend({kind: f"var(--{kind})" for kind in ("substitution", "deletion", "insertion")})
        yield from _worst_utterances(system)


def _substitutions(system: Scores) -> Markup:
    rows = np.flatnonzero(system.tally.column("substitutions")).tolist()
    steps = (step for row in rows for step in align(*system.tally.pairs[row]))
    commonest = Counter(step for step in steps if step.kind == "substitution").most_common(
        _SUBSTITUTIONS_SHOWN
    )
    items = (
        element(
            "li", element("span", f"{step.reference} → {step.hypothesis}"), element("small", f"{count:,}")
        )
        for step, count in commonest
    )
    return element("ul", *items, class_="substitutions", lang="zh-Hans")


def _worst_utterances(system: Scores) -> Iterator[Markup]:
    tally = system.tally
    errors, tokens = tally.errors(), tally.column("tokens")
    for row in np.lexsort((tokens, -errors))[:_UTTERANCES_SHOWN].tolist():
        if not errors[row]:
            return
        dialect, answer = tally.dialects[row], tally.answers[row]
        facts = [f"errors {errors[row]:,}", f"tokens {tokens[row]:,}"]
        if dialect:
            facts.append(f"{dialect}, taken for {answer}" if answer and answer != dialect else dialect)
        heading = element("p", element("code", tally.keys[row]), element("small", " · ".join(facts)))
        yield element("article", heading, _alignment(align(*tally.pairs[row])))


def _alignment(steps: Sequence[Step]) -> Markup:
    columns = [
        element(
            "span", element("b", step.reference or ""), element("b", step.hypothesis or ""), class_=step.kind
        )
        for step in steps[:_STEPS_SHOWN]
    ]
    if len(steps) > _STEPS_SHOWN:
        columns.append(element("small", f"and {len(steps) - _STEPS_SHOWN:,} more"))
    return element("div", *columns, class_="alignment", lang="zh-Hans")


def _table(table: Table) -> Markup:
    def section(tag: str, cell_tag: str, rows: Sequence[Sequence[str]]) -> Markup:
        kinds = ["text"] * table.text_columns + ["number"] * (len(table.header) - table.text_columns)
        lines = (
            element(
                "tr", *(element(cell_tag, cell, class_=kind) for cell, kind in zip(row, kinds, strict=True))
            )
            for row in rows
        )
        return element(tag, *lines)

    content = element(
        "table",
        element("caption", table.title),
        section("thead", "th", [table.header]),
        section("tbody", "td", table.rows),
        section("tfoot", "td", table.footer),
        class_="figures",
    )
    return element("div", content, class_="scroll")


def _caption(text: str) -> Markup:
    return element("p", text, class_="caption")
