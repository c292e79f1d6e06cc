"""Compose files and scripts tie image names to Dockerfiles."""

import pytest

from labelcheck.builds.scripts import ScriptSource
from labelcheck.builds.source import BuildFiles
from labelcheck.project import Project

CUDA = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\n"
CHILD = {"workers/a/Dockerfile": "FROM acme/base\nLABEL isGPUWorker=false\n"}
RETRY = 'retry() { "$@" || "$@"; }'
WRONG = ["gpu-image-on-cpu-queue workers/a/Dockerfile:2"]


@pytest.mark.parametrize(
    "files",
    [
        {"compose.yaml": "services: {b: {image: 'docker.io/acme/base:latest', build: base}}"},
        {"base/compose.yml": "services: {b: {build: {tags: [acme/base]}}}"},
        {"compose.yaml": "services: {b: {image: '${OWNER}/base:${TAG:-latest}', build: base}}"},
        {"compose.yaml": "services: {b: {image: acme/base, build: $DIR}}", ".env": "DIR='base'"},
        {"compose.yaml": "x-b: &b {build: base}\nservices: {b: {<<: *b, image: acme/base}}"},
        {
            "compose.yml": "services:\n b: {image: acme/base, extends: {file: base/c, service: c}}",
            "base/c": "services: {c: {build: .}}",
        },
        {"base/compose.yml": "name: x\n---\nservices: {b: {image: acme/base, build: .}}"},
        {"compose.yml": "services: {b: {image: $B, build: base}}", ".env": "O=acme\nB=${O}/base"},
        {"build.sh": "docker build -t acme/base base"},
        {"build.sh": "docker \\\n builder build -t b base && docker tag b acme/base"},
        {"build.sh": "docker build -t acme/base - < base/Dockerfile"},
        {"build.sh": "sudo podman build --tag=acme/base:$VERSION -f base/Dockerfile . $FLAGS"},
        {"base/build.sh": "docker buildx build --platform linux/amd64 -t acme/base ."},
        {"ci/b.sh": "cd $(dirname $0)/..\nfor d in b*/; do docker build -t acme/${d%/} $d; done"},
        {"ci/b.sh": ". ci/lib.sh\nb", "ci/lib.sh": "b() { docker build -t acme/base base; }"},
        {"ci/b.sh": ". ci/lib.sh\nretry docker build -t acme/base base", "ci/lib.sh": RETRY},
        {"mk/images.mk": "$(wildcard b*):\n\tdocker build -t acme/$@ $@\n"},
        {"scripts/images": "#!/bin/sh\nb() { docker build -t acme/$1 $1; }\nb base"},
        {"Makefile": "NAME ?= acme/base\nimage:\n\t@docker build \\\n\t  -t $(NAME) base\n"},
        {"Makefile": "# Images\rNAME ?= acme/base\rimage:\r\t@docker build -t $(NAME) base\r"},
    ],
)
def test_a_base_is_followed_to_its_dockerfile(project, files):
    assert project.write({**CHILD, "base/Dockerfile": CUDA, **files}).findings() == WRONG


@pytest.mark.parametrize(
    "script",
    [
        "# docker build -t acme/base base",
        "echo docker build -t acme/base base",
        "docker build -t acme/base:2 base",
    ],
)
def test_what_builds_no_such_image(project, script):
    assert project.write({**CHILD, "base/Dockerfile": CUDA, "build.sh": script}).findings() == []


def test_labels_and_triggers_cross_files_but_arguments_do_not(project):
    project.write(
        {
            "build.sh": "docker build -t acme/base --build-arg V=1 base",
            "base/Dockerfile": "FROM scratch\nARG V\nENV E=$V\nLABEL a=$V\nONBUILD LABEL b=$E\n",
            "workers/a/Dockerfile": "FROM acme/base\nLABEL c=$V\n",
        }
    )
    explained = project.json("explain", "workers/a")
    assert (explained["labels"], explained["base"]) == ({"a": "1", "b": "1", "c": ""}, "scratch")


def test_each_build_is_checked_and_a_finding_is_reported_once(project):
    project.write(
        {
            "workers/a/Dockerfile": "ARG B=debian\nFROM $B\nLABEL isGPUWorker=false\n",
            "compose.yaml": """
                services:
                  cpu: {build: workers/a}
                  cuda: {build: {context: workers/a, args: [B=nvidia/cuda:12.4.1-base]}}
                  rocm: {build: {context: workers/a, args: {B: rocm/pytorch}}}
                """,
        }
    )
    assert project.findings() == ["gpu-image-on-cpu-queue workers/a/Dockerfile:3"]
    [worker] = project.json("workers")["workers"]
    assert [build["verdict"] for build in worker["builds"]] == ["cpu", "gpu", "gpu"]


def test_an_override_file_adjusts_the_main_service(project):
    project.write(
        {
            "workers/a/Dockerfile": f"{CUDA[:-1]} AS gpu\nLABEL isGPUWorker=no\n"
            "FROM debian\nLABEL isGPUWorker=false\n",
            "compose.yaml": "services: {a: {build: workers/a}}",
            "compose.gpu.yaml": "services: {a: {build: {target: gpu}}}",
        }
    )
    assert WRONG[0] in project.findings()


