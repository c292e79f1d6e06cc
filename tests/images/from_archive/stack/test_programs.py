"""Compiled programs: which of them count, and which cards and drivers they run on."""

import pytest

from labelcheck import limits
from tests.images.from_archive import wheels as w
from tests.images.from_archive.building import elf
from tests.images.from_archive.wheels import CPU, LIB, inspect

MISSING, UNFIT = "missing-cuda-libraries", "cuda-unfit-for-accelerator"
BROKEN = w.program("libcudart.so.12", sections=w.kernels())


def test_a_program_that_reaches_cuda_through_a_library(project):
    files = {
        "app/bin/solve": w.program("libsolver.so", rpath="$ORIGIN/../$LIB:$ORIGIN/../private"),
        "app/lib/x86_64-linux-gnu/libsolver.so": elf("libcudart.so.12", "libcuda.so.1"),
    }
    found = inspect(project, files)
    assert (found.rules, found.missing) == ([MISSING], {"libcudart.so.12"})
    assert inspect(project, files, w.libraries("app/private", "libcudart.so.12")).is_sound


def test_a_program_that_is_not_started_is_a_hint_beside_other_work(project):
    layers = (w.nvidia(), w.torch(), {"usr/local/bin/solve": BROKEN})
    spare = inspect(project, *layers)
    assert (spare.rules, spare.hinted) == ([], ["cuda-library-path"])
    assert inspect(project, *layers, Cmd=["solve"]).rules == ["cuda-library-path"]


@pytest.mark.parametrize(
    "files",
    [
        {"usr/local/cuda-12.8/extras/demo_suite/nbody": BROKEN},
        {"opt/nvidia/nsight-compute/2025.1/target/injector": BROKEN},
        {"opt/conda/pkgs/solver-1.0/bin/solve": BROKEN},
        {"usr/bin/nvtop": BROKEN, "usr/local/bin/all_reduce_perf": BROKEN},
        {f"{LIB}/ucx/libuct_cuda.so.0": elf("libcudart.so.12")},
        {"usr/bin/hello": w.program("libmpi.so.40"), f"{LIB}/libmpi.so.40": elf("libcuda.so.1")},
        {"usr/bin/ffmpeg": w.program(strings=["libcuda.so.1", "libnvcuvid.so.1"])},
    ],
)
def test_tools_and_plugins_are_no_evidence(project, files):
    found = inspect(project, files, Labels=CPU)
    assert found.is_sound
    assert (found.loads, found.image["verdict"]) == ({}, "cpu")


@pytest.mark.parametrize(
    ("files", "fields"),
    [
        ({"app/libkernels.so": elf("libcudart.so.12")}, {}),
        ({"usr/bin/ffmpeg": w.program(strings=["libcuda.so.1"])}, {"Cmd": ["ffmpeg"]}),
        (w.wheel("pyopencl", "2025.1", {}), {}),
        ({}, {"Cmd": ["sh", "-c", "pip install torch && python x.py"]}),
    ],
)
def test_what_may_use_a_gpu_leaves_the_verdict_open(project, files, fields):
    found = inspect(project, files, **fields)
    assert (found.rules, found.image["verdict"]) == ([], "unknown")
    assert found.image["not_judged"]


def test_llama_cpp_opens_the_backend_that_lies_beside_it(project):
    names = ("llama-bench", "llama-server", "llama-cli")
    core = {f"app/{name}": w.program("libllama.so", runpath="$ORIGIN") for name in names}
    core |= w.libraries("app", "libllama.so")
    assert inspect(project, core).rules == ["cpu-image-on-gpu-queue", "cpu-framework-in-gpu-image"]
    backend = {"app/libggml-cuda.so": elf("libcudart.so.12", "libgomp.so.1", sections=w.kernels())}
    found = inspect(project, core, backend, w.libraries(LIB, "libcudart.so.12"))
    assert (found.loads, found.missing) == ({"llama.cpp": False}, {"libgomp.so.1"})
    assert found.image["frameworks"][0]["package"] == "llama-server"


@pytest.mark.parametrize(
    ("codes", "options", "rules"),
    [
        ("sm_80", "--gpu L4", []),
        ("sm_80", "--gpu T4 --gpu A10,H100", [UNFIT, UNFIT]),
        ("sm_86", "--gpu A100", [UNFIT]),
        ("compute_80", "--gpu B200", []),
        ("sm_90a compute_90a", "--gpu H100", []),
        ("sm_90a compute_90a", "--gpu B200", [UNFIT]),
        ("compute_100f", "--gpu B300", []),
        ("sm_100f compute_100f", "--gpu RTX5090", [UNFIT]),
        ("sm_80 compute_80", "--gpu A100 --driver 535", []),
        ("sm_80 compute_80", "--gpu H100 --driver 535", ["driver-too-old"]),
        ("sm_80 compute_80", "--gpu H100 --driver 550.54", []),
        ("sm_80 compute_80", "--driver 470.82", ["driver-too-old"]),
    ],
)
def test_cards_and_drivers(project, codes, options, rules):
    files = {"usr/bin/solve": w.program(sections=w.kernels(*codes.split(), ptx=(8, 4)))}
    assert inspect(project, files, options=options.split()).rules == rules


def test_a_library_counts_once_the_code_opens_it(project):
    code = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libk.so'))\n"
    files = {"app/libk.so": elf("libcudart.so.12", sections=w.kernels()), "app/main.py": code}
    found = inspect(project, files, Cmd=["python", "/app/main.py"])
    assert (found.rules, found.loads) == ([MISSING], {"libk.so": False})
    runtime = w.libraries(LIB, "libcudart.so.12")
    assert inspect(project, files, runtime, Cmd=["python", "/app/main.py"]).is_sound


def test_a_search_without_end_is_refused(project, monkeypatch):
    monkeypatch.setattr(limits, "LOADER_STEPS", 1_000)
    needs, path = (f"lib{n}.so" for n in range(50)), ":".join(f"/{n}" for n in range(50))
    w.save(project, {"usr/bin/solve": w.program("libcudart.so.12", *needs, rpath=path)})
    done = project.run("inspect", "image.tar")
    assert done.status == 2
    assert "past the limit of 1,000 steps for finding an image's libraries" in done.err


def test_too_many_binaries_are_refused(project, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_BINARIES", 3)
    done = project.run("inspect", w.save(project))
    assert (done.status, "limit of 3 libraries and programs" in done.err) == (2, True)
