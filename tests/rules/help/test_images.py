"""Whoever follows the help of a rule about images gets an image that works."""

import random
import re

import pytest

from labelcheck.checker import run_rules
from labelcheck.project import Project
from tests.rules.help.harness import HelpCase, assert_help_works, over

CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"
JAX_LINKS = "-f https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
WHISPER = "ctranslate2==4.5.0 faster-whisper nvidia-cudnn-cu12==9.1.0.70"
TAG = re.compile(r"a `([\w-]+)` tag of nvidia/cuda ([\d.]*\d)")


def cuda(tag, *commands, hosts=""):
    dockerfile = f"FROM nvidia/cuda:{tag}\n" + "".join(f"RUN {each}\n" for each in commands)
    return {"Dockerfile": dockerfile, "labelcheck.toml": hosts and f"[hosts]\n{hosts}\n"}


def as_run_lines(commands):
    return "".join(f"RUN {each.strip()}\n" for each in commands.splitlines())


def with_base(dockerfile, help):
    """Return a Dockerfile on the tag of nvidia/cuda that some help names."""
    flavour, version = TAG.search(help).groups()
    system = re.search(r"ubuntu[\d.]+|rockylinux\d|$", dockerfile.partition("\n")[0])[0]
    base = f"FROM nvidia/cuda:{version}.0-{flavour}-{system or 'ubuntu22.04'}"
    return re.sub("FROM .*", base, dockerfile, count=1)


def run_it(advice):
    return advice.append(as_run_lines(advice.pasted), "Dockerfile")


def change_base(advice):
    old = advice.project.read("Dockerfile")
    return advice.replace(old, with_base(old, advice.text), "Dockerfile")


def run_it_before(line):
    return lambda advice: advice.replace(line, as_run_lines(advice.pasted) + line)


def pin_in_place_of(old):
    return lambda advice: advice.replace(old, advice.text.rpartition("pin ")[2])


