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

    When a job fails, GitHub skips the jobs that need it, and a skipped job satisfies a required
    check. So a broken build can be merged untested: if the GPU job is required and the build is
    not, if a final gate accepts `skipped` and does not look at the build, or if the gate has no
    `if: always()` and is skipped itself. A job that its own `if` skips on purpose is not reported.

    It must know which checks are required, from `required_checks`, and that none of them fails or
    stays pending. Without that key, it is a hint for a job that looks like a gate. It is also a
    hint where the gate's script cannot be followed, and names both `success` and `skipped`. A gate
    that asks GitHub's API, or runs any other program, raises nothing.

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
        cause, notes = (
            f"GPU job `{gpu_job.name}` fails and the jobs after it are skipped",
            notes[:1],
        )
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

    The later one cancels the earlier. This happens when a group does not name the matrix's values,
    or the inputs of a workflow that is called twice. Without `cancel-in-progress`, two jobs take
    turns, but a third cancels the one that waits, unless the group has `queue: max`. A job or a
    called workflow that asks for its caller's own group is cancelled too; in a called workflow,
    `github.workflow` is the caller's name. Groups ignore case.

    It must know that the groups have the same name in every run, and that `needs`, `max-parallel`
    and the jobs' conditions do not keep them apart. It is a hint where their conditions are
    unrelated, where `cancel-in-progress` is not settled, or where the matrix is generated.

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

    After files have moved, changes to them no longer start the GPU tests, and nothing fails. GitHub
    matches whole paths from the root: a folder needs `/**`, a leading `./` matches nothing, `*`
    stops at `/`, and `?` and `+` apply to the character before them.

    It must know the project's files. It is a finding if none of an event's patterns matches, and
    otherwise a hint, since a pattern may be meant for files that are yet to be added. `!` patterns,
    `paths-ignore`, and patterns for a submodule or a folder that is out of sight are exempt.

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
    swaps = [f"`{each.replacement}` for `{each.text}`" for each in patterns if each.replacement]
    advice = "name the files where they are now, by their whole paths from the root"
    return f"{advice}, such as {', and '.join(swaps[:3])}" if swaps else advice


@rule("warning", over=_crowds)
def slots_exhausted(crowd: Crowd) -> Iterator[Problem]:
    """One run's legs take every slot of a shared host, and cannot all have GPUs at once.

    A job holds its runner slot while it waits for GPUs. Legs that wait for one another thus keep
    every other job off the host, even one that needs only the GPUs that are idle.

    It must know the host's `gpus` and `slots`, how many GPUs each leg asks of the queue or of an
    allocator script, and that `needs`, `max-parallel`, conditions and concurrency groups do not
    keep the legs apart. Without `slots`, it is a hint. A label is taken to name one machine.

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
        f"{sum(crowd.needs)} GPUs between them, where it has {count(crowd.gpus, 'GPU')}",
        crowd.places,
        "they wait for one another in their slots, and no other job can start on the host",
        f"{apart or 'order them with `needs`'}, or give the queue all their tasks in one job",
        assumption=crowd.assumption,
        about=(crowd.host,),
    )
