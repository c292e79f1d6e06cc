"""Which build each framework is, what it needs, and which Python it belongs to."""

import os

import pytest

from tests.images.from_archive import wheels as w
from tests.images.from_archive.building import Link, bundle, elf, write_folder
from tests.images.from_archive.wheels import CPU, LIB, ON_PATH, SITE, Inspected, inspect

MISSING, MISMATCH, PATH = "missing-cuda-libraries", "cuda-version-mismatch", "cuda-library-path"
VENV = "opt/venv/lib/python3.12/site-packages"
EMPTY_VENV = {"opt/venv/pyvenv.cfg": "", "opt/venv/bin/python": Link("/usr/local/bin/python3.12")}
ROCM_TORCH = w.torch("libamdhip64.so.6", sections={".hip_fatbin": bundle("gfx90a", "gfx942")})
ROCM = w.libraries("usr/local/lib", "libamdhip64.so.6")
FINDING_WHEELS = {
    "PyTorch": w.torch(),
    "TensorFlow": w.tensorflow(),
    "JAX": w.jax(),
    "CuPy": w.cupy(finds_wheels=True),
}
NEEDING_PATH = {
    "ONNX Runtime": w.onnxruntime(),
    "TensorFlow": w.tensorflow(runpath=False),
    "CuPy": w.cupy(),
}
ALL = [*FINDING_WHEELS.items(), *NEEDING_PATH.items()]
NAMES = [name for name, _ in ALL]


@pytest.mark.parametrize("name", FINDING_WHEELS)
def test_some_frameworks_find_nvidias_wheels_by_themselves(project, name):
    found = inspect(project, w.nvidia(), FINDING_WHEELS[name])
    assert found.is_sound
    assert (found.loads, found.image["verdict"]) == ({name: True}, "gpu")


@pytest.mark.parametrize("name", NEEDING_PATH)
def test_the_others_need_them_on_the_path(project, name):
    found = inspect(project, w.nvidia(), NEEDING_PATH[name])
    assert (found.rules, found.loads) == ([PATH], {name: False})
    assert inspect(project, w.nvidia(), NEEDING_PATH[name], Env=ON_PATH).is_sound


@pytest.mark.parametrize(("name", "files"), ALL, ids=NAMES)
def test_a_library_that_is_absent_or_of_another_version(project, name, files):
    bare = inspect(project, files)
    assert (bare.rules, bare.loads) == ([MISSING], {name: False})
    assert "libcublas.so.12" in bare.missing
    older = inspect(project, w.nvidia(cuda=11), files, Env=ON_PATH)
    assert (older.rules, older.loads) == ([MISMATCH], {name: False})


def test_what_only_some_functions_open_is_no_fault(project):
    assert inspect(project, w.nvidia("cublas", "cuda-nvrtc"), w.cupy(), Env=ON_PATH).is_sound


def test_a_finding_names_the_file_and_the_instruction_that_removed_it(project):
    steps = ["ADD base", "RUN pip install it", "/bin/sh -c rm -r $N/cublas # buildkit"]
    removal = {f"{SITE}/nvidia/.wh.cublas": ""}
    found = inspect(project, w.nvidia() | w.torch(), removal, steps=steps)
    (finding,) = found.findings
    notes = {each["message"]: each["line"] for each in finding["related"]}
    library = f"/{SITE}/nvidia/cublas/lib/libcublas.so.12"
    assert notes[f"{library} was removed by `RUN rm -r $N/cublas`"] == 3
    built = f"torch 2.8.0 is built for CUDA 12.8: /{SITE}/torch/lib/libtorch.so"
    assert notes[f"{built}; it came with `RUN pip install it`"] == 2
    assert finding["cure"] == "do not remove libcublas.so.12"


def test_another_packages_stray_copy_is_not_offered_where_more_is_missing(project):
    triton = w.libraries(f"{SITE}/triton/lib", "libcudart.so.12")
    assert inspect(project, w.torch(), triton).rules == [MISSING]
    assert inspect(project, w.torch(), triton, w.nvidia("cublas", "cudnn")).rules == [PATH]


