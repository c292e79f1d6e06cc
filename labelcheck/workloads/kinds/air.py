"""Databricks AIR: run files, and the tasks of bundles."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from copy import copy
from fnmatch import fnmatchcase
from functools import cache, reduce

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import join
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.formats.build import Written
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.grouping import grouped
from labelcheck.knowledge.file_names import folder_of
from labelcheck.unknowns import is_known, unknown
from labelcheck.workers.manifest.accelerators import environment_version
from labelcheck.workloads.model import Software, Workload, WorkloadKind
from labelcheck.workloads.source import WorkloadSource

_TERMS = load_data("workloads")["terms"]
_RUN = WorkloadKind("air", "run", terms=_TERMS["air"], is_container=False)
_BUNDLE_TASK = _RUN._replace(terms=_TERMS["bundle"])
_REFERENCE = re.compile(
    r"\$\{(?:var\.([\w-]++)|[^}]{0,200}+)\}|\{\{[^}]{0,200}+\}\}|\$\w++|^<[^<>]*+>$"
)
_BUNDLE_FILES = ("databricks.yml", "databricks.yaml")


class AirRuns(WorkloadSource):
    kind = _RUN
    words = (b"accelerator_type", b"num_accelerators", b"hardware_accelerator")
    broken_file_pattern = (
        r"(?:^|[{,])[ \t]*+(?:num_accelerators|ai_runtime_task|hardware_accelerator)[ \t]*+:"
    )

    @staticmethod
    def is_named(path: str) -> bool:
        return posixpath.basename(path) in _BUNDLE_FILES

    def workloads(self) -> Iterator[Workload]:
        # A job's tasks share its environments, and so do most of a bundle's targets.
        self._software = cache(self._read_software)
        for root in self._documents():
            self._variables: dict[str, str] = {}
            yield from self._run(root)
            yield from self._tasks(root)

    def _documents(self) -> list[Node]:
        """Return the file's documents. A bundle's root file gives one, with its includes merged."""
        documents = self.documents(self.path)
        if not (documents and self.is_named(self.path)):
            return documents
        folder = folder_of(self.path)
        paths = [self.path]
        for entry in documents[0].items_at("include"):
            pattern = join(folder, entry.text) or ""
            near = self.files.tree.files_under(re.split(r"[*?[]", pattern)[0]) if pattern else []
            self.budget.spend(len(near), self.path)
            paths += [path for path in near if _is_match(path, pattern)]
        with_tasks = {path for path in paths if self.has_marks(self.files.glance(path))}
        if not with_tasks:
            return []
        self.result.included.update(with_tasks - {self.path})
        included = list(dict.fromkeys(paths))[1:]
        parts = (each for path in included for each in self.documents(path, is_expected=True)[:1])
        return [reduce(_merged, parts, documents[0])]

    def _run(self, root: Node) -> Iterator[Workload]:
        is_named = root.get("experiment_name") and root.text_at("compute", "accelerator_type")
        if root.get("compute", "num_accelerators") or (is_named and root.get("command")):
            name = root.get("experiment_name") or root
            image = self._written(root.get("environment", "docker_image", "url"))
            run = Workload(_RUN, name.text_at() or "run", name.span, image=image)
            yield self._completed(run, root.fields["compute"], root.get("environment"))

    def _tasks(self, root: Node) -> Iterator[Workload]:
        """Yield a bundle's tasks as each target deploys them. Targets that agree share a task."""
        targets: Mapping[str, Node | None]
        targets = root.fields_at("targets") or root.fields_at("environments")
        targets = targets or {"": None}
        variants: dict[object, tuple[Workload, dict[str, None]]] = {}
        for name, target in targets.items():
            self._variables = _variables(root, target)
            jobs = root.get("resources", "jobs")
            if target and (overrides := target.get("resources", "jobs")):
                jobs = _merged(jobs, overrides) if jobs else overrides
            self.budget.spend(len(self._variables) + (jobs.size if jobs else 0), self.path)
            for job in jobs.fields.values() if jobs else ():
                for at, task in enumerate(self._job(job)):
                    values = (task.image, task.request, task.accelerator, task.env_version)
                    faults = (task.request_faults, task.software.reasons)
                    key = (job.span, at, task.span, values, faults)
                    variants.setdefault(key, (task, {}))[1][name] = None
        for task, names in variants.values():
            if not self.files.is_excluded(task.span.path):
                is_shared = len(names) == len(targets)
                yield task if is_shared else task._replace(name=f"{task.name} ({', '.join(names)})")

    def _job(self, job: Node) -> Iterator[Workload]:
        # Two environments with one key are not merged, and nothing says which of them is used.
        environments = grouped(job.items_at("environments"), lambda e: e.text_at("environment_key"))
        specs = {key: each[0].get("spec") for key, each in environments.items() if len(each) == 1}
        tasks = grouped(job.items_at("tasks"), lambda task: task.text_at("task_key") or object())
        for parts in tasks.values():
            task = reduce(_merged, parts)
            yield from self._task(task.get("for_each_task", "task") or task, specs)

    def _task(self, task: Node, specs: Mapping[str, Node | None]) -> Iterator[Workload]:
        name, spec = task.get("task_key") or task, specs.get(task.text_at("environment_key"))
        image = self._written(task.get("ai_runtime_task", "docker_image_url"))
        run = Workload(_BUNDLE_TASK, name.text or "task", name.span, image=image)
        for holder in (*task.items_at("ai_runtime_task", "deployments"), task):
            compute = holder.get("compute")
            if compute and (holder is not task or compute.get("hardware_accelerator")):
                yield self._completed(run, compute, spec)

    def _completed(self, run: Workload, compute: Node, environment: Node | None) -> Workload:
        """Return the run with its request, its environment's version and its software."""
        kind = self._written(compute.get("accelerator_type") or compute.get("hardware_accelerator"))
        count = self._written(compute.get(run.term("gpus")))
        request, places = GpuRequest((kind or compute).span), {}
        if kind and is_known(kind.text):
            run, places["accelerator"] = run._replace(accelerator=kind.text), kind.span
        if count and (whole := re.fullmatch(r"([-+]?[0-9]{1,9})(?:\.0*)?", count.text)):
            request, places["gpus"] = request._replace(gpus=int(whole[1])), count.span
        elif count and is_known(count.text):
            message = f"`{run.term('gpus')}` must be a whole number, not `{count.text}`"
            fault = Problem(count.span, message, consequence="the run will be refused")
            run = run._replace(request_faults=(fault,))
        if environment:
            lines = filter(None, map(self._written, environment.items_at("dependencies")))
            run = run._replace(software=self._software(tuple(lines)))
            if version := self._written(environment.get(run.term("env_version"))):
                run = run._replace(env_version=environment_version(version.text))
                places["env_version"] = version.span
        return run._replace(request=request, places=places)

    def _read_software(self, lines: tuple[Written, ...]) -> Software:
        """Judge the packages that are installed over the platform's own GPU environment."""
        if not lines:
            return Software()
        # The installers are slow to load, and most projects with YAML files have no AIR runs.
        from labelcheck.images.from_dockerfile.listed import assess_listed

        try:
            facts = assess_listed(lines, self.files.tree, self.budget)
        except InputError as error:
            if self.budget.is_spent:
                raise
            place = error.span if error.span.path else lines[0].span
            self.note(place, f"its dependencies are not read: {error.cause}")
            return Software()
        capable = [each for each in facts.frameworks if each.kind != "cpu"]
        return Software(
            hardware="gpu" if capable else "cpu" if facts.cpu_builds else "unknown",
            reasons=tuple(each.note for each in capable or facts.cpu_builds),
            platform="CUDA",
            evidence=(facts,),
        )

    def _written(self, node: Node | None) -> Written | None:
        """Return a scalar's text, with the values that the present target gives its variables."""

        def value(match: re.Match[str]) -> str:
            text = self._variables.get(match[1] or "", "")
            is_plain = 0 < len(text) <= limits.BUNDLE_VARIABLE_CHARS and not _REFERENCE.search(text)
            return text if is_plain else unknown(match[0].strip("${}<> "))

        if node is None or not node.text_at():
            return None
        return Written(_REFERENCE.sub(value, node.text), node.span)


def _is_match(path: str, pattern: str) -> bool:
    """Match a path as Go's `filepath.Glob` does, in which `**` is no more than `*`."""
    parts, wanted = path.split("/"), pattern.split("/")
    return len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))


def _merged(first: Node, second: Node) -> Node:
    """Merge two parts of a bundle. Lists are joined, and the second's scalars win."""
    if second.is_null:
        return first
    if first.kind != second.kind or first.kind == "scalar":
        return second
    merged = copy(first)
    merged.size, merged.items = first.size + second.size, [*first.items, *second.items]
    merged.keys = {**second.keys, **first.keys}
    merged.fields = dict(first.fields) | {
        name: _merged(first.fields[name], value) if name in first.fields else value
        for name, value in second.fields.items()
    }
    return merged


def _variables(root: Node, target: Node | None) -> dict[str, str]:
    """Return each variable's value under a target. One that is looked up, or complex, is empty."""
    values = {
        name: "" if each.get("lookup") else each.text_at("default")
        for name, each in root.fields_at("variables").items()
    }
    for name, each in (target.fields_at("variables") if target else {}).items():
        if not each.is_null:
            values[name] = each.text or each.text_at("default")
    return values
