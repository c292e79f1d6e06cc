"""Databricks AIR: run files, and the tasks of bundles."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.formats.build import Written
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.unknowns import is_known, unknown
from labelcheck.workers.manifest.accelerators import environment_version
from labelcheck.workloads.model import Software, Workload, WorkloadKind
from labelcheck.workloads.source import WorkloadSource

_TERMS = load_data("workloads")["terms"]
_RUN = WorkloadKind("air", "run", terms=_TERMS["air"], is_container=False)
_BUNDLE_TASK = _RUN._replace(terms=_TERMS["bundle"])
_REFERENCE = re.compile(r"\$\{(?:var\.([\w-]++)|[^}]{0,200}+)\}|\{\{[^}]{0,200}+\}\}")


class AirRuns(WorkloadSource):
    kind = _RUN
    words = (b"accelerator_type", b"num_accelerators", b"hardware_accelerator")
    broken_file_pattern = (
        r"(?:^|[{,])[ \t]*+(?:num_accelerators|ai_runtime_task|hardware_accelerator)[ \t]*+:"
    )

    def workloads(self) -> Iterator[Workload]:
        for root in self.documents(self.path):
            self._root = root
            # A job's tasks share its environments, and an alias is the same node as its anchor.
            self._software = cache(self._read_software)
            self._written = cache(self._with_variables)
            yield from self._runs(root)

    def _runs(self, root: Node) -> Iterator[Workload]:
        is_named = root.get("experiment_name") and root.text_at("compute", "accelerator_type")
        if root.get("compute", "num_accelerators") or (is_named and root.get("command")):
            name = root.get("experiment_name") or root
            image = self._written(root.get("environment", "docker_image", "url"))
            run = Workload(_RUN, name.text_at() or "run", name.span, image=image)
            yield self._completed(run, root.fields["compute"], root.get("environment"))
        for scope in (root, *root.fields_at("targets").values()):
            for job in scope.fields_at("resources", "jobs").values():
                specs = {
                    each.text_at("environment_key"): each.get("spec")
                    for each in reversed(job.items_at("environments"))
                }
                for task in job.items_at("tasks"):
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
        if count and re.fullmatch(r"-?[0-9]{1,9}", count.text):
            request, places["gpus"] = request._replace(gpus=int(count.text)), count.span
        elif count and is_known(count.text):
            message = f"`{run.term('gpus')}` must be a whole number, not `{count.text}`"
            fault = Problem(count.span, message, consequence="the run will be refused")
            run = run._replace(request_faults=(fault,))
        if environment:
            run = run._replace(software=self._software(environment))
            if version := self._written(environment.get(run.term("env_version"))):
                run = run._replace(env_version=environment_version(version.text))
                places["env_version"] = version.span
        return run._replace(request=request, places=places)

    def _read_software(self, environment: Node) -> Software:
        """Judge the packages that are installed over the platform's own GPU environment."""
        lines = list(filter(None, map(self._written, environment.items_at("dependencies"))))
        if not lines:
            return Software()
        # The installers are slow to load, and most projects with YAML files have no AIR runs.
        from labelcheck.images.from_dockerfile.listed import assess_listed

        try:
            facts = assess_listed(lines, self.files.tree, self.budget)
        except InputError as error:
            if self.budget.is_spent:
                raise
            place = error.span if error.span.path else environment.span
            self.note(place, f"its dependencies are not read: {error.cause}")
            return Software()
        capable = [each for each in facts.frameworks if each.kind != "cpu"]
        return Software(
            hardware="gpu" if capable else "cpu" if facts.cpu_builds else "unknown",
            reasons=tuple(each.note for each in capable or facts.cpu_builds),
            platform="CUDA",
            evidence=(facts,),
        )

    def _with_variables(self, node: Node | None) -> Written | None:
        """Return a scalar's text, with the defaults that the same file gives its variables."""

        def value(match: re.Match[str]) -> str:
            default = self._root.text_at("variables", match[1] or "", "default")
            is_plain = 0 < len(default) <= limits.BUNDLE_VARIABLE_CHARS and "${" not in default
            return default if is_plain else unknown(match[0].strip("${} "))

        if node is None or not node.text_at():
            return None
        return Written(_REFERENCE.sub(value, node.text), node.span)
