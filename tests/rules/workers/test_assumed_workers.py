"""In a project with no label and no manifest, a folder's name only suggests a worker."""

import pytest

PLAIN = "FROM debian:12\n"
NESTED = {"backend/workers/a/Dockerfile": PLAIN}
TOP = {"workers/a/Dockerfile": PLAIN}


@pytest.mark.parametrize(
    ("files", "level"),
    [
        (TOP, "finding"),
        (TOP | {"compose.yaml": "services: {a: {build: workers/a}}"}, "finding"),
        (TOP | {"compose.yaml": "services: {a: {build: workers/a, restart: always}}"}, "hint"),
        ({"workers/Dockerfile": PLAIN}, "hint"),
        (NESTED, "hint"),
        (NESTED | {"b/Dockerfile": PLAIN + "LABEL isGPUWorker=false\n"}, "finding"),
        (NESTED | {"workers.tsv": "name\tqueue\na\tcpu\n"}, "finding"),
        (NESTED | {"labelcheck.toml": 'workers = ["backend/workers/a"]'}, "finding"),
        (NESTED | {"labelcheck.toml": "workers = []"}, None),
    ],
)
def test_what_makes_a_missing_label_a_finding(project, files, level):
    project.write(files)
    assert (len(project.findings()), len(project.hints())) == (level == "finding", level == "hint")


def test_fix_leaves_an_assumed_worker_alone(project):
    assert project.write(NESTED).run("fix", "--unsafe").status == 0
    assert {path: project.read(path) for path in NESTED} == NESTED
