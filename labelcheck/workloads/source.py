"""The interface of a kind of workload, and the YAML files that it reads."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from typing import ClassVar, NamedTuple

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.tree import too_large
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge.file_names import CHART, folders_above, may_hold_workloads
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span
from labelcheck.workloads.model import Workload, WorkloadKind

_DOCUMENT_START = re.compile(r"[\r\n](?=---(?!\S))")
_COMMENT_OR_QUOTED = re.compile(r"""(?<!\S)(?:#[^\r\n]*+|"[^"\r\n]*+"|'[^'\r\n]*+')""")
_TEMPLATE = re.compile(
    r"\{\{|\{%|<%|^[ \t-]*+(?:\$[{(\w]|[@%<][\w@(])[^:\n]*+$|: \{\w+\}\S", re.MULTILINE
)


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
        charts = (each.removesuffix("templates") + CHART for each in folders)
        return not any(map(self.tree.is_file, charts))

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


class WorkloadFile(NamedTuple):
    """What one source finds in one file and in all that the file includes, as plain data."""

    kind: str
    path: str
    workloads: list[Workload]
    faults: list[Note]
    blind_spots: list[BlindSpot]
    ignores: list[Ignore]
    included: set[str]  # the files that were read as parts of this one
    borrowed: set[tuple[str, str]]  # the path and name of each workload that one here builds on
    passed_over: set[str]  # templates and other YAML that do not parse


class WorkloadSource(ABC):
    """Reads the workloads of one kind from one file."""

    kind: ClassVar[WorkloadKind]
    # A file is parsed only if it contains one of the words, and matches all of the patterns.
    words: ClassVar[tuple[bytes, ...]]
    patterns: ClassVar[tuple[bytes, ...]] = ()
    broken_file_pattern: ClassVar[str] = ""  # A broken file is a blind spot if it matches this.
    reads_rendered: ClassVar[bool] = True  # whether `--workloads` may give it a file

    def __init__(self, files: WorkloadFiles, path: str) -> None:
        self.files = files
        self.path = path
        self.result = WorkloadFile(self.kind.name, path, [], [], [], [], set(), set(), set())
        self.budget = Budget(limits.YAML_NODES, "one workload file, with what it includes")

    @classmethod
    def has_marks(cls, data: bytes) -> bool:
        has_word = any(word in data for word in cls.words)
        return has_word and all(re.search(pattern, data) for pattern in cls.patterns)

    @staticmethod
    def is_named(path: str) -> bool:
        """Return whether a file's name alone says that it is of this kind."""
        return False

    @abstractmethod
    def workloads(self) -> Iterable[Workload]:
        """Yield the workloads of the file at `self.path`. May raise InputError."""

    @staticmethod
    def join(files: Sequence[WorkloadFile], config: Config) -> Iterable[Workload]:
        """Return the workloads of all files of this kind, as they affect each other. No I/O."""
        return [each for file in files for each in file.workloads]

    def read(self) -> WorkloadFile:
        """Return the file's workloads and their inline ignores, or else its fault."""
        whole = Span(self.path)
        try:
            found = list(islice(self.workloads(), limits.WORKLOADS + 1))
            if len(found) > limits.WORKLOADS:
                cause = f"more than the limit of {limits.WORKLOADS:,} workloads"
                raise LimitReached(whole, cause)
        except InputError as error:
            self.result.faults.append(error.note if error.span.path else Note(whole, error.cause))
            return self.result
        for path in sorted({path for each in found for path in each.paths}):
            with suppress(InputError):  # A file that cannot be read has no ignores.
                extents = partial(self._extents, path)
                self.result.ignores.extend(find_ignores(self.files.source(path), extents))
        return self.result._replace(workloads=found)

    def note(self, span: Span, message: str) -> None:
        self.result.blind_spots.append(BlindSpot(span, message))

    def documents(self, path: str, is_expected: bool = False) -> list[Node]:
        """Return a file's documents, or [] if it does not parse. Raises LimitReached.

        A file that `is_expected` to parse, such as an included one, need not match the pattern.
        """
        source = None
        try:
            source = self.files.source(path)
            documents = self.files.documents(path, self.has_marks)
        except InputError as error:
            pattern = "" if is_expected else self.broken_file_pattern
            if path in self.files.rendered or not source or _is_faulty(source, error, pattern):
                self.result.faults.append(error.note)
            else:
                self.result.passed_over.add(path)
            return []
        self.budget.spend(limits.YAML_FILE_NODES + sum(each.size for each in documents), self.path)
        return documents

    def _extents(self, path: str) -> Iterator[range]:
        """Yield the lines that an ignore can cover: a document, or a key or item with its value."""
        for document in self.files.documents(path, self.has_marks):
            yield document.lines()
            for node in document.descendants():
                yield from (item.lines() for item in node.items)
                yield from (value.lines(node.key(name)) for name, value in node.fields.items())


def _is_faulty(source: Source, error: InputError, pattern: str) -> bool:
    """Return whether a file that does not parse is a workload file, and not a template."""
    if isinstance(error, LimitReached):
        return True
    # Braces in a comment or a quoted value are valid YAML, so they explain no fault elsewhere.
    texts = (source.line(error.span.line), _COMMENT_OR_QUOTED.sub("''", source.text))
    return not any(map(_TEMPLATE.search, texts)) and bool(re.search(pattern, source.text, re.M))
