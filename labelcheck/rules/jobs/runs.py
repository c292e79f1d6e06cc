"""Rules about GPU jobs that do not run, or that keep others from running."""

from collections.abc import Iterable, Iterator

from labelcheck.ci.runs.model import Collision, Crowd, Loophole, StaleFilter, UnmatchedPattern
from labelcheck.errors import clipped, count
from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.rule import rule
from labelcheck.unknowns import is_known

_FAILING_STEP = """\
  - if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
    run: exit 1"""


def _loopholes(project: Project) -> Iterable[Loophole]:
    is_configured = project.config.required_checks is not None
    required = [check.name for check in project.required_checks] if is_configured else None
    return project.runs.loopholes(required) if project.workflows.jobs else ()


def _collisions(project: Project) -> Iterable[Collision]:
    return project.runs.collisions() if project.workflows.jobs else ()


def _crowds(project: Project) -> Iterable[Crowd]:
    return project.runs.crowds() if project.workflows.jobs else ()


def _filters(project: Project) -> Iterable[list[StaleFilter]]:
    return project.runs.stale_filters() if project.workflows.jobs else ()


@rule("warning", over=_loopholes)
def skipped_check_passes(loophole: Loophole) -> Iterator[Problem]:
    """A required check passes although its GPU job was skipped.

    GitHub skips a job whose dependency fails, and a skipped job satisfies a required check. A final
    gate has the same flaw if it accepts `skipped`, or lacks `if: always()`. A job that its own `if`
    skips is exempt.

    It must know `required_checks` and what the gate's script does, or else this is a hint. A gate
    that calls GitHub's API or another program is not reported.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: merge_group
    jobs:
      build:
        runs-on: ubuntu-latest
        steps: [{run: make}]
      test:
        needs: build
        runs-on: [self-hosted, gpu]
        steps: [{run: pytest}]
    ```

    ```toml title="labelcheck.toml"
    required_checks = ["test"]
    ```

    Good:

    ```toml title="labelcheck.toml"
    required_checks = ["build", "test"]
    ```
    """
    failing, gpu_job, gate = loophole.failing, loophole.gpu_job, loophole.gate
    about: tuple[str, ...] = (failing.name,)
    if not loophole.is_skipped:
        start = "" if failing.name in gate.needs else f"add `{failing.name}` to its `needs`, and "
        cure = f"{start}make it fail when `needs.{failing.name}.result` is failure or cancelled"
    elif loophole.only_reports:
        missing = ", ".join(f"`{name}`" for name in loophole.indirect_needs)
        start = f"add {missing} to its `needs`, " if missing else ""
        cure, about = f"{start}give it `if: always()`, and add this step:\n{_FAILING_STEP}", ()
    else:
        checks = ", ".join(f"`{name}`" for name in failing.checks[:4] if is_known(name))
        cure = f"make {checks or f'the checks of `{failing.name}`'} required too"
    cause = f"`{failing.name}` fails and GPU job `{gpu_job.name}` is skipped"
    notes = [Note(failing.span, "if this fails"), Note(gpu_job.span, "this is skipped")]
    if failing is gpu_job:
        cause = f"GPU job `{gpu_job.name}` fails and the jobs after it are skipped"
        notes = notes[:1]
    yield Problem(
        gate.span,
        f"the required check `{loophole.check}` passes when {cause}",
        tuple(note for note in notes if note.span != gate.span),
        "a pull request can be merged although its GPU tests did not pass",
        cure,
        assumption=loophole.assumption,
        about=about,
    )


@rule("warning", over=_collisions)
def concurrency_collision(collision: Collision) -> Iterator[Problem]:
    """Two GPU jobs of one run share a concurrency group that cancels.

    Usually the group omits a matrix value or an input. Without `cancel-in-progress`, a third job
    still cancels the waiting one, unless `queue: max` is set. A called workflow also collides with
    its caller's group. There, `github.workflow` is the caller's name.

    It must know that the jobs can overlap. Unrelated conditions, an unknown `cancel-in-progress` or
    a generated matrix give a hint.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        strategy: {matrix: {suite: [unit, kernels]}}
        concurrency:
          group: test-${{ github.ref }}
          cancel-in-progress: true
        steps:
          - run: pytest ${{ matrix.suite }}
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        strategy: {matrix: {suite: [unit, kernels]}}
        concurrency:
          group: test-${{ matrix.suite }}-${{ github.ref }}
          cancel-in-progress: true
        steps:
          - run: pytest ${{ matrix.suite }}
    ```
    """
    names = [f"`{clipped(name, 100)}`" for name in dict.fromkeys(collision.names)]
    jobs = f"GPU jobs {' and '.join(names[:2])}" if names[1:] else f"the legs of GPU job {names[0]}"
    cure = f"add `-{collision.difference}` to the group's name"
    if not collision.difference:
        cure = "give each call an input of its own, and add that to the group's name"
    if collision.kind == "deadlocks":
        message = f"GPU job {names[0]} needs a concurrency group that its own run already holds"
        effect = "GitHub cancels it before it starts"
    elif collision.kind == "cancels":
        message = f"{jobs} share a concurrency group that cancels"
        effect = "the later one cancels the earlier, which never reports a result"
    else:
        message = f"{jobs} share a concurrency group with a third job, and only one may wait"
        effect = "the last to arrive cancels the one that is waiting"
        cure = f"give the group `queue: max` if they should take turns, or else {cure}"
    yield Problem(
        collision.span, message, collision.places, effect, cure, assumption=collision.assumption
    )


