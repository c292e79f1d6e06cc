"""Decides which files a run has really checked, and narrows its findings to the given paths."""

from collections.abc import Iterable, Iterator, Sequence

from labelcheck.analysis.scripts import Script
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Finding
from labelcheck.formats.baseline import BaselineEntry
from labelcheck.knowledge.reasons import words_for
from labelcheck.project import Project
from labelcheck.rules.catalogue import all_rules
from labelcheck.rules.coverage import unreadable_file


def was_tried(project: Project, name: str, path: str) -> bool:
    """Return whether this run could have found a rule's fault in a file, had there been one."""
    if any(fault.span.path == path for fault in project.faults):
        return name == unreadable_file.name
    if path in project.workloads.unread or _is_out_of_sight(project, path):
        return False
    return name not in all_rules() or all_rules()[name].has_input(project)


def _is_out_of_sight(project: Project, path: str) -> bool:
    """Return whether a file may still exist, although this run did not read it."""
    if path in project.rendered:
        return False
    if path == project.manifest_path:
        return project.manifest is None
    if project.config.source and path == project.config.source.path:
        return False
    is_given_by_option = path == "<stdin>" or path.startswith("../")
    return is_given_by_option or bool(project.tree.why_hidden(path))


def unneeded_among(entries: Iterable[BaselineEntry], project: Project) -> list[BaselineEntry]:
    """Return the baseline entries for which this run saw enough to say that their fault is gone."""
    tried = [each for each in entries if was_tried(project, each.rule, each.path)]
    if not tried:
        return []
    tree, unread = project.tree, _unread(project)
    read = set(tree.consulted) - unread.keys()
    is_partial = project.lacks_optional_manifest or project.faults or unread or tree.unseen
    if not (is_partial or any(map(tree.why_hidden, read))):
        return tried
    judged = read - _unjudged_files(project)
    return [each for each in tried if each.path in judged or not tree.exists(each.path)]


def _unjudged_files(project: Project) -> set[str]:
    """Return the files whose findings may depend on another file, which was not read."""
    workers = [worker for worker in project.fleet.workers if not worker.is_judged]
    return {
        *(worker.path for worker in workers),
        *(row.span.path for worker in workers for row in worker.rows),
        *(row.span.path for row, _ in project.fleet.unseen_rows),
        *(image.path for image in project.shipment.others if image.verdict == "unknown"),
        *(each.span.path for each in project.workloads.items if not each.is_judged),
        *(job.path for job in project.workflows.jobs if not job.is_judged),
    }


def is_under(path: str, scopes: Sequence[str]) -> bool:
    """Return whether a path is one of `scopes` or lies in one. No scopes means everything."""
    return not scopes or any(not scope or f"{path}/".startswith(f"{scope}/") for scope in scopes)


def touches(finding: Finding, scopes: Sequence[str]) -> bool:
    return any(is_under(place.path, scopes) for place in finding.places)


def narrow(project: Project, findings: list[Finding], scopes: Sequence[str]) -> list[Finding]:
    """Return the findings that touch `scopes`. Raises LabelcheckError if none was checked."""
    read = {*project.tree.consulted, *project.rendered}
    for scope in scopes:
        if f"{scope}/".startswith("../") and not any(is_under(path, [scope]) for path in read):
            raise LabelcheckError(f"{scope} lies outside the root {project.tree.root}")
    unread = _unread(project).keys()
    skipped = (project.fleet.left_out.keys() - project.dockerfiles) | project.workloads.passed_over
    skipped = (skipped | unread) - (unread & set(scopes))  # as a PATH, it gets a finding
    if not any(is_under(path, scopes) for path in read - skipped):
        reason = project.fleet.left_out.get(scopes[0])
        why = reason and words_for(reason)
        is_archive = scopes[0].endswith((".tar", ".tar.gz", ".tgz", ".tar.zst"))
        raise LabelcheckError(
            f"nothing to check in {', '.join(scopes[:5])}: "
            + (
                f"it is left out ({why})"
                if why
                else "no image, workload or workflow uses a file there"
            )
            + ("; give a built image to --images" if is_archive else "")
        )
    return [finding for finding in findings if touches(finding, scopes)]


def unread_paths(project: Project, scopes: Sequence[str]) -> list[InputError]:
    """Return why each file among `scopes` does not parse, unless a finding says so already."""
    if not scopes:
        return []
    unread = _unread(project)
    reported = {*unread, *(fault.span.path for fault in project.faults)}
    scripts = set(project.tree.consulted).intersection(scopes) - reported
    spots = (unread[path] for path in scopes if path in unread)
    return [*(InputError(s.span, s.message) for s in spots), *_script_faults(project.tree, scripts)]


def _unread(project: Project) -> dict[str, BlindSpot]:
    return {spot.span.path: spot for spot in project.blind_spots() if spot.is_unread}


def _script_faults(tree: Tree, paths: Iterable[str]) -> Iterator[InputError]:
    """Yield why each script cannot be read. Otherwise that only leaves a job unjudged."""
    from labelcheck.analysis.python.modules import parse  # most runs read no Python

    for path in paths:
        if path.endswith((".py", ".sh", ".bash")) and tree.is_file(path):
            try:
                source = tree.read(path)
                if path.endswith(".py"):
                    parse(Script.of_file(source, path))
            except InputError as error:
                yield error
