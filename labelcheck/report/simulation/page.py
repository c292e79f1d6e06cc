"""A simulation as one self-contained HTML page, with SVG charts. `page.html` is its frame."""

import html
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from labelcheck.report.measures import amount, duration, pool_title
from labelcheck.report.simulation import text
from labelcheck.report.terminal import printable
from labelcheck.simulate.core.clock import HOUR, MINUTE, SECOND, clock_time
from labelcheck.simulate.core.events import Stay
from labelcheck.simulate.core.simulation import Bar, Timeline
from labelcheck.simulate.experiment import Experiment

_MOST_VIOLATIONS = 100
_MOST_DRAWN_TASKS = 300  # a longer run is drawn as charts
_MOST_LANES = 1000
_MOST_MARKS = 8
_STEPS = [
    *(SECOND * each for each in (1, 2, 5, 10, 30)),
    *(MINUTE * each for each in (1, 2, 5, 10, 15, 30)),
    *(HOUR * each * 10**power for power in range(20) for each in (1, 2, 5)),
]
_LEGEND = {
    "running": "running",
    "waiting": "waiting",
    "reserved": "reservation",
    "wasted": "wrong hardware, or leaked",
    "failed": "failed or killed",
}
_COLOURS = 8  # in page.html
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 170, 56, 44, 10, 24
_SLICES = 240
_MOST_POOLS, _MOST_TICKS = 12, 8


def render(experiment: Experiment, title: str) -> str:
    results = experiment.results
    violations = text.violations(experiment, _MOST_VIOLATIONS)
    is_long = results[0].first.size > _MOST_DRAWN_TASKS
    body = [
        f"<h1>{_escape(title)}</h1>",
        *(f'<p class="answer">{_escape(line)}</p>' for line in text.answers(experiment)),
        f"<p>{_escape(text.sentence(experiment))}</p>",
        *_list("Assumed", map(_with_code, experiment.study.assumptions)),
        *(_curve(experiment) if len(results) > 1 and results[0].setup else ()),
        *_replayed(experiment),
        *(_over_time(experiment) if is_long else _timelines(experiment)),
        *_comparison(experiment),
        *_list("Violations", (f"<b>{kind}</b> {_escape(message)}" for kind, message in violations)),
    ]
    frame = files("labelcheck.report.simulation").joinpath("page.html").read_text(encoding="utf-8")
    head, middle, foot = frame.split("<!-- content -->")
    return head + _escape(title) + middle + "\n".join(body) + foot


def _list(heading: str, items: Iterable[str]) -> list[str]:
    entries = [f"<li>{item}</li>" for item in items]
    return [f"<h2>{heading}</h2><ul>", *entries, "</ul>"] if entries else []


def _replayed(experiment: Experiment) -> Iterator[str]:
    header, *rows = text.replayed(experiment)
    if rows:
        yield "<h2>Recorded and simulated</h2>"
        yield from _table([each.capitalize() for each in header[1:]], [("", rows)])


def _comparison(experiment: Experiment) -> Iterator[str]:
    names, rows = [result.name for result in experiment.results], text.rows(experiment)

    def table(is_different: bool) -> Iterator[str]:
        parts = groupby((r for r in rows if r.differs == is_different), key=lambda row: row.part)
        groups = [(part, [[row.label, *row.with_changes()] for row in own]) for part, own in parts]
        return _table(names, groups)

    yield f"<h2>{'Comparison' if len(names) > 1 else 'Figures'}</h2>"
    yield from table(is_different=len(names) > 1)
    if len(names) > 1:
        yield "<details><summary>Figures that do not differ</summary>"
        yield from table(is_different=False)
        yield "</details>"


def _table(names: list[str], groups: list[tuple[str, list[list[str]]]]) -> Iterator[str]:
    yield '<div class="scroll"><table><thead><tr><td></td>'
    yield from (f'<th scope="col">{_escape(name)}</th>' for name in names)
    yield "</tr></thead>"
    for title, rows in groups:
        yield "<tbody>"
        if title:
            yield f'<tr><th class="group" colspan="{len(names) + 1}">{_escape(title)}</th></tr>'
        for label, *cells in rows:
            shown = "".join(f"<td>{_escape(cell)}</td>" for cell in cells)
            yield f'<tr><th scope="row">{_escape(label)}</th>{shown}</tr>'
        yield "</tbody>"
    yield "</table></div>"


def _timelines(experiment: Experiment) -> Iterator[str]:
    """Yield each side's timeline. They share one scale, so that they can be compared by eye."""
    timelines = [result.first.timeline() for result in experiment.results]
    cuts = [timeline.end for timeline in timelines if timeline.is_cut_short]
    start = min(timeline.start for timeline in timelines)
    end = max(start + SECOND, min(cuts) if cuts else max(timeline.end for timeline in timelines))
    yield '<div class="tools">'
    names = experiment.workflows
    colours = {name: f"running c{at}" for at, name in enumerate(names[:_COLOURS])}
    legend = {**{look: name for name, look in colours.items()}, **_LEGEND}
    if 0 < len(names) <= _COLOURS:
        del legend["running"]
    yield from (
        f'<span><i class="{key}"></i>{_escape(name)}</span>' for key, name in legend.items()
    )
    yield '<label>zoom <input id="zoom" type="range" min="0" max="7" step="0.25" value="0"></label>'
    yield "</div>"
    if cuts:
        yield f'<p class="note">The timeline stops at {clock_time(end)}; the figures do not.</p>'
    for result, timeline in zip(experiment.results, timelines, strict=True):
        seed = f", seed {experiment.seeds[0]}" if len(experiment.seeds) > 1 else ""
        yield f"<h2>{_escape(result.name if len(timelines) > 1 else 'Timeline')}{seed}</h2>"
        yield '<div class="scroll timeline"><div class="lanes">'
        yield from _lanes(timeline, start, end, colours)
        yield f'<div class="lane axis"><span></span><div>{"".join(_marks(start, end))}</div></div>'
        yield "</div></div>"


