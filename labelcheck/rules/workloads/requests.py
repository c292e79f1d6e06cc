"""Rules about whether a workload asks for the GPU that its image is for."""

from collections.abc import Iterator

from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.rules.images.advice.builds import gpu_build_advice, target_of
from labelcheck.rules.rule import rule
from labelcheck.workloads.model import Workload


def _workloads(project: Project) -> list[Workload]:
    return project.workloads.items


def _without_requests(project: Project) -> Iterator[list[Workload]]:
    """Yield the workloads that need a GPU and ask for none, grouped by the finding they share.

    Docker services of one file share a finding if only their common image is for a GPU.
    """
    groups: dict[object, list[Workload]] = {}
    ignores = [each for each in project.workloads.ignores if "gpu-not-requested" in each.rules]
    for at, each in enumerate(_workloads(project)):
        if each.need:
            is_ignored = any(ignore.covers(each.span) for ignore in ignores)
            is_alone = is_ignored or each.signs.demand or not each.kind.runs_on_docker
            shared = (each.group, each.span.path, each.image_key, each.need.assumption)
            groups.setdefault(at if is_alone else shared, []).append(each)
    for group in groups.values():
        yield sorted(group, key=lambda each: not each.signs.expectation)


@rule("warning", over=_without_requests)
def gpu_not_requested(roles: list[Workload]) -> Iterator[Problem]:
    """A workload needs a GPU, but does not request one.

    Containers get no GPU by default. A request in an overlay, a patch, a sibling container or a
    comment is enough. Compose services that run the same image share one finding.

    It must know that the [workload needs a GPU](hints.md). It is a hint if nvidia seems to be the
    default runtime, or a chart leaves the request to its installer.

    Bad:

    ```yaml title="compose.yaml"
    services:
      model:
        image: vllm/vllm-openai:v0.8.5
        command: [--model, acme/tiny]
    ```

    Good:

    ```yaml title="compose.yaml"
    services:
      model:
        image: vllm/vllm-openai:v0.8.5
        command: [--model, acme/tiny]
        gpus: all
    ```
    """
    workload, *others = roles
    if workload.need:
        phrase, notes, assumption = workload.need
        notes += tuple(Note(e.span, f"{e.title} runs it too, and asks for none") for e in others)
        platform = workload.software.platform
        cure = "add to each service that computes:" if others else "add:"
        if workload.kind.runs_on_docker and platform in ("", "CUDA") and not assumption:
            cure = f"unless nvidia is the default runtime (`gpus_by_default` in [hosts]), {cure}"
        problem = Problem(
            workload.span,
            f"{workload.title} {phrase}, but asks for none",
            notes,
            "it will compute on the CPU, or fail to start",
            cure + workload.kind.request_to_paste(platform),
            assumption=assumption,
        )
        yield workload.with_values(problem)


@rule("warning", over=_workloads)
def gpu_requested_for_cpu_image(workload: Workload) -> Iterator[Problem]:
    """A workload requests a GPU for an image that cannot use one.

    GPUs for video or monitoring, and containers that install more at start-up, are exempt. For a
    Databricks run, the fault is a CPU build among its dependencies.

    It must know the image's contents. Examples, tests, and images with no framework that mention
    GPUs or hold an unread program give a hint.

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
    if request and request.gpus != 0 and software.hardware == "cpu" and not workload.exemption:
        facts = next((each for each in software.evidence if each.cpu_builds), None)
        cure = "run an image for GPUs"
        if facts:
            target = target_of(facts, software.platform or "CUDA")
            cure = gpu_build_advice("install the GPU build", facts, facts.cpu_builds, target)
        subject = "image" if workload.image or workload.build else "dependencies"
        problem = Problem(
            request.span,
            f"{workload.title} holds a GPU, but its {subject} cannot use one",
            software.reasons,
            "the GPU will stand idle, and the workload cannot run on a host without one",
            f"remove the request, or {cure}",
            assumption=workload.if_unused,
        )
        yield workload.with_values(problem)


@rule("warning", over=_workloads)
def invalid_gpu_request(workload: Workload) -> Iterator[Problem]:
    """The platform would refuse or ignore a workload's GPU request.

    A Compose reservation needs `capabilities`, and cannot have both `count` and `device_ids`.
    Kubernetes needs a whole number under `limits`, which `requests` may only repeat.

    It must know only the request's text. A driver or capability that Docker lacks is reported too.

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
    yield from map(workload.with_values, workload.request_faults)
