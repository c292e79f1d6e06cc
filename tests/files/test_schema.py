import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from labelcheck.files.schema import _describe, load_schema, violations

SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, -1, 0.5, 10**12, "", "a", "queue"])


def like(schema, root, depth=0):
    """Documents with the schema's keys, and with right and wrong values at every depth."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if depth > 5:
        return SCALARS
    if "properties" in schema:
        fields = {key: like(part, root, depth + 1) for key, part in schema["properties"].items()}
        shaped = st.fixed_dictionaries({}, optional={**fields, "stray": SCALARS})
    elif "items" in schema:
        shaped = st.lists(like(schema["items"], root, depth + 1), max_size=3)
    else:
        shaped = st.lists(SCALARS, max_size=1)
    return shaped | SCALARS if depth else shaped


@pytest.mark.parametrize(
    "name", ["queue-scenario", "dispatch-scenario", "config", "baseline", "manifest-row"]
)
def test_the_faults_and_their_order_are_those_of_the_plain_validator(name):
    schema = load_schema(name)

    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(like(schema, schema))
    def agrees(document):
        expected = map(_describe, Draft202012Validator(schema).iter_errors(document))
        assert list(violations(name, document)) == list(expected)

    agrees()


def test_a_value_that_passed_excuses_no_equal_value_of_another_type():
    hosts = [{"name": "a", "gpus": 1}, {"name": "b", "gpus": True}]
    [fault] = violations("queue-scenario", {"version": 1, "hosts": hosts})
    assert fault == (("hosts", 1, "gpus"), "`gpus` must be a whole number, not true")
