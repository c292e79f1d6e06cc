"""What `explain` says in short, for the cursor on a FROM or on the routing label."""

import re

from lsprotocol import types as lsp

from labelcheck.errors import LabelcheckError, count
from labelcheck.explainer import explained
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.parser import parse_dockerfile
from labelcheck.project import Project
from labelcheck.report import explanation
from labelcheck.report.terminal import Style, printable
from labelcheck.server.places import Places

_MOST_BUILDS = 3
_DETAILS = ("stages", "resources", "labels")


def hover_at(places: Places, path: str, line: int, as_markdown: bool) -> lsp.Hover | None:
    """Return the hover for a line of a file, if it has one."""
    project = places.check.project
    if project is None or places.check.failure or path not in project.images.paths:
        return None
    try:
        instructions = parse_dockerfile(project.tree.read(path)).instructions()
    except LabelcheckError:
        return None  # A diagnostic says why.
    here = (each for each in instructions if each.first_line <= line <= each.last_line)
    if not any(_is_explained(each, project) for each in here):
        return None
    text = _in_short(project, path)
    if not as_markdown:
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text))
    # Nothing in a fenced block is markup, and no run of backticks in the text can close this one.
    fence = "`" * (max(map(len, re.findall("``+", text)), default=2) + 1)
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, f"{fence}text\n{text}{fence}"))


def _is_explained(instruction: Instruction, project: Project) -> bool:
    if instruction.keyword == "LABEL":
        return project.config.label.lower() in instruction.text.lower()
    return instruction.keyword == "FROM"


def _in_short(project: Project, path: str) -> str:
    builds = project.images.builds(path)
    try:
        subjects = explained(project, builds[:_MOST_BUILDS])
    except LabelcheckError as error:
        return printable(f"Not judged: {error}") + "\n"
    omitted = _DETAILS if builds[1:] else (*_DETAILS, "build")
    parts = [explanation.render(each, Style(colour=False), omitted) for each in subjects]
    if others := builds[_MOST_BUILDS:]:
        parts.append(f"`labelcheck explain` shows {count(len(others), 'more build')}.\n")
    return "\n".join(parts)
