"""Tells a kill that reaches other jobs' work from one that keeps to the job's own."""

from collections.abc import Sequence

from labelcheck.analysis.facts import Fact, Kill
from labelcheck.ci.gpus.allocation.load import ONE_GPU, PROCESSES
from labelcheck.ci.gpus.device_lists import sources
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import COMPUTED, taint

EVERY_CONTAINER = taint("every_container")


def note_kills(host: StepHost, facts: Sequence[Fact]) -> None:
    for kill in facts:
        if isinstance(kill, Kill) and (victims := _victims(kill, bool(host.state.container))):
            is_container = EVERY_CONTAINER in kill.target
            host.note(
                "kills-containers" if is_container else "kills-processes", kill.place, victims
            )


def _victims(kill: Kill, is_in_container: bool) -> str:
    """A list that a filter has narrowed, or a condition has sifted, may be the job's own."""
    target = kill.target
    is_sifted = any(
        mark in test.data and (COMPUTED in test.data or test.sense == "matches")
        for guard in kill.context.guards
        if guard.loops
        for test in guard.tests
        for mark in (PROCESSES, EVERY_CONTAINER)
    )
    if is_sifted or not names("kills", "narrowing").isdisjoint(sources(target)):
        return ""
    if EVERY_CONTAINER in target:
        return "every container"
    if is_in_container:
        return ""  # it sees its own processes alone
    if PROCESSES in target:
        return "" if ONE_GPU in target else "every process that uses a GPU"
    name = " ".join(word for word in target.split() if not word.startswith("-"))
    is_everyones = kill.is_by_name and pattern("kills", "everyones").fullmatch(name)
    return f"every `{name}` process" if is_everyones else ""
