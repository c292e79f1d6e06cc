"""Compose files that leave it open whether a service has the GPU that it needs."""

import pytest

DOCKERFILE = """\
FROM python:3.12-slim
ARG VARIANT
RUN pip install torch==2.6.0 --index-url https://download.pytorch.org/whl/$VARIANT
"""
CONFIGURED = '[[builds]]\ndockerfile = "Dockerfile"\nargs = { VARIANT = "cpu" }\n'


def kinds(project, rule):
    document = project.json("check")
    return [key for key in ("findings", "hints") for each in document[key] if each["rule"] == rule]


@pytest.mark.parametrize(
    ("value", "config", "expected"),
    [
        ("cpu", "", ["findings"]),
        ("${VARIANT:-cpu}", "", ["hints"]),
        ("${VARIANT:-cpu}", CONFIGURED, ["findings"]),
    ],
)
def test_a_cpu_build_that_a_variable_picks_is_assumed(project, value, config, expected):
    build = f"{{context: ., args: {{VARIANT: '{value}'}}}}"
    services = f"services:\n  model:\n    build: {build}\n    gpus: all\n"
    project.write({"Dockerfile": DOCKERFILE, "compose.yaml": services, "labelcheck.toml": config})
    assert kinds(project, "gpu-requested-for-cpu-image") == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [("", ["findings"]), ("  model: {image: vllm/vllm-openai, gpus: all}\n", ["hints"])],
)
def test_a_file_may_be_named_for_the_gpu_of_another_service(project, other, expected):
    dockerfile = "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nRUN pip install torch==2.6.0\n"
    services = f"services:\n  site: {{build: .}}\n{other}"
    project.write({"Dockerfile": dockerfile, "compose.gpu.yaml": services})
    assert kinds(project, "gpu-not-requested") == expected
