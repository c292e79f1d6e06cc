"""What is said of a request. `test_against_compose.py` checks which ones Compose refuses."""

import pytest

RESERVED = "deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}, %s}}"


def messages(project, settings):
    text = f"services: {{a: {{image: vllm/vllm-openai:v0.8.5, {settings}}}}}"
    found = project.write({"compose.yaml": text}).json("check")["findings"]
    return [each["message"] for each in found if each["rule"] == "invalid-gpu-request"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("gpus: [all]", "each item of `gpus` must be a mapping"),
        ("gpus: {count: 1}", "`gpus` takes `all` or a list of devices"),
        ("gpus: [{count: 1.0}]", "a whole number, not `1.0`"),
        ("gpus: [{device_ids: ['0', '0']}]", "`device_ids` lists an item twice"),
        ("gpu: all", "cannot be requested under `gpu`"),
        ("runtime: [nvidia]", "`runtime` must be one name"),
        ("devices: /dev/kfd", "`devices` must be a list"),
        ("devices: [{nvidia.com/gpu: all}]", "has `source` and `target`"),
        ("deploy: {resources: [{gpus: 1}]}", "`deploy.resources` must be a mapping"),
        (RESERVED % "limits: {gpus: 1}", "under `deploy.resources.limits.gpus`"),
    ],
)
def test_the_cause(project, settings, cause):
    [message] = messages(project, settings)
    assert cause in message


@pytest.mark.parametrize(
    "settings",
    [
        RESERVED % "limits: {memory: '${GPU_MEMORY:-8g}'}",
        RESERVED % "limits: {memory: '${GPU_MEMORY}'}",
        "gpus: '${GPUS}'",
        "gpus: [{count: '${GPUS}', note: any}]",
        "gpus: [{device_ids: ['${A}', '${B}']}]",
    ],
)
def test_what_may_be_accepted(project, settings):
    assert messages(project, settings) == []
