"""Seeded scenarios, and a way to run one without the command line."""

import json
from random import Random

from labelcheck.simulate.queue.scenario import QueueScenario
from labelcheck.simulate.queue.simulation import QueueSimulation
from labelcheck.source import Source


def run(scenario, seed=0):
    source = Source("scenario.json", json.dumps({"version": 1, **scenario}))
    return QueueSimulation(QueueScenario(source).draw(seed), lambda share: None)


def random_scenario(seed, legacy=0.25, mishaps=0.0):
    """Times lie on a coarse grid, so that much happens at the same instant."""
    random = Random(seed)
    grid = random.choice([1, 5, 30])

    def moment(most):
        return random.randrange(most // grid + 1) * grid

    hosts = [{"name": "big", "gpus": 8, "slots": random.randint(1, 6), "labels": ["big"]}]
    if random.random() < 0.3:
        small = {"name": "small", "gpus": 4, "slots": random.randint(1, 3)}
        hosts.insert(random.randrange(2), small)
    jobs = []
    for number in range(random.randint(2, 12)):
        is_legacy = random.random() < legacy
        tasks = [
            {"gpus": random.choice([1, 1, 2, 2, 3, 4, 8]), "seconds": moment(200) or is_legacy * 1}
            for _ in range(1 if is_legacy else random.randint(1, 4))
        ]
        job = {"name": f"job{number}", "at": moment(400), "tasks": tasks}
        job["allocator"] = "legacy" if is_legacy else "queue"
        if random.random() < 0.1:
            job["setup"] = moment(60)
        if random.random() < 0.2:
            job["runs_on"] = ["big"]
        if jobs and random.random() < 0.2:
            job["needs"] = [other["name"] for other in random.sample(jobs, min(2, len(jobs)))]
        if random.random() < mishaps:
            job |= {"killed_at": job["at"] + moment(400), "release": random.random() < 0.9}
        if random.random() < mishaps / 2:
            job["timeout"] = moment(400)
        tasks[0]["fails"] = random.random() < mishaps / 2
        jobs.append(job)
    queue = {
        "poll": random.choice([1, 5, 5, 7, 30]),
        "reserve_after": random.choice([0, 30, 60, 62, 300]),
        "clock": random.choice(["queued", "head"]),
    }
    return {"hosts": hosts, "queue": queue, "jobs": jobs}
