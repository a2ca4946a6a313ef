"""Says how CMake, Meson, a configure script or a recipe's own commands build and install a source."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.config.recipes import Recipe
from truewheel.errors import problem
from truewheel.project.recipes.inputs import PROJECT_PLACEHOLDER
from truewheel.project.recipes.toolchain import Toolchain, compiler_triple, compilers, has_compiler
from truewheel.provenance.reading import read_bytes
from truewheel.util import processes

# The files by which each is known. The first that a source has is used, unless its recipe names one.
BUILD_FILES = {"cmake": ("CMakeLists.txt",), "meson": ("meson.build",), "configure": ("configure", "configure.ac")}

_MESON_DEFAULTS = {
    "buildtype": "release",
    "default_library": "shared",
    "libdir": "lib",
    "wrap_mode": "nodownload",  # The cache key does not cover what a wrap would fetch.
}
# https://mesonbuild.com/Reference-tables.html#cpu-families
_MESON_CPU_FAMILIES = {"amd64": "x86_64", "i686": "x86", "arm64": "aarch64", "armv7l": "arm", "ppc64le": "ppc64"}
_BIG_ENDIAN = ("s390x", "ppc64", "ppc")
_AUTOCONF_DEFAULTS = ("--enable-shared", "--disable-static", "--with-pic", "--disable-dependency-tracking")
_AUTOTOOLS_FILE = re.compile(r"configure|.*\.(ac|am|m4|in)")
_CHECKOUT_SECONDS = 30


@dataclass(frozen=True)
class Job:
    """One build of a recipe: its settings, and its folders in the cache."""

    recipe: Recipe
    toolchain: Toolchain
    cmake_options: Mapping[str, str]
    variables: Mapping[str, str]
    jobs: int
    source: Path  # A copy, which the build may change.
    project: Path  # A copy of what the recipe names with {project}.
    work: Path
    prefix: Path

    def expand(self, option: str) -> str:
        """Fill in {project} in an option's value."""
        return PROJECT_PLACEHOLDER.sub(lambda _: self.project.as_posix(), option)


@dataclass(frozen=True)
class Steps:
    """The commands that build and install a recipe. A string goes through the shell."""

    commands: Sequence[str | Sequence[str]]
    cwd: Path
    variables: Mapping[str, str]
    tools: Sequence[str] = ()  # Those that truewheel installs if the machine lacks them.


def build_system_of(recipe: Recipe, source: Path) -> str | None:
    """Return the build system that a recipe names or its source has, or None if the source lacks the file for it."""
    if recipe.build_system == "commands":
        return "commands" if source.is_dir() else None
    systems = [recipe.build_system] if recipe.build_system else list(BUILD_FILES)
    return next((name for name in systems if any((source / file).is_file() for file in BUILD_FILES[name])), None)


def steps_of(job: Job) -> Steps:
    """Return the steps of a job, writing any file that they need into its work folder."""
    recipe = job.recipe
    if system := build_system_of(recipe, job.source):
        return {"cmake": _cmake, "meson": _meson, "configure": _configure, "commands": _commands}[system](job)
    wanted = BUILD_FILES.get(recipe.build_system) or [files[0] for files in BUILD_FILES.values()]
    place = f" in {recipe.subdirectory}" if recipe.subdirectory else ""
    hint = "Check `subdirectory`. For another build system, give `commands`."
    raise problem("recipe", recipe.name, f"its source has no {' or '.join(wanted)}{place}", hint)


def even_out_times(top: Path) -> None:
    """Give the autotools files below `top` one time, if they were all written at about the same time.

    git and ZIP files keep no times, so make would take the order of writing for a reason to run automake again. A file
    that was edited later keeps its lead.
    """
    if not (top / "configure.ac").is_file():
        return
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    times = {path: path.stat().st_mtime for path in paths if _AUTOTOOLS_FILE.fullmatch(path.name) and path.is_file()}
    newest = max(times.values())
    if newest - min(times.values()) < _CHECKOUT_SECONDS:
        for path in times:
            os.utime(path, (newest, newest))


def _commands(job: Job) -> Steps:
    values = {"prefix": processes.quoted(job.prefix), "project": processes.quoted(job.project), "jobs": str(job.jobs)}
    placeholder = re.compile(rf"\{{prefix\}}|\{{jobs\}}|{PROJECT_PLACEHOLDER.pattern}")
    commands = [placeholder.sub(lambda match: values[match[0][1:-1]], command) for command in job.recipe.commands]
    return Steps(commands, job.source, job.variables)


def _cmake(job: Job) -> Steps:
    options = {name: job.expand(value) for name, value in job.cmake_options.items()}
    options["CMAKE_INSTALL_PREFIX"] = job.prefix.as_posix()
    generator = job.toolchain.target.cmake_generator(has_compiler(job.variables))
    commands = [
        ["cmake", "-S", str(job.source), "-B", ".", *generator, *_definitions(options)],
        ["cmake", "--build", ".", "--config", "Release", "--parallel", str(job.jobs)],
        ["cmake", "--install", ".", "--config", "Release"],
    ]
    # CMake 4 otherwise refuses a project that admits a CMake older than 3.5.
    variables = {"CMAKE_POLICY_VERSION_MINIMUM": "3.5", **job.variables}
    return Steps(commands, job.work, variables, ["cmake", "ninja"] if "Ninja" in generator else ["cmake"])


