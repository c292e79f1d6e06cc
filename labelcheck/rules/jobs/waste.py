"""Rules about what keeps a GPU runner busy for nothing, or throws its work away."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import product

from labelcheck.ci.model import Leg, Workflow
from labelcheck.ci.runners.labels import names_closing_job
from labelcheck.findings import Note, Problem
from labelcheck.formats.actions.triggers import BRANCH, RUN, ConcurrencyGroup
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.jobs.subjects import JobRun, WorkflowRun, job_runs, workflow_runs
from labelcheck.rules.rule import rule

_KILL_OWN = {
    "kills-containers": 'start containers with `--label "runner=$RUNNER_NAME"`, and list them '
    'with `--filter "label=runner=$RUNNER_NAME"`',
    "kills-processes": 'after starting each process, write `echo $! >> "$RUNNER_TEMP/pids"`, and '
    'stop them with `xargs -r kill < "$RUNNER_TEMP/pids"`',
}

_OCCASIONAL_EVENTS = {"schedule", "workflow_dispatch"}


def _may_pile_up(leg: Leg, workflow: Workflow, event: str) -> bool:
    settings = filter(None, (workflow.concurrency, *leg.outer_concurrency, leg.concurrency))
    groups = (setting.groups[event] for setting in settings)
    return event in leg.push_events and not (leg.is_remote or any(map(_bounds_backlog, groups)))


def _bounds_backlog(group: ConcurrencyGroup) -> bool:
    if RUN in group.name:
        return False
    # If all runs share a group, only one of them may wait, unless it has `queue: max`.
    is_lock = BRANCH not in group.name and not group.keeps_waiting
    return is_lock or group.cancels is not False


def _most_certain_gpu_leg(legs: Iterable[Leg]) -> Leg | None:
    """Return the first of the legs that is known to have a GPU, or else is assumed to."""
    return min((leg for leg in legs if leg.gpu), key=lambda leg: bool(leg.if_gpu), default=None)


@rule("warning", over=workflow_runs)
def superseded_runs(run: WorkflowRun) -> Iterator[Problem]:
    """A pull request's GPU jobs keep running after a newer push.

    A group that names the run or commit cancels nothing. One shared by all runs is accepted as a
    lock, unless it has `queue: max`. `fix --workflows` can add a group.

    It must know that the job has a GPU. If only its name suggests one, this is a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: pull_request
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        steps:
          - run: pytest
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: pull_request
    concurrency:
      group: ci-${{ github.event.pull_request.number || github.run_id }}
      cancel-in-progress: true
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        steps:
          - run: pytest
    ```
    """
    workflow = run.workflow
    if run.is_cancelled_by_action:
        return
    for trigger in workflow.triggers.values():
        legs = (leg for job in run.jobs for leg in job.readings if trigger.follows_pushes)
        if leg := _most_certain_gpu_leg(
            leg for leg in legs if _may_pile_up(leg, workflow, trigger.event)
        ):
            own = workflow.concurrency or (None if leg.callers else leg.concurrency)
            fix = run.edits.group(workflow.path)
            yield Problem(
                own.span if own else trigger.span,
                f"a newer push to a pull request does not cancel GPU job `{leg.job}`",
                (Note(leg.runs_on, "it runs here"),),
                "outdated runs hold GPUs, while the newest run waits behind them",
                fix.withheld or "\n".join(["give the workflow:", *fix.edits[0].text.splitlines()]),
                fix=fix,
                assumption=leg.if_gpu,
            )
            return


@rule("warning", over=workflow_runs)
def uncancellable_job(run: WorkflowRun) -> Iterator[Problem]:
    """A GPU job's `if` contains `always()`.

    GitHub cannot cancel such a job. Clean-up and reporting jobs are exempt.

    It must know that the job has a GPU. If only its name suggests one, this is a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        if: always()
        runs-on: [self-hosted, gpu]
        steps:
          - run: pytest
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        if: ${{ !cancelled() }}
        runs-on: [self-hosted, gpu]
        steps:
          - run: pytest
    ```
    """
    for job in run.jobs:
        if not job.outlasts_cancel or names_closing_job(job.name):
            continue
        if leg := _most_certain_gpu_leg(leg for leg in job.readings if leg.trace.all("program")):
            yield Problem(
                job.outlasts_cancel,
                f"GPU job `{job.name}` cannot be cancelled, because its `if` contains `always()`",
                consequence="it keeps its runner after the run is cancelled or superseded",
                cure="write `!cancelled()` instead of `always()`, inside ${{ }}",
                assumption=leg.if_gpu,
            )


@rule("off", over=job_runs)
def missing_timeout(run: JobRun) -> Iterator[Problem]:
    """A GPU job has no time limit.

    A hung job holds its runner for GitHub's default of six hours. Limits on each step also count.
    `init` enables this rule.

    It must know that the job has a GPU. If only its name suggests one, this is a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        steps:
          - run: pytest
    ```

    ```toml title="labelcheck.toml"
    rules.missing-timeout = "warning"
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        timeout-minutes: 30
        steps:
          - run: pytest
    ```
    """
    leg = run.leg
    if leg.gpu and not (leg.has_time_limit or leg.is_remote):
        yield Problem(
            leg.runs_on,
            f"GPU job `{leg.job}` has no time limit",
            consequence="if it hangs, it holds its runner for six hours",
            cure="add `timeout-minutes`, at about twice what the job usually takes",
            assumption=leg.if_gpu,
        )


@rule("warning", over=job_runs)
def cpu_job_on_gpu_runner(run: JobRun) -> Iterator[Problem]:
    """A job on a GPU runner runs nothing that can use a GPU.

    Only linters, file tools, uploads and the like count. Builds, containers and jobs that touch the
    host's files are exempt.

    It must know everything that the job runs. A scheduled or manual job may be runner maintenance,
    so it gives a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      lint:
        runs-on: [self-hosted, gpu]
        steps:
          - run: pip install ruff && ruff check
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      lint:
        runs-on: ubuntu-latest
        steps:
          - run: pip install ruff && ruff check
    ```
    """
    if run.leg.runner.has_gpu and all(leg.is_portable for leg in run.siblings):
        path = run.leg.path
        is_occasional = run.workflows.by_path[path].triggers.keys() <= _OCCASIONAL_EVENTS
        yield Problem(
            run.leg.runs_on,
            f"job `{run.leg.job}` holds a GPU runner, and runs nothing that can use a GPU",
            consequence="GPU jobs wait behind it",
            cure="move it to a CPU runner, such as ubuntu-latest",
            assumption=Assumption(Assumed.NOT_UPKEEP, setting=path) if is_occasional else None,
        )


@rule("warning", over=job_runs)
def host_wide_kill(run: JobRun) -> Iterator[Problem]:
    """A job stops every container or GPU process on a shared host.

    Other runners' jobs then fail at random.

    It must know from `[runners]` that the host is shared, or else this is a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: docker ps -q | xargs -r docker stop
    ```

    ```toml title="labelcheck.toml"
    runners.linux-8gpu = { gpus = 8, slots = 4 }
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: docker ps -q --filter "label=runner=$RUNNER_NAME" | xargs -r docker stop
    ```
    """
    leg, runner = run.leg, run.leg.runner
    kills = leg.trace.all("kills-containers", "kills-processes")
    may_be_shared = leg.gpu and leg.may_share_host and not (runner.owned or runner.starts_pods)
    if kills and (runner.shared or may_be_shared):
        kill = kills[0]
        yield run.problem(
            kill.chain,
            f"this stops {kill.detail} on the shared host {run.host}",
            "jobs on the host's other runners die, and their logs do not show why",
            _KILL_OWN[kill.kind],
            assumption=runner.if_shared,
        )


@rule("warning", over=job_runs)
def task_output_lost(run: JobRun) -> Iterator[Problem]:
    """A later step reads a file that a task wrote in its private checkout.

    The queue deletes that copy when the task ends.

    It must know both paths.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --task 8 sweep './sweep > out.csv'
          - run: cat out.csv
    ```

    ```python title="ci/gpu_task_queue.py"
    # The queue.
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --task 8 sweep './sweep > "$GITHUB_WORKSPACE/out.csv"'
          - run: cat out.csv
    ```
    """
    trace = run.leg.trace
    saved = [event.detail for event in trace.all("saved-file")]
    lost = [
        event
        for event in trace.all("private-file")
        if not any(_overlap(event.detail, path) for path in saved)
    ]
    for read, written in product(trace.all("read-file"), lost):
        if _overlap(written.detail, read.detail):
            top = written.detail.partition("/")[0]
            yield run.problem(
                read.chain,
                f"{written.detail} is written in a task's copy of the checkout, which is deleted",
                "the step fails, or uploads nothing",
                f'end the task with `&& cp -r {top} "$GITHUB_WORKSPACE/"`',
                written.chain[-1],
            )
            return


def _overlap(one: str, other: str) -> bool:
    """Return whether two paths or patterns may name one file, or one may lie inside the other."""
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return not (one and other) or all(fnmatchcase(a, b) or fnmatchcase(b, a) for a, b in pairs)
