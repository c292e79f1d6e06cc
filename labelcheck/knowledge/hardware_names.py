"""Recognises the words in a name that refer to hardware, by `data/names.toml`."""

import re

from labelcheck.data import load_data
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.routing import QUEUES, Queue
from labelcheck.unknowns import as_pattern


def hardware_in(name: str, suffix_only: bool = False) -> Queue | None:
    """Return the kind of hardware that a name states, or None for neither or both.

    Use `suffix_only` for a product's name, where a word such as `gpu` in `gpu-monitor` is its
    topic.
    """
    table = load_data("names")
    words = re.findall(r"[a-z][a-z0-9]*", as_pattern(name).lower())
    named = [
        "cpu" if kind == "gpu" and before in table["negations"] else kind
        for at, (before, word) in enumerate(zip(["", *words], words, strict=False), 1)
        for kind in QUEUES
        if re.fullmatch("|".join(table[kind]), word) and (at == len(words) or not suffix_only)
    ]
    return named[0] if len(set(named)) == 1 else None


def hardware_in_image_name(name: str) -> Queue | None:
    reference = Reference.parse(name)
    return hardware_in(reference.tag) or hardware_in(reference.short_name, suffix_only=True)


def vendor_in(name: str) -> str:
    """Return the GPU vendor that a name states, or "" unless it states exactly one."""
    words = re.findall(r"[a-z][a-z0-9]*", as_pattern(name).lower())
    vendors: dict[str, str] = load_data("names")["vendors"]
    named = [
        each for each, pattern in vendors.items() if any(re.fullmatch(pattern, w) for w in words)
    ]
    return named[0] if len(named) == 1 else ""


def is_for_arm(name: str) -> bool:
    return bool(re.search(load_data("names")["arm"], name.lower()))
