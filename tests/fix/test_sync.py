import csv
import io
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelcheck.fix.sync import plan_sync
from labelcheck.project import Project

CPU = "FROM debian\nLABEL isGPUWorker=false\n"
FLEET = {
    "workers/a/Dockerfile": CPU,
    "workers/a/Dockerfile_M1": CPU,
    "workers/b/Dockerfile": "FROM rocm/pytorch\n",
    "workers/contested/Dockerfile": "FROM rocm/pytorch\nLABEL isGPUWorker=false\n",
    "workers/mystery/Dockerfile": "FROM private\n",
    "build.sh": "docker build -t acme/b workers/b",
}


def test_it_creates_the_manifest_and_reports_what_it_skips(project, snapshot):
    done = project.write(FLEET).run("manifest", "sync")
    assert project.read("workers.tsv") == (
        "name\tdockerfile\timage\tqueue\n"
        "a\tworkers/a/Dockerfile\t\tcpu\n"
        "b\tworkers/b/Dockerfile\tacme/b\tgpu\n"
    )
    assert (done.status, done.out + done.err) == snapshot


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "gone;x;cpu\r\n# end"),
        (["workers/b"], "gone;x;cpu\r\n# end\r\nb;;gpu\r\n"),
        (["--all", "--prune"], "# end\r\na;;cpu\r\nb;;gpu\r\n"),
        (["--prune"], "# end"),
    ],
)
def test_it_changes_only_what_it_is_asked_to(project, arguments, expected):
    head = "# größe\r\nName;Owner;Queue\r\n"
    project.write({**FLEET, "workers.tsv": f"{head}gone;x;cpu\r\n# end".encode("cp1252")})
    assert project.json("manifest", "sync", *arguments)["written"] is bool(arguments)
    assert (project.root / "workers.tsv").read_bytes() == (head + expected).encode("cp1252")


def test_diff_writes_nothing(project):
    done = project.write(FLEET).run("manifest", "sync", "--diff")
    assert (done.status, done.out.startswith("--- /dev/null\n+++ b/workers.tsv\n")) == (1, True)
    assert not (project.root / "workers.tsv").exists()


def test_prune_keeps_an_ignored_row(project):
    rows = "name,queue\n# labelcheck: ignore[stale-manifest-row] built elsewhere\nx,cpu\n"
    project.write({**FLEET, "workers.tsv": rows + "y,cpu\n"}).run("manifest", "sync", "--prune")
    assert project.read("workers.tsv") == rows


def test_a_name_that_the_columns_cannot_single_out_is_skipped(project):
    files = {"workers/x/same/Dockerfile": CPU, "workers/y/same/Dockerfile": CPU}
    synced = project.write({**files, "workers.tsv": "name,queue\n"}).json(
        "manifest", "sync", "--all"
    )
    assert (synced["added"], [each["path"] for each in synced["skipped"]]) == ([], list(files))


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["workers/mystery"], 1, "skipped workers/mystery/Dockerfile: neither its label"),
        (["workers/mystery", "--diff"], 1, "skipped workers/mystery/Dockerfile"),
        (["workers/contested/Dockerfile"], 1, "skipped workers/contested/Dockerfile: its label"),
        (["workers/model"], 1, "skipped workers/model/Dockerfile: a variant or a template"),
        (["workers/model/Dockerfile"], 0, ""),
        (["workers/a"], 0, ""),
        (["workers/a", "--all"], 0, "skipped workers/mystery/Dockerfile"),
        (["--all"], 0, "skipped workers/mystery/Dockerfile"),
    ],
)
def test_it_fails_only_if_it_skips_a_worker_that_was_named(project, words, status, said):
    template = {"workers/model/Dockerfile": CPU, "labelcheck.toml": "templates = ['**/model/*']"}
    project.write({**FLEET, **template, "workers.tsv": "dockerfile,queue\n"})
    done = project.run("manifest", "sync", *words)
    assert done.status == status
    assert said in done.err