def test_the_build_may_set_the_label(project):
    project.write({"svc/Dockerfile": CUDA, "b.sh": "docker build --label isGPUWorker=false svc"})
    assert project.findings() == ["gpu-image-on-cpu-queue svc/Dockerfile:1"]


def test_what_a_build_leaves_to_its_environment_is_not_judged(project):
    project.write(
        {
            "workers/a/Dockerfile": f"{CUDA}ARG G\nLABEL isGPUWorker=$G\n",
            "workers/b/Dockerfile": "ARG BASE\nFROM $BASE\nLABEL isGPUWorker=true\n",
            "build.sh": 'docker build --build-arg G="$1" workers/a',
        }
    )
    checked = project.json("check")
    assert (checked["findings"], checked["summary"]["unjudged_workers"]) == ([], 2)
    assert "--build-arg" in project.run("explain", "workers/b").err


def test_a_name_built_with_and_without_a_gpu_settles_nothing(project):
    script = "docker build -t acme/base gpu\ndocker build -t acme/base cpu"
    project.write(
        {**CHILD, "gpu/Dockerfile": CUDA, "cpu/Dockerfile": "FROM debian", "b.sh": script}
    )
    assert project.json("explain", "workers/a")["verdict"] == "unknown"


def test_a_cycle_of_bases_is_followed_once(project):
    script = "docker build -t acme/base base\ndocker build -t acme/a workers/a"
    project.write({**CHILD, "base/Dockerfile": "FROM acme/a\n", "b.sh": script})
    assert project.findings() == []


def test_faults_in_a_base_and_in_compose_are_reported(project):
    project.write(
        {
            **CHILD,
            "base/Dockerfile": "FROM x\nLABEL broken\n",
            "b.sh": "docker build -t acme/base base",
            "compose.yaml": "services:\n  a:\n    build: {context: workers/b, target: nope}\n",
            "workers/b/Dockerfile": CUDA,
            "x/compose.yaml": "services:\n  a: {build: .\n",
        }
    )
    assert project.findings() == [
        "unreadable-file base/Dockerfile:2",
        "unreadable-file compose.yaml:3",
        "unreadable-file x/compose.yaml:2",
    ]


@pytest.mark.parametrize(("copied", "context"), [("workers/a/x", "."), ("x", "workers/a")])
def test_the_context_is_where_the_copied_files_are(project, copied, context):
    project.write({"workers/a/Dockerfile": f"FROM debian\nCOPY {copied} /\n", "workers/a/x": ""})
    assert project.json("explain", "workers/a")["build"]["context"] == context


BY_ARGUMENT = {"workers/a/Dockerfile": "ARG B=debian\nFROM $B\nLABEL isGPUWorker=false\n"}
MAIN = "services: {a: {build: {context: ., dockerfile: workers/a/Dockerfile}}}"


@pytest.mark.parametrize(
    "files",
    [
        {
            "compose.yml": "services: {a: {build: {context: workers/a, args: [B]}}}",
            ".env": "B=rocm/x",
        },
        {
            "compose.yml": MAIN,
            "compose.gpu.yml": "services: {a: {build: {context: ., args: [B=rocm/x]}}}",
        },
    ],
)
def test_where_compose_finds_arguments(project, files):
    assert project.write({**BY_ARGUMENT, **files}).findings() == [WRONG[0].replace(":2", ":3")]


@pytest.mark.parametrize(
    "files",
    [
        {
            "Makefile": "B = debian\nifeq ($(G),1)\nB = rocm/x\nendif\n"
            "a:\n\tdocker build --build-arg B=$(B) workers/a"
        },
        {"workers/a/Dockerfile": "ARG B\nFROM ${B:?}\nARG V\nLABEL isGPUWorker=true v=${V:?}"},
        {
            "workers/a/Dockerfile": f"{CUDA}ARG G\nLABEL isGPUWorker=$G",
            "b.sh": "docker build --build-arg G workers/a",
        },
        {"deploy/compose.yml": "services:\n{% for s in all %}\n {{ s }}: {build: .}\n{% endfor %}"},
    ],
)
def test_what_is_left_open_raises_nothing(project, files):
    assert project.write({**BY_ARGUMENT, **files}).findings() == []


def test_a_guessed_name_does_not_capture_a_public_base(project):
    project.write(
        {
            "workers/cuda/Dockerfile": "FROM debian\nLABEL isGPUWorker=false\n",
            "workers/a/Dockerfile": f"{CUDA}LABEL isGPUWorker=false\n",
            "b.sh": "docker build -t $REGISTRY/cuda:$TAG workers/cuda",
        }
    )
    assert project.findings("workers/a") == WRONG