def test_a_bundled_cudnn_needs_its_parts(project):
    newer = inspect(project, w.nvidia(), w.ctranslate2(), Env=ON_PATH)
    assert (newer.rules, newer.missing) == ([MISMATCH], {"libcudnn_ops_infer.so.8"})
    assert inspect(project, w.nvidia(cudnn_major=8), w.ctranslate2(), Env=ON_PATH).is_sound


def test_a_translator_needs_no_cudnn(project):
    code = {"main.py": "import ctranslate2\nctranslate2.Translator('m', device='cuda')\n"}
    layers = (w.nvidia("cublas"), w.ctranslate2(), code)
    assert inspect(project, *layers, Env=ON_PATH, Cmd=["python", "/main.py"]).is_sound


def test_paddle_opens_the_names_without_a_version(project):
    folder = "usr/local/cuda/lib64"
    runtime = w.libraries(folder, "libcublas.so.12") | w.cudnn(9, folder)
    found = inspect(project, runtime, w.paddle())
    assert (found.rules, found.missing) == ([PATH], {"libcublas.so", "libcudnn.so"})
    links = {
        f"{folder}/libcublas.so": Link("libcublas.so.12"),
        f"{folder}/libcudnn.so": Link("libcudnn.so.9"),
    }
    assert inspect(project, runtime, w.paddle(), links).is_sound


@pytest.mark.parametrize("in_one_layer", [False, True])
def test_the_hashes_tell_whose_files_survived(project, in_one_layer):
    def after(first, second):
        layers = [first | second] if in_one_layer else [first, second]
        return inspect(project, w.nvidia(), *layers, Env=ON_PATH)

    assert after(w.onnxruntime(False), w.onnxruntime()).is_sound
    masked = after(w.onnxruntime(), w.onnxruntime(False))
    assert masked.rules == ["cpu-image-on-gpu-queue", "cpu-framework-in-gpu-image"]
    assert "pip uninstall -y onnxruntime && pip install --force" in masked.findings[1]["cure"]


def test_uninstalling_the_rival_takes_the_shared_files(project):
    module = "onnxruntime_pybind11_state.cpython-312-x86_64-linux-gnu.so"
    removal = {f"{SITE}/onnxruntime/capi/.wh.{module}": ""}
    found = inspect(project, w.nvidia(), w.onnxruntime(), removal, Env=ON_PATH)
    assert (found.rules, found.missing) == ([MISSING], {f"onnxruntime/capi/{module}"})


@pytest.mark.parametrize("files", [w.torch("libc.so.6"), w.jax(False), w.onnxruntime(False)])
def test_a_cpu_build(project, files):
    told = inspect(project, files, Labels={}, options=["--hardware", "gpu"])
    assert (told.rules, told.image["verdict"]) == (["cpu-framework-in-gpu-image"], "cpu")
    assert inspect(project, files, Labels=CPU).is_sound


def test_a_cpu_build_beside_a_working_framework_is_a_hint(project):
    found = inspect(project, w.nvidia(), w.torch(), w.onnxruntime(False))
    assert (found.rules, found.hinted) == ([], ["cpu-framework-in-gpu-image"])


@pytest.mark.parametrize("files", [w.tensorflow(), w.ctranslate2()])
def test_a_wheel_that_serves_cpus_too_is_no_fault_without_its_libraries(project, files):
    found = inspect(project, files, Labels=CPU)
    assert (found.rules, found.hinted) == ([], [])


def test_nvidias_wheels_in_an_image_for_cpus(project):
    found = inspect(project, w.nvidia(), w.torch("libc.so.6"), Labels=CPU)
    assert found.rules == ["cuda-wheels-in-cpu-image"]


