"""What git ignores is not read, and a failure of git is passed on."""

import contextlib
import io
import os
import shutil

import pytest

from labelcheck.cli.app import main
from labelcheck.errors import InputError
from labelcheck.files.disk import DiskTree

CUDA = "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\n"
CPU_WORKER = 'FROM python:3.12\nLABEL isGPUWorker="false"\n'
CPU_INDEX = "https://example.com/whl/cpu"
JOB = "on: push\njobs:\n  t:\n    runs-on: [self-hosted, gpu]\n    steps: [{run: bash local.sh}]\n"
# In each project, git ignores the files whose names have `local` in them.
PROJECTS = {
    "sourced": {
        "Dockerfile": "ARG BASE\nFROM $BASE\n",
        "build.sh": ". local.env\ndocker build --build-arg BASE=$BASE .\n",
        "local.env": "BASE=nvidia/cuda:12.4.1-base-ubuntu22.04\n",
    },
    "requirements": {
        "Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install -r local/r.txt\n",
        "local/r.txt": "cupy-cuda12x\n",
    },
    "included": {
        "compose.yaml": "include: [local.yaml]\nservices: {a: {image: debian}}\n",
        "local.yaml": "services: {b: {image: vllm/vllm-openai}}\n",
    },
    "make": {
        "Dockerfile": "FROM debian\n",
        "Makefile": "-include local.mk\nall:\n\tdocker build -t $(TAG) .\n",
        "local.mk": "TAG = a:gpu\n",
    },
    "script": {".github/workflows/ci.yml": JOB, "local.sh": "CUDA_VISIBLE_DEVICES=3 python a.py"},
    "module": {
        "workers/a/Dockerfile": CPU_WORKER + "COPY . .\nCMD python a.py\n",
        "workers/a/a.py": "import local\n",
        "workers/a/local.py": "import torch\ntorch.ones(1).cuda()\n",
    },
}


@pytest.mark.parametrize("name", PROJECTS)
def test_a_working_copy_and_a_fresh_clone_give_one_answer(project, tmp_path, name):
    project.write(PROJECTS[name] | {".gitignore": "local*\n"}).commit()
    project.git("clone", "-q", ".", tmp_path / "clone")
    for command in ("check", "images", "workloads", "jobs"):
        assert project.json(command) == project.json(command, "--root", tmp_path / "clone")


@pytest.mark.parametrize(
    "steps",
    [
        "COPY local.conf /etc/pip.conf\nRUN pip install torch",
        "COPY . /app\nENV PIP_CONFIG_FILE=/app/local.conf\nRUN pip install torch",
        "COPY local.conf /uv.toml\nRUN uv pip install --system torch",
    ],
)
def test_an_index_that_an_ignored_file_may_set_is_unknown(project, steps):
    project.write({"Dockerfile": f"FROM python:3.12\n{steps}\n", ".gitignore": "local*\n"}).commit()
    project.write({"local.conf": f"[global]\nindex-url = {CPU_INDEX}\n"})
    assert project.json("explain", "Dockerfile")["verdict"] == "unknown"


def test_a_link_does_not_lead_to_an_ignored_file(project):
    project.write({".gitignore": ".env\n", ".env": "A=1"})
    (project.root / "link").symlink_to(".env")
    project.commit()
    with pytest.raises(InputError, match="ignored by git"):
        DiskTree(project.root).read("link")


def test_an_ignored_file_is_read_where_the_user_names_it(project):
    project.write({".gitignore": "made/\n", "Dockerfile": "FROM debian\n"}).commit()
    project.write({"made/Dockerfile": CUDA, "made/c.toml": "label = 'x'"})
    for path in ("made", "made/Dockerfile"):
        assert project.json("explain", path, "--config", "made/c.toml")["verdict"] == "gpu"
    project.write({"labelcheck.toml": "[[builds]]\ndockerfile = 'made/Dockerfile'"})
    assert "made/Dockerfile" in [image["path"] for image in project.json("images")["images"]]


@pytest.mark.parametrize("command", ["check", "fix"])
def test_an_ignored_path_on_the_command_line_is_named(project, command):
    project.write({".gitignore": "made/\n", "workers/a/Dockerfile": CPU_WORKER}).commit()
    project.write({"made/Dockerfile": CUDA})
    warning = "made/Dockerfile is not checked: it is ignored by git"
    for others, status in (([], 2), (["workers"], 0)):
        done = project.run(command, "made/Dockerfile", *others)
        assert (done.status, warning in done.err) == (status, True)


