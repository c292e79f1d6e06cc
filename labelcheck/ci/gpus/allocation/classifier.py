"""Decides from a step's facts whether it locks, polls, picks or pins GPUs, or kills others' work.

No other module decides this. Facts from shell and from Python look the same here.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from labelcheck.analysis.facts import (
    Chain,
    Fact,
    Jump,
    Kill,
    Lock,
    Loop,
    Query,
    Sleep,
    Test,
    WatchedRun,
    WatchedValue,
)
from labelcheck.ci.gpus.allocation.recognition import (
    EVERY_CONTAINER,
    FREE,
    LOCKED,
    ONE_GPU,
    PROCESSES,
    REPORT,
    TAKEN,
    USED,
    has_load,
    is_heading,
    load_named_by,
)
from labelcheck.ci.gpus.trace import Claim, Event, joined
from labelcheck.ci.gpus.visibility import fixed_indices, is_choice, mentions_grant, sources
from labelcheck.findings import Note
from labelcheck.knowledge.tools import is_gpu_lock, names, pattern
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import COMPUTED, elided, is_known, spelt_out

State = Literal["free", "busy"]
_EITHER: frozenset[State] = frozenset({"free", "busy"})
Meaning = Callable[[Test], frozenset[State]]


def classify(facts: Sequence[Fact]) -> list[Claim]:
    """Return a step's claims. A lock or a poll is one claim, including the choice that ends it."""
    for find in (_locks, _polls, _picks):
        if claims := list(find(facts)):
            return [min(claims, key=lambda claim: bool(claim.assumption))]
    return list({claim.chain: claim for claim in _pins(facts)}.values())


def _locks(facts: Sequence[Fact]) -> Iterator[Claim]:
    """Yield each lock that is named for GPUs, or under which GPUs are chosen or used."""
    awaited = _waiting_loops(facts, _lock_shown_by)
    probed: set[str] = set()
    held: dict[str, Lock] = {}
    latest: Lock | None = None
    for fact in facts:
        if isinstance(fact, Lock):
            if fact.action == "release":
                held.pop(fact.path, None)
            elif _is_taken(fact, probed, awaited):
                held[fact.path] = latest = fact
                if is_gpu_lock(name := spelt_out(fact.path)):
                    is_certain = pattern("locks", "certain").search(name)
                    path = elided(fact.path)
                    assumption = (
                        None if is_certain else Assumption(Assumed.LOCK_ON_ANY_DEVICE, path)
                    )
                    yield Claim("lock", fact.place, assumption=assumption)
            if fact.action == "probe" and fact.context.loops:
                probed.add(fact.path)
        elif isinstance(fact, WatchedValue) and _is_chosen_by(fact, _is_about_lock):
            yield Claim("lock", (latest or fact).place)
        elif held and (isinstance(fact, WatchedRun) or _chooses(fact)):
            yield Claim("lock", next(reversed(held.values())).place)


def _is_taken(lock: Lock, probed: set[str], awaited: set[Loop]) -> bool:
    """Return whether a lock is taken. A plain file counts only if it is exclusive or awaited."""
    if lock.action == "probe":
        return not awaited.isdisjoint(lock.context.loops) and is_gpu_lock(spelt_out(lock.path))
    is_exclusive = lock.action == "create" and lock.context.is_tested
    return lock.action == "hold" or is_exclusive or lock.path in probed


def _is_about_lock(test: Test) -> bool:
    return LOCKED in test.data or TAKEN in test.data


def _chooses(fact: Fact) -> bool:
    return isinstance(fact, WatchedValue) and is_choice(fact.value)


def _polls(facts: Sequence[Fact]) -> Iterator[Claim]:
    """Yield a loop that waits for free GPUs, unless it waits for processes that the job killed."""
    waiting = _waiting_loops(facts, _load_shown_by)
    query: Query | None = None
    for fact in facts:
        if isinstance(fact, Kill) and waiting.isdisjoint(fact.context.loops):
            if _may_free_gpus(fact):
                return
        elif isinstance(fact, Query):
            query = fact
        if query and not waiting.isdisjoint(fact.context.loops):
            yield Claim("poll", query.place, monitors=_monitors(facts))
            return


