"""The rule about the checks that a merge waits for."""

from collections.abc import Iterator

from labelcheck.errors import nearest
from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.rules.rule import rule, whole_project
from labelcheck.unknowns import is_known


@rule("error", over=whole_project)
def required_check_missing(project: Project) -> Iterator[Problem]:
    """No job reports a [required check](diff.md#required-checks).

    Every pull request then waits forever. In a ruleset under evaluation, this is a warning.

    It must know every job's name.

    Bad:

    ```yaml title=".github/workflows/ci.yml"
    on: pull_request
    jobs:
      test:
        runs-on: ubuntu-latest
        strategy: {matrix: {python: ["3.12"]}}
        steps: [{run: make test}]
    ```

    ```toml title="labelcheck.toml"
    required_checks = ["test"]
    ```

    Good:

    ```toml title="labelcheck.toml"
    required_checks = ["test (3.12)"]
    ```
    """
    required, workflows = project.required_checks, project.workflows
    gating = workflows.gating
    missing = [each for each in required if not (workflows.unread or gating.may_report(each.name))]
    jobs = {name: job for job in workflows.jobs for name in job.checks if is_known(name)}
    for check in missing:
        near = nearest(check.name, jobs, cutoff=0.4)
        never_gates = near == check.name
        remark = "no pull request runs this job" if never_gates else f"the nearest is `{near}`"
        yield Problem(
            check.span,
            f"no job reports the required check `{check.name}`",
            (Note(jobs[near].span, remark),) if near else (),
            "pull requests will wait for it, and cannot be merged",
            ("add `pull_request` to its `on`" if never_gates else "give a job that name")
            + ", or have an administrator change the rule",
            severity=None if check.is_enforced else "warning",
        )
