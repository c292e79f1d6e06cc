import shutil

import pytest

from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.disk import DiskTree
from labelcheck.files.revision import RevisionTree
from labelcheck.files.tree import OverlayTree
from labelcheck.project import Project
from labelcheck.source import Source

KINDS = {
    "disk": lambda disk: disk,
    "overlay": lambda disk: OverlayTree(disk, {}),
    "revision": lambda disk: RevisionTree(disk, "HEAD"),
}


@pytest.fixture(params=KINDS)
def tree(request, project):
    """The same files through each kind of tree. The root lies below the repository's top."""
    files = {"a/one.txt": "1\n", "a/big": "x" * 2000, "node_modules/x": "", "caf\u00e9 b": "2"}
    project.write({f"root/{name}": text for name, text in files.items()} | {"above.tsv": "3"})
    links = {"to-a": "a", "to-one": "to-a/one.txt", "out": "../above.tsv", "loop": "loop"}
    for name, target in links.items():
        (project.root / "root" / name).symlink_to(target)
    project.commit()
    return KINDS[request.param](DiskTree(project.root / "root"))


def test_every_tree_lists_the_same_files(tree):
    assert tree.files == ["a/big", "a/one.txt", "caf\u00e9 b", "loop", "out", "to-a", "to-one"]
    kinds = [tree.kind(path) for path in ("", "a", "to-a", "to-one", "loop", "absent")]
    assert kinds == ["folder", "folder", "folder", "file", "other", None]


def test_links_are_followed_inside_the_root_only(tree):
    assert (tree.resolve("to-one"), tree.read("to-one").text) == ("a/one.txt", "1\n")
    with pytest.raises(InputError, match="leads out of the project's root"):
        tree.read("out")
    assert tree.read("out", named=True).text == tree.read("../above.tsv", named=True).text == "3"


def test_a_file_that_is_too_large_for_one_reader_still_suits_another(tree):
    with pytest.raises(InputError, match="larger than"):
        tree.read("a/big", limit=1000)
    assert tree.read("a/big", limit=3000).text == "x" * 2000


def test_a_refused_file_does_not_spoil_the_next(tree):
    for path, cause in (("a/big", "larger than"), ("a", "not a regular"), ("b", "No such file")):
        with pytest.raises(InputError, match=cause):
            tree.read(path, limit=1000)
    assert tree.try_read("loop") is None
    assert tree.read("caf\u00e9 b").text == "2"


def test_an_overlay_replaces_and_adds_files(project):
    disk = DiskTree(project.write({"a": "old"}).root)
    tree = OverlayTree(disk, {name: Source(name, "new") for name in "ab"})
    assert [tree.read(path).text for path in tree.files] == ["new", "new"]
    assert (disk.files, disk.read("a").text) == (["a"], "old")


def test_a_revision_has_its_own_configuration_and_manifest(project):
    files = {"labelcheck.toml": "label = 'old'", "workers.tsv": "name\tqueue\na\tcpu\n"}
    before = project.write(files).commit()
    project.write({"labelcheck.toml": "label = 'new'", "workers.tsv": "name\tqueue\n"})
    old = Project.load(project.root).at(before)
    assert (old.config.label, [row.name for row in old.manifest.rows]) == ("old", ["a"])


def test_an_unknown_revision_or_no_repository(project):
    with pytest.raises(LabelcheckError, match="not in a git repository"):
        RevisionTree(DiskTree(project.root), "HEAD")
    project.commit()
    with pytest.raises(LabelcheckError, match="no revision --all"):
        RevisionTree(DiskTree(project.root), "--all")


def test_a_partial_clone_fetches_nothing(project, tmp_path):
    project.write({"a": "old"}).commit()
    project.write({"a": "new"}).commit()
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", project.root.as_uri(), tmp_path / "clone")
    with pytest.raises(LabelcheckError, match="partial clone lacks a at"):
        RevisionTree(DiskTree(tmp_path / "clone"), "HEAD~").read("a")


def test_what_is_out_of_sight(project):
    project.write({"seen/a": "", "far/down/b": "", ".gitignore": "made/\n"}).commit()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},seen/sub")
    project.git("update-index", "--skip-worktree", "far/down/b")
    shutil.rmtree(project.root / "far")
    tree = DiskTree(project.write({"made/c": ""}).root)
    assert [tree.why_hidden(path) for path in ("far/down/b", "seen/sub", "made/c", "gone")] == [
        "in far, outside the sparse checkout",
        "a submodule that is not checked out",
        "ignored by git",
        None,
    ]
