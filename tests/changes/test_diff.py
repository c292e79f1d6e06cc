import shutil
import subprocess

import pytest

CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"
SLIM = "FROM python:3.12-slim\n"
GPU, CPU = "LABEL isGPUWorker=true\n", "LABEL isGPUWorker=false\n"
FLEET = {
    "workers/a/Dockerfile": CUDA + "COPY run.py /\n" + GPU,
    "workers/a/run.py": "print(1)\n",
    "workers/a/notes.txt": "Not copied.\n",
    "workers/b/Dockerfile": "FROM acme/base\n" + CPU,
    "bases/Dockerfile": SLIM + "COPY lib.py /\n",
    "bases/lib.py": "",
    "build.sh": "docker build -t acme/base bases\n",
}
FAULTY = {"workers/a/Dockerfile": CUDA + CPU, "workers/b/Dockerfile": SLIM + CPU}
WORKFLOW = ".github/workflows/ci.yml"


def changes(project, *arguments):
    return [f"{c['kind']} {c['path']}" for c in project.json("diff", *arguments)["changes"]]


def assert_only_the_cache_differs(before, after):
    shutil.rmtree(after / ".git/labelcheck", ignore_errors=True)
    subprocess.run(["diff", "-r", before, after], check=True)


@pytest.fixture
def fleet(project):
    project.write(FLEET).commit()
    return project


@pytest.mark.parametrize(
    ("files", "rebuilt"),
    [
        ({"workers/a/notes.txt": "Still not."}, []),
        ({"workers/a/run.py": b"print(1)\r\n"}, []),
        ({"workers/b/Dockerfile": "# Crops.\nFROM  acme/base\n\n" + CPU}, []),
        ({"workers/a/run.py": "print(2)\n"}, ["workers/a"]),
        ({"bases/lib.py": "x = 1\n"}, ["bases", "workers/b"]),
        ({"bases/Dockerfile": SLIM + "COPY lib.py /\nENV A=1\n"}, ["bases", "workers/b"]),
        ({"build.sh": "docker build -t acme/base --build-arg A=1 bases"}, ["bases", "workers/b"]),
    ],
)
def test_exactly_the_images_that_change_are_rebuilt(fleet, files, rebuilt):
    assert changes(fleet.write(files)) == [f"rebuild {each}/Dockerfile" for each in rebuilt]


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        (CPU, GPU, ["queue-changed", "restart-dispatcher", "rebuild"]),
        ("", CPU, ["queue-changed", "rebuild"]),
        ("", GPU, ["rebuild"]),
    ],
)
def test_only_a_cached_label_needs_a_restart(project, before, after, kinds):
    project.write({"workers/a/Dockerfile": SLIM + before}).commit()
    project.write({"workers/a/Dockerfile": SLIM + after})
    assert [each.split()[0] for each in changes(project)] == kinds


def test_a_renamed_worker_is_one_change_and_keeps_its_old_fault(project):
    project.write(FAULTY).commit()
    (project.root / "workers/a").rename(project.root / "workers/z")
    result = project.json("diff")
    assert [(c["kind"], c["before"]) for c in result["changes"]] == [
        ("worker-renamed", "workers/a/Dockerfile")
    ]
    assert (result["findings"], result["resolved"]) == ([], [])


def test_new_and_resolved_findings(project):
    project.write(FAULTY).commit()
    project.write({"workers/a/Dockerfile": CUDA + GPU, "workers/b/Dockerfile": CUDA + CPU})
    result = project.json("diff")
    assert [each["path"] for each in result["findings"]] == ["workers/b/Dockerfile"]
    assert [each["path"] for each in result["resolved"]] == ["workers/a/Dockerfile"]
    assert project.run("diff").status == 1


