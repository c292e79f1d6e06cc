"""The interface of a kind of file that describes builds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from labelcheck import limits
from labelcheck.builds.files import BuildFiles
from labelcheck.errors import InputError
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.build import Build, SourceName
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Span


class BuildFile(NamedTuple):
    """What one file says about builds, as plain data."""

    path: str
    builds: list[Build]  # only those whose Dockerfile exists
    fault: Note | None
    blind_spots: list[BlindSpot]
    included: frozenset[str]  # the files that were read as parts of this one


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
        return BuildFile(path, builds, fault, self.blind_spots, frozenset(self.included))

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
