"""What an installer is given, and the registry of the programs that are followed in a RUN line."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from importlib import import_module
from pathlib import PurePosixPath
from pkgutil import walk_packages
from typing import NamedTuple, TypeVar

from labelcheck import limits
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.images.from_dockerfile import environments, installers
from labelcheck.images.from_dockerfile.environments import SYSTEM_PREFIXES, Site, site_packages
from labelcheck.images.from_dockerfile.files.entries import Link, ProjectFile, WrittenFile
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.files.reader import FileReader
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.gpu_words import file_mentions_gpus, mentions_gpus
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known

T = TypeVar("T")
_PYTHON_VERSION = re.compile(r"(?<![\d.])3\.\d{1,2}(?!\d)")
_BUILD_VARIABLES = ("CMAKE_ARGS", "SKBUILD_CMAKE_", "GGML_", "LLAMA_")
Follower = TypeVar("Follower", bound=Callable[["Invocation"], None])
_VERSIONED = re.compile(r"(pip|python|pypy|cmake)[\d.]*")


@cache
def valued_flags(*names: str) -> frozenset[str]:
    """Return the given flags, with each list's name from `data/installers.toml` expanded."""
    lists = load_data("installers")["valued"]
    return frozenset(flag for name in names for flag in lists.get(name, name).split())


