"""Parses the syntax of Python 3.12 and later with an older `ast`.

tree-sitter finds each new construct, which is overwritten with older syntax of the same size.
Every line and column therefore holds, and `ast` still decides whether the rest is valid.
"""

import ast
import re
from collections.abc import Iterator

import tree_sitter_python
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_python.language())
_STRING_DEPTH = 150  # Python's own limit on nested f-strings
_LAZY_IMPORT = re.compile(rb"^([ \t]*+)lazy([ \t]++)(import|from)\b", re.MULTILINE)
# tree-sitter also takes `type(x).name = value` for an alias.
_ALIAS = re.compile(rb"type[ \t]++[^(\[]")
# The grammar lacks defaults of type parameters, so it is shown one plain parameter instead.
_TYPE_PARAMETERS = re.compile(
    rb"^([ \t]*+(?:type|class|(?:async[ \t]++)?def)[ \t]++\w++[ \t]*+\[)(%s)(?=\])"
    % (rb"(?>[^\[\]]|\[" * 5 + rb"[^\[\]]*+" + rb"\])*+" * 5),
    re.MULTILINE,
)
_JOINED_LINE = b"\xff"  # stands for a backslash and a newline; UTF-8 never has this byte
_BLANKS = bytes(_JOINED_LINE[0] if byte == ord("\n") else ord(" ") for byte in range(256))
_FIELD = re.compile(r"_labelcheck_field(\d+)_")


class Template(ast.expr):
    """A t-string, whose fields are evaluated but whose value is not text."""

    _fields = ("values",)
    values: list[ast.expr]


def parse_newer(text: str) -> ast.Module:
    """Return the syntax tree of a module that `ast.parse` has refused."""
    data = re.sub(rb"\r\n?", b"\n", text.encode())
    data = _TYPE_PARAMETERS.sub(_one_parameter, data)
    rewriter = _Rewriter(_LAZY_IMPORT.sub(rb"\1\3\2    ", data))
    module = ast.parse(rewriter.rewritten())
    return ast.Module([rewriter.visit(statement) for statement in module.body], [])


def _one_parameter(match: re.Match[bytes]) -> bytes:
    return match[1] + re.sub(rb".", b" ", match[2]).replace(b" ", b"T", 1)


class _Rewriter(ast.NodeTransformer):
    """Overwrites the new syntax in the text, and then restores its meaning in the tree."""

    def __init__(self, data: bytes) -> None:
        self.original = data
        self.data = bytearray(data)
        self.strings: dict[tuple[int, int], Node] = {}  # by line and column
        self.exception_lists: dict[int, int] = {}  # how many commas, by line

    def rewritten(self) -> str:
        pending = [(Parser(_LANGUAGE).parse(self.original).root_node, 0)]
        while pending:
            node, depth = pending.pop()
            children = node.named_children
            if depth >= _STRING_DEPTH:
                raise SyntaxError("too many nested f-strings")
            if node.type in ("string", "concatenated_string"):
                children, depth = self._rewrite_string(node), depth + 1
            elif node.type == "type_alias_statement" and _ALIAS.match(self._text(node)):
                self._blank(node, b"pass")
                children = []
            elif parameters := node.child_by_field_name("type_parameters"):
                self._blank(parameters)
                children.remove(parameters)
            elif node.type == "except_clause":
                self._rewrite_exceptions(node)
            pending += ((child, depth) for child in children)
        return self.data.replace(_JOINED_LINE, b"\\\n").decode()

    def _text(self, node: Node) -> bytes:
        return self.original[node.byte_range[0] : node.byte_range[1]]

    def _blank(self, node: Node, start: bytes = b"") -> None:
        blanks = self._text(node).translate(_BLANKS)
        self.data[node.start_byte : node.end_byte] = start + blanks[len(start) :]

    def _rewrite_exceptions(self, clause: Node) -> None:
        """Turn `except A, B:` into `except A| B:`."""
        commas = [child for child in clause.children if child.type == ","]
        for comma in commas:
            self._blank(comma, b"|")
        self.exception_lists[clause.start_point[0] + 1] = len(commas)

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
        self._blank(string, b"[_")
        self.data[string.end_byte - 1] = ord("]")
        fields = list(_fields(string))
        for opening, expression, closing in fields:
            self.data[opening.start_byte] = ord("[")
            self.data[expression.start_byte : expression.end_byte] = self._text(expression)
            self.data[closing.start_byte] = ord("]")
        return [expression for _, expression, _ in fields]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.type and (commas := self.exception_lists.get(node.lineno)):
            names = [node.type]
            while len(names) <= commas and isinstance(names[0], ast.BinOp):
                names[:1] = names[0].left, names[0].right
            node.type = ast.copy_location(ast.Tuple(names, ast.Load()), node.type)
        return self.generic_visit(node)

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
        """Parse the string with a name in each field, and put `values` in the names' places."""
        text, written = bytearray(self._text(string)), []
        for number, (opening, _, closing) in reversed(list(enumerate(_fields(string)))):
            field = slice(
                opening.end_byte - string.start_byte, closing.start_byte - string.start_byte
            )
            written.append(text[field].decode())
            text[field] = b"_labelcheck_field%d_" % number
        is_template = False
        for part in string.children if string.type == "concatenated_string" else [string]:
            is_template |= part.type == "string" and b"t" in self._text(part.children[0]).lower()
        if is_template:
            template = Template()
            template.values = values
            return ast.copy_location(template, place)
        joined = ast.parse(b"(%s)" % text, mode="eval").body
        for node in list(ast.walk(joined)):
            ast.copy_location(node, place)
            if isinstance(node, ast.FormattedValue):
                node.value = values[int(_FIELD.sub(r"\1", ast.unparse(node.value)))]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # as of `{x=}`
                node.value = _FIELD.sub(lambda name: written[~int(name[1])], node.value)
        return joined


def _fields(node: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Yield each field's opening brace, its expression and the token after that, in order."""
    if node.type in ("interpolation", "format_expression"):
        opening, expression, closing, *_ = (c for c in node.children if not c.is_extra)
        yield opening, expression, closing
    for child in node.named_children:
        if child != node.child_by_field_name("expression"):
            yield from _fields(child)
