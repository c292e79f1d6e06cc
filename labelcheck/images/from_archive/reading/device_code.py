"""Lists the GPUs that a binary has code for, from the headers of its fat binaries."""

import re
import struct
from collections.abc import Callable, Iterator

from labelcheck import limits
from labelcheck.images.from_archive.model import DeviceCode
from labelcheck.images.from_archive.reading.compressed import compression, decompressed
from labelcheck.images.from_archive.reading.streams import (
    PIECE_BYTES,
    Content,
    Damaged,
)

# NVIDIA does not document its format. The tests compare this reading of it with cuobjdump's.
_CONTAINER = struct.Struct("<6xHQ")  # the header's size, the entries' size
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")  # kind, two sizes, version, architecture, flags
_NVIDIA_MAGIC = b"\x50\xed\x55\xba\1\0"  # with the version
_PTX, _MACHINE_CODE = 1, 2
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_CUBINS = 64  # the first ones, in which a toolkit is sought
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d\d?)\.(\d\d?)")
_NUMBERED_TOOLKITS = range(90, 130)  # a cubin from CUDA 12.4 has the ELF version 124

# AMD's is Clang's offload bundle.
_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_COMPRESSED_HEADERS = {1: (20, ""), 2: (24, "<8xI"), 3: (32, "<8xQ")}  # size, and the total's place
_BUNDLE_HEAD_BYTES = 64 * 1024
_COMPRESSED_PIECE_BYTES = 16 * 1024
_DECOMPRESSING_STEPS = 8
_BUNDLE_ENTRY = struct.Struct("<QQQ")  # offset, size, and the length of its name
_GFX = re.compile(rb"-gfx(\d[\da-f]{0,5}(?:-\d)?(?:-generic)?)(?::|$)")

_NEAR_BYTES = 8192  # padding is short, so the next magic is first sought close by


class DeviceCodeReader:
    """Collects the device code of one binary. What cannot be read sets `has_unread`."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._steps_left = limits.DEVICE_CODE_HEADERS + content.size // limits.DEVICE_HEADER_BYTES
        self._cubins = 0
        self.found: set[DeviceCode] = set()
        self.ptx_versions: set[tuple[int, int]] = set()
        self.toolkits: set[tuple[int, int]] = set()  # that its machine code names
        self.has_unread = False

    def read_nvidia(self, start: int, end: int, is_section: bool = True) -> None:
        self._read([_NVIDIA_MAGIC], self._container, range(start, end), is_section)

    def read_amd(self, start: int, end: int, is_section: bool = True) -> None:
        self._read([_BUNDLE_MAGIC, _COMPRESSED_MAGIC], self._bundle, range(start, end), is_section)

    def _read(
        self, magics: list[bytes], read: Callable[[int, int], int], place: range, is_section: bool
    ) -> None:
        """Read the fat binaries in a range. Outside their own section, a bad one is other data."""
        at, end = place.start, place.stop
        while (at := self._find(magics, at, end)) < end:
            try:
                at = max(at + 1, read(at, end))
            except (struct.error, Damaged):
                self.has_unread |= is_section
                at += 1
        self.has_unread |= is_section and bool(place) and not self.found

    def _step(self) -> bool:
        """Count one header, and return whether the limits allow it to be read."""
        self._steps_left -= 1
        is_allowed = self._steps_left >= 0 and len(self.found) <= limits.ELF_NAMES
        self.has_unread |= not is_allowed
        return is_allowed

    def _find(self, magics: list[bytes], at: int, end: int) -> int:
        """Return the offset of the next magic, or `end`."""
        size = _NEAR_BYTES
        while at < end and self._step():
            data = self._content.read(at, min(size + len(_BUNDLE_MAGIC), end - at))
            if found := [index for index in map(data.find, magics) if index >= 0]:
                return at + min(found)
            at, size = at + size, min(size * 4, PIECE_BYTES)
        return end

    def _container(self, at: int, limit: int) -> int:
        """Read one of NVIDIA's containers, and return where it ends."""
        header_size, size = _CONTAINER.unpack(self._content.read(at, _CONTAINER.size))
        at += int(header_size)
        end = at + int(size)
        if header_size < _CONTAINER.size or end > limit:
            raise Damaged
        found, versions = set(), set()
        while at < end and self._step():
            entry = _ENTRY.unpack(self._content.read(at, _ENTRY.size))
            kind, header_size, size, minor, major, architecture, flags = entry
            at += header_size + size
            if header_size < _ENTRY.size or at > end:
                raise Damaged
            if kind in (_PTX, _MACHINE_CODE):
                if not 10 <= architecture <= 999:
                    raise Damaged
                suffix = next((name for bit, name in _SUFFIXES.items() if flags & bit), "")
                found.add(
                    DeviceCode("compute" if kind == _PTX else "sm", str(architecture), suffix)
                )
            if kind == _PTX:
                versions.add((major, minor))
            elif kind == _MACHINE_CODE and self._cubins < _CUBINS:
                self._cubins += 1
                self._cubin(self._content.read(at - size, min(size, _NEAR_BYTES)))
        self.found |= found
        self.ptx_versions |= versions
        return end

    def _cubin(self, head: bytes) -> None:
        """Note the toolkit that uncompressed machine code names, in a note or as its version."""
        if head.startswith(b"\x7fELF"):
            version = int.from_bytes(head[20:24], "little")
            if release := _RELEASE.search(head):
                self.toolkits.add((int(release[1]), int(release[2])))
            elif version in _NUMBERED_TOOLKITS:
                self.toolkits.add(divmod(version, 10))

    def _bundle(self, at: int, limit: int) -> int:
        """Read one of AMD's bundles, and return where it ends, if that is stated."""
        head = self._content.read(at, _NEAR_BYTES)
        if head.startswith(_BUNDLE_MAGIC):
            return at + self._bundle_head(self._content.read(at, _BUNDLE_HEAD_BYTES))
        (version,) = struct.unpack_from("<H", head, len(_COMPRESSED_MAGIC))
        if version not in _COMPRESSED_HEADERS:
            raise Damaged
        header_size, layout = _COMPRESSED_HEADERS[version]
        size = int(struct.unpack_from(layout, head)[0]) if layout else 0
        if at + size > limit:
            raise Damaged
        # The list of targets comes first, so only the start is decompressed.
        self._steps_left -= _DECOMPRESSING_STEPS
        pieces = self._pieces(at + header_size, at + size if size else limit)
        name = "zstd" if compression(head[header_size:]) == "zstd" else "zlib"
        self._bundle_head(next(decompressed(pieces, name), b""))
        return at + size

    def _pieces(self, start: int, end: int) -> Iterator[bytes]:
        for at in range(start, min(end, start + PIECE_BYTES), _COMPRESSED_PIECE_BYTES):
            yield self._content.read(at, min(_COMPRESSED_PIECE_BYTES, end - at))

    def _bundle_head(self, head: bytes) -> int:
        """Read the targets that a bundle lists, and return where its last code ends."""
        magic, count = struct.unpack_from("<24sQ", head)
        if magic != _BUNDLE_MAGIC:
            raise Damaged
        at, end = 32, 0
        for _ in range(count):
            offset, size, length = _BUNDLE_ENTRY.unpack_from(head, at)
            at += _BUNDLE_ENTRY.size + length
            if at > len(head) or not self._step():
                raise Damaged
            name = head[at - length : at]
            if target := _GFX.search(name):
                self.found.add(DeviceCode("gfx", target[1].decode()))
            elif size and not name.startswith(b"host"):  # such as SPIR-V, which suits any card
                self.has_unread = True
            end = max(end, offset + size)
        return end
