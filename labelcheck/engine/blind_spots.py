"""Finds what a project seems to ask to have checked, and a run cannot see.

Each reader notes its own blind spots. These are the ones that show only between two models.
"""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from labelcheck.ci.model import Workflows
from labelcheck.config import CONFIG_NAME, MANIFEST_NAME, PYPROJECT, Config
from labelcheck.errors import nearest
from labelcheck.files import globs
from labelcheck.files.tree import Listing, Unseen
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.actions.required_checks import RequiredCheck
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Why
from labelcheck.source import Span
from labelcheck.unknowns import is_known
from labelcheck.workers.discovery import lies_among_workers
from labelcheck.workers.model import Fleet, is_misspelling

_CONFIG_SUFFIXES = (".toml", ".tml", ".yml", ".yaml", ".json", ".ini", ".cfg", ".txt", "rc")
_SAVED_MANIFESTS = ("workers.csv", "workers.txt", "workers.tsv.csv", "workers.tsv.txt")
# A file with another name may be a program or data. A large shell script is often an installer.
_TEXT_SUFFIXES = (".py", ".toml", ".cfg", ".conf", ".env", ".hcl", ".yml", ".yaml", "ignore")


def out_of_sight(listing: Listing, config: Config) -> Iterator[BlindSpot]:
    for part in listing.unseen:
        if not config.excludes(part.path) and _may_matter(part, config):
            yield BlindSpot(Span(part.path), f"not checked: it is {part.cause}")


def _may_matter(part: Unseen, config: Config) -> bool:
    if part.files is None:
        return True
    files = [path for path in part.files if not config.excludes(path)]
    if part.is_alias:  # they are checked under their own names, but perhaps not as workers
        return any(file_names.affix(p) is not None and lies_among_workers(p, config) for p in files)
    return any(
        file_names.affix(path) is not None or path.endswith((".yml", ".yaml", ".hcl", ".tsv"))
        for path in files
    )


def unreadable_files(
    listing: Listing, config: Config, unread: Iterable[Note], unparsed: Iterable[Note]
) -> Iterator[BlindSpot]:
    """Yield the files that a reader needed, but could not read or parse."""
    for span, cause in (*unparsed, *(each for each in unread if _is_text(each.span))):
        if not (listing.why_hidden(span.path) or config.excludes(span.path)):
            yield BlindSpot(span, f"not read: {cause}", is_unread=True)


def _is_text(fault: Span) -> bool:
    path = fault.path
    if path.endswith((".sh", ".bash")):  # An installer's payload never begins on its first line.
        return fault.line == 1 and fault.end_column is not None
    return path.endswith(_TEXT_SUFFIXES) or file_names.is_makefile(path.rpartition("/")[2])


def ignored_settings(listing: Listing, config: Config, manifest: str | None) -> Iterator[BlindSpot]:
    """Yield the configuration and the manifest, where they are unread because git ignores them."""
    for name, used, option in (
        (CONFIG_NAME, config.source, "--config"),
        (MANIFEST_NAME, manifest, "--manifest"),
    ):
        if not used and name in listing.ignored:
            message = f"not read: it is {listing.why_ignored}; commit it, or name it with {option}"
            yield BlindSpot(Span(name), message)


def unread_manifests(listing: Listing, config: Config) -> Iterator[BlindSpot]:
    """Yield the files that look like the manifest as a spreadsheet program would save it."""
    for path in listing.files:
        if path.rpartition("/")[2].lower() in _SAVED_MANIFESTS and not config.excludes(path):
            message = f"not read as the manifest: call it {MANIFEST_NAME}, or set `manifest` to it"
            yield BlindSpot(Span(path), message)


def unread_configurations(
    listing: Listing, config: Config, has_section: bool
) -> Iterator[BlindSpot]:
    """Yield the unread configurations. `has_section` says that pyproject.toml has one."""
    used = config.source.path if config.source else None
    if has_section:
        yield BlindSpot(Span(PYPROJECT), f"[tool.labelcheck] is not read, since {used} comes first")
    if used not in (None, CONFIG_NAME, PYPROJECT):
        return  # it was named on the command line
    for path in listing.files:
        if "/" not in path and path != CONFIG_NAME and _is_like_configuration(path, used):
            yield BlindSpot(Span(path), f"not read: the configuration is called {CONFIG_NAME}")


