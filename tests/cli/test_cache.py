import json
import os
import shutil
import sys
from random import Random
from subprocess import PIPE, Popen

import pytest

from labelcheck import checker, limits
from labelcheck.engine.units import Units

CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"
WORKER = "FROM acme/base\nCOPY . /app\nRUN pip install -r /app/r.txt\nCMD python /app/run.py\n"
JOB = "on: push\njobs:\n  t:\n    runs-on: [self-hosted, gpu]\n    steps: [{run: bash ci/t.sh}]\n"
VERSIONS = {
    "workers/a/Dockerfile": [WORKER + f"LABEL isGPUWorker={v}\n" for v in ("true ", "false")],
    "workers/a/r.txt": ["jax", "six", "-r more.txt"],
    "workers/a/more.txt": ["cupy-cuda12x", "torch"],
    "workers/a/run.py": ["import lib", "import jax"],
    "workers/a/lib.py": ["import torch\ntorch.ones(1).cuda()", ""],
    "workers/a/.dockerignore": ["r.txt", "lib.py"],
    "workers/b/Dockerfile": [CUDA, "FROM debian\n"],
    "base/Dockerfile": [CUDA, "FROM python:3.12\n"],
    "build.sh": ["docker build -t acme/base base", "true"],
    "workers.tsv": ["name\tqueue\na\tgpu\n", "name\tqueue\na\tcpu\n"],
    "labelcheck.toml": ["exclude = ['workers/b']", "rules.unverified = 'warning'"],
    ".gitignore": ["workers/b", "*.txt", "ci"],
    ".git/info/exclude": ["build.sh", ""],
    "notes.yaml": ["a: 1", "services: {a: {image: vllm/vllm-openai}}"],
    ".github/workflows/ci.yml": [JOB],
    "ci/t.sh": ["CUDA_VISIBLE_DEVICES=3 python a.py", "echo"],
    "ci/gpu_task_queue.py": ["# The queue.", ""],
    "compose.yaml": [
        "services: {b: {build: workers/b, image: acme/base}}",
        "\nservices: {b: {build: base, image: acme/base, gpus: all}}",
    ],
    "workers/a/Dockerfile.gpu": ["FROM acme/base\nENV TOKEN=Secret-123\n"],
    ".github/workflows/images.yml": [JOB.replace("ci/t.sh", "build.sh"), JOB],
    ".github/workflows/called.yml": [
        "on: {workflow_call: {inputs: {dir: {type: string, default: base}}}}\n"
        "jobs: {b: {runs-on: x, steps: [{run: 'docker build -t acme/x:gpu ${{ inputs.dir }}'}]}}"
    ],
    ".github/workflows/caller.yml": [
        "on: push\njobs: {c: {uses: ./.github/workflows/called.yml, with: {dir: FOLDER}}}".replace(
            "FOLDER", folder
        )
        for folder in ("workers/a", "workers/b")
    ],
    "README.md": ["one", "two"],
}


def change(project, random):
    name = random.choice(list(VERSIONS))
    file, other = project.root / name, project.root / random.choice(list(VERSIONS))
    kind = random.choice(["edit"] * 5 + ["delete", "rename", "link"])
    times = file.stat() if file.exists() else None
    if kind == "rename" and times and other.parent.exists():
        file.rename(other)
        return
    file.unlink(missing_ok=True)
    if kind == "link" and file.parent.exists():
        file.symlink_to(other)
    elif kind == "edit":
        project.write({name: random.choice(VERSIONS[name])})
        if times:  # an edit need not show in a file's size or time
            os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.fixture
def repository(project):
    project.git("init", "-q")
    return project.write({name: texts[0] for name, texts in VERSIONS.items()})


@pytest.fixture
def runs(monkeypatch):
    """Counts the checks that are really made."""
    made, run_rules = [], checker.run_rules
    monkeypatch.setattr(checker, "run_rules", lambda *a: made.append(a) or run_rules(*a))
    return made


@pytest.fixture
def analysed(monkeypatch):
    """Collects the kind and the key of each unit that is really analysed."""
    found, run = [], Units.run

    def counted(self, kind, key, analyse):
        return run(self, kind, key, lambda: found.append((kind, key)) or analyse())

    monkeypatch.setattr(Units, "run", counted)
    return found


