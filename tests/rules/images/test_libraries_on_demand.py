import pytest

SOME = "nvidia-cuda-runtime-cu12 nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12"


@pytest.mark.parametrize(
    ("packages", "findings", "hints"),
    [
        ("cupy-cuda12x[ctk]", 0, 0),
        (f"cupy-cuda12x {SOME}", 0, 1),
        ("cupy-cuda12x nvidia-cublas-cu12", 1, 0),
        ("cupy-cuda12x", 1, 0),
        (f"cupy-cuda12x==12.3.0 {SOME}", 1, 0),
    ],
)
def test_only_a_library_that_is_always_loaded_is_known_to_be_missed(
    project, packages, findings, hints
):
    project.write({"Dockerfile.gpu": f"FROM python:3.11-slim\nRUN pip install {packages}\n"})
    missing = ["missing-cuda-libraries Dockerfile.gpu:1"]
    assert (project.findings(), project.hints()) == (missing * findings, missing * hints)
