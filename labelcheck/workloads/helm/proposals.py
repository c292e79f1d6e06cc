"""Finds the values files that are not rendered, for `init` to propose and `check` to name."""

import posixpath
from collections.abc import Callable, Sequence
from functools import cache

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import count
from labelcheck.findings import BlindSpot
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.grouping import grouped
from labelcheck.knowledge.file_names import (
    CHART,
    folders_above,
    is_chart,
    is_named_for_values,
    may_hold_workloads,
)
from labelcheck.source import Span
from labelcheck.workloads.helm.charts import Rendering, is_passed_over, plan_renderings
from labelcheck.workloads.helm.keys import DEFAULTS, chart_keys, fits, gpu_values_keys


def proposed_renderings(files: ProjectFiles) -> list[Rendering]:
    """Return the entries for each chart that has values files about GPUs elsewhere.

    A chart's entries replace the renderings that are found for it, so they repeat those.
    """
    found = plan_renderings(files).renderings
    return [
        each
        for chart, paths in _unused_values(files, found, may_hold_workloads).items()
        for each in (
            *(known for known in found if known.chart == chart),
            *(Rendering(chart, (path,)) for path in paths[: limits.CHART_VALUES]),
        )
    ]


def unrendered_values(files: ProjectFiles, renderings: Sequence[Rendering]) -> list[BlindSpot]:
    """Return a blind spot for each chart with unused values files, unless `[[charts]]` has it.

    Only paths that say `values` are opened, since this runs after every change to one of them.
    """
    configured = {each.chart for each in renderings if each.is_configured}
    spots = []
    for chart, (first, *others) in _unused_values(files, renderings, is_named_for_values).items():
        if chart not in configured:
            more = f" (and {count(len(others), 'other file')})" if others else ""
            message = (
                f"this file{more} may hold values for the chart in {chart or '.'}, but is not "
                "checked; list the values that you install under [[charts]], or `exclude` it"
            )
            spots.append(BlindSpot(Span(first), message))
    return spots


def _unused_values(
    files: ProjectFiles, renderings: Sequence[Rendering], is_wanted: Callable[[str], bool]
) -> dict[str, list[str]]:
    """Return the files about GPUs that no rendering uses, by the chart that each belongs to."""
    used = {path for each in renderings for path in (each.defaults, *each.values)}
    charts = dict.fromkeys(each.chart for each in renderings)
    keys = cache(lambda: {chart: set(chart_keys(files, chart)) for chart in charts})
    pairs = [
        (chart, path)
        for path in (files.named(is_wanted) if charts else ())
        if path not in used and not _is_part_of_a_chart(files, path) and not is_passed_over(path)
        if (own := gpu_values_keys(files, path))
        if (chart := _chart_for(path, own, keys())) is not None
    ]
    by_chart = grouped(pairs, lambda pair: pair[0])
    return {chart: [path for _, path in group] for chart, group in by_chart.items()}


def _is_part_of_a_chart(files: ProjectFiles, path: str) -> bool:
    folder, name = posixpath.split(path)
    return is_chart(path) or (
        name == DEFAULTS and files.tree.is_file(posixpath.join(folder, CHART))
    )


def _chart_for(path: str, own: set[str], keys: dict[str, set[str]]) -> str | None:
    """Return the one chart that knows a file's keys, or the one of those that its path names."""
    most = max(len(own & known) for known in keys.values())
    best = [c for c, known in keys.items() if fits(own, known) and len(own & known) == most]
    around = [chart for chart in folders_above(path) if chart in best]
    named = [chart for chart in best if chart.rpartition("/")[2] in path]
    # Among several charts, keys that any chart may have are no evidence.
    distinctive = own.difference(load_data("helm")["common_keys"])
    by_keys = [chart for chart in best if len(keys) == 1 or distinctive & keys[chart]]
    return next((each[0] for each in (around[:1], named, by_keys) if len(each) == 1), None)
