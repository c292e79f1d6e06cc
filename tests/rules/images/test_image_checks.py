"""Each check inside a rule about images, beyond the one that the rule's own example shows."""

import pytest

from labelcheck.checker import run_rules
from labelcheck.project import Project
from labelcheck.reasons import Assumed

LINKS_STUB = "RUN ln -s libcuda.so /usr/local/cuda/lib64/stubs/libcuda.so.1\n"
STUBS = "ENV LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs\n"
CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"
OLD_NVCC = "FROM nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04\n"
WHEELS = (
    "FROM python:3.11-slim\n"
    "RUN pip install faster-whisper==1.0.3 ctranslate2==4.5.0 nvidia-cublas-cu12 "
    "nvidia-cudnn-cu12==9.1.0.70\n"
)
STARTS_RUN_PY = 'COPY run.py /\nCMD ["python", "/run.py"]\n'
PUSHES_TWO = """
    on: push
    jobs:
      images:
        runs-on: ubuntu-latest
        steps:
          - run: docker build --push -f Dockerfile.gpu -t acme/app:latest .
          - run: docker build --push -f Dockerfile.cpu -t acme/app:TAG .
"""


def on_card(card):
    return f'[[builds]]\ndockerfile = "Dockerfile"\ngpu = ["{card}"]\n'


def outcome(project, files):
    return run_rules(Project.load(project.write(files).root))


# The files, the rule and a part of its message, and the replacement that cures the fault.
CHECKS = {
    "nvcc against torch": (
        {"Dockerfile": OLD_NVCC + "RUN pip install torch==2.4.0\nRUN pip install flash-attn\n"},
        ("cuda-version-mismatch", "compiled by nvcc 11 against torch 2.4.0"),
        ("torch==2.4.0", "torch==2.4.0 --index-url https://download.pytorch.org/whl/cu118"),
    ),
    "wheels off the loader's path": (
        {"Dockerfile": WHEELS + "ENV LD_LIBRARY_PATH=/opt/lib\n"},
        ("cuda-library-path", "ctranslate2 4.5.0 will not find CUDA 12 and cuDNN 9"),
        ("/opt/lib", "/x/site-packages/nvidia/cublas/lib:/x/site-packages/nvidia/cudnn/lib"),
    ),
    "stubs before the driver": (
        {"Dockerfile": CUDA + STUBS + LINKS_STUB},
        ("cuda-library-path", "stubs comes before the host's driver"),
        ("=/usr", "=/usr/local/nvidia/lib64:/usr"),
    ),
    "one tag for both kinds": (
        {
            "Dockerfile.gpu": CUDA,
            "Dockerfile.cpu": "FROM debian:12\n",
            ".github/workflows/images.yml": PUSHES_TWO.replace("TAG ", "latest  "),
        },
        ("tag-contradicts-image", "acme/app:latest is pushed for both"),
        ("latest  ", "small "),
    ),
    "hardware against the image": (
        {
            "Dockerfile": CUDA,
            "labelcheck.toml": '[[builds]]\ndockerfile = "Dockerfile"\nhardware = "cpu"\n',
        },
        ("tag-contradicts-image", "`hardware` says cpu"),
        ('"cpu"', '"gpu"'),
    ),
    "a test that is never called": (
        {
            "Dockerfile": CUDA + STARTS_RUN_PY,
            "run.py": "import torch\nif torch.cuda.is_available:\n    pass\n",
        },
        ("code-ignores-gpu", "`is_available` is never called"),
        ("is_available", "is_available()"),
    ),
    "a wheel with no code for the card": (
        {
            "Dockerfile": CUDA + "RUN pip install torch==2.4.0\n",
            "labelcheck.toml": on_card("B200"),
        },
        ("cuda-unfit-for-accelerator", "torch 2.4.0 for CUDA 12.1 has no code for the B200"),
        ("B200", "A100"),
    ),
    "kernels compiled for other cards": (
        {
            "Dockerfile": "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\n"
            "RUN pip install torch==2.4.0\nRUN TORCH_CUDA_ARCH_LIST=8.0 pip install flash-attn\n",
            "labelcheck.toml": on_card("H100"),
        },
        ("cuda-unfit-for-accelerator", "TORCH_CUDA_ARCH_LIST leaves out the H100"),
        ("=8.0", "='8.0;9.0'"),
    ),
}


