"""The commands as a user meets them."""

import sys

import pytest


@pytest.fixture
def in_checkout(project, checkout, monkeypatch):
    monkeypatch.chdir(checkout / "fixtures" / "scenarios")
    return project


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("queue reservation.yaml", 0),
        ("queue shared-host.yaml --compare --runs 3", 0),
        ("queue autoscaled.yaml --compare reservation.yaml", 0),
        ("dispatch imaging-day.yaml --root ../imaging --compare", 1),
    ],
)
def test_text(in_checkout, snapshot, arguments, status):
    done = in_checkout.run("simulate", *arguments.split())
    assert (done.status, done.err) == (status, "")
    assert done.out == snapshot


def test_the_seed_decides_everything(in_checkout):
    def simulated(*flags):
        return in_checkout.json("simulate", "queue", "autoscaled.yaml", *flags)

    assert simulated("--seed", 4) == simulated("--seed", 4)
    costs = sorted(simulated("--seed", seed)["metrics"]["cost"] for seed in (4, 5, 6))
    (side,) = simulated("--seed", 4, "--runs", 3)["comparison"]
    assert side["spread"]["cost"] == dict(zip(("min", "median", "max"), costs, strict=True))
    assert len(set(costs)) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.yaml", "absent.yaml does not exist"),
        ("s.yaml s.yaml", "several scenarios need --compare"),
        ("s.yaml --write-scenario out.yaml", "cannot be used with a SCENARIO"),
        ("s.yaml --html s.yaml", "will not overwrite s.yaml"),
        ("s.yaml --runs 0", "--runs"),
        ("s.yaml --runs 1000", "more than the limit of 20,000,000 tasks in all"),
    ],
)
def test_bad_usage(project, arguments, message):
    scenario = """
        version: 1
        hosts: [{name: node, gpus: 1}]
        load: [{name: l, every: 1, count: 20001, jobs: [{name: a, tasks: [{gpus: 1, seconds: 1}]}]}]
    """
    done = project.write({"s.yaml": scenario}).run("simulate", "queue", *arguments.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert [file.name for file in project.root.iterdir()] == ["s.yaml"]


def test_a_long_run_shows_progress_only_on_a_terminal(in_checkout, monkeypatch):
    arguments = "simulate", "queue", "reservation.yaml", "--runs", 2
    monkeypatch.setenv("TERM", "xterm")
    piped = in_checkout.run(*arguments)
    assert piped.err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = in_checkout.run(*arguments)
    assert "Simulating" in shown.err
    assert shown.out == piped.out


def test_each_figure_says_whose_it_is(in_checkout):
    records = "../history/jobs.json"
    text = in_checkout.run("simulate", "queue", "--history", records, "--set", "runners=2,4").out
    lines = text.splitlines()
    assert [
        line for line in lines[1:] if line.endswith(":") and not line.startswith("Assumed")
    ] == [
        "all tasks in all pools:",
        "pool cpu:",
        "pool gpu:",
        "workflow CI in all pools:",
    ]
    clauses = lines[1].removeprefix("Better: ").split("; ")
    assert len(clauses) == 3
    assert all(clause.startswith("for ") for clause in clauses)
