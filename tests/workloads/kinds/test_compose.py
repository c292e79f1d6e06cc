import subprocess

import pytest

IMAGES = {
    "gpu/Dockerfile": "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n",
    "cpu/Dockerfile": "FROM python:3.12-slim\n",
    "torch/Dockerfile": "FROM python:3.12-slim\nRUN pip install torch\n",
}
RESERVING = "deploy: {resources: {reservations: {devices: [%s]}}}"


def service(project, settings, file="compose.yaml", name="app", **others):
    return project.write({**IMAGES, file: f"services:\n  {name}: {{{settings}}}\n", **others})


def rules(project):
    return [finding.split()[0] for finding in project.reported()]


@pytest.mark.parametrize(
    ("request_", "gpus"),
    [
        ("gpus: all", None),
        ("gpus: [{count: 2}]", 2),
        ("runtime: nvidia", None),
        ("devices: [nvidia.com/gpu=all]", None),
        ("devices: ['/dev/kfd:/dev/kfd', /dev/dri]", None),
        (RESERVING % "{capabilities: [gpu]}", None),
        (RESERVING % "{capabilities: [gpu], count: '${CARDS:-3}'}", 3),
        (RESERVING % "{capabilities: [gpu], count: '${CARDS}'}", None),
        (RESERVING % "{driver: nvidia, capabilities: [compute], device_ids: ['0', '3']}", 2),
    ],
)
def test_each_way_to_ask(project, request_, gpus):
    assert service(project, f"build: gpu, {request_}").reported() == []
    [workload] = project.json("workloads")["workloads"]
    assert (workload["gpus"], workload["requests_gpu"]) == (gpus, True)
    assert rules(service(project, f"build: cpu, {request_}")) == ["gpu-requested-for-cpu-image"]


@pytest.mark.parametrize(
    "request_",
    [
        RESERVING % "{driver: nvidia, count: 1}",
        RESERVING % "{capabilities: gpu}",
        RESERVING % "{capabilities: [gpu], count: 1, device_ids: ['0']}",
        RESERVING % "{capabilities: [gpu], device_ids: [0]}",
        RESERVING % "{capabilities: [gpu], count: 0.5}",
        RESERVING % "{capabilities: [gpu], cuont: 1}",
        "deploy: {resources: {limits: {devices: [{capabilities: [gpu]}]}}}",
        "deploy: {resources: {reservations: {devices: {capabilities: [gpu]}}}}",
        "resources: {limits: {nvidia.com/gpu: 1}}",
        "devices: [{driver: nvidia, capabilities: [gpu]}]",
        "gpus: 1",
    ],
)
def test_what_compose_itself_refuses(project, tool, request_):
    assert rules(service(project, f"build: gpu, {request_}")) == ["invalid-gpu-request"]
    assert subprocess.run([tool("docker-compose"), "config"], capture_output=True).returncode


@pytest.mark.parametrize("base", ["nvidia/cuda:12.4.1-base-ubuntu22.04", "rocm/dev-ubuntu-24.04"])
def test_the_cure_can_be_pasted(project, tool, base):
    start = f"services:\n  app:\n    image: {base}\n"
    [finding] = project.write({"compose.yaml": start}).json("check")["hints"]
    pasted = "".join(f"  {line}\n" for line in finding["cure"].splitlines()[1:])
    assert project.write({"compose.yaml": start + pasted}).reported() == []
    subprocess.run([tool("docker-compose"), "config", "-q"], check=True)


