"""Recorded or simulated figures side by side: as a table, as JSON and as an answer in words."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from labelcheck.data import load_data
from labelcheck.report.terminal import Style
from labelcheck.simulate.statistics import Figures, Labels

_NOTICEABLE = 0.05
_MOST_NAMED = 3


def duration(seconds: float) -> str:
    return f"{round(seconds, 2):.3g} s" if seconds < 99.5 else f"{amount(seconds / 60)} min"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}".removesuffix(".0")


_UNITS: dict[str, Callable[[float], str]] = {
    "duration": duration,
    "amount": amount,
    "share": "{:.0%}".format,
    "whole": "{:,.0f}".format,
    "cents": "{:,.2f}".format,
}
MEASURES = load_data("measures")


class FigureRow(NamedTuple):
    """One figure, on each side of a comparison."""

    part: str  # whose figure it is; empty where there are only those of the whole run
    key: str
    values: list[float | None]
    cells: list[str]

    @property
    def label(self) -> str:
        return str(MEASURES[self.key]["label"])

    @property
    def differs(self) -> bool:
        return len({cell(self.key, value) for value in self.values}) > 1

    def with_changes(self) -> list[str]:
        """Return the cells, each with its change from the first."""
        key, first = self.key, self.values[0]

        def change(value: float | None) -> str:
            if first is None or value is None or cell(key, value) == cell(key, first):
                return ""
            if MEASURES[key]["unit"] == "share":
                return f" ({(round(value, 2) - round(first, 2)) * 100:+.0f} points)"
            if value > 3 * first > 0:
                return f" ({amount(value / first)} times)"
            return f" ({value / first - 1:+.0%})" if first else ""

        return [text + change(value) for text, value in zip(self.cells, self.values, strict=True)]


def cell(key: str, value: float | None) -> str:
    return "-" if value is None else _UNITS[MEASURES[key]["unit"]](value)


def pool_name(labels: Labels) -> str:
    return "+".join(each for each in labels if each != "self-hosted") or "self-hosted"


def pool_title(labels: Labels) -> str:
    return f"pool {pool_name(labels)}"


def workflow_title(name: str) -> str:
    return f"workflow {name}"


def table(names: Sequence[str], rows: Sequence[FigureRow], show_all: bool, style: Style) -> str:
    """Return a table with a column for each side. By default, equal rows are only counted."""
    shown = [row for row in rows if show_all or row.differs or len(names) == 1]
    lines = []
    for part, own in groupby(shown, key=lambda row: row.part):
        if part:
            lines.append([f"{part}:", *[""] * len(names)])
        lines += ([f"  {row.label}" if part else row.label, *row.with_changes()] for row in own)
    header = ["MEASURE", *names] if len(names) > 1 else ["MEASURE", "VALUE"]
    text = style.table(header, lines)
    same = len(rows) - len(shown)
    return f"{text}{same} more are the same; --all shows them.\n" if same else text


def answer(names: Sequence[str], rows: Sequence[FigureRow], side: int) -> list[str]:
    """Return sentences on what gets better and worse from the first side to `side`, and where."""
    found: dict[str, dict[str, tuple[float, str]]] = {"better": {}, "worse": {}}
    for row in rows:
        measure, before, after = MEASURES[row.key], row.values[0], row.values[side]
        if "phrase" not in measure or before is None or after is None:
            continue
        size = abs(after - before) / (max(before, after) or 1)
        if size >= _NOTICEABLE and abs(after - before) >= measure["least_change"]:
            whose = f"for {row.part}, " if row.part else ""
            verb = "falls" if after < before else "rises"
            change = f"from {cell(row.key, before)} to {cell(row.key, after)}"
            said = f"{whose}{measure['phrase']} {verb} {change}"
            is_better = (after > before) == measure.get("more_is_better", False)
            parts = found["better" if is_better else "worse"]
            parts[row.part] = max(parts.get(row.part, (0, "")), (size, said))
    heading = f"From {names[0]} to {names[side]}"
    if not any(found.values()):
        return [f"{heading}, nothing changes by {_NOTICEABLE:.0%} or more."]
    sentences = [f"{heading}:"]
    for word, parts in found.items():
        largest = "; ".join(said for _, said in sorted(parts.values(), reverse=True)[:_MOST_NAMED])
        sentences.append(f"{word.capitalize()}: {largest}." if largest else f"Nothing gets {word}.")
    return sentences


def rounded(figures: Figures) -> Figures:
    return {key: None if value is None else round(value, 6) for key, value in figures.items()}


def nested(figures: Figures) -> dict[str, Any]:
    """Group figures for JSON, as in `wait: {mean, median, p90}` for the wait for a runner."""
    fields: dict[str, Any] = {}
    for key, value in rounded(figures).items():
        if key.endswith("_seconds"):
            name, _, statistic = key.removesuffix("_seconds").rpartition("_")
            name = {"runner_wait": "wait", "wait": "total_wait"}.get(name, name)
            fields.setdefault(name, {})[statistic] = value
        else:
            fields[key] = value
    return fields
