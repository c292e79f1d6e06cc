"""Judges a list of requirements that a platform installs over its own GPU environment."""

from collections.abc import Iterator, Sequence

from labelcheck import limits
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.build import Written, local_path
from labelcheck.formats.dependencies.requirements import (
    RequirementList,
    read_lines,
    read_requirements,
)
from labelcheck.images.facts import ImageFacts, Installer
from labelcheck.images.from_dockerfile.environments import Site, site_packages
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem
from labelcheck.images.from_dockerfile.installers.python.indexes import Sources
from labelcheck.images.from_dockerfile.installers.python.resolution import Install
from labelcheck.images.from_dockerfile.installers.python.wheels import install
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.images.from_dockerfile.verdict import VerdictBuilder
from labelcheck.images.model import StageLog
from labelcheck.knowledge.bases import BaseImage
from labelcheck.knowledge.file_names import folder_of
from labelcheck.limits import Budget

_DEPENDENCY_STEPS = 25  # what resolving one dependency costs


def assess_listed(lines: Sequence[Written], tree: Tree, budget: Budget) -> ImageFacts:
    """Return what these requirements install. Raises InputError where pip would refuse them."""
    budget.spend(_DEPENDENCY_STEPS * len(lines), lines[0].span.path)
    listings = list(
        _with_includes(read_lines((each.text, each.span) for each in lines), tree, set(), budget)
    )
    note = Note(lines[0].span, "the platform supplies CUDA")
    state = StageState(BaseImage("gpu", note.message), note, StageLog(note, []), FileSystem(budget))
    sources = Sources(options=[option for each in listings for option in each.options])
    run = Install(Site(site_packages(state.python)), note.span, "pip", sources, constraints={})
    run = run._replace(installer=Installer(program=""))  # the platform runs it
    install(state, [wanted for each in listings for wanted in each.requirements], run)
    builder = VerdictBuilder(state)
    cuda, cuda_reason = builder.cuda()
    return ImageFacts(
        verdict="unknown",
        cuda=cuda,
        cuda_reason=cuda_reason,
        frameworks=tuple(builder.frameworks),
        cpu_builds=tuple(builder.cpu_builds()),
    )


def _with_includes(
    listing: RequirementList, tree: Tree, seen: set[str], budget: Budget
) -> Iterator[RequirementList]:
    yield listing
    for include in listing.includes:
        path = local_path(folder_of(include.span.path), include.path)
        is_new = path not in seen and len(seen) < limits.CALL_DEPTH
        if include.kind == "requirements" and path and is_new and tree.is_file(path):
            seen.add(path)
            source = tree.read(path)
            budget.spend(len(source.text) // 10, path)  # Many lists may include the same file.
            yield from _with_includes(read_requirements(source), tree, seen, budget)
