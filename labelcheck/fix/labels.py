"""Plans the fixes of routing labels, and of the manifest rows that move with them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from labelcheck import checker
from labelcheck.errors import clipped, nearest
from labelcheck.findings import Edit, apply_edits
from labelcheck.fix.decide import decide
from labelcheck.fix.label_edits import label_edit, verify
from labelcheck.fix.model import Correction, EditGroup, FixPlan, Withheld
from labelcheck.formats.build import Build
from labelcheck.knowledge.reasons import placed_words_for
from labelcheck.knowledge.routing import STANDARD, STANDARD_KEY
from labelcheck.project import Project
from labelcheck.rules.workers import labels, listing
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Worker, WorkerImage

_ROUTING_RULES = (
    labels.gpu_image_on_cpu_queue,
    labels.cpu_image_on_gpu_queue,
    listing.manifest_mismatch,
)


def with_labels(plan: FixPlan, scopes: Sequence[str], unsafe: bool) -> FixPlan:
    planner = _Planner(plan, scopes, unsafe)
    changes = list(filter(None, map(planner.change, plan.project.fleet.workers)))
    while changes:
        trial = plan.then(changes)
        labelled = {change.path for change in changes}
        moving = {build for build in planner.relabelled if build.dockerfile in labelled}
        reasons = dict(_side_effects(trial, moving))
        if not reasons:
            return trial
        for change in changes:
            if change.path in reasons:
                plan.withheld += change.withhold(reasons[change.path])
        changes = [change for change in changes if change.path not in reasons]
    return plan


def _undeclared_word(project: Project) -> str | None:
    """A value which shows that the team's own label has words that it has not declared."""
    if project.config.label == STANDARD_KEY or project.config.label_values:
        return None
    values = (
        image.value for image in project.fleet.images() if image.is_settled and not image.labelled
    )
    return next((value for value in values if value and not nearest(value, STANDARD, 0.7)), None)


