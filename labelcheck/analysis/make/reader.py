"""Reads a Makefile, with those that it includes, into variables and rules."""

import posixpath
import re
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.make.model import Makefile, RecipeLine, TargetRule
from labelcheck.analysis.make.variables import (
    Definition,
    Variable,
    Variables,
    is_filled,
    outside_references,
    parse_assignment,
    split_arguments,
    stem_of,
)
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.conditions import any_of
from labelcheck.unknowns import is_known

_LINE = re.compile(r"(?>(?:\\\r?\n|[^\n])+)")
_CONTINUATION = re.compile(r"\\\r?\n\s*+")
_COMMENT = re.compile(r"(?<!\\)#.*")
_DEFINE = re.compile(r"(?:(?:export|override)\s+)?define\s+([^\s:?+=]+)\s*+([:?+]*=)?")
_QUOTED_PAIR = re.compile(r"""(["'])([^"']*)\1\s+(["'])([^"']*)\3""")
_WORD_CHARS = f"{string.ascii_letters}{string.digits}_-"
_CONDITIONALS = ("ifeq", "ifneq", "ifdef", "ifndef")
_INCLUDES = ("include", "-include", "sinclude")


class _Line(NamedTuple):
    """A line with its continuations. Whether it belongs to a recipe depends on earlier lines."""

    written: str
    start: int
    end: int
    text: str  # without comments and continuations
    define: re.Match[str] | None


class _Branch(NamedTuple):
    """One side of a conditional. None means undecided."""

    is_taken: bool | None
    earlier_taken: bool | None  # whether an earlier side was taken
    condition: str