POETRY = '[tool.poetry]\nname = "app"\n[tool.poetry.dependencies]\nonnxruntime = "*"\n'
CASES = [
    HelpCase(
        "cpu-framework-in-gpu-image",
        cuda("12.4.1-runtime-ubuntu22.04", "uv pip install --system jax"),
        run_it,
    ),
    HelpCase(
        "cpu-framework-in-gpu-image",
        cuda("12.4.1-runtime-ubuntu22.04", "pip install onnxruntime"),
        lambda advice: change_base(advice).replace("onnxruntime", advice.quoted[0]),
    ),
    HelpCase(
        "cpu-framework-in-gpu-image",
        cuda("13.0.1-cudnn-runtime-ubuntu22.04", "pip install onnxruntime"),
        lambda advice: advice.says("needs Python 3.11").replace(
            "pip install onnxruntime", f"python3.11 -m pip install {advice.quoted[0]}"
        ),
    ),
    HelpCase(
        "cpu-framework-in-gpu-image",
        {
            "Dockerfile": "FROM nvidia/cuda:12.6.3-cudnn-runtime-ubuntu24.04\n"
            "COPY . .\nRUN poetry install\n",
            "pyproject.toml": POETRY,
        },
        lambda advice: advice.says("lock again").replace(
            'onnxruntime = "*"', '{} = "{}"'.format(*advice.quoted[0].split("==")), "pyproject.toml"
        ),
    ),
    HelpCase(
        "wrong-vendor-build",
        {"Dockerfile": "FROM rocm/dev-ubuntu-20.04:5.7-complete\nRUN pip install torch\n"},
        lambda advice: run_it(advice.says("whl/rocm5.7")),
    ),
    HelpCase(
        "cuda-wheels-in-cpu-image",
        {"Dockerfile.cpu": "FROM python:3.12\nRUN uv pip install --system torchvision==0.19.0\n"},
        run_it_before("RUN uv"),
    ),
    HelpCase(
        "cuda-wheels-in-cpu-image",
        {
            "Dockerfile.cpu": "FROM python:3.12\n"
            "RUN pip install torch --index-url https://download.pytorch.org/whl/cu124\n"
        },
        lambda advice: advice.replace(
            "https://download.pytorch.org/whl/cu124", re.search(r"https:[^,]+", advice.text)[0]
        ),
    ),
    HelpCase(
        "missing-cuda-libraries",
        cuda("12.6.3-base-ubuntu24.04", "pip install tensorflow==2.17.0"),
        run_it,
    ),
    HelpCase(
        "missing-cuda-libraries",
        cuda("12.6.3-base-ubuntu24.04", "pip install cupy-cuda12x onnxruntime-gpu==1.22.0"),
        change_base,
    ),
    HelpCase(
        "cuda-version-mismatch",
        cuda(
            "12.2.2-devel-ubuntu22.04",
            f"pip install jax==0.3.25 jaxlib==0.3.25+cuda11.cudnn82 {JAX_LINKS}",
        ),
        lambda advice: change_base(advice.says("cudnn8-devel")),
    ),
    HelpCase(
        "cuda-version-mismatch",
        cuda("11.8.0-cudnn8-runtime-ubuntu22.04", "pip install ctranslate2==4.5.0"),
        pin_in_place_of("ctranslate2==4.5.0"),
    ),
    HelpCase(
        "cuda-version-mismatch",
        cuda("11.8.0-devel-ubuntu22.04", "pip install torch==2.4.0", "pip install flash-attn"),
        run_it_before("RUN pip install flash-attn"),
    ),
    HelpCase(
        "cuda-version-mismatch",
        cuda("11.8.0-devel-ubuntu22.04", "pip install torch==2.9.0", "pip install flash-attn"),
        change_base,
    ),
    HelpCase(
        "cuda-version-mismatch",
        cuda(
            "11.8.0-devel-ubuntu22.04",
            "pip install 'torch>=2.5' 'torchvision>=0.20'",
            "pip install flash-attn",
        ),
        run_it_before("RUN pip install flash-attn"),
    ),
    HelpCase(
        "missing-cuda-libraries",
        {"Dockerfile.gpu": "FROM python:3.11-slim\nRUN pip install --no-deps torch==2.5.1\n"},
        lambda advice: advice.append(as_run_lines(advice.pasted)),
    ),
    HelpCase(
        "cuda-library-path",
        cuda("12.4.1-runtime-ubuntu22.04", f"python3.11 -m pip install {WHISPER}"),
        lambda advice: advice.says("/usr/local/lib/python3.11/dist-packages/").append(
            advice.pasted
        ),
    ),
    HelpCase(
        "cuda-library-path",
        {
            "Dockerfile": "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\n"
            "RUN ln -s libcuda.so /usr/local/cuda/lib64/stubs/libcuda.so.1\n"
            "ENV LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs\nRUN make\n"
        },
        lambda advice: (
            advice.says("only on that RUN line")
            .replace("ENV", "RUN")
            .replace("\nRUN make", " make")
        ),
    ),
    HelpCase(
        "cuda-unfit-for-accelerator",
        cuda("13.0.1-runtime-ubuntu24.04", hosts='gpu = ["V100", "L4"]'),
        change_base,
    ),
    HelpCase(
        "cuda-unfit-for-accelerator",
        cuda("12.8.1-runtime-ubuntu24.04", "pip install torch==2.4.0", hosts='gpu = "B200"'),
        run_it,
    ),
    HelpCase(
        "driver-too-old",
        cuda("12.4.1-runtime-ubuntu22.04", "pip install vllm", hosts='driver = "550.54"'),
        run_it,
    ),
    HelpCase(
        "driver-too-old",
        cuda(
            "13.0.1-cudnn-runtime-ubuntu24.04",
            "pip install torch onnxruntime-gpu",
            hosts='driver = "550.54"',
        ),
        lambda advice: run_it(change_base(advice)),
    ),
    HelpCase(
        "driver-too-old",
        cuda("13.0.1-runtime-ubuntu24.04", hosts='driver = "550.54"'),
        lambda advice: advice.replace(
            "550.54", re.search(r"driver to (\S+)", advice.text)[1], "labelcheck.toml"
        ),
    ),
    HelpCase(
        "tag-contradicts-image",
        {
            "Dockerfile": "FROM nvidia/cuda:12.4.1-base-ubuntu22.04 AS fast\nFROM debian:12\n",
            "build.sh": "docker build -t acme/serve:gpu .\n",
        },
        lambda advice: advice.says("target").replace("build ", "build --target fast "),
    ),
    HelpCase(
        "gpu-requested-for-cpu-image",
        {
            "Dockerfile": f"FROM python:3.8\nRUN pip install torch {CPU_INDEX}\n",
            "compose.yaml": "services:\n  model:\n    build: .\n    gpus: all\n",
        },
        run_it,
    ),
]


@over(CASES)
def test_the_help_mends_the_fault(project, case):
    assert_help_works(project, case)