def test_rocm(project):
    assert inspect(project, ROCM, ROCM_TORCH, options=["--gpu", "MI300X"]).is_sound
    assert inspect(project, ROCM_TORCH).missing == {"libamdhip64.so.6"}
    unfit = inspect(project, ROCM, ROCM_TORCH, options=["--gpu", "RX 7900"])
    assert unfit.rules == ["cuda-unfit-for-accelerator"]
    assert unfit.image["cards"] == ["MI250", "MI300X"]
    assert inspect(project, ROCM, ROCM_TORCH, options=["--gpu", "L4"]).rules == [
        "wrong-vendor-build"
    ]
    assert inspect(project, ROCM, w.nvidia(), w.torch()).rules == ["wrong-vendor-build"]


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({}, [PATH]),
        ({"Env": ["PATH=/opt/venv/bin:/usr/local/bin"]}, []),
        ({"Cmd": ["/opt/venv/bin/python", "-m", "serve"]}, []),
        ({"Cmd": ["/opt/venv/bin/serve"]}, []),
        ({"Cmd": ["sh", "-c", ". /opt/venv/bin/activate && python -m serve"]}, []),
        ({"Cmd": ["uv", "run", "serve.py"], "Env": ["UV_PROJECT_ENVIRONMENT=/opt/venv"]}, []),
        ({"Env": ["PATH=/opt/venv/bin"], "Cmd": ["/usr/local/bin/python", "x.py"]}, [PATH]),
    ],
)
def test_only_the_environment_in_use_is_judged(project, fields, rules):
    scripts = {
        "opt/venv/bin/serve": "#!/opt/venv/bin/python\nimport torch\n",
        "opt/venv/bin/python3": Link("python"),
        "opt/venv/bin/activate": 'export PATH="/opt/venv/bin:$PATH"\n',
    }
    venv = EMPTY_VENV | scripts | w.nvidia(site=VENV) | w.torch(site=VENV)
    assert inspect(project, w.onnxruntime(), venv, **fields).rules == rules


def test_another_environment_stands_in_if_the_one_in_use_has_no_framework(project):
    one = EMPTY_VENV | w.onnxruntime(site=VENV)
    assert inspect(project, one).rules == [MISSING]
    two = inspect(project, one, w.cupy(site="opt/other/lib/python3.12/site-packages"))
    assert (two.rules, two.hinted) == ([], [MISSING])


CONDA = "opt/conda/envs/work"
CONDA_IMAGE = {
    "opt/conda/conda-meta/history": "",
    f"{CONDA}/conda-meta/onnxruntime-1.22.0-py312_cuda.json": "{}",
    f"{CONDA}/bin/python3.12": w.program(rpath="$ORIGIN/../lib"),
    f"{CONDA}/bin/python": Link("python3.12"),
    **w.libraries(f"{CONDA}/lib", "libcublas.so.12", "libcudart.so.12"),
    **w.cudnn(9, f"{CONDA}/extra"),
    **w.onnxruntime(site=f"{CONDA}/lib/python3.12/site-packages"),
    f"{CONDA}/etc/conda/activate.d/cudnn.sh": "export LD_LIBRARY_PATH=$CONDA_PREFIX/extra\n",
    **w.onnxruntime(site="opt/conda/pkgs/onnxruntime/lib/python3.12/site-packages"),
}


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("conda run -n work python x.py", []),
        ('eval "$(conda shell.bash hook)"; conda activate work; python x.py', []),
        ("source activate work && python x.py", []),
        (f"/{CONDA}/bin/python x.py", [PATH]),
    ],
)
def test_conda_activation_and_the_run_path_of_its_python(project, command, rules):
    found = inspect(project, CONDA_IMAGE, Cmd=["bash", "-c", command])
    assert (found.rules, found.hinted) == (rules, [])
    assert found.missing == ({"libcudnn.so.9"} if rules else set())


def test_what_a_virtual_environment_lacks_the_system_may_supply(project):
    site = "lib/python3.12/site-packages"
    write_folder(project.root / "venv", {"pyvenv.cfg": ""} | w.torch(site=site))
    found = Inspected(project.json("inspect", "venv", "--hardware", "gpu"))
    assert (found.rules, found.hinted, found.loads) == ([], [MISSING], {"PyTorch": None})
    write_folder(project.root / "venv", w.nvidia(site=site))
    assert Inspected(project.json("inspect", "venv", "--hardware", "gpu")).is_sound


