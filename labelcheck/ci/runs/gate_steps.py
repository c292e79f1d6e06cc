"""Works out whether a job that only sums up other jobs passes, given their results."""

import re
from functools import cache
from typing import Any, NamedTuple

from labelcheck.analysis.facts import Jump
from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.process import Shell, ShellHost
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.evaluation import Contexts, holds, resolve, resolve_text
from labelcheck.formats.actions.expressions.scalars import expand_script
from labelcheck.formats.actions.expressions.values import PartlyKnown
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import is_known


@cache
def gate_pattern(key: str) -> re.Pattern[str]:
    return re.compile(load_data("gates")[key])


class Verdict(NamedTuple):
    passes: bool  # False if it fails, and if that cannot be known
    doubt: Span | None = None  # a step that is only presumed to pass
    only_reports: bool = True  # False if a step does something whose outcome is not known


class _Host(ShellHost):
    """Notes which programs a script runs, and whether it may end with a failure."""

    def __init__(self) -> None:
        self.programs: set[str] = set()
        self.may_fail = False
        self.fails = False  # whichever way its undecided branches go

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        self.programs.add(command.program)
        if command.program in ("exit", "return") and command.args != ("0",):
            self.note_failure(shell, is_known("".join(command.args)))
        return None

    def jumped(self, jump: Jump) -> None:
        self.may_fail |= jump.fails

    def lost(self, span: Span, cause: str, shell: Shell) -> None:
        self.programs.add("")

    def note_failure(self, shell: Shell, is_certain: bool) -> None:
        self.may_fail = True
        self.fails |= is_certain and shell.certain

    def runs_only(self, key: str) -> bool:
        return self.programs.issubset(load_data("gates")[key].split())


class _StrictShell(ShellInterpreter):
    """A shell under `set -e`, as GitHub starts it."""

    host: _Host
    last_may_have_failed = False  # as `$?` would show

    def _execute(self, statement: sh.Statement) -> Status:
        status = super()._execute(statement)
        self.last_may_have_failed = status in (Status.FALSE, Status.UNKNOWN) and not self.state.jump
        is_command = isinstance(statement, sh.Simple | sh.Condition)
        if self.last_may_have_failed and is_command and not self.in_condition:
            self.host.note_failure(self, status is Status.FALSE)
        return status


class GateSteps:
    """The steps of one job. `normal` are its contexts in a run where nothing fails."""

    def __init__(self, root: Node, job: Node, normal: Contexts, budget: Budget) -> None:
        self._root = root
        self._job = job
        self._normal = normal
        self._budget = budget

    def verdict(self, contexts: Contexts) -> Verdict:
        """Return the job's verdict. `needs` must be a plain mapping. Raises InputError."""
        steps = self._job.items_at("steps")
        result = Verdict(passes=bool(steps), only_reports=bool(steps))
        for step in steps:
            own = self._with_env(step, contexts)
            is_tolerated = resolve(step.get("continue-on-error"), own) is True
            if holds(step.get("if"), own, "success") is False or is_tolerated:
                continue
            passes, doubt, only_reports = self._step(step, own)
            if not only_reports:
                return Verdict(passes=False, only_reports=False)
            result = Verdict(result.passes and passes, result.doubt or doubt)
        return result

    def _with_env(self, step: Node, contexts: Contexts) -> Contexts:
        env: dict[str, str] = {}
        for owner in (self._root, self._job, step):
            so_far = {**contexts, "env": PartlyKnown("env", dict(env))}
            env |= {k: resolve_text(v, so_far) for k, v in owner.fields_at("env").items()}
        self._budget.spend(5 + len(env))
        return {**contexts, "env": PartlyKnown("env", env)}

    def _step(self, step: Node, contexts: Contexts) -> Verdict:
        uses, run = step.text_at("uses").strip(), step.get("run")
        if gate_pattern("neutral_actions").match(uses):
            return Verdict(passes=True)
        if gate_pattern("verdict_action").match(uses):
            return Verdict(_all_are_green(step, contexts))
        defaults = (each.text_at("defaults", "run", "shell") for each in (self._job, self._root))
        shell = step.text_at("shell") or next(filter(None, defaults), "bash")
        if run and shell.startswith(("bash", "sh")):
            host = self._follow(run, contexts)
            if not host.runs_only("pure_programs"):
                return Verdict(passes=False, only_reports=False)
            if host.fails or (not host.may_fail and host.runs_only("followed_programs")):
                return Verdict(passes=not host.fails)
            return self._verdict_from_text(step, run, contexts)
        code = step.get("with", "script") if gate_pattern("script_action").match(uses) else run
        is_inline = code and (uses or shell.startswith("python"))
        if not (code and is_inline) or gate_pattern("outside_access").search(code.text):
            return Verdict(passes=False, only_reports=False)
        return self._verdict_from_text(step, code, contexts)

    def _follow(self, run: Node, contexts: Contexts) -> _Host:
        host, script = _Host(), expand_script(run, contexts).located_in(run.source)
        self._budget.spend(len(script.text) // 20)
        shell = _StrictShell(host, contexts["env"].known, WORKSPACE, self._budget)
        shell.run(script)
        # A last command such as `a && b` fails the step, although it does not stop the shell.
        host.may_fail |= shell.last_may_have_failed
        return host

    def _verdict_from_text(self, step: Node, code: Node, contexts: Contexts) -> Verdict:
        """Judge code that is not followed. It passes if it sees the same as in a successful run."""
        needs = {
            name: {**need, "result": self._normal["needs"][name]["result"]}
            if need["result"] == "skipped"
            else need
            for name, need in contexts["needs"].items()
        }
        normal = self._with_env(step, self._normal)
        without_skips = self._with_env(step, {**contexts, "needs": needs})
        given = [(resolve_text(code, each), each["env"].known) for each in (normal, without_skips)]
        if given[0] != given[1] or holds(step.get("if"), normal, "success") is False:
            return Verdict(passes=False)
        variables = (
            node for owner in (self._job, step) for node in owner.fields_at("env").values()
        )
        text = gate_pattern("remark").sub("", code.text) + " ".join(node.text for node in variables)
        success, skipped = (gate_pattern(key).search(text) for key in ("success", "skipped"))
        if success and skipped:
            return Verdict(passes=True, doubt=code.source.span(code.start))
        return Verdict(passes=not (success or skipped))


def _all_are_green(step: Node, contexts: Contexts) -> bool:
    given: dict[str, Any] = resolve(step.get("with"), contexts) or {}
    jobs, skips, failures = (
        set(re.findall(r"[\w-]+", str(given.get(key, "")) if isinstance(given, dict) else ""))
        for key in ("jobs", "allowed-skips", "allowed-failures")
    )
    results = {name: need["result"] for name, need in contexts["needs"].items()}
    return jobs >= results.keys() and all(
        result in ("success", "skipped")
        if name in skips
        else result == "success" or name in failures
        for name, result in results.items()
    )