@pytest.mark.parametrize(
    ("tag", "install", "unwanted"),
    [
        ("12.2.2-base-ubuntu22.04", "pip install tensorflow==2.15.0", "and-cuda"),
        ("12.3.2-base-ubuntu22.04", "pip install tensorflow==2.16.1", "and-cuda"),
        ("12.4.1-runtime-ubuntu22.04", "pip install llama-cpp-python", "pip install"),
        ("12.1.1-cudnn8-runtime-ubuntu22.04", "pip install onnxruntime", "pip install"),
        ("11.8.0-cudnn8-runtime-ubuntu22.04", "pip install 'paddlepaddle>=3.2'", "gpu=="),
        ("12.1.0-runtime-ubuntu22.04", "pip install torch==2.1.2 onnxruntime-gpu", "pin"),
        ("12.4.1-runtime-rockylinux9", f"pip install {WHISPER}", "ENV"),
        ("12.4.1-runtime-ubuntu22.04", 'pip install --target "$(place)" jax', "pip install"),
        # Another base would break Paddle.
        (
            "11.8.0-cudnn8-runtime-ubuntu22.04",
            "pip install onnxruntime-gpu paddlepaddle-gpu==2.6.2",
            "build on",
        ),
    ],
)
def test_what_is_not_known_to_work_is_not_offered(project, tag, install, unwanted):
    [finding] = project.write(cuda(tag, install)).json("check")["findings"]
    assert unwanted not in finding["cure"]


@pytest.mark.parametrize(
    ("install", "command"),
    [
        ("uv pip install --system jax", 'uv pip install --system "jax[cuda12]"'),
        ("uv venv /v && VIRTUAL_ENV=/v uv pip install jax", "uv pip install --python /v "),
        ("python3 -m venv /v && . /v/bin/activate && pip install jax", "/v/bin/pip install"),
        ("pip --python /v/bin/python install jax", "pip --python /v/bin/python install"),
        ("pip install --user --break-system-packages jax", "--user --break-system-packages"),
        ("pip install jax==0.4.35", '"jax[cuda12]==0.4.35"'),
        ("pip install llama-cpp-python==0.2.20", '-DLLAMA_CUBLAS=on" pip install --force'),
        ("pip install jax flax", 'pip install "jax[cuda12]"'),
        ("conda install -c pytorch pytorch==2.1.0 cpuonly", '"pytorch=2.1.0=cuda*"'),
        ("pip install llama-cpp-python", "--no-cache-dir"),
        ("uv pip install --system llama-cpp-python", "--no-cache llama"),
        (
            "micromamba create -n app -c conda-forge pytorch=2.4",
            'install -n app -y -c conda-forge "pytorch=2.4.*=',
        ),
        (f"pip install torchvision==0.18.1 {CPU_INDEX}", "torch==2.3.1 torchvision==0.18.1"),
    ],
)
def test_a_command_keeps_the_installer_its_environment_and_the_pins(project, install, command):
    files = cuda("12.4.1-cudnn-devel-ubuntu22.04", install)
    [finding] = project.write(files).json("check")["findings"]
    assert command in finding["cure"]


BASES = [
    "nvidia/cuda:10.1-cudnn7-devel-ubuntu18.04",
    "nvidia/cuda:10.2-runtime-ubuntu18.04",
    "nvidia/cuda:11.2.2-cudnn8-runtime-ubuntu20.04",
    "nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04",
    "nvidia/cuda:11.8.0-base-ubuntu22.04",
    "nvidia/cuda:12.1.1-cudnn8-devel-ubuntu20.04",
    "nvidia/cuda:12.2.2-runtime-ubuntu22.04",
    "nvidia/cuda:12.4.1-cudnn-devel-ubuntu22.04",
    "nvidia/cuda:12.6.3-cudnn-runtime-rockylinux9",
    "nvidia/cuda:12.8.1-cudnn-runtime-ubuntu24.04",
    "nvidia/cuda:13.0.1-cudnn-devel-ubuntu22.04",
    "nvidia/cuda:13.0.1-runtime-ubuntu24.04",
    "rocm/dev-ubuntu-20.04:5.7-complete",
    "rocm/dev-ubuntu-24.04:7.0-complete",
    "python:3.8-slim",
    "python:3.11-slim",
    "python:3.13-slim",
    "condaforge/miniforge3:24.9.2-0",
]
WHEELS = [
    "torch",
    f"torch torchvision {CPU_INDEX}",
    f"torch==2.3.1 {CPU_INDEX}",
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow==2.17.0",
    "jax",
    "jax==0.4.23 jaxlib==0.4.23",
    "onnxruntime",
    "onnxruntime==1.18.1",
    "onnxruntime-gpu",
    "llama-cpp-python",
    "paddlepaddle",
    "mxnet",
    "cupy-cuda11x",
    "cupy-cuda12x",
    "faster-whisper",
]
INSTALLS = [
    *(
        f"{each} {wheels}"
        for each in ("pip install", "uv pip install --system")
        for wheels in WHEELS
    ),
    *(f"python3 -m venv /v && /v/bin/pip install {wheels}" for wheels in WHEELS),
    *(f"poetry add {wheels}" for wheels in ("jax", "onnxruntime", "tensorflow-cpu")),
    *(
        f"{program} -y -c conda-forge {package}"
        for program in ("conda install", "micromamba create -n app python=3.11")
        for package in (
            "pytorch",
            "pytorch=2.4",
            "'pytorch<2.6'",
            "jax",
            "tensorflow",
            "onnxruntime",
        )
    ),
]
HOSTS = ["", "", 'driver = "550.54"', 'driver = "580"\ngpu = ["T4", "H100"]']


