"""Follows the steps of a shipped stage, and of the stages that feed it."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import is_shell_script
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.wrappers import unwrap
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo, Record
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.stages import BuildStages, BuildStep, Stage
from labelcheck.images.from_dockerfile import environments
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.copying import Copier, source_names
from labelcheck.images.from_dockerfile.files.entries import Folder, context_of
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem
from labelcheck.images.from_dockerfile.files.reader import FileReader
from labelcheck.images.from_dockerfile.host import RunHost
from labelcheck.images.from_dockerfile.installers import conda
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.images.from_dockerfile.verdict import judge
from labelcheck.images.model import StageLog
from labelcheck.knowledge.bases import BaseImage, classify, configured_as
from labelcheck.knowledge.gpu_words import asks_for_gpus
from labelcheck.knowledge.tools import CONDA_ENVIRONMENT_FLAGS, CONDAS
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import show

_BARE_HEREDOC = re.compile(r"""<<-?["']?\w+["']?""")
_STEERS_LOADER = re.compile(
    r"ld\.so\.conf|ldconfig +/|patchelf|LD_LIBRARY_PATH.*>|\bln .*(libcu|nvidia/)"
)
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"
_LOGIN_FLAGS = frozenset({"--login", "-l", "-i", "-lc", "-ic", "-il"})
_Sources = dict[str, StageState | InputError]


class _Followed(NamedTuple):
    """A stage of one build, with all that another build needs in order to reuse it."""

    inputs: tuple[object, ...]
    state: StageState
    caches: dict[str, Folder]  # as its steps left them
    steps: int  # that it cost
    reads: Record


class Assessor:
    """Follows each stage once, however many images are built on it or builds share it.

    `steps_of` gives the limit of work for each build of a Dockerfile.
    """

    def __init__(
        self, tree: Tree, configured_bases: Mapping[str, str], steps_of: Callable[[str], int]
    ) -> None:
        self.tree = tree
        self.configured_bases = configured_bases
        self.reader = FileReader(tree)
        self._steps_of = steps_of
        self._states: Memo[Stage, StageState] = Memo(tree.recorder)
        self._open: dict[Stage, StageState] = {}  # being followed, so that a cycle of mounts ends
        self._caches: dict[BuildStages, dict[str, Folder]] = defaultdict(dict)
        self._budgets: dict[BuildStages, Budget] = {}
        # By the stage's FROM. A Dockerfile's builds come together, so only recent ones are kept.
        self._followed: Callable[[Span], list[_Followed]] = lru_cache(limits.STAGES)(lambda _: [])

    def state_of(self, stage: Stage) -> StageState:
        """Return a stage's final state. Raises RecursionError if it is nested too deeply."""

        def follow() -> StageState:
            state = self._open[stage] = self._start(stage)
            try:
                return self._finished(stage, state)
            finally:
                del self._open[stage]

        return self._open.get(stage) or self._states.get(stage, follow)

    def _finished(self, stage: Stage, state: StageState) -> StageState:
        """Follow a stage's steps, unless another build has followed them from the same inputs."""
        owner, recorder = stage.owner, self.tree.recorder
        state.steps[id(stage.steps)] = stage.steps
        sources = self._sources(stage)
        caches, steps = self._caches[owner], self._steps_of(owner.dockerfile.path)
        budget = self._budgets.setdefault(owner, Budget(steps, "one build"))
        start = stage.parent and self.state_of(stage.parent), state.base, state.base_note
        inputs = (stage.base, start, owner.build.context, stage.steps, sources, dict(caches))
        for earlier in (followed := self._followed(stage.span)):
            if earlier.inputs == inputs and earlier.steps <= budget.left:
                budget.spend(earlier.steps)  # No result may depend on which build came first.
                caches.update(earlier.caches)
                recorder.current.parts.add(earlier.reads)
                return earlier.state
        before, state.files.budget, state.caches = budget.spent, budget, caches
        with recorder.record() as reads:
            self._follow(stage, state, sources)
        is_in_cycle = any(id(each.steps) in state.steps for each in self._open.keys() - {stage})
        if not (budget.is_spent or is_in_cycle):
            followed.append(_Followed(inputs, state, dict(caches), budget.spent - before, reads))
        return state

    def _sources(self, stage: Stage) -> _Sources:
        """Return the project's stages and images that a stage's steps take files from, by name."""
        sources: _Sources = {}
        for step in stage.steps:
            with suppress(InputError):  # It is raised again when the step is followed.
                for name in source_names(step):
                    try:
                        if built := self._built(stage, name):
                            sources[name] = self.state_of(built)
                    except InputError as error:
                        sources[name] = error
        return sources

    def _built(self, stage: Stage, name: str) -> Stage | None:
        """Return the stage that `from=` names, unless that is an outside or configured image."""
        built = stage.owner.source(name)
        is_image = built is None or built.owner is not stage.owner
        return None if is_image and configured_as(name, self.configured_bases) else built

    def _start(self, stage: Stage) -> StageState:
        name = f" AS {stage.syntax.name}" if stage.syntax.name else ""
        heading = Note(stage.span, f"FROM {show(stage.base)}{name}")
        if stage.parent is None:
            return self._outside(stage.base, heading)
        state = self.state_of(stage.parent).child(heading, _new_budget())
        is_image = stage.parent.owner is not stage.owner
        if base := is_image and configured_as(stage.base, self.configured_bases):
            message = f"{show(stage.base)} is {base.description}"
            _override_base(state, base, Note(stage.span, message))
        elif stage.rivals and self._verdicts_differ([stage.parent, *stage.rivals]):
            message = f"the project builds {show(stage.base)} both with and without a GPU"
            _override_base(state, BaseImage("unknown", message), Note(stage.span, message))
        return state

    def _verdicts_differ(self, stages: list[Stage]) -> bool:
        contents = (ImageContents(each, self.state_of(each)) for each in stages)
        return len({judge(each).verdict for each in contents}) > 1

    def _outside(self, name: str, heading: Note) -> StageState:
        base = classify(name, self.configured_bases)
        note = Note(heading.span, f"{show(name)} is {base.description}")
        state = StageState(base, note, StageLog(heading, [], name), FileSystem(_new_budget()))
        environments.add_base(state, heading.span)
        return state

    def _source(
        self, state: StageState, sources: _Sources, step: BuildStep, name: str
    ) -> StageState:
        """Return the state of the stage or image that a step's `from=` names."""
        source = sources.get(name)
        if source is None:
            return self._outside(name, Note(step.instruction.span, name))
        if isinstance(source, InputError):
            raise source
        state.earlier_logs |= {**source.earlier_logs, id(source.log): source.log}
        state.earlier_logs.pop(id(state.log), None)  # A stage may mount itself.
        state.unread_files = tuple(dict.fromkeys((*state.unread_files, *source.unread_files)))
        return source

    def _follow(self, stage: Stage, state: StageState, sources: _Sources) -> None:
        path, folder = stage.owner.dockerfile.path, stage.owner.build.context or ""
        context, budget = context_of(self.tree, folder, path), state.files.budget
        for step in stage.steps:
            copier = Copier(step, state, context, partial(self._source, state, sources, step))
            try:
                self._run_step(step, state, copier)
            except InputError as error:
                state.files.budget = _new_budget()  # to record the fault, if its own is spent
                state.lose(error.span if error.span.path else step.instruction.span, error.cause)
                state.files.budget = budget
                if budget.is_spent:
                    break

    def _run_step(self, step: BuildStep, state: StageState, copier: Copier) -> None:
        if not state.files.is_folder(step.workdir):
            state.files.graft(step.workdir, Folder())
        if step.instruction.keyword != "RUN":
            copier.copy()
            return
        with copier.mounts() if step.instruction.flags else nullcontext():
            _run(step, state, self.reader)
        _note_gpu_switch(step, state)


def _new_budget() -> Budget:
    return Budget(limits.IMAGE_STEPS, "one build")


def _override_base(state: StageState, base: BaseImage, note: Note) -> None:
    """Replace what was inferred about the image so far with what `base` says."""
    if base.verdict != "gpu":
        state.files.rewrite(lambda _, each: None)
        state.gaps, state.steps = {}, {}
    state.base_note = note
    if base.verdict == "gpu" == state.base.verdict:
        state.remark("gpu", note.span, note.message)
    else:
        state.base = base
        environments.add_base(state, note.span)


def _note_gpu_switch(step: BuildStep, state: StageState) -> None:
    """Record a doubt if a step reads a switch such as `GPU=1`, and no GPU build was seen.

    The switch may only skip a CPU build, and leave the default one to an unlisted package.
    """
    settings = map("=".join, step.variables_in(step.instruction.text).items())
    if setting := next(filter(asks_for_gpus, settings), None):
        packages = (each for _, each in state.files.packages())
        if not any(e.framework or (e.kind == "gpu" and e.manager != "base") for e in packages):
            cause = f"{setting} asks for a GPU build, though none was seen"
            state.doubt(step.instruction.span, cause)


def _run(step: BuildStep, state: StageState, reader: FileReader) -> None:
    """Apply a RUN instruction to a stage. Raises InputError for shell that cannot be followed."""
    script = Script(_script_of(step.instruction), partial(_locate, step.instruction))
    if not script.text:
        state.gap(step.instruction.span, "a script that is not shell is not followed")
    variables = _shell_variables(step, state)
    state.home = variables["HOME"]
    state.steers_loader |= bool(_STEERS_LOADER.search(script.text))
    host = RunHost(state, reader)
    host.charge((script.text, *variables.values()))
    shell = ShellInterpreter(host, variables, step.workdir, state.files.budget)
    shell.is_dash = _runs_under_dash(step, state, script)
    try:
        shell.run(script)
    finally:
        state.refused_test = ""
    if state.piped:  # The archive was piped into a command that is not followed.
        state.files.spread(state.piped)
        state.piped = None


def _runs_under_dash(step: BuildStep, state: StageState, script: Script) -> bool:
    if step.shell or script.text.startswith("#!") or state.may_have_new_sh:
        return False
    return state.base.has_dash and not any(map(state.files.file, ("/bin/sh", "/usr/bin/sh")))


def _script_of(instruction: Instruction) -> str:
    if (words := instruction.json_words()) is not None:
        return shlex.join(words)
    if not instruction.heredocs:
        return instruction.text
    if _BARE_HEREDOC.fullmatch(instruction.text):
        body = instruction.heredocs[0].body
        return body if is_shell_script("", body) else ""
    return instruction.text + "\n" + "".join(f"{h.body}{h.name}\n" for h in instruction.heredocs)


def _locate(instruction: Instruction, start: int, end: int) -> Span:
    """Return the place in the Dockerfile of a range of the instruction's script."""
    if instruction.text.startswith('["'):
        return instruction.span
    is_bare = instruction.heredocs and _BARE_HEREDOC.fullmatch(instruction.text)
    head = 0 if is_bare else len(instruction.text) + 1
    if start < head:
        return instruction.locate(start, min(end, head - 1))
    for heredoc in instruction.heredocs:
        if start < head + len(heredoc.body):
            return instruction.source.span(heredoc.start + start - head, heredoc.start + end - head)
        head += len(heredoc.body) + len(heredoc.name) + 1
    return instruction.span


def _shell_variables(step: BuildStep, state: StageState) -> dict[str, str]:
    user = step.user.partition(":")[0]
    home = "/root" if user in ("", "root", "0") else f"/home/{user}"
    variables = {"HOME": home, "PATH": _USUAL_PATH, **dict(state.base.env), **step.variables}
    if "PATH" in step.variables:  # the base's PATH is not known, so `$PATH` expanded to nothing
        variables["PATH"] += f":{_USUAL_PATH}"
    name = _conda_run_target(tuple(step.shell))
    if name is None and not _LOGIN_FLAGS.isdisjoint(step.shell):
        name = state.settings.login_environment
    return variables | conda.activation(state, variables, name) if name else variables


@lru_cache(maxsize=256)
def _conda_run_target(shell: tuple[str, ...]) -> str | None:
    """Return the environment that a SHELL of `conda run` names, or None for any other SHELL."""
    wrapper = unwrap(shell) if shell else None
    if wrapper is None or wrapper.program not in CONDAS:
        return None
    return wrapper.options.last(*CONDA_ENVIRONMENT_FLAGS) or ""
