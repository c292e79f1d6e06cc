"""Databricks AIR: run files, and the tasks of bundles."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.tree import OverlayTree, Tree
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note, Problem
from labelcheck.formats.build import Written
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source
from labelcheck.unknowns import is_known, unknown
from labelcheck.workers.manifest.accelerators import environment_version
from labelcheck.workloads.effort import STEP_CHARS
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.model import Software, Workload
from labelcheck.workloads.software import listed_software

_TELLTALE = r"(?:^|[{,])[ \t]*+(?:num_accelerators|ai_runtime_task|hardware_accelerator)[ \t]*+:"
_REFERENCE = re.compile(r"\$\{(?:var\.([\w-]++)|[^}]{0,200}+)\}|\{\{[^}]{0,200}+\}\}")
_RUN_STEPS = 50
_DEPENDENCY_STEPS = 50
_LINE_STEPS = 5  # of a requirements file, where most lines are hashes or comments


def read_air(files: WorkloadFiles) -> list[Workload]:
    budget, found = Budget(limits.AIR_STEPS, "the AIR files"), []
    for path in files.of("air"):
        try:
            documents = (
                _Document(root, files, budget) for root in files.documents(path, _TELLTALE)
            )
            found += [run for document in documents for run in document.workloads()]
        except LimitReached as error:
            files.note_fault(error)
    return found


class _MeteredTree(OverlayTree):
    """Spends for each file that is read, since every environment may include the same ones."""

    def __init__(self, base: Tree, budget: Budget) -> None:
        super().__init__(base, {})
        self._budget = budget

    def load(self, path: str, limit: int) -> Source:
        source = super().load(path, limit)
        steps = _LINE_STEPS * len(source.line_starts) + len(source.text) // STEP_CHARS
        self._budget.spend(steps, path)
        return source


class _Document:
    """Raises LimitReached."""

    def __init__(self, root: Node, files: WorkloadFiles, budget: Budget) -> None:
        self.root = root
        self.files = files
        self._budget = budget
        self._software = cache(self._read_software)  # a job's tasks share its environments

    def workloads(self) -> Iterator[Workload]:
        root = self.root
        is_named = root.get("experiment_name") and root.text_at("compute", "accelerator_type")
        if root.get("compute", "num_accelerators") or (is_named and root.get("command")):
            yield self._run()
        for scope in (root, *root.fields_at("targets").values()):
            for job in scope.fields_at("resources", "jobs").values():
                specs = {
                    each.text_at("environment_key"): each.get("spec")
                    for each in reversed(job.items_at("environments"))
                }
                for task in job.items_at("tasks"):
                    yield from self._task(task.get("for_each_task", "task") or task, specs)

    def _run(self) -> Workload:
        root, name = self.root, self.root.get("experiment_name")
        run = Workload("air", root.text_at("experiment_name") or "run", (name or root).span)
        url = self._written(root.get("environment", "docker_image", "url"))
        run = self._with_compute(run._replace(image=url), root.fields["compute"])
        return self._with_environment(run, root.get("environment"))

    def _task(self, task: Node, specs: Mapping[str, Node | None]) -> Iterator[Workload]:
        name, spec = task.get("task_key") or task, specs.get(task.text_at("environment_key"))
        image = self._written(task.get("ai_runtime_task", "docker_image_url"))
        blank = Workload("air", name.text or "task", name.span, dialect="bundle", image=image)
        for holder in (*task.items_at("ai_runtime_task", "deployments"), task):
            compute = holder.get("compute")
            if compute and (holder is not task or compute.get("hardware_accelerator")):
                run = self._with_compute(blank, compute)
                yield self._with_environment(run, spec)

    def _with_compute(self, run: Workload, compute: Node) -> Workload:
        self._spend(_RUN_STEPS + len(run.name) // STEP_CHARS)
        kind = self._written(compute.get("accelerator_type") or compute.get("hardware_accelerator"))
        count = self._written(compute.get(run.term("gpus")))
        run = run._replace(request=Note((kind or compute).span, "it asks for this accelerator"))
        if kind and is_known(kind.text):
            run = run._replace(accelerator=kind.text, places={"accelerator": kind.span})
        if count and re.fullmatch(r"-?[0-9]{1,9}", count.text):
            return run._replace(gpus=int(count.text), places={**run.places, "gpus": count.span})
        if count and is_known(count.text):
            message = f"`{run.term('gpus')}` must be a whole number, not `{count.text}`"
            fault = Problem(count.span, message, consequence="the run will be refused")
            return run._replace(request_faults=(fault,))
        return run

    def _with_environment(self, run: Workload, spec: Node | None) -> Workload:
        if spec is None:
            return run
        if version := self._written(spec.get(run.term("env_version"))):
            places = {**run.places, "env_version": version.span}
            run = run._replace(env_version=environment_version(version.text), places=places)
        return run._replace(software=self._software(spec))

    def _read_software(self, spec: Node) -> Software:
        self._spend(_DEPENDENCY_STEPS * len(spec.items_at("dependencies")))
        lines = [self._written(each) for each in spec.items_at("dependencies")]
        tree = _MeteredTree(self.files.tree, self._budget)
        try:
            return listed_software([each for each in lines if each], tree)
        except InputError as error:
            place = error.span if error.span.path else spec.span
            self.files.note(place, f"its dependencies are not read: {error.cause}")
            return Software()

    def _spend(self, steps: int) -> None:
        self._budget.spend(steps, self.root.source.path)

    def _written(self, node: Node | None) -> Written | None:
        """With the defaults of the bundle's variables, where the same file gives them."""

        def value(match: re.Match[str]) -> str:
            default = self.root.text_at("variables", match[1] or "", "default")
            self._spend(1 + len(default) // STEP_CHARS)
            return default if default and "${" not in default else unknown(match[0].strip("${} "))

        if node is None or node.is_null or not node.text:
            return None
        self._spend(len(node.text) // STEP_CHARS)
        return Written(_REFERENCE.sub(value, node.text), node.span)
