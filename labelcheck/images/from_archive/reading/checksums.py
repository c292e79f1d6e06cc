"""Checksums that tell quickly whether bytes are those that were once verified by their digest."""

import sys
from collections.abc import Iterable, Iterator

from isal import isal_zlib

from labelcheck.images.from_archive.reading.streams import Piece

_SAMPLE_BYTES = 32 * 1024
_SAMPLE_SPACING = 4 * 1024 * 1024


class Checksum:
    """A running CRC-32."""

    def __init__(self) -> None:
        self.value = 0

    def update(self, piece: Piece) -> None:
        self.value = isal_zlib.crc32(piece, self.value)


class SampleChecksum(Checksum):
    """The checksum of evenly spaced samples of some bytes, and of their end."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._position = 0
        self._samples = samples(size)
        self._sample = next(self._samples)

    def update(self, piece: Piece) -> None:
        start, self._position = self._position, self._position + len(piece)
        while self._sample.start < self._position:
            super().update(piece[max(0, self._sample.start - start) : self._sample.stop - start])
            if self._sample.stop > self._position:
                break
            self._sample = next(self._samples, range(sys.maxsize, sys.maxsize))


def samples(size: int) -> Iterator[range]:
    last = max(0, size - _SAMPLE_BYTES)
    for start in range(0, last, _SAMPLE_SPACING):
        yield range(start, min(start + _SAMPLE_BYTES, last))
    yield range(last, size)


def checksum_of(pieces: Iterable[Piece]) -> int:
    checksum = Checksum()
    for piece in pieces:
        checksum.update(piece)
    return checksum.value
