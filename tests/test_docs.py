"""The docs must show what the product does. `--snapshot-update` rewrites them to match."""

import ast
import re
import shlex
import shutil
from difflib import unified_diff
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest

from labelcheck.config import parse_config
from labelcheck.files.schema import load_schema
from labelcheck.project import Project
from labelcheck.rules.catalogue import all_rules
from labelcheck.source import Source
from tests.rules.test_examples import FILE

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
GUIDES = sorted(f"docs/guides/{page.name}" for page in ROOT.glob("docs/guides/*.md"))
SESSION = re.compile(r"(?<=^```console\n)\$ labelcheck .*?(?=^```$)", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture
def hold(request):
    def hold(page, expected):
        if request.config.option.update_snapshots:
            (ROOT / page).write_text(expected, encoding="utf-8")
        assert read(page) == expected

    return hold


@pytest.mark.parametrize("page", [page for page in PAGES if SESSION.search(read(page))])
def test_the_output_that_is_shown(page, project, hold):
    shutil.copytree(ROOT / "fixtures", "fixtures")

    def replay(session):
        commands = re.findall(r"^\$ (?:.*\\\n)*.*\n", session[0], re.MULTILINE)
        runs = [project.run(*shlex.split(each.replace("\\\n", ""))[2:]) for each in commands]
        assert all(run.out for run in runs), runs
        return "".join(command + run.out for command, run in zip(commands, runs, strict=True))

    hold(page, SESSION.sub(replay, read(page)))


RULES_INTRODUCTION = """\
# Rules

<!-- Generated from the rules' docstrings by tests/test_docs.py. -->

In each example, the `-` and `+` lines correct the fault. `labelcheck rules` lists the rules, and
`labelcheck rules NAME` prints one with its files in full.
[Configuration](configuration.md) explains how to change a severity or silence a finding.

"It must know" says what a rule needs for a finding.
With less, it gives a [hint](hints.md) or nothing.
"""
AREAS = {
    "images": "Images",
    "workloads": "Workloads and resources",
    "workers": "Workers",
    "routing": "Celery",
    "jobs": "Workflows",
    "coverage": "General",
}


def correction(bad, good):
    """Return a rule's two examples as one diff, which also shows the files that do not change."""
    before, after = dict(FILE.findall(bad)), dict(FILE.findall(good))
    lines = []
    for path, text in (before | after).items():
        old, new = before.get(path, "").splitlines(), text.splitlines()
        changes = list(unified_diff(old, new, n=4, lineterm=""))[3:]
        lines += [f"--- {path}", *(changes or (f" {line}" for line in new))]
    return "\n".join(["```diff", *map(str.rstrip, lines), "```"])


def test_the_rule_reference(hold):
    rules = sorted(all_rules().values())
    links = {area: [] for area in AREAS}
    for rule in rules:
        links[rule.check.__module__.split(".")[2]].append(f"[{rule.name}](#{rule.name})")
    index = "".join(f"- **{AREAS[area]}:** {', '.join(own)}\n" for area, own in links.items())
    sections = [RULES_INTRODUCTION, index]
    for rule in rules:
        text, bad, good = re.split(r"\n(?:Bad|Good):\n", rule.documentation)
        severity = f"**{rule.severity.capitalize()}.**"
        sections.append(f"## {rule.name}\n\n{severity} {text}\n{correction(bad, good)}\n")
    hold("docs/rules.md", "\n".join(sections))


def prose(file):
    return re.sub(r"(?ms)^(`{3,}).*?^\1$", "", file.read_text(encoding="utf-8"))


def anchors(file):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(file))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", [*PAGES, *GUIDES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    def is_broken(path, anchor):
        target = (ROOT / page).parent / path if path else ROOT / page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(ROOT / page))
    assert [link for link in links if is_broken(*link)] == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] + GUIDES if f"({page})" not in read("README.md")] == []


def test_the_sample_configurations_are_valid_and_have_every_key():
    samples = re.findall(r"```toml\n(.*?)```", read("docs/configuration.md"), re.DOTALL)
    parsed = [parse_config(Source("labelcheck.toml", sample)) for sample in samples]
    assert parsed[0].runners
    shown = "".join(samples)
    keys = load_schema("config")["properties"]
    assert [key for key in keys if not re.search(rf"^\[*{key}\b", shown, re.MULTILINE)] == []


def test_the_offered_names_exist():
    table = read("docs/architecture.md").partition("## What Python programs may use")[2]
    rows = re.findall(r"^\| `(labelcheck[\w.]*)` \| (.*) \|$", table, re.MULTILINE)
    assert len(rows) > 5
    for module, names in rows:
        for name in re.findall(r"`([\w.]+)`", names):
            assert attrgetter(name)(import_module(module))


def example(heading, language):
    section = read("docs/architecture.md").partition(f"## {heading}\n")[2]
    return re.search(rf"^(`{{3,}}){language}\n(.*?)^\1$", section, re.MULTILINE | re.DOTALL)[2]


def test_the_paths_in_the_architecture_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.toml))`", read("docs/architecture.md"))
    known = [f"/{path.relative_to(ROOT)}" for path in ROOT.glob("[lt]*/**/*")]
    missing = [p for p in paths if not any(f"{k}/".endswith(f"/{p.rstrip('/')}/") for k in known)]
    assert len(paths) > 30
    assert set(missing) == {"labelcheck/", "tests/"}  # the two roots themselves


def test_the_example_of_a_rule(project):
    names = {}
    exec(example("Adding a rule", "python"), names)
    rule = names["untagged_base"]
    for base, expected in (("debian", 1), ("debian:12", 0)):
        project.write({"workers/crop/Dockerfile": f"FROM {base}\n"})
        [subject] = rule.subjects(Project.load(project.root))
        assert len(list(rule.check(subject))) == expected


def test_the_example_of_an_image(project):
    text = example("What an image holds", "dockerfile")
    for copied, verdict in (("/bundle", "gpu"), ("/bundle/bin", "cpu")):
        project.write({"Dockerfile": text.replace("build /bundle", f"build {copied}")})
        assert project.json("explain", "Dockerfile")["verdict"] == verdict


def test_the_example_of_a_poll(project):
    workflow = "on: push\njobs: {t: {runs-on: [self-hosted, gpu], steps: [run: bash wait.sh]}}"
    script = example("How a job gets its GPUs", "sh")
    project.write({".github/workflows/ci.yml": workflow, "wait.sh": script})
    assert "adhoc (poll)" in project.run("jobs").out


@pytest.mark.parametrize("script", sorted(ROOT.glob("[bf]*/*.py")), ids=lambda path: path.name)
def test_the_benchmarks_and_the_fuzzer_import_names_that_exist(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("labelcheck"):
            exec(ast.unparse(node), {})
