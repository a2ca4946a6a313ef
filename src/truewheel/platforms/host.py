"""Recognises the machine that an interpreter runs on, and the target that a compiler or an SDK is for."""

import platform
import sys
import sysconfig
from collections.abc import Mapping

from truewheel.binary.image import Image
from truewheel.errors import problem
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.linux.machine import host_glibc
from truewheel.platforms.machine import Machine
from truewheel.platforms.registry import SYSTEMS, system_titles
from truewheel.platforms.system import PythonHost


def machine_of(host: PythonHost, python: str) -> Machine:
    """Describe the machine that the interpreter `python` has reported."""
    for system in SYSTEMS.values():
        if machine := system.machine(host):
            return machine
    cause = f"runs on {host.platform}, a platform whose rules truewheel does not know"
    raise problem("unknown-platform", python, cause, f"truewheel builds and verifies on {system_titles()}.")


def host_target(environment: Mapping[str, str] | None = None) -> BuildTarget:
    """Return what this machine's compiler builds for. In `environment`, ARCHFLAGS may ask a Mac for more."""
    host = PythonHost(sysconfig.get_platform(), platform.machine(), sys.maxsize > 2**32, host_glibc() or ())
    return machine_of(host, sys.executable).build_target(environment or {})


def target_of_triple(triple: str, compiler: str) -> BuildTarget:
    """Return the target of a compiler, from what its `-dumpmachine` printed."""
    for system in SYSTEMS.values():
        if target := system.target_of_triple(triple):
            return target
    cause = f"compiles for {triple}, a platform whose rules truewheel does not know"
    raise problem("unknown-platform", compiler, cause, f"truewheel builds for {system_titles()}. Change or unset `CC`.")


def target_of_image(image: Image) -> BuildTarget | None:
    """Return what an SDK's library is for; None for a system that gets no wheels from an SDK."""
    system = SYSTEMS.get(image.system)
    return system.target_of_image(image) if system else None
