"""A Makefile's variables, and the expansion of `$(…)`. Values that need a run are unknown."""

import copy
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.shell.process import ShellHost
from labelcheck.limits import Budget
from labelcheck.unknowns import as_pattern, derived, is_known, unknown

_PUNCTUATION = re.compile(r"[(){},:=;]")
_CALL = re.compile(r"([a-z-]+)\s+(.*)", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"(?P<modifiers>(?>(?:(?:export|override|private)\s++(?![:?+!]*=))*))"
    r"(?P<name>[^\s:=]+?)\s*+(?P<operator>[?+!]?=|:{1,3}=)\s*+(?P<text>.*)",
    re.DOTALL,
)
_PRINTS_FOLDER = ("pwd", "pwd -P")


class Variable(NamedTuple):
    text: str
    is_expanded: bool = True  # False after `=` and `?=`, which are expanded at each use
    is_pinned: bool = False  # set on the command line, which outranks the Makefile
    is_fallback: bool = False  # set with `?=`, so that an inherited variable outranks it


class Definition(NamedTuple):
    name: str
    operator: str  # one of = := ::= ?= += !=
    text: str
    overrides: bool = False
    is_exported: bool = False
    is_certain: bool = True  # False under a conditional that cannot be decided


@lru_cache(maxsize=16384)
def parse_assignment(text: str) -> Definition | None:
    if match := _ASSIGNMENT.fullmatch(text):
        modifiers, name, operator, value = match.groups()
        return Definition(name, operator, value, "override" in modifiers, "export" in modifiers)
    return None


def outside_references(text: str, wanted: str) -> Iterator[int]:
    """Yield the offsets of the `wanted` punctuation that is not inside brackets."""
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        if depth == 0 and mark[0] in wanted:
            yield mark.start()
        depth = max(0, depth + (mark[0] in "({") - (mark[0] in ")}"))


@lru_cache(maxsize=4096)
def split_arguments(text: str, count: int | None = None) -> tuple[str, ...]:
    """Split a function's arguments at commas. The last of `count` arguments keeps its commas."""
    commas = list(outside_references(text, ","))[: None if count is None else count - 1]
    return tuple(text[a + 1 : b] for a, b in zip([-1, *commas], [*commas, len(text)], strict=True))


def is_filled(text: str) -> bool | None:
    """Return whether make treats `text` as true; None if it consists only of holes."""
    if is_known(text):
        return bool(text.strip())
    return bool(as_pattern(text).strip("* ")) or None


