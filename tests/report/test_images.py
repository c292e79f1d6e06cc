"""`images` and `explain`."""

import pytest


def test_explain_and_images_agree_on_a_plain_dockerfile(project):
    project.write({"Dockerfile": "FROM debian\n", "Dockerfile.cuda": "FROM nvidia/cuda:12.4.1\n"})
    assert project.json("explain", "Dockerfile")["meant_for"] == "cpu"
    for command in (["images"], ["explain", "Dockerfile"]):
        assert "Dockerfile.cuda, beside it, is the one for GPUs" in project.run(*command).out


def test_a_build_is_shown_by_a_name_that_is_settled(project):
    script = 'docker build -t "acme/a:$RELEASE" -t acme/a:edge .\n'
    project.write({"Dockerfile": "FROM debian\n", "build.sh": script})
    assert "acme/a:edge" in project.run("images").out


@pytest.mark.parametrize(
    ("path", "command"), [("compose.yaml", "workloads"), (".github/workflows/t.yml", "jobs")]
)
def test_explain_names_the_command_for_another_kind_of_file(project, path, command):
    done = project.write({path: "name: a\n"}).run("explain", path)
    assert (done.status, f"`labelcheck {command}`" in done.err) == (2, True)


def test_explain_says_where_to_find_a_path_in_a_project_with_no_workers(project):
    done = project.write({"api/Dockerfile": "FROM debian\n"}).run("explain", "web")
    assert "`labelcheck images`" in done.err


@pytest.mark.parametrize(
    ("base", "supplies"),
    [
        ("python:3.12", "no CUDA"),
        ("nvcr.io/nvidia/tensorrt:23.05-py3", "the base: CUDA, of an unknown version"),
        ("registry.example.com/base:7", "whatever the base holds, which is not known"),
    ],
)
def test_explain_denies_cuda_only_where_it_is_known_to_be_absent(project, base, supplies):
    project.write({"Dockerfile": f"FROM {base}\nRUN pip install cupy-cuda12x\n"})
    assert f"supplies  | {supplies}\n" in project.run("explain", "Dockerfile").out


def test_the_listing_says_how_to_settle_a_package_that_suits_either(project):
    project.write({"Dockerfile": "FROM python:3.12\nRUN pip install torch\n"})
    assert "install its CPU or GPU build" in project.run("images").err


def test_explain_leaves_out_a_name_that_is_wholly_unknown(project):
    script = 'docker build -t app -t "$(cat name)" .'
    project.write({"Dockerfile": "FROM debian\n", "build.sh": script})
    assert "context ., as app  (build.sh:1)" in project.run("explain", "Dockerfile").out
