"""Rules about calling the queue: its arguments, its scripts, and giving the GPUs back."""

from collections.abc import Iterator

from labelcheck.errors import clipped
from labelcheck.findings import Problem
from labelcheck.rules.jobs.advice import release_step
from labelcheck.rules.jobs.subjects import JobRun, job_runs
from labelcheck.rules.rule import rule


@rule("error", over=job_runs)
def invalid_queue_call(run: JobRun) -> Iterator[Problem]:
    """The queue is called with invalid ranks, no task, or `DIR:RANKS` alone.

    The job fails, but only after waiting for a runner.

    It must know the syntax, so only `gpu_task_queue.py` is checked.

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
    """`${{ }}` inserts untrusted text into a queue task's command.

    A shell on the GPU host runs that text as code.

    It must know that someone can choose the text. Boolean, number, choice and literal inputs are
    safe.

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
    """A job takes GPUs, but does not release them under `always()`.

    A cancelled job then keeps its GPUs.

    It must know that the project has a release script.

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
            "this runs before the GPUs are taken"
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

    GPU jobs often run only after the merge, so this is found late.

    It must know that no earlier step, submodule or calling repository can supply the script.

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
    for call in run.leg.trace.missing:
        yield run.problem(
            call.chain,
            f"job `{run.leg.job}` calls {call.detail}, which does not exist",
            "the job fails, after it has waited for a GPU runner",
            "correct the path, or remove the call",
        )
