"""What is worked out about a workflow's runs, as plain data."""

from typing import Literal, NamedTuple

from labelcheck.ci.model import Job
from labelcheck.findings import Note
from labelcheck.formats.actions.triggers import Trigger
from labelcheck.reasons import Assumption
from labelcheck.source import Span

# `unknown` is a job that runs, and is not known to pass.
Result = Literal["success", "failure", "skipped", "unknown"]


class UnmatchedPattern(NamedTuple):
    text: str
    span: Span
    replacement: str  # a similar pattern that does match, if one was found


class Collision(NamedTuple):
    """Parts of one run that claim the same concurrency group, so that GitHub cancels one."""

    kind: Literal["cancels", "replaces", "deadlocks"]
    span: Span  # of the `concurrency` that should change
    names: tuple[str, ...]  # of a GPU leg in each part
    places: tuple[Note, ...]
    difference: str  # an expression or a word that would tell the parts apart
    assumption: Assumption | None


class Crowd(NamedTuple):
    """Legs of one run that hold a host's slots together, and need more GPUs than it has."""

    span: Span
    host: str
    gpus: int  # that the host has
    needs: tuple[int, ...]  # of each leg
    places: tuple[Note, ...]
    max_parallel: int | None  # the limit that would help, if they are the legs of one matrix
    assumption: Assumption | None


class Overlaps(NamedTuple):
    """The result of the unit "overlaps"."""

    collisions: list[Collision]
    crowds: list[Crowd]
    faults: list[Note]


class Failure(NamedTuple):
    """How a run ends if one job fails, and nothing else goes wrong."""

    changes: dict[str, Result]  # of the jobs after it, except those that are skipped anyway
    doubts: dict[str, Span]  # the step of a job that is only presumed to pass


class Dependent(NamedTuple):
    """A job that needs others."""

    ancestors: frozenset[str]
    skipped_name: str  # the check that it reports when it is skipped
    only_reports: bool  # it does no work of its own
    is_gate: bool  # it looks made to be a required check


class Failures(NamedTuple):
    """The result of the unit "failures"."""

    by_event: dict[str, dict[str, Failure]]  # and then by the job that fails
    dependents: dict[str, Dependent]
    faults: list[Note]


class StaleFilter(NamedTuple):
    """A trigger's `paths`, of which some or all match no file."""

    trigger: Trigger
    gpu_job: Job
    unmatched: list[UnmatchedPattern]
    is_dead: bool  # none matches


class Loophole(NamedTuple):
    """A failure that keeps a GPU job from passing, and still lets the merge go ahead."""

    failing: Job
    gpu_job: Job  # it is skipped, or is the one that fails
    gate: Job  # whose required check passes
    check: str
    is_skipped: bool  # the gate itself
    only_reports: bool  # the gate does no work of its own
    indirect_needs: list[str]  # the jobs before the gate that are not in its `needs`
    assumption: Assumption | None
