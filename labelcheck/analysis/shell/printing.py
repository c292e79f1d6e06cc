"""Finds shell that only prints, such as a logging function, so that it can be skipped."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from labelcheck.analysis.shell import syntax as sh

# These have no effect but their output.
_PRINTERS = frozenset({"echo", "printf", "date", "hostname", "basename", "dirname", "tr", "true"})
_DISCARDS = ((">&", "2"), ("1>&", "2"), ("2>&", "1"), (">", "/dev/null"), ("2>", "/dev/null"))
_FILE_TESTS = frozenset({"-e", "-f", "-d", "-L", "-s"})
_EFFECT = ""  # among the names that a statement calls, stands for any other effect


def only_prints(statement: sh.Statement, body_of: Callable[[str], sh.Statement | None]) -> bool:
    """Return whether a statement only prints. `body_of` looks up the shell's functions.

    A function that it calls may also set its own local variables, and return.
    """
    waiting, seen = list(_calls(statement, False)), set()
    for name in waiting:
        if name not in seen and (body := body_of(name)):
            seen.add(name)
            waiting += _calls(body, True)
        elif name not in seen and name not in _PRINTERS:
            return False
    return True


@lru_cache(maxsize=16384)
def _calls(statement: sh.Statement, is_function: bool) -> frozenset[str]:
    names = set()
    for name in _CallFinder(is_function).statement(statement):
        if name == _EFFECT:
            return frozenset({_EFFECT})
        names.add(name)
    return frozenset(names)


class _CallFinder:
    """Yields the name of each command, and `_EFFECT` for whatever else may outlast a statement."""

    def __init__(self, is_function: bool) -> None:
        self.is_function = is_function
        self.locals: set[str] = set()

    def statement(self, node: sh.Statement) -> Iterator[str]:
        match node:
            case sh.Simple():
                yield from self._simple(node)
            case sh.Group(statements=inner) | sh.Pipeline(stages=inner):
                for each in inner:
                    yield from self.statement(each)
            case sh.If(condition, then, otherwise):
                yield from self._condition(condition)
                yield from self.statement(then)
                yield from self.statement(otherwise)
            case sh.Case(subject, arms):
                yield from self._words([subject])
                yield from self.statement(sh.Group(tuple(body for _, body in arms)))
            case sh.Declaration("local", assignments, words):
                self.locals.update(each.name for each in assignments)
                self.locals.update(word.literal or "" for word in words)
                yield from self._assignments(assignments)
            case _:
                yield _EFFECT

    def _condition(self, node: sh.Statement) -> Iterator[str]:
        """Walk an `if` condition, where a test has no effect unless the host is told of a file."""
        if isinstance(node, sh.Condition) and _FILE_TESTS.isdisjoint(w.literal for w in node.words):
            return self._words(node.words)
        return self.statement(node)

    def _simple(self, node: sh.Simple) -> Iterator[str]:
        literals = [word.literal for word in node.words]
        is_local = literals[:1] == ["shift"] or literals in (["return"], ["return", "0"])
        is_kept = any((r.operator, r.target.literal) not in _DISCARDS for r in node.redirections)
        if is_kept or (literals[:1] == ["printf"] and literals[1:2] in (["-v"], [None])):
            yield _EFFECT
        elif literals and not (is_local and self.is_function):
            yield literals[0] or _EFFECT
        yield from self._assignments(node.assignments)
        yield from self._words(node.words)

    def _assignments(self, assignments: Iterable[sh.Assignment]) -> Iterator[str]:
        for each in assignments:
            if not (self.is_function and each.name in self.locals):
                yield _EFFECT
            yield from self._words(each.values)

    def _words(self, words: Iterable[sh.Word]) -> Iterator[str]:
        return self._parts(part for word in words if word.literal is None for part in word.parts)

    def _parts(self, parts: Iterable[sh.Part]) -> Iterator[str]:
        for part in parts:
            if isinstance(part, sh.Substitution):
                yield from self.statement(part.body)
            elif isinstance(part, sh.Parameter):
                yield from self._parts((*part.operand, *part.replacement))
            elif isinstance(part, sh.Arithmetic):
                yield _EFFECT  # it may assign