class Reader:
    """Reads lines into a `Makefile`, skipping any that make would refuse. Raises LimitReached."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.makefile = Makefile(variables)
        self._branches: list[_Branch] = []
        self._recipe: list[RecipeLine] | None = None  # the last rule's, while it is open
        self._depth = 0

    def include(self, name: str) -> bool:
        """Read a Makefile unless it has been read already; return whether the file exists."""
        path = posixpath.normpath(posixpath.join(self.variables.folder, name))
        source = self.variables.host.read(path) if is_known(path) else None
        if source is None:
            return False
        if path not in self.makefile.paths:
            self.makefile.paths.append(path)
            self.variables.assign(Definition("MAKEFILE_LIST", "+=", name))
            self._read(Script.of_file(source, "make"))
        return True

    def _read(self, script: Script) -> None:
        if self._depth >= limits.CALL_DEPTH:
            return
        self._depth += 1
        lines = iter(_lines(script.text))
        for line in lines:
            self.variables.budget.spend(1 + len(self._branches) // 20)
            if line.written[0] == "\t" and self._recipe is not None:
                self._add_to_recipe(line.written[1:], script, line)
            elif define := line.define:
                self._assign(Definition(define[1], define[2] or "=", "\n".join(_body(lines))))
            elif line.text:
                self._statement(script, line)
        self._depth -= 1

    @property
    def _is_live(self) -> bool | None:
        """Whether the enclosing conditionals select this line; None if that is undecided."""
        if not self._branches:
            return True
        taken = {branch.is_taken for branch in self._branches}
        return False if False in taken else None if None in taken else True

    def _statement(self, script: Script, line: _Line) -> None:
        text = line.text
        keyword, rest = _keyword(text)
        if keyword in (*_CONDITIONALS, "else", "endif"):
            self._conditional(keyword, rest)
            return
        if self._is_live is False:
            return
        self._recipe = None
        self.variables.on_eval = lambda made: self._read(script.nested(made, line.start, line.end))
        if assignment := parse_assignment(text):
            self._assign(assignment)
        elif keyword in _INCLUDES and not rest.startswith(":"):
            for word in self.variables.expand(rest).split():
                for name in self._matching(word):
                    if not self.include(name) and keyword == "include":
                        self.makefile.unread.append(name)
        elif keyword == "export" and not rest.startswith(":"):
            self.variables.exported |= set(self.variables.expand(rest).split())
            self.makefile.exports_all |= not rest
        elif (colon := next(outside_references(text, ":"), None)) is not None:
            self._rule(text[:colon], text[colon:].lstrip(":"), script, line)
        else:
            self.variables.expand(text)  # for the `$(eval …)` that it may hold

    def _matching(self, word: str) -> list[str]:
        return self.variables.expand(f"$(wildcard {word})").split() if "*" in word else [word]

    def _assign(self, assignment: Definition) -> None:
        if self._is_live is False:
            return
        name = self.variables.expand(assignment.name)
        # A variable's first assignment under `ifndef NAME` is equivalent to `?=`.
        undecided = [b.condition for b in self._branches if b.is_taken is None]
        is_certain = not undecided or (
            self.variables.find(name) is None
            and all(name in re.findall(r"\w+", condition) for condition in undecided)
        )
        self.variables.assign(assignment._replace(name=name, is_certain=is_certain))

    def _conditional(self, keyword: str, rest: str) -> None:
        if keyword in _CONDITIONALS:
            self._branches.append(_Branch(self._holds(keyword, rest), False, rest))
        elif self._branches:
            last = self._branches.pop()
            if keyword == "else":
                earlier = any_of((last.is_taken, last.earlier_taken))
                holds = self._holds(*_keyword(rest)) if rest else True
                is_taken = False if earlier else holds if earlier is False else holds and None
                self._branches.append(_Branch(is_taken, earlier, rest or last.condition))

    def _holds(self, keyword: str, text: str) -> bool | None:
        """Evaluate a conditional; return None if it cannot be decided."""
        expand = self.variables.expand
        if self._is_live is False:
            return False
        if keyword in ("ifdef", "ifndef"):
            is_set = is_filled(self.variables.value(expand(text)))
            return None if is_set is None else is_set == (keyword == "ifdef")
        quoted = _QUOTED_PAIR.fullmatch(text)
        pair = (quoted[2], quoted[4]) if quoted else split_arguments(text[1:-1], 2)
        sides = [expand(side).strip() for side in pair]
        if len(sides) != 2 or not is_known("".join(sides)):
            return None
        return (sides[0] == sides[1]) == (keyword == "ifeq")

    def _rule(self, head: str, tail: str, script: Script, line: _Line) -> None:
        targets = self.variables.expand(head.removesuffix("&")).split()
        self.variables.budget.spend(len(targets))
        if assignment := parse_assignment(tail.strip()):
            assignment = assignment._replace(is_certain=bool(self._is_live))
            for target in targets:
                self.makefile.target_variables.setdefault(target, []).append(assignment)
            return
        end = next(outside_references(tail, ";"), len(tail))
        pattern, _, needed = self.variables.expand(tail[:end]).rpartition(":")
        prerequisites = tuple(word for word in needed.split() if word != "|")
        self._recipe = []
        for target in targets:
            stem = stem_of(pattern.strip(), target) if pattern else None
            rule = TargetRule(prerequisites, self._recipe, stem)
            self.makefile.rules.setdefault(target, []).append(rule)
            is_goal = "%" not in target and (not target.startswith(".") or "/" in target)
            if is_goal and self.variables.find(".DEFAULT_GOAL") is None:
                self.variables.values[".DEFAULT_GOAL"] = Variable(target)
        if end < len(tail):
            self._add_to_recipe(tail[end + 1 :], script, line)

    def _add_to_recipe(self, text: str, script: Script, line: _Line) -> None:
        if self._recipe is not None and self._is_live is not False:
            self._recipe.append(RecipeLine(text, script, line.start, line.end, bool(self._is_live)))


# A Makefile is read again for each setting of the variables that it consults.
@lru_cache(maxsize=1024)
def _lines(script: str) -> list[_Line]:
    lines = []
    for line in _LINE.finditer(script):
        text = _COMMENT.sub("", _CONTINUATION.sub(" ", line[0])).strip().replace("\\#", "#")
        lines.append(_Line(line[0], *line.span(), text, _DEFINE.match(line[0].strip())))
    return lines


def _keyword(text: str) -> tuple[str, str]:
    """Split a line into its first word and the rest."""
    rest = text.lstrip(_WORD_CHARS)
    return text.removesuffix(rest), rest.lstrip()


def _body(lines: Iterator[_Line]) -> Iterator[str]:
    """Yield the lines of a `define`, up to its matching `endef`."""
    depth = 1
    for line in lines:
        depth += bool(line.define) - (_keyword(line.text)[0] == "endef")
        if depth == 0:
            return
        yield line.written
