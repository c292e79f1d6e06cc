"""Recognises the programs and library calls that are queries, locks, sleeps and kills.

Shell and Python both arrive here as a `Run`, and `data/gpu_tools.toml` holds the names of each.
"""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from labelcheck.analysis.facts import (
    Answer,
    Chain,
    Fact,
    Kill,
    Lock,
    Query,
    Run,
    Sleep,
    WatchedValue,
    presence,
)
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.trace import PINS
from labelcheck.data import load_data
from labelcheck.knowledge.tools import is_harmless_lock, names, pattern, visible_variables
from labelcheck.unknowns import (
    COMPUTED,
    as_pattern,
    computed,
    derived,
    is_known,
    spelt_out,
    tag,
    taint,
    taints,
    unknown,
    without_taints,
)

# Taints that say how busy a GPU is.
FREE, USED, PROCESSES = taint("free"), taint("used"), taint("processes")
REPORT = taint("report")  # a monitor's whole table, from which a filter may take the load
EVERY_CONTAINER = taint("every_container")  # a list of all the host's containers
ONE_GPU = tag("one_gpu")  # the query was about some of the GPUs only
LOCKED = taint("locked")  # whether a lock was acquired
TAKEN = taint("taken")  # whether a lock file is there
Where = Callable[[str], Chain]  # returns the chain to a run, ending in the given message


def load_named_by(text: str) -> str:
    """Return the taints for the figures that a query or a filter asks for."""
    kinds = {"free": FREE, "used": USED, "processes": PROCESSES}
    return "".join(mark for kind, mark in kinds.items() if pattern("monitors", kind).search(text))


def has_load(text: str) -> bool:
    return FREE in text or USED in text or PROCESSES in text


def is_heading(sought: str) -> bool:
    return sought.strip(" *").lower() in names("monitors", "headings")


class Recognised(NamedTuple):
    facts: tuple[Fact, ...] = ()
    answer: Answer | None = None


def recognise(run: Run, place: Where) -> Recognised | None:
    """Return the facts of a run; None if it has no bearing on how GPUs are allocated."""
    for recogniser in _recognisers(run.program):
        if found := recogniser(run, place):
            return found
    return None


def is_recognised(program: str) -> bool:
    return bool(_recognisers(program))


@lru_cache(maxsize=4096)
def is_monitor(program: str) -> bool:
    return _monitor in _recognisers(program)


def holds_lock(program: str) -> bool:
    return any(kind["action"] == "hold" for kind in _lock_kinds(program))


def _monitor(run: Run, place: Where) -> Recognised:
    words = " ".join((run.program, *run.arguments))
    marks = load_named_by(words)
    if not marks and any(map(pattern("monitors", "other").search, run.arguments)):
        return Recognised(answer=Answer(unknown(run.program)))
    output = unknown(run.program) + (marks or REPORT)
    if any(map(pattern("monitors", "narrowing").fullmatch, run.arguments)):
        output += ONE_GPU
    return _query(run, place, Answer(output))


def _library_query(marks: str, run: Run, place: Where) -> Recognised:
    return _query(run, place, Answer(unknown(run.program) + marks))


def _device_users(run: Run, place: Where) -> Recognised | None:
    """Recognise `fuser` or `lsof` on a GPU's device, which succeed if it is in use."""
    devices = [word for word in run.arguments if pattern("monitors", "devices").match(word)]
    if not devices:
        return None
    is_every = any(word.endswith(("*", "/kfd", "ctl")) for word in devices)
    output = unknown(run.program) + (PROCESSES if is_every else PROCESSES + ONE_GPU)
    if run.program == "fuser" and any(word[:1] == "-" and "k" in word for word in run.arguments):
        return Recognised((Kill(place("kills them"), run.context, output),))
    return _query(run, place, Answer(output, presence(output)))


def _query(run: Run, place: Where, answer: Answer) -> Recognised:
    query = Query(place("asks how busy the GPUs are"), run.context, run.program)
    return Recognised((query,), answer)


def _sleep(run: Run, place: Where) -> Recognised:
    return Recognised((Sleep((), run.context),))


def _kill(run: Run, place: Where) -> Recognised | None:
    """Recognise a kill, except with signal 0, which only asks whether a process is alive."""
    if "0" in [word.lstrip("-") for word in run.arguments[:2]]:
        return None
    is_by_name = bool(pattern("kills", "by_name").fullmatch(run.program))
    target = " ".join(run.arguments)
    return Recognised((Kill(place("kills them"), run.context, target, is_by_name),))


