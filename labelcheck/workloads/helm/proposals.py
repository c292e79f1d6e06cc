"""Finds the values files that lie apart from their charts, for `init` to propose."""

import re
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.grouping import grouped
from labelcheck.knowledge.file_names import folders_above, is_chart, may_hold_workloads
from labelcheck.workloads.helm.charts import Rendering, first_document, plan_renderings

_KEY_IN_TEMPLATE = re.compile(r"\.Values\.(\w+)")
_OTHER_FORMAT = re.compile(rb"^(?:apiVersion|kind|services|jobs):", re.MULTILINE)
_ABOUT_GPUS = re.compile(rb"gpu|cuda|rocm|vllm", re.IGNORECASE)


def proposed_renderings(files: ProjectFiles) -> list[Rendering]:
    """Return the entries for each chart that has values files about GPUs elsewhere.

    A chart's entries replace the renderings that are found for it, so they repeat those.
    """
    found = plan_renderings(files).renderings
    charts = grouped(found, lambda each: each.chart)
    keys = {chart: set(_keys_of(files, each[0])) for chart, each in charts.items()}
    used = {path for each in found for path in (each.defaults, *each.values)}
    proposed = [
        Rendering(chart, (path,))
        for path in (files.named(may_hold_workloads) if keys else ())
        if path not in used and not is_chart(path) and "/templates/" not in f"/{path}"
        if (chart := _chart_for(files, path, keys)) is not None
    ]
    return [
        each
        for chart, elsewhere in grouped(proposed, lambda each: each.chart).items()
        for each in (*charts[chart], *elsewhere[: limits.PROPOSED_VALUES])
    ]


def _keys_of(files: ProjectFiles, rendering: Rendering) -> Iterator[str]:
    """Yield the top-level keys that a chart's values may have."""
    for path in (rendering.defaults, rendering.chart_file):
        source = files.tree.try_read(path)
        if document := source and first_document(source):
            if path == rendering.defaults:
                yield from document.fields
            for each in document.items_at("dependencies"):
                yield each.text_at("alias") or each.text_at("name")
    for path in files.tree.files_under(f"{rendering.chart}/templates/".lstrip("/")):
        yield from _KEY_IN_TEMPLATE.findall(files.text(path))


def _chart_for(files: ProjectFiles, path: str, keys: dict[str, set[str]]) -> str | None:
    """Return the one chart that knows a file's keys, or the one of those that its path names."""
    data = files.tree.glance(path).replace(b"\0", b"")
    if not _ABOUT_GPUS.search(data) or _OTHER_FORMAT.search(data):
        return None
    folder, _, name = path.rpartition("/")
    if name == "values.yaml" and files.tree.is_file(f"{folder}/Chart.yaml".lstrip("/")):
        return None
    source = files.tree.try_read(path)
    document = source and first_document(source)
    own = document.fields.keys() - {"global"} if document else set()
    # A key that the chart does not know may be a misspelling, so two thirds must match.
    fits = {chart: len(own & known) for chart, known in keys.items()}
    best = [
        c for c, fit in fits.items() if 3 * fit >= 2 * len(own) > 0 and fit == max(fits.values())
    ]
    around = [chart for chart in folders_above(path) if chart in best]
    named = [chart for chart in best if chart.rpartition("/")[2] in path]
    # Among several charts, keys that any chart may have are no evidence.
    distinctive = own.difference(load_data("helm")["common_keys"])
    by_keys = [chart for chart in best if len(keys) == 1 or distinctive & keys[chart]]
    return next((each[0] for each in (around[:1], named, by_keys) if len(each) == 1), None)
