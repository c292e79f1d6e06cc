"""Container command lines: docker, podman and apptainer, and which GPUs each one hands over."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from labelcheck.analysis.shell.options import AllBut, Options, read_options
from labelcheck.ci.gpus.visibility import NO_GPUS, Container, fixed_indices, sources
from labelcheck.findings import Note
from labelcheck.formats.gpu_request import GpuRequest, request_of_flag
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import as_pattern, is_known, spelt_out, unknown


class ContainerCommand(NamedTuple):
    action: Literal["run", "start", "exec"]  # `start` leaves it running, for a later `exec`
    container: Container
    name: str
    command: int  # the index of the first word of the command; past the end if there is none
    entrypoint: str | None = None


class Caller(NamedTuple):
    """The process that starts a container."""

    start: Note
    variable: Callable[[str], str | None]  # returns the value of an exported variable
    environment: Callable[[], Mapping[str, str]]
    path: Callable[[str], str]
    grant_variable: str


def read_container_command(words: Sequence[str], caller: Caller) -> ContainerCommand | None:
    """Parse words that run a container or a command in one; return None for any others."""
    program = posixpath.basename(words[0])
    if program in names("containers", "sandboxes"):
        return _sandbox(words, caller)
    valued = names("containers", "engine_valued")
    operands = read_options(words, valued, stop_at_operand=True).operands
    at = operands[0] + (words[operands[0]] == "container") if operands else len(words)
    verb = "".join(words[at : at + 1])
    if verb not in ("run", "create", "exec"):
        return None
    options, is_opaque = _engine_options(words, at + 1, expects_image=verb != "exec")
    if not options.operands:
        return None
    container = _container_of(options, caller)
    container = container._replace(
        image="" if verb == "exec" else options.positional[0],
        has_gpus=container.has_gpus or program == "nvidia-docker",
        is_opaque=container.is_opaque or is_opaque,
    )
    first = options.operands[0]
    if verb == "exec":
        return ContainerCommand("exec", container, words[first], first + 1)
    stays = verb == "create" or options.has("-d", "--detach")
    name, entrypoint = options.last("--name") or "", options.last("--entrypoint")
    return ContainerCommand("start" if stays else "run", container, name, first + 1, entrypoint)


def read_job_options(words: Sequence[str], caller: Caller) -> Container:
    """Return the container that a job's `container.options` describe."""
    options = read_options(words, AllBut(names("containers", "bare")), start=0)
    container = _container_of(options, caller)
    is_opaque = container.is_opaque or not all(map(is_known, options.positional))
    return container._replace(is_opaque=is_opaque, passes_grant=False)


def _engine_options(words: Sequence[str], start: int, expects_image: bool) -> tuple[Options, bool]:
    """Return the options of `docker run`, and whether unknown words stand among them.

    An unknown word may be the image or more flags, and the word after it decides which.
    """
    valued = AllBut(names("containers", "bare"))
    options = read_options(words, valued, start, stop_at_operand=True)
    flags, is_opaque = options.flags, False
    while True:
        word, following = [*options.positional[:2], "", ""][:2]
        if not word or as_pattern(word).strip("*"):
            break
        if expects_image and _is_image(word, following, flags):
            break
        after = as_pattern(following)
        is_image = expects_image and pattern("containers", "image").fullmatch(after)
        if not (after[:1] == "-" or is_image):
            break
        options = read_options(words, valued, options.operands[0] + 1, stop_at_operand=True)
        flags, is_opaque = flags + options.flags, True
    return Options(flags, options.operands, words), is_opaque


def _is_image(word: str, following: str, flags: list[tuple[str, str]]) -> bool:
    """Return whether an unknown word is named like an image, or precedes an entry point's flag."""
    if "--entrypoint" in dict(flags) and following in ("-c", "-lc", "-ec", "-m"):
        return True
    return any(map(pattern("containers", "image_variables").search, sources(word)))