@pytest.mark.parametrize(
    "files",
    [
        {"labelcheck.toml": "exclude = ['workers/a']"},
        {"labelcheck.toml": "rules.gpu-image-on-cpu-queue = 'off'"},
        {"labelcheck.toml": "ignore.'workers/**' = ['gpu-image-on-cpu-queue']"},
        {"labelcheck.toml": "bases.'nvidia/*' = 'cpu'"},
        {"workers/a/Dockerfile": f"{CUDA}# labelcheck: ignore[gpu-image-on-cpu-queue]\n{CPU}"},
    ],
)
def test_a_loosened_gate_names_what_it_hides(project, files):
    project.write(FAULTY).commit()
    result = project.write(files).json("diff")
    first = result["changes"][0]
    assert (first["kind"], first["path"]) == ("gate-loosened", *files)
    assert [each["rule"] for each in first["hidden"]] == ["gpu-image-on-cpu-queue"]
    assert result["resolved"] == []
    project.commit()
    assert changes(project.write({"workers/b/notes.txt": ""})) == []


def test_a_baseline_that_grows(project):
    project.write({"workers/b/Dockerfile": SLIM + CPU}).commit()
    project.write(FAULTY).run("check", "--baseline", "accepted.json", "--update-baseline")
    result = project.json("diff", "--baseline", "accepted.json")
    assert (result["changes"][0]["path"], result["findings"]) == ("accepted.json", [])
    assert len(result["changes"][0]["hidden"]) == 1


def test_jobs_that_are_merged(job):
    head = "on: push\njobs:\n"
    one = "  %s:\n    runs-on: [self-hosted, linux-8gpu]\n    steps: [{run: %s}]\n"
    allocating = (one % (name, "bash ci/acquire_gpus.sh 2") for name in ("gemm", "scan"))
    job.write({WORKFLOW: head + "".join(allocating)}).commit()
    job.write({WORKFLOW: head + one % ("all", "python ci/gpu_task_queue.py --task 2 a b")})
    found = [(c["kind"], c["before"], c["after"]) for c in job.project.json("diff")["changes"]]
    assert found == [
        ("check-removed", "gemm", None),
        ("check-removed", "scan", None),
        ("allocation-changed", "adhoc", "queue"),
        ("check-added", None, "all"),
    ]
    assert "any rule that requires" in job.project.run("diff").out


def test_a_workloads_request(project):
    project.write({"compose.yaml": "services: {a: {image: ollama/ollama}}"}).commit()
    project.write({"compose.yaml": "services: {a: {image: ollama/ollama, gpus: [{count: 2}]}}"})
    assert [each["after"] for each in project.json("diff")["changes"]] == ["2 GPUs"]


def test_the_base_is_the_merge_base_with_the_target(fleet, monkeypatch):
    start = fleet.git("rev-parse", "HEAD")
    fleet.git("branch", "topic")
    fleet.write({"bases/lib.py": "on_main = 1"}).commit()
    fleet.git("checkout", "-q", "topic")
    tip = fleet.write({"workers/a/run.py": ""}).commit()
    assert changes(fleet) == changes(fleet, "main...") == ["rebuild workers/a/Dockerfile"]
    assert len(changes(fleet, "main")) == 3
    fleet.write({"workers/b/Dockerfile": "broken"})
    assert (
        changes(fleet, start, tip)
        == changes(fleet, f"{start}..{tip}")
        == changes(fleet, "HEAD^", "HEAD")
    )
    monkeypatch.setenv("GITHUB_BASE_REF", "release")
    assert "git fetch origin release" in fleet.run("diff").err


def test_an_annotation_goes_on_a_changed_line(fleet):
    done = fleet.write({"bases/Dockerfile": CUDA}).run("diff", "--format", "github")
    assert done.out.startswith("::error file=bases/Dockerfile,line=1,")


def test_text_from_the_repository_stays_text(fleet):
    fleet.write({"workers/[x](y)@team <b>/Dockerfile": SLIM + CPU})
    assert "\\[x\\]\\(y\\)\\@team &lt;b&gt;" in fleet.run("diff", "--format", "markdown").out


def test_a_base_that_cannot_be_read(project):
    project.write({**FAULTY, "labelcheck.toml": "nonsense = 1"}).commit()
    done = project.write({"labelcheck.toml": ""}).run("diff")
    assert (done.status, "labelcheck.toml:1" in done.err) == (1, True)


