"""Spreads reading over several cores.

Decompressing, hashing and reading all release Python's lock, so threads are enough, and there is
no other process to count or to stop.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

from labelcheck.images.from_archive.reading.streams import Piece

_T = TypeVar("_T")

_PIECES_AHEAD = 4
_WORKERS = 4  # each keeps up to three cores busy
_TURN_SECONDS = 0.0002


@contextmanager
def short_turns() -> Iterator[None]:
    """Keep a thread that runs Python from stalling the others for 5 ms at each piece."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_TURN_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


@contextmanager
def ahead(pieces: Iterable[Piece]) -> Iterator[Iterator[Piece]]:
    """Give pieces that another thread makes a little in advance, until the block ends."""
    queue: Queue[Piece | Exception | None] = Queue(_PIECES_AHEAD)
    closed = Event()

    def produce() -> None:
        try:
            for piece in pieces:
                queue.put(piece)
                if closed.is_set():
                    return
            queue.put(None)
        except Exception as error:
            queue.put(error)

    def consume() -> Iterator[Piece]:
        while (item := queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item

    thread = Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        closed.set()
        with suppress(Empty):
            while True:
                queue.get_nowait()
        if not isinstance(sys.exception(), KeyboardInterrupt):  # it may be waiting for a pipe
            thread.join()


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
