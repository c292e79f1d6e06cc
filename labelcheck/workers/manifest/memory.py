"""Works out the memory of each attempt at a job that keeps running out of memory."""

import math
from typing import Literal, NamedTuple

Policy = Literal["panda", "htcondor"]

POLICIES: tuple[Policy, ...] = ("panda", "htcondor")
DEFAULT_CAP_MB: dict[Policy, int] = {"panda": 512_000, "htcondor": 491_520}
_PANDA_REQUEST_MB = 1024
_PANDA_ATTEMPTS = 3
# HTCondor has no defaults of its own, so those of BPS, which submits the jobs, are used.
BPS_REQUEST_MB = 2048
BPS_RETRIES = 5
BPS_MULTIPLIER = 2  # in BPS's own files; a manifest's empty cell means none


class MemoryPlan(NamedTuple):
    """A manifest row's memory columns. None is an empty cell."""

    request_mb: float | None = None
    multiplier: float | None = None  # 1 or less means none
    cap_mb: float | None = None
    retries: int | None = None

    @property
    def grows(self) -> bool:
        return self.multiplier is not None and self.multiplier > 1


def attempts(plan: MemoryPlan, policy: Policy = "panda") -> list[float]:
    """Return the memory of every attempt, in MB, assuming that each one runs out."""
    cap = plan.cap_mb or DEFAULT_CAP_MB[policy]
    ladder = _panda(plan, cap) if policy == "panda" else _htcondor(plan, cap)
    return [int(memory) if memory == int(memory) else memory for memory in ladder]


def _growing_sizes(request: float, plan: MemoryPlan, cap: float, count: int) -> list[float]:
    ladder = [min(request, cap)]
    while len(ladder) < count:
        ladder.append(min(ladder[-1] * (plan.multiplier or 1), cap))
    # Rounding hides binary noise: 1000 * 1.1 * 1.1 is 1210, not 1210.0000000000002.
    return [round(memory, 6) for memory in ladder]


def _panda(plan: MemoryPlan, cap: float) -> list[float]:
    request = plan.request_mb or _PANDA_REQUEST_MB
    count = plan.retries or _PANDA_ATTEMPTS
    if not plan.grows or request > cap:
        return [request] * count
    return _growing_sizes(request, plan, cap, count)


def _htcondor(plan: MemoryPlan, cap: float) -> list[float]:
    retries = BPS_RETRIES if plan.retries is None else plan.retries
    count = retries + 1 if plan.grows else 1  # with no multiplier, the job is held
    ladder = _growing_sizes(plan.request_mb or BPS_REQUEST_MB, plan, cap, count)
    end = next((at + 1 for at, memory in enumerate(ladder) if memory >= round(cap, 6)), count)
    return [math.floor(memory) for memory in ladder[:end]]
