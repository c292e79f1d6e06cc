"""`check --images`, on inspect output and on archives that buildah really builds."""

import gzip
import json
import subprocess
import sys

import pytest

FILES = {
    "workers/crop/Dockerfile": "FROM debian\nLABEL isGPUWorker=false\n",
    "workers/blur/Dockerfile": "FROM debian\nLABEL isGPUWorker=false\n",
    "build.sh": "docker build -t acme/crop workers/crop",
}
STALE = ["stale-image workers/crop/Dockerfile:2"]


def inspected(name, value):
    return {"RepoTags": [name], "Config": {"Labels": value and {"isGPUWorker": value}}}


@pytest.fixture(scope="module")
def archives(tmp_path_factory, tool):
    folder = tmp_path_factory.mktemp("buildah")
    buildah = [
        tool("buildah"),
        "--storage-driver=vfs",
        f"--root={folder}/s",
        f"--runroot={folder}/r",
    ]

    def run(*arguments):
        done = subprocess.run([*buildah, *arguments], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for value in ("true", "false"):
        (folder / value).mkdir()
        (folder / value / "Dockerfile").write_text(
            f"FROM scratch\nCOPY . /\nLABEL isGPUWorker={value}\n"
        )
        run(
            "build",
            "--format=docker",
            "--isolation=chroot",
            "--pull-never",
            "-t",
            "acme/crop",
            value,
        )
        for kind in ("docker-archive", "oci-archive"):
            run("push", "acme/crop", f"{kind}:{value}.{kind}:acme/crop:latest")
        (folder / f"{value}.inspect").write_bytes(run("inspect", "--type=image", "acme/crop"))
        packed = gzip.compress((folder / f"{value}.docker-archive").read_bytes())
        (folder / f"{value}.gz").write_bytes(packed)
    return folder


@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive", "gz", "inspect"])
def test_real_images(project, archives, kind):
    project.write(FILES)
    assert project.findings("--images", archives / f"true.{kind}") == STALE
    fresh = project.json("check", "--images", archives / f"false.{kind}")
    assert (fresh["findings"], fresh["summary"]["workers_without_image"]) == ([], 1)


@pytest.mark.parametrize("kind", ["oci-archive", "gz", "inspect"])
def test_a_pipe(project, archives, kind):
    project.write(FILES)
    command = [sys.executable, "-m", "labelcheck", "check", "--images", "-"]
    done = subprocess.run(
        command, input=(archives / f"true.{kind}").read_bytes(), capture_output=True
    )
    assert done.returncode == 1 and b"stale-image" in done.stdout
    assert b"error[stale-image]" in done.stdout


@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive", "gz", "inspect"])
def test_a_cut_file_is_refused(project, archives, kind):
    whole = (archives / f"true.{kind}").read_bytes()
    done = project.write({**FILES, "cut": whole[: len(whole) // 3]}).run("check", "--images", "cut")
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith("labelcheck: error: cut")


def test_an_altered_archive_is_refused(project, archives):
    altered = (archives / "true.oci-archive").read_bytes().replace(b':"true"', b':"fals"')
    assert "digest" in project.write({**FILES, "a": altered}).run("check", "--images", "a").err


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("acme/crop:latest", None, STALE),
        ("registry.example.com/acme/crop:7", "yes", STALE),
        ("acme/crop:latest", "No", []),
        ("other/crop:latest", None, []),
        ("blur:latest", "true", ["stale-image workers/blur/Dockerfile:2"]),
    ],
)
def test_which_images_are_compared(project, name, value, expected):
    project.write({**FILES, "i.json": json.dumps([inspected(name, value)]).encode("utf-16")})
    assert project.findings("--images", "i.json") == expected


def test_an_old_tag_beside_the_latest_is_not_compared(project):
    lines = [inspected("acme/crop:old", None), inspected("acme/crop:latest", "false")]
    project.write({**FILES, "i.json": "\n".join(map(json.dumps, lines))})
    assert project.findings("--images", "i.json") == []
    assert "1 worker had no image to compare" in project.run("check", "--images", "i.json").out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[\n{,}]", "i.json:2"),
        ('[{"Id": "a container"}]', "RepoTags"),
        ("[3]", "malformed"),
        ('[{"RepoTags": ["a"], "Config": {"Labels": {"a": 1}}}]', "malformed"),
    ],
)
def test_damaged_json(project, text, cause):
    done = project.write({**FILES, "i.json": text}).run("check", "--images", "i.json")
    assert (done.status, cause in done.err) == (2, True)


@pytest.mark.parametrize(
    ("current", "other"),
    [
        (
            "acme/crop:latest",
            {"RepoTags": [], "RepoDigests": ["acme/crop@sha256:00"], "Config": {}},
        ),
        ("acme/blur:latest", inspected("blur:latest", None)),
    ],
)
def test_a_replaced_or_public_namesake_is_not_blamed(project, current, other):
    project.write({**FILES, "both.json": json.dumps([inspected(current, "false"), other])})
    assert project.findings("--images", "both.json") == []
    project.write({"alone.json": json.dumps([other])})
    assert len(project.findings("--images", "alone.json")) == 1
