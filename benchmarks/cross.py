"""The benchmark of building for another architecture."""

import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.measure import measure, show
from support.compiled_project import write
from support.sources import extension
from truewheel import fetch

_UNITS = 6
_UNIT = """#include <algorithm>
#include <map>
#include <regex>
#include <string>
extern "C" int unit%d() {
    std::map<std::string, int> counts;
    const std::string text = "one two two";
    const std::regex word("[a-z]+");
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at) ++counts[at->str()];
    return std::max_element(counts.begin(), counts.end())->second;
}
"""
_SETUP = """from glob import glob
from setuptools import Extension, setup
setup(name="work", version="1", py_modules=[], ext_modules=[Extension("work", ["work.c", *sorted(glob("*.cpp"))])])
"""


def cross_build():
    """Build, repair, check and verify a C++ extension: for this machine, and for aarch64"""
    with tempfile.TemporaryDirectory() as folder:
        names = [f"unit{number}" for number in range(_UNITS)]
        module = extension("+".join(f"{name}()" for name in names), "".join(f"int {n}(void);" for n in names), "work")
        write(folder, {f"{name}.cpp": _UNIT % number for number, name in enumerate(names)})
        write(folder, {"work.c": module, "setup.py": _SETUP})
        built = {}
        for target in ("native", "linux-x86_64", "linux-aarch64"):
            # The median drops a first run that has to download.
            command = ("truewheel", "build", folder, "-o", "{out}", "--target", target)
            built[target] = show(f"--target {target}", measure(*command, runs=3))
        cross = built["linux-aarch64"].seconds
        for target, compiler in (("native", "this machine's compiler"), ("linux-x86_64", "the same GCC for x86-64")):
            print(f"  => {cross / built[target].seconds:.2f}x the time with {compiler}")
        _against_emulation(Path(folder, "unit0.cpp"))


def _against_emulation(source):
    """Compile one file with the cross compiler, and under QEMU with the GCC that is pinned for aarch64 hosts."""
    cross, headers, qemu = (
        fetch.compiler("linux", "aarch64"),
        fetch.c_libraries("glibc", "aarch64")[1],
        fetch.qemu("aarch64"),
    )
    with mock.patch("truewheel.fetch.pins._host", return_value=("aarch64", (2, 28))):
        foreign = fetch.compiler("linux", "aarch64")
    roots = fetch.fetch([part.bundle for part in (cross, foreign, headers, qemu)], None)
    compilers = [root / "bin" / f"{cross.triple}-g++" for root in roots[:2]]
    emulator = [str(roots[3] / qemu.executable), "-L", str(roots[2] / "sysroot")]
    options = (f"--sysroot={roots[2] / 'sysroot'}", "-O3", "-c", source, "-o", "unit.o")
    ours = show(f"one file, GCC {cross.version}", measure(compilers[0], *options, runs=3))
    command = (*emulator, compilers[1], "-wrapper", ",".join(emulator), *options)
    emulated = show(f"one file, GCC {foreign.version} under QEMU", measure(*command, runs=1))
    print(f"  => {emulated.seconds / ours.seconds:.1f}x as fast as compiling under QEMU")
