"""Finds the project's charts, and the values files with which each is rendered."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.files.tree import Tree, join
from labelcheck.findings import BlindSpot
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge.file_names import (
    CHART,
    folder_of,
    folders_above,
    is_chart,
    may_hold_workloads,
)
from labelcheck.workloads.helm.keys import DEFAULTS, chart_keys, fits, gpu_values_keys

_LIBRARY = re.compile(r"""^["']?type["']?[ \t]*+:[ \t]*+["']?library\b""", re.MULTILINE)


class Rendering(NamedTuple):
    """One run of `helm template`."""

    chart: str  # its folder
    values: tuple[str, ...] = ()  # the files that go on top of its own values.yaml, in order
    is_configured: bool = False
    is_example: bool = False  # its values were found in a subfolder, and may never be installed

    @property
    def chart_file(self) -> str:
        return posixpath.join(self.chart, CHART)

    @property
    def defaults(self) -> str:
        return posixpath.join(self.chart, DEFAULTS)


class ChartPlan(NamedTuple):
    renderings: list[Rendering]
    blind_spots: list[BlindSpot]  # the entries of `[[charts]]` that name what is not there


def plan_renderings(files: ProjectFiles) -> ChartPlan:
    """Return the renderings. A chart's entries in `[[charts]]` replace those that are found."""
    plan = ChartPlan([], [])
    entries = list(_configured(files, plan.blind_spots))
    named = {each.chart for each in entries}
    for chart in map(folder_of, files.named(is_chart)):
        if chart not in named and not _is_subchart(files.tree, chart):
            entries.append(Rendering(chart))
            below = islice(_values_below(files, chart), limits.CHART_VALUES)
            entries += (Rendering(chart, (path,)) for path in _values_beside(files, chart))
            entries += (Rendering(chart, (path,), is_example=True) for path in below)
    plan.renderings.extend(
        each
        for each in dict.fromkeys(entries)
        if not _LIBRARY.search(files.text(each.chart_file).replace("\r", "\n"))
    )
    return plan


def _configured(files: ProjectFiles, faults: list[BlindSpot]) -> Iterator[Rendering]:
    for number, entry in enumerate(files.config.charts):
        locate = partial(files.config.locate, "charts", number)
        chart, *values = (join("", each.replace("\\", "/")) for each in (entry.path, *entry.values))
        if chart is not None and is_chart(chart):
            chart = folder_of(chart)
        if chart is None or not _is_file(files.tree, posixpath.join(chart, CHART)):
            message = f"not rendered: {entry.path} is not a folder of the project with a {CHART}"
            faults.append(BlindSpot(locate("path"), message))
            continue
        pairs = zip(entry.values, values, strict=True)
        absent = [written for written, path in pairs if not (path and _is_file(files.tree, path))]
        for written in absent:
            message = (
                f"not rendered: {written} is not a file of the project; paths start at the root"
            )
            faults.append(BlindSpot(locate("values", written), message))
        if not absent:
            yield Rendering(chart, tuple(filter(None, values)), is_configured=True)


def _is_file(tree: Tree, path: str) -> bool:
    return "\0" not in path and tree.is_file(path)


def _is_subchart(tree: Tree, chart: str) -> bool:
    parent, name = posixpath.split(folder_of(chart))
    return name == "charts" and tree.is_file(posixpath.join(parent, CHART))


def _values_beside(files: ProjectFiles, chart: str) -> Iterator[str]:
    prefix = posixpath.join(chart, "")
    for path in files.tree.files_under(prefix):
        name = path.removeprefix(prefix)
        is_values = "values" in name.lower() and "schema" not in name and may_hold_workloads(name)
        if is_values and "/" not in name and name != DEFAULTS and not files.is_excluded(path):
            yield path


def _values_below(files: ProjectFiles, chart: str) -> Iterator[str]:
    """Yield the values files about GPUs in a chart's subfolders, such as `examples/` or `ci/`."""
    prefix = posixpath.join(chart, "")
    known = cache(lambda: set(chart_keys(files, chart)))
    for path in files.tree.files_under(prefix):
        name = path.removeprefix(prefix)
        if "/" not in name or not may_hold_workloads(path) or is_passed_over(name):
            continue
        if _chart_around(files.tree, path) == chart and not files.is_excluded(path):
            own = gpu_values_keys(files, path)
            if own and fits(own, known()):
                yield path


def _chart_around(tree: Tree, path: str) -> str | None:
    return next((e for e in folders_above(path) if tree.is_file(posixpath.join(e, CHART))), None)


def is_passed_over(path: str) -> bool:
    """Return whether a file lies in a folder whose files are not values to install."""
    return not set(path.split("/")[:-1]).isdisjoint(load_data("helm")["other_folders"])
