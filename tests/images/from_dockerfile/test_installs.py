"""What each command does to an image. A row is the lines after FROM, and the outcome."""

import pytest

SLIM = "FROM python:3.12-slim\n"
CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"
CPU = "https://download.pytorch.org/whl/cpu"
CU124 = "https://download.pytorch.org/whl/cu124"
CPU_TORCH = f"RUN pip install torch==2.5.1 -i {CPU}\n"
SWITCHED = f"RUN [ $USE_GPU = 1 ] || pip install torch -i {CPU}; pip install in-house"

ON_SLIM = {
    "RUN pip install numpy nvidia-ml-py pynvml": "cpu",
    "RUN pip install torch": "unknown",
    "RUN pip install mitsuba": "unknown",
    "RUN pip install /tensorflow-0.0.1-cp312-cp312-linux_x86_64.whl": "unknown",
    "RUN pip install https://example.com/rocm-rel-6.4/jaxlib-0.4.35-py3-none-any.whl": "gpu",
    "RUN pip install cellpose": "unknown",
    "RUN pip install --no-deps cellpose": "cpu",
    "RUN pip install stardist": "unknown",
    "RUN pip install coqui-tts": "unknown",
    f"{CPU_TORCH}RUN pip install coqui-tts": "cpu",
    "RUN pip install stardist tensorflow-cpu": "cpu",
    f"RUN pip install ultralytics -i {CPU}": "cpu",
    f"RUN pip install ultralytics -i {CU124}": "gpu",
    f"{CPU_TORCH}RUN pip install sentence-transformers faster-whisper": "cpu",
    f"RUN pip install torch && pip install torch -i {CPU}": "unknown",
    f"RUN pip install timm && pip install torch -i {CU124}": "gpu",
    "RUN pip install torch==2.5.1+cu121": "gpu",
    "RUN pip3.12 install torch -i https://download.pytorch.org/whl/rocm6.2": "gpu",
    "RUN python3 -mpip install torch -i https://download.pytorch.org/whl/xpu": "gpu",
    f"RUN pip install {CU124}/torch-2.5.1%2Bcu124-cp312-cp312-linux_x86_64.whl": "gpu",
    f"RUN pip install torch --extra-index-url {CU124}": "gpu",
    f"RUN pip install torch --extra-index-url {CPU}": "cpu",
    f"RUN pip install torch -i {CPU} --extra-index-url {CU124}": "cpu",
    f"RUN pip install in-house --extra-index-url {CU124}": "unknown",
    "RUN pip install torch -i $(cat /index)": "unknown",
    f"ENV PIP_INDEX_URL={CU124}\nRUN pip install torch": "gpu",
    f"ENV PIP_INDEX_URL={CPU}\nRUN uv pip install --system torch": "unknown",
    f"RUN pip config set global.index-url {CPU}\nRUN pip install torch": "cpu",
    f"RUN printf '[global]\\nindex-url = {CU124}\\n' > /etc/pip.conf && pip install torch": "gpu",
    "RUN uv pip install torch --torch-backend=auto": "cpu",
    "ENV UV_TORCH_BACKEND=cu126\nRUN uv pip install torch": "gpu",
    "RUN pip install jax": "cpu",
    "RUN pip install 'jax[cuda12]' && pip install -U jax": "gpu",
    "RUN pip install 'jax[cuda12-local]'": "gpu lacks:CUDA lacks:cuDNN",
    "RUN pip install 'jax[rocm7-local]'": "gpu",
    "RUN pip install 'jax[cuda12]' && pip uninstall -y jax": "gpu",
    "RUN pip install tensorflow": "unknown lacks:CUDA lacks:cuDNN",
    "RUN pip install tensorflow==1.14": "cpu",
    "RUN pip install tensorflow-gpu==1.14": "gpu lacks:CUDA lacks:cuDNN",
    "RUN pip install tensorflow && pip install 'tensorflow[and-cuda]'": "gpu",
    "RUN pip install tensorflow-cpu 'jax[cuda12]'": "gpu",
    "RUN pip install 'onnxruntime-gpu[cuda,cudnn]'": "gpu",
    "RUN pip install onnxruntime-gpu torch": "gpu",
    "RUN pip install cupy-cuda12x": "gpu lacks:CUDA",
    "RUN pip install 'cupy-cuda12x[ctk]'": "gpu",
    "RUN pip install cudf-cu12": "gpu",
    "RUN pip download cudf-cu12": "unknown",
    "RUN pip install ctranslate2": "unknown lacks:CUDA",
    "RUN pip install ctranslate2 nvidia-cublas-cu12": "gpu",
    "RUN pip install paddlepaddle mxnet faiss-cpu": "cpu",
    "RUN pip install paddlepaddle-gpu": "gpu",
    "RUN pip install 'in-house[gpu]'": "unknown",
    "RUN pip install llama-cpp-python": "cpu",
    'RUN CMAKE_ARGS="-DGGML_VULKAN=on" pip install llama-cpp-python': "gpu",
    'ENV CMAKE_ARGS="-DGGML_CUDA=OFF"\nRUN pip install llama-cpp-python': "cpu",
    "RUN pip install llama-cpp-python -C cmake.args=-DGGML_HIP=on": "gpu",
    "RUN pip install llama-cpp-python --extra-index-url https://example.com/llama-cpp-python/whl/cu124": "gpu lacks:CUDA",  # noqa: E501
    "RUN apt-get install -y cuda-libraries-12-4": "gpu",
    "RUN dnf -y install libcudnn9-cuda-12": "gpu",
    "RUN apt-get install -y cuda-toolkit-12-4 && apt-get purge -y 'cuda-*'": "cpu",
    "RUN apt-get install -y libvulkan-dev": "unknown",
    "RUN apt-get install -y ocl-icd-opencl-dev libvulkan1": "cpu",
    "RUN cmake -B out -DGGML_CUDA=ON && cmake --build out": "gpu",
    "RUN make GGML_VULKAN=1": "gpu",
    "RUN cargo build --features cuda,http": "gpu",
    "RUN ./configure --enable-cuda": "gpu",
    "RUN cmake -DWITH_CUDA=OFF -DNO_CUDA=1 . && make USE_GPU=false": "cpu",
    "RUN ./configure --without-cuda": "cpu",
    "RUN conda install -y -c pytorch pytorch cpuonly": "cpu",
    "RUN conda install -y -c pytorch -c nvidia pytorch pytorch-cuda=12.1": "gpu",
    "RUN conda install -y -c pytorch pytorch": "unknown",
    "RUN micromamba install -y 'jaxlib=*=*cuda*' jax": "gpu",
    "RUN conda create -n a cupy && conda env remove -n a": "cpu",
    'RUN ["pip", "install", "jax[cuda12]"]': "gpu",
    'RUN ["sh", "-c", "pip install cudf-cu12"]': "gpu",
    "RUN <<EOF\nset -e\npip install cudf-cu12\nEOF": "gpu",
    "RUN bash <<EOF\npip install cudf-cu12\nEOF": "gpu",
    "RUN python <<EOF\npip install cudf-cu12\nEOF": "cpu",
    "RUN echo cudf-cu12 > r.txt && echo numpy >> r.txt && pip install -r r.txt": "gpu",
    "COPY <<EOF /r.txt\ncudf-cu12\nEOF\nRUN xargs pip install < /dev/null; pip install -r /r.txt": "gpu",  # noqa: E501
    'RUN [ "$(uname -m)" = aarch64 ] || pip install cudf-cu12': "gpu",
    "RUN if nvidia-smi; then pip install cudf-cu12; fi": "cpu",
    "RUN if grep -q x /etc/y; then pip install cudf-cu12; fi": "unknown",
    "RUN pip install cudf-cu12 || true": "gpu",
    "RUN git clone https://example.com/barracuda && pip install ./barracuda": "cpu",
    "RUN curl -L https://example.com/cuda_12.run -o x.run && sh x.run": "unknown",
    "RUN python install.py --device cuda": "unknown",
    "RUN USE_CUDA=1 pip install -e /clone": "unknown",
    "ENV NVIDIA_VISIBLE_DEVICES=all": "cpu",
    "ENV NVIDIA_VISIBLE_DEVICES=all\nRUN pip install torch": "gpu",
    "ENV NVIDIA_VISIBLE_DEVICES=void\nRUN pip install torch": "unknown",
    "ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=video\nRUN pip install torch": "unknown",  # noqa: E501
    "RUN pip install torch\nENV CUDA_VISIBLE_DEVICES=-1": "cpu",
    "RUN pip install torch\nENV LD_LIBRARY_PATH=/v/lib/site-packages/nvidia/cudnn/lib": "gpu",
    "RUN pip install torch\nENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64": "unknown",
    f"{CPU_TORCH}ENV LD_LIBRARY_PATH=/v/lib/site-packages/nvidia/cudnn/lib": "cpu",
    f"ARG USE_GPU=1\n{SWITCHED}": "unknown",
    f"ARG USE_GPU=0\n{SWITCHED}": "cpu",
    "ARG USE_GPU=1\nRUN pip install in-house": "cpu",
    "ARG DEVICE=cuda\nRUN test $DEVICE = cpu || pip install in-house": "unknown",
    "ARG NO_GPU=1\nRUN test $NO_GPU = 0 || pip install in-house": "cpu",
    "RUN pip install torch-widgets": "unknown",
    f"{CPU_TORCH}RUN pip install torch-widgets": "cpu",
    "RUN pip install solver-cu128": "gpu",
    "RUN pip install tensorrt-lean": "gpu",
    "RUN pipx install cudf-cu12": "gpu",
    f"RUN pipx install cellpose --pip-args='-i {CPU}'": "cpu",
    "RUN maturin build --features cuda": "gpu",
    "RUN dpkg -i libcudnn9.deb": "unknown",
    "RUN dpkg --purge libcudnn9": "cpu",
    "RUN bazel build --config=cuda //solver": "unknown",
    "RUN go build ./cmd/solver": "cpu",
    "RUN apt-get install -y solver-cuda": "unknown",
    "RUN mamba install faiss": "unknown",
    "RUN mamba install cuda-cudart && pip install cupy-cuda12x": "gpu lacks:CUDA",
}
ON_CUDA = {
    "RUN pip install torch tensorflow": "gpu",
    'ENV CUDA_VISIBLE_DEVICES=""': "unknown",
    'ENV CUDA_VISIBLE_DEVICES=""\nENV CUDA_VISIBLE_DEVICES=0': "gpu",
    CPU_TORCH: "gpu cpu:PyTorch",
    f"{CPU_TORCH}RUN pip install torch -i {CU124}": "gpu cpu:PyTorch",
    f"{CPU_TORCH}RUN pip install 'torch>=2,<3' cellpose": "gpu cpu:PyTorch",
    f"{CPU_TORCH}RUN pip install -U torch -i {CU124}": "gpu",
    f"{CPU_TORCH}RUN pip install torch==2.4.0": "gpu",
    f"{CPU_TORCH}RUN pip install torch==2.5.1+cu124": "gpu",
    f"{CPU_TORCH}RUN pip install --force-reinstall torch": "gpu",
    f"{CPU_TORCH}RUN pip uninstall -y torch && pip install torch": "gpu",
    f"{CPU_TORCH}RUN python -m venv /v && . /v/bin/activate && pip install torch": "gpu",
    f"{CPU_TORCH}RUN pip install -r /clone/requirements-cuda.txt": "gpu",
    f"RUN pip install torch torchvision -i {CPU} && pip install torchvision -i {CU124}": "gpu cpu:PyTorch",  # noqa: E501
    f"RUN pip install torch -i {CU124} && pip install -U torch -i {CPU}": "gpu cpu:PyTorch",
    f"RUN pip install torch --extra-index-url {CPU}": "gpu",
    f"RUN pip install torch==2.5.1 --extra-index-url {CPU}": "gpu cpu:PyTorch",
    f"RUN uv pip install torch --extra-index-url {CPU}": "gpu cpu:PyTorch",
    "RUN uv pip install torch --torch-backend auto": "gpu cpu:PyTorch",
    'RUN if [ -n "$CUDA_VERSION" ]; then pip install "jax[cuda12]"; else pip install jax; fi': "gpu",  # noqa: E501
    f"{CPU_TORCH}RUN git clone https://example.com/nvidia/samples": "gpu cpu:PyTorch",
    "RUN pip install flax": "gpu cpu:JAX",
    "RUN pip install jax jax-cuda12-plugin": "gpu",
    "RUN pip install jax jaxlib==0.4.2+cuda11.cudnn86": "gpu",
    "RUN pip install jax torch": "gpu cpu:JAX",
    "RUN pip install tensorflow-cpu": "gpu cpu:TensorFlow",
    "RUN pip install onnxruntime onnxruntime-gpu": "gpu cpu:ONNX Runtime",
    "RUN pip install onnxruntime && pip install onnxruntime-gpu": "gpu",
    f"RUN pip install llama-cpp-python --extra-index-url {CU124}": "gpu cpu:llama.cpp",
    "RUN pip install paddlepaddle": "gpu cpu:Paddle",
    "RUN mamba install -y cellpose": "gpu cpu:PyTorch",
    "RUN conda config --add channels conda-forge && conda install tensorflow": "gpu cpu:TensorFlow",
    "RUN conda install -c conda-forge pytorch cudatoolkit=11.8": "gpu cpu:PyTorch",
    "RUN conda install -c conda-forge pytorch-gpu torchvision": "gpu",
    "ENV CONDA_OVERRIDE_CUDA=12.4\nRUN conda install -c conda-forge pytorch": "gpu",
    "RUN mamba create -n a pytorch && conda run -n a pip install torch": "gpu cpu:PyTorch",
    "RUN mamba create -n a pytorch && conda activate a && pip install torch": "gpu cpu:PyTorch",
    'RUN mamba create -n a pytorch\nSHELL ["conda", "run", "-n", "a", "sh", "-c"]\nRUN pip install timm': "gpu cpu:PyTorch",  # noqa: E501
}


