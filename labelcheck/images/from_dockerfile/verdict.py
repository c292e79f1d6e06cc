"""Decides whether an image can use a GPU, and finds the frameworks in it that will not."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.findings import Note
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.files.entries import Opaque, contents_of
from labelcheck.images.from_dockerfile.loading import shortfalls
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.cuda import CudaVersion
from labelcheck.reasons import Reason, Why


def judge(contents: ImageContents) -> ImageFacts:
    """Return the facts about an image, except those about its code."""
    state, builder = contents.state, VerdictBuilder(contents.state)
    facts = ImageFacts(
        verdict="unknown",
        packages=tuple(package for _, package in contents.packages),
        frameworks=tuple(builder.frameworks),
        compilations=state.compilations,
        base_image=state.base,
        base=state.base_note,
        variables=contents.variables,
        entry_point=contents.entry_point,
        has_unread=state.has_unread,
        has_unread_requirements=state.has_unread_requirements,
        unread_files=state.unread_files,
    )
    verdict, notes = builder.verdict(facts.hidden_gpus, _gpu_setting(facts))
    facts = facts._replace(reasons=tuple(dict.fromkeys(notes))[: limits.VERDICT_REASONS])
    if isinstance(verdict, Why):
        facts = facts._replace(doubt=Reason(verdict, notes[0].message, notes[0].span))
    else:
        facts = facts._replace(verdict=verdict, cpu_builds=tuple(builder.cpu_builds()))
    if verdict == "cpu":
        return facts
    cuda, cuda_reason = builder.cuda()
    lacks = () if builder.unread else shortfalls(contents, [*builder.frameworks, *builder.programs])
    return facts._replace(cuda=cuda, cuda_reason=cuda_reason, shortfalls=tuple(lacks))


def _gpu_setting(facts: ImageFacts) -> Note | None:
    """Return a setting which shows that the image wants GPUs, if there is one."""
    capabilities = facts.value_of("NVIDIA_DRIVER_CAPABILITIES") or "compute"
    can_compute = "compute" in capabilities or "all" in capabilities
    if can_compute and facts.value_of("NVIDIA_VISIBLE_DEVICES") not in ("", "void", "none"):
        message = "NVIDIA_VISIBLE_DEVICES asks the runtime for GPUs"
        return Note(facts.variables["NVIDIA_VISIBLE_DEVICES"].span, message)
    if facts.searches_wheels:
        message = "LD_LIBRARY_PATH points at the CUDA libraries that pip installs"
        return Note(facts.variables["LD_LIBRARY_PATH"].span, message)
    return None


class VerdictBuilder:
    """Sorts a stage's packages by what they say about GPUs."""

    def __init__(self, state: StageState) -> None:
        self.state = state
        self.base = state.base
        found = contents_of(state.files.root)
        self.unread = [e.note for _, e in found if isinstance(e, Opaque) and not e.latent]
        packages = [(path, each) for path, each in found if isinstance(each, InstalledPackage)]
        self.keeps_base_libraries = any(each.manager == "base" for _, each in packages)
        self.all = [each for _, each in packages if each.manager != "base"]
        families: dict[tuple[str, str], list[InstalledPackage]] = defaultdict(list)
        for path, package in packages:
            if package.framework:
                families[posixpath.dirname(path), package.framework].append(package)
        self.frameworks = list(map(_build_in_force, families.values()))
        self.others = [each for each in self.all if not each.framework]
        self.programs = list(dict.fromkeys(e for e in self.others if e.manager == "compiler"))

    def verdict(self, hidden: Note | None, wanted: Note | None) -> tuple[Verdict | Why, list[Note]]:
        """Return the verdict, or why there is none, with the lines that decide that.

        `hidden` and `wanted` are the settings that hide GPUs from the image, or ask for them.
        """
        base, is_gpu_base = self.state.base_note, self.base.verdict == "gpu"
        sure = [e for e in self.all if e.is_evidence and e.kind == "gpu" and e.certain]
        sure.sort(key=lambda each: (not each.framework, each.indirect))
        possible = self._possible_gpu_users()
        bundled = [each for each in possible if each.framework and each.supplies and each.certain]
        if is_gpu_base and not (sure or self.keeps_base_libraries):
            message = f"{base.message}, but its libraries are deleted"
            return Why.BASE_LIBRARIES_DELETED, [Note(base.span, message)]
        if is_gpu_base or sure:
            reasons = [base] if is_gpu_base else []
            if sure:
                reasons += sure[0].notes
            return (Why.GPUS_HIDDEN, [hidden, *reasons]) if hidden else ("gpu", reasons)
        if bundled and wanted and not hidden:
            return "gpu", [*bundled[0].notes, wanted]
        if self.base.verdict == "unknown":
            return Why.BASE_UNKNOWN, [base]
        if hidden:
            return "cpu", [base, hidden]
        if possible:
            return Why.PACKAGE_SUITS_EITHER, [*possible[0].notes, base]
        if self.unread:
            return Why.IMAGE_PART_UNREAD, [*self.unread[:2], base]
        if wanted and self.state.has_unread:
            return Why.IMAGE_PART_UNREAD, [wanted, base]
        return "cpu", [base, *(self.frameworks[0].notes if self.frameworks else ())]

    def _possible_gpu_users(self) -> list[InstalledPackage]:
        found = [each for each in self.frameworks if each.kind != "cpu"]
        found += [each for each in self.others if each.kind != "cpu" and not each.indirect]
        if any(each.kind == "cpu" and each.chosen for each in self.frameworks):
            # Beside a chosen CPU build, a package that would need more to use a GPU says nothing.
            supplied = set(self.base.supplies).union(*(each.supplies for each in self.all))
            return [e for e in found if e.kind == "gpu" or not (e.follows or e.needs - supplied)]
        return [each for each in found if not (each.follows and self.frameworks)]

    def cuda(self) -> tuple[CudaVersion | None, Note | None]:
        """Return the CUDA version that the image's work runs on, and the line that shows it."""
        own = [each for each in self.frameworks if each.kind != "cpu" and each.certain]
        if stated := next((each for each in own if each.cuda), None):
            return stated.cuda, stated.note
        if any("cuda" in each.supplies and each.command for each in own):
            return None, None  # A framework brings a CUDA of its own, of an unstated version.
        if self.base.cuda:
            return self.base.cuda, self.state.base_note
        library = next((each for each in self.others if each.cuda and each.certain), None)
        return (library.cuda, library.note) if library else (None, None)

    def cpu_builds(self) -> Iterator[InstalledPackage]:
        """Yield the frameworks that cannot use a GPU, except those that seem intentional."""
        capable = {each.framework for each in self.frameworks if each.kind != "cpu"}
        masked = {each.framework for each in self.all if each.kind == "gpu" and each.certain}
        for each in self.frameworks:
            # Beside a framework that uses the GPU, a CPU build is often an intended helper.
            is_unwanted = each.overridden_request or each.framework in masked
            is_helper = capable and (each.chosen or each.indirect) and not is_unwanted
            if each.takes_plugins and self.state.has_unnamed_wheels:
                continue
            if each.kind == "cpu" and each.certain and not (is_helper or each.framework in capable):
                yield each


def _build_in_force(builds: list[InstalledPackage]) -> InstalledPackage:
    """Return the effective one among a framework's builds in one environment.

    The builds overwrite each other's files, unless the GPU build is a plugin.
    """
    last = builds[-1]
    for_gpus = [each for each in builds if each.kind == "gpu"]
    if last.kind == "either" or last.takes_plugins:
        named = min(reversed(builds), key=lambda e: e.indirect) if last.takes_plugins else last
        # Of several GPU parts, the one with CUDA code of its own says what is needed.
        return max(for_gpus[::-1], key=lambda e: bool(e.release and e.release.cuda), default=named)
    if last.kind == "gpu":
        return next((e for e in for_gpus if (e.cuda or e.overridden_request) and e.certain), last)
    if for_gpus:
        return last._replace(meaning=f"{last.meaning}, and masks {for_gpus[0].name}")
    return last
