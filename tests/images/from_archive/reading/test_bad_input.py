"""A damaged or hostile source gets one clear error."""

import json
import os
import signal
import subprocess
import sys
import tarfile
import threading
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelcheck import limits
from labelcheck.errors import LabelcheckError
from labelcheck.images.from_archive.reading.sources import read_image
from tests.images.from_archive.building import (
    COMPRESSORS,
    Image,
    Link,
    add_blob,
    blob_name,
    elf,
    oci,
    saved,
    saved_by_old_docker,
    tar,
    with_index,
    write_folder,
)

LAYER = tar({"liba.so": elf(sections={".text": Random(0).randbytes(3_000_000)}), "b": "c"})
IMAGE = Image(LAYER)
FORMS = pytest.mark.parametrize("form", ["file", "pipe", "gzip"])


def refusal(source):
    threads = threading.active_count()
    with pytest.raises(LabelcheckError) as caught:
        read_image(source)
    assert threading.active_count() == threads
    assert str(caught.value).startswith("standard input" if source == "-" else source)
    return str(caught.value)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def with_layer(data):
    """Return an image whose manifest vouches for these bytes as its layer."""
    members = {}
    manifest = {
        "config": add_blob(members, IMAGE.config, "config.v1+json"),
        "layers": [add_blob(members, data, "layer.v1.tar")],
    }
    return with_index(members, ("a", add_blob(members, manifest, "manifest.v1+json")))


def header(kind, size, data=b""):
    member = tarfile.TarInfo("a")
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT) + data.ljust(512 * bool(data), b"\0")


BAD_LAYERS = {
    "gzip data ends early": COMPRESSORS["gzip"](LAYER)[:-2000],
    "zstd data ends early": COMPRESSORS["zstd"](LAYER)[:-2000],
    "gzip data is corrupt": flipped(COMPRESSORS["gzip"](LAYER), 1_000_000),
    "zstd data is corrupt": COMPRESSORS["zstd"](LAYER) + b"and more",
    "ends early, within liba.so": LAYER[:2_500_000],
    "within a tar header": tar({"a": "", "b": ""})[:600],
    "header at byte 512 is corrupt": flipped(tar({"a": "", "b": ""}), 520),
    "not a tar archive": b"words " * 200,
    "the digest in the configuration": flipped(LAYER, 1_000_000),
    "past the limit of 1 MB": header(tarfile.XHDTYPE, 2**40),
    "never ends": header(tarfile.XHDTYPE, 0) * 100,
    "pax header is corrupt": header(tarfile.XHDTYPE, 7, b"0 a=bc\n"),
    "number in a tar header": header(tarfile.REGTYPE, -512),
    "ends early, within a": header(tarfile.REGTYPE, 2**50),
    "limit of 4,096 bytes": tar({"a/" * 3000: ""}),
}


@FORMS
@pytest.mark.parametrize("cause", BAD_LAYERS)
def test_a_bad_layer(source, form, cause):
    message = refusal(source(with_layer(BAD_LAYERS[cause]), form))
    assert "the layer blobs/sha256/" in message and cause in message


def without(members, name):
    return {key: value for key, value in members.items() if key != name}


OLD = saved_by_old_docker(IMAGE)
OLD_LAYER = next(iter(OLD))
PLAIN = oci(IMAGE, compression="plain")
BAD_ARCHIVES = [
    (PLAIN | {blob_name(LAYER): flipped(LAYER, 9000)}, "does not match its digest"),
    (PLAIN | {blob_name(LAYER): LAYER + bytes(512)}, f"bytes, and not {len(LAYER):,}"),
    (PLAIN | {blob_name(IMAGE.config): IMAGE.config + b" "}, "does not match its digest"),
    (OLD | {OLD_LAYER: flipped(LAYER, 9000)}, "the digest in the configuration"),
    (OLD | {OLD_LAYER: Link("layer.tar")}, "layer.tar is missing"),
    (OLD | {OLD_LAYER: Link("../../../../../etc/passwd")}, "layer.tar is missing"),
    (without(PLAIN, blob_name(LAYER)), f"{blob_name(LAYER)} is missing"),
    (without(PLAIN, blob_name(IMAGE.config)), "is missing"),
    (without(PLAIN, "index.json"), "neither manifest.json nor index.json"),
    (PLAIN | {"index.json": "{"}, "index.json is not JSON"),
    (PLAIN | {"index.json": "[" * 100_000}, "malformed"),
    (PLAIN | {"index.json": '{"manifests": []}'}, "holds no image"),
    (PLAIN | {"index.json": '{"manifests": [{"digest": "sha256:../a"}]}'}, "not a sha256 digest"),
    (PLAIN | {"c": IMAGE.config, "manifest.json": '[{"Config": "c"}]'}, "lists 0 layers"),
    (oci(Image(Env="A=b")), "malformed"),
]


@pytest.mark.parametrize("form", ["file", "pipe", "folder"])
@pytest.mark.parametrize(("members", "cause"), BAD_ARCHIVES, ids=[each for _, each in BAD_ARCHIVES])
def test_a_bad_archive(source, form, members, cause):
    assert cause in refusal(source(members, form))


