"""Whoever runs a printed cure gets an image that works, and not merely a silent check."""

import re

import pytest
from packaging.requirements import Requirement

from labelcheck.data import load_data
from labelcheck.knowledge.releases import resolve

BASES = {
    "CUDA 11": "nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04",
    "CUDA 12": "nvidia/cuda:12.6.3-cudnn-devel-ubuntu24.04",
    "CUDA 13": "nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04",
    "ROCm": "rocm/dev-ubuntu-24.04:6.4",
}
CPU_BUILDS = [
    "pip install torch --index-url https://download.pytorch.org/whl/cpu",
    "uv pip install --system torch --index-url https://download.pytorch.org/whl/cpu",
    "pip install tensorflow-cpu",
    "pip install jax",
    "pip install onnxruntime",
    "pip install llama-cpp-python",
    "pip install paddlepaddle",
    "conda install -c conda-forge pytorch",
    "conda install -c conda-forge jax",
]


@pytest.mark.parametrize("install", CPU_BUILDS)
@pytest.mark.parametrize("base", BASES)
def test_the_gpu_build_that_is_offered_leaves_no_finding(project, base, install):
    dockerfile = f"FROM {BASES[base]}\nRUN {install}\n"
    [finding] = project.write({"Dockerfile": dockerfile}).json("check")["findings"]
    assert finding["rule"] == "cpu-framework-in-gpu-image"
    commands = finding["cure"].splitlines()[1:]
    if commands:
        cured = dockerfile + "".join(f"RUN {command.strip()}\n" for command in commands)
        assert project.write({"Dockerfile": cured}).findings() == []
    else:
        assert finding["cure"] == "install the GPU build in its place"


@pytest.mark.parametrize(
    "package", ["tensorflow==2.17.0", "onnxruntime-gpu==1.22.0", "cupy-cuda12x"]
)
def test_libraries_that_are_offered_leave_no_finding(project, package):
    dockerfile = f"FROM nvidia/cuda:12.6.3-base-ubuntu24.04\nRUN pip install {package}\n"
    [finding] = project.write({"Dockerfile": dockerfile}).json("check")["findings"]
    assert finding["rule"] == "missing-cuda-libraries"
    tag = re.search("`(.*)` tag", finding["cure"])[1]
    commands = finding["cure"].splitlines()[1:]
    for cured in (dockerfile.replace("base", tag), *(f"{dockerfile}RUN {c}\n" for c in commands)):
        assert project.write({"Dockerfile": cured}).findings() == []


@pytest.mark.parametrize("package", ["onnxruntime-gpu", "ctranslate2==4.5.0"])
def test_a_pin_that_is_offered_leaves_no_finding(project, package):
    start = "FROM nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04\nRUN pip install "
    [finding] = project.write({"Dockerfile": start + package}).json("check")["findings"]
    assert finding["rule"] == "cuda-version-mismatch"
    pin = finding["cure"].rpartition("pin ")[2]
    assert project.write({"Dockerfile": start + pin}).findings() == []


def test_a_cure_names_only_extras_that_exist():
    named = re.findall(r'"([a-z][^"]*\])"', " ".join(load_data("cures")["pip"].values()))
    assert named
    for wanted in map(Requirement, named):
        assert wanted.extras <= set(resolve(wanted.name).extras), wanted


@pytest.mark.parametrize(("specifier", "is_offered"), [("", True), ("<3", True), (">=3.2", False)])
def test_no_cure_pins_what_the_project_forbids(project, specifier, is_offered):
    base = "FROM nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04"
    project.write({"Dockerfile": f"{base}\nRUN pip install 'paddlepaddle{specifier}'\n"})
    [finding] = project.json("check")["findings"]
    assert ("paddlepaddle-gpu==" in finding["cure"]) == is_offered


def test_the_cure_for_jax_on_an_old_python_cures_it(project):
    dockerfile = "FROM nvidia/cuda:11.8.0-cudnn8-devel-ubuntu20.04\nRUN pip install jax jaxlib\n"
    [finding] = project.write({"Dockerfile": dockerfile}).json("check")["findings"]
    command = finding["cure"].splitlines()[-1]
    assert project.write({"Dockerfile": f"{dockerfile}RUN {command}\n"}).findings() == []


def test_no_pin_is_offered_that_needs_the_same_cudnn(project):
    dockerfile = (
        "FROM nvidia/cuda:12.1.0-runtime-ubuntu22.04\n"
        "RUN pip install torch==2.1.2 onnxruntime-gpu\n"
    )
    [finding] = project.write({"Dockerfile": dockerfile}).json("check")["findings"]
    assert "needs cuDNN 9" in finding["message"]
    assert "or pin" not in finding["cure"]


@pytest.mark.parametrize(("index", "count"), [("onnxruntime-cuda-12", 0), ("tools", 1)])
def test_the_makers_own_index_may_have_another_cuda(project, index, count):
    dockerfile = (
        "FROM nvidia/cuda:12.1.0-cudnn8-runtime-ubuntu22.04\n"
        f"RUN pip install onnxruntime-gpu==1.17.0 --extra-index-url https://example.com/{index}/\n"
    )
    assert len(project.write({"Dockerfile": dockerfile}).findings()) == count
