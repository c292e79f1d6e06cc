"""The builds that workflows run: by Docker's actions, and by commands in their steps."""

import posixpath
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress

from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.options import Options
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.builds.host import BuildFinder, with_flags
from labelcheck.builds.source import BuildFiles, BuildSource
from labelcheck.ci.gpus.checkout import Checkout
from labelcheck.ci.model import ActionInput
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.formats.build import Build, Written
from labelcheck.knowledge import file_names
from labelcheck.unknowns import is_known, unknown

_ACTIONS = re.compile(r"/(?:build-push|bake)-action@")
_FLAGS = load_data("build_commands")["action_inputs"]


class _StepFinder(BuildFinder):
    checkout: Checkout

    def situation(self) -> Hashable:
        return super().situation(), self.checkout

    def name_of(self, path: str) -> str | None:
        return self.checkout.name_of(path, None)


class WorkflowSource(BuildSource):
    name = "workflow"

    @staticmethod
    def paths(files: BuildFiles) -> list[str]:
        paths = files.tree.files_under(".github/")
        paths = [p for p in paths if p.endswith(("yml", "yaml")) and not files.is_excluded(p)]
        texts = map(files.text, paths)
        is_building = any(_ACTIONS.search(text) or files.may_build(text) for text in texts)
        return list(filter(file_names.is_workflow, paths)) if is_building else []

    def builds(self, path: str) -> Iterator[Build]:
        followed: set[object] = set()
        jobs = (job for job in self.files.jobs_in(path) if not job.calls)
        for leg in (leg for job in jobs for leg in job.legs if job.readings):
            host = _StepFinder(self)
            for step in leg.inputs:
                host.checkout = step.checkout
                if isinstance(step, ActionInput):
                    self._follow_action(step, host)
                elif host.is_about_images(step.script.text):
                    key = (step.script.text, step.cwd, *step.env.items(), len(host.builds))
                    with suppress(InputError):  # The workflow's own analysis reports it.
                        if key not in followed:
                            script = step.script.located_in(self.tree.read(step.script.path))
                            ShellInterpreter(host, step.env, step.cwd).run(script)
                    followed.add(key)
                else:
                    host.may_have_written = True
            yield from (*host.builds, *host.of_missing_files)

    def _follow_action(self, step: ActionInput, host: _StepFinder) -> None:
        """Read an action's inputs as the flags of the `docker buildx` command that it runs."""
        flags = [(flag, value) for key, flag in _FLAGS.items() for value in _listed(step, key)]
        if step.inputs.get("push", "false") != "false":
            flags.append(("--push", ""))
        options = Options(flags, [], [])
        if step.action.endswith("/bake-action"):
            host.bake(options, _listed(step, "targets"), _absolute(step, "workdir"), step.env)
        elif step.action.endswith("/build-push-action"):
            # The action's first version has `path` and `dockerfile` for `context` and `file`.
            context = _absolute(step, "context", "path")
            has_file = step.inputs.get("file") or step.inputs.get("dockerfile")
            file = _absolute(step, "file", "dockerfile") if has_file else f"{context}/Dockerfile"
            dockerfile = host.name_of(file)
            if dockerfile and is_known(options.last("--target") or ""):
                tags = tuple(Written(tag, step.tags) for tag in _listed(step, "tags"))
                build = Build(dockerfile, host.name_of(context), tags=tags, origin=step.uses)
                host.add(with_flags(build, options, step.env.get, ""))


def _listed(step: ActionInput, key: str) -> list[str]:
    """Return the items of an input that holds one on each line, or between commas."""
    separator = "[\n,]" if key in ("files", "tags", "targets") else "\n"
    items = (each.strip() for each in re.split(separator, step.inputs.get(key, "")))
    return [each.strip('"').removeprefix("cwd://") for each in items if each[:1] not in ("", "#")]


def _absolute(step: ActionInput, *keys: str) -> str:
    """Return the path in the first of these inputs that is set. A URL is an unknown path."""
    text = next(filter(None, map(step.inputs.get, keys)), "").strip()
    text = re.sub(r"^\{\{ *defaultContext *\}\}:?", "", text)
    return posixpath.join(WORKSPACE, unknown("URL") if "://" in text else text)