@pytest.mark.parametrize("form", ["file", "pipe"])
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_cut_archive(source, form, compression):
    manifest_first = dict(reversed(saved(IMAGE).items()))
    data = COMPRESSORS[compression](tar(manifest_first))
    assert "ends early" in refusal(source(data[: len(data) * 2 // 3], form))


def test_the_checksum_of_a_compressed_archive_is_read(source):
    data = COMPRESSORS["gzip"](tar(saved(IMAGE)))
    assert "gzip data is corrupt" in refusal(source(flipped(data, len(data) - 6)))


@FORMS
@pytest.mark.parametrize("data", [b"", b"FROM debian\n", b'[{"RepoTags": []}]', elf()])
def test_a_file_that_is_no_image(source, form, data):
    assert "not an image" in refusal(source(data, form))


def test_other_things_that_are_no_image(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "not a regular file" in refusal(str(tmp_path / "fifo"))
    assert "not an OCI layout" in refusal(write_folder(tmp_path / "a", {"Dockerfile": ""}))
    assert "docker save acme/app:1" in refusal("acme/app:1")


def test_a_blob_may_not_be_a_link_out_of_its_layout(source, tmp_path):
    (tmp_path / "outside").write_bytes(LAYER)
    assert "is missing" in refusal(
        source(PLAIN | {blob_name(LAYER): Link("../../../outside")}, "folder")
    )


def test_indexes_that_multiply(source):
    members = {}
    descriptor = Image().describe(members)
    for _ in range(7):
        descriptor = add_blob(members, {"manifests": [descriptor] * 50}, "index.v1+json")
    assert "past the limit" in refusal(source(with_index(members, ("a", descriptor))))


@FORMS
@pytest.mark.parametrize(
    ("limit", "value", "layers", "cause"),
    [
        ("EXPANSION_BYTES", 0, [{"a": bytes(20 * limits.MB)}], "100 times its size"),
        ("ARCHIVE_BYTES", 5000, [{"a": ""}], "larger than the limit"),
        ("IMAGE_ENTRIES", 5, [dict.fromkeys("abcdef", "")], "5 entries"),
        ("IMAGE_ENTRIES", 5, [dict.fromkeys("ab", "")] * 3, "5 entries"),
        ("SUMMARY_BYTES", 100, [{"a.sh": "a" * 100}], "paths and texts"),
        ("IMAGE_LAYERS", 2, [{"a": ""}, {"b": ""}, {"c": ""}], "2 layers"),
        ("ARCHIVE_MEMBERS", 3, [{"a": ""}], "3 members"),
        ("ARCHIVE_JSON_BYTES", 300, [{"a": ""}], "MB of JSON"),
        ("MEMBER_NAME_CHARS", 20, [{"a": ""}], "20 characters"),
        ("STACKING_STEPS", 50, [{"a": Link("b/../" * 50), "a/c": ""}], "50 steps"),
        (
            "STACKING_STEPS",
            50,
            [[(name, "") for n in range(99) for name in (f"{n}", ".wh..wh..opq")]],
            "50 steps",
        ),
    ],
)
def test_limits(source, monkeypatch, form, limit, value, layers, cause):
    monkeypatch.setattr(limits, limit, value)
    assert cause in refusal(source(oci(Image(*layers), compression="zstd"), form))


VALUES = st.sampled_from([None, 1, -1, True, "", "\ud800", "a\0", [], [1], [[]], {}, {"a": 1}])


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@given(st.data())
def test_any_field_of_the_wrong_type_is_refused_or_harmless(source, data):
    def spoil(name, document):
        if name == spoilt:
            holder, key = data.draw(st.sampled_from(list(places(document))))
            holder[key] = data.draw(VALUES)
        return json.dumps(document).encode()

    spoilt = data.draw(st.sampled_from(["config", "manifest", "index", "saved"]))
    image, members = Image({"a": ""}, Env=["A=b"], Labels={"a": "b"}, Cmd=["a"], WorkingDir="/"), {}
    config = add_blob(members, spoil("config", json.loads(image.config)), "config.v1+json")
    manifest = {"config": config, "layers": [add_blob(members, image.layers[0], "layer.v1.tar")]}
    members = with_index(members, ("a", add_blob(members, spoil("manifest", manifest), "manifest")))
    members["index.json"] = spoil("index", json.loads(members["index.json"]))
    if spoilt == "saved":
        members["manifest.json"] = spoil("saved", json.loads(saved(image)["manifest.json"]))
    try:
        assert read_image(source(members, "folder")).files.entry("/a")
    except LabelcheckError as error:
        assert "\n" not in str(error)


READER = """
import os, signal, sys
from labelcheck.images.from_archive.reading.sources import read_image
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
try:
    read_image("-", progress=lambda done, total: done > 2_600_000 and os.write(1, b"."))
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_run_and_leaves_no_file(tmp_path, checkout, sent, compression):
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", READER], env=environment, cwd=checkout, **pipes
    ) as run:
        run.stdin.write(COMPRESSORS[compression](tar(saved(IMAGE)))[:2_700_000])
        run.stdin.flush()
        run.stdout.read(1)
        run.send_signal(sent)
        assert run.wait(60) == (130 if sent == signal.SIGINT else -sent)
        assert run.stderr.read() == b""
    assert list((tmp_path / "tmp").iterdir()) == []
