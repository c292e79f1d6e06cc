"""Follows a container's command through its scripts, to the Celery workers that it starts."""

import posixpath
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, product
from typing import NamedTuple

from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import run_default
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.options import read_options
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
from labelcheck.routing.model import LIKELY, AppSource, Start, WorkerCommand, unmarked
from labelcheck.routing.programs import follow_program
from labelcheck.routing.supervisor import script_at, supervised_scripts
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known, unknown

_TABLE = load_data("celery")
_PYTHON = re.compile(r"python[\d.]*|.*\.py")
_HANDS_OVER = re.compile(r"\.worker_main\(|(?:app|celery)\.start\(")
_SPAWNS = re.compile(r"\bsubprocess\b|\bos\.(?:exec|system)")


class Container(NamedTuple):
    """A launch, with its image if the project builds that."""

    tree: Tree
    launch: Launch
    image: ImageContents | None
    unseen: tuple[str, ...]  # the variables that a source which is not read may set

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
        unseen = {name: unknown(name) for name in self.unseen}
        return {
            **(self.image.env if self.image else {}),
            **unseen,
            **listed,
            **self.launch.variables,
        }

    def may_hold_python(self) -> bool:
        """Return False for a container of the project with none of the project's Python."""
        if self.image is None:
            return True
        mounted = (source for _, source in self.launch.mounts if source is not None)
        paths = chain(
            self.image.project_paths(),
            *(self.tree.files_under(posixpath.join(each, "")) for each in mounted),
        )
        return any(path.endswith(".py") for path in paths)


def has_unseen_variables(launch: Launch, tree: Tree) -> bool:
    return launch.has_unseen_variables or not all(map(tree.is_file, launch.env_files))


def follow_start(container: Container) -> Start:
    """Return what a container starts."""
    host = _StartHost(container)
    try:
        host.start(container.words())
        if host.unfollowed and not container.may_hold_python():
            host.unfollowed = None
    except InputError as error:
        host.unfollowed = Reason(Why.FAULT, error.cause, error.span)
    return host.found


