"""Rules for a wheel's binaries: the tag is true, and the loader has no objection to them."""

from collections.abc import Iterator
from dataclasses import replace

from truewheel.commands.check.subject import SurveyedWheel, WheelSubject
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.errors.codes import CODES
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import EXTENSION_NAME
from truewheel.util.text import abbreviate
from truewheel.wheel.archive import is_executable


def platform_tag(native: SurveyedWheel) -> Iterator[Finding]:
    """Report platform tags that the binaries do not allow, and whatever else the survey found."""
    yield from native.survey.findings
    yield from native.survey.verdict.narrow_claims
    name = native.subject.distribution.path.name
    true_tags = ", ".join(native.survey.verdict.tags)
    for claim in native.survey.verdict.false_claims:
        hint = f"{claim.hint} Or run `truewheel repair`, which tags it {true_tags}." if true_tags else claim.hint
        yield new_finding("false-tag", name, f"claims {claim.tag}, but {claim.cause}", hint)


def executable_programs(native: SurveyedWheel) -> Iterator[Finding]:
    """Report programs without the execute bit. It is only a warning: some packages set the bit at first use."""
    if not native.survey.platform.has_execute_bit:
        return
    members = native.subject.wheel.archive.members
    for node in native.survey.graph.links:
        if node.is_program and not is_executable(members[node.location]):
            cause = "is a program, but is installed without permission to run"
            yield new_finding("not-executable", node.location, cause, "Run `truewheel repair` to make it executable.")


def lost_main_library(native: SurveyedWheel) -> Iterator[Finding]:
    """Report a wrapper whose own library seems to be left out, though what that library needs is there."""
    graph, platform = native.survey.graph, native.survey.platform
    code = platform.target.python_code
    is_entered = any(node.is_extension or node.is_program or EXTENSION_NAME.search(node.name) for node in graph.links)
    if is_entered or native.subject.scan.payload:
        return
    libraries = [node for node in graph.links if not platform.is_runtime(node.name)]
    if not code.openers or (libraries and code.opener_of_listed_files):
        return
    if not any(code.alludes_to(node.name) for node in libraries):
        names = abbreviate([node.name for node in graph.links])
        cause = f"opens a library, but the wheel's only binaries are runtimes, or are named by no Python file: {names}"
        hint = "If the library that it opens belongs in the wheel, check what the build packages."
        yield new_finding("no-binaries", next(iter(code.openers)), cause, hint)


def system_rules(native: SurveyedWheel) -> Iterator[Finding]:
    """Report what the platform's own audits find, such as stray search paths and undefined symbols."""
    yield from native.survey.platform.audit(native.survey.graph)
    yield from native.survey.platform.refusals(native.survey.graph)
    yield from native.survey.platform.audit_symbols(native.survey.graph)


def survey_failure(error: TruewheelError) -> Iterator[Finding]:
    """Report why there is no survey: the binaries and claims disagree on the platform, or it cannot be judged."""
    for finding in error.findings:
        yield replace(finding, severity=CODES[finding.code].severity)


def any_tag(subject: WheelSubject) -> Iterator[Finding]:
    """Report native code in a wheel that claims any platform."""
    if "any" in subject.wheel.name.platforms:
        hint = Hint("Run `truewheel repair` for the true tag. If the file is only data, say so with ", DATA, ".")
        for member in (*(node.location for node in subject.scan.nodes), *subject.scan.webassembly):
            yield new_finding("any-tag", member, "is native code, in a wheel that claims any platform", hint)


def webassembly(subject: WheelSubject) -> Iterator[Finding]:
    """Report WebAssembly that has a library's name, and is not a side module."""
    tags = [tag for tag in subject.wheel.name.platforms if tag != "any"]
    if not tags:
        return
    hint = Hint("If it is payload that this platform never loads, say so with ", DATA, ".")
    for member in subject.scan.webassembly:
        cause = f"is WebAssembly, so it cannot be loaded on {tags[0]}"
        if any(tag.endswith("_wasm32") for tag in tags):
            cause = "is not a side module, and Pyodide's installer fails on any `.so` file that it cannot load"
            yield new_finding("not-loadable", member, cause, "Link it with `-sSIDE_MODULE`, or name it `.wasm`.")
        elif EXTENSION_NAME.search(member):
            yield new_finding("wrong-arch", member, cause, hint)
        else:
            yield new_finding("foreign-binary", member, cause, hint)


# These need no survey, so they are applied even to a wheel that has no one platform.
SCAN_RULES = (
    any_tag,
    webassembly,
)
RULES = (
    platform_tag,
    executable_programs,
    lost_main_library,
    system_rules,
)
