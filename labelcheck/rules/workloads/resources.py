"""Rules about the accelerator, GPU count, environment and memory that are asked for."""

from collections.abc import Iterator
from typing import NamedTuple

from labelcheck.errors import clipped, nearest
from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.rules.rule import manifest_rows, rule
from labelcheck.workers.manifest import memory
from labelcheck.workers.manifest.accelerators import Accelerator, catalogue
from labelcheck.workloads.model import Workload, workload_of

_REFUSED = "the backend will refuse the job, after it has been submitted"
_AT_CAP = "the first request is already at the cap"
_ABOVE_CAP = {
    "htcondor": "HTCondor will cut it to the cap",
    "panda": "PanDA will not cut it, and it will never grow",
}


class _AcceleratorRequest(NamedTuple):
    workload: Workload
    accelerator: Accelerator | None
    types: dict[str, Accelerator]


def _workloads(project: Project) -> list[Workload]:
    return [*map(workload_of, manifest_rows(project)), *project.workloads.items]


def _requests(project: Project) -> list[_AcceleratorRequest]:
    asking = [w for w in _workloads(project) if w.accelerator or "gpus" in w.places]
    types = catalogue(project.config) if asking or project.config.accelerators else {}
    return [_AcceleratorRequest(w, types.get(w.accelerator or ""), types) for w in asking]


@rule("error", over=_requests)
def unknown_accelerator(request: _AcceleratorRequest) -> Iterator[Problem]:
    """The accelerator type is unknown.

    Types are case-sensitive. Add your own under `[accelerators]`.

    It must know only the type's name.

    Bad:

    ```dockerfile title="workers/train/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="true"
    ```

    ```text title="workers.tsv"
    name   queue  accelerator
    train  gpu    gpu_8xh100
    ```

    Good:

    ```text title="workers.tsv"
    name   queue  accelerator
    train  gpu    GPU_8xH100
    ```
    """
    name = request.workload.accelerator
    if name and not request.accelerator:
        yield Problem(
            request.workload.span_of("accelerator"),
            f"`{clipped(name)}` is not an accelerator type; the nearest is "
            f"`{nearest(name, request.types, cutoff=0)}`",
            consequence=_REFUSED,
            cure="correct it, or add the type under [accelerators]",
        )


@rule("error", over=_requests)
def invalid_gpu_count(request: _AcceleratorRequest) -> Iterator[Problem]:
    """A GPU count does not fill whole nodes, or a cpu row requests GPUs.

    The count is a total, and must be a positive multiple of the type's GPUs per node.

    It must know the accelerator type and the count.

    Bad:

    ```dockerfile title="workers/train/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="true"
    ```

    ```text title="workers.tsv"
    name   queue  accelerator  gpus
    train  gpu    GPU_8xH100   12
    ```

    Good:

    ```text title="workers.tsv"
    name   queue  accelerator  gpus
    train  gpu    GPU_8xH100   16
    ```
    """
    workload, accelerator = request.workload, request.accelerator
    gpus = workload.gpus
    if workload.queue == "cpu" and (gpus or (accelerator and gpus is None)):
        yield Problem(
            workload.span_of("gpus" if gpus else "accelerator"),
            "this row asks for GPUs on the cpu queue",
            consequence="its jobs will run with none",
            cure="empty the cell, or move the row to gpu",
        )
    elif workload.queue == "gpu" and gpus == 0 and not accelerator:
        yield Problem(
            workload.span_of("gpus"),
            "this row asks for no GPUs on the gpu queue; the nearest valid count is 1",
            consequence=_REFUSED,
            cure=_setting(workload, "gpus", 1),
        )
    elif workload.queue != "cpu" and accelerator and gpus is not None:
        size = accelerator.gpus_per_node
        below = max(0, gpus - gpus % size)
        if below != gpus or not below:
            counts = " or ".join(str(count) for count in (below, below + size) if count)
            yield Problem(
                workload.span_of("gpus"),
                f"{accelerator.name} comes in nodes of {size}, so `{workload.term('gpus')}` "
                f"cannot be {gpus}; the nearest valid count is {counts}",
                consequence=_REFUSED,
                cure=_setting(workload, "gpus", below + size),
            )


