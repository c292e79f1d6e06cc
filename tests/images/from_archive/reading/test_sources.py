"""Every form of source gives the same image, and the right one is chosen among several."""

import bz2
import json
import lzma
import os

import pytest

from labelcheck.errors import LabelcheckError
from labelcheck.images.from_archive.model import BuiltImage, ImageDescription
from labelcheck.images.from_archive.reading.sources import read_image, read_images
from tests.images.from_archive.building import (
    COMPRESSORS,
    Image,
    Link,
    add_blob,
    blob_name,
    digest,
    elf,
    fatbin,
    oci,
    saved,
    saved_by_old_docker,
    tar,
    with_index,
    write_folder,
)

# The large library goes through threads and a temporary file, and its device code lies at its end.
LARGE = elf("libc.so.6", sections={".text": os.urandom(3_000_000), ".nv_fatbin": fatbin("sm_80")})
BASE = {"usr/lib/liba.so": LARGE, "etc/ld.so.conf": "/opt/lib\n", "gone": "x"}
APP = Image(
    BASE,
    {".wh.gone": ""},
    {"gone": "back"},
    {".wh.gone": ""},
    steps=["ADD base /", "ENV A=b=c", "RUN rm /gone", "RUN make", "RUN rm /gone"],
    Env=["A=b=c"],
    Labels={"isGPUWorker": "true"},
    Entrypoint=["sh"],
    Cmd=["a.sh"],
    WorkingDir="/app/",
)
LAYOUTS = {
    "saved": saved(APP),
    "old": saved_by_old_docker(APP),
    **{name: oci(APP, compression=name) for name in COMPRESSORS},
}


def paths(image):
    return [each.path for each in image.files.find("*") if each.kind != "folder"]


@pytest.mark.parametrize("form", ["file", "pipe", "folder", "gzip", "zstd"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_form_gives_the_same_image(source, layout, form):
    for _ in ("cold", "cached"):
        image = read_image(source(LAYOUTS[layout], form))
        assert (image.names, image.labels) == (("acme/app:latest",), {"isGPUWorker": "true"})
        assert (image.variables, image.entry_point, image.command) == (
            {"A": "b=c"},
            ("sh",),
            ("a.sh",),
        )
        assert (image.workdir, image.platform, image.is_partial) == ("/app", "linux/amd64", False)
        assert image.layers[1].digest == digest(APP.layers[1])
        assert image.history[image.layers[1].step] == "RUN rm /gone"
        assert paths(image) == ["/etc/ld.so.conf", "/usr/lib/liba.so"]
        assert [each.layer for each in image.files.removals("gone")] == [1, 3]
        (library,) = image.files.binaries()
        assert (library.size, list(map(str, library.elf.device_code))) == (len(LARGE), ["sm_80"])


def in_frames(data, name):
    return b"".join(COMPRESSORS[name](data[at : at + 3000]) for at in range(0, len(data), 3000))


@pytest.mark.parametrize(
    "pack",
    [
        bz2.compress,
        lzma.compress,
        lambda data: in_frames(data, "gzip") + bytes(100),
        lambda data: b"\x50\x2a\x4d\x18\2\0\0\0ab" + in_frames(data, "zstd"),
    ],
)
def test_other_compressors_and_several_frames(source, pack):
    assert paths(read_image(source(pack(tar(oci(Image({"a": "b"})))), "pipe"))) == ["/a"]


def test_a_layer_may_be_empty_or_lack_its_padding(source):
    image = Image(b"", bytes(1024), tar({"a": "b"})[:513])
    assert paths(read_image(source(saved(image), "pipe"))) == ["/a"]


def test_a_system_with_no_pread(source, monkeypatch):
    monkeypatch.delattr(os, "pread")
    for form in "file", "gzip":
        image = read_image(source(saved(APP), form), use_cache=False)
        assert image.files.entry("/usr/lib/liba.so").elf.device_code


def test_progress_reaches_its_total(source):
    seen = []
    read_image(source(saved(APP)), progress=lambda done, total: seen.append((done, total)))
    assert len(seen) > 3 and seen == sorted(seen)
    assert seen[-1] == (sum(map(len, set(APP.layers))),) * 2


TWO = [Image({"a": ""}, name="acme/a:1"), Image({"b": ""}, name="localhost/b:latest")]


@pytest.mark.parametrize("form", ["file", "folder", "pipe"])
@pytest.mark.parametrize("layout", [oci, saved])
def test_one_of_several_images_must_be_chosen(source, layout, form):
    with pytest.raises(
        LabelcheckError, match=r"2 images.*:NAME, from acme/a:1, localhost/b:latest"
    ):
        read_image(source(layout(*TWO), form))
    with pytest.raises(LabelcheckError, match="no image named c; it has acme/a:1, "):
        read_image(source(layout(*TWO), form) + ":c")
    for tag, expected in ("acme/a:1", "/a"), ("1", "/a"), ("b", "/b"):
        assert paths(read_image(f"{source(layout(*TWO), form)}:{tag}")) == [expected]
    assert list(map(paths, read_images(source(layout(*TWO), form)))) == [["/a"], ["/b"]]


def test_an_image_with_two_names_is_one(source):
    twins = [Image({"a": ""}, name=name) for name in ("a:1", "a:2")]
    assert read_image(source(oci(*twins))).names == ("a:1", "a:2")


def multi_platform(*platforms):
    """Return a layout as buildx writes it, with an attestation and a platform that is not saved."""
    members = {}
    images = [Image({each.replace("/", "-"): ""}, platform=each) for each in platforms]
    statement = add_blob(members, {"predicate": {}}, "") | {"mediaType": "application/in-toto+json"}
    attestation = {"config": add_blob(members, {}, "config.v1+json"), "layers": [statement]}
    children = [
        add_blob(members, attestation, "manifest.v1+json") | {"platform": {"os": "unknown"}},
        Image({}, platform="linux/riscv64").describe({}),
        *(each.describe(members) for each in images),
    ]
    index = add_blob(members, {"manifests": children}, "index.v1+json")
    signature = add_blob(members, attestation, "manifest.v1+json")
    return with_index(members, ("app", index), ("app.sig", signature))


@pytest.mark.parametrize("form", ["file", "pipe"])
@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        (None, "/linux-amd64"),
        ("linux/arm64", "/linux-arm64-v8"),
        ("aarch64", "/linux-arm64-v8"),
        ("linux/amd64/v3", "/linux-amd64-v3"),
    ],
)
def test_the_platform_is_chosen_from_an_index(source, form, platform, expected):
    members = multi_platform("linux/arm64/v8", "linux/amd64/v3", "linux/amd64")
    assert paths(read_image(source(members, form), platform)) == [expected]


