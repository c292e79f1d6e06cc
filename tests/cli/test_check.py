"""`check` as a whole: configuration, ignores, paths and exit statuses."""

import shutil

import pytest

CUDA = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\n"
WRONG = {"workers/a/Dockerfile": f"{CUDA}LABEL isGPUWorker=false\n"}
IGNORE = "# labelcheck: ignore[gpu-image-on-cpu-queue] converts only\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["check"],
        ["check", "--format", "json", "workers/track"],
        ["check", "--format", "github"],
        ["check", "--format", "gitlab"],
        ["workers", "--all"],
        ["explain", "workers/segment"],
        ["fix", "--diff", "--unsafe"],
    ],
    ids=" ".join,
)
def test_output_on_the_example(project, checkout, snapshot, arguments):
    shutil.copytree(checkout / "fixtures/imaging", project.root, dirs_exist_ok=True)
    done = project.run(*arguments)
    assert f"{done.out}--- standard error\n{done.err}--- status {done.status}" == snapshot


def test_a_clean_project_gets_one_line(project):
    done = project.write({"workers/a/Dockerfile": f"{CUDA}LABEL isGPUWorker=true\n"}).run("check")
    summary = "Checked 1 worker with no manifest (0 could not be judged): no findings.\n"
    assert done == (0, summary, "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("LABEL isGpuWorker=true", "`isGpuWorker` is misspelt"),
        ("LABEL is_gpu_worker=true", "`is_gpu_worker` is misspelt"),
        ("LABEL isGPUWorker=true\nFROM debian", "discarded"),
    ],
)
def test_a_missing_label_says_what_came_close(project, text, words):
    [finding] = project.write({"workers/a/Dockerfile": CUDA + text}).json("check")["findings"]
    assert words in finding["message"]


@pytest.mark.parametrize(
    ("config", "flags", "status"),
    [
        ("", [], 1),
        ('rules.gpu-image-on-cpu-queue = "warning"', [], 0),
        ('rules.gpu-image-on-cpu-queue = "warning"', ["--fail-on", "warning"], 1),
        ('rules.gpu-image-on-cpu-queue = "off"', ["--fail-on", "warning"], 0),
        ('ignore."workers/a/**" = ["gpu-image-on-cpu-queue"]', [], 0),
        ('ignore."workers/b/**" = ["gpu-image-on-cpu-queue"]', [], 1),
        ('bases."nvidia/cuda" = "cpu"', [], 0),
    ],
)
def test_severities(project, config, flags, status):
    assert project.write({**WRONG, "labelcheck.toml": config}).run("check", *flags).status == status


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("\n\nlable = 'x'", "labelcheck.toml:3: unknown key `lable`; did you mean `label`?"),
        ("[gpu_queue]\ncomand = 'x'", "labelcheck.toml:2: unknown key `comand`"),
        ("exclude = 'old'", "labelcheck.toml:1: `exclude` must be a list"),
        ("[rules]\nmising-label = 'off'", ":2: there is no rule `mising-label`; did you mean"),
        ("[rules]\nmissing-label = 'no'", ":2: `missing-label` must be off or warning or error"),
        ("[ignore]\na = [\n'nope']", ":3: there is no rule `nope`"),
        ("[runners.a]\ngpus = -1", ":2: `gpus` must be at least 0"),
        ("[accelerators.X]\ngpus_per_node = 1\ngpu = 'Z9'", ":3: unknown GPU `Z9`"),
        ("a = 1\nb = ", "labelcheck.toml:2: not valid TOML"),
    ],
)
def test_a_faulty_configuration_stops_the_run(project, config, message):
    done = project.write({**WRONG, "labelcheck.toml": config.encode()}).run("check")
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_configuration_however_saved(project, encoding):
    config = "# größe\r\n[tool.labelcheck]\r\nexclude = ['workers/é']\r\n".encode(encoding)
    project.write({**WRONG, "workers/é/Dockerfile": CUDA, "pyproject.toml": config})
    assert project.findings() == ["gpu-image-on-cpu-queue workers/a/Dockerfile:2"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{IGNORE}\n# more\nLABEL a=b \\\n isGPUWorker=false", []),
        (f"LABEL a=b \\\n{IGNORE} isGPUWorker=false\nCMD x", []),
        (
            f"{IGNORE}CMD x\nLABEL isGPUWorker=false",
            ["unused-ignore:2", "gpu-image-on-cpu-queue:4"],
        ),
        (f"LABEL isGPUWorker=true\n{IGNORE}", ["unused-ignore:3"]),
        (f"RUN <<E\n{IGNORE}E\nLABEL isGPUWorker=false", ["gpu-image-on-cpu-queue:5"]),
        ("# labelcheck: ignore[nope]\nLABEL isGPUWorker=true", ["invalid-ignore:2"]),
        ("# labelcheck: ignore\nLABEL isGPUWorker=true", ["invalid-ignore:2"]),
        ("# labelcheck: ignore[stale-image, unverified]\nLABEL isGPUWorker=true", []),
    ],
)
def test_inline_ignores(project, text, expected):
    found = project.write({"workers/a/Dockerfile": CUDA + text}).findings()
    assert [each.replace(" workers/a/Dockerfile", "") for each in found] == expected


