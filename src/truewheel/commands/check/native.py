"""Rules for a wheel's binaries: the tag is true, the wheel is self-contained, and it is clean."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from packaging.utils import canonicalize_name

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
    """Report platform tags that the binaries do not allow, and whatever else the survey found."""
    yield from native.survey.findings
    name = native.subject.distribution.path.name
    true_tags = ", ".join(native.survey.verdict.tags)
    for claim in native.survey.verdict.false_claims:
        hint = f"{claim.hint} Or run `truewheel repair`, which tags it {true_tags}." if true_tags else claim.hint
        yield new_finding("false-tag", name, f"claims {claim.tag}, but {claim.cause}", hint)


def any_tag(native: SurveyedWheel) -> Iterator[Finding]:
    """Report native code in a wheel that claims any platform."""
    return _binaries_under_any(native.subject)


def missing_libraries(native: SurveyedWheel) -> Iterator[Finding]:
    """Report needed libraries that are not in the wheel, of the system, external, or a declared dependency's."""
    survey = native.survey
    wheel = native.subject.wheel
    missing = by_library(survey, survey.graph.all_links("missing"))
    required = requirements(wheel, survey.platform.markers) if missing else {}
    installed = {name for name, when in required.items() if when == "always"}
    installed.discard(canonicalize_name(wheel.name.distribution))
    for name, users in missing.items():
        needed = f"is needed by {name_users(survey.graph, users)}"
        candidates = (project for project in sorted(installed) if _plausibly_provides(project, name, users, wheel))
        if provider := next(candidates, None):
            cause = f"{needed} and is not in the wheel; it may come from the dependency {provider} (not checked)"
            hint = f"Record that with `truewheel repair --provided-by {provider}`, or let `truewheel verify` prove it."
            yield new_finding("unknown-library", name, cause, hint)
        else:
            cause = f"{needed}, but is neither in the wheel nor part of the system"
            external = Option("--external", name)
            hint = Hint("Run `truewheel repair` to bundle it. If users' machines provide it, use ", external, ".")
            yield new_finding("missing-library", name, cause, hint)
    yield from absent_optional_libraries(survey)
    yield from undeclared_providers(survey)


def unreachable_libraries(native: SurveyedWheel) -> Iterator[Finding]:
    """Report needed libraries that are in the wheel, where the loader does not look."""
    links = [(node, link) for node, link in native.survey.graph.all_links("wheel") if not link.reachable]
    if not links:
        return
    sources = dict(_loading_code(native))
    code_for = cache(partial(_code_that_may_load, native, sources))
    for node, link in links:
        assert link.target
        cause = (
            f"needs {link.need.name}, which is in the wheel at {link.target.location}, where the loader does not look"
        )
        finding = new_finding("unreachable-library", node.location, cause, "Run `truewheel repair` to link the two.")
        if loader_code := code_for(link.target):
            cause += f"; whether {loader_code} makes up for that at run time is unknown"
            finding = replace(finding, severity="warning", message=cause)
        yield finding


def executable_programs(native: SurveyedWheel) -> Iterator[Finding]:
    """Report programs without the execute bit. It is only a warning: some packages set the bit at first use."""
    if not native.survey.platform.has_execute_bit:
        return
    members = native.subject.wheel.archive.members
    for node in native.survey.graph.links:
        if node.is_program and not is_executable(members[node.location]):
            cause = "is a program, but is installed without permission to run"
            yield new_finding("not-executable", node.location, cause, "Run `truewheel repair` to make it executable.")


def system_rules(native: SurveyedWheel) -> Iterator[Finding]:
    """Report what the platform's own audits find, such as stray search paths and undefined symbols."""
    yield from native.survey.platform.audit(native.survey.graph)
    yield from native.survey.platform.audit_symbols(native.survey.graph)


def survey_failure(subject: WheelSubject, error: TruewheelError) -> Iterator[Finding]:
    """Report why there is no survey: the binaries and claims disagree on the platform, or it cannot be judged."""
    yield from _binaries_under_any(subject)
    for finding in error.findings:
        yield replace(finding, severity=CODES[finding.code].severity)


def _binaries_under_any(subject: WheelSubject) -> Iterator[Finding]:
    if "any" in subject.wheel.name.platforms:
        hint = Hint("Run `truewheel repair` for the true tag. If the file is only data, say so with ", DATA, ".")
        for node in subject.scan.nodes:
            yield new_finding("any-tag", node.location, "is native code, in a wheel that claims any platform", hint)


def _plausibly_provides(requirement: str, library: str, users: list[tuple[Node, Link]], wheel: Wheel) -> bool:
    """Guess, from names and search paths, whether the required distribution ships `library`."""
    library = library.lower()
    if any(re.fullmatch(dist, requirement) and re.match(libs, library) for dist, libs in _KNOWN_PROVIDERS.items()):
        return True
    stem = re.split(r"[^a-z]", library.removeprefix("lib"))[0]
    words = {requirement.removeprefix("py"), *requirement.split("-")}
    if len(stem) >= _SHORTEST_STEM and stem in words:
        return True
    # The binary's own search path may lead into that distribution's folder.
    folders = {
        places.in_site_path(folder).partition("/")[0]
        for _, link in users
        for folder in link.searched
        if not wheel.has_folder(folder)
    }
    return any(re.split(r"[._]", folder.lower())[0] in words for folder in folders)


def _loading_code(native: SurveyedWheel) -> Iterator[tuple[str, bytes]]:
    """Yield the name and source of each Python file that opens libraries or widens the loader's search."""
    archive, search_path_code = native.subject.wheel.archive, native.survey.platform.search_path_code
    for name in archive.members:
        if not name.endswith((".py", ".pth")):
            continue
        source = archive.read_small(name)
        if _OPENS_A_LIBRARY.search(source) or (search_path_code and search_path_code.search(source)):
            yield name, source


def _code_that_may_load(native: SurveyedWheel, sources: Mapping[str, bytes], library: Node) -> str | None:
    """Return the name of a Python file that may load `library` itself, if there is one.

    A package that opens its libraries by hand, in the right order, needs no search path.
    """
    graph, search_path_code = native.survey.graph, native.survey.platform.search_path_code
    # Opening any binary that reaches the library loads it too. The list grows as it is walked.
    loaders = [library]
    for node in loaders:
        users = (user for user, link in graph.all_links("wheel") if link.target is node and link.reachable)
        loaders += [user for user in dict.fromkeys(users) if user not in loaders]
    stems = (re.escape(node.name.partition(".")[0].removeprefix("lib")) for node in loaders if not node.is_extension)
    names_a_loader = re.compile(rf"""['"/\\](lib)?({"|".join(stems)})['".]""".encode(), re.IGNORECASE)
    signs = [names_a_loader, _LISTS_FILES]
    if search_path_code:
        signs.append(search_path_code)
    return next((name for name, source in sources.items() if any(sign.search(source) for sign in signs)), None)


RULES = (
    platform_tag,
    any_tag,
    missing_libraries,
    unreachable_libraries,
    executable_programs,
    system_rules,
)
