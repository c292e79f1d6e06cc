"""Virtual time counts whole nanoseconds, so that "the same instant" is exact."""

from decimal import Decimal

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE


def to_ticks(seconds: float) -> int:
    if isinstance(seconds, int):
        return seconds * SECOND
    # Go through the decimal digits, so that 0.1 is exactly a tenth however late in the run.
    return round(Decimal(repr(seconds)) * SECOND)


def to_seconds(ticks: int | None) -> float | None:
    if ticks is None:
        return None
    return ticks / SECOND if ticks % SECOND else ticks // SECOND


def clock_time(ticks: int) -> str:
    """Format a time as 1:02:03 or 1:02:03.5."""
    seconds, milliseconds = divmod(round(ticks * 1000 / SECOND), 1000)
    fraction = f".{milliseconds:03}".rstrip("0.")
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
