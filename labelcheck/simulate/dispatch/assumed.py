"""The dispatch scenario that runs when none is given: every worker gets every type of request."""

from typing import Any

from labelcheck.errors import LabelcheckError
from labelcheck.knowledge.routing import REQUEST_TYPES
from labelcheck.simulate.dispatch.workers import WorkerDirectory
from labelcheck.simulate.scenario.draft import ScenarioDraft
from labelcheck.workers.manifest.memory import attempts

_SECONDS = {"interface": 2, "compute": 120, "preview": 10}
_GAP_SECONDS = 20
_CPU_SLOWDOWN = 10
_MEMORY_MB = 64_000


def draft_scenario(directory: WorkerDirectory) -> ScenarioDraft:
    names = [name for name in directory.deployed if name not in directory.redundant]
    if not names:
        raise LabelcheckError("the project has no worker to simulate")
    largest = max(attempts(directory.deployed[name].memory)[0] for name in names)
    memory = max(_MEMORY_MB, largest)
    pairs = [(name, request_type) for name in names for request_type in REQUEST_TYPES]
    cpu: dict[str, Any] = {"name": "cpu-box", "queues": ["cpu"], "gpus": 0, "concurrency": 4}
    gpu: dict[str, Any] = {"name": "gpu-box", "queues": ["gpu"], "gpus": 1, "concurrency": 1}
    cpu |= {"memory_mb": memory, "cost_per_hour": 0.2}
    gpu |= {"memory_mb": memory, "cost_per_hour": 1}
    data = {
        "version": 1,
        "retry": next(filter(None, (directory.deployed[n].retry for n in names)), "panda"),
        "cpu_slowdown": _CPU_SLOWDOWN,
        "pools": [cpu, gpu],
        "requests": [
            {"worker": name, "type": kind, "at": turn * _GAP_SECONDS, "seconds": _SECONDS[kind]}
            for turn, (name, kind) in enumerate(pairs)
        ],
    }
    durations = ", ".join(f"{kind} {seconds} s" for kind, seconds in _SECONDS.items())
    assumptions = [
        f"Each worker gets one request of each type; a request arrives every {_GAP_SECONDS} s.",
        f"Durations: {durations}; GPU work takes {_CPU_SLOWDOWN} times as long without a GPU.",
        *(
            f"{pool['name']} runs {pool['concurrency']} at a time in {memory:,.0f} MB, "
            f"and costs {pool['cost_per_hour']:.2f} an hour."
            for pool in (cpu, gpu)
        ),
        "No request runs out of memory.",
    ]
    return ScenarioDraft(data, assumptions)
