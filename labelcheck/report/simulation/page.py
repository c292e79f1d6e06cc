"""A simulation as one self-contained HTML page. `page.html` is its frame."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import groupby

from labelcheck.report.simulation import charts, summary
from labelcheck.report.simulation.charts import escape
from labelcheck.simulate.core.ticks import HOUR, MINUTE, SECOND, clock_time
from labelcheck.simulate.core.timeline import Bar, Timeline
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


def render(experiment: Experiment, title: str) -> str:
    results = experiment.results
    violations = summary.violations(experiment, _MOST_VIOLATIONS)
    is_long = results[0].first.size > _MOST_DRAWN_TASKS
    body = [
        f"<h1>{escape(title)}</h1>",
        *(f'<p class="answer">{escape(line)}</p>' for line in summary.answers(experiment)),
        f"<p>{escape(summary.sentence(experiment))}</p>",
        *_list("Assumed", map(escape, experiment.study.assumptions)),
        *(charts.curve(experiment) if len(results) > 1 and results[0].setup else ()),
        *_replayed(experiment),
        *(charts.over_time(experiment) if is_long else _timelines(experiment)),
        *_comparison(experiment),
        *_list("Violations", (f"<b>{kind}</b> {escape(message)}" for kind, message in violations)),
    ]
    frame = files("labelcheck.report.simulation").joinpath("page.html").read_text(encoding="utf-8")
    head, middle, foot = frame.split("<!-- content -->")
    return head + escape(title) + middle + "\n".join(body) + foot


def _list(heading: str, items: Iterable[str]) -> list[str]:
    entries = [f"<li>{item}</li>" for item in items]
    return [f"<h2>{heading}</h2><ul>", *entries, "</ul>"] if entries else []


def _replayed(experiment: Experiment) -> Iterator[str]:
    header, *rows = summary.replayed(experiment)
    if rows:
        yield "<h2>Recorded and simulated</h2>"
        yield from _table([each.capitalize() for each in header[1:]], [("", rows)])


def _comparison(experiment: Experiment) -> Iterator[str]:
    names, rows = [result.name for result in experiment.results], summary.rows(experiment)

    def table(is_different: bool) -> Iterator[str]:
        parts = groupby((r for r in rows if r.differs == is_different), key=lambda row: row.part)
        groups = [(part, [[row.label, *row.with_changes()] for row in own]) for part, own in parts]
        return _table(names, groups)

    yield f"<h2>{'Comparison' if len(names) > 1 else 'Figures'}</h2>"
    yield from table(is_different=len(names) > 1)
    if len(names) > 1:
        yield "<details><summary>The same on every side</summary>"
        yield from table(is_different=False)
        yield "</details>"


def _table(names: list[str], groups: list[tuple[str, list[list[str]]]]) -> Iterator[str]:
    yield '<div class="scroll"><table><thead><tr><td></td>'
    yield from (f'<th scope="col">{escape(name)}</th>' for name in names)
    yield "</tr></thead>"
    for title, rows in groups:
        yield "<tbody>"
        if title:
            yield f'<tr><th class="group" colspan="{len(names) + 1}">{escape(title)}</th></tr>'
        for label, *cells in rows:
            shown = "".join(f"<td>{escape(cell)}</td>" for cell in cells)
            yield f'<tr><th scope="row">{escape(label)}</th>{shown}</tr>'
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
    colours = {name: f"running c{at}" for at, name in enumerate(names[: charts.COLOURS])}
    legend = {**{look: name for name, look in colours.items()}, **_LEGEND}
    if 0 < len(names) <= charts.COLOURS:
        del legend["running"]
    yield from (f'<span><i class="{key}"></i>{escape(name)}</span>' for key, name in legend.items())
    yield '<label>zoom <input id="zoom" type="range" min="0" max="7" step="0.25" value="0"></label>'
    yield "</div>"
    if cuts:
        yield f'<p class="note">The timeline stops at {clock_time(end)}; the figures do not.</p>'
    for result, timeline in zip(experiment.results, timelines, strict=True):
        seed = f", seed {experiment.seeds[0]}" if len(experiment.seeds) > 1 else ""
        yield f"<h2>{escape(result.name if len(timelines) > 1 else 'Timeline')}{seed}</h2>"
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
        yield f"<h3>{escape(section.name)}</h3>"
        for name, own in lanes.items():
            bars = "".join(_bar(bar, start, end, colours) for bar in own if bar.start <= end)
            yield f'<div class="lane"><span>{escape(name)}</span><div>{bars}</div></div>'


def _bar(bar: Bar, start: int, end: int, colours: dict[str, str]) -> str:
    look = colours.get(bar.workflow, bar.look) if bar.look == "running" else bar.look
    left, width = bar.start - start, min(bar.end, end) - bar.start
    place = f"left:{left / (end - start):.4%};width:{width / (end - start):.4%}"
    when = f"{clock_time(bar.start)} to {clock_time(bar.end)} ({clock_time(bar.end - bar.start)})"
    tip = "&#10;".join(map(escape, (bar.name, *bar.detail.split("\n"), when)))
    return f'<i class="{look}" style="{place}" data-tip="{tip}">{escape(bar.name)}</i>'


def _marks(start: int, end: int) -> Iterator[str]:
    step = next(step for step in _STEPS if (end - start) / step <= _MOST_MARKS)
    for time in range(start + -start % step, end - step // 2, step):
        yield f'<b style="left:{(time - start) / (end - start):.4%}">{clock_time(time)}</b>'
