"""The checks that a rule makes beside the one in its documented example."""

import json

import pytest

CPU = "FROM debian\nLABEL isGPUWorker=false\n"
GPU = "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nLABEL isGPUWorker=true\n"
GRANT = {"com.nvidia.volumes.needed": "nvidia_driver"}
GRANTED = GPU + "LABEL com.nvidia.volumes.needed=nvidia_driver\n"


def messages(project, rule, *arguments):
    found = project.json("check", *arguments)["findings"]
    return [each["message"] for each in found if each["rule"] == rule]


@pytest.mark.parametrize(
    ("dockerfile", "labels", "expected"),
    [
        (GRANTED, {"isGPUWorker": "true"}, 'lacks com.nvidia.volumes.needed="nvidia_driver"'),
        (GRANTED, {"isGPUWorker": "no"}, 'has isGPUWorker="no", but this file routes to gpu'),
        (GRANTED, {"isGPUWorker": "true", **GRANT}, None),
        (GPU, {"isGPUWorker": "true", **GRANT}, None),
    ],
)
def test_a_built_image_is_compared_by_its_queue_and_its_grant(
    project, dockerfile, labels, expected
):
    built = json.dumps([{"RepoTags": ["a:latest"], "Config": {"Labels": labels}}])
    project.write({"workers/a/Dockerfile": dockerfile, "built.json": built})
    found = messages(project, "stale-image", "--images", "built.json")
    assert found == ([f"the built image a:latest {expected}"] if expected else [])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,\n", "the row has no queue; write cpu or gpu"),
        (",cpu\n", "the row has no name, dockerfile or image"),
        ("a,cpu\na,gpu\n", "a second row for workers/a/Dockerfile"),
        ("b,cpu\n", "`b` is ambiguous: it matches workers/x/b/Dockerfile, workers/y/b/Dockerfile"),
    ],
)
def test_each_fault_of_a_row(project, rows, expected):
    project.write({f"workers/{name}/Dockerfile": CPU for name in ("a", "x/b", "y/b")})
    project.write({"workers.tsv": "name,queue\n" + rows})
    assert messages(project, "invalid-manifest-row") == [expected]


@pytest.mark.parametrize(
    ("dockerfile", "cause"),
    [
        ("FROM debian\n", ""),
        ("FROM debian\nLABEL isGpuWorker=false\n", "; `isGpuWorker` is misspelt"),
        (CPU + "FROM debian\n", "; it is set in a stage that is discarded"),
    ],
)
def test_a_missing_label_names_its_likely_cause(project, dockerfile, cause):
    project.write({"workers/a/Dockerfile": dockerfile})
    expected = f"the final image has no isGPUWorker label{cause}"
    assert messages(project, "missing-label") == [expected]


def test_a_grant_with_another_value_is_reported_but_not_rewritten(project):
    wrong = GPU + "LABEL com.nvidia.volumes.needed=yes\n"
    project.write({"workers/a/Dockerfile": GRANTED, "workers/b/Dockerfile": wrong})
    assert project.findings() == ["gpu-not-granted workers/b/Dockerfile:2"]
    assert project.json("fix", "--unsafe")["fixes"] == []
