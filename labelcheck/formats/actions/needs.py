"""The order of a workflow's jobs, and the outputs that each leaves to those that need it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.values import Open
from labelcheck.unknowns import is_known


def needs_of(job: Node) -> tuple[str, ...]:
    needs = job.get("needs")
    return tuple(each.text for each in needs.items or [needs] if each.text) if needs else ()


def in_order(root: Node) -> list[str]:
    """Its jobs, each after those that it needs."""
    jobs = root.fields_at("jobs")
    with suppress(CycleError):
        order = TopologicalSorter({name: needs_of(job) for name, job in jobs.items()})
        return [name for name in order.static_order() if name in jobs]
    return list(jobs)


def result_of(name: str, legs: Sequence[Mapping[str, str]]) -> Open:
    """`needs.NAME`, with the outputs that every leg sets to the same literal."""
    first = legs[0] if legs else {}
    agreed = {
        key: value
        for key, value in first.items()
        if value and is_known(value) and all(leg.get(key) == value for leg in legs)
    }
    return Open(f"needs.{name}", {"outputs": Open(f"needs.{name}.outputs", agreed)})
