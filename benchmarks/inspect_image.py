"""Times whole `labelcheck inspect` processes beside `syft scan`, on the same images.

    python benchmarks/inspect_image.py make ROOT FOLDER
    python benchmarks/inspect_image.py time IMAGE [--sibling IMAGE] [--runs N]

`make` lays NVIDIA's wheels and ONNX Runtime over ROOT, a root file system with Python 3.11 under
/usr/local, which gives 3.3 GB. In FOLDER it writes that image as an OCI layout with gzip layers
(`gzip`) and as `docker save` would (`saved.tar`). Each has a sibling, with one more small layer.

`time` takes any layout or archive. syft must be on PATH. Runs are interleaved, and medians are
reported. labelcheck starts no other process, so its peak memory is that of one.
"""

import argparse
import compileall
import hashlib
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from check import program
from isal import igzip

from labelcheck import __file__ as package_file

PACKAGES = "usr/local/lib/python3.11/site-packages"
WHEELS = [
    "nvidia-cuda-runtime-cu12==12.8.90 nvidia-cublas-cu12==12.8.4.1 nvidia-cudnn-cu12==9.10.2.21"
    " nvidia-cufft-cu12==11.3.3.83 nvidia-curand-cu12==10.3.9.90 nvidia-cuda-nvrtc-cu12==12.8.93",
    "onnxruntime-gpu==1.22.0",
]
MEDIA = "application/vnd.oci.image"


def digest_of(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def layer(folder, inside, work):
    """Pack a folder as a plain layer, which is named by its digest."""
    with tarfile.open(work / "layer", "w") as archive:
        archive.add(folder, inside)
    return (work / "layer").rename(work / digest_of(work / "layer"))


def configuration(layers):
    document = {
        "os": "linux",
        "architecture": "amd64",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/bin"], "Labels": {"isGPUWorker": "true"}},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{each.name}" for each in layers]},
    }
    return json.dumps(document).encode()


def compressed(path):
    packed = path.with_suffix(".gz")
    if not packed.exists():
        with open(path, "rb") as plain, igzip.open(packed, "wb") as file:
            shutil.copyfileobj(plain, file, 2**20)
    return packed


def write_layout(folder, layers):
    blobs = folder / "blobs/sha256"
    blobs.mkdir(parents=True)

    def blob(path, kind):
        name = digest_of(path)
        os.link(path, blobs / name)
        size = path.stat().st_size
        return {"mediaType": f"{MEDIA}.{kind}", "digest": f"sha256:{name}", "size": size}

    def document(data, kind):
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            Path(file.name).write_bytes(data)
            return blob(Path(file.name), f"{kind}.v1+json")

    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{MEDIA}.manifest.v1+json",
        "config": document(configuration(layers), "config"),
        "layers": [blob(compressed(each), "layer.v1.tar+gzip") for each in layers],
    }
    index = {"schemaVersion": 2, "manifests": [document(json.dumps(manifest).encode(), "manifest")]}
    (folder / "index.json").write_text(json.dumps(index))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


def write_saved(path, layers):
    config = configuration(layers)
    entry = {
        "Config": f"blobs/sha256/{hashlib.sha256(config).hexdigest()}",
        "RepoTags": ["benchmark:latest"],
        "Layers": [f"blobs/sha256/{each.name}" for each in layers],
    }
    with tarfile.open(path, "w", copybufsize=2**20) as archive:
        for each, name in zip(layers, entry["Layers"], strict=True):
            with open(each, "rb") as file:
                member = tarfile.TarInfo(name)
                member.size = each.stat().st_size
                archive.addfile(member, file)
        for name, data in (
            (entry["Config"], config),
            ("manifest.json", json.dumps([entry]).encode()),
        ):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def make(root, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        work = Path(name)
        layers = [layer(root, ".", work)]
        for wheels in WHEELS:
            options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11"]
            command = [
                sys.executable,
                "-m",
                "pip",
                "install",
                *options,
                "--target",
                work / "wheels",
            ]
            subprocess.run([*command, *wheels.split()], check=True)
            layers.append(layer(work / "wheels", PACKAGES, work))
            shutil.rmtree(work / "wheels")
        (work / "main.py").write_text("import onnxruntime\n")
        sibling = [*layers, layer(work / "main.py", "main.py", work)]
        for suffix, stack in ("", layers), ("-sibling", sibling):
            write_layout(folder / f"gzip{suffix}", stack)
            write_saved(folder / f"saved{suffix}.tar", stack)


def run_once(command, cache, piped=None):
    """Seconds, CPU seconds and peak megabytes. A run that failed must not count as a fast one."""
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "SYFT_CHECK_FOR_APP_UPDATE": "false"}
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        feeder = subprocess.Popen(["cat", piped], stdout=subprocess.PIPE) if piped else None
        stdin = feeder.stdout if feeder else subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=stdin, stdout=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if feeder:
            feeder.stdout.close()
            feeder.wait()
        if process.returncode not in (0, 1) or not output.tell():
            sys.exit(f"{command[0]} did not do its job")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def one_round(image, sibling):
    inspect = [program("labelcheck"), "inspect", "--format", "json"]
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name)
        scheme = "oci-dir:" if image.is_dir() else ""
        yield "syft", run_once([program("syft"), "scan", "--quiet", f"{scheme}{image}"], cache)
        yield "cold", run_once([*inspect, image], cache)
        yield "again", run_once([*inspect, image], cache)
        if sibling:
            yield "sibling", run_once([*inspect, sibling], cache)
        if image.is_file():
            yield "piped, cold", run_once([*inspect, "--no-cache", "-"], cache, image)
            yield "piped, again", run_once([*inspect, "-"], cache, image)


def race(image, sibling, runs):
    compileall.compile_dir(Path(package_file).parent, quiet=1)
    samples = {}
    for _ in range(runs):
        for name, sample in one_round(image, sibling):
            samples.setdefault(name, []).append(sample)
    peer = statistics.median(seconds for seconds, _, _ in samples["syft"])
    print(f"{image}\n{'':14}{'wall':>9}{'CPU':>10}{'memory':>10}{'speed':>9}")
    for name, kept in samples.items():
        walls, cpus, peaks = zip(*kept, strict=True)
        wall, cpu = statistics.median(walls), statistics.median(cpus)
        print(f"{name:14}{wall:7.2f} s{cpu:8.2f} s{max(peaks):7.0f} MB{peer / wall:8.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    making, timing = commands.add_parser("make"), commands.add_parser("time")
    making.add_argument("root", type=Path)
    making.add_argument("folder", type=Path)
    timing.add_argument("image", type=Path)
    timing.add_argument("--sibling", type=Path, help="another image with most of the same layers")
    timing.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if options.command == "make":
        make(options.root, options.folder)
    else:
        race(options.image, options.sibling, options.runs)


if __name__ == "__main__":
    main()
