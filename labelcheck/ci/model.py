"""Workflow jobs as the rules, the reports and the simulator see them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from labelcheck.ci.gpus.checkout import Checkout
from labelcheck.ci.gpus.trace import Claim, GpuWork, QueueCall, Task, Trace
from labelcheck.ci.gpus.visibility import Container
from labelcheck.ci.runners.registry import Runner
from labelcheck.ci.runners.selectors import VARIABLE, Selector
from labelcheck.errors import InputError
from labelcheck.findings import Note
from labelcheck.formats.actions.check_names import could_be
from labelcheck.formats.actions.expressions.scalars import ExpandedScript
from labelcheck.formats.actions.triggers import Concurrency, Trigger
from labelcheck.formats.ignores import Ignore
from labelcheck.knowledge.tools import pattern
from labelcheck.reasons import Assumed, Assumption, Reason, Why
from labelcheck.source import Span

Allocation = Literal["queue", "adhoc", "none", "unknown"]
JobKey = tuple[str, str]  # a workflow's path, and a key under its `jobs`
WorkflowKey = tuple[str, tuple[str, ...] | None]  # the arguments of `WorkflowAnalyser.analyse`


class StepLines(NamedTuple):
    name: str  # as GitHub shows it
    lines: range


class ScriptInput(NamedTuple):
    """What a `run` step is given."""

    script: ExpandedScript
    env: Mapping[str, str]
    cwd: str
    checkout: Checkout


class ActionInput(NamedTuple):
    """What one of Docker's actions is given."""

    action: str  # such as docker/build-push-action
    inputs: Mapping[str, str]
    env: Mapping[str, str]
    checkout: Checkout
    uses: Span
    tags: Span  # of its `tags` input, or else of the step


class Stop(NamedTuple):
    """One job on the route from the outermost workflow to a leg: a caller, or the leg's own."""

    path: str
    job: str
    position: int  # among the combinations of the job's matrix
    matrix: Mapping[str, Any] | None  # None if not even its keys are known