@pytest.mark.parametrize("lines", ON_SLIM)
def test_on_a_slim_base(lines, judge):
    assert judge(f"{SLIM}{lines}\n") == ON_SLIM[lines]


@pytest.mark.parametrize("lines", ON_CUDA)
def test_on_a_cuda_base(lines, judge):
    assert judge(f"{CUDA}{lines}\n") == ON_CUDA[lines]


@pytest.mark.parametrize(
    ("base", "package", "outcome"),
    [
        ("nvidia/cuda:12.4.1-base-ubuntu22.04", "cupy-cuda12x", "gpu lacks:CUDA"),
        ("nvidia/cuda:12.4.1-runtime-ubuntu22.04", "cupy-cuda12x", "gpu"),
        ("nvidia/cuda:12.4.1-devel-ubuntu22.04", "tensorflow", "gpu lacks:cuDNN"),
        ("pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime", f"torch -i {CPU}", "gpu"),
        ("nvcr.io/nvidia/jax:24.10-py3", "jax", "gpu"),
        ("tensorflow/tensorflow:2.8.0", "deepcell", "cpu"),
        ("tensorflow/tensorflow:devel", "deepcell", "unknown lacks:CUDA lacks:cuDNN"),
        ("mambaorg/micromamba:2.3-cuda12.6.3-ubuntu24.04", "cupy-cuda12x", "gpu lacks:CUDA"),
        ("ghcr.io/prefix-dev/pixi:noble-cuda-12.9.1", "cupy-cuda12x", "gpu lacks:CUDA"),
        ("nvcr.io/nvidia/tritonserver:24.08-py3", "numpy", "gpu"),
        ("nvcr.io/nvidia/tritonserver:24.08-cpu-only-py3", "numpy", "cpu"),
        ("nvcr.io/nvidia/doca/doca:2.9.3-devel", "numpy", "unknown"),
        ("dustynv/build-essential:r36.2.0", "numpy", "unknown"),
        ("pytorch/manylinux-cuda124", "numpy", "gpu"),
        ("grafana/grafana:11.0.0", "numpy", "cpu"),
        ("rocker/ml:4.3", "numpy", "gpu"),
        ("rocker/ml", "numpy", "cpu"),
        ("registry.example.com/runtime:7", "onnxruntime-gpu", "gpu"),
        ("registry.example.com/runtime:7", "jax", "unknown"),
    ],
)
def test_what_a_base_holds_counts(base, package, outcome, judge):
    assert judge(f"FROM {base}\nRUN pip install {package}\n") == outcome


