"""The YAML files that may hold workloads. Only those whose bytes show it are parsed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import pairwise

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files import globs
from labelcheck.files.tree import Tree, too_large
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.findings import BlindSpot
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.knowledge.file_names import folders_above
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span

_KEY = rb"""["']?[ \t]*+:"""
# A custom resource's schema has `containers` too, but no list of them.
_PODS = (
    rb"container(?:s"
    + _KEY
    + rb"(?>\s++|#[^\r\n]{0,500}+|&\S{1,200}+){0,200}+[-\[*]"
    + rb"|:[ \t]*+[\r\n]++[ \t]*+(?!desc|type|prop))"
)
_DOCUMENT_START = re.compile(r"[\r\n](?=---(?!\S))")
# Each pattern of a system must occur.
_MARKS = {
    "compose": (rb"services" + _KEY, rb"(?:image|build|extends)" + _KEY),
    "kubernetes": (rb"apiVersion" + _KEY, _PODS),
}
# And one of these words, which are quicker to seek than a pattern.
_WORDS = {
    "compose": (b"services",),
    "kubernetes": (b"container",),
    "air": (b"accelerator_type", b"num_accelerators", b"hardware_accelerator"),
    "bps": (b"pipetask", b"pipelineYaml", b"qgraphFile", b"wmsServiceClass", b"includeConfigs"),
}
_WORTH_PARSING = re.compile(b"|".join((_PODS, *_WORDS["air"], *_WORDS["bps"])))
_PART_NODES = 300  # a parser is not freed until garbage is collected
_COMMENT_OR_QUOTED = re.compile(r"""(?<!\S)(?:#[^\r\n]*+|"[^"\r\n]*+"|'[^'\r\n]*+')""")
_TEMPLATE = re.compile(
    r"\{\{|\{%|<%|^[ \t-]*+(?:\$[{(\w]|[@%<][\w@(])[^:\n]*+$|: \{\w+\}\S", re.MULTILINE
)


class WorkloadFiles:
    def __init__(self, tree: Tree, config: Config, given: Mapping[str, Source]) -> None:
        self.tree = tree
        self.config = config
        self.given = given
        self.blind_spots: list[BlindSpot] = []
        self.unread: set[str] = set()
        self.passed_over: set[str] = set()
        self._documents: dict[str, list[Node]] = {}
        self._budget = Budget(limits.WORKLOAD_NODES, "parsing the workload files")

    @cached_property
    def paths(self) -> list[str]:
        """Less what is excluded, and the templates of Helm's charts."""
        charts = tuple(
            path.removesuffix("Chart.yaml") + "templates/"
            for path in self.tree.files
            if path.rpartition("/")[2] == "Chart.yaml"
        )
        return [
            path
            for path in self.tree.files
            if path.lower().endswith((".yml", ".yaml"))
            and not path.startswith((".github/workflows/", *charts))
            and not globs.matches_any(path, self.config.exclude)
        ]

    def of(self, system: str) -> list[str]:
        """The files that bear a system's marks."""
        given = [] if system == "compose" else list(self.given)
        return [*(p for p in self._marked[system] if p not in self.given), *given]

    @cached_property
    def _marked(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {system: [] for system in _WORDS}
        for path in self.paths:
            # Without its zeros, UTF-16 spells these words as ASCII does.
            data = self.tree.glance(path).replace(b"\0", b"")
            if not data and self.tree.is_file(path):
                self.documents(path)  # which says why it cannot be read, unless it is empty
            for system, words in _WORDS.items():
                marks = (re.search(mark, data) for mark in _MARKS.get(system, ()))
                if any(word in data for word in words) and all(marks):
                    found[system].append(path)
        return found

    def note(self, span: Span, message: str) -> None:
        self.blind_spots.append(BlindSpot(span, message))

    def note_fault(self, error: InputError) -> None:
        self.unread.add(error.span.path)
        message = f"its workloads are not read: {error.cause}"
        self.blind_spots.append(BlindSpot(error.span, message, is_unread=True))

    def documents(self, path: str, telltale: str = "") -> list[Node]:
        """Empty if it does not parse.

        That is a blind spot unless it is a template, or lacks the `telltale` of a workload file.
        """
        if path not in self._documents:
            source = None
            try:
                source = self.given.get(path) or self.tree.read(path, limits.TABLE_BYTES)
                parsed = (self._parse(source, part) for part in _parts(source))
                self._documents[path] = [document for each in parsed for document in each]
            except InputError as error:
                if path in self.given:
                    raise
                if source and _is_other_yaml(source, error, telltale):
                    self.passed_over.add(path)
                    return []
                self._documents[path] = []
                self.note_fault(error)
        return self._documents[path]

    def _parse(self, source: Source, part: slice) -> list[Node]:
        self._budget.spend(_PART_NODES * (part.start is not None), source.path)
        documents = parse_yaml_documents(source, part=part)
        self._budget.spend(sum(1 for each in documents for _ in each.descendants()), source.path)
        return documents

    def nearest(self, path: str, name: str) -> str | None:
        """The file `name`, in the folder of `path` or the nearest one above it."""
        found = (f"{folder}/{name}".lstrip("/") for folder in folders_above(path))
        return next(filter(self.tree.is_file, found), None)

    def ignores(self, paths: Iterable[str]) -> Iterator[Ignore]:
        """An ignore covers the key or item below it, with all that lies under that."""
        for path in paths:
            if source := self.given.get(path) or self.tree.try_read(path):
                yield from find_ignores(source, partial(self._extents, path))

    def _extents(self, path: str) -> Iterator[range]:
        for document in self.documents(path):
            yield document.lines()
            for node in document.descendants():
                yield from (item.lines() for item in node.items)
                yield from (value.lines(node.key(name)) for name, value in node.fields.items())


def _is_other_yaml(source: Source, error: InputError, telltale: str) -> bool:
    """Return whether a file that does not parse is a template, or no workload file at all."""
    if isinstance(error, LimitReached):
        return False
    # Braces in a comment or a quoted value are valid YAML, so they explain no fault elsewhere.
    texts = (source.line(error.span.line), _COMMENT_OR_QUOTED.sub("''", source.text))
    return any(map(_TEMPLATE.search, texts)) or not re.search(telltale, source.text, re.M)


def _parts(source: Source) -> Iterator[slice]:
    """What is worth parsing. Most of an operator's bundle is schemas, with no pod in them."""
    text = source.text
    if len(text) <= limits.WHOLE_YAML_CHARS:
        yield slice(None)
        return
    if max(text.count("\n"), text.count("\r")) > limits.WORKLOAD_LINES:
        cause = f"more than the limit of {limits.WORKLOAD_LINES:,} lines"
        raise LimitReached(Span(source.path), cause)
    starts = [0, *(match.end() for match in _DOCUMENT_START.finditer(text))]
    for start, end in pairwise([*starts, len(text)]):
        if len(starts) == 1 or _WORTH_PARSING.search(text[start:end].encode(errors="replace")):
            if end - start > limits.SOURCE_BYTES:
                cause = too_large(source.path, limits.SOURCE_BYTES).cause
                raise LimitReached(Span(source.path), cause)
            yield slice(start, end)
