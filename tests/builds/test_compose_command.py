"""What a script's `docker compose build` builds."""

import pytest

from labelcheck.builds.scripts import ScriptSource
from labelcheck.builds.source import BuildFiles
from labelcheck.project import Project

FILES = {
    "Dockerfile": "ARG V\nFROM debian\n",
    "sub/Dockerfile": "ARG V\nFROM debian\n",
    "compose.yaml": """
        services:
          web: {image: web, build: {context: ., args: {V: "${V:-plain}"}}}
          train: {image: train, build: ., profiles: [gpu]}
          db: {image: postgres}
        """,
    "more.yaml": "services: {web: {build: {args: {V: more}}}}",
    "ci.env": "V=file\n",
}


def built(project, script):
    """Each as `image Dockerfile V`."""
    project.write({**FILES, "build.sh": script})
    files = BuildFiles(Project.load(project.root).compose, list)
    return sorted(
        f"{build.images[0]} {build.dockerfile} {dict(build.args).get('V', '-')}"
        for build in ScriptSource(files).builds("build.sh")
    )


WEB, TRAIN = "web Dockerfile plain", "train Dockerfile -"


@pytest.mark.parametrize(
    ("script", "builds"),
    [
        ("docker compose build", [WEB]),
        ("docker-compose up --build", [WEB]),
        ("$(find_compose) -f compose.yaml build", [WEB]),
        ("docker compose build train", [TRAIN]),
        ("docker compose build db", []),
        ("docker compose --profile gpu build", [TRAIN, WEB]),
        ("docker compose --profile '*' build", [TRAIN, WEB]),
        ("COMPOSE_PROFILES=a,gpu docker compose build", [TRAIN, WEB]),
        ("V=shell docker compose build", ["web Dockerfile shell"]),
        ("docker compose --env-file ci.env build", ["web Dockerfile file"]),
        ("V=shell docker compose --env-file ci.env build", ["web Dockerfile shell"]),
        ("docker compose build --build-arg V=flag", ["web Dockerfile flag"]),
        ("V=shell docker compose build --build-arg V train", ["train Dockerfile shell"]),
        ("docker compose -f compose.yaml -f more.yaml build", ["web Dockerfile more"]),
        ("COMPOSE_FILE=compose.yaml:more.yaml docker compose build", ["web Dockerfile more"]),
        (
            "docker compose -f compose.yaml --project-directory sub build",
            ["web sub/Dockerfile plain"],
        ),
        ("docker compose -f /etc/compose.yaml build", []),
    ],
)
def test_builds(project, script, builds):
    assert built(project, script) == builds


@pytest.mark.parametrize(
    ("files", "script", "builds"),
    [
        ({".env": "COMPOSE_PROFILES=gpu"}, "docker compose build", [TRAIN, WEB]),
        ({".env": "COMPOSE_PROFILES=gpu"}, "docker compose --profile other build", [WEB]),
        (
            {".env": "COMPOSE_FILE=compose.yaml:more.yaml"},
            "docker compose build",
            ["web Dockerfile more"],
        ),
        (
            {"docker-compose.override.yml": FILES["more.yaml"]},
            "docker compose build",
            ["web Dockerfile more"],
        ),
        ({".env": "V=a\t#b #c"}, "docker compose build", ["web Dockerfile a\t#b"]),
        ({}, "cd sub && docker compose build", [WEB]),
    ],
)
def test_what_chooses_the_files_and_the_services(project, files, script, builds):
    assert built(project.write(files), script) == builds
