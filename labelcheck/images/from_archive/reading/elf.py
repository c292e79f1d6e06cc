"""Reads what an ELF file needs, what it may open, and its device code.

Needs come from the program headers, as they do for the loader. pyelftools is not used: it takes
milliseconds for each file, and reads tables of any stated size into memory.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from labelcheck import limits
from labelcheck.images.from_archive.model import DeviceCode, Elf
from labelcheck.images.from_archive.reading.device_code import DeviceCodeReader
from labelcheck.images.from_archive.reading.keeping import keeping
from labelcheck.images.from_archive.reading.streams import PIECE_BYTES, Content, Damaged
from labelcheck.images.from_archive.reading.tar import as_text

HEAD_BYTES = 64
_MAGIC = b"\x7fELF"
_MACHINES = {3: "386", 21: "ppc64le", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64"}
_MACHINES |= {243: "riscv64", 258: "loong64"}
_GPU_MACHINES = (190, 224)  # a cubin or an AMD code object, which no loader of the host opens
_EXECUTABLE, _SHARED = 2, 3
_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_NEEDED, _STRINGS, _STRINGS_SIZE, _SONAME, _RPATH, _RUNPATH = 1, 5, 10, 14, 15, 29
_FLAGS, _IS_PIE = 0x6FFFFFFB, 0x08000000
_NO_BITS = 8
_NVIDIA_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_AMD_SECTION = ".hip_fatbin"
_STRING_SECTIONS = (".rodata", ".lrodata")
_SHORT_STRING_BYTES = 256


class _Layout(NamedTuple):
    """The fields that are read of each structure, in the same order for 32 and 64 bits."""

    header: str
    segment: str
    section: str
    dynamic: str


_LAYOUTS = {
    1: _Layout("16xHH8xII6xHHHHH", "III4xI12x", "II8xII16x", "II"),
    2: _Layout("16xHH12xQQ6xHHHHH", "I4xQQ8xQ16x", "II16xQQ24x", "QQ"),
}


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


def is_loadable(head: bytes) -> bool:
    """Return whether a file starts as a program or a library does, and not as an object file."""
    if not head.startswith(_MAGIC):
        return False
    if len(head) < 20:
        return True  # it is reported as malformed
    kind, machine = struct.unpack_from(">HH" if head[5] == 2 else "<HH", head, 16)
    return kind in (_EXECUTABLE, _SHARED) and machine not in _GPU_MACHINES


def read_elf(content: Content) -> Elf:
    """Return the facts of an ELF file, or why it is malformed."""
    try:
        return _ElfFile(content).facts()
    except Damaged as error:
        return Elf(malformed=str(error))


class _ElfFile:
    def __init__(self, content: Content) -> None:
        self._content = content
        head = self._read(0, 16, "header")
        if head[4] not in _LAYOUTS or head[5] not in (1, 2):
            raise Damaged("its header has no valid class or byte order")
        self._bits = 32 * head[4]
        self._order = "<" if head[5] == 1 else ">"
        self._layout = _LAYOUTS[head[4]]
        (header,) = self._table(self._layout.header, 0, 1, "header")
        self._kind, self._machine, segments_at, self._sections_at, segment_size = header[:5]
        segment_count, _, self._section_count, self._names_index = header[5:]
        if segment_size != struct.calcsize(self._order + self._layout.segment):
            raise Damaged("its program headers have the wrong size")
        rows = self._table(self._layout.segment, segments_at, segment_count, "program headers")
        self._segments = [_Segment(*row) for row in rows]
        self._loaded = [each for each in self._segments if each.kind == _LOAD and each.size]
        if not self._loaded:
            raise Damaged("it has no segment to load")
        if any(each.offset + each.size > content.size for each in self._loaded):
            raise Damaged("a segment lies past its end")

    def facts(self) -> Elf:
        entries = list(self._dynamic_entries())
        values = dict(entries)
        needed = [value for tag, value in entries if tag == _NEEDED]
        if len(needed) > limits.ELF_NAMES:
            raise Damaged(f"it needs more than the limit of {limits.ELF_NAMES:,} libraries")
        named = {
            tag: self._dynamic_string(values, values[tag]) if tag in values else ""
            for tag in (_SONAME, _RPATH, _RUNPATH)
        }
        interpreter = next(
            (
                self._string(each.offset, each.offset + each.size)
                for each in self._segments
                if each.kind == _INTERPRETER and each.size
            ),
            "",
        )
        is_pie = bool(values.get(_FLAGS, 0) & _IS_PIE or (interpreter and not named[_SONAME]))
        code, library_names, marks = self._contents()
        return Elf(
            machine=_MACHINES.get(self._machine, f"machine {self._machine}"),
            bits=self._bits,
            soname=named[_SONAME],
            needed=tuple(self._dynamic_string(values, at)[: limits.PATH_BYTES] for at in needed),
            rpath=tuple(named[_RPATH].split(":")) if named[_RPATH] else (),
            runpath=tuple(named[_RUNPATH].split(":")) if named[_RUNPATH] else (),
            is_program=self._kind == _EXECUTABLE or is_pie,
            interpreter=interpreter,
            library_names=tuple(sorted(library_names)[: limits.ELF_NAMES]),
            marks=tuple(sorted(marks)),
            device_code=tuple(sorted(code.found, key=_by_age)),
            has_unread_device_code=code.has_unread,
            toolkit=max(code.toolkits | keeping().toolkits(code.ptx_versions), default=None),
        )

    def _read(self, offset: int, size: int, subject: str) -> bytes:
        if size > limits.ELF_TABLE_BYTES:
            limit = limits.ELF_TABLE_BYTES // limits.MB
            raise Damaged(f"the size of its {subject} is past the limit of {limit} MB")
        data = self._content.read(offset, size) if offset < self._content.size else b""
        if len(data) < size:
            raise Damaged(f"it ends within its {subject}")
        return data

    def _table(self, row: str, offset: int, count: int, subject: str) -> Iterator[tuple[int, ...]]:
        layout = struct.Struct(self._order + row)
        return layout.iter_unpack(self._read(offset, count * layout.size, subject))

    def _string(self, offset: int, end: int) -> str:
        for size in (_SHORT_STRING_BYTES, limits.ELF_STRING_BYTES):
            size = min(size, end - offset, self._content.size - offset)
            data = self._content.read(offset, size) if size > 0 else b""
            if b"\0" in data:
                return as_text(data)
        raise Damaged("a name lies outside its table, or never ends")

    def _dynamic_entries(self) -> Iterator[tuple[int, int]]:
        segment = next((each for each in self._segments if each.kind == _DYNAMIC), None)
        if segment:
            count = segment.size // (self._bits // 4)
            for entry in self._table(
                self._layout.dynamic, segment.offset, count, "dynamic section"
            ):
                if entry[0] == 0:
                    break
                yield entry[0], entry[1]

    def _dynamic_string(self, values: dict[int, int], index: int) -> str:
        address = values.get(_STRINGS, -1)
        for segment in self._loaded:
            if segment.address <= address < segment.address + segment.size:
                start = segment.offset + address - segment.address
                return self._string(start + index, start + values.get(_STRINGS_SIZE, segment.size))
        raise Damaged("its table of names lies in no segment")

    def _sections(self) -> list[tuple[str, int, int]]:
        """Return each section's name and range. The loader ignores bad ones, as this does."""
        try:
            layout, count = self._layout.section, self._section_count
            rows = list(self._table(layout, self._sections_at, count, "section headers"))
            if not self._sections_at or self._names_index >= len(rows):
                return []
            _, _, offset, size = rows[self._names_index]
            names = self._read(offset, size, "section names")
        except Damaged:
            return []
        return [
            (as_text(names[name : name + _SHORT_STRING_BYTES]), offset, offset + size)
            for name, kind, offset, size in rows
            if kind != _NO_BITS
        ]

    def _contents(self) -> tuple[DeviceCodeReader, set[str], set[str]]:
        """Return the device code, and the library names and marks among the strings."""
        code = DeviceCodeReader(self._content)
        sections = self._sections()
        if sections and all(end <= self._content.size for _, _, end in sections):
            with_strings = [place for name, *place in sections if name in _STRING_SECTIONS]
            for name, start, end in sections:
                if name in _NVIDIA_SECTIONS:
                    code.read_nvidia(start, end)
                elif name == _AMD_SECTION:
                    code.read_amd(start, end)
        else:
            with_strings = [[each.offset, each.offset + each.size] for each in self._loaded]
            for start, end in _without_overlaps(with_strings):
                code.read_nvidia(start, end, is_section=False)
                code.read_amd(start, end, is_section=False)
        names: set[str] = set()
        marks: set[str] = set()
        for start, end in _without_overlaps(with_strings):
            for at in range(start, end, PIECE_BYTES):
                # Pieces overlap, so that a string which crosses from one to the next is whole.
                size = min(PIECE_BYTES + _SHORT_STRING_BYTES, end - at)
                data = self._content.read(at, size)
                marks.update(keeping().marks_in(data))
                if len(names) < limits.ELF_NAMES:
                    names.update(keeping().library_names_in(data, is_last=at + size == end))
        return code, names, marks


def _without_overlaps(ranges: list[list[int]]) -> Iterator[tuple[int, int]]:
    done = 0
    for start, end in sorted(ranges):
        if end > done:
            yield max(start, done), end
            done = end


def _by_age(code: DeviceCode) -> tuple[bool, int, DeviceCode]:
    return code.kind == "compute", len(code.architecture), code
