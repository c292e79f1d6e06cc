"""What the summary counts as "could not be judged": each subject, and why."""

from collections.abc import Iterable, Iterator

from labelcheck.ci.model import Job
from labelcheck.images.facts import ImageFacts
from labelcheck.knowledge.reasons import words_for
from labelcheck.report.terminal import Style
from labelcheck.workers.model import Worker, WorkerImage
from labelcheck.workloads.model import Workload

Row = tuple[str, str]


def render(rows: Iterable[Row], style: Style) -> str:
    """A second table, to follow an inventory."""
    distinct = dict.fromkeys(rows)
    return "\n" + style.table(("NOT JUDGED", "WHY"), distinct) if distinct else ""


def workers(fleet: Iterable[Worker]) -> Iterator[Row]:
    for worker in fleet:
        if not worker.images:
            yield worker.path, "it cannot be read"
        for each in worker.images:
            if not each.is_settled:
                yield worker.path, f"{each.key} depends on a build argument that is not given"
            elif each.verdict == "unknown":
                yield worker.path, _why_unknown(each.facts)


def images(shipped: Iterable[WorkerImage]) -> Iterator[Row]:
    for each in shipped:
        if each.verdict == "unknown":
            yield each.path, _why_unknown(each.facts)


def _why_unknown(facts: ImageFacts) -> str:
    return words_for(facts.doubt) if facts.doubt else "nothing says what it holds"


def workloads(items: Iterable[Workload]) -> Iterator[Row]:
    for each in items:
        if not each.is_judged:
            yield str(each.span), words_for(each.why_unjudged)


def jobs(listed: Iterable[Job]) -> Iterator[Row]:
    for job in listed:
        if not job.is_judged:
            reason = job.why_unjudged
            place = f" ({reason.span})" if reason.span else ""
            yield f"{job.path.rpartition('/')[2]} {job.name}", words_for(reason) + place
