"""What the entry point and the code do about libraries."""

import pytest

from tests.images.from_archive import wheels as w
from tests.images.from_archive.building import Link, elf
from tests.images.from_archive.wheels import ON_PATH, SITE, inspect

PATH = "cuda-library-path"
N = f"/{SITE}/nvidia"
BASE = w.nvidia() | w.onnxruntime()
LOADS, FAULT, HINT = (True, [], []), (False, [PATH], []), (None, [], [PATH])


def outcome(found):
    return found.loads["ONNX Runtime"], found.rules, found.hinted


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("true", FAULT),
        (f"export LD_LIBRARY_PATH={w.folders()}", LOADS),
        (f"LD_LIBRARY_PATH={w.folders()}", FAULT),
        (f"export LD_LIBRARY_PATH=$(echo {N}/*/lib | tr ' ' :)", LOADS),
        (f"export LD_LIBRARY_PATH=$(ls -d {N}/*/lib | tr '\\n' :)", LOADS),
        (f"for d in {N}/*/lib; do export LD_LIBRARY_PATH=$d:$LD_LIBRARY_PATH; done", LOADS),
        (f"[ -d /absent ] && export LD_LIBRARY_PATH={w.folders()}", FAULT),
        (f"if [ -e /dev/nvidia0 ]; then export LD_LIBRARY_PATH={w.folders()}; fi", LOADS),
        (f"ls -d {N}/*/lib > /etc/ld.so.conf.d/n.conf; ldconfig", LOADS),
        (f"ldconfig {w.folders().replace(':', ' ')}", LOADS),
        ("export LD_LIBRARY_PATH=$(python -c 'print(folders())')", HINT),
        (". /mounted/settings.sh", HINT),
        (f"ln -s {N}/*/lib/* /usr/lib/", HINT),
        ("pip install -r requirements.txt", HINT),
        ("exec supervisord", HINT),
    ],
)
@pytest.mark.parametrize("command", [["python", "/main.py"], []])
def test_the_entry_point(project, script, command, expected):
    files = {"usr/local/bin/start": f'#!/bin/sh\n{script}\nexec "$@"\n', "main.py": ""}
    assert outcome(inspect(project, BASE, files, Entrypoint=["start"], Cmd=command)) == expected


def test_a_script_that_sets_the_path_anew_is_named(project):
    files = {"start.sh": "cd /\nexport LD_LIBRARY_PATH=/opt/lib\npython main.py\n"}
    (finding,) = inspect(project, BASE, files, Env=ON_PATH, Cmd=["sh", "/start.sh"]).findings
    assert finding["cure"].endswith("first in LD_LIBRARY_PATH where /start.sh:2 sets it")


def test_a_start_up_file_counts_only_for_a_shell_that_reads_it(project):
    files = {"root/.bashrc": f"export LD_LIBRARY_PATH={w.folders()}\n"}
    assert outcome(inspect(project, BASE, files, Cmd=["bash", "-c", "python x.py"])) == FAULT
    assert outcome(inspect(project, BASE, files, Cmd=["bash", "-lc", "python x.py"])) == HINT


def test_nvidias_entry_point_leaves_no_doubt(project):
    start = "opt/nvidia/nvidia_entrypoint.sh"
    files = {start: '#!/bin/bash\nfor f in "${PARTS[@]}"; do . "$f"; done\nexec "$@"\n'}
    fields = {"Entrypoint": [f"/{start}"], "Cmd": ["python", "x.py"]}
    assert outcome(inspect(project, BASE, files, **fields)) == FAULT
    part = {"opt/nvidia/entrypoint.d/90-path.sh": f"export LD_LIBRARY_PATH={w.folders()}\n"}
    assert outcome(inspect(project, BASE, files, part, **fields)) == LOADS


