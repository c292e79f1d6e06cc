"""`labelcheck move`, and the other everyday changes to a fleet."""

import pytest

CUDA = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\n"
SLIM = "FROM python:3.12-slim\n"
GRANT = 'com.nvidia.volumes.needed="nvidia_driver"'
A = "workers/a/Dockerfile"
FLEET = {
    A: CUDA + 'LABEL isGPUWorker="false"\n',
    "workers/crop/Dockerfile": SLIM + 'LABEL isGPUWorker="false"\n',
    "workers.tsv": "name\tqueue\towner\na\tcpu\timaging\ncrop\tcpu\t\n",
}
GRANTED = {"workers/b/Dockerfile": f'{CUDA}LABEL isGPUWorker="true" {GRANT}\n'}


def contents(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def refusal(project, *arguments, status=2):
    before = contents(project)
    done = project.run("move", *arguments)
    assert (done.status, done.out) == (status, "")
    assert contents(project) == before
    return done.err


@pytest.mark.parametrize("name", ["a", A, "workers/a/", "./workers/a", "workers\\a"])
def test_the_label_and_the_row_change_together(project, name):
    done = project.write(FLEET).run("move", name, "GPU")
    assert (done.status, done.err) == (0, "")
    assert done.out.splitlines() == [
        'changed workers/a/Dockerfile:2: isGPUWorker "false" -> "true"',
        'changed workers.tsv:2: queue "cpu" -> "gpu"',
        "Moved a to gpu.",
    ]
    assert project.read(A) == CUDA + 'LABEL isGPUWorker="true"\n'
    assert project.read("workers.tsv") == FLEET["workers.tsv"].replace("a\tcpu", "a\tgpu")
    assert project.findings() == []
    assert project.run("move", name, "gpu") == (0, "Nothing to change: a is on gpu.\n", "")


def test_diff_writes_nothing(project):
    before = contents(project.write(FLEET))
    done = project.run("move", "a", "gpu", "--diff")
    assert done.status == 1
    added = [line for line in done.out.splitlines() if line[0] == "+" and line[1] != "+"]
    assert added == ["+a\tgpu\timaging", '+LABEL isGPUWorker="true"']
    document = project.json("move", "a", "gpu", "--diff")
    assert (document["written"], len(document["changes"])) == (False, 2)
    assert contents(project) == before
    assert project.run("move", "crop", "cpu", "--diff") == (0, "", "")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("corp", "gpu"), "there is no worker `corp`; the nearest is `crop`"),
        (("", "gpu"), "there is no worker"),
        (("crop", "gpus"), "there is no queue `gpus`; the nearest is `gpu`"),
        (("tools/Dockerfile", "gpu"), "it is left out"),
    ],
)
def test_an_unknown_name_changes_nothing(project, arguments, words):
    assert words in refusal(project.write(FLEET | {"tools/Dockerfile": SLIM}), *arguments)


def test_an_ambiguous_name_changes_nothing(project):
    project.write({A: FLEET[A], "old/a/Dockerfile": FLEET[A]})
    assert "old/a/Dockerfile, workers/a/Dockerfile" in refusal(project, "a", "gpu")


@pytest.mark.parametrize("label", ["true", "false"])
def test_a_gpu_image_stays_off_the_cpu_queue(project, label):
    project.write({A: f"{CUDA}LABEL isGPUWorker={label}\n", "workers.tsv": "name\tqueue\na\tgpu\n"})
    said = refusal(project, "a", "cpu", status=1)
    assert "error[gpu-image-on-cpu-queue]" in said
    assert "is a CUDA image" in said
    assert project.json("move", "a", "cpu")["written"] is False


def test_a_row_that_asks_for_a_card_stays_off_the_cpu_queue(project):
    row = "name\tqueue\taccelerator\tgpus\na\tgpu\tGPU_1xA10\t1\n"
    project.write({A: SLIM + "LABEL isGPUWorker=true\n", "workers.tsv": row})
    assert "workers.tsv:2:" in refusal(project, "a", "cpu", status=1)


