"""Follows a container's command through its scripts, to the Celery workers that it starts."""

import posixpath
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from labelcheck.analysis.python.modules import find_module
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import run_default
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree, join
from labelcheck.formats.build import Written
from labelcheck.formats.compose.variables import read_variables
from labelcheck.formats.launch import Launch
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.reasons import Reason, Why
from labelcheck.routing.command_line import CeleryCall, celery_call
from labelcheck.routing.model import LIKELY, Start, WorkerCommand
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known

_TABLE = load_data("celery")
_PYTHON = re.compile(r"python[\d.]*|.*\.py")


class Container(NamedTuple):
    """A launch, with its image if the project builds that."""

    tree: Tree
    launch: Launch
    image: ImageContents | None

    def project_file(self, path: str) -> str | None:
        """Return the project's file that lies at an absolute path. Raises InputError."""
        for target, source in sorted(self.launch.mounts, key=lambda each: -len(each[0])):
            inside = f"{path}/".removeprefix(posixpath.join(target, ""))
            if target and inside != f"{path}/":
                name = None if source is None else join(source, inside)
                return name if name and self.tree.is_file(name) else None
        return self.image.project_file(path) if self.image else None

    def words(self) -> list[Written]:
        """Return the words that it runs. An outside image is taken to run its arguments."""
        launch, entry = self.launch, self.image and self.image.entry_point
        if launch.entrypoint is not None or not (entry and self.image):
            return [*(launch.entrypoint or ()), *(launch.command or ())]
        own = [Written(word, entry.span) for word in entry.words]
        kept = self.image.words_before_command
        return own if launch.command is None or kept is None else [*own[:kept], *launch.command]

    def variables(self) -> dict[str, str]:
        """Return the variables that it is known to have. Raises InputError."""
        files = self.launch.env_files
        listed = read_variables(self.tree, "", {}, files) if files else {}
        return {**(self.image.env if self.image else {}), **listed, **self.launch.variables}


def follow_start(container: Container) -> Start:
    """Return what a container starts."""
    host = _StartHost(container)
    try:
        host.start(container.words())
    except InputError as error:
        host.unfollowed = Reason(Why.FAULT, error.cause, error.span)
    return host.found


class _StartHost(ShellHost):
    def __init__(self, container: Container) -> None:
        self.container = container
        launch = container.launch
        has_files = all(map(container.tree.is_file, launch.env_files))
        self.inherits_environment = launch.has_unseen_variables or not has_files
        self.workers: list[WorkerCommand] = []
        self.runs_beat = False
        self._calls = 0  # of Celery, with any subcommand
        self.unfollowed: Reason | None = None

    @property
    def found(self) -> Start:
        workers = tuple(dict.fromkeys(self.workers))
        return Start(workers, self.runs_beat, bool(self._calls), self.unfollowed)

    def start(self, words: Sequence[Written]) -> None:
        quoted = [shlex.quote(each.text) for each in words]
        ends = list(accumulate(len(each) + 1 for each in quoted))

        def locate(start: int, end: int) -> Span:
            return words[min(bisect_right(ends, start), len(words) - 1)].span

        image = self.container.image
        workdir = self.container.launch.workdir or (image and image.workdir) or "/"
        if words:
            shell = ShellInterpreter(self, self.container.variables(), workdir)
            shell.run(Script(" ".join(quoted), locate))

    def read(self, path: str) -> Source | None:
        name = self.container.project_file(path) if is_known(path) else None
        return self.container.tree.try_read(name) if name else None

    def defaulted(self, name: str, value: str, default: str) -> str:
        return default + LIKELY if default else value

    def missing(self, command: Command, path: str) -> None:
        if path.endswith(".sh") and self.container.image:
            self._lose(command, path)

    def lost(self, span: Span, cause: str, shell: Shell) -> None:
        self.unfollowed = Reason(Why.FAULT, cause, span)

    def _lose(self, command: Command, what: str) -> None:
        self.unfollowed = Reason(Why.UNSEEN_WORKER, what, command.span)

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        if "/" not in command.words[0] and is_known(command.program):
            for folder in (*(shell.value("PATH") or "").split(":"), "/usr/local/bin", "/usr/bin"):
                if folder and self.read(path := posixpath.join(folder, command.program)):
                    return shell.run_command(command._replace(words=(path, *command.args)))
        if call := celery_call(command.words):
            # A script may change the command that it is given. If it is not seen to run any, it is
            # taken to run that one as it stands.
            before = self._calls, self.unfollowed
            run_default(command, shell)
            if self._calls == before[0]:
                self.unfollowed = before[1]
                self._run_celery(call, command, shell)
            return Outcome()
        if command.program in _TABLE["deployment"]["managers"]:
            self._lose(command, command.program)
        elif _PYTHON.fullmatch(command.program) and self._may_start_worker(command, shell):
            self._lose(command, shlex.join(command.words[:3]))
        return None

    def _may_start_worker(self, command: Command, shell: Shell) -> bool:
        """Return whether the Python program that a command runs may start a worker."""
        sources = [self.read(command.path(word)) for word in command.words if word.endswith(".py")]
        if "-m" in command.words[:-1]:
            name = command.words[command.words.index("-m") + 1]
            names = (name, f"{name}.__main__")
            found = (find_module(each, _import_path(command, shell), self.read) for each in names)
            sources += [each[1] for each in found if each]
        texts = [each.text for each in sources if each and "celery" in each.text.lower()]
        is_named = any(re.search("celery|worker", word) for word in command.args)
        return is_named or any(re.search(_TABLE["python"]["starts_worker"], e) for e in texts)

    def _run_celery(self, call: CeleryCall, command: Command, shell: Shell) -> None:
        self._calls += 1
        self.runs_beat |= call.runs_beat
        if call.subcommand == "multi" or not is_known(call.subcommand):
            self._lose(command, f"celery {call.subcommand}")
        elif call.subcommand == "worker":
            worker = call.worker(command.span, shell.environment(command))
            moved = command._replace(cwd=command.path(call.options.last("--workdir") or "."))
            roots = self._roots(worker.app.name.replace(LIKELY, ""), _import_path(moved, shell))
            app = worker.app._replace(roots=roots)
            self.workers.append(worker._replace(app=app, is_certain=not shell.guarded))

    def _roots(self, app: str, folders: Sequence[str]) -> tuple[str, ...]:
        """Return the project's folder from which an app is imported, if the container has it."""
        for file in app_files(app):
            for folder in folders:
                name = self.container.project_file(posixpath.join(folder, file))
                if name and f"/{name}".endswith(f"/{file}"):
                    return (name.removesuffix(file).rstrip("/"),)
        return ()


def _import_path(command: Command, shell: Shell) -> list[str]:
    listed = (shell.exported_value("PYTHONPATH", command) or "").split(":")
    return [command.cwd, *(command.path(each) for each in listed if each and is_known(each))]


def app_files(app: str) -> Iterator[str]:
    """Yield the files that may be the module which `-A` names, relative to an import root."""
    module, colon, _ = app.partition(":")
    if is_known(module) and all(map(str.isidentifier, module.replace("-", "_").split("."))):
        for name in filter(None, (module, "" if colon else module.rpartition(".")[0])):
            stem = name.replace(".", "/")
            yield from (f"{stem}/__init__.py", f"{stem}.py", f"{stem}/celery.py")
