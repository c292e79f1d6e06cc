"""Adds the comment that ignores one finding, where it changes nothing else."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from labelcheck import checker
from labelcheck.checker import CheckOutcome
from labelcheck.errors import LabelcheckError
from labelcheck.files.yamlfile import parse_yaml_documents
from labelcheck.findings import Edit, Finding, apply_edits
from labelcheck.formats.dockerfile.parser import parse_dockerfile
from labelcheck.project import Project
from labelcheck.source import Source


def with_ignore(project: Project, before: CheckOutcome, finding: Finding) -> Source | None:
    """Return the finding's file with an inline ignore, if a new check confirms that it works."""
    with suppress(LabelcheckError):
        source = project.source(finding.span.path)
        if source and (edited := _commented(project, source, finding)):
            after = checker.run_rules(project.edited({source.path: edited}))
            old, new = _counts(before), _counts(after)
            if not new - old and list(old - new) == [(source.path, finding.rule)]:
                return edited
    return None


def _counts(outcome: CheckOutcome) -> Counter[tuple[str, str]]:
    return Counter((each.span.path, each.rule) for each in (*outcome.findings, *outcome.hints))


def _commented(project: Project, source: Source, finding: Finding) -> Source | None:
    """Put the comment above the instruction, the row or the YAML entry. Raises InputError."""
    line = finding.span.line

    def above(number: int) -> Source:
        start, margin = source.line_starts[number - 1], _margin(source.line(number))
        comment = f"{margin}# labelcheck: ignore[{finding.rule}]{source.newline}"
        return apply_edits(source, [Edit(source.path, start, start, comment)])

    if source.path in project.dockerfiles:
        instructions = parse_dockerfile(source).instructions()
        starts = (each.first_line for each in instructions if each.last_line >= line)
        return above(min(line, next(starts, line)))
    if project.manifest and source.path == project.manifest.path:
        starts = (row.lines.start for row in project.manifest.rows if line in row.lines)
        return above(next(starts, line))
    # Inside a scalar of several lines, the comment would become a part of the value.
    data = _yaml_data(source)
    for edited in map(above, _enclosing_lines(source, line)):
        with suppress(LabelcheckError):
            if _yaml_data(edited) == data:
                return edited
    return None


def _yaml_data(source: Source) -> list[object]:
    return [document.plain() for document in parse_yaml_documents(source)]


def _enclosing_lines(source: Source, line: int) -> Iterator[int]:
    """Yield a line's number, and that of each earlier line that is indented less."""
    depth = len(_margin(source.line(line))) + 1
    for number in range(line, 0, -1):
        text = source.line(number)
        if text.strip() and len(_margin(text)) < depth:
            depth = len(_margin(text))
            yield number


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" "))]
