"""A YAML scalar as a script: its expressions filled in, and each offset traceable to the file."""

import re
from bisect import bisect_right
from functools import lru_cache

from labelcheck import limits
from labelcheck.analysis.shell.commands import Script
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.expressions.evaluation import Contexts, evaluate
from labelcheck.formats.actions.expressions.syntax import find_expressions
from labelcheck.formats.actions.expressions.values import OUTSIDE, as_text, settle
from labelcheck.limits import too_long
from labelcheck.source import Span
from labelcheck.unknowns import tag

_PROPERTIES = re.compile(r"(?>[&!]\S*+\s++)*+")
_HEADER = re.compile(r"[^\r\n]*+")
_WORD = re.compile(r"""[^\s'"\\]++|\S""")
_LINE = re.compile(r"\S[^\n]*+")
_SLACK = 200  # how far indentation, quotes and escapes may put a word from the one before it


class ExpandedScript:
    """A scalar's text as the runner would hand it to a shell."""

    def __init__(self, node: Node, contexts: Contexts) -> None:
        self.node = node
        self._spliced: list[tuple[str, int, int]] = []
        # Where each piece starts here, and where it starts and ends in the scalar.
        self._pieces: list[tuple[int, int, int | None]] = [(0, 0, None)]
        texts, size, done = [], 0, 0
        for start, end in find_expressions(node.text):
            try:
                value = as_text(settle(evaluate(node.text[start + 3 : end - 2], contexts)))
            except InputError:
                raise too_long(node.span) from None
            if OUTSIDE in value:
                mark = tag(f"spliced_{len(self._spliced)}")
                self._spliced.append((mark, start, end))
                value = value.replace(OUTSIDE, OUTSIDE + mark)
            texts += [node.text[done:start], value]
            size += start - done
            self._pieces += [(size, start, end), (size + len(value), end, None)]
            size, done = size + len(value), end
            if size > limits.VALUE_CHARS + len(node.text):
                raise too_long(node.span)
        self.text = "".join(texts) + node.text[done:]

    @property
    def script(self) -> Script:
        return Script(self.text, self.locate)

    def spliced_in(self, text: str) -> tuple[Note, ...]:
        """The expressions that put an outsider's words into `text`."""
        return tuple(
            Note(self._span(start, end), " ".join(self.node.text[start:end].split()))
            for mark, start, end in self._spliced
            if mark in text
        )

    def locate(self, start: int, end: int) -> Span:
        return self._span(self._unfilled(start, False), self._unfilled(max(start, end - 1), True))

    def _unfilled(self, offset: int, is_end: bool) -> int:
        at = bisect_right(self._pieces, offset, key=lambda piece: piece[0]) - 1
        filled, start, end = self._pieces[at]
        if end is None:
            return start + offset - filled + is_end
        return end if is_end else start

    def _span(self, start: int, end: int) -> Span:
        first, last = self._in_file(start), self._in_file(max(start, end - 1))
        return self.node.source.span(first, max(first, last) + 1)

    def _in_file(self, offset: int) -> int:
        in_scalar, in_file = _words(self.node)
        at = max(0, bisect_right(in_scalar, offset) - 1)
        return min(in_file[at] + max(0, offset - in_scalar[at]), max(0, self.node.end - 1))


@lru_cache(maxsize=256)
def _words(node: Node) -> tuple[list[int], list[int]]:
    """Where each word starts. Quoting, folding and indentation change only what is between."""
    text = node.source.text
    at = node.start
    for skipped in (_PROPERTIES, _HEADER) if node.style in ("|", ">") else (_PROPERTIES,):
        match = skipped.match(text, at)
        at = match.end() if match else at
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
