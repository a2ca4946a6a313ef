"""The Python interpreters that wheels are for, and the order in which each prefers their tags.

Compatibility tags: https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from truewheel.util.versions import Version, dotted
from truewheel.wheel.wheelfile import WheelName

_PYTHON_TAG = re.compile(r"([a-z]+)(\d)_?(\d{0,3})")
_TITLES = {"cp": "CPython", "pp": "PyPy", "graalpy": "GraalPy"}
# A tag such as `py3` or `abi3` names no end to its range, so these stand for the Pythons that people run.
_USUAL_MINORS = range(7, 16)
_FIRST_FREE_THREADED = 13
_USUAL_PYPY = ("pp", (3, 11), "pypy311_pp73")
_PORTABLE_ABIS = ("none", "abi3", "abi3t")


class Interpreter(NamedTuple):
    """One kind of Python, as far as tags tell them apart."""

    implementation: str  # As tags abbreviate it.
    version: Version
    abi: str

    @property
    def title(self) -> str:
        """Its name for people, such as "CPython 3.14t"."""
        name = f"{_TITLES.get(self.implementation, self.implementation)} {dotted(self.version)}"
        if self.implementation == "cp":
            return name + re.sub(r"^cp\d+|m$", "", self.abi)
        return name if self.abi.endswith("_pp73") else f"{name} ({self.abi})"

    @property
    def stable_abi(self) -> str | None:
        """The tag of the stable ABI that it loads, if it has one."""
        if self.implementation != "cp":
            return None
        return "abi3t" if re.match(r"cp\d+t", self.abi) else "abi3"


def interpreters_for(names: Iterable[WheelName]) -> list[Interpreter]:
    """Return the usual interpreters, and all that the wheels name."""
    found = {Interpreter(*_USUAL_PYPY), _cpython((2, 7))}
    found |= {_cpython((3, minor)) for minor in _USUAL_MINORS}
    found |= {_cpython((3, minor), "t") for minor in _USUAL_MINORS if minor >= _FIRST_FREE_THREADED}
    for name in names:
        for python, abi in product(name.pythons, name.abis):
            implementation, version = _parse(python)
            if len(version) == 2 and abi not in _PORTABLE_ABIS:
                found.add(Interpreter(implementation, version, abi))
            elif len(version) == 2 and implementation in ("cp", "py"):
                found.add(_cpython(version, "t" if abi == "abi3t" else ""))
    return sorted(found)


def preference(interpreter: Interpreter, name: WheelName) -> tuple[int, Version] | None:
    """Return how much an installer likes a wheel's Python and ABI tags, where more is better. None if it refuses."""
    ranks = []
    for python, abi in product(name.pythons, name.abis):
        implementation, version = _parse(python)
        is_own = implementation == interpreter.implementation
        is_exact = is_own and version in (interpreter.version, interpreter.version[:1])
        is_no_newer = version[:1] == interpreter.version[:1] and version <= interpreter.version
        if is_exact and abi == interpreter.abi:
            ranks.append((4, version))
        elif is_own and is_no_newer and abi == interpreter.stable_abi:
            ranks.append((3 if is_exact else 1, version))
        elif is_exact and abi == "none":
            ranks.append((2, version))
        elif implementation == "py" and is_no_newer and abi == "none":
            ranks.append((0, version))
    return max(ranks, default=None)


@lru_cache(maxsize=1024)
def first_allowed(interpreter: Interpreter, requires_python: str) -> int | None:
    """Return the micro number of the interpreter's first release that Requires-Python admits; None if it admits none.

    Installers ignore a malformed one.
    """
    try:
        allowed = SpecifierSet(requires_python)
        named = map(int, re.findall(r"\d\.\d+\.(\d{1,3})", requires_python))
        micros = sorted({0, *(micro + step for micro in named for step in (0, 1))})
        return next((micro for micro in micros if f"{dotted(interpreter.version)}.{micro}" in allowed), None)
    except (InvalidSpecifier, ValueError):
        return 0


def _cpython(version: Version, flags: str = "") -> Interpreter:
    usual_flags = "m" if version < (3, 8) else ""
    return Interpreter("cp", version, f"cp{version[0]}{version[1]}{flags or usual_flags}")


@lru_cache(maxsize=1024)
def _parse(python: str) -> tuple[str, Version]:
    match = _PYTHON_TAG.fullmatch(python)
    return (match[1], tuple(int(number) for number in match.groups()[1:] if number)) if match else (python, ())
