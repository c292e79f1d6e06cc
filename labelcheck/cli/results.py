"""How `check`, `diff` and `fix` end: the blind spots, and the exit status."""

from labelcheck.cli import console
from labelcheck.report.result import Result


def tell_blind_spots(result: Result) -> None:
    for spot in result.blind_spots:
        console.tell(f"warning: {spot}")


def exit_status(result: Result, fail_on: str | None) -> int:
    fail_on = fail_on or result.project.config.fail_on
    return int(bool(result.findings if fail_on == "warning" else result.errors))
