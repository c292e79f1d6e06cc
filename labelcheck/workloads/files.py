"""Lists and parses the YAML files that may hold workloads."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from itertools import pairwise

from labelcheck import limits
from labelcheck.files.reads import Memo
from labelcheck.files.tree import too_large
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge.file_names import folders_above, may_hold_workloads
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span

_DOCUMENT_START = re.compile(r"[\r\n](?=---(?!\S))")


class WorkloadFiles(ProjectFiles):
    def __init__(self, compose: ComposeReader, rendered: Mapping[str, Source]) -> None:
        super().__init__(compose.files.tree, compose.files.config)
        self.compose = compose
        self.rendered = rendered  # the files of `--workloads`
        self._documents: Memo[Hashable, list[Node]] = Memo(self.tree.recorder)

    @property
    def paths(self) -> list[str]:
        return list(filter(self.is_candidate, self.named(may_hold_workloads)))

    def is_candidate(self, path: str) -> bool:
        """Return whether a file is YAML that is neither excluded nor a Helm chart's template."""
        if not may_hold_workloads(path) or self.is_excluded(path):
            return False
        folders = (each for each in folders_above(path) if f"/{each}".endswith("/templates"))
        charts = (each.removesuffix("templates") + "Chart.yaml" for each in folders)
        return not any(map(self.tree.is_file, charts))

    def glance(self, path: str) -> bytes:
        """Return a file's bytes without zeros, so that UTF-16 spells words as ASCII does."""
        return self.tree.glance(path).replace(b"\0", b"")

    def source(self, path: str) -> Source:
        return self.rendered.get(path) or self.tree.read(path, limits.TABLE_BYTES)

    def documents(self, path: str, is_wanted: Callable[[bytes], bool]) -> list[Node]:
        """Parse a file or, if it is long, only its wanted documents. Raises InputError."""
        return self._documents.get((path, is_wanted), partial(self._parse, path, is_wanted))

    def _parse(self, path: str, is_wanted: Callable[[bytes], bool]) -> list[Node]:
        source, documents = self.source(path), []
        budget = Budget(limits.YAML_NODES, "one workload file")
        for part in _parts(source, is_wanted):
            parsed = parse_yaml_documents(source, part=part)
            budget.spend(limits.YAML_FILE_NODES + sum(each.size for each in parsed), path)
            documents += parsed
        return documents


def _parts(source: Source, is_wanted: Callable[[bytes], bool]) -> Iterator[slice]:
    """Yield the parts of a file that are worth parsing. An operator's bundle is mostly schemas."""
    text = source.text
    if len(text) <= limits.WHOLE_YAML_CHARS:
        yield slice(None)
        return
    if max(text.count("\n"), text.count("\r")) > limits.WORKLOAD_LINES:
        cause = f"more than the limit of {limits.WORKLOAD_LINES:,} lines"
        raise LimitReached(Span(source.path), cause)
    starts = [0, *(match.end() for match in _DOCUMENT_START.finditer(text))]
    for start, end in pairwise([*starts, len(text)]):
        if len(starts) == 1 or is_wanted(text[start:end].encode(errors="replace")):
            if end - start > limits.SOURCE_BYTES:
                cause = too_large(source.path, limits.SOURCE_BYTES).cause
                raise LimitReached(Span(source.path), cause)
            yield slice(start, end)
