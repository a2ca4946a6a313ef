"""Rules for a wheel's binaries: the tag is true, the wheel is self-contained, and it is clean."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from truewheel.analysis.survey import absent_optional_libraries, by_library, name_users, undeclared_providers
from truewheel.commands.check.subject import SurveyedWheel, WheelSubject
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.errors.codes import CODES
from truewheel.errors.hints import DATA, Hint, Option
from truewheel.graph import Link, Node
from truewheel.wheel import places
from truewheel.wheel.archive import is_executable
from truewheel.wheel.requirements import requirements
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
_OPENS_A_LIBRARY = re.compile(rb"DLL\(|LoadLibrary|load_library\(")
_LISTS_FILES = re.compile(rb"glob\(|listdir\(|scandir\(|iterdir\(|walk\(")


def platform_tag(native: SurveyedWheel) -> Iterator[Finding]:
    yield from native.survey.findings
    name = native.subject.distribution.path.name
    truth = ", ".join(native.survey.verdict.tags)
    for claim in native.survey.verdict.false_claims:
        hint = f"{claim.hint} Or run `truewheel repair`, which tags it {truth}." if truth else claim.hint
        yield new_finding("false-tag", name, f"claims {claim.tag}, but {claim.cause}", hint)


def any_tag(native: SurveyedWheel) -> Iterator[Finding]:
    return _binaries_under_any(native.subject)


def missing_libraries(native: SurveyedWheel) -> Iterator[Finding]:
    found = native.survey
    wheel = native.subject.wheel
    missing = by_library(found, found.graph.all_links("missing"))
    required = requirements(wheel, found.platform.markers) if missing else {}
    installed = {name for name, when in required.items() if when == "always"}
    installed.discard(wheel.name.distribution.replace("_", "-"))
    for name, users in missing.items():
        needed = f"is needed by {name_users(found.graph, users)}"
        if provider := next((r for r in sorted(installed) if _plausibly_provides(r, name, users, wheel)), None):
            cause = (
                f"{needed} and is not in the wheel; it may come from the dependency {provider}, which is unknown here"
            )
            hint = f"Record that with `truewheel repair --provided-by {provider}`, or let `truewheel verify` prove it."
            yield new_finding("unknown-library", name, cause, hint)
        else:
            cause = f"{needed}, but is neither in the wheel nor part of the system"
            hint = Hint(
                "Run `truewheel repair` to bundle it. If users' machines provide it, use ",
                Option("--external", name),
                ".",
            )
            yield new_finding("missing-library", name, cause, hint)
    yield from absent_optional_libraries(found)
    yield from undeclared_providers(found)


def unreachable_libraries(native: SurveyedWheel) -> Iterator[Finding]:
    links = [(node, link) for node, link in native.survey.graph.all_links("wheel") if not link.reachable]
    code_for = cache(partial(_code_that_may_load, native, dict(_loading_code(native)) if links else {}))
    for node, link in links:
        assert link.target
        cause = (
            f"needs {link.need.name}, which is in the wheel at {link.target.location}, where the loader does not look"
        )
        finding = new_finding("unreachable-library", node.location, cause, "`truewheel repair` links the two.")
        if loader_code := code_for(link.target):
            cause += f"; whether {loader_code} makes up for that at run time is unknown"
            finding = replace(finding, severity="warning", message=cause)
        yield finding


def executable_programs(native: SurveyedWheel) -> Iterator[Finding]:
    """Only a warning: some packages set the bit themselves, at first use."""
    members = native.subject.wheel.archive.members
    for node in native.survey.graph.links if native.survey.platform.has_execute_bit else ():
        if node.is_program and not is_executable(members[node.location]):
            cause = "is a program, but is installed without permission to run"
            yield new_finding("not-executable", node.location, cause, "`truewheel repair` sets the bit.")


def system_rules(native: SurveyedWheel) -> Iterator[Finding]:
    yield from native.survey.platform.audit(native.survey.graph)
    yield from native.survey.platform.audit_symbols(native.survey.graph)


def instead_of_a_survey(subject: WheelSubject, error: TruewheelError) -> Iterator[Finding]:
    """The binaries and the claims do not even agree on a platform, or it is one that we cannot judge."""
    yield from _binaries_under_any(subject)
    for finding in error.findings:
        yield replace(finding, severity=CODES[finding.code].severity)


def _binaries_under_any(subject: WheelSubject) -> Iterator[Finding]:
    if "any" in subject.wheel.name.platforms:
        hint = Hint("Run `truewheel repair` for the true tag. If it is only payload, say so with ", DATA, ".")
        for node in subject.scan.nodes:
            yield new_finding("any-tag", node.location, "is native code, in a wheel that claims any platform", hint)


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


def _loading_code(native: SurveyedWheel) -> Iterator[tuple[str, bytes]]:
    archive, widens_search = native.subject.wheel.archive, native.survey.platform.widens_search
    for name in (name for name in archive.members if name.endswith((".py", ".pth"))):
        source = archive.read_small(name)
        if _OPENS_A_LIBRARY.search(source) or (widens_search and widens_search.search(source)):
            yield name, source


def _code_that_may_load(native: SurveyedWheel, sources: Mapping[str, bytes], library: Node) -> str | None:
    """A package that opens its libraries by hand, in the right order, needs no search path."""
    graph, widens_search = native.survey.graph, native.survey.platform.widens_search
    loaders = [library]
    for node in loaders:
        users = (user for user, link in graph.all_links("wheel") if link.target is node and link.reachable)
        loaders += [user for user in dict.fromkeys(users) if user not in loaders]
    stems = (re.escape(node.name.partition(".")[0].removeprefix("lib")) for node in loaders if not node.is_extension)
    names_one = re.compile(rf"""['"/\\](lib)?({"|".join(stems)})['".]""".encode(), re.IGNORECASE)
    signs = [names_one, _LISTS_FILES, *filter(None, [widens_search])]
    return next((name for name, source in sources.items() if any(sign.search(source) for sign in signs)), None)


RULES = (platform_tag, any_tag, missing_libraries, unreachable_libraries, executable_programs, system_rules)
