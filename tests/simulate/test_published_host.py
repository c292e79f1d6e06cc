"""The model of ROCm/iris's host, fitted to "before" alone, must give the published directions."""

from labelcheck.simulate.experiment import conduct
from labelcheck.simulate.studies import scenario_study
from labelcheck.source import Source


def test_the_directions_come_out_of_the_model(checkout):
    folder = checkout / "fixtures" / "scenarios"
    sources = [
        Source(name, (folder / f"{name}.yaml").read_text())
        for name in ("before", "after", "finally")
    ]
    results = conduct(scenario_study(sources, compare=True), range(1)).results

    def figures(key, workflow=None):
        return [result.spread(key, workflow).median for result in results]

    before, after, _ = figures("run_slot_minutes", "tests")
    assert after < 0.75 * before
    before, after, _ = figures("gpu_utilisation")
    assert after > before + 0.05
    before, after, moved_too = figures("gpu_wait_p90_seconds", "benchmarks")
    assert after > 1.5 * before
    assert moved_too < after
