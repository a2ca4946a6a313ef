"""The targets that `--target` names, and what has to be fetched to build for each."""

from collections.abc import Mapping
from dataclasses import dataclass

from truewheel import fetch
from truewheel.errors import UsageError, new_finding
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.host import host_target, target_of_triple
from truewheel.util.versions import Version, dotted

DEFAULT_GLIBC = (2, 28)

_TRIPLES = {
    "linux-x86_64": "x86_64-conda-linux-gnu",
    "linux-aarch64": "aarch64-conda-linux-gnu",
    "musllinux-x86_64": "x86_64-conda-linux-musl",
    "windows-amd64": "x86_64-w64-mingw32",
}
NAMES = tuple(_TRIPLES)


@dataclass(frozen=True)
class CrossTarget:
    """A target, with the pinned compiler and C library that this machine builds for it with."""

    name: str
    triple: str
    platform: BuildTarget
    compiler: fetch.Compiler
    c_library: fetch.CLibrary | None  # None for Windows, whose compiler has its own.

    @property
    def is_windows(self) -> bool:
        """Whether it is Windows, and not Linux."""
        return self.platform.system.name == "windows"

    @property
    def is_musl(self) -> bool:
        """Whether it is Linux with musl."""
        return self.platform.flavour == "musl"

    @property
    def is_glibc(self) -> bool:
        """Whether it is Linux with glibc."""
        return not self.is_windows and not self.is_musl

    @property
    def runs_here(self) -> bool:
        """Whether this machine runs its programs without an emulator."""
        return self.platform == host_target()

    @property
    def takes_this_machines_objects(self) -> bool:
        """Whether it has this machine's system and CPU, so that this machine's objects would link."""
        return (self.platform.system, self.platform.arch) == (host_target().system, host_target().arch)

    @property
    def emulator(self) -> fetch.Program | None:
        """The QEMU to fetch for its programs, if it takes one."""
        return fetch.qemu(self.platform.arch) if self.is_glibc and not self.runs_here else None

    @property
    def bundles(self) -> list[fetch.Bundle]:
        """What its toolchain is made of."""
        return [part.bundle for part in (self.compiler, self.c_library, self.emulator) if part]

    def pythons(self) -> dict[str, fetch.Python]:
        """Return the Pythons that can be built for, by name. musl's wheels use the headers of glibc's Python."""
        of_host = host_pythons()
        found = fetch.pythons(self.platform.system.name, self.platform.arch)
        return {python.name: python for python in found if python.name in of_host}


def platform_named(name: str) -> BuildTarget:
    """Return the platform of one of `NAMES`."""
    return target_of_triple(_TRIPLES[name], name)


def cross_target(name: str, support: Mapping[str, Version]) -> CrossTarget:
    """Return one of `NAMES`, with the newest C library that its declared floor allows."""
    platform = platform_named(name)
    if not (compiler := fetch.compiler(platform.system.name, platform.arch)):
        hint = "Build on x86-64 Linux with glibc, or on such a machine without `--target`."
        raise refusal(name, f"has no compiler that runs on {host_target()}", hint)
    c_library = None
    if platform.flavour == "musl":
        c_library = fetch.c_libraries("musl", platform.arch)[-1]
    elif platform.system.name == "linux":
        floor, glibcs = support.get("glibc", DEFAULT_GLIBC), fetch.c_libraries("glibc", platform.arch)
        if not (c_library := next((glibc for glibc in reversed(glibcs) if glibc.version <= floor), None)):
            oldest = dotted(glibcs[0].version)
            raise refusal(name, f"cannot be built for glibc {dotted(floor)}", f"Declare glibc {oldest} or later.")
    return CrossTarget(name, _TRIPLES[name], platform, compiler, c_library)


def host_pythons() -> dict[str, fetch.Python]:
    """Return the Pythons that can be fetched and that run on this machine, by name."""
    host = host_target()
    if host.flavour == "musl":
        return {}
    return {python.name: python for python in fetch.pythons(host.system.name, host.arch)}


def refusal(name: str, cause: str, hint: str) -> UsageError:
    """Make the exception for a target that cannot be built here, or not for this project."""
    return UsageError(new_finding("toolchain", name, cause, hint))