def judged(project, dockerfile):
    """Return an image's findings, the rules of its hints, and its verdict."""
    loaded = Project.load(project.write({"Dockerfile.gpu": dockerfile}).root)
    outcome = run_rules(loaded)
    [image] = loaded.shipment.images
    return outcome.findings, {each.rule for each in outcome.hints}, image.verdict


def followed(dockerfile, help):
    """Yield the Dockerfile that each alternative of some help gives, where it is a whole cure."""
    first, _, commands = help.partition("\n")
    start, _, install = dockerfile.partition("\n")
    if commands and " needs " not in first and not commands.lstrip().startswith("ENV"):
        is_on_new_base = ", and install" in first and TAG.search(first)
        start = with_base(start, first) if is_on_new_base else start
        yield f"{start}\n{install}{as_run_lines(commands)}"
        yield f"{start}\n{as_run_lines(commands)}"
    if re.search(f"(^|, or )build on {TAG.pattern}(, with cuDNN .)?($|, or)", first):
        # On another distribution, the image would have another Python too.
        yield from [with_base(dockerfile, first)] if "nvidia/cuda" in start else ()
    if pin := re.search(r"\bpin (\S+==\S+)$", first):
        yield f"{dockerfile.rstrip()} '{pin[1]}'\n"


@pytest.mark.parametrize("base", BASES)
def test_every_cure_that_is_offered_leaves_a_working_image(project, base):
    draw, tried = random.Random(base), 0
    for install in draw.sample(INSTALLS, 20):
        project.write({"labelcheck.toml": f"[hosts]\n{draw.choice(HOSTS)}\n"})
        dockerfile = f"FROM {base}\nRUN {install}\n"
        findings, hints, _ = judged(project, dockerfile)
        # With several faults, each help mends only its own.
        for cured in followed(dockerfile, findings[0].cure) if len(findings) == 1 else ():
            left, new_hints, verdict = judged(project, cured)
            assert (left, new_hints - hints, verdict) == ([], set(), "gpu"), cured
            tried += 1
    assert tried


@pytest.mark.parametrize("python", ["3.8", "3.12"])
@pytest.mark.parametrize(
    "install",
    [
        "pip install sentence-transformers",
        "pip install 'torch<2.4' torchaudio",
        "uv pip install --system easyocr",
        "python -m venv /v && /v/bin/pip install torchvision==0.19.1",
    ],
)
def test_the_cpu_build_that_is_offered_keeps_nvidias_wheels_out(project, python, install):
    line = "RUN " + install.rpartition("&& ")[2]
    dockerfile = f"FROM python:{python}\nRUN {install}\n".replace(" && ", "\nRUN ")
    files = {"Dockerfile.cpu": dockerfile}
    assert_help_works(project, HelpCase("cuda-wheels-in-cpu-image", files, run_it_before(line)))


def test_a_companion_of_a_replaced_torch_is_not_pinned(project):
    cpu = "torch==2.1.0 torchaudio==2.1.0 --index-url https://download.pytorch.org/whl/cpu"
    text = f"FROM python:3.11\nRUN pip install {cpu}\nRUN pip install 'torch>=2.3'\n"
    [finding] = project.write({"Dockerfile.cpu": text}).json("check")["findings"]
    assert "torchaudio --index-url" in finding["cure"]
