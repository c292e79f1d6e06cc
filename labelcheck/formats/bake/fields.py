"""A target's fields, as a block, a Compose service or `--set` gives them."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from labelcheck.formats.bake.values import is_hole, text_or_unknown
from labelcheck.formats.build import local_path
from labelcheck.formats.compose.loading import Service
from labelcheck.formats.compose.values import Setting
from labelcheck.source import Span
from labelcheck.unknowns import as_pattern, derived, is_known, unknown

TABLES = ("args", "labels", "contexts")  # These merge by key; other fields are replaced.
LISTS = ("tags", "platforms", "output", "inherits")
TEXTS = ("context", "dockerfile", "dockerfile-inline", "target")


class Target(NamedTuple):
    """A table that is not known has a hole for a key. A null value is left to the environment."""

    values: Mapping[str, Any]
    spans: Mapping[str, Span]  # of each field, and of the block under ""

    def merged(self, over: "Target") -> "Target":
        values = {**self.values, **over.values}
        for field in TABLES:
            earlier, later = self.values.get(field, {}), over.values.get(field, {})
            if hole := next(filter(is_hole, later), None):  # It may replace any earlier entry.
                earlier = dict.fromkeys(earlier, hole)
            values[field] = earlier | later
        return Target(values, {**self.spans, **over.spans})


def of_values(given: Mapping[str, Any], spans: Mapping[str, Span]) -> Target:
    """Return the target with these evaluated attributes. A null sets nothing."""
    values: dict[str, Any] = {}
    for field, value in given.items():
        if value is None:
            continue
        if field in LISTS:
            values[field] = texts(value)
        elif field not in TABLES:
            values[field] = text_or_unknown(value)
        elif isinstance(value, dict):
            values[field] = {k: text_or_unknown(v) for k, v in value.items() if v is not None}
        else:
            values[field] = dict.fromkeys([derived(field, text_or_unknown(value))], unknown(field))
    return Target(values, {field: spans[field] for field in ("", *values) if field in spans})


def texts(value: Any) -> list[str]:
    """Return a list's items as text. An output may be written as a table of its settings."""
    return [
        ",".join(f"{key}={text_or_unknown(each)}" for key, each in item.items())
        if isinstance(item, dict)
        else text_or_unknown(item)
        for item in (value if isinstance(value, list) else [value])
        if item not in (None, "")
    ]


def of_service(service: Service, folder: str) -> Target:
    """Return the target that bake makes of a Compose service with a `build`, run in `folder`."""
    settings = service.settings
    build = settings.fields["build"]

    def path(written: Setting) -> str:
        if written.text.startswith("service:"):
            return "target:" + target_name(written.text.removeprefix("service:"))
        is_path = not written.text.startswith("target:")
        found = local_path(written.folder, written.text) if is_path else None
        return written.text if found is None else posixpath.relpath(f"/{found}", f"/{folder}")

    def listed(*route: str) -> list[str]:
        node = build.get(*route)
        return texts([each.text for each in node.items or (node,)]) if node else []

    def argument(name: str, value: Setting) -> str | None:
        if value.node.is_null or (value.node is value.own_key and "=" not in value.node.text):
            own = settings.get("environment", name)  # Unlike Compose, bake looks here first.
            if own and own.kind != "null":
                return own.text
            if settings.get("env_file"):
                return unknown(name)
        return None if value.kind == "null" else value.text

    contexts = {**build.fields_at("x-bake", "contexts"), **build.fields_at("additional_contexts")}
    values = {
        "context": path(build.fields["context"]) if build.text_at("context") else "",
        "dockerfile": build.text_at("dockerfile"),
        "dockerfile-inline": build.text_at("dockerfile_inline"),
        "target": build.text_at("target"),
        "args": {name: argument(name, each) for name, each in build.fields_at("args").items()},
        "labels": {name: each.text for name, each in build.fields_at("labels").items()},
        "contexts": {name: path(each) for name, each in contexts.items()},
        "tags": listed("tags") + listed("x-bake", "tags") or texts(settings.text_at("image")),
        "platforms": listed("platforms") + listed("x-bake", "platforms"),
        "output": listed("x-bake", "output"),
    }
    spans = {
        "": build.own_key.span,
        "tags": (build.get("tags") or settings.get("image") or build).span,
    }
    return Target({field: value for field, value in values.items() if value}, spans)


def target_name(name: str) -> str:
    """Return the name of the target that a service's name, or a word of a command, stands for."""
    return name.replace(".", "_")


def of_overrides(
    name: str, target: Target, overrides: Sequence[str], environment: Mapping[str, str]
) -> Iterator[Target]:
    """Yield what each `--set PATTERN.FIELD[.KEY][+]=VALUE` does to a target."""
    listed: dict[str, list[str]] = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        pattern, field, entry = [*key.removesuffix("+").split(".", 2), "", ""][:3]
        field = "platforms" if field == "platform" else field
        if not fnmatchcase(name, as_pattern(pattern)):
            continue
        if is_hole(field or pattern):  # It may set anything, but seldom chooses another file.
            field, entry = "args", field or pattern
        if not equals and is_known(entry):
            if entry not in environment:
                continue
            value = environment[entry]
        if is_hole(pattern):
            value = derived("set", pattern)
        if field in TABLES:
            yield Target({field: {entry: value}}, {})
        elif field in LISTS:
            listed.setdefault(field, []).append(value)
            kept = target.values.get(field, []) if key.endswith("+") else []
            yield Target({field: texts([*kept, *listed[field]])}, {})
        elif field in TEXTS:
            yield Target({field: value}, {})
