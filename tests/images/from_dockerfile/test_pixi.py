"""Which packages pixi installs, from its manifest or its lock."""

import pytest

HEAD = "FROM ghcr.io/prefix-dev/pixi:noble\nWORKDIR /app\nCOPY . .\nRUN "
WORKSPACE = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
PLAIN = WORKSPACE + '[dependencies]\nnumpy = "*"\n'
CUPY = 'cupy-cuda12x = "*"\n'
FEATURE = f"{PLAIN}[feature.fast.pypi-dependencies]\n{CUPY}[environments]\n"
BARE = "[environments]\nbare = { features = [], no-default-feature = true }\n"
LOCK = """\
version: 6
environments:
  default:
    channels:
    - url: https://example.com/conda-forge/
    packages:
      linux-64:
      - conda: https://example.com/conda-forge/linux-64/pytorch-2.5.1-cpu_mkl_py312h1_100.conda
      win-64:
      - conda: https://example.com/conda-forge/win-64/pytorch-2.5.1-cuda126_mkl_py312h1_300.conda
  train:
    packages:
      linux-64:
      - conda: https://example.com/conda-forge/linux-64/pytorch-2.5.1-cuda126_mkl_py312h1_300.conda
  arrays:
    packages:
      linux-64:
      - pypi: https://example.com/cupy_cuda12x-13.3.0-cp312-cp312-manylinux2014_x86_64.whl
packages:
- conda: https://example.com/conda-forge/linux-64/pytorch-2.5.1-cuda126_mkl_py312h1_300.conda
"""


@pytest.mark.parametrize(
    ("command", "manifest", "verdict"),
    [
        ("pixi install", PLAIN, "cpu"),
        ("pixi install", f"{PLAIN}[pypi-dependencies]\n{CUPY}", "gpu"),
        ("pixi run true", f"{PLAIN}[pypi-dependencies]\n{CUPY}", "gpu"),
        ("pixi --version", f"{PLAIN}[pypi-dependencies]\n{CUPY}", "cpu"),
        ("pixi install", f"{PLAIN}[target.linux-64.pypi-dependencies]\n{CUPY}", "gpu"),
        ("pixi install", f"{PLAIN}[target.win-64.pypi-dependencies]\n{CUPY}", "cpu"),
        ("pixi install", PLAIN + 'pytorch = { version = "*", build = "cpu*" }\n', "cpu"),
        ("pixi install", PLAIN + 'pytorch = "*"\n[system-requirements]\ncuda = "12"\n', "gpu"),
        ("pixi install", FEATURE + 'big = ["fast"]\n', "cpu"),
        ("pixi install", FEATURE + 'default = ["fast"]\n', "gpu"),
        ("pixi install --all", FEATURE + 'big = ["fast"]\n', "gpu"),
        ("pixi install -e big -e default", FEATURE + 'big = ["fast"]\n', "gpu"),
        ("pixi run check -e big", FEATURE + 'big = ["fast"]\n', "cpu"),
        ("pixi add --pypi cupy-cuda12x", PLAIN, "unknown"),
        ("pixi install -e bare", f"{PLAIN}[pypi-dependencies]\n{CUPY}{BARE}", "cpu"),
        ("pixi install -e big", FEATURE + 'big = ["fast"]\n', "gpu"),
        ("pixi install --environment big", FEATURE + 'big = { features = ["fast"] }\n', "gpu"),
    ],
)
def test_a_manifest(assess, command, manifest, verdict):
    assert assess(HEAD + command, {"pixi.toml": manifest}).verdict == verdict


def test_a_manifest_in_a_pyproject_elsewhere(assess):
    text = f"{WORKSPACE}[pypi-dependencies]\n{CUPY}".replace("[w", "[tool.pixi.w")
    files = {"svc/pyproject.toml": text.replace("[p", "[tool.pixi.p")}
    assert assess(HEAD + "pixi install --manifest-path svc/pyproject.toml", files).verdict == "gpu"


@pytest.mark.parametrize("line_end", ["\n", "  \n", "\r\n"])
@pytest.mark.parametrize(
    ("flags", "verdict"), [("", "cpu"), ("-e train", "gpu"), ("-e arrays", "gpu")]
)
def test_a_lock_however_its_lines_end(assess, line_end, flags, verdict):
    files = {"pixi.toml": PLAIN, "pixi.lock": LOCK.replace("\n", line_end).encode()}
    assert assess(f"{HEAD}pixi install --frozen {flags}", files).verdict == verdict
