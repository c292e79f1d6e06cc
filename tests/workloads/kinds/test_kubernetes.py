import io
import sys

import pytest

from labelcheck.project import Project

IDLE, MISSING = "gpu-requested-for-cpu-image", "gpu-not-requested"
VLLM = "image: vllm/vllm-openai"
LIMIT = "resources: {limits: {nvidia.com/gpu: 1}}"


def deployment(container=VLLM, pod="", kind="Deployment"):
    return (
        f"apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: llm}}\nspec:\n  template:\n"
        f"    spec:\n      containers:\n        - {{name: main, {container}}}\n      {pod}\n"
    )


def rules(project, *arguments):
    return [finding.split()[0] for finding in project.reported(*arguments)]


@pytest.mark.parametrize(
    ("resources", "is_valid"),
    [
        ("{limits: {nvidia.com/gpu: '2'}, requests: {nvidia.com/gpu: 2}}", True),
        ("{limits: {nvidia.com/gpu: 0}}", True),
        ("{limits: {nvidia.com/gpu: 1000m}}", True),
        ("{limits: {nvidia.com/gpu: '${GPUS}'}}", True),
        ("{limits: {amd.com/gpu: 32}}", True),
        ("{limits: {nvidia.com/mig-1g.10gb: 1}}", True),
        ("{claims: [{name: card}]}", True),
        ("{requests: {nvidia.com/gpu: 1}}", False),
        ("{requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}", False),
        ("{limits: {nvidia.com/gpu: 0.5}}", False),
        ("{limits: {nvidia.com/gpu: 1e0}, requests: {nvidia.com/gpu: '+1'}}", True),
        ("{limits: {nvidia.com/gpu: 0.9999}}", True),
        ("{limits: {nvidia.com/gpu: GPU_COUNT}}", True),
        ("{limits: {nvidia.com/gpu: 1}, requests: {nvidia.com/gpu: null}}", True),
        ("{requests: {deviceclass.resource.kubernetes.io/gpu.nvidia.com: 1}}", True),
        ("{requests: {nvidia.com/gpu: 0}}", False),
        ("{requests: {nvidia.com/gpu: 0}, limits: {nvidia.com/gpu: 1}}", False),
        ("{requests: {nvidia.com/a100: 1}}", False),
        ("{requests: {nvidia.com/gpumem: 1k}, limits: {nvidia.com/gpumem: 1Ki}}", False),
        ("{limits: {nvidia.com/gpu: -1}}", False),
        ("{limits: {nvidia.com/gpu: all}}", False),
        ("{limits: {nvidia.com/gpu: 500m}}", False),
        ("{limits: {gpu: 1}}", False),
        ("{limits: {nvidia.com/GPU: 1}}", False),
        ("{nvidia.com/gpu: 1}", False),
        ("{limit: {nvidia.com/gpu: 1}}", False),
    ],
)
def test_requests(project, resources, is_valid):
    project.write({"a.yaml": deployment(f"{VLLM}, resources: {resources}")})
    assert rules(project) == ["invalid-gpu-request"] * (not is_valid)


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        (deployment(), True),
        (deployment(pod="tolerations: [{key: nvidia.com/gpu, operator: Exists}]"), True),
        (deployment("image: ollama/ollama"), False),
        (deployment("image: ollama/ollama", "nodeSelector: {pool: gpu}"), True),
        (deployment("image: acme/x, args: [--gpu_ids, all]"), True),
        (deployment(pod="runtimeClassName: nvidia"), False),
        (deployment(f"{VLLM}, securityContext: {{privileged: true}}"), False),
        (deployment(f"{VLLM}, command: [sh, -c, 'hf download x']"), False),
        (deployment(pod=f"  - {{name: worker, {VLLM}, {LIMIT}}}"), False),
        (deployment(kind="DaemonSet"), False),
        (deployment(kind="ClusterServingRuntime"), False),
        (deployment("image: busybox", f"initContainers: [{{name: fetch, {VLLM}}}]"), False),
    ],
)
def test_when_a_missing_request_is_a_fault(project, text, is_reported):
    assert rules(project.write({"a.yaml": text})) == ["gpu-not-requested"] * is_reported


def asked(project, container, pod="", more=""):
    """Return what `workloads` says of the one container: its GPUs, or that it is not judged."""
    project.write({"a.yaml": deployment(container, pod) + more})
    [found] = Project.load(project.root).workloads.items
    return "not judged" if found.unsettled else found.gpus


