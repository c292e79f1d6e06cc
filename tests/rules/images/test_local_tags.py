"""A workflow may build two images under one local name, and push them under two."""

import pytest

WORKFLOW = """\
on: push
jobs:
  publish:
    strategy: {matrix: {kind: [cpu, gpu]}}
    runs-on: ubuntu-latest
    steps:
      - run: |
          docker build . -f Dockerfile.${{ matrix.kind }} -t app
          docker tag app PUSHED
          docker push PUSHED
"""


@pytest.mark.parametrize(
    ("pushed", "expected"),
    [("acme/app:${{ matrix.kind }}", []), ("acme/app:latest", ["acme/app:latest"])],
)
def test_only_a_name_that_can_be_pushed_is_overwritten(project, pushed, expected):
    project.write(
        {
            "Dockerfile.gpu": "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n",
            "Dockerfile.cpu": "FROM debian:12\n",
            ".github/workflows/images.yml": WORKFLOW.replace("PUSHED", pushed),
        }
    )
    found = project.json("check", "--select", "tag-contradicts-image")["findings"]
    assert [each["message"].split()[2] for each in found] == expected
