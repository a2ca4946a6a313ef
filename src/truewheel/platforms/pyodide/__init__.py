"""Pyodide, which is CPython on Emscripten."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from truewheel.platforms.pyodide.abis import abi_of_tag, is_pyodide_tag
from truewheel.platforms.system import SupportKey, System

if TYPE_CHECKING:
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target


class PyodideSystem(System):
    """The registry's entry for the pyemscripten tags, and their older spellings."""

    name = "pyodide"
    title = "Pyodide"
    is_case_sensitive = True
    is_built_for = False
    support_keys = MappingProxyType({"pyodide": SupportKey(r"(20\d\d)_(\d{1,3})", "2026_0")})

    def architectures_of(self, tag: str) -> tuple[str, ...]:
        return ("wasm32",) if is_pyodide_tag(tag) else ()

    def machine_name(self, tag: str, arch: str) -> str:
        return abi_of_tag(tag) or tag

    def pypi_hint(self, tag: str) -> str:
        return f"Run `truewheel repair --support pyodide={abi_of_tag(tag) or 'ABI'}` for the spelling that PyPI takes."

    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        from truewheel.platforms.pyodide.platform import Pyodide

        return Pyodide(target, nodes)
