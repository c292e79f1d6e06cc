"""What commands share as they end: a listing, the warnings, and the exit status."""

from collections.abc import Iterable, Sequence
from typing import Any

from labelcheck.cli import console
from labelcheck.errors import listed
from labelcheck.report import documents
from labelcheck.report.result import Result


def show_listing(
    format: str,
    document: dict[str, Any],
    tables: Iterable[tuple[Sequence[str], Iterable[Sequence[str]]]],
    unjudged: Iterable[tuple[str, str]],
    faults: Iterable[object],
) -> None:
    """Print the JSON document, or else the tables and the unjudged subjects. Warn of the faults."""
    if format == "json":
        console.emit(documents.dump(**document))
    else:
        tables = [*tables, (("NOT JUDGED", "WHY"), dict.fromkeys(unjudged))]
        texts = (console.style().table(header, rows) for header, rows in tables)
        console.emit("\n".join(filter(None, texts)))
    for fault in faults:
        console.tell(f"warning: {fault}")


def tell_blind_spots(result: Result, is_quiet: bool = False) -> None:
    """List the blind spots and the needless baseline entries. A quiet run leaves that to others."""
    lines = [f"warning: {spot}" for spot in result.blind_spots]
    lines += (f"no longer needed in the baseline: {e.rule} in {e.path}" for e in result.unneeded)
    if lines and is_quiet:
        topics = {
            "the blind spots": result.blind_spots,
            "what the baseline no longer needs": result.unneeded,
        }
        present = [topic for topic, items in topics.items() if items]
        lines = [f"Without --quiet, labelcheck lists {listed(present)}."]
    for line in lines:
        console.tell(line)


def exit_status(result: Result, fail_on: str | None) -> int:
    return int(result.fails(fail_on or result.project.config.fail_on))
