"""The queue's rules one by one, then all together against the reference."""

import pytest

from labelcheck.simulate.core.clock import Clock
from tests.simulate import reference
from tests.simulate.workloads import random_scenario, run


def job(name, *tasks, **more):
    return {"name": name, "tasks": [{"gpus": g, "seconds": s} for g, s in tasks], **more}


def on_one_host(*jobs, slots=4, **queue):
    host = {"name": "node", "gpus": 8, "slots": slots}
    return run({"hosts": [host], "queue": queue, "jobs": list(jobs)})


def column(done, key):
    return [entry[key] for entry in done.entries()]


def kinds(done):
    return [violation.kind for violation in done.violations]


def test_largest_first_and_smaller_tasks_backfill():
    done = on_one_host(job("a", (2, 10), (4, 98), (3, 20), (1, 10)))
    assert column(done, "started") == [20, 0, 0, 0]
    assert column(done, "gpus") == [(4, 5), (0, 1, 2, 3), (4, 5, 6), (7,)]
    assert column(done, "finished") == [30, 98, 20, 10]


def test_a_job_leaves_one_poll_after_its_last_gpus_and_a_legacy_job_at_once():
    jobs = job("a", (1, 12)), job("b", (1, 12), allocator="legacy"), job("c", (1, 1))
    assert column(on_one_host(*jobs, slots=1), "queued") == [0, 20, 32]


@pytest.mark.parametrize(("clock", "late_start"), [("queued", 1000), ("head", 500)])
def test_the_clock_decides_when_a_second_head_reserves(clock, late_start):
    first, late = job("first", (4, 400)), job("late", (1, 10), at=500)
    done = on_one_host(first, job("both", (6, 600), (6, 10), at=10), late, clock=clock)
    assert column(done, "started") == [0, 400, 1000, late_start]


def test_only_a_strictly_larger_task_takes_a_reservation_over():
    def starts(size):
        jobs = job("busy", (8, 1000)), job("first", (5, 50), at=1), job("next", (size, 50), at=2)
        return column(on_one_host(*jobs), "started")[1:]

    assert starts(5) == [1001, 1052]
    assert starts(6) == [1056, 1002]


def test_a_dead_holders_reservation_expires_after_ten_minutes():
    holder, late = job("holder", (8, 10), killed_at=400), job("late", (1, 10), at=350)
    done = on_one_host(job("busy", (4, 450)), holder, late)
    assert column(done, "started") == [0, None, 1000]
    assert column(done, "outcome") == ["done", "killed", "done"]
    assert kinds(done) == []


@pytest.mark.parametrize("allocator", ["queue", "legacy"])
def test_a_killed_jobs_gpus_come_back_only_through_its_release_step(allocator):
    def killed(release):
        victim = job("victim", (8, 100), killed_at=40, release=release, allocator=allocator)
        return on_one_host(victim, job("next", (1, 10), at=2))

    assert (column(killed(True), "started"), kinds(killed(True))) == ([0, 42], [])
    assert column(killed(True), "finished") == [40, 52]
    assert kinds(killed(False)) == ["gpu-leaked", "never-ran"]


@pytest.mark.parametrize(("seconds", "started"), [(179 * 60, 179 * 60), (179 * 60 + 1, None)])
def test_the_legacy_allocator_tries_180_times(seconds, started):
    done = on_one_host(job("busy", (8, seconds)), job("old", (1, 5), allocator="legacy"))
    assert column(done, "started") == [0, started]
    assert kinds(done) == ([] if started else ["timed-out"])


def test_a_timeout_counts_from_the_slot_and_gives_back_the_gpus():
    done = on_one_host(job("a", (8, 95)), job("b", (8, 500), timeout=60), job("c", (8, 1)), slots=1)
    assert column(done, "finished") == [95, 160, 161]
    assert kinds(done) == ["timed-out"]


def test_setup_holds_the_slot_and_is_not_waiting():
    done = on_one_host(job("a", (8, 10), setup=33), job("b", (8, 40), at=1, allocator="legacy"))
    assert (column(done, "queued"), column(done, "started")) == ([33, 1], [43, 1])
    assert done.metrics.overall["waiting_share"] == pytest.approx(10 / (58 + 40))


def test_a_failure_spares_its_siblings_and_skips_whatever_needs_the_job():
    failing = job("a", (8, 10), (8, 10))
    failing["tasks"][0]["fails"] = True
    done = on_one_host(failing, job("b", (1, 1), needs="a"), job("c", (1, 1), needs=["b"]))
    assert column(done, "outcome") == ["failed", "done", "skipped", "skipped"]
    assert kinds(done) == []


