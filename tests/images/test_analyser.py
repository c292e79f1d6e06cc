"""The units about images: what they read, and what their results say was not read."""

import pytest

from labelcheck.checker import check
from labelcheck.project import Project
from labelcheck.reasons import Why
from tests.units import analysed

SLIM = "FROM python:3.12-slim\n"
SHARED_BASE = {
    "base/Dockerfile": SLIM + "COPY pyproject.toml .\nRUN pip install .\n",
    "base/pyproject.toml": "[project\n",
    "a/Dockerfile": "FROM acme/base\n",
    "b/Dockerfile": "FROM acme/base\n",
    "build.sh": "docker build -t acme/base base\n",
}


def unit_of(project, path):
    [build] = project.images.builds(path)
    return analysed(project, "build", build)


def test_a_build_is_the_same_unit_whatever_was_analysed_before_it(project):
    root = project.write(SHARED_BASE).root
    alone, other = unit_of(Project.load(root), "b/Dockerfile"), Project.load(root)
    unit_of(other, "a/Dockerfile")
    assert unit_of(other, "b/Dockerfile") == alone
    assert set(SHARED_BASE) - alone.paths == {"a/Dockerfile", "build.sh"}
    assert alone.result.bases == {"base/Dockerfile"}
    unread = alone.result.image.facts.unread_files
    assert {each.span.path for each in unread} == {"base/pyproject.toml"}


@pytest.mark.parametrize("configuration", ["", '[rules]\ncode-needs-gpu = "off"\n'])
def test_blind_spots_do_not_depend_on_the_rules(project, configuration):
    files = {
        "Dockerfile.cpu": SLIM + 'COPY *.py /\nCMD ["python", "/run.py"]\n',
        "run.py": "import model\n",
        "model.py": "net.cuda(\n",
        "labelcheck.toml": configuration,
    }
    loaded = Project.load(project.write(files).root)
    before = loaded.blind_spots()
    check(loaded)
    assert [spot.span.path for spot in before] == ["model.py"]
    assert loaded.blind_spots() == before


@pytest.mark.parametrize(
    ("dockerfile", "why"),
    [
        ("FROM acme/private\n", Why.BASE_UNKNOWN),
        (SLIM + "RUN pip install torch\n", Why.PACKAGE_SUITS_EITHER),
        (SLIM + "RUN curl https://example.com/cuda.sh | sh\n", Why.IMAGE_PART_UNREAD),
        (SLIM + "CMD pip install cupy-cuda12x\n", Why.INSTALLS_AT_START),
        (SLIM + "RUN pip install cupy-cuda12x\nENV CUDA_VISIBLE_DEVICES=-1\n", Why.GPUS_HIDDEN),
        (
            "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nRUN rm -rf /usr/local/cuda*\n",
            Why.BASE_LIBRARIES_DELETED,
        ),
    ],
)
def test_an_unknown_verdict_has_a_typed_reason(project, dockerfile, why):
    [image] = Project.load(project.write({"Dockerfile": dockerfile}).root).shipment.images
    assert (image.verdict, image.facts.doubt.why) == ("unknown", why)
