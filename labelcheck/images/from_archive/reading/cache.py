"""Keeps the summaries of layers in the user's cache folder, under their verified digests.

A file ends with a checksum of the rest, and is passed over if that is wrong. So it is written in
place, and neither a signal nor another run can leave anything that does harm.
"""

import json
import os
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import labelcheck
from labelcheck import limits
from labelcheck.images.from_archive.reading.checksums import Checksum
from labelcheck.images.from_archive.reading.streams import Extent, pieces_of, watched
from labelcheck.images.from_archive.reading.summary import Fingerprint, Summary

_HEAD_BYTES = 256
_CHECKSUM_BYTES = 4
_LEAST_FILE_BYTES = 4096
# All that decides what a summary holds, under the package's folder.
_READER = (
    "images/from_archive/reading/*.py",
    "images/from_archive/model.py",
    "data/kept.toml",
    "limits.py",
    "masking.py",
)


class LayerCache:
    """A cache that cannot be read or written is simply not used."""

    def __init__(self, is_used: bool) -> None:
        self._folder = _private_folder() if is_used else None
        self._has_grown = False

    def load(self, digest: str) -> tuple[Summary, Fingerprint] | None:
        if self._folder is None:
            return None
        path = self._folder / _name(digest)
        with suppress(OSError, ValueError, TypeError), open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            whole = Extent(file.fileno(), 0, size)
            head, checksum, summary = whole.read(0, _HEAD_BYTES), Checksum(), Summary()
            checksum.update(head)
            body = whole.part(_HEAD_BYTES, size - _HEAD_BYTES - _CHECKSUM_BYTES)
            for piece in watched(pieces_of(body), checksum.update):
                summary.file.write(piece)
            fingerprint = Fingerprint(*json.loads(head))
            stated = whole.read(size - _CHECKSUM_BYTES, _CHECKSUM_BYTES)
            if int.from_bytes(stated) == checksum.value and fingerprint.digest == digest:
                with suppress(OSError):
                    os.utime(path)
                return summary, fingerprint
        return None

    def store(self, summary: Summary, fingerprint: Fingerprint) -> None:
        """Keep a summary under the digest that was computed from the layer's own bytes."""
        if self._folder is None:
            return
        path = self._folder / _name(fingerprint.digest)
        checksum, piece = Checksum(), json.dumps(fingerprint).encode().ljust(_HEAD_BYTES)
        self._has_grown = True
        with suppress(OSError):
            path.unlink(missing_ok=True)
            with open(path, "xb", opener=_open_private) as file:
                summary.file.seek(0)
                while piece:
                    checksum.update(piece)
                    file.write(piece)
                    piece = summary.file.read(limits.MB)
                file.write(checksum.value.to_bytes(_CHECKSUM_BYTES))

    def has_seen(self, stamp: str) -> bool:
        """Return whether the bytes that a stamp describes were found sound."""
        return self._folder is not None and os.path.exists(self._folder / _name(stamp))

    def note_seen(self, stamp: str) -> None:
        if self._folder is not None:
            self._has_grown = True
            with suppress(OSError):
                os.close(_open_private(self._folder / _name(stamp), os.O_CREAT | os.O_WRONLY))

    def trim(self) -> None:
        """Delete what was used longest ago, until the rest is within the limit."""
        if self._folder is None or not self._has_grown:
            return
        files = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):
                    status = path.stat()
                    files.append((status.st_mtime, max(status.st_size, _LEAST_FILE_BYTES), path))
        room = limits.LAYER_CACHE_BYTES
        for _, size, path in sorted(files, reverse=True):
            room -= size
            if room < 0:
                with suppress(OSError):
                    path.unlink()


def _open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _private_folder() -> Path | None:
    """Return the cache's folder, unless someone else could have written to it."""
    from platformdirs import user_cache_path

    with suppress(OSError, RuntimeError):
        folder = user_cache_path("labelcheck") / "layers"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return folder
    return None


def _name(key: str) -> str:
    return sha256(_reader_version() + key.encode()).hexdigest()


@cache
def _reader_version() -> bytes:
    package = Path(labelcheck.__file__).parent
    paths = sorted(path for pattern in _READER for path in package.glob(pattern))
    return sha256(labelcheck.__version__.encode() + b"".join(map(Path.read_bytes, paths))).digest()
