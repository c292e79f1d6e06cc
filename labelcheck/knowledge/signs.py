"""Searches a text for the weak signs of a GPU that `data/signs.toml` lists."""

import re
from functools import lru_cache

from labelcheck import limits
from labelcheck.data import load_data


def gpu_word(text: str) -> re.Match[str] | None:
    """Return the first word outside a comment that names a GPU or a GPU library."""
    return find_sign("words", text)


@lru_cache(maxsize=2 * limits.SHIPPED_MODULES)
def find_sign(name: str, text: str, installers: str = "") -> re.Match[str] | None:
    """Return a pattern's first match outside a comment. `installers` fills in its INSTALLER."""
    signs = load_data("signs")
    wanted = signs[name].replace("INSTALLER", installers)
    matches = re.finditer(f"(?P<comment>{signs['comment']})|{wanted}", text)
    return next((match for match in matches if not match["comment"]), None)
