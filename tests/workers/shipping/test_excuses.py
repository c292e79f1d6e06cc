"""What the shipped code excuses."""

import pytest

CUDA = "FROM nvidia/cuda:12.6.3-cudnn-runtime-ubuntu22.04"
STARTS = ['CMD ["python3", "/app.py"]', 'CMD ["console-script"]']
TEXT = "import ctranslate2\nctranslate2.Translator('m')\n"
OPTIONAL = "import torch\ntry:\n    import jax\nexcept ImportError:\n    %s\n"


def rules(project, install, code, start, base=CUDA):
    dockerfile = f"{base}\nRUN pip install {install}\nCOPY app.py /\n{start}\n"
    project.write({"Dockerfile": dockerfile, "app.py": code})
    return [finding.split()[0] for finding in project.findings()]


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    ("install", "code", "is_reported"),
    [
        ("ctranslate2==4.4.0", TEXT, False),
        ("ctranslate2==4.4.0", "from ctranslate2 import StorageView, Encoder\n", False),
        ("ctranslate2==4.4.0", TEXT + "ctranslate2.models.Whisper('m')\n", True),
        ("ctranslate2==4.4.0", "import ctranslate2\n", True),
        ("ctranslate2==4.4.0 faster-whisper", TEXT, True),
        ("ctranslate2==3.24.0", TEXT, True),
    ],
)
def test_text_models_need_no_cudnn(project, install, code, start, is_reported):
    assert rules(project, install, code, start) == ["cuda-version-mismatch"] * is_reported


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    ("install", "code", "is_reported"),
    [
        ("torch jax", OPTIONAL % "jax = None", False),
        ("torch jax", OPTIONAL % "pass" + "if TYPE_CHECKING:\n    import jax\n", False),
        ("torch jax", OPTIONAL % "raise SystemExit('install jax')", True),
        ("torch jax", OPTIONAL % "sys.exit(1)", True),
        ("torch jax", OPTIONAL % "pass" + "import flax\n", True),
        ("torch jax", OPTIONAL % "pass" + "step = jax.jit(print)\n", True),
        ("jax", OPTIONAL % "pass", True),
    ],
)
def test_an_optional_framework_may_be_a_cpu_build(project, install, code, start, is_reported):
    assert rules(project, install, code, start) == ["cpu-framework-in-gpu-image"] * is_reported


@pytest.mark.parametrize(("line", "count"), [("export LD_LIBRARY_PATH=$(wheels)", 0), ("", 1)])
def test_a_supervisors_script_may_set_the_library_path(project, line, count):
    dockerfile = """
        FROM python:3.12-slim
        RUN pip install ctranslate2==4.5.0 nvidia-cublas-cu12 nvidia-cudnn-cu12
        COPY services /etc/services.d
    """
    project.write({"Dockerfile.gpu": dockerfile, "services/app/run": f"{line}\nexec serve\n"})
    assert len(project.findings()) == count
