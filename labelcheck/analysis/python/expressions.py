"""Evaluates Python's expressions to abstract values."""

import ast
import operator
import posixpath
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from labelcheck.analysis.facts import NO_TESTS, Test, comparison, negated, presence
from labelcheck.analysis.python.library import ENVIRON, NAMESPACE, Library, copy_of, fill, path_of
from labelcheck.analysis.python.modules import with_markers
from labelcheck.analysis.python.process import Arguments, Python
from labelcheck.analysis.python.values import (
    NONE,
    Function,
    Scope,
    Value,
    boolean,
    calculated,
    constant,
    mapping,
    opaque,
    sequence,
    string,
)
from labelcheck.unknowns import computed, derived, is_known, unknown

RESULT = "<result>"  # what a call returns or yields
_COMPARISONS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.Is: ("==", operator.eq),
    ast.In: ("in", lambda item, whole: item in whole),
}
_NEGATIONS: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}
_OBJECTS = (ENVIRON, "sys.stdout", "sys.stderr")  # unlike modules, their functions are methods
_COLLECTORS = ("append", "add", "insert", "put", "appendleft", "extend", "update")


class ExpressionEvaluator(Python):
    library: Library

    def evaluate(self, node: ast.expr | None) -> Value:  # noqa: C901 (one case for each node)
        # Nine in ten nodes are of these kinds, and a class pattern takes five times as long.
        if type(node) is ast.Name:
            return self.lookup(node.id)
        if type(node) is ast.Constant:
            return _literal(node.value)
        if type(node) is ast.Attribute:
            return self.attribute(self.evaluate(node.value), node.attr)
        if type(node) is ast.Call:
            return self._call(node)
        if type(node) is ast.FormattedValue:
            return self.evaluate(node.value)
        match node:
            case None:
                return NONE
            case ast.JoinedStr(values=parts):
                return string("".join([self.evaluate(part).text for part in parts]))
            case ast.Await(value=inner) | ast.Starred(inner):
                return self.evaluate(inner)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return sequence(self._items(items))
            case ast.Dict():
                return self._dictionary(node)
            case ast.Subscript(value=whole, slice=key):
                return self._subscript(self.evaluate(whole), key)
            case ast.BinOp(left, op, right):
                return self.operate(self.evaluate(left), op, self.evaluate(right))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _not(self.evaluate(operand))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return constant(-number)
            case ast.Compare(left, [op], [right]):
                return self.compare(self.evaluate(left), type(op), self.evaluate(right))
            case ast.BoolOp(op, values):
                return self._short_circuit(isinstance(op, ast.Or), values)
            case ast.IfExp(test, body, other):
                sides = partial(self.evaluate, body), partial(self.evaluate, other)
                return self._choose(self.evaluate(test), *sides)
            case ast.NamedExpr(target, inner):
                self.assign(target, result := self.evaluate(inner))
                return result
            case ast.Lambda():
                return Value(unknown("function"), target=Function(node, self.scope))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                return self._comprehension([node.elt], node.generators)
            case ast.DictComp():
                return self._comprehension([node.key, node.value], node.generators)
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        result = calculated("value", *map(self.evaluate, parts))
        if isinstance(node, ast.Yield | ast.YieldFrom):
            earlier = self.get(self.scope, RESULT) or NONE
            self.set(self.scope, RESULT, opaque("element", earlier, result))
        return result

    def lookup(self, name: str) -> Value:
        scope: Scope | None = self.scope
        while scope:
            is_visible = scope is self.scope or scope.kind != "class"
            if is_visible and (value := self.get(scope, name)):
                return value
            scope = scope.parent
        text = with_markers(name)
        return self.external(name) if is_known(text) else Value(text)

    def external(self, dotted: str) -> Value:
        """Return the value of a dotted name that belongs to a library."""
        match dotted:
            case "sys.argv":
                return self.library.command_line.as_list
            case "sys.executable":
                return Value("python")
            case "os.environ" if environ := self.get(None, ENVIRON):
                return environ
        return _named(dotted)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner.target, Scope):
            if (value := self.member(owner.target, name)) is not None:
                return self._bound(value, owner)
        elif owner.name == NAMESPACE.name and name in self.library.command_line.options:
            return self.library.command_line.options[name]
        elif owner.name == "subprocess.Popen" and owner.fields and name in owner.fields:
            return owner.fields[name]
        elif owner.name == "pathlib.Path" and name == "parent":
            return path_of(Value(posixpath.dirname(owner.text)))
        elif owner.name and owner.text == unknown(owner.name) and owner.name not in _OBJECTS:
            return self.external(f"{owner.name}.{name}")
        return Value(derived(name, owner.text), name=f"{owner.name}.{name}", receiver=owner)

    def member(self, scope: Scope, name: str) -> Value | None:
        """Look a name up in a scope, and then in its base classes."""
        self.budget.spend(len(scope.bases))
        inherited = (self.member(base, name) for base in scope.bases)
        return self.get(scope, name) or next(filter(None, inherited), None)

    def _bound(self, value: Value, owner: Value) -> Value:
        """Return an attribute as its owner sees it: a method is bound, and a property is called."""
        kind = owner.target.kind if isinstance(owner.target, Scope) else ""
        if not isinstance(value.target, Function):
            # Another thread, or code that is not followed, may have changed an attribute.
            return value if kind == "module" else value._replace(constant=None)
        decorators = value.target.decorators
        is_bound = kind == "instance" or owner.receiver or "classmethod" in decorators
        if not is_bound or "staticmethod" in decorators:
            return value
        method = value._replace(receiver=owner.receiver or owner)
        is_property = not decorators.isdisjoint(("property", "cached_property"))
        return self.call(method, Arguments()) if is_property else method

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id=name):
                scope = self.scope
                while name in self.scope.outer_names and scope.parent:
                    scope = scope.parent
                    if self.get(scope, name):
                        break
                self.set(scope, name, value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                fits = value.items is not None and len(value.items) == len(targets)
                for at, each in enumerate(targets):
                    part = opaque(getattr(each, "id", "element"), value)
                    self.assign(each, value.items[at] if value.items and fits else part)
            case ast.Attribute(value=owner, attr=name):
                if isinstance(holder := self.evaluate(owner).target, Scope):
                    self.set(holder, name, value)
            case ast.Subscript(value=whole, slice=key):
                entry = {self.evaluate(key).text: value}
                self._put_back(whole, self.library.stored(self.evaluate(whole), entry))

    def _put_back(self, place: ast.expr, value: Value) -> None:
        """Store a changed list or dictionary where the old one was."""
        if value.name == ENVIRON:
            self.set(None, ENVIRON, value)
        elif isinstance(place, ast.Name):
            scope = self.scope
            while scope.parent and not self.get(scope, place.id):
                scope = scope.parent
            self.set(scope, place.id, value)
        else:
            self.assign(place, value)

    def operate(self, left: Value, op: ast.operator, right: Value) -> Value:
        is_text = any(
            is_known(each.text[:1]) and not each.text.lstrip("-")[:1].isdecimal()
            for each in (left, right)
        )
        match op:
            case ast.Add() if left.items is not None or right.items is not None:
                return sequence((*_spread(left), *_spread(right)))
            case ast.Add() if is_text:
                return string(left.text + right.text)
            case ast.Mod() if "%" in left.text:
                return fill(left, Arguments(right.items or [right]))
            case ast.Div() if is_text or left.name == "pathlib.Path":
                return path_of(left, right)
            case ast.BitOr() if right.fields is not None:
                return mapping({**(left.fields or {}), **right.fields}, left)
            case ast.Div() | ast.FloorDiv() | ast.Mult() | ast.RShift() if not computed(right.text):
                return opaque("arithmetic", left, right)  # only its unit changes
        return calculated("arithmetic", left, right)

    def compare(self, left: Value, op: type, right: Value) -> Value:
        if op in _NEGATIONS:
            return _not(self.compare(left, _NEGATIONS[op], right))
        sign, function = _COMPARISONS[op]
        if self.library.command_line.is_general:
            self.library.command_line.note_comparison(left, right)
        if left.constant and right.constant:
            try:
                return constant(function(left.constant[0], right.constant[0]))
            except TypeError:
                return boolean(NO_TESTS)
        if sign == "in" and right.name.startswith(ENVIRON):
            return boolean(presence(self.library.variable(right, left.text).text))
        if sign == "in":
            tests = {Test(right.text, "matches", left.text), Test(left.text, "matches", right.text)}
            return boolean(frozenset(test for test in tests if not is_known(test.data)))
        is_called = self.library.command_line.is_called(right.text) if sign == "==" else None
        if is_called is not None:
            return constant(is_called)
        if sign == "==" and right.constant and (left.tests is not None or right == NONE):
            return boolean(left.as_condition if right.truth else negated(left.as_condition))
        return boolean(comparison(left.text, sign, right.text))

    def _choose(self, test: Value, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        if test.truth is not None:
            return then() if test.truth else other()
        self.either(
            test.as_condition,
            lambda: self.set(None, RESULT, then()),
            lambda: self.set(None, RESULT, other()),
        )
        return self.state.variables.pop((None, RESULT), NONE)

    def _short_circuit(self, is_or: bool, operands: Sequence[ast.expr]) -> Value:
        first, *others = operands
        value, rest = self.evaluate(first), []
        if not others or value.truth is is_or:
            return value

        def go_on() -> Value:
            rest.append(self._short_circuit(is_or, others))
            return rest[0]

        result = self._choose(_not(value) if is_or else value, go_on, lambda: value)
        if value.truth is not None or not rest:
            return result
        if is_or and is_known(rest[0].text) and rest[0].truth:  # a default
            return Value(rest[0].text + opaque("value", value).text)
        return result._replace(constant=None, tests=value.as_condition | rest[0].as_condition)

    def _items(self, nodes: Sequence[ast.expr]) -> list[Value]:
        items: list[Value] = []
        for node in nodes:
            value = self.evaluate(node)
            items += _spread(value) if isinstance(node, ast.Starred) else [value]
        return items

    def _dictionary(self, node: ast.Dict) -> Value:
        base, entries = NONE, {}
        for key, each in zip(node.keys, node.values, strict=True):
            value = self.evaluate(each)
            if key:
                entries[self.evaluate(key).text] = value
            else:
                fields = {**(base.fields or {}), **(value.fields or {})}
                base = mapping(fields, copy_of(value))
        return self.library.stored(base, entries)

    def _subscript(self, whole: Value, node: ast.expr) -> Value:
        if isinstance(node, ast.Slice):
            start = self.evaluate(node.lower)
            if whole.items and start.constant and start.text.isdecimal() and not node.upper:
                return sequence(whole.items[int(start.text) :])
            return opaque("slice", whole, start, self.evaluate(node.upper))
        key = self.evaluate(node)
        if whole.name.startswith(ENVIRON):
            return self.library.variable(whole, key.text)
        if whole.fields and key.text in whole.fields:
            return whole.fields[key.text]
        if whole.items and key.constant and key.text in map(str, range(len(whole.items))):
            return whole.items[int(key.text)]
        if whole.items and all(item.target for item in whole.items):
            return whole.element
        return opaque(key.text if is_known(key.text) else "element", whole, key)

    def _comprehension(
        self, results: Sequence[ast.expr], generators: Sequence[ast.comprehension]
    ) -> Value:
        filters = ""
        with self._inside(self.scope.inner()):
            for generator in generators:
                self.assign(generator.target, self.evaluate(generator.iter).element)
                for condition in generator.ifs:
                    filters += "".join(test.data for test in self.evaluate(condition).as_condition)
            values = [self.evaluate(result) for result in results]
        element = values[-1]._replace(text=opaque("element", *values).text, constant=None)
        items = (element,) if element.target else None
        return sequence([element])._replace(items=items).with_taint(computed(filters))

    def _call(self, node: ast.Call) -> Value:
        callee, positional = self.evaluate(node.func), self._items(node.args)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            keywords |= {keyword.arg: value} if keyword.arg else value.fields or {}
        self.line, arguments = node.lineno, Arguments(positional, keywords)
        function, whole = node.func, callee.receiver if callee.target is None else None
        if whole and isinstance(function, ast.Attribute) and function.attr in _COLLECTORS:
            self._put_back(function.value, self._collected(whole, function.attr, arguments))
            return NONE
        return self.call(callee, arguments)

    def _collected(self, whole: Value, method: str, arguments: Arguments) -> Value:
        """Return a list or dictionary after a method such as `append` or `update`."""
        if method == "update":
            entries = {**(arguments.first.fields or {}), **arguments.keywords}
            merged = whole._replace(text=opaque("dict", whole, *arguments.values).text)
            return self.library.stored(merged, entries)
        added = _spread(arguments.first) if method == "extend" else arguments.positional[-1:]
        return sequence((*_spread(whole), *added))


@lru_cache(maxsize=4096, typed=True)
def _literal(value: object) -> Value:
    return string(with_markers(value)) if isinstance(value, str) else constant(value)


@lru_cache(maxsize=4096)
def _named(dotted: str) -> Value:
    return Value(unknown(dotted), name=dotted)


def _spread(value: Value) -> Sequence[Value]:
    return [opaque("more", value)] if value.items is None else value.items


def _not(value: Value) -> Value:
    if value.truth is None:
        return boolean(negated(value.as_condition))
    return constant(not value.truth)
