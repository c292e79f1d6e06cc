"""Follows an image's entry point, to find the programs that it starts and their variables."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.scripts import Call, Script
from labelcheck.analysis.shell.builtins import SHELLS, is_shell_script
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.analysis.shell.wrappers import Wrapper
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.images.from_archive.model import BuiltImage, File, ImageFiles
from labelcheck.images.from_archive.stack.search import LoaderSettings
from labelcheck.images.from_archive.stack.system import text_of
from labelcheck.knowledge.tools import CONDA_ENVIRONMENT_FLAGS, CONDAS
from labelcheck.reasons import Assumed, Assumption
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known, origins

PYTHON = re.compile(r"python[\d.]*t?")
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INSTALLS = re.compile(
    r"(?:^| )(?:pip3?|uv|poetry|\w*conda|\w*mamba|apt|apt-get|dnf|yum) .*?\b(install|sync)\b"
)
_STEERS_LOADER = re.compile(r"LD_(LIBRARY_PATH|PRELOAD)\+?=|\bactivate\b(?!\.d)")
_START_UP_FILES = ("/etc/profile", "/etc/profile.d/*", "/etc/bash.bashrc", "/root/.*", "/home/*/.*")


class StartedCommand(NamedTuple):
    """A program that a container starts. A variable has several values after undecided branches."""

    path: str  # as it was found, with links not followed; empty if it is not in the image
    words: tuple[str, ...]
    cwd: str
    variables: Mapping[str, tuple[str, ...]]

    def value(self, name: str, default: str = "") -> str:
        return self.variables.get(name, (default,))[0]

    @property
    def settings(self) -> list[LoaderSettings]:
        paths, preloads = (self.variables.get(n, ("",)) for n in ("LD_LIBRARY_PATH", "LD_PRELOAD"))
        return [LoaderSettings(path, preload, self.cwd) for path in paths for preload in preloads]

    def which(self, name: str, files: ImageFiles) -> str:
        """Return the path of the program that a name stands for, or "" if there is none."""
        folders = [""] if "/" in name else self.value("PATH", _DEFAULT_PATH).split(":")
        paths = (posixpath.normpath(posixpath.join(self.cwd, each, name)) for each in folders)
        return next((p for p in paths if (file := files.resolve(p)) and file.kind == "file"), "")


class Startup(NamedTuple):
    launches: tuple[StartedCommand, ...]
    last: StartedCommand  # stands for whatever else the container may be told to run
    cached_folders: tuple[str, ...] = ()  # those that it passes to ldconfig
    path_setter: str = ""  # the file and line that set LD_LIBRARY_PATH anew
    steering: Assumption | None = None  # it may add other folders to the loader's path
    installing: Assumption | None = None  # it may add libraries


def follow_entry(image: BuiltImage) -> Startup:
    """Return what a container of an image starts by default."""
    variables = {"PATH": f"{image.prefix}/bin"} if image.is_partial else dict(image.variables)
    if image.kind == "conda":
        variables["CONDA_PREFIX"] = image.prefix
    if image.kind == "image" and (home := _home_of(image)):
        variables.setdefault("HOME", home)
    host = _EntryHost(
        image, StartedCommand("", (), image.workdir, {k: (v,) for k, v in variables.items()})
    )
    if words := (*image.entry_point, *image.command):
        # Imported here, because it loads the shell's grammar.
        from labelcheck.analysis.shell.interpreter import ShellInterpreter

        script = Script(shlex.join(words), lambda start, end: Span("the entry point"))
        try:
            ShellInterpreter(host, {"PATH": _DEFAULT_PATH, **variables}, image.workdir).run(script)
        except InputError as error:
            host.doubt(error.span.path)
    return host.entry._replace(launches=tuple(host.launches))


def _home_of(image: BuiltImage) -> str:
    """Return the folder that the runtime gives as HOME to an image's user, or "" if it has none."""
    user = image.user.partition(":")[0] or "0"
    accounts = (line.split(":") for line in text_of(image.files, "/etc/passwd").splitlines())
    homes = (each[5] for each in accounts if len(each) > 5 and user in (each[0], each[2]))
    return next(homes, "/root" if user in ("0", "root") else "")


