"""Decides where the dispatcher sends a request, for both the rules and the simulator."""

from typing import Literal, NamedTuple

Queue = Literal["cpu", "gpu"]
QUEUES: tuple[Queue, ...] = ("gpu", "cpu")
REQUEST_TYPES = ("interface", "compute", "preview")
FALLBACK_QUEUE: Queue = "gpu"
# The routing label only picks the queue. This one makes the runtime hand over a GPU.
GRANT_LABEL, GRANT_VALUE = "com.nvidia.volumes.needed", "nvidia_driver"
GRANT = f'{GRANT_LABEL}="{GRANT_VALUE}"'
STANDARD_KEY = "isGPUWorker"

_SYNONYMS: dict[str, Queue] = {"1": "gpu", "yes": "gpu", "0": "cpu", "no": "cpu"}


class Vocabulary(NamedTuple):
    """The label's value for each queue."""

    gpu: str = "true"
    cpu: str = "false"

    def word_for(self, queue: Queue) -> str:
        return self.gpu if queue == "gpu" else self.cpu

    def recognise(self, label: str | None) -> Queue | None:
        """Return the queue that a label's value names, or None if the dispatcher would not know."""
        word = (label or "").strip().lower()
        named = (queue for queue in QUEUES if self.word_for(queue).lower() == word)
        return next(named, _SYNONYMS.get(word) if self == STANDARD else None)

    def route(self, label: str | None, request_type: str = "compute") -> Queue:
        if request_type == "interface":
            return "cpu"
        return self.recognise(label) or FALLBACK_QUEUE


STANDARD = Vocabulary()
