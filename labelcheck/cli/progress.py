"""Shows how much of a built image has been read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from labelcheck.images.from_archive.reading.meter import Progress
from labelcheck.report.terminal import printable


@contextmanager
def progress_of(source: str) -> Iterator[Progress | None]:
    """Show a bar while a source is read, if standard error is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    name = progress.TextColumn("{task.description}", markup=False)
    columns = (name, progress.BarColumn(), progress.DownloadColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(f"Reading {source}"), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
