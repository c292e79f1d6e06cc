"""Decides which Python is worth following, and whether the rest may compute on a GPU."""

import posixpath
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from labelcheck import limits
from labelcheck.analysis.facts import Answer, Run
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.python.modules import find_module, imported_names
from labelcheck.analysis.python.outline import Outline
from labelcheck.analysis.python.process import Python, PythonHost
from labelcheck.analysis.scripts import Script
from labelcheck.ci.gpus.allocation.recognition import is_monitor
from labelcheck.ci.gpus.programs import is_inert
from labelcheck.ci.gpus.signs import has_sign
from labelcheck.errors import InputError
from labelcheck.knowledge.tools import names, pattern
from labelcheck.limits import Budget
from labelcheck.source import Source, Span
from labelcheck.unknowns import unknown


def find_helpers(
    text: str, roots: Sequence[str], read: Callable[[str], Source | None]
) -> dict[str, Source]:
    """Return the modules to follow, by path: those beside the script, and any that may get GPUs."""
    helpers: dict[str, Source] = {}
    waiting = [(text, roots[0])]
    while waiting:
        text, folder = waiting.pop()
        found = (find_module(n.strip("."), [folder, *roots], read) for n in imported_names(text))
        for path, source in filter(None, found):
            is_beside = posixpath.dirname(path) == roots[0] and not path.endswith("__init__.py")
            is_small = is_beside and len(source.text) <= limits.HELPER_CHARS
            if path not in helpers and (is_small or _may_allocate(source.text)):
                helpers[path] = source
                waiting.append((source.text, posixpath.dirname(path)))
    return helpers


@lru_cache(maxsize=64)
def outline_of(texts: tuple[str, ...]) -> Outline:
    return Outline(texts, _is_relevant)


def _is_relevant(text: str) -> bool:
    keys = ("starting", "relevant", "hints", "allocating")
    return any(has_sign("python", key, text) for key in keys)


@lru_cache(maxsize=1024)
def may_affect_gpus(text: str) -> bool:
    """Return whether a module may get GPUs, or start something that gets or uses them."""
    may_launch = (has_sign("python", key, text) for key in ("starting", "launching"))
    return _may_allocate(text) or all(may_launch)


@lru_cache(maxsize=1024)
def _may_allocate(text: str) -> bool:
    has_hint = len(text) <= limits.SHORT_SCRIPT_CHARS and has_sign("python", "hints", text)
    return has_hint or has_sign("python", "allocating", text)


class LibraryWatcher(PythonHost):
    """A host that supplies the helper modules, and knows which imported packages may compute."""

    def __init__(self, helpers: Mapping[str, Source]) -> None:
        self.helpers = helpers
        self.libraries: set[str] = set()

    def read(self, path: str) -> Source | None:
        return self.helpers.get(path)

    def imported(self, dotted: str, python: Python) -> None:
        if not _is_plain(dotted):
            self.libraries.add(dotted.partition(".")[0])

    def may_compute(self, function: str) -> bool:
        is_foreign = function.partition(".")[0] in self.libraries
        is_work = is_foreign and not pattern("python", "chores").match(function.rpartition(".")[2])
        return is_work or function in names("python", "loaders")


def _is_plain(dotted: str) -> bool:
    package = dotted.partition(".")[0]
    is_known = package in sys.stdlib_module_names or package in names("python", "plain")
    return is_known and package not in names("python", "loaders")


@lru_cache(maxsize=256)
def is_self_contained(text: str) -> bool:
    """Return whether a module imports nothing that may compute, and starts no program."""
    is_plain = all(map(_is_plain, imported_names(text)))
    return is_plain and not has_sign("python", "starting", text)


class _Computes(Exception):
    pass


class _ComputeProbe(LibraryWatcher):
    """Stops the program at the first call that may compute."""

    def called(self, run: Run, python: Python) -> None:
        if self.may_compute(run.program):
            raise _Computes

    def started(self, words: Sequence[str], env: Mapping[str, str], python: Python) -> Answer:
        words = words[2].split() if tuple(words[:2]) == ("sh", "-c") else words
        program, *arguments = words[2:] if tuple(words[1:2]) == ("-m",) else words or [""]
        program = program.rpartition("/")[2]
        if not (is_inert(program, arguments) or is_monitor(program)):
            raise _Computes
        return Answer(unknown("output"))


@lru_cache(maxsize=256)
def computes(text: str, roots: tuple[str, ...], helpers: tuple[tuple[str, Source], ...]) -> bool:
    """Return whether a program may compute. One too long to follow is assumed to."""
    budget = Budget(limits.GLANCE_STEPS, "a glance")
    interpreter = PythonInterpreter(
        _ComputeProbe(dict(helpers)), roots, [unknown("ARGUMENTS")] * 2, budget
    )
    try:
        interpreter.run(Script(text, lambda start, end: Span(""), f"{roots[0]}/main.py"))
    except (_Computes, InputError):
        return True
    return False