@pytest.mark.parametrize(
    ("settings", "file", "is_reported"),
    [
        ("build: gpu", "compose.yaml", True),
        ("image: vllm/vllm-openai", "deploy/stack.yml", True),
        ("image: 'acme/unknown:2-cuda'", "compose.yaml", True),
        ("image: ollama/ollama", "compose.yaml", False),
        ("image: ollama/ollama", "compose.gpu.yaml", True),
        ("image: ollama/ollama, profiles: [nvidia]", "compose.yaml", True),
        ("build: torch", "compose.yaml", False),
        ("build: torch, environment: [WHISPER_DEVICE=cuda]", "compose.yaml", True),
        ("image: acme/unknown, command: serve --device cuda", "compose.yaml", True),
        ("image: acme/unknown", "compose.gpu.yaml", False),
        ("build: gpu", "compose.cpu.yaml", False),
        ("build: gpu", "compose.build.yaml", False),
        ("build: gpu, image: acme/app", "compose.yaml", False),
        ("build: gpu, environment: {DEVICE: cpu}", "compose.yaml", False),
        ("build: gpu, command: tensorboard --logdir /logs", "compose.yaml", False),
        ("build: gpu, runtime: '${RUNTIME:-runc}'", "compose.yaml", False),
        ("build: gpu, deploy: {replicas: 0}", "compose.yaml", False),
    ],
)
def test_when_a_missing_request_is_a_fault(project, settings, file, is_reported):
    assert rules(service(project, settings, file)) == ["gpu-not-requested"] * is_reported


@pytest.mark.parametrize(
    "files",
    [
        {"compose.yaml": "services:\n  app:\n    build: gpu\n    # runtime: nvidia\n"},
        {"compose.yaml": "services:\n  web: {build: gpu}\n  work: {build: gpu, gpus: all}\n"},
        {
            "compose.yaml": "services:\n  app: {build: gpu}\n",
            "compose.big.yaml": "services:\n  app: {gpus: all}\n",
        },
        {
            "x.yaml": "services:\n  base: {build: gpu}\n",
            "compose.yaml": "services:\n  a: {extends: {file: x.yaml, service: base}, gpus: all}",
        },
        {"compose.yaml": "services:\n  a: {image: ubuntu, command: nvidia-smi, gpus: all}\n"},
        {"compose.yaml": "services:\n  a: {build: cpu, devices: [/dev/dri]}\n"},
        {
            "compose.yaml": "services:\n  a: {build: workers/a}\n",
            "workers/a/Dockerfile": IMAGES["gpu/Dockerfile"] + "LABEL isGPUWorker=true\n",
        },
        {"other.yaml": "services:\n  a: {image: [\n"},
        {"other.yaml": "region: eu\nservices:\n  a: {image: vllm/vllm-openai}\n"},
    ],
)
def test_sound_look_alikes(project, files):
    result = project.write(IMAGES | files).json("check")
    assert (result["findings"], result["blind_spots"]) == ([], [])


def test_a_request_says_what_an_image_is_meant_for(project):
    project.write({"jax/Dockerfile": "FROM python:3.12\nRUN pip install jax torch\n"})
    assert rules(service(project, "build: jax, gpus: all")) == []
    [image] = [each for each in project.json("images")["images"] if "jax" in each["path"]]
    assert (image["meant_for"], image["meant_by"]) == ("gpu", "workload")


def test_an_inline_ignore_covers_a_service(project):
    text = "services:\n  # labelcheck: ignore[gpu-not-requested] by default\n  a:\n    build: %s\n"
    result = project.write({**IMAGES, "compose.yaml": text % "gpu"}).json("check")
    assert (result["findings"], result["summary"]["silenced"]) == ([], 1)
    assert project.write({"compose.yaml": text % "cpu"}).reported() == [
        "unused-ignore compose.yaml:2"
    ]


def test_a_file_that_does_not_parse_is_one_blind_spot(project):
    project.write({**IMAGES, "compose.yaml": "services:\n  a:\n    build: gpu\n   image: x\n"})
    assert [(s["path"], s["line"]) for s in project.json("check")["blind_spots"]] == [
        ("compose.yaml", 4)
    ]


def test_a_cpu_image_with_a_stray_gpu_wheel_needs_no_gpu(project):
    install = "RUN pip install torch -i https://download.pytorch.org/whl/cpu\n"
    stray = IMAGES["cpu/Dockerfile"] + install + "RUN pip install onnxruntime-gpu\n"
    assert "gpu-not-requested" not in rules(service(project, "build: .", Dockerfile=stray))


