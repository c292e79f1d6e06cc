"""Reads the workloads in helm's output, and points them at the chart's own files."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, clipped, listed
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.findings import BlindSpot, Note, Problem
from labelcheck.formats.build import Written
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.knowledge.file_names import CHART
from labelcheck.knowledge.gpu_words import hardware_in
from labelcheck.limits import Budget, LimitReached
from labelcheck.masking import mask
from labelcheck.source import Source, Span
from labelcheck.workloads.helm.charts import Rendering
from labelcheck.workloads.helm.copying import ChartCopy
from labelcheck.workloads.helm.keys import DEFAULTS
from labelcheck.workloads.helm.outline import Outline
from labelcheck.workloads.helm.program import Output, values_name
from labelcheck.workloads.helm.values import ChartValues
from labelcheck.workloads.kinds.kubernetes.kustomize import resources_in
from labelcheck.workloads.kinds.kubernetes.pods import KubernetesContainers, workloads_of
from labelcheck.workloads.kinds.kubernetes.requests import claims_in
from labelcheck.workloads.kinds.kubernetes.targets import Resource
from labelcheck.workloads.model import Workload
from labelcheck.workloads.signs import name_of_file
from labelcheck.workloads.source import WorkloadFiles

_DOCUMENT = re.compile(r"^---\n# Source: (.*)\n", re.MULTILINE)
_PLACE = re.compile(r"([^\s(\"]{1,200}?/templates/[^\s:\"]{1,200}+):(\d{1,9})?")
# The blind spot itself points at the place with which helm's message begins.
_PREFIX = re.compile(r"^(?:execution error at \(\S+\): |\S+/templates/\S+ (?=at <))")
_UNPARSED = re.compile(
    r"(?:cannot load|failed to parse) (?P<file>\S+): .*?yaml: line (?P<line>\d{1,9}): (?P<why>.+)"
)
_ERROR_CHARS = 300
_FETCH = (
    "run `helm dependency build` and commit the result, "
    "or pipe `helm template` into `labelcheck check --workloads -`"
)

_Route = tuple[str, ...]
_Claims = tuple[tuple[tuple[str, str], tuple[str, ...]], ...]  # as the key of a cache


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


def _refused(rendering: Rendering, copy: ChartCopy, error: str) -> RenderedChart:
    """Return helm's error at the first place in the project that it names, with what to do."""
    places = (
        Span(path, int(line or 1))
        for name, line in _PLACE.findall(error)
        if (path := copy.origin_of(name))
    )
    place = next(places, None)
    # Its first lines name each template on the way, and its last words are the cause.
    cause = re.split(r"error calling (?:include|tpl):\s", mask(error))[-1]
    cause = re.sub(r"^template: |executing \"[^\"]*\" ", "", " ".join(cause.split()))
    given = {values_name(number): path for number, path in enumerate(rendering.values)}
    unparsed = _UNPARSED.match(cause)
    if unparsed and (path := (copy.origins | given).get(unparsed["file"])):
        place = Span(path, int(unparsed["line"]))
        return failed(rendering, f"not valid YAML: {clipped(unparsed['why'], _ERROR_CHARS)}", place)
    cause = re.sub(r"[\w.-]+", lambda word: given.get(word[0], word[0]), cause)
    if "missing in charts/" in cause:
        return failed(rendering, f"it lacks dependencies ({cause.rpartition(': ')[2]}); {_FETCH}")
    if place and len(_PLACE.findall(error)) == 1:
        cause = _PREFIX.sub("", cause)
    if copy.absent and re.search("no template|nil pointer", cause):
        advice = f"it may need {_absent_names(copy.absent)}: {_FETCH}"
    else:
        advice = "fix the chart, or list the values files that it needs under [[charts]]"
    return failed(rendering, f'helm reported "{clipped(cause, _ERROR_CHARS)}"; {advice}', place)


