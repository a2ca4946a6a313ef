"""Installs CMake, Meson and Ninja into the cache, at the versions and hashes that tools.txt pins."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from truewheel.errors import problem
from truewheel.results import Progress
from truewheel.util import processes, venvs
from truewheel.util.cache import cached, key_of

_PINS = Path(__file__).with_name("tools.txt")
_PYTHON_SEARCH_VARIABLES = ("PYTHONPATH", "PYTHONHOME")


def pinned_requirement(tool: str) -> str:
    """Return a tool's requirement, as NAME==VERSION."""
    return _pin(tool).split()[0]


def with_tools(
    variables: Mapping[str, str],
    needed: Collection[str],
    pinned: Collection[str],
    project_root: Path,
    log: Path,
    progress: Progress | None,
) -> dict[str, str]:
    """Return `variables` with our copies first on PATH: of the `pinned` tools, and of the `needed` ones it lacks."""
    absent = [tool for tool in needed if not shutil.which(tool, path=variables["PATH"])]
    folders = []
    for tool in dict.fromkeys([*pinned, *absent]):
        # Its launchers run the Python that made the environment.
        key = key_of(_pin(tool), os.path.realpath(getattr(sys, "_base_executable", sys.executable)), sys.version)
        name = f"{pinned_requirement(tool).replace('==', '-')}-{key}"
        folders.append(str(cached("tools", name, partial(_install, tool, project_root, log, progress)) / "bin"))
    return {**variables, "PATH": os.pathsep.join([*folders, variables["PATH"]])}


def _pin(tool: str) -> str:
    """Return a tool's lines of tools.txt: its requirement and its hashes."""
    return next(pin for pin in re.split(r"\n(?=\w)", _PINS.read_text("utf-8")) if pin.startswith(f"{tool}=="))


def _install(tool: str, project_root: Path, log: Path, progress: Progress | None, folder: Path) -> None:
    if progress:
        progress(f"Installing {pinned_requirement(tool)} (log: {log})", 0, 1)
    variables = venvs.without_installer_overrides(processes.child_environment())
    variables = {name: value for name, value in variables.items() if name not in _PYTHON_SEARCH_VARIABLES}
    uv = venvs.find_uv()
    venvs.create(sys.executable, folder / "env", variables, uv=uv)
    python = venvs.python_in(folder / "env")
    pythons_own = set(python.parent.iterdir())
    (folder / "pin.txt").write_text(_pin(tool), "utf-8")
    options = ["--require-hashes", "--no-deps", "--only-binary=:all:", "-r", str(folder / "pin.txt")]
    # In the project's folder, so that the installer finds the index that the project configures.
    finished = processes.run([*venvs.install_command(python, uv), *options], env=variables, cwd=project_root, log=log)
    if finished.status != 0:
        cause = f"is needed for a recipe, and {pinned_requirement(tool)} could not be installed:\n{finished.tail(10)}"
        hint = f"Check that your package index can be reached, or put `{tool}` on `PATH` and leave it out of `tools`."
        raise problem("missing-tool", tool, cause, hint)
    # A folder of their own, so that the environment's `python` does not go on PATH with them.
    (folder / "bin").mkdir()
    for program in set(python.parent.iterdir()) - pythons_own:
        if program.is_file():
            shutil.copy(program, folder / "bin")
