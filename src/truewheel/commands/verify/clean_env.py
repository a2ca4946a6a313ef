"""Where a wheel is verified: a new virtual environment, far from the source tree, with no search variables."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from truewheel.commands.verify import probe
from truewheel.commands.verify.interpreter import Interpreter, interpreter_from_report
from truewheel.errors import problem
from truewheel.util import processes, venvs
from truewheel.util.processes import ProcessResult
from truewheel.util.versions import dotted
from truewheel.wheel.wheelfile import Wheel

# What probe.py writes about one process.
Report = Mapping[str, Any]

_CLEARED = re.compile(
    r"PYTHON(PATH|HOME|STARTUP|USERBASE|SAFEPATH)|LD_(LIBRARY_PATH|PRELOAD|AUDIT)|DYLD_.*|VIRTUAL_ENV|UV_LINK_MODE"
)
_PROBE_MODULE = "_truewheel_probe"
_LOG_LINES = 15
_TRACEBACK_LINES = 40
_OLDEST_FOR_UV = (3, 8)


class ProbeResult(NamedTuple):
    """The outcome of a command, and the report of each Python process in it."""

    process: ProcessResult
    reports: list[Report]

    @property
    def failure(self) -> str | None:
        """Say how the run failed, in words that continue "importing it ...", or return None if it did not."""
        if errors := [report["error"] for report in self.reports if "error" in report]:
            # The probe prints the traceback, after whatever the wheel's code printed.
            return "\n".join(filter(None, [f"fails: {errors[0]}", self.process.tail(_TRACEBACK_LINES)]))
        if self.process.status != 0 or not self.reports:
            ending = self.process.describe_exit() if self.process.status != 0 else "ended the process"
            return "\n".join(filter(None, [ending, self.process.tail(_LOG_LINES)]))
        return None


@dataclass(frozen=True)
class CleanEnv:
    """A scratch folder for one virtual environment, and the way to run programs in it."""

    folder: Path
    base_python: str
    runner: tuple[str, ...]  # The command that goes before the interpreter, such as QEMU or Wine.
    variables: Mapping[str, str]  # The environment variables of every process.
    timeout: float  # For one run of the probe, in seconds.

    @property
    def venv(self) -> Path:
        """Return the folder of the virtual environment."""
        return self.folder / "env"

    def probe(self, python: str | Path, steps: Sequence[str]) -> ProbeResult:
        """Run probe.py under `python`, with the steps that `probe.main` describes."""
        return self._run_and_collect([*self.runner, python, probe.__file__, *steps], self.variables, self.timeout)

    def _run_and_collect(
        self, command: Sequence[str | Path] | str, variables: Mapping[str, str], timeout: float | None
    ) -> ProbeResult:
        """Run `command` in an empty folder, and collect what each Python process reports."""
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        for name in ("reports", "work"):
            (scratch / name).mkdir()
        variables = {**variables, probe.REPORTS_VARIABLE: str(scratch / "reports")}
        process = processes.run(command, env=variables, cwd=scratch / "work", timeout=timeout)
        return ProbeResult(process, [json.loads(file.read_text()) for file in sorted(scratch.glob("reports/*.json"))])

    def describe_python(self) -> Interpreter:
        """Ask the base Python for its version, ABI and machine."""
        probed = self.probe(self.base_python, ["describe"])
        if failure := probed.failure:
            hint = "Check `--python`. An interpreter for another system or architecture needs `--runner`."
            raise problem("interpreter", self.base_python, f"cannot be run: it {failure}", hint)
        return interpreter_from_report(probed.reports[0], self.base_python)

    def create_venv(self, interpreter: Interpreter) -> None:
        """Create the virtual environment from the base Python."""
        venvs.create(self.base_python, self.venv, self.variables, uv=_uv(interpreter), runner=self.runner)

    def install(self, interpreter: Interpreter, requirements: Sequence[str]) -> ProcessResult:
        """Install `requirements`, and their dependencies, into the virtual environment."""
        command = [*self._install_command(interpreter), "--", *requirements]
        return processes.run(command, env=self.variables, cwd=self.folder)

    def run_tests(self, interpreter: Interpreter, command: str, project: Path) -> ProbeResult:
        """Run the user's test command, with a .pth file that makes each Python of the environment report."""
        site, python = interpreter.machine.site_in(self.venv), interpreter.machine.python_in(self.venv)
        shutil.copyfile(probe.__file__, site / f"{_PROBE_MODULE}.py")
        (site / f"{_PROBE_MODULE}.pth").write_text(f"import {_PROBE_MODULE}; {_PROBE_MODULE}.watch()\n")
        scripts = python.parent
        if self.runner:
            # The command's `python` has to go through the runner too.
            scripts = self.folder / "runner"
            scripts.mkdir()
            for name in ("python", "python3"):
                (scripts / name).write_text(f'#!/bin/sh\nexec {shlex.join([*self.runner, str(python)])} "$@"\n')
                (scripts / name).chmod(0o755)
        path = os.pathsep.join([str(scripts), self.variables.get("PATH", os.defpath)])
        variables = {**self.variables, "PATH": path, "VIRTUAL_ENV": str(self.venv)}
        return self._run_and_collect(command.replace("{project}", processes.quoted(project)), variables, timeout=None)

    def _install_command(self, interpreter: Interpreter) -> list[str]:
        machine, uv = interpreter.machine, _uv(interpreter)
        python = str(machine.python_in(self.venv))
        if not self.runner:
            return venvs.install_command(python, uv)
        # An emulated installer would be slow, so this machine's own installs for the other one.
        options = ["--target", str(machine.site_in(self.venv)), "--only-binary", ":all:"]
        options += ["--python-version", dotted(interpreter.version[:2])]
        if uv and (platform := machine.uv_platform()):
            return [uv, "pip", "install", "--python", sys.executable, "--python-platform", platform, *options]
        if not importlib.util.find_spec("pip"):
            cause = "is started by a runner, so installing for it takes pip or uv in truewheel's own environment"
            raise problem("interpreter", self.base_python, cause, "Install pip or uv there.")
        platforms = [f"--platform={tag}" for tag in machine.pip_platforms()]
        pip_install = [sys.executable, "-m", "pip", "install", "--no-compile"]
        return [*pip_install, f"--abi={interpreter.abi}", *platforms, *options]


def prepare_clean_env(
    folder: Path, python: str, runner: Sequence[str], wheel: Wheel, external_folders: Sequence[Path], timeout: float
) -> CleanEnv:
    """Return a `CleanEnv` in `folder`, without the variables that could lead to this machine's own files."""
    overrides = wheel.manifest.override_variables
    variables = {
        name: value
        for name, value in venvs.without_installer_overrides(processes.child_environment()).items()
        if not (_CLEARED.fullmatch(name) or name in overrides)
    }
    variables |= {"PYTHONNOUSERSITE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    if external_folders:  # For the externals. Anything else that is taken from there still fails.
        folders = os.pathsep.join(map(str, external_folders))
        variables |= {"LD_LIBRARY_PATH": folders, "DYLD_FALLBACK_LIBRARY_PATH": folders}
    return CleanEnv(folder, python, tuple(runner), variables, timeout)


def _uv(interpreter: Interpreter) -> str | None:
    """Return the path of uv, if it is installed and supports this interpreter."""
    return venvs.find_uv() if interpreter.version >= _OLDEST_FOR_UV else None
