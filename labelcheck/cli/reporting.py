"""Prints or writes the report of `check` or `inspect`, in the format that was asked for."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from labelcheck.cli import console
from labelcheck.report.formats import github
from labelcheck.report.report import Report
from labelcheck.report.terminal import Style

if TYPE_CHECKING:
    from labelcheck.cli.outputs import Output

R = TypeVar("R", bound=Report)


def deliver(
    result: R,
    format: str,
    file: "Output | None",
    as_text: Callable[[R, Style], str],
    as_json: Callable[[R], str],
    is_silent: bool = False,
) -> None:
    """Write a report to its file, or print it. Only its text and JSON depend on the command."""

    def render(style: Style) -> str:
        if format in ("text", "json"):
            return as_text(result, style) if format == "text" else as_json(result)
        return str(import_module(f"labelcheck.report.formats.{format}").render(result))

    if file:
        file.write(render(Style(colour=False)).encode(errors="backslashreplace"))
    elif not is_silent:
        console.emit(render(console.style()))
    if file or format in ("sarif", "gitlab"):  # no summary has been printed
        console.tell(result.sentence())
    if "GITHUB_STEP_SUMMARY" in os.environ:
        console.add_to_job_summary(github.job_summary(result, result.sentence()))
