"""An edit analyses only what it reaches, and the result is that of a new server."""

import random

import pytest
from pygls.workspace import TextDocument

from labelcheck.engine.units import Units
from labelcheck.server.buffers import Buffer
from labelcheck.server.checking import LiveProject, Settings
from labelcheck.workloads.helm import program
from tests.server.samples import CUDA, MISROUTED, ON_CPU, ON_GPU, SLIM, WORKER
from tests.workloads.charts import FAULTY, FROM_VALUES, POD, SOUND, TEMPLATE, chart

VALUES = "chart/values.yaml"


def shown(live, texts):
    """Check a project with these unsaved texts, and return what the editor is to show."""
    buffers = []
    for path, text in texts.items():
        file = live.root / path
        buffers.append(Buffer(TextDocument(file.as_uri(), text), file, file, file, live.root))
    live.look_at_disk()
    live.update(buffers)
    assert live.check.failure is None
    return live.check.shown + live.check.blind_spots


def units_for_an_edit(project, workers):
    project.write({f"workers/w{number}/Dockerfile": SLIM + ON_CPU for number in range(workers)})
    live = LiveProject(project.root, Settings())
    assert shown(live, {WORKER: SLIM + ON_CPU}) == []
    before = Units.analysed
    assert [each.rule for each in shown(live, {WORKER: CUDA + ON_CPU})] == [MISROUTED]
    return Units.analysed - before


def test_the_work_of_an_edit_does_not_grow_with_the_project(project):
    assert 0 < units_for_an_edit(project, 2) == units_for_an_edit(project, 20)


@pytest.mark.parametrize("seed", range(3))
def test_any_edits_and_saves_give_what_a_new_server_would(project, seed):
    base = "services:\n  base: {image: acme/base, build: {context: bases, target: %s}}\n"
    installing = "COPY requirements.txt .\nRUN pip install -r requirements.txt\n"
    versions = {
        WORKER: [f"FROM acme/base\n{installing}{label}" for label in (ON_CPU, ON_GPU, 'LABEL a="')],
        "workers/crop/requirements.txt": ["numpy\n", "cupy-cuda12x\n", "onnxruntime\n"],
        "bases/Dockerfile": [f"{e.strip()} AS a\n{SLIM.strip()} AS b\n" for e in (CUDA, SLIM)],
        "compose.yaml": [base % "a", base % "b", "services: ["],
        "workers.tsv": [f"name\tdockerfile\tqueue\ncrop\t{WORKER}\t{e}\n" for e in ("cpu", "gpu")],
        "labelcheck.toml": ["", '[bases]\n"python" = "gpu"\n'],
    }
    project.write({path: texts[0] for path, texts in versions.items()})
    live, chooser, unsaved, seen = (
        LiveProject(project.root, Settings()),
        random.Random(seed),
        {},
        [],
    )
    for _ in range(25):
        path = chooser.choice(list(versions))
        unsaved[path] = chooser.choice(versions[path])
        if chooser.random() < 0.3:
            project.write({path: unsaved.pop(path)})
        seen.append(shown(live, unsaved))
        assert seen[-1] == shown(LiveProject(project.root, Settings()), unsaved)
    assert len(set(map(repr, seen))) > 3


def test_a_chart_is_rendered_from_unsaved_text_and_only_when_it_changes(project, tool, monkeypatch):
    tool("helm")
    live = LiveProject(project.write(chart()).root, Settings())
    assert shown(live, {VALUES: SOUND}) == []
    [found] = shown(live, {VALUES: FAULTY})
    assert VALUES in {found.span.path, *(note.span.path for note in found.related)}
    [broken] = shown(live, {TEMPLATE: POD + "{{ if"})
    assert "the chart is not rendered" in broken.message
    assert shown(live, {TEMPLATE: FROM_VALUES}) == []
    monkeypatch.setattr(program, "_run", lambda *_: pytest.fail("helm was started"))
    assert shown(live, {"Dockerfile": f"{SLIM}RUN true\n"}) == []
