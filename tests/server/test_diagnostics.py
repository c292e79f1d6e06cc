import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from tests.server.client import Editor, uri_of
from tests.server.samples import CUDA, MISROUTED, ON_CPU, ON_GPU, SLIM, WORKER


def test_unsaved_text_gets_a_diagnostic_that_clears_again(project, editor):
    project.write({WORKER: SLIM + ON_CPU})
    editor.open(WORKER)
    assert editor.found(WORKER) == []
    editor.type(WORKER, CUDA + ON_CPU)
    [found] = editor.found(WORKER)
    assert (found["code"], found["severity"], found["source"]) == (MISROUTED, 1, "labelcheck")
    assert "\nHelp: " in found["message"]
    assert [
        (e["location"]["uri"], e["location"]["range"]["start"]["line"])
        for e in found["relatedInformation"]
    ] == [(uri_of(WORKER), 0)]
    link = urlparse(found["codeDescription"]["href"])
    assert f"\n## {link.fragment}\n" in Path(url2pathname(link.path)).read_text(encoding="utf-8")
    editor.close(WORKER)
    assert editor.found(WORKER) == []


def test_the_diagnostics_are_those_of_check(project, editor, checkout):
    shutil.copytree(checkout / "fixtures/imaging", project.root, dirs_exist_ok=True)
    editor.open("workers/deconvolve/Dockerfile")
    editor.settle()
    places = [
        f"{each['code']} {uri.removeprefix(f'{project.root.as_uri()}/')}:{line + 1}"
        for uri, found in editor.diagnostics.items()
        for each in found
        for line in [each["range"]["start"]["line"]]
    ]
    assert len(places) > 3
    assert sorted(places) == sorted(project.reported())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_columns_count_utf16_units(editor, newline):
    text = f'# \f\u2028\n{CUDA}LABEL note="🔬é" isGPUWorker="false"\n'
    editor.type(WORKER, text.replace("\n", newline))
    start, end = ({"line": 2, "character": column} for column in (17, 28))
    assert [each["range"] for each in editor.found(WORKER)] == [{"start": start, "end": end}]


def test_a_byte_order_mark_counts_only_if_the_editor_sends_it(project, editor):
    project.write({WORKER: ("\ufeff" + SLIM).encode(), "labelcheck.toml": ""})
    editor.open("labelcheck.toml")
    [hidden] = editor.found(WORKER)
    editor.open(WORKER)
    [sent] = editor.found(WORKER)
    assert sent["code"] == hidden["code"] == "missing-label"
    assert sent["range"]["start"]["character"] == hidden["range"]["start"]["character"] + 1


def test_an_editor_may_choose_utf8_columns(project):
    with Editor(capabilities={"general": {"positionEncodings": ["utf-8"]}}) as editor:
        editor.type(WORKER, CUDA + 'LABEL note="🔬" isGPUWorker="false"\n')
        assert editor.capabilities["positionEncoding"] == "utf-8"
        assert editor.found(WORKER)[0]["range"]["start"]["character"] == 18


def test_an_edit_of_a_range_lands_in_its_place(editor):
    editor.open(WORKER, f'# \f\u2028\n{CUDA}LABEL note="🔬" isGPUWorker="true"\n')
    start, end = ({"line": 2, "character": column} for column in (29, 33))
    editor.send(
        editor.edit_message(WORKER, {"range": {"start": start, "end": end}, "text": "false"})
    )
    assert editor.codes(WORKER) == [MISROUTED]


def test_a_burst_of_edits_is_checked_once_it_is_over(editor):
    editor.open(WORKER, SLIM + ON_CPU)
    burst = [editor.edit_message(WORKER, {"text": f"{CUDA}{ON_CPU}# {n}\n"}) for n in range(300)]
    editor.send(*burst)
    assert editor.codes(WORKER) == [MISROUTED]
    assert editor.published[-1]["version"] == burst[-1]["params"]["textDocument"]["version"]
    assert len(editor.published) < 100


def test_each_edit_is_answered_and_other_files_only_when_they_change(project, editor):
    project.write({WORKER: SLIM + ON_CPU, "workers/other/Dockerfile": CUDA + ON_CPU})
    editor.open(WORKER)
    editor.settle()
    editor.published.clear()
    editor.type(WORKER, f"{SLIM}{ON_CPU}# A remark\n")
    editor.settle()
    assert [each["uri"] for each in editor.published] == [uri_of(WORKER)]


def test_a_hint_has_the_severity_of_a_hint(project, editor):
    project.write({"compose.yaml": "services:\n  a:\n    image: vllm/vllm-openai:v0.8.5\n"})
    editor.open("compose.yaml")
    [hint] = editor.found("compose.yaml")
    assert (hint["code"], hint["severity"]) == ("gpu-not-requested", 4)
    assert "\nAssumes: " in hint["message"]