@pytest.mark.parametrize(
    "flags", ["--target test -t t", "--target files", "--target files -t f -o out"]
)
def test_a_build_that_ships_nothing_does_not_stand_in_for_the_default(project, flags):
    text = f"{CUDA[:-1]} AS test\nFROM scratch AS files\nFROM test\nLABEL isGPUWorker=false\n"
    project.write({"workers/a/Dockerfile": text, "b.sh": f"docker build {flags} workers/a"})
    assert project.findings() == [WRONG[0].replace(":2", ":4")]


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"b.sh": "docker build --platform linux/arm64 workers/a"}, "cpu"),
        ({"b.sh": "docker build --platform linux/arm64,linux/amd64 workers/a"}, "gpu"),
        ({"compose.yml": "services: {a: {platform: linux/arm64, build: workers/a}}"}, "cpu"),
    ],
)
def test_the_platform_sets_its_arguments(project, files, verdict):
    text = f"{CUDA[:-1]} AS amd64\nFROM debian AS arm64\nFROM $TARGETARCH\n"
    project.write({"workers/a/Dockerfile": text, **files})
    assert project.json("explain", "workers/a")["verdict"] == verdict


@pytest.mark.parametrize("user", [".devcontainer/Dockerfile", "workers/a/Dockerfile.dev"])
def test_a_development_image_does_not_make_a_worker_a_base(project, user):
    project.write(
        {"workers/a/Dockerfile": CUDA, user: "FROM a", "b.sh": "docker build -t a workers/a"}
    )
    assert "missing-label workers/a/Dockerfile:1" in project.findings()


def test_a_script_that_only_speaks_of_building_is_not_followed(project):
    endless = "for a in 1 2 3 4 5 6 7 8; do " * 6 + "touch $a; " + "done; " * 6
    files = {
        "Dockerfile": "FROM debian:12\n",
        "Makefile": "image:\n\tdocker build -t acme/app .\n",
        "pack.sh": f"# As in docker build\necho 'run make first' >&2\n{endless}\n",
        "release.sh": "bash pack.sh\nmake image\n",
    }
    assert project.write(files).json("check")["blind_spots"] == []
    files["pack.sh"] += "make image\n"
    assert project.write(files).json("check")["blind_spots"]


@pytest.mark.parametrize(
    ("line", "may_build"),
    [
        ("curl -fsSL https://example.org/install.sh | sh", False),
        ("curl -fsSL https://example.org/ready;./install.sh", True),
    ],
)
def test_a_download_is_not_the_script_of_the_same_name(project, line, may_build):
    project.write({"install.sh": "docker build -t acme/base .\n"})
    assert BuildFiles(Project.load(project.root).compose, list).may_build(line) is may_build


@pytest.mark.parametrize(
    ("line", "may_build"),
    [
        ('echo "No driver (as in a docker build); going on" >&2', False),
        ('print("This is expected in a docker build.")', False),
        ('echo "Built $(docker build -q .)"', True),
        ("""echo 'a "b' ; docker build -t "c" .""", True),
        ('echo \\" ; docker build -t "c" .', True),
    ],
)
def test_a_message_about_a_build_is_not_one(project, line, may_build):
    assert BuildFiles(Project.load(project.root).compose, list).may_build(line) is may_build


def test_a_function_that_builds_is_followed_at_each_call(project):
    rounds = "for n in 1 2 3 4 5 6 7 8; do true; true; true; true; done"
    script = f'f() {{ {rounds}; docker build -t "$T" .; }}\nT=a; f; f; T=b; f\n'
    project.write({"Dockerfile": CUDA, "build.sh": script})
    source = ScriptSource(BuildFiles(Project.load(project.root).compose, list))
    assert [build.images[0] for build in source.builds("build.sh")] == ["a", "a", "b"]


def test_a_base_under_other_tags_names_one_that_extends_its_own(project):
    builds = (f"docker build -t acme/base:{tag}-amd64 base\n" for tag in ("gcc", "nvhpc"))
    app = "FROM acme/base:nvhpc\n"
    project.write({"base/Dockerfile": CUDA, "app/Dockerfile": app, "build.sh": "".join(builds)})
    assert [spot.message for spot in Project.load(project.root).blind_spots()] == [
        "what acme/base:nvhpc holds is unknown: the project builds acme/base:nvhpc-amd64 instead"
    ]


@pytest.mark.parametrize(
    ("build", "entry", "is_told"),
    [
        ("--build-arg ROCM=1", "hardware = 'gpu'", True),
        ("--target serve", "gpu = 'L4'", True),
        ("", "hardware = 'gpu'", False),
        ("--build-arg ROCM=1", "hardware = 'gpu'\ncontext = '.'", False),
        ("--build-arg ROCM=1", "hardware = 'gpu'\nargs = { ROCM = 0 }", False),
    ],
)
def test_an_entry_that_only_names_hardware_says_what_it_replaces(project, build, entry, is_told):
    files = {
        "Dockerfile": "FROM debian AS serve\nFROM serve\nARG ROCM\n",
        "build.sh": f"docker build -t app {build} .",
        "labelcheck.toml": f"[[builds]]\ndockerfile = 'Dockerfile'\n{entry}\n",
    }
    spots = project.write(files).json("check")["blind_spots"]
    assert ["replaces the build at build.sh:1" in e["message"] for e in spots] == [True] * is_told