class _Planner:
    """Adds what it withholds to the plan's list."""

    def __init__(self, plan: FixPlan, scopes: Sequence[str], unsafe: bool) -> None:
        self.project = plan.project
        self.withheld = plan.withheld
        self.scopes = scopes
        self.unsafe = unsafe
        self.reported = {(finding.rule, finding.span) for finding in plan.findings}
        asked = checker.narrow(self.project, plan.findings, scopes) if scopes else plan.findings
        self.asked = {finding.span.path for finding in asked}
        self.undeclared_word = _undeclared_word(self.project)
        self.relabelled: set[Build] = set()

    def change(self, worker: Worker) -> EditGroup | None:
        if worker.path not in self.asked or not self._is_named(worker):
            return None
        fixes: list[Correction] = []
        wanted: dict[Build, str] = {}
        rows: list[Row] = []
        for image in worker.images:
            value, moves_row = self._wanted_value(worker, image)
            if value is not None and value != image.value:
                wanted[image.image.build] = value
                fixes.append(Correction(image.span, image.value, value))
            if moves_row and image.row and image.row not in rows:
                rows.append(image.row)
                fixes.append(Correction(image.row.places["queue"], "cpu", "gpu"))
        try:
            edits = [*self._label_edits(worker, wanted), *self._row_edits(worker, wanted, rows)]
        except Withheld as reason:
            self.withheld += [fix._replace(withheld=str(reason)) for fix in fixes]
            return None
        self.relabelled.update(wanted)
        return EditGroup(worker.path, fixes, edits) if edits else None

    def _is_named(self, worker: Worker) -> bool:
        """Whether a PATH names it or its manifest. Naming its base is not enough."""
        return checker.is_under(worker.path, self.scopes) or any(
            checker.is_under(row.span.path, self.scopes) for row in worker.rows
        )

    def _wanted_value(self, worker: Worker, image: WorkerImage) -> tuple[str | None, bool]:
        """The value that a build should have, and whether its row moves with it."""
        if not image.is_settled:
            return None, False
        broken = {rule.name for rule in _ROUTING_RULES if any(rule.check(image))}
        if not image.labelled:
            broken.add((labels.invalid_label if image.label else labels.missing_label).name)
        off = {name for name in broken if self.project.config.rules.get(name) == "off"}
        listed = None if listing.manifest_mismatch.name in off else image.listed
        decision = decide(listed, image.verdict, image.labelled)
        if decision and decision.queue == "cpu" and not (listed or decision.doubt):
            doubt = self.project.cpu_doubt(image)
            decision = decision._replace(
                doubt=f"no GPU stack is seen, but {placed_words_for(doubt)}" if doubt else ""
            )
        are_reported = [(name, image.span) in self.reported for name in broken - off]
        if decision and any(are_reported):
            value = image.vocabulary.word_for(decision.queue)
            if self.undeclared_word:
                reason = (
                    f'"{clipped(self.undeclared_word)}" suggests that this label has words of '
                    "its own; declare them in `label_values`"
                )
            elif not all(are_reported):
                reason = "another finding on this label is ignored"
            elif any(row.queue != image.listed or not row.queue for row in _rows_of(worker, image)):
                reason = "its manifest row has a fault"
            elif decision.doubt and not self.unsafe:
                reason = f"{decision.doubt}; decide, or use --unsafe"
            else:
                return value, decision.moves_row
            if value == image.value and image.row:
                self.withheld.append(Correction(image.row.places["queue"], "cpu", "gpu", reason))
            else:
                self.withheld.append(Correction(image.span, image.value, value, reason))
        if image.labelled and (labels.nonstandard_label.name, image.span) in self.reported:
            return image.vocabulary.word_for(image.labelled), False
        return None, False

    def _row_edits(
        self, worker: Worker, wanted: Mapping[Build, str], rows: list[Row]
    ) -> Iterator[Edit]:
        for image in worker.images:
            queue = image.vocabulary.route(wanted.get(image.image.build, image.value))
            if image.row in rows and queue != "gpu":
                raise Withheld("its row also speaks for a build that stays on cpu")
        for row in rows:
            cell = row.cells["queue"]
            if not self.project.tree.holds(row.span.path):
                raise Withheld("the manifest lies outside the root")
            if cell.text.lower() != "cpu":
                raise Withheld(f"only you can say which queue takes the place of `{cell.text}`")
            letter = "G" if cell.text[0].isupper() else "g"  # so that the cell keeps its case
            yield Edit(row.span.path, cell.start, cell.start + 1, letter)

    def _label_edits(self, worker: Worker, wanted: Mapping[Build, str]) -> list[Edit]:
        project = self.project
        if not wanted:
            return []
        if project.lacks_optional_manifest:
            raise Withheld("the optional manifest is absent, and it might say otherwise")
        if len(worker.images) < len(project.images.builds(worker.path)):
            raise Withheld("one of its builds cannot be read")
        images = {each.image.build: each for each in worker.images}
        stages = {build: project.image_analyser.stages.shipped(build) for build in images}
        edits = [label_edit(images[build], stages[build], wanted[build]) for build in wanted]
        if len({edit.start for edit in edits}) < len(set(edits)):
            raise Withheld("its builds need different labels")
        edited = apply_edits(project.tree.read(worker.path), edits)
        verify(edited, stages, project.config.label, wanted)
        return edits


def _rows_of(worker: Worker, image: WorkerImage) -> list[Row]:
    """The build's own row, and the duplicate or ambiguous ones that bind no build."""
    others = [each.row for each in worker.images if each.row is not image.row]
    return [row for row in worker.rows if row not in others]


def _side_effects(plan: FixPlan, wanted: set[Build]) -> Iterator[tuple[str, str]]:
    """The changes that would also move another worker, which inherits or shares the file."""
    before, sources = plan.original, plan.sources
    queues = {image.image.build: image.queue for image in before.fleet.images()}
    if any(sources.keys() & before.images.bases(path) for path in before.fleet.dockerfiles):
        for image in plan.project.fleet.images():
            build = image.image.build
            moved = build not in wanted and image.queue != queues.get(build, image.queue)
            if moved and image.label and image.label.span.path in sources:
                yield image.label.span.path, f"{image.path} inherits it, and would change queue"
    sharing: dict[str, list[str]] = defaultdict(list)
    for worker in before.fleet.workers:
        if worker.images:
            sharing[before.tree.resolve(worker.path)].append(worker.path)
    for paths in sharing.values():
        if len({sources[path].text if path in sources else None for path in paths}) > 1:
            reason = f"{' and '.join(paths[:3])} are one file, and need different labels"
            yield from ((path, reason) for path in paths if path in sources)