def test_the_other_named_workers_are_added_although_one_is_skipped(project):
    project.write({**FLEET, "workers.tsv": "name,queue\n"})
    assert project.run("manifest", "sync", "workers/a", "workers/mystery").status == 1
    assert project.read("workers.tsv") == "name,queue\na,cpu\n"


def test_it_writes_outside_the_root_only_when_told(project):
    project.write({**FLEET, "labelcheck.toml": "manifest = '../w.tsv'"})
    assert project.run("manifest", "sync").status == 2
    assert not (project.root / "../w.tsv").exists()
    assert project.run("manifest", "sync", "--manifest", "../w.tsv").status == 0
    assert "acme/b" in project.read("../w.tsv")


@pytest.mark.parametrize("name", ["=1+1", "@x", "#x", "a,b", 'say "hi"', "'=x"])
def test_a_name_stays_one_cell_of_text(project, name):
    project.write({f"workers/{name}/Dockerfile": CPU, "workers.tsv": "name,queue\n"})
    project.run("manifest", "sync", "--all")
    [_, (cell, queue)] = csv.reader(io.StringIO(project.read("workers.tsv")))
    assert (cell[0] in "=+-@#", cell.endswith(name), queue) == (False, True, "cpu")
    assert project.findings() == []


@settings(max_examples=60)
@given(
    names=st.lists(
        st.text("ab é,;\t\"'=+@#|", min_size=1, max_size=5).filter(lambda n: n == n.strip()),
        max_size=4,
        unique=True,
    ),
    columns=st.permutations(["name", "queue", "owner", "dockerfile"]),
    separator=st.sampled_from(["\t", ",", ";", "   "]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    header_mark=st.sampled_from(["", "# "]),
    ends_in_newline=st.booleans(),
)
def test_sync_then_reading_gives_the_old_rows_and_the_new(
    names, columns, separator, newline, encoding, header_mark, ends_in_newline
):
    old = {"name": "old", "queue": "cpu", "owner": "müller", "dockerfile": "workers/old"}
    lines = [
        "# fleet",
        header_mark + separator.join(columns),
        separator.join(old[c] for c in columns),
    ]
    before = (newline.join(lines) + newline * ends_in_newline).encode(encoding)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in ("old", *names):
            (root / "workers" / name).mkdir(parents=True)
            (root / "workers" / name / "Dockerfile").write_text(CPU)
        (root / "workers.tsv").write_bytes(before)
        after = plan_sync(Project.load(root), [], add_all=True, prune=False).new.encode()
        (root / "workers.tsv").write_bytes(after)
        rows = Project.load(root).manifest.rows
    assert after.startswith(before)
    assert (rows[0].name, sorted(row.name for row in rows[1:])) == ("old", sorted(names))
    assert {(row.queue, row.faults) for row in rows} == {("cpu", ())}


def test_prune_needs_every_compose_file(project):
    files = {
        **FLEET,
        "compose.yml": "services: {a: {image: x, build: [",
        "workers.tsv": "image,queue\nx,cpu",
    }
    done = project.write(files).run("manifest", "sync", "--prune")
    assert (done.status, "compose.yml:1" in done.err) == (2, True)
    assert project.read("workers.tsv") == files["workers.tsv"]


def test_prune_after_the_last_worker_has_gone(project):
    project.write({"workers.tsv": "name,queue\nx,cpu\n"}).run("manifest", "sync", "--prune")
    assert project.read("workers.tsv") == "name,queue\n"


def test_a_manifest_that_git_ignores_is_read_only_if_it_is_named(project):
    subprocess.run(["git", "init", "--quiet"], check=True)
    project.write({"workers/a/Dockerfile": CPU, ".gitignore": "*.tsv\n"})
    assert [project.run("manifest", "sync").status for _ in range(2)] == [0, 2]
    done = project.run("check")
    assert (
        "with no manifest" in done.out and "workers.tsv: not read: it is ignored by git" in done.err
    )
    assert "against workers.tsv" in project.run("check", "--manifest", "workers.tsv").out
    for setting in ("manifest = 'workers.tsv'", "manifest_optional = true"):
        assert "against workers.tsv" in project.write({"labelcheck.toml": setting}).run("check").out


def test_an_excluded_manifest_is_not_written_over(project):
    files = {"workers.tsv": "mine", "labelcheck.toml": 'exclude = ["*.tsv"]'}
    done = project.write({**FLEET, **files}).run("manifest", "sync")
    assert (done.status, project.read("workers.tsv")) == (2, "mine")
    assert "workers.tsv is excluded" in done.err


def test_all_goes_beyond_the_paths(project):
    project.write({**FLEET, "workers.tsv": "name\tqueue\n"})
    project.run("manifest", "sync", "workers/a", "--all")
    assert project.read("workers.tsv") == "name\tqueue\na\tcpu\nb\tgpu\n"


PLANNED = {
    "a path": "name\tdockerfile\tqueue\tmemory_mb\nold\tworkers/old/Dockerfile\tcpu\t9000\n",
    "a folder": "name,path,queue,memory_mb\nold,workers/old,cpu,9000\n",
    "a name": "name      queue  memory_mb\nold       cpu    9000\n",
}


@pytest.mark.parametrize("how", ["on disk", "edited on disk", "staged", "committed twice"])
@pytest.mark.parametrize("form", PLANNED)
def test_a_renamed_worker_keeps_its_row(project, form, how):
    project.write({"workers/old/Dockerfile": CPU, "workers.tsv": PLANNED[form]}).commit()
    if how == "committed twice":
        project.git("mv", "workers/old", "workers/mid")
        project.commit()
        project.git("mv", "workers/mid", "workers/new")
        project.commit()
    elif how == "staged":
        project.git("mv", "workers/old", "workers/new")
    else:
        Path("workers/old").rename("workers/new")
    if how == "edited on disk":
        project.write({"workers/new/Dockerfile": CPU + "ENV A=1\n"})
    done = project.json("manifest", "sync", "--all", "--prune")
    assert done["moved"] == [{"name": "old", "path": "workers/new/Dockerfile"}]
    assert project.read("workers.tsv") == PLANNED[form].replace("old", "new")


@pytest.mark.parametrize("form", PLANNED)
@pytest.mark.parametrize("staged", [(), ("workers/new",)])
def test_prune_keeps_the_row_of_a_rewritten_worker_until_it_is_staged(project, form, staged):
    project.write({"workers/old/Dockerfile": CPU, "workers.tsv": PLANNED[form]}).commit()
    Path("workers/old").rename("workers/new")
    project.write({"workers/new/Dockerfile": "FROM alpine\nLABEL isGPUWorker=no\n"})
    project.git("add", "workers.tsv", *staged)
    [kept] = project.json("manifest", "sync", "--prune")["kept"]
    assert "perhaps renamed to workers/new/Dockerfile" in kept["reason"]
    assert project.read("workers.tsv") == PLANNED[form]
    project.git("add", "--all")
    assert len(project.json("manifest", "sync", "--prune")["removed"]) == 1


@pytest.mark.parametrize("column", ["name", "image"])
@pytest.mark.parametrize("path", ["workers/old.dockerfile", "workers/old/docker/Dockerfile"])
def test_prune_keeps_a_row_that_named_a_renamed_worker_in_another_way(project, column, path):
    rows = f"{column},queue\nold,cpu\n"
    project.write({path: CPU, "workers.tsv": rows}).commit()
    Path(path).unlink()
    project.write({path.replace("old", "new"): CPU}).run("manifest", "sync", "--prune")
    assert project.read("workers.tsv") == rows


def test_prune_removes_the_row_of_a_worker_that_was_only_deleted(project):
    files = {"workers/old/Dockerfile": CPU, "workers/unlisted/Dockerfile": CPU}
    project.write({**files, "workers.tsv": "name,queue\nold,cpu\n"}).commit()
    Path("workers/old/Dockerfile").unlink()
    project.run("manifest", "sync", "--prune")
    assert project.read("workers.tsv") == "name,queue\n"


def test_rows_stay_where_identical_workers_are_renamed_at_once(project):
    rows = "name,queue,memory_mb\na,cpu,1000\nb,cpu,2000\n"
    project.write({"workers/a/Dockerfile": CPU, "workers/b/Dockerfile": CPU, "workers.tsv": rows})
    project.commit()
    Path("workers/a").rename("workers/z")
    Path("workers/b").rename("workers/y")
    assert len(project.json("manifest", "sync", "--prune")["kept"]) == 2
    assert project.read("workers.tsv") == rows


def test_the_images_name_shows_a_rename_without_git(project):
    manifest = "name\tdockerfile\timage\tqueue\nCropper\tworkers/a/Dockerfile\tacme/x\tcpu\n"
    build = "docker build -t acme/x workers/b"
    project.write({"workers/b/Dockerfile": CPU, "build.sh": build, "workers.tsv": manifest})
    project.run("manifest", "sync", "--all", "--prune")
    assert project.read("workers.tsv") == manifest.replace("workers/a", "workers/b")


@pytest.mark.parametrize("row", ["name\tqueue\nb\tcpu\n", "path\tqueue\nworkers/b\tcpu\n"])
@pytest.mark.parametrize("how", ["sparse", "submodule", "ignored", "in an ignored folder"])
def test_prune_keeps_what_is_only_out_of_sight(project, how, row):
    project.write({"workers/a/Dockerfile": CPU, "workers.tsv": row})
    commit = project.commit()
    if how == "submodule":
        Path("workers/b").mkdir()
        project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},workers/b")
    elif how == "in an ignored folder":
        project.write({"workers/b/Dockerfile": CPU, ".gitignore": "/workers/\n"})
        project.git("mv", "workers/a", "a")
    else:
        ignored = "workers/b\n" * (how == "ignored")
        project.write({"workers/b/Dockerfile": CPU, ".gitignore": ignored}).commit()
    if how == "sparse":
        project.git("sparse-checkout", "set", "workers/a")
    done = project.run("manifest", "sync", "--prune")
    assert project.read("workers.tsv") == row
    assert "may still exist" in done.err
    assert "stale-manifest-row workers.tsv:2" not in project.findings()


