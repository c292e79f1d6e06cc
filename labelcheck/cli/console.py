"""Standard output for results, and standard error for everything else."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from labelcheck.errors import LabelcheckError
from labelcheck.report.terminal import Style, printable

Recording = list[tuple[str, str]]  # the name of each function below that was called, and its text
_recordings: list[Recording] = []


class OutputClosed(Exception):
    """The reader of standard output has closed it, as `head` does."""


def style() -> Style:
    on_terminal = sys.stdout is not None and sys.stdout.isatty()
    return Style(
        on_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def emit(result: str | bytes) -> None:
    """Write to standard output. Bytes go out exactly; text, as far as the locale can show it."""
    if isinstance(result, str):
        _record("emit", result)
    if sys.stdout is None:
        raise OutputClosed
    if not hasattr(sys.stdout, "buffer"):  # a program has redirected it to a text stream
        sys.stdout.write(result if isinstance(result, str) else os.fsdecode(result))
        return
    try:
        sys.stdout.flush()  # what the program printed earlier comes first
        if isinstance(result, str):
            result = result.encode(sys.stdout.encoding or "utf-8", "backslashreplace")
        remaining = memoryview(result)
        while remaining:
            remaining = remaining[sys.stdout.buffer.write(remaining) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would try the buffer again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise OutputClosed from None
        raise LabelcheckError(f"cannot write the results: {error.strerror}") from None


def tell(message: str) -> None:
    """Write one line to standard error."""
    message = printable(message)
    _record("tell", message)
    if sys.stderr is not None:
        with suppress(OSError):
            print(message, file=sys.stderr, flush=True)


def add_to_job_summary(markdown: str) -> None:
    """Append to the job's summary page on GitHub. Elsewhere, do nothing."""
    _record("add_to_job_summary", markdown)
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(page, "a", encoding="utf-8") as stream:
                stream.write(markdown)
        except OSError as error:
            print(f"warning: cannot write the job's summary: {error.strerror}", file=sys.stderr)


@contextmanager
def recording() -> Iterator[Recording]:
    """Keep a copy of the text that is written while the context is open."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def _record(channel: str, text: str) -> None:
    for output in _recordings:
        output.append((channel, text))


def replay(output: Recording) -> None:
    channels: dict[str, Callable[[str], None]]
    channels = {"emit": emit, "tell": tell, "add_to_job_summary": add_to_job_summary}
    for channel, text in output:
        channels[channel](text)
