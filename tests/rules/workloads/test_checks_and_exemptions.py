"""Each check inside a rule about workloads, and each exemption from one."""

import pytest

from labelcheck.checker import run_rules
from labelcheck.project import Project
from labelcheck.reasons import Why

GPU, CPU = "image: vllm/vllm-openai", "image: redis"
SERVER = f"{GPU}, command: [--model, a]"
RESERVING = "deploy: {resources: {reservations: %s}}"
TASK = "pipetask: {a: {requestMemory: 4000}}\n"
DOCKERFILE = {"Dockerfile": "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"}


def service(settings, file="compose.yaml", name="app"):
    return {file: f"services:\n  {name}: {{{settings}}}\n"}


def pod(container, spec="", kind="Pod"):
    head = f"apiVersion: v1\nkind: {kind}\nmetadata: {{name: a}}\n"
    return {"a.yaml": f"{head}spec:\n  containers:\n  - {{{container}}}\n  {spec}\n"}


def run(compute, environment="{}"):
    return {"a.yaml": f"experiment_name: a\ncompute: {{{compute}}}\nenvironment: {environment}\n"}


CHECKS = {
    "gpu-not-requested": [
        (service(SERVER), "runs an image that is built for a GPU"),
        (service("image: acme/a, command: a --device cuda"), "is told to use a GPU"),
        (service("image: ollama/ollama", "compose.gpu.yaml"), "is meant for a GPU"),
        (service("image: rocm/dev-ubuntu-24.04", name="a-rocm"), "\nadd:\n  devices: [/dev/kfd"),
        (pod(SERVER), "\nadd:\n  resources:"),
    ],
    "gpu-requested-for-cpu-image": [
        (service(f"{CPU}, gpus: all"), "its image cannot use one"),
        (run("num_accelerators: 1", "{dependencies: [jax]}"), "its dependencies cannot use one"),
        (run("num_accelerators: 1", "{dependencies: [jax]}"), "ask for `jax[cuda12]`"),
    ],
    "invalid-gpu-request": [
        (service(f"{GPU}, resources: {{gpu: 1}}"), "cannot be requested under `resources`"),
        (service(f"{GPU}, {RESERVING % '{gpus: 1}'}"), "resources.reservations.gpus`"),
        (service(f"{GPU}, devices: [{{driver: nvidia}}]"), "a reservation belongs under"),
        (service(f"{GPU}, gpus: some"), "`gpus` takes `all` or a list"),
        (service(f"{GPU}, {RESERVING % '{devices: {count: 1}}'}"), "`devices` must be a list"),
        (service(f"{GPU}, {RESERVING % '{devices: [{count: 1}]}'}"), "has no `capabilities`"),
        (
            service(f"{GPU}, {RESERVING % '{devices: [{capabilities: [gpu], cuont: 1}]}'}"),
            "did you mean `count`?",
        ),
        (service(f"{GPU}, gpus: [{{device_ids: [0]}}]"), "a number needs quotes"),
        (service(f"{GPU}, gpus: [{{count: 1, device_ids: ['0']}}]"), "cannot be used together"),
        (service(f"{GPU}, gpus: [{{count: 0.5}}]"), "must be `all` or a whole number"),
        (pod(f"{GPU}, resources: {{requests: {{amd.com/gpu: 1}}}}"), "but not `limits`"),
        (pod(f"{GPU}, resources: {{limits: {{amd.com/gpu: 0.5}}}}"), "must be a whole number"),
        (
            pod(GPU + ", resources: {limits: {amd.com/gpu: 1}, requests: {amd.com/gpu: 2}}"),
            "differs from its limit",
        ),
        (pod(f"{GPU}, resources: {{limits: {{gpu: 1}}}}"), "no device plugin offers `gpu`"),
        (pod(f"{GPU}, limits: {{amd.com/gpu: 1}}"), "has no effect under `limits`"),
        (pod(GPU, "resources: {limits: {amd.com/gpu: 1}}"), "under the pod's own `resources`"),
        (run("num_accelerators: some"), "must be a whole number, not `some`"),
    ],
    "invalid-gpu-count": [
        (run("accelerator_type: GPU_8xH100, num_accelerators: 9"), "write:\n  num_accelerators: 16")
    ],
    "environment-too-old": [
        (run("accelerator_type: GPU_8xB300, num_accelerators: 8", "{version: 5}"), 'version: "6"')
    ],
    "invalid-memory-plan": [
        ({"a.yaml": TASK + "memoryLimit: 3000"}, "lower `requestMemory`, or raise the cap"),
        ({"a.yaml": TASK + "memoryMultiplier: 2\nnumberOfRetries: 0"}, "there is no retry"),
        ({"a.yaml": TASK + "memoryMultiplier: 2\nrequestMemoryMax: 4000"}, "already at the cap"),
        ({"a.yaml": TASK + "memoryMultiplier: 0.5"}, "it is below 1"),
        ({"a.yaml": TASK.replace("pipetask", "pipetasks")}, "call it `pipetask`"),
    ],
}


