"""Which values a chart is rendered with, and where its findings point."""

import io
import tarfile

import pytest

from tests.workloads.charts import (
    CHART,
    FAULTY,
    FROM_VALUES,
    POD,
    SOUND,
    TEMPLATE,
    chart,
    related,
    spots,
)

pytestmark = pytest.mark.usefixtures("helm")

MISSING = f"gpu-not-requested {TEMPLATE}:7"
INVALID = f"invalid-gpu-request {TEMPLATE}:10"
UNEQUAL = FAULTY.replace("1", "2")  # on top of the default limit of 1
SWITCHED = POD + (
    "      {{- if .Values.gpu.enabled }}\n"
    "      resources: {limits: {nvidia.com/gpu: 1}}\n"
    "      {{- end }}\n"
)


def entry(*values, path="chart"):
    return {"labelcheck.toml": f"[[charts]]\npath = '{path}'\nvalues = {list(values)}\n"}


def depending_on(dependency):
    return f"{CHART}dependencies:\n  - {{{dependency}}}\n"


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_a_sound_chart_is_listed(project):
    [listed] = project.write(chart()).json("workloads")["workloads"]
    assert (listed["path"], listed["line"], listed["gpus"]) == (TEMPLATE, 7, 1)
    assert project.reported() == spots(project) == []


def test_a_finding_points_at_the_template_and_names_the_values(project):
    project.write(chart() | {"chart/values-prod.yaml": "a: 1\n" + FAULTY.replace("1", "2")})
    [finding] = project.json("check")["findings"]
    assert project.findings("chart/values-prod.yaml") == project.findings(TEMPLATE) == [INVALID]
    assert related(finding) == ["chart/values-prod.yaml:4", "chart/values.yaml:1"]


def test_a_fault_of_the_defaults_is_reported_once(project):
    others = {f"chart/values-{name}.yaml": "replicas: 2\n" for name in "ab"}
    [finding] = project.write(chart(values=FAULTY) | others).json("check")["findings"]
    assert related(finding) == ["chart/values.yaml:3"]


def test_a_fault_in_a_helper_names_it(project):
    helper = {"chart/templates/_gpu.tpl": '{{- define "gpu" -}}\n' + FAULTY + "{{- end }}"}
    project.write(chart(POD + '      {{- include "gpu" . | nindent 6 }}\n', "") | helper)
    [finding] = project.json("check")["findings"]
    assert (finding["path"], finding["line"]) == (TEMPLATE, 7)
    assert related(finding)[0] == "chart/templates/_gpu.tpl:4"


def test_a_trimmed_space_makes_the_limits_a_string(project):
    template = POD + "      resources:\n        limits:\n          nvidia.com/gpu: {{- 1 }}\n"
    [finding] = project.write(chart(template)).json("check")["findings"]
    assert (finding["line"], finding["rule"]) == (12, "invalid-gpu-request")
    assert project.write(chart(template.replace("{{-", "{{"))).reported() == []


def test_each_container_of_a_loop_is_judged(project):
    template = "{{- range .Values.models }}\n---\n" + FROM_VALUES + "{{- end }}\n"
    template = template.replace("name: llm", "name: {{ .name }}").replace(".Values.res", ".res")
    models = "models: [{name: a}, {name: b}, {name: c, resources: {limits: {nvidia.com/gpu: 1}}}]"
    found = project.write(chart(template, models)).json("check")["findings"]
    assert [each["message"].split("`")[1] for each in found] == ["a/main", "b/main"]