@pytest.mark.parametrize(
    ("limits", "gpus", "with_gpu_image", "with_cpu_image"),
    [
        ("nvidia.com/a100: 2", 2, [], [IDLE]),
        ("nvidia.com/rtxa6000: 2", 2, [], [IDLE]),
        ("nvidia.com/gpu.shared: 2", 2, [], [IDLE]),
        ("amd.com/cpx_nps4: 2", 2, [], [IDLE]),
        ("nvidia.com/gpumem: 3000, nvidia.com/gpu: 2", 2, [], [IDLE]),
        ("nvidia.com/gpu: 0, amd.com/gpu: 2", 2, [], [IDLE]),
        ("koordinator.sh/gpu: 100", None, [], [IDLE]),
        ("nvidia.com/gpu: 0", 0, [], []),
        ("nvidia.com/gpumem: 0", 0, [], []),
        ("gpu.intel.com/i915: 1", 1, [], []),
        ("gpu.intel.com/monitoring: 1", None, [], []),
        ("huawei.com/Ascend910B2: 1", None, [], []),
        ("nvidia.com/gpu: null", 0, [MISSING], []),
        ("nvidia.com/hostdev: 1", 0, [MISSING], []),
        ("rdma/hca: 1, vpc.amazonaws.com/efa: 1, hugepages-2Mi: 1Gi", 0, [MISSING], []),
        ("example.com/card: 0", 0, [MISSING], []),
        ("example.com/card: 1", "not judged", [], []),
        ("example.com/card: 1, nvidia.com/gpu: 1", 1, [], [IDLE]),
    ],
)
def test_resource_names(project, limits, gpus, with_gpu_image, with_cpu_image):
    resources = f"resources: {{limits: {{{limits}}}}}"
    assert (asked(project, f"{VLLM}, {resources}"), rules(project)) == (gpus, with_gpu_image)
    assert (asked(project, f"image: redis, {resources}"), rules(project)) == (gpus, with_cpu_image)


@pytest.mark.parametrize(
    ("name", "meant"),
    [("nvidia.com/gpus", "nvidia"), ("nvida.com/gpu", "nvidia"), ("amd.com/GPU", "amd")],
)
def test_a_misspelt_name_is_corrected_for_its_vendor(project, name, meant):
    project.write({"a.yaml": deployment(f"{VLLM}, resources: {{limits: {{{name}: 2}}}}")})
    assert f"{meant}.com/gpu: 2" in project.run("check").out


@pytest.mark.parametrize(
    ("classes", "gpus", "with_gpu_image", "with_cpu_image"),
    [
        (["gpu.nvidia.com"], None, [], [IDLE]),
        (["mig.nvidia.com", "dranet"], None, [], [IDLE]),
        (["dranet"], 0, [MISSING], []),
        (["fast.example.com"], "not judged", [], []),
        ([], "not judged", [], []),
    ],
)
def test_a_claim_is_for_its_device_class(project, classes, gpus, with_gpu_image, with_cpu_image):
    requests = ", ".join(f"{{exactly: {{deviceClassName: {each}}}}}" for each in classes)
    claim = (
        "---\napiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: t}\n"
    )
    claim += f"spec: {{spec: {{devices: {{requests: [{requests}]}}}}}}"
    pod = "resourceClaims: [{name: c, resourceClaimTemplateName: t}]"
    for image, found in ((VLLM, with_gpu_image), ("image: redis", with_cpu_image)):
        assert asked(project, f"{image}, resources: {{claims: [{{name: c}}]}}", pod, claim) == gpus
        assert rules(project) == found


def test_only_a_pod_has_no_resources_of_its_own(project):
    text = deployment(pod=LIMIT)
    assert rules(project.write({"a.yaml": text})) == ["invalid-gpu-request"]
    assert rules(project.write({"a.yaml": text.replace("apps/", "example.com/")})) == []


def test_an_image_is_joined_to_its_build_under_another_tag(project):
    project.write(
        {
            "Dockerfile": "FROM python:3.12-slim\n",
            "build.sh": "docker build -t registry.example.com/app .",
            "a.yaml": deployment(f"image: 'registry.example.com/app:1.4', {LIMIT}"),
        }
    )
    assert rules(project) == ["gpu-requested-for-cpu-image"]


def test_a_node_selector_names_the_card(project):
    project.write(
        {
            "Dockerfile": "FROM nvidia/cuda:11.8.0-runtime-ubuntu22.04\n",
            "build.sh": "docker build -t app .",
            "a.yaml": deployment(
                f"image: app, {LIMIT}", "nodeSelector: {nvidia.com/gpu.product: B200}"
            ),
        }
    )
    assert project.reported() == ["cuda-unfit-for-accelerator a.yaml:9"]


def test_templates_are_silent_and_broken_files_are_not(project):
    project.write(
        {
            "ok.yaml": deployment("image: redis"),
            "chart/Chart.yaml": "type: library",
            "chart/templates/a.yaml": deployment(),
            "jinja.yaml": deployment(pod="{% if gpu %}"),
            "broken.yaml": deployment(pod="a: b: c"),
            "unrelated.yaml": "a: b: c",
        }
    )
    result = project.json("check")
    assert (result["findings"], result["summary"]["workloads"]) == ([], 1)
    assert [(s["path"], s["line"]) for s in result["blind_spots"]] == [("broken.yaml", 9)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_forms(project, encoding):
    project.write({"a.YML": deployment().replace("\n", "\r\n").encode(encoding)})
    assert project.reported() == ["gpu-not-requested a.YML:8"]


def test_rendered_output_on_standard_input(project, monkeypatch):
    def pipe(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    pipe("---\n# Source: a.yaml\n" + deployment())
    assert project.reported("--workloads", "-") == ["gpu-not-requested <stdin>:10"]
    pipe("")
    done = project.run("check", "--workloads", "-")
    assert (done.status, "holds no" in done.err) == (2, True)


def test_a_large_bundle_is_read_for_its_pods(project):
    schema = "kind: CustomResourceDefinition\nspec:\n" + "  - {type: string}\n" * 150_000
    project.write({"install.yaml": f"{schema}---\n{deployment()}"})
    assert project.reported() == ["gpu-not-requested install.yaml:150011"]
