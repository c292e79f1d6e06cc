"""Advice on getting and passing on GPUs. Rules share it, so that their advice agrees."""

import re

from labelcheck.analysis.facts import Chain
from labelcheck.ci.gpus.trace import Claim, GpuWork
from labelcheck.ci.gpus.visibility import Loss
from labelcheck.rules.jobs.subjects import JobRun

# A short command that fits in single quotes, and splices in no expression but the matrix's.
_QUOTABLE = re.compile(r"(?!.*\$\{\{(?! matrix\.))[^']{1,100}")
_LEADING_PIN = re.compile(r"^(?:env +)?(?:\w+_VISIBLE_DEVICES=\S+ +)+")
_OWN_GPUS = "give each runner its own GPUs by setting {} in its environment"


def how_to_pass(run: JobRun, work: GpuWork) -> str:
    """Return advice on keeping work to its grant, and on getting a grant if it has none."""
    if work.sees.loss is Loss.LAUNCHER_COUNT:
        return "leave out --num_gpus: the launcher then uses only the visible GPUs"
    if work.sees.loss is Loss.UNSET:
        return f"do not unset {work.sees.lost_variable}"
    if work.sees.loss is Loss.NOT_PASSED_BY_TOX:
        name = work.sees.lost_variable if work.grant else _visible(run)
        return f"add `{name}` to `pass_env` (`passenv` in tox 3) in {work.chain[-1].span.path}"
    if work.grant:
        return _pass_on(run, work, run.config.gpu_queue.devices)
    if work.sees.grant_variable:
        return _pass_on(run, work, work.sees.grant_variable)
    if run.workflows.has_queue:
        return _ask_queue(run, "ask the queue for GPUs", work.needs, work.chain, work)
    return _use_runners_list(run, work)


def how_to_isolate(run: JobRun, work: GpuWork) -> str:
    """Return advice that hides other GPUs from a container, so that its indices can stay."""
    if run.leg.uses_amd:
        source = "ROCR_VISIBLE_DEVICES"
        if work.service:
            advice = _give_service_list(run, work.service, source, source)
        else:
            advice = _give_container(f'{_all_gpus(run)} -e {source}="${{{source}:?}}"')
    else:
        source = "CUDA_VISIBLE_DEVICES"
        if work.service:
            request = f'gpus: [{{device_ids: ["${{{source}:?}}"]}}]'
            advice = _give_service(work.service, request)
        else:
            advice = _give_container(f'--gpus "\\"device=${{{source}:?}}\\""')
    return (
        f"{_OWN_GPUS.format(source)}, and {advice}; "
        "indices inside the container then refer to those GPUs"
    )


def how_to_give_gpus(run: JobRun, service: str) -> str:
    """Return advice for a container that has no GPU. `service` is its name in Compose, if any."""
    leg, visible = run.leg, _visible(run)
    if not leg.runner.shared:
        if service:
            return _give_service(service, _all_gpus_in_compose(run))
        return f"start it with `{_all_gpus(run)}`"
    from_queue = _start_with_list(run, run.config.gpu_queue.devices, service)
    if leg.trace.queue_calls and not leg.container:
        return from_queue
    if not run.workflows.has_queue:
        return f"{_OWN_GPUS.format(visible)}, and {_start_with_list(run, visible, service)}"
    if leg.container:
        lead = f"give the container `{_all_gpus(run)}`, and ask the queue for GPUs"
        return _ask_queue(run, lead, None, (), None)
    lead = f"ask the queue for GPUs; {_where(service)}{from_queue}"
    return _with_release(run, f"{lead}:\n{_queue_call(run, None, 'COMMAND')}")


def instead_of_claim(run: JobRun, claim: Claim) -> str:
    """Return advice on replacing a job's own way of taking GPUs."""
    leg = run.leg
    work = _work_from(run, claim.chain[0].span.line)
    pins = [each.indices for each in leg.claims if each.kind == "pin"]
    if claim.kind == "pin" and work and run.assumes_own_gpus(work):
        return how_to_isolate(run, work)
    if claim.kind == "pin" and len(set(pins)) > 1:
        return _divide_grant(run, claim, sorted({index for pin in pins for index in pin}))
    if not run.workflows.has_queue:
        return (
            f"remove this, {_use_runners_list(run, work)}\n"
            "if this is the team's queue, name it as `command` under [gpu_queue] instead"
        )
    start = claim.chain if claim.kind == "pin" else ()
    gpus = claim.gpus or leg.gpus_needed
    return _ask_queue(run, "remove this, and ask the queue instead", gpus, start, work)


def release_step(script: str) -> str:
    return f"end the job with:\n- if: always()\n  run: bash {script}"


def _visible(run: JobRun) -> str:
    return "HIP_VISIBLE_DEVICES" if run.leg.uses_amd else "CUDA_VISIBLE_DEVICES"


def _all_gpus(run: JobRun) -> str:
    return "--device /dev/kfd --device /dev/dri" if run.leg.uses_amd else "--gpus all"


