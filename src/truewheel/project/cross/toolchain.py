"""Fetches a target's compiler, and makes the environment in which builds use it and nothing of this machine's."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel import fetch
from truewheel.config import Settings
from truewheel.config.project import Project
from truewheel.project.cross import musl
from truewheel.project.cross.credits import runtime_owners
from truewheel.project.cross.scripts import Parts, installed_runner, script_texts, write_scripts
from truewheel.project.cross.targets import CrossTarget
from truewheel.project.recipes.toolchain import Toolchain, base_variables
from truewheel.results import Progress
from truewheel.util.cache import cache_folder, cached, key_of

_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_RUST_FLAG_VARIABLES = ("RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS")
# These name this machine's tools, or lead to its headers and libraries.
_MACHINE_VARIABLES = re.compile(
    r"C_?(PLUS_)?(INCLUDE_)?PATH|(LIBRARY|COMPILER|LD_RUN)_PATH|GCC_EXEC_PREFIX|PKG_CONFIG_(PATH|LIBDIR|SYSROOT_DIR)"
    r"|CMAKE_(PREFIX|INCLUDE|LIBRARY|FRAMEWORK)_PATH|LD|AS|CPP|LD(CXX)?SHARED|(build|host)_alias|ARCHFLAGS"
    r"|_PYTHON_(HOST_PLATFORM|SYSCONFIGDATA_NAME)|PYO3_(CONFIG_FILE|CROSS\w*|PYTHON)"
)
# Python counts the separator of CARGO_ENCODED_RUSTFLAGS as a space.
_FOLDER_OPTION = re.compile(
    r"""(^|\s+)(-C\s*link-args?=)?(-[ILB]|-isystem|-idirafter|-iquote|--sysroot|-Wl,-rpath(-link)?)[=,\s]*"""
    r"""(native=|all=)?(?P<folder>/\S*|'/[^']*'|"/[^"]*")"""
)
_TOOL_VARIABLES = {"CC": "gcc", "CXX": "g++", "AR": "ar", "NM": "nm", "RANLIB": "ranlib", "STRIP": "strip"}


@dataclass(frozen=True)
class CrossToolchain(Toolchain):
    """A fetched toolchain."""

    parts: Parts

    def for_repair(self, settings: Settings) -> Settings:
        """Return the settings with which a repair looks for libraries in this toolchain, and not on this machine."""
        return replace(
            settings,
            lib_path=(*settings.lib_path, self.parts.runtime),
            sysroot=settings.sysroot or self.parts.sysroot,
            licenses={**runtime_owners(self.parts), **settings.licenses},
        )


def prepare_cross_toolchain(project: Project, target: CrossTarget, progress: Progress | None) -> CrossToolchain:
    """Return the target's toolchain, fetching what the cache lacks."""
    parts = _parts(target, progress)
    variables = _variables(project, parts)
    bundles = [bundle.entry for bundle in target.bundles]
    flags = (f"{name}={variables.get(name, '')}" for name in _FLAG_VARIABLES)
    return CrossToolchain(
        target=target.platform,
        variables=variables,
        identity=(*bundles, parts.folder.name, *flags),
        linker=variables["CC"],
        is_cross=not target.runs_here,
        launcher=str(parts.launcher) if parts.runner else None,
        parts=parts,
    )


def _parts(target: CrossTarget, progress: Progress | None) -> Parts:
    roots = dict(zip(target.bundles, map(Path.resolve, fetch.fetch(target.bundles, progress)), strict=True))
    compiler = roots[target.compiler.bundle]
    runner = installed_runner(target)
    if target.emulator:
        runner = [str(roots[target.emulator.bundle] / target.emulator.executable)]

    def in_folder(folder: Path) -> Parts:
        sysroot = compiler / target.triple / "sysroot"
        if target.c_library:
            sysroot = (folder if target.is_musl else roots[target.c_library.bundle]) / "sysroot"
        return Parts(target, compiler, sysroot, folder, runner)

    def fill(folder: Path) -> None:
        write_scripts(in_folder(folder))
        if target.is_musl and target.c_library:
            musl.make_sysroot(in_folder(folder), roots[target.c_library.bundle])

    key = key_of(list(map(str, roots.values())), script_texts(in_folder(Path())), musl.REVISION)
    return in_folder(cached("toolchains", f"{target.name}-{key}", fill))


def _variables(project: Project, parts: Parts) -> dict[str, str]:
    target, ambient = parts.target, base_variables()
    variables = {name: value for name, value in ambient.items() if not _MACHINE_VARIABLES.fullmatch(name)}
    for name in variables.keys() & {*_FLAG_VARIABLES, *_RUST_FLAG_VARIABLES}:
        if flags := _without_folders(variables.pop(name), project.root):
            variables[name] = flags
    # Bare names, since build systems split these variables at spaces, which the cache's path may have.
    tools = {**_TOOL_VARIABLES, **({"RC": "windres", "WINDRES": "windres"} if target.is_windows else {})}
    variables |= {name: f"{target.triple}-{tool}" for name, tool in tools.items()}
    if not target.runs_here:
        for name, default in (("CC", "cc"), ("CXX", "c++")):
            own = ambient.get(name) or default
            # By its path, since the bare name may now stand for the target's.
            variables[f"{name}_FOR_BUILD"] = variables[f"HOST_{name}"] = shutil.which(own, path=ambient["PATH"]) or own
    return variables | {
        "PATH": os.pathsep.join([str(parts.folder / "bin"), ambient["PATH"]]),
        "CMAKE_TOOLCHAIN_FILE": str(parts.folder / "toolchain.cmake"),
        "PKG_CONFIG_LIBDIR": str(parts.sysroot / "usr/lib/pkgconfig"),
        "TRUEWHEEL_TARGET": target.name,
        "TRUEWHEEL_MACHINE_FOLDERS": os.pathsep.join(_machine_folders(ambient, project.root)),
    }


def _without_folders(flags: str, project_root: Path) -> str:
    """Return compiler flags without the options that name a folder outside the project."""

    def unless_elsewhere(option: re.Match[str]) -> str:
        return option[0] if Path(option["folder"].strip("'\"")).is_relative_to(project_root) else ""

    return _FOLDER_OPTION.sub(unless_elsewhere, flags).strip()


def _machine_folders(variables: Mapping[str, str], project_root: Path) -> list[str]:
    """Return the header and library folders of each prefix that has programs on PATH, such as conda's or Homebrew's."""
    prefixes = [Path(folder).parent for folder in variables["PATH"].split(os.pathsep) if folder.endswith("/bin")]
    folders = [prefix / name for prefix in dict.fromkeys(prefixes) for name in ("include", "lib", "lib64")]
    folders = [
        folder for folder in folders if folder.is_absolute() and folder.is_dir() and folder.parent != project_root
    ]
    ours = (project_root, cache_folder(), Path(tempfile.gettempdir()))
    return [str(folder) for folder in folders if not any(own.is_relative_to(folder) for own in ours)]
