from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.conditions import decide
from labelcheck.analysis.shell.parser import parse
from labelcheck.unknowns import NOT_EMPTY, derived, spelt_out, tag, unknown


def test_a_tag_outlasts_a_long_pipeline_and_is_never_shown():
    text = unknown("source") + tag("mark")
    assert spelt_out(text) == "${source}"
    for stage in range(40):
        text = derived(f"stage{stage}", text)
    assert tag("mark") in text


def test_a_hole_may_be_known_to_hold_something():
    filled = unknown("A") + NOT_EMPTY
    assert decide(["-n", filled], lambda path: None) is True
    assert decide([filled, "=", ""], lambda path: None) is False
    assert decide(["-n", derived("grep", filled)], lambda path: None) is None


def test_what_bash_accepts_and_the_grammar_does_not():
    for text in ("docker run image \\\n", "exec {lock}>file"):
        assert [type(statement) for statement in parse(text).statements] == [sh.Simple]