def _lanes(timeline: Timeline, start: int, end: int, colours: dict[str, str]) -> Iterator[str]:
    shown = 0
    for section, lanes in sorted(timeline.sections.items()):
        if shown > _MOST_LANES:
            yield '<p class="note">The other machines are left out.</p>'
            return
        shown += len(lanes)
        yield f"<h3>{_escape(section.name)}</h3>"
        for name, own in lanes.items():
            bars = "".join(_bar(bar, start, end, colours) for bar in own if bar.start <= end)
            yield f'<div class="lane"><span>{_escape(name)}</span><div>{bars}</div></div>'


def _bar(bar: Bar, start: int, end: int, colours: dict[str, str]) -> str:
    look = colours.get(bar.workflow, bar.look) if bar.look == "running" else bar.look
    left, width = bar.start - start, min(bar.end, end) - bar.start
    place = f"left:{left / (end - start):.4%};width:{width / (end - start):.4%}"
    when = f"{clock_time(bar.start)} to {clock_time(bar.end)} ({clock_time(bar.end - bar.start)})"
    tip = "&#10;".join(map(_escape, (bar.name, *bar.detail.split("\n"), when)))
    return f'<i class="{look}" style="{place}" data-tip="{tip}">{_escape(bar.name)}</i>'


def _marks(start: int, end: int) -> Iterator[str]:
    step = next(step for step in _STEPS if (end - start) / step <= _MOST_MARKS)
    for time in range(start + -start % step, end - step // 2, step):
        yield f'<b style="left:{(time - start) / (end - start):.4%}">{clock_time(time)}</b>'


class _Series(NamedTuple):
    name: str
    values: Sequence[float]
    look: str  # its CSS classes


def _escape(text: str) -> str:
    """Escape text for use between tags or inside a quoted attribute."""
    return html.escape(printable(text))


def _with_code(text: str) -> str:
    """Escape a sentence, and mark the words between backticks as code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", _escape(text))


def _over_time(experiment: Experiment) -> Iterator[str]:
    """Yield two charts for each pool: the jobs that wait, and the share of busy runners."""
    results = experiment.results[:_COLOURS]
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
                waiting.append(_Series(result.name, _levels(waits, start, length), f"c{at}"))
                busy.append(_Series(result.name, [each / use.runners for each in held], f"c{at}"))
        if len({tuple(each.values) for each in busy}) == 1:  # the sides do not differ here
            waiting, busy = waiting[:1], busy[:1]
        yield f'<h2>{_escape(pool_title(labels).capitalize())}</h2><div class="charts">'
        yield _chart("Mean jobs waiting", waiting, ticks, amount)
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


def _curve(experiment: Experiment) -> Iterator[str]:
    """Yield a chart of the longest wait under each set-up of a sweep."""
    results = experiment.results
    every = math.ceil(len(results) / _MOST_TICKS)
    ticks = [(at / (len(results) - 1), each.name) for at, each in enumerate(results)][::every]
    series = []
    for at, name in enumerate(("p90", "mean")):
        waits = [experiment.worst_wait(result, f"wait_{name}") for result in results]
        series.append(_Series(name, waits, f"c{at} dots"))
    if target := experiment.sweep.target:
        series.append(_Series("target", [target.seconds] * len(results), "target"))
    whose = ", ".join(experiment.sweep.labels) or "the slowest pool"
    chart = _chart(f"Wait to start in {whose}", series, ticks, duration)
    yield f'<div class="charts">{chart}</div>'


def _chart(
    title: str,
    series: Sequence[_Series],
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
    parts += (f'<text x="{x(at)}" y="{_HEIGHT - 6}">{_escape(name)}</text>' for at, name in ticks)
    for name, values, look in series:
        points = [(x(at / (len(values) - 1)), y(value)) for at, value in enumerate(values)]
        parts.append(f'<polyline class="{look}" points="{" ".join(map(",".join, points))}"/>')
        parts += (
            f'<circle class="{look}" cx="{cx}" cy="{cy}" r="4" '
            f'data-tip="{_escape(name)}: {show(value)}"/>'
            for (cx, cy), value in zip(points, values, strict=True)
            if "dots" in look.split()
        )
    keys = "".join(f'<span><i class="{s.look}"></i>{_escape(s.name)}</span>' for s in series)
    legend = keys if len(series) > 1 else ""
    return (
        f'<figure><figcaption class="tools"><b>{_escape(title)}</b>{legend}'
        f'</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{_escape(title)}">{"".join(parts)}</svg></figure>'
    )
