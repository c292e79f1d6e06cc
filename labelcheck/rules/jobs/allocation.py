"""Rules about how a job gets its GPUs, and which of them its containers see."""

from collections.abc import Iterator

from labelcheck.ci.gpus.trace import GpuWork
from labelcheck.ci.gpus.visibility import Loss
from labelcheck.ci.model import Leg
from labelcheck.errors import clipped
from labelcheck.findings import Problem
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.jobs.subjects import JobRun, job_runs
from labelcheck.rules.rule import rule

# For each kind of claim: what the job does, and what comes of it.
_CLAIMS = {
    "allocator": (
        "takes GPUs with {}",
        "it holds a runner slot while it waits, and small jobs can starve it",
    ),
    "lock": (
        "takes GPUs with a lock of its own",
        "jobs that do not use this lock can take the same GPUs",
    ),
    "poll": ("polls for a free GPU", "nothing is reserved, so two jobs can see the same GPU free"),
    "pick": ("picks GPUs by their load", "nothing is reserved, so two jobs can pick the same GPU"),
    "pin": ("pins its GPU indices with {}", "another job on the host can be using the same GPUs"),
}
_LOSSES = {
    Loss.LAUNCHER_COUNT: (
        "with a number of GPUs, its launcher drops the visible list and starts from GPU 0"
    ),
    Loss.APPLIED_TWICE: "the grant is applied twice: {} counts from 0 among the GPUs that are left",
    Loss.UNSET: "{} has been unset",
    Loss.PRIVILEGED: "--privileged gives it every device of the host",
    Loss.READ_AS_COUNT: "--gpus reads a bare value as a count, from GPU 0",
    Loss.OUTRANKED: "--gpus outranks {}",
}


def _how_to_pass(run: JobRun, work: GpuWork) -> str:
    """Return advice on passing the grant. Rules share it, so that following two does no harm."""
    devices = run.config.gpu_queue.devices if work.grant or run.workflows.has_queue else ""
    if work.wrapper_flag:
        return f'give its wrapper {work.wrapper_flag} "${devices or "CUDA_VISIBLE_DEVICES"}"'
    if work.sees.loss is Loss.LAUNCHER_COUNT:
        return "leave out --num_gpus: the launcher then keeps to the visible list"
    if work.sees.loss is Loss.UNSET:
        return "leave the list as it was given"
    if run.leg.runner.is_amd:
        given = devices or "HIP_VISIBLE_DEVICES"
        return f'pass the grant once: all of /dev/dri, with -e HIP_VISIBLE_DEVICES="${{{given}:?}}"'
    given = devices or "CUDA_VISIBLE_DEVICES"
    return f'pass the grant once: --gpus all, with -e CUDA_VISIBLE_DEVICES="${{{given}:?}}"'


@rule("error", over=job_runs)
def adhoc_allocator(run: JobRun) -> Iterator[Problem]:
    """A job takes GPUs by its own means: an allocator, a lock, a poll, a pick, fixed indices.

    The queue cannot see those GPUs, or cannot be fair to the job. Where the project has no queue,
    this is a warning.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: CUDA_VISIBLE_DEVICES=6,7 pytest tests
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
          - run: python3 ci/gpu_task_queue.py --task 2 tests 'pytest tests'
    ```
    """
    for claim in run.leg.possible_claims:
        does, effect = _CLAIMS[claim.kind]
        message = f"job `{run.leg.job}` {does.format(f'`{clipped(claim.detail)}`')}"
        if not run.workflows.has_queue:
            cure = (
                "give each runner its own GPUs and drop this, "
                "or name the team's queue under [gpu_queue]"
            )
            problem = run.problem(claim.chain, message, effect, cure, assumption=claim.assumption)
            yield problem._replace(severity="warning")
            continue
        start = claim.chain if claim.kind == "pin" else ()
        call, fix = run.queue_call(claim.gpus or run.leg.gpus_needed, start), None
        cure = f"ask the queue instead:\n{call}"
        if claim.kind == "allocator":
            fix, script = run.edits.moves[run.leg.path, run.leg.job, claim]
            if script:
                cure = f"drop this, and ask the queue (`fix --workflows` does):\n{script}"
            else:
                cure += f"\n`fix --workflows` cannot, because {fix.withheld}"
        yield run.problem(claim.chain, message, effect, cure, assumption=claim.assumption)._replace(
            fix=fix
        )


