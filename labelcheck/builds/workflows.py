"""The builds that workflows run: by Docker's actions, and by commands in their steps."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.builds.bake import baked
from labelcheck.builds.docker_cli import key_values
from labelcheck.builds.files import BuildFiles
from labelcheck.builds.host import BuildFinder
from labelcheck.builds.source import BuildSource
from labelcheck.ci.model import ActionInput
from labelcheck.errors import InputError
from labelcheck.formats.build import (
    Build,
    NamedContext,
    Written,
    exports_files,
    in_order,
    platform_of,
    pushes,
)
from labelcheck.knowledge import file_names
from labelcheck.unknowns import is_known

if TYPE_CHECKING:
    from labelcheck.ci.gpus.checkout import Checkout

_ACTIONS = re.compile(r"/(?:build-push|bake)-action@")


class _StepHost(BuildFinder):
    checkout: "Checkout"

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
        jobs = (job for job in self.files.workflows().jobs if job.path == path and not job.calls)
        for leg in (leg for job in jobs for leg in job.legs if job.readings):
            host = _StepHost(self)
            for step in leg.inputs:
                host.checkout = step.checkout
                if isinstance(step, ActionInput):
                    host.add(self._by_action(step, host))
                elif host.is_about_images(step.script.text):
                    key = (step.script.text, step.cwd, *step.env.items(), len(host.builds))
                    with suppress(InputError):  # the workflow's own reader reports it
                        if key not in followed:
                            script = step.script.located_in(self.tree.read(step.script.path))
                            ShellInterpreter(host, step.env, step.cwd).run(script)
                    followed.add(key)
                else:
                    host.may_have_written = True
            yield from (*host.builds, *host.of_missing_files)

    def _by_action(self, step: ActionInput, host: _StepHost) -> Iterator[Build]:
        def path(text: str) -> str | None:
            text = re.sub(r"^\{\{ *defaultContext *\}\}:?", "", text.strip())
            return None if "://" in text else host.name_of(posixpath.join(WORKSPACE, text))

        def listed(key: str, separators: str = "\n") -> list[str]:
            parts = re.split(f"[{separators}]", step.inputs.get(key, ""))
            return [each.strip().strip('"') for each in parts if each.strip()[:1] not in ("", "#")]

        is_pushed = step.inputs.get("push", "false") != "false" or pushes(listed("outputs"))
        if step.action.endswith("/bake-action"):
            folder = path(step.inputs.get("workdir", "")) or ""
            written = (each.removeprefix("cwd://") for each in listed("files", "\n,"))
            files = list(filter(None, (path(posixpath.join(folder, each)) for each in written)))
            found = baked(
                self.tree,
                files,
                folder,
                listed("targets", "\n,"),
                listed("set"),
                step.env,
                self.bake_budget,
            )
            yield from (build._replace(is_pushed=is_pushed) for build in found)
            return
        # The action's first version calls them `path` and `dockerfile`.
        context = path(step.inputs.get("context") or step.inputs.get("path", ""))
        target = step.inputs.get("target") or None
        file = (
            step.inputs.get("file")
            or step.inputs.get("dockerfile")
            or (context is not None and posixpath.join(context, "Dockerfile"))
        )
        is_image = step.action.endswith("/build-push-action") and not exports_files(
            listed("outputs")
        )
        if not (is_image and file and (dockerfile := path(file)) and is_known(target or "")):
            return
        contexts = key_values(listed("build-contexts"))
        yield Build(
            dockerfile=dockerfile,
            context=context,
            target=target,
            labels=in_order({k: v for k, v in key_values(listed("labels")).items() if is_known(k)}),
            platform=platform_of(listed("platforms")),
            named_contexts=in_order(
                {k: NamedContext.parse(v or "", "") for k, v in contexts.items()}
            ),
            tags=tuple(Written(tag, step.tags) for tag in listed("tags", "\n,")),
            origin=step.uses,
            is_pushed=is_pushed,
        ).with_args(
            {
                k: step.env.get(k) if v is None else v
                for k, v in key_values(listed("build-args")).items()
            }
        )
