"""Shows on a terminal that a long analysis is still going on."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from labelcheck.engine.units import Units

QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.2


@contextmanager
def waiting(activity: str) -> Iterator[None]:
    """Show a line of progress once the body has taken a while, and erase it at the end."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    ended = threading.Event()
    thread = threading.Thread(target=_show, args=(activity, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _show(activity: str, ended: threading.Event) -> None:
    """Write to the descriptor itself, since a fork must not find the stream's lock taken."""
    began, before, line = time.monotonic(), Units.analysed, ""
    with suppress(OSError):
        while not ended.wait(_REFRESH_SECONDS if line else QUIET_SECONDS):
            done, seconds = Units.analysed - before, time.monotonic() - began
            line = f"{activity}: {done:,} files and builds read in {seconds:.0f} s"
            os.write(sys.stderr.fileno(), f"\r{line}".encode())
        if line:
            os.write(sys.stderr.fileno(), f"\r{' ' * len(line)}\r".encode())
