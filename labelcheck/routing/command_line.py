"""Reads a `celery` command as Celery does."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from labelcheck.analysis.shell.options import AllBut, Options, read_options
from labelcheck.data import load_data
from labelcheck.routing.model import AppSource, WorkerCommand, unmarked
from labelcheck.source import Span
from labelcheck.unknowns import is_known, unknown

_TABLE = load_data("celery")


class CeleryCall(NamedTuple):
    """The words after `celery`. Before Celery 5, its own options could follow the subcommand."""

    options: Options

    @property
    def subcommand(self) -> str:
        return unmarked("".join(self.options.positional[:1]))

    @property
    def runs_beat(self) -> bool:
        return self.subcommand == "beat" or self.options.has("-B", "--beat")

    def worker(self, span: Span, variables: Mapping[str, str]) -> WorkerCommand:
        """Return the worker that it starts. A flag outranks its variable, and the last one wins."""

        def option(name: str) -> str:
            *flags, variable = _TABLE["options"][name]
            given = self.options.last(*flags)
            return variables.get(variable, "") if given is None else given

        config = option("config") or variables.get("CELERY_CONFIG_MODULE", "")
        if option("loader") or "CELERY_LOADER" in variables:
            config = unknown("loader")
        app = option("app") or variables.get("CELERY_APP", "")
        flags = unmarked("".join(flag for flag, _ in self.options.flags))
        return WorkerCommand(
            span,
            AppSource(app, config=config, variables=tuple(sorted(variables.items()))),
            queues=option("queues"),
            excluded=option("excluded"),
            includes=option("includes"),
            pool=option("pool"),
            start_method=option("start_method"),
            has_unknown_words=len(self.options.operands) > 1 or not is_known(flags),
        )


def celery_call(words: Sequence[str]) -> CeleryCall | None:
    """Return the call of Celery among a command's words, whatever program wraps it."""
    table = _TABLE["command"]
    programs = [word.rpartition("/")[2] for word in words]
    if not words or re.fullmatch(table["mentioning"], programs[0]):
        return None
    for at, program in enumerate(programs):
        rest = words[at + 1 :]
        if program in table["aliases"] and (at == 0 or words[at - 1] == "-m"):
            rest = ("-A", table["aliases"][program], "worker", *rest)
        elif program != "celery":
            continue
        call = CeleryCall(read_options(rest, AllBut(table["bare"].split()), start=0))
        if at == 0 or words[at - 1] == "-m" or call.subcommand in ("worker", "beat", "multi"):
            return call
    return None
