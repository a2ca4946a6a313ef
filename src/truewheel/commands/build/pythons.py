"""The Pythons that a compiled project is built for, and the backend for each."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from truewheel import fetch
from truewheel.commands.build.matrix import describe
from truewheel.commands.build.request import BuildRequest
from truewheel.commands.verify.interpreter import cpython_abi, takes_tags
from truewheel.project.cross.python import TargetPython, aimed_at
from truewheel.project.cross.requirements import use_target_files
from truewheel.project.cross.targets import CrossTarget, host_pythons
from truewheel.project.frontend import Backend
from truewheel.project.native import NativeBuild
from truewheel.wheel.wheelfile import parse_name


@dataclass(frozen=True)
class BuildPython:
    """One Python to make a wheel for."""

    name: str  # As `verify` takes it: a target's version, or the path of one of this machine's.
    executable: str  # What runs the backend.
    pin: fetch.Python | None = None  # If it is fetched.

    def can_import(self, wheel: Path) -> bool:
        """Return whether a wheel's Python and ABI tags admit it, whatever platform the wheel was built for."""
        if not self.pin:
            return describe(self.executable).takes_python_tags(parse_name(wheel))
        abi = cpython_abi(self.pin.version, self.pin.is_free_threaded)
        return takes_tags("cpython", self.pin.version, abi, parse_name(wheel))

    def backend(self, request: BuildRequest, native: NativeBuild, folder: Path, logs: Path) -> Backend:
        """Prepare the project's backend in `folder`."""
        backend = request.backend(self.executable, native.variables, folder / "env", logs)
        if not self.pin or sys.platform != "linux":
            return backend
        python = TargetPython(self.pin, fetch.fetch([self.pin.bundle], request.progress)[0], native.target)
        backend = aimed_at(backend, python, native.cross, folder / "target")
        if native.cross and native.cross.is_cross:
            return replace(backend, before_wheel=partial(use_target_files, python))
        return backend


def build_pythons(request: BuildRequest, target: CrossTarget | None) -> list[BuildPython]:
    """Return the Pythons to build for, on a target or else on this machine."""
    if target:
        return [
            BuildPython(version, executable_of(host_pythons()[version], request), target.pythons()[version])
            for version in request.matrix.versions
        ]
    pythons = []
    for python in dict.fromkeys(request.matrix.interpreters or [sys.executable]):
        path = executable_of(python, request)
        pythons.append(BuildPython(path, path, None if isinstance(python, str) else python))
    return pythons


def executable_of(python: str | fetch.Python, request: BuildRequest) -> str:
    """Return the path of an interpreter, fetching it if need be."""
    if isinstance(python, str):
        return python
    return str(fetch.fetch([python.bundle], request.progress)[0] / python.executable)
