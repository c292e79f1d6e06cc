"""The options that several commands share, and the project that they name."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from labelcheck import limits
from labelcheck.cli import console, processes
from labelcheck.cli.cache import open_store
from labelcheck.config import CONFIG_NAME, marked_root
from labelcheck.errors import LabelcheckError
from labelcheck.files.cache_folder import CacheFolder
from labelcheck.files.disk import DiskTree
from labelcheck.files.text import decode
from labelcheck.files.tree import Tree, too_large
from labelcheck.source import Source

if TYPE_CHECKING:
    from labelcheck.project import Project

Root = Annotated[
    Path | None,
    typer.Option(
        "--root",
        metavar="DIR",
        help="The project's root. Default: the nearest folder with a configuration or .git.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The configuration file. Default: labelcheck.toml or pyproject.toml in the root.",
    ),
]
Format = Annotated[Literal["text", "json"], typer.Option("--format", help="The output format.")]
ReportFormat = Annotated[
    Literal["text", "json", "github", "sarif", "gitlab"], typer.Option(help="The output format.")
]
Output = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the report to FILE instead of standard output."),
]
Select = Annotated[list[str] | None, typer.Option(metavar="RULE,...", help="Run only these rules.")]
FailOn = Annotated[
    Literal["error", "warning"] | None,
    typer.Option(
        "--fail-on",
        help="Exit with 1 for findings of this severity or higher. Default: the `fail_on` "
        "setting, or else error.",
    ),
]
Rendered = Annotated[
    list[str] | None,
    typer.Option(
        "--workloads",
        metavar="FILE",
        help="Also read workloads from FILE, such as the output of `kustomize build`. "
        "Repeatable; - is standard input.",
    ),
]
Baseline = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Hide the findings that are recorded in FILE.")
]
ShowAll = Annotated[
    bool, typer.Option("--all", help="Also show the rows that are hidden by default.")
]
NoCache = Annotated[
    bool,
    typer.Option(
        "--no-cache", envvar="LABELCHECK_NO_CACHE", help="Do not read or write the cache."
    ),
]
Quiet = Annotated[
    bool,
    typer.Option(
        "--quiet",
        "-q",
        help="Print nothing when all is well, and count unread files instead of listing "
        "them. Affects only the text format.",
    ),
]
Tracked = Annotated[
    bool, typer.Option("--tracked", help="Leave out the files that git does not track.")
]
Hints = Annotated[
    bool,
    typer.Option("--hints", help="Also show hints: possible faults that depend on an assumption."),
]
Diff = Annotated[
    bool,
    typer.Option(
        "--diff", help="Print a patch instead of writing. Exit with 1 if there is a change."
    ),
]


class CheckOptions(NamedTuple):
    images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Also check built images, from a `docker save` archive or an OCI archive or "
            "layout. The output of `docker image inspect` gives only their labels. "
            "Repeatable; - is standard input.",
        ),
    ] = None
    workloads: Rendered = None
    baseline: Baseline = None
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Record the current findings in the baseline.")
    ] = False
    format: ReportFormat = "text"
    output: Output = None
    select: Select = None
    hints: Hints = False
    fail_on: FailOn = None
    all: Annotated[
        bool, typer.Option("--all", help="Show every finding, without grouping similar ones.")
    ] = False
    tracked: Tracked = False
    quiet: Quiet = False


class FixOptions(NamedTuple):
    diff: Diff = False
    unsafe: Annotated[
        bool,
        typer.Option("--unsafe", help="Also make fixes that labelcheck cannot prove to be right."),
    ] = False
    workflows: Annotated[
        bool,
        typer.Option(
            "--workflows",
            help="Also rewrite workflows, to move jobs to the GPU queue and cancel superseded "
            "runs.",
        ),
    ] = False
    format: Format = "text"
    hints: Hints = False
    fail_on: FailOn = None
    tracked: Tracked = False
    quiet: Quiet = False


class Place(NamedTuple):
    """Where a project is, before anything in it is read."""

    tree: DiskTree
    config: Path | None
    manifest: Path | None
    scopes: list[str]  # the paths from the command line, as the project names them
    cache: CacheFolder | None

    def open(self, tree: Tree | None = None, is_compared: bool = False) -> "Project":
        """Read the configuration, and return the project. `tree` may be another view of it.

        A project that `is_compared` with a changed one shares its units, even with no cache.
        """
        # A cached run never loads the analysis.
        from labelcheck.checker import validate_rule_names
        from labelcheck.project import Project

        store = open_store(self.cache, self.tree) if self.cache or is_compared else None
        project = Project.of_tree(tree or self.tree, self.config, self.manifest, store)
        project.processes = processes.allowed()
        if tree is None:  # A revision may name a rule that no longer exists.
            validate_rule_names(project.config)
        return project

    def warn_of_hidden_paths(self) -> None:
        """Name each path from the command line that is not checked, as one that git ignores."""
        for path in self.scopes:
            if not self.tree.exists(path) and (why := self.tree.why_hidden(path)):
                console.tell(f"warning: {path} is not checked: it is {why}")

    @property
    def names(self) -> object:
        """The paths from the command line, as a part of the cache's key."""
        return self.scopes, [
            file and self.tree.name_of(file) for file in (self.config, self.manifest)
        ]


