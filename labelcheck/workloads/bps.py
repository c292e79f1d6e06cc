"""LSST BPS: the memory of each task of a submit file, looked up as BPS does."""

import re
from collections.abc import Iterator, Sequence
from copy import copy

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import join
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.knowledge.file_names import folder_of
from labelcheck.limits import Budget, LimitReached
from labelcheck.workers.manifest import memory
from labelcheck.workloads.effort import STEP_CHARS, spend_on_copy
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.model import Workload

_TELLTALE = r"^(?:pipetasks?|pipelineYaml|qgraphFile|wmsServiceClass)\s*:"
_SEARCH_ORDER = ("payload", "cluster", "pipetask", "site", "cloud")
_LIMIT = "memoryLimit"
_INCLUDE_STEPS = 20
_TASK_STEPS = 40
_PACKAGE_FOLDER = re.compile(r"(?:\$\{\w+\}|\$\w+|<ENV:\w+>)/(.+)")


def read_bps(files: WorkloadFiles) -> list[Workload]:
    """A file that another includes is read as a part of that one."""
    includes = _Includes(files)
    try:
        submissions = {path: includes.submission(path) for path in files.of("bps")}
        tasks = [
            task
            for path, submission in submissions.items()
            if submission and path not in includes.included
            for task in submission.tasks()
        ]
    except InputError as error:
        files.note_fault(error)
        return []
    return list({(each.span, each.memory, each.policy): each for each in tasks}.values())


