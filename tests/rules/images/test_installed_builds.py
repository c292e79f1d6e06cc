"""Faults that show only in what an installer really leaves behind, each beside a sound twin."""

import pytest

from labelcheck.checker import run_rules
from labelcheck.project import Project
from labelcheck.reasons import Assumed

INDEX = "https://download.pytorch.org/whl"
SLIM = "FROM python:3.11-slim\n"
CUDA = "FROM nvidia/cuda:12.2.2-cudnn8-devel-ubuntu22.04\n"
PYTORCH = "FROM pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime\n"
ROCM_7 = "FROM rocm/pytorch:rocm7.1_ubuntu24.04_py3.12_pytorch_release_2.8.0\n"
ROCM_6 = "FROM rocm/pytorch:rocm6.3.2_ubuntu22.04_py3.10_pytorch_release_2.4.0\n"
ROCM_DEV = "FROM rocm/dev-ubuntu-22.04:6.2-complete\n"
ORT = "RUN pip install onnxruntime-gpu==1.20.1\n"
STARTS = 'COPY run.py /\nCMD ["python", "/run.py"]\n'
JAX_LINKS = "-f https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
CPU_BUILD, VENDOR = "cpu-framework-in-gpu-image", "wrong-vendor-build"
MISSING, PATH = "missing-cuda-libraries", "cuda-library-path"


def problems(project, text, name="Dockerfile.gpu", code="import numpy, onnxruntime\n"):
    outcome = run_rules(Project.load(project.write({name: text, "run.py": code}).root))
    return [*outcome.findings, *outcome.hints]


def llama(flag, version):
    return f'{ROCM_DEV}RUN CMAKE_ARGS="-D{flag}=on" pip install llama-cpp-python=={version}\n'


