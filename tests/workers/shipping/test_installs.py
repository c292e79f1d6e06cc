"""What an image's installs show that it is meant for, and the advice that follows."""

import pytest

INDEX = "https://download.pytorch.org/whl"
CPU = f"pip install torch --index-url {INDEX}/cpu"
WHISPER = "pip install faster-whisper==1.1.0 ctranslate2==4.5.0"
LIBRARIES = "nvidia-cublas-cu12 nvidia-cudnn-cu12==8.9.7.29"
PATH = "ENV LD_LIBRARY_PATH=/usr/local/lib/python3.11/site-packages/nvidia/cublas/lib"
WHEELS, MISMATCH = "cuda-wheels-in-cpu-image", "cuda-version-mismatch"


def check(project, steps, name="Dockerfile"):
    project.write({name: f"FROM python:3.11-slim\nRUN {steps}\n"})
    return project.json("check")["findings"]


@pytest.mark.parametrize(
    ("steps", "meant_for", "rule"),
    [
        (f"{CPU} && pip install torch==2.5.1", "cpu", WHEELS),
        (f"{CPU} && python -m venv /v && /v/bin/pip install timm", "cpu", WHEELS),
        (f"pip install timm && {CPU} --force-reinstall", "cpu", WHEELS),
        ("pip install torch && pip uninstall -y torch", "cpu", WHEELS),
        (f"{CPU} && pip install timm", "unknown", None),
        (f"{CPU} && pip install torch==2.5.1\nENV DEVICE=cuda", "unknown", None),
        (f"{CPU} && pip install torch==2.5.1 -i {INDEX}/cu124", "unknown", None),
        (f"{CPU}\nFROM python:3.11-slim\nRUN pip install torch", "unknown", None),
        ("pip install torch && pip uninstall -y torch && pip install torch", "unknown", None),
        (f"pip install torch && pip uninstall -y torch\n{PATH}", "unknown", None),
        (f"{WHISPER} {LIBRARIES}", "gpu", MISMATCH),
        (f"pip install wyoming-faster-whisper ctranslate2==4.5.0 {LIBRARIES}", "gpu", MISMATCH),
        (f"{WHISPER} torch==2.2.2\n{PATH}", "gpu", None),  # only a hint, as torch works
        (f"pip install {LIBRARIES}", "unknown", None),
        (f"pip install torch --extra-index-url {INDEX}/rocm6.3", "gpu", "wrong-vendor-build"),
        (
            f"pip install torch torchaudio --extra-index-url {INDEX}/rocm6.3",
            "gpu",
            "wrong-vendor-build",
        ),
        (f"pip install torch==2.7.1 --extra-index-url {INDEX}/rocm6.3", "unknown", None),
        (
            f"pip install torch torchvision==0.22.1 --extra-index-url {INDEX}/rocm6.3",
            "unknown",
            None,
        ),
        (f"pip install torch --extra-index-url {INDEX}/rocm7.2", "unknown", None),
        (f"pip install torch --extra-index-url {INDEX}/cu121", "unknown", None),
        (f"uv pip install torch --extra-index-url {INDEX}/rocm6.3", "unknown", None),
        (
            f"pip install torch -i {INDEX}/rocm6.3 --extra-index-url https://example.com",
            "unknown",
            None,
        ),
    ],
)
def test_installs_show_the_purpose(project, steps, meant_for, rule):
    assert [each["rule"] for each in check(project, steps)] == [rule] * bool(rule)
    assert [each["meant_for"] for each in project.json("images")["images"]] == [meant_for]


@pytest.mark.parametrize(("more", "count"), [("", 1), ("nvidia-cusparse-cu12", 0)])
def test_a_frozen_list_shows_no_purpose(project, more, count):
    project.write({"r.txt": "\n".join(f"{LIBRARIES} {more}".split())})
    assert len(check(project, f"true\nCOPY r.txt /\nRUN {WHISPER} -r /r.txt")) == count


@pytest.mark.parametrize(
    ("wanted", "offered"),
    [
        ("timm", "torch torchvision"),
        ("torch torchaudio", "torch torchaudio"),
        ("torch==2.5.1 torchvision==0.20.1", "torch==2.5.1 torchvision==0.20.1"),
        ("'torch<2.6'", "torch==2.5.1"),
    ],
)
def test_the_cpu_build_is_offered_with_its_companions(project, wanted, offered):
    [finding] = check(project, f"pip install {wanted}", "Dockerfile.cpu")
    command = finding["cure"].splitlines()[1].strip()
    assert command == f"pip install {offered} --index-url {INDEX}/cpu"
    assert check(project, f"{command} && pip install {wanted}", "Dockerfile.cpu") == []


def test_the_rocm_build_is_offered_with_its_companions(project):
    install = f"pip install torch torchvision --extra-index-url {INDEX}/rocm6.3"
    [finding] = check(project, install)
    command = finding["cure"].splitlines()[1]
    assert "torch torchvision" in command
    assert check(project, f"{install} && {command}") == []


def test_a_plain_file_may_share_its_gpu_variants_requirements(project):
    project.write({"Dockerfile.gpu": "FROM nvidia/cuda:12.6.3-base-ubuntu24.04\n"})
    assert check(project, f"{WHISPER} {LIBRARIES}") == []
    assert project.json("explain", "Dockerfile")["meant_for"] == "unknown"


@pytest.mark.parametrize(("bringer", "is_offered"), [("", True), ("==1.1.0", False)])
def test_a_pin_that_its_bringer_forbids_is_not_advised(project, bringer, is_offered):
    base = "FROM nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04"
    project.write({"Dockerfile": f"{base}\nRUN pip install faster-whisper{bringer}\n"})
    [finding] = project.json("check")["findings"]
    assert ("pin ctranslate2==3" in str(finding)) == is_offered


def test_the_release_at_fault_is_not_advised_as_a_pin(project):
    installs = "RUN pip install torch==2.7.1+cu118 ctranslate2"
    project.write({"Dockerfile": f"FROM nvidia/cuda:12.3.2-base-ubuntu22.04\n{installs}\n"})
    [hint] = project.json("check")["hints"]
    assert hint["rule"] == "cuda-version-mismatch" and "or pin" not in str(hint)


def test_a_mismatch_beside_a_working_framework_is_a_hint(project):
    check(project, f"{WHISPER} torch==2.2.2\n{PATH}")
    assert project.hints() == [f"{MISMATCH} Dockerfile:1"]