BY_PATH = "".join(
    f"ctypes.CDLL('{N}/{each}')\n"
    for each in ("cublas/lib/libcublas.so.12", "cuda_runtime/lib/libcudart.so.12")
)
SETS_PATH = f"import os, sys\nos.environ['LD_LIBRARY_PATH'] = '{w.folders()}'\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import numpy", FAULT),
        ("ort.preload_dlls()", LOADS),
        ("import helper\nhelper.prepare()", LOADS),
        ("import helper", HINT),
        (f"import ctypes\n{BY_PATH}", FAULT),
        (f"import ctypes\n{BY_PATH}ctypes.CDLL('{N}/cudnn/lib/libcudnn.so.9')", LOADS),
        ("import ctypes, glob\nfor f in glob.glob('/**/*.so'):\n    ctypes.CDLL(f)", HINT),
        (SETS_PATH, FAULT),
        (f"{SETS_PATH}os.execv(sys.executable, sys.argv)", HINT),
        ("import wrapper", HINT),
    ],
)
def test_the_code(project, code, expected):
    files = {
        "app/main.py": f"import onnxruntime as ort\n{code}\n",
        "app/helper.py": "from onnxruntime import preload_dlls\ndef prepare():\n  preload_dlls()\n",
        f"{SITE}/wrapper/setup.py": "onnxruntime.preload_dlls()\n",
    }
    assert outcome(inspect(project, BASE, files, Cmd=["python", "/app/main.py"])) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["python", "-m", "serve"], LOADS),
        (["uvicorn", "serve:app"], LOADS),
        (["python", "-c", "import serve"], LOADS),
        (["python", "other.py"], FAULT),
        (["sleep", "infinity"], HINT),
    ],
)
def test_the_ways_to_start_code(project, command, expected):
    files = {
        "app/serve.py": "import onnxruntime\nonnxruntime.preload_dlls()\n",
        "app/other.py": "import onnxruntime\n",
        "usr/local/bin/uvicorn": "#!/usr/local/bin/python\nfrom uvicorn.main import main\nmain()\n",
    }
    assert outcome(inspect(project, BASE, files, Cmd=command, WorkingDir="/app")) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import torch, onnxruntime", LOADS),
        ("import onnxruntime, numpy", FAULT),
        ("import onnxruntime, transformers", HINT),
    ],
)
def test_what_another_framework_has_loaded(project, code, expected):
    found = inspect(project, BASE, w.torch(), {"main.py": code}, Cmd=["python", "main.py"])
    assert outcome(found) == expected


def test_preloading_by_the_loader_and_by_python(project):
    path = f"LD_LIBRARY_PATH={w.folders('cudnn', 'cuda-runtime')}"
    cublas = f"{N}/cublas/lib/libcublas.so.12"
    assert outcome(inspect(project, BASE, Env=[path])) == FAULT
    assert outcome(inspect(project, BASE, Env=[path, f"LD_PRELOAD={cublas}"])) == LOADS
    assert outcome(inspect(project, BASE, {"etc/ld.so.preload": cublas}, Env=[path])) == LOADS
    hook = {f"{SITE}/cuda.pth": f"import ctypes; ctypes.CDLL('{cublas}')\n"}
    assert outcome(inspect(project, BASE, hook, Env=[path])) == LOADS


STUBS = "/usr/local/cuda/lib64/stubs"
STUB = {f"{STUBS[1:]}/libcuda.so": elf(soname="libcuda.so.1")}
LINKED_STUB = STUB | {f"{STUBS[1:]}/libcuda.so.1": Link("libcuda.so")}


@pytest.mark.parametrize(
    ("files", "first", "expected"),
    [
        (LINKED_STUB, STUBS, FAULT),
        (STUB, STUBS, LOADS),
        (LINKED_STUB, f"/{w.LIB}:{STUBS}", LOADS),
        (LINKED_STUB | {"etc/ld.so.conf.d/stubs.conf": STUBS}, "/opt", LOADS),
    ],
)
def test_a_stub_of_the_driver_is_a_fault_if_it_is_found_first(project, files, first, expected):
    found = inspect(project, BASE, files, Env=[f"LD_LIBRARY_PATH={first}:{w.folders()}"])
    assert outcome(found) == expected


def test_musl_is_not_judged(project):
    python = {"usr/local/bin/python3.12": w.program(interpreter="/lib/ld-musl-x86_64.so.1")}
    assert outcome(inspect(project, BASE, python)) == HINT
    assert outcome(inspect(project, BASE, python, Env=ON_PATH)) == (None, [], [])


def test_settings_that_include_or_call_themselves_end(project):
    files = {
        "etc/ld.so.conf.d/loop.conf": "include /etc/ld.so.conf\ninclude *.conf\n",
        "start.sh": "sh /start.sh\n",
    }
    assert outcome(inspect(project, BASE, files, Cmd=["sh", "/start.sh"])) == HINT
