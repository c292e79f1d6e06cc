"""Look-ups in the table of workloads."""

import re

from labelcheck.data import load_data


def search(table: str, name: str, text: str) -> re.Match[str] | None:
    """Search `text` for a pattern of `data/workloads.toml`, ignoring case."""
    return re.search(load_data("workloads")[table][name], text, re.IGNORECASE)
