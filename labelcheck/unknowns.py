"""Strings with holes in them.

What cannot be known without running something stays in the string as a marker that names its
origin. A marker is an ordinary word to the shell, so it survives `bash -c "... $X ..."`.
"""

import re
from functools import lru_cache

from labelcheck import limits

_OPEN, _CLOSE = "\ue000", "\ue001"
_MARKER = re.compile(f"{_OPEN}(\\w*){_CLOSE}")
_TAG = re.compile(f"{_OPEN}__\\w*{_CLOSE}")
_TAINT = re.compile(f"{_OPEN}__taint_\\w*{_CLOSE}")
# Beside a marker, says that the hole holds some text. Nothing derived from it inherits that.
NOT_EMPTY = f"{_OPEN}__{_CLOSE}"


# The same few texts recur: these three caches take a fifth off following Python.
@lru_cache(maxsize=4096)
def unknown(origin: str) -> str:
    """A marker. `origin` is a variable's or a program's name; punctuation becomes `_`."""
    return _OPEN + re.sub(r"\W", "_", origin[:80]) + _CLOSE


def tag(name: str) -> str:
    """A marker that is never shown, and that everything derived from it keeps."""
    return unknown(f"__{name}")


def taint(name: str) -> str:
    """A tag that also passes from a condition to the values that it chooses between."""
    return tag(f"taint_{name}")


# Beside other taints, says that the value is no longer the source's own figure or text.
COMPUTED = taint("computed")


@lru_cache(maxsize=4096)
def taints(text: str) -> str:
    return "".join(sorted(set(_TAINT.findall(text))))


def computed(text: str) -> str:
    """The taints of a value that is calculated from `text`, or chosen by it."""
    return taints(text + COMPUTED) if _OPEN in text and _TAINT.search(text) else ""


def tainted(text: str, marks: str) -> str:
    """`text` with the taints of `marks`, before the end of its last line."""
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
    """The origins of the holes in `text`, each once."""
    return list(dict.fromkeys(_MARKER.findall(text)))


def derived(origin: str, *inputs: str) -> str:
    """An unknown value that also carries the origins of what it was computed from."""
    return _derived(origin, "".join(inputs))


@lru_cache(maxsize=4096)
def _derived(origin: str, text: str) -> str:
    inherited = origins(text.replace(NOT_EMPTY, ""))
    tags = [name for name in inherited if name.startswith("__")]
    others = [name for name in inherited if not name.startswith("__")]
    names = dict.fromkeys([*tags, *others[: limits.ORIGINS]])
    return unknown(origin) + "".join(_OPEN + name + _CLOSE for name in names if name != origin)


def show(text: str) -> str:
    """`text` for people, with each hole as `${ORIGIN}`."""
    return _MARKER.sub(r"${\1}", _TAG.sub("", text)) if _OPEN in text else text


def as_pattern(text: str) -> str:
    """`text` with each hole as `*`."""
    return _MARKER.sub("*", text) if _OPEN in text else text


def split_at_holes(text: str) -> list[str]:
    """The known parts of `text`: before its first hole, between its holes, and after its last."""
    return _MARKER.split(text)[::2]
