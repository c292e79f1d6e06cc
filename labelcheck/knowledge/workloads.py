"""Look-ups in the table of workloads."""

import re
from functools import cache

from labelcheck.data import load_data


def search(table: str, name: str, text: str) -> re.Match[str] | None:
    """Search `text` for a pattern of `data/workloads.toml`, ignoring case."""
    return _pattern(table, name).search(text)


@cache
def _pattern(table: str, name: str) -> re.Pattern[str]:
    return re.compile(load_data("workloads")[table][name], re.IGNORECASE)