def test_an_open_tag_does_not_stand_for_the_gpu_one(project):
    script = {"build.sh": 'docker build -t "acme/app:$1" cpu\n'}
    assert rules(service(project, "image: 'acme/app:gpu', gpus: all", **script)) == []
    assert rules(service(project, "image: 'acme/app:2', gpus: all", **script)) == [
        "gpu-requested-for-cpu-image"
    ]


def test_a_dockerfile_of_any_name_is_checked_where_it_is_built(project):
    files = {
        "GPUDockerfile": IMAGES["cpu/Dockerfile"],
        "build.sh": "docker build -t acme/app:gpu -f GPUDockerfile .\n",
    }
    assert rules(project.write(files)) == ["tag-contradicts-image"]


def test_an_image_that_is_named_for_cpus_needs_no_gpu(project):
    assert rules(service(project, "build: gpu, image: 'app:cpu'")) == ["tag-contradicts-image"]


@pytest.mark.parametrize(
    ("settings", "sibling", "is_reported"),
    [
        ("build: gpu", "compose.gpu.yaml", False),
        ("build: gpu", "compose.big.yaml", True),
        ("build: gpu, environment: [DEVICE=cuda]", "compose.gpu.yaml", True),
        ("build: {context: gpu, args: {MODEL: large}}", "compose.gpu.yaml", True),
        ("build: gpu", "other/compose.gpu.yaml", True),
    ],
)
def test_a_cpu_twin_under_another_name(project, settings, sibling, is_reported):
    context = "../gpu" if "/" in sibling else "gpu"
    service(project, f"build: {context}, gpus: all", sibling, name="fast")
    assert rules(service(project, settings)) == ["gpu-not-requested"] * is_reported


VLLM = "image: vllm/vllm-openai, command: --model m"
HOST = "ipc: host, network_mode: host"
TOLD = "image: acme/llm, command: serve --device cuda"


@pytest.mark.parametrize(
    ("settings", "sibling", "file", "is_reported"),
    [
        (VLLM, VLLM, "compose.yaml", True),
        (TOLD, TOLD, "compose.yaml", True),
        (f"{TOLD}, {HOST}", f"{VLLM}, {HOST}, init: true", "compose.yaml", True),
        (VLLM, VLLM, "compose.gpu.yaml", False),
        (VLLM, f"{VLLM}, ports: ['80:80']", "compose.yaml", False),
        (VLLM, "image: vllm/vllm-openai", "compose.yaml", False),
        (VLLM, VLLM.replace("openai", "openai:nightly"), "compose.yaml", False),
        ("build: gpu, ports: ['80:80']", "build: gpu, ports: ['80:80']", "compose.yaml", False),
    ],
)
def test_a_full_copy_is_no_overlay(project, settings, sibling, file, is_reported):
    service(project, f"{sibling}, gpus: all", file)
    found = rules(service(project, settings, "compose.small.yaml"))
    assert found == ["gpu-not-requested"] * is_reported


@pytest.mark.parametrize(
    ("base", "file", "is_reported"),
    [
        ("ollama/ollama:0.9.0", "compose.yaml", False),
        ("ollama/ollama:0.9.0", "compose.gpu.yaml", True),
        ("ollama/ollama:rocm", "compose.yaml", True),
        ("ultralytics/ultralytics:8.3.0", "compose.yaml", True),
        ("ultralytics/ultralytics:latest-cpu", "compose.gpu.yaml", False),
    ],
)
def test_a_build_on_a_public_server(project, base, file, is_reported):
    found = rules(service(project, "build: .", file, Dockerfile=f"FROM {base}\n"))
    assert found == ["gpu-not-requested"] * is_reported


