"""How the files of a Compose project come together, through `include` and `extends`."""

import pytest

from labelcheck.project import Project

BUILT = "services: {a: {build: {context: ., args: {V: '${V:-plain}'}}}}"
EXTENDS = "services: {b: {extends: {file: sub/c.yaml, service: a}}}"


def loaded(project, main, others):
    project.write({"compose.yaml": main, "sub/c.yaml": BUILT, **others})
    reader = Project.load(project.root).compose
    return reader.load(reader.default_paths(""))


@pytest.mark.parametrize(
    ("main", "others", "builds"),
    [
        ("include: [sub/c.yaml]", {}, {"a": "sub/Dockerfile plain"}),
        ("include: [sub/c.yaml]", {"sub/.env": "V=in"}, {"a": "sub/Dockerfile in"}),
        (
            "include: [sub/c.yaml]",
            {"sub/.env": "V=in", ".env": "V=out"},
            {"a": "sub/Dockerfile out"},
        ),
        ("include: [{path: sub/c.yaml, env_file: e}]", {"e": "V=e"}, {"a": "sub/Dockerfile e"}),
        ("include: [{path: sub/c.yaml, project_directory: .}]", {}, {"a": "Dockerfile plain"}),
        (
            "include: [{path: [sub/c.yaml, o.yaml]}]",
            {"o.yaml": "services: {a: {build: {args: {V: over}}}}"},
            {"a": "sub/Dockerfile over"},
        ),
        (EXTENDS, {}, {"b": "sub/Dockerfile plain"}),
        (EXTENDS, {"sub/.env": "V=in"}, {"b": "sub/Dockerfile plain"}),
        (EXTENDS, {".env": "V=out"}, {"b": "sub/Dockerfile out"}),
        (
            "services: {a: {build: sub}, b: {extends: a, build: {args: [V=own]}}}",
            {},
            {"a": "sub/Dockerfile None", "b": "sub/Dockerfile own"},
        ),
        (BUILT, {"compose.override.yaml": "services: {a: !reset null}"}, {}),
    ],
)
def test_services(project, main, others, builds):
    compose = loaded(project, main, others)
    found = {name: service.build for name, service in compose.services.items()}
    assert {n: f"{b.dockerfile} {dict(b.args).get('V')}" for n, b in found.items()} == builds


@pytest.mark.parametrize(
    ("others", "name"),
    [
        ({}, "main"),
        ({"compose.override.yaml": "name: later"}, "later"),
        ({".env": "COMPOSE_PROJECT_NAME=variable"}, "variable"),
    ],
)
def test_the_projects_name(project, others, name):
    compose = loaded(project, f"name: main\n{BUILT}", others)
    assert compose.services["a"].build.images == (f"{name}-a",)


@pytest.mark.parametrize(
    ("main", "message"),
    [
        ("include: [gone.yaml]", "gone.yaml does not exist"),
        ("include: [compose.yaml]", "this `include` forms a cycle"),
        ("services: {b: {extends: gone}}", "there is no service `gone` to extend"),
    ],
)
def test_what_compose_refuses_is_a_blind_spot(project, main, message):
    [spot] = loaded(project, main, {}).blind_spots
    assert spot.message.startswith(message)


@pytest.mark.parametrize(("patterns", "spots"), [("go*", 0), ("go*\n!gone.yaml", 1), ("/go*", 1)])
def test_a_missing_include_that_git_would_ignore_is_no_blind_spot(project, patterns, spots):
    compose = loaded(project, "include: [sub/gone.yaml]", {".gitignore": patterns})
    assert len(compose.blind_spots) == spots


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (
            "services:\n  app:\n    image:\u00a0vllm/vllm-openai\n",
            3,
            "service `app` is not read: it is text, where Compose needs a mapping; "
            "there is a non-breaking space here",
        ),
        ("services:\n  app:\n  - image: redis\n", 3, "service `app` is not read: it is a list"),
        ("services:\n  app:redis\n", 2, "`services` is not read: it is text"),
    ],
)
def test_a_service_that_is_no_mapping_is_a_blind_spot(project, text, line, message):
    project.write({"compose.yaml": text, "Dockerfile": "FROM debian\n"})
    [spot] = project.json("check")["blind_spots"]
    assert (spot["line"], spot["message"][: len(message)]) == (line, message)
