"""Walks the members of a tar stream.

`tarfile` is not used: it keeps every member in memory, reads an extended header of any size whole,
and takes a damaged header for the archive's end.
"""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.images.from_archive.reading.streams import Content, Damaged

BLOCK = 512
_END = bytes(BLOCK)
_KINDS = {b"1": "hard link", b"2": "link", b"5": "folder"} | dict.fromkeys(
    (b"3", b"4", b"6"), "special"
)
_LONG_FIELDS = {b"L": b"path", b"K": b"linkpath"}
_EXTENSIONS = (b"x", b"g", *_LONG_FIELDS)
_EXTENSIONS_IN_A_ROW = 16
_NUMBER_CHARS = 20


class Member(NamedTuple):
    path: str  # absolute, with no `..` left in it
    kind: str  # a FileKind, `hard link` or `sparse`
    size: int
    target: str
    is_executable: bool


class Reader(Protocol):
    position: int

    def read(self, size: int) -> bytes: ...

    def skip(self, size: int) -> None: ...


class Seeker:
    """A reader that skips without reading."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self.position = 0

    def read(self, size: int) -> bytes:
        data = self._content.read(self.position, size)
        self.position += len(data)
        return data

    def skip(self, size: int) -> None:
        self.position = min(self.position + size, self._content.size)


def is_tar(head: bytes) -> bool:
    """Return whether data starts with a member's header, or with the end of an empty archive."""
    return head[:BLOCK] == _END or (len(head) >= BLOCK and _has_right_sum(head[:BLOCK]))


def inside(path: str) -> str:
    """Return a path as an absolute one. As at a real root, `..` leads no higher."""
    return posixpath.normpath("/" + path.lstrip("/"))


def members(reader: Reader) -> Iterator[Member]:
    """Yield each member, with the reader at its content. What the caller leaves is skipped."""
    fields: dict[bytes, bytes] = {}
    extensions = 0
    while (header := reader.read(BLOCK)) and header != _END:
        if len(header) < BLOCK:
            raise Damaged("it ends early, within a tar header")
        if not _has_right_sum(header):
            raise Damaged(f"the tar header at byte {reader.position - BLOCK:,} is corrupt")
        flag, stored = header[156:157], _number(header[124:136])
        if flag in _EXTENSIONS:
            extensions += 1
            if stored > limits.TAR_HEADER_BYTES or extensions > _EXTENSIONS_IN_A_ROW:
                size = limits.TAR_HEADER_BYTES // limits.MB
                raise Damaged(f"a tar header is past the limit of {size} MB, or never ends")
            fields |= _extension(flag, reader.read(stored + -stored % BLOCK)[:stored])
            continue
        stored = 0 if flag in _KINDS else _decimal(fields.get(b"size"), stored)
        member = _member(header, fields, stored)
        has_more_holes = flag == b"S" and header[482]
        while has_more_holes:
            has_more_holes = reader.read(BLOCK)[504:505].strip(b"\0") != b""
        end = reader.position + stored
        yield member
        if stored:
            reader.skip(end + -stored % BLOCK - reader.position)
            if reader.position < end:
                raise Damaged(f"it ends early, within {clipped(member.path[1:])}")
        fields, extensions = {}, 0


def _member(header: bytes, fields: dict[bytes, bytes], size: int) -> Member:
    flag = header[156:157]
    name = fields.get(b"GNU.sparse.name") or fields.get(b"path")
    if not name:
        prefix = _string(header[345:500]) if header[257:263] == b"ustar\0" else b""
        name = prefix + b"/" + _string(header[:100])
    kind = _KINDS.get(flag) or ("folder" if name.endswith(b"/") else "file")
    target = (fields.get(b"linkpath") or _string(header[157:257])) if "link" in kind else b""
    if max(len(name), len(target)) > limits.PATH_BYTES:
        raise Damaged(f"a path is longer than the limit of {limits.PATH_BYTES:,} bytes")
    real_size = fields.get(b"GNU.sparse.realsize") or fields.get(b"GNU.sparse.size")
    if flag == b"S":
        kind, size = "sparse", _number(header[483:495])
    elif real_size and kind == "file":
        kind, size = "sparse", _decimal(real_size, size)
    is_executable = bool(_number(header[100:108]) & 0o111)
    return Member(inside(as_text(name)), kind, size, as_text(target), is_executable)


def as_text(name: bytes) -> str:
    """Return a file's name as text, with escapes for the bytes that are not UTF-8."""
    return _string(name).decode("utf-8", "backslashreplace")


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _extension(flag: bytes, data: bytes) -> dict[bytes, bytes]:
    """Return the fields that a pax or GNU header sets for the next member."""
    if flag in _LONG_FIELDS:
        return {_LONG_FIELDS[flag]: _string(data)}
    fields, at = {}, 0
    while flag == b"x" and data[at : at + 1].strip(b"\0"):
        digits = data[at : at + _NUMBER_CHARS].partition(b" ")[0]
        end = at + _decimal(digits, 0)
        key, equals, value = data[at + len(digits) + 1 : end].partition(b"=")
        if not equals or end > len(data):
            raise Damaged("a pax header is corrupt")
        fields[key], at = value[:-1], end
    return fields


def _decimal(digits: bytes | None, default: int) -> int:
    if not digits:
        return default
    if not digits.isdigit() or len(digits) >= _NUMBER_CHARS - 1:
        raise Damaged("a pax header is corrupt")
    return int(digits)


def _number(field: bytes) -> int:
    digits = _string(field).strip()
    if field[0] == 0x80 and not any(field[1:-7]):
        return int.from_bytes(field[1:])
    if digits.strip(b"01234567"):
        raise Damaged("a number in a tar header is corrupt")
    return int(digits or b"0", 8)


def _has_right_sum(header: bytes) -> bool:
    stated = header[148:156].strip(b"\0 ").lstrip(b"0")
    # Most of a header is zeros, and dropping them is quicker than adding them.
    total = sum(header.translate(None, b"\0")) - sum(header[148:156]) + 8 * ord(" ")
    return stated == b"%o" % total
