"""Rules about whether a workload asks for the GPU that its image is for."""

from collections.abc import Iterator

from labelcheck.findings import Note, Problem
from labelcheck.knowledge.cures import build_for
from labelcheck.project import Project
from labelcheck.rules.rule import rule
from labelcheck.workloads.model import Workload


def _workloads(project: Project) -> list[Workload]:
    return project.workloads.items


def _why_gpu_is_needed(workload: Workload) -> tuple[str, tuple[Note, ...]] | None:
    """Return why a workload should have a GPU, and the lines that show it."""
    software, signs = workload.software, workload.signs
    if software.hardware == "cpu":
        return None
    if software.hardware == "gpu" or software.named_for == "gpu":
        return "runs an image that is built for a GPU", software.reasons
    if signs.demand:
        return "is told to use a GPU", (signs.demand,)
    if software.hardware == "either" and signs.expectation:
        return "is meant for a GPU", (signs.expectation, *software.reasons[:1])
    return None


def _without_requests(project: Project) -> Iterator[list[Workload]]:
    """Yield the workloads that need a GPU and ask for none, grouped by the finding they share.

    Docker services of one file share a finding if only their common image is for a GPU.
    """
    groups: dict[object, list[Workload]] = {}
    ignores = [each for each in project.workloads.ignores if "gpu-not-requested" in each.rules]
    for at, each in enumerate(_workloads(project)):
        if _why_gpu_is_needed(each) and not (each.request or each.request_faults or each.doubt):
            is_ignored = any(ignore.covers(each.span) for ignore in ignores)
            is_alone = is_ignored or each.signs.demand or not each.kind.runs_on_docker
            key = at if is_alone else (each.group, each.span.path, each.image_key)
            groups.setdefault(key, []).append(each)
    for group in groups.values():
        yield sorted(group, key=lambda each: not each.signs.expectation)


@rule("warning", over=_without_requests)
def gpu_not_requested(roles: list[Workload]) -> Iterator[Problem]:
    """A workload's image is built for a GPU, and nothing in the project gives it one.

    Docker and Kubernetes show a container no GPU unless it asks. An image that serves CPUs too is
    reported only where its file, name, node or command is for GPUs. An overlay, a patch, another
    container of the same resource, or a request in a comment is enough to keep this rule silent.
    Services of one Compose file that run the same image share one finding.

    Bad:

    ```yaml title="compose.yaml"
    services:
      model:
        image: vllm/vllm-openai:v0.8.5
    ```

    Good:

    ```yaml title="compose.yaml"
    services:
      model:
        image: vllm/vllm-openai:v0.8.5
        gpus: all
    ```
    """
    workload, *others = roles
    if need := _why_gpu_is_needed(workload):
        phrase, notes = need
        notes += tuple(Note(e.span, f"{e.title} runs it too, and asks for none") for e in others)
        platform = workload.software.platform
        cure = "add to each service that computes:" if others else "add:"
        if workload.kind.runs_on_docker and platform in ("", "CUDA"):
            cure = f"unless nvidia is the host's default runtime, {cure}"
        yield Problem(
            workload.span,
            f"{workload.title} {phrase}, but asks for none",
            notes,
            "it will compute on the CPU, or fail to start",
            cure + workload.kind.request_to_paste(platform),
        )


@rule("warning", over=_workloads)
def gpu_requested_for_cpu_image(workload: Workload) -> Iterator[Problem]:
    """A workload holds a GPU, and its image's evidence is `cpu`.

    For an AIR run, that is a CPU build among its dependencies. A GPU that is there for video or
    for monitoring is not reported, nor one whose container installs more when it starts.

    Bad:

    ```yaml title="compose.yaml"
    services:
      cache:
        image: redis:7
        gpus: all
    ```

    Good:

    ```yaml title="compose.yaml"
    services:
      cache:
        image: redis:7
    ```
    """
    request, software = workload.request, workload.software
    if request and request.gpus != 0 and software.hardware == "cpu" and not workload.doubt:
        packages = (each for evidence in software.evidence for each in evidence.cpu_builds)
        found = (build_for(each.framework, "CUDA", None, each.manager) for each in packages)
        commands = "".join(dict.fromkeys(f"\n  {each}" for each in found if each))
        subject = "image" if workload.image or workload.build else "dependencies"
        yield Problem(
            request.span,
            f"{workload.title} holds a GPU, but its {subject} cannot use one",
            software.reasons,
            "the GPU will stand idle, and no host without one can run it",
            "remove the request, or "
            + (f"install the GPU build:{commands}" if commands else "run an image for GPUs"),
        )


@rule("warning", over=_workloads)
def invalid_gpu_request(workload: Workload) -> Iterator[Problem]:
    """A workload's own platform would refuse or ignore its request for a GPU.

    In Compose, a reservation needs `capabilities`, and may not have both `count` and `device_ids`.
    In Kubernetes, a GPU goes under the container's `limits`, as a whole number; `requests` may
    repeat it, and may neither differ nor stand alone.

    Bad:

    ```yaml title="job.yaml"
    apiVersion: v1
    kind: Pod
    spec:
      containers:
        - image: vllm/vllm-openai:v0.8.5
          resources: {requests: {nvidia.com/gpu: 1}}
    ```

    Good:

    ```yaml title="job.yaml"
    apiVersion: v1
    kind: Pod
    spec:
      containers:
        - image: vllm/vllm-openai:v0.8.5
          resources: {limits: {nvidia.com/gpu: 1}}
    ```
    """
    yield from workload.request_faults
