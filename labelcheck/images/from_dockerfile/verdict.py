"""Adds the signs up to a verdict, and finds the frameworks that will not use a GPU."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from labelcheck import limits
from labelcheck.findings import Note
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.files.entries import Opaque, contents_of
from labelcheck.images.from_dockerfile.loading import shortfalls
from labelcheck.images.from_dockerfile.model import Evidence, InstalledPackage
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge.bases import Verdict


def judge(
    state: StageState, contents: ImageContents, hidden: Note | None, exposed: Note | None
) -> Evidence:
    """`hidden` and `exposed` are the ENV lines that hide GPUs from the image, or ask for them."""
    builder = VerdictBuilder(state)
    verdict, reasons = builder.verdict(hidden, exposed)
    cuda, cuda_reason = builder.cuda() if verdict != "cpu" else (None, None)
    return Evidence(
        verdict=verdict,
        reasons=tuple(dict.fromkeys(reasons))[: limits.VERDICT_REASONS],
        cuda=cuda,
        cuda_reason=cuda_reason,
        frameworks=tuple(builder.frameworks),
        cpu_builds=tuple(builder.cpu_builds() if verdict != "unknown" else ()),
        shortfalls=()
        if verdict == "cpu" or builder.doubts
        else tuple(shortfalls(state, contents, [*builder.frameworks, *builder.programs])),
        compilations=state.compilations,
        base_image=state.base,
        base=state.base_note,
        log=state.log,
        has_unread=state.has_unread,
        gaps=tuple(state.gaps.values()),
        contents=contents,
    )


class VerdictBuilder:
    def __init__(self, state: StageState) -> None:
        self.state = state
        self.base = state.base
        found = list(contents_of(state.files.root))
        self.doubts = [e.note for _, e in found if isinstance(e, Opaque) and not e.latent]
        packages = [(path, each) for path, each in found if isinstance(each, InstalledPackage)]
        self.keeps_base_libraries = any(each.manager == "base" for _, each in packages)
        held = [
            (posixpath.dirname(path), each) for path, each in packages if each.manager != "base"
        ]
        self.all = [package for _, package in held]
        self.supplied = set(self.base.supplies).union(*(each.supplies for each in self.all))
        families: dict[tuple[str, str], list[InstalledPackage]] = defaultdict(list)
        for folder, package in held:
            if package.framework:
                families[folder, package.framework].append(package)
        self.frameworks = list(map(_in_force, families.values()))
        self.others = [each for each in self.all if not each.framework]
        self.programs = list(dict.fromkeys(e for e in self.others if e.manager == "compiler"))

    def verdict(self, hidden: Note | None, exposed: Note | None) -> tuple[Verdict, list[Note]]:
        base = self.state.base_note
        builds = [each for each in self.all if each.is_evidence]
        sure = [each for each in builds if each.kind == "gpu" and each.certain]
        sure.sort(key=lambda each: (not each.framework, each.indirect))
        open_signs = self._open_signs()
        bundled = [each for each in open_signs if each.framework and each.supplies and each.certain]
        if self.base.verdict == "gpu" and not (sure or self.keeps_base_libraries):
            return "unknown", [
                base._replace(message=f"{base.message}, but its libraries are deleted")
            ]
        if self.base.verdict == "gpu" or sure:
            reasons = [base] * (self.base.verdict == "gpu") + [*(sure[0].notes if sure else ())]
            return ("unknown", [hidden, *reasons]) if hidden else ("gpu", reasons)
        if bundled and exposed and not hidden:
            return "gpu", [*bundled[0].notes, exposed]
        if self.base.verdict == "unknown":
            return "unknown", [base]
        if hidden:
            return "cpu", [base, hidden]
        if open_signs:
            return "unknown", [*open_signs[0].notes, base]
        if self.doubts:
            return "unknown", [*self.doubts[:2], base]
        if exposed and self.state.has_unread:
            return "unknown", [exposed, base]
        return "cpu", [base, *(note for each in self.frameworks[:1] for note in each.notes)]

    def _open_signs(self) -> list[InstalledPackage]:
        signs = [each for each in self.frameworks if each.kind != "cpu"]
        signs += [each for each in self.others if each.kind != "cpu" and not each.indirect]
        if any(each.kind == "cpu" and each.chosen for each in self.frameworks):
            # Beside a chosen CPU build, what could use a GPU only with more help is no sign.
            return [
                s for s in signs if not (s.follows or s.needs - self.supplied) or s.kind == "gpu"
            ]
        return [each for each in signs if not (each.follows and self.frameworks)]

    def cuda(self) -> tuple[tuple[int, int] | None, Note | None]:
        own = [each for each in self.frameworks if each.kind != "cpu" and each.certain]
        if stated := next((each for each in own if each.cuda), None):
            return stated.cuda, stated.note
        if any("cuda" in each.supplies and each.command for each in own):
            return None, None  # it brings a CUDA of its own, of a version that is not stated
        if self.base.cuda:
            return self.base.cuda, self.state.base_note
        library = next((each for each in self.others if each.cuda and each.certain), None)
        return (library.cuda, library.note) if library else (None, None)

    def cpu_builds(self) -> Iterator[InstalledPackage]:
        capable = {each.framework for each in self.frameworks if each.kind != "cpu"}
        masked = {each.framework for each in self.all if each.kind == "gpu" and each.certain}
        for each in self.frameworks:
            # Beside a framework that uses the GPU, a CPU build is often a helper, and meant.
            is_helper = capable and (each.chosen or each.indirect) and each.framework not in masked
            if each.takes_plugins and self.state.has_unnamed_wheels:
                continue
            if each.kind == "cpu" and each.certain and not (is_helper or each.framework in capable):
                yield each


def _in_force(builds: list[InstalledPackage]) -> InstalledPackage:
    """Builds of one framework overwrite each other's files, unless the GPU one is a plugin."""
    last = builds[-1]
    if last.kind == "either" or last.takes_plugins:
        # Of several GPU parts, the one with CUDA code of its own says what is needed.
        parts = [each for each in reversed(builds) if each.kind == "gpu"]
        named = (
            min(reversed(builds), key=lambda each: each.indirect) if last.takes_plugins else last
        )
        return max(parts, key=lambda each: bool(each.release and each.release.cuda), default=named)
    if last.kind == "gpu":
        telling = (
            e for e in builds if e.kind == "gpu" and (e.cuda or e.overridden_request) and e.certain
        )
        return next(telling, last)
    masked = next((each for each in builds if each.kind == "gpu"), None)
    return last._replace(meaning=f"{last.meaning}, and masks {masked.name}") if masked else last
