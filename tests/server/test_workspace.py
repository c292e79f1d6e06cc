from tests.server.client import Editor, uri_of
from tests.server.samples import CUDA, MISROUTED, ON_CPU, ON_GPU, SLIM, WORKER

OTHER = "workers/other/Dockerfile"


def test_a_folder_is_checked_before_any_file_is_open(project):
    project.write({WORKER: CUDA + ON_CPU}).commit()
    with Editor(folders=[project.root]) as editor:
        assert editor.codes(WORKER) == [MISROUTED]


def test_without_a_folder_the_root_is_found_from_the_file(project, shared_editor):
    project.write({"workers.tsv": "name\tqueue\ncrop\tgpu\n", WORKER: SLIM + ON_CPU}).commit()
    shared_editor.open(WORKER)
    assert shared_editor.codes(WORKER) == ["manifest-mismatch"]
    shared_editor.close(WORKER)
    assert shared_editor.codes(WORKER) == []


def test_each_folder_has_its_own_configuration(project, editor):
    off = f'rules.{MISROUTED} = "off"\n'
    project.write({f"{name}/{WORKER}": CUDA + ON_CPU for name in "ab"})
    project.write({"a/labelcheck.toml": "", "b/labelcheck.toml": off})
    editor.change_folders(added=["a", "b"])
    assert [editor.codes(f"{name}/{WORKER}") for name in "ab"] == [[MISROUTED], []]
    editor.change_folders(removed=["a", "b"])
    assert editor.codes(f"a/{WORKER}") == []


def test_the_innermost_project_speaks_for_a_file(project, editor):
    project.write({f"inner/{WORKER}": CUDA + ON_CPU, "inner/labelcheck.toml": ""}).commit()
    editor.open("notes.txt", "")
    editor.open(f"inner/{WORKER}")
    assert editor.codes(f"inner/{WORKER}") == [MISROUTED]
    editor.type("inner/labelcheck.toml", f'rules.{MISROUTED} = "off"\n')
    assert editor.codes(f"inner/{WORKER}") == []


def test_uris_keep_the_spelling_of_the_editor(project, editor, tmp_path):
    odd = "workers/a b#é%41/Dockerfile"
    project.write({odd: CUDA + ON_CPU, OTHER: CUDA + ON_CPU}).commit()
    link = tmp_path / "my link"
    link.symlink_to(project.root)
    editor.change_folders(added=[link], removed=[project.root])
    uri = uri_of(link / odd).replace("%C3%A9", "%c3%a9")
    editor.open(uri, CUDA + ON_CPU)
    editor.settle()
    assert set(filter(editor.diagnostics.get, editor.diagnostics)) == {uri, uri_of(link / OTHER)}
    editor.type(uri, CUDA + ON_GPU)
    assert editor.codes(uri) == []
    editor.change_folders(removed=[link])


def test_an_edit_reaches_the_links_to_its_file(project, editor):
    project.write({WORKER: SLIM + ON_CPU})
    (project.root / OTHER).parent.mkdir()
    (project.root / OTHER).symlink_to("../crop/Dockerfile")
    for opened in (WORKER, OTHER):
        editor.open(opened, CUDA + ON_CPU)
        assert editor.codes(opened) == [MISROUTED]
        assert editor.hover(opened, 1)
        editor.close(opened)


def test_a_document_that_is_no_file_is_left_alone(editor):
    editor.open("untitled:Untitled-1", CUDA + ON_CPU)
    assert editor.found("untitled:Untitled-1") == []
    assert editor.actions("untitled:Untitled-1", 2) == {}
    assert editor.shown == []


def test_a_dockerfile_makes_its_folder_a_root_unless_that_is_the_home_folder(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    (project.root / "crop").mkdir()
    with Editor() as editor:
        editor.open("Dockerfile", CUDA + ON_CPU)
        editor.open("crop/Dockerfile", CUDA + ON_CPU)
        assert [editor.codes("Dockerfile"), editor.codes("crop/Dockerfile")] == [[], [MISROUTED]]
        assert editor.hover("Dockerfile", 1) is None
    [message] = editor.shown
    assert message.endswith("Dockerfile is not checked: it is in no project")
