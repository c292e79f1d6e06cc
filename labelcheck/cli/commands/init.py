"""`labelcheck init`, which drafts a configuration, and the snippets for a hook and for CI."""

import json
import os
import re
from collections.abc import Iterator
from glob import escape
from importlib import metadata
from textwrap import indent

from labelcheck.cli import console, options, outputs
from labelcheck.config import CONFIG_NAME, find_config
from labelcheck.data import load_data
from labelcheck.errors import LabelcheckError, count
from labelcheck.files.disk import DiskTree
from labelcheck.fix.questions import runners_of_gpu_jobs, unknown_bases, unknown_runners
from labelcheck.knowledge.file_names import is_chart
from labelcheck.project import Project, find_root
from labelcheck.report import documents
from labelcheck.report.terminal import printable
from labelcheck.workers.discovery import discover
from labelcheck.workers.model import Fleet
from labelcheck.workers.shipping import find_shipment
from labelcheck.workloads.helm.proposals import proposed_renderings

_PLACEHOLDERS = {"url": "LABELCHECK_GIT_URL", "revision": "COMMIT"}


def init(where: options.ProjectOptions, format: options.Format = "text") -> int:
    """Write a first labelcheck.toml for this project.

    An existing configuration is never overwritten.
    """
    root, config = where.root or find_root(), where.config
    found = find_config(DiskTree(root))
    existing = config if config and os.path.lexists(config) else found and root / found
    if existing:
        raise LabelcheckError(f"{existing} already exists, and init never overwrites")
    file = config or root / CONFIG_NAME
    project = where._replace(root=root, config=None).open()
    output = outputs.claim(file, root, "empty", lambda old: False)
    # The manifest is not read, so that `init` works even if the manifest has a fault.
    fleet, origin = discover(project.images), _origin()
    texts = {key: text.format(**origin) for key, text in load_data("starter").items()}
    texts["configuration"] += "".join(f"\n\n{each}" for each in _sections(project, fleet)) + "\n"
    output.write(texts["configuration"].encode())
    name, next_steps = project.tree.name_of(file), _next_steps(fleet)
    if origin == _PLACEHOLDERS:
        next_steps += (
            "\nIn the hook and the CI step, replace {url} and {revision} with labelcheck's "
            "repository and the commit to pin.".format(**origin)
        )
    if format == "json":
        console.emit(documents.dump(path=name, **texts, next_steps=next_steps))
    else:
        console.emit(
            f"Wrote {printable(name)}. {next_steps}\n\n"
            "Add to .pre-commit-config.yaml, and run `pre-commit install`:\n\n"
            f"{indent(texts['pre_commit'], '    ')}\n"
            f"Add to a GitHub workflow, after the checkout:\n\n{indent(texts['ci_step'], '    ')}"
        )
    return 0


def _sections(project: Project, fleet: Fleet) -> Iterator[str]:
    keys = (_workers(fleet), _manifest(project))
    tables = (_queue(project), _runners(project), _shared_hosts(project), _bases(project, fleet))
    sections = (*keys, *tables, _charts(project), _hosts(project), _rules(project))
    return filter(None, map("\n".join, sections))


def _string(text: str) -> str:
    """Return `text` as a TOML string on one line, whatever characters it contains."""
    quoted = json.dumps(text.encode("utf-8", "replace").decode(), ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028-\u202e]", lambda match: f"\\u{ord(match[0]):04x}", quoted)


def _workers(fleet: Fleet) -> Iterator[str]:
    if fleet.left_out and not fleet.workers:
        tops = dict.fromkeys(escape(path.partition("/")[0]) for path in fleet.left_out)
        yield "# Workers are images that a dispatcher routes by label. No Dockerfile here is under"
        yield "# workers/ or sets the label, so list any below. Other images are checked anyway."
        yield f"# workers = [{', '.join(_string(f'/{top}') for top in list(tops)[:10])}]"


def _manifest(project: Project) -> Iterator[str]:
    found = sorted(project.manifests_found, key=lambda path: path.count("/"))
    if project.named_manifest and project.manifest:
        found = [project.manifest.path]
    if found:
        yield "# Naming the manifest makes the check fail if it is deleted or moved."
        yield f"manifest = {_string(found[0])}"
        yield from (f"# manifest = {_string(path)}" for path in found[1:])
    elif project.images.paths:
        yield "# `labelcheck manifest sync` lists the workers in a manifest. Then name it here."
        yield '# manifest = "workers.tsv"'


