"""Parses JSON, and reports the line of a fault."""

import json
from typing import Any

from labelcheck.errors import InputError
from labelcheck.source import Source


def parse_json(source: Source) -> Any:
    try:
        return json.loads(source.text)
    except (ValueError, RecursionError) as error:
        raise json_fault(source, error) from None


def json_fault(source: Source, error: Exception) -> InputError:
    place = source.span(getattr(error, "pos", 0))
    return InputError(place, f"not valid JSON: {getattr(error, 'msg', error)}")
