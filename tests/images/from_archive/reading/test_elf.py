"""The facts of binaries, held against readelf and cuobjdump."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelcheck.images.from_archive.reading.elf import is_loadable, read_elf
from labelcheck.images.from_archive.reading.streams import PIECE_BYTES, InMemory
from tests.images.from_archive.building import MACHINES, bundle, elf, fatbin

WHOLE = elf(
    "libcudart.so.12",
    "libc.so.6",
    soname="liba.so.1",
    rpath="$ORIGIN:/opt",
    strings=["libcublas.so.12"],
    sections={
        ".nv_fatbin": fatbin("sm_80", "compute_90"),
        ".hip_fatbin": bundle("gfx90a", version=2),
    },
)


def read(data):
    return read_elf(InMemory(data))


def code(sections, **options):
    facts = read(elf(sections=sections, **options))
    return " ".join(map(str, facts.device_code)), facts.has_unread_device_code


def assert_agrees_with_readelf(readelf, path):
    shown = subprocess.check_output([readelf, "-dlW", path], text=True, env={"LC_ALL": "C"})
    facts = read(Path(path).read_bytes())
    ours = {
        "NEEDED": list(facts.needed),
        "SONAME": [facts.soname],
        "RPATH": [":".join(facts.rpath)],
        "RUNPATH": [":".join(facts.runpath)],
    }
    for tag, values in ours.items():
        assert re.findall(rf"\({tag}\).*\[(.*)\]", shown) == list(filter(None, values))
    assert facts.interpreter == "".join(re.findall(r"interpreter: (.*)\]", shown))
    return facts


@pytest.mark.parametrize("has_section_headers", [True, False])
@pytest.mark.parametrize("machine", MACHINES)
def test_each_class_and_byte_order(tool, tmp_path, machine, has_section_headers):
    options = {"machine": machine, "has_section_headers": has_section_headers}
    (tmp_path / "a").write_bytes(
        elf("b", "c", soname="a", rpath="d:e", runpath="$ORIGIN", **options)
    )
    facts = assert_agrees_with_readelf(tool("readelf"), tmp_path / "a")
    assert (facts.machine, facts.needed, facts.rpath) == (machine, ("b", "c"), ("d", "e"))
    assert (facts.bits, facts.is_program) == (32 if machine == "386" else 64, False)


def test_real_programs_and_libraries(tool):
    readelf = tool("readelf")
    for program in readelf, sys.executable:
        assert assert_agrees_with_readelf(readelf, program).is_program
    loaded = re.findall(r"/\S+\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.M)
    libraries = [path for path in set(loaded) if os.path.exists(path)]
    assert libraries
    assert not any(assert_agrees_with_readelf(readelf, each).is_program for each in libraries)


def test_object_files_and_cubins_are_not_binaries_of_the_host():
    assert is_loadable(WHOLE)
    assert not is_loadable(WHOLE[:16] + struct.pack("<HH", 1, 62))
    assert not is_loadable(WHOLE[:16] + struct.pack("<HH", 2, 190))


@pytest.mark.parametrize("shift", [0, 1, 7, 14, 16, -55, -57, 130, 260])
def test_library_names_are_found_across_pieces(shift):
    strings = ["x" * (PIECE_BYTES - shift), "libcublas.so.12", "/a/libnvrtc.so.%d", "libz.so.1"]
    facts = read(elf(strings=[*strings, "libcudnn.something", "cudaErrorInsufficientDriver"]))
    assert facts.library_names == ("libcublas.so.12", "libnvrtc.so.%d")
    assert facts.marks == ("cuda_runtime",)


@pytest.mark.parametrize("has_section_headers", [True, False])
@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        (
            {".nv_fatbin": fatbin("sm_100f", "sm_80") + bytes(20_000) + fatbin("compute_90a")},
            "sm_80 sm_100f compute_90a",
        ),
        ({"__nv_relfatbin": fatbin("sm_75")}, "sm_75"),
        (
            {".hip_fatbin": bundle("gfx90a:xnack-", "gfx1100") + bundle("gfx10-3-generic")},
            "gfx90a gfx1100 gfx10-3-generic",
        ),
        ({".hip_fatbin": bundle("gfx906", version=1, method="zlib")}, "gfx906"),
        (
            {".hip_fatbin": bundle("gfx942", version=2) + bytes(9) + bundle("gfx950", version=3)},
            "gfx942 gfx950",
        ),
        ({".data": fatbin("sm_80")[:30] + b"CCOB, a word"}, ""),
    ],
)
def test_device_code(sections, expected, has_section_headers):
    assert code(sections, has_section_headers=has_section_headers) == (expected, False)


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({".nv_fatbin": fatbin("sm_80") + fatbin("sm_90")[:-8]}, "sm_80"),
        ({".nv_fatbin": b"some later format"}, ""),
        ({".hip_fatbin": bundle("gfx942", "amdgcnspirv")}, "gfx942"),
        ({".hip_fatbin": bundle("gfx942", version=2) + b"CCOB\x09\0"}, "gfx942"),
        ({".hip_fatbin": bundle("gfx942") + bundle("gfx950", version=2)[:40]}, "gfx942"),
    ],
)
def test_device_code_that_cannot_be_read_is_marked(sections, expected):
    assert code(sections) == (expected, True)


def test_endless_device_code_is_marked():
    assert code({".nv_fatbin": fatbin("sm_80") * 2000 + fatbin("sm_90")}) == ("sm_80", True)


@pytest.mark.parametrize(
    ("container", "toolkit"),
    [
        (fatbin("compute_80", ptx=(7, 8)), (11, 8)),
        (fatbin("compute_80", ptx=(8, 7)), (12, 8)),
        (fatbin("sm_80", payload=b"\x7fELF" + bytes(16) + struct.pack("<I", 124)), (12, 4)),
        (fatbin("sm_80"), None),
    ],
)
def test_the_toolkit(container, toolkit):
    assert read(elf(sections={".nv_fatbin": container})).toolkit == toolkit


@pytest.mark.parametrize("compress", ["true", "false"])
def test_real_device_code_agrees_with_cuobjdump(tool, tmp_path, compress):
    def run(name, *arguments):
        return subprocess.check_output([tool(name), *arguments], cwd=tmp_path, text=True)

    images = []
    for target in ("80", "90a", "100f", "120"):
        kernel = f".version 8.8\n.target sm_{target}\n.address_size 64\n.entry k() {{ ret; }}\n"
        (tmp_path / f"{target}.ptx").write_text(kernel)
        run("ptxas", f"-arch=sm_{target}", f"{target}.ptx", "-o", f"{target}.cubin")
        images.append(f"--image3=kind=elf,sm={target},file={target}.cubin")
        if target in ("80", "90a"):
            images.append(f"--image3=kind=ptx,sm={target},file={target}.ptx")
    options = [f"--compress={compress}", *["--compress-all"] * (compress == "true")]
    run("fatbinary", "--64", "--create=a.fatbin", *options, *images)
    listed = re.findall(r"Fatbin (\w+) code:\s+=+\s+arch = sm_(\w+)", run("cuobjdump", "a.fatbin"))
    expected = {f"{'sm' if kind == 'elf' else 'compute'}_{target}" for kind, target in listed}
    facts = read(elf(sections={".nv_fatbin": (tmp_path / "a.fatbin").read_bytes()}))
    assert set(map(str, facts.device_code)) == expected and len(expected) == 6
    release = re.search(r"release (\d+)\.(\d+)", run("ptxas", "--version")).groups()
    assert facts.toolkit == ((12, 9) if compress == "true" else tuple(map(int, release)))


def test_a_cut_file_is_malformed():
    loaded = struct.unpack_from("<Q", WHOLE, 40)[0]
    assert all(read(WHOLE[:size]).malformed for size in range(4, loaded, 7))
    assert read(WHOLE[:loaded]) == read(WHOLE)._replace(
        library_names=("libcublas.so.12", "libcudart.so.12")
    )


@given(
    st.lists(st.tuples(st.integers(4, len(WHOLE) - 8), st.sampled_from([0, 1, 2**31, 2**64 - 1])))
)
def test_any_damage_gives_facts_or_a_cause(changes):
    data = bytearray(WHOLE)
    for at, value in changes:
        data[at : at + 8] = value.to_bytes(8, "little")
    facts = read(bytes(data))
    assert bool(facts.malformed) != bool(facts.machine)
