"""Rules about whether a job fits the runner that it asks for."""

from collections.abc import Iterator

from labelcheck.analysis.facts import Chain
from labelcheck.ci.gpus.trace import GpuWork
from labelcheck.ci.model import Leg
from labelcheck.errors import did_you_mean
from labelcheck.findings import Note, Problem
from labelcheck.reasons import Assumption
from labelcheck.rules.jobs.subjects import JobRun, job_runs
from labelcheck.rules.rule import rule

_ASK_FOR_FEWER = "ask for at most {}, or use a runner with more"
_USE_GPU_RUNNER = "use a GPU runner"
_FOR_CPUS = f"{_USE_GPU_RUNNER}; or, for a run that is meant for CPUs, "
_FOR_CONTAINER = _FOR_CPUS + "start the container without GPU flags"
_FOR_LAUNCHER = _FOR_CPUS + 'put `CUDA_VISIBLE_DEVICES=""` before the command'


def _unguarded(leg: Leg, work: list[GpuWork]) -> list[GpuWork]:
    """Return the work, less what is under a condition in a job that probes its hardware."""
    return [each for each in work if not (each.assumption and leg.trace.all("probe"))]


def _requests(run: JobRun) -> Iterator[tuple[str, int | None, Chain]]:
    """Yield each request to the job's own host for GPUs: its name, its size and its chain."""
    for call in run.leg.trace.queue_calls:
        if not call.remote:
            yield from ((f"task `{task.name}`", task.ranks, task.chain) for task in call.tasks)
    for claim in run.leg.claims:
        if claim.kind == "allocator":
            yield f"`{claim.detail}`", claim.gpus, claim.chain


@rule("error", over=job_runs)
def too_many_gpus(run: JobRun) -> Iterator[Problem]:
    """A task or launcher needs more GPUs than its runner or grant has.

    It must know both numbers. Scripts that use only gloo, or share GPUs between ranks, are exempt.
    Work under an unknown condition gives a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: g6-2gpu-runner
        steps:
          - run: torchrun --nproc-per-node 4 train.py
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: g6-2gpu-runner
        steps:
          - run: torchrun --nproc-per-node 2 train.py
    ```
    """
    leg, has = run.leg, run.leg.runner.gpus
    where = f", in {leg.name}" if leg.name != leg.job else ""
    local = _unguarded(leg, leg.local_work)
    counted = {work.container: work for work in reversed(local) if work.container_gpus}
    containers = [
        (f"the container of `{work.program}`", work.container_gpus, work.chain, work.assumption)
        for work in counted.values()
    ]
    for what, needs, chain, assumption in (
        *((*each, None) for each in _requests(run)),
        *containers,
    ):
        if needs and has and needs > has:
            message = f"{what} needs {needs} GPUs, but {run.host} has {has}{where}"
            effect, cure = "the request can never be met", _ASK_FOR_FEWER.format(has)
            yield run.problem(chain, message, effect, cure, assumption=assumption)
    for work in _unguarded(leg, leg.work):
        needs, grant, cure = work.needs or 0, work.grant, "make the two numbers agree"
        related: list[Note] = []
        if grant and grant.gpus and needs > grant.gpus:
            lack = f"is granted {grant.gpus}"
            related = [grant.chain[-1]._replace(message=f"asks for {grant.gpus}")]
        elif work.container and work.container_gpus and needs > work.container_gpus:
            lack, related = f"its container has {work.container_gpus}", [work.container]
        elif grant and (grant.gpus or grant.remote):
            continue
        elif has and needs > has >= (work.container_gpus or 0):  # else its container is reported
            lack, cure = f"{run.host} has {has}", _ASK_FOR_FEWER.format(has)
        else:
            continue
        message = f"`{work.program}` needs {needs} GPUs, but {lack}{where}"
        effect = "its ranks fail, or share a GPU"
        yield run.problem(work.chain, message, effect, cure, *related, assumption=work.assumption)


@rule("error", over=job_runs)
def gpu_job_on_cpu_runner(run: JobRun) -> Iterator[Problem]:
    """A job needs a GPU, but its runner has none.

    Compiling, using a CUDA image, and work that first checks for a GPU do not count.

    It must know both facts. A label that states only a size, an unknown condition, a script that is
    missing or may run on CPUs, a handled failure, or Apptainer's `--nv` gives a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: ubuntu-latest
        steps:
          - run: docker run --gpus all acme/dev pytest
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: linux.g5.4xlarge.nvidia.gpu
        steps:
          - run: docker run --gpus all acme/dev pytest
    ```
    """
    leg = run.leg
    if leg.runner.has_gpu is not False:
        return
    uses: list[tuple[str, Chain, str, Assumption | None]] = [
        (what, chain, _USE_GPU_RUNNER, None) for what, _, chain in _requests(run)
    ]
    for work in _unguarded(leg, leg.local_work):
        guess = None if leg.trace.all("needs-gpu") else work.if_needs_gpu
        cure = _FOR_CONTAINER if work.container else _FOR_LAUNCHER
        is_started_without = work.container and work.sees.gpus == ()
        if not (work.is_any_program or is_started_without):
            uses.append((f"`{work.program}`", work.chain, cure, work.assumption or guess))
    if leg.container and leg.container.has_gpus and not leg.container.is_display_only:
        uses.append(("the job's container", (leg.container.start,), _FOR_CONTAINER, None))
    if uses:
        what, chain, cure, assumption = min(uses, key=lambda use: bool(use[3]))  # certain first
        yield run.problem(
            chain,
            f"{what} needs a GPU, but {run.host} has none",
            "the job fails, or passes without having touched a GPU",
            cure,
            Note(leg.runs_on, "chooses the runner"),
            assumption=leg.runner.if_no_gpu or assumption,
        )


@rule("error", over=job_runs, has_input=lambda project: project.config.runners_complete)
def unknown_runner(run: JobRun) -> Iterator[Problem]:
    """No runner has a job's labels, so the job waits indefinitely.

    GitHub's runners, runner groups and generic labels such as `linux` need no entry.

    It must know every runner, which `runners_complete` declares.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-4gpu]
        steps:
          - run: make docs
    ```

    ```toml title="labelcheck.toml"
    runners_complete = true
    runners.linux-8gpu.gpus = 8
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: make docs
    ```
    """
    if not run.config.runners_complete:
        return
    for label in run.leg.runner.unlisted:
        yield run.problem(
            (Note(run.leg.runs_on, ""),),
            f"no runner has the label `{label}`{did_you_mean(label, run.config.runners)}",
            "the job waits for a runner that never comes",
            "correct the label, or add the runner under [runners]",
        )
