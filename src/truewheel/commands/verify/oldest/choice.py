"""What every system shares in choosing its oldest machine: the Python, and the installer."""

import ast
import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel import fetch
from truewheel.commands.verify.interpreter import Interpreter, cpython_abi
from truewheel.commands.verify.runtime import Installer
from truewheel.config import Settings
from truewheel.platforms.machine import Machine
from truewheel.platforms.system import System
from truewheel.results import Progress, Unexamined
from truewheel.util import processes, venvs
from truewheel.util.versions import dotted
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import Wheel

_UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}
_NO_SOLUTION = 1  # uv's exit status. It has another for an index that cannot be reached.


class UnavailableError(Exception):
    """This machine cannot stand in for the wheel's oldest."""

    def __init__(self, why: str, hint: str) -> None:
        super().__init__(why)
        self.why = why
        self.hint = hint


class NeverAvailableError(UnavailableError):
    """No machine can, so this one is the best that there is."""


@dataclass(frozen=True)
class Choice:
    """What the oldest machine is chosen for."""

    wheel: Wheel
    system: System
    arch: str
    has_binaries: bool
    settings: Settings
    version: str  # Of the Python that was asked for, such as "3.14t"; empty for the oldest.
    external_folders: Sequence[Path]
    progress: Progress | None

    def pythons(self, machine: Machine) -> list[fetch.Python]:
        """Return the Pythons that can be fetched and that the wheel admits, oldest first.

        Free-threaded ones count only if there are no others.
        """
        found = fetch.pythons(self.system.name, self.arch)
        if not found:
            why = f"no Python for {self.system.title} {self.arch} can be fetched"
            raise UnavailableError(why, "Verify it on such a machine, or pass `--python` and `--runner`.")
        admitted = [python for python in found if _interpreter(python, machine).takes_python(self.wheel)]
        if chosen := [python for python in admitted if self.version in ("", python.name)]:
            return [python for python in chosen if not python.is_free_threaded] or chosen
        versions = ", ".join(python.name for python in admitted or found)
        if admitted:
            raise UnavailableError(f"Python {self.version} is not to be had for it", f"Choose one of {versions}.")
        why = f"it is for none of the Pythons that can be fetched (CPython {versions})"
        raise UnavailableError(why, "Pass an interpreter's path with `--python`.")

    def older_pythons(self, python: fetch.Python, machine: Machine) -> Iterator[Unexamined]:
        """Say so if the wheel claims a Python that is older than the chosen one."""
        previous = replace(python, version=(3, python.version[1] - 1, 99))
        if not self.version and _interpreter(previous, machine).takes_python(self.wheel):
            is_first = python == self.pythons(machine)[0]
            why = "none can be fetched" if is_first else "its dependencies have no wheels for that"
            yield Unexamined(f"Python before {dotted(python.version[:2])}", why)

    def installer(self) -> Installer:
        """Return the user's uv, or else a fetched one. pip cannot evaluate markers for another Python."""
        if found := venvs.find_uv():
            return Installer(found)
        if not (program := fetch.uv()):
            return Installer()
        (root,) = fetch.fetch([program.bundle], self.progress)
        return _with_pip_settings(str(root / program.executable))

    def lacks_wheels(self, installer: Installer, python: fetch.Python, machine: Machine) -> bool:
        """Tell whether the index is known to have no wheels of the dependencies for this Python and machine."""
        platform = machine.uv_platform()
        has_dependencies = any(metadata_values(self.wheel.metadata_text(), "Requires-Dist"))
        if not has_dependencies or not installer.uv or not platform or python.is_free_threaded:
            return False
        variables = {**venvs.without_installer_overrides(processes.child_environment()), **installer.variables}
        with tempfile.TemporaryDirectory() as folder:
            command = [installer.uv, "pip", "install", "--dry-run", "--target", folder, "--only-binary", ":all:"]
            command += ["--python", sys.executable, "--python-version", dotted(python.version)]
            command += [
                "--python-platform",
                platform,
                *installer.options,
                "--",
                str(self.wheel.archive.path.absolute()),
            ]
            return processes.run(command, env=variables, cwd=Path(folder)).status == _NO_SOLUTION


def _interpreter(python: fetch.Python, machine: Machine) -> Interpreter:
    return Interpreter("cpython", python.version, cpython_abi(python.version, python.is_free_threaded), machine)


def _with_pip_settings(uv: str) -> Installer:
    """Return an installer that uses pip's indexes. Left to itself, uv would ask PyPI for a private package's name."""
    settings: dict[str, str] = {}
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", "config", "list"]
        # Not `processes.run`, which would mask a password in an index's address.
        listing = subprocess.run(command, env=processes.child_environment(), capture_output=True, text=True).stdout
        pairs = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
        for section in ("global.", "install.", ":env:."):
            settings |= {key.removeprefix(section): value for key, value in pairs.items() if key.startswith(section)}
    words = {key: ast.literal_eval(value).split() for key, value in settings.items()}
    variables = {
        name: ("," if key == "find-links" else " ").join(words[key])
        for key, name in _UV_VARIABLES.items()
        if key in words
    }
    has_no_index = "".join(words.get("no-index", ())).lower() in ("1", "true", "yes", "on")
    return Installer(uv, variables, ("--no-index",) if has_no_index else ())
