"""Reading scenarios: faults, limits, encodings and chance."""

import statistics

import pytest

from labelcheck.files.yamlfile import parse_yaml
from labelcheck.simulate.scenario.document import ScenarioDraft
from labelcheck.simulate.scenario.draws import Quantity
from tests.simulate.workloads import run

HEAD = "version: 1\nhosts: [{name: node, gpus: 8}]\n"
ONE = "tasks: [{gpus: 1, seconds: 5}]"
JOB = f"jobs:\n- {{name: a, {ONE}}}\n"
LOAD = f"load:\n- name: l\n  jobs: [{{name: a, {ONE}}}]\n"
BOMB = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the scenario is empty"),
        ("version: 1\npools: []\n", "2: `pools` belongs in a scenario for `simulate dispatch`"),
        (HEAD, "1: nothing to run"),
        (HEAD + "jobs: [\n", "3: not valid YAML"),
        (HEAD + "hosts: []\n", "3: duplicate key `hosts`"),
        (HEAD + JOB + "queue: {pol: 1}\n", "5: unknown key `pol`; did you mean `poll`?"),
        (HEAD + JOB + "queue: {poll: 0}\n", "5: `poll` must be at least 0.001"),
        (HEAD + JOB + f"- {{name: b, at: -1, {ONE}}}\n", "5: `at` must be at least 0"),
        (HEAD + JOB + f"- {{name: b, at: .nan, {ONE}}}\n", "5: `at` must be a number"),
        (HEAD + JOB + f"- {{name: b, at: 1e999, {ONE}}}\n", "5: `at` must be at most"),
        (HEAD + JOB + f"- {{name: a, {ONE}}}\n", "5: two of the `jobs` are called `a`"),
        (HEAD + JOB + f"- {{name: b, needs: [c], {ONE}}}\n", "5: no job is called `c`"),
        (HEAD + JOB + f"- {{name: b, needs: b, {ONE}}}\n", "5: a cycle of needs: `b` needs `b`"),
        (HEAD + JOB + f"- {{name: b, at: 9, killed_at: 5, {ONE}}}\n", "5: `killed_at` is before"),
        (HEAD + JOB.replace("gpus: 1", "gpus: 0"), "4: `gpus` must be at least 1"),
        (HEAD + JOB.replace("5", "{min: 5}"), "4: a distribution is"),
        (HEAD + JOB.replace("5", "{min: 5, max: 4}"), "4: `min` is more than `max`"),
        (HEAD + JOB.replace("5}]", "5}, {gpus: 1, seconds: 5}], allocator: legacy"), "4: a job"),
        (HEAD.replace("8", "8, autoscale: {min: 3, max: 2}") + JOB, "2: `min` is more than `max`"),
        (HEAD.replace("8", "1000000000") + JOB, "2: `gpus` must be at most 256"),
        (HEAD + LOAD + "  count: 5\n", "4: give the rate"),
        (HEAD + LOAD + "  every: 5\n", "4: say when the load ends"),
        (HEAD + LOAD + "  every: 0\n  hours: 1\n", "4: more than the limit of 300,000 tasks"),
        ("a0: &a0 x\n" + BOMB, "8: more than the limit of 2,500,000 YAML nodes"),
        ("[" * 500 + "]" * 500, "1: nested deeper than the limit"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_reported_with_its_line(project, text, message):
    done = project.write({"s.yaml": text}).run("simulate", "queue", "s.yaml")
    assert (done.status, done.out) == (2, "")
    assert f"s.yaml:{message}" in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_scenario_reads_the_same_however_it_was_saved(project, encoding):
    text = HEAD + JOB.replace("name: a", "name: débruitage")
    project.write({"plain.yaml": text, "s.yaml": text.replace("\n", "\r\n").encode(encoding)})
    saved, plain = (project.json("simulate", "queue", name) for name in ("s.yaml", "plain.yaml"))
    assert saved == plain
    assert saved["tasks"][0]["job"] == "débruitage"


def test_anchors_and_merges_are_read(project):
    text = HEAD + f"jobs:\n- &first {{name: a, at: 3, {ONE}}}\n- {{<<: *first, name: 2}}\n"
    tasks = project.write({"s.yaml": text}).json("simulate", "queue", "s.yaml")["tasks"]
    assert [(task["job"], task["started"]) for task in tasks] == [("a", 3), ("2", 13)]


def test_names_that_look_like_numbers_stay_as_written(project):
    text = f"""
        version: 1
        hosts: [{{name: 12.1, gpus: 1}}, {{name: 12.10, gpus: 1}}]
        jobs:
        - {{name: 3.1, runs_on: 12.10, {ONE}}}
        - {{name: 3.10, runs_on: [12.1], at: 20, {ONE}}}
        - {{name: 007, needs: 3.10, {ONE}}}
        - {{name: last, needs: 7, {ONE}}}
    """
    tasks = project.write({"s.yaml": text}).json("simulate", "queue", "s.yaml")["tasks"]
    assert [(task["job"], task["host"], task["started"]) for task in tasks] == [
        ("3.1", "12.10", 0),
        ("3.10", "12.1", 20),
        ("007", "12.1", 30),
        ("last", "12.1", 40),
    ]


@pytest.mark.parametrize(
    ("quantity", "median", "p90"),
    [
        (Quantity("uniform", 100, 200), 150, 190),
        (Quantity("exponential", 100), 69.3, 230.3),
        (Quantity("lognormal", 100, 300), 100, 300),
    ],
)
def test_distributions_have_the_shape_asked_for(quantity, median, p90):
    deciles = statistics.quantiles((quantity.draw(0, str(n)) for n in range(8000)), n=10)
    assert (deciles[4], deciles[8]) == pytest.approx((median, p90), rel=0.05)


def test_a_task_keeps_its_duration_however_the_jobs_are_arranged():
    def durations(jobs, seed):
        load = [{"name": "push", "per_hour": 6, "hours": 50, "jobs": jobs}]
        workload = run({"hosts": [{"name": "node", "gpus": 8}], "load": load}, seed).load
        return {(job.at, task.name, task.duration) for job in workload.jobs for task in job.tasks}

    x, y = ({"name": name, "gpus": 1, "seconds": {"mean": 60}} for name in "xy")
    together = [{"name": "both", "tasks": [x, y]}]
    apart = [{"name": "second", "tasks": [y]}, {"name": "first", "tasks": [x]}]
    assert durations(together, 1) == durations(apart, 1) != durations(apart, 2)
    assert len(durations(together, 1)) == pytest.approx(2 * 6 * 50, rel=0.15)


def test_a_written_scenario_reads_back_whatever_its_names():
    names = [
        "true",
        "1",
        "3.10",
        "1e3",
        "null",
        "cuda:12",
        "<<",
        "",
        "a: b",
        "#c",
        "é\u2028\x85\x7f😀",
        'q"\\',
        "x\n",
        "long " * 40,
    ]
    data = {"jobs": [{"name": name, "tasks": [{"name": name}] * 9} for name in names]}
    assert parse_yaml(ScenarioDraft(data, ["two\nlines"]).source("s.yaml")).plain() == data
