"""A project: its root, its configuration, and its models, each loaded on demand."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelcheck import limits
from labelcheck.builds.model import BuildFile, DeclaredBuilds
from labelcheck.ci.loader import join_workflows, least_seconds
from labelcheck.ci.model import Job, Workflows
from labelcheck.ci.rewriting.edits import WorkflowEdits
from labelcheck.config import (
    CONFIG_NAME,
    MANIFEST_NAME,
    Config,
    has_pyproject_section,
    load_config,
    marked_root,
    parse_config,
    schema_fault,
)
from labelcheck.engine import blind_spots, pool
from labelcheck.engine.pool import Processes
from labelcheck.engine.store import UnitStore
from labelcheck.engine.units import UnitKey, Units
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.disk import DiskTree
from labelcheck.files.paths import from_system
from labelcheck.files.reads import Memo
from labelcheck.files.tree import LINK_LEAVES_ROOT, OverlayTree, Tree
from labelcheck.findings import BlindSpot
from labelcheck.formats.actions.required_checks import RequiredCheck, read_required_checks
from labelcheck.formats.build import Build
from labelcheck.formats.ignores import Ignore
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.images.from_archive.model import ImageDescription
from labelcheck.images.index import ImageIndex, find_dockerfiles
from labelcheck.images.model import Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.reasons import words_for
from labelcheck.masking import remember_arguments
from labelcheck.reasons import Reason, Why
from labelcheck.source import Source, Span
from labelcheck.workers.comparison import BuiltMatch, compare
from labelcheck.workers.discovery import discover
from labelcheck.workers.doubts import label_doubts
from labelcheck.workers.manifest.rows import Manifest, read_manifest
from labelcheck.workers.model import Fleet, Purpose, Worker, WorkerImage
from labelcheck.workers.purposes import purpose_of
from labelcheck.workers.shipping import Shipment, find_shipment
from labelcheck.workers.unseen import why_unseen
from labelcheck.workloads.model import Workloads
from labelcheck.workloads.unread import unread_formats

if TYPE_CHECKING:  # These are slow to load, so each is imported where it is first needed.
    from labelcheck.ci.analyser import WorkflowAnalyser
    from labelcheck.ci.runs.analyser import Runs
    from labelcheck.formats.compose.reader import ComposeReader
    from labelcheck.images.analyser import ImageAnalyser
    from labelcheck.images.from_archive.alignment import DockerfileStep
    from labelcheck.routing.model import Routing
    from labelcheck.workers.archives import Archive
    from labelcheck.workloads.source import WorkloadFiles

# The units that any process can analyse from their keys alone.
_ANALYSES: dict[str, Callable[["Project", Any], object]] = {
    "dockerfiles": lambda project, _: find_dockerfiles(project.tree, project.config),
    "dockerfile": lambda project, path: project.image_analyser.dockerfile(path),
    "instructions": lambda project, path: project.image_analyser.instructions(path),
    "build": lambda project, build: project.image_analyser.build(build),
    "code": lambda project, key: project.image_analyser.code(*key),
    "gpu sign": lambda project, build: project.image_analyser.gpu_sign(build),
    "copied": lambda project, build: project.image_analyser.copied_files(build),
    "dependency": lambda project, name: project.files.may_depend_on(name),
    "workflow": lambda project, key: project.workflow_analyser.analyse(*key),
}


def find_root(paths: Sequence[Path] = ()) -> Path:
    """Return the nearest folder with a configuration or `.git`, upward from the first path.

    Without one, the root is the current folder or, for a path outside it, that path's folder.
    """
    here = Path.cwd()
    start = Path(os.path.abspath(paths[0])) if paths else here
    start = start if start.is_dir() else start.parent
    return marked_root(paths) or (here if start.resolve().is_relative_to(here) else start)


def _load_config(tree: Tree, file: Path | None, store: UnitStore | None) -> Config:
    """Load the configuration. Validating it is a unit, because the validator is slow to load."""
    run = partial(Units(tree, store).run, "configuration")
    return load_config(tree, file, lambda table: run(repr(table), partial(schema_fault, table)))


def _reopened(
    tree: Tree, config: Source | None, manifest_file: Path | None, store: UnitStore | None
) -> "Project":
    return Project(tree, parse_config(config) if config else Config(), manifest_file, store=store)


class Project:
    """The files under one root, and the results of their analysis. Each part loads on demand."""

    def __init__(
        self,
        tree: Tree,
        config: Config,
        manifest_file: Path | None = None,
        config_file: Path | None = None,
        store: UnitStore | None = None,
    ) -> None:
        self.tree: Tree = tree
        self.config: Config = config
        self.store = store
        self.processes = Processes()
        written = config.source and (config.source.path, config.source.text)
        settings = config._replace(source=None), written, tree.root.name
        self.units = Units(tree, store, settings, self._queries())
        self._builds: Memo[None, DeclaredBuilds] = Memo(tree.recorder)
        self._workflows = Memo[None, Workflows](tree.recorder)
        self.files: ProjectFiles = ProjectFiles(tree, config)
        self.named_manifest = manifest_file
        self.named_config = config_file
        self.built_images: Sequence[ImageDescription] | None = None  # None unless some were given
        self._unused_archives: Sequence[BlindSpot] = ()
        self.rendered: Mapping[str, Source] = {}  # the files of `--workloads`
        for name in config.named_files:
            tree.admit(tree.name_of(tree.file(name.replace("\\", "/"))))
        if manifest_file:
            tree.admit(tree.name_of(manifest_file))

    def _queries(self) -> dict[str, Callable[[str], object]]:
        """Return the look-ups on whose answers a unit may depend, by the word that asks each."""
        return {
            "files": lambda test: self.files.named(getattr(file_names, test)),
            "builds": lambda name: self.images.builds_named(name),
            "callers": lambda path: self.workflows.origins.get(path),
            "steps": lambda path: self.images.steps_of(path),
            "variant": lambda path: self.images.is_variant(path),
        }

    @classmethod
    def load(
        cls, root: Path, config_file: Path | None = None, manifest_file: Path | None = None
    ) -> "Project":
        """Open the working tree. Raises LabelcheckError if the root or configuration is bad."""
        if not root.is_dir():
            raise LabelcheckError(f"the root {root} is not a folder")
        return cls.of_tree(DiskTree(root), config_file, manifest_file)

    @classmethod
    def of_tree(
        cls,
        tree: Tree,
        config_file: Path | None = None,
        manifest_file: Path | None = None,
        store: UnitStore | None = None,
    ) -> "Project":
        """Open any tree. Raises LabelcheckError if its configuration cannot be used."""
        return cls(tree, _load_config(tree, config_file, store), manifest_file, config_file, store)

    def at(self, revision: str) -> "Project":
        """Return the project as it was at a git revision, with its configuration of the time."""
        from labelcheck.files.revision import RevisionTree  # only `diff` needs it

        tree = RevisionTree(self.tree, revision)

        def existing(file: Path | None) -> Path | None:
            return file if file and tree.exists(tree.name_of(file)) else None

        config = self.config  # It stays if it is named, and is new or not tracked.
        config_file = existing(self.named_config)
        if config_file or not self.named_config:
            config = _load_config(tree, config_file, self.store)
        return self._sibling(tree, config, existing(self.named_manifest), config_file)

    def edited(self, sources: Mapping[str, Source]) -> "Project":
        """Return the project as it would be with these files. Nothing is written."""
        tree = OverlayTree(self.tree, sources)
        return self._sibling(tree, self.config, self.named_manifest, self.named_config)

    def _sibling(
        self, tree: Tree, config: Config, manifest_file: Path | None, config_file: Path | None
    ) -> "Project":
        project = Project(tree, config, manifest_file, config_file, self.store)
        project.processes = self.processes
        return project

    def __reduce__(self) -> tuple[object, ...]:
        """Let a spawned process open the same project."""
        return _reopened, (self.tree, self.config.source, self.named_manifest, self.store)

    def with_manifest(self, file: Path, source: Source) -> "Project":
        """Return the project as it would be with this manifest, reusing its images."""
        tree = OverlayTree(self.tree, {source.path: source})
        project = Project(tree, self.config._replace(manifest_optional=False), file)
        project.images = self.images
        return project

    @property
    def manifests_found(self) -> list[str]:
        files = self.tree.files
        if self.config.manifest_optional and MANIFEST_NAME in self.tree.listing.ignored:
            files = [*files, MANIFEST_NAME]
        return [
            path
            for path in files
            if path.rpartition("/")[2].lower() == MANIFEST_NAME and not self.config.excludes(path)
        ]

    @cached_property
    def manifest_path(self) -> str | None:
        """Where the manifest is, or should be if one was named."""
        if self.named_manifest:
            return self.tree.name_of(self.named_manifest)
        if self.config.manifest:
            return self.tree.name_of(self.tree.file(self.config.manifest.replace("\\", "/")))
        found = self.manifests_found
        if len(found) > 1:
            raise LabelcheckError(
                f"found several manifests ({', '.join(found[:5])}); "
                "name one with --manifest, or with `manifest` in the configuration"
            )
        if found and not self.tree.holds(found[0]):
            raise InputError(Span(found[0]), LINK_LEAVES_ROOT)
        return self.tree.resolve(found[0]) if found else None

    @property
    def lacks_optional_manifest(self) -> bool:
        path = self.manifest_path
        return self.config.manifest_optional and not (path and self.tree.is_file(path))

    @cached_property
    def manifest(self) -> Manifest | None:
        """The parsed manifest. Raises LabelcheckError if it is named but absent, or unusable."""
        path = self.manifest_path
        if path is None or self.lacks_optional_manifest:
            return None
        key = (path, tuple(self.images.paths))
        return self.units.run("manifest", key, lambda: read_manifest(self.tree, self.config, *key))

    @cached_property
    def compose(self) -> "ComposeReader":
        from labelcheck.formats.compose.reader import ComposeReader

        return ComposeReader(self.files)

    @property
    def builds(self) -> DeclaredBuilds:
        """The builds that the project describes. A unit that uses them inherits what they read."""
        return self._builds.get(None, self._declare_builds)

    def _declare_builds(self) -> DeclaredBuilds:
        files = self.units.run("build files", None, self._read_build_files)
        # This keeps their secrets out of the cache, even in a run that follows no build.
        remember_arguments(each for file in files for build in file.builds for each in build.args)
        return DeclaredBuilds(files)

    def _read_build_files(self) -> list[BuildFile]:
        # The readers are slow to load, and most edits leave the builds as they were.
        from labelcheck.builds.discovery import read_build_files
        from labelcheck.builds.source import BuildFiles

        files = BuildFiles(self.compose, self._jobs_in)
        return read_build_files(files, self.units.run)

    def _jobs_in(self, path: str) -> list[Job]:
        """Return a workflow's jobs. Their user depends on it and its callers, but on no others."""
        workflows = self.tree.recorder.aside(lambda: self.workflows, f"callers {path}")
        for key in workflows.origins.get(path, ()):
            self.unit("workflow", key)
        return [job for job in workflows.jobs if job.path == path]

    def unit(self, kind: str, key: Any) -> Any:
        """Return the result of a unit of one of the kinds in `_ANALYSES`."""
        if kind == "build":  # A stored result must be masked as a fresh one is.
            remember_arguments(key.args)
        return self.units.run(kind, key, lambda: _ANALYSES[kind](self, key))

    def sequels(self, kind: str, key: Any) -> Iterator[UnitKey]:
        """Yield the unit for a labelled image's code, which reuses the work on its build."""
        if kind == "build" and isinstance(image := self.images.result(key).image, Image):
            config = self.config
            if queue := WorkerImage(image, config.label, None, config.vocabulary).labelled:
                yield "code", (key, queue)

    def prepare(self, kind: str, keys: Sequence[Hashable]) -> None:
        """Say that all these units will be needed, so that other processes may help with them."""
        pool.prepare(self, kind, keys, self.processes)

    @cached_property
    def images(self) -> ImageIndex:
        paths, may_have_images = self.unit("dockerfiles", None)
        return ImageIndex(
            self.config,
            self.tree.recorder,
            paths,
            may_have_images,
            root_name=from_system(self.tree.root.name),
            declared_builds=lambda: self.builds,
            prepare=self.prepare,
            dockerfile=partial(self.unit, "dockerfile"),
            instructions=partial(self.unit, "instructions"),
            result=partial(self.unit, "build"),
            code=partial(self.unit, "code"),
            gpu_sign=partial(self.unit, "gpu sign"),
            copied_files=partial(self.unit, "copied"),
        )

    @cached_property
    def image_analyser(self) -> "ImageAnalyser":
        # A project with no Dockerfiles does not load the code that follows them.
        from labelcheck.images.analyser import ImageAnalyser

        return ImageAnalyser(self.tree, self.images)

    @cached_property
    def fleet(self) -> Fleet:
        rows = self.manifest.rows if self.manifest else ()
        return discover(self.images, rows, partial(why_unseen, self.tree.listing, self._is_folder))

    def _is_folder(self, path: str) -> bool:
        return self.units.run("hidden folder", path, lambda: self.tree.is_real_folder(path))

    @cached_property
    def shipment(self) -> Shipment:
        if not self.images.may_have_images and not self.fleet.workers:
            return Shipment(images=[], blind_spots=[])
        return find_shipment(self.images, self.fleet, self.deployed_purposes)

    @cached_property
    def workloads(self) -> Workloads:
        named = self.files.named
        if not (self.rendered or self.config.charts or named(file_names.may_hold_workloads)):
            return Workloads([], [], [], frozenset(), frozenset())
        from labelcheck.workloads.joining import join_workloads  # Many projects have none.

        rendered = tuple((path, source.text) for path, source in self.rendered.items())
        found = self.units.run("workload files", rendered, self._read_workload_files)
        charts = None
        if self.config.charts or named(file_names.is_chart):
            from labelcheck.workloads.helm.loader import read_charts

            charts = read_charts(self._workload_files, self.units)
        return join_workloads(found, charts, self.images, {w.path for w in self.fleet.workers})

    def _read_workload_files(self) -> Workloads:
        # The readers are slow to load, and most edits leave the workloads as they were.
        from labelcheck.workloads.discovery import read_workload_files

        return read_workload_files(self._workload_files, self.units.run)

    @cached_property
    def _workload_files(self) -> "WorkloadFiles":
        from labelcheck.workloads.source import WorkloadFiles

        return WorkloadFiles(self.compose, self.rendered)

    @cached_property
    def routing(self) -> "Routing | None":
        """The Celery workers and the work that goes to them. None if nothing may run Celery."""
        workloads, files = self.workloads.items, self.files
        is_named = any(map(self.workloads.has_command_with, ("celery", "girder")))
        is_built = any(each.software.builds and each.launches for each in workloads)
        images = [each for each in self.shipment.checked if "celery" in each.default_command]
        if not (is_named or images or (is_built and self.unit("dependency", "celery"))):
            return None
        from labelcheck.routing.discovery import RoutingJoin  # it loads the analysis of Python

        join = RoutingJoin(files, self.units.run, lambda b: self.image_analyser.contents(b))
        return join.routing(workloads, images, self.fleet)

    @cached_property
    def deployed_purposes(self) -> Mapping[Build, Purpose]:
        return self.workloads.purposes

    def purpose_of(self, image: WorkerImage) -> Purpose:
        return purpose_of(image, self.config, self.deployed_purposes)

    def cpu_doubt(self, image: WorkerImage) -> Reason | None:
        """Return why a `cpu` verdict is not enough to send a worker to the cpu queue, if so."""
        purpose = self.purpose_of(image)
        if purpose.hardware == "gpu" and purpose.why:
            return Reason(Why.MEANT_FOR_GPU, purpose.why.message, purpose.why.span)
        return next(label_doubts(image), None) or image.gpu_sign

    @property
    def dockerfiles(self) -> list[str]:
        """The paths of the Dockerfiles that are checked."""
        return sorted({*self.fleet.dockerfiles, *(image.path for image in self.shipment.images)})

    def use_archives(self, archives: Sequence["Archive"]) -> None:
        """Judge each build by its built image, if it has one. No join may have been used yet."""
        from labelcheck.images.from_archive.alignment import steps_of
        from labelcheck.workers.archives import with_archives

        def steps(build: Build) -> Sequence["DockerfileStep"]:
            return self.units.run(
                "build steps", build, lambda: steps_of(self.image_analyser.stages.shipped(build))
            )

        self.images, self._unused_archives = with_archives(self.images, self.fleet, archives, steps)
        del self.fleet  # It holds the guesses.

    @cached_property
    def comparisons(self) -> list[BuiltMatch]:
        return compare(self.fleet, self.built_images) if self.built_images else []

    @property
    def workflows(self) -> Workflows:
        """The join of all workflows. A unit that uses it inherits what they read."""
        return self._workflows.get(None, self._join_workflows)

    def _join_workflows(self) -> Workflows:
        paths = self.files.named(file_names.is_workflow)
        keys, tree = [(path, None) for path in paths], self.tree
        pool.prepare(self, "workflow", keys, self.processes, lambda k: least_seconds(tree, k[0]))
        return join_workflows(self.tree, self.config, lambda *key: self.unit("workflow", key))

    @cached_property
    def workflow_edits(self) -> WorkflowEdits:
        queue = self.config.gpu_queue
        return WorkflowEdits(self.tree, queue, self.units.run, lambda: self.workflows)

    @cached_property
    def workflow_analyser(self) -> "WorkflowAnalyser":
        # A project with no workflows does not load the code that follows them.
        from labelcheck.ci.analyser import WorkflowAnalyser

        return WorkflowAnalyser(self.tree, self.config, self.compose)

    @cached_property
    def runs(self) -> "Runs":
        from labelcheck.ci.runs.analyser import Runs  # only a project with workflows needs it

        return Runs(self.tree, self.units.run, self.workflows, self._jobs_in)

    @cached_property
    def required_checks(self) -> list[RequiredCheck]:
        """The checks that a merge requires. Raises LabelcheckError if their file is unusable."""
        if self.config.required_checks is None:
            return []
        return read_required_checks(self.tree, self.config)

    @property
    def faults(self) -> list[InputError]:
        """Why each file that should have been read was not."""
        return [*self.fleet.faults, *self.workflows.faults]

    @property
    def workers_without_image(self) -> list[Worker]:
        """The workers that match none of the built images, where any were given."""
        if self.built_images is None:
            return []
        compared = {worker.path for each in self.comparisons for worker, _ in each.sources}
        compared.update(each.path for each in self.fleet.images() if each.image.built)
        return [worker for worker in self.fleet.workers if worker.path not in compared]

    def blind_spots(self) -> list[BlindSpot]:
        """Return what the run should have checked and could not see, by path and position."""
        tree, spots = self.tree, set(self._blind_spots())
        reported = {fault.span.path for fault in self.faults}
        reported.update(spot.span.path for spot in spots if spot.is_unread)
        faults = [fault for each in self.shipment.images for fault in each.facts.unread_files]
        unread = blind_spots.unreadable_files(
            tree.listing, self.config, tree.recorder.faults(), faults
        )
        spots.update(spot for spot in unread if spot.span.path not in reported)
        return sorted(spots, key=lambda spot: (spot.span.start, spot.message))

    def _blind_spots(self) -> Iterator[BlindSpot]:
        listing, used = self.tree.listing, self.config.source
        has_section = bool(used and used.path == CONFIG_NAME and has_pyproject_section(self.tree))
        yield from blind_spots.out_of_sight(listing, self.config)
        yield from blind_spots.ignored_settings(listing, self.config, self.manifest_path)
        yield from blind_spots.unread_configurations(listing, self.config, has_section)
        if self.fleet.workers and not self.manifest_path:
            yield from blind_spots.unread_manifests(listing, self.config)
        yield from blind_spots.unmatched_worker_patterns(self.images)
        yield from blind_spots.misspelt_labels(self.images, self.fleet)
        yield from blind_spots.misspelt_runners(self.config, self.workflows)
        yield from blind_spots.limits_reached(self.workflows)
        if self.workflows.jobs:
            yield from self.runs.blind_spots
        if self.config.required_checks is not None:
            yield from blind_spots.unseen_checks(self.config, self.workflows, self.required_checks)
        images = (each.image for each in self.shipment.images)
        yield from blind_spots.bases_under_other_tags(self.images, images)
        yield from self.shipment.blind_spots
        yield from self._unused_archives
        yield from self.workloads.blind_spots
        yield from self.routing.blind_spots if self.routing else ()
        yield from self.units.run("unread formats", None, lambda: unread_formats(self.files))
        for span, cause in (fault for each in self.shipment.checked for fault in each.code.faults):
            is_unread = span.path.endswith(".py")
            yield BlindSpot(
                span, f"an image runs this code, which is not checked: {cause}", is_unread=is_unread
            )
        if self.images.may_have_images:
            yield from self.images.declared.blind_spots
        if self.manifest:
            yield from self.manifest.blind_spots
        for row, why in self.fleet.unseen_rows:
            yield BlindSpot(row.span, f"`{row.title}` is not checked: it is {words_for(why)}")
        for worker in self.workers_without_image:
            if worker.kind == "worker":  # a variant or a template need never be built
                yield BlindSpot(
                    Span(worker.path), "none of the built images given is this worker's"
                )

    def ignores(self) -> Iterator[Ignore]:
        for path in self.dockerfiles:
            yield from self.images.dockerfile(path).ignores
        if self.manifest:
            yield from self.manifest.ignores
        yield from self.workflows.ignores
        yield from self.workloads.ignores
        yield from self.routing.ignores if self.routing else ()

    def source(self, path: str) -> Source | None:
        """Return the text of a file that a finding points at."""
        if self.manifest and self.manifest.path == path:
            return self.tree.read(path, limits.TABLE_BYTES, named=True)
        if self.config.source and self.config.source.path == path:
            return self.config.source
        return self.rendered.get(path) or self.tree.try_read(path)
