"""Reads the files that an image's commands name. Each is parsed once."""

from collections.abc import Callable
from typing import Any, TypeVar

from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.images.from_dockerfile.files.entries import ProjectFile, Written
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem
from labelcheck.source import Source, Span

T = TypeVar("T")


class _Excerpt(Source):
    """Text that the build writes, placed at the lines that write it."""

    def __init__(self, written: Written) -> None:
        super().__init__(written.span.path, written.text)
        self.written = written

    def span(self, start: int, end: int | None = None) -> Span:
        if not self.written.line_for_line:
            return self.written.span
        return Span(self.path, self.written.span.line + super().span(start).line - 1)


class Reader:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._results: dict[tuple[object, object], Any] = {}

    @property
    def faults(self) -> list[InputError]:
        """Why each of the project's files that was to be parsed so far could not be."""
        return [
            result
            for (file, _), result in self._results.items()
            if isinstance(file, str) and isinstance(result, InputError)
        ]

    def source(self, files: FileSystem, path: str) -> Source | None:
        """The text at a path in an image, if it can be had."""
        file = files.file(path)
        source: Source | None = _Excerpt(file) if isinstance(file, Written) else None
        if isinstance(file, ProjectFile):
            source = self.tree.try_read(file.path)
        files.budget.spend(len(source.text) // 20 if source else 0)
        return source

    def parse(self, file: ProjectFile | Written, parser: Callable[[Source], T], limit: int) -> T:
        """Raises InputError."""
        key = (file.path if isinstance(file, ProjectFile) else file, parser)
        if key not in self._results:
            try:
                source = (
                    _Excerpt(file)
                    if isinstance(file, Written)
                    else self.tree.read(file.path, limit)
                )
                self._results[key] = parser(source)
            except InputError as error:
                self._results[key] = error
        result: T | InputError = self._results[key]
        if isinstance(result, InputError):
            raise result.with_traceback(None)
        return result
