"""Expands a job's matrix as GitHub does, in MatrixBuilder.cs of actions/runner."""

from itertools import product
from math import prod
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, clipped
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.evaluation import Contexts, resolve
from labelcheck.formats.actions.expressions.values import (
    PartlyKnown,
    as_text,
    comparable,
    flattened,
    is_settled,
    property_of,
)
from labelcheck.unknowns import derived, is_known, show, unknown

# Combinations times exclusions. No matrix that ends within the limit of legs needs more.
_MAX_COMPARISONS = 500_000
_NAME_CHARS = 200  # of the values in a leg's name


class Combination(NamedTuple):
    context: Any  # `matrix`, in expressions
    named: Any  # the values in its check's name: not those that `include` adds to another leg
    may_have_siblings: bool = False  # an `include` that an earlier job generates may add legs


def expand(node: Node | None, contexts: Contexts) -> list[Combination]:
    """Return a combination for each leg.

    A matrix that an earlier job generates is one unknown leg.
    """
    if node is None:
        return [Combination({}, {})]
    matrix = resolve(node, contexts)
    if not isinstance(matrix, dict):
        return [_generated(matrix)]
    axes = {
        name: values if isinstance(values, list) else [values]
        for name, values in matrix.items()
        if name not in ("include", "exclude")
    }
    includes, excludes = _entries(matrix.get("include")), _entries(matrix.get("exclude"))
    if prod(map(len, axes.values())) * (len(excludes) + len(axes)) > _MAX_COMPARISONS:
        raise _too_many(node)
    combinations = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    legs = [leg for leg in combinations if axes and not any(_fits(leg, each) for each in excludes)]
    if len(legs) > limits.MATRIX_LEGS or len(legs) * len(includes) > _MAX_COMPARISONS:
        raise _too_many(node)
    named = [dict(leg) for leg in legs]
    added = _include(legs, includes, axes)
    legs, named = legs + added, named + added
    if len(legs) > limits.MATRIX_LEGS:
        raise _too_many(node)
    if not is_settled(matrix.get("include")):
        return [
            Combination(PartlyKnown("matrix", leg), values, may_have_siblings=True)
            for leg, values in zip(legs, named, strict=True)
        ] or [_generated(matrix["include"])]
    return list(map(Combination, legs, named)) or [
        Combination(PartlyKnown("matrix"), PartlyKnown("matrix"))
    ]


def _generated(origin: Any) -> Combination:
    value = derived("matrix", as_text(origin))
    return Combination(value, value)


def _too_many(node: Node) -> InputError:
    return InputError(node.span, f"the matrix has more than the limit of {limits.MATRIX_LEGS} legs")


def leg_name(job: str, matrix: Any) -> str:
    """Return a leg's name with its known values, such as `test (8, unit)`."""
    values = flattened(matrix.known if isinstance(matrix, PartlyKnown) else matrix)
    shown = clipped(", ".join(filter(is_known, values)), _NAME_CHARS)
    return f"{job} ({show(shown)})" if shown else job


def _entries(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _include(
    legs: list[dict[str, Any]], includes: list[dict[str, Any]], axes: dict[str, Any]
) -> list[dict[str, Any]]:
    """Extend `legs` with the `include` entries, and return the entries that may fit no leg.

    Keys are compared without regard to case. A new leg has the matrix's own keys first.
    """
    added, axis_names = [], set(map(str.lower, axes))
    spellings: dict[str, str] = {}
    for entry in includes:
        shared = {name: value for name, value in entry.items() if name.lower() in axis_names}
        extra = {
            spellings.setdefault(name.lower(), name): value
            for name, value in entry.items()
            if name not in shared
        }
        fits = [_fits(leg, shared) for leg in legs]
        for leg, fit in zip(legs, fits, strict=True):
            if fit:
                leg.update(extra)
            elif fit is None:
                leg.update({name: unknown(f"matrix.{name}") for name in extra})
        if not any(fits):
            added.append(shared | extra)
    return added


def _fits(value: Any, wanted: Any) -> bool | None:
    """Return whether each scalar in a filter is `==` to the value at its place; None if unknown."""
    if isinstance(wanted, list | dict):
        places = wanted.items() if isinstance(wanted, dict) else enumerate(wanted)
        fits = {_fits(property_of(value, key), each) for key, each in places}
        return False if False in fits else None if None in fits else True
    if not (is_settled(value) and is_settled(wanted)):
        return None
    left, right = comparable(value, wanted)
    return bool(left == right)
