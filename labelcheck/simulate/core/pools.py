"""Hosts and pools, as the engine sees them."""

import math
from typing import NamedTuple


class Pool(NamedTuple):
    """Machines that are all alike. A plain host is a pool of one."""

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
    labels: tuple[str, ...] = ()  # by which it is reported, with those that have the same
    pickup: int = 0  # from a job's being ready until a free slot could take it

    @property
    def capacity(self) -> int:
        """The most jobs that it can run at once."""
        return self.maximum * self.slots

    def machine_name(self, number: int) -> str:
        return self.name if self.maximum == 1 else f"{self.name}#{number + 1}"
