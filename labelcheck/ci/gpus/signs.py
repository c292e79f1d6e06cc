"""Searches a script's text for the signs that make it worth following."""

import re
from functools import cache

from labelcheck.data import load_data


def has_sign(section: str, key: str, text: str) -> bool:
    """Return whether `text` has any of a list of patterns in the table of GPU tools.

    `re` skips ahead only to a pattern's plain beginning, so one search for each is several times
    quicker than one for their alternation.
    """
    return any(sign.search(text) for sign in _signs(section, key))


@cache
def _signs(section: str, key: str) -> list[re.Pattern[str]]:
    return list(map(re.compile, load_data("gpu_tools")[section][key]))