@pytest.mark.parametrize(("files", "expected", "cure"), CHECKS.values(), ids=CHECKS)
def test_the_fault_is_found_and_its_cure_is_accepted(project, files, expected, cure):
    rule, words = expected
    [finding] = outcome(project, files).findings
    assert finding.rule == rule
    assert words in finding.message
    assert outcome(project, {k: text.replace(*cure) for k, text in files.items()}).findings == []


DOUBTS = {
    Assumed.OTHER_MACHINE: {
        "Dockerfile": CUDA + "RUN pip install jax\n",
        "build.sh": "docker build --platform linux/arm64 .\n",
    },
    Assumed.INSTALL_UNCERTAIN: {
        "Dockerfile.cpu": "FROM python:3.12\nRUN if probe; then pip install torch; fi\n"
    },
    Assumed.BASE_MAY_HOLD_PACKAGE: {
        "Dockerfile": "FROM rocm/dev-ubuntu-22.04:6.2\nRUN pip install sentence-transformers\n"
    },
    Assumed.CODE_MAY_LOAD_LIBRARIES: {
        "Dockerfile": WHEELS + STARTS_RUN_PY,
        "run.py": "import ctypes, faster_whisper\nctypes.CDLL('libcudnn.so.9')\n",
    },
    Assumed.FRAMEWORK_NEEDS_GPU: {"Dockerfile": CUDA + "RUN pip install torch==2.5.1 jax\n"},
    Assumed.STUB_IS_LOADED: {"Dockerfile": CUDA + STUBS},
    Assumed.PURPOSE_FROM_REPOSITORY: {
        "Dockerfile": "FROM debian:12\n",
        "build.sh": "docker build -t acme/exporter-gpu:1.0 .\n",
    },
    Assumed.BUILD_ARGUMENTS_UNKNOWN: {
        "Dockerfile": "FROM debian:12\n",
        "build.sh": 'docker build --build-arg "$(setting)" -t acme/app:gpu .\n',
    },
}


@pytest.mark.parametrize(("why", "files"), DOUBTS.items(), ids=DOUBTS)
def test_a_problem_that_rests_on_an_assumption_is_a_hint(project, why, files):
    result = outcome(project, files)
    assert (result.findings, [each.assumption.kind for each in result.hints]) == ([], [why])


def test_builds_share_a_finding_only_if_they_share_the_fault(project):
    packages = ("jax==0.4.35", "jax==0.4.34", "onnxruntime==1.20.1")
    files = {
        "Dockerfile": CUDA + "ARG PACKAGE\nRUN pip install $PACKAGE\n",
        "build.sh": "".join(f"docker build --build-arg PACKAGE={each} .\n" for each in packages),
    }
    found = outcome(project, files).findings
    assert [each.about for each in found] == [("JAX",), ("ONNX Runtime",)]


@pytest.mark.parametrize(("index", "count"), [("onnxruntime-cuda-12", 0), ("tools", 1)])
def test_the_makers_own_index_may_have_another_cuda(project, index, count):
    dockerfile = (
        "FROM nvidia/cuda:12.1.0-cudnn8-runtime-ubuntu22.04\n"
        f"RUN pip install onnxruntime-gpu==1.17.0 --extra-index-url https://example.com/{index}/\n"
    )
    assert len(project.write({"Dockerfile": dockerfile}).findings()) == count


def test_a_tag_is_named_without_the_markers_of_its_unknown_parts(project):
    script = 'docker build -t "$(whoami | tr A-Z a-z)/app:gpu" .\n'
    [finding] = outcome(project, {"Dockerfile": "FROM debian:12\n", "build.sh": script}).findings
    assert finding.message.startswith("the tag …/app:gpu says")


def test_a_tag_whose_word_has_several_meanings_makes_a_hint(project):
    project.write({"Dockerfile": "FROM debian:12\n", "build.sh": "docker build -t app:xpu .\n"})
    assert (project.findings(), project.hints()) == ([], ["tag-contradicts-image build.sh:1"])