def _counter(run: Run, place: Where) -> Recognised | None:
    """Remove the taints from a count of GPUs, which no longer says how busy they are."""
    inputs = " ".join((*run.arguments, run.stdin))
    is_range = run.program == "range" or (run.program == "seq" and "0" in run.arguments[:-1])
    is_count = run.program == "wc" and has_load(inputs)
    if is_range or (is_count and not (COMPUTED in inputs or PROCESSES in inputs)):
        return Recognised(answer=Answer(derived(run.program, without_taints(inputs))))
    return None


def _filter(run: Run, place: Where) -> Recognised | None:
    inputs = " ".join((*run.arguments, run.stdin))
    if not taints(inputs):
        return None
    sought = [word for word in run.arguments if word[:1] != "-" and REPORT not in word]
    output = derived(run.program, inputs)
    if run.program.endswith("grep") and all(map(is_heading, sought)):
        return Recognised(answer=Answer(output))
    if REPORT in inputs and not has_load(inputs):
        output += load_named_by(" ".join(sought))
    if any(map(pattern("monitors", "comparing").search, (run.program, *sought))):
        output += computed(output)
    return Recognised(answer=Answer(output, presence(computed(output))))


def _lock(run: Run, place: Where) -> Recognised | None:
    action, paths = _lock_action(run.program, run.arguments)
    if not paths:
        return None
    chain = () if action == "release" else place("locks a GPU")
    facts = tuple(Lock(chain, run.context, action, path) for path in paths)
    mark = {"hold": LOCKED, "create": LOCKED, "probe": TAKEN}.get(action)
    return Recognised(facts, Answer(None, presence(unknown("lock") + mark)) if mark else None)


@lru_cache(maxsize=4096)
def _lock_action(program: str, arguments: tuple[str, ...]) -> tuple[str, list[str]]:
    """Return what a run does to files that may be locks, and their paths."""
    words = " ".join(map(spelt_out, arguments))
    kinds = (kind for kind in _lock_kinds(program) if re.search(kind.get("arguments", ""), words))
    action = next((kind["action"] for kind in kinds), None)
    if action is None:
        return "", []
    operands = [word for word in arguments if word[:1] != "-" and not word.isdecimal()]
    if action == "hold":
        paths = [word for word in operands if "/" in word][:1] or operands[:1]
    else:
        paths = operands if action == "release" else list(filter(_is_marker, operands))
    return action, [posixpath.normpath(p) for p in paths if not is_harmless_lock(spelt_out(p))]


def _is_marker(path: str) -> bool:
    """Return whether a path is named like a lock, and lies where other jobs can see it."""
    is_relative = is_known(path[:1]) and not path.startswith(("/", "~"))
    is_private = is_relative or path.startswith(f"{WORKSPACE}/")
    return not is_private and bool(pattern("locks", "markers").search(spelt_out(path)))


def _setter(run: Run, place: Where) -> Recognised | None:
    """Recognise a call such as `os.putenv(NAME, value)` that sets a list of GPUs."""
    for name, value in zip(run.arguments, run.arguments[1:], strict=False):
        if name in visible_variables():
            return Recognised((WatchedValue(place(PINS), run.context, name, value),))
    return None


def _device_call(run: Run, place: Where) -> Recognised | None:
    """Recognise a choice by load, as in `set_device(best)` or `.to(f"cuda:{best}")`."""
    value = "".join(run.arguments[-1:])
    is_index = "set_device" in run.program.lower().replace("setdevice", "set_device")
    if has_load(value) and (is_index or "cuda:*" in as_pattern(value)):
        setting = WatchedValue(place(PINS), run.context, "its device", value)
        return Recognised((setting,))
    return None


_RECOGNISERS: dict[str, Callable[[Run, Where], Recognised | None]] = {
    "monitor": _monitor,
    "load_call": partial(_library_query, FREE + USED),
    "process_call": partial(_library_query, PROCESSES),
    "device_users": _device_users,
    "sleep": _sleep,
    "kill": _kill,
    "counter": _counter,
    "filter": _filter,
    "setter": _setter,
    "device_call": _device_call,
}


@lru_cache(maxsize=4096)
def _recognisers(program: str) -> tuple[Callable[[Run, Where], Recognised | None], ...]:
    fitting = [
        each for key, each in _RECOGNISERS.items() if pattern("runs", key).fullmatch(program)
    ]
    return (*fitting, _lock) if _lock_kinds(program) else tuple(fitting)


@lru_cache(maxsize=4096)
def _lock_kinds(program: str) -> list[dict[str, str]]:
    kinds = load_data("gpu_tools")["locks"]["kinds"]
    return [kind for kind in kinds if re.fullmatch(kind["program"], program)]
