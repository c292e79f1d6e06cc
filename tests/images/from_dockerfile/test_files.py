"""Dependency files and scripts, and the way to them."""

import pytest

SLIM = "FROM python:3.12-slim\nWORKDIR /app\n"
CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\nWORKDIR /app\n"
CPU = "https://download.pytorch.org/whl/cpu"
CU124 = "https://download.pytorch.org/whl/cu124"

PYPROJECT = f"""
[project]
name = "denoise"
dependencies = ["numpy"]
[project.optional-dependencies]
fast = ["torch"]
gpu = ["pillow"]
small = ["torch"]
all = ["denoise[fast]"]
[dependency-groups]
dev = ["pytest"]
bench = [{{ include-group = "arrays" }}]
arrays = ["cudf-cu12"]
[tool.uv.sources]
torch = [{{ index = "one", extra = "fast" }}, {{ index = "two", extra = "small" }}]
[[tool.uv.index]]
name = "one"
url = "{CU124}"
explicit = true
[[tool.uv.index]]
name = "two"
url = "{CPU}"
explicit = true
"""
UV_LOCK = f"""
[[package]]
name = "denoise"
source = {{ virtual = "." }}
dependencies = [{{ name = "wrapper" }}]
[package.optional-dependencies]
fast = [{{ name = "torch", version = "2.5.1+cu124", source = {{ registry = "{CU124}" }} }}]
gpu = []

[[package]]
name = "wrapper"
version = "1"
dependencies = [
    {{ name = "torch", version = "2.5.1", marker = "extra != 'extra-7-denoise-fast'" }},
    {{ name = "cudf-cu12", marker = "sys_platform == 'win32'" }},
]

[[package]]
name = "torch"
version = "2.5.1"
dependencies = [{{ name = "nvidia-cublas-cu12" }}]
wheels = [
    {{ url = "https://example.com/torch.whl", hash = "sha256:0" }},
]

[[package]]
name = "torch"
version = "2.5.1+cu124"
source = {{ registry = "{CU124}" }}

[[package]]
name = "nvidia-cublas-cu12"
version = "12.4"

[[package]]
name = "cudf-cu12"
version = "24.10"
"""
POETRY = f"""
[tool.poetry.dependencies]
python = "^3.12"
torch = {{ version = "^2.5", source = "wheels" }}
cudf-cu12 = {{ version = "*", optional = true }}
[tool.poetry.extras]
tables = ["cudf-cu12"]
[tool.poetry.group.fold]
optional = true
dependencies = {{ jax = {{ version = "*", extras = ["cuda12"] }} }}
[[tool.poetry.source]]
name = "wheels"
url = "{CPU}"
priority = "explicit"
"""


@pytest.mark.parametrize(
    "lines",
    [
        "COPY deps/r.txt .\nRUN pip install -r r.txt",
        "COPY deps/r.txt /other.txt\nRUN pip install -r /other.txt",
        "COPY deps /d\nWORKDIR /d\nRUN pip install -r ../d/r.txt",
        "ADD deps/*.txt /d/\nRUN cd /d && pip install -r r.txt",
        'ARG D=deps\nCOPY ["$D/r.txt", "a b/"]\nRUN pip install -r "a b/r.txt"',
        "COPY --parents deps/r.txt /d/\nRUN pip install -r /d/deps/r.txt",
        "COPY . .\nRUN cp deps/r.txt /tmp/x && pip install -r /tmp/x",
        "COPY . .\nRUN pip install $(cat deps/r.txt)",
        "COPY . .\nRUN cat deps/r.txt | xargs -n 1 pip install",
        "COPY . .\nRUN if [ -f deps/r.txt ]; then pip install -r deps/r.txt; fi",
        "COPY . .\nRUN ./deps/install.sh",
        "COPY deps /usr/local/bin\nRUN install.sh",
        "RUN --mount=type=bind,source=deps/r.txt,target=r.txt pip install -r r.txt",
        "RUN --mount=target=/src pip install -r /src/deps/r.txt",
        "COPY deps /d\nFROM ubuntu\nCOPY --from=0 /d /e\nRUN pip install -r /e/r.txt",
    ],
)
def test_a_path_leads_back_to_the_project(lines, assess):
    script = '#!/bin/sh\ncd "$(dirname "$0")"\npip install -r r.txt\n'
    evidence = assess(SLIM + lines, {"deps/r.txt": "cudf-cu12\n", "deps/install.sh": script})
    assert evidence.verdict == "gpu"