@pytest.mark.parametrize(
    ("tag", "is_cuda_build"),
    [
        ("cuda", True),
        ("2-cuda12.6.3-ubuntu24.04", True),
        ("2.3.2-cuda12.6.3-ubuntu24.04", True),
        ("2.0.5-cuda12.6.3-ubuntu24.04", False),
        ("1.5.8-jammy-cuda-12.1.1", False),
    ],
)
def test_micromambas_later_cuda_images_stand_in_for_a_driver(tag, is_cuda_build, judge):
    outcome = judge(f"FROM mambaorg/micromamba:{tag}\nRUN micromamba install pytorch\n")
    assert (outcome == "gpu") == is_cuda_build


@pytest.mark.parametrize(
    ("dockerfile", "cuda"),
    [
        (CUDA, (12, 4)),
        (f"{CUDA}RUN pip install torch==2.7.0+cu128", (12, 8)),
        (f"{CUDA}RUN pip install tensorflow", (12, 4)),
        (f"{CUDA}RUN pip install torch", None),
        (f"{SLIM}RUN conda install 'pytorch=*=cuda118*'", (11, 8)),
        ("FROM pytorch/pytorch:2.1.0-cuda11.8-cudnn8-runtime", (11, 8)),
        ("FROM nvcr.io/nvidia/pytorch:24.08-py3", None),
        (SLIM, None),
    ],
)
def test_the_cuda_version_is_the_frameworks_or_else_the_bases(dockerfile, cuda, assess):
    evidence = assess(dockerfile)
    assert evidence.cuda == cuda
    assert (evidence.cuda_reason is None) == (cuda is None)


