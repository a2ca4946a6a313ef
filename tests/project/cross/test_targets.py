"""`build --target`, with the real pinned compilers. Each wheel computes on its target: the project's test says so."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import truewheel
from support import compiled_project, wheels
from support.compiled_project import write
from support.credits import credited
from support.cxx20_project import make_project
from support.elf import MUSL, ElfWorkshop, dynamic
from support.rigs import run, tool
from support.workshop import cli

pytestmark = pytest.mark.usefixtures("index", "fetched_cache")
THREE = ["linux-x86_64", "linux-aarch64", "windows-amd64"]

MODULE = """#include <Python.h>
%s
static PyObject *value(PyObject *self, PyObject *unused) { return PyLong_FromLong(%s); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", 0, -1, methods};
PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }
"""


def built_wheels(project, **options):
    result = truewheel.build(project, "dist", **options)
    assert result.ok, [finding for built in result.built for finding in built.findings]
    return [built for built in result.built if built.target]


def test_cxx20_over_a_cmake_dependency_computes_on_three_targets(fetched_cache):
    tool("wine")
    project = make_project(settings=f'targets = {THREE}\npythons = ["3.14", "3.11"]', is_abi3=True)
    x86_64, aarch64, windows = built = built_wheels(project)
    tags = ["manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"]
    assert [one.name for one in built] == [f"area-1.0-cp311-abi3-{tag}.whl" for tag in tags]
    assert all((one.status, one.tested, one.pythons) == ("verified", True, ("3.11", "3.14")) for one in built)
    for one in (x86_64, aarch64):
        assert ["glibc 2.28" in run.description for run in one.runs] == [True, True]
        assert "libstdc++.so.6" in wheels.manifest(one.path)["bundled"].values()
    assert re.search(
        r'tag: "manylinux_2_(17|2[4-8])_x86_64', " ".join(run("auditwheel", "show", x86_64.path).stdout.split())
    )
    assert aarch64.runs[0].cpu == "armv8.0"
    assert {"gcc-14.3", "mingw-w64"} <= set(credited(windows.path))
    assert cli("check", "--strict", *(one.path for one in built)).status == 0

    again = cli("build", project, "--target", "linux-aarch64", "--python", "3.14")
    assert again.status == 0 and "Building shapes" not in again.err
    assert "\ntarget         3.14\nlinux-aarch64  tested\n" in again.out


@pytest.mark.parametrize("backend", ["scikit-build-core", "meson-python"])
def test_other_backends(backend):
    tool("wine")
    aarch64, windows = built_wheels(make_project(backend), target=THREE[1:], python=["3.14t"])
    assert aarch64.name.endswith("cp314-cp314t-manylinux_2_28_aarch64.whl") and aarch64.tested
    assert windows.name.endswith("cp314-cp314t-win_amd64.whl") and windows.tested


def test_maturin():
    (built,) = built_wheels(compiled_project.make_project("maturin"), target=["linux-aarch64"], python=["3.11"])
    assert built.name == "demo-1.0-cp310-abi3-manylinux_2_28_aarch64.whl" and built.tested


def test_glibc_2_17():
    (built,) = built_wheels(make_project(), target=["linux-x86_64"], python=["3.11"], support={"glibc": "2.17"})
    assert "manylinux_2_17" in built.name and built.tested and "glibc 2.17" in built.runs[0].description


def test_musl_computes_under_the_real_loader(tmp_path):
    project = compiled_project.make_project()
    code = '#include <stdlib.h>\n#include <math.h>\nint tiny(void) { return strtol("42", 0, 10) * cos(rand() * 0.); }'
    write(project, {"tiny/tiny.c": f"#include <features.h>\n#ifdef __GLIBC__\n#error\n#endif\n{code}"})
    (built,) = built_wheels(project, target=["musllinux-x86_64"], python=["3.11"])
    assert (built.name, built.status) == ("demo-1.0-cp311-cp311-musllinux_1_2_x86_64.whl", "not verified")
    assert [finding.code for finding in built.findings if finding.severity != "note"] == ["cannot-run"]
    site = wheels.install(built.path, tmp_path / "env")
    assert dynamic(next(site.glob("demo.libs/libtiny*")), "NEEDED") == ["libc.musl-x86_64.so.1"]
    assert ElfWorkshop(tmp_path, MUSL).probe(site / "demo.cpython-311-x86_64-linux-musl.so") == 42


def test_a_wrapper_gets_a_wheel_for_each_target():
    tool("wine")
    project = Path("wrapper").absolute()
    compiled_project.tiny(project / "tiny")
    loads = "import ctypes, glob, os\nvalue = ctypes.CDLL(glob.glob(os.path.dirname(__file__) + '/lib/*tiny*')[0]).tiny"
    pyproject = f"""[project]\nname = "wrap"\nversion = "1.0"\n[tool.setuptools]\npackages = ["wrap"]
