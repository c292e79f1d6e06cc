"""Joins the renderings of the charts, so that each container and each fault appears once."""

from collections.abc import Iterable, Iterator, Sequence

from labelcheck.errors import count
from labelcheck.findings import BlindSpot
from labelcheck.grouping import grouped
from labelcheck.reasons import Assumed, Assumption, Why
from labelcheck.source import Span
from labelcheck.workloads.helm.reader import RenderedChart
from labelcheck.workloads.model import Workload, Workloads

_MOST_NOTES = 4


def join_renderings(results: Sequence[RenderedChart]) -> Workloads:
    charts = grouped(results, lambda each: each.rendering.chart).values()
    found = [workload for chart in charts for workload in _with_exemptions(chart)]
    found.sort(key=lambda each: each.name)
    return Workloads(
        items=list(map(_merged, grouped(found, _identity).values())),
        blind_spots=[spot for chart in charts for spot in _blind_spots(chart)],
        ignores=[ignore for each in results for ignore in each.ignores],
        unread=frozenset(),
        passed_over=frozenset(),
    )


def without_incomplete_defaults(results: Sequence[RenderedChart]) -> list[RenderedChart]:
    """Leave out the failure of a chart's defaults if the chart renders with another values file."""
    rendered = {each.rendering.chart for each in results if not each.has_failed}
    return [
        each
        for each in results
        if not each.has_failed or each.rendering.values or each.rendering.chart not in rendered
    ]


def _with_exemptions(chart: Sequence[RenderedChart]) -> Iterator[Workload]:
    """Yield a chart's containers. One that a values file gives a GPU needs none by default.

    If only an example gives it one, the defaults may still be meant to work, which makes a hint.
    """
    served = _given_gpus(each for each in chart if not each.rendering.is_example)
    in_examples = _given_gpus(each for each in chart if each.rendering.is_example)
    defaults = {_identity(e) for r in chart if not r.rendering.values for e in r.workloads}
    for result in chart:
        is_layer = not (result.rendering.is_configured and result.rendering.values)
        for each in result.workloads:
            is_default = is_layer and not result.turns_on_gpus and _identity(each) in defaults
            if is_default and (each.span, each.name) in served:
                each = each.exempted(Why.GPU_FROM_OVERLAY)
            elif is_default and (each.span, each.name) in in_examples and not each.if_incomplete:
                folder = result.rendering.chart or "."
                left_open = Assumption(Assumed.VALUES_COMPLETE, "resources", setting=folder)
                each = each._replace(if_incomplete=left_open)
            yield each


def _given_gpus(results: Iterable[RenderedChart]) -> set[tuple[Span, str]]:
    """Return the place and name of each container that asks for a GPU in some rendering."""
    return {
        (each.span, each.name)
        for result in results
        for each in result.workloads
        if each.gpus != 0 or each.request_faults
    }


def _identity(each: Workload) -> object:
    """Return what two renderings of a container share if every rule judges them alike."""
    request = each.request, each.request_faults, each.card
    return each.name, each.span, each.image, request, each.signs, each.exemption, each.unsettled


def _merged(copies: Sequence[Workload]) -> Workload:
    """Return one workload for its copies. It names only the fewest files that produce it."""
    certain = [each for each in copies if not each.if_incomplete] or copies
    fewest = min(len(each.values) for each in certain)
    notes = dict.fromkeys(n for each in certain if len(each.values) == fewest for n in each.values)
    return certain[0]._replace(
        values=tuple(notes)[: max(fewest, _MOST_NOTES)],
        launches=tuple(launch for each in copies for launch in each.launches),
    )


def _blind_spots(chart: Sequence[RenderedChart]) -> Iterator[BlindSpot]:
    """Yield each blind spot once, with the values files that lead to it unless the defaults do."""
    pairs = [(spot, each.rendering) for each in chart for spot in each.blind_spots]
    for spot, group in grouped(pairs, lambda pair: pair[0]).items():
        values = [", ".join(rendering.values) for _, rendering in group]
        if all(values):
            others = f" (and {count(len(values) - 1, 'other file')})" if values[1:] else ""
            spot = spot._replace(message=f"with {values[0]}{others}, {spot.message}")
        yield spot
