"""A YAML scalar as a script: its expressions filled in, and each offset traceable to the file."""

import re
from bisect import bisect_right
from functools import lru_cache, partial
from operator import itemgetter
from typing import NamedTuple

from labelcheck.analysis.scripts import Script
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.expressions.evaluation import Contexts, evaluate_each
from labelcheck.formats.actions.expressions.values import OUTSIDE, as_text, settle
from labelcheck.source import Source, Span
from labelcheck.unknowns import tag

_PROPERTIES = re.compile(r"(?>[&!]\S*+\s++)*+")
_BLOCK_HEADER = re.compile(_PROPERTIES.pattern + r"[^\r\n]*+")
_WORD = re.compile(r"""[^\s'"\\]++|\S""")
_LINE = re.compile(r"\S[^\n]*+")
_SLACK = 200  # how far indentation, quotes and escapes may put a word from the one before it


class WrittenScalar(NamedTuple):
    """A scalar's node, as plain data."""

    text: str
    style: str
    start: int
    end: int


class ExpandedScript(NamedTuple):
    """A scalar's text as the runner would hand it to a shell."""

    text: str
    path: str
    written: WrittenScalar
    # Each piece's start in `text` and in the scalar, and for an expression its end in the scalar.
    pieces: list[tuple[int, int, int | None]]
    spliced: list[tuple[str, int, int]]  # each untrusted expression's mark and place

    def located_in(self, source: Source) -> Script:
        """Return the text as a script whose offsets lead back to `source`, the file at `path`."""
        return Script(self.text, partial(self._locate, source))

    def spliced_in(self, source: Source, text: str) -> tuple[Note, ...]:
        """Return the expressions that put text from outside the project into `text`."""
        return tuple(
            Note(self._span(source, start, end), " ".join(self.written.text[start:end].split()))
            for mark, start, end in self.spliced
            if mark in text
        )

    def _locate(self, source: Source, start: int, end: int) -> Span:
        last = max(start, end - 1)
        return self._span(source, self._in_scalar(start, False), self._in_scalar(last, True))

    def _in_scalar(self, offset: int, is_end: bool) -> int:
        at = bisect_right(self.pieces, offset, key=itemgetter(0)) - 1
        filled, start, end = self.pieces[at]
        if end is None:
            return start + offset - filled + is_end
        return end if is_end else start

    def _span(self, source: Source, start: int, end: int) -> Span:
        first, last = self._in_file(source, start), self._in_file(source, max(start, end - 1))
        return source.span(first, max(first, last) + 1)

    def _in_file(self, source: Source, offset: int) -> int:
        in_scalar, in_file = _word_starts(self.written, source)
        at = max(0, bisect_right(in_scalar, offset) - 1)
        return min(in_file[at] + max(0, offset - in_scalar[at]), max(0, self.written.end - 1))


def expand_script(node: Node, contexts: Contexts) -> ExpandedScript:
    """Fill in a scalar's expressions. Raises InputError if the text grows past the limit."""
    pieces: list[tuple[int, int, int | None]] = [(0, 0, None)]
    spliced: list[tuple[str, int, int]] = []
    texts, size, done = [], 0, 0
    for start, end, values in evaluate_each(node, contexts):
        value = as_text(settle(values))
        if OUTSIDE in value:
            mark = tag(f"spliced_{len(spliced)}")
            spliced.append((mark, start, end))
            value = value.replace(OUTSIDE, OUTSIDE + mark)
        texts += [node.text[done:start], value]
        size += start - done
        pieces += [(size, start, end), (size + len(value), end, None)]
        size, done = size + len(value), end
    written = WrittenScalar(node.text, node.style, node.start, node.end)
    text = "".join(texts) + node.text[done:]
    return ExpandedScript(text, node.source.path, written, pieces, spliced)


@lru_cache(maxsize=256)
def _word_starts(node: WrittenScalar, source: Source) -> tuple[list[int], list[int]]:
    """Return where each word starts in the scalar, and in the file.

    Quoting, folding and indentation change only what lies between the words.
    """
    text = source.text
    header = _BLOCK_HEADER if node.style in ("|", ">") else _PROPERTIES
    match = header.match(text, node.start)
    at = match.end() if match else node.start
    at += node.style in ("'", '"')
    if not node.style and text.startswith(node.text, at):
        return [0], [at]
    in_scalar, in_file, done = [], [], 0
    # A literal block keeps each line as it is, so there a line can stand for its words.
    for word in (_LINE if node.style == "|" else _WORD).finditer(node.text):
        reach = at + len(word[0]) + (word.start() - done + 1) * _SLACK
        done = word.end()
        found = text.find(word[0], at, min(reach, node.end))
        if found > 0 and node.style == '"' and text[found - 1] == "\\" and word[0][0] in "nt":
            found = text.find(word[0], found + 1, min(reach, node.end))
        if found >= 0:
            in_scalar.append(word.start())
            in_file.append(found)
            at = found + len(word[0])
    return in_scalar or [0], in_file or [node.start]