@rule("warning", over=_filters)
def stale_path_filter(filters: list[StaleFilter]) -> Iterator[Problem]:
    """A pattern under a GPU workflow's `paths` matches no file.

    After files move, changes no longer start the GPU tests. A folder needs `/**`, `*` stops at `/`,
    and a leading `./` matches nothing.

    It must know the project's files. If another of the event's patterns matches, this is a hint.
    Negations and `paths-ignore` are exempt.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: {push: {paths: ["src/*.cu"]}}
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        steps: [{run: pytest}]
    ```

    ```cpp title="src/kernels/scan.cu"
    // A kernel.
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: {push: {paths: ["src/**/*.cu"]}}
    jobs:
      test:
        runs-on: [self-hosted, gpu]
        steps: [{run: pytest}]
    ```
    """
    seen = {each.text for stale in filters if stale.is_dead for each in stale.unmatched}
    for stale in filters:
        job, (first, *others) = stale.gpu_job, stale.unmatched
        if stale.is_dead:
            yield Problem(
                first.span,
                f"no pattern under the `paths` of `{stale.trigger.event}` matches a file",
                tuple(Note(each.span, "this matches nothing either") for each in others),
                f"no change to an existing file starts GPU job `{job.name}` on this event",
                _correction(stale.unmatched),
                assumption=job.if_gpu,
            )
        for pattern in (each for each in stale.unmatched if each.text not in seen):
            seen.add(pattern.text)
            repeats = (each for other in filters for each in other.unmatched if each != pattern)
            yield Problem(
                pattern.span,
                f"`{clipped(pattern.text, 100)}` under `paths` matches no file",
                tuple(
                    Note(each.span, "also here") for each in repeats if each.text == pattern.text
                ),
                f"a change to the files that it was meant for does not start GPU job `{job.name}`",
                _correction([pattern]),
                assumption=Assumption(Assumed.FILES_HAVE_MOVED, clipped(pattern.text, 100)),
            )


def _correction(patterns: list[UnmatchedPattern]) -> str:
    swaps = [
        f"`{each.replacement}` instead of `{each.text}`" for each in patterns if each.replacement
    ]
    advice = "match the files' current paths, in full from the repository's root"
    return f"{advice}, such as {', and '.join(swaps[:3])}" if swaps else advice


@rule("warning", over=_crowds)
def slots_exhausted(crowd: Crowd) -> Iterator[Problem]:
    """One run's jobs fill a shared host's slots, but cannot all get GPUs.

    The waiting jobs keep other work off the host, even work that would fit on the idle GPUs.

    It must know the host's `gpus` and each job's request. Without `slots`, this is a hint. A label
    is taken to name one machine.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      bench:
        runs-on: [self-hosted, linux-8gpu]
        strategy:
          matrix: {name: [gemm, scan]}
        steps:
          - run: python3 ci/gpu_task_queue.py --task 8 bench ./${{ matrix.name }}
    ```

    ```python title="ci/gpu_task_queue.py"
    # The queue.
    ```

    ```toml title="labelcheck.toml"
    runners.linux-8gpu = { gpus = 8, slots = 2 }
    ```

    Good:

    ```yaml title=".github/workflows/ci.yml"
    on: push
    jobs:
      bench:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: python3 ci/gpu_task_queue.py --task 8 gemm ./gemm --task 8 scan ./scan
    ```
    """
    apart = f"set `max-parallel: {crowd.max_parallel}`" if crowd.max_parallel else ""
    yield Problem(
        crowd.span,
        f"{len(crowd.needs)} legs of one run take every slot of `{crowd.host}`, and need "
        f"{sum(crowd.needs)} GPUs in total, but it has only {count(crowd.gpus, 'GPU')}",
        crowd.places,
        "they hold their slots while waiting for GPUs, so no other job can start on the host",
        f"{apart or 'order them with `needs`'}, or queue all their tasks from one job",
        assumption=crowd.assumption,
        about=(crowd.host,),
    )
