"""What the summary counts as "could not be judged": each subject, and why."""

from collections.abc import Iterable, Iterator

from labelcheck.ci.model import Job
from labelcheck.knowledge.reasons import words_for
from labelcheck.reasons import Reason, Why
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
            yield worker.path, words_for(Reason(Why.UNREADABLE, "it"))
        yield from images(worker.images)


def images(shipped: Iterable[WorkerImage]) -> Iterator[Row]:
    return ((each.path, words_for(each.doubt)) for each in shipped if each.doubt)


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
