"""Abstract values, which hold what is known of a Python object."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import NO_TESTS, Tests, presence
from labelcheck.analysis.scripts import Script
from labelcheck.source import Source
from labelcheck.unknowns import computed, derived, is_known, known_prefix, tainted, unknown


@dataclass(eq=False)
class Scope:
    """The namespace of a module, a class, an instance or a call."""

    script: Script
    source: Source  # the script's lines
    parent: "Scope | None" = None  # the lexically enclosing scope
    bases: "tuple[Scope, ...]" = ()  # where attributes are looked up next
    kind: str = "call"  # or module, class or instance
    kept: "dict[str, Value]" = field(default_factory=dict)  # its names, once its body has ended
    outer_names: set[str] = field(default_factory=set)  # declared `global` or `nonlocal`

    def inner(self, kind: str = "call", bases: "tuple[Scope, ...]" = ()) -> "Scope":
        return Scope(self.script, self.source, parent=self, bases=bases, kind=kind)


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    decorators: frozenset[str] = frozenset()  # the last part of each one's name


class Value(NamedTuple):
    text: str  # as `str` would give it, with holes
    constant: tuple[object] | None = None  # the object itself, where it is certain
    items: "tuple[Value, ...] | None" = None  # of a list, tuple or set
    fields: "Mapping[str, Value] | None" = None  # of a dictionary
    name: str = ""  # the dotted name of a library's object, or of the call that made it
    subject: str = ""  # that call's first argument
    target: Function | Scope | None = None  # the project's own function, class or module
    receiver: "Value | None" = None  # of a bound method
    tests: Tests | None = None  # what holds if it is true, beyond its being non-empty

    @property
    def truth(self) -> bool | None:
        return None if self.constant is None else bool(self.constant[0])

    @property
    def as_condition(self) -> Tests:
        return presence(self.text) if self.tests is None else self.tests

    @property
    def element(self) -> "Value":
        """A value that stands for any item of this one."""
        if not self.items:
            return opaque("element", self)
        first, *others = self.items
        for other in others:
            first = join(first, other)
        return first

    def with_taint(self, marks: str) -> "Value":
        if not marks:
            return self
        items = self.items and tuple(item.with_taint(marks) for item in self.items)
        return self._replace(text=tainted(self.text, marks), constant=None, items=items, tests=None)


def constant(value: object) -> Value:
    is_huge = isinstance(value, int) and value.bit_length() > 64
    return Value(unknown("number")) if is_huge else Value(str(value), (value,))


NONE = constant(None)


def string(text: str) -> Value:
    if len(text) > limits.VALUE_CHARS:
        return Value(derived("text", text))
    return Value(text, (text,)) if is_known(text) else Value(text)


def opaque(origin: str, *inputs: Value) -> Value:
    """Return an unknown value that is derived from `inputs`."""
    return Value(derived(origin, *[each.text for each in inputs]))


def calculated(origin: str, *inputs: Value) -> Value:
    """Return an unknown value that is marked as computed from `inputs`, and not copied."""
    text = "".join([each.text for each in inputs])
    return Value(derived(origin, text, computed(text)))


def boolean(tests: Tests) -> Value:
    return Value(derived("test", *(computed(test.data) for test in tests)), tests=tests)


def sequence(items: Iterable[Value]) -> Value:
    kept = tuple(items)
    if len(kept) > limits.LOOP_ROUNDS:
        kept = (*kept[: limits.LOOP_ROUNDS], opaque("more", *kept[limits.LOOP_ROUNDS :]))
    return Value(opaque("list", *kept).text, items=kept)


def mapping(fields: Mapping[str, Value], like: Value = NONE) -> Value:
    """Return a dictionary with these fields, and with the unknown entries of `like`."""
    return Value(opaque("dict", like, *fields.values()).text, fields=fields, name=like.name)


def join(one: Value, other: Value) -> Value:
    """Return a value that stands for either of two."""
    if one is other:
        return one
    if (one.constant or other.constant) and NONE in (one, other):
        # The program is assumed to test for None before it uses the value.
        return (other if one == NONE else one)._replace(constant=None) if one != other else NONE
    text, items, fields = one.text, None, None
    if text != other.text:
        pairs = zip(known_prefix(text), known_prefix(other.text), strict=False)
        shared = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        shared = "" if shared.isdecimal() else shared
        text = shared + derived("value", text, other.text)
        if other.text.endswith("\n"):
            text += "\n"
    if one.items is not None and other.items is not None:
        items = _join_items(one.items, other.items)
    if one.fields is not None or other.fields is not None:
        ours, theirs = one.fields or {}, other.fields or {}
        fields = {**ours, **{key: join(ours.get(key, v), v) for key, v in theirs.items()}}
    subject = one.subject or other.subject
    if one.subject and other.subject and one.subject != other.subject:
        subject = join(Value(one.subject), Value(other.subject)).text
    has_tests = one.tests is not None or other.tests is not None
    return (one if one.target or one.name else other)._replace(
        text=text,
        constant=one.constant if one.constant == other.constant else None,
        items=items,
        fields=fields,
        subject=subject,
        tests=NO_TESTS.union(one.as_condition, other.as_condition) if has_tests else None,
    )


def _join_items(one: tuple[Value, ...], other: tuple[Value, ...]) -> tuple[Value, ...]:
    if len(one) == len(other):
        return tuple(map(join, one, other))
    pairs = takewhile(lambda pair: pair[0].text == pair[1].text, zip(one, other, strict=False))
    shared = len(list(pairs))
    rest = sequence((*one[shared:], *other[shared:])).element
    return (*one[:shared], rest._replace(text=derived("more", rest.text), constant=None))