def test_an_extension_counts_once_the_code_imports_it(project):
    module = elf("libtorch.so", "libcudart.so.11.0", sections=w.kernels("sm_80"))
    files = w.wheel("fast-ops", "1.0", {"fast_ops/_C.cpython-312-x86_64-linux-gnu.so": module})

    def with_code(text):
        layers = (w.nvidia(), w.torch(), files, {"main.py": text})
        return inspect(project, *layers, Cmd=["python", "/main.py"])

    assert with_code("import torch, fast_ops\n").rules == [MISMATCH]
    guarded = with_code("try:\n    import fast_ops\nexcept ImportError:\n    pass\n")
    assert (guarded.rules, guarded.hinted) == ([], [MISMATCH])


def test_a_malformed_library_is_not_judged(project):
    broken = {f"{SITE}/nvidia/cublas/lib/libcublas.so.12": elf(soname="libcublas.so.12")[:90]}
    found = inspect(project, w.nvidia(), w.torch(), broken)
    assert (found.rules, found.loads) == ([], {"PyTorch": None})
    assert found.image["not_judged"]


def test_a_library_for_another_machine_is_passed_over(project):
    other = w.libraries(LIB, "libcublas.so.12", machine="arm64")
    found = inspect(project, w.nvidia("cuda-runtime", "cudnn"), w.torch(), other)
    assert (found.rules, found.missing) == ([MISSING], {"libcublas.so.12"})


def test_a_package_that_is_only_for_gpus_counts_where_there_is_no_framework(project):
    files = w.wheel("faiss-gpu-cu12", "1.14", {"faiss/_swigfaiss.so": elf("libcublas.so.12")})
    assert inspect(project, files).rules == [MISSING]
    assert inspect(project, files, w.nvidia(), Env=ON_PATH).is_sound


@pytest.mark.parametrize(
    ("user", "rules"),
    [
        ("", []),
        ("app", ["cpu-framework-in-gpu-image"]),
        ("1000:1000", ["cpu-framework-in-gpu-image"]),
    ],
)
def test_only_the_users_own_packages_hide_the_systems(project, user, rules):
    accounts = {"etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"}
    own = w.onnxruntime(is_gpu=False, site="home/app/.local/lib/python3.12/site-packages")
    layers = (w.nvidia(), w.onnxruntime(), own, accounts)
    found = inspect(project, *layers, User=user, Env=ON_PATH)
    assert [each for each in found.rules if each != "cpu-image-on-gpu-queue"] == rules


def test_what_a_pth_file_adds_comes_before_the_next_site(project):
    added = {"root/.local/lib/python3.12/site-packages/more.pth": "/opt/more\n"}
    layers = (w.nvidia(), w.onnxruntime(is_gpu=False), w.onnxruntime(site="opt/more"), added)
    assert inspect(project, *layers, Env=ON_PATH).is_sound


@pytest.mark.parametrize(
    ("layer", "closed", "rules", "hinted"),
    [
        (w.onnxruntime(), "opt/closed", [], ["missing-cuda-libraries"]),
        ({}, "opt/closed", [], []),
        ({}, "etc/closed", ["cpu-image-on-gpu-queue"], []),
    ],
)
def test_a_folder_that_may_not_be_read_is_not_taken_to_be_empty(
    project, monkeypatch, layer, closed, rules, hinted
):
    def scandir(path, real=os.scandir):
        if os.fsdecode(path).endswith("/closed"):
            raise PermissionError
        return real(path)

    root = write_folder(project.root / "root", w.SYSTEM | layer | {closed: None})
    monkeypatch.setattr(os, "scandir", scandir)
    found = w.Inspected(project.json("inspect", root, "--hardware", "gpu"))
    assert (found.rules, found.hinted) == (rules, hinted)
    assert bool(found.image["not_judged"]) == (not rules)
