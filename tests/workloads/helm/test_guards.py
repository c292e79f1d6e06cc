"""When helm is started, what it can reach, and what stops it."""

import json
import shutil
import socket
import sys

import pytest

from labelcheck import limits
from tests.workloads.charts import CHART, FAULTY, FROM_VALUES, POD, TEMPLATE, VERSION, chart, spots

LOOP = "{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{end}}{{end}}{{end}}"
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="the limit needs prlimit")


def test_no_chart_or_only_a_library_never_starts_helm(project, fake_helm):
    calls = fake_helm(VERSION)
    assert spots(project.write({"pod.yaml": POD})) == []
    assert spots(project.write(chart(described=CHART + "type: library\n"))) == []
    assert calls() == []
    spots(project.write(chart()))
    assert calls() == ["version", "template"]


def test_without_helm_a_chart_is_a_blind_spot(project, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert spots(project.write(chart() | {"chart/values-a.yaml": ""})) == [
        "chart/Chart.yaml:1 the chart is not rendered: helm is not on PATH; "
        "install helm 3.16 or later"
    ]


def test_an_old_helm_is_not_used(project, fake_helm):
    calls = fake_helm("echo v3.9.4+g1")
    assert "the helm on PATH is v3.9.4" in spots(project.write(chart()))[0]
    assert calls() == ["version"]


def test_a_helm_in_the_project_is_not_run(project, monkeypatch):
    project.write(chart() | {"helm": "#!/bin/sh\necho v4.0.0\n"})
    (project.root / "helm").chmod(0o755)
    monkeypatch.setenv("PATH", ".")
    assert "helm is not on PATH" in spots(project)[0]


def test_charts_render_at_the_same_time(project, fake_helm, tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    wait = f'until [ "$(grep -c template "{tmp_path}/calls")" = 2 ]; do sleep 0.05; done'
    fake_helm(f"{VERSION}\n{wait}")
    assert spots(project.write(chart(folder="a") | chart(folder="b"))) == []


@only_linux
@pytest.mark.parametrize(
    ("template", "words"),
    [
        (LOOP, "1 seconds of CPU time"),
        ('{{ repeat 3000000000 "x" }}', "limit of 1,024 MB"),
        ('a: {{ repeat 2000000 "x" }}', "output is larger than the limit of 1 MB"),
        ('{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}', "nested reference"),
    ],
)
def test_a_chart_is_stopped_and_the_rest_is_checked(project, helm, monkeypatch, template, words):
    monkeypatch.setattr(limits, "HELM_CPU_SECONDS", 1 if template == LOOP else 10)
    monkeypatch.setattr(limits, "HELM_OUTPUT_BYTES", limits.MB)
    result = project.write(chart(template, folder="bad") | chart(values=FAULTY)).json("check")
    assert [each["path"] for each in result["findings"]] == [TEMPLATE]
    [spot] = result["blind_spots"]
    assert words in spot["message"]


def test_nothing_reaches_the_network(project, helm, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setenv("HELM_KUBEAPISERVER", url)
        monkeypatch.setenv("HELM_NAMESPACE", "mine")
        name = '{{ .Release.Namespace }}{{ len (lookup "v1" "Pod" "" "") }}'
        name += '{{ getHostByName "localhost" }}'
        described = f"{CHART}dependencies: [{{name: a, version: 1.0.0, repository: '{url}'}}]"
        files = chart(FROM_VALUES.replace("name: llm", f"name: {name}"), described=described)
        project.write(files | {"chart/values.schema.json": json.dumps({"$ref": f"{url}/a.json"})})
        assert [each["name"] for each in project.json("workloads")["workloads"]] == [
            "default0/main"
        ]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("link", ["templates/more.yaml", "charts/more", "values-more.yaml"])
def test_no_link_is_followed_out_of_the_root(project, helm, tmp_path, link):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text(POD)
    file = project.write(chart()).root / "chart" / link
    file.parent.mkdir(exist_ok=True)
    file.symlink_to(outside / "file" if "." in link else outside)
    assert any("not rendered: a link that leads out" in each for each in spots(project))
    assert project.reported() == []


def test_a_cycle_of_dependencies_is_refused(project, helm):
    described = f"{CHART}dependencies: [{{name: llm, repository: 'file://.'}}]"
    assert "deeper than the limit" in spots(project.write(chart(described=described)))[0]


def test_a_secret_in_an_error_is_masked(project, helm):
    project.write(chart('{{ fail (print "bad " .Values.hfToken) }}', "hfToken: hf_a1B2c3D4e5F6g7"))
    [spot] = spots(project)
    assert "bad ***" in spot


def test_nothing_random_reaches_the_output(project, helm):
    name = (
        "{{ randAlphaNum 5 }}-{{ 3 | randNumeric }}-{{ uuidv4 | trunc 2 }}-{{ now.Year }}-"
        '{{ randInt 1 99 }}-{{ keys .Values.all | join "" }}-{{ first (keys .Values.all) }}-'
        '{{ tpl .Values.now . }}-{{ "now" }}'
    )
    values = 'all: {a: 1, b: 1, c: 1, d: 1, e: 1}\nnow: "{{ randAlpha 3 }}"'
    project.write(chart(POD.replace("name: llm", f"name: {name}"), values))
    [listed] = project.json("workloads")["workloads"]
    assert listed["name"] == "random-12345-00-2000-1-abcde-a-random-now/main"


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ('{{ values .Values.all | join "" }}', "zyxwvutsr"),
        ("{{ range $at, $each := .Values.all | values }}{{ $each }}{{ end }}", "zyxwvutsr"),
        ('{{ values (dict "b" 2 "a" 1) | first | typeOf }}', "int"),
        ('{{ values (first (values (dict "a" .Values.all))) | last }}', "r"),
        ("none{{ values .Values.absent | len }}", "none0"),
        ('y{{ date "2006" "tomorrow" }}-{{ .Values.absent | date "2006" }}', "y2000-2000"),
        ('y{{ dateInZone "2006" .Values.all "UTC" }}-{{ htmlDate 1.5 }}', "y2000-2000-01-01"),
        ('y{{ date "2006" 0 }}-{{ toDate "2006" "2015" | date "06" }}', "y1970-15"),
    ],
)
def test_values_are_sorted_by_key_and_no_date_is_today(project, helm, template, name):
    values = "all: {a: z, b: 'y', c: x, d: w, e: v, f: u, g: t, h: s, i: r}"
    project.write(chart(POD.replace("name: llm", f"name: {template}"), values))
    assert [each["name"] for each in project.json("workloads")["workloads"]] == [f"{name}/main"]


@pytest.mark.parametrize(
    "action",
    [
        '(genCA "a" 1).Cert',
        '(genSelfSignedCert "a" nil (list "b") 1).Key',
        '(genCA "a" 1 | genSignedCert "b" nil nil 1).Cert',
        'genPrivateKey "ecdsa"',
        'htpasswd "a" "b" | trimPrefix "a:"',
        'bcrypt "a"',
        'encryptAES "a" "b" | b64dec',
        'tpl (.Files.Get "name.txt") .',
    ],
)
def test_generated_keys_are_fixed_too(project, helm, action):
    files = chart(POD.replace("name: llm", f"name: {{{{ {action} }}}}"))
    project.write(files | {"chart/name.txt": "{{ randAlpha 9 }}"})
    assert [each["name"] for each in project.json("workloads")["workloads"]] == ["random/main"]