class ProjectOptions(NamedTuple):
    root: Root = None
    config: ConfigFile = None
    manifest: Annotated[
        Path | None,
        typer.Option(
            "--manifest",
            metavar="FILE",
            envvar="LABELCHECK_MANIFEST",
            help="The list of workers and their queues. Default: the project's workers.tsv.",
        ),
    ] = None
    no_cache: NoCache = False

    def locate(self, paths: Sequence[Path] = (), tracked: bool = False) -> Place:
        """Return where the project is. `paths` must exist, and the first shows where to look."""
        paths = [located(path, self.root) for path in paths]
        root, manifest = self.root or marked_root(paths), self.manifest
        if root is None:  # with no repository there is no cache, so the analysis is loaded anyway
            from labelcheck.project import find_root

            root = find_root(paths)
        if not root.is_dir():
            raise LabelcheckError(f"the root {root} is not a folder")
        if manifest and not manifest.exists() and (root / manifest).exists():
            manifest = root / manifest
        tree = DiskTree(root, reads_untracked=not tracked)
        if tracked and (root / CONFIG_NAME).is_file():
            tree.admit(CONFIG_NAME)  # Settings apply at once, even before they are committed.
        cache = None if self.no_cache else CacheFolder.of(tree.root)
        return Place(tree, self.config, manifest, list(map(tree.name_of, paths)), cache)

    def open(self, paths: Sequence[Path] = ()) -> "Project":
        return self.locate(paths).open()


def add_rendered(project: "Project", names: Sequence[str] | None) -> None:
    """Give the project the files of `--workloads`."""
    sources = [
        read_input(name, limits.TABLE_BYTES, project.tree.name_of(Path(name)))
        for name in dict.fromkeys(names or ())
    ]
    project.rendered = {source.path: source for source in sources}
    if sources:
        project.units.depend_on([(source.path, source.text) for source in sources])


def read_input(name: str, limit: int, called: str = "") -> Source:
    """Read a file that the command line names. It may be a pipe, and `-` is standard input."""
    if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise LabelcheckError("- reads standard input, but nothing is piped to it")
    called = "<stdin>" if name == "-" else called or name
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise LabelcheckError(f"{name} cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise too_large(called, limit)
    return decode(called, data)


def scopes(project: "Project", paths: Sequence[Path]) -> list[str]:
    """Return paths from the command line as the project names them."""
    return [project.tree.name_of(located(path, project.tree.root)) for path in paths]


def located(path: Path, root: Path | None) -> Path:
    """Return a path as seen from the current folder or, if only that finds it, from the root."""
    for candidate in (path, root / path if root else path):
        if os.path.lexists(candidate):
            return candidate
    raise LabelcheckError(f"{path} does not exist")
