"""Builds with this machine's own compiler and really loads the result: on a Mac, that is Mach-O output."""

import shutil
import sys
from pathlib import Path

import truewheel
from support import sources, wheels
from support.rigs import run

CMAKE = """cmake_minimum_required(VERSION 3.18)
project(native C)
set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS ON)
add_library(dep SHARED dep.c)
add_library(core SHARED core.c)
target_link_libraries(core dep)
install(TARGETS dep core RUNTIME DESTINATION . LIBRARY DESTINATION .)
"""
WRAPPER = "import ctypes, glob\nvalue = ctypes.CDLL(*glob.glob(__path__[0] + '/*core.*')).core()\n"


def test_a_repaired_wheel_loads_here_and_the_unrepaired_one_does_not(tmp_path):
    files = {"CMakeLists.txt": CMAKE, "dep.c": sources.function("dep"), "core.c": sources.function("core", 1, ["dep"])}
    for name, text in files.items():
        Path(name).write_text(text)
    run("cmake", "-S", ".", "-B", "build")
    run("cmake", "--build", "build", "--config", "Release")
    run("cmake", "--install", "build", "--config", "Release", "--prefix", tmp_path / "lib")
    (core,) = Path("lib").glob("*core.*")
    wheel = wheels.pack("dist", {"pkg/__init__.py": WRAPPER, f"pkg/{core.name}": core}, "py3-none-any")
    repaired = truewheel.repair(wheel, lib_path=["lib"]).output
    shutil.rmtree("lib"), shutil.rmtree("build")
    assert truewheel.check(repaired).ok
    assert truewheel.verify(repaired, test='python -c "import pkg; assert pkg.value == 43"').ok
    assert not truewheel.verify(wheel).ok
    if sys.platform == "darwin":
        run("codesign", "--verify", "--strict", *wheels.install(repaired, tmp_path / "env").rglob("*.dylib"))
