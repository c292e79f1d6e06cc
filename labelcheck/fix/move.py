"""Works out the edits that move a worker to another queue. Nothing here writes."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from unicodedata import normalize

from labelcheck.errors import LabelcheckError, clipped, nearest
from labelcheck.findings import Finding
from labelcheck.fix.label_edits import label_edits, side_effects
from labelcheck.fix.labels import undeclared_word
from labelcheck.fix.model import EditGroup, FixPlan, Withheld
from labelcheck.fix.plan import with_moved_ignores
from labelcheck.fix.questions import HOW_TO_ADD_WORKERS
from labelcheck.formats.build import Build
from labelcheck.knowledge import file_names
from labelcheck.knowledge.reasons import words_for
from labelcheck.knowledge.routing import GRANT_LABEL, GRANT_VALUE, QUEUES, Queue
from labelcheck.project import Project
from labelcheck.rules.workers.labels import gpu_image_on_cpu_queue
from labelcheck.scope import is_under
from labelcheck.source import Span
from labelcheck.unknowns import is_known
from labelcheck.workers.manifest.edit import cell_edit
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Worker, WorkerImage


class Change(NamedTuple):
    span: Span
    key: str  # a label's, or the manifest's column
    old: str | None
    new: str | None


class Move(NamedTuple):
    worker: Worker
    queue: str
    plan: FixPlan
    changes: list[Change]
    findings: list[Finding]  # those that the move would bring

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def plan_move(project: Project, name: str, queue: str) -> Move:
    """Plan a move. Raises LabelcheckError if a name is unknown, or the edit cannot be proved."""
    worker, images = _worker_named(project, name)
    queue, hardware = _queue_named(project, queue)
    mover = _Mover(project, worker, images, hardware)
    try:
        plan = mover.plan(queue)
    except Withheld as reason:
        raise LabelcheckError(f"cannot move {worker.name} to {queue}: {reason}") from None
    return Move(worker, queue, plan, mover.changes, list(_new_findings(plan, worker)))


def _worker_named(project: Project, name: str) -> tuple[Worker, list[WorkerImage]]:
    """Return the worker with this name, or at or under this path.

    An image's name stands for that build alone.
    """
    workers = project.fleet.workers
    wanted = normalize("NFC", posixpath.normpath(name.replace("\\", "/")))
    known = [(each, worker, images) for worker in workers for each, images in _names(worker)]
    found: dict[str, tuple[Worker, list[WorkerImage]]] = {}
    for each, worker, images in known:
        if normalize("NFC", each) == wanted:
            found.setdefault(worker.path, (worker, images))
    if not found and wanted not in project.fleet.left_out:
        inside = (each for each in workers if is_under(normalize("NFC", each.path), [wanted]))
        found = {worker.path: (worker, worker.images) for worker in inside}
    plain = [each for each in found.values() if each[0].kind == "worker"] or list(found.values())
    if len(plain) == 1:
        return plain[0]
    if plain:
        paths = ", ".join(worker.path for worker, _ in plain[:5])
        raise LabelcheckError(f"`{clipped(name)}` is ambiguous; give one of these paths: {paths}")
    advice = HOW_TO_ADD_WORKERS
    if why := project.fleet.left_out.get(wanted):
        advice = f"it is left out: {words_for(why)}"
    elif closest := nearest(wanted, (each for each, _, _ in known), cutoff=0):
        advice = f"the nearest is `{closest}`"
    raise LabelcheckError(f"there is no worker `{clipped(name)}`; {advice}")


def _names(worker: Worker) -> Iterator[tuple[str, list[WorkerImage]]]:
    """Yield each name that a worker goes by, with the builds that the name stands for."""
    for name in (worker.name, worker.path, file_names.folder_of(worker.path) or "."):
        yield name, worker.images
    for row in worker.rows:
        yield row.title, [image for image in worker.images if image.row == row]
    for name in {name for image in worker.images for name in image.image.build.images}:
        if is_known(name):
            yield name, [image for image in worker.images if name in image.image.build.images]


def _queue_named(project: Project, name: str) -> tuple[str, Queue]:
    """Return a queue's name as the configuration spells it, and its hardware."""
    queues: dict[str, Queue] = {**{each: each for each in QUEUES}, **project.config.queues}
    for known, hardware in queues.items():
        if known.lower() == name.lower():
            return known, hardware
    closest = nearest(name, queues, cutoff=0)
    raise LabelcheckError(f"there is no queue `{clipped(name)}`; the nearest is `{closest}`")


