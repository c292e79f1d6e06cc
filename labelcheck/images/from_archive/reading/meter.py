"""Counts what is read from one source, for its limits and for the progress that is shown."""

from collections.abc import Callable
from threading import Lock

from labelcheck import limits
from labelcheck.images.from_archive.reading.streams import Damaged, Piece

Progress = Callable[[int, int | None], None]  # the bytes read so far, and their total if known


class PastLimit(Damaged):
    """Reading must end at once, whether or not the layer at hand turns out to be needed."""


class Meter:
    """Shared by all the threads that read one source. `progress` is called by one at a time."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.total: int | None = None
        self._progress = progress
        self._lock = Lock()
        self._read = self._unpacked = self._entries = self._summary = 0
        self._is_stopped = False

    def stop(self) -> None:
        """Make every thread give up at its next piece."""
        self._is_stopped = True

    def read(self, piece: Piece) -> None:
        self.advance(len(piece))

    def advance(self, size: int) -> None:
        with self._lock:
            self._read += size
            self._check()
            if self._progress:
                self._progress(self._read, self.total)

    def unpacked(self, piece: Piece) -> None:
        with self._lock:
            self._unpacked += len(piece)
            self._check()

    def summarised(self, entries: int, size: int) -> None:
        with self._lock:
            self._entries += entries
            self._summary += size
            self._check()

    def _check(self) -> None:
        if self._is_stopped:
            raise PastLimit("reading was stopped")
        if max(self._read, self._unpacked) > limits.ARCHIVE_BYTES:
            raise PastLimit(f"larger than the limit of {limits.ARCHIVE_BYTES // limits.GB} GB")
        if self._unpacked > limits.EXPANSION_BYTES + limits.EXPANSION_RATIO * self._read:
            ratio = limits.EXPANSION_RATIO
            raise PastLimit(f"it unpacks to more than the limit of {ratio} times its size")
        if self._entries > limits.IMAGE_ENTRIES:
            raise PastLimit(f"past the limit of {limits.IMAGE_ENTRIES:,} entries")
        if self._summary > limits.SUMMARY_BYTES:
            size = limits.SUMMARY_BYTES // limits.GB
            raise PastLimit(f"its paths and texts are past the limit of {size} GB")
