"""Turns an attempt that failed, or that changed the whole process, into a finding."""

import os
import re
import signal
import sys
from collections.abc import Collection, Iterator, Mapping

from truewheel.commands.verify import absent
from truewheel.commands.verify.attempts import Attempt, parents
from truewheel.commands.verify.clean_env import ProbeResult
from truewheel.commands.verify.installation import Installation
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.platforms.auditing import loaded_with
from truewheel.util.text import abbreviate

# How projects name a file that they pick at run time, once they have asked the CPU what it has.
_CPU_VARIANT = re.compile(
    r"(?<!no)(?<!no[_-])(avx|fma|amx|sve|haswell|skylake|sandybridge|ivybridge|piledriver|zen\d"
    r"|(sky|ice|alder|cannon|cascade|cooper|tiger)lake|sapphirerapids|x86.64.v[34]|armv[89]\.\d|dotprod|i8mm)",
    re.IGNORECASE,
)
# Wine lacks some of Windows's functions, and a program that is started under QEMU is not emulated too.
EMULATOR_GAP = re.compile(r"to unimplemented function|Exec format error")
EMULATOR_HINT = "The emulator falls short. Verify on a real machine."
NEWER_CPU_HINT = (
    "Compile without `-march=native` and the like. If users do need a newer CPU, declare that in `support.cpu`."
)
_UNNAMED_DLL = re.compile(r"DLL load failed|Could not find module|WinError 126")  # Windows does not say which.
_FLOATING_POINT_HINT = (
    "Link without `-ffast-math`, `-Ofast` and `-funsafe-math-optimizations`, which add start-up code that does this."
)
_EFFECTS = {
    "subnormals": ("makes floating-point arithmetic flush subnormal numbers to zero", _FLOATING_POINT_HINT),
    "rounding": ("changes the floating-point rounding mode", "Restore the mode before the code returns."),
    "gil": (
        "turns the GIL back on",
        "Once every extension is safe without it, declare that with the `Py_mod_gil` slot.",
    ),
}


def cause(attempt: Attempt, probed: ProbeResult) -> str | None:
    """Say how an attempt failed, in words that follow its `action`, or return None if it passed."""
    if exits_on_import(attempt, probed):
        return None
    if probed.failure:
        return probed.failure
    file = probed.report.modules.get(attempt.module, "")
    if attempt.kind == "extension" and attempt.node and file.endswith(".py"):
        return f"gives {os.path.basename(file)}, not the extension {attempt.node.name}"
    return None


def exits_on_import(attempt: Attempt, probed: ProbeResult) -> bool:
    """Tell whether a script's module did its work, and exited, as it was imported."""
    raised = probed.report.raised
    has_exited = raised is not None and raised.summary.startswith("SystemExit") and not raised.missing_module
    return attempt.kind == "script" and has_exited


def explain(
    installation: Installation,
    attempt: Attempt,
    probed: ProbeResult,
    passed: Collection[Attempt],
    absent_libraries: Collection[str],
) -> Finding:
    """Return the finding for an attempt that failed."""
    runtime = installation.clean_env.runtime
    python = str(installation.interpreter) if runtime.is_oldest else f"{runtime.python} ({installation.interpreter})"
    message = f"{attempt.action} {cause(attempt, probed)}\nunder {python}"
    if absent.explains(installation, attempt, probed, absent_libraries):
        hint: str = "A library that it needs is absent here, which may be why. Verify on a machine that has it."
        return new_finding("load-failure", attempt.subject, message, hint, severity="warning")
    if runtime.runner and EMULATOR_GAP.search(f"{message} {probed.process.output}"):
        return new_finding("cannot-run", attempt.subject, message, EMULATOR_HINT)
    if probed.process.status == -signal.SIGILL and runtime.cpu:
        return _illegal_instruction(attempt, f"{message}, on an emulated {runtime.cpu} CPU", passed)
    if attempt.kind == "plugin":
        return _plugin_failure(installation, attempt, probed, message)
    missing = probed.report.raised.missing_module.partition(".")[0] if probed.report.raised else ""
    if _UNNAMED_DLL.search(message) and (lacking := _lacking_libraries(installation, attempt)):
        message += f"\nnot in the wheel: {abbreviate(lacking)}"
        hint = "Run `truewheel repair` to bundle what it needs."
    elif attempt.kind == "script":
        hint = "Correct the script's entry in `[project.scripts]`, or what it imports."
    elif missing and missing not in {*installation.targets.top_names, *sys.stdlib_module_names}:
        hint = f"Declare the project that has `{missing}` as a dependency, for this Python too."
    elif runtime.is_oldest:
        hint = (
            "If plain `verify` passes, it uses something that this older machine lacks: do without that where it is"
            " absent, or for a feature of Python raise `requires-python`."
        )
    else:
        hint = "Run `truewheel check`, and see that every dependency is declared."
    if attempt.subject not in installation.targets.main_packages:
        hint = Hint(hint, " If this is optional, leave it out with ", Option("--skip", attempt.subject), ".")
    return new_finding("load-failure", attempt.subject, message, hint)


def _lacking_libraries(installation: Installation, attempt: Attempt) -> list[str]:
    """Name the missing libraries of an attempt's binary, or for a package those of all the wheel's."""
    graph, arch = installation.graph, installation.interpreter.machine.arch
    links = loaded_with(graph, attempt.node, arch) if attempt.node else graph.all_links("missing")
    return [f"{link.need.name}, which {node.name} needs" for node, link in links if link.kind == "missing"]


def _illegal_instruction(attempt: Attempt, message: str, passed: Collection[Attempt]) -> Finding:
    packages = {other.module for other in passed if other.kind == "package"}
    is_left_alone = bool(packages.intersection(parents(attempt.module)) if attempt.module else packages)
    if attempt.node and is_left_alone and _CPU_VARIANT.search(attempt.node.location):
        hint = "Its name suggests code for newer CPUs. See that the package loads it only on those."
        return new_finding("load-failure", attempt.subject, message, hint, severity="warning")
    return new_finding("load-failure", attempt.subject, message, NEWER_CPU_HINT)


def _plugin_failure(installation: Installation, attempt: Attempt, probed: ProbeResult, message: str) -> Finding:
    """Weigh an entry point that is no script. Another program loads it, and has by then installed itself."""
    missing = probed.report.raised.missing_module if probed.report.raised else ""
    if missing and missing.partition(".")[0] not in installation.targets.top_names:
        installation.not_examined.append(absent.needs_module(attempt, missing))
        return new_finding("needs-extra", attempt.subject, f"needs the module {missing}, which is not installed")
    if missing:
        hint: str = Hint(
            "Correct the entry, or ship the module. If it names none, use ", Option("--skip", attempt.subject), "."
        )
        return new_finding("load-failure", attempt.subject, message, hint)
    hint = "Correct the entry in `[project.entry-points]`, unless its group holds something other than objects."
    return new_finding("load-failure", attempt.subject, message, hint, severity="warning")


def changed_state(passed: Mapping[Attempt, ProbeResult]) -> Iterator[Finding]:
    """Report the attempts that changed something for all other code in the process."""
    for effect, (change, hint) in _EFFECTS.items():
        if subjects := [attempt.subject for attempt, probed in passed.items() if effect in probed.report.effects]:
            yield new_finding(
                "process-state", abbreviate(subjects), f"loading it {change}, for the whole process", hint
            )