def _meson(job: Job) -> Steps:
    target = job.toolchain.target
    options = {**_MESON_DEFAULTS, **{name: job.expand(value) for name, value in job.recipe.meson.items()}}
    options["prefix"] = job.prefix.as_posix()
    setup = ["meson", "setup", "build", str(job.source), *_definitions(options)]
    if target.is_msvc:
        setup.append("--vsenv")  # It would otherwise take any MinGW that is on PATH.
    setup += meson_machine_options(job.toolchain, job.variables, {}, job.work)
    commands = [
        setup,
        ["meson", "compile", "-C", "build", "--jobs", str(job.jobs)],
        ["meson", "install", "-C", "build", "--no-rebuild"],
    ]
    return Steps(commands, job.work, _with_target_flags(job, job.variables), ["meson", "ninja"])


def meson_machine_options(
    toolchain: Toolchain, variables: Mapping[str, str], more: Mapping[str, list[str]], folder: Path
) -> list[str]:
    """Write the machine file that Meson needs, if any, into `folder`, and return the option that names it.

    `more` has further programs for a cross file. Format: https://mesonbuild.com/Machine-files.html
    """
    # Meson also asks CMake for a dependency, and does not pass this variable on.
    cmake_file = variables.get("CMAKE_TOOLCHAIN_FILE")
    properties = f"cmake_toolchain_file = {_meson_string(cmake_file)}\n" if cmake_file else ""
    if toolchain.is_cross:
        kind, text = "cross", _meson_cross_file(toolchain, variables, more)
    elif properties:
        kind, text = "native", f"[properties]\n{properties}"
    else:
        return []
    (folder / f"{kind}.ini").write_text(text, "utf-8")
    return [f"--{kind}-file={folder / f'{kind}.ini'}"]


def _meson_string(word: str) -> str:
    return "'" + word.replace("\\", "/").replace("'", "\\'") + "'"


def _meson_cross_file(toolchain: Toolchain, variables: Mapping[str, str], more: Mapping[str, list[str]]) -> str:
    def array(words: Sequence[str]) -> str:
        return f"[{', '.join(map(_meson_string, words))}]"

    target, triple = toolchain.target, compiler_triple(variables)
    programs = {"pkg-config": [variables.get("PKG_CONFIG", "pkg-config")], **more}
    for name, program in (("cpp", "g++"), ("ar", "ar"), ("strip", "strip"), ("windres", "windres")):
        if found := shutil.which(f"{triple}-{program}", path=variables["PATH"]):
            programs[name] = [found]
    programs["c"], cxx = compilers(variables)
    if variables.get("CXX"):
        programs["cpp"] = cxx
    if toolchain.launcher:
        programs["exe_wrapper"] = [toolchain.launcher]
    machine = {
        "system": target.folder_os,
        "cpu_family": _MESON_CPU_FAMILIES.get(target.arch, target.arch),
        "cpu": target.arch,
        "endian": "big" if target.arch in _BIG_ENDIAN else "little",
    }
    lines = ["[binaries]", *(f"{name} = {array(command)}" for name, command in programs.items())]
    lines += ["[host_machine]", *(f"{name} = '{value}'" for name, value in machine.items())]
    return "\n".join([*lines, "[properties]", "needs_exe_wrapper = true", ""])


def _configure(job: Job) -> Steps:
    target, script = job.toolchain.target, job.source / "configure"
    if target.is_msvc:
        cause = "has a configure script, which Microsoft's compiler cannot be used with"
        raise problem("recipe", job.recipe.name, cause, "Give it `windows.cmake` or `windows.commands`, or set `CC`.")
    commands: list[list[str]] = [] if script.is_file() else [["autoreconf", "--force", "--install"]]
    options = [f"--prefix={job.prefix.as_posix()}"]
    # A hand-written script may refuse the options that it does not know.
    if not script.is_file() or b"Generated by GNU Autoconf" in read_bytes(script):
        options += [f"--libdir={job.prefix.as_posix()}/lib", *_AUTOCONF_DEFAULTS]
        if job.toolchain.is_cross:
            options.append(f"--host={compiler_triple(job.variables)}")
    if script.is_file():
        script.chmod(0o755)  # A ZIP file or an sdist may have lost the bit.
    shell = ["sh"] if os.name == "nt" else []
    commands.append([*shell, "./configure", *options, *map(job.expand, job.recipe.configure)])
    commands += [["make", f"-j{job.jobs}"], ["make", "install"]]
    # As in CMake's Release: optimised, without the debugging information that Autoconf would add.
    variables = {"CFLAGS": "-O2", "CXXFLAGS": "-O2", **job.variables}
    for name in ("CFLAGS", "CXXFLAGS"):
        variables[name] += " -fPIC"  # A static library ends up in a shared one.
    return Steps(commands, job.source, _with_target_flags(job, variables))


def _with_target_flags(job: Job, variables: Mapping[str, str]) -> dict[str, str]:
    """Add the flags that CMake has options for: a Mac's architectures, and a run path to the recipe's own libraries."""
    target = job.toolchain.target
    architectures = shlex.split(target.deployment_variables({}).get("ARCHFLAGS", ""))
    added = dict.fromkeys(("CFLAGS", "CXXFLAGS", "OBJCFLAGS"), architectures)
    added["LDFLAGS"] = [*architectures, *target.linker_options([job.prefix / "lib"])]
    flags = {name: f"{variables.get(name, '')} {shlex.join(words)}".strip() for name, words in added.items() if words}
    return {**variables, **flags}


def _definitions(options: Mapping[str, str]) -> list[str]:
    return [f"-D{name}={value}" for name, value in options.items()]