def test_a_second_install_brings_what_no_deps_left_out(assess):
    first = SLIM + "RUN pip install --no-deps torch==2.5.1+cu124 onnxruntime-gpu==1.20.1\n"
    assert [each.fault for each in assess(first).shortfalls] == ["missing", "missing"]
    [left] = assess(first + "RUN pip install torch==2.5.1+cu124\n").shortfalls
    assert (left.fault, left.loaded_by) == ("path", "torch")


@pytest.mark.parametrize(("ref", "has_release"), [("", True), ("@main", True), ("@v0.9", False)])
def test_an_old_commit_does_not_bring_todays_releases(assess, ref, has_release):
    url = f"git+https://example.com/acme/faster-whisper.git{ref}"
    frameworks = assess(f"{CUDA}RUN pip install {url}\n").frameworks
    [package] = [each for each in frameworks if each.name == "ctranslate2"]
    assert (package.release is not None) == has_release


@pytest.mark.parametrize(
    ("page", "expected"), [("jax_cuda_releases.html", "gpu"), ("jax_releases.html", "gpu cpu:JAX")]
)
def test_an_old_jax_needs_the_page_that_lists_its_cuda_builds(judge, page, expected):
    base = "FROM nvidia/cuda:11.8.0-cudnn8-devel-ubuntu20.04\n"
    install = f"RUN pip install 'jax[cuda]' jaxlib -f https://example.com/{page}\n"
    assert judge(base + install) == expected


