import json

import pytest

OLD = "FROM debian\n"
UPDATE = ("check", "--baseline", "base.json", "--update-baseline")


@pytest.fixture
def adopted(project):
    assert project.write({"workers/a/Dockerfile": OLD}).run(*UPDATE).status == 0
    return project


def test_only_new_findings_fail(adopted):
    adopted.write({"workers/a/Dockerfile": f"# moved\r\n\r\n  {OLD}", "workers/b/Dockerfile": OLD})
    assert adopted.findings("--baseline", "base.json") == ["missing-label workers/b/Dockerfile:1"]


def test_a_second_finding_like_an_accepted_one_is_new(project):
    rows = "name\tqueue\na\tcpu\ngone\tcpu\n"
    project.write({"workers/a/Dockerfile": OLD, "workers.tsv": rows}).run(*UPDATE)
    project.write({"workers.tsv": rows + "gone\tcpu\n"})
    assert project.findings("--baseline", "base.json") == ["stale-manifest-row workers.tsv:4"]


def test_entries_that_are_no_longer_needed_are_named(adopted):
    adopted.write({"workers/a/Dockerfile": f"{OLD}LABEL isGPUWorker=false\n"})
    done = adopted.run("check", "--baseline", "base.json")
    assert done.status == 0
    assert done.err == "no longer needed in the baseline: missing-label in workers/a/Dockerfile\n"
    adopted.run(*UPDATE)
    assert json.loads(adopted.read("base.json")) == {"version": 1, "entries": []}


def test_an_entry_that_this_run_could_not_try_is_kept(adopted):
    entry = {"rule": "stale-image", "path": "workers/a/Dockerfile", "text": "x", "count": 1}
    adopted.write({"base.json": json.dumps({"version": 1, "entries": [entry]})})
    assert adopted.json("check", "--baseline", "base.json")["unneeded"] == []
    adopted.run(*UPDATE)
    assert entry in json.loads(adopted.read("base.json"))["entries"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{\n,", "base.json:2: not valid JSON"),
        ('{"version": 2}', "newer labelcheck"),
        ('{"version": 1, "entries": [{"rule": "x"}]}', "entry 1: the key `path` is missing"),
        (
            '{"version": 1, "entries": [\n{"rule": "x", "path": "a",\n"text": "}, {"},\n\n{}]}',
            "base.json:5: not a baseline: entry 2:",
        ),
    ],
)
def test_a_faulty_baseline_is_neither_used_nor_overwritten(adopted, text, cause):
    adopted.write({"base.json": text})
    for arguments in (UPDATE, UPDATE[:-1]):
        done = adopted.run(*arguments)
        assert (done.status, cause in done.err, adopted.read("base.json")) == (2, True, text)


def test_a_missing_baseline_is_an_error(adopted):
    assert adopted.run("check", "--baseline", "gone.json").status == 2
    assert adopted.run("check", "--update-baseline").status == 2


def test_entries_that_rest_on_files_outside_a_sparse_checkout_are_kept(project):
    project.write(
        {
            "bases/Dockerfile": "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n",
            "bases/compose.yaml": "services: {base: {build: ., image: acme/base}}\n",
            "workers/a/Dockerfile": "FROM acme/base\nLABEL isGPUWorker=false\n",
            "workers/b/Dockerfile": OLD,
            "workers/fixed/Dockerfile": OLD,
        }
    ).run(*UPDATE)
    entries = json.loads(project.read("base.json"))["entries"]
    project.write({"workers/fixed/Dockerfile": f"{OLD}LABEL isGPUWorker=false\n"}).commit()
    project.git("sparse-checkout", "set", "workers/a", "workers/fixed")
    unneeded = project.json("check", "--baseline", "base.json")["unneeded"]
    assert [each["path"] for each in unneeded] == ["workers/fixed/Dockerfile"]
    project.run(*UPDATE)
    assert len(entries) == 3
    assert json.loads(project.read("base.json"))["entries"] == entries[:2]


@pytest.mark.parametrize(
    "path", ["ignored/Dockerfile", "broken/Dockerfile", "private.tsv", "<stdin>", "../out.yaml"]
)
def test_the_entry_of_a_file_that_was_not_read_is_kept(adopted, path):
    entry = {"rule": "unused-ignore", "path": path, "text": "FROM", "count": 1}
    adopted.write(
        {
            ".gitignore": "ignored\n",
            "ignored/Dockerfile": OLD,
            "broken/Dockerfile": "FROM\n",
            "labelcheck.toml": 'manifest = "private.tsv"\nmanifest_optional = true\n',
            "base.json": json.dumps({"version": 1, "entries": [entry]}),
        }
    ).commit()
    assert "no longer needed" not in adopted.run(*UPDATE).err
    assert entry in json.loads(adopted.read("base.json"))["entries"]