@pytest.mark.parametrize(
    ("values", "others", "findings", "hints"),
    [
        ("gpu: {enabled: true}", {}, [], []),
        ("gpu:\n  enabled: false", {}, [], [MISSING]),
        ("gpu:\n  enabled: false", entry(), [MISSING], []),
        ("gpu:\n  enabled: false", {"chart/values-big.yaml": "gpu: {enabled: true}"}, [], []),
        ("gpu:\n  enable: true", {}, [MISSING], []),
        ("gpu:\n  enabled: false\n# nvidia.com/gpu: 1", {}, [], []),
        (
            "gpu:\n  enabled: false",
            {"chart/values-a.yaml": "gpu: {enabled: true}", "chart/values-b.yaml": "gpus: 2"},
            [MISSING],
            [],
        ),
    ],
)
def test_values_that_leave_the_gpu_to_the_installer(project, values, others, findings, hints):
    project.write(chart(SWITCHED, values) | others)
    assert (project.findings(), project.hints()) == (findings, hints)


def test_a_values_file_is_named_and_not_quoted(project):
    project.write(chart(POD, values="replicas: 1\n"))
    output = project.run("check").out
    assert "... chart/values.yaml\n  | the chart is rendered with this file\n" in output
    assert "replicas" not in output


def test_a_values_file_that_is_named_for_cpus_needs_no_gpu(project):
    project.write(chart() | {"chart/values-cpu.yaml": "resources: null"})
    assert project.reported() == []
    assert project.write({"chart/values-eu.yaml": "resources: null"}).reported() == [MISSING]


def test_a_request_that_a_values_file_comments_out_is_deliberate(project):
    project.write(chart(values="") | entry("prod.yaml"))
    assert project.write({"prod.yaml": "# requestGPU: 1"}).reported() == []
    assert project.write({"prod.yaml": "# replicas: 1"}).reported() == [MISSING]


def test_entries_replace_the_values_beside_a_chart_and_apply_in_order(project):
    files = {"chart/values-x.yaml": FAULTY, "a,b.yaml": "resources: null", "c.yaml": SOUND}
    project.write(chart(values="") | files | entry("a,b.yaml", "c.yaml"))
    assert project.reported() == []
    assert project.write(entry("c.yaml", "a,b.yaml")).reported() == [MISSING]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (entry("absent.yaml"), "labelcheck.toml:3 not rendered: absent.yaml is not a file"),
        (entry("../outside.yaml"), "labelcheck.toml:3 not rendered: ../outside.yaml is not"),
        (entry("http://127.0.0.1:9/v.yaml"), "labelcheck.toml:3 not rendered: http"),
        (entry(path="absent"), "labelcheck.toml:2 not rendered: absent is not a folder"),
        ({TEMPLATE: POD + '{{ required "say which" .Values.x }}'}, f"{TEMPLATE}:10 the chart is"),
        ({"chart/values-a.yaml": "a:\n\tb: 1"}, "chart/values-a.yaml:2 with chart/"),
        ({"chart/values-a.yaml": "- a"}, "chart/Chart.yaml:1 with chart/values-a.yaml, the"),
        ({"chart/values.yaml": "a:\n\tb: 1"}, "chart/values.yaml:2 the chart is not rendered: not"),
        ({"chart/Chart.yaml": CHART + "a:\n\tb: 1"}, "chart/Chart.yaml:5 the chart is not"),
        ({"chart/charts/a.tgz": b"junk"}, "chart/charts/a.tgz:1 the chart is not rendered"),
    ],
)
def test_what_does_not_render_is_a_blind_spot(project, files, words):
    [spot] = spots(project.write(chart() | files))
    assert spot.startswith(words)
    assert project.run("check").status == 0


def test_defaults_need_not_render_if_a_values_file_does(project):
    template = FROM_VALUES + '# {{ required "say which" .Values.model }}\n'
    project.write(chart(template, FAULTY) | {"chart/values-a.yaml": "model: a"})
    assert (project.findings(), spots(project)) == ([INVALID], [])
    entries = entry()["labelcheck.toml"] + entry("chart/values-a.yaml")["labelcheck.toml"]
    assert spots(project.write({"labelcheck.toml": entries})) == []


