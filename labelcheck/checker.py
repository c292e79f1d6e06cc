"""Runs the rules on a project, applies severities and ignores, and sets the hints apart."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from labelcheck.config import Config
from labelcheck.errors import InputError, LabelcheckError, clipped, did_you_mean, nearest
from labelcheck.findings import Finding, Problem
from labelcheck.formats.ignores import Ignore
from labelcheck.project import Project
from labelcheck.rules.catalogue import all_rules
from labelcheck.rules.coverage import IgnoredName, invalid_ignore, unreadable_file, unused_ignore
from labelcheck.rules.rule import Rule
from labelcheck.scope import unread_paths, was_tried
from labelcheck.source import Span


class NothingToCheck(LabelcheckError):
    """The project has no worker, image, workload or workflow."""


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
    judged_as_built: int = 0  # Dockerfiles for which a built image was read


class CheckOutcome(NamedTuple):
    findings: list[Finding]  # by path and position
    silenced: list[Finding]  # by an inline ignore, or by `[ignore]`
    hints: list[Finding]  # those that rest on an assumption
    selected: Collection[str] = ()  # the only rules that were run, if some were chosen

    def has_run(self, rule: str) -> bool:
        return not self.selected or rule in self.selected


def check(project: Project) -> list[Finding]:
    """Return every finding, by path and position. Raises LabelcheckError with nothing to check."""
    return run_rules(project).findings


def run_rules(project: Project, selected: Collection[str] = ()) -> CheckOutcome:
    """Return the findings as `check` does, with the hints and the findings that were silenced.

    With `selected`, only those rules run, even if the configuration turns them off.
    """
    validate_rule_names(project.config)
    if not has_subjects(project):
        raise NothingToCheck(_nothing_to_check(project))
    return _Checker(project, selected).outcome()


def has_subjects(project: Project) -> bool:
    """Return whether there is anything to check.

    In a project that says that it has workers, other images and workloads do not count.
    """
    if project.fleet.workers or project.workflows.paths:
        return True
    return not _expects_workers(project) and bool(
        project.shipment.images or project.workloads.items
    )


def _expects_workers(project: Project) -> bool:
    return bool(project.config.workers) or project.manifest is not None


def summarise(project: Project) -> Summary:
    """Count the project's subjects, and those that were not judged."""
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
        judged_as_built=len({each.path for each in project.shipment.images if each.image.built}),
        unjudged_workloads=sum(
            not each.is_judged or bool(project.routing and project.routing.why_unjudged(each))
            for each in project.workloads.items
        ),
    )


def unread_path_findings(project: Project, scopes: Sequence[str]) -> list[Finding]:
    """Return `unreadable-file` for each PATH that does not parse, and is only a blind spot."""
    faults = unread_paths(project, scopes)
    return list(_Checker(project).apply(unreadable_file, faults)) if faults else []


def validate_rule_names(config: Config) -> None:
    routes: list[tuple[str, ...]] = [("rules", name) for name in config.rules]
    for pattern, names in config.ignore.items():
        routes += (("ignore", pattern, name) for name in names)
    for *table, name in routes:
        if name not in all_rules():
            cause = f"there is no rule `{name}`{did_you_mean(name, all_rules())}"
            raise InputError(config.locate(*table, name), cause)


def selected_rules(lists: Iterable[str]) -> frozenset[str]:
    """Return the rules that `--select` names. Raises LabelcheckError for an unknown one."""
    names = [name.strip() for each in lists for name in each.strip(", ").split(",")]
    for name in names:
        if name not in all_rules():
            closest = nearest(name, all_rules(), cutoff=0)
            cause = f"there is no rule `{clipped(name)}`; the nearest is `{closest}`"
            raise LabelcheckError(f"--select: {cause}")
    return frozenset(names)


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


def _deduplicated(findings: list[Finding]) -> list[Finding]:
    """Keep one finding for each fault, however many builds or legs have it.

    An error wins over a warning, and either wins over a hint.
    """
    once: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(
        findings,
        key=lambda each: (each.span.start, each.rule, bool(each.assumption), each.severity),
    ):
        once.setdefault((finding.rule, finding.span.start, finding.about), finding)
    return list(once.values())


class _Checker:
    def __init__(self, project: Project, selected: Collection[str] = ()) -> None:
        self.project = project
        self.selected = selected
        self.config = project.config
        self.ignores = list(project.ignores())
        self.covering: dict[tuple[str, str], list[Ignore]] = defaultdict(list)  # by path and rule
        for ignore in self.ignores:
            for name in ignore.rules:
                self.covering[ignore.span.path, name].append(ignore)
        self.used: set[tuple[Span, str]] = set()
        self.silenced: list[Finding] = []

    def outcome(self) -> CheckOutcome:
        found = [
            finding
            for rule in all_rules().values()
            if self._is_on(rule)
            for finding in self.apply(rule, rule.subjects(self.project))
        ]
        found += self.apply(invalid_ignore, self._unknown_names())
        found += self.apply(unused_ignore, list(self._unused_names()))
        found, silenced = (
            _deduplicated([each for each in group if each.rule in (self.selected or all_rules())])
            for group in (found, self.silenced)
        )
        return CheckOutcome(
            findings=[each for each in found if not each.assumption],
            silenced=silenced,
            hints=[each for each in found if each.assumption],
            selected=self.selected,
        )

    def _is_on(self, rule: Rule) -> bool:
        if rule.name in self.selected:
            return True
        # Only a run of the other rules shows which ignores are unused.
        is_wanted = not self.selected or unused_ignore.name in self.selected
        return is_wanted and rule.is_on(self.config)

    def apply(self, rule: Rule, subjects: Iterable[object]) -> Iterator[Finding]:
        """Yield a rule's findings that are not silenced, unless the rule is off."""
        if not self._is_on(rule):
            return
        for subject in subjects:
            for problem in rule.check(subject):
                finding = rule.finding(problem, self.config)
                if self._is_silenced(rule.name, problem):
                    self.silenced.append(finding)
                else:
                    yield finding

    def _is_silenced(self, name: str, problem: Problem) -> bool:
        path = problem.span.path
        inline = [each for each in self.covering.get((path, name), ()) if each.covers(problem.span)]
        self.used.update((ignore.span, name) for ignore in inline)
        return bool(inline) or self.config.ignores(name, path)

    def _unknown_names(self) -> Iterator[IgnoredName]:
        for ignore in self.ignores:
            for name in ignore.rules or ("",):
                if name not in all_rules():
                    yield IgnoredName(ignore.span, name, did_you_mean(name, all_rules()))

    def _unused_names(self) -> Iterator[IgnoredName]:
        for ignore in self.ignores:
            for rule in filter(None, map(all_rules().get, ignore.rules)):
                is_unused = self._is_on(rule) and (ignore.span, rule.name) not in self.used
                if is_unused and was_tried(self.project, rule.name, ignore.span.path):
                    yield IgnoredName(ignore.span, rule.name)
