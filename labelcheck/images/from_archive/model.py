"""What is read from a built image, as plain data. It says nothing about frameworks.

Every path is absolute within the image, and has no slash at its end.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, Protocol

FileKind = Literal["file", "folder", "link", "special"]
SourceKind = Literal["image", "root", "venv", "conda"]


class DeviceCode(NamedTuple):
    """One kind of GPU that a binary has code for."""

    kind: Literal["sm", "compute", "gfx"]  # NVIDIA's machine code, PTX, or AMD's machine code
    architecture: str  # such as `86` or `120`; for AMD, `90a` or `11-generic`
    suffix: str = ""  # NVIDIA's `a` or `f`

    def __str__(self) -> str:
        separator = "" if self.kind == "gfx" else "_"
        return f"{self.kind}{separator}{self.architecture}{self.suffix}"


class Elf(NamedTuple):
    """A shared library or a program. If `malformed` is set, no other field may be relied on."""

    machine: str = ""  # as a platform names it, such as `amd64` or `arm64`
    bits: int = 64
    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # as written, with `$ORIGIN`
    runpath: tuple[str, ...] = ()
    is_program: bool = False
    interpreter: str = ""  # a program's loader, which tells glibc from musl
    library_names: tuple[str, ...] = ()  # GPU libraries among its strings, which it may open
    marks: tuple[str, ...] = ()  # the names of the table's marks that are among its strings
    device_code: tuple[DeviceCode, ...] = ()
    has_unread_device_code: bool = False  # so `device_code` may be incomplete
    toolkit: tuple[int, int] | None = None  # the CUDA that compiled its device code
    malformed: str = ""  # the cause


class File(NamedTuple):
    """An entry of the file system. A hard link is a file like the one that it was made from."""

    path: str
    kind: FileKind
    layer: int = 0  # the index, in `BuiltImage.layers`, of the one that brought it
    size: int = 0
    target: str = ""  # of a symbolic link, as written
    is_executable: bool = False
    elf: Elf | None = None
    text: str | None = None  # with secrets masked; for ld.so.cache, a library's path on each line
    is_text_dropped: bool = False  # its text would have been kept, but for a limit
    sha256: str = ""  # in hexadecimal, if the table asks for it

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0] or "/"


class Removal(NamedTuple):
    """A file or link that a later layer removed, or replaced with another."""

    file: File  # as it was
    layer: int  # the one that removed or replaced it
    is_replaced: bool


class ImageFiles(Protocol):
    """The file system that a container would see. No path or link leads out of it.

    A pattern matches a file's name, and may have `*`, `?` and `[...]`.
    """

    def entry(self, path: str) -> File | None:
        """Return the entry at a path. Links are followed among its folders, but not at its end."""

    def resolve(self, path: str) -> File | None:
        """Return what a path leads to, under its real path, or None for a broken link or a loop."""

    def children(self, folder: str, pattern: str = "*") -> Iterator[File]:
        """Yield the entries of the folder that a path leads to, in order of name."""

    def glob(self, pattern: str) -> Iterator[File]:
        """Yield the entries that match a path with wildcards, under their real folders."""

    def find(self, pattern: str) -> Iterator[File]:
        """Yield each entry whose name matches, in any folder."""

    def binaries(self) -> Iterator[File]:
        """Yield each ELF library and program."""

    def removals(self, pattern: str) -> Iterator[Removal]:
        """Yield each removal of a file or link whose name matches, the earliest first."""


class Layer(NamedTuple):
    digest: str  # of its uncompressed content; empty for a folder
    step: int | None = None  # the index, in `BuiltImage.history`, of the one that made it


class ImageDescription(NamedTuple):
    """The names and labels of an image, which are all that `docker image inspect` is read for."""

    names: tuple[str, ...]
    labels: Mapping[str, str]


class BuiltImage(NamedTuple):
    """An image or a folder. Secrets in its variables and history are masked.

    A virtual environment or a conda prefix is only a part of a system. It lies at its own absolute
    path, `prefix`, and nothing is known of what is outside it.
    """

    names: tuple[str, ...]
    labels: Mapping[str, str]
    files: ImageFiles
    layers: tuple[Layer, ...] = ()
    variables: Mapping[str, str] = {}
    entry_point: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    workdir: str = "/"
    platform: str = ""  # such as `linux/amd64`; empty for a folder
    kind: SourceKind = "image"
    prefix: str = ""
    history: tuple[str, ...] = ()  # every instruction, also those that made no layer
    user: str = ""  # as USER gives it; empty for root
    unread_folder: str = ""  # the first that may hold software, and that may not be listed

    @property
    def is_partial(self) -> bool:
        return bool(self.prefix)