# The Dockerfile, its rule, and the replacement that makes it sound.
FAULTS = {
    "a CUDA index does not replace a CPU build that satisfies the pin": (
        f"{CUDA}RUN pip install torch==2.5.1+cpu ctranslate2==4.4.0\n"
        f"RUN pip install torch==2.5.1 --index-url {INDEX}/cu121\n",
        CPU_BUILD,
        ("2.5.1 --index", "2.5.1+cu121 --index"),
    ),
    "the base's libraries are wheels": (
        PYTORCH + ORT + STARTS,
        PATH,
        ("COPY", "RUN ls -d /opt/conda/lib/*/*/nvidia/*/lib > /etc/ld.so.conf.d/w.conf\nCOPY"),
    ),
    "a devel base's cuDNN is a wheel too": (
        PYTORCH.replace("runtime", "devel") + ORT + STARTS,
        PATH,
        (
            "COPY",
            "ENV LD_LIBRARY_PATH=/opt/conda/lib/python3.11/site-packages/nvidia/cudnn/lib\nCOPY",
        ),
    ),
    **{
        f"{package} supplies no CUDA": (
            f"{SLIM}RUN apt-get install -y {package}\n{ORT}",
            MISSING,
            (package, "cuda-libraries-12-4 libcudnn9-cuda-12"),
        )
        for package in ("intel-opencl-icd", "mesa-vulkan-drivers", "nvidia-driver-550")
    },
    "uv's --system passes over the base's virtual environment": (
        ROCM_7 + "RUN uv pip install --system torch==2.8.0\n",
        VENDOR,
        ("--system", "--python /opt/venv/bin/python3"),
    ),
    "uv's --system passes over an active virtual environment": (
        f"{ROCM_DEV}RUN python3 -m venv /env\nENV PATH=/env/bin:$PATH\n"
        f"RUN pip install torch==2.5.1 --index-url {INDEX}/rocm6.2\n"
        "RUN uv pip install --system torch==2.5.1\n",
        VENDOR,
        (" --system", ""),
    ),
    "a new environment lacks the base's torch, and one that came with the base has it": (
        ROCM_6 + "RUN python3 -m venv /opt/conda/envs/py_3.10\n"
        "RUN /opt/conda/envs/py_3.10/bin/pip install torch==2.4.0\n",
        VENDOR,
        ("python3 -m venv", "ls"),
    ),
    "the base's torch has its companions, which stay unless they are reinstalled": (
        f"{ROCM_7}RUN pip install -I --no-deps torchaudio==2.8.0 --index-url {INDEX}/cu128\n",
        VENDOR,
        ("-I ", ""),
    ),
    "an extra index lacks the pinned release": (
        f"{ROCM_DEV}RUN pip install torch==2.4.1 --extra-index-url {INDEX}/rocm5.6\n",
        VENDOR,
        ("rocm5.6", "rocm6.1"),
    ),
    "--no-deps leaves out torch's libraries": (
        SLIM + "RUN pip install --no-deps torch==2.5.1\n",
        MISSING,
        ("2.5.1", "2.5.1 nvidia-cublas-cu12 nvidia-cudnn-cu12"),
    ),
    "an early build from PyTorch's index holds its libraries": (
        SLIM + "RUN pip install --no-deps torch==2.0.1\n",
        MISSING,
        ("2.0.1", f"2.0.1 --index-url {INDEX}/cu118"),
    ),
    "jaxlib's suffix names another CUDA": (
        f"{CUDA}RUN pip install jax==0.4.13 jaxlib==0.4.13+cuda11.cudnn86 {JAX_LINKS}\n",
        "cuda-version-mismatch",
        ("cuda11.cudnn86", "cuda12.cudnn89"),
    ),
    "a plugin's name says its CUDA, whatever page of links is given": (
        f"{CUDA}RUN pip install 'jax[cuda12_local]==0.5.3' {JAX_LINKS}\n",
        "cuda-version-mismatch",
        ("12.2.2-cudnn8", "12.6.3-cudnn"),
    ),
    "one TensorFlow does not find the wheels of its extra": (
        SLIM + "RUN pip install 'tensorflow[and-cuda]==2.16.1'\n",
        PATH,
        ("2.16.1", "2.17.1"),
    ),
    "only the first TensorFlow 1.15 has GPU code": (
        "FROM nvidia/cuda:10.0-cudnn7-runtime-ubuntu18.04\nRUN pip3 install tensorflow==1.15.2\n",
        CPU_BUILD,
        ("1.15.2", "1.15"),
    ),
    **{
        f"llama-cpp-python {version} ignores {flag}": (
            llama(flag, version),
            CPU_BUILD,
            (flag, read),
        )
        for version, flag, read in [
            ("0.2.79", "GGML_HIPBLAS", "LLAMA_HIPBLAS"),
            ("0.2.80", "LLAMA_HIPBLAS", "GGML_HIPBLAS"),
            ("0.3.1", "GGML_HIP", "GGML_HIPBLAS"),
            ("0.3.2", "GGML_HIPBLAS", "GGML_HIP"),
            ("0.2.20", "GGML_CUDA", "LLAMA_CLBLAST"),
            ("0.3.16", "LLAMA_VULKAN", "GGML_VULKAN"),
        ]
    },
}


@pytest.mark.parametrize(("text", "rule", "cure"), FAULTS.values(), ids=FAULTS)
def test_the_fault_is_a_finding_and_its_twin_is_sound(project, text, rule, cure):
    assert [(each.rule, each.assumption) for each in problems(project, text)] == [(rule, None)]
    assert problems(project, text.replace(*cure)) == []


@pytest.mark.parametrize(
    "text",
    [
        f"{SLIM}RUN pip install torch --index-url {INDEX}/cu124\n",
        f"{SLIM}RUN pip install torch torchvision --index-url {INDEX}/cpu\n"
        "RUN pip install facenet-pytorch==2.6.0\n",
    ],
)
def test_an_image_named_for_cpus_ships_nvidias_wheels(project, text):
    [found] = problems(project, text, "Dockerfile.cpu")
    assert (found.rule, found.assumption) == ("cuda-wheels-in-cpu-image", None)


