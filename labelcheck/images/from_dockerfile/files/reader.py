"""Reads the text of the files in an image."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from labelcheck.files.reads import Memo
from labelcheck.files.tree import Tree
from labelcheck.images.from_dockerfile.files.entries import ProjectFile, WrittenFile
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem
from labelcheck.source import Source, Span

T = TypeVar("T")


class _Excerpt(Source):
    """Text that the build writes. Its spans point at the lines that write it."""

    def __init__(self, written: WrittenFile) -> None:
        super().__init__(written.span.path, written.text)
        self.written = written

    def span(self, start: int, end: int | None = None) -> Span:
        if not self.written.line_for_line:
            return self.written.span
        return Span(self.path, self.written.span.line + super().span(start).line - 1)


class FileReader:
    """Reads an image's files from the project, and parses each dependency file only once."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._parsed: Memo[tuple[object, object], Any] = Memo(tree.recorder)

    def source(self, files: FileSystem, path: str) -> Source | None:
        """Return the text at a path in an image, or None if it is not known."""
        file = files.file(path)
        source: Source | None = _Excerpt(file) if isinstance(file, WrittenFile) else None
        if isinstance(file, ProjectFile):
            source = self.tree.try_read(file.path)
        files.budget.spend(len(source.text) // 20 if source else 0)
        return source

    def parse(
        self, file: ProjectFile | WrittenFile, parser: Callable[[Source], T], limit: int
    ) -> T:
        """Return what `parser` makes of a file of at most `limit` bytes. Raises InputError."""

        def parsed() -> T:
            if isinstance(file, WrittenFile):
                return parser(_Excerpt(file))
            return parser(self.tree.read(file.path, limit))

        return cast(T, self._parsed.get((file, parser), parsed))