@pytest.mark.parametrize(
    ("rule", "files", "words"), [(rule, *case) for rule, cases in CHECKS.items() for case in cases]
)
def test_each_check(project, rule, files, words):
    [finding] = run_rules(Project.load(project.write(files).root)).findings
    assert finding.rule == rule
    assert words in f"{finding.message}\n{finding.cure}"


EXEMPTIONS = {
    Why.BUILDS_WORKER_OR_BASE: service("build: workers/a")
    | {"workers/a/Dockerfile": DOCKERFILE["Dockerfile"] + "LABEL isGPUWorker=true\n"},
    Why.ONLY_BUILT: service("build: .", "compose.build.yaml") | DOCKERFILE,
    Why.NOT_STARTED: service(f"{GPU}, scale: 0"),
    Why.SET_UP_WITHOUT_GPU: service(f"{GPU}, environment: [DEVICE=cpu]"),
    Why.DOES_NOT_COMPUTE: service(f"{GPU}, command: sleep infinity"),
    Why.IMAGE_NAMED_FOR_CPUS: service("image: 'acme/a:cpu', command: a --device cuda"),
    Why.RUNS_ON_ARM: service(f"{GPU}, platform: linux/arm64"),
    Why.REACHES_DEVICES: service(f"{GPU}, privileged: true"),
    Why.REQUEST_IN_VARIABLE: service(GPU + ", runtime: '${RUNTIME:-runc}'"),
    Why.REQUEST_IN_COMMENT: pod(GPU, "# nvidia.com/gpu: 1"),
    Why.INCLUDED_OR_EXTENDED: service(GPU, "base.yaml")
    | service("extends: {file: base.yaml, service: app}, gpus: all", name="other"),
    Why.GPU_FROM_OVERLAY: service(GPU) | service("gpus: all", "compose.big.yaml"),
    Why.GPU_FROM_OPERATOR: pod(GPU, "numGpus: 1"),
    Why.GPU_IN_ANOTHER_ROLE: {
        "compose.yaml": f"services:\n  a: {{{GPU}}}\n  b: {{{GPU}, gpus: all}}"
    },
    Why.GPU_IN_ANOTHER_CONTAINER: pod(
        GPU, "- {image: acme/a, resources: {limits: {nvidia.com/gpu: 1}}}"
    ),
    Why.CPU_TWIN: service("build: .")
    | service("build: ., gpus: all", "compose.gpu.yaml", "fast")
    | DOCKERFILE,
    Why.NODE_TOOL_OR_TEMPLATE: pod(GPU, kind="DaemonSet"),
    Why.GPU_NOT_FOR_COMPUTING: service(f"{CPU}, devices: [/dev/dri]"),
    Why.RUNS_MORE_THAN_IMAGE: service("image: redis, gpus: all, command: --install gpu"),
}


@pytest.mark.parametrize("why", EXEMPTIONS)
def test_an_exempt_workload_raises_nothing(project, why):
    loaded = Project.load(project.write(EXEMPTIONS[why]).root)
    outcome = run_rules(loaded)
    assert (outcome.findings, outcome.hints) == ([], [])
    assert why in [each.exemption.why for each in loaded.workloads.items if each.exemption]


def test_an_exempt_service_does_not_hide_another_with_the_same_image(project):
    text = f"services:\n  a: {{{GPU}, privileged: true}}\n  b: {{{SERVER}}}\n"
    assert project.write({"compose.yaml": text}).findings() == ["gpu-not-requested compose.yaml:3"]


def test_an_adjustment_leaves_the_finding_to_its_base_file(project):
    project.write(service(SERVER) | service("init: true", "compose.override.yaml"))
    outcome = run_rules(Project.load(project.root))
    assert [each.span.path for each in outcome.findings] == ["compose.yaml"]
    assert outcome.hints == []
