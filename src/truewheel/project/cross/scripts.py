"""Writes the files through which build systems use a fetched compiler: its commands, and CMake's toolchain file."""

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.fetch.pins import RUNTIME_FOLDER
from truewheel.project.cross.targets import CrossTarget

_BINUTILS = "ar as cpp dlltool gcc-ar gcc-nm gcc-ranlib ld nm objcopy objdump ranlib readelf strip windmc windres"
_BARE_NAMES = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}
_MUSL_LOADER = "/lib/ld-musl-{}.so.1"

# https://cmake.org/cmake/help/latest/manual/cmake-toolchains.7.html
_CMAKE_SEARCH = """\
# Headers, libraries and packages are found only below these folders. Programs are this machine's.
string(REPLACE ":" ";" CMAKE_FIND_ROOT_PATH "$ENV{CMAKE_PREFIX_PATH}:$ENV{TRUEWHEEL_BUILD_FOLDERS}")
list(APPEND CMAKE_FIND_ROOT_PATH "${CMAKE_BINARY_DIR}" "${CMAKE_SOURCE_DIR}" ${truewheel_roots})
list(REMOVE_ITEM CMAKE_FIND_ROOT_PATH "")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
if(DEFINED ENV{TRUEWHEEL_CMAKE_PYTHON})
  include("$ENV{TRUEWHEEL_CMAKE_PYTHON}")
endif()
"""


@dataclass(frozen=True)
class Parts:
    """Where the pieces of a target's toolchain are."""

    target: CrossTarget
    compiler: Path
    sysroot: Path
    folder: Path  # For the files that this module writes.
    runner: Sequence[str]  # The command that runs one of the target's programs, if there is one.

    @property
    def runtime(self) -> Path:
        """The folder of the compiler's shared libraries."""
        return self.compiler / RUNTIME_FOLDER

    @property
    def launcher(self) -> Path:
        """The script that runs a program, whether it is the target's or this machine's."""
        return self.folder / "run"

    def real(self, tool: str) -> Path:
        """Return one of the compiler's own programs."""
        return self.compiler / "bin" / f"{self.target.compiler.triple}-{tool}"


def installed_runner(target: CrossTarget) -> list[str]:
    """Return what this machine has for running a target's programs, where it cannot be fetched."""
    if target.is_windows:
        found = shutil.which("wine") or shutil.which("wine64")
    else:
        found = shutil.which(_MUSL_LOADER.format(target.platform.arch)) if target.is_musl else None
    return [found] if found else []


def write_scripts(parts: Parts) -> None:
    """Write TRIPLE-gcc and its like into `bin`, and beside it `run` and `toolchain.cmake`."""
    (parts.folder / "bin").mkdir()
    for tool in _BINUTILS.split():
        if parts.real(tool).exists():
            (parts.folder / "bin" / f"{parts.target.triple}-{tool}").symlink_to(parts.real(tool))
    for name, text in script_texts(parts).items():
        (parts.folder / name).write_bytes(os.fsencode(text))
        (parts.folder / name).chmod(0o755)


def script_texts(parts: Parts) -> dict[str, str]:
    """Return each script's text, by its path in `parts.folder`."""
    compilers = {f"bin/{parts.target.triple}-{tool}": _compiler_script(parts, tool) for tool in ("gcc", "g++")}
    if parts.target.takes_this_machines_objects:
        # A Makefile that says `CC = gcc` would otherwise compile with this machine's headers, and that would link.
        compilers |= {f"bin/{name}": _compiler_script(parts, tool) for name, tool in _BARE_NAMES.items()}
    return {**compilers, parts.launcher.name: _launcher_script(parts), "toolchain.cmake": _cmake_toolchain(parts)}


def cmake_text(value: object) -> str:
    """Quote a value for CMake, which expands nothing in a bracket argument."""
    return f"[==[{value}]==]"


def _compiler_script(parts: Parts, tool: str) -> str:
    target, sysroot = parts.target, parts.sysroot
    always, linking, for_programs = [f"--sysroot={sysroot}"], [], []
    if target.is_musl:
        # This GCC is configured for glibc, so its corrected headers and its shared runtimes must stay out.
        own_headers = next(parts.compiler.glob("lib/gcc/*/*/include"))
        always += ["-nostdinc", "-idirafter", f"{sysroot}/usr/include", "-idirafter", str(own_headers)]
        linking = ["-static-libgcc", *(["-nostdlib++"] if tool == "g++" else [])]
        for_programs = [f"-Wl,--dynamic-linker={_MUSL_LOADER.format(target.platform.arch)}"]
    elif target.runs_here:  # A program that the build runs may need a newer C++ runtime than this machine's.
        for_programs = ["-Xlinker", "-rpath", "-Xlinker", str(parts.runtime)]
    if target.is_windows:
        needs = '${TRUEWHEEL_LINK_FILE:+"@$TRUEWHEEL_LINK_FILE"}'
    else:  # A cross linker looks for a library's own needs only where `-rpath-link` says.
        needs = f'-Xlinker -rpath-link -Xlinker {_quoted(parts.runtime)}":${{LIBRARY_PATH-}}"'
    command = shlex.join([str(parts.real(tool)), *always])
    return f"""\
#!/bin/sh
triple={target.triple}
sysroot={_quoted(sysroot)}
run() {{
    case $makes in
    object) exec {command} "$@" ;;
    library) exec {command} "$@" {needs} {shlex.join(linking)} ;;
    program) exec {command} "$@" {needs} {shlex.join([*linking, *for_programs])} ;;
    esac
}}
{Path(__file__).with_name("compiler.sh").read_text("utf-8")}"""


def _launcher_script(parts: Parts) -> str:
    libraries = f'{_quoted(parts.runtime)}":${{LIBRARY_PATH-}}"'
    if not parts.runner:
        start = f'echo "truewheel: error: $1 is for {parts.target.name}, which this machine cannot run" >&2; exit 126'
    elif parts.target.is_windows:
        wine = f'WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" WINEPREFIX={_quoted(parts.folder / "wine")}'
        start = f'{wine} WINEPATH={_quoted(parts.runtime)} exec {shlex.join(parts.runner)} "$@"'
    elif parts.target.is_musl:
        start = f'exec {shlex.join(parts.runner)} --library-path "${{LIBRARY_PATH-}}" "$@"'
    else:
        start = f'exec {shlex.join([*parts.runner, "-L", str(parts.sysroot)])} -E LD_LIBRARY_PATH={libraries} "$@"'
    return f"""\
#!/bin/sh
# CMake also starts the build's own Python through its emulator.
case ${{1##*/}} in python | python3 | python3.*) exec "$@" ;; esac
{start}
"""


def _cmake_toolchain(parts: Parts) -> str:
    target = parts.target
    values: dict[str, object] = {}
    if not target.runs_here:
        values["CMAKE_SYSTEM_NAME"] = target.platform.cmake_system
        values["CMAKE_SYSTEM_PROCESSOR"] = "AMD64" if target.is_windows else target.platform.arch
    if parts.runner:
        values["CMAKE_CROSSCOMPILING_EMULATOR"] = parts.launcher
    tools = {"C": "gcc", "CXX": "g++", **({"RC": "windres"} if target.is_windows else {})}
    for language, tool in tools.items():
        values[f"CMAKE_{language}_COMPILER"] = parts.folder / "bin" / f"{target.triple}-{tool}"
    values["truewheel_roots"] = f"{parts.sysroot};{parts.compiler / 'lib/gcc'}"
    return "".join(f"set({name} {cmake_text(value)})\n" for name, value in values.items()) + _CMAKE_SEARCH


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
