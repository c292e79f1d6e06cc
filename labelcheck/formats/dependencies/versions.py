"""Evaluates version specifiers and environment markers."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.knowledge.pypi import specifiers

if TYPE_CHECKING:
    from packaging.specifiers import Specifier

_EXTRA_TEST = re.compile(r"""\bextra\s*+([=!])=\s*+["']([^"']{0,200}+)["']""")
LIKELY_PYTHONS = ("3.10", "3.11", "3.12", "3.13")


def _clauses(specifier: str) -> list["Specifier"]:
    """Parse a specifier; return [] if it is invalid."""
    try:
        return list(specifiers(specifier))
    except ValueError:
        return []


def pinned(specifier: str) -> str:
    """Return the one version that a specifier allows, with its local part, or else ""."""
    exact = (each.version for each in _clauses(specifier) if each.operator in ("==", "==="))
    return next((version for version in exact if not version.endswith("*")), "")


def allows(specifier: str, version: str) -> bool:
    clauses = _clauses(specifier)
    try:
        return bool(clauses) and all(each.contains(version, prereleases=True) for each in clauses)
    except ValueError:
        return False


def has_upper_bound(specifier: str) -> bool:
    """Return whether a specifier would refuse some newer release."""
    return "==" in specifier or "<" in specifier or "~=" in specifier


def is_below(specifier: str, limit: str) -> bool:
    """Return whether a specifier allows only versions before `limit`."""
    for each in _clauses(specifier):
        bound = each.version.removesuffix(".*")
        is_capped = each.operator in ("==", "~=", "<", "<=")
        if is_capped and allows(f"<={limit}", bound) and not each.contains(limit):
            return True
    return False


def applies(marker: str, python: str, extras: Collection[str] = ()) -> bool | None:
    """Return whether a marker holds on linux/amd64, or None if an unknown Python decides it."""
    if not marker:
        return True
    if len(marker) > limits.MARKER_CHARS:
        return None

    # Several extras can be on at once, which `packaging` cannot express.
    def settled(test: re.Match[str]) -> str:
        return f"os_name {'==' if (test[2] in extras) == (test[1] == '=') else '!='} 'posix'"

    return _evaluate(_EXTRA_TEST.sub(settled, marker), python)


@lru_cache(maxsize=1024)
def _evaluate(text: str, python: str) -> bool | None:
    from packaging.markers import Marker  # slow to import, and most requirements have no marker

    versions = (python,) if python else LIKELY_PYTHONS if "python" in text else LIKELY_PYTHONS[:1]
    linux = load_data("installers")["markers"]
    try:
        marker = Marker(text)
        truths = {
            marker.evaluate({**linux, "python_version": v, "python_full_version": f"{v}.9"})
            for v in versions
        }
    except (ValueError, KeyError, RecursionError):
        return None
    return truths.pop() if len(truths) == 1 else None
