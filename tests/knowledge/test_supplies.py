import pytest
from packaging.version import Version

from labelcheck.knowledge.bases import classify, service_hardware
from labelcheck.knowledge.cards import conda_cudas
from labelcheck.knowledge.cuda import supplied_by


@pytest.mark.parametrize(
    ("package", "library", "cuda", "cudnn", "nvcc"),
    [
        (("system", "libcudnn8", "8.9.7.29-1+cuda12.2"), "cudnn", (12, 2), 8, False),
        (("system", "libcudnn9-cuda-12"), "cudnn", (12,), 9, False),
        (("system", "cuda-toolkit-12-4"), "nvrtc", (12, 4), None, True),
        (("system", "libcublas-12-4", "12.4.5.8-1"), "cublas", (12, 4), None, False),
        (("system", "cuda-nvrtc-11-8"), "nvrtc", (11, 8), None, False),
        (("pip", "nvidia-cudnn-cu12", "8.9.2.26"), "cudnn", (12,), 8, False),
        (("pip", "nvidia-cufft", "12.0.0.61"), "cufft", (13,), None, False),
        (("conda", "cudatoolkit", "10.1"), "cublas", (10, 1), None, False),
    ],
)
def test_what_a_package_supplies(package, library, cuda, cudnn, nvcc):
    supply = supplied_by(*package)
    assert library in supply.libraries
    assert (supply.cuda, supply.cudnn, supply.nvcc) == (cuda, cudnn, nvcc)


def test_a_wheel_has_a_folder_and_other_packages_supply_nothing():
    assert supplied_by("pip", "nvidia-cuda-nvrtc-cu12").folder == "nvidia/cuda_nvrtc/lib"
    assert supplied_by("pip", "nvidia-cublas").folder == "nvidia/cu13/lib"
    assert supplied_by("system", "cuda-keyring") is None


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("nvidia/cuda:12.4.1-base-ubuntu22.04", {"libraries": {"cudart"}, "nvcc": False}),
        ("nvidia/cuda:12.8.1-cudnn-devel-ubuntu24.04", {"cudnn": 9, "default_python": "3.12"}),
        ("nvidia/cuda:10.1-cudnn7-devel-ubuntu18.04", {"cudnn": 7, "nvcc": True}),
        ("pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime", {"held_version": "2.4.0", "nvcc": False}),
        (
            "rocm/pytorch:rocm6.4_ubuntu24.04_py3.12_pytorch_release_2.6.0",
            {"vendor": "amd", "default_python": "3.12", "held_version": "2.6.0"},
        ),
        ("nvcr.io/nvidia/pytorch:24.05-py3", {"vendor": "nvidia", "libraries": None}),
        ("python:3.10-slim-bookworm", {"default_python": "3.10", "libraries": set(), "vendor": ""}),
        ("debian:12-slim", {"default_python": "3.11"}),
        ("mambaorg/micromamba:jammy", {"default_python": ""}),
        ("lmsysorg/sglang:v0.5.2-xeon", {"verdict": "cpu"}),
    ],
)
def test_what_a_base_supplies(name, facts):
    base = classify(name, {})
    assert {field: getattr(base, field) for field in facts} == facts


def test_only_the_cudnn_flavour_has_cudnn():
    plain = classify("nvidia/cuda:12.4.1-runtime-ubuntu22.04", {})
    with_cudnn = classify("nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04", {})
    assert with_cudnn.libraries - plain.libraries == {"cudnn"}


def test_a_worker_inherits_its_bases_grant(project):
    project.write(
        {
            "workers/a/Dockerfile": "FROM pytorch/pytorch\nLABEL isGPUWorker=true\n",
            "workers/b/Dockerfile": "FROM nvidia/cuda:12.6.3-runtime-ubuntu24.04\n"
            "LABEL isGPUWorker=true com.nvidia.volumes.needed=nvidia_driver\n",
        }
    )
    assert "no findings" in project.run("check").out


def test_the_override_must_reach_the_builds_major_version():
    assert conda_cudas("conda-forge", "jaxlib") == []
    assert conda_cudas("conda-forge", "jaxlib", driver=(11, 8)) == []
    assert conda_cudas("conda-forge", "jaxlib", driver=(12, 6)) == [(12, 9)]
    assert conda_cudas("conda-forge", "jaxlib", Version("0.4.23"), (11, 8))
    assert conda_cudas("conda-forge", "openmm")
    assert conda_cudas("pytorch", "pytorch")[-1] == (12, 4)
    assert conda_cudas("conda-forge", "numpy") is None


@pytest.mark.parametrize(
    ("name", "hardware"),
    [
        ("ollama/ollama", "either"),
        ("vllm/vllm-openai:v0.9.0", "gpu"),
        ("ghcr.io/huggingface/text-embeddings-inference:cpu-1.9", "cpu"),
        ("ghcr.io/huggingface/text-embeddings-inference:89-1.9", "gpu"),
        ("ghcr.io/ggml-org/llama.cpp:server", "cpu"),
        ("ghcr.io/immich-app/immich-machine-learning:release-cuda", "gpu"),
        ("redis:7", "cpu"),
        ("acme/unheard-of", "unknown"),
        ("acme/ours", "gpu"),
    ],
)
def test_what_a_service_is_for(name, hardware):
    assert service_hardware(name, {"acme/ours": "gpu"}) == hardware
