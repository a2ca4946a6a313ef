"""Weighs the evidence about an installation, and says what was proved and what was not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from truewheel.analysis.python_tags import misnamed_extensions
from truewheel.analysis.survey import Survey
from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.runtime import Runtime
from truewheel.errors import Finding, merged, new_finding
from truewheel.errors.codes import CODES
from truewheel.errors.hints import DATA, Hint
from truewheel.platforms.linux.machine import LinuxMachine, glibc_floor
from truewheel.results import Unexamined
from truewheel.results.verify import Loaded, Verification
from truewheel.util.text import abbreviate, join_with_and
from truewheel.util.versions import dotted
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


def status_of(findings: Sequence[Finding]) -> Literal["verified", "failed", "not verified"]:
    """Return the status that a run's findings amount to."""
    if any(finding.severity == "error" for finding in findings):
        return "failed"
    return "not verified" if any(CODES[finding.code].not_verified_because for finding in findings) else "verified"


def nothing_loaded(runtime: Runtime, interpreter: Interpreter, findings: Sequence[Finding]) -> Verification:
    """Return the result of a run that got no further than its `findings`."""
    machine = interpreter.machine
    return Verification(
        python=runtime.python,
        description=str(interpreter),
        status=status_of(findings),
        exercised=(),
        loaded=(),
        tested=False,
        findings=tuple(findings),
        python_version=dotted(interpreter.version),
        glibc=dotted(machine.version) if isinstance(machine, LinuxMachine) and machine.version else None,
        cpu=runtime.cpu or (machine.arch if runtime.has_unknown_runner else machine.native_cpu()),
        oldest=runtime.is_oldest,
    )


def conclude(installation: Installation, *, is_tested: bool, why_unsealed: str) -> Verification:
    """Judge where everything that was loaded came from, and return the result."""
    runtime, survey = installation.clean_env.runtime, installation.survey
    loaded, outside_libraries = installation.origins.judge(installation.reports)
    findings = [*_with_excused_merged(installation.findings), *outside_libraries, *_outside_modules(installation)]
    if survey:
        # An extension for another architecture is not in the graph, so nothing has tried it.
        findings += [finding for finding in survey.findings if finding.code == "wrong-arch"]
        findings += misnamed_extensions(survey.graph, survey.platform.target.python_code)
    if skipped := installation.targets.skipped:
        findings.append(new_finding("skipped", abbreviate(skipped), "was not loaded, as `--skip` asks"))
    findings += _often_absent(installation)
    if status_of(findings) == "verified":
        findings += _nothing_proved(installation, loaded, is_tested=is_tested)
    if survey and runtime.is_oldest and status_of(findings) != "failed":
        findings += false_tags(installation.wheel, survey)
    return replace(
        nothing_loaded(runtime, installation.interpreter, tuple(dict.fromkeys(findings))),
        exercised=tuple(installation.exercised),
        loaded=tuple(loaded),
        tested=is_tested,
        beside=tuple(installation.beside),
        sealed=not why_unsealed,
        not_examined=tuple(_not_examined(installation, why_unsealed, is_tested=is_tested)),
    )


def _with_excused_merged(findings: Sequence[Finding]) -> list[Finding]:
    """Merge the failed loads that are only warnings, since one absent library may stop hundreds."""
    excused = {finding for finding in findings if (finding.code, finding.severity) == ("load-failure", "warning")}
    return [*merged(f for f in findings if f in excused), *(f for f in findings if f not in excused)]


def false_tags(wheel: Wheel, survey: Survey) -> Iterator[Finding]:
    """Report the tags that the binaries do not allow. The nearest machine that can be had may be too new to show it."""
    for claim in survey.verdict.false_claims:
        yield new_finding("false-tag", wheel.archive.path.name, f"claims {claim.tag}, but {claim.cause}", claim.hint)


def _foreign_binaries(installation: Installation) -> list[str]:
    findings = installation.survey.findings if installation.survey else ()
    return [finding.file for finding in findings if finding.code == "foreign-binary"]


