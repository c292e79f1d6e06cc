"""The summary of one layer: its entries in order, with what was kept of their contents.

It is a run of compressed batches in an unnamed file, so its size costs no memory.
"""

import json
import struct
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from isal import isal_zlib

from labelcheck.images.from_archive.model import DeviceCode, Elf
from labelcheck.images.from_archive.reading.meter import Meter
from labelcheck.images.from_archive.reading.tar import Member

Details = dict[str, Any]  # fields of `File`
# Its name, kind, size, target, whether it is executable, whether it is ELF, and its details' index.
Row = list[Any]
Run = tuple[str, list[Row]]  # entries that follow one another in one folder

_BATCH_HEADER = struct.Struct("<IIII")  # entries, their plain size, and the two parts' sizes
_BATCH_BYTES = 256 * 1024
_ROW_BYTES = 40  # apart from its strings
_MEMORY_BYTES = 16 * 1024  # a smaller summary needs no file
_REMOVAL = ".wh."
_OPAQUE = ".wh..wh..opq"


class Fingerprint(NamedTuple):
    """What identifies a layer's bytes."""

    digest: str  # of the bytes as they are stored
    diff_id: str  # of the uncompressed bytes
    size: int
    checksum: int  # of the stored bytes
    sample_checksum: int


class Batch(NamedTuple):
    runs: list[Run]
    details: bytes  # for `unpack_details`
    entries: int
    size: int


class Summary:
    def __init__(self) -> None:
        self.file: IO[bytes] = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115

    def __del__(self) -> None:
        self.file.close()

    def batches(self) -> Iterator[Batch]:
        self.file.seek(0)
        while header := self.file.read(_BATCH_HEADER.size):
            entries, size, runs_size, details_size = _BATCH_HEADER.unpack(header)
            runs = json.loads(isal_zlib.decompress(self.file.read(runs_size)))
            yield Batch(runs, self.file.read(details_size), entries, size)


class SummaryWriter:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._summary = Summary()
        self._runs: list[Run] = []
        self._details: list[str] = []
        self._entries = self._size = 0

    def add(self, member: Member, details: Details, has_whiteouts: bool = True) -> None:
        folder, _, name = member.path.rpartition("/")
        kind = "file" if member.kind == "sparse" else member.kind
        if has_whiteouts and name.startswith(_REMOVAL):
            kind, name = "opaque" if name == _OPAQUE else "whiteout", name.removeprefix(_REMOVAL)
        index = len(self._details) if details else None
        if details:
            self._details.append(json.dumps(details, separators=(",", ":")))
            self._size += len(self._details[-1])
        if name:
            if not self._runs or self._runs[-1][0] != folder:
                self._runs.append((folder, []))
            flags = int(member.is_executable), int("elf" in details)
            self._runs[-1][1].append([name, kind, member.size, member.target, *flags, index])
        self._entries += 1
        self._size += len(member.path) + len(member.target) + _ROW_BYTES
        if self._size > _BATCH_BYTES:
            self._flush()

    def finish(self) -> Summary:
        self._flush()
        return self._summary

    def _flush(self) -> None:
        self._meter.summarised(self._entries, self._size)
        runs = isal_zlib.compress(json.dumps(self._runs, separators=(",", ":")).encode())
        details = isal_zlib.compress("\n".join(self._details).encode())
        header = _BATCH_HEADER.pack(self._entries, self._size, len(runs), len(details))
        self._summary.file.write(header + runs + details)
        self._runs, self._details, self._entries, self._size = [], [], 0, 0


def unpack_details(packed: bytes) -> list[bytes]:
    """Return a batch's details, each for `parse_details`."""
    return isal_zlib.decompress(packed).split(b"\n")


def parse_details(line: bytes) -> Details:
    details: Details = json.loads(line)
    if "elf" in details:
        elf = Elf._make(tuple(each) if isinstance(each, list) else each for each in details["elf"])
        details["elf"] = elf._replace(device_code=tuple(map(DeviceCode._make, elf.device_code)))
    return details