def test_a_removed_row_takes_its_ignore_with_it(project):
    ignore = "# labelcheck: ignore[invalid-memory-plan] it is known\n"
    manifest = f"name\tqueue\n# theirs\n{ignore}gone\tcpu\n{ignore}a\tcpu\n"
    project.write({"workers/a/Dockerfile": CPU, "workers.tsv": manifest})
    project.run("manifest", "sync", "--prune")
    assert project.read("workers.tsv") == f"name\tqueue\n# theirs\n{ignore}a\tcpu\n"


@pytest.mark.parametrize("form", PLANNED)
def test_the_advice_after_a_rename_keeps_the_row(project, form):
    rows = PLANNED[form] + PLANNED[form].splitlines()[1].replace("old", "olds") + "\n"
    project.write({"workers/olds/Dockerfile": CPU, "workers/new/Dockerfile": CPU})
    found = project.write({"workers.tsv": rows}).json("check")["findings"]
    advice = {each["rule"]: f"{each['message']} {each['cure']}" for each in found}
    assert "new" in advice["stale-manifest-row"].partition("perhaps to `")[2].partition("`")[0]
    assert "olds" not in advice["stale-manifest-row"]
    assert "correct its old row" in advice["unlisted-worker"]
    assert "--prune" not in "".join((*advice.values(), *project.run("manifest", "sync")[1:]))
    assert project.read("workers.tsv") == rows