def test_a_warning_from_git_is_no_failure(project):
    project.write({"part/workers/a/Dockerfile": CPU_WORKER, "names": ""}).commit()
    (project.root / ".gitignore").symlink_to("names")  # git warns that it does not follow this
    assert project.run("check", "--root", "part").status == 0


def test_an_ignored_configuration_is_a_blind_spot(project):
    project.write({".gitignore": "*.toml\n", "Dockerfile": CUDA, "labelcheck.toml": "?"}).commit()
    [spot] = project.json("check")["blind_spots"]
    assert (spot["path"], "--config" in spot["message"]) == ("labelcheck.toml", True)


def test_a_root_deep_in_an_ignored_folder_is_checked(project):
    project.write({".gitignore": "made\n", "made/a/b/Dockerfile": CUDA}).commit()
    assert DiskTree(project.root / "made/a/b").files == ["Dockerfile"]


@pytest.mark.parametrize("command", ["check", "fix", "images", "diff HEAD", "manifest sync"])
def test_a_checkout_of_another_user_gets_the_reason_and_the_remedy(project, monkeypatch, command):
    project.write({"workers/a/Dockerfile": CPU_WORKER}).commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    done = project.run(*command.split())
    assert (done.status, done.out) == (2, "")
    assert f"git config --global --add safe.directory {project.root}" in done.err


def test_a_checkout_needs_git_but_a_plain_folder_does_not(project, monkeypatch):
    project.write({"workers/a/Dockerfile": CPU_WORKER}).commit()
    monkeypatch.setenv("PATH", "")
    assert "install git" in project.run("check").err
    shutil.rmtree(project.root / ".git")
    assert project.run("check").status == 0


def test_an_inner_repository_that_git_cannot_read_is_a_blind_spot(project):
    project.write({"workers/a/Dockerfile": CPU_WORKER}).commit()
    project.write({"inner/.git": "gitdir: gone", "inner/Dockerfile": CUDA})
    [spot] = project.json("check")["blind_spots"]
    assert spot["path"] == "inner" and "not a git repository" in spot["message"]


def same_from_tree_and_commit(project):
    project.commit()
    from_tree = project.json("diff", "HEAD^")
    assert from_tree == project.json("diff", "HEAD^", "HEAD")
    return from_tree


def test_diff_gives_one_answer_for_a_submodule(project, tmp_path):
    project.write({"a/Dockerfile": CUDA + "LABEL isGPUWorker=false\n"}).commit()
    shutil.move(project.root, tmp_path / "inner")
    project.root.mkdir()
    os.chdir(project.root)
    project.write({"workers/b/Dockerfile": CPU_WORKER}).commit()
    project.git("submodule", "add", "-q", tmp_path / "inner", "workers/inner")
    answer = same_from_tree_and_commit(project)
    assert answer["findings"] == []
    assert [spot["path"] for spot in answer["blind_spots"]] == ["workers/inner"]
    assert project.findings() == ["gpu-image-on-cpu-queue workers/inner/a/Dockerfile:2"]


@pytest.mark.parametrize("place", ["moved", "../outside"])
def test_diff_gives_one_answer_for_a_linked_folder(project, place):
    files = {f"workers/{name}/Dockerfile": CPU_WORKER for name in "ab"}
    project.write(files | {"workers.tsv": "name\tqueue\na\tcpu\nb\tcpu\n"}).commit()
    (project.root / "workers/a").rename(project.root / place)
    (project.root / "workers/a").symlink_to(f"../{place}")
    answer = same_from_tree_and_commit(project)
    assert "workers/a" in [spot["path"] for spot in answer["blind_spots"]]


@pytest.mark.parametrize("arguments", [["check"], ["fix", "--diff"], ["--version"]])
def test_main_writes_to_a_redirected_output(project, arguments):
    project.write({"workers/a/Dockerfile": CUDA})
    expected = project.run(*arguments)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(arguments)
    assert (status, output.getvalue()) == expected[:2]


def test_a_damaged_repository_is_not_called_a_partial_clone(project):
    project.write({"workers/a/Dockerfile": CPU_WORKER}).commit()
    blob = project.git("rev-parse", "HEAD:workers/a/Dockerfile")
    (project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    done = project.run("diff", "HEAD")
    assert (done.status, "git fsck" in done.err) == (2, True)
