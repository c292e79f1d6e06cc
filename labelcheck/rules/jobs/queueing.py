"""Rules about calling the queue: its arguments, its scripts, and giving the GPUs back."""

from collections.abc import Iterator

from labelcheck.errors import clipped
from labelcheck.findings import Problem
from labelcheck.rules.jobs.advice import release_step
from labelcheck.rules.jobs.subjects import JobRun, job_runs
from labelcheck.rules.rule import rule


@rule("error", over=job_runs)
def invalid_queue_call(run: JobRun) -> Iterator[Problem]:
    """The queue is given ranks that are not a positive integer, no task, or `DIR:RANKS` alone.

    The job fails, but only once it has waited for a slot.

    It must know the queue's syntax, so only `gpu_task_queue.py` is checked. An argument that the
    files do not settle raises nothing.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py unit:4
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
          - run: python3 ci/gpu_task_queue.py --install editable unit:4
    ```
    """
    for call in run.leg.trace.queue_calls:
        for cause, chain in call.mistakes:
            yield run.problem(
                chain,
                cause,
                "the queue refuses the call, after the job has waited for a slot",
                "write --task RANKS NAME COMMAND, or --install git|editable|install DIR:RANKS",
            )


@rule("error", over=job_runs)
def expression_in_task(run: JobRun) -> Iterator[Problem]:
    """An input, or other text that outsiders choose, is spliced into a task's command by `${{ }}`.

    A shell on the GPU host reads that text as code.

    It must know that somebody can choose the text. Inputs that are booleans, numbers or choices are
    safe, and so are those to which every caller gives a literal.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: {workflow_dispatch: {inputs: {sizes: {type: string}}}}
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --task 8 sweep "./sweep ${{ inputs.sizes }}"
    ```

    ```python title="ci/gpu_task_queue.py"
    # The queue.
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: {workflow_dispatch: {inputs: {sizes: {type: string}}}}
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - env:
              SIZES: ${{ inputs.sizes }}
            run: python3 ci/gpu_task_queue.py --task 8 sweep './sweep "$SIZES"'
    ```
    """
    for task in run.leg.tasks:
        for expression in task.spliced:
            step = task.chain[0]
            is_in_workflow = expression.span.path == step.span.path
            yield run.problem(
                (expression, *task.chain) if is_in_workflow else task.chain,
                f"`{clipped(expression.message, 100)}` is spliced into the command of task "
                f"`{task.name}`",
                "whoever chooses that text can run any command on the GPU host",
                'put it under `env`, and read it as "$NAME" inside a single-quoted command',
                expression._replace(message="spliced in here"),
            )


@rule("warning", over=job_runs, has_input=lambda project: bool(project.workflows.release_script))
def missing_release(run: JobRun) -> Iterator[Problem]:
    """A job calls the queue or an allocator script, and does not release under `always()`.

    The GPUs of a job that is cancelled or killed come back only through that step.

    It must know that GPUs need releasing, which a release script in the project shows.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --install git unit:2
          - run: bash ci/release_gpus.sh
    ```

    ```python title="ci/gpu_task_queue.py"
    # The queue.
    ```

    ```sh title="ci/release_gpus.sh"
    rm -f /tmp/grants/$GITHUB_RUN_ID
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --install git unit:2
          - if: always()
            run: bash ci/release_gpus.sh
    ```
    """
    script, leg = run.workflows.release_script, run.leg
    if script and leg.unreleased:
        why = (
            "this comes too early"
            if leg.releases_always
            else "a failure or a cancellation skips this"
        )
        yield run.problem(
            leg.unreleased[0].chain,
            f"job `{run.leg.job}` does not release its GPUs under `always()`",
            "if it is cancelled or killed, its GPUs stay taken",
            release_step(script),
            *(each.chain[0]._replace(message=why) for each in leg.trace.all("release")[-1:]),
        )


@rule("error", over=job_runs)
def missing_script(run: JobRun) -> Iterator[Problem]:
    """A GPU job calls a script under `.github/` that does not exist.

    GPU jobs often run only at night or after the merge, so a deleted script is found late.

    It must know which files the job has. Nothing is reported for a script that an earlier step may
    write, download or check out, for one in a submodule, or in a reusable workflow that only other
    repositories call, since that runs on their files.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: bash .github/scripts/bench.sh
    ```

    Good:

    ```sh title=".github/scripts/bench.sh"
    python bench.py
    ```
    """
    is_for_others = run.workflows.by_path[run.leg.path].is_only_called and not run.leg.callers
    if not run.leg.gpu or is_for_others:
        return
    for _, chain, path in run.leg.trace.missing:
        yield run.problem(
            chain,
            f"job `{run.leg.job}` calls {path}, which does not exist",
            "the job fails, after it has waited for a GPU runner",
            "correct the path, or remove the call",
        )