class Leg(NamedTuple):
    """One run of a job: a combination of its matrix, under one caller's inputs."""

    path: str
    job: str
    name: str  # such as `test (8, unit)`
    runs_on: Span
    trace: Trace
    callers: tuple[Note, ...]  # the jobs that lead to this reusable workflow, outermost first
    is_default: bool  # False where a person has chosen the inputs
    is_enabled: bool  # False if its `if`, or a caller's, is always false
    selectors: tuple[Selector, ...] = (Selector(()),)  # the values that `runs-on` may have
    runner: Runner = Runner()  # filled in by the join, from the selectors of every workflow
    timeout_minutes: float | None = None
    check: str = ""  # the name that GitHub reports it under, with a hole for what is unsettled
    concurrency: Concurrency | None = None
    outer_concurrency: tuple[Concurrency, ...] = ()  # of its callers, and of what they call
    container: Container | None = None  # the job's own
    has_time_limit: bool = False  # on the job, or on each step that runs a program
    is_named_gpu_test: bool = False  # by its own name, or by its workflow's
    is_remote: bool = False  # its steps are in another repository's workflow
    push_events: tuple[str, ...] = ()  # those under which a push to a pull request may run it
    is_portable: bool = False  # all that it runs is known, and behaves the same on any machine
    releases_always: bool = False  # it has a release step under `always()`
    unreleased: tuple[Claim | QueueCall, ...] = ()  # the acquisitions that no such step follows
    unsettled_labels: tuple[str, ...] = ()  # the expressions in `runs-on`, as written
    inputs: tuple[ScriptInput | ActionInput, ...] = ()  # in which `builds/` looks for builds
    steps: tuple[StepLines, ...] = ()  # only of a leg that acquires GPUs
    commands: tuple[tuple[Span, str], ...] = ()  # the text of each one-line call of a program
    route: tuple[Stop, ...] = ()  # outermost first

    def is_run_of(self, job: "Job") -> bool:
        """Return whether this leg runs as part of `job`.

        The legs of a called workflow are listed under their caller, and again in their own file.
        """
        return not self.callers or bool(job.calls and self.callers[0].span.path == job.path)

    @property
    def work(self) -> list[GpuWork]:
        return [work for work in self.trace.work if self.runner.is_amd or not work.if_amd]

    @property
    def uses_amd(self) -> bool:
        return self.runner.is_amd or any(work.is_amd for work in self.trace.work)

    @property
    def possible_claims(self) -> list[Claim]:
        """The ways in which it may take GPUs by its own means, including the uncertain ones."""
        runner, claims = self.runner, self.trace.claims
        if runner.has_gpu is False or not claims:
            return [claim for claim in claims if claim.kind == "allocator"]
        # Where there are GPUs, a lock on some "device" is a lock on them.
        if runner.has_gpu or runner.shared or self.trace.all("needs-gpu") or self.work:
            claims = [claim._replace(assumption=None) for claim in claims]
        return [claim for claim in claims if not self._is_harmless(claim)]

    @property
    def claims(self) -> list[Claim]:
        """The ways in which it is known to take GPUs by its own means."""
        return [claim for claim in self.possible_claims if not claim.assumption]

    def _is_harmless(self, claim: Claim) -> bool:
        runner = self.runner
        if claim.kind != "pin":
            asks_nvidia = (pattern("runs", "nvidia").search(each) for each in claim.monitors)
            return runner.lacks_nvidia and bool(claim.monitors) and all(asks_nvidia)
        if not self.trace.all("program") or runner.owned:
            return True
        # On a runner that seems to be the job's own, `0` or `0,1` only sets how many GPUs to use.
        from_zero = claim.indices == tuple(map(str, range(len(claim.indices))))
        takes_all = len(claim.indices) == runner.gpus
        return from_zero and not runner.shared and (takes_all or not runner.is_registered)

    @property
    def allocation(self) -> Allocation:
        if self.claims:
            return "adhoc"
        if self.trace.queue_calls:
            return "queue"
        matters = self.runner.has_gpu is not False
        return "unknown" if any(matters or gap.is_broken for gap in self.trace.gaps) else "none"

    @property
    def gpu(self) -> bool | None:
        """Whether it runs on a GPU machine, or gets GPUs from the queue."""
        trace = self.trace
        if trace.queue_calls or self.claims:
            return True
        if self.runner.has_gpu is not None:
            return self.runner.has_gpu
        is_named = self.is_named_gpu_test and trace.all("program")
        return True if self._shows_gpu or is_named else None

    @property
    def _shows_gpu(self) -> bool:
        is_certain = any(not (work.assumption or work.is_any_program) for work in self.work)
        return is_certain or bool(self.trace.all("needs-gpu"))

    @property
    def if_gpu(self) -> Assumption | None:
        """What `gpu` assumes where it is true; None if more than the job's name says so."""
        if self.runner.has_gpu or self.trace.queue_calls or self.claims or self._shows_gpu:
            return None
        return Assumption(Assumed.GPU_FROM_JOB_NAME, setting=self.runner.host or "")

    @property
    def may_share_host(self) -> bool:
        """Whether its host is shared, or the configuration could still say so.

        A runner that a person names when starting the workflow is left to the default reading.
        """
        runner = self.runner
        is_open = runner.if_shared and runner.host and (self.is_default or runner.is_fixed)
        return runner.shared or bool(is_open)

    @property
    def tasks(self) -> list[Task]:
        """Its queue tasks, in the order given."""
        return [task for call in self.trace.queue_calls for task in call.tasks]

    @property
    def requested_gpus(self) -> int | None:
        """The most GPUs that it asks of an allocator or takes by index, if that is known."""
        return max((claim.gpus for claim in self.claims if claim.gpus), default=None)

    @property
    def gpus_needed(self) -> int | None:
        """The largest number of GPUs that it is known to need at once."""
        sizes = [task.ranks for task in self.tasks] + [work.needs for work in self.work]
        return max(filter(None, [*sizes, self.requested_gpus]), default=None)

    @property
    def local_work(self) -> list[GpuWork]:
        """Its GPU work, except what a cluster's scheduler sends to other machines."""
        return [work for work in self.work if not (work.grant and work.grant.remote)]