COMMANDS = [
    *(["check"], ["check"], ["check", "--format", "json"], ["check", "--hints", "--all"]),
    *(["check", "workers/a"], ["diff", "HEAD", "--format", "json"], ["fix", "--diff"]),
    *([name, "--format", "json"] for name in ("workers", "images", "workloads", "jobs")),
    ["explain", "workers/a/Dockerfile"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CACHE_SEEDS", 6))))
def test_a_warm_run_prints_what_a_cold_one_does(repository, seed):
    random = Random(seed)
    repository.commit()
    for _ in range(30):
        change(repository, random)
        command = random.choice(COMMANDS)
        assert repository.run(*command) == repository.run(*command, "--no-cache")


def test_an_edit_costs_only_the_units_that_it_reaches(repository, analysed):
    repository.write({"workers/c/Dockerfile": CUDA}).run("check")
    analysed.clear()
    repository.write({"workers/c/Dockerfile": CUDA + "RUN true\n"}).run("check")
    assert {"dockerfile", "build"} <= {kind for kind, _ in analysed}
    assert all("workers/c/" in repr(key) for _, key in analysed)


def test_a_new_file_that_nothing_reads_costs_no_build_or_workflow(repository, analysed):
    repository.run("check")
    analysed.clear()
    repository.write({"docs/notes.md": "Some words."}).run("check")
    assert {kind for kind, _ in analysed} <= {"dockerfiles", "unread formats"}


def test_a_new_worker_costs_no_other_build(repository, analysed):
    repository.run("check")
    analysed.clear()
    script = VERSIONS["build.sh"][0] + "\ndocker build -t acme/c workers/c"
    repository.write({"workers/c/Dockerfile": CUDA, "build.sh": script}).run("check")
    assert [key.dockerfile for kind, key in analysed if kind == "build"] == ["workers/c/Dockerfile"]


def test_an_edit_to_a_workflow_costs_no_other_workflows_builds(repository, analysed):
    building = VERSIONS[".github/workflows/images.yml"][0]
    repository.run("check")
    analysed.clear()
    repository.write({".github/workflows/ci.yml": "\n" + building}).run("check")
    assert [key for kind, key in analysed if kind == "build file"] == [
        ("workflow", ".github/workflows/ci.yml")
    ]


def test_the_commands_share_the_cache(repository, analysed):
    repository.commit()
    repository.run("check")
    analysed.clear()
    for command in (["workers"], ["images"], ["jobs"], ["diff", "HEAD"], ["fix", "--diff"]):
        assert repository.run(*command).status in (0, 1)
        assert not {"workflow", "build file"} & {kind for kind, _ in analysed}


@pytest.mark.parametrize("secret", ["swordfish", "Tr0ub4dor-and-3", "pässwörd-123"])
def test_a_secret_is_not_stored_and_is_still_masked(project, analysed, secret):
    url = f"https://ci:{secret}@acme.example/whl/cpu"
    dockerfile = f"{CUDA}ENV PIP_INDEX_URL='{url}'\nRUN pip install torch\n"
    project.write({"Dockerfile": dockerfile}).commit()
    command = ("explain", "Dockerfile")
    first = project.run(*command)
    analysed.clear()
    assert (project.run(*command), analysed) == (first, [])
    stored = "".join(file.read_text() for file in (project.root / ".git/labelcheck").iterdir())
    assert "acme.example" in stored
    assert json.dumps(secret)[1:-1] not in stored + first.out


def test_the_folder_keeps_to_its_limits(repository, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 12_000)
    for number in range(8):
        repository.write({"workers/b/Dockerfile": f"{CUDA}RUN echo {number}\n"})
        command = ("check", "--select", "missing-label," * (number + 1))
        assert repository.run(*command) == repository.run(*command, "--no-cache")
        sizes = [file.stat().st_size for file in (repository.root / ".git/labelcheck").iterdir()]
        assert 0 < sum(sizes) <= limits.CACHE_BYTES


def test_runs_at_the_same_time_do_no_harm(repository):
    expected = repository.run("check", "--no-cache").out
    command = [sys.executable, "-m", "labelcheck", "check"]
    running = [Popen(command, cwd=repository.root, stdout=PIPE, text=True) for _ in range(3)]
    assert [each.communicate()[0] for each in running] == [expected] * 3
    assert repository.run("check").out == expected


def test_a_file_that_is_not_read_costs_no_run(repository, runs):
    first = repository.run("check")
    assert repository.write({"README.md": "Longer."}).run("check") == first
    assert len(runs) == 1
    repository.write({"ci/t.sh": "echo"}).run("check")
    assert len(runs) == 2


def test_a_baseline_outside_the_root_is_part_of_the_key(repository, tmp_path):
    baseline = ("--baseline", tmp_path / "accepted.json")
    repository.run("check", *baseline, "--update-baseline")
    assert repository.findings(*baseline) == []
    baseline[1].write_text('{"version": 1, "entries": []}')
    assert repository.findings(*baseline) != []


def test_a_fix_is_never_taken_from_the_cache(project):
    project.git("init", "-q")
    for _ in range(2):
        project.write({"workers/a/Dockerfile": CUDA}).run("fix")
        assert "isGPUWorker" in project.read("workers/a/Dockerfile")


def test_the_job_summary_is_written_again(repository, tmp_path, monkeypatch):
    for page in (tmp_path / "first", tmp_path / "second"):
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
        repository.run("check")
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()


@pytest.mark.parametrize("damage", [b"", b"\xff", lambda data: data.replace(b"gpu", b"cpu")])
def test_a_damaged_cache_is_passed_over(repository, damage):
    first = repository.run("check")
    for file in (repository.root / ".git/labelcheck").iterdir():
        file.write_bytes(damage(file.read_bytes()) if callable(damage) else damage)
    assert repository.run("check") == first


def test_where_there_is_no_cache(repository, runs):
    first = repository.run("check", "--no-cache")
    assert not (repository.root / ".git/labelcheck").exists()
    assert repository.write({".git/labelcheck": "not a folder"}).run("check") == first
    shutil.rmtree(repository.root / ".git")
    before = sorted(repository.root.rglob("*"))
    assert repository.run("check") == repository.run("check")
    assert (len(runs), sorted(repository.root.rglob("*"))) == (4, before)
