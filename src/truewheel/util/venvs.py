"""Virtual environments and installs into them: by uv when it is there, else by venv and pip."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from truewheel.errors import problem, usage_error
from truewheel.util import processes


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
    """Create a virtual environment for `python` in `folder`. Under a `runner`, such as QEMU, it gets no pip."""
    if uv and not runner:
        command = [uv, "venv", "--quiet", "--no-project", "--python", python, str(folder)]
    elif runner:
        command = [*runner, python, "-m", "venv", "--without-pip", str(folder)]
    else:
        command = [python, "-m", "venv", str(folder)]
    result = processes.run(command, env=env, cwd=folder.parent)
    if result.status != 0:
        cause = f"could not create a virtual environment:\n{result.tail(15)}"
        raise problem("interpreter", python, cause, "Install that Python's `venv` module, or install uv.")


def install_command(python: str | Path, uv: str | None) -> list[str]:
    """Return the start of a command that installs packages for `python`, with uv if given, else with pip."""
    if uv:
        return [uv, "pip", "install", "--python", str(python)]
    return [str(python), "-m", "pip", "install", "--no-compile"]