def _setting(workload: Workload, column: str, value: int, quote: str = "") -> str:
    """Return a cure with a line to paste, or with the text of a manifest's cell."""
    if workload.kind.terms:
        return f"write:\n  {workload.term(column)}: {quote}{value}{quote}"
    return f"write `{value}` in the cell"


@rule("error", over=_requests)
def environment_too_old(request: _AcceleratorRequest) -> Iterator[Problem]:
    """`env_version` is too old for the accelerator type.

    A version is written `6` or `databricks_ai_v6`.

    It must know the type and the version.

    Bad:

    ```dockerfile title="workers/train/Dockerfile"
    FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04
    LABEL isGPUWorker="true"
    ```

    ```text title="workers.tsv"
    name   queue  accelerator  env_version
    train  gpu    GPU_8xB300   5
    ```

    Good:

    ```text title="workers.tsv"
    name   queue  accelerator  env_version
    train  gpu    GPU_8xB300   databricks_ai_v6
    ```
    """
    workload, version = request.workload, request.workload.env_version
    least = request.accelerator.min_env_version if request.accelerator else None
    if least is not None and version is not None and version < least:
        yield Problem(
            workload.span_of("env_version"),
            f"{workload.accelerator} needs environment version {least} or later, not {version}",
            consequence=_REFUSED,
            cure=_setting(workload, "env_version", least, quote='"'),
        )


@rule("warning", over=_workloads)
def invalid_memory_plan(workload: Workload) -> Iterator[Problem]:
    """A memory request exceeds its cap, or its multiplier can never apply.

    In LSST BPS files, the cap is the lower of `requestMemoryMax` and `memoryLimit`. The misspelt
    section `pipetasks` is also reported.

    It must know that no outside file raises the cap.

    Bad:

    ```dockerfile title="workers/stitch/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```

    ```text title="workers.tsv"
    name    queue  memory_mb  memory_multiplier  memory_max_mb
    stitch  cpu    32000      2                  16000
    ```

    Good:

    ```text title="workers.tsv"
    name    queue  memory_mb  memory_multiplier  memory_max_mb
    stitch  cpu    8000       2                  32000
    ```
    """
    yield from workload.memory_faults
    if (plan := workload.memory) is None:
        return
    cap = plan.cap_mb or max(memory.DEFAULT_CAP_MB.values())
    policies = [workload.policy] if workload.policy else memory.POLICIES
    if plan.request_mb and plan.request_mb > cap:
        limit = workload.places.get("memory_max_mb") if workload.policy else None
        raised = "the cap" if workload.policy else "`memory_max_mb`"
        yield Problem(
            workload.span_of("memory_mb"),
            f"the request of {plan.request_mb} MB is above its cap of {cap} MB",
            (Note(limit, "the cap"),) if limit else (),
            "; ".join(_ABOVE_CAP[policy] for policy in sorted(policies)),
            f"lower `{workload.term('memory_mb')}`, or raise {raised}",
        )
    elif (
        "memory_multiplier" in workload.places
        and plan.multiplier not in (None, 0, 1)
        and not workload.is_given_more_memory
    ):
        why = "there is no retry" if plan.retries in (0, 1) and plan.request_mb != cap else _AT_CAP
        yield Problem(
            workload.span_of("memory_multiplier"),
            f"the multiplier can never take effect: {why if plan.grows else 'it is below 1'}",
            consequence="a job that runs out of memory will never be given more",
            cure=f"remove `{workload.term('memory_multiplier')}`; or keep it above 1, with "
            f"retries, and with a cap above `{workload.term('memory_mb')}`",
        )
