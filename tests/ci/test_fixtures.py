import pytest

from labelcheck.project import Project


@pytest.mark.parametrize("command", ["check", "jobs"])
@pytest.mark.parametrize("name", ["gpu-ci-before", "gpu-ci-after"])
def test_output(project, checkout, snapshot, name, command):
    done = project.run(command, "--root", checkout / "fixtures" / name)
    assert done.out == snapshot
    assert done.status == (command == "check" and name == "gpu-ci-before")


def test_the_model_keeps_what_a_simulation_needs(checkout):
    workflows = Project.load(checkout / "fixtures/gpu-ci-before").workflows
    _, test, validate = workflows.jobs
    assert workflows.queue_script == ".github/scripts/gpu_task_queue.py"
    assert workflows.shared_hosts == {"linux-8gpu": 8}
    assert test.needs == ("lint",)
    assert {(leg.timeout_minutes, leg.unreleased) for leg in test.legs} == {(240, ())}
    assert [leg.name for leg in test.legs] == ["test (unit)", "test (collectives)"]
    assert [task.ranks for task in test.legs[0].tasks] == [8, 2]
    assert (validate.legs[0].requested_gpus, len(validate.legs[0].unreleased)) == (2, 1)