class _EntryHost(ShellHost):
    inherits_environment = False
    command_steps = 10

    def __init__(self, image: BuiltImage, start: StartedCommand) -> None:
        self.files = image.files
        self.launches: list[StartedCommand] = []
        self.entry = Startup((), start)

    def doubt(self, subject: str) -> None:
        """Note something that cannot be followed, and that may change where the loader looks."""
        assumption = self.entry.steering or Assumption(Assumed.ENTRY_UNFOLLOWED, subject)
        self.entry = self.entry._replace(steering=assumption)

    def read(self, path: str) -> Source | None:
        file = self.files.resolve(path)
        # conda's own shell functions are modelled, and not followed.
        if file is None or file.text is None or re.search(r"/profile\.d/(conda|mamba)\.sh$", path):
            return None
        return Source(path, file.text)

    def exists(self, path: str) -> bool | None:
        if not is_known(path) or re.match(r"/(dev|proc|sys|run|usr/local/nvidia)/", path):
            return None  # The runtime supplies these.
        return self.files.resolve(path) is not None

    def glob(self, pattern: str) -> list[str] | None:
        return sorted(e.path for e in self.files.glob(pattern)) if is_known(pattern) else None

    def missing(self, command: Command, path: str) -> None:
        file = self.files.resolve(path) if is_known(path) else None
        if not (file and (file.elf or file.text is not None)):
            self.doubt(path)

    def lost(self, span: Span, cause: str, shell: Shell) -> None:
        self.doubt(span.path)

    def assigned(self, name: str, value: str, place: Call, shell: Shell) -> None:
        # A value that is built on the image's own would take in what an ENV adds.
        line = place.script.text[place.start : place.end]
        if name == "LD_LIBRARY_PATH" and "=" in line and line.count(name) == 1:
            self.entry = self.entry._replace(path_setter=str(place.span))

    def wrote(self, path: str, text: str, appends: bool, shell: Shell) -> None:
        if path.startswith("/etc/ld.so."):
            self._add_to_cache(text.split(), path)

    def wrapped(self, command: Command, wrapper: Wrapper, shell: Shell) -> Outcome | None:
        self._note(command, shell)
        if wrapper.program in CONDAS:
            name = wrapper.options.last(*CONDA_ENVIRONMENT_FLAGS)
            self._activate(name or shell.value("CONDA_PREFIX") or "base", command, shell)
        elif wrapper.program in ("uv", "poetry", "pdm", "pipenv"):
            folder = command.path(shell.value("UV_PROJECT_ENVIRONMENT") or ".venv")
            self._export(shell, PATH=f"{folder}/bin:{shell.value('PATH') or ''}")
        return None

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        program, launch = command.program, self._note(command, shell)
        if not is_known(program):
            if set(origins(command.words[0])).isdisjoint(CONDAS):  # as in eval "$(conda hook)"
                self.doubt(str(command.span))
            return None
        if program in (*CONDAS, "source", ".") and command.args[:1] == ("activate",):
            self._activate(next(iter(command.args[1:]), "") or "base", command, shell)
            return Outcome()
        if program in ("echo", "ls") and "*" in "".join(command.args):
            return self._listing(command)
        if folder := load_data("binaries")["entry"]["wrappers"].get(launch.path):
            self._source_all(folder, command, shell)
            return shell.run_command(command.after(1)) if command.args else Outcome()
        self._note_changes(command, shell)
        if program in SHELLS or program in ("source", ".") or not launch.path:
            return None if not program.endswith(".py") else self._started(launch, shell)
        text = text_of(self.files, launch.path)
        if text and is_shell_script(launch.path, text):
            if command.words[0] == launch.path:
                return None
            return shell.run_command(command._replace(words=(launch.path, *command.args)))
        return self._started(launch, shell)

    def _started(self, launch: StartedCommand, shell: Shell) -> Outcome | None:
        if not shell.is_captured and len(self.launches) < limits.LAUNCHES:
            self.launches.append(launch)
        return Outcome() if launch.words[0].endswith(".py") else None

    def _note(self, command: Command, shell: Shell) -> StartedCommand:
        exports = shell.exports(command).items()
        variables = {name: tuple(map(" ".join, possible)) for name, possible in exports}
        launch = StartedCommand("", command.words, command.cwd, variables)
        if not shell.is_captured:
            self.entry = self.entry._replace(last=launch._replace(words=()))
        return launch._replace(path=launch.which(command.words[0], self.files))

    def _note_changes(self, command: Command, shell: Shell) -> None:
        """Note a command that changes the libraries, or where the loader looks for them."""
        program, line = command.program, " ".join((command.program, *command.args))
        if _INSTALLS.search(line):
            assumption = Assumption(Assumed.ENTRY_INSTALLS, str(command.span))
            self.entry = self.entry._replace(installing=assumption)
        elif program == "ldconfig":
            self._add_to_cache(read_options(command.words, ("-f", "-C")).positional, program)
        elif program in ("ln", "cp", "mv", "patchelf") and re.search(r"\.so\b|/lib", line):
            self.doubt(str(command.span))
        elif program in load_data("binaries")["entry"]["supervisors"]:
            self.doubt(program)
        elif program in SHELLS:
            for file in self._start_up_files(command, shell):
                if _STEERS_LOADER.search(file.text or ""):
                    self.doubt(file.path)

    def _start_up_files(self, command: Command, shell: Shell) -> Iterator[File]:
        options = read_options(command.words, ("-o", "-O"), stop_at_operand=True)
        is_login = options.has("-l", "--login", "-i") or not options.operands
        patterns = [*(_START_UP_FILES if is_login else ()), shell.value("BASH_ENV") or ""]
        return (file for each in filter(None, patterns) for file in self.files.glob(each))

    def _add_to_cache(self, folders: list[str], subject: str) -> None:
        if not all(map(is_known, folders)):
            self.doubt(subject)
        self.entry = self.entry._replace(cached_folders=(*self.entry.cached_folders, *folders))

    def _listing(self, command: Command) -> Outcome | None:
        """Return the output of `echo` or `ls -d` for words with wildcards."""
        options = read_options(command.words, ())
        if command.program == "ls" and not options.has("-d"):
            return None
        words = [
            path
            for word in options.positional
            for path in (self.glob(command.path(word)) if "*" in word else None) or [word]
        ]
        return Outcome(Status.TRUE, ("\n" if command.program == "ls" else " ").join(words) + "\n")

    def _activate(self, name: str, command: Command, shell: Shell) -> None:
        """Activate the conda environment of a name or a path, with its scripts and variables."""
        prefixes = [each.folder for each in self.files.find("conda-meta")]
        wanted = (
            each
            for each in prefixes
            if each == command.path(name)
            or each.endswith(f"/envs/{name}")
            or (name == "base" and "/envs/" not in each)
        )
        if (prefix := next(wanted, None)) is None:
            self.doubt(str(command.span))
            return
        self._export(shell, CONDA_PREFIX=prefix, PATH=f"{prefix}/bin:{shell.value('PATH') or ''}")
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            stated = json.loads(text_of(self.files, f"{prefix}/conda-meta/state"))["env_vars"]
            self._export(shell, **{name: str(value) for name, value in stated.items()})
        self._source_all(f"{prefix}/etc/conda/activate.d", command, shell)

    def _source_all(self, folder: str, command: Command, shell: Shell) -> None:
        """Source those of a folder's scripts that may change where the loader looks."""
        for file in self.files.children(folder, "*.sh"):
            if (source := self.read(file.path)) and _STEERS_LOADER.search(source.text):
                shell.include(Script.of_file(source, file.path), command, None)

    @staticmethod
    def _export(shell: Shell, /, **variables: str) -> None:
        shell.inherit({name: ((value,),) for name, value in variables.items()}, False)
