"""A lack of libraries is a finding only where the files show both the lack and the need."""

import pytest

NO_CUDNN = "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n"
TORCH_AND_TENSORFLOW = NO_CUDNN + "RUN pip install torch==2.1.2 tensorflow==2.13.1\nCOPY . /app\n"
SERVER = "FROM pytorch/torchserve:0.8.2-gpu\nRUN pip install onnxruntime==1.14.1\nCOPY . /app\n"
ONNX = "FROM python:3.11\nRUN pip install onnxruntime-gpu==1.21.0\n"
FROZEN = (
    "FROM python:3.12\nCOPY run.py /\nCMD python /run.py\n"
    "RUN pip install --no-deps onnxruntime-gpu==1.21.0 torch==2.5.1 nvidia-cudnn-cu12==9.1.0.70 "
    "nvidia-cublas-cu12 nvidia-cuda-runtime-cu12 nvidia-cufft-cu12 nvidia-curand-cu12 "
    "nvidia-cuda-nvrtc-cu12\n"
)


def kinds(project, files):
    project.write(files)
    return ["finding"] * len(project.findings()) + ["hint"] * len(project.hints())


@pytest.mark.parametrize(
    ("code", "kind"), [("import torch", "hint"), ("import torch, tensorflow", "finding")]
)
def test_beside_a_working_framework_another_matters_only_if_it_is_imported(project, code, kind):
    assert kinds(project, {"Dockerfile": TORCH_AND_TENSORFLOW, "train.py": code}) == [kind]


def test_a_gpu_build_that_is_asked_for_by_name_needs_no_import(project):
    dockerfile = NO_CUDNN + "RUN pip install torch==2.5.1 onnxruntime-gpu==1.17.0\n"
    assert kinds(project, {"Dockerfile": dockerfile}) == ["finding"]


@pytest.mark.parametrize(("code", "kind"), [("", "hint"), ("import onnxruntime", "finding")])
def test_a_light_framework_may_only_help_one_that_the_base_holds(project, code, kind):
    assert kinds(project, {"Dockerfile": SERVER, "serve.py": code}) == [kind]


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ("RUN pip install -r /generated.txt", "hint"),
        ("RUN pip install -r https://example.com/requirements.txt", "hint"),
        ("RUN curl -O https://example.com/model.onnx", "finding"),
    ],
)
def test_an_unread_dependency_file_may_supply_the_libraries(project, step, kind):
    assert kinds(project, {"Dockerfile.gpu": f"{ONNX}{step}\n"}) == [kind]


@pytest.mark.parametrize(
    ("code", "expected"), [("import torch, onnxruntime", []), ("import onnxruntime", ["finding"])]
)
def test_importing_torch_loads_the_wheels_of_a_frozen_list(project, code, expected):
    assert kinds(project, {"Dockerfile.gpu": FROZEN, "run.py": code}) == expected


@pytest.mark.parametrize(
    ("specifier", "printed"),
    [(">=2.1.0,>=2.5.0", ">=2.5.0"), (">=2.5,>2.5,<9,<=8", ">2.5,<=8")],
)
def test_a_cure_keeps_only_the_tightest_bounds(project, specifier, printed):
    index = "--index-url https://download.pytorch.org/whl/cpu"
    project.write({"Dockerfile": f'{NO_CUDNN}RUN pip install "torch{specifier}" {index}\n'})
    [finding] = project.json("check")["findings"]
    assert f'"torch{printed}"' in finding["cure"]
