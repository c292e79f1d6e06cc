"""`labelcheck inspect`: its options, its reports and its exit statuses."""

import json
import subprocess
import sys

import pytest

from tests.images.from_archive import wheels as w
from tests.images.from_archive.wheels import CPU, ON_PATH, inspect, save

WORKING = (w.nvidia(), w.torch())


def test_the_report(project, snapshot):
    steps = ["ADD base /", "RUN pip install torch", "RUN pip install onnxruntime-gpu", "ENV A=1"]
    layers = (w.nvidia() | w.torch(), w.onnxruntime() | {"main.py": "import onnxruntime"})
    save(project, *layers, steps=steps, Cmd=["python", "main.py"])
    save(project, file="plain.tar", Labels=CPU, name="acme/crop:1")
    done = project.run("inspect", "image.tar", "plain.tar", "--gpu", "V100")
    assert (done.status, done.err) == (0, "")
    assert done.out == snapshot


def test_the_json(project):
    image = inspect(project, *WORKING).image
    expected = {"name": "image.tar", "meant_for": "gpu", "cuda": "12.8", "min_driver": "525.60.13"}
    assert image.items() >= expected.items()
    assert image["architectures"] == ["sm_75", "sm_80", "sm_90"]
    assert image["cards"] == ["T4", "A100", "A10", "L4", "H100"]
    (framework,) = image["frameworks"]
    expected = {
        "name": "PyTorch",
        "version": "2.8.0",
        "build": "cuda",
        "loads": True,
        "missing": [],
    }
    assert framework.items() >= expected.items()


def test_exit_statuses(project):
    warned = save(project, w.onnxruntime(), file="warned.tar")
    wrong = save(project, *WORKING, file="wrong.tar", Labels=CPU)
    assert project.run("inspect", warned).status == 0
    assert project.run("inspect", warned, "--fail-on", "warning").status == 1
    assert project.run("inspect", warned, wrong).status == 1
    assert project.run("inspect", wrong, "--select", "cuda-wheels-in-cpu-image").status == 0
    assert project.run("inspect", warned, "absent.tar")[:2] == (2, "")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--gpu foo", "--gpu: unknown GPU `foo`; give a model's name, such as L4"),
        ("--gpu H10O", "--gpu: unknown GPU `H10O`; did you mean `H100`?"),
        ("--driver 12.4", 'that is a CUDA version; did you mean "550"'),
        ("--select missing-cuda-libs", "the nearest is `missing-cuda-libraries`"),
        ("--select missing-label", "`inspect` runs only gpu-image-on-cpu-queue, "),
        ("--output image.tar", "will not overwrite image.tar"),
        ("--root absent", "the root absent is not a folder"),
    ],
)
def test_bad_options(project, options, error):
    done = project.run("inspect", save(project), *options.split())
    assert done.status == 2
    assert error in done.err


@pytest.mark.parametrize(
    ("layers", "fields", "options", "meant_for", "rules"),
    [
        ([], {}, "--hardware cpu", "cpu", []),
        ([], {"Labels": CPU}, "--hardware gpu", "gpu", ["cpu-image-on-gpu-queue"]),
        ([], {"Labels": {}, "name": "acme/app:1-cuda"}, "", "gpu", ["cpu-image-on-gpu-queue"]),
        ([], {"Labels": {}}, "--gpu L4", "gpu", ["cpu-image-on-gpu-queue"]),
        ([w.cupy()], {}, "--hardware cpu", "cpu", ["gpu-image-on-cpu-queue"]),
        (WORKING, {}, "--hardware cpu", "cpu", ["cuda-wheels-in-cpu-image"]),
        ([w.cupy()], {"Labels": {}}, "", "gpu", ["missing-cuda-libraries"]),
    ],
)
def test_what_an_image_is_meant_for(project, layers, fields, options, meant_for, rules):
    found = inspect(project, *layers, options=options.split(), **fields)
    assert (found.image["meant_for"], found.rules) == (meant_for, rules)


@pytest.mark.parametrize(("layers", "hints"), [([], ""), ([w.torch()], "; 1 hint (see --hints)")])
def test_an_image_with_no_purpose_does_not_pass_in_silence(project, layers, hints):
    done = project.run("inspect", save(project, *layers, Labels={}))
    assert done.out.endswith(f"Inspected 1 image (1 could not be judged): no findings{hints}.\n")
    assert "image.tar: not judged: its intended hardware is unknown" in done.err


def test_the_configuration_applies(project):
    settings = """
        label = "queue"
        label_values = { gpu = "fast", cpu = "slow" }
        [rules]
        driver-too-old = "error"
        missing-label = "off"
        missing-cuda-libraries = "off"
        [hosts]
        driver = "470.82"
        gpu = ["V100"]
        [[builds]]
        dockerfile = "Dockerfile"
        image = "acme/own"
        hardware = "gpu"
        gpu = "H100"
    """
    project.write({"labelcheck.toml": settings})
    found = inspect(project, w.torch(), Labels={"queue": "fast"})
    severities = {each["rule"]: each["severity"] for each in found.findings}
    assert severities == {"cuda-unfit-for-accelerator": "warning", "driver-too-old": "error"}
    options = ["--gpu", "L4", "--driver", "550"]
    assert inspect(project, *WORKING, Labels={"queue": "fast"}, options=options).is_sound
    assert inspect(project, *WORKING, Labels={}, name="acme/own").rules == ["driver-too-old"]
    project.write({"labelcheck.toml": '[rules]\ndriver-to-old = "off"\n'})
    assert "labelcheck.toml:2" in project.run("inspect", "image.tar").err


@pytest.mark.parametrize("format", ["text", "json", "github", "sarif", "gitlab"])
def test_each_format_masks_secrets_and_can_be_written_again(project, format):
    token = "hunter2" * 3
    steps = ["ADD base /", f"RUN |1 HF_TOKEN={token} /bin/sh -c login {token}"]
    layer = w.onnxruntime() | w.libraries("opt/s3cr3tvalue99", "libcublas.so.12")
    save(project, layer, steps=steps, Env=["API_KEY=s3cr3tvalue99"])
    for _ in range(2):
        assert (
            project.run("inspect", "image.tar", "--format", format, "--output", "out").status == 0
        )
    text = project.read("out")
    assert "missing-cuda-libraries" in text
    assert "hunter2" not in text
    assert "s3cr3tvalue99" not in text
    if format == "sarif":
        assert len(json.loads(text)["runs"][0]["results"]) == 2


def test_names_in_an_image_cannot_steer_the_terminal(project):
    save(project, {"usr/bin/\x1b[2Jsolve": w.program("libcudart.so.12", "lib\x1b[1m.so")})
    done = project.run("inspect", "image.tar")
    assert "\\x1b[2Jsolve" in done.out
    assert "\x1b" not in done.out + done.err


def test_progress_is_shown_on_a_terminal(project, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "Reading image.tar" in project.run("inspect", save(project)).err


def test_no_reader_of_a_project_is_loaded(project):
    save(project, w.nvidia(), w.onnxruntime(), Env=ON_PATH, Cmd=["python"])
    code = "import sys; from labelcheck.cli.app import main; main(); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, "inspect", "image.tar"], text=True
    )
    assert "no findings" in loaded
    for module in ("labelcheck.project", "formats.dockerfile", "analysis.python", "rich"):
        assert module not in loaded
