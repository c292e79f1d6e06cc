"""Copying and removing by globs, and by paths with holes, which leave a package uncertain."""

import pytest

from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import unknown

HOLE = unknown("DIR")
CUPY, TORCH = "/a/lib/cupy", "/b/torch"


@pytest.fixture
def files():
    files = FileSystem(Budget(10**6, "a test"))
    for path in (CUPY, TORCH):
        files.put(path, InstalledPackage(path.rpartition("/")[2], "gpu", Span(""), ""))
    return files


def certainties(files):
    return {path: package.certain for path, package in files.contents()}


@pytest.mark.parametrize(
    ("pattern", "options", "left"),
    [
        ("/a", {}, {TORCH: True}),
        ("/a/*/cu*", {}, {TORCH: True}),
        ("/?", {}, {}),
        ("/c", {}, {CUPY: True, TORCH: True}),
        ("/a", {"recursive": False}, {CUPY: True, TORCH: True}),
        ("/a", {"certain": False}, {CUPY: False, TORCH: True}),
        (f"/a/{HOLE}", {}, {CUPY: False, TORCH: True}),
        (f"/{HOLE}/tests", {}, {CUPY: True, TORCH: True}),
        ("/*", {}, {CUPY: False, TORCH: False}),
    ],
)
def test_removing(files, pattern, options, left):
    files.remove(pattern, **options)
    assert certainties(files) == left


@pytest.mark.parametrize(
    ("pattern", "inside", "excluded", "copied"),
    [
        ("/a", False, [], {"/out/lib/cupy": True}),
        ("/a", True, [], {"/out/a/lib/cupy": True}),
        ("/?", True, [], {"/out/a/lib/cupy": True, "/out/b/torch": True}),
        ("/b/torch", False, [], {"/out/torch": True}),
        ("/c", True, [], {}),
        ("/a", True, ["lib"], {}),
        ("/a", True, ["docs"], {"/out/a/lib/cupy": True}),
        (f"/b/{HOLE}", True, [], {"/out": False}),
    ],
)
def test_copying(files, pattern, inside, excluded, copied):
    for path, entry in files.take(pattern):
        kept = files.without(entry, excluded)
        files.place(path, kept, "/out", inside)
    assert certainties(files) == {CUPY: True, TORCH: True, **copied}