@pytest.mark.parametrize(
    "lines",
    [
        "COPY r.txt .",
        "RUN pip install -r r.txt",
        "RUN pip install -r r.txt\nCOPY r.txt .",
        "RUN --mount=target=/app true\nRUN pip install -r r.txt",
        "COPY r.txt .\nCOPY plain.txt r.txt\nRUN pip install -r r.txt",
    ],
)
def test_a_file_that_is_not_installed_is_no_evidence(lines, judge):
    assert judge(SLIM + lines, {"r.txt": "cudf-cu12\n", "plain.txt": "numpy\n"}) == "cpu"


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("# cudf-cu12\nnumpy  # for cuda\n", "cpu"),
        (f"--index-url {CPU}\ntorch\n", "cpu"),
        (f"torch\n-i {CU124}\n", "gpu"),
        (f"torch --index-url {CPU}\n", "unknown"),
        ("-i ${WHEELS}\ntorch\n", "gpu"),
        ("Torch == 2.5.1+cu124 \\\n  --hash=sha256:00\n", "gpu"),
        ("torch==2.5.1+cpu ; sys_platform == 'darwin'\ntorch ; os_name == 'posix'", "unknown"),
        ("cudf-cu12 ; python_version < '3.11'\n", "cpu"),
        ("cudf-cu12 ; platform_machine == 'x86_64'\n", "gpu"),
        ("torch==2.5.1\nnvidia-cublas-cu12==12.4\nnvidia-nccl-cu12==2.21\n", "unknown"),
        ("-c pins.txt\ncellpose\n", "cpu"),
        ("-c pins.txt\nnumpy\n", "cpu"),
        ("-r r.txt\n-r absent.txt\ncudf-cu12\n", "gpu"),
        ("numpy\n<<<<<<< HEAD\n", "unknown"),
        ("cupy-cuda12x\n<<<<<<< HEAD\n", "unknown"),
    ],
)
def test_requirements(text, outcome, judge):
    dockerfile = f"{SLIM}ARG WHEELS={CU124}\nCOPY . .\nRUN pip install -r r.txt"
    files = {"r.txt": text, "pins.txt": "torch==2.5.1+cpu\ncudf-cu12==24.10\n"}
    assert judge(dockerfile, files) == outcome


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_requirements_however_they_were_saved(encoding, assess):
    text = "# café\r\nnumpy\r\njax[cuda12] \\\r\n  ==0.4.35\r\n".encode(encoding)
    evidence = assess(f"{SLIM}COPY . .\nRUN pip install -r r.txt", {"r.txt": text})
    assert [str(note.span) for note in evidence.reasons] == ["r.txt:3", "Dockerfile:4"]


def test_an_edited_file_proves_nothing(judge):
    dockerfile = f"{CUDA}COPY . .\nRUN sed -i s/jax// r.txt && pip install -r r.txt"
    assert judge(dockerfile, {"r.txt": "jax\n"}) == "gpu"


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("uv sync", "cpu"),
        ("uv sync --extra gpu", "cpu"),
        ("uv sync --extra all", "gpu"),
        ("uv sync --group bench", "gpu"),
        ("uv sync --extra fast && uv sync", "cpu"),
        ("uv sync --extra fast && uv sync --inexact", "gpu"),
        ("uv sync --extra fast && uv run python x.py --extra small", "gpu"),
        ("uv sync --extra fast && uv run --extra small python x.py", "cpu"),
        ("uv venv && uv pip install cudf-cu12 && uv sync", "cpu"),
        ("uv pip install '.[fast]'", "gpu"),
        ("uv pip install -r pyproject.toml --extra small", "cpu"),
        ("uv export --extra fast -o r.txt && pip install -r r.txt", "gpu"),
        ("pip install -e '.[fast]'", "unknown"),
        ("pip install --group arrays", "gpu"),
        ("python -m build && pip install 'dist/denoise-1-py3-none-any.whl[fast]'", "unknown"),
    ],
)
def test_pyproject(command, outcome, judge):
    assert judge(f"{SLIM}COPY . .\nRUN {command}", {"pyproject.toml": PYPROJECT}) == outcome


