"""Pairs the tasks of two revisions, so that the same work takes the same time in both."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.ci.model import ScriptInput
from labelcheck.simulate.loads.planned import WorkflowPlan, numbered
from labelcheck.unknowns import show

_LEAST_LIKENESS = 0.1


class _TaskIdentity(NamedTuple):
    task: dict[str, Any]  # as a scenario lists it
    name: str
    words: frozenset[str]  # of its names and its commands


def pair_tasks(old: WorkflowPlan, new: WorkflowPlan) -> list[str]:
    """Give each task a `work` that its counterpart shares, and return the names left unpaired.

    Names and commands identify the same work, even if its jobs were renamed, split or merged.
    """
    before, after = _task_identities(old), _task_identities(new)
    for work in (*before, *after):
        work.task["work"] = work.name
    names = {work.name for work in before} & {work.name for work in after}
    before, after = ([work for work in side if work.name not in names] for side in (before, after))
    every = [*before, *after]
    frequency = Counter(word for work in every for word in work.words)
    # A word that many tasks contain is weak evidence.
    weights = {word: math.log(1 + len(every) / n) ** 2 for word, n in frequency.items()}
    sizes = {work.name: math.sqrt(sum(weights[word] for word in work.words)) for work in every}

    def likeness(one: _TaskIdentity, other: _TaskIdentity) -> float:
        shared = math.fsum(weights[word] for word in one.words & other.words)
        is_same_size = one.task["gpus"] == other.task["gpus"]
        return shared / (sizes[one.name] * sizes[other.name] or 1) * (1 if is_same_size else 0.4)

    is_small = len(before) * len(after) <= limits.WORK_PAIRS
    pairs = [(round(likeness(a, b), 9), a, b) for a in before for b in after] if is_small else []
    unpaired = {work.name for work in every}
    for score, one, other in sorted(pairs, key=lambda pair: -pair[0]):
        if score >= _LEAST_LIKENESS and {one.name, other.name} <= unpaired:
            unpaired -= {one.name, other.name}
            other.task["work"] = one.name
    return sorted(unpaired)


def _task_identities(plan: WorkflowPlan) -> list[_TaskIdentity]:
    works, namesakes = [], Counter[str]()
    for planned in plan.jobs:
        leg, job = planned.leg, planned.name
        scripts = " ".join(step.script.text for step in leg.inputs if isinstance(step, ScriptInput))
        for at, task in enumerate(planned.entry["tasks"]):
            name = numbered(f"{job}: {task['name']}" if leg.tasks else job, namesakes)
            text = f"{task['name']} {leg.tasks[at].command if leg.tasks else scripts}"
            words = re.findall(r"[a-z0-9]+", show(f"{job} {text}").lower())
            works.append(_TaskIdentity(task, name, frozenset(words)))
    return works
