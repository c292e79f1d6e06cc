"""Builds of one Dockerfile share the stages on which their arguments have no bearing."""

import pytest

from labelcheck import limits
from labelcheck.formats.build import Build
from labelcheck.images import analyser
from labelcheck.project import Project
from tests.units import analysed

TOOLS = """\
FROM python:3.12 AS tools
COPY requirements.txt /
RUN --mount=type=cache,target=/wheels pip wheel -w /wheels -r /requirements.txt
"""
APP = """\
FROM python:3.12-slim
ARG EXTRA
COPY --from=tools /requirements.txt /
RUN --mount=type=cache,target=/wheels pip install $EXTRA
"""


def build_with(**args):
    return Build("Dockerfile", "", args=tuple(args.items()))


def load(project, dockerfile, **files):
    files = {"Dockerfile": dockerfile, "requirements.txt": "cupy-cuda12x\n", **files}
    return Project.load(project.write(files).root)


def test_a_shared_stage_is_followed_once_and_its_files_count_for_each_build(project):
    loaded = load(project, TOOLS + APP)
    first, second = build_with(EXTRA="flask"), build_with(EXTRA="/wheels/*.whl")
    images = [loaded.images.image(each) for each in (first, second)]
    assert images[0].logs[0] is images[1].logs[0]
    assert [each.facts.verdict for each in images] == ["cpu", "gpu"]  # by way of the cache mount
    assert analysed(loaded, "build", second) == analysed(
        Project.load(project.root), "build", second
    )


@pytest.mark.parametrize(
    "dockerfile",
    [
        "ARG X\nFROM python:3.12 AS a\nARG X\nRUN pip install $X\nFROM a\nRUN true\n",
        "FROM python:3.12 AS a\nARG X\nRUN pip install -t /t $X\nFROM debian\nCOPY --from=a /t /\n",
        "FROM python:3.12 AS flask\nFROM flask AS cupy-cuda12x\nRUN pip install -t /t cupy\n"
        "FROM python:3.12\nARG X\nRUN --mount=from=$X,target=/m cp -r /m/t /t\n",
        "FROM python:3.12\nRUN true\nARG X\nENV X=$X\nCMD pip install $X\n",
    ],
    ids=["parent", "copy", "mount", "entry point"],
)
def test_an_argument_that_reaches_a_stage_keeps_the_builds_apart(project, dockerfile):
    loaded = load(project, dockerfile)
    assert loaded.images.image(build_with(X="flask")).facts.verdict == "cpu"
    later = loaded.images.image(build_with(X="cupy-cuda12x"))
    assert later == Project.load(project.root).images.image(build_with(X="cupy-cuda12x"))
    assert later.facts.doubt or later.facts.verdict == "gpu"


def test_builds_from_different_contexts_are_kept_apart(project):
    dockerfile = "FROM python:3.12\nCOPY requirements.txt /\nRUN pip install -r /requirements.txt\n"
    loaded = load(project, dockerfile, **{"web/requirements.txt": "flask\n"})
    images = [loaded.images.image(Build("Dockerfile", context)) for context in ("", "web")]
    assert [each.facts.verdict for each in images] == ["gpu", "cpu"]


def test_the_limit_of_work_does_not_depend_on_the_order_of_builds(project, monkeypatch):
    monkeypatch.setattr(limits, "DOCKERFILE_STEPS", 6000)
    dockerfile = "FROM python:3.12\nARG N\nRUN for n in $N; do pip install p$n; done\n"
    script = "".join(
        f'docker build --build-arg "N={numbers}" .\n' for numbers in ("1", "2 " * 60, "3")
    )
    loaded = load(project, dockerfile + "RUN pip install p$N\n" * 12, **{"build.sh": script})
    images = [loaded.images.image(each) for each in loaded.images.builds("Dockerfile")]
    assert [each.facts.verdict for each in images] == ["cpu", "unknown", "cpu"]
    assert images[1].facts.doubt.subject == "past the limit of 2,000 steps for one build"


def test_forgetting_shared_work_changes_no_result(project, monkeypatch):
    worker = 'FROM acme/base\nCOPY --from=acme/tools /t /t\nLABEL isGPUWorker="false"\n'
    project.write({f"workers/{name}/Dockerfile": worker for name in "abc"})
    project.write(
        {
            "base/Dockerfile": 'FROM python:3.12\nCOPY run.py /\nCMD ["python", "/run.py"]\n',
            "base/run.py": "model.cuda()\n",
            "tools/Dockerfile": "FROM python:3.12\nRUN pip install -t /t flask\n",
            "build.sh": "docker build -t acme/base base\ndocker build -t acme/tools tools\n",
        }
    )
    remembered = project.run("check", "--hints", "--no-cache")
    monkeypatch.setattr(analyser, "_BUILDS_IN_MEMORY", 1)
    assert project.run("check", "--hints", "--no-cache") == remembered
    assert "code-needs-gpu" in remembered[1]
