"""The programs that an image starts, with the project's modules that they import."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.python.modules import check_syntax, find_module, imported_names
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
from labelcheck.limits import LimitReached
from labelcheck.source import Source
from labelcheck.unknowns import is_known, unknown

_SCRIPT = re.compile(r"\.(py|sh)$|/(run|start|entrypoint)$")
_PYTHON = re.compile(r"python[\d.]*")
_APPLICATION = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_].*")  # as in `uvicorn app.main:app`


class StartedProgram(NamedTuple):
    path: str  # in the image
    source: Source
    arguments: tuple[str, ...]
    roots: tuple[str, ...]  # where its imports are sought


class EntryHost(ShellHost):
    """Follows an entry point, and collects its scripts, Python programs and GPU installs."""

    def __init__(self, tree: Tree, contents: ImageContents) -> None:
        self.tree = tree
        self.image = contents
        self.programs: dict[str, StartedProgram] = {}
        self.scripts: list[Source] = []
        self.gpu_installs: list[Note] = []
        self.has_absent_program = False  # it starts a script that the project does not hold
        self.faults: list[InputError] = []  # of modules that ship, and cannot be read
        if entry := contents.entry_point:
            script = Script(shlex.join(entry.words), lambda start, end: entry.span)
            with suppress(InputError):  # What was found before the fault still counts.
                ShellInterpreter(self, contents.env, entry.workdir or "/").run(script)

    def read(self, path: str) -> Source | None:
        return self.source_at(path, self.faults)

    def source_at(self, path: str, faults: list[InputError]) -> Source | None:
        """Return the text at a path in the image. A module that cannot be read adds to `faults`."""
        name = self.image.project_file(path) if is_known(path) else None
        try:
            return self.tree.read(name) if name else None
        except InputError as error:
            if path.endswith(".py"):  # Anything else may be a binary.
                faults.append(error)
            return None

    def missing(self, command: Command, path: str) -> None:
        self.has_absent_program |= path.endswith(".sh") and not self.image.has_path(path)

    def follow(self, script: Script, command: Command, shell: Shell) -> bool:
        self.scripts += filter(None, [self.read(script.name)])
        return False

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        if installs_packages(command) and mentions_gpus(" ".join(command.words)):
            self.gpu_installs.append(Note(command.span, "GPU packages are installed as it starts"))
            return Outcome()
        folders = (shell.value("PYTHONPATH") or "").split(":")
        roots = (command.cwd, *(command.path(each) for each in (*folders, "src") if each))
        for at, path in self._candidates(command, roots):
            if path.endswith(".py") and (source := self.read(path)):
                arguments = (*command.words[at:], unknown("ARGUMENTS"))
                own = (posixpath.dirname(path), *roots)
                self.programs.setdefault(path, StartedProgram(path, source, arguments, own))
                return Outcome()
            self.has_absent_program |= not self.image.has_path(path)
        if "/" not in command.words[0]:
            for folder in (*(shell.value("PATH") or "").split(":"), "/usr/local/bin", "/usr/bin"):
                if self.read(path := posixpath.join(folder or "/", command.program)):
                    return shell.run_command(command._replace(words=(path, *command.args)))
        return None

    def _candidates(self, command: Command, roots: tuple[str, ...]) -> Iterator[tuple[int, str]]:
        """Yield the files that a command may start, each with the index of its word."""
        program = command.program
        is_starter = program in load_data("code")["starters"] or not is_known(program)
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


class ShippedCode:
    """The project's code in an image. It has no modules unless all of them can be read."""

    def __init__(self, entry: EntryHost) -> None:
        self.entry = entry
        self.faults: list[Note] = []
        self.modules: dict[str, Source] = {}  # by their paths in the image
        self.imports: set[str] = set()  # the top-level names from outside the project
        self._holders: dict[tuple[str, tuple[str, ...]], Sequence[str]] = {}
        try:
            self.modules, self.imports = self._follow_imports()
        except InputError as error:
            self.faults.append(error.note)

    def all_faults(self) -> tuple[Note, ...]:
        """Return what could not be read, with any started program that does not parse.

        Other modules are parsed only on demand. Call this last, when most trees are at hand.
        """
        faults = self.faults
        if self.modules:
            try:
                for program in self.entry.programs.values():
                    check_syntax(Script.of_file(program.source, program.path))
            except InputError as error:
                faults = [error.note, *faults]
        return tuple(dict.fromkeys(faults))

    def _holding(self, package: str, roots: tuple[str, ...]) -> Sequence[str]:
        """Return the roots that have a package's folder. For most imported names, none has."""
        if (key := (package, roots)) not in self._holders:
            above = self._holding(package.rpartition(".")[0], roots) if package else roots
            folder, has_path = package.replace(".", "/"), self.entry.image.has_path
            self._holders[key] = [root for root in above if has_path(f"{root}/{folder}")]
        return self._holders[key]

    def _follow_imports(self) -> tuple[dict[str, Source], set[str]]:
        programs = self.entry.programs.values()
        found = {program.path: program.source for program in programs}
        waiting = [(program.path, program.roots) for program in programs]
        imports, size, faults = set(), 0, list(self.entry.faults)
        read = partial(self.entry.source_at, faults=faults)
        sought: set[tuple[str, Sequence[str]]] = set()
        for path, roots in waiting:
            size += len(found[path].text)
            _check_limits(found[path], len(found), size)
            for name in imported_names(found[path].text):
                # A relative name means another module in each file.
                if (key := (name, path if name[0] == "." else roots)) in sought:
                    continue
                sought.add(key)
                dotted = name.lstrip(".")
                level = len(name) - len(dotted)
                above = (posixpath.normpath(path + "/.." * level),) if level else roots
                searched = self._holding(dotted.rpartition(".")[0], above)
                module = find_module(dotted, searched, read)
                if module and module[0] not in found:
                    found[module[0]] = module[1]
                    waiting.append((module[0], roots))
                elif not module and "." not in name:
                    imports.add(name)
        if faults:
            raise faults[0]
        return found, imports

    def mentions(self, pattern: str) -> bool:
        """Return whether a module, or a script that starts one, matches a pattern."""
        sources = (*self.modules.values(), *self.entry.scripts)
        return any(has_match(source.text, pattern) for source in sources)

    @cached_property
    def possible_sources(self) -> list[Source]:
        """The files that the entry point reaches or, if those are unknown, all shipped scripts."""
        if self.modules:
            return [*self.modules.values(), *self.entry.scripts]
        try:
            paths = list(filter(_SCRIPT.search, self.entry.image.project_paths()))
        except InputError:
            paths = []
        if len(paths) > limits.SHIPPED_MODULES:
            return self.entry.scripts
        sources = (self.entry.source_at(path, faults=[]) for path in paths)
        return [*filter(None, sources), *self.entry.scripts]

    def may_mention(self, pattern: str) -> bool:
        """Return whether any of the `possible_sources` matches. Use it only to drop a finding."""
        return any(has_match(source.text, pattern) for source in self.possible_sources)


def _check_limits(latest: Source, modules: int, size: int) -> None:
    for count, limit, unit in (
        (modules, limits.SHIPPED_MODULES, "modules"),
        (size, limits.SHIPPED_CHARS, "characters in all"),
        (len(latest.text), limits.PYTHON_CHARS, "characters"),
    ):
        if count > limit:
            raise LimitReached(latest.span(0), f"past the limit of {limit:,} {unit}")


@lru_cache(maxsize=4 * limits.SHIPPED_MODULES)
def has_match(text: str, pattern: str) -> bool:
    """Return whether a text matches. It is cached, because images share most of their code."""
    return bool(re.search(pattern, text))
