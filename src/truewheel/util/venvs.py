"""Virtual environments and installs into them: by uv when it is there, else by venv and pip."""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from truewheel.errors import problem, usage_error
from truewheel.util import processes

# These would make an installer write somewhere else, or leave the dependencies out.
_INSTALLER_OVERRIDES = re.compile(
    r"PIP_(TARGET|PREFIX|ROOT|USER|NO_DEPS|NO_DEPENDENCIES|PYTHON)|UV_(SYSTEM_PYTHON|PYTHON)"
)
# From Python 3.13, venv copies its launcher with `copy2`. That calls CopyFile2 on Windows, which Wine 8 lacks.
_CREATE_UNDER_RUNNER = "import shutil, sys, venv; shutil.copy2 = shutil.copy; venv.create(sys.argv[1])"


def without_installer_overrides(variables: Mapping[str, str]) -> dict[str, str]:
    """Return `variables` without those that would redirect an install."""
    return {name: value for name, value in variables.items() if not _INSTALLER_OVERRIDES.fullmatch(name)}


def find_uv() -> str | None:
    """Return the path of uv, from PATH or from beside this interpreter, or None."""
    return shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable))


def locate_python(python: str) -> str:
    """Return the absolute path of an interpreter given by path, by command, or by a version such as 3.12."""
    if os.path.isfile(python):
        return os.path.abspath(python)
    if found := shutil.which(python) or shutil.which(f"python{python}"):
        return os.path.abspath(found)
    hint = "Give an interpreter's path, its command, or a version such as `3.12` if `python3.12` is on `PATH`."
    raise usage_error("--python", f"{python} was not found", hint)


def python_in(environment: Path) -> Path:
    """Return the interpreter's path in a virtual environment that was made for this machine."""
    candidates = [environment / name for name in ("bin/python", "Scripts/python.exe", "python.exe")]
    return next((path for path in candidates if path.exists()), candidates[0])


def create(python: str, folder: Path, env: Mapping[str, str], *, uv: str | None, runner: tuple[str, ...] = ()) -> None:
    """Create an empty virtual environment for `python` in `folder`. Under a `runner`, such as QEMU, it gets no pip."""
    if uv and not runner:
        command = [uv, "venv", "--quiet", "--no-project", "--python", python, str(folder)]
    elif runner:
        command = [*runner, python, "-c", _CREATE_UNDER_RUNNER, str(folder)]
    else:
        command = [python, "-m", "venv", str(folder)]
    result = processes.run(command, env=env, cwd=folder.parent)
    # Before 3.12, venv adds an old setuptools, which would stand in for a current one or for an undeclared one.
    if result.status == 0 and any(folder.glob("[Ll]ib/**/site-packages/setuptools")):
        uninstall = [str(python_in(folder)), "-m", "pip", "uninstall", "--yes", "setuptools"]
        result = processes.run(uninstall, env=without_installer_overrides(env), cwd=folder.parent)
    if result.status != 0:
        cause = f"could not create a virtual environment:\n{result.tail(15)}"
        raise problem("interpreter", python, cause, "Install that Python's `venv` module, or install uv.")


def install_command(python: str | Path, uv: str | None) -> list[str]:
    """Return the start of a command that installs packages for `python`, with uv if given, else with pip."""
    if uv:
        return [uv, "pip", "install", "--python", str(python)]
    # An environment that uv made has no pip of its own.
    uses_own_pip = any(Path(python).parent.glob("pip*")) or not importlib.util.find_spec("pip")
    pip = [str(python), "-m", "pip"] if uses_own_pip else [sys.executable, "-m", "pip", "--python", str(python)]
    return [*pip, "install", "--no-compile"]
