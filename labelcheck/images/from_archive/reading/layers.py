"""Summarises one layer as it streams past, and works out its digests on the way."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from tempfile import TemporaryFile
from typing import IO

from labelcheck.images.from_archive.reading import tar
from labelcheck.images.from_archive.reading.checksums import Checksum, SampleChecksum
from labelcheck.images.from_archive.reading.compressed import compression_of, decompressed
from labelcheck.images.from_archive.reading.contents import ContentReader
from labelcheck.images.from_archive.reading.elf import HEAD_BYTES
from labelcheck.images.from_archive.reading.meter import Meter
from labelcheck.images.from_archive.reading.streams import (
    Content,
    Damaged,
    Extent,
    InMemory,
    Piece,
    Stream,
    watched,
)
from labelcheck.images.from_archive.reading.summary import Fingerprint, Summary, SummaryWriter
from labelcheck.images.from_archive.reading.threads import ahead

NOT_A_LAYER = "it is not a tar archive, whether plain or compressed"
_MEMORY_BYTES = 2 * 1024 * 1024  # a larger file goes through a temporary one
_THREADED_BYTES = 1024 * 1024  # a smaller layer is not worth threads


def summarise_layer(
    pieces: Iterable[Piece], size: int, meter: Meter, extent: Extent | None = None
) -> tuple[Summary, Fingerprint]:
    """Read a layer to its end. `extent` is where the same bytes lie in a file, if they do."""
    checksum, sampled, stored = Checksum(), SampleChecksum(size), sha256()
    unpacked = stored
    with ExitStack() as stack:

        def stage(source: Iterable[Piece]) -> Iterable[Piece]:
            return stack.enter_context(ahead(source)) if size > _THREADED_BYTES else source

        # Hashing a plain layer is the slowest step, so it has a thread to itself.
        read = stage(watched(pieces, checksum.update, sampled.update))
        stream = Stream(stage(watched(read, stored.update)))
        if name := compression_of(stream):
            unpacked, extent = sha256(), None
            plain = stage(watched(decompressed(stream.rest(), name), meter.unpacked))
            stream = Stream(watched(plain, unpacked.update))
        head = stream.peek(tar.BLOCK)
        if head and not tar.is_tar(head):
            raise Damaged(NOT_A_LAYER)
        summary = _LayerWalk(stream, extent, stack).summary(meter)
        stream.drain()
    digest, diff_id = (f"sha256:{each.hexdigest()}" for each in (stored, unpacked))
    return summary, Fingerprint(digest, diff_id, size, checksum.value, sampled.value)


class _LayerWalk:
    def __init__(self, stream: Stream, extent: Extent | None, stack: ExitStack) -> None:
        self._stream = stream
        self._extent = extent
        self._stack = stack
        self._scratch: IO[bytes] | None = None

    def summary(self, meter: Meter) -> Summary:
        writer, reader = SummaryWriter(meter), ContentReader()
        for member in tar.members(self._stream):
            details = {}
            if member.kind == "file":
                head = self._stream.peek(min(member.size, HEAD_BYTES))
                load = partial(self._content, member.size)
                details = reader.details(member.path, member.size, head, load)
            elif member.kind == "sparse":
                details = reader.unread(member.path, "it is stored as a sparse file")
            writer.add(member, details)
        return writer.finish()

    def _content(self, size: int) -> Content:
        """Return the member that the stream is at, in a form that can be read at any offset."""
        if size <= _MEMORY_BYTES:
            return InMemory(self._stream.read(size))
        if self._extent:
            return self._extent.part(self._stream.position, size)
        # One file is overwritten again and again, which is quicker than giving it new pages.
        if self._scratch is None:
            self._scratch = self._stack.enter_context(TemporaryFile())  # noqa: SIM115
        self._scratch.seek(0)
        self._scratch.writelines(self._stream.take(size))
        self._scratch.flush()
        return Extent(self._scratch.fileno(), 0, self._scratch.tell())
