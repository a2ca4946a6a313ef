"""Gives build requirements the target's headers and static libraries.

They are installed for this machine, since their code runs here. But NumPy's headers, for one, say how wide a `long` is.
"""

import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path, PurePath

from truewheel.errors import problem
from truewheel.platforms.host import machine_of
from truewheel.platforms.system import PythonHost
from truewheel.project.cross.python import TargetPython
from truewheel.project.frontend import Backend
from truewheel.util import processes, venvs
from truewheel.util.files import scratch_folder

_NEWEST_GLIBC = (2, 39)  # Its headers are the same, whichever glibc a wheel is for.


def use_target_files(python: TargetPython, backend: Backend) -> None:
    """Replace what the compiler reads of each build requirement that has wheels by platform."""
    site = next(Path(backend.python).parents[1].glob("lib/python*/site-packages"))
    for distribution in distributions(path=[str(site)]):
        own = list(_compiler_inputs(distribution))
        is_pure = "-none-any" in (distribution.read_text("WHEEL") or "")
        if is_pure or not any(file.suffix == ".h" for file in own):
            continue
        with scratch_folder() as folder:
            _install_for_target(python, backend, f"{distribution.name}=={distribution.version}", folder)
            # Deleted, not overwritten: uv installs links to the files in its cache.
            for file in own:
                (site / file).unlink(missing_ok=True)
            for file in _compiler_inputs(next(iter(distributions(path=[str(folder)])))):
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file, site / file)


def _compiler_inputs(distribution: Distribution) -> Iterator[PurePath]:
    """Yield a distribution's public headers and static libraries. What is under `share` is a tool's own data."""
    for file in distribution.files or ():
        is_input = "include" in file.parts[:-1] or file.suffix in (".a", ".lib")
        if is_input and not {"..", "share"} & set(file.parts):
            yield file


def _install_for_target(python: TargetPython, backend: Backend, requirement: str, folder: Path) -> None:
    glibc = () if python.platform.flavour else _NEWEST_GLIBC
    machine = machine_of(PythonHost(python.platform_name, python.platform.arch, True, glibc), sys.executable)
    uv = venvs.find_uv()
    command = [*venvs.install_command(backend.python, uv), "--target", str(folder), "--no-deps", "--only-binary=:all:"]
    if uv:
        command += ["--python-platform", machine.uv_platform() or ""]
    else:
        command += [f"--platform={platform}" for platform in machine.pip_platforms()]
    variables = venvs.without_installer_overrides(backend.variables)
    process = processes.run([*command, "--", requirement], env=variables, cwd=backend.project.root, log=backend.log)
    if process.status != 0:
        cause = f"has headers, and its wheel for {python.platform} could not be installed:\n{process.tail(10)}"
        hint = "Require a version that has such a wheel, or build on that platform. This machine's headers may differ."
        raise problem("build", requirement, cause, hint)
