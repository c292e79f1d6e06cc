from textwrap import dedent

import pytest

from labelcheck.formats.build import Build
from labelcheck.project import Project


@pytest.fixture
def assess(project):
    """The evidence on a Dockerfile at the root, beside the given files."""

    def assess(dockerfile, files=None):
        project.write({"Dockerfile": dedent(dockerfile), **(files or {})})
        return Project.load(project.root).images.image(Build("Dockerfile", "")).evidence

    return assess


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
