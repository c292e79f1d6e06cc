"""The files of the cache. They lie in git's own folder, where no pull request can put a file."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import labelcheck
from labelcheck import limits
from labelcheck.files.reads import digest, hasher

_BUFFER_BYTES = 256 * 1024


class CacheFolder:
    """Holds lines of ASCII by key. A damaged or unwritable file counts as absent."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @classmethod
    def of(cls, root: Path) -> "CacheFolder | None":
        """Return the cache of the repository that a folder lies in, if it lies in one."""
        with suppress(OSError, ValueError):
            for folder in (root, *root.parents):
                git = folder / ".git"
                if git.is_file():  # A worktree or a submodule names its folder here.
                    git = folder / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
                if git.exists():
                    return cls(git / "labelcheck") if (git / "HEAD").is_file() else None
        return None

    def load(self, key: object) -> list[str]:
        """Return the lines that were saved under a key, or none."""
        with suppress(OSError, ValueError), open(self._file(key), "rb", _BUFFER_BYTES) as stream:
            expected, lines, checksum = stream.readline(), [], hasher()
            for data in stream:
                checksum.update(data)
                lines.append(data[:-1].decode("ascii"))
            if expected == _header(checksum.hexdigest()):
                return lines
        return []

    def save(self, key: object, lines: Iterable[str]) -> None:
        """Write lines under their checksum. Of two runs that do so at once, the later one wins."""
        file, checksum = self._file(key), hasher()
        draft = file.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            self._path.mkdir(exist_ok=True)
            with open(draft, "wb", _BUFFER_BYTES) as stream:
                stream.write(_header(checksum.hexdigest()))  # to leave room for the real one
                for line in lines:
                    data = f"{line}\n".encode("ascii")
                    checksum.update(data)
                    stream.write(data)
                stream.seek(0)
                stream.write(_header(checksum.hexdigest()))
            draft.replace(file)
            self._prune()

    def _prune(self) -> None:
        """Delete the files of other installations, and the oldest files past the limits."""
        count = size = 0
        for entry in sorted(os.scandir(self._path), key=lambda each: -each.stat().st_mtime_ns):
            count, size = count + 1, size + entry.stat().st_size
            is_within_limits = count <= limits.CACHE_FILES and size <= limits.CACHE_BYTES
            if not (is_within_limits and entry.name.startswith(self._installation)):
                count, size = count - 1, size - entry.stat().st_size
                os.unlink(entry)

    def _file(self, key: object) -> Path:
        return self._path / f"{self._installation}-{digest(ascii(key))}"

    @cached_property
    def _installation(self) -> str:
        """A text that changes whenever labelcheck or a library is changed."""
        folders = (path for path in sys.path if path.endswith("-packages") and os.path.isdir(path))
        libraries = [os.stat(path).st_mtime_ns for path in folders]
        own = sorted(_stamps(labelcheck.__path__[0]))
        return digest(ascii((labelcheck.__version__, sys.version, libraries, own)))


def _header(checksum: str) -> bytes:
    return f"{checksum}\n".encode()


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.is_file():
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__":
            yield from _stamps(entry.path)
