"""What reaches the shipped stage."""

import pytest

DEVEL = "FROM nvidia/cuda:12.4.1-cudnn-devel-ubuntu22.04 AS build\n"
BUILD = "FROM python:3.12 AS build\n"
SHIP = "\nFROM python:3.12-slim\n"
VENV = "RUN python -m venv /opt/v\nENV PATH=/opt/v/bin:$PATH\nRUN pip install cudf-cu12"
SITE = "/usr/local/lib/python3.12/site-packages"
COMPOSE = """
    services:
      base: {image: acme/base, build: {context: ., dockerfile: base.dockerfile}}
    """


@pytest.mark.parametrize(
    ("builder", "copy", "outcome"),
    [
        (BUILD + VENV, "/opt/v /venv", "gpu"),
        (BUILD + VENV, "/opt /opt", "gpu"),
        (BUILD + VENV, f"/opt/v/lib/python3.12/site-packages {SITE}", "gpu"),
        (BUILD + VENV, "/opt/v/bin/tool /bin/", "cpu"),
        (BUILD + VENV, f"{SITE} {SITE}", "cpu"),
        (BUILD + VENV, "/model /model", "cpu"),
        (BUILD + "RUN pip install cudf-cu12", f"{SITE}/ {SITE}/", "gpu"),
        (BUILD + "RUN pip install cudf-cu12", f"{SITE}/numpy {SITE}/numpy", "cpu"),
        (BUILD + "RUN pip install --user cudf-cu12", "/root/.local /home/a/.local", "gpu"),
        (BUILD + "RUN pip install --prefix=/install cudf-cu12", "/install /usr/local", "gpu"),
        (BUILD + "RUN pip install -t /deps cudf-cu12", "/deps /app", "gpu"),
        (BUILD + "RUN conda create -n a cupy", "/opt/conda /opt/conda", "gpu"),
        (BUILD + "RUN conda create -n a cupy", "/opt/conda/envs/b /env", "unknown"),
        (BUILD + "RUN conda create -n a cupy && conda-pack -n a", "/venv /venv", "unknown"),
        (BUILD + "WORKDIR /src\nRUN cmake -DGGML_VULKAN=1 .", "/src/bin/serve /bin/", "gpu"),
        (BUILD + "WORKDIR /src\nRUN cmake -DGGML_VULKAN=1 .", "/src/table.csv /", "cpu"),
        (DEVEL, "/usr/local/cuda/lib64 /usr/local/cuda/lib64", "gpu"),
        (DEVEL, "/usr/lib/x86_64-linux-gnu/libcudnn*.so.9 /usr/lib/", "gpu"),
        (DEVEL + "RUN make GGML_CUDA=1", "/models /models", "unknown"),
        (DEVEL, "/usr/local/cuda/version.json /", "cpu"),
        (DEVEL + "RUN make", "/usr/local/bin/solver /bin/", "unknown"),
        (DEVEL + "RUN make", "/data/tables /tables", "cpu"),
        (BUILD, "/src/libcudnn.so /", "cpu"),
    ],
)
def test_a_copy_brings_what_lies_under_its_path(builder, copy, outcome, judge):
    assert judge(f"{builder}{SHIP}COPY --from=build {copy}") == outcome


@pytest.mark.parametrize(
    "install",
    [
        "COPY --from=build /wheels /w\nRUN pip install /w/*",
        "RUN --mount=from=build,source=/wheels,target=/w pip install --no-index -f /w torch",
    ],
)
def test_a_wheel_keeps_the_build_that_its_stage_chose(install, judge):
    wheels = "RUN pip wheel -w /wheels torch -i https://download.pytorch.org/whl/cpu"
    assert judge(f"{BUILD}{wheels}\nFROM nvidia/cuda:12.4.1-base\n{install}") == "gpu cpu:PyTorch"


def test_libraries_can_come_from_an_outside_image(judge):
    copy = "COPY --from=nvidia/cuda:12.4.1-runtime /usr/local/cuda /usr/local/cuda"
    assert judge(f"{SHIP}{copy}\nRUN pip install cupy-cuda12x") == "gpu"


