"""Rules about how a job gets its GPUs, and which of them its containers see."""

from collections.abc import Iterator

from labelcheck.ci.gpus.trace import GpuWork
from labelcheck.ci.gpus.visibility import Loss
from labelcheck.ci.model import Leg
from labelcheck.errors import clipped
from labelcheck.findings import Problem
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.jobs.advice import (
    how_to_give_gpus,
    how_to_isolate,
    how_to_pass,
    instead_of_claim,
)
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
        "given a GPU count, its launcher ignores the visible list and starts from GPU 0"
    ),
    Loss.APPLIED_TWICE: "they are selected twice, and {} counts from 0 among the remaining GPUs",
    Loss.UNSET: "{} has been unset",
    Loss.NOT_PASSED_BY_TOX: "its configuration does not pass the visible list to its commands",
    Loss.PRIVILEGED: "--privileged gives it every device of the host",
    Loss.READ_AS_COUNT: "--gpus reads a bare value as a count, from GPU 0",
    Loss.OUTRANKED: "--gpus overrides {}",
}


@rule("error", over=job_runs)
def adhoc_allocator(run: JobRun) -> Iterator[Problem]:
    """A job takes GPUs outside the queue, by a script, a lock, polling or fixed indices.

    The queue cannot see those GPUs, or schedule the job fairly.

    It must know that other jobs may want them. This is an error if the project has a queue, a
    warning on a host declared shared, and otherwise a hint, which `shared = false` removes.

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
    leg, has_queue = run.leg, run.workflows.has_queue
    if not (has_queue or leg.may_share_host):
        return
    for claim in leg.possible_claims:
        does, effect = _CLAIMS[claim.kind]
        message = f"job `{leg.job}` {does.format(f'`{clipped(claim.detail)}`')}"
        cure, fix = instead_of_claim(run, claim), None
        if has_queue and claim.kind == "allocator":
            fix, script = run.edits.move(leg.path, leg.job, claim)
            if script:
                cure = f"remove this, and ask the queue (`fix --workflows` can do it):\n{script}"
            else:
                cure += f"\n`fix --workflows` cannot do it, because {fix.withheld}"
        assumption = claim.assumption if has_queue else leg.runner.if_shared
        problem = run.problem(claim.chain, message, effect, cure, assumption=assumption)
        yield problem._replace(fix=fix, severity=None if has_queue else "warning")


@rule("error", over=job_runs)
def queue_bypassed(run: JobRun) -> Iterator[Problem]:
    """A job uses a shared host's GPUs without the queue or an allocator.

    The queue believes that those GPUs are free. Work that keeps to its runner's own GPUs is fine.

    It must know that the host is shared, from `[runners]` or from other jobs in a project with a
    queue. Conditional work, or work after unreadable code, gives a hint.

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
    leg, has_queue = run.leg, run.workflows.has_queue
    if not leg.runner.shared or leg.runner.has_gpu is False or leg.claims:
        return
    ungranted = {work: _grant_assumption(leg, work) for work in leg.work if work.grant is None}
    certain = [work for work, assumption in ungranted.items() if not assumption]
    for work in _most_certain_work(leg, certain or list(ungranted)):
        # Where there is no queue, a list that the files do not settle is the runner's own.
        is_runners_own = work.sees.gpus is None and not has_queue
        if work.sees.mentions_grant or work.sees.gpus == () or is_runners_own:
            continue
        yield run.problem(
            work.chain,
            f"`{work.program}` runs outside the queue, on the shared host {run.host}",
            "it uses GPUs that other jobs have been granted",
            how_to_pass(run, work),
            assumption=(None if has_queue else leg.runner.if_shared) or ungranted[work],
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
    """A job's container is not told which GPUs were granted.

    It starts from GPU 0 while the granted GPUs stand idle. The grant may also be unset, read as a
    count, applied twice, dropped by tox, or overridden by `--gpus`, `--privileged` or
    `deepspeed --num_gpus`.

    It must know that there is a grant. One from the runner's environment gives a warning, or a hint
    if it is only widened on an undeclared host.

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
    runner = run.leg.runner
    if runner.has_gpu is False:
        return
    for work in run.leg.work:
        sees, grant = work.sees, work.grant
        is_granted_container = grant and work.container
        if sees.keeps_to_grant is not False or not (sees.loss or is_granted_container):
            continue
        is_only_widened = not grant and sees.is_everything
        if is_only_widened and (runner.owned or not run.leg.may_share_host):
            continue
        # Nothing in a call of tox suggests that the runner sets a list, or even has a GPU.
        is_by_default = sees.loss is Loss.NOT_PASSED_BY_TOX
        if is_by_default and not (run.leg.gpu or runner.shared):
            continue
        is_assumed = is_only_widened and (is_by_default or not runner.gpus)
        message = f"`{work.program}` runs in a container that is not told which GPUs were granted"
        if sees.loss:
            cause = _LOSSES[sees.loss].format(sees.lost_variable)
            message = f"`{work.program}` does not get the GPUs that were granted: {cause}"
        granted = [grant.chain[-1]._replace(message="the GPUs are granted here")] if grant else []
        yield run.problem(
            work.chain,
            message,
            "it uses other jobs' GPUs, while its own stand idle" if sees.gpus else "it has no GPU",
            how_to_pass(run, work),
            *filter(None, [work.container]),
            *granted,
            assumption=runner.if_shared if is_assumed else None,
        )._replace(severity=None if grant else "warning")


@rule("warning", over=job_runs)
def all_gpus_exposed(run: JobRun) -> Iterator[Problem]:
    """A container gets every GPU of a shared host, or defaults to `all` without a grant.

    It can then use other jobs' GPUs. Inside it, indices from 0 name the host's first GPUs, and not
    the runner's. On a machine that the job owns, `--gpus all` is fine.

    It must know from `[runners]` that the host is shared, or else this is a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: gpu-pod
        steps:
          - run: docker run --gpus "device=${NVIDIA_VISIBLE_DEVICES:-all}" acme/dev pytest
    ```

    ```toml title="labelcheck.toml"
    runners.gpu-pod.shared = true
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
    if leg.runner.has_gpu is False or not leg.may_share_host:
        return
    for fallback in leg.trace.all("fallback")[:1]:
        yield run.problem(
            fallback.chain,
            "this container gets every GPU if the variable with its GPUs is unset",
            "the missing value goes unnoticed, and the job uses other jobs' GPUs",
            "fail instead: write `:?` in place of `:-all`, as in ${NAME:?}",
            assumption=leg.runner.if_shared,
        )
    for work in _most_certain_work(leg, leg.local_work):
        is_miscounted = run.assumes_own_gpus(work)
        if leg.runner.shared and work.container and (work.sees.is_everything or is_miscounted):
            yield run.problem(
                work.chain,
                f"the container of `{work.program}` has every GPU of the shared host {run.host}",
                "it can use GPUs that other jobs have been granted",
                how_to_isolate(run, work) if is_miscounted else how_to_pass(run, work),
                work.container,
                assumption=leg.runner.if_shared,
            )._replace(cause=leg.runs_on)


@rule("warning", over=job_runs)
def container_without_gpu(run: JobRun) -> Iterator[Problem]:
    """A container on a GPU runner needs a GPU, but is given none.

    It needs one if it runs a GPU launcher or monitor, or if its image and command are named for
    GPUs. Commands that only build are exempt.

    It must know the runner's `gpus_by_default`, or else this is a hint. `--gpus 0` is always a
    finding.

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
    lacks = leg.trace.all("zero-gpus")
    assumption = None if lacks else leg.runner.if_plain_runtime
    if not leg.runner.gpus_by_default:
        lacks += leg.trace.all("no-gpu") if is_used else leg.trace.all("no-gpu", "no-gpu-by-name")
    for lack in lacks[:1]:
        yield run.problem(
            (leg.container.start, *lack.chain) if leg.container else lack.chain,
            f"this container gets no GPU of {run.host}: {lack.detail}",
            "its work fails or falls back to the CPU, while the runner's GPUs stand idle",
            how_to_give_gpus(run, lack.service),
            assumption=assumption,
        )
