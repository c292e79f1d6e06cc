"""Shows how much of a built image has been read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from labelcheck.images.from_archive.reading.meter import Progress
from labelcheck.report.terminal import printable

_NAME_CHARS = 24  # so that the bar fits on one line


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
        shown = source if len(source) <= _NAME_CHARS else f"...{source[-_NAME_CHARS:]}"
        task = bar.add_task(printable(f"Reading {shown}"), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