def test_onbuild_reads_the_files_of_the_image_that_triggers_it(judge):
    base = "FROM python:3.12\nONBUILD COPY r.txt /\nONBUILD RUN pip install -r /r.txt\n"
    files = {"compose.yaml": COMPOSE, "base.dockerfile": base, "r.txt": "cudf-cu12\n"}
    assert judge("FROM acme/base", files) == "gpu"


@pytest.mark.parametrize("verdict", ["gpu", "cpu"])
def test_the_configuration_outranks_a_base_that_the_project_builds(verdict, judge):
    files = {
        "compose.yaml": COMPOSE,
        "base.dockerfile": "FROM python:3.12\nRUN pip install torch\n",
        "labelcheck.toml": f'[bases]\n"acme/base" = "{verdict}"\n',
    }
    assert judge("FROM acme/base", files) == verdict


def test_rival_builds_of_a_base_settle_nothing(judge):
    other = "      other: {image: acme/base, build: {context: ., dockerfile: other.dockerfile}}\n"
    files = {
        "compose.yaml": COMPOSE.rstrip(" ") + other,
        "base.dockerfile": "FROM python:3.12\n",
        "other.dockerfile": "FROM python:3.12\nRUN pip install cudf-cu12\n",
    }
    assert judge("FROM acme/base", files) == "unknown"


def test_a_repeated_line_reads_each_workers_own_files_and_points_at_its_own_place(project):
    tail = "COPY . /\nRUN pip install -r /r.txt && sh /extra.sh\nLABEL isGPUWorker=false\n"
    project.write(
        {
            "workers/a/Dockerfile": f"FROM ubuntu\n{tail}",
            "workers/a/r.txt": "numpy\n",
            "workers/b/Dockerfile": f"\n\nFROM ubuntu\n{tail}",
            "workers/b/r.txt": "cudf-cu12\n",
            "workers/c/Dockerfile": f"FROM ubuntu\n{tail}",
            "workers/c/extra.sh": "pip install cudf-cu12\n",
        }
    )
    related = [
        [f"{note['path']}:{note['line']}" for note in finding["related"]]
        for finding in project.json("check")["findings"]
    ]
    assert related == [["workers/b/r.txt:1", "workers/b/Dockerfile:4"], ["workers/c/extra.sh:1"]]


@pytest.mark.parametrize(
    "build",
    [
        "git clone https://example.com/engine . && cmake -B out -DGGML_CUDA=ON",
        "python3 -m venv out && CMAKE_ARGS=-DGGML_CUDA=on out/bin/pip install llama-cpp-python",
    ],
)
@pytest.mark.parametrize(
    ("tag", "faults"),
    [("12.2.0-runtime", []), ("11.8.0-runtime", ["mismatch"]), ("12.4.1-base", ["missing"])],
)
def test_what_is_compiled_needs_its_compilers_cuda(assess, build, tag, faults):
    builder = f"FROM nvidia/cuda:12.4.1-devel-ubuntu22.04 AS builder\nWORKDIR /src\nRUN {build}\n"
    final = f"FROM nvidia/cuda:{tag}-ubuntu22.04\nCOPY --from=builder /src/out /src/out\n"
    assert [each.fault for each in assess(builder + final).shortfalls] == faults


@pytest.mark.parametrize("flags", ["-DGGML_CUDA=ON -DGGML_STATIC=ON", "-DUSE_CUDA=ON"])
def test_a_program_that_may_be_linked_statically_needs_nothing(assess, flags):
    builder = f"FROM nvidia/cuda:12.4.1-devel-ubuntu22.04 AS builder\nRUN cmake -B /out {flags}\n"
    evidence = assess(builder + "FROM ubuntu:22.04\nCOPY --from=builder /out /out\n")
    assert (evidence.verdict, evidence.shortfalls) == ("gpu", ())
