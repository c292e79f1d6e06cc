"""A library of the wrong version gives a hint where nothing may load it."""

import pytest

BASE = "FROM nvidia/cuda:12.1.1-cudnn8-runtime-ubuntu22.04\n"
INSTALL = "RUN pip install torch==2.2.2 onnxruntime-gpu==1.17.1\nCOPY lib /app/lib\n"


def mismatches(project):
    document = project.json("check", "--select", "cuda-version-mismatch")
    return [kind for kind in ("findings", "hints") for _ in document[kind]]


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        ("whisperx", ["hints"]),
        ("whisperx ctranslate2==4.5.0", ["findings"]),
        ("faster-whisper", ["findings"]),
    ],
)
def test_a_library_that_only_older_releases_load_and_a_wheel_brings(project, packages, expected):
    dockerfile = f"{BASE}RUN pip install {packages}\nCOPY lib /app/lib\n"
    project.write({"Dockerfile.gpu": dockerfile, "lib/work.py": "import faster_whisper"})
    assert mismatches(project) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [("import torch", ["hints"]), ("import torch, onnxruntime", ["findings"]), ("", ["findings"])],
)
def test_a_gpu_build_that_no_file_imports_beside_one_that_is_used(project, code, expected):
    project.write({"Dockerfile.gpu": BASE + INSTALL, "lib/work.py": code})
    assert mismatches(project) == expected


def test_a_cloned_repository_may_import_a_gpu_build(project):
    clone = "RUN git clone https://example.com/acme/voice.git\n"
    project.write({"Dockerfile.gpu": BASE + INSTALL + clone, "lib/work.py": "import torch"})
    assert mismatches(project) == ["findings"]
