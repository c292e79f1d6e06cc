"""Builds the sides that `simulate` compares, from scenarios, workflows or job records."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath

from labelcheck.ci.model import Workflows
from labelcheck.fix.plan import plan_fixes
from labelcheck.project import Project
from labelcheck.simulate.dispatch.scenario import DispatchScenario, one_gpu_queue
from labelcheck.simulate.dispatch.workers import list_workers
from labelcheck.simulate.experiment import Study
from labelcheck.simulate.loads.assumed import draft_scenario
from labelcheck.simulate.loads.pairing import pair_tasks
from labelcheck.simulate.loads.planned import WorkflowPlan, plan_of
from labelcheck.simulate.loads.replay import Replay
from labelcheck.simulate.queue.model import QueueLoad
from labelcheck.simulate.queue.scenario import QueueScenario, everything_on_the_queue
from labelcheck.simulate.records.figures import measure_pools
from labelcheck.simulate.scenario.document import ScenarioDraft
from labelcheck.source import Source

_QueueSide = tuple[str, Callable[[int], QueueLoad]]
_MOST_NAMED = 5


def scenario_study(sources: Sequence[Source], compare: bool) -> Study:
    sides = [(name, QueueScenario(source).draw) for name, source in _named(sources)]
    return Study(_compared(sides, compare))


def workflow_study(
    revisions: Mapping[str, Workflows], hours: float | None, compare: bool
) -> tuple[Study, ScenarioDraft]:
    """Return a study of pushes through each revision's workflows, and the last one's scenario."""
    plans, notes = _plans(revisions)
    drafts = {name: draft_scenario(plan, hours) for name, plan in plans.items()}
    sides = [(name, QueueScenario(draft.source(name)).draw) for name, draft in drafts.items()]
    *_, today = drafts.values()
    return Study(_compared(sides, compare), [*today.assumptions, *notes]), today


def replay_study(
    replay: Replay, revisions: Mapping[str, Workflows], compare: bool, left_out: list[str]
) -> Study:
    """Return a study of the recorded jobs, or of their work as two revisions would each do it."""
    plans, notes = _plans(revisions if len(revisions) > 1 else {})
    loads = {name: replay.through(plan, list(plans.values())) for name, plan in plans.items()}
    loads = loads or {"replay": replay.load()}
    sides = [(name, partial(lambda load, seed: load, load)) for name, load in loads.items()]
    assumptions = [*replay.assumptions(), *notes, *left_out]
    return Study(_compared(sides, compare), assumptions, measure_pools(replay.usages))


def dispatch_study(project: Project, sources: Sequence[Source], compare: bool) -> Study:
    """Return a study of the scenarios. A single one is compared with two alternatives."""
    directory = list_workers(project.fleet, project.workloads.items)
    sides = [(name, DispatchScenario(source, directory).draw) for name, source in _named(sources)]
    if not compare or len(sides) > 1:
        return Study(sides)
    today, fleet = sides[0][1], plan_fixes(project, unsafe=True).project.fleet
    fixed = list_workers(fleet, project.workloads.items).deployed
    return Study(
        [
            ("today", today),
            ("labels fixed", lambda seed: today(seed)._replace(workers=fixed)),
            ("one GPU queue", lambda seed: one_gpu_queue(today(seed))),
        ]
    )


def _compared(sides: Sequence[_QueueSide], compare: bool) -> Sequence[_QueueSide]:
    """Return the sides. A single one is compared with itself with every job on the queue."""
    if not compare or len(sides) > 1:
        return sides
    today = sides[0][1]
    return [("today", today), ("all on the queue", lambda s: everything_on_the_queue(today(s)))]


def _plans(revisions: Mapping[str, Workflows]) -> tuple[dict[str, WorkflowPlan], list[str]]:
    """Return each revision's plan, and notes on how the work of two revisions was paired."""
    plans = {name: plan_of(workflows) for name, workflows in revisions.items()}
    if len(plans) < 2:
        return plans, []
    notes = ["Tasks with matching names and commands take the same time in both revisions."]
    if alone := pair_tasks(*plans.values()):
        named = [*alone[:_MOST_NAMED], "..."] if len(alone) > _MOST_NAMED else alone
        notes.append(f"On one side only: {', '.join(named)}.")
    return plans, notes


def _named(sources: Sequence[Source]) -> list[tuple[str, Source]]:
    """Return each file with its stem as its name, or with its path if two stems are the same."""
    named = [(PurePosixPath(source.path).stem, source) for source in sources]
    return named if len(dict(named)) == len(named) else [(each.path, each) for each in sources]
