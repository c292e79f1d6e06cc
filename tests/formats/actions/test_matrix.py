"""The legs of a matrix, by the rules of MatrixBuilder.cs in actions/runner."""

import pytest

from labelcheck.files.yamlfile import parse_yaml
from labelcheck.formats.actions.expressions.values import PartlyKnown, flattened
from labelcheck.formats.actions.matrix import expand
from labelcheck.source import Source
from labelcheck.unknowns import is_known


def legs(text):
    return expand(parse_yaml(Source("a.yml", text)), {"vars": PartlyKnown("vars")})


def names(text):
    return [", ".join(flattened(leg.named)) for leg in legs(text)]


@pytest.mark.parametrize(
    ("value", "excluded", "is_excluded"),
    [
        ("'3.10'", "3.10", True),
        ("'3.10'", "3.1", True),
        ("3.10", "'3.10'", True),
        ("'3.10'", "'3.1'", False),
        ("Linux", "linux", True),
        ("true", "'true'", False),
        ("true", "1", True),
        ("false", "''", True),
        ("0", "null", True),
        ("linux", "null", False),
        ("{os: a, gpu: 1}", "{OS: A}", True),
        ("{os: a}", "{os: a, gpu: false}", True),
        ("{os: a}", "{os: a, gpu: true}", False),
        ("{os: a}", "a", False),
        ("[self-hosted, gpu]", "[self-hosted]", True),
        ("[self-hosted, gpu]", "[gpu]", False),
        ("[self-hosted]", "[self-hosted, gpu]", False),
        ("a", "'${{ vars.SKIPPED }}'", False),
    ],
)
def test_exclude_compares_loosely(value, excluded, is_excluded):
    found = legs(f"{{v: [{value}, [other]], exclude: [{{V: {excluded}}}]}}")
    assert len(found) == (1 if is_excluded else 2)


@pytest.mark.parametrize(
    ("text", "contexts"),
    [
        ("{os: [Linux], include: [{OS: linux, gpu: 1}]}", [{"os": "Linux", "gpu": 1}]),
        ("{v: ['3.10'], include: [{v: 3.10, gpu: 1}]}", [{"v": "3.10", "gpu": 1}]),
        ("{v: [{a: 1, b: 2}], include: [{v: {a: 1}, c: 3}]}", [{"v": {"a": 1, "b": 2}, "c": 3}]),
        ("{v: [1], include: [{gpu: 1}, {GPU: 2}]}", [{"v": 1, "gpu": 2}]),
        ("{v: [1], include: [{v: 2}, {v: 2, a: 3}]}", [{"v": 1}, {"v": 2}, {"v": 2, "a": 3}]),
        ("{v: [1], exclude: [{v: 1}], include: [{v: 1, a: 2}]}", [{"v": 1, "a": 2}]),
    ],
)
def test_include(text, contexts):
    assert [leg.context for leg in legs(text)] == contexts


def test_what_an_entry_may_add_to_a_leg_is_unknown():
    first, added = legs("{os: ['${{ vars.OS }}'], include: [{os: linux, runner: gpu}]}")
    assert not is_known(first.context["runner"])
    assert added.context == {"os": "linux", "runner": "gpu"}


def test_a_new_leg_is_named_by_the_keys_of_the_matrix_first():
    assert names("{a: [1], b: [2], include: [{c: x, b: y, a: z}]}") == ["1, 2", "y, z, x"]


def test_how_numbers_print():
    assert names("{v: [3.10, 12.0, 1e3, 0.00001, 007]}") == ["3.1", "12", "1000", "1E-05", "7"]