def _absent_names(absent: Mapping[str, Span]) -> str:
    names = list(dict.fromkeys(f"`{prefix.split('/')[-2]}`" for prefix in absent))
    shown = listed(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"])
    return f"its {'dependency' if len(names) == 1 else 'dependencies'} {shown}"


class ChartReader:
    """Reads the renderings of one chart. Most of their documents are the same, and are read once.

    It reads no file but the chart's own and a rendering's values, which each unit has read already.
    """

    def __init__(self, files: WorkloadFiles, copy: ChartCopy) -> None:
        self.files = files
        self.copy = copy
        self._template = cache(partial(self._outline, is_template=True))
        self._values = cache(self._outline)
        self._rendered = cache(Outline)
        self._parsed = cache(_parsed)
        self._containers = cache(self._find_containers)

    def _outline(self, path: str, is_template: bool = False) -> Outline:
        return Outline(self.files.tree.read(path, limits.CHART_FILE_BYTES), is_template)

    def read(self, rendering: Rendering, output: Output) -> RenderedChart:
        if output.error:
            return _refused(rendering, self.copy, output.error)
        defaults = [rendering.defaults] if DEFAULTS in self.copy.origins else []
        values = ChartValues(rendering, list(map(self._values, (*defaults, *rendering.values))))
        spots = list(self._absent_dependencies(output.text))
        try:
            resources = list(self._resources(output.text, spots))
            workloads = list(self._workloads(resources, values))
        except LimitReached as error:
            return failed(rendering, f"its output is {error.cause}")
        paths = {path for each in workloads for path in each.paths} - {rendering.chart_file}
        ignores = [
            ignore
            for outline in map(self._template, sorted(paths))
            for ignore in find_ignores(outline.source, outline.extents)
        ]
        result = RenderedChart(rendering, workloads, spots, ignores)
        return result._replace(turns_on_gpus=values.overrides_turn_on_gpus)

    def _absent_dependencies(self, output: str) -> Iterator[BlindSpot]:
        absent = self.copy.absent
        if enabled := {each: absent[each] for each in absent if f"# Source: {each}" in output}:
            message = f"the chart is checked without {_absent_names(enabled)}: {_FETCH}"
            yield BlindSpot(next(iter(enabled.values())), message)

    def _resources(self, output: str, faults: list[BlindSpot]) -> Iterator[Resource]:
        pieces, budget = _DOCUMENT.split(output), Budget(limits.YAML_NODES, "one chart")
        for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
            origin = self.copy.origin_of(name) or self.copy.origins[CHART]
            if not self.files.is_excluded(origin):
                try:
                    documents = self._parsed(name, text)
                except InputError as error:
                    message = f"this template's output is not checked: {error.cause}"
                    faults.append(BlindSpot(Span(origin), message))
                    continue
                budget.spend(sum(limits.YAML_FILE_NODES + each.size for each in documents))
                yield from resources_in(documents)

    def _workloads(self, resources: list[Resource], values: ChartValues) -> Iterator[Workload]:
        rendering = values.rendering
        claims = tuple((key, tuple(names)) for key, names in claims_in(resources).items())
        deployment = (rendering.chart_file, *rendering.values)
        # A values file that is named for its hardware says more than the template's name does.
        names = map(name_of_file, reversed(rendering.values))
        file_name = next((each for each in names if hardware_in(each.text)), None)
        budget = Budget(limits.WORKLOADS, "the workloads of one chart")
        for resource in resources:
            for each, routes in self._containers(resource, claims, file_name):
                budget.spend(1)
                faults = map(partial(self._traced, values), each.request_faults, routes)
                launches = (launch._replace(deployment=deployment) for launch in each.launches)
                each = each._replace(request_faults=tuple(faults), launches=tuple(launches))
                yield values.applied_to(each)

    def _find_containers(
        self, resource: Resource, claims: _Claims, file_name: Written | None
    ) -> list[tuple[Workload, list[_Route]]]:
        """Return each workload, with the key path of each fault that an action printed."""
        source = resource.node.source
        return [
            (
                _relocated(each._replace(is_patch=False), partial(self._place, source)),
                [self._printed_route(source, fault.span) for fault in each.request_faults],
            )
            for each in workloads_of(resource, dict(claims), (), file_name)
        ]

    def _place(self, source: Source, span: Span) -> Span:
        """Return the place in a template for a place in one rendered document."""
        if span.path != source.path:
            return span
        origin = self.copy.origin_of(source.path)
        if span.is_whole_file:
            return Span.of_file(origin or self.copy.origins[CHART])
        if origin is None or span == Span(source.path):
            return Span(origin or self.copy.origins[CHART])
        rendered = self._rendered(source).by_line[span.line]
        entry, is_exact = self._template(origin).match(rendered)
        is_value = span.start >= rendered.value_place.start
        return entry.value_place if is_value or not is_exact else entry.place

    def _printed_route(self, source: Source, span: Span) -> _Route:
        origin = self.copy.origin_of(source.path)
        rendered = self._rendered(source).by_line[span.line]
        return () if origin and self._template(origin).match(rendered)[1] else rendered.route

    def _traced(self, values: ChartValues, fault: Problem, route: _Route) -> Problem:
        """Add where a faulty key is written, if that is in the values or in a helper."""
        helpers = (p for p in self.copy.origins.values() if posixpath.basename(p).startswith("_"))
        outlines = chain(reversed(values.outlines), map(self._template, helpers))
        if entry := next(filter(None, (each.find(route) for each in outlines if route)), None):
            note = Note(entry.place, "the key is written here")
            return fault._replace(related=(note,), about=(fault.message, entry.place.path))
        return fault._replace(about=(fault.message,))


def _parsed(name: str, text: str) -> list[Node]:
    if not KubernetesContainers.has_marks(text.encode()):
        return []
    return parse_yaml_documents(Source(name, text), last_key_wins=True)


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
