"""The report's pictures, in HTML and SVG that need no script."""

import math
from collections.abc import Iterator, Mapping, Sequence

from fangyan.scoring.markup import Markup, element
from fangyan.scoring.results import Evaluation, Figure, Metric, Scores
from fangyan.scoring.tables import confusion_grid, dialect_name, percent

_COLOURS = ("#2b6cb0", "#dd8a2e", "#2f9577", "#9b59a8", "#c8504f", "#7a8594", "#8a9a2b", "#46a9cf")
_ANNOTATED_PERCENT = 5
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 760, 16, 400  # The scatter plot's frame.

Box = tuple[float, float, float, float]  # Left, top, right, bottom.


def legend(entries: Mapping[str, str]) -> Markup:
    """Names beside their colours."""
    keys = (element("span", element("i", style=f"background:{fill}"), name) for name, fill in entries.items())
    return element("p", *keys, class_="legend")


def dialect_bars(evaluation: Evaluation, metric: Metric) -> Markup:
    """A bar for each dialect and system, with its interval as a whisker."""
    systems = [
        (s, _COLOURS[n % len(_COLOURS)]) for n, s in enumerate(evaluation.systems) if metric in s.metrics
    ]
    highest = max(
        max(figure.rate(metric) or 0, *(figure.interval(metric) or (0, 0)))
        for system, _ in systems
        for figure in (system.macro, *system.dialects.values())
    )
    scale = 100 / (highest or 1)
    rows = []
    for label in evaluation.dialects:
        bars = (_bar(s.dialects.get(label, Figure()), metric, colour, scale) for s, colour in systems)
        rows += [element("div", dialect_name(label), class_="name"), element("div", *bars)]
    key = legend({system.name: colour for system, colour in systems})
    return element("div", key, element("div", *rows, class_="bars"))


def _bar(figure: Figure, metric: Metric, colour: str, scale: float) -> Markup:
    rate = figure.rate(metric)
    parts = [element("b", style=f"width:{(rate or 0) * scale:.1f}%;background:{colour}")]
    if limits := figure.interval(metric):
        low, high = (limit * scale for limit in limits)
        parts.append(element("u", style=f"left:{low:.1f}%;width:{high - low:.1f}%"))
    return element(
        "div", element("div", *parts, class_="track"), element("span", percent(rate)), class_="bar"
    )


def error_composition(systems: Sequence[Scores]) -> Markup:
    """Pooled substitution, deletion and insertion rates, stacked."""
    kinds = ("substitution", "deletion", "insertion")
    scale = 100 / (max(system.pooled.cer or 0 for system in systems) or 1)
    rows = []
    for system in systems:
        total = system.tally.total()
        counts = (total.substitutions, total.deletions, total.insertions)
        rates = {
            kind: 100 * count / (total.tokens or math.inf) for kind, count in zip(kinds, counts, strict=True)
        }
        parts = (
            element("b", style=f"width:{rate * scale:.1f}%;background:var(--{kind})")
            for kind, rate in rates.items()
        )
        caption = f"{' + '.join(map(percent, rates.values()))} = {percent(system.pooled.cer)}"
        bar = element("div", element("div", *parts, class_="track"), element("span", caption), class_="bar")
        rows += [element("div", system.name, class_="name"), bar]
    key = legend({f"{kind}s": f"var(--{kind})" for kind in kinds})
    return element("div", key, element("div", *rows, class_="bars stacked"))


def heat_map(system: Scores) -> Markup:
    """The confusion matrix in percent of each row, with the diagonal masked."""
    answers, grid = confusion_grid(system)
    shares = {dialect: [100 * count / sum(row) for count in row] for dialect, row in grid.items()}
    darkest = max(
        (share for own, row in enumerate(shares.values()) for at, share in enumerate(row) if at != own),
        default=0,
    )
    rows = [element("tr", element("td"), *(element("th", element("span", answer)) for answer in answers))]
    for own, (dialect, counts) in enumerate(grid.items()):
        cells = []
        for at, (answer, count, share) in enumerate(zip(answers, counts, shares[dialect], strict=True)):
            title = f"{dialect} → {answer}: {count} of {sum(counts)} ({share:.1f}%)"
            if at == own:
                cells.append(element("td", title=title, class_="masked"))
                continue
            depth = share / max(darkest, 2 * _ANNOTATED_PERCENT)
            style = f"background:rgba(23,78,140,{depth:.2f});color:{'#fff' if depth > 0.6 else '#111'}"
            note = f"{share:.1f}" if share >= _ANNOTATED_PERCENT else ""
            cells.append(element("td", note, title=title, style=style))
        rows.append(element("tr", element("th", dialect_name(dialect), scope="row"), *cells))
    return element("div", element("table", *rows, class_="heat"), class_="scroll")


def scatter(points: Mapping[str, tuple[float, float]]) -> Markup:
    """Accuracy across, CER up."""
    x_ticks, y_ticks = (_ticks(values) for values in zip(*points.values(), strict=True))

    def x_of(value: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0])

    def y_of(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])

    middle = (_TOP + _BOTTOM) // 2
    parts = [
        element("text", "accuracy (%)", x=(_LEFT + _RIGHT) // 2, y=_BOTTOM + 42, text_anchor="middle"),
        element("text", "CER (%)", transform=f"translate(14 {middle}) rotate(-90)", text_anchor="middle"),
    ]
    for tick in x_ticks:
        parts.append(element("line", x1=x_of(tick), x2=x_of(tick), y1=_TOP, y2=_BOTTOM))
        parts.append(element("text", f"{tick:g}", x=x_of(tick), y=_BOTTOM + 20, text_anchor="middle"))
    for tick in y_ticks:
        parts.append(element("line", x1=_LEFT, x2=_RIGHT, y1=y_of(tick), y2=y_of(tick)))
        parts.append(element("text", f"{tick:g}", x=_LEFT - 10, y=y_of(tick) + 4, text_anchor="end"))
    places = {label: (x_of(accuracy), y_of(cer)) for label, (accuracy, cer) in points.items()}
    for label, (x, y) in places.items():
        hint = element("title", f"{label}: accuracy {points[label][0]:.2f}, CER {points[label][1]:.2f}")
        parts.append(element("circle", hint, cx=x, cy=y, r=5))
    parts += _point_labels(places)
    view = f"0 0 {_RIGHT + 90} {_BOTTOM + 52}"
    return element("svg", *parts, viewBox=view, role="img", aria_label="Accuracy against CER by dialect")


def _point_labels(places: Mapping[str, tuple[float, float]]) -> Iterator[Markup]:
    """Each label goes on the side of its point where it covers least."""
    taken: list[Box] = [(x - 5, y - 5, x + 5, y + 5) for x, y in places.values()]
    for label, (x, y) in places.items():
        width = 7 * len(label)
        offsets = [(8, -7), (-8 - width, -7), (-width / 2, -21), (-width / 2, 7), (6, -20), (6, 6)]
        boxes = [(x + dx, y + dy, x + dx + width, y + dy + 14) for dx, dy in offsets]
        best = min(boxes, key=lambda box: sum(_overlap(box, other) for other in taken))
        taken.append(best)
        yield element(
            "text", label, x=best[0] + width / 2, y=best[1] + 11, text_anchor="middle", class_="point"
        )


def _overlap(a: Box, b: Box) -> float:
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that enclose the values."""
    rough = max(max(values) - min(values), 1) / 7
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(min(values) / step)
    return [number * step for number in range(first, max(math.ceil(max(values) / step), first + 1) + 1)]
