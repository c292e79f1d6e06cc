"""Counts the true findings on the public projects that accuracy.toml lists.

    python benchmarks/accuracy.py DIR [--clone] [--sample NAME]...

DIR holds a checkout of each project, in a folder called OWNER+NAME; `--clone` fetches those that
are absent from GitHub. The exit status is 1 if a project was not checked or a finding has no label.
"""

import argparse
import json
import subprocess
import sys
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SAMPLES = Path(__file__).with_suffix(".toml")
CHECK = (sys.executable, "-m", "labelcheck", "check", "--no-cache", "--format", "json")
NOTHING_TO_CHECK = "found no worker, image, workload or workflow"


class Place(NamedTuple):
    project: str
    rule: str
    path: str
    line: int
    words: str = ""  # of the message, where findings share a line


class NotCheckedError(Exception):
    """A project could not be checked at its recorded commit."""


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise NotCheckedError(done.stderr.strip())
    return done.stdout.strip()


def clone(project: str, commit: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    git(folder, "init")
    git(folder, "fetch", "--depth=1", f"https://github.com/{project}", commit)
    git(folder, "checkout", "--detach", commit)


def check(folder: Path, commit: str) -> dict[str, Any] | None:
    """Return the JSON report on a checkout, or None if it holds nothing to check."""
    if git(folder, "rev-parse", "HEAD") != commit:
        raise NotCheckedError(f"{folder} is not at {commit}")
    done = subprocess.run([*CHECK, "--root", folder], capture_output=True, text=True)
    if done.returncode == 2 and NOTHING_TO_CHECK in done.stderr:
        return None
    if done.returncode not in (0, 1) or not done.stdout:
        raise NotCheckedError(done.stderr.strip())
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def truths(labels: Sequence[Sequence[Any]]) -> dict[Place, bool]:
    return {Place(*place): is_true for *place, is_true, _ in labels}


def place_of(project: str, finding: Mapping[str, Any], labels: Mapping[Place, bool]) -> Place:
    place = Place(project, finding["rule"], finding["path"], finding["line"])
    same_line = (each for each in labels if each._replace(words="") == place)
    return next((each for each in same_line if each.words in finding["message"]), place)


def print_table(sample: Mapping[str, Any], now: Mapping[Place, bool], hints: Counter[str]) -> None:
    first, first_hints = truths(sample["labels"]), Counter[str](sample.get("first_hints", {}))

    def count(counts: Counter[str], rule: str) -> int:
        return counts.total() if rule == "all" else counts[rule]

    def share(labels: Mapping[Place, bool], rule: str) -> str:
        chosen = [is_true for place, is_true in labels.items() if rule in (place.rule, "all")]
        return f"{sum(chosen)} of {len(chosen)}"

    print(f"{'RULE':30}{'TRUE AT FIRST':16}{'TRUE NOW':12}{'HINTS AT FIRST':16}HINTS NOW")
    rules = {*(place.rule for place in (*first, *now)), *hints, *first_hints}
    for rule in [*sorted(rules), "all"]:
        hinted = count(first_hints, rule) if "first_hints" in sample else "-"
        shares = f"{share(first, rule):16}{share(now, rule):12}"
        print(f"{rule:30}{shares}{hinted:<16}{count(hints, rule)}")


def measure(sample: Mapping[str, Any], checkouts: Path, may_clone: bool) -> bool:
    """Print a sample's figures, and return whether they cover every project and finding."""
    labels = truths(sample["labels"] + sample["later_labels"])
    found: list[Place] = []
    hints, gaps, empty = Counter[str](), [], 0
    for project, commit in sample["commits"].items():
        folder = checkouts / project.replace("/", "+")
        try:
            if may_clone and not folder.exists():
                clone(project, commit, folder)
            report = check(folder, commit)
        except NotCheckedError as error:
            gaps.append(f"not checked: {project}: {error}")
            continue
        if report is None:
            empty += 1
            continue
        found += [place_of(project, each, labels) for each in report["findings"]]
        hints.update(hint["rule"] for hint in report["hints"])
    gaps += ["unlabelled: {} {} {}:{}".format(*place) for place in found if place not in labels]
    print(f"{len(sample['commits'])} projects, of which {empty} have nothing to check")
    now = {place: labels[place] for place in found if place in labels}
    print_table(sample, now, hints)
    print(*gaps, "", sep="\n")
    return not gaps


def main() -> int:
    samples = tomllib.loads(SAMPLES.read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", metavar="DIR", type=Path)
    parser.add_argument("--clone", action="store_true")
    parser.add_argument("--sample", action="append", choices=samples, help="by default, all")
    options = parser.parse_args()
    is_complete = True
    for name in options.sample or samples:
        print(f"Sample {name}: ", end="", flush=True)
        is_complete &= measure(samples[name], options.checkouts, options.clone)
    return 0 if is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
