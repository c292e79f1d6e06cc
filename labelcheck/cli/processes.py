"""Decides how many processes a command may use."""

import os
from typing import TYPE_CHECKING

from labelcheck.errors import LabelcheckError, clipped

if TYPE_CHECKING:
    from labelcheck.engine.pool import Processes

_VARIABLE = "LABELCHECK_PROCESSES"
_MOST = 60  # Windows can wait for no more.
# A program that calls `main` gets no other processes, since a spawned one would run it again.
owns_process = False


def allowed() -> "Processes":
    from labelcheck.engine.pool import Processes  # A replayed run needs none.

    wanted = os.environ.get(_VARIABLE, "").strip()
    if not wanted:
        return Processes.available() if owns_process else Processes()
    if wanted not in map(str, range(1, _MOST + 1)):
        cause = f"must be a whole number from 1 to {_MOST}, not `{clipped(wanted)}`"
        raise LabelcheckError(f"{_VARIABLE} {cause}")
    return Processes(int(wanted), is_exact=True)
