import shutil
import subprocess
import sys

import pytest

from labelcheck import limits
from tests.server.client import PATIENCE, Editor
from tests.server.samples import CUDA, MISROUTED, ON_CPU, SLIM, WORKER

WORKFLOW = """\
on: push
jobs:
  test:
    runs-on: [self-hosted, gpu]
    steps:
      - run: docker run --gpus "all" app ${{ matrix.x }}
"""
COMPOSE = 'services:\n  a: {image: "vllm/vllm-openai:v0.8.5", gpus: all}\n'


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (WORKER, CUDA + 'RUN pip install "torch==2.4" \\\n  numpy\n' + ON_CPU),
        (".github/workflows/ci.yml", WORKFLOW),
        ("compose.yaml", COMPOSE),
        ("workers.tsv", 'name\tqueue\n"crop"\tcpu\n'),
        ("labelcheck.toml", '[rules]\nunverified = "error"\n'),
    ],
)
def test_a_file_can_be_typed_key_by_key(project, editor, path, text):
    project.write({WORKER: SLIM + ON_CPU})
    seen = set()
    for length in range(len(text) + 1):
        editor.type(path, text[:length])
        seen.update(editor.codes(path))
    assert "unreadable-file" in seen
    assert "unreadable-file" not in editor.codes(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(SLIM + "\0", "not text"), (SLIM + "#" * limits.SOURCE_BYTES, "larger than the limit")],
    ids=["binary", "large"],
)
def test_unsaved_text_is_refused_as_a_file_would_be(editor, text, cause):
    editor.type(WORKER, text)
    [found] = editor.found(WORKER)
    assert cause in found["message"]


def test_half_of_a_surrogate_pair_does_no_harm(editor):
    editor.type(WORKER, f"# \ud83d\n{CUDA}{ON_CPU}")
    assert editor.codes(WORKER) == [MISROUTED]


def test_a_broken_configuration_is_told_once_while_it_is_typed(project, editor):
    project.write({WORKER: CUDA + ON_CPU})
    for text in ("\nlabel = ", '\nlabel = "', '\nrules.nothing = "off"'):
        editor.type("labelcheck.toml", text)
        [fault] = editor.found("labelcheck.toml")
        assert (fault["severity"], fault["range"]["start"]["line"]) == (1, 1)
    [message] = editor.shown
    assert message.startswith("labelcheck: labelcheck.toml:2: ")
    editor.open(WORKER)
    assert editor.hover(WORKER, 1) is None
    assert "there is no rule `nothing`" in editor.shown[1]
    editor.type("labelcheck.toml", "")
    assert (editor.codes("labelcheck.toml"), editor.codes(WORKER)) == ([], [MISROUTED])


def test_a_deleted_file_loses_its_diagnostics(project, editor):
    project.write({WORKER: CUDA + ON_CPU}).commit()
    editor.open("notes.txt", "")
    assert editor.codes(WORKER) == [MISROUTED]
    shutil.rmtree("workers")
    assert editor.codes(WORKER) == []
    assert f"{WORKER} was deleted" in editor.logged


def test_a_deleted_file_is_checked_while_it_is_open(project, editor):
    project.write({WORKER: CUDA + ON_CPU}).commit()
    editor.open(WORKER)
    editor.settle()
    shutil.rmtree("workers")
    assert editor.codes(WORKER) == [MISROUTED]
    assert editor.shown == [f"labelcheck: {WORKER} was deleted"]


def test_a_deleted_manifest_is_told(project, editor):
    project.write({WORKER: SLIM + ON_CPU, "workers.tsv": "name\tqueue\ncrop\tgpu\n"})
    editor.open(WORKER)
    assert editor.codes(WORKER) == ["manifest-mismatch"]
    (project.root / "workers.tsv").unlink()
    assert editor.codes(WORKER) == []
    assert editor.shown == ["labelcheck: workers.tsv was deleted"]


def test_a_deleted_root_is_told_and_may_come_back(project, editor):
    file = project.write({WORKER: CUDA + ON_CPU}).root / WORKER
    editor.open(file)
    editor.settle()
    shutil.rmtree(project.root)
    assert editor.codes(file) == []
    assert editor.shown[-1].endswith("is not a folder")
    project.write({WORKER: ""})
    assert editor.codes(file) == [MISROUTED]


def test_a_project_with_nothing_to_check_is_quiet(editor):
    editor.open("notes.txt", "")
    editor.settle()
    assert editor.shown == []
    assert "found no worker" in editor.logged[-1]


def test_a_project_that_expects_workers_and_has_none_is_told(project, editor):
    project.write({"labelcheck.toml": 'workers = ["tools/**"]\n'})
    editor.open("notes.txt", "")
    editor.settle()
    assert "neither a worker nor a workflow" in editor.shown[0]


def test_a_malformed_message_leaves_it_running(project):
    with Editor() as editor:
        editor.process.stdin.write(b"Content-Length: 3\r\n\r\n{{{")
        editor.tell("textDocument/didOpen", textDocument=7)
        editor.tell("$/cancelRequest", id=99)
        editor.type(WORKER, CUDA + ON_CPU)
        assert editor.codes(WORKER) == [MISROUTED]


def test_it_writes_no_file_and_ends_when_it_is_told_to(project, tmp_path):
    project.write({WORKER: CUDA + ON_CPU}).commit()

    def files():
        return {each: each.stat().st_mtime_ns for each in tmp_path.rglob("*")}

    before = files()
    with Editor(folders=[project.root]) as editor:
        editor.open(WORKER)
        assert editor.hover(WORKER, 1) and editor.actions(WORKER, 2)
        editor.ask("shutdown")
        editor.send({"method": "exit"})
        assert editor.process.wait(PATIENCE) == 0
    assert files() == before


def test_it_ends_with_its_editor(project):
    with Editor() as editor:
        editor.process.stdin.close()
        assert editor.process.wait(PATIENCE) == 1


def test_no_other_command_loads_pygls(project):
    project.write({WORKER: SLIM + ON_CPU})
    script = (
        "import sys; from labelcheck.cli.app import main\n"
        "assert [main([each]) for each in ('--help', 'check', 'fix')] == [0, 0, 0]\n"
        "assert not {'pygls', 'lsprotocol'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
