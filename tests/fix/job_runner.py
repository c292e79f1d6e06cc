"""Runs a job's steps as GitHub does, against stand-ins for the queue and the job's programs."""

import json
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

from ruamel.yaml import YAML

from tests.jobs import WORKFLOW

# As the real queue does, it runs the task in a copy of the checkout, and exits with 0 or 1.
QUEUE = """
    import os, shutil, subprocess, sys, tempfile
    _, flag, ranks, name, command = sys.argv
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(os.environ["GITHUB_WORKSPACE"], folder, dirs_exist_ok=True)
        env = {**os.environ, "GPU_DEVICES": f"cards-{ranks}"}
        sys.exit(bool(subprocess.call(["bash", "-c", command], cwd=folder, env=env)))
"""
# It records how it was called, and writes a result. It fails if its first argument is $FAILING.
PROGRAM = """
import json, os, sys
own = ("TASK_", "_", "SHLVL", "OLDPWD")
env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
with open(os.environ["RECORD"], "a") as record:
    print(json.dumps([sys.argv[1:], os.getcwd(), env]), file=record)
os.makedirs("results", exist_ok=True)
with open(f"results/{sys.argv[1]}", "w") as result:
    result.write("done")
sys.exit(3 * (sys.argv[1] == os.environ["FAILING"]))
"""


class Outcome(NamedTuple):
    calls: list  # of `work` and of actions, in order
    passes: bool
    files: dict  # what the checkout holds in the end
    releases: int


def run_job(project, folder, values, failing):
    """Run the job `test` in a fresh `folder`, with `values` for its expressions."""
    shutil.rmtree(folder, ignore_errors=True)
    workspace = shutil.copytree(project.root, folder / "workspace")
    (folder / "work").write_text(f"#!{sys.executable} -S{PROGRAM}")
    (folder / "work").chmod(0o755)
    (folder / "python3").symlink_to(sys.executable)
    files = {name: folder / name for name in ("RECORD", "RELEASES", "GITHUB_ENV", "GITHUB_OUTPUT")}
    for path in files.values():
        path.touch()
    job = YAML(typ="safe").load(project.read(WORKFLOW))["jobs"]["test"]
    passes, contexts = True, dict(values)

    def fill(text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: contexts.get(match[1], ""), str(text))

    for written in job["steps"]:
        step = job.get("defaults", {}).get("run", {}) | written
        if not {None: passes, "always()": True, "failure()": not passes}[step.get("if")]:
            continue
        if "uses" in step:
            with files["RECORD"].open("a") as record:
                print(json.dumps([step["uses"], _contents(workspace)]), file=record)
            continue
        env = job.get("env", {}) | _variables(files["GITHUB_ENV"])
        contexts |= {f"env.{name}": value for name, value in env.items()}
        env |= {name: fill(value) for name, value in step.get("env", {}).items()}
        env |= {name: str(path) for name, path in files.items()}
        env |= {"PATH": f"{folder}:{os.environ['PATH']}", "GITHUB_WORKSPACE": str(workspace)}
        (folder / "step.sh").write_text(fill(step["run"]))
        flags = ["-eo", "pipefail"] if step.get("shell") else ["-e"]
        passes &= not subprocess.call(
            ["bash", *flags, folder / "step.sh"],
            cwd=workspace / step.get("working-directory", ""),
            env=env | {"FAILING": failing},
        )
        outputs = _variables(files["GITHUB_OUTPUT"]).items()
        contexts |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs}
        files["GITHUB_OUTPUT"].write_text("")
    calls = [json.loads(line) for line in files["RECORD"].read_text().splitlines()]
    return Outcome(calls, passes, _contents(workspace), len(files["RELEASES"].read_text()))


def _variables(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


def _contents(workspace):
    paths = (path for path in workspace.rglob("*") if path.is_file())
    named = {str(path.relative_to(workspace)): path for path in paths}
    return {name: path.read_text() for name, path in named.items() if not name.startswith(".")}