def _queue(project: Project) -> Iterator[str]:
    if project.workflows.has_queue:
        queue = project.config.gpu_queue
        yield "# Naming the queue keeps its rules on, even if a change removes its script."
        yield "[gpu_queue]"
        yield f"command = {_string(queue.command)}"
        yield f"allocators = [{', '.join(map(_string, queue.allocators))}]"
        yield f"release = {_string(queue.release)}"
        yield f"devices = {_string(queue.devices)}"


def _shared_hosts(project: Project) -> Iterator[str]:
    hosts = project.workflows.shared_hosts
    if hosts:
        yield "# Hosts that jobs share. For the simulator, add `slots`: the jobs that run at once."
    for label, gpus in sorted(hosts.items()):
        yield f"[runners.{_string(label)}]"
        yield "shared = true"
        yield "# gpus = 8" if gpus is None else f"gpus = {gpus}"


def _runners(project: Project) -> Iterator[str]:
    workflows = project.workflows
    jobs = {k: n for k, n in unknown_runners(workflows).items() if k not in workflows.shared_hosts}
    if jobs:
        yield "# Unknown runners. Give each its number of GPUs, and remove the `#`."
        yield "[runners]"
    with_gpus = runners_of_gpu_jobs(workflows)
    for label, number in sorted(jobs.items()):
        gpus, more = (1, ", besides GPU jobs") if label in with_gpus else (0, "")
        entry = f"{_string(escape(label))} = {{ gpus = {gpus} }}"
        yield f"# {entry}  # runs {count(number, 'job')}{more}"


def _bases(project: Project, fleet: Fleet) -> Iterator[str]:
    shipped = find_shipment(project.images, fleet, {}).images
    users = unknown_bases((each.image for each in shipped), project.config)
    if users:
        yield '# Unknown base images. Choose "gpu" or "cpu", and remove the `#`.'
        yield "[bases]"
    for name, number in sorted(users.items()):
        yield f'# {_string(escape(name))} = "cpu"  # under {count(number, "image")}'


def _charts(project: Project) -> Iterator[str]:
    for number, each in enumerate(proposed_renderings(project.compose.files)):
        if number:
            yield ""
        else:
            yield "# Charts with values files that `check` does not render unless they are listed."
            yield "# Each entry is one `helm template`. Remove those that you do not install."
        yield "[[charts]]"
        yield f"path = {_string(each.chart or '.')}"
        if each.values:
            yield f"values = [{', '.join(map(_string, each.values))}]"


def _hosts(project: Project) -> Iterator[str]:
    if project.images.paths:
        yield "# The machines that run the images: their oldest NVIDIA driver, and their cards."
        yield "# [hosts]"
        yield '# driver = "550.54"'
        yield '# gpu = ["L4", "A100"]'


def _rules(project: Project) -> Iterator[str]:
    has_charts = bool(project.files.named(is_chart))
    if project.workflows.paths or has_charts:
        yield "[rules]"
    if project.workflows.paths:
        yield "# Off by default: a GPU job with no `timeout-minutes`."
        yield 'missing-timeout = "warning"'
    if has_charts:
        yield "# Without helm on PATH, charts are blind spots. To fail on those, remove the `#`."
        yield '# unverified = "warning"'


def _next_steps(fleet: Fleet) -> str:
    if fleet.workers:
        return "Next, run `labelcheck fix` and `labelcheck check`."
    steps = "Next, run `labelcheck check`."
    if fleet.left_out:
        steps += (
            "\nOnly if you route jobs to CPU and GPU queues by a label in each image, "
            "also set `workers` in that file, and run `labelcheck fix`."
        )
    return steps


def _origin() -> dict[str, str]:
    """Return the git URL and commit that this copy was installed from, or placeholders."""
    try:
        record = json.loads(metadata.distribution("labelcheck").read_text("direct_url.json") or "")
        # A password or a token in the URL must not end up in a repository.
        url = re.sub(r"^(https?://)[^/]*@", r"\1", record["url"])
        return {"url": url, "revision": record["vcs_info"]["commit_id"]}
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return _PLACEHOLDERS
