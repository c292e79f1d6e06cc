"""Runs `labelcheck inspect` on images that reach its limits, under a cap on memory and CPU time.

    python benchmarks/inspect_limits.py [TEXT]

TEXT chooses the images whose names contain it. Each must be judged, or refused with one line.
Linux only.
"""

import hashlib
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
from itertools import chain, repeat
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from check import program

from labelcheck.limits import GB, MB
from tests.images.from_archive import building
from tests.images.from_archive.building import Link, elf, fatbin, zstd

CAPS = [f"--data={GB}", "--cpu=600"]
PACKAGES = "usr/local/lib/python3.11/site-packages"
LOADER = "/lib64/ld-linux-x86-64.so.2"


def header(name, size=0, link=""):
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.linkname = size, 0o755, link
    member.type = tarfile.SYMTYPE if link else tarfile.REGTYPE
    return member.tobuf(tarfile.GNU_FORMAT)


def files(entries):
    """Yield a layer's bytes, without ever holding them all."""
    for name, content in entries:
        if isinstance(content, Link):
            yield header(name, link=content.target)
        else:
            yield header(name, len(content)) + content + bytes(-len(content) % 512)


def bomb(start):
    return chain([header("a.so", 7 * GB), start.ljust(MB, b"\0")], repeat(bytes(MB), 7 * 1024 - 1))


def many(count, content, name="{}"):
    """Return a layer of files. Random names keep it within the limit on expansion."""
    chooser = random.Random(0)
    return files((name.format(chooser.randbytes(8).hex()), content) for _ in range(count))


def long_search():
    needed = [f"libcublas.so.{number}" for number in range(999)]
    path = ":".join(f"/f/{number}" for number in range(5000))
    folders = ((f"f/{number}/a", b"") for number in range(5000))
    return files([*folders, ("run", elf(*needed, runpath=path, interpreter=LOADER))])


def dense_device_code():
    data = elf(
        sections={".nv_fatbin": fatbin("sm_80", payload=b"") * 2_000_000}, interpreter=LOADER
    )
    return files([("run", data)])


def long_chain(rpath=""):
    libraries = ((f"usr/lib/lib{n}.so", elf(f"lib{n + 1}.so", rpath=rpath)) for n in range(20_000))
    return files([*libraries, ("run", elf("lib0.so", "libcudart.so.12", interpreter=LOADER))])


GPU_PROGRAM = elf("libcudart.so.12", interpreter=LOADER)
SCRIPT = b"#!/bin/sh\n" + b"export LD_LIBRARY_PATH=/a\n" * 15_000
IMAGES = {
    "7 GB of zeros": lambda: [bomb(b"")],
    "a library of 7 GB of zeros": lambda: [bomb(elf())],
    "1,000,000 files": lambda: [many(1_000_000, b"")],
    "5,000,001 files": lambda: [many(5_000_001, b"")],
    "20,000 paths of 2,000 folders": lambda: [many(20_000, b"", "{}/" + "a/" * 2000 + "b")],
    "1,000 layers of whiteouts": lambda: (
        files([("a/.wh..wh..opq", b""), *((f"a/{layer}/{n}", b"") for n in range(100))])
        for layer in range(1000)
    ),
    "100,000 files behind a circle of links": lambda: [
        files([("a", Link("b")), ("b", Link("a"))]),
        many(100_000, b"", "a/{}"),
    ],
    "99,000 GPU programs": lambda: [many(99_000, GPU_PROGRAM, "usr/bin/{}")],
    "100,001 libraries": lambda: [many(100_001, elf("libc.so.6"), "usr/lib/lib{}.so")],
    "50,000 Python packages": lambda: [
        many(50_000, b"Name: a\nVersion: 1\n", PACKAGES + "/p{}-1.dist-info/METADATA")
    ],
    "1.5 GB of scripts": lambda: (many(40, SCRIPT, f"{layer}/{{}}.sh") for layer in range(100)),
    "a script that starts itself": lambda: [files([("run", b"#!/bin/sh\n" + b"/run\n" * 50_000)])],
    "999 libraries sought in 5,000 folders": lambda: [long_search()],
    "a chain of 20,000 libraries": lambda: [long_chain()],
    "a chain of 20,000 run paths": lambda: [long_chain("/usr/lib")],
    "2,000,000 containers of device code": lambda: [dense_device_code()],
}


def write_layout(folder, layers):
    members, descriptors, digests = {}, [], []
    for layer in layers:
        packer, plain, parts = zstd.ZstdCompressor(1), hashlib.sha256(), []
        for data in chain(layer, [bytes(1024)]):
            plain.update(data)
            parts.append(packer.compress(data))
        packed = b"".join([*parts, packer.flush()])
        descriptors.append(building.add_blob(members, packed, "layer.v1.tar+zstd"))
        digests.append(f"sha256:{plain.hexdigest()}")
    config = json.loads(building.Image(Entrypoint=["/run"]).config)
    config["rootfs"]["diff_ids"] = digests
    manifest = {"config": building.add_blob(members, config, "config.v1+json")}
    manifest = building.add_blob(members, manifest | {"layers": descriptors}, "manifest.v1+json")
    building.write_folder(folder, building.with_index(members, ("image", manifest)))


def attempt(name):
    """Print how one run ended, and return whether it ended well."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        # A child starts with its parent's peak memory, so another process makes the image.
        subprocess.run([sys.executable, __file__, "--write", name, folder], check=True)
        command = [program("labelcheck"), "inspect", "--no-cache", "--hardware=gpu", "."]
        streams = {"stdout": subprocess.DEVNULL, "stderr": errors}
        process = subprocess.Popen(["prlimit", *CAPS, *command], cwd=folder, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        status = process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read().strip()
    cost = f"{usage.ru_utime + usage.ru_stime:6.1f} s {usage.ru_maxrss / 1024:5.0f} MB"
    print(f"{name:42}{cost}  status {status}  {said[-200:]}", flush=True)
    is_refusal = status == 2 and "\n" not in said and "internal" not in said
    return is_refusal or (status in (0, 1) and "Traceback" not in said)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write_layout(Path(sys.argv[3]), IMAGES[sys.argv[2]]())
    else:
        results = [attempt(name) for name in IMAGES if "".join(sys.argv[1:]) in name]
        sys.exit(not results or not all(results))
