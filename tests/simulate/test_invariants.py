"""Each check passes on a true log, and fails once the log is tampered with."""

import pytest

from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.dispatch.dispatcher import run_dispatch
from labelcheck.simulate.dispatch.invariants import check_dispatch
from labelcheck.simulate.dispatch.model import Deployed, DispatchLoad, SimRequest
from labelcheck.simulate.queue.invariants import check_queue
from labelcheck.workers.manifest.memory import MemoryPlan
from tests.simulate.workloads import run


def tampered(log, kind, change):
    """The last event of that kind is replaced by those that `change` gives."""
    position = max(at for at, event in enumerate(log) if event.kind == kind)
    return [*log[:position], *change(log[position]), *log[position + 1 :]]


@pytest.mark.parametrize(
    ("kind", "change", "expected"),
    [
        ("start", lambda event: [event._replace(gpus=(0, *event.gpus))], "gpu-shared"),
        ("release", lambda event: [], "gpu-leaked"),
        ("release", lambda event: [event._replace(gpus=event.gpus[1:])], "gpu-leaked"),
        ("leave", lambda event: [event._replace(outcome="timed-out")], "timed-out"),
        ("start", lambda event: [], "never-ran"),
    ],
)
def test_queue_checks(kind, change, expected):
    tasks = [{"gpus": 2, "seconds": 10}] * 2
    done = run({"hosts": [{"name": "node", "gpus": 4}], "jobs": [{"name": "a", "tasks": tasks}]})
    assert check_queue(done.load, done.log) == []
    assert check_queue(done.load, tampered(done.log, kind, change))[0].kind == expected


@pytest.mark.parametrize(
    ("kind", "change", "expected"),
    [
        ("start", lambda e: [e._replace(machine=e.machine._replace(pool=0))], "gpu-work-on-cpu"),
        ("arrive", lambda event: [event._replace(kind="fall-back"), event], "fallback-routing"),
        ("start", lambda event: [], "never-ran"),
        ("start", lambda event: [event._replace(memory_mb=99)], "out-of-memory"),
    ],
)
def test_dispatch_checks(kind, change, expected):
    workload = DispatchLoad(
        pools=[Pool("small", 0, 1, frozenset(["cpu"])), Pool("large", 1, 1, frozenset(["gpu"]))],
        missing_images={"small": frozenset(), "large": frozenset()},
        workers={"segment": Deployed("true", "gpu", True, MemoryPlan())},
        requests=[SimRequest("segment", "compute", 0, 10, needs_mb=100)],
        changes=[],
        retry="panda",
        cpu_slowdown=1,
    )
    log = run_dispatch(workload, lambda share: None)
    assert check_dispatch(workload, log) == []
    found = check_dispatch(workload, tampered(log, kind, change))
    assert [violation.kind for violation in found] == [expected]
