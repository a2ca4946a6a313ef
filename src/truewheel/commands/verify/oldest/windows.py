"""The oldest Python for Windows, on Windows itself or under Wine."""

import os
import shutil
from functools import partial
from pathlib import Path

from truewheel import fetch
from truewheel.commands.verify.oldest.choice import Choice, UnavailableError
from truewheel.commands.verify.runtime import Runtime
from truewheel.errors import problem
from truewheel.platforms.windows.machine import WindowsMachine
from truewheel.results import Unexamined
from truewheel.util import cache, processes

# Wine has copies of Microsoft's C++ runtime, which a fresh Windows lacks. mscoree and mshtml would ask to be
# downloaded, and the debugger would bury a crash's cause under a list of threads.
_NOT_WINES_OWN = "msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,concrt140,vcomp140=n;mscoree,mshtml,winedbg.exe="
_IDLE_SECONDS = 10
_SETUP_SECONDS = 300


def runtime(choice: Choice) -> Runtime:
    """Return the oldest Python that can be had for the wheel."""
    machine = WindowsMachine(choice.system, choice.arch)
    pythons = choice.pythons(machine)
    wine = shutil.which("wine") or shutil.which("wine64")
    if os.name != "nt" and not wine:
        raise UnavailableError("a Windows wheel takes Wine here", "Install Wine, such as Debian's package `wine`.")
    installer = choice.installer()
    python = next((python for python in pythons if not choice.lacks_wheels(installer, python, machine)), pythons[0])
    (root,) = fetch.fetch([python.bundle], choice.progress)
    not_examined = tuple(choice.older_pythons(python, machine))
    if choice.has_binaries:
        not_examined += (Unexamined("an old CPU", "none is emulated for Windows"),)
    if os.name == "nt" or not wine:
        return Runtime(str(root / python.executable), is_oldest=True, not_examined=not_examined)
    return Runtime(
        str(root / python.executable),
        (wine,),
        is_oldest=True,
        variables=_start_wine(wine, choice),
        installer=installer,
        not_examined=(*not_examined, Unexamined("real Windows", "Wine stood in for it")),
    )


def _start_wine(wine: str, choice: Choice) -> dict[str, str]:
    """Start Wine on a prefix in which nothing is installed, and return the variables that select it."""
    version = processes.run([wine, "--version"], env=processes.child_environment(), cwd=Path("/")).tail(1)
    prefix = cache.cached("runtimes", f"wine-{cache.key_of(version)}", partial(_create_prefix, wine, choice))
    variables = _variables(prefix)
    # Wine's services belong to its server, and would otherwise start and stop with each process.
    if server := shutil.which("wineserver"):
        _run([server, f"--persistent={_IDLE_SECONDS}"], variables)
    _run([wine, "cmd", "/c", "exit"], variables)
    return variables


def _create_prefix(wine: str, choice: Choice, folder: Path) -> None:
    if choice.progress:
        choice.progress("Setting up Wine", 0, 1)
    process = _run([wine, "winecfg", "-v", "win10"], _variables(folder))
    if process.status != 0:
        cause = f"could not be set up: it {process.describe_exit()}\n{process.tail(15)}"
        raise problem("interpreter", wine, cause, "Check that Wine's 64-bit part is installed.")


def _variables(folder: Path) -> dict[str, str]:
    return {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": _NOT_WINES_OWN,
        "WINEPATH": "",
    }


def _run(command: list[str], variables: dict[str, str]) -> processes.ProcessResult:
    return processes.run(command, env=processes.child_environment() | variables, cwd=Path("/"), timeout=_SETUP_SECONDS)