def _nothing_proved(installation: Installation, loaded: Sequence[Loaded], *, is_tested: bool) -> Iterator[Finding]:
    """Report a run in which nothing failed only because nothing of substance was tried."""
    libraries = [node for node in installation.graph.links if not node.is_program]
    paths = {str(installation.path_of(node.place).resolve()) for node in libraries}
    has_loaded_one = any(library.path in paths for library in loaded)
    has_loaded_one |= any(node.location in installation.exercised for node in libraries)
    foreign = _foreign_binaries(installation)
    if foreign and not libraries:
        hint: str = Hint("Ship the build for this platform. If it is payload for a device, say so with ", DATA, ".")
        cause = "is for another platform, and the wheel has no library for this one"
        yield new_finding("nothing-exercised", abbreviate(foreign), cause, hint)
    elif libraries and not has_loaded_one:
        names = abbreviate([node.location for node in libraries])
        hint = "Skip less, or give a test command that uses it."
        yield new_finding("nothing-exercised", names, "was never loaded, and nor was any other native code", hint)
    elif not installation.exercised and not is_tested:
        hint = "Skip less, or give" if installation.targets.skipped else "Give"
        hint += " a test command that uses the wheel."
        file = installation.wheel.archive.path.name
        yield new_finding("nothing-exercised", file, "has nothing that was imported, loaded or linked", hint)


def _not_examined(installation: Installation, why_unsealed: str, *, is_tested: bool) -> Iterator[Unexamined]:
    runtime, machine = installation.clean_env.runtime, installation.interpreter.machine
    yield from installation.not_examined
    if skipped := installation.targets.skipped:
        yield Unexamined(abbreviate(skipped), "`--skip` leaves it out")
    if foreign := _foreign_binaries(installation):
        yield Unexamined(abbreviate(foreign), "it is for another platform")
    imported = {name for report in installation.reports for name in report.modules}
    if loose := [module for module in installation.targets.loose if module not in imported]:
        yield Unexamined(abbreviate(loose), "a module that lies loose in a namespace package may be only an example")
    if scripts := _script_files(installation):
        yield Unexamined(abbreviate(scripts), "a script that is no entry point cannot be tried without being run")
    if why_unsealed:
        yield Unexamined("its use of this machine's files, other than libraries", why_unsealed)
    elif is_tested:
        yield Unexamined("files of this machine that it reads only in the tests", "those run outside the seal")
    yield from runtime.not_examined
    if installation.survey and not installation.settings.oldest and isinstance(machine, LinuxMachine):
        floor = glibc_floor(installation.wheel.name.platforms)
        if floor:
            older = [f"glibc {dotted(floor)}"] if floor < machine.version else []
            yield Unexamined(join_with_and([*older, "an old CPU"]), "`--oldest` does that")


def _script_files(installation: Installation) -> list[str]:
    wheel, binaries = installation.wheel, {node.location for node in installation.graph.links}
    scripts = (member for member in wheel.archive.members if places.is_script(wheel.place_of(member)))
    return [member for member in scripts if member not in binaries and not member.endswith("/")]


def _often_absent(installation: Installation) -> Iterator[Finding]:
    """Note the system libraries that the tag promises, and that slim container images lack all the same."""
    needs = {link.need.name for _, link in installation.graph.all_links("system")}
    if names := sorted(filter(installation.platform.is_often_absent, needs)):
        cause = "is allowed by the tag, but slim container images lack it, and the wheel will not load there"
        yield new_finding("slim-image", ", ".join(names), cause, "Say so in the project's install instructions.")


def _outside_modules(installation: Installation) -> Iterator[Finding]:
    """Report the wheel's modules that were imported from outside the virtual environment."""
    own = {*installation.targets.packages, *installation.targets.extensions}
    paths = {
        (module, installation.interpreter.machine.host_path(file))
        for report in installation.reports
        for module, file in report.modules.items()
        if module in own
    }
    for module, path in sorted(paths):
        if Path(path).is_relative_to(installation.clean_env.venv):
            continue
        if installation.origins.is_standard(path):
            cause = f"cannot be imported: the standard library's module of that name, {path}, shadows it"
            hint = "Rename it, or leave it out of the wheel if it was packaged by mistake."
        else:
            cause = f"was imported from {path}, not from the wheel"
            hint = "Keep the source tree off `sys.path`: use a src layout, or pytest's `--import-mode=importlib`."
        yield new_finding("outside-module", module, cause, hint)
