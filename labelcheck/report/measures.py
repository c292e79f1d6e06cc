"""Recorded or simulated figures side by side: as a table, as JSON and as an answer in words."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from labelcheck.report.terminal import Style
from labelcheck.simulate.statistics import Figures, Labels

_NOTICEABLE = 0.05
_MOST_NAMED = 3


def duration(seconds: float) -> str:
    return f"{round(seconds, 2):.3g} s" if seconds < 99.5 else f"{amount(seconds / 60)} min"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}".removesuffix(".0")


class Measure(NamedTuple):
    label: str
    show: Callable[[float], str]
    phrase: str = ""  # for the answer; empty if neither more nor less is plainly better
    least_change: float = 0  # the smallest change that the answer mentions
    more_is_better: bool = False


_SHARE, _WHOLE, _CENTS = "{:.0%}".format, "{:,.0f}".format, "{:,.2f}".format
MEASURES = {
    "ran": Measure("Ran", _WHOLE, "the number that ran", 1, more_is_better=True),
    "jobs": Measure("Jobs", _WHOLE),
    "runners": Measure("Runners", _WHOLE),
    "wait_median_seconds": Measure("Wait, median", duration, "the median wait", 5),
    "wait_p90_seconds": Measure("Wait, p90", duration, "the p90 wait", 5),
    "runner_wait_mean_seconds": Measure(
        "Wait for a runner, mean", duration, "the mean wait for a runner", 5
    ),
    "runner_wait_median_seconds": Measure("Wait for a runner, median", duration),
    "runner_wait_p90_seconds": Measure(
        "Wait for a runner, p90", duration, "the p90 wait for a runner", 5
    ),
    "gpu_wait_median_seconds": Measure("GPU wait in a slot, median", duration),
    "gpu_wait_p90_seconds": Measure(
        "GPU wait in a slot, p90", duration, "the p90 wait for GPUs", 5
    ),
    "slot_minutes": Measure("Slot minutes", amount),
    "run_slot_minutes": Measure(
        "Slot minutes per run, median", amount, "the number of slot minutes per run", 0.5
    ),
    "waiting_share": Measure("Share spent waiting", _SHARE, "the share spent waiting", 0.02),
    "end_to_end_median_seconds": Measure("End to end, median", duration, "the median run", 5),
    "end_to_end_p90_seconds": Measure("End to end, p90", duration, "the p90 run", 5),
    "utilisation": Measure("Runners' utilisation", _SHARE),
    "gpu_utilisation": Measure(
        "GPU utilisation", _SHARE, "GPU utilisation", 0.02, more_is_better=True
    ),
    "cpu_work_gpu_hours": Measure(
        "GPU-hours held by CPU work", _CENTS, "the GPU time held by CPU work", 0.05
    ),
    "cancelled_minutes": Measure("Minutes lost to cancelled jobs", amount),
    "failed_minutes": Measure("Minutes lost to failed jobs", amount),
    "cost": Measure("Cost", _CENTS, "the cost", 0.01),
}


class FigureRow(NamedTuple):
    """One figure, on each side of a comparison."""

    part: str  # a pool or a workflow; empty for the whole run
    key: str
    values: list[float | None]
    cells: list[str]

    @property
    def label(self) -> str:
        return MEASURES[self.key].label

    @property
    def differs(self) -> bool:
        return len({cell(self.key, value) for value in self.values}) > 1

    def with_changes(self) -> list[str]:
        """Return the cells, each with its change from the first."""
        first, show = self.values[0], MEASURES[self.key].show

        def change(value: float | None) -> str:
            if first is None or value is None or show(value) == show(first):
                return ""
            if show is _SHARE:
                return f" ({(round(value, 2) - round(first, 2)) * 100:+.0f} points)"
            if value > 3 * first > 0:
                return f" ({amount(value / first)} times)"
            return f" ({value / first - 1:+.0%})" if first else ""

        return [text + change(value) for text, value in zip(self.cells, self.values, strict=True)]


def cell(key: str, value: float | None) -> str:
    return "-" if value is None else MEASURES[key].show(value)


def pool_name(labels: Labels) -> str:
    return "+".join(each for each in labels if each != "self-hosted") or "self-hosted"


def pool_title(labels: Labels) -> str:
    return f"pool {pool_name(labels)}"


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
        if not measure.phrase or before is None or after is None:
            continue
        size = abs(after - before) / (max(before, after) or 1)
        if size >= _NOTICEABLE and abs(after - before) >= measure.least_change:
            whose = f"for {row.part}, " if row.part else ""
            verb = "falls" if after < before else "rises"
            change = f"from {measure.show(before)} to {measure.show(after)}"
            said = f"{whose}{measure.phrase} {verb} {change}"
            parts = found["better" if (after > before) == measure.more_is_better else "worse"]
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
