"""The editor's messages, as a stream that lets the server work whenever none is waiting."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

_CHUNK_BYTES = 64 * 1024


class Inbox(io.RawIOBase):
    """Reads a file descriptor, and calls `when_idle` before it waits for more.

    So all the edits that arrive during one check are applied before the next, with no fixed delay.
    `when_idle` returns the number of seconds after which it is to be called again.
    """

    def __init__(self, descriptor: int, when_idle: Callable[[], float]) -> None:
        self._when_idle = when_idle
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._unread = b""
        self._has_ended = False
        # A thread empties the pipe, so that an editor never blocks on a server that is busy.
        Thread(target=self._receive, args=[descriptor], daemon=True).start()

    def _receive(self, descriptor: int) -> None:
        with suppress(OSError):
            while chunk := os.read(descriptor, _CHUNK_BYTES):
                self._chunks.put(chunk)
        self._chunks.put(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._unread or self._has_ended):
            seconds = self._when_idle() if self._chunks.empty() else None
            with suppress(Empty):
                self._unread = self._chunks.get(timeout=seconds)
                self._has_ended = not self._unread
        taken, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)
