"""What the tables cover gives a finding. A later release, or an old cap, gives a hint."""

import pytest

from labelcheck.checker import run_rules
from labelcheck.knowledge.releases import resolve
from labelcheck.project import Project
from labelcheck.reasons import Assumed

SLIM = "FROM python:3.12-slim\n"
CUDA_12 = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu24.04\n"
ROCM = "FROM rocm/pytorch:rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.8.0\n"
CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"
CPU_TORCH = f"{SLIM}RUN pip install torch torchvision torchaudio {CPU_INDEX}\n"
WHEELS, MISMATCH = "cuda-wheels-in-cpu-image", "cuda-version-mismatch"
CPU_BUILD, VENDOR = "cpu-framework-in-gpu-image", "wrong-vendor-build"
UNCHECKED = Assumed.RELEASE_UNCHECKED


def problems(project, start, install):
    name = "Dockerfile.cpu" if start.startswith(SLIM) else "Dockerfile"
    files = {name: f"{start}RUN pip install {install}\n"}
    outcome = run_rules(Project.load(project.write(files).root))
    return [*outcome.findings, *outcome.hints]


@pytest.mark.parametrize(
    ("start", "install", "rule", "assumed"),
    [
        (CUDA_12, "onnxruntime-gpu==1.27.0", MISMATCH, None),
        (CUDA_12, "onnxruntime-gpu", MISMATCH, None),
        (CUDA_12, "onnxruntime-gpu==1.99.0", MISMATCH, UNCHECKED),
        (CUDA_12, "'onnxruntime-gpu>=1.99'", MISMATCH, UNCHECKED),
        (CUDA_12, "fastembed-gpu==0.99", MISMATCH, UNCHECKED),
        (CUDA_12, "fastembed-gpu==0.99 onnxruntime-gpu", MISMATCH, None),
        (CUDA_12, "jax==0.99.0", CPU_BUILD, UNCHECKED),
        (CUDA_12, "tensorflow-cpu==2.99.0", CPU_BUILD, None),
        (CUDA_12, f"torch==2.99.0 {CPU_INDEX}", CPU_BUILD, None),
        (SLIM, "torch==2.99.0", WHEELS, UNCHECKED),
        (SLIM, "timm==99.0", WHEELS, UNCHECKED),
        (SLIM, "fastai==2.8.12", WHEELS, None),
        (SLIM, "fastai==3.0", WHEELS, UNCHECKED),
        (CPU_TORCH, "torchtext==0.17.2", WHEELS, None),
        (CUDA_12, "tensorflow-text==2.17.0", MISMATCH, None),
        (SLIM, "timm==99.0 accelerate", WHEELS, None),
        # Whichever torch its cap picks, that torch brings NVIDIA's wheels.
        (SLIM, "chai-lab", WHEELS, None),
        (CPU_TORCH, "chai-lab", WHEELS, Assumed.CAP_REPLACES_BUILD),
        (CPU_TORCH, "chai-lab==0.6.1", WHEELS, None),
        (CPU_TORCH, "'chai-lab<=0.6.1'", WHEELS, None),
        (ROCM, "chai-lab", VENDOR, Assumed.CAP_REPLACES_BUILD),
        (ROCM, "monai==1.5.0", VENDOR, None),
        # No later release would lower its floor.
        (ROCM, "torchvision==0.25.0", VENDOR, None),
        (ROCM, "unstructured-inference", VENDOR, None),
    ],
)
def test_a_problem_names_what_it_assumes(project, start, install, rule, assumed):
    [found] = problems(project, start, install)
    assert (found.rule, found.assumption and found.assumption.kind) == (rule, assumed)


@pytest.mark.parametrize(("version", "assumed"), [("2.10.1", None), ("2.99", UNCHECKED)])
def test_condas_choice_is_known_only_for_the_releases_that_were_checked(project, version, assumed):
    start = f"{CUDA_12}RUN conda install -c conda-forge pytorch={version}\n"
    [found] = problems(project, start, "flask")
    assert (found.rule, found.assumption and found.assumption.kind) == (CPU_BUILD, assumed)


@pytest.mark.parametrize("start", [CPU_TORCH, ROCM], ids=["cpu", "rocm"])
@pytest.mark.parametrize("install", ["chai-lab==0.7.0", "'chai-lab>=0.7'", "monai==1.5.1"])
def test_a_cap_is_not_applied_to_a_later_release(project, start, install):
    assert problems(project, start, install) == []


@pytest.mark.parametrize(
    ("start", "install"), [(CPU_TORCH, "chai-lab"), (CUDA_12, "onnxruntime-gpu==1.99.0")]
)
def test_the_pin_that_a_hint_names_settles_it(project, start, install):
    [hint] = problems(project, start, install)
    [finding] = problems(project, start, hint.assumption.setting)
    assert (finding.rule, finding.assumption) == (hint.rule, None)


def test_a_cap_that_picks_the_release_is_assumed_by_a_finding_about_that_release(project):
    project.write({"labelcheck.toml": '[[builds]]\ndockerfile = "Dockerfile"\ngpu = "RTX 5090"\n'})
    base = "FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04\n"
    [hint] = problems(project, base, "chai-lab")
    assert hint.assumption.kind == Assumed.CAP_PICKS_RELEASE
    assert [each.assumption for each in problems(project, base, "chai-lab==0.6.1")] == [None]


@pytest.mark.parametrize(
    ("name", "version", "is_assumed"),
    [("vllm", "0.8.5.post1", False), ("tensorflow", "2.11.1", False), ("spleeter", "2.4.0", True)],
)
def test_between_two_ranges_only_a_patch_release_is_covered(name, version, is_assumed):
    assert resolve(name, f"=={version}").is_assumed is is_assumed
