"""Validation against the JSON Schemas in `schemas/`, in plain words."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from labelcheck.errors import clipped, did_you_mean

if TYPE_CHECKING:
    from jsonschema import ValidationError

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a table of keys and values",
    "null": "empty",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than"}
_REMEMBERED = 1_000  # valid values, for each part of a schema
_KEYWORDS_OF_TABLE = {"description", "type", "required", "additionalProperties", "properties"}


class SchemaFault(NamedTuple):
    route: tuple[str | int, ...]  # the keys and indices that lead to the fault
    message: str


@cache
def load_schema(name: str) -> Any:
    """Load `schemas/NAME.schema.json`."""
    package = Path(__file__).parent.parent
    # A wheel holds the schemas inside the package; a checkout holds them beside it.
    folder = package / "schemas" if (package / "schemas").is_dir() else package.parent / "schemas"
    return json.loads((folder / f"{name}.schema.json").read_text(encoding="utf-8"))


def violations(name: str, document: Any) -> Iterator[SchemaFault]:
    """Yield each way in which a document breaks the schema `name`."""
    return map(_describe, _validator(name).iter_errors(document))


@cache
def _validator(name: str) -> Any:
    """Return jsonschema's validator for a schema, with a quicker way down into tables and lists.

    The library's own way makes a new validator and resolves a reference for every value, which
    takes most of the time of a long document. Here each part of the schema gets one validator,
    and remembers the scalars, and the keys of tables, that it has passed.
    """
    from jsonschema import Draft202012Validator, validators  # slow to import, and seldom needed

    root = load_schema(name)
    parts: dict[int, tuple[Any, set[object]]] = {}  # by the identity of a part of the schema

    def errors_in(values: Iterable[tuple[str | int, Any, Any]]) -> Iterator["ValidationError"]:
        for step, value, part in values:
            if id(part) not in parts:
                is_alias = "$ref" in part and len(part.keys() & whole.VALIDATORS.keys()) == 1
                meant = root["$defs"][part["$ref"].removeprefix("#/$defs/")] if is_alias else part
                parts[id(part)] = whole.evolve(schema=meant), set()
            validator, passed = parts[id(part)]
            # Only these types are remembered, since True equals 1 and 1.0.
            summary = value if type(value) in (str, int) else None
            if type(value) is dict and _judges_keys_alone(validator.schema):
                summary = tuple(value)
            if summary not in passed:
                errors = validator.iter_errors(value)
            elif type(summary) is tuple:
                errors = properties(None, validator.schema["properties"], value, None)
            else:
                continue
            for error in errors:
                error.path.appendleft(step)
                summary = None
                yield error
            if summary is not None and len(passed) < _REMEMBERED:
                passed.add(summary)

    def properties(_: Any, wanted: Any, table: Any, schema: Any) -> Iterable["ValidationError"]:
        if not isinstance(table, dict):
            return ()
        return errors_in([(key, table[key], wanted[key]) for key in wanted if key in table])

    def items(_: Any, wanted: Any, values: Any, schema: Any) -> Iterable["ValidationError"]:
        return errors_in(zip(count(), values, repeat(wanted))) if isinstance(values, list) else ()

    keywords = {"properties": properties, "items": items}
    extend: Any = validators.extend
    whole = extend(Draft202012Validator, keywords)(root)
    return whole


def _judges_keys_alone(schema: Any) -> bool:
    """Return whether only the `properties` of a table's schema look at the table's values."""
    is_closed = schema.get("additionalProperties") is False and "properties" in schema
    return is_closed and schema.keys() <= _KEYWORDS_OF_TABLE


def _describe(error: "ValidationError") -> SchemaFault:
    route = tuple(error.absolute_path)
    subject = next((f"`{step}`" for step in reversed(route) if isinstance(step, str)), "the file")
    if route and isinstance(route[-1], int):
        subject = f"each item of {subject}"
    wanted: Any = error.validator_value
    instance: Any = error.instance
    schema: Any = error.schema
    match error.validator:
        case "additionalProperties":
            known = schema.get("properties", {})
            key = next(key for key in instance if key not in known)
            hint = did_you_mean(key, known) or f"; the keys are {', '.join(known)}"
            return SchemaFault((*route, key), f"unknown key `{key}`{hint}")
        case "required":
            key = next(key for key in wanted if key not in instance)
            return SchemaFault(route, f"the key `{key}` is missing")
        case "type":
            kinds = [wanted] if isinstance(wanted, str) else wanted
            expected = " or ".join(_TYPE_NAMES[kind] for kind in kinds)
        case "enum":
            expected = " or ".join(str(value) for value in wanted)
        case "const":
            expected = str(wanted)
        case "minimum" | "maximum" | "exclusiveMinimum" as bound:
            expected = f"{_BOUNDS[bound]} {wanted}"
        case "minLength" | "minItems":
            return SchemaFault(route, f"{subject} must not be empty")
        case "maxItems" | "maxLength" | "maxProperties":
            unit = "characters" if isinstance(instance, str) else "items"
            cause = f"has {len(instance):,} {unit}, past the limit of {wanted:,}"
            return SchemaFault(route, f"{subject} {cause}")
        case "pattern" | "anyOf" | "oneOf" if "title" in schema:
            expected = schema["title"]
        case _:
            return SchemaFault(route, f"{subject}: {clipped(error.message, 200)}")
    found = json.dumps(instance, default=str, ensure_ascii=False)
    return SchemaFault(route, f"{subject} must be {expected}, not {clipped(found)}")
