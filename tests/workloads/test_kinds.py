"""A new kind of workload takes one module, as the architecture page shows."""

import re
import sys

import pytest

from labelcheck.workloads import kinds
from labelcheck.workloads.discovery import all_sources


@pytest.fixture
def example(checkout, tmp_path, monkeypatch):
    """Install the documented module, and return the documented workload file."""
    page = (checkout / "docs/architecture.md").read_text()
    section = page.partition("## Adding a kind of workload")[2]
    module, workload = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "acme.py").write_text(module)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    all_sources.cache_clear()
    yield workload
    all_sources.cache_clear()
    del sys.modules[f"{kinds.__name__}.acme"]


def test_the_documented_kind_is_listed_and_checked(project, example):
    [finding] = project.write({"job.yaml": example}).json("check")["hints"]
    assert finding["rule"] == "gpu-not-requested"
    assert finding["message"].startswith("job `serve`")
    project.write({"job.yaml": example + finding["cure"].splitlines()[-1].strip()})
    assert project.reported() == []
    [listed] = project.json("workloads")["workloads"]
    assert (listed["kind"], listed["verdict"], listed["gpus"]) == ("acme", "gpu", 1)


def test_the_documented_kind_has_ignores_and_blind_spots(project, example):
    ignored = "# labelcheck: ignore[gpu-not-requested]\n" + example
    result = project.write({"a.yaml": ignored, "b.yaml": example + "gpus: [\n"}).json("check")
    assert (result["findings"], result["summary"]["silenced"]) == ([], 1)
    assert [spot["path"] for spot in result["blind_spots"]] == ["b.yaml"]
