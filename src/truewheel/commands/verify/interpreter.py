"""A Python to verify with, and whether a wheel is for it."""

import re
from dataclasses import dataclass

from packaging import tags
from packaging.specifiers import SpecifierSet

from truewheel.commands.verify.reports import Report
from truewheel.platforms.host import machine_of
from truewheel.platforms.machine import Machine
from truewheel.platforms.system import PythonHost
from truewheel.util.versions import Version, dotted
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import Wheel, WheelName


@dataclass(frozen=True)
class Interpreter:
    """A Python's implementation, version and ABI tag, and the machine that it runs on."""

    implementation: str
    version: Version
    abi: str
    machine: Machine
    # These paths are as it sees them.
    prefix: str = ""
    standard_folders: tuple[str, ...] = ()  # Those of `sys.path` that hold the standard library.
    libraries: tuple[str, ...] = ()  # What it loads by itself.

    @property
    def library_name(self) -> str:
        """Return the name of the folder that holds site-packages in a POSIX environment, such as python3.14t."""
        name = "pypy" if self.implementation == "pypy" else "python"
        return f"{name}{dotted(self.version[:2])}{'t' if self.abi.endswith('t') else ''}"

    def __str__(self) -> str:
        name = "CPython" if self.implementation == "cpython" else self.implementation
        build = " free-threaded" if self.abi.endswith("t") else ""
        return f"{name} {dotted(self.version)}{build}, {self.machine}"

    def accepts(self, wheel: Wheel) -> bool:
        """Tell whether the wheel's tags and its Requires-Python admit this interpreter."""
        return self.takes_python(wheel) and any(map(self.machine.runs, wheel.name.platforms))

    def takes_python(self, wheel: Wheel) -> bool:
        """Tell whether the wheel admits this interpreter, leaving the platform aside."""
        try:
            allowed = SpecifierSet(",".join(metadata_values(wheel.metadata_text(), "Requires-Python")))
        except ValueError:
            allowed = SpecifierSet()  # The installer will say what it makes of it.
        return allowed.contains(dotted(self.version)) and self.takes_python_tags(wheel.name)

    def takes_python_tags(self, wheel: WheelName) -> bool:
        """Tell whether the wheel's Python and ABI tags admit this interpreter, leaving the platform aside."""
        return takes_tags(self.implementation, self.version, self.abi, wheel)


def takes_tags(implementation: str, version: Version, abi: str, wheel: WheelName) -> bool:
    """Tell whether a wheel's Python and ABI tags admit a Python."""
    platforms, version = wheel.platforms, version[:2]
    short_name = tags.INTERPRETER_SHORT_NAMES.get(implementation, implementation)
    python_tag = f"{short_name}{version[0]}{version[1]}"
    if implementation == "cpython":
        supported = [*tags.cpython_tags(version, [abi], platforms)]
    else:
        supported = [*tags.generic_tags(python_tag, [abi], platforms)]
    supported += tags.compatible_tags(version, python_tag, platforms)
    return bool({str(tag) for tag in supported} & set(wheel.tags))


def cpython_abi(version: Version, is_free_threaded: bool) -> str:
    """Return CPython's ABI tag, such as cp37m or cp314t."""
    if is_free_threaded:
        return f"cp{version[0]}{version[1]}t"
    return f"cp{version[0]}{version[1]}" + ("m" if version < (3, 8) else "")


def interpreter_from_report(described: Report, python: str) -> Interpreter:
    """Make an `Interpreter` from what the probe's `describe` step reported about `python`."""
    report = described.description
    version = tuple(report["version"])
    if report["implementation"] == "cpython":
        abi = cpython_abi(version, report["is_free_threaded"])
    else:
        abi = "_".join(report["abi_suffix"].lstrip(".").split("-")[:2])
    system_version = tuple(map(int, re.findall(r"\d+", report["system_version"])[:2]))
    machine = machine_of(PythonHost(report["platform"], report["machine"], report["is_64_bit"], system_version), python)
    return Interpreter(
        report["implementation"],
        version,
        abi,
        machine,
        report["prefix"],
        tuple(report["standard_folders"]),
        tuple(described.libraries),
    )
