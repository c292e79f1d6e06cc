"""The interface of a kind of file that describes builds, and what those kinds share."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import ClassVar

from labelcheck import limits
from labelcheck.analysis.shell.replay import FunctionHistory
from labelcheck.analysis.shell.syntax import Statement
from labelcheck.builds.model import BuildFile
from labelcheck.ci.model import Job
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.findings import BlindSpot
from labelcheck.formats.build import Build, SourceName
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge import file_names
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Span

_VERB = re.compile(r"b(?:uild|ud|ake)\b(?![.,])")
_BEFORE_VERB = re.compile(
    r"(?:(?:docker|podman|buildah|buildx|nerdctl|engine).{0,60}\s|compose\b[^\n]{0,200}\s(?:--)?)$",
    re.DOTALL,
)
# Comments and messages often mention builds and `make`.
_QUOTED = r"""\\[^\n]|'[^\n']*+'|"(?>[^\n"`$\\]|\\[^\n]|\$(?!\())*+\""""
_MESSAGE = rf"(?>(?:{_QUOTED}|[^\n;&|`(]|(?<=>)&)*)"
_PROSE = re.compile(rf"^[ \t]*+(?:#.*+|@?(?:echo|printf) {_MESSAGE}$)", re.MULTILINE)
_WORD = re.compile(r"[\w.+-]++")
_URL = re.compile(r"""://[^\s"';&|)]*+""")  # it may end in a name like `install.sh`


class BuildFiles(ProjectFiles):
    def __init__(self, compose: ComposeReader, jobs_in: Callable[[str], list[Job]]) -> None:
        super().__init__(compose.files.tree, compose.files.config)
        self.compose = compose
        self.jobs_in = jobs_in
        self._builders: Memo[None, set[str]] = Memo(self.tree.recorder)

    @property
    def scripts(self) -> list[str]:
        """The project's shell scripts and Makefiles."""
        return self.named(file_names.may_be_script)

    def may_build(self, text: str) -> bool:
        """Return whether a script's text may build an image, so that no other is parsed."""
        code = without_prose(text)
        if _runs_a_build(code):
            return True
        builders = self._builders.get(None, self._find_builders)
        return bool(builders) and not builders.isdisjoint(_words_in(code))

    def _find_builders(self) -> set[str]:
        """Return the names that call the scripts and Makefiles which run a build."""
        paths = (path for path in self.scripts if _runs_a_build(without_prose(self.text(path))))
        found = set(map(posixpath.basename, paths))
        return found | {"make", "MAKE"} if any(map(file_names.is_makefile, found)) else found


@lru_cache(maxsize=256)
def without_prose(text: str) -> str:
    return _PROSE.sub("", text.replace("\r", "\n"))


@lru_cache(maxsize=256)
def _runs_a_build(text: str) -> bool:
    starts = (verb.start() for verb in _VERB.finditer(text))
    leads = (text[max(0, at - 220) : at].lower() for at in starts if text[at - 1] in " \t\n-")
    return any(map(_BEFORE_VERB.search, leads))


@lru_cache(maxsize=64)
def _words_in(code: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_URL.sub("", code)))


class BuildSource(ABC):
    """Reads one file that describes builds. `discovery.SOURCES` lists each subclass."""

    name: ClassVar[SourceName]
    # Whether a file that cannot be read is an `unreadable-file`, or only a blind spot.
    must_be_readable: ClassVar[bool] = False

    def __init__(self, files: BuildFiles) -> None:
        self.files = files
        self.tree = files.tree
        self.blind_spots: list[BlindSpot] = []
        self.included: set[str] = set()
        self.bake_budget = Budget(limits.BAKE_CALL_STEPS, "the calls of bake")
        self.histories = defaultdict[Statement, FunctionHistory](FunctionHistory)

    @staticmethod
    @abstractmethod
    def paths(files: BuildFiles) -> Iterable[str]:
        """Return the project's files of this kind."""

    @abstractmethod
    def builds(self, path: str) -> Iterable[Build]:
        """Yield the builds that a file describes. Raises InputError if it cannot be read."""

    def note(self, span: Span, message: str, is_unread: bool = False) -> None:
        self.blind_spots.append(BlindSpot(span, message, is_unread))

    def read(self, path: str) -> BuildFile:
        """Return all that a file says. The builds that come before a fault are kept."""
        builds, fault = [], None
        try:
            for build in filter(self._is_checked, self.builds(path)):
                builds.append(build._replace(source=self.name))
        except InputError as error:
            is_unread = not isinstance(error, LimitReached)
            if self.must_be_readable and is_unread:
                fault = error.note
            else:
                place = error.span if error.span.path else Span(path)
                self.note(place, f"its builds are not read: {error.cause}", is_unread)
        return BuildFile(builds, fault, self.blind_spots, frozenset(self.included))

    def _is_checked(self, build: Build) -> bool:
        """Return whether a build gives an image to check, and note a missing Dockerfile."""
        path, is_configured = build.dockerfile, self.name == "configuration"
        if (build.target or "").lower() in ("test", "tests") and not is_configured:
            return False  # A test image must not stand in for the one that ships.
        if self.tree.exists(path):
            return True
        if is_configured or not self.files.may_be_made(path):
            self.note(build.origin or Span(path), f"this builds {path}, which does not exist")
        return False
