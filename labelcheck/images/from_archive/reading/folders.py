"""Reads a root file system, a virtual environment or a conda prefix. No link is followed."""

import os
import stat

from labelcheck import limits
from labelcheck.images.from_archive.model import BuiltImage, Layer, SourceKind
from labelcheck.images.from_archive.reading.contents import ContentReader
from labelcheck.images.from_archive.reading.elf import HEAD_BYTES
from labelcheck.images.from_archive.reading.meter import Meter
from labelcheck.images.from_archive.reading.stacking import StackedFiles
from labelcheck.images.from_archive.reading.streams import Damaged, open_extent
from labelcheck.images.from_archive.reading.summary import Details, SummaryWriter
from labelcheck.images.from_archive.reading.tar import Member, as_text

_SYSTEM_FOLDERS = ("usr", "etc", "bin", "lib", "lib64", "opt")
_MOUNTED_AT_RUN_TIME = ("/proc", "/sys", "/dev")
_WITHOUT_SOFTWARE = ("/etc/", "/var/", "/run/", "/tmp/", "/lost+found/")


def read_folder(folder: str, meter: Meter) -> BuiltImage:
    kind = _kind(folder)
    real = os.fsencode(os.path.realpath(folder))
    prefix = "" if kind == "root" else as_text(real).rstrip("/")
    walk = _FolderWalk(meter)
    walk.add_all(real, prefix)
    files = StackedFiles([walk.writer.finish()])
    is_system = any(files.resolve(f"/{name}") for name in _SYSTEM_FOLDERS)
    if kind == "root" and not is_system and not any(files.binaries()):
        raise Damaged(
            "not an OCI layout, a root file system, a virtual environment or a conda prefix"
        )
    unread = min((e for e in walk.unread if prefix or _may_hold_software(e)), default="")
    return BuiltImage((), {}, files, (Layer(""),), kind=kind, prefix=prefix, unread_folder=unread)


def _may_hold_software(folder: str) -> bool:
    return not f"{folder}/".startswith(_WITHOUT_SOFTWARE)


def _kind(folder: str) -> SourceKind:
    if os.path.lexists(os.path.join(folder, "pyvenv.cfg")):
        return "venv"
    return "conda" if os.path.lexists(os.path.join(folder, "conda-meta")) else "root"


class _FolderWalk:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._reader = ContentReader()
        self.writer = SummaryWriter(meter)
        self.unread: list[str] = []

    def add_all(self, root: bytes, prefix: str) -> None:
        pending = [(root, prefix)]
        while pending:
            on_disk, folder = pending.pop()
            try:
                with os.scandir(on_disk) as entries:
                    for entry in entries:
                        path = f"{folder}/{as_text(entry.name)}"
                        if self._add(entry, path) == "folder" and path not in _MOUNTED_AT_RUN_TIME:
                            pending.append((entry.path, path))
            except PermissionError:
                if on_disk == root:
                    raise
                self.unread.append(folder)

    def _add(self, entry: os.DirEntry[bytes], path: str) -> str:
        """Add an entry to the summary, and return its kind."""
        if len(path) > limits.PATH_BYTES:
            raise Damaged(f"a path is longer than the limit of {limits.PATH_BYTES:,} bytes")
        status = entry.stat(follow_symlinks=False)
        kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
        kind = kinds.get(stat.S_IFMT(status.st_mode), "special")
        size = status.st_size if kind == "file" else 0
        target = as_text(os.readlink(entry.path)) if kind == "link" else ""
        details = self._details(entry.path, path, size) if kind == "file" else {}
        member = Member(path, kind, size, target, bool(status.st_mode & 0o111))
        self.writer.add(member, details, has_whiteouts=False)
        return kind

    def _details(self, on_disk: bytes, path: str, size: int) -> Details:
        try:
            extent = open_extent(on_disk)
        except PermissionError:
            return self._reader.unread(path, "it cannot be read")
        try:
            details = self._reader.details(path, size, extent.read(0, HEAD_BYTES), lambda: extent)
        finally:
            os.close(extent.descriptor)
        if details:
            self._meter.advance(size)
        return details
