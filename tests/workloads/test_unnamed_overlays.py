"""Overlays whose names do not say that they are Compose files."""

import pytest

STACK = "services:\n  model: {image: vllm/vllm-openai}\n"
OVERLAY = "services:\n  %s:\n    deploy: {resources: {reservations: {%s}}}\n"
SWARM_GPU = "generic_resources: [{discrete_resource_spec: {kind: GPU, value: 1}}]"


@pytest.mark.parametrize(
    ("name", "reservation", "expected"),
    [
        ("model", SWARM_GPU, []),
        ("model", "devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]", []),
        ("model", "memory: 1G", ["gpu-not-requested"]),
        ("other", SWARM_GPU, ["gpu-not-requested"]),
    ],
)
def test_an_overlay_is_known_by_the_devices_it_reserves(project, name, reservation, expected):
    project.write({"stack.yml": STACK, "stack.gpu.yml": OVERLAY % (name, reservation)})
    document = project.json("check")
    assert [each["rule"] for each in (*document["findings"], *document["hints"])] == expected
