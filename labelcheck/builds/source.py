"""What every way of building images has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from labelcheck.builds.files import BuildFiles
from labelcheck.formats.build import Build, SourceName


class BuildSource(ABC):
    """A kind of file that describes builds. `discovery.SOURCES` lists each one."""

    name: ClassVar[SourceName]
    # Whether a file that cannot be read is an `unreadable-file`, or only a blind spot.
    must_be_readable: ClassVar[bool] = False

    def __init__(self, files: BuildFiles) -> None:
        self.files = files
        self.tree = files.tree

    @abstractmethod
    def paths(self) -> Iterable[str]:
        """The project's files of this kind."""

    @abstractmethod
    def builds(self, path: str) -> Iterable[Build]:
        """The builds that such a file describes. Raises InputError if it cannot be read."""