def test_a_new_warning_is_shown_and_an_unrelated_error_is_no_obstacle(project):
    done = project.write(FLEET).run("move", "crop", "gpu")
    assert done.status == 0
    assert "warning[cpu-image-on-gpu-queue]" in done.err
    assert "gpu-image-on-cpu-queue" not in done.err


def test_the_grant_is_added_where_it_is_in_use(project):
    project.write({A: FLEET[A]} | GRANTED).run("move", "a", "gpu")
    assert project.read(A) == f'{CUDA}LABEL isGPUWorker="true"\nLABEL {GRANT}\n'
    assert project.findings() == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"LABEL isGPUWorker=true {GRANT}\n", "LABEL isGPUWorker=false\n"),
        (f"LABEL {GRANT} \\\n  isGPUWorker=true\n", "LABEL isGPUWorker=false\n"),
        (
            f"LABEL isGPUWorker=true \\\r\n  {GRANT} \\\r\n  a=b\r\n",
            "LABEL isGPUWorker=false \\\r\n  a=b\r\n",
        ),
        (f"LABEL {GRANT}\nLABEL isGPUWorker=true\nCMD x", "LABEL isGPUWorker=false\nCMD x"),
        (f"LABEL {GRANT} \\\n# why\n isGPUWorker=true\n", "LABEL  \\\n# why\n isGPUWorker=false\n"),
    ],
)
def test_the_grant_is_removed_on_the_way_to_cpu(project, before, after):
    assert project.write({A: (SLIM + before).encode()}).run("move", "a", "cpu").status == 0
    assert project.read(A) == SLIM + after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('name,queue\r\n"a","CPU"\r\n', 'name,queue\r\n"a","GPU"\r\n'),
        ("name  queue  owner\na     cpu    me\n", "name  queue  owner\na     gpu    me\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_manifest_keeps_its_form(project, before, after, encoding):
    project.write({A: FLEET[A], "workers.tsv": before.encode(encoding)}).run("move", "a", "gpu")
    assert (project.root / "workers.tsv").read_bytes() == after.encode(encoding)


def test_a_queue_of_the_configuration_needs_a_row(project):
    project.write({A: FLEET[A], "labelcheck.toml": 'queues.a100 = "gpu"'})
    assert f"labelcheck manifest sync {A}" in refusal(project, "a", "a100")
    assert project.write(FLEET).run("move", "a", "a100").status == 0
    assert "a\ta100\timaging" in project.read("workers.tsv")
    assert project.findings() == []


def test_an_image_name_moves_one_build(project):
    label = "LABEL isGPUWorker=false\n"
    stages = f"{CUDA[:-1]} AS one\n{label}{SLIM[:-1]} AS two\n{label}"
    compose = "services:\n" + "".join(
        f"  {name}: {{image: acme/{name}, build: {{context: workers/a, target: {name}}}}}\n"
        for name in ("one", "two")
    )
    project.write({A: stages, "compose.yaml": compose}).run("move", "acme/one", "gpu")
    assert project.read(A) == stages.replace("false", "true", 1)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({A: CUDA + "ARG G=false\nLABEL isGPUWorker=$G\n"}, "computed from a variable"),
        ({A: "FROM\n"}, f"{A}:1: "),
        ({"workers.tsv": "name\tqueue\na\t\ncrop\tcpu\n"}, "names no queue"),
        (
            {
                "workers/a/Dockerfile.dev": "FROM acme/a\n",
                "build.sh": "docker build -t acme/a workers/a",
            },
            "inherits it",
        ),
    ],
)
def test_an_edit_that_cannot_be_proved_is_refused(project, files, words):
    assert words in refusal(project.write(FLEET | files), "a", "gpu")


def test_a_read_only_manifest_keeps_the_label_too(project):
    (project.write(FLEET).root / "workers.tsv").chmod(0o444)
    assert "read-only" in refusal(project, "a", "gpu")


def test_a_named_manifest_may_lie_outside_the_root(project):
    outside = project.write({A: FLEET[A]}).root.parent / "fleet.tsv"
    outside.write_text("name\tqueue\na\tcpu\n")
    assert project.run("move", "a", "gpu", "--manifest", outside).status == 0
    assert outside.read_text() == "name\tqueue\na\tgpu\n"
