"""Creates the virtual environment and installs into it, for this machine's Pythons and for emulated ones."""

import importlib.util
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from truewheel.commands.verify.clean_env import CleanEnv
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.errors import Finding, new_finding, problem
from truewheel.util import processes, venvs
from truewheel.util.processes import ProcessResult
from truewheel.util.versions import dotted
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_OLDEST_FOR_UV = (3, 8)
_LOG_LINES = 15
_SHEBANG_BYTES = 4096
_SCRIPT_HEADER = re.compile(rb"#!.*\n(?:'''exec' .*\n' '''\n)?")  # In either of the forms that installers write.


def create_venv(clean_env: CleanEnv, interpreter: Interpreter) -> list[str]:
    """Create the virtual environment, and return the command that starts its Python, apart from the runner."""
    runtime, machine = clean_env.runtime, interpreter.machine
    python = machine.python_in(clean_env.venv)
    if runtime.runner and machine.has_shell:
        return [str(_create_emulated_venv(clean_env, interpreter))]
    uv = _uv(clean_env, interpreter)
    venvs.create(runtime.python, clean_env.venv, clean_env.variables, uv=uv, runner=runtime.runner)
    if runtime.runner:
        _write_launchers(python.parent, [*runtime.runner, str(python)])
    return [str(python)]


def _create_emulated_venv(clean_env: CleanEnv, interpreter: Interpreter) -> Path:
    """Write an environment in which `bin/python` is a script, so that child Pythons go through the runner too."""
    venv = clean_env.venv
    site, python = venv / "lib" / interpreter.library_name / "site-packages", venv / "native/python"
    for folder in (site, python.parent, venv / "bin"):
        folder.mkdir(parents=True)
    base = os.path.realpath(clean_env.runtime.python)
    python.symlink_to(base)
    (venv / "pyvenv.cfg").write_bytes(
        os.fsencode(f"home = {os.path.dirname(base)}\ninclude-system-site-packages = false\n")
    )
    (site / "_truewheel_runner.pth").write_text(f"import sys; sys.executable = {str(venv / 'bin/python')!a}\n")
    _write_launchers(venv / "bin", [*clean_env.runtime.runner, str(python)])
    return python


