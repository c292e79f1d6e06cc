"""Layers stack as a container runtime stacks them."""

import os
import subprocess
import tarfile

import pytest

from labelcheck.errors import LabelcheckError
from labelcheck.images.from_archive.reading.sources import read_image
from tests.images.from_archive.building import HardLink, Image, Link, elf, oci, tar, write_folder


def listed(files):
    return sorted(each.path + "/" * (each.kind == "folder") for each in files.find("*"))


def removals(files):
    return [(each.file.path, each.layer, each.is_replaced) for each in files.removals("*")]


def test_a_whiteout_removes_a_tree_but_not_its_neighbours(stacked):
    files = stacked(
        {"a/b/c": "", "a/b.d/e": "", "a/b0": "", "a/f": ""}, {"a/.wh.b": "", "a/.wh.f": ""}
    )
    assert listed(files) == ["/a/", "/a/b.d/", "/a/b.d/e", "/a/b0"]
    assert removals(files) == [("/a/b/c", 1, False), ("/a/f", 1, False)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("mark", ["a/.wh..wh..opq", ".wh..wh..opq", ".wh.a"])
def test_a_removal_spares_its_own_layer(stacked, mark, order):
    files = stacked(
        {"a/old": "", "a/b/old": "", "a/c/old": ""}, [(mark, ""), ("a/b/new", "")][::order]
    )
    assert listed(files) == ["/a/", "/a/b/", "/a/b/new"]


def test_an_entry_replaces_one_of_another_kind(stacked):
    lower = {"a/x": "", "b": "", "c": Link("d"), "d/x": "", "e": "1"}
    files = stacked(lower, {"a": Link("d"), "b": None, "b/y": "", "c": None, "d": None, "e": "22"})
    assert listed(files) == ["/a", "/b/", "/b/y", "/c/", "/d/", "/d/x", "/e"]
    assert removals(files) == [
        ("/a/x", 1, False),
        ("/b", 1, True),
        ("/c", 1, True),
        ("/e", 1, True),
    ]
    assert (files.entry("/e").layer, files.entry("/e").size, files.entry("/d/x").layer) == (1, 2, 0)


def test_a_layer_writes_and_removes_through_a_linked_folder(stacked):
    lower = {"usr/lib/old": "", "lib": Link("usr/lib"), "lib/own": ""}
    files = stacked(lower, {"lib/x/new": "", "lib/.wh.old": ""})
    assert [each.path for each in files.children("/lib")] == ["/usr/lib/own", "/usr/lib/x"]
    assert files.entry("/lib").kind == "link"
    assert files.entry("/lib/x/new").path == "/usr/lib/x/new"


def test_a_hard_link_outlives_its_original(stacked):
    lower = {"a/one.so": elf(soname="one"), "b/two.so": HardLink("./a/one.so")}
    files = stacked(lower, {"c": HardLink("b/two.so"), ".wh.a": ""})
    found = [(each.path, each.layer, each.elf.soname) for each in files.binaries()]
    assert found == [("/c", 1, "one"), ("/b/two.so", 0, "one")]


def test_links_resolve_as_the_kernel_resolves_them(stacked, tmp_path):
    entries = {
        "a/b/file": "",
        "a/file": "",
        "deep": Link("a/b"),
        "a/b/up": Link("../file"),
        "chain": Link("deep/up"),
        "slash": Link("a/file/"),
        "loop": Link("loop"),
        "broken": Link("none"),
    }
    root, files = write_folder(tmp_path.resolve() / "root", entries), stacked(entries)
    asked = (
        "/deep/../file /chain /deep/./up /a//b/ /slash /loop /loop/x /broken /a/file/.. /none/../a"
    )
    for path in asked.split():
        real = os.path.realpath(root + path)[len(root) :] if os.path.exists(root + path) else None
        assert getattr(files.resolve(path), "path", None) == real, path


def test_no_path_leads_out_of_the_image(stacked):
    files = stacked(
        {"../../etc/a": "", "/b": "", "out": Link("../../.."), "out/c": "", ".wh...": ""}
    )
    assert listed(files) == ["/b", "/c", "/etc/", "/etc/a", "/out"]
    assert files.resolve("/out/../../etc/a").path == "/etc/a"


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ({"a": Link("b"), "b": Link("a"), "a/c": ""}, "writes to /a, where links never end"),
        ({"a": HardLink("../../etc/passwd")}, "the hard link /a leads to no file"),
    ],
)
def test_a_layer_that_no_runtime_could_apply(stacked, layer, cause):
    with pytest.raises(LabelcheckError, match=cause):
        stacked(layer)


def test_patterns(stacked):
    files = stacked({"usr/a/lib/x.so": "", "usr/b/lib/y.so.1": "", "usr/b/z": "", "u": Link("usr")})
    assert [each.path for each in files.glob("/u/*/lib")] == ["/usr/a/lib", "/usr/b/lib"]
    assert [each.name for each in files.glob("/*/[!a]/lib/*.so.?")] == ["y.so.1"] * 2
    assert [each.name for each in files.find("*.so*")] == ["x.so", "y.so.1"]
    assert [each.name for each in files.children("/u/b", "?")] == ["z"]


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_odd_names(stacked, format):
    long = "d" * 90 + "/" + "é" * 40
    target = "d" if format == tarfile.USTAR_FORMAT else long
    files = stacked(tar({long: "", "link": Link(target), "bad\udcff\n": ""}, format))
    assert files.entry(f"/{long}") and files.entry("/link").target == target
    assert files.entry("/bad\\xff\n")


@pytest.mark.parametrize("options", ["--format=gnu", "--format=pax", "-Hpax --sparse-version=0.0"])
def test_a_sparse_file_is_listed_and_not_expanded(stacked, tmp_path, tool, options):
    with open(tmp_path / "libhole.so", "wb") as file:
        for gigabytes in range(30):
            file.seek(gigabytes * 2**30)
            file.write(elf())
    (tmp_path / "after.sh").write_text("true")
    command = [tool("tar"), "--sparse", *options.split(), "-cf-", "libhole.so", "after.sh"]
    files = stacked(subprocess.check_output(command, cwd=tmp_path))
    hole = files.entry("/libhole.so")
    assert hole.size == (tmp_path / "libhole.so").stat().st_size and "sparse" in hole.elf.malformed
    assert files.entry("/after.sh").text == "true"


def test_the_result_is_what_buildah_mounts(source, tmp_path, tool):
    layers = [
        {"usr/lib/a": "1", "usr/lib/b": "22", "lib": Link("usr/lib"), "opt/x/y": "", "srv/z": ""},
        {"lib/c": "333", "lib/.wh.a": "", "usr/d": HardLink("usr/lib/b"), "opt/x": Link("/srv")},
        {"srv/.wh..wh..opq": "", "srv/new": "", "usr/lib/b": None, "usr/lib/b/e": "4444"},
        {"usr/.wh.none": "", "/absolute": "", "var/../f": "", "lib": None},
    ]
    layout = source(oci(Image(*layers, name="a")), "folder")
    buildah = [tool("buildah"), "--storage-driver=vfs", "--root=store", "--runroot=run"]

    def run(*arguments):
        return subprocess.check_output([*buildah, *arguments], cwd=tmp_path, text=True).strip()

    mounted = run("mount", run("from", "--quiet", f"oci:{os.path.basename(layout)}:a"))
    ours, theirs = (
        [
            (each.path, each.kind, each.size, each.target)
            for each in read_image(path).files.find("*")
        ]
        for path in (layout, mounted)
    )
    assert ours == theirs and len(ours) > 10
