"""Bytes in bounded pieces, and bytes that can be read at any offset."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from threading import Lock
from typing import NamedTuple, Protocol

Piece = bytes | memoryview

PIECE_BYTES = 512 * 1024
_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_seeking = Lock()


class Damaged(Exception):
    """An image cannot be used. The message is the cause, without the source's name."""


class Content(Protocol):
    """Bytes that can be read at any offset."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes:
        """Return the bytes at an offset, or as many of them as there are."""


class InMemory(NamedTuple):
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]


class Extent(NamedTuple):
    """A part of an open file. It is not mapped, since mapped pages count as memory in use."""

    descriptor: int
    start: int
    size: int

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return _read_at(self.descriptor, size, self.start + offset) if size > 0 else b""

    def part(self, offset: int, size: int) -> "Extent":
        return Extent(self.descriptor, self.start + offset, min(size, self.size - offset))


def open_extent(path: str | bytes) -> Extent:
    """Return a whole file, through a descriptor that the caller closes. It may not be a link."""
    descriptor = os.open(path, os.O_RDONLY | _OPEN_FLAGS)
    return Extent(descriptor, 0, os.fstat(descriptor).st_size)


def _read_at(descriptor: int, size: int, offset: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(descriptor, size, offset)
    with _seeking:  # on Windows
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, offset, os.SEEK_SET)
        data = os.read(descriptor, size)
        os.lseek(descriptor, position, os.SEEK_SET)
        return data


def pieces_of(content: Content) -> Iterator[bytes]:
    return (content.read(at, PIECE_BYTES) for at in range(0, content.size, PIECE_BYTES))


class Stream:
    """Reads pieces of any length as one run of bytes."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._pieces = iter(pieces)
        self._rest = memoryview(b"")
        self._failure: Exception | None = None
        self.position = 0

    def take(self, size: int) -> Iterator[memoryview]:
        """Yield the next `size` bytes, or as many as there are, without copying them."""
        while size > 0:
            if not self._rest:
                piece = self._next_piece()
                if piece is None:
                    return
                self._rest = memoryview(piece)
            taken, self._rest = self._rest[:size], self._rest[size:]
            self.position += len(taken)
            size -= len(taken)
            yield taken

    def _next_piece(self) -> Piece | None:
        """Return the next piece. A source that has failed fails again, and does not seem to end."""
        if self._failure:
            raise self._failure
        try:
            return next(self._pieces, None)
        except Exception as error:
            self._failure = error
            raise

    def read(self, size: int) -> bytes:
        if size > len(self._rest):
            return b"".join(self.take(size))
        taken, self._rest = self._rest[:size], self._rest[size:]
        self.position += size
        return bytes(taken)

    def peek(self, size: int) -> bytes:
        if size > len(self._rest):
            head = self.read(size)
            self.position -= len(head)
            self._rest = memoryview(head + self._rest)
        return bytes(self._rest[:size])

    def skip(self, size: int) -> None:
        for _ in self.take(size):
            pass

    def rest(self) -> Iterator[memoryview]:
        return self.take(sys.maxsize)

    def drain(self) -> None:
        self.skip(sys.maxsize)


def watched(pieces: Iterable[Piece], *watchers: Callable[[Piece], object]) -> Iterator[Piece]:
    """Yield each piece once the watchers have seen it."""
    for piece in pieces:
        for watch in watchers:
            watch(piece)
        yield piece
