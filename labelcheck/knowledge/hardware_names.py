"""What the words in a name say about hardware, by `data/names.toml`."""

import re

from labelcheck.data import load_data
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.routing import QUEUES, Queue
from labelcheck.unknowns import as_pattern


def hardware_in(name: str, suffix_only: bool = False) -> Queue | None:
    """None if it names neither kind, or both.

    In the name of a product, such as `gpu-monitor`, a word is its topic unless it is a suffix.
    """
    table = load_data("names")
    words = re.findall(r"[a-z][a-z0-9]*", as_pattern(name).lower())
    said = [
        "cpu" if kind == "gpu" and before in table["negations"] else kind
        for at, (before, word) in enumerate(zip(["", *words], words, strict=False), 1)
        for kind in QUEUES
        if re.fullmatch("|".join(table[kind]), word) and (at == len(words) or not suffix_only)
    ]
    return said[0] if len(set(said)) == 1 else None


def hardware_in_image_name(name: str) -> Queue | None:
    reference = Reference.parse(name)
    return hardware_in(reference.tag) or hardware_in(reference.short_name, suffix_only=True)


def vendor_in(name: str) -> str:
    """Empty unless the words name exactly one."""
    words = re.findall(r"[a-z][a-z0-9]*", as_pattern(name).lower())
    vendors: dict[str, str] = load_data("names")["vendors"]
    said = [
        each for each, pattern in vendors.items() if any(re.fullmatch(pattern, w) for w in words)
    ]
    return said[0] if len(said) == 1 else ""


def is_for_arm(name: str) -> bool:
    return bool(re.search(load_data("names")["arm"], name.lower()))