def _waiting_loops(facts: Sequence[Fact], meaning: Meaning) -> set[Loop]:
    """Return the loops that sleep until something is free, or because it is busy."""
    sleeps = [fact for fact in facts if isinstance(fact, Sleep)]
    ended = {
        loop
        for jump in facts
        if isinstance(jump, Jump) and not jump.fails
        for loop in _loops_that_test(jump, meaning, "free")
        if loop in jump.leaves
    }
    return {
        loop
        for sleep in sleeps
        for loop in (
            *ended.intersection(sleep.context.loops),
            *_loops_that_test(sleep, meaning, "busy"),
        )
    }


def _loops_that_test(fact: Fact, meaning: Meaning, state: State) -> Iterable[Loop]:
    """Return the loops that test for `state` in every round before they reach `fact`."""
    return {
        loop
        for guard in fact.context.guards
        if guard.loops and any(state in meaning(test) for test in guard.tests)
        for loop in guard.loops
        if loop in fact.context.loops
    }


def _may_free_gpus(kill: Kill) -> bool:
    target = spelt_out(kill.target)
    if PROCESSES in kill.target:
        return True
    if pattern("kills", "bystanders").search(target):
        return False
    is_named = kill.is_by_name and is_known(kill.target)
    return not is_named or bool(pattern("kills", "gpu_users").search(target))


def _picks(facts: Sequence[Fact]) -> Iterator[Claim]:
    """Yield each list of GPUs that is computed from their load, or set after a test of it."""
    query: Chain = ()
    for fact in facts:
        if isinstance(fact, Query):
            query = fact.place
        elif isinstance(fact, WatchedValue) and _is_chosen_by(fact, _is_about_load):
            *lead, last = fact.place
            result = Note(last.span, f"sets {fact.name} from the answer")
            asked = query if query[:1] == fact.place[:1] else query[-1:]
            chain = joined(*lead, *asked, result) if lead else joined(result, *asked)
            yield Claim("pick", chain, monitors=_monitors(facts))


def _monitors(facts: Sequence[Fact]) -> frozenset[str]:
    return frozenset(fact.program for fact in facts if isinstance(fact, Query))


def _is_about_load(test: Test) -> bool:
    return has_load(test.data) and (not test.against or bool(_load_shown_by(test)))


def _is_chosen_by(setting: WatchedValue, is_about: Callable[[Test], bool]) -> bool:
    if is_about(Test(setting.value)):
        return True
    is_fixed = bool(fixed_indices(setting.value))
    return is_choice(setting.value) and any(
        (is_fixed or guard.loops) and any(map(is_about, guard.tests))
        for guard in setting.context.guards
    )


def _pins(facts: Sequence[Fact]) -> Iterator[Claim]:
    """Yield fixed indices, unless they are only the default for a list that is given."""
    settings = [fact for fact in facts if isinstance(fact, WatchedValue)]
    open_places = {each.place for each in settings if not is_known(each.value)}
    for setting in settings:
        tests = (test for guard in setting.context.guards for test in guard.tests)
        is_default = setting.place in open_places or any(
            mentions_grant(test.data) for test in tests
        )
        if (indices := fixed_indices(setting.value)) and not is_default:
            detail = f"{setting.name}={setting.value}"
            yield Claim("pin", setting.place, detail, len(indices), indices)


def _load_shown_by(test: Test) -> frozenset[State]:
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


def _lock_shown_by(test: Test) -> frozenset[State]:
    """Return the states that a lock file may be in where a test holds."""
    if TAKEN not in test.data:
        return frozenset()
    if COMPUTED in test.data:
        return _EITHER
    return frozenset({"busy" if test.sense == "present" else "free"})


def host_wide_kill(kill: Kill, is_in_container: bool) -> Event | None:
    """Return an event if a kill reaches other jobs. A kill of a filtered list does not count."""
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
