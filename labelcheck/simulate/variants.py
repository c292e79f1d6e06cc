"""What `--compare` sets side by side."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from labelcheck.simulate.dispatch import model as dispatch
from labelcheck.simulate.dispatch.run import DispatchRun
from labelcheck.simulate.dispatch.scenario import DispatchScenario, one_gpu_queue
from labelcheck.simulate.dispatch.workers import list_workers
from labelcheck.simulate.experiment import Run, Variant
from labelcheck.simulate.queue import model as queue
from labelcheck.simulate.queue.run import QueueRun
from labelcheck.simulate.queue.scenario import QueueScenario, everything_on_the_queue
from labelcheck.simulate.sweep import AS_GIVEN, Settings, Sweep, Workload
from labelcheck.source import Source

if TYPE_CHECKING:
    from labelcheck.project import Project

QueueSide = tuple[str, Callable[[int], queue.QueueLoad]]  # a name, and a workload for each seed


def queue_sides(sources: Sequence[Source]) -> list[QueueSide]:
    workloads = [QueueScenario(source).workload for source in sources]
    return list(zip(_names(sources), workloads, strict=True))


def queue_variants(
    sides: Sequence[QueueSide], compare: bool, sweep: Sweep = AS_GIVEN
) -> list[Variant]:
    """Several sides against each other; or one, against itself with the queue for all."""
    if compare and len(sides) == 1:
        today = sides[0][1]
        sides = [
            ("today", today),
            ("all on the queue", lambda s: everything_on_the_queue(today(s))),
        ]
    return _swept(sides, sweep, QueueRun)


def dispatch_variants(
    project: "Project", sources: Sequence[Source], compare: bool, sweep: Sweep
) -> list[Variant]:
    """Several scenarios against each other; or one, under today's labels and two alternatives."""
    directory = list_workers(project.fleet, project.workloads.items)
    workloads = [DispatchScenario(source, directory).workload for source in sources]
    sides: list[tuple[str, Callable[[int], dispatch.DispatchLoad]]]
    sides = list(zip(_names(sources), workloads, strict=True))
    if compare and len(sources) == 1:
        from labelcheck.fix.plan import plan_fixes

        today, fleet = workloads[0], plan_fixes(project, unsafe=True).project.fleet
        fixed = list_workers(fleet, project.workloads.items).deployed
        sides = [
            ("today", today),
            ("labels fixed", lambda seed: today(seed)._replace(workers=fixed)),
            ("one GPU queue", lambda seed: one_gpu_queue(today(seed))),
        ]
    return _swept(sides, sweep, DispatchRun)


def _swept(
    sides: Sequence[tuple[str, Callable[[int], Workload]]],
    sweep: Sweep,
    make_run: Callable[[Workload], Run],
) -> list[Variant]:
    def variant(name: str, draw: Callable[[int], Workload], setup: Settings) -> Variant:
        words = [name] * (len(sides) > 1 or not setup) + [f"{k}={v}" for k, v in setup.items()]
        changed = sweep.applied(draw, setup)
        return Variant(" ".join(words), lambda seed: make_run(changed(seed)), setup)

    return [variant(name, draw, setup) for name, draw in sides for setup in sweep.setups]


def _names(sources: Sequence[Source]) -> list[str]:
    """The files' own names, or their paths if those would not tell them apart."""
    stems = [source.path.rpartition("/")[2].rsplit(".", 1)[0] for source in sources]
    return stems if len(set(stems)) == len(stems) else [source.path for source in sources]