@dataclass(eq=False, repr=False)
class Invocation:
    """One command of a RUN line, with the stage that it changes."""

    command: Command
    env: Mapping[str, str]
    state: StageState
    reader: FileReader
    tested_paths: Collection[str]  # the script has tested for these, so they may be absent

    def __post_init__(self) -> None:
        self.words = self.command.words
        self.files = self.state.files
        self.home = absolute("/", self.env.get("HOME", "/root"))

    @cached_property
    def span(self) -> Span:
        return self.command.span

    def options(self, *valued: str, start: int = 1, stop_at_operand: bool = False) -> Options:
        """Parse the command's words. `valued` are the flags that take a value, or lists of them."""
        return read_options(self.words, valued_flags(*valued), start, stop_at_operand)

    def inside(self, folder: str) -> "Invocation":
        return replace(self, command=self.command._replace(cwd=folder))

    def path(self, word: str) -> str:
        if word[:2] in ("~", "~/"):
            word = self.home + word[1:]
        return absolute(self.command.cwd if is_known(word[:1]) else "/", word)

    def paths_upward(self, *names: str, start: str = ".") -> list[str]:
        """Return the path of each name in the folder `start`, and then in each folder above it."""
        folder = PurePosixPath(self.path(start))
        return [str(each / name) for each in (folder, *folder.parents) for name in names]

    def is_on(self, variable: str) -> bool:
        return self.env.get(variable, "").lower() in ("1", "true", "yes", "on")

    @cached_property
    def search_path(self) -> list[str]:
        return [self.path(folder) for folder in self.env.get("PATH", "").split(":") if folder]

    def prefix(self, program: str = "python") -> str:
        """Return the environment of a `python` or `pip` that is called by path or by name."""
        if "/bin/" in program:
            prefix = environments.prefix_of(self.files.resolve(self.path(program)))
            if prefix == f"{self.home}/.local":
                return self.state.python
            environments.create(self.state, prefix, environments.VENV)
            return prefix
        for folder in self.search_path:
            path = absolute(folder, program.rpartition("/")[2])
            if "/bin/" in path and isinstance(self.files.get(path, follow=False), Link):
                return self.prefix(path)
            prefix = environments.prefix_of(path)
            if prefix == self.env.get("VIRTUAL_ENV") or environments.exists(self.state, prefix):
                return prefix
        return self.state.python

    def system_prefix(self) -> str:
        """Return the first Python on the path outside a virtual environment. conda's counts."""
        for prefix in (*map(posixpath.dirname, self.search_path), self.state.python):
            if self.files.get(f"{prefix}/{environments.CONDA}") is not None:
                return prefix
        return "/usr/local"

    def site(self, prefix: str) -> Site:
        """Return where an environment's packages go, and which other folders its Python sees."""
        state, user = self.state, f"{self.home}/.local"
        shared, alternatives = [f"{prefix}/lib"], []
        if prefix == user or prefix in state.settings.seeing_system:
            shared.append(site_packages(state.python))
        elif prefix in (state.python, *SYSTEM_PREFIXES):
            shared.append(site_packages(user))
            # The Python that runs may be in an environment that the build was not seen to make.
            listed = (posixpath.dirname(folder) for folder in self.search_path)
            alternatives = [each for each in listed if not f"{each}/".startswith(("/usr/", "//"))]
            if self.home != "/root":
                alternatives.append(user)
            if not state.conda_root:
                alternatives.append(environments.USUAL_CONDA_ROOT)
        python = state.python_version(prefix)
        return Site(site_packages(prefix), tuple(shared), tuple(alternatives), python=python)

    def note_python(self, prefix: str, request: str | None, is_uv: bool = False) -> None:
        """Record a new environment's Python version. uv may fetch one to suit the project."""
        if is_uv and not request:
            request = self.env.get("UV_PYTHON") or self.text(self.path(".python-version"))
        if match := _PYTHON_VERSION.search(request or ""):
            self.state.settings.pythons[prefix] = match[0]
        elif is_uv and not self.state.base.python:
            self.state.settings.pythons.setdefault(prefix, "")

    def build_settings(self) -> list[str]:
        """Return the command's own variables, and those of the stage that a compiler reads."""
        inherited = {k: v for k, v in self.env.items() if k.startswith(_BUILD_VARIABLES)}
        return [f"{name}={value}" for name, value in {**inherited, **self.command.env}.items()]

    @property
    def mentions_gpus(self) -> bool:
        settings = (f"{name}={value}" for name, value in self.command.env.items())
        return mentions_gpus(" ".join((*self.command.args, *settings)))

    def unread(self, what: str, text: str = "") -> None:
        """Record the command as unread. `text` is what is known of the file that it runs."""
        self.state.unread(self.span, what, self.mentions_gpus or file_mentions_gpus(text))

    def text(self, path: str) -> str:
        """Return the text of a file in the image, or "" if it is not known."""
        source = self.reader.source(self.files, path)
        return source.text if source else ""

    def is_edited(self, path: str) -> bool:
        """Return whether a command has changed a file of the project since it was copied."""
        file = self.files.file(path)
        return isinstance(file, ProjectFile) and file.edited

    def is_unreadable(self, path: str) -> bool:
        """Return whether a file is there with unknown text, as a download or ignored file is."""
        return self.files.get(path) is not None and self.reader.source(self.files, path) is None

    def absent(self, path: str, span: Span, is_suspect: bool, name: str = "") -> None:
        """Record that a file or folder which an install needs is missing."""
        self.state.has_unread_requirements = True
        wanted = absolute(path, name)
        expected = None if wanted in self.tested_paths else self.files.expected_source(wanted)
        if expected is None:
            self.state.unread(span, f"{path} is not in the project", is_suspect)
        else:
            cause = f"{wanted} should come from {expected}, which is missing from the build context"
            self.state.lose(span, cause)

    def read(
        self,
        path: str,
        parser: Callable[[Source], T],
        limit: int = limits.SOURCE_BYTES,
        span: Span | None = None,
    ) -> T | None:
        """Return a parsed dependency file, or record it as unread at `span` and return None."""
        file = self.files.file(path)
        if not isinstance(file, ProjectFile | WrittenFile):
            self.absent(path, span or self.span, mentions_gpus(posixpath.basename(path)))
            return None
        try:
            return self.reader.parse(file, parser, limit)
        except InputError as error:
            self.state.has_unread_requirements = True
            cause = f"{path}: {error.cause}"
            if isinstance(file, ProjectFile):
                self.state.unread_files += (error.note,)
                self.state.lose(error.span, cause)
            else:
                self.state.unread(error.span, cause, file_mentions_gpus(file.text))
            return None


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


def installer_pattern() -> str:
    """Return a regular expression for the name of any installer, with or without a version."""
    names = (name for name, program in known_programs().items() if program.is_installer)
    return rf"(?:{'|'.join(names)})[\d.]*"


@lru_cache(maxsize=1024)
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
