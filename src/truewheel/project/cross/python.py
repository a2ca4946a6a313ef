"""Lets a backend that runs on this machine build extensions for the target's Python.

The backend runs in a fetched Python of the same version, at native speed, and hook.py answers for the target's.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel import fetch
from truewheel.platforms.building import BuildTarget
from truewheel.project.cross import hook
from truewheel.project.cross.scripts import cmake_text
from truewheel.project.cross.toolchain import CrossToolchain
from truewheel.project.frontend import Backend, ConfigSettings, inner_backend
from truewheel.project.recipes.build_systems import meson_machine_options

_HOOK_MODULE = "_truewheel_target"
# Those of python.org's builds, without `-g`. conda's own name its prefix, and a CPU of its choice.
_OPTIMISATION = "-DNDEBUG -fwrapv -O3 -Wall"
_FIRST_WITH_MUSL_SUFFIX = (3, 11)


@dataclass(frozen=True)
class TargetPython:
    """A fetched Python to build for."""

    pin: fetch.Python
    root: Path
    platform: BuildTarget

    @property
    def is_windows(self) -> bool:
        """Whether it is for Windows, and not for Linux."""
        return self.platform.system.name == "windows"

    @property
    def nodot(self) -> str:
        """Its version as file names have it, such as "314t"."""
        return self.pin.name.replace(".", "")

    @property
    def platform_name(self) -> str:
        """What its `sysconfig.get_platform` returns."""
        return f"{'win' if self.is_windows else 'linux'}-{self.platform.arch}"

    @property
    def multiarch(self) -> str:
        """The end of its extensions' suffix, on Linux."""
        is_musl = self.platform.flavour == "musl" and self.pin.version >= _FIRST_WITH_MUSL_SUFFIX
        return f"{self.platform.arch}-linux-{'musl' if is_musl else 'gnu'}"

    @property
    def soabi(self) -> str:
        """The part of an extension's name that says which Python it is for."""
        if self.is_windows:
            return f"cp{self.nodot}-win_{self.platform.arch}"
        return f"cpython-{self.nodot}{'m' if self.pin.version < (3, 8) else ''}-{self.multiarch}"

    @property
    def suffixes(self) -> list[str]:
        """Its extensions' suffixes, the most exact first."""
        if self.is_windows:
            return [f".{self.soabi}.pyd", ".pyd"]
        return [f".{self.soabi}.so", ".abi3.so", ".so"]

    def import_library(self, *, is_stable: bool) -> Path:
        """Return the import library of its own DLL for Windows, or of the stable ABI's."""
        stable = "3t" if self.pin.is_free_threaded else "3"
        return self.root / "libs" / f"python{stable if is_stable else self.nodot}.lib"


def aimed_at(backend: Backend, python: TargetPython, toolchain: CrossToolchain | None, folder: Path) -> Backend:
    """Return a backend, which has an environment of its own, so that it builds for `python`.

    Without a `toolchain`, this machine's compiler is used. The files that it takes are written into `folder`.
    """
    folder.mkdir()
    site = next(Path(backend.python).parents[1].glob("lib/python*/site-packages"))
    shutil.copyfile(hook.__file__, site / f"{_HOOK_MODULE}.py")
    # It sorts before setuptools' own, which copies what `sysconfig` says.
    (site / f"0{_HOOK_MODULE}.pth").write_text(f"import {_HOOK_MODULE}; {_HOOK_MODULE}.describe_target()\n")
    include = _headers(python, folder)
    description = {
        "platform": python.platform_name,
        "machine": python.platform.arch.upper() if python.is_windows else python.platform.arch,
        "suffixes": python.suffixes,
        "include": str(include),
        "config": _config(python, include, backend.variables),
    }
    (folder / "python.json").write_text(json.dumps(description), "utf-8")
    variables = {hook.VARIABLE: str(folder / "python.json")}
    if not toolchain:
        return replace(backend, hook_variables=variables)

    (folder / "python.cmake").write_text(_cmake_hints(python, include, toolchain), "utf-8")
    variables["TRUEWHEEL_CMAKE_PYTHON"] = str(folder / "python.cmake")
    variables["TRUEWHEEL_BUILD_FOLDERS"] = f"{site}:{include}:{python.root}:{backend.project.root}"
    config_settings = backend.config_settings
    if toolchain.is_cross:
        variables["_PYTHON_HOST_PLATFORM"] = python.platform_name
        if python.is_windows:
            variables["TRUEWHEEL_LINK_FILE"] = str(_link_file(python, folder))
        else:
            variables["PYO3_CROSS_LIB_DIR"] = str(_sysconfig_data(python, folder))
    if inner_backend(backend.project) == "mesonpy":
        for option in meson_machine_options(toolchain, backend.variables, {"python": [backend.python]}, folder):
            config_settings = _with_setting(config_settings, "setup-args", option)
    return replace(backend, hook_variables=variables, config_settings=config_settings)


