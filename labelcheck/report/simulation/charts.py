"""Line charts as inline SVG: a long run's queue and utilisation, and a sweep's curve."""

import html
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from labelcheck.report.measures import amount, duration, pool_title
from labelcheck.report.terminal import printable
from labelcheck.simulate.core.ticks import HOUR
from labelcheck.simulate.experiment import Experiment
from labelcheck.simulate.sweep import WaitTarget, worst_wait

COLOURS = 8  # in page.html
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 170, 56, 44, 10, 24
_SLICES = 240
_MOST_POOLS, _MOST_TICKS = 12, 8


class Series(NamedTuple):
    name: str
    values: Sequence[float]
    look: str  # its classes


def escape(text: str) -> str:
    """Safe between tags, and inside a quoted attribute."""
    return html.escape(printable(text))


def over_time(experiment: Experiment) -> Iterator[str]:
    """For each pool, the mean length of its line and the share of its runners that are busy."""
    results = experiment.results[:COLOURS]
    uses = [{use.labels: use for use in result.first.pools if use.stays} for result in results]
    stays = [stay for side in uses for use in side.values() for stay in use.stays]
    start = min((stay.arrived for stay in stays), default=0)
    length = max(1, max((stay.left for stay in stays), default=0) - start)
    ticks = [(n / 6, f"{amount(length * n / 6 / HOUR)} h") for n in range(7)]
    for labels in list(dict.fromkeys(key for side in uses for key in side))[:_MOST_POOLS]:
        waiting, busy = [], []
        for at, (result, side) in enumerate(zip(results, uses, strict=True)):
            if use := side.get(labels):
                runners = sum(host.capacity for host in use.hosts)
                waits = ((s.arrived, min(s.starts, default=s.entered)) for s in use.stays)
                held = _levels(((s.entered, s.left) for s in use.stays), start, length)
                waiting.append(Series(result.name, _levels(waits, start, length), f"c{at}"))
                busy.append(Series(result.name, [each / runners for each in held], f"c{at}"))
        if len({tuple(each.values) for each in busy}) == 1:  # the sides do not differ here
            waiting, busy = waiting[:1], busy[:1]
        yield f'<h2>{escape(pool_title(labels).capitalize())}</h2><div class="charts">'
        yield _chart("Jobs waiting", waiting, ticks, amount)
        yield _chart("Runners busy", busy, ticks, "{:.0%}".format)
        yield "</div>"


def _levels(intervals: Iterable[tuple[int, int]], start: int, length: int) -> list[float]:
    """The mean number of intervals that cover each slice of the run."""
    whole, partial = [0] * (_SLICES + 2), [0.0] * (_SLICES + 1)
    for interval in intervals:
        for time, sign in zip(interval, (1, -1), strict=True):
            at, share = divmod((time - start) * _SLICES / length, 1)
            whole[int(at) + 1] += sign
            partial[int(at)] += sign * (1 - share)
    return [max(0, a + b) for a, b in zip(accumulate(whole), partial[:_SLICES], strict=False)]


def curve(experiment: Experiment, target: WaitTarget | None) -> Iterator[str]:
    results = experiment.results
    every = math.ceil(len(results) / _MOST_TICKS)
    ticks = [(at / (len(results) - 1), each.name) for at, each in enumerate(results)][::every]
    series = [
        Series(
            name,
            [worst_wait(r, f"wait_{name}", experiment.pool_labels) for r in results],
            f"c{at} dots",
        )
        for at, name in enumerate(("p90", "mean"))
    ]
    if target:
        series.append(Series("target", [target.seconds] * len(results), "target"))
    whose = ", ".join(experiment.pool_labels) or "the slowest pool"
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
    for name, values, look in series:
        points = [(x(at / (len(values) - 1)), y(value)) for at, value in enumerate(values)]
        parts.append(f'<polyline class="{look}" points="{" ".join(map(",".join, points))}"/>')
        parts += (
            f'<circle class="{look}" cx="{cx}" cy="{cy}" r="4" '
            f'data-tip="{escape(name)}: {show(value)}"/>'
            for (cx, cy), value in zip(points, values, strict=True)
            if "dots" in look
        )
    keys = "".join(f'<span><i class="{s.look}"></i>{escape(s.name)}</span>' for s in series)
    return (
        f'<figure><figcaption class="tools"><b>{escape(title)}</b>{keys * (len(series) > 1)}'
        f'</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{escape(title)}">{"".join(parts)}</svg></figure>'
    )
