"""The texts that are open in the editor, laid over the files on disk."""

import codecs
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pygls.uris import to_fs_path
from pygls.workspace import TextDocument

from labelcheck.files.text import decode
from labelcheck.files.tree import OverlayTree, too_large
from labelcheck.source import Source

BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `str.splitlines`, a form feed ends no line."""
    return _LINE.findall(text)


def file_at(uri: str) -> Path | None:
    """Return the file that a URI names, or None for a URI such as `untitled:1`."""
    path = to_fs_path(uri)
    return Path(os.path.abspath(path)) if path and "\0" not in path else None


class Document(TextDocument):
    """A document whose lines end where the protocol says, so that edits land in the right place."""

    @property
    def lines(self) -> Sequence[str]:
        return split_lines(self.source)


class Buffer(NamedTuple):
    """An open file."""

    document: TextDocument
    file: Path  # as the editor spells it
    entry: Path  # with the links above it resolved
    target: Path  # with every link resolved
    root: Path | None  # of the project that it belongs to

    def source(self, path: str) -> Source:
        # The protocol can carry half of a surrogate pair, which no file can hold.
        text = self.document.source.encode(errors="replace").decode()
        bom = codecs.BOM_UTF8 if text.startswith(BOM) else b""
        return Source(path, text.removeprefix(BOM), bom=bom)


class BufferTree(OverlayTree):
    """An overlay whose texts are limited, checked and searched for secrets as saved files are."""

    def load(self, path: str, limit: int) -> Source:
        if path not in self.edited:
            return super().load(path, limit)
        data = self.edited[path].encode()
        if len(data) > limit:
            raise too_large(path, limit)
        return decode(path, data)
