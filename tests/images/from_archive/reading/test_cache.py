"""The cache of layers is used where it may be, and never makes a damaged image pass."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelcheck import limits
from labelcheck.errors import LabelcheckError
from labelcheck.images.from_archive.reading import blobs, cache, checksums
from labelcheck.images.from_archive.reading.sources import read_image
from tests.images.from_archive.building import Image, blob_name, saved, saved_by_old_docker, tar

LAYER = tar({"a.sh": "API_KEY=Zx81kkPq02\n", "data": bytes(9 * limits.MB), "z.sh": "true"})
IMAGE = Image(LAYER)


@pytest.fixture
def reads(monkeypatch):
    """The sizes of the layers that were summarised."""
    sizes, summarise = [], blobs.summarise_layer

    def counted(pieces, size, *rest):
        sizes.append(size)
        return summarise(pieces, size, *rest)

    monkeypatch.setattr(blobs, "summarise_layer", counted)
    return sizes


@pytest.fixture
def folder():
    return Path(os.environ["XDG_CACHE_HOME"], "labelcheck", "layers")


def changed_at(offset):
    return saved(IMAGE) | {blob_name(LAYER): LAYER[:offset] + b"!" + LAYER[offset + 1 :]}


@pytest.mark.parametrize("first", ["file", "pipe"])
@pytest.mark.parametrize("second", ["file", "pipe", "folder", "gzip"])
def test_another_image_reuses_a_layer(source, reads, first, second):
    read_image(source(saved_by_old_docker(IMAGE), first))
    image = read_image(source(saved(Image(LAYER, {"b": ""})), second))
    assert reads.count(len(LAYER)) == 1 and image.files.entry("/z.sh").text == "true"


def test_no_cache_neither_reads_nor_writes(source, reads, folder):
    path = source(saved(IMAGE))
    read_image(path, use_cache=False)
    assert not folder.exists()
    read_image(path)
    read_image(path, use_cache=False)
    assert len(reads) == 3


@pytest.mark.parametrize("command", [["inspect"], ["check", "--images"]])
def test_each_command_obeys_no_cache(project, source, folder, command):
    project.write({"Dockerfile": "FROM debian\n"})
    for options in ["--no-cache"], []:
        assert project.run(*command, source(saved(IMAGE)), *options).status != 2
        assert folder.exists() == (not options)


@pytest.mark.parametrize("form", ["file", "pipe", "folder"])
def test_a_damaged_copy_of_a_cached_layer_is_refused(source, form):
    read_image(source(saved(IMAGE)))
    for members in changed_at(1_000_000), saved(IMAGE) | {blob_name(LAYER): LAYER[:-512]}:
        with pytest.raises(LabelcheckError, match="does not match its digest"):
            read_image(source(members, form))


def test_a_file_that_changes_in_place_is_checked_again(source):
    path = source(saved(IMAGE))
    read_image(path)
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(1_000_000)
        file.write(b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(LabelcheckError, match="does not match its digest"):
        read_image(path)


def test_past_the_limit_a_cached_layer_is_only_sampled(source, reads, monkeypatch):
    monkeypatch.setattr(limits, "RECHECKED_BYTES", 0)
    read_image(source(saved(IMAGE)))
    between_samples = source(changed_at(1_000_000))
    assert read_image(between_samples).files.entry("/z.sh") and len(reads) == 1
    with pytest.raises(LabelcheckError, match="digest"):
        read_image(between_samples, use_cache=False)
    for offset in 4 * limits.MB + 5, len(LAYER) - 1:
        with pytest.raises(LabelcheckError, match="damaged"):
            read_image(source(changed_at(offset)))


@given(st.binary(max_size=200), st.integers(1, 50))
def test_samples_do_not_depend_on_the_pieces(data, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checksums, "_SAMPLE_BYTES", 7)
        patch.setattr(checksums, "_SAMPLE_SPACING", 20)
        checksum = checksums.SampleChecksum(len(data))
        for at in range(0, len(data), step):
            checksum.update(data[at : at + step])
        sampled = b"".join(data[each.start : each.stop] for each in checksums.samples(len(data)))
    assert checksum.value == zlib.crc32(sampled)


@pytest.mark.parametrize("form", ["file", "pipe"])
def test_a_layer_that_fails_its_digest_is_not_cached(source, folder, form):
    with pytest.raises(LabelcheckError):
        read_image(source(changed_at(1_000_000), form))
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"", bytes.swapcase])
def test_a_damaged_entry_is_made_again(source, reads, folder, damage):
    path = source(saved(IMAGE))
    read_image(path)
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [read_image(path).files.entry("/z.sh").text for _ in range(2)] == ["true"] * 2
    assert len(reads) == 2


def test_other_code_does_not_share_entries(source, reads, monkeypatch):
    read_image(source(saved(IMAGE)))
    monkeypatch.setattr(cache, "_reader_version", lambda: b"another")
    read_image(source(saved(IMAGE)))
    assert len(reads) == 2


def test_the_cache_is_private_and_holds_no_secret(source, reads, folder):
    path = source(saved(IMAGE))
    read_image(path)
    assert {each.stat().st_mode & 0o077 for each in (folder, *folder.iterdir())} == {0}
    summary, _ = cache.LayerCache(True).load(blobs.digest_in(blob_name(LAYER)))
    assert b"API_KEY=***" in zlib.decompress(next(summary.batches()).details)
    folder.chmod(0o777)
    read_image(path)
    assert len(reads) == 2


def test_an_unusable_cache_is_passed_over(source, folder):
    folder.parent.parent.write_text("a file")
    assert read_image(source(saved(IMAGE))).files.entry("/z.sh")


def test_the_oldest_entries_are_deleted(source, reads, folder, monkeypatch):
    monkeypatch.setattr(limits, "LAYER_CACHE_BYTES", 2 * 4096)
    for name in "abcc":
        read_image(source(saved(Image({name: ""}))))
        for entry in folder.iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 10))
    assert (len(list(folder.iterdir())), len(reads)) == (2, 3)


def test_runs_at_the_same_time(source):
    path = source(saved(Image(*({f"{number}.sh": "true"} for number in range(20)))))
    with ThreadPoolExecutor(6) as pool:
        images = list(pool.map(read_image, [path] * 12))
    assert {len(list(each.files.find("*.sh"))) for each in images} == {20}
