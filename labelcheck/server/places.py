"""Converts a project's paths, spans and changed texts to the editor's URIs, ranges and edits."""

import os
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from labelcheck.server.buffers import BOM, split_lines
from labelcheck.server.checking import Check
from labelcheck.source import Source, Span


class Places:
    """The places of one check. `spellings` gives the editor's names for real folders."""

    def __init__(self, check: Check, spellings: Mapping[Path, Path], codec: PositionCodec) -> None:
        self.check = check
        self._spellings = spellings
        self._codec = codec
        self._sources: dict[str, Source] = {}
        self._uris: dict[str, str] = {}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = self.check.source(path)
        return self._sources[path]

    def uri(self, path: str) -> str:
        """Return a file's URI as the editor would spell it, since editors compare URIs as text."""
        if buffer := self.check.buffers.get(path):
            return buffer.document.uri
        if path not in self._uris:
            file = Path(os.path.abspath(self.check.tree.file(path)))
            if folder := next((each for each in file.parents if each in self._spellings), None):
                file = self._spellings[folder] / file.relative_to(folder)
            self._uris[path] = file.as_uri()
        return self._uris[path]

    def range(self, span: Span) -> lsp.Range:
        source = self.source(span.path)
        number = max(1, min(span.line, len(source.line_starts)))
        end = span.end_column or len(source.line(number).rstrip(" \t\\")) + 1
        start, end = span.column, max(end, span.column)
        return lsp.Range(*(self._position(source, number, column) for column in (start, end)))

    def location(self, span: Span) -> lsp.Location:
        return lsp.Location(self.uri(span.path), self.range(span))

    def edits(self, new: Source) -> list[lsp.TextEdit]:
        """Return edits of whole lines, which turn a file's text into `new`."""
        old = self.source(new.path)
        before, after = split_lines(old.text), split_lines(new.text)

        def start_of(index: int) -> lsp.Position:
            if index < len(old.line_starts):
                return self._position(old, index + 1, 1)
            return self._position(old, index, len(before[-1]) + 1)  # the last line has no end

        return [
            lsp.TextEdit(lsp.Range(start_of(first), start_of(stop)), "".join(after[start:end]))
            for kind, first, stop, start, end in SequenceMatcher(None, before, after).get_opcodes()
            if kind != "equal"
        ]

    def _position(self, source: Source, line: int, column: int) -> lsp.Position:
        before = source.line(line)[: column - 1]
        # Most editors hide a byte order mark. One that has sent it counts it.
        if line == 1 and source.bom and source.path in self.check.buffers:
            before = BOM + before
        return lsp.Position(line - 1, self._codec.client_num_units(before))
