"""What a script inherits from its job, and what it leaves to it."""

from collections.abc import Hashable
from typing import NamedTuple

from labelcheck.analysis.facts import Fact, Tests
from labelcheck.analysis.shell.state import Possible
from labelcheck.ci.gpus.checkout import Checkout
from labelcheck.ci.gpus.containers.flags import Container
from labelcheck.ci.gpus.containers.services import ServiceReader
from labelcheck.ci.gpus.hosted import HostedScreen
from labelcheck.ci.gpus.memo import Memo
from labelcheck.ci.gpus.trace import Grant, Trace
from labelcheck.config import GpuQueue
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.source import Source

ENV_FILE, OUTPUT_FILE = "/runner/files/env", "/runner/files/output"

Started = tuple[tuple[str, Container], ...]  # containers that are left running, by name


class JobState(NamedTuple):
    """What earlier commands leave to a script, apart from variables. It can be a key."""

    grant: Grant | None = None
    container: Container | None = None  # the one that commands run in
    started: Started = ()
    checkout: Checkout = Checkout()
    files: frozenset[tuple[str, str]] = frozenset()  # paths, with the taints of what they hold
    has_private_files: bool = False  # a task has written in its copy of the checkout
    is_hosted: bool = False  # it runs on one of GitHub's own machines, which have no GPU to take
    is_obscured: bool = False  # what was not followed may have copied the grant to any variable


class Effects(NamedTuple):
    """All that following one step or script comes to."""

    trace: Trace
    facts: list[Fact]
    state: JobState
    written: dict[str, dict[str, str]]  # the entries of ENV_FILE and OUTPUT_FILE
    output: Possible
    tests: Tests  # what its success shows


class ProjectContext(NamedTuple):
    """What is the same for every step of a project."""

    tree: Tree
    queue: GpuQueue
    script_names: frozenset[str]  # of the queue, the allocators and the release script
    has_task_syntax: bool
    faults: list[InputError]
    memo: Memo[Effects]
    services: ServiceReader
    screen: HostedScreen
    helpers: dict[Hashable, dict[str, Source]]  # the modules that each Python program leads to

    @classmethod
    def of(
        cls, tree: Tree, queue: GpuQueue, has_task_syntax: bool, services: ServiceReader
    ) -> "ProjectContext":
        scripts = (queue.command.partition(" ")[0], queue.release, *queue.allocators)
        names = frozenset(script.rpartition("/")[2] for script in scripts)
        return cls(
            tree=tree,
            queue=queue,
            script_names=names,
            has_task_syntax=has_task_syntax,
            faults=[],
            memo=Memo(),
            services=services,
            screen=HostedScreen(tree, names),
            helpers={},
        )
