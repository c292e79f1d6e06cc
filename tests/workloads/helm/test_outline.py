import pytest

from labelcheck.source import Source
from labelcheck.workloads.helm.outline import Outline

TEMPLATE = """\
kind: Service
spec:
  type: {{ .Values.type }}
---
{{- /* spec:
  containers: */}}
kind: Pod
spec:
  containers:
  {{- if .Values.proxy }}
  - name: proxy
    image: {{ .Values.proxy }}
  {{- end }}
  - name: main  # the server
    image: "{{ .Values.name }}:{{ .Values.tag }}"
    resources:
      limits:
        {{ .Values.vendor }}/gpu: 1
    env:
      {{- toYaml .Values.env | nindent 6 }}
    {{- if .Values.debug }}
    args:
      - --a
      - --b
      - --c
      - --d
      - --e
      - --f
      - --g
      - --h
      - --i
      - --j
      - --k
      - --l
    {{- end }}
"""
RENDERED = """\
kind: Pod
spec:
  containers:
  - name: main
    image: "a:1"
    resources:
      limits:
        amd.com/gpu: 1
    env:
      - name: A
"""


@pytest.mark.parametrize(
    ("line", "origin", "is_exact"),
    [(1, 7, True), (2, 8, True), (4, 14, True), (5, 15, True), (8, 18, True), (10, 19, False)],
)
def test_a_rendered_line_is_found_in_its_template(line, origin, is_exact):
    rendered = Outline(Source("out", RENDERED)).by_line[line]
    entry, is_found = Outline(Source("in", TEMPLATE), is_template=True).match(rendered)
    assert (entry.place.line, is_found) == (origin, is_exact)
