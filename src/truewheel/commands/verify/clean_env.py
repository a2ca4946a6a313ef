"""The clean room: a fresh environment, far from the source tree, with no search variables."""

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
from truewheel.commands.verify.interpreter import Interpreter, from_description
from truewheel.errors import problem
from truewheel.util import processes, venvs
from truewheel.util.processes import ProcessResult
from truewheel.util.versions import dotted
from truewheel.wheel.wheelfile import Wheel

Report = Mapping[str, Any]

_CLEARED = re.compile(
    r"PYTHON(PATH|HOME|STARTUP|USERBASE|SAFEPATH)|LD_(LIBRARY_PATH|PRELOAD|AUDIT)|DYLD_.*|VIRTUAL_ENV|UV_LINK_MODE"
)
# These would install somewhere else, or leave the dependencies out.
_INSTALLER_OVERRIDES = re.compile(r"PIP_(TARGET|PREFIX|USER|NO_DEPS|NO_DEPENDENCIES|PYTHON)|UV_(SYSTEM_PYTHON|PYTHON)")
_PROBE_MODULE = "_truewheel_probe"
_LOG_LINES = 15
_OLDEST_FOR_UV = (3, 8)


class ProbeResult(NamedTuple):
    finished: ProcessResult
    reports: list[Report]

    @property
    def failure(self) -> str | None:
        if errors := [report["error"] for report in self.reports if "error" in report]:
            return f"fails: {errors[0]}"
        if self.finished.status != 0 or not self.reports:
            ending = self.finished.ending() if self.finished.status != 0 else "ended the process"
            return "\n".join(filter(None, [ending, self.finished.tail(_LOG_LINES)]))
        return None


@dataclass(frozen=True)
class CleanEnv:
    folder: Path
    base_python: str
    runner: tuple[str, ...]
    variables: Mapping[str, str]
    timeout: float

    @property
    def environment(self) -> Path:
        return self.folder / "env"

    def probe(self, python: str | Path, steps: Sequence[str]) -> ProbeResult:
        return self.watched([*self.runner, python, probe.__file__, *steps], self.variables, self.timeout)

    def watched(
        self, command: Sequence[str | Path] | str, variables: Mapping[str, str], timeout: float | None
    ) -> ProbeResult:
        """Run in an empty folder, and collect what each Python process reports."""
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        for name in ("reports", "work"):
            (scratch / name).mkdir()
        variables = {**variables, probe.REPORTS: str(scratch / "reports")}
        finished = processes.run(command, env=variables, cwd=scratch / "work", timeout=timeout)
        return ProbeResult(finished, [json.loads(file.read_text()) for file in sorted(scratch.glob("reports/*.json"))])


def prepare(
    folder: Path, python: str, runner: Sequence[str], wheel: Wheel, external_folders: Sequence[Path], timeout: float
) -> CleanEnv:
    overrides = wheel.manifest.override_variables
    variables = {
        name: value
        for name, value in processes.child_environment().items()
        if not (_CLEARED.fullmatch(name) or _INSTALLER_OVERRIDES.fullmatch(name) or name in overrides)
    }
    variables |= {"PYTHONNOUSERSITE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    if external_folders:  # For the externals. Anything else that is taken from there still fails.
        folders = os.pathsep.join(map(str, external_folders))
        variables |= {"LD_LIBRARY_PATH": folders, "DYLD_FALLBACK_LIBRARY_PATH": folders}
    return CleanEnv(folder, python, tuple(runner), variables, timeout)


def describe(env: CleanEnv) -> Interpreter:
    probed = env.probe(env.base_python, ["describe"])
    if failure := probed.failure:
        hint = "Check --python. An interpreter for another system or architecture needs --runner."
        raise problem("interpreter", env.base_python, f"cannot be run: it {failure}", hint)
    return from_description(probed.reports[0], env.base_python)


def create_environment(env: CleanEnv, interpreter: Interpreter) -> None:
    venvs.create(env.base_python, env.environment, env.variables, uv=_uv(interpreter), runner=env.runner)


def install(env: CleanEnv, interpreter: Interpreter, requirements: Sequence[str]) -> ProcessResult:
    return processes.run([*_installer(env, interpreter), "--", *requirements], env=env.variables, cwd=env.folder)


def run_tests(env: CleanEnv, interpreter: Interpreter, command: str, project: Path) -> ProbeResult:
    site, python = interpreter.machine.site_in(env.environment), interpreter.machine.python_in(env.environment)
    shutil.copyfile(probe.__file__, site / f"{_PROBE_MODULE}.py")
    (site / f"{_PROBE_MODULE}.pth").write_text(f"import {_PROBE_MODULE}; {_PROBE_MODULE}.watch()\n")
    folders = [python.parent]
    if env.runner:
        folders = [env.folder / "runner"]
        folders[0].mkdir()
        for name in ("python", "python3"):
            (folders[0] / name).write_text(f'#!/bin/sh\nexec {shlex.join([*env.runner, str(python)])} "$@"\n')
            (folders[0] / name).chmod(0o755)
    path = os.pathsep.join([*map(str, folders), env.variables.get("PATH", os.defpath)])
    variables = {**env.variables, "PATH": path, "VIRTUAL_ENV": str(env.environment)}
    return env.watched(command.replace("{project}", processes.quoted(project)), variables, None)


def _installer(env: CleanEnv, interpreter: Interpreter) -> list[str]:
    machine, uv = interpreter.machine, _uv(interpreter)
    python = str(machine.python_in(env.environment))
    if not env.runner:
        return venvs.install_command(python, uv)
    # An emulated installer would be slow, so this machine's own installs for the other one.
    options = ["--target", str(machine.site_in(env.environment)), "--only-binary", ":all:"]
    options += ["--python-version", dotted(interpreter.version[:2])]
    if uv and (platform := machine.uv_platform()):
        return [uv, "pip", "install", "--python", sys.executable, "--python-platform", platform, *options]
    if not importlib.util.find_spec("pip"):
        raise problem("interpreter", env.base_python, "needs pip or uv here to install for it", "Install one of them.")
    platforms = [f"--platform={tag}" for tag in machine.pip_platforms()]
    return [sys.executable, "-m", "pip", "install", "--no-compile", f"--abi={interpreter.abi}", *platforms, *options]


def _uv(interpreter: Interpreter) -> str | None:
    return venvs.find_uv() if interpreter.version >= _OLDEST_FOR_UV else None
