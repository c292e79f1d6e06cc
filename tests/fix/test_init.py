import shutil
import tomllib

import pytest

JOB = (
    "on: push\njobs:\n  t:\n    timeout-minutes: 9\n"
    "    runs-on: [self-hosted, big-8gpu]\n    steps:\n      - run: "
)
QUEUED = JOB + "python ci/gpu_task_queue.py --task 2 t true"


def test_from_nothing_to_a_working_gate(project, snapshot):
    project.write(
        {
            "workers/a/Dockerfile": "FROM registry.example.com/ml:7\nLABEL isGPUWorker=true\n",
            "workers/b/Dockerfile": "FROM debian\n",
            "ci/gpu_task_queue.py": "",
            ".github/workflows/t.yml": QUEUED,
            "deploy/workers.tsv": "name\tqueue\na\tgpu\nb\tcpu\n",
        }
    )
    done = project.run("init")
    assert done.out + project.read("labelcheck.toml") == snapshot
    assert [project.run(command).status for command in ("check", "fix", "check")] == [1, 0, 0]


def test_removing_the_queue_does_not_disarm_the_gate(project):
    project.write({"ci/gpu_task_queue.py": "", ".github/workflows/t.yml": QUEUED}).json("init")
    shutil.rmtree("ci")
    project.write({".github/workflows/t.yml": JOB + "torchrun --nproc-per-node 2 t.py"})
    assert project.findings() == ["queue-bypassed .github/workflows/t.yml:7"]


@pytest.mark.parametrize(
    "files", [{"labelcheck.toml": "not even TOML"}, {"pyproject.toml": "[tool.labelcheck]\n"}]
)
def test_it_never_overwrites(project, files):
    done = project.write(files).run("init")
    assert (done.status, "already exists" in done.err) == (2, True)
    assert {path.name: path.read_text() for path in project.root.iterdir()} == files


def test_odd_names_stay_strings(project):
    odd = 'a"\nlabel = "x\\\x7f/workers.tsv'
    project.write({odd: "", "x/y/workers.tsv": ""}).run("init")
    assert tomllib.loads(project.read("labelcheck.toml")) == {"fail_on": "warning", "manifest": odd}


def uncomment(project, start):
    text = project.read("labelcheck.toml")
    assert f"# {start}" in text
    project.write({"labelcheck.toml": text.replace(f"# {start}", start)})


def test_it_suggests_workers_where_it_finds_none(project):
    done = project.write({"services/a/Dockerfile": "FROM debian\n"}).run("init")
    assert "set `workers` in that file" in done.out
    for command in (["workers"], ["manifest", "sync"]):
        assert "under `workers` in the configuration" in project.run(*command).err
    uncomment(project, "workers =")
    assert project.findings() == ["missing-label services/a/Dockerfile:1"]


def test_it_asks_about_the_bases_of_images_that_are_no_workers(project):
    project.write({f"{name}/Dockerfile": "FROM acme/runtime:2\n" for name in "ab"}).run("init")
    uncomment(project, '"acme/runtime" = "cpu"  # under 2 images')
    assert "(0 could not be judged)" in project.run("check").out


def test_it_asks_about_runners_whose_labels_say_nothing(project):
    workflows = {
        ".github/workflows/t.yml": QUEUED,
        ".github/workflows/u.yml": JOB.replace("big-8gpu", "attic") + "echo",
    }
    project.write({"ci/gpu_task_queue.py": "", **workflows}).run("init")
    uncomment(project, '"attic" = { gpus = 0 }  # runs 1 job')
    assert "(0 could not be judged)" in project.run("check").out


def test_the_proposed_bases_include_that_of_a_build_stage(project):
    build = "FROM acme/builder AS build\nFROM acme/runtime\nCOPY --from=build /app /app\n"
    project.write({"workers/a/Dockerfile": build})
    project.run("init")
    drafted = project.read("labelcheck.toml")
    project.write({"labelcheck.toml": drafted.replace('# "acme/runtime', '"acme/runtime')})
    assert "since acme/builder is not a base that labelcheck knows" in project.run("workers").out
    project.write({"labelcheck.toml": drafted.replace('# "acme/', '"acme/')})
    assert "NOT JUDGED" not in project.run("workers").out


def test_a_runner_with_a_gpu_job_is_not_proposed_as_having_none(project):
    job = "  {}:\n    runs-on: {}\n    steps: [{{run: {}}}]\n"
    jobs = [("a", "big", "docker run --gpus all x"), ("b", "big", "make"), ("c", "small", "make")]
    text = "on: push\njobs:\n" + "".join(job.format(*each) for each in jobs)
    project.write({".github/workflows/t.yml": text}).run("init")
    assert '# "big" = { gpus = 1 }' in project.read("labelcheck.toml")
    assert '# "small" = { gpus = 0 }' in project.read("labelcheck.toml")
