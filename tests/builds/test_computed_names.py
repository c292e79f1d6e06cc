"""A part of an image's name that only a run would compute is not shown by its inner marker."""

import pytest


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("build.sh", 'docker build -t "$(echo "$REPO" | tr A-Z a-z):gpu" .', "…:gpu"),
        ("build.sh", "docker build -t acme/app:$(git describe)-gpu .", "acme/app:…-gpu"),
        ("Makefile", "all:\n\tdocker build -t acme/app:$(shell date +%s)-gpu .", "acme/app:…-gpu"),
        ("build.sh", 'docker build -t "$REGISTRY/app:$tag-gpu" .', "…/app:…-gpu"),
    ],
)
def test_unknown_parts_of_a_name_are_elided(project, file, text, name):
    project.write({"Dockerfile": "FROM nvidia/cuda:12.4.1-base\nRUN pip install jax\n", file: text})
    assert f"it is tagged {name}\n" in project.run("check").out