class _StartHost(ShellHost):
    def __init__(self, container: Container) -> None:
        self.container = container
        self.inherits_environment = has_unseen_variables(container.launch, container.tree)
        self.workers: list[WorkerCommand] = []
        self.runs_beat = False
        self.suggests_celery = False  # what is not followed is likely to start a worker
        self.runs_other = False
        self._given: Sequence[Written] = ()
        self._calls = 0  # of Celery, with any subcommand
        self.unfollowed: Reason | None = None

    @property
    def found(self) -> Start:
        workers = tuple(dict.fromkeys(self.workers))
        is_recognised = bool(self._calls) or self.runs_other
        return Start(workers, self.runs_beat, is_recognised, self.suggests_celery, self.unfollowed)

    def start(self, words: Sequence[Written]) -> None:
        quoted = [shlex.quote(each.text) for each in words]
        ends = list(accumulate(len(each) + 1 for each in quoted))

        def locate(start: int, end: int) -> Span:
            return words[min(bisect_right(ends, start), len(words) - 1)].span

        self._given = words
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
            self._note_unfollowed(command, path)

    def lost(self, span: Span, cause: str, shell: Shell) -> None:
        self.unfollowed = Reason(Why.FAULT, cause, span)

    def _note_unfollowed(self, command: Command, what: str) -> None:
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
        self.runs_other |= command.program in _TABLE["deployment"]["other_programs"]
        if command.program == "supervisord":
            self._run_supervisor(command, shell)
        elif command.program in _TABLE["deployment"]["managers"]:
            self._note_unfollowed(command, command.program)
        elif _PYTHON.fullmatch(command.program):
            self._run_python(command, shell)
        return None

    def _run_supervisor(self, command: Command, shell: Shell) -> None:
        flags = ("-c", "--configuration")
        source = self.read(command.path(read_options(command.words, flags).last(*flags) or "."))
        scripts = supervised_scripts(source, shell.environment(command)) if source else None
        if scripts is None:
            self._note_unfollowed(command, command.program)
            self.suggests_celery = True
        for script in scripts or ():
            shell.spawn(script, command)

    def _run_python(self, command: Command, shell: Shell) -> None:
        """Follow a Python program that may start a worker."""
        words, folders = command.words, _import_path(command, shell)
        at = next(
            (at for at, e in enumerate(words) if e.endswith(".py") or words[at - 1] == "-m"), 0
        )
        stem = words[at].replace(".", "/")
        files = [f"{stem}/__main__.py", f"{stem}.py"]
        if words[at].endswith(".py"):
            folders[0], name = posixpath.split(command.path(words[at]))
            files = [name]
        roots, file = self._root_of(files, folders)
        source = self.container.tree.try_read(posixpath.join(roots[0], file)) if roots else None
        text = source.text if source else ""
        mentions_celery = "celery" in text.lower()
        if source and (_HANDS_OVER.search(text) or (mentions_celery and _SPAWNS.search(text))):
            app = AppSource("", roots, program=(source.path, *words[at + 1 :]))
            if self._run_program(app, command, shell):
                return
        if mentions_celery and re.search(_TABLE["python"]["starts_worker"], text):
            self._note_unfollowed(command, " ".join(words[:3]))
            self.suggests_celery = True
        elif any(re.search("celery|worker", word) for word in command.args):
            self._note_unfollowed(command, " ".join(words[:3]))

    def _run_program(self, app: AppSource, command: Command, shell: Shell) -> bool:
        """Follow a Python program, and return whether it was seen to run Celery."""
        before = self._calls
        calls, children = follow_program(self.container.tree, app, shell.environment(command))
        self._calls += len(calls)
        self.runs_beat |= any(call.runs_beat for call, _ in calls)
        self._add([worker for call, worker in calls if call.subcommand != "beat"], shell)
        for words, variables, span in children:
            line = shlex.join(("env", *map("=".join, variables), *words))
            shell.spawn(script_at(line, span), command)
        return self._calls > before

    def _add(self, workers: Sequence[WorkerCommand], shell: Shell) -> None:
        self.workers += (each._replace(is_certain=not shell.guarded) for each in workers)

    def _run_celery(self, call: CeleryCall, command: Command, shell: Shell) -> None:
        self._calls += 1
        self.runs_beat |= call.runs_beat
        if call.subcommand == "multi" or not is_known(call.subcommand):
            self._note_unfollowed(command, f"celery {call.subcommand}")
        elif call.subcommand == "worker":
            worker = call.worker(self._place_of(command), shell.environment(command))
            moved = command._replace(cwd=command.path(call.options.last("--workdir") or "."))
            files = app_files(unmarked(worker.app.name))
            roots, _ = self._root_of(files, _import_path(moved, shell))
            self._add([worker._replace(app=worker.app._replace(roots=roots))], shell)

    def _place_of(self, command: Command) -> Span:
        """Return where a command is written. An entry script often only passes it on."""
        given = self._given[-len(command.words) :]
        return given[0].span if tuple(e.text for e in given) == command.words else command.span

    def _root_of(self, files: Iterable[str], folders: Sequence[str]) -> tuple[tuple[str, ...], str]:
        """Return the first file that lies in a folder, after the project's name for that folder."""
        for file, folder in product(files, folders):
            name = self.container.project_file(posixpath.join(folder, file))
            if name and f"/{name}".endswith(f"/{file}"):
                # The other folders are taken to lie around this one as they do in the project.
                root, others = name.removesuffix(file), (e for e in folders if e != folder)
                near = (join(root, posixpath.relpath(each, folder)) for each in others)
                roots = (root.rstrip("/"), *(each for each in near if each is not None))
                return tuple(dict.fromkeys(roots)), file
        return (), ""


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
