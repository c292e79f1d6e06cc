"""Lists of GPUs as strings with holes: where one comes from, and what it names."""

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
    """The GPUs that a list names outright, by index or by UUID."""
    items = tuple(item.strip() for item in value.strip("\"', ").split(","))
    return items if is_known(value) and all(map(_FIXED.fullmatch, items)) else ()


def sources(value: str) -> list[str]:
    """The variables and programs that a value comes from."""
    return [name for name in origins(value) if not name.startswith("__")]


def is_runners(value: str) -> bool:
    """Whether it comes from a visible list in the runner's own environment."""
    return GRANTED not in value and not visible_variables().isdisjoint(sources(value))


def is_handed(value: str) -> bool:
    """Whether it comes from a grant of any kind."""
    return GRANTED in value or is_runners(value)


def is_choice(value: str) -> bool:
    """Whether the job itself may have chosen these GPUs."""
    return bool(fixed_indices(value)) or not (is_known(value) or is_handed(value))


def falls_back(value: str) -> bool:
    """What is only computed from `${SUITE:-all}` has more sources than that variable."""
    return FALLS_BACK in value or (DEFAULTS_TO_ALL in value and len(sources(value)) == 1)
