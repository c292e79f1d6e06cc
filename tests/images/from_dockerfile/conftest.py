from textwrap import dedent

import pytest

from labelcheck.formats.build import Build
from labelcheck.project import Project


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
