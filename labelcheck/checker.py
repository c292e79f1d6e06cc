"""Runs the rules on a project, and applies severities and ignores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from labelcheck.analysis.scripts import Script
from labelcheck.config import Config
from labelcheck.errors import InputError, LabelcheckError, did_you_mean
from labelcheck.files import globs
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Finding, Problem
from labelcheck.formats.ignores import Ignore
from labelcheck.knowledge.reasons import words_for
from labelcheck.project import Project
from labelcheck.rules.catalogue import all_rules
from labelcheck.rules.coverage import IgnoredName, invalid_ignore, unreadable_file, unused_ignore
from labelcheck.rules.rule import Rule
from labelcheck.source import Span


class Summary(NamedTuple):
    workers: int
    jobs: int
    unjudged_workers: int
    unjudged_jobs: int
    manifest: str | None
    manifest_absent: bool  # an optional manifest is not there
    workers_without_image: int | None  # None unless built images were given
    images: int = 0  # Dockerfiles that ship an image, and are no workers
    unjudged_images: int = 0
    workloads: int = 0
    unjudged_workloads: int = 0


class Outcome(NamedTuple):
    findings: list[Finding]  # by path and position
    silenced: list[Finding]  # by an inline ignore, or by `[ignore]`
    doubted: list[Finding]  # those that have a `doubt`, and so are not reported


def check(project: Project) -> list[Finding]:
    """Every finding, by path and position. Raises LabelcheckError if there is nothing to check."""
    return run_rules(project).findings


def run_rules(project: Project) -> Outcome:
    """As `check`, with what was silenced."""
    validate_rule_names(project.config)
    if not has_subjects(project):
        raise LabelcheckError(_nothing_to_check(project))
    return _Checker(project).outcome()


def has_subjects(project: Project) -> bool:
    """Other images and workloads do not count if the project says that it has workers."""
    if project.fleet.workers or project.workflows.paths:
        return True
    return not _expects_workers(project) and bool(
        project.shipment.images or project.workloads.items
    )


def _expects_workers(project: Project) -> bool:
    return project.config.workers is not None or project.manifest is not None


def summarise(project: Project) -> Summary:
    workers, jobs = project.fleet.workers, project.workflows.jobs
    others = project.shipment.others
    was_given_images = project.built_images is not None
    return Summary(
        workers=len(workers),
        jobs=len(jobs),
        unjudged_workers=sum(not worker.is_judged for worker in workers),
        unjudged_jobs=sum(not job.is_judged for job in jobs),
        manifest=project.manifest.path if project.manifest else None,
        manifest_absent=project.lacks_optional_manifest,
        workers_without_image=len(project.workers_without_image) if was_given_images else None,
        images=len({image.path for image in others}),
        unjudged_images=len({image.path for image in others if image.verdict == "unknown"}),
        workloads=len(project.workloads.items),
        unjudged_workloads=sum(not each.is_judged for each in project.workloads.items),
    )


def was_tried(project: Project, name: str, path: str) -> bool:
    """Whether this run had the rule's input and read the file, so that silence counts."""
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


def lines_in_doubt(project: Project, paths: Iterable[str]) -> Iterator[Span]:
    """Yield the lines of `paths` whose findings may rest on another file that was not read."""
    tree, summary = project.tree, summarise(project)
    unread = _unread(project)
    read = set(tree.consulted) - unread.keys()
    is_partial = summary.manifest_absent or project.faults or unread or tree.unseen
    if not (is_partial or any(map(tree.why_hidden, read))):
        return
    yield from (row.span for row, _ in project.fleet.unseen_rows)
    unjudged = [worker for worker in project.fleet.workers if not worker.is_judged]
    yield from (row.span for worker in unjudged for row in worker.rows)
    files = {worker.path for worker in unjudged}
    files.update(image.path for image in project.shipment.others if image.verdict == "unknown")
    files.update(each.span.path for each in project.workloads.items if not each.is_judged)
    files.update(job.span.path for job in project.workflows.jobs if not job.is_judged)
    for path in paths:
        if (path in files or path not in read) and (source := project.source(path)):
            yield from (Span(path, line + 1) for line in range(len(source.line_starts)))


def is_under(path: str, scopes: Sequence[str]) -> bool:
    """Whether a path is one of `scopes` or lies in one. No scopes means everything."""
    return not scopes or any(not scope or f"{path}/".startswith(f"{scope}/") for scope in scopes)


def narrow(project: Project, findings: list[Finding], scopes: Sequence[str]) -> list[Finding]:
    """The findings that touch `scopes`. Raises LabelcheckError if nothing there was checked."""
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
        raise LabelcheckError(
            f"nothing to check in {', '.join(scopes[:5])}: "
            + (f"it is left out ({why})" if why else "no image or workflow reads a file there")
        )
    return [
        finding
        for finding in findings
        if any(is_under(place.path, scopes) for place in finding.places)
    ]


