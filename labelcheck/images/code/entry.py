"""Follows an image's entry point, through its scripts, to the Python that it starts."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from labelcheck.analysis.python.modules import find_module
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.installers.invocation import installs_packages
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.source import Source
from labelcheck.unknowns import is_known, unknown

_PYTHON = re.compile(r"python[\d.]*")
_APPLICATION = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_].*")  # as in `uvicorn app.main:app`


class StartedProgram(NamedTuple):
    path: str  # in the image
    source: Source
    arguments: tuple[str, ...]
    roots: tuple[str, ...]  # where its imports are sought


class EntryHost(ShellHost):
    """Collects the scripts, Python programs and GPU installs that an entry point runs."""

    def __init__(self, tree: Tree, contents: ImageContents) -> None:
        self.tree = tree
        self.image = contents
        self.programs: dict[str, StartedProgram] = {}
        self.scripts: list[Source] = []
        self.gpu_installs: list[Note] = []
        self.faults: list[InputError] = []  # of modules that ship, and cannot be read

    def read(self, path: str) -> Source | None:
        name = self.image.project_file(path) if is_known(path) else None
        try:
            return self.tree.read(name) if name else None
        except InputError as error:
            if path.endswith(".py"):  # Anything else may be a binary.
                self.faults.append(error)
            return None

    def follow(self, script: Script, command: Command, shell: Shell) -> bool:
        self.scripts += filter(None, [self.read(script.name)])
        return False

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        if installs_packages(command) and mentions_gpus(" ".join(command.words)):
            self.gpu_installs.append(Note(command.span, "GPU packages are installed as it starts"))
            return Outcome()
        folders = (shell.value("PYTHONPATH") or "").split(":")
        roots = (
            command.cwd,
            *(command.path(each) for each in folders if each),
            command.path("src"),
        )
        for at, path in self._candidates(command, roots):
            if path.endswith(".py") and (source := self.read(path)):
                arguments = (*command.words[at:], unknown("ARGUMENTS"))
                own = (posixpath.dirname(path), *roots)
                self.programs.setdefault(path, StartedProgram(path, source, arguments, own))
                return Outcome()
        if "/" not in command.words[0]:
            for folder in (*(shell.value("PATH") or "").split(":"), "/usr/local/bin", "/usr/bin"):
                if self.read(path := posixpath.join(folder or "/", command.program)):
                    return shell.run_command(command._replace(words=(path, *command.args)))
        return None

    def _candidates(self, command: Command, roots: tuple[str, ...]) -> Iterator[tuple[int, str]]:
        """Yield the files that a command may start, each with the index of its word."""
        program = command.program
        is_starter = program in load_data("code")["starters"].split() or not is_known(program)
        if not (is_starter or _PYTHON.fullmatch(program) or program.endswith((".py", ".sh"))):
            return
        for at, word in enumerate(command.words):
            served = _APPLICATION.fullmatch(word)
            if served or command.words[at - 1] == "-m":
                name = served[1] if served else word
                found = (find_module(each, roots, self.read) for each in (f"{name}.__main__", name))
                yield from ((at, each[0]) for each in found if each)
            elif word.endswith(".py"):
                yield at, command.path(word)


def follow_entry(tree: Tree, contents: ImageContents) -> EntryHost:
    """Return what the entry point starts, as far as its scripts can be followed."""
    host, entry = EntryHost(tree, contents), contents.entry_point
    if entry:
        script = Script(shlex.join(entry.words), lambda start, end: entry.span)
        with suppress(InputError):
            ShellInterpreter(host, contents.env, entry.workdir or "/").run(script)
    return host