def test_an_only_platform_is_taken_unless_another_is_asked_for(source):
    only = source(multi_platform("linux/arm64"))
    assert read_image(only).platform == "linux/arm64"
    with pytest.raises(LabelcheckError, match="no image for linux/amd64"):
        read_image(only, "linux/amd64")
    with pytest.raises(LabelcheckError, match=r"--platform one of linux/arm64, linux/s390x$"):
        read_image(source(multi_platform("linux/arm64", "linux/s390x")))


def test_other_platforms_and_foreign_layers_are_only_described(source):
    found = read_images(source(multi_platform("linux/arm64", "linux/amd64")))
    assert list(map(type, found)) == [BuiltImage, ImageDescription]
    image = Image({"a": ""}, Labels={"a": "b"})
    entry = {"Config": "c", "Layers": ["l"], "LayerSources": {"l": {"urls": ["elsewhere"]}}}
    foreign = source({"c": image.config, "manifest.json": json.dumps([entry])})
    assert read_images(foreign) == [((), {"a": "b"})]
    with pytest.raises(LabelcheckError, match="kept elsewhere"):
        read_image(foreign)


def test_a_damaged_layer_of_another_image_does_no_harm(source):
    members = saved(*TWO) | {blob_name(TWO[1].layers[0]): b"\x1f\x8b broken"}
    assert paths(read_image(source(members, "pipe") + ":1")) == ["/a"]


def test_secrets_are_masked(source):
    image = Image(
        {
            "run.sh": "export API_KEY=Zx81kkPq02\n",
            "a.py": "token = get()\npassword = 'Yy72kkPq03'\n",
        },
        steps=["RUN |1 HF_TOKEN=hf_Ab12Cd34Ef pip install -i https://me:Pw93kkPq04@example.com x"],
        Env=["DB_PASSWORD=Qq64kkPq05", "COPY=x-Qq64kkPq05", "PATH=/bin"],
        Cmd=["serve", "--api-key", "Rr55kkPq06"],
    )
    built = read_image(source(oci(image)))
    shown = repr([built, *built.files.find("*")])
    assert "kkPq" not in shown and "hf_Ab" not in shown
    assert (
        built.variables["PATH"] == "/bin" and "pip install" in built.history[built.layers[0].step]
    )
    assert built.files.entry("/a.py").text == "token = get()\npassword = '***'\n"


def test_a_root_file_system_holds_its_links_inside(tmp_path):
    write_folder(tmp_path, {"outside/libb.so": elf()})
    entries = {
        "usr/lib/liba.so": elf(soname="liba.so"),
        "lib": Link("/usr/lib"),
        "up": Link("../outside"),
        "out": Link(str(tmp_path / "outside")),
        "proc/1/libc.so": elf(),
        ".wh.usr": "",
    }
    root = write_folder(tmp_path / "root", entries)
    os.mkfifo(f"{root}/fifo.sh")
    image = read_image(root)
    assert (image.kind, image.is_partial) == ("root", False)
    assert image.files.resolve("/lib/liba.so").elf.soname == "liba.so"
    assert [each.name for each in image.files.binaries()] == ["liba.so"]
    assert image.files.resolve("/up") is image.files.resolve("/out") is None
    assert image.files.entry("/fifo.sh").kind == "special"


@pytest.mark.parametrize(
    ("mark", "kind"), [("pyvenv.cfg", "venv"), ("conda-meta/history", "conda")]
)
def test_an_environment_lies_at_its_own_path(tmp_path, mark, kind):
    entries = {mark: "", "bin/python": Link("/bin/sh"), "lib/liba.so": elf(), "lib64": Link("lib")}
    prefix = write_folder(tmp_path.resolve() / "env", entries)
    image = read_image(prefix + "/")
    assert (image.kind, image.prefix, image.is_partial) == (kind, prefix, True)
    assert image.files.resolve(f"{prefix}/lib64/liba.so").path == f"{prefix}/lib/liba.so"
    assert image.files.entry(f"{prefix}/bin/python").target == "/bin/sh"
    assert image.files.resolve(f"{prefix}/bin/python") is None