@rule("error", over=job_runs)
def queue_bypassed(run: JobRun) -> Iterator[Problem]:
    """A job on a shared host runs GPU work with neither queue nor allocator.

    It uses GPUs that the queue believes are free. A host is shared if it has more than one slot,
    or if some job calls the queue or an allocator script on its label. Work that keeps to the GPUs
    which its runner was given is sound.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: torchrun --nproc_per_node=4 bench.py
    ```

    ```python title="ci/gpu_task_queue.py"
    # The queue.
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
          - run: python3 ci/gpu_task_queue.py --task 4 bench 'torchrun --nproc_per_node=4 bench.py'
    ```
    """
    leg = run.leg
    if not leg.runner.shared or leg.runner.has_gpu is False or leg.claims:
        return
    ungranted = {work: _grant_assumption(leg, work) for work in leg.work if work.grant is None}
    certain = [work for work, assumption in ungranted.items() if not assumption]
    for work in _most_certain_work(leg, certain or list(ungranted)):
        if work.sees.mentions_grant or work.sees.gpus == ():
            continue
        # Where there is no queue, a list that the files do not settle may be the runner's own.
        is_open = work.sees.gpus is None and not run.workflows.has_queue
        yield run.problem(
            work.chain,
            f"`{work.program}` runs outside the queue, on the shared host {run.host}",
            "it uses GPUs that other jobs have been granted",
            f"ask the queue for GPUs:\n{run.queue_call(work.needs, work.chain)}"
            if run.workflows.has_queue
            else "run it through a queue, and name that under [gpu_queue]",
            assumption=Assumption(Assumed.UNSETTLED_LIST) if is_open else ungranted[work],
        )._replace(cause=leg.runs_on)


def _grant_assumption(leg: Leg, work: GpuWork) -> Assumption | None:
    """Return why work with no grant may still be harmless, or None."""
    if work.may_never_run:
        return work.assumption
    if leg.allocation != "unknown":
        return None
    # A program that could not be followed may get its own GPUs.
    line = work.chain[-1].span[:2]
    is_gap = any(gap.chain[-1].span[:2] == line for gap in leg.trace.gaps)
    return work.sees.assumption or (Assumption(Assumed.GRANT_IN_GAP) if is_gap else None)


def _most_certain_work(leg: Leg, work: list[GpuWork]) -> list[GpuWork]:
    """Return the work other than Python in the job's own container, if there is any.

    Such scripts may only gather results.
    """
    own = leg.container.start if leg.container else None
    sure = [
        each
        for each in work
        if not (own and each.container == own and each.program.endswith(".py"))
    ]
    return sure or work


