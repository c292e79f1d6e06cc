"""Evaluates HCL's expressions. What cannot be known becomes a string with a hole."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tree_sitter import Node

from labelcheck import limits
from labelcheck.formats.actions.expressions.values import as_text, is_settled
from labelcheck.formats.bake.hcl import Block, parts_of, text_of
from labelcheck.unknowns import derived, is_known, unknown

Locals = Mapping[str, Any]

_ESCAPES = {"\\n": "\n", "\\r": "\r", "\\t": "\t", "$${": "${", "%%{": "%{"}
_ESCAPE = re.compile(r'\\[nrt"\\]|\\u[0-9a-fA-F]{4}(?<![dD][89a-fA-F]..)|\$\$\{|%%\{')
_WRAPPERS = ("expression", "literal_value", "template_expr", "collection_value", "operation")
_STEP_CHARS = 50
_ITEM_CHARS = 10  # the size of an item of a list or a table, apart from its text
_KEEP_HOLES = ("format", "formatlist", "join", "concat", "compact", "merge", "lower")


def _as_truth(value: Any) -> bool:
    return bool(value) and value != "false"


def _format(template: str, *values: Any) -> str:
    following = iter(values)

    def written(verb: re.Match[str]) -> str:
        if verb[1] not in ("s", "d", "v", "%"):
            raise ValueError(verb[0])
        return "%" if verb[1] == "%" else as_text(next(following, ""))

    return re.sub("%(.?)", written, template)


def _flatten(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    return [each for item in value for each in _flatten(item)]


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: _as_truth(left) and _as_truth(right),
    "||": lambda left, right: _as_truth(left) or _as_truth(right),
    "<": lambda left, right: float(left) < float(right),
    "<=": lambda left, right: float(left) <= float(right),
    ">": lambda left, right: float(left) > float(right),
    ">=": lambda left, right: float(left) >= float(right),
    "+": lambda left, right: float(left) + float(right),
    "-": lambda left, right: float(left) - float(right),
}

# The characters that a call may add, for the functions that can multiply their input.
_GROWTH: dict[str, Callable[..., int]] = {
    "replace": lambda text, old, new: as_text(text).count(old) * len(new),
    "join": lambda separator, items: len(separator) * len(items),
    "formatlist": lambda template, items: len(template) * len(items),
}

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "equal": operator.eq,
    "notequal": operator.ne,
    "and": _OPERATORS["&&"],
    "or": _OPERATORS["||"],
    "not": lambda value: not _as_truth(value),
    "lower": str.lower,
    "upper": str.upper,
    "trimspace": str.strip,
    "trimprefix": str.removeprefix,
    "trimsuffix": str.removesuffix,
    "replace": lambda text, old, new: as_text(text).replace(old, new),
    "sanitize": lambda text: re.sub(r"[^\w-]", "_", text),
    "substr": lambda text, start, size: text[int(start) :][: int(size) if size >= 0 else None],
    "split": lambda separator, text: text.split(separator),
    "join": lambda separator, items: separator.join(map(as_text, items)),
    "format": _format,
    "formatlist": lambda template, items: [_format(template, item) for item in items],
    "concat": lambda *lists: [item for each in lists for item in each],
    "compact": lambda items: [item for item in items if item],
    "coalesce": lambda *values: next(each for each in values if each not in (None, "")),
    "contains": operator.contains,
    "flatten": _flatten,
    "distinct": lambda items: list(dict.fromkeys(items)),
    "element": lambda items, index: items[int(index) % len(items)],
    "slice": lambda items, start, end: items[int(start) : int(end)],
    "keys": sorted,
    "length": len,
    "lookup": lambda table, key, default=None: table.get(key, default),
    "merge": lambda *tables: {key: value for each in tables for key, value in each.items()},
}


class BakeEvaluator:
    """Evaluates the expressions of one set of bake files. Raises LimitReached."""

    def __init__(
        self, blocks: Sequence[Block], environment: Mapping[str, str], spend: Callable[[int], None]
    ) -> None:
        self._spend = spend
        self._environment = environment
        self._variables = {b.label: b for b in blocks if b.kind in ("variable", "global")}
        self._functions = {block.label: block for block in blocks if block.kind == "function"}
        self._values: dict[str, Any] = {}
        self._depth = 0
        self._spend(len(blocks))

    def value(self, node: Node, scope: Locals) -> Any:
        return self._term(node.children, scope)

    def _term(self, nodes: Sequence[Node], scope: Locals) -> Any:
        """Evaluate an operand, with the attributes and indices that follow it."""
        first, *suffixes = [node for node in nodes if node.is_named and node.type != "comment"]
        value = self._operand(first, scope)
        for suffix in suffixes:
            inner = parts_of(suffix)[0]
            is_index = inner.type == "new_index"
            key = self.value(parts_of(inner)[0], scope) if is_index else text_of(inner).lstrip(".")
            value = _attempt("index", _item, value, key)
        self._spend(1 + (len(nodes) + first.child_count) // 10 + _size(value) // _STEP_CHARS)
        return value

    def _operand(self, node: Node, scope: Locals) -> Any:
        if node.type in _WRAPPERS or node.type == "for_expr":
            return self.value(node, scope)
        parts = parts_of(node)
        expressions = [each for each in parts if each.type == "expression"]
        match node.type:
            case "numeric_lit":
                return _attempt("number", float, text_of(node))
            case "bool_lit" | "null_lit":
                return {"true": True, "false": False}.get(text_of(node))
            case "string_lit" | "quoted_template" | "heredoc_template":
                return self._template(node, scope)
            case "variable_expr":
                return self._variable(text_of(node), scope)
            case "tuple":
                return [self.value(each, scope) for each in expressions]
            case "object":
                pairs = (each.named_children for each in parts if each.type == "object_elem")
                return {self._key(pair[0], scope): self.value(pair[-1], scope) for pair in pairs}
            case "conditional":
                return self._conditional(expressions, scope)
            case "binary_operation" | "unary_operation":
                return self._operation(node.children, scope)
            case "function_call":
                return self._call(parts, scope)
            case "for_tuple_expr" | "for_object_expr":
                return self._for(node, expressions, scope)
        return unknown("expression")

    def _key(self, node: Node, scope: Locals) -> str:
        is_bare = node.children[0].type == "variable_expr"
        return text_of(node) if is_bare else as_text(self.value(node, scope))

    def _variable(self, name: str, scope: Locals) -> Any:
        if name in scope:
            return scope[name]
        if name not in self._values:
            self._values[name] = unknown(name)  # in case it refers to itself
            if block := self._variables.get(name):
                default = block.attributes.get("default")
                given = self._environment.get(name) if block.kind == "variable" else None
                own = self.value(default.expression, {}) if default else ""
                value = own if given is None else given
                is_flag = isinstance(own, bool) and given is not None and is_known(given)
                self._values[name] = _as_truth(value) if is_flag else value
        return self._values[name]

    def _template(self, node: Node, scope: Locals) -> Any:
        """Evaluate a string. Its text is cut from the source, because the grammar drops spaces."""
        data, start = node.text or b"", node.start_byte
        opening = node.children[1 if node.type == "heredoc_template" else 0]
        pieces: list[Any] = []
        done = opening.end_byte
        for child in node.children:
            if child.type in ("template_interpolation", "template_directive"):
                inner = [each for each in child.children if each.type == "expression"]
                pieces.append(_unescaped(data[done - start : child.start_byte - start]))
                pieces.append(self.value(inner[0], scope) if inner else unknown("template"))
                done = child.end_byte
        pieces.append(_unescaped(data[done - start : node.children[-1].start_byte - start]))
        if len(pieces) == 3 and pieces[0] == pieces[2] == "":
            return pieces[1]  # a lone interpolation keeps its type
        return "".join(map(as_text, pieces))

    def _conditional(self, parts: Sequence[Node], scope: Locals) -> Any:
        """Evaluate `a ? b : c ? d : e`, which HCL groups from the right, unlike the grammar."""
        while (first := parts[0].children[0]).type == "conditional":
            parts = [*parts_of(first), *parts[1:]]
            self._spend(len(parts) // 10)
        condition = self.value(parts[0], scope)
        if not is_settled(condition):
            return derived("condition", condition)
        if _as_truth(condition):
            return self.value(parts[1], scope)
        return self._conditional(parts[2:], scope) if parts[3:] else self.value(parts[2], scope)

    def _operation(self, nodes: Sequence[Node], scope: Locals) -> Any:
        at = next(i for i, each in enumerate(nodes) if not each.is_named and each.type not in "()")
        sign, right = nodes[at].type, self._term(nodes[at + 1 :], scope)
        if at == 0:
            return _attempt("operation", _FUNCTIONS["not"] if sign == "!" else operator.neg, right)
        return _attempt("operation", _OPERATORS.get(sign), self._term(nodes[:at], scope), right)

    def _call(self, parts: Sequence[Node], scope: Locals) -> Any:
        name, given = text_of(parts[0]), parts[1].named_children if parts[1:] else []
        values = [self.value(each, scope) for each in given if each.type == "expression"]
        if given and given[-1].type == "ellipsis":
            if not isinstance(last := values.pop(), list):
                return derived(name, as_text(last))
            values += last
        block = self._functions.get(name)
        if block is None or not {"params", "result"} <= block.attributes.keys():
            with suppress(KeyError, TypeError):
                self._spend(_GROWTH[name](*values) // _STEP_CHARS)
            return _attempt(name, _FUNCTIONS.get(name), *values)
        if self._depth >= limits.CALL_DEPTH:
            return unknown(name)
        names = re.findall(r"\w+", text_of(block.attributes["params"].expression))
        self._spend((len(names) + len(given)) // 10)
        self._depth += 1
        arguments = dict(zip(names, values, strict=False))
        result = self.value(block.attributes["result"].expression, arguments)
        self._depth -= 1
        return result

    def _for(self, node: Node, results: Sequence[Node], scope: Locals) -> Any:
        clauses = {each.type: parts_of(each) for each in node.named_children}
        *names, source = clauses["for_intro"]
        whole = self.value(source, scope)
        if not isinstance(whole, list | dict):
            return derived("list", as_text(whole))

        def rounds() -> Iterator[list[Any]]:
            for pair in whole.items() if isinstance(whole, dict) else enumerate(whole):
                self._spend(len(scope) // 100)
                named = zip(map(text_of, names), pair[-len(names) :], strict=False)
                inner = {**scope, **dict(named)}
                if all(_as_truth(self.value(each, inner)) for each in clauses.get("for_cond", ())):
                    yield [self.value(each, inner) for each in results]

        if node.type == "for_object_expr":
            return {as_text(key): value for key, value in rounds()}
        return [value for (value,) in rounds()]


def _attempt(name: str, function: Callable[..., Any] | None, *values: Any) -> Any:
    holes = [each for each in values if not is_settled(each)]
    try:
        if function and (not holes or name in _KEEP_HOLES):
            return function(*values)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, StopIteration):
        pass
    return derived(name, *holes)


def _item(whole: Any, key: Any) -> Any:
    return whole[int(key)] if isinstance(whole, list) else whole[as_text(key)]


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return _size([*value, *value.values()])
    if isinstance(value, list):
        return _ITEM_CHARS * len(value) + sum(map(_size, value))
    return len(value) if isinstance(value, str) else 0


def _unescaped(data: bytes) -> str:
    def unescape(escape: re.Match[str]) -> str:
        text = escape[0]
        return chr(int(text[2:], 16)) if text[1] == "u" else _ESCAPES.get(text, text[1])

    return _ESCAPE.sub(unescape, data.decode())
