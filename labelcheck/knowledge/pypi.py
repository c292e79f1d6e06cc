"""Parses the names, specifiers and requirements of Python packages.

Those parts of `packaging` are slow to import, and most runs of the hook need none of them.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

_SEPARATORS = re.compile(r"[-_.]+")


@lru_cache(maxsize=4096)
def normalise(name: str) -> str:
    return _SEPARATORS.sub("-", name).lower()


@lru_cache(maxsize=4096)
def specifiers(text: str) -> "SpecifierSet":
    """Parse a specifier. The result is shared, so do not change it. Raises ValueError."""
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(text)


@lru_cache(maxsize=4096)
def requirement(text: str) -> "Requirement":
    """Parse a requirement. The result is shared, so do not change it. Raises ValueError."""
    from packaging.requirements import Requirement

    return Requirement(text)