def test_the_libraries_inside_torch_serve_others_from_the_loaders_path(assess):
    wheels = "torch==1.12.1+cu116 ctranslate2==3.20.0"
    dockerfile = f"FROM python:3.10-slim\nRUN pip install {wheels}\n"
    assert [each.fault for each in assess(dockerfile).shortfalls] == ["missing"]
    path = "ENV LD_LIBRARY_PATH=/usr/local/lib/python3.10/site-packages/torch/lib\n"
    assert assess(dockerfile + path).shortfalls == ()


def test_naming_one_of_torchs_wheels_keeps_the_others(assess):
    wheels = "torch==2.5.1 onnxruntime-gpu==1.20.1 nvidia-cuda-runtime-cu12==12.4.127"
    [left] = assess(f"{SLIM}RUN pip install {wheels}\n").shortfalls
    assert (left.fault, left.loaded_by) == ("path", "torch")


@pytest.mark.parametrize(("later", "expected"), [("numpy", "gpu"), ("jax", "gpu cpu:JAX")])
def test_a_package_that_came_with_another_counts_once_it_is_named(judge, later, expected):
    assert judge(f"{CUDA}RUN pip install torch chex\nRUN pip install {later}\n") == expected


@pytest.mark.parametrize(("gap", "faults"), [("", []), ("    ", ["path"])])
def test_a_space_spoils_an_entry_of_the_loaders_path(assess, gap, faults):
    install = "RUN pip install ctranslate2==4.5.0 nvidia-cublas-cu12 nvidia-cudnn-cu12==9.1.0.70\n"
    site = "/usr/local/lib/python3.12/site-packages/nvidia"
    path = f"ENV LD_LIBRARY_PATH {site}/cublas/lib:\\\n{gap}{site}/cudnn/lib\n"
    assert [each.fault for each in assess(SLIM + install + path).shortfalls] == faults


