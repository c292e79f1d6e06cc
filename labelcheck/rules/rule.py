"""What a rule is, and the subjects that rules look at."""

from collections.abc import Callable, Iterable, Iterator
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from labelcheck.config import Config
from labelcheck.findings import Finding, Problem, Severity
from labelcheck.knowledge.reasons import how_to_settle
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import WorkerImage

if TYPE_CHECKING:  # `inspect` runs rules without loading the readers of a project
    from labelcheck.project import Project
T = TypeVar("T")


class Rule(NamedTuple):
    name: str
    severity: Severity
    subjects: Callable[["Project"], Iterable[Any]]
    check: Callable[[Any], Iterable[Problem]]
    docstring: str
    has_input: Callable[["Project"], bool]  # False where a run lacks what the rule compares with

    @property
    def documentation(self) -> str:
        """Markdown: a summary, the reasons, and a bad and a good project that the tests run."""
        return cleandoc(self.docstring)

    @property
    def summary(self) -> str:
        return " ".join(self.documentation.partition("\n\n")[0].split())

    def is_on(self, config: Config) -> bool:
        return config.rules.get(self.name, self.severity) != "off"

    def finding(self, problem: Problem, config: Config) -> Finding:
        """Return one of the rule's problems, with the severity that the configuration gives it."""
        severity: Severity = config.rules.get(self.name) or problem.severity or self.severity
        problem = problem._replace(severity="warning" if severity == "off" else severity)
        if problem.assumption:  # A hint says how to settle it, and is never fixed.
            cure = f"; if it is a fault, {problem.cure}" if problem.cure else ""
            problem = problem._replace(cure=how_to_settle(problem.assumption) + cure, fix=None)
        return Finding(self.name, **problem._asdict())


def rule(
    severity: Severity,
    over: Callable[["Project"], Iterable[T]],
    has_input: Callable[["Project"], bool] = lambda project: True,
) -> Callable[[Callable[[T], Iterable[Problem]]], Rule]:
    """Make a rule of a function that is called for each subject. Its name is the function's."""

    def make(check: Callable[[T], Iterable[Problem]]) -> Rule:
        name = check.__name__.replace("_", "-")
        return Rule(name, severity, over, check, check.__doc__ or "", has_input)

    return make


def whole_project(project: "Project") -> list["Project"]:
    return [project]


def worker_images(project: "Project") -> Iterator[WorkerImage]:
    """Yield each build of each worker whose label can be known."""
    return (image for image in project.fleet.images() if image.is_settled)


def manifest_rows(project: "Project") -> list[Row]:
    return project.manifest.rows if project.manifest else []
