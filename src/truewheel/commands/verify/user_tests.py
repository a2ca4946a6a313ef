"""Runs the user's test command against the installed wheel: outside the seal, with every load watched."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from truewheel.commands.verify import installing, probe
from truewheel.commands.verify.installation import Installation
from truewheel.errors import new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.util import processes
from truewheel.wheel import places

_PROBE_MODULE = "_truewheel_probe"
_LOG_LINES = 40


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
        "PATH": os.pathsep.join([str(scripts), clean_env.variables.get("PATH", os.defpath)]),
        "VIRTUAL_ENV": str(clean_env.venv),
        "PYTHONDONTWRITEBYTECODE": "1",  # It would go into the project's folder.
    }
    probed = clean_env.run(command.replace("{project}", processes.quoted(project)), variables, timeout=None)
    hook.unlink()
    installation.reports += probed.reports
    if probed.process.status != 0:
        cause = f"{probed.process.describe_exit()}:\n{probed.process.tail(_LOG_LINES)}"
        installation.findings.append(
            new_finding("tests", command, cause, "Run it by hand against the installed wheel.")
        )
    elif not probed.reports and not _starts_own_program(installation, command):
        cause = "passed, but was not seen to run the new environment's Python, so what it tested is unknown"
        test_requires = Option("--test-requires", placeholder="REQ")
        hint = Hint("Start the tests with `python -m ...`, and install their runner with ", test_requires, ".")
        installation.findings.append(new_finding("tests", command, cause, hint, severity="warning"))
        return False
    return True


def _starts_own_program(installation: Installation, command: str) -> bool:
    """Tell whether `command` starts a native program of the wheel's, which may report nothing but is a real test."""
    programs = (node for node in installation.graph.links if node.is_program and places.is_script(node.place))
    return any(command.split()[:1] in ([node.name], [Path(node.name).stem]) for node in programs)