def _is_like_configuration(name: str, used: str | None) -> bool:
    """Return whether a name is nearly the configuration's. If one is in use, only TOML counts."""
    name = name.lower().lstrip(".")
    if not name.endswith(".toml" if used else _CONFIG_SUFFIXES) or name == "labelcheck.json":
        return False
    return nearest(name.partition(".")[0], ["labelcheck"], 0.85) is not None and (
        not used or name.count(".") == 1
    )


def unmatched_worker_patterns(index: ImageIndex) -> Iterator[BlindSpot]:
    for pattern in index.config.workers or ():
        if not any(globs.matches(path, pattern) for path in index.paths):
            place = index.config.locate("workers", pattern)
            yield BlindSpot(place, f"the `workers` pattern {pattern} matches no Dockerfile")


def misspelt_labels(index: ImageIndex, fleet: Fleet) -> Iterator[BlindSpot]:
    """Yield the misspelt label keys that keep Dockerfiles from being workers."""
    wanted = index.config.label
    for path, reason in fleet.left_out.items():
        if reason.why in (Why.EXCLUDED, Why.TEST_IMAGE):
            continue
        for key, (_, span) in index.dockerfile(path).labels:
            if is_misspelling(key, wanted):
                yield BlindSpot(span, f"not checked as a worker: `{key}` is not `{wanted}`")


def misspelt_runners(config: Config, workflows: Workflows) -> Iterator[BlindSpot]:
    """Yield each unused `[runners]` entry that seems to be meant for a job's runner."""
    legs = [leg for job in workflows.jobs for leg in job.readings] if config.runners else []
    used = {label.lower() for leg in legs for label in leg.runner.labels}
    unlisted = sorted({label for leg in legs for label in leg.runner.unlisted})
    for entry in config.runners:
        if any(fnmatchcase(label, entry.lower()) for label in used):
            continue
        parts = entry.lower().split("+")  # as `labelcheck jobs` prints a list of labels
        if used.issuperset(parts):
            message = f"not used: `{entry}` joins several labels; name just one of them"
            yield BlindSpot(config.locate("runners", entry), message)
        elif label := nearest(entry, unlisted, 0.8):
            message = f"no job runs on `{entry}`, and `{label}` has no entry; is one misspelt?"
            yield BlindSpot(config.locate("runners", entry), message)


def limits_reached(workflows: Workflows) -> Iterator[BlindSpot]:
    for leg in (leg for job in workflows.jobs for leg in job.readings):
        for gap in leg.trace.gaps:
            if gap.reason.why is Why.LIMIT_REACHED and leg.runner.has_gpu is not False:
                message = f"not followed to its end: {gap.reason.subject}"
                yield BlindSpot(gap.chain[-1].span, message)


def bases_under_other_tags(index: ImageIndex, images: Iterable[Image]) -> Iterator[BlindSpot]:
    for image in images:
        if not is_known(image.base) or classify(image.base, index.config.bases).recognised:
            continue
        wanted = Reference.parse(image.base)
        others = [
            f"{given.name}:{given.tag or 'latest'}"
            for given, build in index.declared.by_name.get(wanted.short_name, ())
            if given.name == wanted.name and build.dockerfile not in image.stage.dockerfiles
        ]
        if others:
            other = next((each for each in others if each.startswith(image.base)), others[0])
            message = f"what {image.base} holds is unknown: the project builds {other} instead"
            yield BlindSpot(image.stage.base_span, message)


def unseen_checks(
    config: Config, workflows: Workflows, required: Sequence[RequiredCheck]
) -> Iterator[BlindSpot]:
    if not required:
        yield BlindSpot(config.locate("required_checks"), "this names no check of GitHub Actions")
    for check in required:
        if workflows.unread and not workflows.may_report(check.name):
            message = f"only {workflows.unread[0]}, which is not read, could report `{check.name}`"
            yield BlindSpot(check.span, message)