def test_a_blind_spot_is_information(project, editor):
    project.write({WORKER: SLIM + ON_CPU})
    editor.type("labelcheck.toml", 'workers = ["workers/**", "tools/**"]\n')
    [spot] = editor.found("labelcheck.toml")
    assert (spot["code"], spot["severity"]) == ("blind-spot", 3)
    assert "tools/**" in spot["message"]


def test_a_secret_in_unsaved_text_is_masked(editor):
    secret = "hf_a8Kq02LmZx91Tt"
    editor.type(WORKER, f'{SLIM}ARG HF_TOKEN={secret}\nLABEL isGPUWorker="$HF_TOKEN"\n')
    assert editor.codes(WORKER) == ["invalid-label"]
    said = [editor.found(WORKER), editor.hover(WORKER, 1), editor.logged]
    assert "***" in str(said)
    assert secret not in str(said)


def test_a_baseline_hides_the_findings_that_it_accepts(project):
    project.write({WORKER: CUDA + ON_CPU}).commit()
    project.run("check", "--baseline", "accepted.json", "--update-baseline")
    with Editor("--baseline", "accepted.json", "--stdio") as editor:
        editor.open(WORKER)
        editor.open("workers/new/Dockerfile", CUDA + ON_CPU)
        assert editor.codes(WORKER) == []
        assert editor.codes("workers/new/Dockerfile") == [MISROUTED]


BASE = "bases/Dockerfile"
BUILT_ON_BASE = {
    WORKER: "FROM acme/base\n" + ON_CPU,
    BASE: SLIM,
    "labelcheck.toml": f'[[builds]]\ndockerfile = "{BASE}"\nimage = "acme/base"\n',
}
INSTALLING = {
    WORKER: f"{SLIM}COPY requirements.txt .\nRUN pip install -r requirements.txt\n{ON_CPU}",
    "workers/crop/requirements.txt": "numpy\n",
}
LISTED = {WORKER: SLIM + ON_CPU, "workers.tsv": "name\tqueue\ncrop\tcpu\n"}
CONFIGURED = {WORKER: "FROM acme/base\n" + ON_CPU, "labelcheck.toml": ""}
DEPENDENCIES = [
    (BUILT_ON_BASE, BASE, CUDA, MISROUTED),
    (INSTALLING, "workers/crop/requirements.txt", "cupy-cuda12x\n", MISROUTED),
    (LISTED, "workers.tsv", "name\tqueue\ncrop\tgpu\n", "manifest-mismatch"),
    (CONFIGURED, "labelcheck.toml", 'bases."acme/base" = "gpu"\n', MISROUTED),
]


@pytest.mark.parametrize(("files", "path", "text", "rule"), DEPENDENCIES)
def test_an_edit_reaches_a_worker_that_is_not_open(project, editor, files, path, text, rule):
    project.write(files).commit()
    editor.open(path)
    assert editor.codes(WORKER) == []
    editor.type(path, text)
    assert editor.codes(WORKER) == [rule]
    editor.close(path)
    assert editor.codes(WORKER) == []


@pytest.mark.parametrize(("files", "path", "text", "rule"), DEPENDENCIES)
def test_a_change_on_disk_reaches_a_worker(project, editor, files, path, text, rule):
    project.write(files).commit()
    editor.open(WORKER)
    assert editor.codes(WORKER) == []
    project.write({path: text})
    assert editor.codes(WORKER) == [rule]
    project.write(files)
    assert editor.codes(WORKER) == []


def test_a_change_on_disk_is_seen_without_any_message(project, editor):
    project.write({WORKER: CUDA + ON_GPU}).commit()
    editor.open("notes.txt", "")
    editor.settle()
    project.write({"workers/new/Dockerfile": CUDA + ON_CPU})
    while not editor.diagnostics.get(uri_of("workers/new/Dockerfile")):
        editor.receive()
    assert editor.codes("workers/new/Dockerfile") == [MISROUTED]


def test_what_git_ignores_is_not_checked_even_if_it_is_open(project, editor):
    project.write({WORKER: CUDA + ON_CPU, ".gitignore": "/workers/crop/\n"}).commit()
    editor.open(WORKER)
    assert editor.codes(WORKER) == []
    assert editor.shown == [
        f"labelcheck: {project.root / WORKER} is not checked: it is ignored by git"
    ]
    project.write({".gitignore": ""})
    assert editor.codes(WORKER) == [MISROUTED]


def test_an_ignored_manifest_that_the_configuration_names_is_checked(project, editor):
    ignoring = {".gitignore": "workers.tsv\n", "labelcheck.toml": "manifest_optional = true\n"}
    project.write(LISTED | ignoring).commit()
    editor.type("workers.tsv", "name\tqueue\ncrop\tgpu\n")
    assert editor.codes(WORKER) == ["manifest-mismatch"]