def _all_gpus_in_compose(run: JobRun) -> str:
    return "devices: [/dev/kfd, /dev/dri]" if run.leg.uses_amd else "gpus: all"


def _give_container(flags: str) -> str:
    return f"give the container `{flags}` as its only GPU flags"


def _give_service(service: str, request: str) -> str:
    return f"give service `{service}` the key `{request}` as its only request for GPUs"


def _where(service: str) -> str:
    return "in the Compose file, " if service else "in the command, "


def _setting(run: JobRun, source: str) -> str:
    """Return an assignment of the visible list that fails if the variable `source` is empty."""
    return f'{_visible(run)}="${{{source}:?}}"'


def _start_with_list(run: JobRun, source: str, service: str) -> str:
    if service:
        return _give_service_list(run, service, _visible(run), source)
    # No shell reads the options of a job's container, but Docker looks a bare name up.
    setting = _visible(run) if run.leg.container else _setting(run, source)
    return _give_container(f"{_all_gpus(run)} -e {setting}")


def _give_service_list(run: JobRun, service: str, variable: str, source: str) -> str:
    request = _give_service(service, _all_gpus_in_compose(run))
    return f'{request}, and `{variable}: "${{{source}:?}}"` under `environment`'


def _pass_on(run: JobRun, work: GpuWork | None, source: str) -> str:
    """Return advice on handing work the list in the variable `source`."""
    if work and work.wrapper_flag:
        return f'give its wrapper `{work.wrapper_flag} "${source}"`'
    if work and work.is_sandboxed:
        return f"give the container `--env {_setting(run, source)}`"
    is_task = bool(work and work.grant)
    if work and work.container and not (run.leg.container and is_task):
        return _start_with_list(run, source, work.service)
    return f"put `{_setting(run, source)}` before the command"


def _use_runners_list(run: JobRun, work: GpuWork | None) -> str:
    return f"{_OWN_GPUS.format(_visible(run))}, and {_pass_on(run, work, _visible(run))}"


def _divide_grant(run: JobRun, claim: Claim, indices: list[str]) -> str:
    """Return advice for a job that puts its commands on different GPUs, which must stay so."""
    has_queue = run.workflows.has_queue
    source = run.config.gpu_queue.devices if has_queue else _visible(run)
    fields = ",".join(str(indices.index(index) + 1) for index in claim.indices)
    own = f'write `$(echo "${source}" | cut -d, -f{fields})` for {",".join(claim.indices)}'
    if not has_queue:
        return f"give each runner its own {len(indices)} GPUs in {source}, and {own}"
    lead = f"{own}, likewise for the job's other indices, and run those commands in one task"
    return _with_release(run, f"{lead}:\n{_queue_call(run, len(indices), 'COMMANDS')}")


def _ask_queue(run: JobRun, lead: str, gpus: int | None, start: Chain, work: GpuWork | None) -> str:
    """Return advice with a call of the queue. With `start`, it quotes the command from there."""
    queue, leg = run.config.gpu_queue, run.leg
    command = _LEADING_PIN.sub("", _command_from(run, start[0].span.line)) if start else ""
    if not _QUOTABLE.fullmatch(command):
        command = "COMMAND"
    if not leg.container and work and work.container:
        lead += f"; {_where(work.service)}{_pass_on(run, work, queue.devices)}"
    elif queue.has_task_syntax:  # It sets only its own variable.
        command = f'{_visible(run)}="${queue.devices}" {command}'
    if len({each.gpus_needed for each in run.siblings}) > 1:
        gpus = None  # No one number suits every leg.
    return _with_release(run, f"{lead}:\n{_queue_call(run, gpus, command)}")


def _queue_call(run: JobRun, gpus: int | None, command: str) -> str:
    queue = run.config.gpu_queue
    if not queue.has_task_syntax:
        return f"{queue.command} ... {command}"
    # A task starts in a copy of the checkout, which later steps would not see.
    task = f"--task {gpus or 'RANKS'} {run.leg.job} 'cd \"$GITHUB_WORKSPACE\" && {command}'"
    return f"python3 {run.workflows.queue_script or queue.command} {task}"


def _with_release(run: JobRun, advice: str) -> str:
    script = run.workflows.release_script
    if script and not run.leg.releases_always:
        return f"{advice}\nand {release_step(script)}"
    return advice


def _work_from(run: JobRun, line: int) -> GpuWork | None:
    return next((work for work in run.leg.work if work.chain[0].span.line >= line), None)


def _command_from(run: JobRun, line: int) -> str:
    """Return the text of the first GPU work from a line on, or else of the first program."""
    leg = run.leg
    work = [each.chain[0].span for each in leg.work]
    programs = [each.chain[0].span for each in leg.trace.all("program")]
    first = next((span for span in (*work, *programs) if span.line >= line), None)
    return next((text for span, text in leg.commands if span == first), "")
