import re

import pytest

from labelcheck.rules.catalogue import all_rules
from tests.server.client import Editor, applied, uri_of
from tests.server.samples import CUDA, MISROUTED, ON_CPU, ON_GPU, SLIM, WORKER

SET_TRUE = 'Set isGPUWorker="true"'
IGNORE = f"Ignore {MISROUTED} here"
CI = ".github/workflows/ci.yml"


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_fix_changes_only_the_label(editor, start, newline, end):
    text = f'{start}{CUDA}LABEL note="🔬" isGPUWorker="false"{end}'.replace("\n", newline)
    editor.type(WORKER, text)
    actions = editor.actions(WORKER, 2)
    assert list(actions) == [SET_TRUE, IGNORE]
    assert actions[SET_TRUE]["isPreferred"]
    assert actions[SET_TRUE]["diagnostics"] == editor.found(WORKER)
    assert editor.actions(WORKER, 1) == {}
    editor.apply(actions[SET_TRUE])
    assert editor.texts[uri_of(WORKER)] == text.replace("false", "true")


def test_an_unsafe_fix_says_so_and_moves_the_row(project, editor):
    project.write({WORKER: CUDA + ON_CPU, "workers.tsv": "name\tqueue\ncrop\tcpu\n"})
    editor.open(WORKER)
    title, action = next(iter(editor.actions(WORKER, 2).items()))
    assert title.startswith(f"{SET_TRUE} and move its row to gpu (unsafe: ")
    assert not action["isPreferred"]
    changes = action["edit"]["changes"]
    assert [applied(project.read(p), changes[uri_of(p)]) for p in (WORKER, "workers.tsv")] == [
        CUDA + ON_GPU,
        "name\tqueue\ncrop\tgpu\n",
    ]


def test_a_withheld_fix_is_shown_with_its_reason_and_edits_have_versions(project):
    capabilities = {
        "workspace": {"workspaceEdit": {"documentChanges": True}},
        "textDocument": {"codeAction": {"disabledSupport": True}},
    }
    with Editor(capabilities=capabilities) as editor:
        editor.type(WORKER, f'{CUDA}ARG GPU=false\nLABEL isGPUWorker="$GPU"\n')
        actions = editor.actions(WORKER, 3)
    assert actions[SET_TRUE]["disabled"] == {"reason": "the label is computed from a variable"}
    assert "edit" not in actions[SET_TRUE]
    [change] = actions[IGNORE]["edit"]["documentChanges"]
    assert change["textDocument"] == {"uri": uri_of(WORKER), "version": 0}


def test_all_safe_fixes_are_offered_only_when_asked_for(editor):
    editor.type(WORKER, SLIM)
    assert {each["kind"] for each in editor.actions(WORKER, 1).values()} == {"quickfix"}
    assert editor.actions(WORKER, 1, only=["refactor"]) == {}
    [action] = editor.actions(WORKER, 1, only=["source.fixAll"]).values()
    editor.apply(action)
    assert editor.texts[uri_of(WORKER)] == SLIM + ON_CPU


def test_an_ignore_goes_above_the_whole_instruction(editor):
    label = 'LABEL a="b" \\\r\n  isGPUWorker="false"\r\n'
    editor.type(WORKER, CUDA.replace("\n", "\r\n") + label)
    editor.apply(editor.actions(WORKER, 3)[IGNORE])
    assert editor.texts[uri_of(WORKER)].endswith(
        f"\r\n# labelcheck: ignore[{MISROUTED}]\r\n{label}"
    )
    assert editor.found(WORKER) == []


def test_an_ignore_stays_out_of_a_script(editor):
    head = "on: push\njobs:\n  test:\n    runs-on: [self-hosted, gpu]\n    steps:\n"
    step = "      - run: |\n          docker run \\\n            --gpus all app\n"
    editor.type("labelcheck.toml", "[runners.gpu]\ngpus = 8\nslots = 4\n")
    editor.type(CI, head + step)
    [line] = (
        e["range"]["start"]["line"] for e in editor.found(CI) if e["code"] == "all-gpus-exposed"
    )
    editor.apply(editor.actions(CI, line + 1)["Ignore all-gpus-exposed here"])
    assert editor.texts[uri_of(CI)] == f"{head}      # labelcheck: ignore[all-gpus-exposed]\n{step}"
    assert "all-gpus-exposed" not in editor.codes(CI)


def test_text_that_does_not_parse_has_no_action(editor):
    editor.type(WORKER, SLIM + 'LABEL isGPUWorker="fal')
    assert editor.codes(WORKER) == ["unreadable-file"]
    assert editor.actions(WORKER, 2) == {}


def bad_example(rule):
    bad = rule.documentation.partition("\nBad:")[2].partition("\nGood:")[0]
    return dict(re.findall(r'^```\w+ title="([^"]+)"\n(.*?)^```$', bad, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("name", sorted(all_rules()))
def test_each_action_cures_the_example_of_its_rule(project, editor, name):
    files = bad_example(all_rules()[name])
    project.write({path: text.encode() for path, text in files.items()})
    for path in files:
        editor.open(path)
    editor.settle()
    reported = [
        (path, each) for path in files for each in editor.found(path) if each["code"] == name
    ]
    assert len(reported) == sum(each.startswith(f"{name} ") for each in project.reported())
    for path, found in reported:
        for action in editor.actions(path, found["range"]["start"]["line"] + 1).values():
            if action["diagnostics"] == [found]:
                before = editor.codes(path).count(name)
                editor.apply(action)
                assert editor.codes(path).count(name) < before, action["title"]
                for each in files.items():
                    editor.type(*each)


@pytest.mark.parametrize(
    "name",
    [
        "missing-label",
        "invalid-label",
        "nonstandard-label",
        "cpu-image-on-gpu-queue",
        "gpu-not-granted",
        "superseded-runs",
    ],
)
def test_a_fix_is_what_the_command_would_write(project, editor, name):
    files = bad_example(all_rules()[name])
    project.write({path: text.encode() for path, text in files.items()})
    for path in files:
        editor.open(path)
    [(path, found)] = ((p, e) for p in files for e in editor.found(p) if e["code"] == name)
    editor.apply(next(iter(editor.actions(path, found["range"]["start"]["line"] + 1).values())))
    project.run("fix", "--unsafe", "--workflows")
    written = {path: project.read(path) for path in files}
    assert {path: editor.texts[uri_of(path)] for path in files} == written != files
