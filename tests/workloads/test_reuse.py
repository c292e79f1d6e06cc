"""An unrelated edit makes no workload file be read again."""

import pytest

from labelcheck.workloads.source import WorkloadSource
from tests.workloads.charts import POD

FILES = {
    "Dockerfile": "FROM python:3.12-slim\n",
    "compose.yaml": "services:\n  a:\n    build: .\n",
    "k8s/pod.yaml": POD,
    "k8s/kustomization.yaml": "resources: [pod.yaml]\n",
    "other.yaml": "a: 1\n",
}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"Dockerfile": "FROM debian:12\n"}, []),
        ({"new/notes.txt": "", "new/data.yaml": "a: 1", "other.yaml": "a: 2\n"}, []),
        ({"other.yaml": POD}, ["other.yaml"]),
        ({"k8s/pod.yaml": POD + "# A comment.\n"}, ["k8s/kustomization.yaml"]),
    ],
)
def test_only_what_an_edit_reaches_is_read(project, monkeypatch, edit, expected):
    project.write(FILES).commit()
    project.run("check")
    paths, read = [], WorkloadSource.read
    monkeypatch.setattr(WorkloadSource, "read", lambda self: paths.append(self.path) or read(self))
    warm = project.write(edit).json("check")
    assert paths == expected
    assert warm == project.json("check", "--no-cache")