def test_helms_error_is_quoted_without_its_place(project):
    [spot] = spots(project.write(chart(POD + '{{ required "say which" .Values.x }}')))
    assert 'the chart is not rendered: helm reported "say which"; ' in spot
    helper = {"chart/templates/_a.tpl": '{{ define "a" }}{{ .Values.b.c }}{{ end }}'}
    [spot] = spots(project.write(chart(POD + '{{ include "a" . }}') | helper))
    assert 'helm reported "llm/templates/_a.tpl:1:' in spot


@pytest.mark.parametrize(
    ("imported", "findings"),
    [
        ("{child: service, parent: db.service}", [INVALID]),
        ("{child: limits, parent: resources.limits}", []),
        ("exported", []),
    ],
)
def test_a_missing_dependency_that_values_are_imported_from(project, imported, findings):
    described = depending_on(f"name: db, version: 1.0.0, import-values: [{imported}]")
    [spot] = spots(project.write(chart(values=FAULTY, described=described)))
    assert "helm dependency build" in spot
    assert project.findings() == findings


def test_a_missing_dependency_is_a_blind_spot_only_if_it_is_enabled(project):
    described = depending_on("name: redis, alias: kv, version: ~19.1, condition: kv.enabled")
    project.write(chart(values=FAULTY + "kv: {enabled: false}", described=described))
    assert (project.findings(), spots(project)) == ([INVALID], [])
    [spot] = spots(project.write({"chart/values.yaml": FAULTY}))
    assert spot.startswith("chart/Chart.yaml:5 the chart is checked without its dependency `kv`")
    assert project.findings() == [INVALID]


def test_a_chart_that_needs_a_missing_library_says_how_to_get_it(project):
    described = depending_on("name: common, version: 2.x")
    [spot] = spots(project.write(chart('{{ include "common.pod" . }}', described=described)))
    assert "`common`" in spot
    assert "helm dependency build" in spot


@pytest.mark.parametrize("folder", ["app/charts/inner", "parts/llm"])
def test_a_subchart_is_rendered_with_its_parents_values(project, folder):
    dependency = "name: llm, alias: model, version: 0.1.0, repository: 'file://../parts/llm'"
    values = "model: {resources: {requests: {nvidia.com/gpu: 2}}}"
    parent = {"app/Chart.yaml": depending_on(dependency), "app/values.yaml": values}
    project.write(chart(folder=folder) | parent)
    assert project.findings() == [f"invalid-gpu-request {folder}/templates/llm.yaml:10"]
    assert spots(project) == []


def test_an_archived_subchart_points_at_its_parent(project):
    inner = {name: text for name, text in chart(values=FAULTY).items() if "/" in name}
    project.write({"app/Chart.yaml": CHART, "app/charts/llm-0.1.0.tgz": archive(inner)})
    assert project.findings() == ["invalid-gpu-request app/Chart.yaml:1"]


def test_a_chart_at_the_root_can_read_its_files(project):
    template = POD + '      {{- .Files.Get "conf/gpu.txt" | nindent 6 }}\n'
    project.write(chart(template, "", folder=".") | {"conf/gpu.txt": FAULTY})
    assert project.findings() == ["invalid-gpu-request templates/llm.yaml:7"]


def test_a_duplicate_key_is_read_as_helm_reads_it(project):
    template = FROM_VALUES.replace("      args", "      resources: {}\n      args")
    assert project.write(chart(template)).reported() == spots(project) == []


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_saved_forms(project, encoding, end):
    files = chart(values=FAULTY)
    del files["Dockerfile"]
    project.write({name: text.replace("\n", end).encode(encoding) for name, text in files.items()})
    assert project.findings() == [INVALID]


def test_an_inline_ignore_in_a_template(project):
    comment = "    # labelcheck: ignore[invalid-gpu-request]\n"
    project.write(chart(FROM_VALUES.replace("    - name", comment + "    - name"), FAULTY))
    assert project.findings() == []
    project.write({"chart/values.yaml": SOUND})
    assert project.findings() == [f"unused-ignore {TEMPLATE}:7"]


def test_diff_renders_both_sides(project):
    project.write(chart()).commit()
    document = project.write({"chart/values.yaml": FAULTY}).json("diff", "HEAD")
    assert [each["rule"] for each in document["findings"]] == ["invalid-gpu-request"]


