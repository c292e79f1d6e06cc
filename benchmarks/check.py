"""Times whole `labelcheck` processes, beside conftest and zizmor.

    python benchmarks/check.py [--fleet DIR] [--workflows DIR...] [--others DIR...] [--growth]

Each DIR is a git checkout. It is copied into a temporary folder, since the runs edit it. The peers
must be on PATH or beside this Python. Runs are interleaved, so that a change in the machine's load
touches all alike, and medians are reported.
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
from collections import Counter
from collections.abc import Callable
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

from generate import generate

from labelcheck import __file__ as package_file
from labelcheck.knowledge.file_names import affix

POLICY = str(Path(__file__).resolve().with_name("label.rego"))
LABEL = "isGPUWorker"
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


class Entrant(NamedTuple):
    root: Path
    command: list[str]
    sign_of_work: str  # A run that did not do its job must not count as a fast one.
    prepare: Callable[[], object] = lambda: None  # It runs before each timed run.


def run_once(entrant):
    """Return a run's seconds and peak megabytes."""
    entrant.prepare()
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(entrant.command, cwd=entrant.root, stdout=output, stderr=output)
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = 0  # wait4 has reaped it
        output.seek(0)
        text = output.read().decode()
    if entrant.sign_of_work not in text:
        sys.exit(f"{entrant.command[0]} did not do its job:\n{text[-2000:]}")
    return seconds, usage.ru_maxrss / 1024


def race(title, runs, entrants):
    samples = {name: [] for name in entrants}
    for _ in range(runs + 1):
        for name, entrant in entrants.items():
            samples[name].append(run_once(entrant))
    print(f"\n{title}")
    medians = {}
    for name, (_, *kept) in samples.items():  # The first round only warms the system's caches.
        medians[name] = statistics.median(seconds for seconds, _ in kept)
        print(f"  {name:<18}{medians[name] * 1000:8.0f} ms{max(mb for _, mb in kept):8.0f} MB")
    return medians


def copy(checkout, folder):
    root = Path(tempfile.mkdtemp(dir=folder), checkout.resolve().name)
    return shutil.copytree(checkout, root, symlinks=True)


def check(root, prepare=lambda: None):
    return Entrant(root, [program("labelcheck"), "check", "--root", "."], "Checked", prepare)


def cold(root):
    """Return a run that starts with no cache, and fills it."""
    return check(root, lambda: shutil.rmtree(root / ".git/labelcheck", ignore_errors=True))


def after_edit(root, files, edited):
    """Return a run after an edit. Each time, `edited` gives the next file a new text."""
    turns = enumerate(cycle([(file, file.read_text(encoding="utf-8")) for file in files]))

    def edit():
        number, (file, text) = next(turns)
        file.write_text(edited(text, number), encoding="utf-8")

    return check(root, edit)


def after_new_file(root, folder):
    numbers = count()
    return check(root, lambda: (folder / f"notes{next(numbers)}.txt").write_text("Some notes."))


def conftest(root):
    files = [str(p.relative_to(root)) for p in root.rglob("*") if affix(p.name) is not None]
    command = [program("conftest"), "test", "--parser=dockerfile", "-p", POLICY, *files]
    return Entrant(root, command, " passed")


def workflow_files(root):
    return sorted(root.glob(".github/workflows/*.y*ml"))


def zizmor(root):
    files = [str(path.relative_to(root)) for path in workflow_files(root)]
    return Entrant(root, [program("zizmor"), "--offline", "--quiet", *files], "findings")


def worker_dockerfiles(root):
    files = sorted(root.rglob("Dockerfile"))
    return [file for file in files if LABEL in file.read_text(encoding="utf-8")]


