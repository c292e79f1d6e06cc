"""The order of a workflow's jobs, and the outputs that each leaves to those that need it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.documents import texts_at
from labelcheck.formats.actions.expressions.values import PartlyKnown
from labelcheck.unknowns import is_known


def in_order(root: Node) -> list[str]:
    """Return the keys of a workflow's jobs, each after the jobs that it needs."""
    jobs = root.fields_at("jobs")
    with suppress(CycleError):
        order = TopologicalSorter({name: texts_at(job, "needs") for name, job in jobs.items()})
        return [name for name in order.static_order() if name in jobs]
    return list(jobs)


def result_of(name: str, legs: Sequence[Mapping[str, str]]) -> PartlyKnown:
    """Return `needs.NAME`, with the outputs that every leg sets to the same literal."""
    first = legs[0] if legs else {}
    agreed = {
        key: value
        for key, value in first.items()
        if value and is_known(value) and all(leg.get(key) == value for leg in legs)
    }
    return PartlyKnown(f"needs.{name}", {"outputs": PartlyKnown(f"needs.{name}.outputs", agreed)})
