"""How often a schedule, in POSIX cron's syntax, starts a workflow."""

import re
from typing import NamedTuple

_DAY_SECONDS = 86_400
_MONTH_DAYS = (31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_PART = re.compile(r"([0-9]{1,2})(?:-([0-9]{1,2}))?(?:/([1-9][0-9]{0,3}))?")


class _Field(NamedTuple):
    low: int
    high: int
    names: str = ""  # of the values, from the lowest


_FIELDS = (
    _Field(0, 59),
    _Field(0, 23),
    _Field(1, 31),
    _Field(1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field(0, 7, "sun mon tue wed thu fri sat"),  # Sunday is 0 and 7.
)


def timing(cron: str) -> tuple[int, int] | None:
    """Return a schedule's first time of day, and the mean time between its runs, in seconds.

    The result is None for a schedule that is not valid, or that names no day of the calendar.
    """
    if len(texts := cron.lower().split()) != len(_FIELDS):
        return None
    values = list(map(_values, texts, _FIELDS))
    if not all(values):
        return None
    minutes, hours, days, months, weekdays = values
    lengths = [_MONTH_DAYS[month - 1] for month in months]
    dates = sum(min(1, max(0, length - day + 1)) for length in lengths for day in days)
    share_of_week = len({day % 7 for day in weekdays}) / 7
    if "*" in (texts[2], texts[4]):
        days_a_year = dates * share_of_week
    else:  # Where both are restricted, a day needs to match only one of them.
        days_a_year = dates + (sum(lengths) - dates) * share_of_week
    if not days_a_year:
        return None
    runs_a_day = len(minutes) * len(hours) * days_a_year / sum(_MONTH_DAYS)
    return min(hours) * 3600 + min(minutes) * 60, round(_DAY_SECONDS / runs_a_day)


def _values(text: str, field: _Field) -> set[int]:
    """Return the numbers that a field stands for; none if it is not valid."""
    for number, name in enumerate(field.names.split(), field.low):
        text = text.replace(name, str(number))
    found = set[int]()
    for part in text.replace("*", f"{field.low}-{field.high}").split(","):
        if not (match := _PART.fullmatch(part)):
            return set()
        first, last = int(match[1]), int(match[2] or (field.high if match[3] else match[1]))
        if not field.low <= first <= last <= field.high:
            return set()
        found.update(range(first, last + 1, int(match[3] or 1)))
    return found
