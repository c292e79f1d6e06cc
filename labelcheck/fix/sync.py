"""Works out the rows that `manifest sync` adds and removes. Nothing here writes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from labelcheck.config import MANIFEST_NAME
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.text import decode
from labelcheck.fix.model import Withheld
from labelcheck.fix.questions import HOW_TO_ADD_WORKERS
from labelcheck.fix.renames import RowMove, find_moves
from labelcheck.knowledge.reasons import placed_words_for, words_for
from labelcheck.knowledge.routing import Queue
from labelcheck.project import Project
from labelcheck.reasons import Reason
from labelcheck.scope import is_under
from labelcheck.source import Source
from labelcheck.unknowns import is_known
from labelcheck.workers.manifest.edit import NEW_MANIFEST, edited
from labelcheck.workers.manifest.rows import Manifest, Row
from labelcheck.workers.model import Worker, WorkerImage
from labelcheck.workers.unseen import why_perhaps_unseen

Cells = dict[str, str]
_NAME_ITS_FILE = "a variant or a template gets a row only if its file is named"


class Sync(NamedTuple):
    file: Path
    old: Source | None  # None if the manifest is new
    new: Source
    added: list[Cells]
    removed: list[Row]
    skipped: dict[str, str]  # the reason for each Dockerfile that gets no row
    fails_request: bool  # a worker that a PATH names is among the skipped
    unlisted: int  # workers with no row that were not asked for
    stale: int  # rows that only --prune would remove
    moved: list[RowMove]
    kept: list[tuple[Row, Reason]]  # rows that --prune leaves, since their workers may still exist

    @property
    def changes(self) -> bool:
        return self.old is None or self.old.text != self.new.text


def plan_sync(project: Project, scopes: Sequence[str], add_all: bool, prune: bool) -> Sync:
    """Plan the new manifest. Raises LabelcheckError if it cannot be changed safely."""
    file = project.tree.file(project.manifest_path or MANIFEST_NAME)
    name = project.tree.name_of(file)
    exists = project.tree.exists(name)
    if not exists and name in project.tree.listing.ignored:
        raise LabelcheckError(f"git ignores {name}; commit it, or name it with --manifest")
    if not exists:
        project = project.with_manifest(file, Source(name, NEW_MANIFEST))
    manifest = project.manifest
    if manifest is None:
        raise LabelcheckError(f"{name} is excluded, or is not a file; name one with --manifest")
    source = project.tree.read(manifest.path, named=True)
    asked = _named_workers(project, scopes, add_all, may_be_none=exists)
    stale = _stale_rows(project, manifest)
    moved, possible = find_moves(project, stale)
    claimed, placed = {move.worker.path for move in moved}, {move.row.span for move in moved}
    rowless = [worker for worker in asked if not worker.rows and worker.path not in claimed]
    wanted = rowless if scopes or add_all or not exists else []
    rows: dict[str, list[Cells]] = {}
    skipped = dict.fromkeys(_unnamed_variants(project, scopes), _NAME_ITS_FILE)
    for worker in wanted:
        try:
            rows[worker.path] = _rows_for(project, worker, manifest, source.encoding)
        except Withheld as reason:
            skipped[worker.path] = str(reason)
    stale = [row for row in stale if row.span not in placed]
    listing = project.tree.listing
    doubts = [(row, possible.get(row.span) or why_perhaps_unseen(listing, row)) for row in stale]
    kept = [*project.fleet.unseen_rows, *((row, why) for row, why in doubts if why)]
    stale = [row for row, why in doubts if not why]
    removed = stale if prune else []
    if removed and project.images.faults:
        raise LabelcheckError(f"cannot tell which rows are stale: {project.images.faults[0]}")
    changed = [(m.row.cells[column], text) for m in moved for column, text in m.cells.items()]
    while True:
        added = [cells for each in rows.values() for cells in each]
        new = edited(source, manifest, added, removed, changed)
        misread = set(_misread(project.with_manifest(file, new), manifest, removed, moved, rows))
        if not misread:
            break
        for path in misread:
            del rows[path]
            skipped[path] = "the manifest's columns cannot identify it; add a `dockerfile` column"
    return Sync(
        file=file,
        old=source if exists else None,
        new=new,
        added=added,
        removed=removed,
        skipped=dict(sorted(skipped.items())),
        fails_request=bool(scopes) and any(is_under(path, scopes) for path in skipped),
        unlisted=len(rowless) - len(wanted),
        stale=len(stale) - len(removed),
        moved=moved,
        kept=kept if prune else [],
    )


def _named_workers(
    project: Project, scopes: Sequence[str], add_all: bool, may_be_none: bool
) -> list[Worker]:
    """Return the workers that the command names. A variant or a template must be named by file."""
    workers = project.fleet.workers
    for scope in scopes or ([] if may_be_none else [""]):
        if not any(is_under(worker.path, [scope]) for worker in workers):
            reason = project.fleet.left_out.get(scope)
            why = (reason and words_for(reason)) if scope else HOW_TO_ADD_WORKERS
            where = scope or project.tree.root
            raise LabelcheckError(f"there is no worker in {where}" + (f": {why}" if why else ""))
    return [
        worker
        for worker in workers
        if worker.path in scopes
        or (worker.kind == "worker" and (add_all or is_under(worker.path, scopes)))
    ]


def _unnamed_variants(project: Project, scopes: Sequence[str]) -> Iterator[str]:
    """Yield the unlisted variants and templates in a named folder that has no other worker."""
    for scope in scopes:
        inside = [worker for worker in project.fleet.workers if is_under(worker.path, [scope])]
        if not any(each.kind == "worker" or each.path in scopes or each.rows for each in inside):
            yield from (worker.path for worker in inside)


def _queue(project: Project, image: WorkerImage) -> Queue:
    if image.verdict == "unknown":
        if image.labelled is None:
            raise Withheld("neither its label nor its image shows which queue it needs")
        return image.labelled
    if image.labelled not in (None, image.verdict):
        raise Withheld(f"its label says {image.labelled}, but its image says {image.verdict}")
    if image.verdict == "cpu" and not image.labelled and (doubt := project.cpu_doubt(image)):
        raise Withheld(f"no GPU stack was found, but {placed_words_for(doubt)}; label it first")
    return image.verdict


def _rows_for(project: Project, worker: Worker, manifest: Manifest, encoding: str) -> list[Cells]:
    """Return a worker's new row, or one for each build if they go to different queues."""
    if not worker.images:
        raise Withheld("it cannot be read")
    rows = [
        {
            "name": worker.name,
            "dockerfile": worker.path,
            "image": next(filter(is_known, image.image.build.images), ""),
            "queue": _queue(project, image),
        }
        for image in worker.images
    ]
    if len({row["queue"] for row in rows}) == 1:
        # A row that names an image applies to that build alone.
        alone = len(rows) == 1 or manifest.layout.columns.keys().isdisjoint(("name", "dockerfile"))
        rows = [rows[0] if alone else rows[0] | {"image": ""}]
    elif "image" not in manifest.layout.columns or not all(row["image"] for row in rows):
        raise Withheld("its builds go to different queues, and no image names tell them apart")
    try:
        "".join(text for row in rows for text in row.values()).encode(encoding)
    except UnicodeEncodeError:
        raise Withheld(f"its name cannot be written in {encoding}") from None
    return rows