class _Includes:
    def __init__(self, files: WorkloadFiles) -> None:
        self.files = files
        self.included: set[str] = set()
        self._budget = Budget(limits.BPS_STEPS, "the submit files")

    def submission(self, path: str) -> "_Submission | None":
        for document in self.files.documents(path, _TELLTALE)[:1]:
            outside: list[Node] = []
            root = self._expanded(document, (path,), outside, depth=0)
            sections = (root.fields_at("pipetask"), root.fields_at("pipetasks"))
            if any(sections) or root.fields.keys() & {
                "pipelineYaml",
                "qgraphFile",
                "wmsServiceClass",
            }:
                return _Submission(root, outside, self.files, self._budget)
        return None

    def _expanded(
        self, node: Node, callers: tuple[str, ...], outside: list[Node], depth: int
    ) -> Node:
        """Any mapping may include files. The later outranks the earlier, and its own keys all."""
        self._budget.spend(1, callers[0])
        if not node.fields:
            return node
        if depth > limits.YAML_DEPTH:
            cause = f"nested deeper than the limit of {limits.YAML_DEPTH} levels, once included"
            raise LimitReached(node.span, cause)
        own = copy(node)
        own.fields = {
            k: self._expanded(v, callers, outside, depth + 1) for k, v in node.fields.items()
        }
        listed = own.fields.pop("includeConfigs", None)
        for entry in reversed(listed.items or [listed]) if listed else ():
            self._budget.spend(_INCLUDE_STEPS + len(entry.text) // STEP_CHARS, callers[0])
            path = self._locate(entry)
            if path is None:
                outside.append(entry)
            elif path not in callers:
                if len(callers) > limits.CALL_DEPTH:
                    cause = f"includes go deeper than the limit of {limits.CALL_DEPTH}"
                    raise LimitReached(entry.span, cause)
                self.included.add(path)
                for document in self.files.documents(path)[:1]:
                    included = self._expanded(document, (*callers, path), outside, depth)
                    own = _merged(included, own, self._budget)
        return own

    def _locate(self, entry: Node) -> str | None:
        """A variable may stand for the top of this very package, as `${DRP_PIPE_DIR}` does."""
        in_package = _PACKAGE_FOLDER.fullmatch(entry.text)
        name = in_package[1] if in_package else entry.text
        beside = join(folder_of(entry.source.path), name)
        if beside and self.files.tree.is_file(beside):
            return beside
        return self.files.nearest(entry.source.path, name) if join("", name) else None


def _merged(base: Node, over: Node, budget: Budget) -> Node:
    if not (base.fields and over.kind == "mapping"):
        return over
    spend_on_copy(base, budget)
    budget.spend(len(over.fields) // 4, over.source.path)
    merged = copy(over)
    # A task is shown where it was first given something.
    merged.keys = {**base.keys, **over.keys}
    merged.fields = dict(base.fields) | {
        name: _merged(base.fields[name], value, budget) if name in base.fields else value
        for name, value in over.fields.items()
    }
    return merged


class _Submission:
    def __init__(
        self, root: Node, outside: Sequence[Node], files: WorkloadFiles, budget: Budget
    ) -> None:
        self.root = root
        self._budget = budget
        self.outside = outside  # the includes that are not in the project
        self.files = files
        self.terms: dict[str, str] = load_data("workloads")["terms"]["bps"]
        plugin = root.text_at("wmsServiceClass") or " ".join(each.text for each in outside)
        self.policy: memory.Policy = "panda" if "panda" in plugin.lower() else "htcondor"
        # Other plugins, such as Parsl's, never give a task more.
        self.retries_with_more = not root.get("wmsServiceClass") or self.policy in plugin.lower()

    def tasks(self) -> list[Workload]:
        for entry in self.outside:
            if not re.search(r"[$<:]|^[/~]", entry.text):
                self.files.note(entry.span, f"{entry.text} does not exist")
        tasks = list(self._tasks())
        # A multiplier that they all share is at fault only if it acts for none of them.
        acting = {
            t.places.get("memory_multiplier") for t in tasks if len(set(t.attempts_mb or ())) > 1
        }
        return [
            task._replace(
                places={
                    k: v
                    for k, v in task.places.items()
                    if k != "memory_multiplier" or v not in acting
                }
            )
            for task in tasks
        ]

    def _tasks(self) -> Iterator[Workload]:
        root, found = self.root, []
        for cluster in root.fields_at("cluster").values():
            self._budget.spend(len(cluster.text_at("pipetasks")) // 10, root.source.path)
        clusters = {
            label.strip(): name
            for name, cluster in root.fields_at("cluster").items()
            for label in cluster.text_at("pipetasks").split(",")
        }
        for section in ("pipetask", "cluster"):
            for name, settings in root.fields_at(section).items():
                current = {"cluster": clusters.get(name, name), section: name}
                is_own = section == "pipetask" or settings.fields.keys() & set(self.terms.values())
                if settings.fields and is_own:
                    found.append(self._task(name, root.fields[section].key(name), current))
        yield from (task for task in found if task.places)
        if (final := root.get("finalJob")) and final.get(self.terms["memory_mb"]):
            yield self._task("finalJob", root.key("finalJob"), {}, final)
        rest = self._task("*", root, {})
        rest = rest._replace(span=rest.span_of("memory_mb"), memory_faults=tuple(self._unread()))
        if rest.memory_faults or "memory_mb" in rest.places or (rest.places and not found):
            yield rest

    def _unread(self) -> Iterator[Problem]:
        if self.root.fields_at("pipetasks"):
            yield Problem(
                self.root.key("pipetasks").span,
                "nothing reads a top-level `pipetasks` section",
                consequence="its tasks will run with the default memory",
                cure="call it `pipetask`",
            )

    def _look_up(self, key: str, current: dict[str, str], first: Node | None) -> Node | None:
        current = {
            "site": self.root.text_at("computeSite"),
            "cloud": self.root.text_at("computeCloud"),
            **current,
        }
        sections = (
            self.root.get(name, current.get(name, "")) or self.root.get(name)
            for name in _SEARCH_ORDER
        )
        scopes = filter(None, (first, *sections, self.root))
        return next((scope.fields[key] for scope in scopes if key in scope.fields), None)

    def _task(
        self, name: str, place: Node, current: dict[str, str], first: Node | None = None
    ) -> Workload:
        self._budget.spend(_TASK_STEPS, self.root.source.path)
        keys = {**self.terms, _LIMIT: _LIMIT}
        nodes = {c: node for c, key in keys.items() if (node := self._look_up(key, current, first))}
        numbers = {column: self._number(keys[column], node) for column, node in nodes.items()}
        caps = {c: cap for c in ("memory_max_mb", _LIMIT) if (cap := numbers.get(c))}
        places = {column: node.span for column, node in nodes.items()}
        if caps:
            places["memory_max_mb"] = places[min(caps, key=caps.__getitem__)]
        task = Workload("bps", name, place.span, places=places, policy=self.policy)
        if any(numbers[column] is None and not node.is_null for column, node in nodes.items()):
            return task
        request, retries = numbers.get("memory_mb"), numbers.get("retries")
        limit = numbers.get(_LIMIT) or memory.DEFAULT_CAP_MB[self.policy]
        if self.outside and _LIMIT not in caps:  # a site's own file may raise the limit
            limit = max(limit, request or 0, *caps.values())
        multiplier = numbers.get("memory_multiplier", memory.BPS_MULTIPLIER)
        plan = memory.MemoryPlan(
            request_mb=request or memory.BPS_REQUEST_MB,
            multiplier=multiplier if self.retries_with_more else None,
            cap_mb=min([limit, *caps.values()]),
            retries=memory.BPS_RETRIES if retries is None else int(retries),
        )
        self._budget.spend(plan.retries or 0, self.root.source.path)
        return task._replace(memory=plan)

    def _number(self, key: str, node: Node) -> float | None:
        most = limits.RETRIES if key == self.terms["retries"] else 10**12
        if re.fullmatch(r"[0-9][0-9_]{0,15}(?:\.[0-9]{0,15})?", node.text):
            number = float(node.text.replace("_", ""))
            if number <= most:
                return int(number) if number.is_integer() else number
        if not node.is_null and not re.search(r"[{$<]", node.text):
            self.files.note(
                node.span, f"`{key}` is not checked: it is no number from 0 to {most:,}"
            )
        return None
