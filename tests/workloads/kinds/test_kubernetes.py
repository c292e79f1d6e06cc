import io
import sys

import pytest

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


JSON_PATCH = """
resources: [../base]
patches:
  - target: {kind: Deployment, name: ll.*}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/resources/%s/nvidia.com~1gpu
        value: 1
"""


@pytest.mark.parametrize(
    ("overlay", "findings"),
    [
        ("resources: [../base]", ["gpu-not-requested base/a.yaml:8"]),
        ("resources: [../base]\npatches: [{path: gpu.yaml}]", []),
        ("bases: [../base]\npatchesStrategicMerge: [gpu.yaml]", []),
        (JSON_PATCH % "limits", []),
        (JSON_PATCH % "requests", ["invalid-gpu-request prod/kustomization.yaml:7"]),
        ("resources: [../base]\ncomponents: [https://example.com/gpu]", []),
        ("resources: [../base]\nimages: [{name: vllm/vllm-openai, newName: redis}]", []),
        ("resources: [../base, ../prod]", ["gpu-not-requested base/a.yaml:8"]),
    ],
)
def test_kustomize(project, overlay, findings):
    project.write(
        {
            "base/a.yaml": deployment(),
            "base/kustomization.yaml": "resources: [a.yaml]",
            "prod/kustomization.yaml": overlay,
            **({"prod/gpu.yaml": deployment(LIMIT)} if "gpu.yaml" in overlay else {}),
        }
    )
    assert project.reported() == findings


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
            "chart/Chart.yaml": "name: x",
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
