"""The state that a script inherits from its job, and the changes that the script makes."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from labelcheck import limits
from labelcheck.analysis.facts import NO_TESTS, Fact, Tests
from labelcheck.analysis.shell.replay import FunctionHistory
from labelcheck.analysis.shell.state import Possible
from labelcheck.analysis.shell.syntax import Statement
from labelcheck.ci.gpus.checkout import Checkout
from labelcheck.ci.gpus.hosted import HostedScreen
from labelcheck.ci.gpus.trace import Grant, Trace
from labelcheck.ci.gpus.visibility import Container
from labelcheck.config import GpuQueue
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo, Record
from labelcheck.files.tree import Tree
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.documents import Documents
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source

ENV_FILE, OUTPUT_FILE = "/runner/files/env", "/runner/files/output"

Started = tuple[tuple[str, Container], ...]  # containers that are left running, by name


class JobState(NamedTuple):
    """What earlier commands leave to a script, apart from variables. It is hashable."""

    grant: Grant | None = None
    container: Container | None = None  # the one that commands run in
    started: Started = ()
    checkout: Checkout = Checkout()
    files: frozenset[tuple[str, str]] = frozenset()  # paths, with the taints of what they hold
    has_private_files: bool = False  # a task has written in its copy of the checkout
    is_hosted: bool = False  # it runs on one of GitHub's own machines, which have no GPU to take
    is_obscured: bool = False  # what was not followed may have copied the grant to any variable


class Effects(NamedTuple):
    """The result of following one step or script."""

    trace: Trace
    facts: list[Fact]
    state: JobState
    written: dict[str, dict[str, str]]  # the entries of ENV_FILE and OUTPUT_FILE
    needs_host: bool  # it runs something that may behave differently on another machine
    output: Possible = ()
    tests: Tests = NO_TESTS  # what its success shows
    needs: tuple[str, ...] = ()  # the names of the inputs that these effects depend on
    needs_arguments: bool = False  # it was abandoned; see `NeedsArguments`


class Summary(NamedTuple):
    """A script's effects, with what another workflow needs in order to reuse them."""

    effects: Effects
    record: Record  # the files that were read
    steps: int


T = TypeVar("T")
# By the names of the variables that a script read, then by their values.
ByInput = dict[tuple[str, ...], dict[Hashable, T]]


@dataclass
class WorkflowContext:
    """One workflow's faults, summaries and budgets, with the readers that all workflows share."""

    tree: Tree
    queue: GpuQueue
    compose: ComposeReader
    documents: Documents
    screen: HostedScreen
    helpers: Memo[object, dict[str, Source]]  # the modules that each Python program leads to
    shared: dict[Hashable, ByInput[Summary]]
    histories: defaultdict[Statement, FunctionHistory]  # by a shell function's body

    def __post_init__(self) -> None:
        self.faults: list[Note] = []
        self.summaries: dict[Hashable, ByInput[Effects]] = {}  # by script
        self.script_calls = 0
        self.budget = Budget(limits.WORKFLOW_STEPS, "one workflow")
        self.script_budget = Budget(limits.WORKFLOW_SCRIPT_STEPS, "one workflow's scripts")

    def charge(self, steps: int, node: Node) -> None:
        """Count the work of expanding a job or a step. Raises LimitReached at `node`."""
        try:
            self.budget.spend(steps)
        except LimitReached as error:
            raise LimitReached(node.span, error.cause) from None

    def document(self, path: str, is_workflow: bool) -> Node | None:
        """Return a called workflow, or the action in a folder; None if it is absent or faulty."""
        try:
            if is_workflow:
                return self.documents.workflow(path) if self.tree.exists(path) else None
            return self.documents.action(path)
        except InputError as error:
            self.faults.append(error.note)
            return None
