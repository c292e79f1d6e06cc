"""Decides which value a label should have. docs/fix.md gives this table.

The gpu queue can run anything, so moving a worker off it needs more proof than moving one onto it.
"""

from typing import NamedTuple

from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.routing import FALLBACK_QUEUE, Queue
from labelcheck.reasons import Reason, Why


class Decision(NamedTuple):
    queue: Queue
    doubt: Reason | None = None  # why it needs --unsafe
    moves_row: bool = False


def decide(listed: Queue | None, verdict: Verdict, labelled: Queue | None) -> Decision | None:
    """Return the queue that the label should name, or None if the label is to stay."""
    if listed == "cpu" and verdict == "gpu":
        return Decision("gpu", Reason(Why.ROW_CONTRADICTS_IMAGE), moves_row=True)
    if listed == "cpu" and verdict == "unknown" and labelled == "gpu":
        return Decision("cpu", Reason(Why.ONLY_ROW_SAYS_CPU))
    if listed == "gpu" and verdict == labelled == "cpu":
        return None  # Someone is moving the worker, and has yet to change its row.
    if listed:
        return None if labelled == listed else Decision(listed)
    if verdict == "unknown":
        return None if labelled else Decision(FALLBACK_QUEUE, Reason(Why.QUEUE_UNKNOWN))
    if labelled == verdict:
        return None
    return Decision(verdict, Reason(Why.ONLY_IMAGE_SAYS_CPU) if labelled == "gpu" else None)
