"""Looks up which hardware a public image is for when it runs unchanged, in `data/services.toml`."""

from collections.abc import Mapping
from typing import Literal

from labelcheck.data import load_data
from labelcheck.knowledge.bases import classify, configured_as, fits
from labelcheck.knowledge.references import Reference
from labelcheck.unknowns import is_known

Hardware = Literal["gpu", "either", "cpu", "unknown"]


def service_hardware(name: str, configured: Mapping[str, str]) -> Hardware:
    """Return the hardware that an image is for. The team's `[bases]` override the table."""
    if base := configured_as(name, configured):
        return base.verdict
    reference = Reference.parse(name)
    for entry in load_data("services")["service"]:
        if fits(reference, entry):
            hardware: Hardware = entry["hardware"]
            return hardware if is_known(reference.tag) else "unknown"
    return classify(name, configured).verdict
