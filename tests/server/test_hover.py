from tests.server.client import Editor
from tests.server.samples import CUDA, ON_CPU, ON_GPU, SLIM, WORKER


def test_the_hover_is_a_part_of_what_explain_says(project, editor):
    project.write({WORKER: f"{CUDA}RUN pip install torch==2.4.0\n{ON_GPU}LABEL a=b\n"})
    editor.open(WORKER)
    hovers = [editor.hover(WORKER, line) for line in range(1, 7)]
    assert [bool(each) for each in hovers] == [True, False, True, False, False, False]
    _, *lines, _ = hovers[0]["value"].split("\n")
    explained = project.run("explain", WORKER).out.splitlines()
    assert set(lines) < set(explained)
    assert "  verdict   | gpu" in lines
    assert "compute and preview go to gpu" in lines[-1]


def test_the_hover_follows_unsaved_text(project, editor):
    project.write({WORKER: CUDA + ON_GPU})
    editor.type(WORKER, SLIM + ON_CPU)
    assert "verdict   | cpu" in editor.hover(WORKER, 2)["value"]
    editor.type(WORKER, SLIM + 'LABEL isGPUWorker="')
    assert "Not judged" in editor.hover(WORKER, 2)["value"]
    editor.type("notes.txt", SLIM)
    assert editor.hover("notes.txt", 1) is None


def test_no_text_of_a_user_can_leave_the_code_block(editor):
    path = "````![x](y)/Dockerfile"
    editor.type(path, CUDA + ON_GPU)
    first, *lines, last = editor.hover(path, 1)["value"].split("\n")
    assert (first, lines[0], last) == ("`````text", path, "`````")


def test_an_editor_without_markdown_gets_plain_text(project):
    with Editor(
        capabilities={"textDocument": {"hover": {"contentFormat": ["plaintext"]}}}
    ) as editor:
        editor.type(WORKER, SLIM + ON_CPU)
        hover = editor.hover(WORKER, 1)
    assert (hover["kind"], hover["value"].partition("\n")[0]) == ("plaintext", WORKER)
