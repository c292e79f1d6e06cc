import pytest

CPU = 'FROM python:3.12-slim\nLABEL isGPUWorker="false"\n'
FAULTY = 'FROM nvidia/cuda:12.4.1-base-ubuntu22.04\nLABEL isGPUWorker="false"\n'
WORKFLOW = "on: push\njobs:\n  t:\n    runs-on: [self-hosted, linux-8gpu]\n    steps: [{run: ls}]\n"
MANY_BUILDS = "services:\n" + "".join(
    f"  s{n}: {{build: {{context: workers/a, args: {{N: '{n}'}}}}}}\n" for n in range(257)
)


@pytest.fixture
def spots(project):
    project.write({"workers/a/Dockerfile": CPU})

    def spots(*arguments):
        found = project.json("check", *arguments)["blind_spots"]
        return [f"{spot['path']}: {spot['message']}" for spot in found]

    return spots


@pytest.mark.parametrize(
    ("files", "path", "words"),
    [
        ({"svc/Dockerfile": "FROM a\nLABEL isGpuWorker=1"}, "svc/Dockerfile", "`isGpuWorker`"),
        ({".labelcheck.toml": ""}, ".labelcheck.toml", "called labelcheck.toml"),
        ({"labelchek.toml": ""}, "labelchek.toml", "called labelcheck.toml"),
        ({"labelcheck.toml.txt": ""}, "labelcheck.toml.txt", "called labelcheck.toml"),
        ({"labelcheck.yml": ""}, "labelcheck.yml", "called labelcheck.toml"),
        ({"labelcheck.toml": "", "pyproject.toml": "[tool.labelcheck]"}, "pyproject.toml", "first"),
        (
            {
                "labelcheck.toml": "runners.linux-8gpus.gpus = 8",
                ".github/workflows/a.yml": WORKFLOW,
            },
            "labelcheck.toml",
            "`linux-8gpus`, and `linux-8gpu`",
        ),
        ({"compose.yaml": "services: {b: {build: old}}"}, "compose.yaml", "old/Dockerfile"),
        ({"compose.yaml": MANY_BUILDS}, "workers/a/Dockerfile", "256"),
        (
            {
                "base/Dockerfile": "FROM debian:12",
                "workers/b/Dockerfile": "FROM acme/core:1\nLABEL isGPUWorker=false",
                "build.sh": "docker build -t acme/core:2 base",
            },
            "workers/b/Dockerfile",
            "acme/core:2",
        ),
    ],
)
def test_each_is_named_once(project, spots, files, path, words):
    project.write(files)
    [spot] = spots()
    assert spot.startswith(f"{path}: ") and words in spot
    done = project.run("check")
    assert (done.status, done.err.count("\n")) == (0, 1) and "1 blind spot" in done.out


@pytest.mark.parametrize(
    "files",
    [
        {"svc/Dockerfile": "FROM a\nLABEL isCPUWorker=1"},
        {"labelcheck.json": "[]", "labelcheck-baseline.json": "", "labelcheck.sarif": ""},
        {"labelcheck.toml": "", "labelcheck.ci.toml": ""},
        {"labelcheck.toml": "runners.spare-a100.gpus = 8", ".github/workflows/a.yml": WORKFLOW},
        {"labelcheck.toml": "runners.'linux-*'.gpus = 8", ".github/workflows/a.yml": WORKFLOW},
    ],
)
def test_look_alikes_are_quiet(project, spots, files):
    project.write(files)
    assert spots() == []


def test_links_that_are_not_followed(project, spots, tmp_path):
    project.write({"services/b/Dockerfile": "FROM debian:12", "docs/a.md": ""})
    links = {"workers/b": "../services/b", "workers/c": tmp_path, "mirror": "services", "d": "docs"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    assert [spot.partition(":")[0] for spot in spots()] == ["workers/b", "workers/c"]
    project.write({"labelcheck.toml": "exclude = ['workers/b', 'workers/c']"})
    assert spots() == []


def test_a_sparse_checkout_matters_only_for_files_that_are_read(project, spots):
    project.write({"workers/b/Dockerfile": FAULTY, "docs/a.md": ""}).commit()
    project.git("sparse-checkout", "set", "workers/a")
    assert spots() == ["workers/b: not checked: it is outside the sparse checkout"]
    project.git("sparse-checkout", "set", "docs")
    done = project.run("check")
    assert done.status == 2 and "outside the sparse checkout" in done.err


def test_a_worker_with_no_built_image(project, spots):
    project.write({"images.json": '[{"RepoTags": ["other"], "Config": {}}]'})
    [spot] = spots("--images", "images.json")
    assert spot.startswith("workers/a/Dockerfile: none of the built images")


def test_they_reach_the_job_summary_and_can_be_findings(project, spots, tmp_path, monkeypatch):
    project.write({"labelcheck.toml": "rules.unverified = 'error'", ".labelcheck.toml": ""})
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    assert project.findings() == ["unverified .labelcheck.toml:1"]
    assert "#### Blind spots\n\n- .labelcheck.toml" in (tmp_path / "summary").read_text()


def test_what_is_silenced_is_counted(project):
    inline = FAULTY.replace("LABEL", "# labelcheck: ignore[gpu-image-on-cpu-queue]\nLABEL")
    config = "ignore.'workers/b' = ['gpu-image-on-cpu-queue']"
    project.write({"workers/a/Dockerfile": inline, "workers/b/Dockerfile": FAULTY})
    assert project.write({"labelcheck.toml": config}).json("check")["summary"]["silenced"] == 2
    assert project.run("check").out.endswith("no findings; 2 silenced.\n")


def test_the_summary_says_where_the_unjudged_are_listed(project):
    project.write({"workers/a/Dockerfile": "FROM acme/private\nLABEL isGPUWorker=true"})
    assert "1 could not be judged: see `labelcheck workers`" in project.run("check").out


@pytest.mark.parametrize(
    ("heading", "meant"),
    [
        ("accelarator", "accelerator"),
        ("requestMemry", "memory_mb"),
        ("gpu", "gpus"),
        ("team", None),
    ],
)
def test_a_near_miss_of_a_column(project, heading, meant):
    manifest = f"name\tqueue\t{heading}\na\tcpu\t1\n"
    worker = "FROM debian\nLABEL isGPUWorker=false\n"
    project.write({"workers/a/Dockerfile": worker, "workers.tsv": manifest})
    said = [spot["message"] for spot in project.json("check")["blind_spots"]]
    assert said == [f"the column `{heading}` is not checked; did you mean `{meant}`?"] * bool(meant)
