"""Version specifiers and environment markers. `packaging` is imported only when it is needed."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from labelcheck import limits

if TYPE_CHECKING:
    from packaging.specifiers import Specifier

_EXTRA_TEST = re.compile(r"""\bextra\s*+([=!])=\s*+["']([^"']{0,200}+)["']""")
_ANY_PYTHON = ("3.10", "3.11", "3.12", "3.13")
_LINUX = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "platform_release": "6.8.0",
    "platform_version": "",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
    "extra": "",
}


def _clauses(specifier: str) -> "list[Specifier]":
    """There are none in one that is not valid."""
    if not specifier:
        return []
    from packaging.specifiers import SpecifierSet

    try:
        return list(SpecifierSet(specifier))
    except ValueError:
        return []


def pinned(specifier: str) -> str:
    """The one version that a specifier allows, with its local part; or else nothing."""
    exact = (each.version for each in _clauses(specifier) if each.operator in ("==", "==="))
    return next((version for version in exact if not version.endswith("*")), "")


def allows(specifier: str, version: str) -> bool:
    clauses = _clauses(specifier)
    try:
        return bool(clauses) and all(each.contains(version, prereleases=True) for each in clauses)
    except ValueError:
        return False


def is_below(specifier: str, limit: str) -> bool:
    """Whether a specifier allows only versions before `limit`."""
    for each in _clauses(specifier):
        bound = each.version.removesuffix(".*")
        is_capped = each.operator in ("==", "~=", "<", "<=")
        if is_capped and allows(f"<={limit}", bound) and not each.contains(limit):
            return True
    return False


def applies(marker: str, python: str, extras: Collection[str] = ()) -> bool | None:
    """Whether a marker holds on Linux for amd64. None if it turns on an unknown Python version."""
    if not marker:
        return True
    if len(marker) > limits.MARKER_CHARS:
        return None

    # Several extras can be on at once, which `packaging` has no way to say.
    def settled(test: re.Match[str]) -> str:
        return f"os_name {'==' if (test[2] in extras) == (test[1] == '=') else '!='} 'posix'"

    return _evaluate(_EXTRA_TEST.sub(settled, marker), python)


@lru_cache(maxsize=1024)
def _evaluate(text: str, python: str) -> bool | None:
    from packaging.markers import Marker

    versions = (python,) if python else _ANY_PYTHON if "python" in text else _ANY_PYTHON[:1]
    try:
        marker = Marker(text)
        truths = {
            marker.evaluate({**_LINUX, "python_version": v, "python_full_version": f"{v}.9"})
            for v in versions
        }
    except (ValueError, KeyError, RecursionError):
        return None
    return truths.pop() if len(truths) == 1 else None
