"""A command, with the stage that it works on: all that an installer is given."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from labelcheck import limits
from labelcheck.analysis.shell.commands import Command
from labelcheck.errors import InputError
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.environments import SYSTEM_PREFIXES, Site, site_packages
from labelcheck.images.from_dockerfile.files.entries import Link, ProjectFile, WrittenFile
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem, absolute
from labelcheck.images.from_dockerfile.files.reader import FileReader
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.gpu_words import file_mentions_gpus, mentions_gpus
from labelcheck.source import Source, Span
from labelcheck.unknowns import is_known

T = TypeVar("T")
_PYTHON_VERSION = re.compile(r"(?<![\d.])3\.\d{1,2}(?!\d)")
_BUILD_VARIABLES = ("CMAKE_ARGS", "SKBUILD_CMAKE_", "GGML_", "LLAMA_")


@dataclass
class Invocation:
    command: Command
    env: Mapping[str, str]
    state: StageState
    reader: FileReader
    optional: Collection[str]  # the paths that the shell has tested for

    @property
    def words(self) -> tuple[str, ...]:
        return self.command.words

    @property
    def span(self) -> Span:
        return self.command.span

    @property
    def files(self) -> FileSystem:
        return self.state.files

    @property
    def home(self) -> str:
        return absolute("/", self.env.get("HOME", "/root"))

    def inside(self, folder: str) -> "Invocation":
        return replace(self, command=self.command._replace(cwd=folder))

    def path(self, word: str) -> str:
        if word.partition("/")[0] == "~":
            word = self.home + word[1:]
        return absolute(self.command.cwd if is_known(word[:1]) else "/", word)

    def is_on(self, variable: str) -> bool:
        return self.env.get(variable, "").lower() in ("1", "true", "yes", "on")

    @property
    def search_path(self) -> list[str]:
        return [self.path(folder) for folder in self.env.get("PATH", "").split(":") if folder]

    def prefix(self, program: str = "python") -> str:
        """The environment of a `python` or `pip`, called by path or by name."""
        if "/bin/" in program:
            prefix = environments.prefix_of(self.files.resolve(self.path(program)))
            if prefix == f"{self.home}/.local":
                return self.state.python
            environments.create(self.state, prefix, environments.VENV)
            return prefix
        for folder in self.search_path:
            path = absolute(folder, posixpath.basename(program))
            if isinstance(self.files.get(path, follow=False), Link) and "/bin/" in path:
                return self.prefix(path)
            prefix = environments.prefix_of(path)
            if prefix == self.env.get("VIRTUAL_ENV") or environments.exists(self.state, prefix):
                return prefix
        return self.state.python

    def site(self, prefix: str) -> Site:
        """Where the packages of an environment go, and which others its Python sees."""
        state, user = self.state, f"{self.home}/.local"
        shared, alternatives = [f"{prefix}/lib"], []
        if prefix == user or f"{prefix} sees the system" in state.settings:
            shared.append(site_packages(state.python))
        elif prefix in (state.python, *SYSTEM_PREFIXES):
            shared.append(site_packages(user))
            # What the build was not seen to make may still be the Python that runs.
            listed = (posixpath.dirname(folder) for folder in self.search_path)
            alternatives = [each for each in listed if not f"{each}/".startswith(("/usr/", "//"))]
            alternatives += [] if self.home == "/root" else [user]
            alternatives += [] if state.conda_root else [environments.USUAL_CONDA_ROOT]
        python = state.python_version(prefix)
        return Site(site_packages(prefix), tuple(shared), tuple(alternatives), python=python)

    def note_python(self, prefix: str, request: str | None, is_uv: bool = False) -> None:
        """Of a new environment. uv may fetch a Python of its own, to suit the project."""
        if is_uv and not request:
            request = self.env.get("UV_PYTHON") or self.text(self.path(".python-version"))
        if match := _PYTHON_VERSION.search(request or ""):
            self.state.settings[f"python {prefix}"] = match[0]
        elif is_uv and not self.state.base.python:
            self.state.settings.setdefault(f"python {prefix}", "")

    def build_settings(self) -> list[str]:
        """The command's own variables, and those of the stage that are meant for a compiler."""
        inherited = {k: v for k, v in self.env.items() if k.startswith(_BUILD_VARIABLES)}
        return [f"{name}={value}" for name, value in {**inherited, **self.command.env}.items()]

    @property
    def mentions_gpus(self) -> bool:
        settings = (f"{name}={value}" for name, value in self.command.env.items())
        return mentions_gpus(" ".join((*self.command.args, *settings)))

    def unread(self, what: str, text: str = "") -> None:
        """List the command as unread. `text` is what is known of the file that it runs."""
        self.state.unread(self.span, what, self.mentions_gpus or file_mentions_gpus(text))

    def text(self, path: str) -> str:
        """Of a file in the image; empty if it cannot be had."""
        source = self.reader.source(self.files, path)
        return source.text if source else ""

    def is_unreadable(self, path: str) -> bool:
        """Return whether the image has a file here whose text is not known.

        That is so after a download, or a COPY of a file that git ignores.
        """
        return self.files.get(path) is not None and self.reader.source(self.files, path) is None

    def absent(self, path: str, span: Span, mention: bool, name: str = "") -> None:
        """List a file or folder that an install needs, and that is not there."""
        wanted = absolute(path, name)
        awaited = None if wanted in self.optional else self.files.expected_source(wanted)
        if awaited is None:
            self.state.unread(span, f"{path} is not in the project", mention)
        else:
            cause = f"{wanted} should come from {awaited}, which is missing from the build context"
            self.state.lose(span, cause)

    def read(
        self,
        path: str,
        parser: Callable[[Source], T],
        span: Span,
        limit: int = limits.SOURCE_BYTES,
    ) -> T | None:
        """A dependency file, parsed; or else None, and it is listed as unread."""
        file = self.files.file(path)
        if not isinstance(file, ProjectFile | WrittenFile):
            self.absent(path, span, mentions_gpus(posixpath.basename(path)))
            return None
        try:
            return self.reader.parse(file, parser, limit)
        except InputError as error:
            cause = f"{path}: {error.cause}"
            if isinstance(file, ProjectFile):
                self.state.lose(error.span, cause)
            else:
                self.state.unread(error.span, cause, file_mentions_gpus(file.text))
            return None
