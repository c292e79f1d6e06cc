"""The tags that docker/metadata-action gives an image."""

import pytest

from labelcheck.ci.jobs.metadata_action import metadata_outputs
from labelcheck.unknowns import as_pattern


@pytest.mark.parametrize(
    ("inputs", "tags"),
    [
        ({"tags": "gpu\n# a comment\ntype=raw,value=cpu,enable=false"}, ["a:gpu"]),
        ({"images": "a, b", "tags": "type=raw,value=gpu"}, ["a:gpu", "b:gpu"]),
        ({"images": "name=a,enable=false\nname=b", "tags": "gpu"}, ["b:gpu"]),
        ({"tags": "type=semver,pattern=v{{version}}"}, ["a:v*", "a:latest"]),
        ({"tags": "type=ref,event=tag", "flavor": "latest=false"}, ["a:*"]),
        ({"tags": "type=sha,suffix=-cpu", "flavor": "suffix=-gpu"}, ["a:*-cpu"]),
        ({"tags": "1", "flavor": "latest=true\nsuffix=-gpu"}, ["a:1-gpu", "a:latest"]),
        ({"tags": "1", "flavor": "latest=true\nprefix=x,onlatest=true"}, ["a:x1", "a:xlatest"]),
        ({}, ["a:*", "a:*", "a:latest"]),
    ],
)
def test_tags(inputs, tags):
    lines = metadata_outputs({"images": "a", **inputs})["tags"].split("\n")
    assert list(map(as_pattern, lines)) == tags
