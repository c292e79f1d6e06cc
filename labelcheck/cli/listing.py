"""Prints the result of a command that lists a project's workers, images, workloads or jobs."""

from collections.abc import Iterable, Sequence
from typing import Any

from labelcheck.cli import console
from labelcheck.report import documents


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
