"""Adds a concurrency group that cancels the earlier runs of a pull request."""

import re

from labelcheck.ci.model import Workflow
from labelcheck.ci.rewriting.yaml_edits import Unprovable, insert_before, require_block
from labelcheck.findings import Fix

_SUMMARY = "add a cancelling concurrency group"


def cancelling_group(workflow: Workflow) -> str:
    """Any other event gets a group of its own, so that no push or nightly run is cancelled."""
    # In a called workflow, `github.workflow` is the caller's name, and the two would deadlock.
    name = re.sub(r"\W+", "-", workflow.path.rpartition("/")[2].rpartition(".")[0])
    return (
        "concurrency:\n"
        f"  group: {name}-${{{{ github.event.pull_request.number || github.run_id }}}}\n"
        "  cancel-in-progress: true"
    )


def add_concurrency(workflow: Workflow) -> Fix:
    root = workflow.root
    try:
        if "concurrency" in root.fields:
            raise Unprovable("its own group may be there to make runs wait for one another")
        if "workflow_call" in workflow.triggers:
            raise Unprovable("its callers would share the group, and cancel one another")
        require_block(root, "the workflow")
    except Unprovable as reason:
        return Fix((), _SUMMARY, withheld=str(reason))
    return Fix((insert_before(root.key("jobs"), cancelling_group(workflow).split("\n")),), _SUMMARY)