def fleet(root, runs):
    dockerfiles = worker_dockerfiles(root)
    programs = [file for each in dockerfiles for file in sorted(each.parent.glob("*.py"))[:1]]
    entrants = {
        "cold": cold(root),
        "unchanged": check(root),
        "Dockerfile edited": after_edit(root, dockerfiles, lambda t, n: f"{t}\nENV EDIT={n}\n"),
        "code edited": after_edit(root, programs, lambda t, n: f"{t}\nEDIT = {n}\n"),
        "new file": after_new_file(root, dockerfiles[0].parent),
        "diff": Entrant(root, [program("labelcheck"), "diff", "HEAD^", "--no-cache"], "Compared"),
        "conftest": conftest(root),
    }
    times = race(root.name, runs, entrants)
    for name in list(times)[:-1]:
        print(f"  {name} over conftest: {times[name] / times['conftest']:.2f}x")


def workflows(roots, runs):
    totals = Counter()
    for root in roots:
        # The largest workflows are edited, and the new line moves all that is in them.
        largest = sorted(workflow_files(root), key=lambda file: -file.stat().st_size)[:runs]
        entrants = {
            "cold": cold(root),
            "unchanged": check(root),
            "workflow edited": after_edit(root, largest, lambda t, n: "#\n" * (n + 1) + t),
            "zizmor": zizmor(root),
        }
        totals.update(race(root.name, runs, entrants))
    print(f"\nAll {len(roots)} projects, times added up")
    for name, seconds in totals.items():
        print(f"  {name:<18}{seconds * 1000:8.0f} ms{seconds / totals['zizmor']:8.2f}x zizmor")


def others(roots, yardstick, runs):
    entrants = {root.name[-18:]: cold(root) for root in roots}
    times = race("Other projects, cold", runs, entrants | {"conftest": conftest(yardstick)})
    for name in entrants:
        print(f"  {name} over conftest on the fleet: {times[name] / times['conftest']:.1f}x")


def write_each(root, many, name, text):
    """`{n}` in the name and the text is each file's number."""
    for number in range(many):
        file = root / name.replace("{n}", str(number))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.replace("{n}", str(number)))
    return root


def as_repository(root):
    """Make a folder a repository, so that its runs write the cache."""
    subprocess.run(["git", "init", "--quiet", root], check=True)
    return root


def growth(folder, runs):
    makers = {
        "workers": lambda root, many: generate(root, many, 0),
        "images": lambda root, many: write_each(root, many, "app{n}/Dockerfile", IMAGE),
        "workloads": lambda root, many: write_each(root, many, "k8s/{n}.yaml", DEPLOYMENT),
    }
    for kind, make in makers.items():
        roots = {n: as_repository(make(folder / f"{kind}{n}", n)) for n in (1, 500, 5000)}
        sizes = {f"{n} {kind}": cold(root) for n, root in roots.items()}
        start_up, small, large = race(f"Growth in {kind}", runs, sizes).values()
        print(f"  5000 over 500, start-up aside: {(large - start_up) / (small - start_up):.1f}x")
    crowded = write_each(makers["images"](folder / "crowded", 1), 5000, "data/{n}.yaml", UNRELATED)
    entrants = {"without": cold(folder / "images1"), "with": cold(as_repository(crowded))}
    without, with_them = race("5000 unrelated YAML files", runs, entrants).values()
    print(f"  they add {with_them - without:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleet", type=Path, help="a project with many workers")
    parser.add_argument("--workflows", type=Path, nargs="*", help="projects with GPU workflows")
    parser.add_argument("--others", type=Path, nargs="*", help="any projects; needs --fleet")
    parser.add_argument("--growth", action="store_true", help="time large generated projects")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    if options.others and not options.fleet:
        parser.error("--others needs --fleet")
    compileall.compile_dir(Path(package_file).parent, quiet=1)  # as pip does on installing
    fewer = max(3, options.runs // 3)
    with tempfile.TemporaryDirectory() as folder:
        if options.fleet:
            fleet(copy(options.fleet, folder), options.runs)
        if options.workflows:
            workflows([copy(each, folder) for each in options.workflows], fewer)
        if options.others:
            others([copy(each, folder) for each in options.others], options.fleet, fewer)
        if options.growth:
            growth(Path(folder), max(3, options.runs // 5))


if __name__ == "__main__":
    main()
