"""A resource, and whether one of Kustomize's patterns or selectors picks it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from labelcheck import limits
from labelcheck.files.yamlfile import Node
from labelcheck.source import Span
from labelcheck.workloads.kinds.kubernetes.patches import Inexact

# The regular expressions that mean the same in Go and in Python.
_PLAIN_PATTERN = re.compile(
    r"(?>(?:[\w/:@.-]|\\[.dw-]|\[\^?(?>\w(?>-\w)?+)++-?\])[*+?]?+|[|()^$])*+", re.ASCII
)
_LABEL_TEST = re.compile(
    r" *+(!?) *+([\w./-]++)"
    r"(?: *+(==?+|!=) *+([\w.-]*+)| ++(in|notin) *+\(([\w., -]++)\))? *+(?:,|$)"
)


class Identity(NamedTuple):
    namespace: str
    name: str


class Resource(NamedTuple):
    node: Node
    earlier: tuple[Identity, ...] = ()  # from before each time that it was renamed
    unfollowed: Span | None = None  # the first setting that may change it, and is not followed

    @property
    def kind(self) -> str:
        return self.node.text_at("kind")

    @property
    def group(self) -> str:
        return self.node.text_at("apiVersion").rpartition("/")[0]

    @property
    def type(self) -> str:
        return f"{self.node.text_at('apiVersion')}/{self.kind}"

    @property
    def identities(self) -> tuple[Identity, ...]:
        """The first is the one that it is written with, and the last is the present one."""
        namespace = self.node.text_at("metadata", "namespace") or "default"
        return (*self.earlier, Identity(namespace, self.node.text_at("metadata", "name")))


def matches(pattern: str, text: str, form: str = "^(?:{})$") -> bool:
    """Return whether a pattern, put into `form`, is found in `text`. Raises Inexact.

    A pattern with many repeats or groups is not tried, since Python's matching may backtrack.
    """
    is_short = max(len(pattern), len(text)) <= limits.SELECTOR_CHARS
    if not is_short or len(re.findall("[*+?(]", pattern)) > 2:
        raise Inexact
    if not _PLAIN_PATTERN.fullmatch(pattern):
        raise Inexact
    try:
        return bool(re.search(form.format(pattern), text))
    except re.error:
        raise Inexact from None


def is_selected(resource: Resource, target: Node) -> bool:
    """Return whether a patch's `target` picks a resource. Raises Inexact.

    A name or a namespace may be the first or the present one, but none from between them.
    """
    group, _, version = resource.node.text_at("apiVersion").rpartition("/")
    first, last = resource.identities[0], resource.identities[-1]
    values = {
        "kind": [resource.kind],
        "group": [group],
        "version": [version],
        "name": [first.name, last.name],
        "namespace": [first.namespace, last.namespace],
    }
    for key, texts in values.items():
        if (pattern := target.text_at(key)) and not any(matches(pattern, each) for each in texts):
            return False
    if target.fields.keys() - {*values, "labelSelector", "annotationSelector"}:
        raise Inexact
    return all(
        all(_label_tests(target.text_at(f"{key}Selector"), resource.node, f"{key}s"))
        for key in ("label", "annotation")
    )


def _label_tests(selector: str, resource: Node, key: str) -> Iterator[bool]:
    """Yield the result of each part of a selector, such as `a=b,c notin (d,e),!f`."""
    labels, at = resource.fields_at("metadata", key), 0
    while at < len(selector):
        test = _LABEL_TEST.match(selector, at)
        if not test:
            raise Inexact
        negation, name, comparison, value, membership, values = test.groups()
        is_met = name in labels
        if comparison or membership:
            wanted = [value] if comparison else map(str.strip, values.split(","))
            is_met = is_met and labels[name].text in wanted
        yield is_met != bool(negation or comparison == "!=" or membership == "notin")
        at = test.end()
