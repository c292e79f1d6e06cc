"""Each rule's docstring holds a bad project, and the files that make it a good one."""

import re

import pytest

from labelcheck.rules.catalogue import all_rules
from tests.rules.help import (
    test_images,
    test_jobs,
    test_routing,
    test_runs,
    test_workers,
    test_workloads,
)

FILE = re.compile(r'^```\w+ title="(.+?)"\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"`labelcheck check (--[^`]+)`")


@pytest.mark.parametrize("name", all_rules())
def test_the_bad_example_is_found_and_the_good_one_is_clean(name, project):
    documentation = all_rules()[name].documentation
    bad, good = documentation.split("\nGood:\n")
    command = COMMAND.search(documentation)
    arguments = command[1].split() if command else []

    project.write(dict(FILE.findall(bad)))
    assert name in [finding.split()[0] for finding in project.findings(*arguments)]

    project.write(dict(FILE.findall(good)))
    assert project.findings(*arguments) == []


@pytest.mark.parametrize("name", all_rules())
def test_each_rule_says_what_it_must_know_and_has_its_help_followed(name):
    assert "\n\nIt must know " in all_rules()[name].documentation
    areas = (test_images, test_jobs, test_routing, test_runs, test_workers, test_workloads)
    assert name in {case.rule for area in areas for case in area.CASES}
