"""Rules for a wheel's binaries: the tag is true, the wheel is self-contained, and it is clean."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from truewheel.checks.subject import Native, WheelSubject
from truewheel.errors import Finding, TruewheelError
from truewheel.graph import Link, Node
from truewheel.platforms.auditing import is_pythons, listed
from truewheel.python_tags import python_tag_findings
from truewheel.survey import by_library, name_users, unresolved
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_CUDA = (
    r"(lib)?(cu(blas|dart|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv(rtc|jitlink|jpeg|tx|toolsext|shmem))"
)
# Distributions whose libraries are not named after them.
_KNOWN_PROVIDERS = {
    r"torch": rf"(lib)?(torch|c10|caffe2|shm|gomp)|{_CUDA}",
    r"nvidia-.*|cuda-.*": _CUDA,
    r"tensorrt.*": r"(lib)?nv(infer|onnxparser)",
    r"intel-.*": r"(lib)?(iomp|imf|svml|intlc|irng|sycl)",
}
_SHORTEST_STEM = 3
_RUN_TIME_SEARCH = re.compile(
    rb"add_dll_directory|AddDllDirectory|SetDllDirectory|environ\[.PATH.\]|CDLL\(|WinDLL\(|LoadLibrary"
)


def platform_tag(native: Native) -> Iterator[Finding]:
    yield from native.survey.findings
    name = native.subject.distribution.path.name
    truth = ", ".join(native.survey.verdict.tags)
    for claim in native.survey.verdict.false_claims:
        hint = f"{claim.hint} Or run `truewheel repair`, which tags it {truth}." if truth else claim.hint
        yield Finding("false-tag", "error", name, f"claims {claim.tag}, but {claim.cause}", hint)


def any_tag(native: Native) -> Iterator[Finding]:
    return _binaries_under_any(native.subject)


def python_tag(native: Native) -> Iterator[Finding]:
    return python_tag_findings(native.subject.wheel.name, native.survey.graph, native.survey.platform)


def stable_abi(native: Native) -> Iterator[Finding]:
    name = native.subject.wheel.name
    versions = [(3, int(match[1])) for tag in name.pythons if (match := re.fullmatch(r"cp3(\d+)", tag))]
    if not {"abi3", "abi3t"} & set(name.abis) or not versions:
        return
    import abi3info

    stable = {
        s.name: (item.added.major, item.added.minor)
        for t in (abi3info.FUNCTIONS, abi3info.DATAS)
        for s, item in t.items()
    }
    major, minor = min(versions)
    for node in native.survey.graph.links:
        used = _python_symbols(native, node)
        if outside := used - stable.keys():
            cause = f"uses {listed(outside)}, outside the stable ABI that the abi3 tag promises"
            yield Finding(
                "abi3", "error", node.location, cause, "Build it with Py_LIMITED_API, or tag it for one Python."
            )
        if newer := {symbol: stable[symbol] for symbol in used - outside if stable[symbol] > (major, minor)}:
            needed = max(newer.values())[1]
            cause = f"uses {listed(newer)}, which the stable ABI has only from 3.{needed}, but the tag says 3.{minor}"
            yield Finding(
                "abi3", "error", node.location, cause, f"Tag it cp3{needed}-abi3, or set Py_LIMITED_API lower."
            )


def narrow_tag(native: Native) -> Iterator[Finding]:
    name, nodes = native.subject.wheel.name, native.survey.graph.links
    uses_python = any(node.images[0].modules or _python_symbols(native, node) for node in nodes)
    if not uses_python and all(python.startswith("cp") for python in name.pythons):
        cause = f"is tagged {name.pythons[0]}-{name.abis[0]}, though none of its binaries uses Python's C API"
        yield Finding(
            "narrow-tag",
            "note",
            native.subject.distribution.path.name,
            cause,
            "py3-none would do, and serve every Python.",
        )


def missing_libraries(native: Native) -> Iterator[Finding]:
    found = native.survey
    wheel = native.subject.wheel
    requirements = wheel.requirements() - {wheel.name.distribution.replace("_", "-")}
    missing = by_library(found, found.graph.all_links("missing"))
    for name, users in missing.items():
        needed = f"is needed by {name_users(found.graph, users)}"
        if provider := next((r for r in sorted(requirements) if _plausibly_provides(r, name, users, wheel)), None):
            cause = (
                f"{needed} and is not in the wheel; it may come from the dependency {provider}, which is unknown here"
            )
            hint = f"Repair with --provided-by {provider} to record that, or let `truewheel verify` prove it."
            yield Finding("unknown-library", "warning", name, cause, hint)
        else:
            cause = f"{needed}, but is neither in the wheel nor part of the system"
            hint = f"Run `truewheel repair` to bundle it. If users' machines provide it, pass --external '{name}'."
            yield Finding("missing-library", "error", name, cause, hint)
    yield from (finding for finding in unresolved(found) if finding.code != "missing-library")


def unreachable_libraries(native: Native) -> Iterator[Finding]:
    links = [(node, link) for node, link in native.survey.graph.all_links("wheel") if not link.reachable]
    loader_code = links and _module_that_loads_libraries(native.subject)
    for node, link in links:
        assert link.target
        cause = (
            f"needs {link.need.name}, which is in the wheel at {link.target.location}, where the loader does not look"
        )
        finding = Finding("unreachable-library", "error", node.location, cause, "`truewheel repair` links the two.")
        if loader_code:
            cause += f"; whether {loader_code} makes up for that at run time is unknown"
            finding = replace(finding, severity="warning", message=cause)
        yield finding


def system_rules(native: Native) -> Iterator[Finding]:
    return native.survey.platform.audit(native.survey.graph)


def instead_of_a_survey(subject: WheelSubject, error: TruewheelError) -> Iterator[Finding]:
    """The binaries and the claims do not even agree on a platform, or it is one that we cannot judge."""
    yield from _binaries_under_any(subject)
    for finding in error.findings:
        yield replace(finding, severity="warning") if finding.code == "unknown-platform" else finding


def _binaries_under_any(subject: WheelSubject) -> Iterator[Finding]:
    if "any" in subject.wheel.name.platforms:
        hint = "Run `truewheel repair` for the true tag. If it is only payload, say so with --data GLOB."
        for node in subject.scan.nodes:
            yield Finding(
                "any-tag", "error", node.location, "is native code, in a wheel that claims any platform", hint
            )


def _python_symbols(native: Native, node: Node) -> set[str]:
    own = [link.target.images[0].exports or () for link in native.survey.graph.links[node] if link.target]
    imported = {symbol for image in node.images for symbol in image.imported_symbols() if is_pythons(symbol)}
    return {symbol for symbol in imported if not any(symbol in exports for exports in own)}


def _plausibly_provides(requirement: str, library: str, users: list[tuple[Node, Link]], wheel: Wheel) -> bool:
    library = library.lower()
    if any(re.fullmatch(dist, requirement) and re.match(libs, library) for dist, libs in _KNOWN_PROVIDERS.items()):
        return True
    stem = re.split(r"[^a-z]", library.removeprefix("lib"))[0]
    words = {requirement.removeprefix("py"), *requirement.split("-")}
    # Or the binary's own search path leads into that distribution's folder.
    folders = {
        places.in_site_path(folder).partition("/")[0]
        for _, link in users
        for folder in link.searched
        if not wheel.has_folder(folder)
    }
    return (len(stem) >= _SHORTEST_STEM and stem in words) or any(
        re.split(r"[._]", f.lower())[0] in words for f in folders
    )


def _module_that_loads_libraries(subject: WheelSubject) -> str | None:
    """A package that opens its libraries by hand, at import, in the right order, needs no search path."""
    for name in subject.wheel.archive.members:
        is_early = posixpath.basename(name).startswith("_") and name.endswith(".py")
        if is_early and _RUN_TIME_SEARCH.search(subject.wheel.archive.read_small(name)):
            return name
    return None


RULES = (
    platform_tag,
    any_tag,
    python_tag,
    stable_abi,
    narrow_tag,
    missing_libraries,
    unreachable_libraries,
    system_rules,
)
