"""Turns tree-sitter's nodes for words, with their quotes and expansions, into `syntax`."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable
from typing import TYPE_CHECKING

from labelcheck.analysis.shell import syntax as sh

if TYPE_CHECKING:
    from tree_sitter import Node

_OPERATOR = re.compile(r":?[-+=?]|##?|%%?|//?|\^\^|,,|:")
_PARAMETER = re.compile(r"\$\{([#!](?=[\w@*]))?(\w+|[@*#?$!-])(?:\[([^\]]*)\])?")
# Most words, whatever kind of node the grammar makes of them.
_PLAIN = re.compile(rb"[\w./:@%+,=-]+")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')
_CONTINUATION_BYTE = re.compile(rb"[\x80-\xbf]")
_ANSI_ESCAPES = {"n": "\n", "t": "\t"}


class WordReader(ABC):
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.extra_bytes = [match.start() for match in _CONTINUATION_BYTE.finditer(data)]

    def offset(self, byte: int) -> int:
        return byte - bisect_left(self.extra_bytes, byte)

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode("utf-8", "replace")

    def text(self, node: "Node | None") -> str:
        return self.between(node.start_byte, node.end_byte) if node else ""

    @abstractmethod
    def block(self, nodes: Iterable["Node"]) -> sh.Statement:
        """Read the statements of a substitution."""

    def words(self, nodes: Iterable["Node"]) -> tuple[sh.Word, ...]:
        """Read words. Nodes that touch, or that only a continuation separates, form one word."""
        words: list[sh.Word] = []
        parts: list[sh.Part] | None = None  # of the word that is being read
        data, first, last = self.data, 0, 0
        for node in nodes:
            start, end = node.byte_range
            if parts is None or not (data[last:start] in (b"", b"\\\n") and node.is_named):
                if parts is not None:
                    words.append(self.word(parts, first, last))
                first, parts = start, []
            last = end
            if plain := _PLAIN.fullmatch(data, start, end):
                parts.append(sh.Text(plain[0].decode()))
            else:
                parts += self.parts(node, quoted=False)
        return () if parts is None else (*words, self.word(parts, first, last))

    def word(self, parts: list[sh.Part], start: int, end: int) -> sh.Word:
        if self.extra_bytes:
            start, end = self.offset(start), self.offset(end)
        if len(parts) == 1 and type(parts[0]) is sh.Text:
            return sh.Word((parts[0],), start, end, parts[0].text)
        texts = [part.text for part in parts if isinstance(part, sh.Text)]
        if len(texts) == len(parts):
            return sh.Word(tuple(parts), start, end, "".join(texts))
        return sh.Word(tuple(parts), start, end, None, all(map(_is_never_split, parts)))

    def parts(self, node: "Node", quoted: bool) -> list[sh.Part]:
        kind = node.type
        if kind == "word":
            return [_literal(self.between(*node.byte_range), quoted)]
        if kind in ("concatenation", "command_name", "translated_string"):
            return self.spread(node, node.start_byte, node.end_byte, quoted)
        if kind == "string":
            inside = self.spread(node, node.start_byte + 1, node.end_byte - 1, quoted=True)
            return inside or [sh.Text("", quoted=True)]
        if kind in ("command_substitution", "process_substitution"):
            return [sh.Substitution(self.block(node.named_children), quoted)]
        text = self.text(node)
        if kind == "raw_string":
            return [sh.Text(text if quoted else text[1:-1], quoted=True)]
        if kind == "ansi_c_string":
            return [sh.Text(_ESCAPE.sub(lambda m: _ANSI_ESCAPES.get(m[1], m[1]), text[2:-1]), True)]
        if kind == "simple_expansion":
            return [sh.Parameter(text.partition("$")[2], quoted)]
        if kind == "expansion":
            return [self.parameter(node, text.lstrip(), quoted)]
        if kind == "arithmetic_expansion":
            start, end = node.children[0].end_byte, node.children[-1].start_byte
            return [self.arithmetic(node, start, end, quoted)]
        return [_literal(text, quoted)]

    def arithmetic(self, node: "Node", start: int, end: int, quoted: bool) -> sh.Arithmetic:
        expression, operands, waiting = "", [], node.named_children[::-1]
        while waiting:
            child = waiting.pop()
            if child.type in ("command_substitution", "expansion"):
                name = f"_operand{child.start_byte}"
                operands.append((name, self.parts(child, quoted=True)[0]))
                expression += self.between(start, child.start_byte) + name
                start = child.end_byte
            else:
                waiting += child.named_children[::-1]
        return sh.Arithmetic(expression + self.between(start, end), quoted, tuple(operands))

    def spread(self, node: "Node", start: int, end: int, quoted: bool) -> list[sh.Part]:
        """Return the parts of a node between two bytes: its children, and the text around them."""
        parts: list[sh.Part] = []
        for child in node.named_children:
            is_text = child.type in ("string_content", "heredoc_content", "word", "regex")
            if is_text or child.start_byte < start or child.end_byte > end:
                continue
            # Inside quotes, the grammar sometimes counts the space before `$` as part of it.
            begins = child.end_byte - len(self.data[child.start_byte : child.end_byte].lstrip())
            if begins > start:
                parts.append(_literal(self.between(start, begins), quoted))
            parts += self.parts(child, quoted)
            start = child.end_byte
        if start < end:
            parts.append(_literal(self.between(start, end), quoted))
        return parts

    def parameter(self, node: "Node", text: str, quoted: bool) -> sh.Parameter:
        head = _PARAMETER.match(text)
        if head is None:
            return sh.Parameter("", quoted, "?!")
        prefix, name, subscript = head.groups()
        if prefix or head.end() == len(text) - 1:
            operator = {"#": "length", "!": "?!", None: ""}[prefix]
            return sh.Parameter(name, quoted, operator, subscript=subscript)
        found = _OPERATOR.match(text, head.end())
        if found is None:
            return sh.Parameter(name, quoted, "?!")
        operator, end = found[0], node.end_byte - 1
        start = node.end_byte - len(text[found.end() :].encode("utf-8", "replace"))
        slashes = [n.start_byte for n in node.children if n.type == "/" and n.start_byte >= start]
        middle = slashes[0] if slashes and operator[0] == "/" else end
        operand = self.spread(node, start, middle, quoted)
        replacement = self.spread(node, middle + 1, end, quoted)
        return sh.Parameter(name, quoted, operator, tuple(operand), tuple(replacement), subscript)


def _is_never_split(part: sh.Part) -> bool:
    if isinstance(part, sh.Text):
        return part.quoted or not re.search(r"[ \t\n]", part.text)
    is_list = isinstance(part, sh.Parameter) and "@" in (part.name, part.subscript)
    return part.quoted and not is_list


def _literal(text: str, quoted: bool) -> sh.Text:
    if "\\" not in text:
        return sh.Text(text, quoted)
    if quoted:
        return sh.Text(_QUOTED_ESCAPE.sub(lambda match: match[1] or "", text), quoted=True)
    return sh.Text(_ESCAPE.sub(lambda match: match[1].strip("\n"), text), quoted=True)