class Variables:
    def __init__(
        self, host: ShellHost, folder: str, budget: Budget, inherited: Mapping[str, Variable]
    ) -> None:
        self.host = host
        self.folder = folder
        self.budget = budget
        self.inherited = inherited  # from the environment and the command line
        self.consulted: dict[str, Variable | None] = {}  # what has been looked for among those
        self.values: dict[str, Variable] = {}
        self.exported: frozenset[str] = frozenset()
        self.on_eval: Callable[[str], None] = lambda text: None  # handles `$(eval TEXT)`
        self._depth = 0

    def find(self, name: str) -> Variable | None:
        variable = self.values.get(name)
        if variable is None or variable.is_fallback:
            given = self.consulted[name] = self.inherited.get(name)
            return given or variable
        return variable

    def scope(self, values: Mapping[str, str]) -> "Variables":
        """Return a copy with extra variables, for one target, call or round of a loop."""
        self.budget.spend(len(self.values) // 200)
        inner = copy.copy(self)
        inner.values = self.values | {name: Variable(text) for name, text in values.items()}
        return inner

    def assign(self, assignment: Definition) -> None:
        name, operator, text = assignment.name, assignment.operator, assignment.text
        if assignment.is_exported:
            self.exported |= {name}
        if operator == "?=" and assignment.is_certain:
            # This consults nothing, so one reading of the Makefile serves every inherited value.
            self.values.setdefault(name, Variable(text, is_expanded=False, is_fallback=True))
            return
        old = self.find(name)
        if old and (operator == "?=" or (old.is_pinned and not assignment.overrides)):
            return
        if operator == "+=" and old:
            added = self.expand(text) if old.is_expanded else text
            added = added if assignment.is_certain else unknown(name)
            new = old._replace(text=f"{old.text} {added}".strip())
        elif not assignment.is_certain:
            new = Variable(unknown(name))
        elif operator == "!=":
            new = Variable(self._shell(text))
        elif operator.startswith(":"):
            new = Variable(self.expand(text))
        else:
            new = Variable(text, is_expanded=False)
        self.budget.spend(len(new.text) // 200)
        self.values[name] = new

    def value(self, name: str) -> str:
        variable = self.find(name)
        if variable is None:
            is_open = self.host.inherits_environment and not name.isdecimal()
            return unknown(name) if is_open or not is_known(name) else ""
        return variable.text if variable.is_expanded else self.expand(variable.text)

    def expand(self, text: str) -> str:
        """Expand every reference in `text`. Raises LimitReached."""
        if "$" not in text:
            return text
        if self._depth >= limits.CALL_DEPTH:  # as where a variable refers to itself
            return derived("make")
        self._depth += 1
        pieces, done = [], 0
        while 0 <= (start := text.find("$", done)) < len(text) - 1:
            end = _reference_end(text, start)
            name = text[start + 1 : end]
            value = "$" if name == "$" else self._reference(name[1:-1] if name[1:] else name)
            self.budget.spend(1 + (len(name) + len(value)) // 50)
            pieces += [text[done:start], value]
            done = end
        self._depth -= 1
        return "".join(pieces) + text[done:]

    def _reference(self, text: str) -> str:
        if call := _CALL.fullmatch(text):
            return self._function(call[1], call[2])
        colon = next(outside_references(text, ":"), None) if ":" in text else None
        if colon is None or "=" not in text[colon:]:
            return self.value(self.expand(text))
        old, _, new = text[colon + 1 :].partition("=")
        start = "" if "%" in old else "%"
        return self._function("patsubst", f"{start}{old},{start}{new},$({text[:colon]})")

    def _function(self, name: str, text: str) -> str:
        if name in _SPECIAL_FORMS:
            return _SPECIAL_FORMS[name](self, text)
        if name not in _FUNCTIONS:
            return unknown(name)
        count, function = _FUNCTIONS[name]
        arguments = [self.expand(each) for each in split_arguments(text, count)]
        # A function may pair each word of one argument with the whole of another.
        self.budget.spend(len(arguments[-1].split()) * sum(map(len, arguments[:-1])) // 200)
        if len(arguments) == count and (name in _KEEP_HOLES or is_known("".join(arguments))):
            try:
                return function(*arguments)
            except ValueError:  # a word where a number belongs
                pass
        return derived(name, *arguments)

    def _if(self, text: str) -> str:
        sides = [*split_arguments(text, 3), "", ""]
        holds = is_filled(self.expand(sides.pop(0)))
        if holds is None:
            return derived("if", *map(self.expand, sides))
        return self.expand(sides[0] if holds else sides[1])

    def _or(self, text: str) -> str:
        """Expand `$(or …)`. As with `?=`, a variable that nothing sets gives way to the default."""
        for argument in split_arguments(text):
            value = self.expand(argument).strip()
            if value and value != unknown(argument.strip()[2:-1]):
                return value
        return value

    def _foreach(self, text: str) -> str:
        name, words, body = [*split_arguments(text, 3), "", ""][:3]
        scopes = (self.scope({name.strip(): word}) for word in self.expand(words).split())
        results = []
        for scope in scopes:
            results.append(scope.expand(body))
            self.budget.spend(1 + len(results[-1]) // 50)
        return " ".join(results)

    def _call(self, text: str) -> str:
        arguments = [self.expand(each) for each in split_arguments(text)]
        scope = self.scope({str(number): each for number, each in enumerate(arguments)})
        return scope.value(arguments[0].strip())

    def _eval(self, text: str) -> str:
        self.on_eval(self.expand(text))
        return ""

    def _shell(self, text: str) -> str:
        command = self.expand(text).strip()
        return self.folder if command in _PRINTS_FOLDER else derived(command.partition(" ")[0])

    def _absolute(self, text: str) -> str:
        paths = (posixpath.join(self.folder, word) for word in self.expand(text).split())
        return " ".join(map(posixpath.normpath, paths))

    def _wildcard(self, text: str) -> str:
        found: list[str] = []
        for word in self.expand(text).split():
            paths = self.host.glob(self._absolute(word)) if is_known(word) else None
            if paths is None:
                return derived("wildcard")
            is_relative = not word.startswith("/")
            found += [posixpath.relpath(p, self.folder) if is_relative else p for p in paths]
        return " ".join(found)


# The functions that expand their own arguments, or need more than text.
_SPECIAL_FORMS: dict[str, Callable[[Variables, str], str]] = {
    "if": Variables._if,
    "or": Variables._or,
    "foreach": Variables._foreach,
    "call": Variables._call,
    "eval": Variables._eval,
    "shell": Variables._shell,
    "wildcard": Variables._wildcard,
    "abspath": Variables._absolute,
    "realpath": Variables._absolute,
}


@lru_cache(maxsize=4096)
def _reference_end(text: str, start: int) -> int:
    """Return the end of the reference whose `$` is at `start`."""
    opening = text[start + 1]
    closing = {"(": ")", "{": "}"}.get(opening)
    if closing is None:
        return start + 2
    depth = 0
    for mark in _PUNCTUATION.finditer(text, start):
        depth += (mark[0] == opening) - (mark[0] == closing)
        if depth == 0:
            return mark.end()
    return len(text)


def stem_of(pattern: str, word: str) -> str | None:
    """Return the part of `word` that `%` matches; None if the word does not match."""
    prefix, percent, suffix = pattern.partition("%")
    if not percent:
        return "" if word == pattern else None
    rest = word.removeprefix(prefix)
    return rest.removesuffix(suffix) if word.startswith(prefix) and rest.endswith(suffix) else None


def _subst(old: str, new: str, text: str) -> str:
    if len(new) * text.count(old) > limits.VALUE_CHARS:
        return derived("subst", text)
    return text.replace(old, new) if old else text + new


def _patsubst(pattern: str, replacement: str, text: str) -> str:
    stems = ((word, stem_of(pattern.strip(), word)) for word in text.split())
    return " ".join(
        word if stem is None else replacement.strip().replace("%", stem, 1) for word, stem in stems
    )


def _filter(patterns: str, text: str, keep: bool = True) -> str:
    def fits(word: str) -> bool:
        return any(stem_of(pattern, word) is not None for pattern in patterns.split())

    return " ".join(word for word in text.split() if fits(word) is keep)


def _wordlist(first: str, last: str, text: str) -> str:
    return " ".join(text.split()[max(int(first), 1) - 1 : int(last)])


def _each(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(filter(None, map(change, text.split())))


# By name: the number of arguments, and the function.
_FUNCTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "subst": (3, _subst),
    "patsubst": (3, _patsubst),
    "strip": (1, _each(str)),
    "findstring": (2, lambda wanted, text: wanted if wanted in text else ""),
    "filter": (2, _filter),
    "filter-out": (2, lambda patterns, text: _filter(patterns, text, keep=False)),
    "sort": (1, lambda text: " ".join(sorted(set(text.split())))),
    "word": (2, lambda number, text: _wordlist(number, number, text)),
    "wordlist": (3, _wordlist),
    "words": (1, lambda text: str(len(text.split()))),
    "firstword": (1, lambda text: "".join(text.split()[:1])),
    "lastword": (1, lambda text: "".join(text.split()[-1:])),
    "dir": (1, _each(lambda word: word[: word.rfind("/") + 1] or "./")),
    "notdir": (1, _each(posixpath.basename)),
    "suffix": (1, _each(lambda word: posixpath.splitext(word)[1])),
    "basename": (1, _each(lambda word: posixpath.splitext(word)[0])),
    "addprefix": (2, lambda prefix, text: _patsubst("%", f"{prefix}%", text)),
    "addsuffix": (2, lambda suffix, text: _patsubst("%", f"%{suffix}", text)),
    **dict.fromkeys(("info", "warning", "error"), (1, lambda text: "")),
}
# These still give the right words where an argument has a hole in it.
_KEEP_HOLES = frozenset({"strip", "addprefix", "addsuffix", "info", "warning", "error"})
