"""Pyodide's ABIs, and the tags that name them.

PEP 783: https://peps.python.org/pep-0783/
The ABIs: https://pyodide.org/en/stable/development/abi.html
"""

import re
from typing import NamedTuple

_TAG = re.compile(r"(?:pyemscripten|pyodide)_(\d{1,4}_\d{1,3})_wasm32|emscripten_(\d{1,3}_\d{1,3}_\d{1,3})_wasm32")


class Abi(NamedTuple):
    """What one ABI fixes."""

    python: str  # As a tag.
    emscripten: str
    has_wasm_exceptions: bool  # Otherwise C++ exceptions and `longjmp` go through JavaScript.
    follows_run_paths: bool
    # If not, a library is loaded once for each spelling of the path that leads to it.
    normalises_paths: bool = True


ABIS = {
    "2024_0": Abi("cp312", "3.1.58", has_wasm_exceptions=False, follows_run_paths=False),
    "2025_0": Abi("cp313", "4.0.9", has_wasm_exceptions=True, follows_run_paths=True, normalises_paths=False),
    "2026_0": Abi("cp314", "5.0.3", has_wasm_exceptions=True, follows_run_paths=True),
    "2026_5": Abi("cp315", "6.0.5", has_wasm_exceptions=True, follows_run_paths=True),
}


def is_pyodide_tag(tag: str) -> bool:
    """Return whether a platform tag is for Pyodide, in any spelling."""
    return bool(_TAG.fullmatch(tag))


def abi_of_tag(tag: str) -> str | None:
    """Return the name of the ABI that a tag stands for, which need not be in `ABIS`. None if it stands for none."""
    if not (match := _TAG.fullmatch(tag)):
        return None
    return match[1] or next((name for name, abi in ABIS.items() if abi.emscripten == match[2].replace("_", ".")), None)


def standard_tag(abi: str) -> str:
    """Return an ABI's tag as PyPI spells it."""
    return f"pyemscripten_{abi}_wasm32"
