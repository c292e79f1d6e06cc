"""A parsed Makefile, and the commands that making a goal would run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.make.variables import Definition, Variables, parse_assignment, stem_of
from labelcheck.analysis.scripts import Script

_COMMAND = re.compile(r"(?>\\\n|[^\n])++")


class RecipeLine(NamedTuple):
    """An unexpanded line of a recipe, between two offsets of `file`."""

    text: str
    file: Script
    start: int
    end: int
    is_certain: bool  # False under a conditional that cannot be decided


class TargetRule(NamedTuple):
    prerequisites: tuple[str, ...]
    recipe: Sequence[RecipeLine]
    stem: str | None = None  # what `%` stands for, once a pattern has matched


class ShellRun(NamedTuple):
    """One shell that make would start."""

    target: str
    script: Script
    variables: Variables
    is_certain: bool


class Makefile:
    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.paths: list[str] = []  # the absolute paths of this file and of its includes
        self.unread: list[str] = []  # the includes that the host does not have
        self.rules: dict[str, list[TargetRule]] = {}  # by target, or by pattern
        self.target_variables: dict[str, list[Definition]] = {}  # by target or pattern
        self.exports_all = False

    @property
    def targets(self) -> list[str]:
        """The targets that can be named as a goal."""
        names = {**self.rules, **self.target_variables}
        return [name for name in names if "%" not in name and not re.fullmatch(r"\.[A-Z_]+", name)]

    def has_rule(self, target: str) -> bool:
        return bool(self._rules_for(target))

    def runs(self, goals: Sequence[str]) -> Iterator[ShellRun]:
        """Yield the shells for `goals`, or for the default goal, in order. Raises LimitReached."""
        made: set[str] = set()
        for goal in goals or self.variables.value(".DEFAULT_GOAL").split():
            yield from self._make(goal, self.variables, made, depth=0)

    def environment(self, run: ShellRun) -> Mapping[str, str]:
        """Return the variables that make exports to a shell."""
        variables = run.variables
        exports_all = self.exports_all or ".EXPORT_ALL_VARIABLES" in self.rules
        defined = variables.values.keys() | variables.inherited.keys()
        names = defined if exports_all else variables.exported & defined
        return {name: variables.value(name) for name in sorted(names) if name.isidentifier()}

    def _make(
        self, target: str, outer: Variables, made: set[str], depth: int
    ) -> Iterator[ShellRun]:
        if target in made or depth > limits.CALL_DEPTH:
            return
        made.add(target)
        outer.budget.spend(1 + (len(self.rules) + len(self.target_variables)) // 50)
        rules = self._rules_for(target)
        if not rules:
            return
        # The rule with the recipe gives the first prerequisite.
        rules.sort(key=lambda rule: not rule.recipe)
        needed = [
            name if rule.stem is None else name.replace("%", rule.stem, 1)
            for rule in rules
            for name in rule.prerequisites
        ]
        automatic = {"@": target, "<": "".join(needed[:1]), "^": " ".join(needed)}
        automatic |= {"*": rules[0].stem or "", "@D": target.rpartition("/")[0] or "."}
        variables = outer.scope(automatic | {"@F": target.rpartition("/")[2]})
        for pattern, assignments in self.target_variables.items():
            if stem_of(pattern, target) is not None:
                for assignment in assignments:
                    variables.assign(assignment)
        for name in needed:
            yield from self._make(name, variables, made, depth + 1)
        for rule in rules:
            yield from self._shells(target, rule.recipe, variables)

    def _rules_for(self, target: str) -> list[TargetRule]:
        """Return a target's rules, adding the best pattern rule if none of them has a recipe."""
        rules = list(self.rules.get(target, ()))
        if any(rule.recipe for rule in rules):
            return rules
        fitting = [
            rule._replace(stem=stem)
            for pattern, candidates in self.rules.items()
            if "%" in pattern and (stem := stem_of(pattern, target))
            for rule in candidates
            if rule.recipe
        ]
        return [*rules, min(fitting, key=lambda rule: len(rule.stem or ""))] if fitting else rules

    def _shells(
        self, target: str, recipe: Sequence[RecipeLine], variables: Variables
    ) -> Iterator[ShellRun]:
        variables.on_eval = lambda text: _assign_in_recipe(text, variables)
        commands = [
            (command.lstrip(" \t@+-"), line)
            for line in recipe
            for command in _COMMAND.findall(variables.expand(line.text).replace("\r", ""))
        ]
        variables.budget.spend(len(commands))
        if ".ONESHELL" in self.rules and commands:
            is_certain = all(line.is_certain for line in recipe)
            whole = recipe[0]._replace(end=recipe[-1].end, is_certain=is_certain)
            commands = [("\n".join(text for text, _ in commands), whole)]
        for text, line in commands:
            script = line.file.nested(text, line.start, line.end)
            yield ShellRun(target, script, variables, line.is_certain)


def _assign_in_recipe(text: str, variables: Variables) -> None:
    """Apply `$(eval NAME := value)`, with which a recipe sets a variable for its later lines."""
    if assignment := parse_assignment(text.strip()):
        variables.assign(assignment)