def test_a_path_keeps_the_findings_that_touch_it(project):
    project.write(
        {
            "base/Dockerfile": CUDA,
            "b.sh": "docker build -t base base",
            "workers/a/Dockerfile": "FROM base\nLABEL isGPUWorker=false\n",
            "workers/ab/Dockerfile": CUDA,
        }
    )
    for path in ("base/Dockerfile", "workers/a"):
        assert project.findings(path) == ["gpu-image-on-cpu-queue workers/a/Dockerfile:2"]


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({}, [], "no worker, image, workload or workflow"),
        ({"docs/Dockerfile_Test": CUDA}, [], "workers --all"),
        (WRONG, ["gone"], "gone does not exist"),
        ({**WRONG, "notes.txt": ""}, ["notes.txt"], "nothing to check in notes.txt"),
        ({**WRONG, "docs/Dockerfile_Test": CUDA}, ["docs/Dockerfile_Test"], "left out"),
        ({**WRONG, "a/workers.tsv": "", "b/workers.tsv": ""}, [], "several manifests"),
        (WRONG, ["--root", "gone"], "not a folder"),
        (WRONG, ["--config", "gone.toml"], "gone.toml"),
        (WRONG, ["--format", "xml"], "xml"),
    ],
)
def test_a_run_that_checks_nothing_does_not_pass(project, files, arguments, message):
    done = project.write(files).run("check", *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_rules_are_listed_and_explained(project):
    assert "missing-label" in [rule["name"] for rule in project.json("rules")["rules"]]
    assert project.run("rules", "missing-label").out.startswith(
        "missing-label (error)\n\nThe final image"
    )
    assert "did you mean `missing-label`" in project.run("rules", "mising-label").err


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"labelcheck.toml": 'workers = ["workers/**", "servcies/**"]'}, "servcies/** matches no"),
        ({"workers.tsv": "a\tcpu\t32000\n"}, "numbers are not checked until a header"),
    ],
)
def test_a_blind_spot_is_named(project, files, warning):
    project.write({"workers/a/Dockerfile": "FROM debian\nLABEL isGPUWorker=false\n"})
    assert project.run("check").err == ""
    done = project.write(files).run("check")
    assert done.status == 0
    assert warning in done.err


def test_a_path_outside_the_root_is_not_passed_over(project):
    worker = "FROM debian\nLABEL isGPUWorker=false\n"
    project.write({"workers/a/Dockerfile": worker, "../other/workers/a/Dockerfile": worker})
    done = project.run("check", "workers/a", "../other/workers/a")
    assert done.status == 2
    assert "../other/workers/a lies outside the root" in done.err


def test_the_list_of_commands_cuts_no_description_short(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in project.run("--help").out.partition("Commands:")[2]
