"""Reads a Makefile once for each setting of the variables and files that reading it consults.

A project's jobs may run `make` hundreds of times, and most calls differ only in their goal.
"""

import copy
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from labelcheck.analysis.make.model import Makefile
from labelcheck.analysis.make.reader import Reader
from labelcheck.analysis.make.variables import Variable, Variables
from labelcheck.analysis.shell.process import ShellHost
from labelcheck.limits import Budget
from labelcheck.source import Source

_KEPT = 8  # readings of one Makefile


class _RecordingHost(ShellHost):
    """Passes a reader's questions on to its host, and keeps the answers in order."""

    def __init__(self, host: ShellHost) -> None:
        self.host, self.inherits_environment = host, host.inherits_environment
        self.answers: dict[tuple[str, str], object] = {}  # by method and argument

    def read(self, path: str) -> Source | None:
        self.answers["read", path] = source = self.host.read(path)
        return source

    def glob(self, pattern: str) -> list[str] | None:
        self.answers["glob", pattern] = paths = self.host.glob(pattern)
        return paths


class _Reading(NamedTuple):
    makefile: Makefile
    consulted: Mapping[str, Variable | None]
    answers: Mapping[tuple[str, str], object]

    def holds_for(self, variables: Variables) -> bool:
        """Return whether a new reading would be the same, by asking the host the same again."""
        host, inherited = variables.host, variables.inherited
        return all(inherited.get(name) == old for name, old in self.consulted.items()) and all(
            getattr(host, method)(subject) == old for (method, subject), old in self.answers.items()
        )


@lru_cache(maxsize=128)
def _readings(folder: str, files: tuple[str, ...], inherits_environment: bool) -> deque[_Reading]:
    return deque(maxlen=_KEPT)


def read_once(variables: Variables, files: tuple[str, ...]) -> Makefile | None:
    """Read files into fresh `variables`; return None if one is missing. Raises LimitReached."""
    readings = _readings(variables.folder, files, variables.host.inherits_environment)
    reading = next((each for each in readings if each.holds_for(variables)), None)
    if reading is None:
        host, budget = variables.host, variables.budget
        recording = _RecordingHost(host)
        own = Variables(
            recording, variables.folder, Budget(budget.limit, budget.subject), variables.inherited
        )
        reader = Reader(own)
        if not all(map(reader.include, files)):
            return None
        own.host = ShellHost()  # so that the cache keeps no project alive
        reading = _Reading(reader.makefile, own.consulted, recording.answers)
        readings.appendleft(reading)
    makefile = copy.copy(reading.makefile)
    variables.budget.spend(makefile.variables.budget.spent)
    variables.values = makefile.variables.values.copy()
    variables.exported |= makefile.variables.exported
    makefile.variables = variables
    return makefile
