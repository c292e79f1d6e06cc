"""Moves bytes in bounded pieces: from a file, through a decompressor, and between threads.

Decompressing, hashing and reading all release Python's lock, so threads are enough to use several
cores, and there is no other process to count or to stop.
"""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from queue import Empty, Queue
from threading import Event, Thread
from typing import Any, NamedTuple, Protocol, TypeVar

from isal import igzip_lib, isal_zlib

Piece = bytes | memoryview
_T = TypeVar("_T")

PIECE_BYTES = 512 * 1024
_PIECES_AHEAD = 4
_WORKERS = 4  # each keeps up to three cores busy
_MAGIC_BYTES = 6
_DECOMPRESSOR_BYTES = 2**27  # the most that zstd allows itself by default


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
        return os.pread(self.descriptor, size, self.start + offset) if size > 0 else b""

    def part(self, offset: int, size: int) -> "Extent":
        return Extent(self.descriptor, self.start + offset, min(size, self.size - offset))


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


class Checksum:
    def __init__(self) -> None:
        self.value = 0

    def update(self, piece: Piece) -> None:
        self.value = isal_zlib.crc32(piece, self.value)


def watched(pieces: Iterable[Piece], *watchers: Callable[[Piece], object]) -> Iterator[Piece]:
    """Yield each piece once the watchers have seen it."""
    for piece in pieces:
        for watch in watchers:
            watch(piece)
        yield piece


def ahead(pieces: Iterable[Piece]) -> Generator[Piece, None, None]:
    """Yield pieces that another thread makes a little in advance. Closing this ends the thread."""
    queue: Queue[Piece | BaseException | None] = Queue(_PIECES_AHEAD)
    closed = Event()

    def produce() -> None:
        try:
            for piece in pieces:
                queue.put(piece)
                if closed.is_set():
                    return
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    thread = Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (item := queue.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        closed.set()
        with suppress(Empty):
            while True:
                queue.get_nowait()
        if not _is_interrupted():  # the thread may be waiting for a pipe
            thread.join()


def _is_interrupted() -> bool:
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def in_parallel(tasks: Sequence[Callable[[], _T]], stop: Callable[[], None]) -> list[_T]:
    """Return each task's result. At the first failure, `stop` must make the others give up."""
    results: dict[int, _T] = {}
    failures: list[Exception] = []
    waiting = iter(list(enumerate(tasks)))

    def work() -> None:
        try:
            for index, task in waiting:
                results[index] = task()
        except Exception as error:
            failures.append(error)
            stop()

    count = min(len(tasks), os.cpu_count() or 1, _WORKERS)
    threads = [Thread(target=work, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except KeyboardInterrupt:
        stop()
        raise
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(tasks))]


def compression(head: bytes) -> str:
    """Return the name of the compression that data starts with, or an empty string."""
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    if head.startswith(b"\x28\xb5\x2f\xfd") or head[1:4] == b"\x2a\x4d\x18":  # or a skippable frame
        return "zstd"
    if head.startswith(b"BZh") and head[4:6] in (b"1A", b"\x17r"):
        return "bzip2"
    return "xz" if head.startswith(b"\xfd7zXZ\0") else ""


def compression_of(stream: Stream) -> str:
    return compression(stream.peek(_MAGIC_BYTES))


def _decompressor(name: str) -> tuple[Any, Any]:
    """Return a decompressor for one frame, and the error that it raises."""
    if name in ("gzip", "zlib"):
        flag = igzip_lib.DECOMP_GZIP if name == "gzip" else igzip_lib.DECOMP_ZLIB
        return igzip_lib.IgzipDecompressor(flag=flag), igzip_lib.IsalError
    if name == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.ZstdDecompressor(), zstd.ZstdError
    if name == "xz":
        import lzma

        return lzma.LZMADecompressor(memlimit=_DECOMPRESSOR_BYTES), lzma.LZMAError
    import bz2

    return bz2.BZ2Decompressor(), OSError


def decompressed(pieces: Iterable[Piece], name: str) -> Iterator[bytes]:
    """Yield the content of all the frames of compressed data, in bounded pieces."""
    pieces = filter(None, pieces)
    left = b""
    while first := _next_frame(chain([left], pieces)):
        decompressor, failure = _decompressor(name)
        data: Piece | None = first
        while not decompressor.eof:
            if data is None:
                raise Damaged(f"its {name} data ends early")
            try:
                output = decompressor.decompress(data, PIECE_BYTES)
            except failure as error:
                raise Damaged(f"its {name} data is corrupt ({error})") from None
            if output:
                yield output
            is_hungry = decompressor.needs_input and not decompressor.eof
            data = next(pieces, None) if is_hungry and len(output) < PIECE_BYTES else b""
        left = decompressor.unused_data


def _next_frame(pieces: Iterator[Piece]) -> bytes:
    """Return the first bytes of the next frame, past the zeros that pad a compressed archive."""
    return next(filter(None, (bytes(piece).lstrip(b"\0") for piece in pieces)), b"")
