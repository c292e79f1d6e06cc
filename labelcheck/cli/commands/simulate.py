"""`labelcheck simulate queue` and `labelcheck simulate dispatch`."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import realpath
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from labelcheck import limits
from labelcheck.ci.model import Workflows
from labelcheck.cli import cache, console, options
from labelcheck.cli.commands.history import read_records
from labelcheck.cli.outputs import Output, claim_page, write_scenario
from labelcheck.errors import LabelcheckError
from labelcheck.files.revision import RevisionTree
from labelcheck.project import Project, find_root
from labelcheck.report.history import left_out
from labelcheck.report.simulation import document, page, text
from labelcheck.simulate import studies
from labelcheck.simulate.core.clock import Progress
from labelcheck.simulate.dispatch.scenario import draft_scenario
from labelcheck.simulate.dispatch.workers import doubts, list_workers
from labelcheck.simulate.experiment import Study, conduct
from labelcheck.simulate.loads.replay import Replay, fitted_scenario
from labelcheck.simulate.records.joining import join
from labelcheck.simulate.records.reader import has_job_records
from labelcheck.simulate.sweep import Sweep, parse_sweep
from labelcheck.source import Source

HELP = "Simulate CI jobs on GPU hosts, or requests to workers."
_FROM_THE_PROJECT = "the project's scenario"


class StudyOptions(NamedTuple):
    """The options that say what a study runs, and how it is reported."""

    scenarios: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[SCENARIO]...",
            help="A scenario file, or several with --compare. Default: a scenario generated "
            "from the project.",
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=V[,V]...",
            help="Override runners, slots, gpus or a queue setting. Each value is simulated, "
            "as in runners=2,3,4.",
        ),
    ] = None
    pool: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL", help="Apply --set and --target only to pools with this label."
        ),
    ] = None
    target: Annotated[
        str | None,
        typer.Option(
            metavar="wait_p90=SECONDS",
            help="Find the cheapest --set values that keep the wait within SECONDS, and exit "
            "with 1 if none do. Also accepts wait_mean and wait_median.",
        ),
    ] = None
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0
    runs: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=limits.SEEDS, help="Run N seeds, and report medians and ranges."
        ),
    ] = 1
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML report with charts.")
    ] = None
    scenario_file: Annotated[
        Path | None,
        typer.Option(
            "--write-scenario",
            metavar="FILE",
            help="Save the generated scenario to FILE, so that you can edit it.",
        ),
    ] = None
    show_all: options.ShowAll = False
    format: options.Format = "text"


def queue(
    chosen: StudyOptions,
    where: options.ProjectOptions,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare",
            help="Compare the scenarios given. A single scenario is compared with a version in "
            "which every job uses the queue.",
        ),
    ] = False,
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Replay GitHub's job records, or a log of the GPU queue. Repeatable.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="REVISION",
            help="Compare that revision's workflows with the current ones, under the same load.",
        ),
    ] = None,
    hours: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            min=0.01,
            max=100_000,
            help="Simulate N hours of pushes and schedules, instead of one push.",
        ),
    ] = None,
) -> int:
    """Simulate CI jobs on shared GPU hosts.

    Exits with 1 on a violation, such as a leaked GPU or a job that times out.
    """
    sweep = parse_sweep(chosen.settings or (), chosen.pool or (), chosen.target, has_queue=True)
    if chosen.scenarios and (history or against or hours):
        raise LabelcheckError(
            "--history, --against and --hours generate a scenario, so they cannot be used "
            "with a SCENARIO file"
        )
    if history and hours:
        raise LabelcheckError("--hours cannot be used with --history")
    if chosen.runs == 1 and gc.isenabled():
        # A single run leaves almost no garbage, yet collecting takes a tenth of its time.
        gc.disable()
        cache.at_end.callback(gc.enable)
    page_file = _claim_page(chosen, where.root)
    if sources := _read_scenarios(chosen, compare, where.root):
        if path := next((each.path for each in sources if has_job_records(each)), None):
            raise LabelcheckError(f"{path} holds job records; replay them with --history {path}")
        study = studies.scenario_study(sources, compare)
        return _simulate("GPU queue", study, chosen, sweep, page_file)
    project = where.open()
    revisions = _revisions(project, against)
    if history:
        records = read_records(history, where.root)
        replay = Replay(join(records, list(revisions.values())))
        notes = [f"Records {each}." for each in left_out(records)]
        study = studies.replay_study(replay, revisions, compare, notes)
    else:
        study, draft = studies.workflow_study(revisions, hours, compare)
    if scenario_file := chosen.scenario_file:
        draft = fitted_scenario(replay.load()) if history else draft
        write_scenario(scenario_file, project.tree.root, draft.source(str(scenario_file)).encode())
    return _simulate("GPU queue", study, chosen, sweep, page_file)


def dispatch(
    chosen: StudyOptions,
    where: options.ProjectOptions,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare",
            help="Compare the scenarios given. A single scenario is compared with versions "
            "that have corrected labels and a single GPU queue.",
        ),
    ] = False,
) -> int:
    """Simulate requests that are routed by the workers' labels.

    Exits with 1 on a violation, such as GPU work that runs on a CPU.
    """
    project = where.open()
    for doubt in dict.fromkeys(doubts(project.fleet)):
        console.tell(f"warning: {doubt}")
    sweep = parse_sweep(chosen.settings or (), chosen.pool or (), chosen.target, has_queue=False)
    page_file = _claim_page(chosen, where.root)
    sources = _read_scenarios(chosen, compare, where.root)
    assumptions: list[str] = []
    if not sources:
        draft = draft_scenario(list_workers(project.fleet, project.workloads.items))
        sources = [draft.source(str(chosen.scenario_file or _FROM_THE_PROJECT))]
        assumptions += draft.assumptions
        if chosen.scenario_file:
            write_scenario(chosen.scenario_file, project.tree.root, sources[0].encode())
    study = studies.dispatch_study(project, sources, compare)._replace(assumptions=assumptions)
    return _simulate("Dispatcher", study, chosen, sweep, page_file)


def _revisions(project: Project, against: str | None) -> dict[str, Workflows]:
    """Return each side's workflows by its name, and warn of those that could not be read."""
    revisions = {}
    if against:  # only the workflows are the old ones: the runners are today's
        name = "revision today" if against == "today" else against
        revisions[name] = Project(RevisionTree(project.tree, against), project.config).workflows
    revisions["today" if against else _FROM_THE_PROJECT] = project.workflows
    for fault in (fault for workflows in revisions.values() for fault in workflows.faults):
        console.tell(f"warning: {fault}")
    return revisions


