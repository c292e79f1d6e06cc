"""Times whole `labelcheck` processes, beside conftest and zizmor.

    python benchmarks/check.py [--fleet DIR] [--workflows DIR...] [--runs N]

Each DIR is a git checkout. The peers must be on PATH or beside this Python. Runs are interleaved,
so that a change in the machine's load touches all alike, and medians are reported.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generate import generate

from labelcheck import __file__ as package_file
from labelcheck.knowledge.file_names import affix

POLICY = str(Path(__file__).resolve().with_name("label.rego"))
IMAGE = (
    "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\nRUN pip install torch app{n}\nCOPY . /app\n"
)
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: app{n}}
spec:
  template:
    spec:
      containers:
        - name: app
          image: vllm/vllm-openai:v0.{n}
          resources: {limits: {nvidia.com/gpu: 1}}
"""
UNRELATED = "".join(f"key{line}: {{title: Page {{n}}, tags: [a, b]}}\n" for line in range(60))


def program(name):
    found = shutil.which(
        name, path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    )
    return found or sys.exit(f"{name} is not installed")


def run_once(root, command, sign_of_work):
    """Seconds and peak megabytes. A run that did not do its job must not count as a fast one."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=root, stdout=output, stderr=output)
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = 0  # wait4 has reaped it
        output.seek(0)
        text = output.read().decode()
    if sign_of_work not in text:
        sys.exit(f"{command[0]} did not do its job:\n{text[-2000:]}")
    return seconds, usage.ru_maxrss / 1024


def race(title, runs, entrants):
    samples = {name: [] for name in entrants}
    for _ in range(runs + 1):
        for name, entrant in entrants.items():
            samples[name].append(run_once(*entrant))
    print(f"\n{title}")
    medians = {}
    for name, (_, *kept) in samples.items():  # the first round only warms the caches
        medians[name] = statistics.median(seconds for seconds, _ in kept)
        print(f"  {name:<14}{medians[name] * 1000:8.0f} ms{max(mb for _, mb in kept):8.0f} MB")
    return medians


def cold(root):
    return root, [program("labelcheck"), "check", "--root", ".", "--no-cache"], "Checked"


def warm(root):
    """The first round fills the cache."""
    return root, [program("labelcheck"), "check", "--root", "."], "Checked"


def conftest(root):
    files = [
        str(path.relative_to(root)) for path in root.rglob("*") if affix(path.name) is not None
    ]
    return (
        root,
        [program("conftest"), "test", "--parser=dockerfile", "-p", POLICY, *files],
        " passed",
    )


def zizmor(root):
    files = [str(path.relative_to(root)) for path in root.glob(".github/workflows/*.y*ml")]
    return root, [program("zizmor"), "--offline", *files], "findings"


def fleet(root, runs):
    entrants = {
        "cold": cold(root),
        "warm": warm(root),
        "diff": (root, [program("labelcheck"), "diff", "HEAD^"], "Compared"),
        "conftest": conftest(root),
    }
    times = race(root.name, runs, entrants)
    for name, peer in (("warm", "conftest"), ("cold", "conftest"), ("diff", "cold")):
        print(f"  {name} over {peer}: {times[name] / times[peer]:.2f}x")


def workflows(roots, runs):
    ratios = {"cold": [], "warm": []}
    for root in roots:
        times = race(
            root.name, runs, {"cold": cold(root), "warm": warm(root), "zizmor": zizmor(root)}
        )
        for name, own in ratios.items():
            own.append(times[name] / times["zizmor"])
    print()
    for name, own in ratios.items():
        print(f"{name} over zizmor: median {statistics.median(own):.2f}x, worst {max(own):.2f}x")


def write_each(root, count, name, text):
    """`{n}` in the name and the text is each file's number."""
    for number in range(count):
        file = root / name.replace("{n}", str(number))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.replace("{n}", str(number)))
    return root


def growth(folder, runs):
    makers = {
        "workers": lambda root, count: generate(root, count, 0),
        "images": lambda root, count: write_each(root, count, "app{n}/Dockerfile", IMAGE),
        "workloads": lambda root, count: write_each(root, count, "k8s/{n}.yaml", DEPLOYMENT),
    }
    for kind, make in makers.items():
        sizes = {f"{n} {kind}": cold(make(folder / f"{kind}{n}", n)) for n in (1, 500, 5000)}
        start_up, small, large = race(f"Growth in {kind}", runs, sizes).values()
        print(f"  5000 over 500, start-up aside: {(large - start_up) / (small - start_up):.1f}x")
    crowded = write_each(makers["images"](folder / "crowded", 1), 5000, "data/{n}.yaml", UNRELATED)
    entrants = {"without": cold(folder / "images1"), "with": cold(crowded)}
    without, with_them = race("5000 unrelated YAML files", runs, entrants).values()
    print(f"  they add {with_them - without:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleet", type=Path, help="a project with many workers")
    parser.add_argument("--workflows", type=Path, nargs="*", help="projects with GPU workflows")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    compileall.compile_dir(Path(package_file).parent, quiet=1)  # as pip does on installing
    if options.fleet:
        fleet(options.fleet, options.runs)
    if options.workflows:
        workflows(options.workflows, max(3, options.runs // 3))
    with tempfile.TemporaryDirectory() as folder:
        growth(Path(folder), max(3, options.runs // 5))


if __name__ == "__main__":
    main()
