"""What a Compose service is told to run."""

import shlex

from labelcheck.formats.build import Written, local_path
from labelcheck.formats.compose.loading import ComposeProject, Service
from labelcheck.formats.compose.values import Setting, mount_target
from labelcheck.formats.launch import Launch
from labelcheck.unknowns import unknown


def launch_of(service: Service, project: ComposeProject) -> Launch:
    settings = service.settings
    listed = settings.get("env_file")
    env_files = [
        local_path(each.folder, each.text or each.text_at("path"))
        for each in (listed.items if listed and not listed.text else filter(None, [listed]))
    ]
    return Launch(
        deployment=project.paths,
        entrypoint=_words(settings.get("entrypoint")),
        command=_words(settings.get("command")),
        variables={
            name: unknown(name) if value.kind == "null" else value.text
            for name, value in settings.fields_at("environment").items()
        },
        env_files=tuple(filter(None, env_files)),
        has_unseen_variables=not all(env_files),
        workdir=settings.text_at("working_dir"),
        mounts=tuple(map(_mount, settings.items_at("volumes"))),
    )


def _words(value: Setting | None) -> tuple[Written, ...] | None:
    """Return a command's words. Compose splits a text as a shell would, and expands nothing."""
    if value is None or value.kind == "null":
        return None
    if value.kind != "scalar":
        return tuple(Written(each.text, each.span) for each in value.items)
    try:
        words = shlex.split(value.text)
    except ValueError:
        words = [unknown("command")]
    return tuple(Written(word, value.span) for word in words)


def _mount(volume: Setting) -> tuple[str, str | None]:
    source = volume.text_at("source") or volume.text.partition(":")[0]
    is_bound = source.startswith(".") or volume.text_at("type") == "bind"
    return mount_target(volume), local_path(volume.folder, source) if is_bound else None