@pytest.mark.parametrize(("command", "verdict"), [("-m 512", "cpu"), ("/mnt/run", "unknown")])
def test_flags_leave_an_image_its_own_program(project, command, verdict):
    service(project, f"image: 'memcached:1.6', command: {command}")
    assert [each["verdict"] for each in project.json("workloads")["workloads"]] == [verdict]


def test_a_dockerfile_that_is_named_for_gpus_has_no_cpu_twin(project):
    build = "build: {context: ., dockerfile: cuda.Dockerfile}"
    project.write({"cuda.Dockerfile": IMAGES["gpu/Dockerfile"]})
    service(project, f"{build}, gpus: all", "compose.gpu.yaml", name="fast")
    assert rules(service(project, build)) == ["gpu-not-requested"]


ROLES = "services:\n  api: {build: gpu, restart: always}\n  worker: {build: gpu, restart: always}\n"


@pytest.mark.parametrize(
    ("overlay", "expected"),
    [("gpus: all", []), ("gpus: all, image: vllm/vllm-openai:v0.8.5", ["gpu-not-requested"])],
)
def test_an_overlay_that_serves_one_role_of_an_image_excuses_the_others(project, overlay, expected):
    files = {
        "compose.prod.yaml": ROLES,
        "compose.gpu.yaml": f"services:\n  worker: {{{overlay}}}\n",
    }
    assert rules(project.write({**IMAGES, **files})) == expected


def test_the_roles_of_one_image_share_a_finding(project):
    others = "  gpu-jobs: {build: gpu, restart: always}\n  llm: {image: vllm/vllm-openai:v0.8.5}\n"
    project.write({**IMAGES, "compose.yaml": ROLES + others})
    shared, alone = project.json("check")["hints"]
    assert (shared["line"], alone["line"]) == (4, 5)
    assert "`api` runs it too" in str(shared) and "`worker` runs it too" in str(shared)


def test_a_role_that_demands_a_gpu_keeps_its_own_finding(project):
    demanding = "  embed: {build: gpu, environment: {DEVICE: cuda}}\n"
    project.write({**IMAGES, "compose.yaml": ROLES + demanding})
    assert rules(project) == ["gpu-not-requested"] * 2


@pytest.mark.parametrize(("ignored", "left"), [("api", "worker"), ("worker", "api")])
def test_an_ignore_silences_only_its_own_role(project, ignored, left):
    text = ROLES.replace(
        f"  {ignored}:", f"  # labelcheck: ignore[gpu-not-requested]\n  {ignored}:"
    )
    [finding] = project.write({**IMAGES, "compose.yaml": text}).json("check")["hints"]
    assert f"`{left}`" in finding["message"]


@pytest.mark.parametrize(
    ("device", "meant"),
    [
        ("driver: nvida, capabilities: [gpu]", "nvidia"),
        ("driver: NVIDIA, capabilities: [gpu]", "nvidia"),
        ("capabilities: [gpus]", "gpu"),
        ("capabilities: [gpu, utilty]", "utility"),
        ("driver: nvidia, capabilities: [gpus]", None),
        ("driver: cdi, device_ids: [nvidia.com/gpu=0], capabilities: [gpu]", None),
        ("driver: acme, capabilities: [gpu]", None),
        ("driver: 'nvidia${KIND}', capabilities: [gpu]", None),
        ("capabilities: [gpu, compute, '${MORE}']", None),
    ],
)
def test_a_device_that_docker_has_no_driver_for(project, device, meant):
    service(project, "build: gpu, " + RESERVING % f"{{{device}}}")
    messages = [each["message"] for each in project.json("check")["findings"]]
    assert [each.partition("; ")[2] for each in messages] == [f"did you mean `{meant}`?"] * bool(
        meant
    )


def test_an_unknown_image_that_counts_as_judged_shows_its_exemption(project):
    project.write({"compose.yaml": "services:\n  app:\n    image: acme/app\n    # gpus: all\n"})
    [listed] = project.json("workloads")["workloads"]
    assert listed["verdict"] == "unknown"
    assert "comment" in listed["exempt"]