def test_init_proposes_the_values_that_lie_elsewhere(project):
    others = {"deploy/prod.yaml": FAULTY, "other.yaml": "gpus: 1", "chart/values-a.yaml": SOUND}
    assert project.write(chart(values="") | others).findings() == []
    project.run("init")
    written = project.read("labelcheck.toml")
    assert ('["chart/values-a.yaml"]' in written, "other.yaml" in written) == (True, False)
    assert project.findings() == [INVALID]


def test_init_does_not_choose_among_charts_by_common_keys(project):
    other = chart(POD, "replicas: 1", folder="other")
    files = {"a.yaml": SOUND, "b.yaml": SOUND + "shards: 2", "for-chart.yaml": SOUND}
    project.write(chart(values="shards: 1") | other | files).run("init")
    written = project.read("labelcheck.toml")
    assert [name for name in files if f'"{name}"' in written] == ["b.yaml", "for-chart.yaml"]


def test_the_hook_reads_only_tracked_values(project):
    project.write(chart()).commit()
    project.write({"chart/values-mine.yaml": "resources: null"})
    assert (project.findings(), project.findings("--tracked")) == ([MISSING], [])
    assert project.write({"chart/values.yaml": FAULTY}).findings("--tracked") == [INVALID]


@pytest.mark.parametrize("folder", ["chart", "."])
@pytest.mark.parametrize(
    ("name", "text", "is_rendered"),
    [
        ("examples/large.yaml", UNEQUAL, True),
        ("ci/gpu/values.yaml", UNEQUAL, True),
        ("tests/refused.yaml", UNEQUAL, False),
        ("files/settings.yaml", UNEQUAL + "epochs: 3\nseed: 1\n", False),
    ],
)
def test_values_in_a_subfolder_are_known_by_their_keys(project, folder, name, text, is_rendered):
    project.write(chart(folder=folder) | {f"{folder}/{name}": text})
    assert [each.split()[0] for each in project.findings()] == ["invalid-gpu-request"] * is_rendered
    assert spots(project) == []


def test_a_subcharts_examples_are_not_its_parents(project):
    inner = chart(POD + "      resources: {limits: {nvidia.com/gpu: 1}}\n", "", "chart/charts/a")
    project.write(chart() | inner | {"chart/charts/a/examples/b.yaml": UNEQUAL})
    assert project.findings() == []


def test_values_that_lie_elsewhere_are_a_blind_spot_until_the_chart_is_configured(project):
    project.write(chart()).commit()
    assert spots(project) == []
    project.write({f"deploy/{name}/values.yaml": SOUND for name in "ab"})
    [spot] = spots(project)
    assert spot.startswith("deploy/a/values.yaml:1 this file (and 1 other file) may hold values")
    assert spots(project.write(entry("deploy/b/values.yaml"))) == []


@pytest.mark.parametrize(("key", "is_open"), [("gpuCount", True), ("gpuMemoryUtilization", False)])
def test_only_a_setting_that_may_decide_the_request_leaves_it_open(project, key, is_open):
    project.write(chart(values=f"{key}:\nresources: {{limits: {{cpu: 1}}}}\n"))
    assert (project.reported(), project.findings()) == ([MISSING], [] if is_open else [MISSING])


def test_one_fault_in_many_values_files_names_them(project):
    project.write(chart() | {f"chart/values-{name}.yaml": UNEQUAL for name in "abcdef"})
    assert f"{TEMPLATE}:10, with chart/values-b.yaml:3" in project.run("check").out


def test_a_request_that_only_an_example_adds_makes_a_hint(project):
    assert project.write(chart(values="resources: {limits: {cpu: 1}}")).findings() == [MISSING]
    project.write({"chart/examples/gpu.yaml": SOUND})
    assert (project.findings(), project.reported()) == ([], [MISSING])
    assert project.write(entry()).findings() == [MISSING]
