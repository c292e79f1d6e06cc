"""What cannot be read is listed, and is never taken for a GPU."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.formats.dependencies.requirements import parse_requirement
from labelcheck.knowledge.catalogue import Package, find, with_extras
from labelcheck.source import Span

START = "FROM python:3.12-slim\nCOPY . .\n"


def unread(image):
    return [note.message for sign, note in image.logs[-1].remarks if sign == "unread"]


@pytest.mark.parametrize(
    ("name", "content", "command", "cause"),
    [
        ("other", "", "pip install -r r.txt", "missing from the build context"),
        ("r.txt", b"cudf-cu12\n\0\0\0", "pip install -r r.txt", "not text"),
        ("r.txt", "cudf-cu12\nthis is prose\n", "pip install -r r.txt", "not a requirement"),
        ("r.txt", "cudf-cu12\n" + "#" * 3_000_000, "pip install -r r.txt", "limit of 2 MB"),
        ("e.yml", "dependencies: [cupy", "conda env create -f e.yml", "not valid YAML"),
        ("e.yml", "- cupy", "conda env create -f e.yml", "no list of dependencies"),
        ("pyproject.toml", 'dependencies = ["cupy"', "uv sync", "not valid TOML"),
        ("setup.py", "setup(install_requires=['cupy'", "pip install .", "not valid Python"),
        ("uv.lock", "[[package]\nname = 'cupy'", "uv sync", "not valid TOML"),
        ("i.sh", "if pip install cupy; then", "sh i.sh", "does not parse"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_listed(name, content, command, cause, build_image):
    files = {"pyproject.toml": "[project]\n"} if name == "uv.lock" else {}
    image = build_image(f"{START}RUN {command}", {**files, name: content})
    assert image.facts.verdict != "gpu"
    assert cause in " ".join(unread(image))


@pytest.mark.parametrize("command", ["uv sync --all-extras", "poetry install", "pip install ."])
def test_toml_of_the_wrong_shape_does_no_harm(command, judge):
    files = {
        "pyproject.toml": """
            dependency-groups = 3
            project = { name = 1, dependencies = [1, {a = 2}], optional-dependencies = {a = 1} }
            tool.uv = { sources = { a = 1 }, index = [1, { url = 2 }], default-groups = 0 }
            tool.poetry = { dependencies = { a = [1], b = { extras = 1 } }, group = { a = 1 } }
            """,
        "uv.lock": "package = [{ name = 1, source = 2, dependencies = [3, { name = 4 }] }]",
        "poetry.lock": "package = [{ name = 'a', markers = 2, extras = { a = 1 } }]",
    }
    assert judge(f"{START}RUN {command}", files) == "cpu"


def test_nothing_outside_the_root_is_read(project, build_image):
    (project.root.parent / "secret.txt").write_text("cudf-cu12\n")
    (project.root / "link.txt").symlink_to("../secret.txt")
    os.mkfifo(project.root / "pipe.txt")
    lines = "COPY ../secret.txt /s.txt\nRUN pip install -r s.txt -r link.txt -r pipe.txt -r up.txt"
    image = build_image(START + lines, {"up.txt": "-r ../secret.txt\n"})
    assert (image.facts.verdict, len(unread(image))) == ("unknown", 4)


def test_includes_stop_at_the_limit(build_image):
    files = {f"{n}.txt": f"-r {n + 1}.txt\n" for n in range(40)} | {"40.txt": "cudf-cu12\n"}
    image = build_image(f"{START}RUN pip install -r 0.txt", files)
    assert (image.facts.verdict, unread(image)) == (
        "unknown",
        ["includes go deeper than the limit of 32"],
    )


def test_work_stops_at_the_limit(build_image, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_STEPS", 2000)
    image = build_image(START + "".join(f"RUN pip install p{n}\n" for n in range(100)))
    assert image.facts.verdict == "unknown"
    assert unread(image) == ["past the limit of 2,000 steps for one build"]


def test_a_cycle_of_mounts_ends(judge):
    dockerfile = "FROM ubuntu AS a\nRUN --mount=from=b,target=/b pip install cudf-cu12\nFROM a AS b"
    assert judge(dockerfile) == "gpu"


@given(st.text("ab-_.[],;@=<>~!+*/:#% 1") | st.text())
def test_any_word_is_a_requirement_a_path_or_refused(text):
    item = parse_requirement(text, Span("r.txt"))
    assert item is None or item.span == Span("r.txt")


@pytest.mark.parametrize("manager", ["pip", "conda", "system"])
def test_each_entry_of_the_table_is_sound(manager):
    data = load_data("packages")
    for name in " ".join(data[manager]).split():
        package = find(manager, name.replace("*", "x"))
        extras = tuple(" ".join(package.extras or ()).replace("*", "").split())
        for entry in (package, *dict(with_extras(package, extras)).values()):
            assert isinstance(entry, Package)
            assert entry.build in ("", "gpu", "cpu", "either", "solved"), name
            assert set(f"{entry.needs} {entry.supplies}".split()) <= {"cuda", "cudnn"}, name
            assert all(find(manager, brought) for brought in entry.brings.split()), name
        if package.build in ("cpu", "solved"):
            cures = load_data("cures")
            assert package.of in " ".join([*cures["pip"], *cures["elsewhere"]]), name


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        (["index-url = https://download.pytorch.org/whl/cpu"], "cpu"),
        (["  index_url: https://download.pytorch.org/whl/cu124"], "gpu"),
        (["extra-index-url =", " https://example.com/simple", " https://example.com/cu124"], "gpu"),
        (["index-url = https://download.pytorch.org/whl/cpu", "prose"], "unknown"),
    ],
)
def test_pip_conf_is_read_as_pip_reads_it(lines, verdict, end, judge):
    files = {"pip.conf": end.join(["[global]", *lines, ""]).encode()}
    assert judge(f"{START}COPY pip.conf /etc/\nRUN pip install torch", files) == verdict


@pytest.mark.parametrize("space", ["\u00a0", "\u2009", "\u3000"])
@pytest.mark.parametrize(
    "line", ["pip{}install cudf-cu12", "pip install{}cudf-cu12", "true &&{}pip install torch"]
)
def test_a_space_that_the_shell_does_not_split_at_is_listed(line, space, build_image):
    image = build_image(f"{START}RUN {line.format(space)}")
    assert image.facts.verdict == "unknown"
    assert f"U+{ord(space):04X} does not separate" in unread(image)[0]


def test_such_a_space_in_a_message_does_no_harm(build_image):
    image = build_image(f"{START}RUN echo 'no\u00a0GPU here'")
    assert (image.facts.verdict, unread(image)) == ("cpu", [])