class Job(NamedTuple):
    path: str
    name: str  # its key under `jobs`
    span: Span
    events: tuple[str, ...]  # its workflow's triggers, less those that its `if` rules out
    needs: tuple[str, ...]
    calls: str | None  # the path of the local workflow that it calls
    max_parallel: int | None = None
    # With inputs at their defaults. A job that calls a workflow has the legs of the jobs in it,
    # and a job in a reusable workflow has legs for each of its callers.
    legs: tuple[Leg, ...] = ()
    # Every way in which it may run: also with inputs that a person chooses, but not if it is off.
    readings: tuple[Leg, ...] = ()
    checks: tuple[str, ...] = ()  # all that it reports, skipped jobs too; see `Leg.check`
    outlasts_cancel: Span | None = None  # its `if`, where that is true in a cancelled run

    @property
    def own_readings(self) -> list[Leg]:
        """Its readings, without the legs of a workflow that it calls."""
        return [leg for leg in self.readings if (leg.path, leg.job) == (self.path, self.name)]

    @property
    def gpu(self) -> bool | None:
        answers = {leg.gpu for leg in self.legs}
        answers |= {True for leg in self.readings if leg.gpu}
        return True if True in answers else False if answers == {False} else None

    @property
    def if_gpu(self) -> Assumption | None:
        """What `gpu` assumes where it is true; None if some leg is known to have a GPU."""
        assumed = [leg.if_gpu for leg in (*self.legs, *self.readings) if leg.gpu]
        return assumed[0] if assumed and all(assumed) else None

    @property
    def allocation(self) -> Allocation:
        found = {leg.allocation for leg in (*self.legs, *self.readings)}
        order: tuple[Allocation, ...] = ("adhoc", "queue", "unknown", "none")
        return next((each for each in order if each in found), "unknown")

    @property
    def is_judged(self) -> bool:
        return self.gpu is False or (self.gpu is True and self.allocation != "unknown")

    @property
    def why_unjudged(self) -> Reason:
        """The first thing that keeps an unjudged job from being judged."""
        legs = (*self.legs, *self.readings)
        open_legs = [leg for leg in legs if leg.gpu is None and leg.runner.labels]
        if self.gpu is None and open_legs:
            leg = open_legs[0]
            if variables := [name for name in leg.runner.labels if name.startswith(VARIABLE)]:
                return Reason(Why.RUNNER_IN_VARIABLE, variables[0])
            if leg.unsettled_labels:
                return Reason(Why.UNSETTLED_RUNNER)
            return Reason(Why.UNKNOWN_RUNNER, "+".join(leg.runner.labels))
        gaps = (leg.trace.gaps[0].reason for leg in legs if leg.allocation == "unknown")
        return next(gaps, Reason(Why.UNSETTLED_RUNNER if self.legs else Why.NOT_RUN_BY_DEFAULT))


class Workflow(NamedTuple):
    path: str
    name: str  # as GitHub shows it: its `name`, or else its path
    triggers: dict[str, Trigger]  # by event
    concurrency: Concurrency | None
    cancels_by_action: bool  # it has a step that cancels earlier runs, of any workflow
    group_prefixes: tuple[str, ...]  # file names that may start a group's name, in lower case

    @property
    def is_only_called(self) -> bool:
        return self.triggers.keys() == {"workflow_call"}


class AnalysedWorkflow(NamedTuple):
    """The result of the unit "workflow"."""

    workflow: Workflow | None  # None if the file cannot be read
    jobs: list[Job]  # its own, without their legs
    legs: dict[JobKey, list[Leg]]  # of its own jobs, and of those that it calls
    checks: dict[JobKey, list[str]]  # under the same keys
    faults: list[Note]
    ignores: list[Ignore]


class JobToCancel(NamedTuple):
    name: str
    events: tuple[str, ...]
    keeps_gpus: bool  # it would not release them if it were cancelled


class GroupRequest(NamedTuple):
    """The key of the unit "group edit": all that it needs to know besides the files."""

    path: str
    jobs: tuple[JobToCancel, ...]
    has_unique_name: bool


class Workflows(NamedTuple):
    paths: list[str]
    jobs: list[Job]  # by path, then by position
    faults: list[InputError]
    ignores: list[Ignore]
    has_queue: bool  # the project holds the queue's script, or configures a queue
    queue_script: str | None  # its path, if the project holds it
    release_script: str | None
    shared_hosts: dict[str, int | None]  # by label, with the number of GPUs where it is known
    by_path: dict[str, Workflow]  # those that could be read
    origins: dict[str, list[WorkflowKey]]  # by path, the analyses that gave its jobs their legs
    excluded: Sequence[str] = ()

    @property
    def unread(self) -> list[str]:
        """The workflows whose checks are not known."""
        at_fault = {fault.span.path for fault in self.faults}
        return [*(p for p in self.paths if p in at_fault or p not in self.by_path), *self.excluded]

    @property
    def gating(self) -> "Workflows":
        """The same workflows, with only the jobs whose checks count for a pull request."""
        paths = {
            path
            for path, workflow in self.by_path.items()
            if any(trigger.can_gate for trigger in workflow.triggers.values())
        }
        return self._replace(jobs=[job for job in self.jobs if job.path in paths])

    def may_report(self, check: str) -> bool:
        return any(could_be(name, check) for job in self.jobs for name in job.checks)
