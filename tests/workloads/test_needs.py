"""Whether a workload's need for a GPU is known, or only assumed."""

import pytest

VLLM, TORCH = "image: vllm/vllm-openai", "FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime\n"
STARTS = {"Dockerfile": TORCH + 'COPY a.py /\nCMD ["python", "/a.py"]\n'}
DEMANDS = STARTS | {"a.py": "import torch\ntorch.ones(1).cuda()\n"}
PICKS = f"{VLLM}, environment: [CUDA_VISIBLE_DEVICES=1]"


def services(file="compose.yaml", **settings):
    return {file: "services:\n" + "".join(f"  {n}: {{{s}}}\n" for n, s in settings.items())}


@pytest.mark.parametrize(
    ("files", "level"),
    [
        (services(a=VLLM), "hint"),
        (services(a="build: .") | STARTS | {"a.py": "import torch\n"}, "hint"),
        (services(a="build: .") | DEMANDS, "finding"),
        (services(a="build: ., command: python other.py") | DEMANDS, "hint"),
        (services(a=f"{VLLM}, command: --model a"), "finding"),
        (services(a=f"{VLLM}, command: acme/tiny --port 1"), "finding"),
        (services(a=f"{VLLM}, entrypoint: /app/run.sh --fast"), "hint"),
        (services(a="build: ., command: vllm serve a") | STARTS, "finding"),
        (services(a="image: 'vllm/vllm-openai-cpu', command: vllm serve a"), None),
        (services("compose.gpu.yaml", a=VLLM), "finding"),
        (services("compose.xpu.yaml", a=VLLM), "hint"),
        (services(a_gpu=VLLM), "finding"),
        (services(gpu_monitor=VLLM), "hint"),
        (services(client=f"{VLLM}, environment: [DEVICE=cuda]"), "finding"),
        (services(client=VLLM), None),
        (services(a=VLLM + """, environment: ["CUDA_VISIBLE_DEVICES=''"]"""), None),
        (services(a=PICKS), "hint"),
        (services(a=PICKS, b="image: ollama/ollama, gpus: all"), "finding"),
        (services(a=VLLM) | {"labelcheck.toml": 'bases."vllm/vllm-openai" = "gpu"'}, "finding"),
        (
            services(a="build: .")
            | STARTS
            | {"labelcheck.toml": '[[builds]]\ndockerfile = "Dockerfile"\nhardware = "gpu"'},
            "finding",
        ),
        (services(a_gpu="image: acme/console-gpu"), "hint"),
        (services(a="build: ., gpus: all") | {"Dockerfile": "FROM debian:12\n"}, "finding"),
        (
            services(a="build: ., gpus: all")
            | {"Dockerfile": "FROM debian:12\nCOPY a.sh /\n", "a.sh": "ffmpeg -c:v h264_nvenc\n"},
            "hint",
        ),
        (services(a="image: telegraf, runtime: nvidia"), None),
    ],
)
def test_what_settles_a_need(project, files, level):
    project.write(files)
    assert (len(project.findings()), len(project.hints())) == (level == "finding", level == "hint")


@pytest.mark.parametrize(("value", "findings"), [("true", 0), ("false", 1)])
def test_the_configuration_settles_the_default_runtime(project, value, findings):
    project.write(services(a=PICKS) | {"labelcheck.toml": f"hosts.gpus_by_default = {value}"})
    assert (len(project.findings()), project.hints()) == (findings, [])
    assert bool(project.json("workloads")["workloads"][0]["exempt"]) == (not findings)


def test_a_project_that_shares_out_gpus_and_asks_for_none_gets_only_hints(project):
    project.write(services(a=PICKS, b=PICKS, c="image: acme/c, environment: [DEVICE=cuda]"))
    assert (project.findings(), len(project.hints())) == ([], 2)


@pytest.mark.parametrize(
    ("path", "settings", "level"),
    [
        ("deploy/a.yaml", "", "finding"),
        ("examples/a.yaml", "", "hint"),
        ("deploy/a.yaml", "command: [sh, -c, --], args: [sleep 600], ", None),
    ],
)
def test_a_stock_image_may_stand_in_for_a_real_one(project, path, settings, level):
    container = f"name: a, image: nginx, {settings}resources: {{limits: {{nvidia.com/gpu: 1}}}}"
    pod = (
        f"apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nspec: {{containers: [{{{container}}}]}}"
    )
    project.write({path: pod})
    assert (len(project.findings()), len(project.hints())) == (level == "finding", level == "hint")