def test_a_base_that_holds_vllm_keeps_it(project):
    dockerfile = "FROM vllm/vllm-openai-rocm:v0.11.0\nRUN pip install 'vllm[audio]==0.11.0'\n"
    assert project.write({"Dockerfile": dockerfile}).findings() == []


@pytest.mark.parametrize(
    ("first", "has_release"), [("numpy", True), ("git+https://example.com/acme/kit.git", False)]
)
def test_an_unseen_package_may_have_brought_any_torch(assess, first, has_release):
    [torch] = assess(f"{CUDA}RUN pip install {first}\nRUN pip install timm\n").frameworks
    assert (torch.release is not None) == has_release


def test_a_cpu_build_names_the_extra_that_is_gone(assess):
    base = "FROM nvidia/cuda:12.8.1-cudnn-devel-ubuntu24.04\n"
    installs = "RUN pip install 'numpyro[cuda]'\nRUN pip install -U 'jax[cuda12_pip]'\n"
    [jax] = assess(base + installs).cpu_builds
    assert jax.meaning.endswith("has no extra `cuda12-pip`")


CHOICES = f"""
[project]
name = "app"
dependencies = ["torch"]
optional-dependencies.cpu = ["torch"]
[tool.uv]
sources.torch = [{{ index = "cpu", extra = "cpu" }}]
index = [{{ name = "cpu", url = "{CPU}", explicit = true }}]
"""


@pytest.mark.parametrize(
    ("command", "is_reported"),
    [
        ("uv sync", True),
        ("uv run python $(pick)", True),
        ("pip install torch tool==$(pick)", True),
        ("uv sync --extra cpu", False),
        ("uv sync $(pick)", False),
        ('uv sync --extra "$(pick)"', False),
        ("uv export $(pick) -o r.txt && pip install -r r.txt", False),
        ('poetry install -E "$(pick)"', False),
        ("pdm install $(pick)", False),
        ("pip install torch $(pick)", False),
        ("uv pip install --system $(pick) torch", False),
    ],
)
def test_unknown_words_may_pick_another_build(project, command, is_reported):
    dockerfile = f"{SLIM}COPY pyproject.toml .\nRUN {command}\n"
    project.write({"Dockerfile.cpu": dockerfile, "pyproject.toml": CHOICES})
    assert len(project.findings()) == is_reported


def test_an_unknown_extra_may_bring_a_gpu_build(judge):
    files = {"pyproject.toml": '[project]\nname = "a"\noptional-dependencies.x = ["cupy-cuda12x"]'}
    assert judge(f"{SLIM}COPY . .\nRUN uv sync --extra $(pick)", files) == "unknown"