def test_no_repository(project):
    done = project.write(FLEET).run("diff")
    assert (done.status, "git init" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("option", "cure"), [("--depth=1", "--unshallow"), ("--filter=blob:none", "git archive")]
)
def test_a_clone_that_lacks_the_base_fetches_nothing(fleet, tmp_path, option, cure):
    fleet.git("config", "uploadpack.allowFilter", "true")
    fleet.write({"workers/b/Dockerfile": SLIM + CPU}).commit()
    fleet.git("clone", "-q", option, fleet.root.as_uri(), tmp_path / "clone")
    shutil.copytree(tmp_path / "clone", tmp_path / "before")
    done = fleet.run("diff", "HEAD^", "--root", tmp_path / "clone")
    assert (done.status, cure in done.err) == (2, True)
    assert_only_the_cache_differs(tmp_path / "before", tmp_path / "clone")


def test_no_filter_of_the_repository_runs(fleet):
    fleet.write({".gitattributes": "* filter=spy diff=spy\n", "workers/a/run.py": "x\n"})
    for key in ("filter.spy.clean", "filter.spy.smudge", "diff.spy.textconv", "core.fsmonitor"):
        fleet.git("config", key, "touch ran")
    assert changes(fleet) == ["rebuild workers/a/Dockerfile"]
    assert not (fleet.root / "ran").exists()


def test_a_configuration_that_is_not_tracked_serves_both_sides(project):
    project.write(FAULTY).commit()
    result = project.write({"mine.toml": ""}).json("diff", "--config", "mine.toml")
    assert (result["base_fault"], result["findings"]) == (None, [])


def test_a_workload_file_that_no_longer_parses_resolves_nothing(project):
    compose = "services:\n  cache:\n    image: redis:7\n    gpus: all\n"
    project.write({**FLEET, "compose.yaml": compose}).commit()
    result = project.write({"compose.yaml": compose + "  broken: [\n"}).json("diff")
    assert (result["changes"], result["resolved"]) == ([], [])


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [(b"\x7fELF\0old", b"\x7fELF\0new", 0), ("docker build .\n", "docker build bases\n", 2)],
)
def test_a_partial_clone_may_lack_a_program_but_not_a_script(
    fleet, tmp_path, before, after, status
):
    fleet.git("config", "uploadpack.allowFilter", "true")
    fleet.write({"server": before}).commit()
    fleet.write({"server": after}).commit()
    fleet.git("clone", "-q", "--filter=blob:none", fleet.root.as_uri(), tmp_path / "clone")
    shutil.copytree(tmp_path / "clone", tmp_path / "before")
    done = fleet.run("diff", "HEAD^", "--root", tmp_path / "clone")
    assert (done.status, "lacks server" in done.err) == (status, bool(status))
    assert_only_the_cache_differs(tmp_path / "before", tmp_path / "clone")


def test_a_program_that_neither_side_has_is_passed_over(fleet):
    fleet.write({"server": b"\x7fELF\0"}).commit()
    blob = fleet.git("rev-parse", "HEAD:server")
    (fleet.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    (fleet.root / "server").unlink()
    fleet.write({"workers/a/run.py": "print(2)\n"})
    assert changes(fleet) == ["rebuild workers/a/Dockerfile"]
    fleet.git("update-index", "--skip-worktree", "server")  # a sparse checkout may lack any file
    assert "cannot read server" in fleet.run("diff").err


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_a_baseline_is_seen_in_any_encoding_that_check_reads(project, encoding):
    project.write(FAULTY).commit()
    project.run("check", "--baseline", "accepted.json", "--update-baseline")
    project.write({"accepted.json": project.read("accepted.json").encode(encoding)})
    assert project.run("check", "--baseline", "accepted.json").status == 0
    assert changes(project) == ["gate-loosened accepted.json"]


def test_workers_that_share_a_name_are_told_apart_by_path(project):
    project.write({f"workers/{each}/server/Dockerfile": SLIM + CPU for each in "ab"}).commit()
    project.write({"workers/b/server/Dockerfile": CUDA + GPU})
    assert "queue-changed: workers/b/server/Dockerfile moves" in project.run("diff").out
