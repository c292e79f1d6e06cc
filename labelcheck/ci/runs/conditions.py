"""Compares expressions that the files do not settle: the `if`s of jobs, and the names of groups."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple

from labelcheck import limits
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.evaluation import STATUS, Contexts, holds, values_of
from labelcheck.formats.actions.expressions.syntax import (
    Expression,
    find_expressions,
    parse_expression,
)
from labelcheck.formats.actions.expressions.values import as_text, is_settled, truth
from labelcheck.limits import Budget
from labelcheck.unknowns import show


class Formula(NamedTuple):
    """A condition over unknown values. `is` compares a subject with a literal."""

    operator: Literal["all", "any", "not", "is"]
    operands: "tuple[Formula, ...]" = ()
    subject: str = ""
    literal: str = ""  # empty for any value that counts as false

    def is_true(self, values: Mapping[str, str | None]) -> bool:
        if self.operator == "is":
            return values[self.subject] == self.literal
        truths = (operand.is_true(values) for operand in self.operands)
        return all(truths) if self.operator == "all" else any(truths) == (self.operator == "any")

    def comparisons(self) -> "Iterator[Formula]":
        if self.operator == "is":
            yield self
        for operand in self.operands:
            yield from operand.comparisons()


Conditions = frozenset[Formula]  # all must be true
_TRUE, _FALSE = Formula("all"), Formula("any")


def is_computed(value: Any) -> bool:
    """Return whether part of a value is unknown, and has no named origin."""
    return "…" in show(as_text(value))


def identity(node: Node, contexts: Contexts) -> str:
    """Return a text that two scalars share only if they have the same value in any run."""
    pieces, done = [], 0
    for start, end in find_expressions(node.text):
        text = node.text[start + 3 : end - 2]
        expression = parse_expression(text)
        pieces += [node.text[done:start], _identity(expression, contexts) if expression else text]
        done = end
    return "".join(pieces) + node.text[done:]


def _identity(expression: Expression, contexts: Contexts) -> str:
    value, *others = values_of(expression, contexts)
    if isinstance(value, list | dict) and not others:
        return json.dumps(value, default=as_text)
    if expression.operands is None or not (others or is_computed(value)):
        return as_text(value)
    operands = ", ".join(_identity(operand, contexts) for operand in expression.operands)
    return f"{expression.name}({operands})"


def condition_of(job: Node, contexts: Contexts) -> Conditions:
    """Return what must be true for a job's `if` to hold, in a run where nothing fails."""
    node = job.get("if")
    settled = holds(node, contexts, "success")
    if node is None or settled is not None:
        return frozenset(() if settled else (_FALSE,))
    text = node.text.strip()
    expression = parse_expression(text.removeprefix("${{").removesuffix("}}"))
    if expression is None:
        return frozenset({Formula("is", subject=identity(node, contexts), literal="true")})
    return frozenset({_formula(expression, {**contexts, STATUS: "success"})})


def _formula(expression: Expression, contexts: Contexts) -> Formula:
    truths = set(map(truth, values_of(expression, contexts)))
    if truths in ({True}, {False}):
        return _TRUE if True in truths else _FALSE
    name, operands = expression.name, expression.operands or ()
    if name in ("&&", "||", "!"):
        parts = tuple(_formula(operand, contexts) for operand in operands)
        return Formula("all" if name == "&&" else "any" if name == "||" else "not", parts)
    if name == "!=":
        return Formula("not", (_formula(expression._replace(name="=="), contexts),))
    if name == "==":
        for subject, other in (operands, operands[::-1]):
            value, *others = values_of(other, contexts)
            if is_settled(value) and not others:
                literal = as_text(value).lower() if truth(value) else ""
                return Formula("is", subject=_identity(subject, contexts), literal=literal)
    return Formula("not", (Formula("is", subject=_identity(expression, contexts)),))


def hold_together(jobs: Iterable[Conditions], budget: Budget) -> bool | None:
    """Return whether some jobs run in the same run: True if one of them implies all the others.

    None means that they may, if unrelated values allow it. False also covers too many cases.
    """
    distinct = set(jobs)
    formulas = frozenset[Formula]().union(*distinct)
    comparisons = [each for formula in formulas for each in formula.comparisons()]
    literals: dict[str, set[str | None]] = defaultdict(lambda: {None})  # None is any other value
    for comparison in comparisons:
        literals[comparison.subject].add(comparison.literal)
    cases = prod(map(len, literals.values()))
    if cases > limits.CONDITION_CASES:
        return formulas in distinct and _FALSE not in formulas
    budget.spend(1 + cases * len(comparisons) // 10)
    is_possible, implying = False, set(distinct)
    for case in product(*literals.values()):
        values = dict(zip(literals, case, strict=True))
        true = {formula for formula in formulas if formula.is_true(values)}
        if true == formulas:
            is_possible = True
        else:
            implying = {each for each in implying if not each <= true}
    return is_possible and (True if implying else None)
