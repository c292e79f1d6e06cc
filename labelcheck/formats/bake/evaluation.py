"""Evaluates HCL's expressions. What cannot be known exactly becomes a string with a hole."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from tree_sitter import Node

from labelcheck import limits
from labelcheck.formats.bake.functions import OPERATORS, call, growth, is_built_in
from labelcheck.formats.bake.hcl import Block, parts_of, text_of
from labelcheck.formats.bake.values import (
    attempt,
    converted,
    holes,
    is_hole,
    number,
    overridden,
    table,
    text_or_unknown,
    truth,
)
from labelcheck.unknowns import derived, unknown

Locals = Mapping[str, Any]

_ESCAPES = {"\\n": "\n", "\\r": "\r", "\\t": "\t", "$${": "${", "%%{": "%{"}
_ESCAPE = re.compile(r'\\[nrt"\\]|\\u[0-9a-fA-F]{4}(?<![dD][89a-fA-F]..)|\$\$\{|%%\{')
# A directive, a mark that strips spaces, a long escape, or a run of signs before a brace.
_NOT_FOLLOWED = re.compile(rb"(?<!%)%\{|\$\{~|~\}|\\U|[$%]{3}\{")
_WRAPPERS = (
    "expression",
    "literal_value",
    "template_expr",
    "collection_value",
    "operation",
    "for_expr",
)
_NAME = re.compile(r"[\w-]+")
_STEP_CHARS = 50
_ITEM_CHARS = 10  # the size of an item of a list or a table, apart from its text
_TYPES = {name: name for name in ("string", "number", "bool", "any")}


class BakeEvaluator:
    """Evaluates the expressions of one set of bake files. Raises LimitReached."""

    def __init__(
        self, blocks: Sequence[Block], environment: Mapping[str, str], spend: Callable[[int], None]
    ) -> None:
        self._spend = spend
        self._environment = environment
        self._variables, self._globals, self._functions, targets = (
            {block.label: block for block in blocks if block.kind == kind}
            for kind in ("variable", "global", "function", "target")
        )
        self._values: dict[str, Any] = {
            "BAKE_CMD_CONTEXT": "cwd://",
            "BAKE_LOCAL_PLATFORM": unknown("BAKE_LOCAL_PLATFORM"),
            "target": {name: {"name": name} for name in targets},  # Its other fields are unknown.
        }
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
            value = call("index", value, key)
        self._spend(1 + (len(nodes) + first.child_count) // 10 + _size(value) // _STEP_CHARS)
        return value

    def _operand(self, node: Node, scope: Locals) -> Any:
        if node.type in _WRAPPERS:
            return self.value(node, scope)
        parts = parts_of(node)
        expressions = [each for each in parts if each.type == "expression"]
        match node.type:
            case "numeric_lit":
                return attempt("number", number, text_of(node))
            case "bool_lit" | "null_lit":
                return {"true": True, "false": False}.get(text_of(node))
            case "string_lit" | "quoted_template":
                return self._template(node, scope)
            case "variable_expr":
                return self._variable(text_of(node), scope)
            case "tuple":
                return [self.value(each, scope) for each in expressions]
            case "object":
                pairs = (each.named_children for each in parts if each.type == "object_elem")
                return _object([(self._key(p[0], scope), self.value(p[-1], scope)) for p in pairs])
            case "conditional":
                return self._conditional(expressions, scope)
            case "binary_operation" | "unary_operation":
                return self._operation(node.children, scope)
            case "function_call":
                return self._call(parts, scope)
            case "for_tuple_expr" | "for_object_expr":
                return self._for(node, expressions, scope)
        return derived("expression")

    def _key(self, node: Node, scope: Locals) -> Any:
        is_bare = node.children[0].type == "variable_expr"
        return text_of(node) if is_bare else self.value(node, scope)

    def _variable(self, name: str, scope: Locals) -> Any:
        if name in scope:
            return scope[name]
        if name not in self._values:
            self._values[name] = unknown(name)  # in case it refers to itself
            if block := self._globals.get(name) or self._variables.get(name):
                self._values[name] = self._declared(name, block)
        return self._values[name]

    def _declared(self, name: str, block: Block) -> Any:
        """Return a variable's value. A top-level attribute of its name replaces its default."""
        default, written_type = map(block.attributes.get, ("default", "type"))
        kind = self.value(written_type.expression, _TYPES) if written_type else None
        value = self.value(default.expression, {}) if default else None if kind else ""
        if name in self._variables:
            given = self._environment.get(name)
            if f"{name}_JSON" in self._environment or (given and not kind and is_hole(value)):
                return unknown(name)
            if given is not None:
                return attempt(name, overridden, given, value, kind)
        return attempt(name, converted, value, kind or "any")

    def _template(self, node: Node, scope: Locals) -> Any:
        """Evaluate a string. Its text is cut from the source, because the grammar drops spaces."""
        data, start = node.text or b"", node.start_byte
        if _NOT_FOLLOWED.search(data):
            return derived("template")
        pieces: list[Any] = []
        done = node.children[0].end_byte
        for child in node.children:
            if child.type == "template_interpolation":
                inner = [each for each in child.children if each.type == "expression"]
                pieces.append(_unescaped(data[done - start : child.start_byte - start]))
                pieces.append(self.value(inner[0], scope) if inner else derived("template"))
                done = child.end_byte
        pieces.append(_unescaped(data[done - start : node.children[-1].start_byte - start]))
        if len(pieces) == 3 and pieces[0] == pieces[2] == "":
            return pieces[1]  # a lone interpolation keeps its type
        return "".join(map(text_or_unknown, pieces))

    def _conditional(self, parts: Sequence[Node], scope: Locals) -> Any:
        """Evaluate `a ? b : c ? d : e`, which HCL groups from the right, unlike the grammar."""
        while (first := parts[0].children[0]).type == "conditional":
            parts = [*parts_of(first), *parts[1:]]
            self._spend(len(parts) // 10)

        def branch(holds: bool) -> Any:
            if not holds and parts[3:]:
                return self._conditional(parts[2:], scope)
            return self.value(parts[1 if holds else 2], scope)

        condition = attempt("condition", truth, self.value(parts[0], scope))
        if is_hole(condition):
            return condition
        value = branch(condition)
        if isinstance(value, bool | Decimal) and isinstance(other := branch(not condition), str):
            # Both results take one type.
            return derived("condition", other) if is_hole(other) else text_or_unknown(value)
        return value

    def _operation(self, nodes: Sequence[Node], scope: Locals) -> Any:
        at = next(i for i, each in enumerate(nodes) if not each.is_named and each.type not in "()")
        sign, right = nodes[at].type, self._term(nodes[at + 1 :], scope)
        if at == 0:
            return call("not" if sign == "!" else "negate", right)
        return call(OPERATORS.get(sign, "operation"), self._term(nodes[:at], scope), right)

    def _call(self, parts: Sequence[Node], scope: Locals) -> Any:
        name, given = text_of(parts[0]), parts[1].named_children if parts[1:] else []
        values = [self.value(each, scope) for each in given if each.type == "expression"]
        if given and given[-1].type == "ellipsis":
            if not isinstance(last := values.pop(), list):
                return derived(name, *holes(last))
            values += last
        block = self._functions.get(name)
        if block is None or is_built_in(name):
            self._spend(growth(name, *values) // _STEP_CHARS)
            return call(name, *values)
        if self._depth >= limits.CALL_DEPTH or not {"params", "result"} <= block.attributes.keys():
            return unknown(name)
        names = _NAME.findall(text_of(block.attributes["params"].expression))
        self._spend((len(names) + len(given)) // 10)
        arguments = dict(zip(names, values, strict=False))
        if rest := block.attributes.get("variadic_params"):
            arguments[text_of(rest.expression).strip('"')] = values[len(names) :]
        self._depth += 1
        result = self.value(block.attributes["result"].expression, arguments)
        self._depth -= 1
        return result

    def _for(self, node: Node, results: Sequence[Node], scope: Locals) -> Any:
        clauses = {each.type: parts_of(each) for each in node.named_children}
        *names, source = clauses["for_intro"]
        whole = self.value(source, scope)
        if not isinstance(whole, list | dict) or "ellipsis" in clauses:
            return derived("list", *holes(whole))
        keys = table(whole) if isinstance(whole, dict) else map(Decimal, range(len(whole)))
        rounds = []
        for key in keys:
            self._spend(len(scope) // 100)
            pair = (key, call("index", whole, key))[-len(names) :]
            inner = {**scope, **dict(zip(map(text_of, names), pair, strict=False))}
            tests = [self.value(each, inner) for each in clauses.get("for_cond", ())]
            if is_hole(is_kept := attempt("condition", truth, tests[0] if tests else True)):
                return is_kept
            if is_kept:
                rounds.append([self.value(each, inner) for each in results])
        return _object(rounds) if node.type == "for_object_expr" else [each for (each,) in rounds]


def _object(pairs: Sequence[Sequence[Any]]) -> Any:
    """Return a table, or an unknown if a key is one, since that key may replace any other."""
    entries = {text_or_unknown(key): value for key, value in pairs}
    unknown_keys = list(holes(list(entries)))
    return derived("table", *unknown_keys) if unknown_keys else entries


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
