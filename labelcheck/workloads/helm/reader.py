"""Reads the workloads in helm's output, and points them at the chart's own files."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, clipped, listed
from labelcheck.files.yamlfile import parse_yaml_documents
from labelcheck.findings import BlindSpot, Note, Problem
from labelcheck.formats.build import Written
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.knowledge.gpu_words import hardware_in
from labelcheck.limits import Budget, LimitReached
from labelcheck.masking import mask
from labelcheck.source import Source, Span
from labelcheck.workloads.helm.charts import Rendering
from labelcheck.workloads.helm.copying import ChartCopy
from labelcheck.workloads.helm.outline import Outline
from labelcheck.workloads.helm.program import Output
from labelcheck.workloads.helm.values import ChartValues
from labelcheck.workloads.kinds.kubernetes.kustomize import resources_in
from labelcheck.workloads.kinds.kubernetes.pods import KubernetesContainers, workloads_of
from labelcheck.workloads.kinds.kubernetes.requests import claims_in
from labelcheck.workloads.kinds.kubernetes.targets import Resource
from labelcheck.workloads.model import Workload
from labelcheck.workloads.source import WorkloadFiles

_DOCUMENT = re.compile(r"^---\n# Source: (.*)\n", re.MULTILINE)
_PLACE = re.compile(r"([^\s(\"]{1,200}?/templates/[^\s:\"]{1,200}+):(\d{1,9})?")
_ERROR_CHARS = 300
_PIPE = "pipe `helm template` to `--workloads -`"
_FETCH = f"commit what `helm dependency build` fetches, or {_PIPE}"


class RenderedChart(NamedTuple):
    """The result of one rendering, as plain data."""

    rendering: Rendering
    workloads: list[Workload]
    blind_spots: list[BlindSpot]
    ignores: list[Ignore]
    has_failed: bool = False
    turns_on_gpus: bool = False  # one of the files on top of the defaults does


def failed(rendering: Rendering, cause: str, place: Span | None = None) -> RenderedChart:
    spot = BlindSpot(place or Span(rendering.chart_file), f"the chart is not rendered: {cause}")
    return RenderedChart(rendering, [], [spot], [], has_failed=True)


def read_output(
    files: WorkloadFiles, rendering: Rendering, copy: ChartCopy, output: Output
) -> RenderedChart:
    if output.error:
        return _refused(rendering, copy, output.error)
    return _Reader(files, rendering, copy).read(output.text)


def _refused(rendering: Rendering, copy: ChartCopy, error: str) -> RenderedChart:
    """Return helm's error at the first place in the project that it names, with what to do."""
    places = (
        Span(path, int(line or 1))
        for name, line in _PLACE.findall(error)
        if (path := copy.origin_of(name))
    )
    place = next(places, None)
    # Its first lines name each template on the way, and its last words are the cause.
    cause = re.split(r"error calling (?:include|tpl): ", mask(error))[-1]
    cause = re.sub(r"^template: |executing \"[^\"]*\" ", "", " ".join(cause.split()))
    cause = re.sub(
        r"\bvalues-(\d)\.yaml", lambda m: "".join(rendering.values[int(m[1]) :][:1]), cause
    )
    if copy.absent and re.search("no template|nil pointer", cause):
        advice = f"it may need {_absent_names(copy.absent)}: {_FETCH}"
    elif "missing in charts/" in cause:
        cause, advice = f"a dependency is missing: {cause.rpartition(': ')[2]}", _FETCH
    else:
        advice = "correct it, or name the values that it needs under [[charts]]"
    return failed(rendering, f"helm says `{clipped(cause, _ERROR_CHARS)}`; {advice}", place)


