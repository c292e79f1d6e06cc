"""Recognises compressed data, and decompresses it in bounded pieces."""

import sys
from collections.abc import Iterable, Iterator
from io import RawIOBase
from itertools import chain
from typing import Any

from isal import igzip_lib

from labelcheck.images.from_archive.reading.streams import PIECE_BYTES, Damaged, Piece, Stream

_ISAL_ERROR: Any = igzip_lib.IsalError
_MAGIC_BYTES = 6
_DECOMPRESSOR_BYTES = 2**27  # the most that zstd allows itself by default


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
    if name == "zlib":
        return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_ZLIB), _ISAL_ERROR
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
    return _gunzipped(pieces) if name == "gzip" else _frames(pieces, name)


def _frames(pieces: Iterable[Piece], name: str) -> Iterator[bytes]:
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


class _RawFile(RawIOBase):
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._stream = Stream(pieces)

    def readinto(self, buffer: Any) -> int:
        piece = next(self._stream.take(len(buffer)), b"")
        buffer[: len(piece)] = piece
        return len(piece)


def _gunzipped(pieces: Iterable[Piece]) -> Iterator[bytes]:
    """Yield the content of gzip data. Unlike isal's decompressor, its file fragments no memory."""
    from isal import igzip

    try:
        with igzip.open(_RawFile(pieces)) as file:  # type: ignore[no-untyped-call]
            while piece := file.read(PIECE_BYTES):
                yield piece
    except EOFError:
        raise Damaged("its gzip data ends early") from None
    except (igzip.BadGzipFile, _ISAL_ERROR) as error:
        raise Damaged(f"its gzip data is corrupt ({error})") from None
