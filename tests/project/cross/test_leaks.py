"""Nothing of the build machine's reaches a target. linux-x86_64 is the hard case, since its files would link."""

import os
import subprocess
from pathlib import Path

import pytest

import truewheel
from support import sources, wheels
from support.compiled_project import BACKENDS, EXTENSION, make_project, write
from support.rigs import missing, run
from support.workshop import cli
from truewheel.config.project import load_project
from truewheel.project.cross.targets import NAMES, cross_target
from truewheel.project.cross.toolchain import prepare_cross_toolchain

pytestmark = pytest.mark.usefixtures("index", "fetched_cache")
HOST_HEADERS = Path("/usr/include/opencv4")


def build(project, target="linux-x86_64"):
    return cli("build", project, "--target", target, "--python", "3.11")


def compile_for(target, code, *flags):
    variables = prepare_cross_toolchain(load_project("."), cross_target(target, {}), None).variables
    command = [variables["CC"], "-xc", "-", "-xnone", "-shared", "-fPIC", "-o", "out", *map(str, flags)]
    return subprocess.run(command, input=code, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dependency_that_only_this_machine_has_is_not_found(backend, decoy):
    project = make_project(backend, recipe="")
    assert truewheel.build(project, local=True).ok  # The decoy does serve this machine's own compiler.
    result = build(project)
    assert result.status == 1 and "sees none of this machine's headers and libraries" in result.err


def test_the_recipe_wins_over_a_decoy(decoy):
    result = build(make_project("scikit-build-core"), "linux-aarch64")
    assert result.status == 0 and "tested" in result.out


def test_a_config_script_on_path_leads_nowhere(decoy, monkeypatch):
    (decoy / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{decoy / 'bin'}{os.pathsep}{os.environ['PATH']}")
    flags = (f"-I{decoy}/include/tiny4", f"-L{decoy}/lib64", "-ltiny")
    assert "tiny.h: No such file" in compile_for("linux-x86_64", EXTENSION, *flags).stderr
    assert "cannot find -ltiny" in compile_for("linux-x86_64", "", *flags).stderr


@pytest.mark.parametrize("target", NAMES)
def test_the_systems_folders_are_dropped_however_they_are_named(target):
    if not HOST_HEADERS.is_dir():
        missing("OpenCV's headers")
    code = "#include <opencv2/core/version.hpp>"
    for flags in (
        [f"-I{HOST_HEADERS}"],
        ["-I", HOST_HEADERS],
        ["-isystem", HOST_HEADERS],
        [f"-idirafter{HOST_HEADERS}"],
        [f"-I/usr/bin/../include/{HOST_HEADERS.name}"],
    ):
        run("gcc", "-xc", "-", "-fsyntax-only", *flags, input=code)
        assert "version.hpp: No such file" in compile_for(target, code, *flags).stderr
    library = next(Path("/usr/lib").glob("*/libopencv_core.so"))
    for flags in (
        [f"-L{library.parent}"],
        [f"-Wl,-O1,-L{library.parent}"],
        [f"-Wl,-L,{library.parent}"],
        ["-Xlinker", "-L", "-Xlinker", library.parent],
    ):
        assert "cannot find -lopencv_core" in compile_for(target, "", *flags, "-lopencv_core").stderr
    for flag in (library, f"-Wl,--whole-archive,{library}", "-march=native"):
        assert "is this machine's" in compile_for(target, "", flag).stderr
    assert compile_for(target, "#include <stdio.h>\nint f(void) { return puts(0); }", "-I/usr/include").returncode == 0


def test_flags_are_kept_without_their_folders(decoy, monkeypatch):
    Path("own").mkdir()
    monkeypatch.setenv(
        "CFLAGS", f"-DNAME='a b' -isystem {decoy.parent.parent}/x -I{Path('own').absolute()} -O1 -I'/a b'"
    )
    variables = prepare_cross_toolchain(load_project("."), cross_target("linux-aarch64", {}), None).variables
    assert variables["CFLAGS"].split() == ["-DNAME='a", "b'", f"-I{Path('own').absolute()}", "-O1"]


def test_cmake_finds_no_package_of_the_system():
    project = make_project("scikit-build-core")
    lists = (project / "tiny/CMakeLists.txt").read_text()
    probe = 'find_package(ZLIB)\nfind_package(OpenCV QUIET)\nif(ZLIB_FOUND OR OpenCV_FOUND)\nmessage(FATAL_ERROR "leak")\nendif()\n'
    write(project, {"tiny/CMakeLists.txt": lists + probe})
    assert "leak" in cli("build", project, "--local").err
    assert build(project).status == 0


def test_the_build_sees_the_targets_cpu_and_can_run_its_programs():
    project = make_project()
    asks = "import platform, sysconfig\nassert platform.machine() == 'aarch64' and sysconfig.get_platform() == 'linux-aarch64'\n"
    probe = """include(CheckCSourceRuns)
        check_c_source_runs("int main(void) { return (char)-1 < 0; }" UNSIGNED_CHAR)
        if(NOT UNSIGNED_CHAR)\nmessage(FATAL_ERROR "not run as aarch64")\nendif()\n"""
    write(project, {"setup.py": asks + (project / "setup.py").read_text()})
    write(project, {"tiny/CMakeLists.txt": (project / "tiny/CMakeLists.txt").read_text() + probe})
    assert build(project, "linux-aarch64").status == 0


def test_a_build_requirements_headers_are_the_targets(index):
    for platform, answer in (("manylinux_2_17_x86_64", 1), ("manylinux_2_17_aarch64", 0)):
        files = {"sizes/__init__.py": "", "sizes/include/sizes.h": f"#define WRONG {answer}\n"}
        wheels.pack(index, files, f"py3-none-{platform}", name="sizes")
    project = make_project()
    pyproject = (project / "pyproject.toml").read_text().replace('"truewheel", ', '"sizes", ')
    setup = (
        (project / "setup.py")
        .read_text()
        .replace("libraries=", "include_dirs=[sizes.__path__[0] + '/include'], libraries=")
    )
    code = f"#include <sizes.h>\n#if WRONG\n#error the wrong sizes\n#endif\n{EXTENSION}"
    write(project, {"pyproject.toml": pyproject, "setup.py": f"import sizes\n{setup}", "demo.c": code})
    assert build(project, "linux-aarch64").status == 0
    assert "the wrong sizes" in build(project, "linux-x86_64").err  # The installer's cache was not changed.
    assert "sizes==1.0: has headers, and its wheel for Windows" in build(project, "windows-amd64").err


@pytest.mark.parametrize("target", ["linux-x86_64", "musllinux-x86_64"])
def test_a_makefile_that_names_gcc_gets_the_targets(target):
    variables = prepare_cross_toolchain(load_project("."), cross_target(target, {}), None).variables

    def finds_zlib(compiler):
        command = f"echo '#include <zlib.h>' | {compiler} -E -xc -"
        return subprocess.run(command, shell=True, env=variables, capture_output=True).returncode == 0

    assert not any(map(finds_zlib, ("gcc", "cc", "g++")))
    assert finds_zlib(variables.get("CC_FOR_BUILD", "/usr/bin/gcc"))


def test_openmp_for_musl_is_refused():
    assert "has no OpenMP" in compile_for("musllinux-x86_64", "", "-fopenmp").stderr
    assert compile_for("linux-x86_64", "", "-fopenmp").returncode == 0


def test_meson_finds_no_package_of_the_system():
    project = make_project("meson-python", recipe="")
    script = (project / "meson.build").read_text().replace("dependencies: dependency('tiny'), ", "")
    probe = "\nif dependency('ZLIB', method: 'cmake', required: false).found()\nerror('leak')\nendif\n"
    write(project, {"meson.build": script + probe, "demo.c": sources.extension("42", "", "demo")})
    assert "leak" in cli("build", project, "--local").err
    assert build(project).status == 0
