"""Fit what was not published about ROCm/iris's host, and write its three scenarios.

    .venv/bin/python benchmarks/fit_published_host.py

The search sees the published "before" figures and runs the "before" scenario, nothing else. The
other two scenarios take the same parameters, so what they give is a prediction.
"""

import math
from pathlib import Path
from random import Random

from labelcheck.simulate.experiment import conduct
from labelcheck.simulate.scenario.document import ScenarioDraft
from labelcheck.simulate.studies import scenario_study

FOLDER = Path(__file__).parent.parent / "fixtures" / "scenarios"
FOLDERS, SIZES = ("a", "b", "c", "d", "e"), (1, 2, 4, 8)
PUSHES, TRIALS = 150, 160
FIT_SEEDS = range(1000, 1002)  # the manual reports on others

# Workflow, figure, published value, and the error that counts as 1.
BEFORE = [
    ("tests", "run_slot_minutes", 367, 20),
    ("tests", "waiting_share", 0.57, 0.03),
    ("tests", "end_to_end_median_seconds", 433 * 60, 65 * 60),
    ("tests", "end_to_end_p90_seconds", 679 * 60, 135 * 60),
    (None, "gpu_utilisation", 0.71, 0.03),
    ("benchmarks", "gpu_wait_median_seconds", 7 * 60, 3 * 60),
    ("benchmarks", "gpu_wait_p90_seconds", 50 * 60, 12 * 60),
    ("validation", "gpu_wait_median_seconds", 0, 60),
    ("validation", "gpu_wait_p90_seconds", 4 * 60, 2 * 60),
]
# The first guess, and the bounds.
PARAMETERS = {
    "seconds": (160, 30, 1500),  # a folder's median, on one GPU
    "growth": (0.5, -0.5, 1.2),  # durations go as GPUs to this power
    "spread": (2.0, 1.05, 5),  # a duration's p90 over its median
    "small": (0.45, 0.1, 1.5),  # a smaller job's duration over a folder's
    "setup": (30, 1, 240),  # checkout and container, in the slot before the job asks for GPUs
    "gap": (7000, 600, 20_000),  # the median time between pushes
    "burst": (6.5, 1.05, 15),  # the gap's p90 over its median
    "benchmarks": (0.5, 0, 1),  # the share of a push's tests that are ahead of them in the line
    "validation": (0.5, 0, 1),
}


def test_task(name, gpus, fit, scale=1):
    median = fit["seconds"] * scale * gpus ** fit["growth"]
    seconds = {"median": round(median), "p90": round(median * fit["spread"])}
    return {"name": name, "gpus": gpus, "seconds": seconds}


def jobs_of(workflow, name, tasks, on_queue, **more):
    """One queue job for all of the tasks, or a legacy job for each."""
    if on_queue:
        return [{"name": name, "workflow": workflow, **more, "tasks": tasks}]
    shared = {"workflow": workflow, "allocator": "legacy", **more}
    return [
        {"name": task["name"], **shared, "tasks": [{k: task[k] for k in ("gpus", "seconds")}]}
        for task in tasks
    ]


def push(fit, tests_moved, rest_moved):
    folders = []
    for folder in FOLDERS:
        tasks = [test_task(f"{folder}{gpus}", gpus, fit) for gpus in SIZES]
        folders += jobs_of("tests", folder, tasks, tests_moved)
    examples = [test_task(f"examples{gpus}", gpus, fit, fit["small"]) for gpus in SIZES[1:]]
    tests = folders + jobs_of("tests", "examples", examples, tests_moved)
    line = [((position + 0.5) / len(tests), job) for position, job in enumerate(tests)]
    for workflow, jobs, gpus, seconds in (("benchmarks", 4, 8, 75), ("validation", 2, 2, 60)):
        tasks = [
            {"name": f"{workflow}{n + 1}", "gpus": gpus, "seconds": seconds} for n in range(jobs)
        ]
        line += [(fit[workflow], job) for job in jobs_of(workflow, workflow, tasks, rest_moved)]
    jobs = [job for _, job in sorted(line, key=lambda pair: pair[0])]
    for install in ("editable", "pip"):
        tasks = [test_task(f"{install}-{folder}", 2, fit, fit["small"]) for folder in FOLDERS]
        needs = [job["name"] for job in folders]
        jobs += jobs_of("tests", install, tasks, tests_moved, needs=needs)
    return jobs


def scenario(fit, tests_moved=False, rest_moved=False, comments=()):
    every = {"median": round(fit["gap"]), "p90": round(fit["gap"] * fit["burst"])}
    jobs = push(fit, tests_moved, rest_moved)
    jobs = [{"name": job["name"], "setup": round(fit["setup"])} | job for job in jobs]
    data = {
        "version": 1,
        "hosts": [{"name": "node", "gpus": 8, "slots": 4}],
        "queue": {"poll": 5, "reserve_after": 300, "clock": "head"},
        "load": [{"name": "push", "every": every, "count": PUSHES, "jobs": jobs}],
    }
    return ScenarioDraft(data, comments).source("host.yaml")


def misfit(fit):
    (result,) = conduct(scenario_study([scenario(fit)], compare=False), FIT_SEEDS).results
    errors = ((result.spread(key, flow).median - real) / unit for flow, key, real, unit in BEFORE)
    return sum(math.log1p(error**2) for error in errors)  # one hopeless figure must not rule


def search():
    """A random walk that keeps each improvement, in ever smaller steps."""
    random = Random(0)
    best = {name: guess for name, (guess, _, _) in PARAMETERS.items()}
    least = misfit(best)
    for trial in range(TRIALS):
        fit, step = dict(best), 0.3 - 0.25 * trial / TRIALS
        for name in random.sample(sorted(PARAMETERS), random.randint(1, 3)):
            _, low, high = PARAMETERS[name]
            change = random.gauss(0, step)
            moved = fit[name] * math.exp(change) if low > 0 else fit[name] + change
            fit[name] = round(min(high, max(low, moved)), 2)
        if (found := misfit(fit)) < least:
            best, least = fit, found
            print(f"trial {trial}: misfit {least:.2f} {best}", flush=True)
    return best


def main():
    fit = search()
    origin = "Written by benchmarks/fit_published_host.py; docs/accuracy.md says what is fitted."
    for name, tests_moved, rest_moved, what in (
        ("before", False, False, "with every job on the legacy allocator"),
        ("after", True, False, "with only its tests on the queue"),
        ("finally", True, True, "with its benchmarks and validation on the queue too"),
    ):
        source = scenario(fit, tests_moved, rest_moved, [f"ROCm/iris's host, {what}.", origin])
        (FOLDER / f"{name}.yaml").write_bytes(source.encode())


if __name__ == "__main__":
    main()
