"""Finds the kills that reach other jobs' work."""

from labelcheck.analysis.facts import Kill
from labelcheck.ci.gpus.allocation.load import ONE_GPU, PROCESSES
from labelcheck.ci.gpus.device_lists import sources
from labelcheck.ci.gpus.trace import Event
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import COMPUTED, taint

EVERY_CONTAINER = taint("every_container")


def host_wide_kill(kill: Kill, is_in_container: bool) -> Event | None:
    """Return an event if a kill reaches other jobs. A filtered list may be the job's own."""
    target = kill.target
    is_filtered = any(
        mark in test.data and (COMPUTED in test.data or test.sense == "matches")
        for guard in kill.context.guards
        if guard.loops
        for test in guard.tests
        for mark in (PROCESSES, EVERY_CONTAINER)
    )
    if is_filtered or not names("kills", "narrowing").isdisjoint(sources(target)):
        return None
    if EVERY_CONTAINER in target:
        return Event("kills-containers", kill.place, "every container")
    if is_in_container or (PROCESSES in target and ONE_GPU in target):
        return None  # it reaches only the processes of that container, or of that GPU
    if PROCESSES in target:
        return Event("kills-processes", kill.place, "every process that uses a GPU")
    name = " ".join(word for word in target.split() if not word.startswith("-"))
    if kill.is_by_name and pattern("kills", "everyones").fullmatch(name):
        return Event("kills-processes", kill.place, f"every `{name}` process")
    return None
