"""A small chart, for the tests of Helm."""

CHART = "apiVersion: v2\nname: llm\nversion: 0.1.0\n"
VERSION = 'if [ "$1" = version ]; then echo v3.16.4+g1; exit; fi'  # for a script that plays helm
TEMPLATE = "chart/templates/llm.yaml"
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: llm
spec:
  containers:
    - name: main
      image: vllm/vllm-openai:v0.8.5
      args: [--model, acme/tiny]
"""
FROM_VALUES = POD + "      resources:\n        {{- toYaml .Values.resources | nindent 8 }}\n"
SOUND = "resources:\n  limits:\n    nvidia.com/gpu: 1\n"
FAULTY = "resources:\n  requests:\n    nvidia.com/gpu: 1\n"


def chart(template=FROM_VALUES, values=SOUND, folder="chart", described=CHART):
    """A chart's files, and a Dockerfile so that there is always something to check."""
    return {
        "Dockerfile": "FROM python:3.12-slim\n",
        f"{folder}/Chart.yaml": described,
        f"{folder}/values.yaml": values,
        f"{folder}/templates/llm.yaml": template,
    }


def spots(project, *arguments):
    found = project.json("check", *arguments)["blind_spots"]
    return [f"{each['path']}:{each['line']} {each['message']}" for each in found]


def related(finding):
    return [f"{each['path']}:{each['line']}" for each in finding["related"]]