def _simulate(
    title: str, study: Study, chosen: StudyOptions, sweep: Sweep, page_file: Output | None
) -> int:
    """Run a study, report it, and return the exit status."""
    with _progress_bar() as progress:
        experiment = conduct(study, range(chosen.seed, chosen.seed + chosen.runs), sweep, progress)
    if page_file:
        subject = ", ".join(path.name for path in chosen.scenarios or ()) or "this project"
        subject = "recorded jobs" if study.recorded else subject
        page_file.write(page.render(experiment, f"{title}: {subject}").encode())
    if chosen.format == "json":
        for piece in document.dump(experiment):
            console.emit(piece)
    else:
        console.emit(text.render(experiment, chosen.show_all, console.style()))
    target = sweep.target
    return int(experiment.cheapest(target) is None if target else experiment.violation_count > 0)


def _claim_page(chosen: StudyOptions, root: Path | None) -> Output | None:
    """Claim the file of `--html` before the simulation, which may be long."""
    html, scenario_file = chosen.html, chosen.scenario_file
    if html and scenario_file and realpath(html) == realpath(scenario_file):
        raise LabelcheckError(f"--html and --write-scenario both name {html}")
    return claim_page(html, root or find_root()) if html else None


def _read_scenarios(chosen: StudyOptions, compare: bool, root: Path | None) -> list[Source]:
    paths = chosen.scenarios or []
    if len(paths) > 1 and not compare:
        raise LabelcheckError("several scenarios need --compare")
    if len(paths) > limits.SCENARIOS:
        raise LabelcheckError(f"more than the limit of {limits.SCENARIOS} scenarios")
    if paths and chosen.scenario_file:
        raise LabelcheckError("--write-scenario cannot be used with a SCENARIO file")
    return [
        options.read_input(str(options.located(p, root)), limits.TABLE_BYTES, p.as_posix())
        for p in paths
    ]


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """Yield a function that moves a progress bar. Only a terminal shows the bar."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console  # rich is slow to import
    from rich.progress import Progress as ProgressBar

    with ProgressBar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Simulating", total=1)
        yield lambda share: bar.update(task, completed=share)