def _write_launchers(folder: Path, command: Sequence[str]) -> None:
    for name in ("python", "python3"):
        (folder / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
        (folder / name).chmod(0o755)


def install(
    clean_env: CleanEnv, interpreter: Interpreter, requirements: Sequence[str], target: Path | None = None
) -> ProcessResult:
    """Install `requirements` and their dependencies into the virtual environment, or into the folder `target`."""
    machine, uv = interpreter.machine, _uv(clean_env, interpreter)
    if not clean_env.runtime.runner:
        command = venvs.install_command(machine.python_in(clean_env.venv), uv)
        return _run(clean_env, interpreter, [*command, *(["--target", str(target)] if target else [])], requirements)
    # An emulated installer would be slow, so this machine's own installs for the other one.
    version = ["--python-version", dotted(interpreter.version)]
    # uv takes the kind of Python from the one that it is given, and only the version from the option.
    is_same_kind = interpreter.implementation == sys.implementation.name
    is_same_kind &= interpreter.abi.endswith("t") == bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    if uv and is_same_kind and (platform := machine.uv_platform()):
        command = [uv, "pip", "install", "--python", sys.executable, "--python-platform", platform, *version]
        command += clean_env.runtime.installer.options
        # Probes may be running while a `target` is filled, so the environment is then left alone.
        with nullcontext(target) if target else _site_in_prefix(clean_env, interpreter) as folder:
            command += ["--target" if target else "--prefix", str(folder)]
            process = _run(clean_env, interpreter, [*command, "--only-binary", ":all:"], requirements)
            if process.status != 0:  # Some pure Python projects publish only an sdist.
                retried = _run(clean_env, interpreter, command, requirements)
                process = retried if retried.status == 0 else process
    else:
        if not importlib.util.find_spec("pip"):
            cause = "is started by a runner, so installing for it takes pip or uv in truewheel's own environment"
            raise problem("interpreter", clean_env.runtime.python, cause, "Install pip or uv there.")
        command = [sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary", ":all:", *version]
        command += [f"--abi={interpreter.abi}", *(f"--platform={tag}" for tag in machine.pip_platforms())]
        command += ["--target", str(target or machine.site_in(clean_env.venv))]
        process = _run(clean_env, interpreter, command, requirements)
    _move_into_venv(clean_env, interpreter)
    return process


def install_failure(what: str, process: ProcessResult) -> Finding:
    """Return the finding for an install that failed."""
    hint = "Check the requirements, and that this machine reaches an index that has them."
    return new_finding("install", what, f"could not be installed:\n{process.tail(_LOG_LINES)}", hint)


def move_data_into_place(clean_env: CleanEnv, interpreter: Interpreter, wheel: Wheel) -> None:
    """Move the wheel's data files out of site-packages, where `pip install --target` puts them."""
    site = interpreter.machine.site_in(clean_env.venv)
    for place in map(wheel.place_of, wheel.archive.members):
        path = place.removeprefix(f"{places.ROOT}/")
        if not places.in_site(place) and (site / path).is_file() and not (clean_env.venv / path).exists():
            (clean_env.venv / path).parent.mkdir(parents=True, exist_ok=True)
            (site / path).rename(clean_env.venv / path)


def _run(
    clean_env: CleanEnv, interpreter: Interpreter, command: Sequence[str], requirements: Sequence[str]
) -> ProcessResult:
    variables = {
        **clean_env.variables,
        **clean_env.runtime.installer.variables,
        **(interpreter.machine.uv_variables() if clean_env.runtime.runner else {}),
        "UV_LINK_MODE": "hardlink",  # A symlink into uv's cache would lead out of the seal.
    }
    return processes.run([*command, "--", *requirements], env=variables, cwd=clean_env.folder, scope=clean_env.scope)


@contextmanager
def _site_in_prefix(clean_env: CleanEnv, interpreter: Interpreter) -> Iterator[Path]:
    """Yield a prefix laid out for truewheel's own Python, into which the environment's site-packages has moved.

    A symlink would not do: uv writes scripts by a path from there that starts with `..`.
    """
    prefix, site = clean_env.folder / "prefix", interpreter.machine.site_in(clean_env.venv)
    moved = prefix / "lib" / Path(sysconfig.get_path("stdlib")).name / "site-packages"
    if not prefix.exists():
        moved.parent.mkdir(parents=True)
        (prefix / "lib64").symlink_to("lib")
    site.rename(moved)
    try:
        yield prefix
    finally:
        moved.rename(site)


def _move_into_venv(clean_env: CleanEnv, interpreter: Interpreter) -> None:
    """Put the scripts and data of an emulated install where the environment's own installer would have."""
    prefix, machine = clean_env.folder / "prefix", interpreter.machine
    scripts = machine.python_in(clean_env.venv).parent
    for script in [*prefix.glob("bin/*"), *machine.site_in(clean_env.venv).glob("bin/*")]:
        if script.is_file():
            _redirect(script, scripts / "python")
        if not (scripts / script.name).exists():
            script.rename(scripts / script.name)
    for folder, _, names in os.walk(prefix):
        for name in names:
            destination = clean_env.venv / os.path.relpath(folder, prefix)
            destination.mkdir(parents=True, exist_ok=True)
            shutil.move(os.path.join(folder, name), destination / name)


def _redirect(script: Path, python: Path) -> None:
    """Make a script that was installed for truewheel's own Python start `python`."""
    with script.open("rb") as file:
        start = file.read(_SHEBANG_BYTES)
    if (header := _SCRIPT_HEADER.match(start)) and os.fsencode(sys.executable) in header[0]:
        # A `#!` line can hold no space, and on some systems cannot name another script. Python takes this for a string.
        through_shell = f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n' '''\n"
        content = os.fsencode(through_shell) + script.read_bytes()[header.end() :]
        script.unlink()  # It may be a hard link into the installer's cache.
        script.write_bytes(content)
        script.chmod(0o755)


def _uv(clean_env: CleanEnv, interpreter: Interpreter) -> str | None:
    """Return the path of uv, if there is one that can install for this interpreter."""
    if clean_env.runtime.installer.uv:
        return clean_env.runtime.installer.uv
    return venvs.find_uv() if interpreter.version >= _OLDEST_FOR_UV else None
