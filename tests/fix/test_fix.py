import os
import subprocess

import pytest

from labelcheck.fix.plan import plan_fixes
from labelcheck.fix.write import write
from labelcheck.project import Project

BASES = {"gpu": "FROM rocm/pytorch\n", "cpu": "FROM debian\n", "unknown": "FROM private\n"}
FILE = "workers/a/Dockerfile"
CONTESTED = {FILE: BASES["gpu"] + "LABEL isGPUWorker=false\n", "workers.tsv": "name,queue\na,CPU\n"}


def dockerfile(verdict, label):
    return BASES[verdict] + (f'LABEL isGPUWorker="{label}"\n' if label else "")


@pytest.mark.parametrize(
    ("row", "verdict", "label", "safe", "unsafe"),
    [
        ("cpu", "gpu", "false", "false", "true"),
        ("cpu", "gpu", None, None, "true"),
        ("cpu", "unknown", "true", "true", "false"),
        ("cpu", "unknown", None, "false", "false"),
        ("cpu", "cpu", "true", "false", "false"),
        ("gpu", "cpu", "false", "false", "false"),
        ("gpu", "cpu", None, "true", "true"),
        ("gpu", "unknown", "what", "true", "true"),
        ("typo", "cpu", None, None, None),
        (None, "gpu", "false", "true", "true"),
        (None, "cpu", "what", "what", "false"),
        (None, "cpu", "flase", "false", "false"),
        (None, "cpu", "true", "true", "false"),
        (None, "cpu", "Yes", "true", "false"),
        (None, "unknown", None, None, "true"),
        (None, "unknown", "0", "false", "false"),
    ],
)
def test_the_table(project, row, verdict, label, safe, unsafe):
    for flags, expected in (([], safe), (["--unsafe"], unsafe)):
        project.write({"workers.tsv": f"name,queue\na,{row}\n"} if row else {})
        project.write({FILE: dockerfile(verdict, label)}).run("fix", *flags)
        assert project.read(FILE) == dockerfile(verdict, expected)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("LABEL a=1  isGPUWorker='no' \\\n b=2", "LABEL a=1  isGPUWorker='true' \\\n b=2"),
        ("LABEL isGPUWorker no\n", "LABEL isGPUWorker true\n"),
        ("LABEL isGPUWorker= a=1\n", 'LABEL isGPUWorker="true" a=1\n'),
        ("LABEL a=1\r\nCMD x\r\n", 'LABEL a=1\r\nLABEL isGPUWorker="true"\r\nCMD x\r\n'),
        ("RUN <<E\nx\nE", 'RUN <<E\nx\nE\nLABEL isGPUWorker="true"\n'),
        ("LABEL a=1 \\\n", 'LABEL isGPUWorker="true"\nLABEL a=1 \\\n'),
    ],
)
def test_edits(project, before, after):
    project.write({FILE: (BASES["gpu"] + before).encode()})
    os.chmod(FILE, 0o751)
    assert project.run("fix").status == 0
    assert (project.read(FILE), os.stat(FILE).st_mode & 0o777) == (BASES["gpu"] + after, 0o751)


def test_a_label_from_a_parent_stage_is_overridden(project):
    text = "FROM rocm/pytorch AS common\nLABEL isGPUWorker=false\nFROM common\n"
    [fix] = project.write({FILE: text}).json("fix")["fixes"]
    assert (fix["old"], fix["new"], fix["applied"]) == ("false", "true", True)
    assert project.read(FILE) == text + 'LABEL isGPUWorker="true"\n'


def test_label_and_row_move_together(project, snapshot):
    assert project.write(CONTESTED).run("fix").out == snapshot(name="withheld")
    assert project.run("fix", "--unsafe").out == snapshot(name="unsafe")
    assert project.read("workers.tsv") == "name,queue\na,GPU\n"


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({FILE: BASES["gpu"] + "ARG G=no\nLABEL isGPUWorker=$G\n"}, "computed"),
        ({FILE: BASES["gpu"] + "LABEL isGPUWorker no # for now\n"}, "followed by"),
        (
            {FILE: BASES["gpu"], "b.sh": "docker build --label isGPUWorker=no workers/a"},
            "the build sets",
        ),
        (
            {FILE: BASES["gpu"], "labelcheck.toml": "manifest = 'x'\nmanifest_optional = true"},
            "absent",
        ),
        (
            {
                FILE: CONTESTED[FILE],
                "../w.tsv": "name,queue\na,cpu\n",
                "labelcheck.toml": "manifest = '../w.tsv'",
            },
            "outside the root",
        ),
        ({FILE: BASES["cpu"], "workers.tsv": "name,queue\na,cpu\na,gpu\n"}, "row has a fault"),
        (
            {
                FILE: "ARG B=debian\nFROM $B\n",
                "b.sh": "docker build workers/a\ndocker build --build-arg B=rocm/pytorch workers/a",
            },
            "different labels",
        ),
        (
            {
                FILE: dockerfile("cpu", "true"),
                "workers/b/Dockerfile": "FROM a\nRUN pip install 'jax[cuda12]'\n",
                "workers.tsv": "name,queue\na,cpu\nb,gpu\n",
                "b.sh": "docker build -t a workers/a",
            },
            "workers/b/Dockerfile inherits it",
        ),
    ],
)
def test_withheld(project, files, reason):
    fixes = project.write(files).json("fix", "--unsafe")["fixes"]
    assert {(fix["applied"], reason in fix["withheld"]) for fix in fixes} == {(False, True)}
    assert {name: project.read(name) for name in files} == files


