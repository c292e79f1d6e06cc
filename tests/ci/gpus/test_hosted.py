import pytest

from labelcheck.engine.store import UnitStore
from labelcheck.files.disk import DiskTree
from labelcheck.project import Project

LAUNCH = "torchrun --nproc_per_node=2 train.py\n"
QUEUE = "python3 ci/gpu_task_queue.py --task 2 unit pytest"


def on_hosted(job, step, files):
    job.write({"train.py": 'init_process_group("nccl")\n', **files})
    return job.steps(f"- {step}", runner="ubuntu-latest")


@pytest.mark.parametrize(
    ("step", "files"),
    [
        ("run: bash ci/a.sh", {"ci/a.sh": "bash ci/b.sh\n", "ci/b.sh": LAUNCH}),
        ("run: ci/train", {"ci/train": "#!/bin/sh\n" + LAUNCH}),
        ("run: make train", {"Makefile": "include a.mk\n", "a.mk": "train:\n\t" + LAUNCH}),
        (f"run: bash ci/wrap.sh {LAUNCH}", {"ci/wrap.sh": '"$@"\n'}),
        ("{run: bash ci/a.sh, env: {TOOL: torchrun}}", {"ci/a.sh": "$TOOL --nproc 2 train.py\n"}),
        ("run: docker run --gpus all acme/dev pytest", {}),
        ("run: for t in ci/t/*.sh; do bash $t; done", {"ci/t/a.sh": LAUNCH}),
        ("run: for t in ci/t/*; do $t; done", {"ci/t/a.sh": LAUNCH}),
        ("{run: bash ci/test_$S.sh, env: {S: multi}}", {"ci/test_multi.sh": LAUNCH}),
        ("run: bash ci/a.sh b", {"ci/a.sh": 'bash "ci/${1}.sh"\n', "ci/b.sh": LAUNCH}),
        ("run: bash ${SCRIPT:-a.sh}", {"a.sh": LAUNCH}),
        ("run: bash ci/a.slurm", {"ci/a.slurm": LAUNCH}),
        ("run: gmake train", {"Makefile": "train:\n\t" + LAUNCH}),
        ("run: make -f Makefile.ci train", {"Makefile.ci": "train:\n\t" + LAUNCH}),
        ("run: make train", {"Makefile": "include a.inc\n", "a.inc": "train:\n\t" + LAUNCH}),
        ("run: . ./.env; docker run $F acme/dev pytest", {".env": "F='--gpus all'\n"}),
        ("run: bash a.sh", {"a.sh": "accelerate \\\n  launch train.py\n"}),
        ("run: python -m ci.gpu_task_queue --task 2 unit pytest", {}),
        ("run: python ci/start.py", {"ci/start.py": f"import os\nos.system('{QUEUE}')\n"}),
    ],
)
def test_gpu_work_is_found_however_it_is_reached(job, step, files):
    assert on_hosted(job, step, files).rules == ["gpu-job-on-cpu-runner"]


def test_scripts_that_never_speak_of_gpus_are_not_followed(job):
    files = {"ci/a.sh": "bash ci/b.sh\nif then (\n", "ci/b.sh": "# no torchrun\nbash ci/a.sh\n"}
    assert on_hosted(job, "run: bash ci/a.sh", files).listed["allocation"] == "none"


def test_a_label_like_githubs_to_which_the_configuration_gives_gpus(job):
    job.write({"labelcheck.toml": "runners.ubuntu-latest-16-cores.gpus = 2"})
    job.script("flock /tmp/gpu0.lock pytest", runner="ubuntu-latest-16-cores")
    assert job.rules == ["adhoc-allocator"]


@pytest.mark.parametrize(
    ("added", "is_stale"),
    [
        ("docs/guide.md", False),
        ("src/other.py", False),
        ("ci/other.sh", False),
        ("ci/lint.sh", True),
    ],
)
def test_only_a_script_that_a_step_names_makes_its_workflow_stale(project, added, is_stale):
    path, store = ".github/workflows/ci.yml", UnitStore()
    job = "{runs-on: ubuntu-latest, steps: [run: cd $DIR && bash lint.sh]}"
    project.write({path: f"on: push\njobs:\n  lint: {job}\n"})
    assert Project.of_tree(DiskTree(project.root), store=store).workflows.jobs
    later = Project.of_tree(DiskTree(project.write({added: "true"}).root), store=store)
    assert later.units.is_current("workflow", (path, None)) is not is_stale
