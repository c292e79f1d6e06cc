"""Renders each chart as a unit, in parallel, and joins the results."""

import os
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.workloads.helm import program
from labelcheck.workloads.helm.charts import Rendering, plan_renderings
from labelcheck.workloads.helm.copying import ChartCopy, copy_chart, for_helm
from labelcheck.workloads.helm.joining import join_renderings, without_incomplete_defaults
from labelcheck.workloads.helm.program import Helm, Output, Stopped
from labelcheck.workloads.helm.proposals import unrendered_values
from labelcheck.workloads.helm.reader import ChartReader, RenderedChart, failed
from labelcheck.workloads.model import Workloads
from labelcheck.workloads.source import WorkloadFiles

T = TypeVar("T")

_KIND = "chart"
_RELEASE = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,51}[a-z0-9])?")
_MOST_THREADS = 8


class Units(Protocol):
    def run(self, kind: str, key: Hashable, analyse: Callable[[], T]) -> T: ...

    def is_current(self, kind: str, key: Hashable) -> bool: ...


def read_charts(files: WorkloadFiles, units: Units) -> Workloads:
    """Return the workloads of all charts, before they are joined to their images."""
    plan = units.run("charts", None, partial(plan_renderings, files))
    results = list(_results(files, units, plan.renderings)) if plan.renderings else []
    results = without_incomplete_defaults(results)
    joined = join_renderings(results)
    unread = {each.rendering.chart for each in results if each.has_failed}
    templates = (files.tree.files_under(posixpath.join(each, "templates/")) for each in unread)
    renderings = tuple(plan.renderings)
    unused = units.run("chart values", renderings, partial(unrendered_values, files, renderings))
    return joined._replace(
        blind_spots=[*plan.blind_spots, *joined.blind_spots, *unused],
        unread=frozenset(path for paths in templates for path in paths),
    )


def _results(
    files: WorkloadFiles, units: Units, renderings: Sequence[Rendering]
) -> Iterator[RenderedChart]:
    try:
        helm = program.find_helm()
        version = _version(files, units, helm)
    except Stopped as error:
        if not isinstance(error, program.NoHelm):
            files.tree.can_be_replayed = False
        cause = "{}; install helm {}.{} or later".format(error, *program.OLDEST)
        yield from (failed(each, cause) for each in renderings)
        return
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    renderer = _Renderer(files, helm, pool)
    try:
        stale = (each for each in renderings if not units.is_current(_KIND, (each, version)))
        for each in renderings:
            # Only a few run ahead, so that their outputs do not pile up in memory.
            while len(renderer.running) < 2 * _MOST_THREADS and (following := next(stale, None)):
                with suppress(InputError):  # The unit meets the same fault, and reports it.
                    renderer.start(following)
            try:
                yield units.run(_KIND, (each, version), partial(renderer.result, each))
            except Stopped as error:
                files.tree.can_be_replayed = False  # The next run must try this chart again.
                yield failed(each, f"{error}; fix the chart, or add it to `exclude`")
    finally:
        pool.shutdown(cancel_futures=True)


def _version(files: WorkloadFiles, units: Units, helm: Helm) -> str:
    """Return helm's version, from the cache if its file is unchanged. Raises Stopped."""
    ask = partial(program.version_of, helm)
    if helm.is_wrapper:
        files.tree.can_be_replayed = False
    version = ask() if helm.is_wrapper else units.run("helm version", helm, ask)
    program.require_recent(version)
    return version


class _Renderer:
    """Reads the tree in the calling thread, and leaves only the waiting for helm to the pool."""

    def __init__(self, files: WorkloadFiles, helm: Helm, pool: ThreadPoolExecutor) -> None:
        self.files = files
        self.helm = helm
        self.pool = pool
        self.running: dict[Rendering, Future[Output]] = {}
        self._copies: Memo[str, ChartCopy] = Memo(files.tree.recorder)
        self._stopped: dict[str, list[str]] = {}  # why, by chart
        self._reader: ChartReader | None = None  # of the last chart

    def _inputs(self, rendering: Rendering) -> tuple[ChartCopy, list[bytes]]:
        tree = self.files.tree
        copy = self._copies.get(rendering.chart, partial(copy_chart, tree, rendering.chart))
        return copy, [for_helm(tree.read(e, limits.CHART_FILE_BYTES)) for e in rendering.values]

    def start(self, rendering: Rendering) -> None:
        inputs = self._inputs(rendering)
        self.running[rendering] = self.pool.submit(self._render, rendering.chart, *inputs)

    def _render(self, chart: str, copy: ChartCopy, values: list[bytes]) -> Output:
        causes = self._stopped.setdefault(chart, [])
        if len(causes) > 1:  # It would probably use up its limit with every values file.
            raise Stopped(causes[0])
        release = copy.name if _RELEASE.fullmatch(copy.name) else "release"
        try:
            return program.render(self.helm, release, copy.files, values)
        except Stopped as error:
            causes.append(str(error))
            raise

    def result(self, rendering: Rendering) -> RenderedChart:
        """Return what a rendering holds. Raises Stopped."""
        try:
            copy, _ = self._inputs(rendering)  # The unit must record these reads as its own.
            if rendering not in self.running:
                self.start(rendering)
            if not (self._reader and self._reader.copy is copy):
                self._reader = ChartReader(self.files, copy)
            return self._reader.read(rendering, self.running.pop(rendering).result())
        except InputError as error:
            return failed(rendering, error.cause, error.span)