@pytest.mark.parametrize(
    "config", ['rules.missing-label = "off"', 'ignore."workers/**" = ["missing-label"]']
)
def test_a_silenced_finding_is_not_fixed(project, config):
    assert project.write({FILE: BASES["cpu"], "labelcheck.toml": config}).json("fix")["fixes"] == []


def test_paths_narrow_what_is_written(project):
    project.write({FILE: BASES["cpu"], "workers/b/Dockerfile": BASES["cpu"]})
    assert project.run("fix", "workers/b").status == 0
    assert project.findings() == [f"missing-label {FILE}:1"]


def test_the_diff_applies(project):
    before = "\ufeffFROM debian\r\n# é\r\nCMD x".encode()
    project.write({"workers/a b/Dockerfile": before})
    done = project.run("fix", "--diff")
    assert (done.status, project.read("workers/a b/Dockerfile")) == (1, before.decode())
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=done.out.encode(), check=True)
    assert project.run("fix", "--diff")[:2] == (0, "")


def test_a_file_that_changed_meanwhile_is_left_alone(project):
    plan = plan_fixes(Project.load(project.write(CONTESTED).root), unsafe=True)
    project.write({"workers.tsv": "name,queue\na,cpu\nb,cpu\n"})
    assert "changed since it was read" in write(plan)[FILE]
    assert project.read(FILE) == CONTESTED[FILE]


def test_a_read_only_file_does_not_stop_the_others(project):
    project.write({FILE: BASES["cpu"], "workers/b/Dockerfile": BASES["cpu"]})
    os.chmod(FILE, 0o444)
    done = project.run("fix")
    assert (done.status, "read-only" in done.err) == (2, True)
    assert project.findings() == [f"missing-label {FILE}:1"]


@pytest.mark.parametrize(
    ("call", "failure", "status"),
    [("fsync", OSError(28, "No space left on device"), 2), ("replace", KeyboardInterrupt(), 130)],
)
def test_a_failure_on_the_second_file_undoes_the_first(project, monkeypatch, call, failure, status):
    real, calls = getattr(os, call), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise failure
        return real(*arguments)

    project.write(CONTESTED)
    monkeypatch.setattr(os, call, failing)
    assert project.run("fix", "--unsafe").status == status
    left = {
        path.relative_to(project.root).as_posix()
        for path in project.root.rglob("*")
        if path.is_file()
    }
    assert {name: project.read(name) for name in left} == CONTESTED


def test_links(project):
    project.write({"../outside/Dockerfile": BASES["cpu"], "shared/recipe": BASES["cpu"]})
    for name, target in (
        ("in", "shared/recipe"),
        ("too", "shared/recipe"),
        ("out", "../outside/Dockerfile"),
    ):
        os.makedirs(f"workers/{name}")
        os.symlink(f"../../{target}", f"workers/{name}/Dockerfile")
    assert project.run("fix").status == 1
    assert project.findings() == ["unreadable-file workers/out/Dockerfile:1"]
    assert os.path.islink("workers/in/Dockerfile")
    assert project.read("../outside/Dockerfile") == BASES["cpu"]


def test_a_row_moves_nothing_while_its_rule_is_off(project):
    files = {
        "workers.tsv": "name,queue\na,cpu\n",
        "labelcheck.toml": 'rules.manifest-mismatch="off"',
    }
    [fix] = project.write({FILE: dockerfile("cpu", "true"), **files}).json("fix")["fixes"]
    assert (fix["applied"], project.read(FILE)) == (False, dockerfile("cpu", "true"))


def test_a_withheld_move_of_a_row_names_the_row(project):
    [fix] = project.write({**CONTESTED, FILE: dockerfile("gpu", "true")}).json("fix")["fixes"]
    assert (fix["path"], fix["old"], fix["new"], fix["applied"]) == (
        "workers.tsv",
        "cpu",
        "gpu",
        False,
    )


@pytest.mark.parametrize(
    "files",
    [
        {"workers/a/Dockerfile": "FROM debian\nRUN GPU_CHOICE=A ./downloaded.sh\n"},
        {"workers/a-gpu/Dockerfile": "FROM debian\n"},
    ],
)
def test_false_is_not_written_against_a_sign_of_gpus(project, files):
    project.write(files).run("fix")
    assert {name: project.read(name) for name in files} == files
