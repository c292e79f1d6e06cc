import pytest

CUDA, PLAIN = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\n", "FROM debian:12\n"
OWN_KEY = 'label = "acme.queue"\n'
OWN_WORDS = OWN_KEY + 'label_values = { gpu = "gpu", cpu = "cpu" }\n'
A, B = "workers/a/Dockerfile", "workers/b/Dockerfile"


def test_undeclared_words_stop_fix_from_writing_any_label(project):
    project.write({"labelcheck.toml": OWN_KEY, A: CUDA + "LABEL acme.queue=gpu\n", B: PLAIN})
    fixes = project.json("fix", "--unsafe")["fixes"]
    assert ["label_values" in fix["withheld"] for fix in fixes] == [True, True]


def test_a_slip_for_true_is_no_word_of_its_own(project):
    project.write({"labelcheck.toml": OWN_KEY, A: CUDA + "LABEL acme.queue=ture\n"}).run("fix")
    assert project.read(A) == CUDA + "LABEL acme.queue=true\n"


def test_declared_words_replace_the_standard_ones(project):
    project.write({"labelcheck.toml": OWN_WORDS, A: CUDA + "LABEL acme.queue=yes\n", B: PLAIN})
    assert project.findings() == [f"invalid-label {A}:2", f"missing-label {B}:1"]
    assert project.run("fix").status == 0
    assert project.read(A) + project.read(B) == (
        f'{CUDA}LABEL acme.queue=gpu\n{PLAIN}LABEL acme.queue="cpu"\n'
    )


@pytest.mark.parametrize("header", ["name\tqueue\n", ""])
def test_further_queues(project, header):
    project.write({"labelcheck.toml": 'queues = { Big = "gpu", highmem = "cpu" }'})
    label = "LABEL isGPUWorker=true\n"
    project.write(
        {A: CUDA + label, B: CUDA + label, "workers.tsv": f"{header}a\tbig\nb\tHighMem\n"}
    )
    assert project.findings() == [f"manifest-mismatch {B}:2"]
    [fix] = project.json("fix", "--unsafe")["fixes"]
    assert "use `labelcheck move` to replace `HighMem`" in fix["withheld"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('label_values = { gpu = "a", cpu = "A" }', "different values"),
        ('label_values = { gpu = "$a", cpu = "b" }', "one word"),
        ('queues.cpu = "gpu"', "cannot mean gpu"),
    ],
)
def test_faulty_settings(project, config, message):
    done = project.write({"labelcheck.toml": config, A: PLAIN}).run("check")
    assert done.status == 2 and message in done.err


def test_the_flag_outranks_fail_on(project):
    project.write({"labelcheck.toml": 'fail_on = "warning"', A: PLAIN + "LABEL isGPUWorker=No"})
    assert [project.run("check", *flags).status for flags in ((), ("--fail-on", "error"))] == [1, 0]


def test_a_built_image_that_lacks_the_grant(project):
    built = '[{"RepoTags": ["a"], "Config": {"Labels": {"isGPUWorker": "true"}}}]'
    project.write({A: CUDA + "LABEL isGPUWorker=true\n", "built.json": built})
    assert project.findings("--images", "built.json") == []
    project.write({A: CUDA + "LABEL isGPUWorker=true com.nvidia.volumes.needed=nvidia_driver\n"})
    assert project.findings("--images", "built.json") == [f"stale-image {A}:2"]
