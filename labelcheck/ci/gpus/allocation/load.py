"""Taints that say how busy a GPU is, and what a condition on them means."""

from typing import Literal

from labelcheck.analysis.facts import Test
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import COMPUTED, tag, taint

FREE, USED, PROCESSES = taint("free"), taint("used"), taint("processes")
REPORT = taint("report")  # a monitor's whole table, from which a filter may take the load
ONE_GPU = tag("one_gpu")  # the query was about some of the GPUs only
LOCKED = taint("locked")  # whether a lock was got
TAKEN = taint("taken")  # whether a lock file is there

State = Literal["free", "busy"]
_EITHER: frozenset[State] = frozenset({"free", "busy"})


def load_named_by(text: str) -> str:
    """Return the taints for the figures that a query or a filter asks for."""
    kinds = {"free": FREE, "used": USED, "processes": PROCESSES}
    return "".join(mark for kind, mark in kinds.items() if pattern("monitors", kind).search(text))


def has_load(text: str) -> bool:
    return FREE in text or USED in text or PROCESSES in text


def is_heading(sought: str) -> bool:
    return sought.strip(" *").lower() in names("monitors", "headings")


def load_shown_by(test: Test) -> frozenset[State]:
    """Return the states that the GPUs may be in where a test holds; none if it is unrelated."""
    data, sense = test.data, test.sense
    if not has_load(data):
        is_search = REPORT in data and sense == "matches" and not is_heading(test.against)
        return _EITHER if is_search and load_named_by(test.against) else frozenset()
    if COMPUTED in data or (PROCESSES in data and sense == "matches"):
        return _EITHER
    if sense == "matches":
        return _EITHER if test.against.isdecimal() else frozenset()
    if sense in ("present", "absent") and PROCESSES not in data:
        return frozenset()  # an empty figure only means that the query failed
    if FREE in data and (USED in data or PROCESSES in data):
        return _EITHER
    is_more = sense in ("high", "present")
    return frozenset({"free" if is_more == (FREE in data) else "busy"})


def lock_shown_by(test: Test) -> frozenset[State]:
    """Return the states that a lock file may be in where a test holds."""
    if TAKEN not in test.data:
        return frozenset()
    if COMPUTED in test.data:
        return _EITHER
    return frozenset({"busy" if test.sense == "present" else "free"})
