"""What `simulate queue` runs when it is given no scenario."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from labelcheck.ci.model import Workflows
from labelcheck.cli import console
from labelcheck.cli.records import read_records
from labelcheck.files.revision import RevisionTree
from labelcheck.project import Project
from labelcheck.report.history import left_out
from labelcheck.simulate.loads.assumed import draft_scenario
from labelcheck.simulate.loads.fitting import fitted_scenario
from labelcheck.simulate.loads.planned import WorkflowPlan, plan_of
from labelcheck.simulate.loads.replay import Replay
from labelcheck.simulate.loads.same_work import name_the_work
from labelcheck.simulate.queue.model import QueueLoad
from labelcheck.simulate.queue.scenario import QueueScenario
from labelcheck.simulate.records.figures import measure_pools
from labelcheck.simulate.records.joining import join
from labelcheck.simulate.records.model import History
from labelcheck.simulate.scenario.draft import ScenarioDraft
from labelcheck.simulate.statistics import Figures, Labels
from labelcheck.simulate.variants import QueueSide

_MOST_NAMED = 5


class Load(NamedTuple):
    sides: list[QueueSide]
    assumptions: list[str]
    draft: Callable[[], ScenarioDraft]  # what `--write-scenario` saves
    recorded: Mapping[Labels, Figures] = {}


def load_of(
    project: Project,
    history: Sequence[str],
    against: str | None,
    hours: float | None,
    root: Path | None,
) -> Load:
    revisions = {}
    if against:  # only the workflows are the old ones: the runners are today's
        revisions[against] = Project(RevisionTree(project.tree, against), project.config).workflows
    revisions["today" if against else "the project's scenario"] = project.workflows
    for fault in (fault for workflows in revisions.values() for fault in workflows.faults):
        console.tell(f"warning: {fault}")
    plans = {name: plan_of(each) for name, each in revisions.items() if against or not history}
    notes = _same_work(*plans.values()) if against else []
    if history:
        return _recorded(read_records(history, root), list(revisions.values()), plans, notes)
    drafts = {name: draft_scenario(plan, hours) for name, plan in plans.items()}
    *_, today = drafts.values()
    return Load(
        sides=[(name, QueueScenario(each.source(name)).workload) for name, each in drafts.items()],
        assumptions=[*today.assumptions, *notes],
        draft=lambda: today,
    )


def _same_work(old: WorkflowPlan, new: WorkflowPlan) -> list[str]:
    alone = name_the_work(old, new)
    named = ", ".join(alone[:_MOST_NAMED]) + ", ..." * (len(alone) > _MOST_NAMED)
    notes = ["The same work, known by its names and commands, takes as long on both sides."]
    return notes + [f"On one side only: {named}."] * bool(alone)


def _recorded(
    history: History,
    revisions: list[Workflows],
    plans: Mapping[str, WorkflowPlan],
    notes: list[str],
) -> Load:
    replay = Replay(join(history, revisions))
    workloads = {name: replay.through(plan, list(plans.values())) for name, plan in plans.items()}
    workloads = workloads or {"replay": replay.workload()}
    return Load(
        sides=[(name, _always(workload)) for name, workload in workloads.items()],
        assumptions=[*replay.assumptions(), *notes, *(f"Records {e}." for e in left_out(history))],
        draft=lambda: fitted_scenario(replay.workload()),
        recorded=measure_pools(replay.usages),
    )


def _always(workload: QueueLoad) -> Callable[[int], QueueLoad]:
    return lambda seed: workload
