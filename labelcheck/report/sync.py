"""Renders what `manifest sync` changes."""

from typing import Any

from labelcheck.fix.sync import Sync
from labelcheck.knowledge.reasons import words_for
from labelcheck.report.terminal import Style, count, printable


def sync_fields(sync: Sync, written: bool) -> dict[str, Any]:
    return {
        "manifest": sync.new.path,
        "created": sync.old is None,
        "written": written and sync.changes,
        "added": sync.added,
        "removed": [{"line": row.span.line, "name": row.title} for row in sync.removed],
        "moved": [{"name": move.row.title, "path": move.worker.path} for move in sync.moved],
        "kept": [{"name": row.title, "reason": words_for(why)} for row, why in sync.kept],
        "skipped": [{"path": path, "reason": reason} for path, reason in sync.skipped.items()],
    }


def sync_text(sync: Sync, style: Style) -> str:
    added = (printable(f"{cells['dockerfile']}: {cells['queue']}") for cells in sync.added)
    lines = [f"{style('added', 'good')} {text}" for text in added]
    lines += [f"{style('removed', 'warning')} {printable(row.title)}" for row in sync.removed]
    moves = (printable(f"{move.row.title} to {move.worker.path}") for move in sync.moved)
    lines += [f"{style('moved', 'good')} {text}" for text in moves]
    verb = "Created" if sync.old is None else "Updated" if sync.changes else "Nothing to change in"
    totals = f"{count(len(sync.added), 'row')} added, {len(sync.removed):,} removed"
    totals += f", {len(sync.moved):,} moved" if sync.moved else ""
    lines.append(f"{verb} {printable(sync.new.path)}: {totals}, {len(sync.skipped):,} skipped.")
    return "\n".join(lines) + "\n"
