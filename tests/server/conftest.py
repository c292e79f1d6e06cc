import pytest

from tests.server.client import Editor


@pytest.fixture(scope="package")
def shared_editor(tmp_path_factory):
    with Editor(cwd=tmp_path_factory.mktemp("elsewhere")) as editor:
        yield editor


@pytest.fixture
def editor(shared_editor, project):
    """An editor that has the project's folder open. The tests share a server, to save its start."""
    editor = shared_editor
    editor.change_folders(added=[project.root])
    yield editor
    for uri in list(editor.texts):
        editor.close(uri)
    editor.change_folders(removed=[project.root])
    editor.settle()
    left, messages = list(filter(editor.diagnostics.get, editor.diagnostics)), list(editor.logged)
    for each in (editor.diagnostics, editor.published, editor.shown, editor.logged):
        each.clear()
    assert left == []
    assert [message for message in messages if "internal error" in message] == []
