"""The lines that a finding about a built image offers are added to it, and must make it load."""

import posixpath
import re
import shlex

import pytest

from tests.images.from_archive import wheels as w
from tests.images.from_archive.building import Link, elf

CUDA = "usr/local/cuda/lib64"
CASES = {
    "nothing": [w.onnxruntime()],
    "off the path": [w.nvidia(), w.onnxruntime()],
    "some absent, some off the path": [w.nvidia("cublas"), w.onnxruntime()],
    "another CUDA": [w.nvidia(cuda=11), w.onnxruntime()],
    "another cuDNN": [w.nvidia(), w.ctranslate2()],
    "two frameworks": [w.cupy(), w.tensorflow(), w.jax()],
    "a library that needs another": [
        w.nvidia("cuda-runtime", "cudnn"),
        {"opt/a/libcublas.so.12": elf("libcublasLt.so.12", soname="libcublas.so.12")},
        w.libraries("opt/b", "libcublasLt.so.12"),
        w.onnxruntime(),
    ],
    "no links": [w.libraries(CUDA, "libcublas.so.12"), w.cudnn(9, CUDA), w.paddle()],
}


def follow(line, layers, variables):
    match shlex.split(line):
        case ["ENV", setting]:
            name, _, value = setting.partition("=")
            variables[name] = value.replace(f"${name}", variables.get(name, ""))
        case ["RUN", "ln", "-s", target, path]:
            layers.append({posixpath.relpath(path, "/"): Link(target)})
        case ["RUN", "pip", "install", *requirements]:
            for each in requirements:
                part, cuda, major = re.fullmatch(
                    r"nvidia-(.+)-cu(\d+)(?:==(\d)\.\*)?", each
                ).groups()
                layers.append(w.nvidia(part, cuda=int(cuda), cudnn_major=int(major or 9)))
        case _:
            pytest.fail(f"cannot follow {line}")


@pytest.mark.parametrize("name", CASES)
def test_the_help_makes_the_frameworks_load(project, name):
    layers, variables = list(CASES[name]), {}
    findings = w.inspect(project, *layers).findings
    assert findings
    for finding in findings:
        for line in finding["cure"].splitlines()[1:]:
            follow(line, layers, variables)
    assert w.inspect(project, *layers, Env=[f"{k}={v}" for k, v in variables.items()]).is_sound
