"""A Python to verify with, and whether a wheel is for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging import tags
from packaging.specifiers import SpecifierSet

from truewheel.platforms.host import machine_of
from truewheel.platforms.machine import Machine
from truewheel.platforms.system import PythonHost
from truewheel.util.versions import Version, dotted
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import Wheel, WheelName


@dataclass(frozen=True)
class Interpreter:
    implementation: str
    version: Version
    abi: str
    machine: Machine

    def __str__(self) -> str:
        name = "CPython" if self.implementation == "cpython" else self.implementation
        return f"{name} {dotted(self.version)}, {self.machine}"

    def accepts(self, wheel: Wheel) -> bool:
        try:
            allowed = SpecifierSet(",".join(metadata_values(wheel.metadata_text(), "Requires-Python")))
        except ValueError:
            allowed = SpecifierSet()  # The installer will say what it makes of it.
        return allowed.contains(dotted(self.version)) and self._takes_tags(wheel.name)

    def _takes_tags(self, wheel: WheelName) -> bool:
        platforms = [tag for tag in wheel.platforms if self.machine.runs(tag)]
        version = self.version[:2]
        short = f"{tags.INTERPRETER_SHORT_NAMES.get(self.implementation, self.implementation)}{version[0]}{version[1]}"
        if not platforms:
            return False
        if self.implementation == "cpython":
            supported = [*tags.cpython_tags(version, [self.abi], platforms)]
        else:
            supported = [*tags.generic_tags(short, [self.abi], platforms)]
        supported += tags.compatible_tags(version, short, platforms)
        return bool({str(tag) for tag in supported} & set(wheel.tags))


def from_description(facts: Mapping[str, Any], python: str) -> Interpreter:
    """`facts` are the probe's."""
    version = tuple(facts["version"])
    if facts["implementation"] == "cpython":
        abi = f"cp{version[0]}{version[1]}" + ("t" if facts["is_free_threaded"] else "m" if version < (3, 8) else "")
    else:
        abi = "_".join(facts["abi_suffix"].lstrip(".").split("-")[:2])
    system_version = tuple(map(int, re.findall(r"\d+", facts["system_version"])[:2]))
    machine = machine_of(PythonHost(facts["platform"], facts["machine"], facts["is_64_bit"], system_version), python)
    return Interpreter(facts["implementation"], version, abi, machine)
