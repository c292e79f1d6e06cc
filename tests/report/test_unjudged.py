"""The summary sends its reader to an inventory, which must say what was not judged, and why."""

import re

import pytest

JOB = "on: push\njobs:\n  t:\n    runs-on: {}\n    steps:\n      - run: {}\n"
SERVICE = "services:\n  db:\n    image: redis\n  web:\n    gpus: all\n    {}\n"
PRIVATE = "FROM acme/runtime\n"


@pytest.mark.parametrize(
    ("command", "files", "why", "advice"),
    [
        ("images", {"Dockerfile": PRIVATE}, "Dockerfile +acme/runtime is not a base", "[bases]"),
        ("workers", {"workers/a/Dockerfile": PRIVATE}, "acme/runtime is not a base", ""),
        (
            "workers",
            {"workers/a/Dockerfile": "FROM debian\nNONSENSE\n"},
            "workers/a/Dockerfile +it cannot be read",
            "",
        ),
        (
            "workloads",
            {"compose.yaml": SERVICE.format("image: acme/web")},
            "compose.yaml:4 +nothing says whether acme/web can use a GPU",
            "[bases]",
        ),
        (
            "workloads",
            {"compose.yaml": SERVICE.format("build: ."), "Dockerfile": PRIVATE},
            "compose.yaml:4 +acme/runtime is not a base",
            "",
        ),
        (
            "workloads",
            {
                "compose.yaml": SERVICE.format("build: ."),
                "Dockerfile": "FROM debian\nRUN curl https://example.com/setup.sh | sh\n",
            },
            "a part of what Dockerfile installs cannot be read",
            "",
        ),
        (
            "jobs",
            {".github/workflows/t.yml": JOB.format("attic", "echo")},
            "t.yml t +nothing says whether attic has GPUs",
            "[runners]",
        ),
        (
            "jobs",
            {".github/workflows/t.yml": JOB.format("${{ needs.a.outputs.runner }}", "echo")},
            "the files do not settle its runner",
            "",
        ),
        (
            "jobs",
            {".github/workflows/t.yml": JOB.format("a100", 'bash "$SCRIPT"')},
            r"which script this is \(.github/workflows/t.yml:6\)",
            "",
        ),
    ],
)
def test_the_inventory_says_why(project, command, files, why, advice):
    assert f"`labelcheck {command}`" in project.write(files).run("check").out
    done = project.run(command)
    _, row = done.out.partition("NOT JUDGED")[2].splitlines()
    assert re.search(why, row)
    assert advice in done.err


def test_nothing_is_added_where_all_was_judged(project):
    done = project.write({"Dockerfile": "FROM debian\n"}).run("images")
    assert ("NOT JUDGED" in done.out, done.err) == (False, "")
