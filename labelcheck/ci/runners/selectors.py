"""Evaluates `runs-on`, and gives a name to each label that the files do not settle."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.ci.runners.labels import any_of
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.evaluation import Contexts, alternatives
from labelcheck.formats.actions.expressions.values import flattened
from labelcheck.unknowns import as_pattern, is_known, origins

VARIABLE = "vars."  # begins the name of a label that a configuration variable holds
_PROPERTY = re.compile(r"\b(?:inputs|matrix|needs)(?:\.[\w-]+)+")


class Selector(NamedTuple):
    """One value of `runs-on`.

    A label that is partly known has `*` for the rest. One that is wholly unknown is named for
    its source, such as `vars.GPU_RUNNER`. Either name can be a key under `[runners]`.
    """

    labels: tuple[str, ...]
    group: str = ""
    unknown: tuple[str, ...] = ()  # the names that are wholly unknown

    @property
    def names(self) -> tuple[str, ...]:
        return (self.group, *self.labels) if self.group else self.labels

    @property
    def specific(self) -> frozenset[str]:
        """Its names in lower case, without generic ones such as `self-hosted`."""
        return frozenset(map(str.lower, self.names)).difference(load_data("runners")["generic"])

    @property
    def literals(self) -> list[str]:
        return [name for name in self.names if name not in self.unknown and "*" not in name]

    @property
    def is_fixed(self) -> bool:
        """Whether it means the same runners wherever it is written."""
        literals = self.literals
        fixed = (name in literals or name.startswith(VARIABLE) for name in self.names)
        return bool(self.names) and all(fixed)

    @property
    def is_hosted(self) -> bool:
        return len(self.names) == 1 and bool(any_of("hosted").fullmatch(self.names[0].lower()))

    @property
    def is_windows(self) -> bool:
        return any(name.lower().startswith("windows") for name in self.names)


def selectors(node: Node | None, contexts: Contexts) -> tuple[Selector, ...]:
    """Return the values that a `runs-on` may have."""
    if node is None:
        return (Selector(()),)
    written = _PROPERTY.search(" ".join(unsettled_labels(node, contexts)))
    source = written[0][: limits.LABEL_CHARS] if written else "expression"
    return tuple(dict.fromkeys(_selector(value, source) for value in _possible(node, contexts)))


def unsettled_labels(node: Node, contexts: Contexts) -> Iterator[str]:
    """Yield the scalars of a `runs-on` whose values the files do not settle, as written."""
    for each in node.descendants():
        if "${{" in each.text and not all(map(is_known, flattened(alternatives(each, contexts)))):
            yield " ".join(each.text.split())


def _possible(node: Node, contexts: Contexts) -> list[Any]:
    if node.kind == "scalar":
        return alternatives(node, contexts)
    children = (node.items or list(node.fields.values()))[: limits.RUNNER_LABELS]
    choices = islice(
        product(*(_possible(each, contexts) for each in children)), limits.ALTERNATIVES
    )
    return [dict(zip(node.fields, c, strict=False)) if node.fields else list(c) for c in choices]


def _selector(value: Any, source: str) -> Selector:
    keys = value if isinstance(value, dict) else {"labels": value}
    labels, groups = _texts(keys.get("labels")), _texts(keys.get("group"))[:1]
    names = {text: _name(text, source) for text in (*groups, *labels)}
    return Selector(
        labels=tuple(names[text] for text in labels),
        group="".join(names[text] for text in groups),
        unknown=tuple(name for text, name in names.items() if _is_hole(text)),
    )


def _texts(value: Any) -> list[str]:
    texts = islice(flattened(value), limits.RUNNER_LABELS)
    return [label for text in texts if (label := text.strip())]


def _is_hole(label: str) -> bool:
    return not is_known(label) and not as_pattern(label).strip("*")


def _name(label: str, source: str) -> str:
    """Return a label's name. A hole is named for its one variable, or else for `source`."""
    if not _is_hole(label):
        return re.sub(r"\*+", "*", as_pattern(label))[: limits.LABEL_CHARS]
    variables = [origin[5:] for origin in origins(label) if origin.startswith("vars_")]
    return VARIABLE + variables[0].upper() if len(variables) == 1 else source
