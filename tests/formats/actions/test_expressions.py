import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelcheck.files.yamlfile import parse_yaml
from labelcheck.formats.actions.expressions.evaluation import evaluate
from labelcheck.formats.actions.expressions.values import is_settled
from labelcheck.formats.actions.matrix import expand
from labelcheck.source import Source

CONTEXTS = {"matrix": {"n": 2, "Os": "Linux", "all": [{"a": 1}, {"a": 2}]}}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("matrix.absent || 'it''s'", ["it's"]),
        ("matrix.n > 1 && matrix['os'] == 'LINUX'", [True]),
        ("'2' == matrix.n && null == 0", [True]),
        ("!matrix.n || 0x10", [16]),
        ("format('{{{0}}}-{1}', matrix.n, true)", ["{2}-true"]),
        ("fromJSON('{\"a\": [4, 5]}').a[1]", [5]),
        ("join(matrix.all.*.a, '+')", ["1+2"]),
        ("contains(fromJSON('[1, 2]'), matrix.n) && startsWith(matrix.os, 'li')", [True]),
        ("vars.X == 1 && 'a' || 'b'", ["a", "b"]),
        ("false && vars.X", [False]),
    ],
)
def test_what_the_file_settles(text, values):
    assert evaluate(text, CONTEXTS) == values


@pytest.mark.parametrize("text", ["vars.X", "hashFiles('a')", "fromJSON('{')", "1 +", "(" * 5000])
def test_what_it_does_not(text):
    assert not any(map(is_settled, evaluate(text, CONTEXTS)))


@given(
    st.lists(st.sampled_from([*"()[].,*!<'1", "matrix", "all", "&&", "||", "format(", "toJSON("]))
)
def test_any_text_has_some_value(tokens):
    assert evaluate("".join(tokens), CONTEXTS)


@pytest.mark.parametrize(
    ("matrix", "legs"),
    [
        ("{a: [1, 2], b: [3, 4], exclude: [{a: 1}]}", [{"a": 2, "b": 3}, {"a": 2, "b": 4}]),
        ("{a: [1, 2], include: [{c: 1}, {a: 2, c: 2}]}", [{"a": 1, "c": 1}, {"a": 2, "c": 2}]),
        ("{a: [1], include: [{a: 2}, {a: 2, c: 1}]}", [{"a": 1}, {"a": 2}, {"a": 2, "c": 1}]),
        ("{include: [{a: 1}, {b: 2}]}", [{"a": 1}, {"b": 2}]),
        ("{a: [{x: 1, y: 1}, {x: 2}], exclude: [{a: {x: 1}}]}", [{"a": {"x": 2}}]),
        ("{a: \"${{ fromJSON('[7]') }}\"}", [{"a": 7}]),
    ],
)
def test_matrices_expand_as_githubs_do(matrix, legs):
    assert [each.context for each in expand(parse_yaml(Source("m.yml", matrix)), {})] == legs
