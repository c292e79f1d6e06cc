"""Decides which value a label should have. docs/fix.md gives this table.

The gpu queue can run anything, so moving a worker off it needs more proof than moving one onto it.
"""

from typing import NamedTuple

from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.routing import FALLBACK_QUEUE, Queue


class Decision(NamedTuple):
    queue: Queue
    doubt: str = ""  # why it needs --unsafe; empty if it is safe
    moves_row: bool = False


def decide(listed: Queue | None, verdict: Verdict, labelled: Queue | None) -> Decision | None:
    """Return the queue that the label should name, or None if the label is to stay."""
    if listed == "cpu" and verdict == "gpu":
        doubt = "the manifest says cpu, but the image is built for a GPU"
        return Decision("gpu", doubt, moves_row=True)
    if listed == "cpu" and verdict == "unknown" and labelled == "gpu":
        return Decision("cpu", "only the manifest says that it needs no GPU")
    if listed == "gpu" and verdict == labelled == "cpu":
        return None  # Someone is moving the worker, and has yet to change its row.
    if listed:
        return None if labelled == listed else Decision(listed)
    if verdict == "unknown":
        doubt = "neither a manifest row nor the image says where it belongs"
        return None if labelled else Decision(FALLBACK_QUEUE, doubt)
    if labelled == verdict:
        return None
    return Decision(
        verdict, "only the image says that it needs no GPU" if labelled == "gpu" else ""
    )
