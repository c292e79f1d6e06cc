import pytest

SERVICE = """
services:
  test:
    image: acme/test
    command: torchrun --nproc_per_node=2 test.py
    deploy: {resources: {reservations: {devices: [{capabilities: [gpu], %s}]}}}
"""
TASK = "python ci/gpu_task_queue.py --task 2 test '%s'"


@pytest.mark.parametrize(
    "command",
    [
        "docker compose run --rm test",
        "docker-compose -f compose.yaml run -e A=1 test torchrun --nproc_per_node=2 other.py",
        "docker compose up --exit-code-from test",
    ],
)
@pytest.mark.parametrize(
    ("devices", "rules"),
    [
        ("device_ids: ['${GPU_DEVICES}']", []),
        ("count: all", ["all-gpus-exposed", "gpus-not-passed"]),
    ],
)
def test_a_service_is_given_the_grant_or_not(job, command, devices, rules):
    job.write({"compose.yaml": SERVICE % devices})
    job.steps(f"- run: {TASK % command}\n- {{if: always(), run: bash ci/release_gpus.sh}}")
    job.write({"ci/release_gpus.sh": ""})
    assert job.rules == rules


def test_a_service_that_pins_its_gpus(job):
    job.write({"compose.yaml": SERVICE % "device_ids: ['4', '5']"})
    assert job.script("docker compose run test").listed["allocation"] == "adhoc"


@pytest.mark.parametrize("command", ["run test", "up -d"])
def test_a_pin_is_shown_in_the_compose_file(project, command):
    steps = f"    steps: [{{uses: actions/checkout@v4}}, {{run: docker compose {command}}}]\n"
    workflow = "on: push\njobs:\n  a:\n    runs-on: [self-hosted, gpu]\n" + steps
    project.write({".github/workflows/ci.yml": workflow})
    project.write({"compose.yaml": SERVICE % "device_ids: ['4', '5']"})
    [hint] = project.json("check", "--select", "adhoc-allocator")["hints"]
    assert [(each["path"], each["line"], each["message"]) for each in hint["related"]] == [
        ("compose.yaml", 5, "for service `test`, this means `--gpus=device=4,5`")
    ]


@pytest.mark.parametrize(
    ("settings", "is_missing"),
    [
        ("init: true", True),
        ("devices: [/dev/fuse]", True),
        ("gpus: all", False),
        ("runtime: nvidia-cdi", False),
        ("runtime: habana", False),
        ("devices: [/dev/dxg]", False),
        ("devices: [nvidia.com/gpu=all]", False),
        (
            "deploy: {resources: {reservations: "
            "{generic_resources: [{discrete_resource_spec: {kind: gpu, value: 1}}]}}}",
            False,
        ),
        ("deploy: {resources: {reservations: {devices: [{capabilities: [tpu]}]}}}", True),
    ],
)
def test_a_job_and_a_workload_agree_on_what_a_request_is(job, settings, is_missing):
    service = f"image: vllm/vllm-openai, command: torchrun test.py --device cuda, {settings}"
    job.write({"compose.yaml": f"services: {{test: {{{service}}}}}"})
    job.script("docker compose run test")
    rules = job.rules + job.hinted
    assert ("gpu-not-requested" in rules, "container-without-gpu" in rules) == (is_missing,) * 2