def _absent_names(absent: Mapping[str, Span]) -> str:
    names = list(dict.fromkeys(f"`{prefix.split('/')[-2]}`" for prefix in absent))
    shown = listed(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"])
    return f"its {'dependency' if len(names) == 1 else 'dependencies'} {shown}"


class _Reader:
    def __init__(self, files: WorkloadFiles, rendering: Rendering, copy: ChartCopy) -> None:
        self.tree = files.tree
        self.is_excluded = files.is_excluded
        self.rendering = rendering
        self.copy = copy
        self.blind_spots: list[BlindSpot] = []
        self.template = cache(partial(self._outline, is_template=True))
        self.rendered = cache(Outline)

    def _outline(self, path: str, is_template: bool = False) -> Outline:
        return Outline(self.tree.read(path, limits.CHART_FILE_BYTES), is_template)

    @cached_property
    def values(self) -> ChartValues:
        rendering = self.rendering
        defaults = (
            self._outline(rendering.defaults) if self.tree.is_file(rendering.defaults) else None
        )
        return ChartValues(rendering, defaults, list(map(self._outline, rendering.values)))

    def read(self, output: str) -> RenderedChart:
        pieces = _DOCUMENT.split(output)
        documents = list(zip(pieces[1::2], pieces[2::2], strict=True))
        try:
            workloads = list(self._workloads(list(self._resources(documents))))
        except LimitReached as error:
            return failed(self.rendering, f"its output is {error.cause}")
        enabled = {
            prefix: place
            for prefix, place in self.copy.absent.items()
            if f"# Source: {prefix}" in output
        }
        if enabled:
            message = f"the chart is checked without {_absent_names(enabled)}: {_FETCH}"
            self.blind_spots.append(BlindSpot(next(iter(enabled.values())), message))
        paths = {path for each in workloads for path in each.paths} - {self.rendering.chart_file}
        ignores = [
            ignore
            for outline in map(self.template, sorted(paths))
            for ignore in find_ignores(outline.source, outline.extents)
        ]
        turns_on_gpus = bool(workloads) and self.values.overrides_turn_on_gpus
        return RenderedChart(
            self.rendering, workloads, self.blind_spots, ignores, False, turns_on_gpus
        )

    def _resources(self, documents: list[tuple[str, str]]) -> Iterator[Resource]:
        budget = Budget(limits.YAML_NODES, "one chart")
        for name, text in documents:
            origin = self.copy.origin_of(name)
            if origin and self.is_excluded(origin):
                continue
            if KubernetesContainers.has_marks(text.encode()):
                try:
                    parsed = parse_yaml_documents(Source(name, text), last_key_wins=True)
                except InputError as error:
                    place = Span(origin or self.rendering.chart_file)
                    message = f"what it renders is not read: {error.cause}"
                    self.blind_spots.append(BlindSpot(place, message))
                    continue
                budget.spend(limits.YAML_FILE_NODES + sum(each.size for each in parsed))
                yield from resources_in(parsed)

    def _workloads(self, resources: list[Resource]) -> Iterator[Workload]:
        claims, rendering = claims_in(resources), self.rendering
        deployment = (rendering.chart_file, *rendering.values)
        # A values file that is named for its hardware says more than the template's name does.
        names = (Written(posixpath.basename(path), Span(path)) for path in rendering.values[::-1])
        file_name = next((each for each in names if hardware_in(each.text)), None)
        budget = Budget(limits.WORKLOADS, "the workloads of one chart")
        for resource in resources:
            source = resource.node.source
            for each in workloads_of(resource, claims, deployment, file_name):
                budget.spend(1)
                faults = [self._traced(fault, source) for fault in each.request_faults]
                each = each._replace(request_faults=tuple(faults), is_patch=False)
                yield self.values.applied_to(_relocated(each, partial(self._place, source)))

    def _place(self, source: Source, span: Span) -> Span:
        """Return the place in a template for a place in one rendered document."""
        if span.path != source.path or span.path in self.rendering.values:
            return span
        origin = self.copy.origin_of(source.path)
        if origin is None:
            return Span(self.rendering.chart_file)
        template = self.template(origin)
        if span == Span(source.path):
            return Span(origin)
        rendered = self.rendered(source).by_line[span.line]
        entry, is_exact = template.match(rendered)
        is_value = (span.line, span.column) >= rendered.value_place.start[1:]
        return entry.value_place if is_value or not is_exact else entry.place

    def _traced(self, fault: Problem, source: Source) -> Problem:
        """Add where a faulty key is written, if that is in the values or in a helper."""
        origin = self.copy.origin_of(source.path)
        rendered = self.rendered(source).by_line[fault.span.line]
        if origin and self.template(origin).match(rendered)[1]:
            return fault._replace(about=(fault.message,))
        helpers = (p for p in self.copy.origins.values() if posixpath.basename(p).startswith("_"))
        for outline in (*self.values.outlines[::-1], *map(self.template, helpers)):
            if entry := outline.find(rendered.route):
                note = Note(entry.place, "it is written here")
                return fault._replace(related=(note,), about=(fault.message, entry.place.path))
        return fault._replace(about=(fault.message,))


def _relocated(value: Any, place: Callable[[Span], Span]) -> Any:
    """Return plain data with each place in it replaced."""
    if isinstance(value, Span):
        return place(value)
    if isinstance(value, tuple):
        items = (_relocated(each, place) for each in value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, dict):
        return {key: _relocated(each, place) for key, each in value.items()}
    return value
