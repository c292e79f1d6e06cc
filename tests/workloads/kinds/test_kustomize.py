"""Each expected value is what Kustomize 5.8.1 prints, or else "not judged"."""

import json
import textwrap

import pytest

from labelcheck.project import Project
from tests.workloads.kinds.test_kubernetes import LIMIT, deployment

CONTAINER = "/spec/template/spec/containers/0"
ADD = f"- {{op: add, path: {CONTAINER}/resources, value: {{limits: {{nvidia.com/gpu: 1}}}}}}"
BASE = deployment("image: 'app:1'").replace(
    "name: llm", "name: llm, namespace: ml, labels: {tier: a}, annotations: {pool: b}"
)
UNKNOWN = "not judged"


def built(project, overlay, base="", resource=BASE):
    project.write(
        {
            "base/a.yaml": resource,
            "base/kustomization.yaml": f"resources: [a.yaml]\n{base}",
            "prod/kustomization.yaml": f"resources: [../base]\n{overlay}",
        }
    )
    found = Project.load(project.root).workloads.items
    return [UNKNOWN if each.unsettled else (each.image.text, each.gpus) for each in found]


def patch(text, target="{}", key="patches"):
    return f"{key}: [{{target: {target}, patch: {json.dumps(text)}}}]\n"


@pytest.mark.parametrize(
    ("entry", "result"),
    [
        ("name: app, newTag: '2'", ("app:2", 0)),
        ("name: 'app:1', newName: b", ("b:1", 0)),
        ("name: 'app:2', newName: b", ("app:1", 0)),
        ("name: docker.io/app, newName: b", ("app:1", 0)),
        ("name: a.*, digest: 'sha256:ab'", ("app@sha256:ab", 0)),
        ("name: app, tagSuffix: -cuda", UNKNOWN),
        ("name: other, tagSuffix: -cuda", ("app:1", 0)),
    ],
)
def test_images(project, entry, result):
    assert built(project, f"images: [{{{entry}}}]") == [result]


def test_a_bases_images_do_not_reach_an_overlays_patch(project):
    overlay = patch(deployment("image: 'app:3'"))
    assert built(project, overlay, "images: [{name: app, newTag: '2'}]") == [("app:3", 0)]


@pytest.mark.parametrize(
    ("target", "gpus"),
    [
        ("kind: Deploy.*, group: apps, version: v1", 1),
        ("group: batch", 0),
        ("name: ll", 0),
        ("name: '(x|ll)m'", 1),
        ("name: p-llm", 1),
        ("name: 'l{2}m'", None),
        ("namespace: ml", 1),
        ("namespace: default", 0),
        ("labelSelector: 'tier in (a, b),added=c'", 1),
        ("labelSelector: 'tier!=a'", 0),
        ("labelSelector: 'other notin (a),!other'", 1),
        ("labelSelector: other=a", 0),
        ("annotationSelector: pool=c", 0),
    ],
)
def test_targets(project, target, gpus):
    found = built(project, patch(ADD, f"{{{target}}}"), "namePrefix: p-\ncommonLabels: {added: c}")
    assert found == [UNKNOWN if gpus is None else ("app:1", gpus)]


@pytest.mark.parametrize(("key", "gpus"), [("patches", 0), ("patchesJson6902", 1)])
def test_only_the_older_json_patches_see_their_own_files_prefix(project, key, gpus):
    assert built(project, "namePrefix: p-\n" + patch(ADD, "{name: p-llm}", key)) == [
        ("app:1", gpus)
    ]


def test_a_custom_resources_list_is_replaced(project):
    overlay = patch(deployment("image: b"))
    resource = deployment(f"image: a, {LIMIT}")
    assert built(project, overlay, resource=resource) == [("b", 1)]
    assert built(project, overlay, resource=resource.replace("apps/", "a.dev/")) == [("b", 0)]


def test_a_new_container_comes_first(project):
    base = patch(deployment("image: b").replace("main", "side"))
    assert sorted(built(project, patch(ADD), base)) == [("app:1", 0), ("b", 1)]


@pytest.mark.parametrize(
    "overlay",
    [
        "transformers: [t.yaml]",
        "components: [https://example.com/gpu]",
        "patches: [{path: gone.yaml}]",
        "replacements: [{path: gone.yaml}]",
        "replacements: [{targets: [{select: {kind: Deployment, name: llm}}]}]",
        "openapi: {path: schema.json}\n" + patch(deployment(LIMIT)),
        patch(ADD.replace("resources", "resources/limits")),
        patch(f"- {{op: copy, from: {CONTAINER}/name, path: {CONTAINER}/image}}"),
        patch(deployment(LIMIT), target="null"),  # It lacks the namespace, so the build fails.
    ],
)
def test_what_is_not_followed_is_not_judged(project, overlay):
    resource = BASE.replace("'app:1'", "vllm/vllm-openai, args: [--model, a]")
    assert built(project, overlay, resource=resource) == [UNKNOWN]
    assert project.reported() == []
    assert "1 could not be judged" in project.run("check").out
    listing = project.run("workloads")
    assert "prod/kustomization.yaml:" in listing.out + listing.err


@pytest.mark.parametrize(
    "overlay",
    [
        "replacements: [{targets: [{select: {kind: Certificate}}]}]",
        "patches: [{path: gone.yaml, target: {kind: Service}}]",
        "helmCharts: [{name: a}]\nbases: [https://example.com/a]\ntransformers: []",
        "bases: [../prod]",
    ],
)
def test_what_cannot_reach_a_container_leaves_it_judged(project, overlay):
    assert built(project, overlay) == [("app:1", 0)]


def test_a_finding_points_into_the_patch(project):
    overlay = f"""patches:
  - target: {{kind: Deployment}}
    patch: |-
      - op: add
        path: {CONTAINER}/resources
        value: {{requests: {{nvidia.com/gpu: 1}}}}
"""
    built(project, overlay)
    assert project.findings() == ["invalid-gpu-request prod/kustomization.yaml:7"]


@pytest.mark.parametrize(
    "key", ["patches: [{path: gpu.yaml}]", "patchesStrategicMerge: [gpu.yaml]"]
)
def test_a_patch_file_is_no_workload_of_its_own(project, key):
    project.write({"prod/gpu.yaml": deployment(f"image: b, {LIMIT}")})
    assert built(project, key, resource=deployment("image: a")) == [("b", 1)]


def test_a_transformers_patch_is_no_workload_of_its_own(project):
    project.write({"prod/t.yaml": "kind: PatchTransformer\npath: p.yaml", "prod/p.yaml": BASE})
    assert built(project, "transformers: [t.yaml]") == [UNKNOWN]


def test_a_list_of_patches(project):
    items = textwrap.indent(deployment(LIMIT), "  ").replace("  ", "- ", 1)
    project.write({"prod/p.yaml": f"apiVersion: v1\nkind: List\nitems:\n{items}"})
    assert built(project, "patches: [{path: p.yaml}]", resource=deployment("image: a")) == [
        ("a", 1)
    ]


def test_a_claim_is_found_in_another_file_of_the_kustomization(project):
    claim = "apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: t}\n"
    project.write({"prod/c.yaml": claim + "spec: {requests: [{deviceClassName: gpu.amd.com}]}"})
    pod = "resourceClaims: [{name: c, resourceClaimName: t}]"
    resource = deployment("image: a, resources: {claims: [{name: c}]}", pod)
    assert built(project, "bases: [c.yaml]", resource=resource) == [("a", None)]
