from textwrap import dedent

import pytest

from labelcheck.formats.build import Build
from labelcheck.project import Project

STAGES = """\
FROM python:3.12 AS build
RUN pip install --target /a/lib cupy-cuda12x && mkdir /out /a/docs
RUN {commands}
FROM python:3.12-slim
COPY --from=build {folder} /app
"""


@pytest.fixture
def build_image(project):
    """The image of a Dockerfile at the root, beside the given files."""

    def build_image(dockerfile, files=None):
        project.write({"Dockerfile": dedent(dockerfile), **(files or {})})
        return Project.load(project.root).images.image(Build("Dockerfile", ""))

    return build_image


@pytest.fixture
def assess(build_image):
    return lambda *arguments: build_image(*arguments).facts


@pytest.fixture
def judge(assess):
    """The verdict, then `cpu:FRAMEWORK` for each CPU build and `lacks:LIBRARY` for each lack."""

    def judge(dockerfile, files=None):
        evidence = assess(dockerfile, files)
        cpu_builds = evidence.cpu_builds if evidence.verdict == "gpu" else ()
        missing = [each for each in evidence.shortfalls if each.fault == "missing"]
        return " ".join(
            [
                evidence.verdict,
                *(f"cpu:{each.framework}" for each in cpu_builds),
                *(f"lacks:{name.split()[0]}" for each in missing for name in each.lacks),
            ]
        )

    return judge


@pytest.fixture
def verdict_of_copy(assess):
    """The verdict on a folder that is copied from a stage with a GPU package, after `commands`."""
    return lambda commands, folder: assess(STAGES.format(commands=commands, folder=folder)).verdict
