"""Plans the fixes of routing labels, and of the manifest rows that move with them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from labelcheck.errors import clipped, nearest
from labelcheck.findings import Edit
from labelcheck.fix.label_edits import label_edits, side_effects
from labelcheck.fix.model import DECIDE, Correction, EditGroup, FixPlan, Withheld
from labelcheck.formats.build import Build
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.reasons import placed_words_for, words_for
from labelcheck.knowledge.routing import FALLBACK_QUEUE, STANDARD, STANDARD_KEY, Queue
from labelcheck.project import Project
from labelcheck.reasons import Reason, Why
from labelcheck.rules.workers import labels, listing
from labelcheck.scope import is_under, narrow
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Worker, WorkerImage

_ROUTING_RULES = (
    labels.gpu_image_on_cpu_queue,
    labels.cpu_image_on_gpu_queue,
    listing.manifest_mismatch,
)
# The rules whose findings a new label can cure.
LABEL_RULES = frozenset(
    rule.name
    for rule in (
        *_ROUTING_RULES,
        labels.missing_label,
        labels.invalid_label,
        labels.nonstandard_label,
    )
)


class _Decision(NamedTuple):
    queue: Queue
    doubt: Reason | None = None  # why it needs --unsafe
    moves_row: bool = False


def _decide(listed: Queue | None, verdict: Verdict, labelled: Queue | None) -> _Decision | None:
    """Return the queue that the label should name, or None if the label is to stay.

    The gpu queue can run anything, so leaving it needs more proof. docs/fix.md gives this table.
    """
    if listed == "cpu" and verdict == "gpu":
        return _Decision("gpu", Reason(Why.ROW_CONTRADICTS_IMAGE), moves_row=True)
    if listed == "cpu" and verdict == "unknown" and labelled == "gpu":
        return _Decision("cpu", Reason(Why.ONLY_ROW_SAYS_CPU))
    if listed == "gpu" and verdict == labelled == "cpu":
        return None  # Someone is moving the worker, and has yet to change its row.
    if listed:
        return None if labelled == listed else _Decision(listed)
    if verdict == "unknown":
        return None if labelled else _Decision(FALLBACK_QUEUE, Reason(Why.QUEUE_UNKNOWN))
    if labelled == verdict:
        return None
    return _Decision(verdict, Reason(Why.ONLY_IMAGE_SAYS_CPU) if labelled == "gpu" else None)


def with_labels(plan: FixPlan, scopes: Sequence[str], unsafe: bool) -> FixPlan:
    """Add the label fixes to a plan, keeping those that a new analysis of the result confirms."""
    planner = _Planner(plan, scopes, unsafe)
    changes = list(filter(None, map(planner.change, plan.project.fleet.workers)))
    while changes:
        trial = plan.then(changes)
        reasons = side_effects(trial, planner.wanted)
        if not reasons:
            return trial
        for change in changes:
            if change.path in reasons:
                plan.withheld += change.withhold(reasons[change.path])
        changes = [change for change in changes if change.path not in reasons]
    return plan


def undeclared_word(project: Project) -> str | None:
    """Return a label value which suggests that the team uses words that it has not declared."""
    if project.config.label == STANDARD_KEY or project.config.label_values:
        return None
    values = (
        image.value for image in project.fleet.images() if image.is_settled and not image.labelled
    )
    return next((value for value in values if value and not nearest(value, STANDARD, 0.7)), None)


class _Planner:
    """Plans each worker's edits, and adds the fixes that it withholds to the plan's list."""

    def __init__(self, plan: FixPlan, scopes: Sequence[str], unsafe: bool) -> None:
        self.project = plan.project
        self.withheld = plan.withheld
        self.scopes = scopes
        self.unsafe = unsafe
        self.reported = {(finding.rule, finding.span) for finding in plan.findings}
        asked = narrow(self.project, plan.findings, scopes) if scopes else plan.findings
        self.asked = {finding.span.path for finding in asked}
        self.undeclared_word = undeclared_word(self.project)
        self.wanted: dict[Build, str] = {}  # each new label

    def change(self, worker: Worker) -> EditGroup | None:
        # A PATH must name the worker or its manifest. Naming its base is not enough.
        paths = (worker.path, *(row.span.path for row in worker.rows))
        if worker.path not in self.asked or not any(is_under(p, self.scopes) for p in paths):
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
            edits = label_edits(self.project, worker, self.project.config.label, wanted)
            edits += self._row_edits(worker, wanted, rows)
        except Withheld as reason:
            self.withheld += [fix._replace(withheld=str(reason)) for fix in fixes]
            return None
        self.wanted |= wanted
        return EditGroup(worker.path, fixes, edits) if edits else None

    def _wanted_value(self, worker: Worker, image: WorkerImage) -> tuple[str | None, bool]:
        """Return the value that a build's label should get, and whether its row changes too."""
        if not image.is_settled:
            return None, False
        broken = {rule.name for rule in _ROUTING_RULES if any(rule.check(image))}
        if not image.labelled:
            broken.add((labels.invalid_label if image.label else labels.missing_label).name)
        off = {name for name in broken if self.project.config.rules.get(name) == "off"}
        listed = None if listing.manifest_mismatch.name in off else image.listed
        decision = _decide(listed, image.verdict, image.labelled)
        are_reported = [(name, image.span) in self.reported for name in broken - off]
        if decision and any(are_reported):
            value = image.vocabulary.word_for(decision.queue)
            relies_on_image = decision.queue == "cpu" and not listed
            if self.undeclared_word:
                reason = (
                    f'"{clipped(self.undeclared_word)}" suggests that this label has custom '
                    "values; declare them in `label_values`"
                )
            elif not all(are_reported):
                reason = "another finding on this label is ignored"
            elif any(row.queue != image.listed or not row.queue for row in _rows_of(worker, image)):
                reason = "its manifest row has a fault"
            elif decision.doubt and not self.unsafe:
                reason = f"{words_for(decision.doubt)}; {DECIDE}"
            elif relies_on_image and not self.unsafe and (doubt := self.project.cpu_doubt(image)):
                reason = f"no GPU stack was found, but {placed_words_for(doubt)}; {DECIDE}"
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
                raise Withheld("its manifest row also covers a build that stays on cpu")
        for row in rows:
            cell = row.cells["queue"]
            if not self.project.tree.holds(row.span.path):
                raise Withheld("the manifest lies outside the root")
            if cell.text.lower() != "cpu":
                raise Withheld(
                    f"its row names a custom queue; use `labelcheck move` to replace `{cell.text}`"
                )
            letter = "G" if cell.text[0].isupper() else "g"  # so that the cell keeps its case
            yield Edit(row.span.path, cell.start, cell.start + 1, letter)


def _rows_of(worker: Worker, image: WorkerImage) -> list[Row]:
    """Return the build's own row, and the duplicate or ambiguous rows that belong to no build."""
    others = [each.row for each in worker.images if each.row is not image.row]
    return [row for row in worker.rows if row not in others]
