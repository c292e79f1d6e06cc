"""Classifies files by their names and folders: Dockerfiles, and the files that may build them."""

import re

CHART = "Chart.yaml"
PLAIN_NAMES = ("Dockerfile", "Containerfile")
_DOCKERFILE = re.compile(
    r"(?:docker|container)file(?:[._-](?P<after>.+))?|(?P<before>.+)\.(?:docker|container)file",
    re.IGNORECASE,
)
# Ignore files, docs, backups, templates, and source code that is merely about Dockerfiles.
_OTHER_KIND = re.compile(
    r"(?:\.(?:dockerignore|containerignore|md|rst|txt|adoc|html|pdf|png|svg|log"
    r"|orig|bak|backup|old|rej|save|sw[po]|tmp|patch|diff"
    r"|j2|jinja2?|template|tmpl|tpl|in|erb|mustache|hbs|ejs|m4|example|sample|dist"
    r"|py|pyc|rb|rs|ts|js|json|ya?ml|toml|sh|snap|vim|el|lua|lock|cfg|conf|ini)|~)$"
    r"|^\w+file[_-].*\.(?:go|java|php|c|cpp|h)$",
    re.IGNORECASE,
)
# With a capital letter, such a name is a Dockerfile for that language.
_OF_A_LANGUAGE = re.compile(r"(?:Docker|Container)file\.(?:py|rb|rs|ts|js|lua)")
_SCRIPT_FOLDERS = ("", "bin", "ci", ".ci", "hack", "hooks", "script", "scripts", "tools", "docker")
_TEST_AFFIX = re.compile(r"(?:^|[._-])tests?$", re.IGNORECASE)


def affix(path: str) -> str | None:
    """Return `M1` for `Dockerfile_M1`, "" for `Dockerfile`, and None for any other kind of file."""
    name = path.rpartition("/")[2]
    match = _DOCKERFILE.fullmatch(name)
    if match is None or name.startswith("._"):
        return None
    if _OTHER_KIND.search(name) and not _OF_A_LANGUAGE.fullmatch(name):
        return None
    return match["after"] or match["before"] or ""


def may_be_dockerfile(path: str) -> bool:
    """Return whether a name, such as `GPUDockerfile`, is a Dockerfile's if a build uses it."""
    name = path.rpartition("/")[2]
    return "dockerfile" in name.lower() and not _OTHER_KIND.search(name)


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folder_name(path: str) -> str:
    """Return the name of the folder that a file lies in, or "" for a file in the root."""
    return folder_of(path).rpartition("/")[2]


def folders_above(path: str) -> list[str]:
    """Return the folders from a file's own folder up to the root."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in reversed(range(len(parts)))]


def is_among_tests(path: str) -> bool:
    return not {"test", "tests"}.isdisjoint(folder_of(path).lower().split("/"))


def is_test_image(path: str) -> bool:
    return is_among_tests(path) or bool(_TEST_AFFIX.search(affix(path) or ""))


def is_compose_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.endswith((".yml", ".yaml")) and "compose" in re.split(r"[._-]", name)


def has_compose_name(path: str) -> bool:
    """Return whether a file is read as Compose by its name. A workflow may have such a name."""
    return is_compose_file(path) and not path.startswith(".github/")


def may_hold_workloads(path: str) -> bool:
    return path.lower().endswith((".yml", ".yaml")) and not path.startswith(".github/workflows/")


def is_named_for_values(path: str) -> bool:
    return "values" in path.lower() and may_hold_workloads(path)


def may_list_dependencies(path: str) -> bool:
    lowered = path.lower()
    return lowered.endswith(("pyproject.toml", "pipfile", "setup.py", "setup.cfg")) or any(
        word in lowered for word in ("requirements", "environment.y", "dockerfile", "containerfile")
    )


def is_python(path: str) -> bool:
    return path.endswith(".py")


def is_chart(path: str) -> bool:
    return path.endswith(CHART) and path.rpartition("/")[2] == CHART


def is_bake_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.endswith((".hcl", ".json")) and "bake" in re.split(r"[._-]", name)


def is_workflow(path: str) -> bool:
    return folder_of(path) == ".github/workflows" and path.endswith((".yml", ".yaml"))


def may_be_script(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    if name.endswith((".sh", ".bash")) or is_makefile(name):
        return True
    return "." not in name and name.islower() and folder.rpartition("/")[2] in _SCRIPT_FOLDERS


def is_makefile(name: str) -> bool:
    return name in ("Makefile", "makefile", "GNUmakefile") or name.endswith(".mk")
