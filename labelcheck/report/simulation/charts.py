"""Line charts as inline SVG: a long run's queue and utilisation, and a sweep's curve."""

import html
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from labelcheck.report.measures import amount, duration, pool_title
from labelcheck.report.terminal import printable
from labelcheck.simulate.core.stays import Stay
from labelcheck.simulate.core.ticks import HOUR
from labelcheck.simulate.experiment import Experiment

COLOURS = 8  # in page.html
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 170, 56, 44, 10, 24
_SLICES = 240
_MOST_POOLS, _MOST_TICKS = 12, 8


class Series(NamedTuple):
    name: str
    values: Sequence[float]
    look: str  # its CSS classes
    has_dots: bool = False


def escape(text: str) -> str:
    """Escape text for use between tags or inside a quoted attribute."""
    return html.escape(printable(text))


def over_time(experiment: Experiment) -> Iterator[str]:
    """Yield two charts for each pool: the jobs that wait, and the share of busy runners."""
    results = experiment.results[:COLOURS]
    uses = [{key: use for key, use in r.first.uses.items() if use.stays} for r in results]
    stays = [stay for side in uses for use in side.values() for stay in use.stays]
    start = min((stay.arrived for stay in stays), default=0)
    length = max(1, max((stay.left for stay in stays), default=0) - start)
    ticks = [(n / 6, f"{amount(length * n / 6 / HOUR)} h") for n in range(7)]
    for labels in list(dict.fromkeys(key for side in uses for key in side))[:_MOST_POOLS]:
        waiting, busy = [], []
        for at, (result, side) in enumerate(zip(results, uses, strict=True)):
            if use := side.get(labels):
                waits = ((stay.arrived, _first_start(stay)) for stay in use.stays)
                held = _levels(((s.entered, s.left) for s in use.stays), start, length)
                waiting.append(Series(result.name, _levels(waits, start, length), f"c{at}"))
                busy.append(Series(result.name, [each / use.runners for each in held], f"c{at}"))
        if len({tuple(each.values) for each in busy}) == 1:  # the sides do not differ here
            waiting, busy = waiting[:1], busy[:1]
        yield f'<h2>{escape(pool_title(labels).capitalize())}</h2><div class="charts">'
        yield _chart("Jobs waiting", waiting, ticks, amount)
        yield _chart("Runners busy", busy, ticks, "{:.0%}".format)
        yield "</div>"


def _first_start(stay: Stay[Any]) -> int:
    return min((run.started for run in stay.runs.values()), default=stay.entered)


def _levels(intervals: Iterable[tuple[int, int]], start: int, length: int) -> list[float]:
    """Return the mean number of intervals that cover each slice of the run."""
    whole, partial = [0] * (_SLICES + 2), [0.0] * (_SLICES + 1)
    for interval in intervals:
        for time, sign in zip(interval, (1, -1), strict=True):
            at, share = divmod((time - start) * _SLICES / length, 1)
            whole[int(at) + 1] += sign
            partial[int(at)] += sign * (1 - share)
    return [max(0, a + b) for a, b in zip(accumulate(whole), partial[:_SLICES], strict=False)]


def curve(experiment: Experiment) -> Iterator[str]:
    """Yield a chart of the longest wait under each set-up of a sweep."""
    results = experiment.results
    every = math.ceil(len(results) / _MOST_TICKS)
    ticks = [(at / (len(results) - 1), each.name) for at, each in enumerate(results)][::every]
    series = []
    for at, name in enumerate(("p90", "mean")):
        waits = [experiment.worst_wait(result, f"wait_{name}") for result in results]
        series.append(Series(name, waits, f"c{at} dots", has_dots=True))
    if target := experiment.sweep.target:
        series.append(Series("target", [target.seconds] * len(results), "target"))
    whose = ", ".join(experiment.sweep.labels) or "the slowest pool"
    yield f'<div class="charts">{_chart(f"Wait in {whose}", series, ticks, duration)}</div>'


def _chart(
    title: str,
    series: Sequence[Series],
    ticks: Sequence[tuple[float, str]],
    show: Callable[[float], str],
) -> str:
    top = max(1, *(value for each in series for value in each.values))

    def x(share: float) -> str:
        return f"{_LEFT + share * (_WIDTH - _LEFT - _RIGHT):.1f}"

    def y(value: float) -> str:
        return f"{_HEIGHT - _BOTTOM - value / top * (_HEIGHT - _TOP - _BOTTOM):.1f}"

    parts = [
        f'<line x1="{x(0)}" x2="{x(1)}" y1="{y(level)}" y2="{y(level)}"/>'
        f'<text class="y" x="{_LEFT - 6}" y="{y(level)}">{show(level)}</text>'
        for level in (0, top / 2, top)
    ]
    parts += (f'<text x="{x(at)}" y="{_HEIGHT - 6}">{escape(name)}</text>' for at, name in ticks)
    for name, values, look, has_dots in series:
        points = [(x(at / (len(values) - 1)), y(value)) for at, value in enumerate(values)]
        parts.append(f'<polyline class="{look}" points="{" ".join(map(",".join, points))}"/>')
        parts += (
            f'<circle class="{look}" cx="{cx}" cy="{cy}" r="4" '
            f'data-tip="{escape(name)}: {show(value)}"/>'
            for (cx, cy), value in zip(points, values, strict=True)
            if has_dots
        )
    keys = "".join(f'<span><i class="{s.look}"></i>{escape(s.name)}</span>' for s in series)
    return (
        f'<figure><figcaption class="tools"><b>{escape(title)}</b>{keys if len(series) > 1 else ""}'
        f'</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{escape(title)}">{"".join(parts)}</svg></figure>'
    )
