import pytest

from labelcheck import limits
from tests.workloads.charts import spots

BASE = {"Dockerfile": "FROM python:3.12-slim\n"}
SLURM = "#!/bin/bash\n#SBATCH --gres=gpu:2\n"


@pytest.mark.parametrize(
    ("name", "path", "asking", "other"),
    [
        ("Slurm", "a.sbatch", SLURM, "##SBATCH --gres=gpu:2\n#SBATCH --gpus=0"),
        ("Slurm", "run/a.sh", "#SBATCH --gpus-per-node=8", "#SBATCH -N 2 # -p gpu"),
        ("GitLab CI", ".gitlab-ci.yml", "a:\n  tags:\n    - x\n    - gpu", "a:\n  tags: [x]\ngpu:"),
        ("Buildkite", ".buildkite/a.yml", "agents: {queue: gpu-small}", "# queue: gpu"),
        ("Nextflow", "a.nf", "process a {\n  accelerator 1\n}", "// accelerator 1"),
        ("Modal", "a.py", "import modal\n@app.function(gpu='L4')", "import modal\nf(gpu=None)"),
        ("devcontainer.json", ".devcontainer.json", '["--gpus", "all"]', '// "--gpus"'),
    ],
)
def test_a_file_that_asks_for_gpus_is_named(project, name, path, asking, other):
    expected = [f"{path}:1 the {name} format is not checked, and 1 file asks for GPUs: {path}"]
    assert spots(project.write(BASE | {path: asking})) == expected
    assert spots(project.write({path: asking.replace("\n", "\r\n").encode("utf-16")})) == expected
    assert spots(project.write({path: other})) == []


def test_a_format_takes_one_line_and_can_be_excluded(project):
    project.write(BASE | {f"jobs/{name}.slurm": SLURM for name in "abcde"})
    [spot] = spots(project)
    assert spot.endswith("5 files ask for GPUs: jobs/a.slurm, jobs/b.slurm, jobs/c.slurm, …")
    assert spots(project.write({"labelcheck.toml": "exclude = ['jobs']"})) == []


def test_past_the_limit_only_likely_paths_are_opened(project, monkeypatch):
    monkeypatch.setattr(limits, "UNLIKELY_FILES", 1)
    project.write(BASE | dict.fromkeys(("z.sh", "deep/a.sh", "deep/slurm/b.sh"), SLURM))
    assert spots(project)[0].endswith(": deep/slurm/b.sh, z.sh")
