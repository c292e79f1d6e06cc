"""Parses the syntax of Python 3.12 and later with an older `ast`.

Each new construct is overwritten with older syntax of the same size.
Every line and column therefore holds, and `ast` still decides whether the rest is valid.
"""

import ast
import re
from collections.abc import Iterator

import tree_sitter_python
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_python.language())
_STRING_DEPTH = 150  # Python's own limit on nested f-strings
# The word `lazy` before an import, or `type` before an alias. The rest is older syntax.
_SOFT_KEYWORD = re.compile(
    rb"((?:^|[;:])[ \t]*+)(?:lazy|type)([ \t]++)(import\b|from\b|\w++(?=[ \t\\\n]*+=))",
    re.MULTILINE,
)
_TYPE_PARAMETERS = re.compile(
    rb"^([ \t]*+(?:type|class|(?:async[ \t]++)?def)[ \t]++\w++[ \t]*+)(\[%s\])"
    % (rb"(?>[^\[\]]|\[" * 5 + rb"[^\[\]]*+" + rb"\])*+" * 5),
    re.MULTILINE,
)
_TEMPLATE = re.compile(rb"r?t", re.IGNORECASE)
_JOINED_LINE = b"\xff"  # stands for a backslash and a newline; UTF-8 never has this byte
_BLANKS = bytes(_JOINED_LINE[0] if byte == ord("\n") else ord(" ") for byte in range(256))


def parse_newer(text: str) -> ast.Module:
    """Return the syntax tree of a module that `ast.parse` has refused."""
    data = re.sub(rb"\r\n?", b"\n", text.encode())
    data = _TYPE_PARAMETERS.sub(_without_parameters, data)
    rewriter = _Rewriter(_SOFT_KEYWORD.sub(rb"\1\3\2    ", data))
    module = ast.parse(rewriter.rewritten())
    return ast.Module([rewriter.visit(statement) for statement in module.body], [])


def _without_parameters(match: re.Match[bytes]) -> bytes:
    return match[1] + match[2].translate(_BLANKS).replace(_JOINED_LINE, b"\\\n")


class _Rewriter(ast.NodeTransformer):
    """Overwrites new strings and `except` lists, and then restores the strings in the tree."""

    def __init__(self, data: bytes) -> None:
        self.original = data
        self.data = bytearray(data)
        self.strings: dict[tuple[int, int], Node] = {}  # by line and column

    def rewritten(self) -> str:
        pending = [(Parser(_LANGUAGE).parse(self.original).root_node, 0)]
        while pending:
            node, depth = pending.pop()
            children = node.named_children
            if depth >= _STRING_DEPTH:
                raise SyntaxError("too many nested f-strings")
            if node.type in ("string", "concatenated_string"):
                children, depth = self._rewrite_string(node), depth + 1
            elif node.type == "except_clause":  # `except A, B:` becomes `except A| B:`
                for comma in (child for child in node.children if child.type == ","):
                    self.data[comma.start_byte] = ord("|")
            pending += ((child, depth) for child in children)
        return self.data.replace(_JOINED_LINE, b"\\\n").decode()

    def _text(self, node: Node) -> bytes:
        return self.original[node.byte_range[0] : node.byte_range[1]]

    def _rewrite_string(self, string: Node) -> list[Node]:
        """Turn `f"{a} {b!r}"` into `[_[a] [b]  ]` if `ast` refuses it, and return `a` and `b`."""
        try:
            ast.parse(b"(%s)" % self._text(string))
        except SyntaxError:
            if string.has_error:
                return []
            self.strings[string.start_point[0] + 1, string.start_point[1]] = string
        else:
            return []
        blanks = self._text(string).translate(_BLANKS)
        self.data[string.start_byte : string.end_byte] = b"[_" + blanks[2:-1] + b"]"
        fields = list(_fields(string))
        for opening, expression, closing in fields:
            self.data[opening.start_byte] = ord("[")
            self.data[expression.start_byte : expression.end_byte] = self._text(expression)
            self.data[closing.start_byte] = ord("]")
        return [expression for _, expression, _ in fields]

    def visit_List(self, node: ast.List) -> ast.AST:
        self.generic_visit(node)
        string = self.strings.get((node.lineno, node.col_offset))
        if string is None:
            return node
        values: list[ast.expr] = []
        chain = node.elts[0]
        while isinstance(chain, ast.Subscript):
            values.append(chain.slice)
            chain = chain.value
        return self._restore_string(string, node, values[::-1])

    def _restore_string(self, string: Node, place: ast.List, values: list[ast.expr]) -> ast.expr:
        """Parse the string with a number in each field, and put `values` in their places."""
        parts = string.children if string.type == "concatenated_string" else [string]
        if any(_TEMPLATE.match(self._text(part)) for part in parts):
            # A t-string's fields are evaluated, but its value is not text.
            return ast.copy_location(ast.Tuple(values, ast.Load()), place)
        text, start = bytearray(self._text(string)), string.start_byte
        for number, (opening, _, closing) in reversed(list(enumerate(_fields(string)))):
            text[opening.end_byte - start : closing.start_byte - start] = b"%d" % number
        joined = ast.parse(b"(%s)" % text, mode="eval").body
        for node in list(ast.walk(joined)):
            ast.copy_location(node, place)
            if isinstance(node, ast.FormattedValue):
                node.value = values[ast.literal_eval(node.value)]
        return joined


def _fields(node: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Yield each field's opening brace, its expression and the token after that, in order."""
    if node.type in ("interpolation", "format_expression"):
        opening, expression, closing, *_ = (c for c in node.children if not c.is_extra)
        yield opening, expression, closing
    for child in node.named_children:
        if child != node.child_by_field_name("expression"):
            yield from _fields(child)
