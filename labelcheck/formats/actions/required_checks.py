"""The checks that must pass before a merge: from a ruleset, a branch's protection, or a list."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.jsonfile import parse_json
from labelcheck.files.tree import Tree
from labelcheck.source import Source, Span

# The id of GitHub Actions, and those that stand for any service.
_ACTIONS_APP_IDS = ("15368", "None", "-1")
_NESTING_KEYS = ("rules", "parameters", "required_status_checks", "protection")


class RequiredCheck(NamedTuple):
    name: str
    span: Span
    is_enforced: bool = True  # False in a ruleset that is only being evaluated


def read_required_checks(tree: Tree, config: Config) -> list[RequiredCheck]:
    """Return the required checks that GitHub Actions is to report. Raises InputError."""
    given = config.required_checks or ()
    if not isinstance(given, str):
        return [RequiredCheck(name, config.locate("required_checks", name)) for name in given]
    path = tree.name_of(tree.file(given.replace("\\", "/")))
    if not tree.exists(path):
        raise InputError(config.locate("required_checks"), f"{given} does not exist")
    source = tree.read(path)
    document = parse_json(source)
    keys = (*_NESTING_KEYS, "contexts", "checks", "url")
    is_protection = isinstance(document, dict) and document.keys() & keys
    if not (is_protection or isinstance(document, list)):
        raise InputError(Span(path), "neither an exported ruleset nor a branch's protection")
    found = dict.fromkeys(_contexts(document))
    if len(found) > limits.REQUIRED_CHECKS:
        raise InputError(Span(path), f"more than the limit of {limits.REQUIRED_CHECKS:,} checks")
    return [RequiredCheck(name, _locate(name, source), enforced) for name, enforced in found]


def _contexts(document: Any) -> Iterator[tuple[str, bool]]:
    """Yield each check's name in order, with whether it is enforced."""
    pending = [(document, True)]
    while pending:
        value, is_enforced = pending.pop()
        if isinstance(value, str):
            yield value, is_enforced
        elif isinstance(value, list):
            pending += ((item, is_enforced) for item in reversed(value))
        elif isinstance(value, dict) and value.get("enforcement") != "disabled":
            is_enforced = is_enforced and value.get("enforcement") != "evaluate"
            if str(value.get("integration_id", value.get("app_id"))) in _ACTIONS_APP_IDS:
                # `contexts` repeats `checks`, without saying whose they are.
                named = value.get("context") or value.get("checks") or value.get("contexts")
                pending.append(([named, *map(value.get, _NESTING_KEYS)], is_enforced))


def _locate(name: str, source: Source) -> Span:
    for spelling in (json.dumps(name, ensure_ascii=False), json.dumps(name)):
        at = source.text.find(spelling, max(0, source.text.find('"context')))
        if at >= 0:
            return source.span(at, at + len(spelling))
    return Span(source.path)
