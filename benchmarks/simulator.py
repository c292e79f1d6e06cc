"""How the simulator scales: with the length of tasks, with their number, and in memory.

    .venv/bin/python benchmarks/simulator.py

Each figure is the least CPU time of a whole process, in interleaved runs, less that of a run
with one job. The exit status is 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import Random

ROUNDS = 3
HOST = "version: 1\nhosts: [{name: node, gpus: 8, slots: 4}]\n"


def load(jobs, stretch=1):
    """Jobs of four tasks that keep the host about 70% busy, whatever the stretch."""
    seconds = f"{{min: {60 * stretch}, max: {600 * stretch}}}"
    tasks = ", ".join(f"{{name: t{n}, gpus: {n}, seconds: {seconds}}}" for n in (8, 4, 2, 1))
    every = f"{{mean: {900 * stretch}}}"
    job = f"{{name: job, tasks: [{tasks}]}}"
    return f"{HOST}load: [{{name: push, every: {every}, count: {jobs}, jobs: [{job}]}}]\n"


def listed(jobs):
    """The costliest way to write tasks: one by one, each in a job of its own."""
    random = Random(0)
    lines = (
        f"- {{name: job{n}, at: {n * 300}, allocator: queue, tasks: [{{name: task, "
        f"gpus: {random.choice((1, 2, 4, 8))}, seconds: {random.randint(60, 600)}}}]}}\n"
        for n in range(jobs)
    )
    return f"{HOST}jobs:\n{''.join(lines)}"


def crowded(slots):
    """The same 10,000 tasks, with so many jobs waiting in one host's slots."""
    return load(2500).replace("slots: 4", f"slots: {slots}").replace("{mean: 900}", "1")


def records(count):
    """As GitHub's API gives them, less the fields that are not read."""
    random, lines, free = Random(0), [], [0.0] * 8

    def time(seconds):
        return datetime.fromtimestamp(1_780_000_000 + int(seconds), UTC).isoformat()

    for number in range(count):
        created, runner = number // 5 * 500, free.index(min(free))
        started = max(created + 2, free[runner])
        free[runner] = started + random.uniform(60, 1000)
        times = {"started_at": time(started), "completed_at": time(free[runner])}
        record = {
            "id": number,
            "run_id": number // 5,
            "workflow_name": "CI",
            "name": f"j{number % 5}",
            "status": "completed",
            "conclusion": "success",
            "created_at": time(created),
            **times,
            "labels": ["self-hosted", "gpu"],
            "runner_name": f"runner-{runner}",
            "steps": [{"name": name, **times} for name in ("Set up job", "Test", "Complete job")],
        }
        lines.append(json.dumps(record))
    return "\n".join(lines)


def write(file, make):
    file.write_text(make())


def measure(file, is_records):
    """CPU seconds, and peak megabytes."""
    command = [sys.executable, "-m", "labelcheck", "simulate", "queue", "--format", "json"]
    command += ["--history", file, "--root", file.parent] if is_records else [file]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{file.name} did not run cleanly")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, megabytes


def main():
    scenarios = {
        "start-up": partial(load, 1),
        "10,000 tasks": partial(load, 2500),
        "10,000 tasks, 100 times as long": partial(load, 2500, stretch=100),
        "100,000 tasks": partial(load, 25_000),
        "100,000 tasks, listed one by one": partial(listed, 100_000),
        "10,000 tasks, 100 slots": partial(crowded, 100),
        "10,000 tasks, 1,000 slots": partial(crowded, 1000),
        "10,000 records": partial(records, 10_000),
        "100,000 records": partial(records, 100_000),
    }
    samples = {name: [] for name in scenarios}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.yaml") for number in range(len(scenarios))]
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as writer:
            list(writer.map(write, files, scenarios.values()))
        for _ in range(ROUNDS):
            for name, file in zip(scenarios, files, strict=True):
                samples[name].append(measure(file, "records" in name))
    for name, own in samples.items():
        print(f"{name:36}{min(own)[0]:6.2f} s {max(peak for _, peak in own):5.0f} MB")
    start_up, base, longer, more, one_by_one, few, many, some, most = (
        min(own)[0] for own in samples.values()
    )
    results = [
        ("100 times as long, over the base", (longer - start_up) / (base - start_up), 2),
        ("10 times the jobs, over the base", (more - start_up) / (base - start_up), 12),
        ("10 times the slots", (many - start_up) / (few - start_up), 2),
        ("10 times the records", (most - start_up) / (some - start_up), 12),
        ("100,000 listed jobs, seconds", one_by_one, 15),
        ("100,000 records, seconds", most, 15),
        ("peak memory, MB", max(peak for own in samples.values() for _, peak in own), 500),
    ]
    print()
    for name, value, target in results:
        print(f"{name:36}{value:6.1f}   at most {target}{'' if value <= target else ': MISSED'}")
    return int(any(value > target for _, value, target in results))


if __name__ == "__main__":
    sys.exit(main())
