"""`check --images`: an archive replaces the guesses, and findings point at the Dockerfile."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from labelcheck.files.yamlfile import parse_yaml
from labelcheck.source import Source
from tests.images.from_archive import wheels as w
from tests.images.from_archive.building import Image, saved, tar
from tests.images.from_archive.wheels import CPU, GPU, ON_PATH

PATH = "workers/detect/Dockerfile"
# Nothing in it shows what the base or the script brings.
OPAQUE = """\
FROM registry.example.com/runtime:7
ARG APP=/app
COPY setup.sh $APP/
RUN --mount=type=cache,target=/root/.cache \\
    sh $APP/setup.sh
RUN ["find", "/usr", "-name", "libcublas*", "-delete"]
LABEL isGPUWorker=true
"""
HISTORIES = {
    "BuildKit": [
        "COPY setup.sh /app/ # buildkit",
        "RUN |1 APP=/app /bin/sh -c sh $APP/setup.sh # buildkit",
        "RUN |1 APP=/app find /usr -name libcublas* -delete # buildkit",
    ],
    "buildah": [
        f"/bin/sh -c #(nop) COPY file:{'0' * 64} in $APP/ ",
        "|1 APP=/app /bin/sh -c --mount=type=cache,target=/root/.cache     sh $APP/setup.sh",
        '|1 APP=/app /bin/sh -c ["find", "/usr", "-name", "libcublas*", "-delete"]',
    ],
}
REMOVAL = {f"{w.SITE}/nvidia/cublas/.wh.lib": ""}
SETUP = ["COPY setup.sh /app/", "RUN /bin/sh -c sh $APP/setup.sh"]


def archive(*layers, steps=(), name="detect:latest", Labels=GPU, **fields):
    steps = steps and ["ADD base /", *steps]
    return tar(saved(Image(w.SYSTEM, *layers, name=name, steps=steps, Labels=Labels, **fields)))


def check(project, *archives, options=()):
    files = {f"{number}.tar": each for number, each in enumerate(archives)}
    given = [f"--images={name}" for name in files]
    return project.write(files).json("check", *given, *options)


def rules(result, kind="findings"):
    return [f"{each['rule']} {each['path']}:{each['line']}" for each in result[kind]]


def spots(result):
    return [each["message"] for each in result["blind_spots"] if each["path"].endswith(".tar")]


def lines(finding):
    return {each["message"]: each["line"] for each in finding["related"]}


def line_of(finding, words):
    (line,) = {line for message, line in lines(finding).items() if words in message}
    return line


@pytest.mark.parametrize("builder", HISTORIES)
def test_a_finding_points_at_the_instructions_that_brought_and_removed_files(project, builder):
    project.write({PATH: OPAQUE})
    guessed = project.json("check")
    assert (guessed["findings"], guessed["summary"]["unjudged_workers"]) == ([], 1)
    layers = ({"app/setup.sh": ""}, w.nvidia() | w.onnxruntime(), REMOVAL)
    result = check(project, archive(*layers, steps=HISTORIES[builder], Env=ON_PATH))
    assert rules(result) == [f"missing-cuda-libraries {PATH}:7"]
    (finding,) = result["findings"]
    assert {each["path"] for each in finding["related"]} == {PATH}
    assert line_of(finding, "onnxruntime-gpu 1.22.0 is built for CUDA") == 4
    assert line_of(finding, "libcublas.so.12 was removed") == 6
    assert line_of(finding, "read from the built image detect:latest") == 1
    summary = result["summary"]
    assert (summary["unjudged_workers"], summary["judged_as_built"]) == (0, 1)
    assert "; 1 judged as built;" in project.run("check", "--images", "0.tar").out


def test_a_heredoc_is_matched(project):
    project.write({PATH: "FROM base\nRUN <<E\nset -e\nsetup\nE\nLABEL isGPUWorker=true\n"})
    steps = ["RUN /bin/sh -c set -e\nsetup\n # buildkit"]
    (finding,) = check(project, archive(w.onnxruntime(), steps=steps))["findings"]
    assert line_of(finding, "is built for CUDA") == 2


def test_what_the_base_brought_points_at_its_from(project):
    text = "FROM debian AS tools\nFROM base AS core\nFROM core\nRUN make\nLABEL isGPUWorker=true\n"
    steps = ["RUN /bin/sh -c make", "RUN /bin/sh -c make"]
    project.write({PATH: text})
    (finding,) = check(project, archive(w.onnxruntime(), {"a": ""}, steps=steps))["findings"]
    assert line_of(finding, "is built for CUDA") == 2


def test_a_squashed_layer_is_not_blamed_on_the_last_instruction(project):
    image = Image(w.SYSTEM, w.onnxruntime(), name="detect:latest", Labels=GPU)
    history = [{"created_by": "ADD base /"}, {"created_by": "RUN setup", "empty_layer": True}]
    history.append({"created_by": "RUN tidy"})
    image.config = json.dumps(json.loads(image.config) | {"history": history}).encode()
    project.write({PATH: "FROM base\nRUN setup\nRUN tidy\nLABEL isGPUWorker=true\n"})
    (finding,) = check(project, tar(saved(image)))["findings"]
    assert line_of(finding, "is built for CUDA") == 1
    assert "tidy" not in str(finding)


def test_a_sound_image_overrules_a_guess(project):
    project.write(
        {PATH: "FROM python:3.12\nRUN pip install onnxruntime-gpu\nLABEL isGPUWorker=true"}
    )
    assert project.findings() == [f"missing-cuda-libraries {PATH}:3"]
    result = check(project, archive(w.nvidia(), w.onnxruntime(), Env=ON_PATH))
    assert (result["findings"], result["hints"], result["blind_spots"]) == ([], [], [])


def test_json_leaves_the_guesses(project):
    project.write(
        {PATH: "FROM python:3.12\nRUN pip install onnxruntime-gpu\nLABEL isGPUWorker=true"}
    )
    described = json.dumps([{"RepoTags": ["detect:latest"], "Config": {"Labels": GPU}}])
    result = check(project, described)
    assert rules(result) == [f"missing-cuda-libraries {PATH}:3"]
    assert result["summary"]["judged_as_built"] == 0


def test_the_verdict_reaches_the_label_and_the_workloads(project):
    compose = "services:\n  a:\n    build: workers/detect\n    image: detect\n    gpus: all\n"
    project.write({PATH: "FROM base\nLABEL isGPUWorker=true\n", "compose.yaml": compose})
    assert project.findings() == []
    found = rules(check(project, archive(w.onnxruntime(is_gpu=False))))
    assert [each.split()[0] for each in found] == [
        "gpu-requested-for-cpu-image",
        "cpu-image-on-gpu-queue",
    ]


def test_the_hosts_are_held_against_the_binaries(project):
    hosts = '[hosts]\ndriver = "470.82"\ngpu = ["V100"]\n'
    project.write({PATH: "FROM base\nLABEL isGPUWorker=true\n", "labelcheck.toml": hosts})
    assert rules(check(project, archive(w.nvidia(), w.torch()))) == [
        f"cuda-unfit-for-accelerator {PATH}:2",
        f"driver-too-old {PATH}:2",
    ]


def test_an_inline_ignore_applies(project):
    text = "FROM base\n# labelcheck: ignore[missing-cuda-libraries]\nLABEL isGPUWorker=true\n"
    result = check(project.write({PATH: text}), archive(w.onnxruntime()))
    assert (result["findings"], result["summary"]["silenced"]) == ([], 1)


def test_an_image_with_an_old_label_is_only_stale(project):
    project.write({PATH: "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nLABEL isGPUWorker=true\n"})
    result = check(project, archive(Labels=CPU))
    assert (rules(result), spots(result)) == ([f"stale-image {PATH}:2"], [])


def test_the_image_settles_a_label_that_an_argument_gives(project):
    project.write({PATH: "FROM base\nARG GPU\nLABEL isGPUWorker=${GPU:?}\n"})
    result = check(project, archive(w.cupy(), Labels=CPU))
    assert rules(result) == [f"gpu-image-on-cpu-queue {PATH}:3"]


@pytest.mark.parametrize(
    ("layer", "findings", "hints"),
    [
        (w.cupy(), ["missing-cuda-libraries Dockerfile:1"], []),
        (w.torch(), [], ["missing-cuda-libraries Dockerfile:1"]),
    ],
)
def test_an_image_that_is_no_worker_takes_a_purpose_from_its_binaries(
    project, layer, findings, hints
):
    project.write({"Dockerfile": "FROM base\n", "build.sh": "docker build -t acme/app:$SHA ."})
    result = check(project, archive(layer, name="acme/app:3f2a", Labels={}))
    assert (rules(result), rules(result, "hints")) == (findings, hints)


def test_an_image_under_another_name_is_known_by_its_history(project):
    other = "FROM base\nCOPY setup.sh /app/\nLABEL isGPUWorker=true\n"
    project.write({PATH: OPAQUE, "workers/other/Dockerfile": other})
    layers = ({"app/setup.sh": ""}, w.onnxruntime(), {"a": ""})
    result = check(project, archive(*layers, steps=HISTORIES["BuildKit"], name="ci/job:17"))
    assert rules(result) == [f"missing-cuda-libraries {PATH}:7"]
    assert result["summary"]["workers_without_image"] == 1


@pytest.mark.parametrize("steps", [SETUP[:1], [*SETUP, "RUN /bin/sh -c more"]])
def test_an_image_of_no_build_is_a_blind_spot(project, steps):
    project.write({"Dockerfile": "FROM base\nCOPY setup.sh /app/\nRUN sh $APP/setup.sh\n"})
    result = check(project, archive(*[w.cupy()] * len(steps), steps=steps, name="other:1"))
    assert result["findings"] == []
    assert "other:1 is not judged: it matches no build" in spots(result)[0]


def test_the_arguments_in_a_history_choose_among_builds(project):
    text = "FROM python:3.12\nARG PACKAGE\nRUN pip install $PACKAGE\n"
    builds = [f"docker build -t app --build-arg PACKAGE={e} ." for e in ("cupy-cuda12x", "numpy")]
    project.write({"Dockerfile": text, "build.sh": "\n".join(builds)})
    step = "RUN |1 PACKAGE=cupy-cuda12x /bin/sh -c pip install $PACKAGE"
    result = check(project, archive(w.cupy(True), w.nvidia(), steps=[step, "RUN x"], name="app"))
    assert (result["findings"], spots(result)) == ([], [])
    assert "matches several builds" in spots(check(project, archive(w.cupy(), name="app")))[0]


def test_a_second_image_of_a_build_is_a_blind_spot(project):
    project.write({"Dockerfile": "FROM base\n", "build.sh": "docker build -t app:$SHA ."})
    result = check(project, archive(name="app:1"), archive(w.cupy(), name="app:2"))
    assert spots(result) == [
        "the built image app:2 is not judged: another image was given for the same build"
    ]


def test_the_action_takes_archives_and_names(project, tmp_path):
    text = (Path(__file__).parents[3] / "action.yml").read_text()
    step = parse_yaml(Source("action.yml", text)).plain()["runs"]["steps"][-1]
    worker = "FROM base\nLABEL isGPUWorker=true\n"
    project.write({PATH: worker, "workers/crop/Dockerfile": worker})
    project.write({"a b.tar": archive(w.onnxruntime()), "crop.tar": archive(name="crop:latest")})
    folder = tmp_path / "labelcheck/bin"
    folder.mkdir(parents=True)
    for name, script in {
        "labelcheck": f'exec "{sys.executable}" -m labelcheck "$@"',
        "docker": '[ "$*" = "save -- crop:latest" ] && cat crop.tar',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    def run(**inputs):
        variables = os.environ | dict.fromkeys(step["env"], "") | inputs
        variables |= {"FORMAT": "github", "RUNNER_TEMP": str(tmp_path)}
        variables["PATH"] = f"{folder}{os.pathsep}{variables['PATH']}"
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    done = run(IMAGES="a b.tar\n\ncrop:latest\n", FAIL_ON="warning")
    assert done.returncode == 1
    assert "missing-cuda-libraries" in done.stdout and "cpu-image-on-gpu-queue" in done.stdout
    assert run(IMAGES="absent:1").returncode == 2
    assert "cannot be combined" in run(IMAGES="a b.tar", BASE="main").stderr


@pytest.mark.parametrize(("name", "is_joined"), [("acme/app:3f2a", True), ("other/app:1", False)])
def test_a_workload_that_names_the_archive_is_judged_by_it(project, name, is_joined):
    project.write(
        {
            "Dockerfile": "FROM base\nCOPY setup.sh /app/\nRUN sh $APP/setup.sh\n",
            "compose.yaml": "services:\n  app:\n    image: acme/app:1.4\n    gpus: all\n",
        }
    )
    result = check(project, archive({"a": ""}, {"b": ""}, steps=SETUP, name=name, Labels={}))
    assert rules(result) == ["gpu-requested-for-cpu-image compose.yaml:4"] * is_joined


@pytest.mark.parametrize(("source", "is_name"), [("acme/app", True), ("app.tar", False)])
def test_an_image_name_is_answered_with_how_to_save_it(project, source, is_name):
    done = project.write({PATH: OPAQUE}).run("check", "--images", source)
    assert (done.status, f"docker save {source}" in done.err) == (2, is_name)


def test_an_archive_given_as_a_path_is_answered_with_the_option(project):
    done = project.write({PATH: OPAQUE, "app.tar": archive()}).run("check", "app.tar")
    assert (done.status, "--images" in done.err) == (2, True)
