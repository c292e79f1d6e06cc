"""Chooses the two revisions that `diff` compares."""

from collections.abc import Mapping

from labelcheck.errors import LabelcheckError
from labelcheck.files import git
from labelcheck.files.revision import commit_of, is_shallow
from labelcheck.files.tree import Tree

# GitHub's and GitLab's names for the branch that a pull request would be merged into.
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


def choose_revisions(
    tree: Tree, base: str | None, head: str | None, environment: Mapping[str, str]
) -> tuple[str, str | None]:
    """Return the base's commit, and the head's or None for the working tree.

    As in git, `A..B` names both, and `A...B` starts from their merge base.
    """
    branch = None
    if base and not head and ".." in base:
        base, _, head = base.partition("..")
        branch, head = (base if head.startswith(".") else None), head.removeprefix(".")
    tip = commit_of(tree, head or "HEAD")
    if branch or not base:
        base = _merge_base(tree, branch or _target(tree, environment), tip)
    return commit_of(tree, base), tip if head else None


def _target(tree: Tree, environment: Mapping[str, str]) -> str:
    named = next(filter(None, map(environment.get, _TARGET_VARIABLES)), None)
    for candidate in (f"origin/{named}", named) if named else _DEFAULT_BRANCHES:
        if git.ask(tree.root, "rev-parse", "--verify", "--quiet", "--end-of-options", candidate):
            return candidate
    branch, depth = named or "main", " --unshallow" if is_shallow(tree) else ""
    raise LabelcheckError(
        f"there is no branch {branch} here to compare with; give a BASE, or bring it with "
        f"`git fetch{depth} origin {branch}:refs/remotes/origin/{branch}`"
    )


def _merge_base(tree: Tree, branch: str, tip: str) -> str:
    if found := git.ask(tree.root, "merge-base", commit_of(tree, branch), tip):
        return found.strip()
    if is_shallow(tree):
        raise LabelcheckError(
            f"this shallow clone lacks the merge base with {branch}; run `git fetch --unshallow`, "
            "or give actions/checkout `fetch-depth: 0`"
        )
    raise LabelcheckError(f"{branch} has no commit in common with the head; give a BASE")
