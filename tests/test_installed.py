"""labelcheck as users get it: from a git URL, and through pre-commit. These install packages."""

import os
import shutil
import subprocess
import sys

import pytest

from labelcheck.files.yamlfile import parse_yaml
from labelcheck.source import Source

CPU = "FROM debian\nLABEL isGPUWorker=false\n"
GIT = [
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "-c",
    "commit.gpgsign=false",
]


def run(*command, **options):
    return subprocess.run(
        command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )


def commit_all(folder):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Change"]):
        done = run(*GIT, *arguments, cwd=folder)
    return done


@pytest.fixture(scope="module")
def release(tmp_path_factory, checkout):
    """A repository that holds the working tree's product, committed or not."""
    folder = tmp_path_factory.mktemp("release")
    for name in ("labelcheck", "schemas", "docs"):
        shutil.copytree(
            checkout / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml", "action.yml"):
        shutil.copy(checkout / name, folder)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            patch.delenv(name)
        assert commit_all(folder).returncode == 0
        return folder, run("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()


@pytest.fixture
def hooked(project, release, tmp_path_factory, monkeypatch):
    def install(hook):
        monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path_factory.getbasetemp() / "pre-commit"))
        folder, revision = release
        config = f"repos:\n- repo: {folder.as_uri()}\n  rev: {revision}\n  hooks:\n  - id: {hook}\n"
        files = {"workers/a/Dockerfile": CPU, "workers/b/Dockerfile": CPU}
        project.write(
            {
                **files,
                "workers.tsv": "name,queue\na,cpu\nb,cpu\n",
                ".pre-commit-config.yaml": config,
            }
        )
        run("git", "init", "-q", check=True)
        run(sys.executable, "-m", "pre_commit", "install", check=True)
        first = commit_all(project.root)
        assert (first.returncode, "Checked" in first.stdout) == (0, False), first.stdout
        assert "Passed" in first.stdout
        return project

    return install


def test_the_hook_notices_a_commit_that_only_deletes_a_worker(hooked):
    project = hooked("labelcheck")
    shutil.rmtree("workers/b")
    done = commit_all(project.root)
    assert (done.returncode, "stale-manifest-row" in done.stdout) == (1, True)


def test_the_hook_notices_a_commit_that_only_edits_the_manifest(hooked):
    project = hooked("labelcheck").write({"workers.tsv": "name,queue\na,cpu\nb,gpu\n"})
    done = commit_all(project.root)
    assert (done.returncode, "manifest-mismatch" in done.stdout) == (1, True)


def test_the_fixing_hook_stops_the_commit_once(hooked):
    project = hooked("labelcheck-fix").write({"workers/b/Dockerfile": CPU.replace("false", "no")})
    assert commit_all(project.root).returncode == 1
    assert project.read("workers/b/Dockerfile") == CPU
    assert commit_all(project.write({"README.md": "A change."}).root).returncode == 0


def test_the_action_installs_a_wheel_and_passes_inputs_as_text(project, release, tmp_path):
    folder, _ = release
    action = parse_yaml(Source("action.yml", (folder / "action.yml").read_text())).plain()
    odd = "a b $(touch pwned)"
    project.write({f"{odd}/workers/a/Dockerfile": "FROM debian\n", f"{odd}/labelcheck.toml": ""})
    given = {"root": odd, "python": sys.executable}
    inputs = {
        f"${{{{ inputs.{n} }}}}": given.get(n, i["default"]) for n, i in action["inputs"].items()
    }
    runner = {**os.environ, "RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(folder)}
    runner["GITHUB_OUTPUT"] = str(tmp_path / "outputs")
    project.commit()
    runner["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"  # as in a container job
    inputs["${{ steps.look.outputs.python || steps.fetch.outputs.python-path }}"] = sys.executable

    _, install, check = (
        run(
            "bash",
            "-eo",
            "pipefail",
            "-c",
            step["run"],
            env=runner | {k: inputs[v] for k, v in step["env"].items()},
        )
        for step in action["runs"]["steps"]
        if "run" in step
    )
    assert (tmp_path / "outputs").read_text() == f"python={sys.executable}\n"

    assert install.returncode == 0, install.stdout
    assert (check.returncode, check.stdout.startswith(f"::error file={odd}/")) == (1, True)
    assert not os.path.exists("pwned")


def test_the_action_fetches_a_python_where_none_is_fit(checkout, tmp_path):
    action = parse_yaml(Source("action.yml", (checkout / "action.yml").read_text())).plain()
    look, fetch, *_ = action["runs"]["steps"]
    (tmp_path / "python3").symlink_to(shutil.which("false"))
    outputs = tmp_path / "outputs"
    runner = {"PATH": str(tmp_path), "PYTHON": "python3", "GITHUB_OUTPUT": str(outputs)}
    assert run(shutil.which("bash"), "-e", "-c", look["run"], env=runner).returncode == 0
    assert not outputs.exists()
    assert fetch["if"] == "steps.look.outputs.python == ''"
