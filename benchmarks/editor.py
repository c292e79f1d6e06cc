"""Times `labelcheck server` from an edit to its diagnostic, and watches its memory. Linux only.

    python benchmarks/editor.py DIR [--file DOCKERFILE] [--edits N]

DIR is a project, and DOCKERFILE a worker's in it; by default the first. Each edit is unlike all
earlier ones, and switches the label between a valid and an invalid value. No file is written.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parent.parent))

from labelcheck.project import Project
from tests.server.client import Editor


class Figures(NamedTuple):
    seconds: list[float]  # from each edit to its diagnostic
    cpu_seconds: float  # for each edit, with all that the server does after publishing
    megabytes: list[float]  # after each edit


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def measure(root, path=None, edits=100):
    """Edit a worker's Dockerfile. An edit without its diagnostic must not count as fast."""
    project = Project.load(root)
    file = project.tree.file(path or project.fleet.workers[0].path)
    text, key = file.read_text(encoding="utf-8"), project.config.label
    seconds, sizes = [], []
    with Editor(folders=[project.tree.root]) as editor:
        editor.open(file)
        editor.settle()
        cpu_at_start = cpu_seconds(editor.process)
        for number in range(edits):
            value = "maybe" if number % 2 else project.config.vocabulary.word_for("gpu")
            editor.published.clear()
            started = time.perf_counter()
            editor.type(file, f'{text}\nRUN pip install tool{number}\nLABEL {key}="{value}"\n')
            while not any(each["uri"] == file.as_uri() for each in editor.published):
                editor.receive()
            seconds.append(time.perf_counter() - started)
            codes = [each["code"] for each in editor.diagnostics[file.as_uri()]]
            if ("invalid-label" in codes) != (value == "maybe"):
                sys.exit(f"the server did not do its job: {codes}")
            sizes.append(megabytes(editor.process))
        return Figures(seconds, (cpu_seconds(editor.process) - cpu_at_start) / edits, sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="DIR")
    parser.add_argument("--file", metavar="DOCKERFILE", help="relative to DIR")
    parser.add_argument("--edits", type=int, default=200)
    options = parser.parse_args()
    seconds, cpu, sizes = measure(options.root, options.file, options.edits)
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    print(f"edit to diagnostic: median {median * 1000:.0f} ms, 95% within {slow * 1000:.0f} ms")
    print(f"CPU time for each edit: {cpu * 1000:.0f} ms")
    fifth = max(1, len(sizes) // 5)
    peaks = (max(sizes[start : start + fifth]) for start in range(0, len(sizes), fifth))
    print(f"peak memory in each {fifth} edits: {', '.join(f'{each:.0f}' for each in peaks)} MB")


if __name__ == "__main__":
    main()
