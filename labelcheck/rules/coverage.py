"""Rules about the check itself: what it could not read or judge, and what it was told to skip."""

from collections.abc import Iterator
from typing import NamedTuple

from labelcheck.errors import InputError
from labelcheck.findings import Problem
from labelcheck.project import Project
from labelcheck.rules.jobs.subjects import job_runs
from labelcheck.rules.rule import rule, whole_project
from labelcheck.source import Span


class IgnoredName(NamedTuple):
    """A rule's name in an inline ignore. The checker supplies these, once the rules have run."""

    span: Span
    name: str
    hint: str = ""


def _supplied_by_checker(project: Project) -> list[IgnoredName]:
    return []


@rule("error", over=lambda project: project.faults)
def unreadable_file(fault: InputError) -> Iterator[Problem]:
    """A file cannot be parsed, or is past a limit.

    Nothing in it is checked, so the run must not pass.

    It must know that the file matters: a worker's Dockerfile, a workflow, the manifest or a PATH
    argument. Any other such file is a blind spot.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false" # no GPU needed
    ```

    Good:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    # no GPU needed
    LABEL isGPUWorker="false"
    ```
    """
    yield Problem(
        fault.span, fault.cause, (), "what this file describes is not checked", "correct it"
    )


@rule("off", over=whole_project)
def unverified(project: Project) -> Iterator[Problem]:
    """A worker or GPU job could not be judged, or there is a blind spot.

    Enable this rule to turn each such gap into a finding. By default labelcheck stays silent when
    unsure, because a false alarm costs more than a miss.

    It must know only that the gap exists.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM registry.example.com/runtime:7
    LABEL isGPUWorker="false"
    ```

    ```toml title="labelcheck.toml"
    rules.unverified = "error"
    ```

    Good:

    ```toml title="labelcheck.toml"
    rules.unverified = "error"
    bases."registry.example.com/runtime" = "cpu"
    ```
    """
    for spot in project.blind_spots():
        yield Problem(spot.span, spot.message, consequence="a fault there would go unnoticed")
    for image in project.fleet.images():
        if not image.is_settled:
            message = f"{image.key} depends on a build argument that the project does not give"
            yield Problem(image.span, message, image.provenance, "the label is not checked")
        elif image.verdict == "unknown":
            yield Problem(
                image.span,
                "nothing settles whether this image can use a GPU",
                image.facts.reasons,
                "a wrong label would go unnoticed",
                "classify its base under [bases], or install an explicit CPU or GPU build",
            )
    for run in job_runs(project):
        if run.leg.allocation == "unknown" and run.leg.gpu is not False:
            chain = run.leg.trace.gaps[0].chain
            yield run.problem(
                chain,
                f"nothing settles how job `{run.leg.job}` gets its GPUs: {chain[-1].message}",
                "a job that bypasses the queue would go unnoticed",
                "call the project's scripts by paths that the workflow spells out",
            )


@rule("warning", over=_supplied_by_checker)
def unused_ignore(ignored: IgnoredName) -> Iterator[Problem]:
    """An inline ignore silences nothing.

    It could hide a later finding.

    It must know that the rule ran on this file. An ignore that covers a hint counts as used.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    # labelcheck: ignore[gpu-image-on-cpu-queue] only converts checkpoints
    LABEL isGPUWorker="false"
    ```

    Good:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```
    """
    message = f"there is no {ignored.name} finding here to ignore"
    yield Problem(ignored.span, message, cure="remove it, or move it just above the finding")


@rule("error", over=_supplied_by_checker)
def invalid_ignore(ignored: IgnoredName) -> Iterator[Problem]:
    """An inline ignore does not name an existing rule.

    It must know only the comment's text.

    Bad:

    ```dockerfile title="workers/convert/Dockerfile"
    FROM nvidia/cuda:12.4.1-base-ubuntu22.04
    # labelcheck: ignore[gpu-image-on-cpu] only converts checkpoints
    LABEL isGPUWorker="false"
    ```

    Good:

    ```dockerfile title="workers/convert/Dockerfile"
    FROM nvidia/cuda:12.4.1-base-ubuntu22.04
    # labelcheck: ignore[gpu-image-on-cpu-queue] only converts checkpoints
    LABEL isGPUWorker="false"
    ```
    """
    message = f"there is no rule `{ignored.name}`{ignored.hint}"
    yield Problem(
        ignored.span,
        message if ignored.name else "this ignore names no rule",
        cure="remove it, or write `# labelcheck: ignore[rule] reason` with a name that "
        "`labelcheck rules` lists",
    )
