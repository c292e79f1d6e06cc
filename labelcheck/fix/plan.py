"""Works out every fix in memory. Nothing here writes."""

from collections.abc import Sequence

from labelcheck.fix.carried import with_carried_fixes
from labelcheck.fix.ignores import moved_ignores
from labelcheck.fix.labels import with_labels
from labelcheck.fix.model import FixPlan
from labelcheck.project import Project


def plan_fixes(
    project: Project, scopes: Sequence[str] = (), unsafe: bool = False, workflows: bool = False
) -> FixPlan:
    """Plan every fix. Labels come first, since a worker's other findings depend on its queue."""
    plan = with_labels(FixPlan(project), scopes, unsafe)
    plan = plan.then(list(moved_ignores(plan)))
    return with_carried_fixes(plan, scopes, unsafe, workflows)
