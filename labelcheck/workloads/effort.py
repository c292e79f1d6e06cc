"""Bounds the work spent on YAML, which aliases, includes and patches can multiply."""

from labelcheck.files.yamlfile import Node
from labelcheck.limits import Budget

STEP_CHARS = 50  # of text that is searched or copied
STEP_ENTRIES = 20  # of a list or a table that is copied


def spend_on_all(node: Node, budget: Budget) -> None:
    """For reading everything below a node, each alias anew. Raises LimitReached."""
    pending, path = [node], node.source.path
    while pending:
        each = pending.pop()
        chars = len(each.text) + sum(map(len, each.fields))
        budget.spend(1 + chars // STEP_CHARS, path)
        pending += each.items or each.fields.values()


def spend_on_copy(node: Node, budget: Budget) -> None:
    """For copying one level of a node. Raises LimitReached."""
    entries = len(node.items) + len(node.fields)
    budget.spend(1 + entries // STEP_ENTRIES, node.source.path)