@rule("error", over=job_runs)
def gpus_not_passed(run: JobRun) -> Iterator[Problem]:
    """A job was granted GPUs, and runs GPU work in a container that is not told which.

    The container starts from GPU 0, whatever the grant was, and the granted GPUs stand idle. The
    same comes of a grant that is unset, read as a count, outranked by `--gpus` or `--privileged`,
    or dropped by `deepspeed --num_gpus`. One that is applied twice leaves no GPU at all. Where the
    grant is a list in the runner's own environment, this is a warning.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --task 2 tests
              'docker run --gpus 2 acme/dev pytest'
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
          - run: python3 ci/gpu_task_queue.py --task 2 tests
              'docker run --gpus all -e CUDA_VISIBLE_DEVICES=$GPU_DEVICES acme/dev pytest'
    ```
    """
    if run.leg.runner.has_gpu is False:
        return
    for work in run.leg.work:
        sees, grant = work.sees, work.grant
        is_granted_container = grant and work.container
        if sees.keeps_to_grant is not False or not (sees.loss or is_granted_container):
            continue
        if not grant and run.leg.runner.owned and sees.is_everything:
            continue
        message = f"`{work.program}` runs in a container that is not told which GPUs were granted"
        if sees.loss:
            cause = _LOSSES[sees.loss].format(sees.lost_variable)
            message = f"`{work.program}` does not get its grant: {cause}"
        granted = [grant.chain[-1]._replace(message="the GPUs are granted here")] if grant else []
        yield run.problem(
            work.chain,
            message,
            "it uses other jobs' GPUs, while its own stand idle" if sees.gpus else "it has no GPU",
            _how_to_pass(run, work),
            *filter(None, [work.container]),
            *granted,
        )._replace(severity=None if grant else "warning")


@rule("warning", over=job_runs)
def all_gpus_exposed(run: JobRun) -> Iterator[Problem]:
    """A container has every GPU of a shared host, or falls back to `all` when its grant is unset.

    On a machine that the job owns, `--gpus all` is fine. A fallback is not: it turns a grant that
    went missing into every GPU of the node.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: gpu-pod
        steps:
          - run: docker run --gpus "device=${NVIDIA_VISIBLE_DEVICES:-all}" acme/dev pytest
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: gpu-pod
        steps:
          - run: docker run --gpus "device=${NVIDIA_VISIBLE_DEVICES:?}" acme/dev pytest
    ```
    """
    leg = run.leg
    if leg.runner.has_gpu is False:
        return
    for fallback in leg.trace.all("fallback")[:1]:
        yield run.problem(
            fallback.chain,
            "this container gets every GPU if its grant is unset",
            "a lost grant goes unnoticed, and the job uses other jobs' GPUs",
            "fail instead: write ${NAME:?} in place of ${NAME:-all}",
        )
    for work in _most_certain_work(leg, leg.local_work):
        if leg.runner.shared and work.container and work.sees.is_everything:
            yield run.problem(
                work.chain,
                f"the container of `{work.program}` has every GPU of the shared host {run.host}",
                "it can use GPUs that other jobs have been granted",
                _how_to_pass(run, work),
                work.container,
            )._replace(cause=leg.runs_on)


@rule("warning", over=job_runs)
def container_without_gpu(run: JobRun) -> Iterator[Problem]:
    """A container on a GPU runner is meant to use a GPU, and is given none.

    It is meant to if it runs a GPU launcher or a monitor, if its flag is `--gpus 0`, or if both
    its image and its command are named for GPUs while nothing else in the job uses one. The names
    do not count for a command that only builds.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        container: {image: acme/dev, options: --gpus 0}
        steps:
          - run: pytest
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        container: {image: acme/dev, options: --gpus device=0}
        steps:
          - run: nvidia-smi
    ```
    """
    leg = run.leg
    if not leg.runner.has_gpu or any(work.grant for work in leg.work):
        return
    if leg.container and leg.runner.starts_pods:
        return
    is_used = any(work.sees.gpus != () for work in leg.work)
    lacks = leg.trace.all("no-gpu") if is_used else leg.trace.all("no-gpu", "no-gpu-by-name")
    flags = "--device /dev/kfd --device /dev/dri" if leg.runner.is_amd else "--gpus all"
    for lack in lacks[:1]:
        yield run.problem(
            (leg.container.start, *lack.chain) if leg.container else lack.chain,
            f"this container gets no GPU of {run.host}: {lack.detail}",
            "its work fails or falls back to the CPU, while the runner's GPUs stand idle",
            f"start it with {flags}, or with only those GPUs that the runner was given",
        )
