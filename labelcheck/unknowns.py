"""Strings that are only partly known.

What cannot be known without running something is a hole in the string: a marker that names its
origin. A marker is an ordinary word to the shell, so it survives `bash -c "... $X ..."`.
"""

import re
from functools import lru_cache

from labelcheck import limits

_OPEN, _CLOSE = "\ue000", "\ue001"
_MARKER = re.compile(f"{_OPEN}(\\w*){_CLOSE}")
_TAG = re.compile(f"{_OPEN}__\\w*{_CLOSE}")
_TAINT = re.compile(f"{_OPEN}__taint_\\w*{_CLOSE}")
# This begins the origin of a hole that a program or an operation fills, and not a variable.
_RESULT = "_of_"
_HOLES = re.compile(f"(?:{_OPEN}\\w*{_CLOSE})+")
# Next to a marker, this says that the hole is not empty. Derived values do not inherit it.
NOT_EMPTY = f"{_OPEN}__{_CLOSE}"


# The same few texts recur, so these three caches make following Python a fifth faster.
@lru_cache(maxsize=4096)
def unknown(origin: str) -> str:
    """Return a marker for a variable's or a program's name. Punctuation becomes `_`."""
    return _OPEN + re.sub(r"\W", "_", origin[:80]) + _CLOSE


def tag(name: str) -> str:
    """Return a marker that is never shown, and that every value derived from it keeps."""
    return unknown(f"__{name}")


def taint(name: str) -> str:
    """Return a tag that also passes from a condition to the values that the condition selects."""
    return tag(f"taint_{name}")


# Next to other taints, this says that the value was computed from their source and not copied.
COMPUTED = taint("computed")


@lru_cache(maxsize=4096)
def taints(text: str) -> str:
    """Return the distinct taints in `text`, sorted."""
    return "".join(sorted(set(_TAINT.findall(text))))


def computed(text: str) -> str:
    """Return the taints of a value that is calculated from `text`, or selected by it."""
    return taints(text + COMPUTED) if _OPEN in text and _TAINT.search(text) else ""


def tainted(text: str, marks: str) -> str:
    """Add the taints of `marks` to `text`, before any trailing newlines."""
    body = text.rstrip("\n")
    added = "".join(mark for mark in _TAINT.findall(taints(marks)) if mark not in text)
    return body + added + text[len(body) :]


def without_taints(text: str) -> str:
    return _TAINT.sub("", text)


def is_known(text: str) -> bool:
    return _OPEN not in text


def known_prefix(text: str) -> str:
    return text.partition(_OPEN)[0]


def origins(text: str) -> list[str]:
    """Return the distinct origins of the holes in `text`."""
    return list(dict.fromkeys(name.removeprefix(_RESULT) for name in _MARKER.findall(text)))


def derived(origin: str, *inputs: str) -> str:
    """Return an unknown value that also carries the origins of its inputs."""
    return _derived(origin, "".join(inputs))


@lru_cache(maxsize=4096)
def _derived(origin: str, text: str) -> str:
    inherited = dict.fromkeys(_MARKER.findall(text.replace(NOT_EMPTY, "")))
    tags = [name for name in inherited if name.startswith("__")]
    others = [name for name in inherited if not name.startswith("__")]
    names = dict.fromkeys([*tags, *others[: limits.ORIGINS]])
    own = origin if origin.isupper() or origin.startswith("__") else _RESULT + origin
    return unknown(own) + "".join(_OPEN + e + _CLOSE for e in names if e not in (origin, own))


def spelt_out(text: str) -> str:
    """Return `text` with each hole as `${ORIGIN}`, so that a pattern can match those names too."""
    if _OPEN not in text:
        return text
    return _MARKER.sub(r"${\1}", _TAG.sub("", text).replace(_OPEN + _RESULT, _OPEN))


def show(text: str) -> str:
    """Format `text` for people: a variable is `${NAME}`, and what is computed is `…`."""
    if _OPEN not in text:
        return text
    return _HOLES.sub(
        lambda holes: "…" if _OPEN + _RESULT in holes[0] else spelt_out(holes[0]),
        _TAG.sub("", text),
    )


def elided(text: str) -> str:
    """Format `text` as a name for people, with `…` for each run of holes."""
    return re.sub("…+", "…", _MARKER.sub("…", _TAG.sub("", text))) if _OPEN in text else text


def as_pattern(text: str) -> str:
    """Return `text` as a glob pattern, with `*` for each hole."""
    return _MARKER.sub("*", text) if _OPEN in text else text


def split_at_holes(text: str) -> list[str]:
    """Return the known parts of `text`: before, between and after its holes."""
    return _MARKER.split(text)[::2]
