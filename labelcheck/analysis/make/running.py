"""Follows a `make` command: each line of the recipes runs in the shell that called it."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

from labelcheck import limits
from labelcheck.analysis.make.model import Makefile
from labelcheck.analysis.make.reuse import read_once
from labelcheck.analysis.make.variables import Variable, Variables
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.limits import Budget
from labelcheck.unknowns import is_known

PROGRAMS = ("make", "gmake")
DEFAULT_NAMES = ("GNUmakefile", "makefile", "Makefile")
_FILE_FLAGS = ("-f", "--file", "--makefile")
_FOLDER_FLAGS = ("-C", "--directory")
_VALUED = frozenset({*_FILE_FLAGS, *_FOLDER_FLAGS, "-I", "--include-dir", "-o", "-W"})
_RUNS_NOTHING = ("-n", "--dry-run", "--just-print", "-q", "--question", "-v", "--version", "--help")
# Holds the command line's variables, between tabs, so that a nested make obeys them too.
_HANDED_DOWN = "MAKEOVERRIDES"


def read_makefile(
    host: ShellHost,
    folder: str,
    files: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    overrides: Mapping[str, str] | None = None,
) -> Makefile | None:
    """Read an absolute folder's Makefile; return None if there is none. Raises LimitReached."""
    given = {name: Variable(text) for name, text in (environment or {}).items()}
    pinned = {name: Variable(text, is_pinned=True) for name, text in (overrides or {}).items()}
    own = {"CURDIR": Variable(folder), "PWD": Variable(folder), "MAKE": Variable("make")}
    budget = Budget(limits.MAKE_STEPS, "one Makefile")
    variables = Variables(host, folder, budget, given | own | pinned)
    variables.exported = frozenset({*given, *pinned})
    if files:
        return read_once(variables, tuple(files))
    found = (read_once(variables, (name,)) for name in DEFAULT_NAMES)
    return next(filter(None, found), None)


def follow_make(
    command: Command, shell: Shell, is_wanted: Callable[[str], bool] = lambda text: True
) -> bool:
    """Follow the recipe lines that `is_wanted` accepts. Raises LimitReached.

    Return False if more may run, because a Makefile, an include or a goal was not found.
    """
    options = read_options(command.words, _VALUED)
    if options.has(*_RUNS_NOTHING):
        return True
    environment = shell.environment(command)
    inherited = [word for word in environment.get(_HANDED_DOWN, "").split("\t") if "=" in word]
    words = [*inherited, *options.positional]
    pairs = [word.partition("=") for word in words if "=" in word]
    overrides = {name.rstrip(":"): text for name, _, text in pairs}
    # A number is the value of `-j` or `-l`, which may also stand alone.
    goals = [word for word in words if "=" not in word and not word.isdecimal()]
    if options.has("-j", "--jobs"):
        goals = list(filter(is_known, goals))
    folder = command.path(posixpath.join(".", *options.all(*_FOLDER_FLAGS)))
    environment["MAKECMDGOALS"] = " ".join(goals)
    makefile = read_makefile(shell.host, folder, options.all(*_FILE_FLAGS), environment, overrides)
    if makefile is None:
        return False
    handed_down = {_HANDED_DOWN: "\t".join(f"{name}={text}" for name, text in overrides.items())}
    for run in makefile.runs(goals):
        if is_wanted(run.script.text):
            caller = command._replace(env={**makefile.environment(run), **handed_down}, cwd=folder)
            with nullcontext() if run.is_certain else shell.perhaps():
                shell.spawn(run.script._replace(name=f"make {run.target}"), caller)
    shell.budget.spend(makefile.variables.budget.spent // 20)
    return not makefile.unread and all(is_known(g) and makefile.has_rule(g) for g in goals)