class _Mover:
    """Plans the edits of one move. Methods raise Withheld."""

    def __init__(
        self, project: Project, worker: Worker, images: list[WorkerImage], hardware: Queue
    ) -> None:
        self.project = project
        self.worker = worker
        self.images = images
        self.hardware = hardware
        self.builds = {image.image.build for image in images}
        self.changes: list[Change] = []

    def plan(self, queue: str) -> FixPlan:
        project, worker = self.project, self.worker
        if not self.images:
            faults = (each for each in project.fleet.faults if each.span.path == worker.path)
            raise Withheld(str(next(faults, "its row matches none of its builds")))
        if word := undeclared_word(project):
            raise Withheld(f'declare what "{clipped(word)}" means in `label_values`')
        wanted = {
            image.image.build: image.vocabulary.word_for(self.hardware)
            for image in self.images
            if image.labelled != self.hardware
        }
        plan = FixPlan(project).then([self._label_change(project, project.config.label, wanted)])
        plan = plan.then(list(self._row_changes(queue)))
        plan = plan.then([self._label_change(plan.project, GRANT_LABEL, self._grants())])
        for reason in side_effects(plan, wanted).values():
            raise Withheld(reason)
        self._verify(plan.project, queue)
        # One group, so that the files are written together or not at all.
        plan = with_moved_ignores(plan)
        edits = [edit for change in plan.changes for edit in change.edits]
        return FixPlan(project, plan.sources, [EditGroup(worker.path, (), edits)] if edits else ())

    def _label_change(
        self, project: Project, key: str, wanted: Mapping[Build, str | None]
    ) -> EditGroup:
        edits = label_edits(project, self._worker_in(project), key, wanted)
        for image in (image for image in self.images if image.image.build in wanted):
            label = image.image.labels.get(key)
            span = label.span if label and label.span.path == image.path else image.span
            change = Change(span, key, label and label.value, wanted[image.image.build])
            if change not in self.changes:
                self.changes.append(change)
        return EditGroup(self.worker.path, (), edits)

    def _worker_in(self, project: Project) -> Worker:
        for worker in project.fleet.workers:
            if worker.path == self.worker.path:
                return worker
        raise Withheld("it would no longer be a worker")

    def _grants(self) -> dict[Build, str | None]:
        """Return the grant label of each build that must gain one, or lose its own."""
        if self.hardware == "gpu":
            return {image.image.build: GRANT_VALUE for image in self.images if image.missing_grant}
        stages = self.project.image_analyser.stages
        return {
            build: None
            for build in (image.image.build for image in self.images if image.grant)
            if stages.shipped(build).labels[GRANT_LABEL].instruction
            in stages.shipped(build).syntax.body
        }

    def _row_changes(self, queue: str) -> Iterator[EditGroup]:
        project, manifest = self.project, self.project.manifest
        if project.lacks_optional_manifest:
            raise Withheld("the optional manifest is absent, so its row cannot move")
        if queue not in QUEUES and not all(image.row for image in self.images):
            command = f"labelcheck manifest sync {self.worker.path}"
            raise Withheld(f"that queue needs a manifest row; add one with `{command}`")
        rows = {image.row.span: image.row for image in self.images if image.row}
        if any(i.row and i.row.span in rows for i in self.worker.images if i not in self.images):
            raise Withheld("its manifest row also covers another build")
        for row in rows.values():
            cell, source = row.cells.get("queue"), project.source(row.span.path)
            if not (cell and source and manifest):
                raise Withheld(f"its row, at {row.span}, names no queue")
            if cell.text.lower() == queue.lower():
                continue
            if not (project.named_manifest or project.tree.holds(manifest.path)):
                raise Withheld("the manifest lies outside the root; name it with --manifest")
            is_usual = queue in QUEUES and cell.text.lower() in QUEUES
            text = _in_case_of(cell.text, queue) if is_usual else queue
            self.changes.append(Change(row.places["queue"], "queue", cell.text, text))
            edit = cell_edit(source, manifest.layout.separator, cell, text)
            if is_usual:  # Only the first letter differs, so quotes and padding can stay.
                edit = edit._replace(start=cell.start, end=cell.start + 1, text=text[0])
            yield EditGroup(self.worker.path, (), [edit])

    def _verify(self, after: Project, queue: str) -> None:
        """Check the rows and the grants, as they read after the edits."""
        moved = {image.row.span.line for image in self.images if image.row}
        before = self.project.manifest.rows if self.project.manifest else []
        expected = [
            _texts(row) | ({"queue": queue.lower()} if row.span.line in moved else {})
            for row in before
        ]
        if expected != [_texts(row) for row in (after.manifest.rows if after.manifest else ())]:
            raise Withheld("the edit would change how the manifest is parsed; give it a header")
        granted = {image.image.build: bool(image.grant) for image in after.fleet.images()}
        for image in self.project.fleet.images():
            build = image.image.build
            if build not in self.builds and granted.get(build) != bool(image.grant):
                raise Withheld(f"the grant label of another build of {image.path} would change")


def _texts(row: Row) -> dict[str, str]:
    return {name: cell.text.lower() for name, cell in row.cells.items()}


def _in_case_of(model: str, queue: str) -> str:
    return (queue[0].upper() if model[0].isupper() else queue[0]) + model[1:]


def _new_findings(plan: FixPlan, worker: Worker) -> Iterator[Finding]:
    """Yield the findings that are new after a move, and one that says the move itself is wrong."""
    before = Counter((f.span.path, f.rule, f.severity) for f in FixPlan(plan.original).findings)
    after = Counter((f.span.path, f.rule, f.severity) for f in plan.findings)
    for finding in plan.findings:
        key = finding.span.path, finding.rule, finding.severity
        if after[key] > before[key] or key[:2] == (worker.path, gpu_image_on_cpu_queue.name):
            yield finding