@pytest.mark.parametrize(
    ("requirement", "cuda"),
    [
        ("wyoming-faster-whisper @ https://example.com/a/b/archive/refs/tags/v2.4.0.tar.gz", (12,)),
        ("wyoming-faster-whisper @ https://example.com/a/b/archive/refs/tags/v1.0.0.tar.gz", None),
        ("git+https://example.com/acme/faster-whisper.git@v0.9.0", (11,)),
        ("git+https://example.com/acme/faster-whisper.git@v9.0.0", None),
    ],
)
def test_a_releases_tag_brings_what_that_release_does(assess, requirement, cuda):
    frameworks = assess(f"{CUDA}RUN pip install '{requirement}'\n").frameworks
    [package] = [each for each in frameworks if each.name == "ctranslate2"]
    assert (package.release and package.release.cuda.version) == cuda


@pytest.mark.parametrize(
    ("flags", "pin", "kind", "words"),
    [
        ("-DLLAMA_CUBLAS=on", "==0.2.57", "gpu", "compiled with"),
        ("-DLLAMA_CUDA=on", "==0.2.57", "cpu", "ignores -DLLAMA_CUDA=on"),
        ("-DLLAMA_CUDA=on", "==0.2.58", "gpu", "compiled with"),
        ("-DGGML_CUDA=on", "==0.2.79", "cpu", "ignores -DGGML_CUDA=on"),
        ("-DGGML_CUDA=on -DLLAMA_CUBLAS=on", "==0.2.79", "gpu", "compiled with -DLLAMA_CUBLAS"),
        ("-DGGML_CUDA=on", "==0.2.80", "gpu", "compiled with"),
        ("-DLLAMA_CUDA=on", "", "gpu", "compiled with"),
        ("-DLLAMA_CUBLAS=on", "", "either", "refuses to compile with -DLLAMA_CUBLAS=on"),
        ("-DLLAMA_CUBLAS=off -DGGML_CUDA=on", "", "gpu", "compiled with"),
    ],
)
def test_a_flag_counts_only_in_the_releases_that_heed_it(assess, flags, pin, kind, words):
    install = f"RUN CMAKE_ARGS='{flags}' pip install llama-cpp-python{pin}\n"
    [package] = assess(CUDA + install).frameworks
    assert package.kind == kind and words in package.meaning


BRANCHES = "if %s; then pip install onnxruntime-gpu; else pip install onnxruntime; fi"
DOUBLE = BRANCHES % "[[ a != b ]]"


@pytest.mark.parametrize(
    ("dockerfile", "is_dash"),
    [
        (f"{CUDA}RUN {DOUBLE}", True),
        (f"{SLIM}RUN {DOUBLE}", True),
        (f"FROM ubuntu:22.04 AS a\nFROM a\nRUN <<EOF\n{DOUBLE}\nEOF", True),
        (f"{CUDA}RUN {BRANCHES % '[ a == a ]'}", True),
        (f"{CUDA}RUN {BRANCHES % '[ a = a ]'}", False),
        (f"{CUDA}RUN bash -c '{DOUBLE}'", False),
        (f'{CUDA}SHELL ["/bin/bash", "-c"]\nRUN {DOUBLE}', False),
        (f"FROM python:3.12-alpine\nRUN {DOUBLE}", False),
        (f"{CUDA}RUN <<EOF\n#!/bin/bash\n{DOUBLE}\nEOF", False),
        (f"{CUDA}RUN ln -sf bash /bin/sh\nRUN {DOUBLE}", False),
        (f"{CUDA}RUN dpkg-reconfigure dash\nRUN {DOUBLE}", False),
        (f"FROM nvidia/cuda:12.4.1-runtime-rockylinux9\nRUN {DOUBLE}", False),
        (f"FROM acme/base:ubuntu22.04\nRUN {DOUBLE}", False),
    ],
)
def test_bashs_tests_fail_where_the_shell_is_known_to_be_dash(assess, dockerfile, is_dash):
    [package] = assess(dockerfile + "\n").frameworks
    assert (package.kind == "cpu") == ("dash" in package.meaning) == is_dash


@pytest.mark.parametrize(("python", "is_brought"), [("3.10", True), ("3.11", False)])
def test_a_releases_dependencies_depend_on_the_python(assess, python, is_brought):
    facts = assess(f"FROM python:{python}\nRUN pip install faster-whisper==0.5.1\n")
    assert any(each.name == "onnxruntime" for each in facts.packages) == is_brought