@pytest.mark.parametrize("first", ["torch", "torchvision", "acme_models"])
def test_an_import_that_may_load_torchs_libraries_is_enough(project, first):
    assert problems(project, PYTORCH + ORT + STARTS, code=f"import {first}, onnxruntime\n") == []


@pytest.mark.parametrize(
    ("text", "pin", "request_", "rule"),
    [
        (SLIM + ORT, '["CPUExecutionProvider"]', '["CUDAExecutionProvider"]', MISSING),
        (ROCM_7 + "RUN pip install torch==2.9.0\n", 'dict(device="cpu")', "net.cuda()", VENDOR),
    ],
)
def test_a_fallback_to_the_cpu_hides_no_fault(project, text, pin, request_, rule):
    code = f"import onnxruntime, torch\nx = {pin}\n"
    assert problems(project, text + STARTS, code=code) == []
    [found] = problems(project, text + STARTS, code=f"{code}y = {request_}\n")
    assert found.rule == rule


def test_code_that_calls_the_frameworks_own_loader_finds_the_wheels(project):
    text = f"{SLIM}RUN pip install 'onnxruntime-gpu[cuda,cudnn]==1.22.0'\n{STARTS}"
    assert [each.rule for each in problems(project, text)] == [PATH]
    assert problems(project, text, code="import onnxruntime\nonnxruntime.preload_dlls()\n") == []


def test_each_of_torchs_libraries_has_its_own_folder(project):
    [found] = problems(project, PYTORCH + ORT + STARTS)
    for part in ("cuda_runtime", "cublas", "cufft", "curand", "cuda_nvrtc", "cudnn"):
        assert f"/opt/conda/lib/python3.11/site-packages/nvidia/{part}/lib" in found.cure


@pytest.mark.parametrize(
    "text",
    [
        f"{ROCM_DEV}RUN pip install torch==2.4.1 --extra-index-url https://acme.example/rocm5.6\n",
        f"{ROCM_DEV}RUN pip install torch==2.4.1 --extra-index-url {INDEX}/rocm9.9\n",
        f"{SLIM}RUN pip wheel --no-deps -w /w torch==2.5.1\nRUN pip install /w/*\n",
    ],
)
def test_what_the_tables_do_not_settle_is_not_reported(project, text):
    assert problems(project, text) == []


@pytest.mark.parametrize(
    ("text", "assumed"),
    [
        (
            f"{SLIM}RUN pip install --no-deps torch==2.5.1\nRUN pip install acme-models\n",
            Assumed.DEPENDENCIES_STAY_OUT,
        ),
        ("FROM nvidia/cuda:13.3.1-base-ubuntu24.04\nRUN pip install cupy-cuda13x\n", None),
        (
            "FROM nvidia/cuda:13.9.0-base-ubuntu24.04\nRUN pip install cupy-cuda13x\n",
            Assumed.BASE_UNCHECKED,
        ),
    ],
)
def test_missing_libraries_are_a_hint_where_something_may_supply_them(project, text, assumed):
    [found] = problems(project, text)
    assert (found.rule, found.assumption and found.assumption.kind) == (MISSING, assumed)


def test_help_says_which_package_rules_out_the_release_that_the_message_names(project):
    dockerfile = (
        "FROM nvidia/cuda:12.4.1-devel-ubuntu24.04\n"
        "RUN pip install torch torchvision vllm==0.28.0 flash-attn\n"
    )
    [finding] = project.write({"Dockerfile": dockerfile}).json("check")["findings"]
    assert "2.13.0" not in finding["message"]
    assert "vllm requires torch==2.13.0" in finding["cure"]
    assert "--force-reinstall torch==2.13.0" in finding["cure"]