def with_unread_paths(
    project: Project, findings: list[Finding], scopes: Sequence[str]
) -> list[Finding]:
    """Add `unreadable-file` for each PATH that does not parse, which is otherwise a blind spot."""
    if not scopes:
        return findings
    unread = _unread(project)
    faults = [
        InputError(unread[path].span, unread[path].message) for path in scopes if path in unread
    ]
    reported = {*unread, *(fault.span.path for fault in project.faults)}
    faults += _script_faults(
        project.tree, set(project.tree.consulted).intersection(scopes) - reported
    )
    if not faults:
        return findings
    return _each_once([*findings, *_Checker(project).apply(unreadable_file, faults)])


def _unread(project: Project) -> dict[str, BlindSpot]:
    return {spot.span.path: spot for spot in project.blind_spots() if spot.is_unread}


def _script_faults(tree: Tree, paths: Iterable[str]) -> Iterator[InputError]:
    """Yield why each script cannot be read. Otherwise that only leaves a job unjudged."""
    from labelcheck.analysis.python.modules import parse

    for path in paths:
        if path.endswith((".py", ".sh", ".bash")) and tree.is_file(path):
            try:
                source = tree.read(path)
                if path.endswith(".py"):
                    parse(Script.of_file(source, path))
            except InputError as error:
                yield error


def validate_rule_names(config: Config) -> None:
    routes: list[tuple[str, ...]] = [("rules", name) for name in config.rules]
    for pattern, names in config.ignore.items():
        routes += (("ignore", pattern, name) for name in names)
    for *table, name in routes:
        if name not in all_rules():
            cause = f"there is no rule `{name}`{did_you_mean(name, all_rules())}"
            raise InputError(config.locate(*table, name), cause)


def _nothing_to_check(project: Project) -> str:
    wanted = (
        "neither a worker nor a workflow"
        if _expects_workers(project)
        else "no worker, image, workload or workflow"
    )
    message = f"found {wanted} to check in {project.tree.root}"
    if spots := project.blind_spots():
        return f"{message}; {spots[0]}"
    if project.fleet.left_out:
        return f"{message}; `labelcheck workers --all` says why each Dockerfile was left out"
    return message


def _each_once(findings: list[Finding]) -> list[Finding]:
    """Keep one finding for each fault, however many builds or legs have it, and errors first."""
    once: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(findings, key=lambda each: (each.span.start, each.rule, each.severity)):
        once.setdefault((finding.rule, finding.span.start, finding.about), finding)
    return list(once.values())


class _Checker:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.config = project.config
        self.ignores = list(project.ignores())
        self.covering: dict[tuple[str, str], list[Ignore]] = defaultdict(list)  # by path and rule
        for ignore in self.ignores:
            for name in ignore.rules:
                self.covering[ignore.span.path, name].append(ignore)
        self.used: set[tuple[Span, str]] = set()
        self.silenced: list[Finding] = []

    def outcome(self) -> Outcome:
        found = [
            finding
            for rule in filter(self._is_on, all_rules().values())
            for finding in self.apply(rule, rule.subjects(self.project))
        ]
        found += self.apply(invalid_ignore, self._unknown_names())
        found += self.apply(unused_ignore, list(self._unused_names()))
        return Outcome(
            findings=_each_once([each for each in found if not each.doubt]),
            silenced=_each_once([each for each in self.silenced if not each.doubt]),
            doubted=_each_once([each for each in found if each.doubt]),
        )

    def _is_on(self, rule: Rule) -> bool:
        return self.config.rules.get(rule.name, rule.severity) != "off"

    def apply(self, rule: Rule, subjects: Iterable[object]) -> Iterator[Finding]:
        for subject in subjects if self._is_on(rule) else ():
            for problem in rule.check(subject):
                finding = Finding(
                    rule=rule.name,
                    severity=self.config.rules.get(rule.name) or problem.severity or rule.severity,
                    span=problem.span,
                    message=problem.message,
                    related=problem.related,
                    consequence=problem.consequence,
                    cure=problem.cure,
                    fix=problem.fix,
                    cause=problem.cause,
                    doubt=problem.doubt,
                    about=problem.about,
                )
                if self._is_silenced(rule.name, problem):
                    self.silenced.append(finding)
                else:
                    yield finding

    def _is_silenced(self, name: str, problem: Problem) -> bool:
        path = problem.span.path
        inline = [each for each in self.covering.get((path, name), ()) if each.covers(problem.span)]
        self.used.update((ignore.span, name) for ignore in inline)
        patterns = (pattern for pattern, names in self.config.ignore.items() if name in names)
        return bool(inline) or globs.matches_any(path, patterns)

    def _unknown_names(self) -> Iterator[IgnoredName]:
        for ignore in self.ignores:
            for name in ignore.rules or ("",):
                if name not in all_rules():
                    yield IgnoredName(ignore.span, name, did_you_mean(name, all_rules()))

    def _unused_names(self) -> Iterator[IgnoredName]:
        for ignore in self.ignores:
            for rule in filter(None, map(all_rules().get, ignore.rules)):
                is_idle = self._is_on(rule) and (ignore.span, rule.name) not in self.used
                if is_idle and was_tried(self.project, rule.name, ignore.span.path):
                    yield IgnoredName(ignore.span, rule.name)
