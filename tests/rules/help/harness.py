"""Applies a finding's help as a user would, and checks that the fault is mended."""

from collections.abc import Callable
from textwrap import dedent, indent
from typing import NamedTuple

import pytest

_UNJUDGED = ("unjudged_workers", "unjudged_images", "unjudged_workloads", "unjudged_jobs")


class Advice:
    """One finding of `check`, and the edits that a reader of its help can make."""

    def __init__(self, project, finding):
        self.project = project
        self.finding = finding
        self.text = finding["cure"]

    @property
    def pasted(self):
        """The lines that the help offers to paste: all after its first."""
        lines = dedent(self.text.partition("\n")[2])
        assert lines, f"the help offers nothing to paste: {self.text}"
        return lines

    @property
    def quoted(self):
        """What the help puts between backticks."""
        return self.text.split("`")[1::2]

    def says(self, words):
        """Require these words of the help, for an edit that it describes only in prose."""
        assert words in self.text, self.text
        return self

    def replace(self, old, new, path=None):
        """Replace text in a file, by default the finding's."""
        path = path or self.finding["path"]
        text = self.project.read(path)
        assert old in text
        self.project.write({path: text.replace(old, new).encode()})
        return self

    def append(self, lines, path=None, depth=0):
        """Add lines at the end of a file, by default the finding's, indented by `depth` spaces."""
        path = path or self.finding["path"]
        text = self.project.read(path) if (self.project.root / path).exists() else ""
        self.project.write({path: f"{text}{indent(lines, ' ' * depth)}\n".encode()})
        return self


class HelpCase(NamedTuple):
    rule: str
    files: dict[str, str]  # a project that has the rule's finding
    follow: Callable[[Advice], object]  # edits the project, by the first such finding's help
    arguments: tuple[str, ...] = ()  # for `check`


def over(cases):
    """Return a decorator that runs a test for each case."""
    return pytest.mark.parametrize("case", cases, ids=[case.rule for case in cases])


def assert_help_works(project, case):
    """Follow the help. Then there must be no finding, no new hint, and no less that is judged."""
    before = project.write(case.files).json("check", *case.arguments)
    own = [each for each in before["findings"] if each["rule"] == case.rule]
    assert own, before
    case.follow(Advice(project, own[0]))
    after = project.json("check", *case.arguments)
    assert after["findings"] == []
    assert _hints(after) <= _hints(before)
    assert after["summary"]["silenced"] == before["summary"]["silenced"]
    assert len(after["blind_spots"]) <= len(before["blind_spots"])
    assert all(after["summary"][key] <= before["summary"][key] for key in _UNJUDGED)


def _hints(document):
    return {(each["rule"], each["path"], each["message"]) for each in document["hints"]}
