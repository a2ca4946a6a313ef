"""Runs the user's test command against the installed wheel: outside the seal, with every load watched."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.commands.verify import failures, installing, probe
from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.reports import Report
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.util import processes
from truewheel.util.processes import ProcessResult
from truewheel.wheel import places

_PROBE_MODULE = "_truewheel_probe"
_LOG_LINES = 40
_ILLEGAL_INSTRUCTION = re.compile(r"Illegal instruction|SIGILL")


def run_tests(installation: Installation, command: str, project: Path) -> bool:
    """Run `command`, record if it fails, and tell whether it is known to have used the installed wheel."""
    clean_env, interpreter = replace(installation.clean_env, seal=None), installation.interpreter
    # The test requirements come only now, so that they cannot stand in for an undeclared dependency.
    if requirements := installation.settings.test_requires:
        process = installing.install(clean_env, interpreter, requirements)
        if process.status != 0:
            installation.findings.append(installing.install_failure("test-requires", process))
            return False
    # This makes each Python of the environment report. Its name sorts before those of the wheel's own .pth files.
    hook = installation.site / f"0{_PROBE_MODULE}.pth"
    shutil.copyfile(probe.__file__, installation.site / f"{_PROBE_MODULE}.py")
    hook.write_text(f"import {_PROBE_MODULE}; {_PROBE_MODULE}.watch()\n")
    scripts = interpreter.machine.python_in(clean_env.venv).parent
    variables = {
        **clean_env.variables,
        "PATH": os.pathsep.join(
            [str(installation.launchers), str(scripts), clean_env.variables.get("PATH", os.defpath)]
        ),
        "VIRTUAL_ENV": str(clean_env.venv),
        "PYTHONDONTWRITEBYTECODE": "1",  # It would go into the project's folder.
    }
    probed = clean_env.run(command.replace("{project}", processes.quoted(project)), variables, timeout=None)
    hook.unlink()
    installation.reports += probed.reports
    if probed.process.status != 0:
        installation.findings.append(_failure(installation, command, probed.process))
    elif unproven := _why_unproven(installation, command, probed.reports):
        installation.findings.append(unproven)
        return False
    return True


def _failure(installation: Installation, command: str, process: ProcessResult) -> Finding:
    runtime = installation.clean_env.runtime
    cause = f"{process.describe_exit()}:\n{process.tail(_LOG_LINES)}"
    if runtime.runner and failures.EMULATOR_GAP.search(process.output):
        return new_finding("cannot-run", command, cause, failures.EMULATOR_HINT)
    if runtime.cpu and _ILLEGAL_INSTRUCTION.search(cause):
        return new_finding("tests", command, f"{cause}\non an emulated {runtime.cpu} CPU", failures.NEWER_CPU_HINT)
    return new_finding("tests", command, cause, "Run it by hand against the installed wheel.")


def _why_unproven(installation: Installation, command: str, reports: Sequence[Report]) -> Finding | None:
    """Return a finding for tests that passed, unless there is reason to think that they used the wheel."""
    programs = [node for node in installation.graph.links if node.is_program]
    # A program of the wheel's may report nothing, and is a real test all the same.
    names = {name for node in programs if places.is_script(node.place) for name in (node.name, Path(node.name).stem)}
    if not reports and names.isdisjoint(re.findall(r"[\w.+-]+", command)):
        cause = "passed, but was not seen to run the new environment's Python, so what it tested is unknown"
        test_requires = Option("--test-requires", placeholder="REQ")
        hint: str = Hint("Start the tests with `python -m ...`, and install their runner with ", test_requires, ".")
        return new_finding("tests", command, cause, hint, severity="warning")
    files = (file for report in reports for file in (*report.modules.values(), *report.libraries))
    is_all_seen = installation.targets.top_names and not programs and all(report.is_complete for report in reports)
    if is_all_seen and not any(map(installation.origins.is_own, files)):
        cause = "passed without importing or loading anything of the wheel, so the wheel counts as untested"
        hint = "Give a command that uses the wheel, and see that its tests are not all skipped."
        return new_finding("idle-tests", command, cause, hint)
    return None