def _container_of(options: Options, caller: Caller) -> Container:
    env = _variables(options.all("-e", "--env"), caller)
    found = (request_of_flag(*flag, caller.start.span) for flag in options.flags)
    requests = list(filter(None, found))
    gpus = [each for each in requests if each.use != "other"]
    counts = [each.gpus for each in gpus if each.gpus is not None and not each.device_list]
    paths = options.all("--device")
    volumes = " ".join(options.all("-v", "--volume", "--mount"))
    mounted = pattern("containers", "mounted_request").findall(volumes)
    devices = [*_device_lists(gpus), *([("--volume", ",".join(mounted))] if mounted else [])]
    # Only the runtime reads these, as it creates the container, and `--gpus` sets them anew.
    by_variable = [each for each in env.items() if each[0] in names("variables", "runtime")]
    has_kfd = any(path.startswith("/dev/kfd") for path in paths)
    is_denied = not options.has("--gpus") and any(value in NO_GPUS for _, value in by_variable)
    is_opaque = options.has("--env-file", "--env-host") or not all(
        is_known(text[:1]) for text in (*paths, *env)
    )
    # Without a render node, /dev/kfd is of no use, so some unknown word must add one.
    is_opaque |= has_kfd and not (devices or options.has("--privileged"))
    is_opaque |= requests != gpus  # It has another kind of accelerator.
    grant = env.get(caller.grant_variable)
    return Container(
        start=caller.start,
        has_gpus=bool(devices or any(each.gpus != 0 for each in gpus)) and not is_denied,
        requests=(*devices, *by_variable),
        devices=(*devices, *(() if options.has("--gpus") else by_variable)),
        gpu_count=counts[-1] if counts else None,
        is_privileged=options.has("--privileged") and options.last("--privileged") != "false",
        is_opaque=is_opaque,
        is_amd=has_kfd,
        is_display_only=bool(gpus) and all(each.use == "display" for each in gpus),
        env=tuple(env.items()),
        mounts=_mounts(options.all("-v", "--volume"), options.all("--mount"), caller),
        workdir=options.last("-w", "--workdir") or "",
        passes_grant=bool(grant and not fixed_indices(grant)),
    )


def _device_lists(requests: Sequence[GpuRequest]) -> list[tuple[str, str]]:
    """Return the lists of GPUs that requests name. All `--device` flags add up to one list."""
    lists = [each.device_list for each in requests if each.device_list]
    paths = [value for name, value in lists if name == "--device"]
    lists = [each for each in lists if each[0] != "--device"]
    return [*lists, ("--device", "all" if "all" in paths else ",".join(paths))] if paths else lists


def _variables(settings: list[str], caller: Caller) -> dict[str, str]:
    """Parse `-e` settings. `NAME` alone forwards the caller's value, or the runner's own."""
    env = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        forwarded = value if equals else caller.variable(name)
        env[name] = unknown(name) if forwarded is None else forwarded
    return env


def _mounts(short: list[str], long: list[str], caller: Caller) -> tuple[tuple[str, str], ...]:
    pairs = [(*each.split(":"), each)[:2] for each in short]
    for mount in long:
        keys = dict(field.partition("=")[::2] for field in mount.split(","))
        inside = keys.get("target") or keys.get("dst") or keys.get("destination") or ""
        pairs.append((keys.get("source") or keys.get("src") or "", inside))
    return tuple((inside.rstrip("/"), caller.path(outside)) for outside, inside in pairs if outside)


def _sandbox(words: Sequence[str], caller: Caller) -> ContainerCommand | None:
    """Parse an Apptainer command. By default it shares the host's devices and environment."""
    at = next((at for at in range(1, len(words)) if not words[at].startswith("-")), 0)
    if words[at] not in ("exec", "run"):
        return None
    valued = names("containers", "sandbox_valued")
    options = read_options(words, valued, at + 1, stop_at_operand=True)
    if not options.operands:
        return None
    outer = caller.environment()
    env = {} if options.has(*names("containers", "sandbox_clean")) else dict(outer)
    given = {
        name.partition("_")[2]: value
        for name, value in outer.items()
        if name.startswith(("APPTAINERENV_", "SINGULARITYENV_"))
    }
    settings = [
        s for each in options.all("--env") for s in re.split(r",(?=[A-Za-z_]\w{0,99}=)", each)
    ]
    given |= _variables(settings, caller)
    binds = [bind for each in options.all("-B", "--bind") for bind in each.split(",")]
    image, *rest = options.positional
    is_opaque = not as_pattern(image).strip("*") and "".join(rest[:1]).startswith("-")
    has_flag = options.has(*names("containers", "sandbox_gpus"))
    has_devices = not has_flag and not options.has(*names("containers", "sandbox_contained"))
    container = Container(
        start=caller.start,
        image=image,
        has_gpus=has_flag or has_devices,
        is_sandbox=True,
        if_amd=has_devices and not pattern("containers", "amd_images").search(spelt_out(image)),
        is_opaque=is_opaque or options.has("--env-file") or image.startswith("instance://"),
        env=tuple((env | given).items()),
        mounts=_mounts(binds, options.all("--mount"), caller),
        workdir=options.last("--pwd", "--cwd") or "",
        passes_grant=bool(given.get(caller.grant_variable)),
    )
    first = len(words) if is_opaque else options.operands[0] + 1
    return ContainerCommand("run", container, "", first)