def test_a_task_that_no_host_can_hold_never_runs_and_blocks_nothing():
    jobs = job("a", (16, 1), (2, 1)), job("b", (1, 1), runs_on="tpu"), job("c", (8, 1), at=400)
    done = on_one_host(*jobs)
    assert column(done, "started") == [None, 0, None, 400]
    assert kinds(done) == ["never-ran", "never-ran"]


def test_a_job_that_asks_nobody_shares_a_gpu():
    done = on_one_host(job("polite", (2, 100)), job("rude", (1, 10), at=5, allocator="none"))
    assert kinds(done) == ["gpu-shared"]


def test_tenths_of_a_second_meet_exactly():
    jobs = job("a", (8, 0.2), at=1e9 + 0.1), job("b", (8, 1), at=1e9 + 0.2)
    assert column(on_one_host(*jobs, poll=0.1), "started")[1] == 1000000000.3


def test_pools_grow_after_a_boot_delay_and_shrink_when_idle():
    scale = {"min": 0, "max": 2, "boot": 100, "idle": 50}
    hosts = [
        {"name": "one", "labels": "GPU-1", "gpus": 1, "autoscale": scale, "cost_per_hour": 3600},
        {"name": "two", "labels": ["gpu-2"], "gpus": 2},
    ]
    legs = [job(f"leg{n}", (1, 60), runs_on="gpu-1", allocator="none") for n in range(3)]
    late = job("late", (1, 60), runs_on="gpu-1", allocator="none", at=1000)
    done = run({"hosts": hosts, "jobs": [*legs, late, job("wide", (2, 5), runs_on="gpu-2")]})
    assert column(done, "host") == ["one#1", "one#2", "one#1", "one#1", "two"]
    assert column(done, "started") == [100, 100, 160, 1100, 0]
    assert done.metrics.overall["cost"] == pytest.approx(270 + 210 + 210)


def test_the_figures_of_a_small_run():
    idle = job("b", (4, 100), allocator="legacy", workflow="w")
    idle["tasks"][0]["cpu_work"] = True
    done = on_one_host(job("a", (8, 120), allocator="legacy", workflow="w"), idle)
    assert done.metrics.overall == pytest.approx(
        {
            "ran": 2,
            **dict.fromkeys(("wait_median_seconds", "gpu_wait_median_seconds"), 60),
            **dict.fromkeys(("wait_mean_seconds", "gpu_wait_mean_seconds"), 60),
            "hours": 220 / 3600,
            **dict.fromkeys(("wait_p90_seconds", "gpu_wait_p90_seconds"), 108),
            "slot_minutes": 340 / 60,
            "waiting_share": 120 / 340,
            "gpu_utilisation": 120 / 220,
            "cpu_work_gpu_hours": 400 / 3600,
            "cost": 0,
        }
    )
    assert done.metrics.workflows["w"]["end_to_end_median_seconds"] == 220


@pytest.mark.parametrize("mishaps", [0, 0.3])
def test_skipping_polls_changes_no_schedule(mishaps):
    for seed in range(150):
        scenario = random_scenario(seed, mishaps=mishaps)
        entries = run(scenario).entries()
        got = [(e["host"], e["queued"], e["started"], list(e["gpus"])) for e in entries]
        assert got == reference.schedule(scenario), f"seed {seed}"


def test_no_gpu_is_shared_all_come_back_and_every_task_runs():
    for seed in range(1000, 1200):
        done = run(random_scenario(seed))
        assert (done.violations, set(column(done, "outcome"))) == ([], {"done"}), f"seed {seed}"


@pytest.mark.parametrize("clock", ["queued", "head"])
def test_an_endless_stream_of_small_tasks_starves_no_large_one(clock):
    small = job("small", (1, {"min": 100, "max": 200}))
    scenario = {
        "hosts": [{"name": "node", "gpus": 8, "slots": 8}],
        "queue": {"clock": clock},
        "jobs": [job("large", (8, 10), at=100)],
        "load": [{"name": "stream", "every": 40, "count": 100, "jobs": [small]}],
    }
    for seed in range(10):
        assert 400 <= column(run(scenario, seed), "started")[0] <= 100 + 300 + 200 + 10


def test_a_long_wait_costs_no_more_events_than_a_short_one(monkeypatch):
    def events(seconds):
        calls.clear()
        on_one_host(*(job(f"j{n}", (8, seconds), (3, seconds)) for n in range(10)))
        return len(calls)

    calls, call_at = [], Clock.call_at
    monkeypatch.setattr(Clock, "call_at", lambda *call: calls.append(call) or call_at(*call))
    assert 0 < events(100_000_000) == events(1000)