def _stale_rows(project: Project, manifest: Manifest) -> list[Row]:
    """Return the rows that match no Dockerfile, except those whose finding is ignored."""
    rule = "stale-manifest-row"
    if project.config.ignores(rule, manifest.path):
        return []
    ignored = {line for each in manifest.ignores if rule in each.rules for line in each.lines}
    return [row for row, _ in project.fleet.stale_rows if row.span.line not in ignored]


def _misread(
    after: Project,
    before: Manifest,
    removed: list[Row],
    moved: list[RowMove],
    rows: dict[str, list[Cells]],
) -> Iterator[str]:
    """Yield the workers whose new rows, when read back, do not identify just those workers."""

    def texts(row: Row) -> Cells:
        return {column: cell.text for column, cell in row.cells.items()}

    gone = {row.span for row in removed}
    changed = {move.row.span: move.cells for move in moved}
    kept = [texts(row) | changed.get(row.span, {}) for row in before.rows if row.span not in gone]
    source, reread = after.tree.read(before.path, named=True), None
    with suppress(InputError):
        if decode(source.path, source.encode()).text == source.text and after.manifest:
            reread = [texts(row) for row in after.manifest.rows[: len(kept)]]
    if reread != kept:
        raise LabelcheckError(
            f"the edit would change how {before.path} is parsed; give it a header"
        )
    workers = {worker.path: worker for worker in after.fleet.workers}
    for path, added in rows.items():
        bound = [image.row for image in workers[path].images if image.row and not image.row.faults]
        if {row.queue for row in bound} != {cells["queue"] for cells in added}:
            yield path
