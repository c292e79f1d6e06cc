"""Reads a list of GPUs, which may have holes: where it comes from, and what it names."""

import re

from labelcheck.formats.actions.expressions.values import FALLS_BACK
from labelcheck.knowledge.tools import visible_variables
from labelcheck.unknowns import is_known, origins, tag

GRANTED = tag("granted")  # by the queue or an allocator script
UNREAD = tag("unread")  # printed by a program that is not among the project's files
DEFAULTS_TO_ALL = tag("defaults_to_all")  # like FALLS_BACK, on a variable of any kind
NO_GPUS = ("", "none", "void", "-1", "NoDevFiles")

_FIXED = re.compile(r"[0-9]{1,3}|(GPU|MIG)-[0-9a-fA-F-]+")


def fixed_indices(value: str) -> tuple[str, ...]:
    """Return the GPUs that a literal list names, by index or by UUID."""
    items = tuple(item.strip() for item in value.strip("\"', ").split(","))
    return items if is_known(value) and all(map(_FIXED.fullmatch, items)) else ()


def sources(value: str) -> list[str]:
    """Return the variables and programs that a value comes from."""
    return [name for name in origins(value) if not name.startswith("__")]


def is_runner_list(value: str) -> bool:
    """Return whether a value comes from a list of GPUs in the runner's own environment."""
    return GRANTED not in value and not visible_variables().isdisjoint(sources(value))


def mentions_grant(value: str) -> bool:
    """Return whether a value comes from the queue, an allocator or the runner's own list."""
    return GRANTED in value or is_runner_list(value)


def is_choice(value: str) -> bool:
    """Return whether the job itself may have chosen the GPUs in a list."""
    return bool(fixed_indices(value)) or not (is_known(value) or mentions_grant(value))


def falls_back(value: str) -> bool:
    """Return whether a list becomes `all` when its variable is unset.

    A value that is merely computed from `${SUITE:-all}` has other sources too, and does not count.
    """
    return FALLS_BACK in value or (DEFAULTS_TO_ALL in value and len(sources(value)) == 1)