def test_a_lock_is_followed_from_the_chosen_extras(assess):
    files = {"pyproject.toml": PYPROJECT, "uv.lock": UV_LOCK}
    plain = assess(f"{SLIM}COPY . .\nRUN uv sync --frozen", files)
    fast = assess(f"{SLIM}COPY . .\nRUN uv sync --frozen --extra fast", files)
    assert (plain.verdict, str(plain.reasons[0].span)) == ("unknown", "uv.lock:18")
    assert (fast.verdict, str(fast.reasons[0].span), fast.cuda) == ("gpu", "uv.lock:26", (12, 4))


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("poetry install", "cpu"),
        ("poetry install -E tables", "gpu"),
        ("poetry install --with fold", "gpu"),
        ("poetry export --with fold > r.txt && pip install -r r.txt", "gpu"),
    ],
)
def test_poetry(command, outcome, judge):
    assert judge(f"{SLIM}COPY . .\nRUN {command}", {"pyproject.toml": POETRY}) == outcome


def test_poetrys_lock_shows_what_a_package_brings(judge):
    files = {
        "pyproject.toml": '[tool.poetry.dependencies]\nwrapper = "*"\n',
        "poetry.lock": """
            [[package]]
            name = "wrapper"
            version = "1"
            dependencies = { onnxruntime = "*", cupy = { version = "*", optional = true } }
            [[package]]
            name = "onnxruntime"
            version = "1.20"
            [[package]]
            name = "cupy"
            version = "13"
            """,
    }
    assert judge(f"{CUDA}COPY . .\nRUN poetry install", files) == "gpu cpu:ONNX Runtime"


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("setup.py", "BASE = ['cudf-cu12']\nsetup(install_requires=BASE + ['a'])", "pip install ."),
        ("setup.py", "setup(install_requires=read('requirements.txt'))", "python setup.py install"),
        ("setup.cfg", "[options]\ninstall_requires =\n  cudf-cu12\n", "pip install ."),
        ("Pipfile", '[packages]\ncudf-cu12 = "*"\n', "pipenv install --system"),
        ("pyproject.toml", '[project]\ndependencies = ["cudf-cu12"]\n', "pdm install"),
        ("pylock.toml", '[[packages]]\nname = "cudf-cu12"\n', "uv pip sync pylock.toml"),
        ("environment.yml", "dependencies:\n- pip:\n  - -r requirements.txt", "conda env create"),
        ("e.yaml", "dependencies:\n- pytorch::pytorch=2=py3_cuda11.8_0", "mamba create -f e.yaml"),
        (
            "e.lock",
            "@EXPLICIT\nhttps://example.com/c/linux-64/pytorch-2.5.1-cuda126_py312_0.conda#0",
            "conda create -n e --file e.lock",
        ),
        (
            "conda-lock.yml",
            "package:\n- {manager: conda, platform: linux-64, url: 'https://x/cupy-13-0.conda'}",
            "conda-lock install -n e",
        ),
    ],
)
def test_other_files(name, text, command, judge):
    files = {name: text, "requirements.txt": "cudf-cu12\n"}
    assert judge(f"{SLIM}COPY . .\nRUN {command}", files) == "gpu"


@pytest.mark.parametrize(("target", "outcome"), [("", "cpu"), ("all", "gpu")])
def test_a_makefile_counts_only_for_the_targets_that_are_made(target, outcome, judge):
    makefile = "docs:\n\techo no cuda\nall: docs kernels\nkernels:\n\tnvcc k.cu\n"
    assert judge(f"{SLIM}COPY . .\nRUN make {target}", {"Makefile": makefile}) == outcome


def test_the_names_of_files_and_folders_are_no_evidence(judge):
    files = {"cuda/setup_gpu.py": "print(1)", "cuda/gpu.sh": "true", "cuda/gpu.txt": "numpy"}
    run = "python cuda/setup_gpu.py && sh cuda/gpu.sh && pip install -r cuda/gpu.txt"
    assert judge(f"{SLIM}COPY . .\nRUN {run}", files) == "cpu"


def test_a_computed_requirement_in_setup_py_may_replace_a_cpu_build(judge):
    files = {"setup.py": "setup(install_requires=[f'torch=={VERSION}'])"}
    dockerfile = f"{SLIM}COPY . .\nRUN pip install torch -i {CPU} && pip install ."
    assert judge(dockerfile, files) == "unknown"
