"""Builds against glibc 2.39, and runs programs on a machine that has nothing but one pinned glibc."""

import functools

from support.elf import ElfWorkshop, Toolchain, glibc217
from support.rigs import missing, rig, run

_STREAMS = """
#define _GLIBCXX_USE_CXX11_ABI 0
#include <locale>
#include <sstream>
extern "C" { __attribute__((visibility("hidden"))) char __libc_single_threaded; }
extern "C" int other() {
    std::ostringstream text;
    text << 7.5;
    const char *a = "a";
    std::use_facet<std::collate<char>>(text.getloc()).transform(a, a + 1);
    return text.str().size();
}
"""


@functools.cache
def pinned(name):
    """The folder of a runtime that `verify --oldest` would fetch, such as glibc-2.28-x86_64."""
    return next((path for path in rig("fetched").glob(f"runtimes/{name}-*") if path.is_dir()), None) or missing(name)


def glibc239(arch, *flags):
    root = rig("glibc239") / f"{arch}-conda-linux-gnu/sysroot"
    paths = (f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64")
    # Debian's cross compiler would search its own glibc's headers first.
    return Toolchain(arch, (f"{arch}-linux-gnu-gcc", *paths, "-isystem", root / "usr/include", *flags))


def run_on(glibc, arch, folder, *command, env=None, check=True, mounts=()):
    """Run a program of `folder` on a glibc such as "2.28", with every symbol bound at once."""
    root = pinned(f"glibc-{glibc}-{arch}")
    env = {"LD_BIND_NOW": "1", **(env or {})}
    if arch == "aarch64":
        return run("qemu-aarch64", "-L", root, *command, env=env, check=check, cwd=folder)
    system = ("--ro-bind", root / "lib64", "/lib64", "--proc", "/proc", "--dev", "/dev", *mounts)
    return run("bwrap", *system, "--bind", folder, folder, "--chdir", folder, *command, env=env, check=check)


def python_on(glibc, site, code, mounts=(), **options):
    """Run Python code in `site` with CPython 3.11, whose own libraries are left out but for that of ctypes."""
    home = pinned("cpython-3.11-linux-x86_64")
    parts = ("bin/python3.11", "lib/python3.11", "lib/libffi.so.8")
    mounts = [*mounts, *(word for part in parts for word in ("--ro-bind", home / part, f"/python/{part}"))]
    return run_on(glibc, "x86_64", site, "/python/bin/python3.11", "-BS", "-c", code, mounts=mounts, **options)


def cxx_neighbour(elf):
    """Build another package's library, whose `other()` gives 3 by using the system's C++ runtime, however old."""
    compiled = elf.compile(elf.output("other.o"), _STREAMS, "-c", "-O2", suffix=".cc")
    runtime = pinned("glibc-2.17-x86_64") / "lib64/libstdc++.so.6"
    return ElfWorkshop(elf.root, glibc217()).compile(elf.root / "other.so", "", "-shared", compiled, runtime)
