"""Reads the programs that run another command, such as `sudo` and `uv run`.

They are described in `data/wrappers.toml`.
"""

import re
from collections.abc import Container, Sequence
from functools import cache
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import AllBut, Options, read_options
from labelcheck.data import load_data
from labelcheck.unknowns import derived

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


class Wrapper(NamedTuple):
    """A call of a wrapper, up to the command that the wrapper runs."""

    program: str
    options: Options  # its own flags and operands
    start: int  # the index of the command's first word; past the end if there is no command
    variables: dict[str, str]  # that it sets for the command
    entry: dict[str, Any]  # in the table

    @property
    def is_remote(self) -> bool:
        """Whether the command may run on another machine."""
        return "remote" in self.entry

    def values(self, key: str) -> list[str]:
        """Return the values of the flags that the table lists under `key`."""
        return self.options.all(*self.entry.get(key, "").split())

    def inner(self, command: Command) -> Command | None:
        """Return the command that this wrapper runs, given the whole `command`."""
        inner = command.after(self.start)
        if not inner.words or self.values("lookup"):
            return None
        if self.values("module"):
            inner = _started_by(("python", "-m"), inner)
        elif inner.args and inner.words[0] in self.entry.get("shell", "").split():
            inner = _started_by(("sh", "-c"), inner.after(1))
        for folder in self.values("directory"):
            inner = inner._replace(cwd=command.path(folder))
        return inner._replace(env={**command.env, **self.variables})

    def with_input(self, inner: Command, items: Sequence[str] | None = None) -> list[Command]:
        """Return `inner` as it runs once the items of its standard input are added to it."""
        if "input" not in self.entry:
            return [inner]
        if items is None:
            items = [derived(self.program, inner.stdin or "")]
        return inner.applied_to(items, "".join(self.values("input")[-1:]))


@cache
def wrapper_table() -> dict[str, dict[str, Any]]:
    """Return the table's entry for each program."""
    entries = load_data("wrappers").items()
    return {program: entry for programs, entry in entries for program in programs.split()}


def unwrap(words: Sequence[str]) -> Wrapper | None:
    """Return the wrapper that a command's words begin with, if there is one."""
    program = words[0].rpartition("/")[2] if words else ""
    entry = wrapper_table().get(program)
    if entry is None:
        return None
    valued = AllBut(entry["bare"].split()) if "bare" in entry else entry.get("valued", "").split()
    options = read_options(words, valued, stop_at_operand=True)
    if "subcommand" in entry:
        if options.positional[:1] != [entry["subcommand"]]:
            return None
        options = _read_on(options, valued)
    paired = entry.get("paired", "").split()
    for _ in range(limits.LOOP_ROUNDS):
        if not (options.operands and words[options.operands[0] - 2] in paired):
            break
        options = _read_on(options, valued)
    own = options.operands[: entry.get("operands", 0)]
    first = start = len(words) - len(options.operands) + len(own)
    while start < len(words) and _ASSIGNMENT.match(words[start]):
        start += 1
    settings = (*options.all(*entry.get("export", "").split()), *words[first:start])
    variables = dict(each.split("=", 1) for each in settings if "=" in each)
    return Wrapper(program, options._replace(operands=own), start, variables, entry)


def _read_on(options: Options, valued: Container[str]) -> Options:
    """Skip the first operand, and read the flags that follow it."""
    later = read_options(options.words, valued, options.operands[0] + 1, stop_at_operand=True)
    return later._replace(flags=options.flags + later.flags)


def _started_by(words: tuple[str, ...], command: Command) -> Command:
    extents = command.extents[:1] * len(words) + command.extents
    return command._replace(words=words + command.words, extents=extents)
