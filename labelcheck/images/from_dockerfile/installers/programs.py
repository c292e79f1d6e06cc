"""The registry of the programs that are followed in a RUN line."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from typing import NamedTuple, TypeVar

from labelcheck.analysis.shell.commands import Command
from labelcheck.images.from_dockerfile import installers
from labelcheck.images.from_dockerfile.installers.invocation import Invocation

Follower = TypeVar("Follower", bound=Callable[[Invocation], None])
_VERSIONED = re.compile(r"(pip|python|pypy|cmake)[\d.]*")


class KnownProgram(NamedTuple):
    follow: Callable[[Invocation], None]
    is_installer: bool
    is_exact: Callable[[Command], bool]  # whether `follow` sees all that a command can install


_registered: dict[str, KnownProgram] = {}


def follows(
    names: str, is_installer: bool = False, is_exact: Callable[[Command], bool] = lambda _: True
) -> Callable[[Follower], Follower]:
    """Register a function as the one that follows the programs in `names`, split at spaces."""

    def register(follow: Follower) -> Follower:
        for name in names.split():
            _registered[name] = KnownProgram(follow, is_installer, is_exact)
        return follow

    return register


@cache
def known_programs() -> dict[str, KnownProgram]:
    """Return every program that a module of this package registers, by name."""
    for module in walk_packages(installers.__path__, f"{installers.__name__}."):
        import_module(module.name)
    return _registered


def plain_name(program: str) -> str:
    """Return a program's name without its version, such as `pip` for `pip3.12`."""
    match = _VERSIONED.fullmatch(program)
    return match[1].replace("pypy", "python") if match else program


def installs_packages(command: Command) -> bool:
    """Return whether a command is a package manager's `install`, `sync` or `add`."""
    if plain_name(command.program) == "python" and command.args[:1] == ("-m",) and command.args[1:]:
        command = command.after(2)
    program = known_programs().get(plain_name(command.program))
    verb = next((word for word in command.args if word[:1] != "-" and word != "pip"), "")
    return bool(program and program.is_installer) and verb in ("install", "sync", "add")
