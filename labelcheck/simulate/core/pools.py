"""The hosts of a queue scenario and the pools of a dispatch scenario."""

import math
from typing import NamedTuple


class Pool(NamedTuple):
    """A group of identical machines. A plain host is a pool of one."""

    name: str
    gpus: int
    slots: int
    serves: frozenset[str]  # runner labels, or queues
    memory_mb: float = math.inf
    minimum: int = 1
    maximum: int = 1
    boot: int = 0
    idle: int = 0
    cost_per_hour: float = 0
    labels: tuple[str, ...] = ()  # pools with the same labels are reported together
    pickup: int = 0  # how long a free slot takes to start a job
