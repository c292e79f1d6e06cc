import os
import subprocess

import pytest

from labelcheck.knowledge.file_names import affix

PLAIN = "FROM debian\n"
LABELLED = "FROM debian\nLABEL isGPUWorker=false\n"


def workers(project):
    return {each["path"]: each["name"] for each in project.json("workers")["workers"]}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Dockerfile", ""),
        ("containerfile", ""),
        ("Dockerfile.gpu", "gpu"),
        ("DOCKERFILE_M1", "M1"),
        ("Dockerfile-cuda12.4", "cuda12.4"),
        ("api.Dockerfile", "api"),
        ("Dockerfile.py", "py"),
        ("dockerfile.py", None),
        *[
            (f"Dockerfile{end}", None)
            for end in (".dockerignore", ".md", ".orig", ".bak", ".j2", "s", ".gpu~")
        ],
    ],
)
def test_dockerfile_names(name, expected):
    assert affix(f"a/{name}") == expected


def test_who_is_a_worker_and_why_not(project):
    project.write(
        {
            "workers/a/Dockerfile": "FROM acme/base\n",
            "workers/a/Dockerfile_M1": PLAIN,
            "workers/a/Dockerfile_Test": "FROM acme/a\n",
            "workers/a/tests/Dockerfile": PLAIN,
            "workers/test_worker/Dockerfile": PLAIN,
            "workers/base/Dockerfile": PLAIN,
            "workers/x.dockerfile": PLAIN,
            "workers/y/docker/Dockerfile": PLAIN,
            "labelled/Dockerfile": LABELLED,
            "listed/recipe": PLAIN,
            "docs/Dockerfile": "FROM node\n# LABEL isGPUWorker=false\n",
            "old/Dockerfile": LABELLED,
            "node_modules/workers/n/Dockerfile": LABELLED,
            "b.sh": "docker build -t acme/base workers/base; docker build -t acme/a workers/a",
            "workers.tsv": "path\tqueue\nlisted/recipe\tcpu\n",
            "labelcheck.toml": 'exclude = ["old/**"]',
        }
    )
    assert workers(project) == {
        "labelled/Dockerfile": "labelled",
        "listed/recipe": "listed",
        "workers/a/Dockerfile": "a",
        "workers/a/Dockerfile_M1": "a:M1",
        "workers/test_worker/Dockerfile": "test_worker",
        "workers/x.dockerfile": "x",
        "workers/y/docker/Dockerfile": "y",
    }
    assert {e["path"]: e["reason"] for e in project.json("workers", "--all")["left_out"]} == {
        "docs/Dockerfile": "not under a workers/ folder",
        "old/Dockerfile": "matches `exclude`",
        "workers/a/Dockerfile_Test": "a test image",
        "workers/a/tests/Dockerfile": "a test image",
        "workers/base/Dockerfile": "a base image, of workers/a/Dockerfile",
    }


def test_the_workers_key_replaces_the_folder_rule(project):
    files = {"workers/a/Dockerfile": PLAIN, "svc/b/Dockerfile": PLAIN}
    project.write({**files, "labelcheck.toml": 'workers = ["svc/**"]'})
    assert list(workers(project)) == ["svc/b/Dockerfile"]


def test_only_untracked_ignored_files_are_skipped(project, monkeypatch):
    names = ["tracked", "untracked", "ignored", "new/ignored"]
    project.write({f"p/workers/{name}/Dockerfile": PLAIN for name in names})
    project.write({".gitignore": "tracked/\nignored/\n", "p/labelcheck.toml": ""})
    subprocess.run("git init -q && git add -f p/workers/tracked", shell=True, check=True)
    monkeypatch.chdir("p/workers")
    assert list(workers(project).values()) == ["tracked", "untracked"]


def test_git_runs_no_program_that_the_repository_names(project):
    project.write({"workers/a/Dockerfile": LABELLED})
    subprocess.run(
        "git init -q && git add . && git config core.fsmonitor 'touch ran'", shell=True, check=True
    )
    assert project.findings() == []
    assert not os.path.exists("ran")


def test_the_root_is_found_from_the_first_path(project, tmp_path):
    project.write(
        {
            "../other/workers/a/Dockerfile": PLAIN,
            "sub/labelcheck.toml": "",
            "sub/workers/b/Dockerfile": PLAIN,
        }
    )
    assert project.findings(tmp_path / "other") == ["missing-label workers/a/Dockerfile:1"]
    assert project.findings("sub/workers") == ["missing-label workers/b/Dockerfile:1"]


@pytest.mark.parametrize("folder", ["docker", "Docker", "dockerfile", "dockerfiles"])
def test_a_folder_for_dockerfiles_does_not_name_the_worker(project, folder):
    project.write({f"models/{name}/{folder}/Dockerfile": LABELLED for name in ("lung", "liver")})
    project.write({"workers.tsv": "name\tqueue\nlung\tcpu\nliver\tcpu\n"})
    assert sorted(workers(project).values()) == ["liver", "lung"]
    assert project.findings() == []


def test_a_folder_stands_for_the_only_worker_under_it(project):
    paths = [f"workers/{name}/build/Dockerfile" for name in ("lung", "liver")]
    project.write({**dict.fromkeys(paths, PLAIN), "docs/index.md": ""})
    assert project.run("explain", "workers/lung").out.startswith(paths[0])
    assert project.run("move", "workers/lung", "cpu").status == 0
    assert ["isGPUWorker" in project.read(path) for path in paths] == [True, False]
    assert "is ambiguous" in project.run("move", "workers", "cpu").err
    assert "workers has several Dockerfiles" in project.run("explain", "workers").err
    assert "there is no Dockerfile in docs" in project.run("explain", "docs").err
