"""Chooses the compiler for a build, finds what it targets, and checks that every tool is there."""

import glob
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from truewheel.config.project import Project
from truewheel.config.recipes import Recipe
from truewheel.errors import Finding, new_finding, problem, usage_error
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.host import host_target, target_of_triple
from truewheel.project.recipes.patches import patch_command
from truewheel.provenance.reading import read_text
from truewheel.util import processes
from truewheel.util.cache import cache_folder, cached
from truewheel.util.versions import Version, dotted

# GCC 8 has the newest C++ runtime that manylinux_2_28 allows. The runtime must be pinned along with it, or
# the old compiler links against a new one.
_CONDA_SYSROOTS: tuple[Version, ...] = ((2, 28), (2, 17))
_CONDA_GCC = "8.5"
_CONDA_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_FLAG_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_TOOLCHAIN_FILE", "SDKROOT")
_HEADER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "INCLUDE")
_INPUT_VARIABLES = (*_HEADER_VARIABLES, "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "LIBRARY_PATH", "LIB")
_SEARCH_VARIABLES = ("PATH", *_INPUT_VARIABLES)
_LIBCLANG_FOLDERS = (
    "/usr/lib/llvm*/lib",
    "/usr/lib*",
    "/usr/lib*/*",
    "/usr/local/lib",
    "/opt/homebrew/opt/llvm/lib",
    "/Library/Developer/CommandLineTools/usr/lib",
    "/Applications/Xcode*/Contents/Developer/Toolchains/*/usr/lib",
    "C:/Program Files/LLVM/bin",
)


@dataclass(frozen=True)
class Toolchain:
    """The compiler that a build uses, as its target and the environment that selects it."""

    target: BuildTarget
    variables: Mapping[str, str]  # The whole environment.
    identity: tuple[str, ...]  # Whatever changes the code that it makes.
    linker: str | None  # Set when Rust must link through it too.
    is_cross: bool  # Whether build systems must be told that they cannot run what it makes.
    launcher: str | None  # The command that runs such a program all the same, if there is one.


def base_variables() -> dict[str, str]:
    """Return the environment that builds start from.

    Our interpreter's folder is added to PATH, since pip may have put CMake and Ninja there.
    """
    variables = processes.child_environment()
    folders = [*variables.get("PATH", os.defpath).split(os.pathsep), os.path.dirname(sys.executable)]
    return {**variables, "PATH": os.pathsep.join(dict.fromkeys(folders))}


def compiler_target(variables: Mapping[str, str]) -> BuildTarget:
    """Return the platform that the compiler in CC builds for, or else this machine's."""
    host = host_target(variables)
    if not variables.get("CC") or not host.follows_cc:
        return host
    triple = compiler_triple(variables)
    if triple.count("-") < 2 or " " in triple:
        return host
    # musl-gcc wraps a compiler for glibc, whose triple it prints. The link that it would run gives it away.
    if "-gnu" in triple and "/ld-musl-" in _ask_compiler(variables, "-###", "-xc", os.devnull):
        triple = triple.replace("-gnu", "-musl")
    return target_of_triple(triple, variables["CC"])


def compiler_triple(variables: Mapping[str, str]) -> str:
    """Return what the C compiler says that it builds for."""
    return _ask_compiler(variables, "-dumpmachine")


def compilers(variables: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the commands of the C and the C++ compiler."""
    return _compiler(variables), _split_command(variables.get("CXX", ""), "c++")


def prepare_toolchain(project: Project, support: Mapping[str, Version], *, for_release: bool) -> Toolchain:
    """Return the toolchain for a build, installing conda's compiler first if the project asks for it."""
    variables, linker = base_variables(), None
    target = compiler_target(variables)
    variables = _without_earlier_prefixes(variables, project.recipes[target.system.name])
    if floor := _conda_floor(project, target, support, for_release=for_release):
        _require_no_chosen_compiler(project, variables)
        prefix = _conda_toolchain(target, floor) / "env" / "bin" / f"{target.arch}-conda-linux-gnu"
        linker = f"{prefix}-gcc"
        variables |= {"CC": linker, "CXX": f"{prefix}-g++"}
    variables |= target.deployment_variables(support)
    flags = (f"{name}={variables.get(name, '')}" for name in (*_FLAG_VARIABLES, *_INPUT_VARIABLES))
    toolchain_file = read_text(variables.get("CMAKE_TOOLCHAIN_FILE", ""))
    identity = (_ask_compiler(variables, "--version"), *flags, toolchain_file)
    return Toolchain(target, variables, identity, linker, target.is_cross(host_target()), launcher=None)


def missing_tools(
    project: Project,
    target: BuildTarget,
    support: Mapping[str, Version],
    cargo_manifest: Path | None,
    *,
    for_release: bool,
    is_fetched: bool,
) -> Iterator[Finding]:
    """Report each program or library that the build needs, this machine lacks, and truewheel does not install.

    `is_fetched` says that the compilers are, Rust's too.
    """
    variables = base_variables()
    recipes = [recipe for recipe in project.recipes[target.system.name].values() if recipe.source_kind != "prefix"]
    wanted = {}
    has_own_compiler = is_fetched or bool(_conda_floor(project, target, support, for_release=for_release))
    # Cargo's build scripts run on this machine, so they are linked by its compiler in any case.
    if (cargo_manifest or (recipes and not has_own_compiler)) and not target.is_msvc:
        wanted[_compiler(variables)[0]] = "Install a C compiler, or name one in `CC`."
    if not has_own_compiler and not target.is_msvc and any(map(_may_need_cxx, recipes)):
        wanted[compilers(variables)[1][0]] = "Install a C++ compiler, or name one in `CXX`."
    if any(recipe.build_system == "configure" for recipe in recipes):
        wanted["make"] = "Install it."
    if any(recipe.source_kind == "git" or (recipe.patches and not patch_command(variables)) for recipe in recipes):
        wanted["git"] = "Install it."
    if cargo_manifest and not is_fetched:
        wanted["cargo"] = "Install Rust, with rustup."
    for tool, hint in wanted.items():
        if not shutil.which(tool, path=variables["PATH"]):
            yield new_finding("missing-tool", tool, "is needed for this build, and is not on PATH", hint)
    if cargo_manifest and _uses_libclang(cargo_manifest) and not _has_libclang(variables):
        hint = "Install it (`libclang-dev` on Debian), or name its folder in `LIBCLANG_PATH`."
        yield new_finding("missing-tool", "libclang", "is needed to generate Rust bindings, and was not found", hint)


def has_compiler(variables: Mapping[str, str]) -> bool:
    """Return whether the C compiler is on PATH."""
    return bool(shutil.which(_compiler(variables)[0], path=variables["PATH"]))


def _compiler(variables: Mapping[str, str]) -> list[str]:
    return _split_command(variables.get("CC", ""), "cl" if host_target().is_msvc else "cc")


def _split_command(command: str, default: str) -> list[str]:
    if os.path.isfile(command.strip()):  # A path may have spaces in it.
        return [command.strip()]
    return shlex.split(command) or [default]


def _may_need_cxx(recipe: Recipe) -> bool:
    """Return whether a recipe may need a C++ compiler.

    CMake wants one unless a project names its languages, which is known beforehand only for a local source.
    """
    if recipe.build_system not in ("", "cmake"):
        return False
    lists = Path(recipe.source, recipe.subdirectory, "CMakeLists.txt")
    if recipe.source_kind != "path" or not os.path.isdir(recipe.source):
        return True
    if not lists.is_file():
        return False
    declared = re.search(rb"^\s*project\s*\(([^)]*)", lists.read_bytes(), re.I | re.M)
    arguments = set(declared[1].split()) if declared else set()
    return b"CXX" in arguments or not arguments & {b"C", b"NONE"}


def _without_earlier_prefixes(variables: Mapping[str, str], recipes: Iterable[str]) -> dict[str, str]:
    """Remove what `truewheel env` put into the shell: it would change the cache key, and may be out of date."""
    ours = [str(cache_folder() / "recipes" / f"{name}-") for name in recipes]
    cleaned = dict(variables)
    for name in variables.keys() & {*_SEARCH_VARIABLES, *_FLAG_VARIABLES}:
        if any(start in variables[name] for start in ours):
            is_list = name in _SEARCH_VARIABLES
            items = variables[name].split(os.pathsep) if is_list else shlex.split(variables[name])
            kept = [item for item in items if not any(start in item for start in ours)]
            cleaned[name] = os.pathsep.join(kept) if is_list else shlex.join(kept)
            if not kept:
                del cleaned[name]
    return cleaned


def _conda_floor(
    project: Project, target: BuildTarget, support: Mapping[str, Version], *, for_release: bool
) -> Version | None:
    """Return the glibc version that conda's compiler must build for.

    It is None where the machine's own compiler serves, as it does inside a manylinux image.
    """
    if for_release and project.toolchain and target == host_target():
        return target.sysroot_floor(support)
    return None


def _require_no_chosen_compiler(project: Project, variables: Mapping[str, str]) -> None:
    """Refuse a CC or CXX that conda's compiler would silently replace.

    One that only names the machine's default compiler is no choice, and nor is one that `truewheel env` set.
    """
    for name, default in (("CC", "cc"), ("CXX", "c++")):
        compiler = _split_command(variables.get(name, ""), default)[-1]  # After a launcher, such as ccache.
        chosen, usual = (Path(shutil.which(word, path=variables["PATH"]) or word) for word in (compiler, default))
        if chosen.resolve() != usual.resolve() and not chosen.is_relative_to(cache_folder() / "toolchains"):
            cause = f'`toolchain = "conda"` brings its own compiler, but `{name}` asks for `{variables[name]}`'
            raise usage_error(project.file, cause, f"Unset `{name}`, or remove `toolchain`.")


def _ask_compiler(variables: Mapping[str, str], *options: str) -> str:
    if not has_compiler(variables):
        return ""
    return processes.run([*_compiler(variables), *options], env=variables, cwd=Path.cwd()).output.strip()


def _uses_libclang(manifest: Path) -> bool:
    locks = (folder / "Cargo.lock" for folder in manifest.parents)
    # Before there is a lock file, only the best-known users can be told from the manifest.
    file = next((lock for lock in locks if lock.is_file()), manifest)
    return bool(re.search(rb'name = "clang-sys"|^(bindgen|opencv)\b', file.read_bytes(), re.MULTILINE))


def _has_libclang(variables: Mapping[str, str]) -> bool:
    named = variables.get("LIBCLANG_PATH")
    if named:
        patterns = [glob.escape(named)]
    else:
        patterns = [*_LIBCLANG_FOLDERS, *map(glob.escape, variables["PATH"].split(os.pathsep))]
    return os.path.isfile(named or "") or any(glob.glob(f"{pattern}/libclang[.-]*") for pattern in patterns)


def _conda_toolchain(target: BuildTarget, floor: Version) -> Path:
    sysroot = next((version for version in _CONDA_SYSROOTS if version <= floor), None)
    if not sysroot or target.arch not in _CONDA_SUBDIRS:
        cause = f"has no toolchain for glibc {dotted(floor)} on {target.arch}"
        raise problem("toolchain", "conda", cause, "Build in a manylinux image instead.")
    subdir = _CONDA_SUBDIRS[target.arch]
    packages = [f"{name}={_CONDA_GCC}" for name in (f"gxx_{subdir}", "libstdcxx-ng", "libgcc-ng")]
    fill = partial(_conda_create, [*packages, f"sysroot_{subdir}={dotted(sysroot)}"])
    return cached("toolchains", f"gcc-{_CONDA_GCC}-glibc-{dotted(sysroot)}-{target.arch}", fill)


def _conda_create(packages: list[str], folder: Path) -> None:
    if not (conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)):
        cause = 'is needed for `toolchain = "conda"`'
        raise problem("missing-tool", "micromamba", cause, "Install it, or mamba or conda.")
    command = [conda, "create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]
    command += ["-p", str(folder / "env"), *packages]
    finished = processes.run(command, env=processes.child_environment(), cwd=folder)
    if finished.status != 0:
        cause = f"the toolchain could not be installed:\n{finished.tail(15)}"
        raise problem("toolchain", "conda", cause, "Check that conda-forge can be reached.")
