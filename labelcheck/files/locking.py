"""Serialises writers by a lock on the folder itself, so that no lock file is left behind."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labelcheck import limits
from labelcheck.errors import LabelcheckError

_held: set[Path] = set()


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Lock a folder against other labelcheck processes; yield False where that is impossible.

    Calls may be nested. The system releases the lock when a process is killed.
    """
    handle = None if folder in _held else _acquire(folder)
    if handle is None:
        yield folder in _held
        return
    _held.add(folder)
    try:
        yield True
    finally:
        _held.remove(folder)
        os.close(handle)


def _acquire(folder: Path) -> int | None:
    if sys.platform == "win32":
        return None
    import fcntl  # Windows has no such module.

    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    deadline = time.monotonic() + limits.LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return handle
        except BlockingIOError:
            time.sleep(0.02)
        except OSError:  # as on some network file systems
            os.close(handle)
            return None
    os.close(handle)
    limit = f"the limit of {limits.LOCK_SECONDS} seconds"
    raise LabelcheckError(f"another process has kept {folder} locked past {limit}")