def _headers(python: TargetPython, folder: Path) -> Path:
    """Return the folder of Python.h. For Windows it is a copy, which also says what Microsoft's compiler is told."""
    if not python.is_windows:
        return next(python.root.glob("include/python*/Python.h")).parent
    include = shutil.copytree(next(python.root.glob("include/**/Python.h")).parent, folder / "include")
    macros = {"MS_WIN64": "", **({"Py_GIL_DISABLED": "1"} if python.pin.is_free_threaded else {})}
    lines = "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in macros.items())
    (include / "pyconfig.h").write_bytes(lines.encode() + (include / "pyconfig.h").read_bytes())
    return include


def _config(python: TargetPython, include: Path, variables: Mapping[str, str]) -> dict[str, object]:
    """Return the values of `sysconfig.get_config_vars` that differ from those of the Python that runs the backend."""
    cc, cxx = variables.get("CC") or "cc", variables.get("CXX") or "c++"
    threads = "" if python.is_windows else "-pthread"
    link = f"{threads} -shared".strip()
    config: dict[str, object] = {
        "CC": cc,
        "CXX": cxx,
        "AR": variables.get("AR") or "ar",
        "OPT": _OPTIMISATION,
        "CFLAGS": f"{_OPTIMISATION} {threads}",
        "CCSHARED": "" if python.is_windows else "-fPIC",
        "LDSHARED": f"{cc} {link}",
        "BLDSHARED": f"{cc} {link}",
        "LDCXXSHARED": f"{cxx} {link}",
        **dict.fromkeys(("CPPFLAGS", "LDFLAGS", "LIBPC", "LIBPYTHON", "LIBDIR", "LIBPL", "INCLUDEDIR"), ""),
        "Py_ENABLE_SHARED": 0,
        "INCLUDEPY": str(include),
        "CONFINCLUDEPY": str(include),
        "EXT_SUFFIX": python.suffixes[0],
        "SOABI": python.soabi,
        "MULTIARCH": python.multiarch,
        "HOST_GNU_TYPE": python.multiarch,
    }
    if python.is_windows:
        config |= {"MULTIARCH": "", "HOST_GNU_TYPE": "", "SIZEOF_LONG": 4, "SIZEOF_WCHAR_T": 2}
        library = python.import_library(is_stable=False)
        config |= {"LIBDIR": str(library.parent), "LDLIBRARY": library.name, "LIBRARY": library.name}
    return config


def _cmake_hints(python: TargetPython, include: Path, toolchain: CrossToolchain) -> str:
    """Return the lines that tell CMake's three FindPython modules, and the old FindPythonLibs, where things are."""
    values: dict[str, object] = {"INCLUDE_DIR": include, "SOABI": python.soabi, "SOSABI": "abi3"}
    if python.is_windows:
        values["LIBRARY"] = python.import_library(is_stable=False)
        values |= {"SABI_LIBRARY": python.import_library(is_stable=True), "SOSABI": ""}
    lines = [
        f'set({module}_{name} {cmake_text(value)} CACHE STRING "" FORCE)'
        for module in ("Python", "Python3", "PYTHON")
        for name, value in values.items()
    ]
    if toolchain.is_cross:  # CMake 4.1 asks no interpreter anything without one.
        lines.append(f"set(CMAKE_CROSSCOMPILING_EMULATOR {cmake_text(toolchain.parts.launcher)})")
    return "\n".join(lines) + "\n"


def _link_file(python: TargetPython, folder: Path) -> Path:
    """Return a response file with Python's import libraries. On Linux, no backend would think of linking those.

    The stable ABI's comes first, so that an abi3 extension imports no other.
    """
    kinds = [False] if python.pin.is_free_threaded else [True, False]
    paths = (re.sub(r"[^\w/]", r"\\\g<0>", str(python.import_library(is_stable=kind))) for kind in kinds)
    (folder / "link.rsp").write_bytes(os.fsencode("\n".join(paths)))
    return folder / "link.rsp"


def _sysconfig_data(python: TargetPython, folder: Path) -> Path:
    """Return a folder with the one `_sysconfigdata` module that PyO3 and maturin are to read. conda has several."""
    (folder / "pyo3").mkdir()
    shutil.copy(min(python.root.glob("lib/python*/_sysconfigdata_*_linux_*-linux-gnu.py")), folder / "pyo3")
    return folder / "pyo3"


def _with_setting(settings: ConfigSettings, key: str, value: str) -> ConfigSettings:
    """Return `settings` with one more value for `key`, before the user's own."""
    given = settings.get(key, [])
    return {**settings, key: [value, *([given] if isinstance(given, str) else given)]}