[tool.truewheel]\ntest = 'python -c "import wrap; assert wrap.value() == 42"'
[tool.truewheel.library.tiny]\ninto = "wrap/lib"\nrecipe = "tiny"\n{compiled_project.RECIPE}"""
    write(project, {"pyproject.toml": pyproject, "wrap/__init__.py": loads})
    built = built_wheels(project, target=THREE[1:], python=["3.11"])
    assert [one.name.rpartition("_")[2] for one in built] == ["aarch64.whl", "amd64.whl"]
    assert all(one.tested for one in built)


def test_a_target_that_fails_leaves_the_others():
    project = compiled_project.make_project()
    write(project, {"demo.c": "#include <sys/mman.h>\n" + compiled_project.EXTENSION})
    result = cli("build", project, "--target=windows-amd64", "--target=linux-x86_64", "--python=3.11", "--python=3.14")
    assert result.status == 1 and "`sysconfig.get_platform()`" in result.err and "incomplete" in result.out
    assert "windows-amd64  failed  not built\nlinux-x86_64   tested  tested\n" in result.out
    assert [path.suffix for path in (project / "dist").iterdir()] == [".whl", ".whl"]


def test_a_python_that_the_machine_lacks_is_fetched(fetched_cache):
    project = compiled_project.make_project()
    write(project, {"demo.c": MODULE % ("#include <tiny.h>", "tiny()")})
    built, _ = truewheel.build(project, python=["3.14t"]).built
    assert "cp314-cp314t" in built.name and built.tested
    assert not any(str(fetched_cache / "runtimes") in finding.message for finding in built.findings)


def test_openmp_brings_its_runtime_and_its_licences():
    tool("wine")
    project = compiled_project.make_project(recipe="")
    code = "static int sum(void) { int n = 0;\n#pragma omp parallel num_threads(2) reduction(+:n)\nn += 21; return n; }"
    setup = (project / "setup.py").read_text()
    setup = setup.replace("libraries=['tiny']", "extra_compile_args=['-fopenmp'], extra_link_args=['-fopenmp']")
    write(project, {"demo.c": MODULE % (code, "sum()"), "setup.py": setup})
    test = 'python -c "import demo; assert demo.value() == 42"'
    *_, windows = built = built_wheels(project, target=THREE, python=["3.11"], test=test)
    assert all(one.tested and "gcc-14.3" in credited(one.path) for one in built)
    assert "winpthreads" in credited(windows.path)


def test_a_killed_build_starts_again_cleanly(tmp_path):
    commands = f'["touch {tmp_path}/started; test -e {tmp_path}/go || sleep 600", "mkdir {{prefix}}/lib", '
    commands += '"$CC -shared -fPIC -DANSWER=42 tiny.c -o {prefix}/lib/libtiny.so", "install -D tiny.h {prefix}/include/tiny.h"]'
    recipe = compiled_project.RECIPE.replace("cmake = { ANSWER = 42 }", f"commands = {commands}")
    project = compiled_project.make_project(recipe=recipe)
    command = [sys.executable, "-m", "truewheel", "build", project, "--target", "linux-aarch64", "--python", "3.11"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "started").exists() and process.poll() is None:
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGKILL)
    assert not (project / "dist").exists()
    (tmp_path / "go").touch()
    assert built_wheels(project, target=["linux-aarch64"], python=["3.11"])[0].tested
