"""LSST BPS: the memory of each task of a submit file, looked up as BPS does."""

import math
import re
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cache, partial

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.files.tree import join
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.knowledge.file_names import folders_above
from labelcheck.limits import LimitReached
from labelcheck.reasons import Reason, Why
from labelcheck.workers.manifest import memory
from labelcheck.workloads.model import Workload, WorkloadKind
from labelcheck.workloads.source import WorkloadFile, WorkloadSource

_TERMS: dict[str, str] = load_data("workloads")["terms"]["bps"]
_SUBMIT_KEYS = {"pipelineYaml", "qgraphFile", "wmsServiceClass"}
_SEARCH_ORDER = ("payload", "cluster", "pipetask", "site", "cloud")
_REQUEST, _MAX = _TERMS["memory_mb"], _TERMS["memory_max_mb"]
_LIMIT, _SITE = "memoryLimit", "computeSite"
_VARIABLE = re.compile(r"[{$<]")
_PACKAGE_FOLDER = re.compile(r"(?:\$\{\w+\}|\$\w+|<ENV:\w+>)/(.+)")


class BpsTasks(WorkloadSource):
    kind = WorkloadKind("bps", "task", terms=_TERMS, is_container=False, asks_for_gpus=False)
    words = (b"pipetask", b"pipelineYaml", b"qgraphFile", b"wmsServiceClass", b"includeConfigs")
    broken_file_pattern = r"^(?:pipetasks?|pipelineYaml|qgraphFile|wmsServiceClass)\s*:"

    def workloads(self) -> Iterator[Workload]:
        for document in self.documents(self.path)[:1]:
            self.outside: list[Node] = []  # the includes that are not in the project
            self.root = root = self._expanded(document, (self.path,), depth=0)
            plugin = root.text_at("wmsServiceClass") or " ".join(each.text for each in self.outside)
            self.policy: memory.Policy = "panda" if "panda" in plugin.lower() else "htcondor"
            # Other plugins, such as Parsl's, never retry a task with more memory.
            self.retries_with_more = (
                not root.get("wmsServiceClass") or self.policy in plugin.lower()
            )
            sizes = {*_TERMS.values(), _LIMIT}
            sites = root.fields_at("site").values()
            self.has_sized_sites = any(each.fields.keys() & sizes for each in sites)
            has_tasks = root.fields_at("pipetask") or root.fields_at("pipetasks")
            if has_tasks or root.fields.keys() & _SUBMIT_KEYS:
                yield from self._tasks()

    @staticmethod
    def join(files: Sequence[WorkloadFile], config: Config) -> list[Workload]:
        """Return each task once, although several submit files may include it."""
        tasks = (task for file in files for task in _with_unused_multipliers(file.workloads))
        return list({(each.span, each.memory, each.policy): each for each in tasks}.values())

    def _expanded(self, node: Node, callers: tuple[str, ...], depth: int) -> Node:
        """Return a copy of a mapping with its includes merged in, at every level."""
        if node.kind != "mapping":
            return node
        if depth > limits.YAML_DEPTH:
            cause = f"nested deeper than the limit of {limits.YAML_DEPTH} levels, once included"
            raise LimitReached(node.span, cause)
        own = copy(node)
        own.keys = dict(node.keys)
        own.fields = {k: self._expanded(v, callers, depth + 1) for k, v in node.fields.items()}
        listed = own.fields.pop("includeConfigs", None)
        if listed is None:
            return own
        for entry in reversed(listed.items or [listed]):  # A later include overrides an earlier.
            path = self._locate(entry)
            if path is None:
                self.outside.append(entry)
            elif path not in callers:
                if len(callers) > limits.CALL_DEPTH:
                    cause = f"includes go deeper than the limit of {limits.CALL_DEPTH}"
                    raise LimitReached(entry.span, cause)
                self.result.included.add(path)
                for document in self.documents(path, is_expected=True)[:1]:
                    _add_defaults(own, self._expanded(document, (*callers, path), depth))
        return own

    def _locate(self, entry: Node) -> str | None:
        """Return the path of an included file, beside the including file or in a folder above.

        A variable may stand for the top of this package, as `${DRP_PIPE_DIR}` does.
        """
        in_package = _PACKAGE_FOLDER.fullmatch(entry.text)
        name = in_package[1] if in_package else entry.text
        folders = folders_above(entry.source.path)
        paths = (join(folder, name) for folder in (folders if join("", name) else folders[:1]))
        return next(filter(self.files.tree.is_file, filter(None, paths)), None)

    def _tasks(self) -> Iterator[Workload]:
        for entry in self.outside:
            if not re.search(r"[$<:]|^[/~]", entry.text):
                self.note(entry.span, f"{entry.text} does not exist")
        root, has_sections = self.root, False
        is_single = "single_quantum" in root.text_at("clusterAlgorithm")
        members = {
            name: [label.strip() for label in cluster.text_at("pipetasks").split(",")]
            for name, cluster in ({} if is_single else root.fields_at("cluster")).items()
        }
        clusters = {label: name for name, labels in members.items() for label in labels}
        job = cache(lambda name: self._settings(name, members.get(name, [name])))
        for section in ("pipetask", "cluster"):
            for name, settings in root.fields_at(section).items():
                is_sized = name in members and settings.fields.keys() & set(_TERMS.values())
                if settings.fields and (section == "pipetask" or is_sized):
                    has_sections = True
                    place = root.fields[section].key(name)
                    task = self._task(name, place, job(clusters.get(name, name)))
                    if task.places:
                        yield task
        final = root.get("finalJob")
        if final and final.get(_REQUEST) and final.text_at("whenRun").upper() != "NEVER":
            yield self._task("finalJob", root.key("finalJob"), self._settings("", [""], final))
        rest = self._task("*", root, self._settings("", [""]))
        rest = rest._replace(span=rest.span_of("memory_mb"))
        if root.fields_at("pipetasks"):
            fault = Problem(
                root.key("pipetasks").span,
                "BPS ignores a top-level `pipetasks` section",
                consequence="its tasks will run with the default memory",
                cure="call it `pipetask`",
            )
            rest = rest._replace(memory_faults=(fault,))
        if rest.memory_faults or "memory_mb" in rest.places or (rest.places and not has_sections):
            yield rest

    def _look_up(self, key: str, current: dict[str, str], first: Node | None = None) -> Node | None:
        """Return a setting from `first`, the `current` entry of each section, or the top level."""
        root = self.root
        sections = (
            root.get(name, current.get(name, "")) or root.get(name) for name in _SEARCH_ORDER
        )
        scopes = filter(None, (first, *sections, root))
        return next((scope.fields[key] for scope in scopes if key in scope.fields), None)

    def _settings(self, cluster: str, tasks: list[str], own: Node | None = None) -> dict[str, Node]:
        """Return the settings of a job, by key. It gets the most that any of its tasks asks for."""
        self.budget.spend(len(tasks), self.path)
        # BPS chooses the section of the site before it knows the tasks.
        current = {"cluster": cluster}
        for section, key in (("site", _SITE), ("cloud", "computeCloud")):
            chosen = self._look_up(key, current, own)
            current[section] = chosen.text if chosen else ""
        own = own or self.root.get("cluster", cluster)

        def found(key: str, task: str) -> Node | None:
            return self._look_up(key, {**current, "pipetask": task}, own)

        def size(key: str, default: int, task: str) -> float:
            node = found(key, task)
            if node is None or node.is_null:
                return default
            number = self._number(key, node)
            return math.inf if number is None else number

        largest = max(tasks, key=partial(size, _REQUEST, memory.BPS_REQUEST_MB))
        nodes = {key: found(key, largest) for key in (*_TERMS.values(), _SITE)}
        nodes[_MAX] = found(_MAX, max(tasks, key=partial(size, _MAX, 0)))
        # Only HTCondor's plugin reads the limit, and for the job's own site alone.
        if self.policy == "htcondor":
            site = nodes[_SITE]
            nodes[_LIMIT] = self._look_up(_LIMIT, {"site": site.text if site else ""})
        return {key: node for key, node in nodes.items() if node}

    def _task(self, name: str, place: Node, settings: dict[str, Node]) -> Workload:
        keys = {**_TERMS, _LIMIT: _LIMIT}
        nodes = {column: settings[key] for column, key in keys.items() if key in settings}
        numbers = {column: self._number(keys[column], node) for column, node in nodes.items()}
        caps = {c: cap for c in ("memory_max_mb", _LIMIT) if (cap := numbers.get(c))}
        places = {column: node.span for column, node in nodes.items()}
        if caps:
            places["memory_max_mb"] = places[min(caps, key=caps.__getitem__)]
        task = Workload(self.kind, name, place.span, places=places, policy=self.policy)
        site = settings[_SITE].text_at() if _SITE in settings else ""
        if self.has_sized_sites and (not site or _VARIABLE.search(site)):
            return task._replace(unsettled=Reason(Why.UNSETTLED_SITE))
        for column, node in nodes.items():
            if numbers[column] is None and not node.is_null:
                return task._replace(unsettled=Reason(Why.UNSETTLED_SETTING, keys[column]))
        request, retries = numbers.get("memory_mb") or memory.BPS_REQUEST_MB, numbers.get("retries")
        limit = numbers.get(_LIMIT) or memory.DEFAULT_CAP_MB[self.policy]
        if self.outside and _LIMIT not in caps:  # A site's own file may raise the limit.
            limit = max(limit, request, *caps.values())
        elif self.policy == "panda":  # Its cap is only a default.
            limit = caps.get("memory_max_mb", limit)
        multiplier = numbers.get("memory_multiplier", memory.BPS_MULTIPLIER)
        plan = memory.MemoryPlan(
            request_mb=request,
            multiplier=multiplier if self.retries_with_more else None,
            cap_mb=min([limit, *caps.values()]),
            retries=memory.BPS_RETRIES if retries is None else int(retries),
        )
        # A cap has no effect unless the memory grows.
        return task._replace(memory=plan if plan.grows else plan._replace(cap_mb=request))

    def _number(self, key: str, node: Node) -> float | None:
        most = limits.RETRIES if key == _TERMS["retries"] else 10**12
        if re.fullmatch(r"[0-9][0-9_]{0,15}(?:\.[0-9]{0,15})?", node.text):
            number = float(node.text.replace("_", ""))
            if number <= most:
                return int(number) if number.is_integer() else number
        if not node.is_null and not _VARIABLE.search(node.text):
            self.note(node.span, f"`{key}` is not checked: it is not a number from 0 to {most:,}")
        return None


def _add_defaults(own: Node, included: Node) -> None:
    """Add the included settings that `own` lacks. Both must be copies made by `_expanded`."""
    if not (isinstance(own.fields, dict) and isinstance(own.keys, dict)):
        return  # A scalar or a list overrides whatever is included.
    for name, value in included.fields.items():
        if name in own.fields:
            _add_defaults(own.fields[name], value)
        else:
            own.keys[name], own.fields[name] = included.key(name), value


def _with_unused_multipliers(tasks: Sequence[Workload]) -> Iterator[Workload]:
    """Yield the tasks. A shared multiplier keeps its place only if it has no effect on any."""
    column = "memory_multiplier"
    acting = {task.places.get(column) for task in tasks if task.is_given_more_memory}
    for task in tasks:
        places = {k: v for k, v in task.places.items() if k != column or v not in acting}
        yield task._replace(places=places)
