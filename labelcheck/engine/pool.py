"""Shares a batch of units with other processes, where there is enough work to repay starting them.

The other processes only save time. What they return is checked like a stored result, and this
process analyses whatever they fail to deliver. So the output does not depend on them.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from labelcheck.engine.units import UnitKey, Units

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Synchronized

_TRIAL_SECONDS = 0.02  # of work in this process, from which the rest is estimated
# The work that repays starting one more process. A spawned one must load everything again.
_FORK_SECONDS, _SPAWN_SECONDS = 0.15, 1.0
_MOST_PROCESSES = 8
_LARGE_BATCH = 150  # Its sequels run at once, so that the work that they reuse need not be kept.


class Analyser(Protocol):
    """Runs units by their kind and key. It can be sent to a spawned process."""

    units: Units

    def unit(self, kind: str, key: Any) -> object: ...

    def sequels(self, kind: str, key: Any) -> Iterable[UnitKey]:
        """Return units that will be needed too, and cost least in the process that ran this one."""


class Processes(NamedTuple):
    """How many processes a run may use, counting its own."""

    most: int = 1
    is_exact: bool = False  # whether to start them however little work there is

    @classmethod
    def available(cls) -> "Processes":
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return cls(min(cores or 1, _MOST_PROCESSES))


class _Batch(NamedTuple):
    analyser: Analyser
    kind: str
    keys: Sequence[Hashable]
    taken: "Synchronized[int]"  # how many of the keys some process has begun

    def run_remaining(self) -> Iterator[UnitKey]:
        """Analyse and yield the next unit that no process has begun, until none is left."""
        while True:
            with self.taken.get_lock():
                number, self.taken.value = self.taken.value, self.taken.value + 1
            if number >= len(self.keys):
                return
            first = (self.kind, self.keys[number])
            for unit in (first, *self.analyser.sequels(*first)):
                self.analyser.unit(*unit)
                yield unit


def prepare(
    analyser: Analyser,
    kind: str,
    keys: Sequence[Hashable],
    processes: Processes,
    least_seconds: Callable[[Any], float] = lambda key: 0.0,
) -> None:
    """Make these units ready, if other processes can help or there are very many.

    Otherwise each is left until it is needed. `least_seconds` is a low estimate of a unit's work.
    With it, a long batch is shared without a trial, and its longest units are not left to the end.
    """
    is_large = len(keys) > _LARGE_BATCH
    if processes.most < 2 and not is_large:
        return
    stale = [key for key in dict.fromkeys(keys) if not analyser.units.is_current(kind, key)]
    cost = _FORK_SECONDS if sys.platform == "linux" else _SPAWN_SECONDS
    began, expected = 0.0, {key: least_seconds(key) for key in stale}
    without_trial = processes.most if processes.is_exact else 1 + int(sum(expected.values()) / cost)
    for done, key in enumerate(stale):
        left, spent = len(stale) - done, time.process_time() - began
        count = without_trial
        if done > 1 and spent > _TRIAL_SECONDS:
            count = 1 + int(spent / (done - 1) * left / cost)
        if (count := min(count, processes.most, left)) > 1:
            longest_first = sorted(stale[done:], key=expected.__getitem__, reverse=True)
            # A system may lack semaphores, or refuse another process.
            with suppress(OSError, ImportError, NotImplementedError):
                _share(analyser, kind, longest_first, count - 1)
            return
        analyser.unit(kind, key)
        for sequel in analyser.sequels(kind, key) if is_large else ():
            analyser.unit(*sequel)
        began = began or time.process_time()  # The first unit also pays for loading the code.


def _share(analyser: Analyser, kind: str, keys: Sequence[Hashable], helpers: int) -> None:
    import multiprocessing  # slow to load, and most runs need no other process
    from concurrent.futures import ProcessPoolExecutor

    default = "fork" if sys.platform == "linux" else "spawn"
    context: Any = multiprocessing.get_context(
        multiprocessing.get_start_method(allow_none=True) or default
    )
    batch = _Batch(analyser, kind, keys, context.Value("l", 0))
    with ProcessPoolExecutor(helpers, context, _start_helper, (batch,)) as pool:
        try:
            shares = [pool.submit(_help) for _ in range(helpers)]
            list(batch.run_remaining())
            for share in shares:
                if not share.exception():
                    analyser.units.adopt(share.result())
        except BaseException:
            for child in multiprocessing.active_children():
                child.kill()
            raise


_batch: _Batch  # in a helper, what it helps with


def _start_helper(batch: _Batch) -> None:
    global _batch
    _batch = batch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process ends its helpers.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _help() -> list[str]:
    return _batch.analyser.units.export(list(_batch.run_remaining()))
