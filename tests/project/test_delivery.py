"""What `build` delivers, what it keeps aside, and what it says on the way."""

import re
import shutil
import sys
import threading
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.compiled_project import write
from support.rigs import rig
from support.sdk_project import build, configure
from support.workshop import cli
from truewheel.platforms.host import target_of_triple
from truewheel.report import progress

pytestmark = pytest.mark.usefixtures("index")


def test_a_broken_wrapper_withholds_every_wheel_and_shows_its_traceback(project, sdks, own_cache):
    with (project / "src/facesdk/__init__.py").open("a") as file:
        file.write("print('about to fail')\nundefined_name\n")
    result = truewheel.build(project, "dist", sdk=[sdks / "cpu"], isolation=False)
    assert not result.ok and not list(Path().glob("dist/*"))
    errors = [[finding for finding in built.findings if finding.severity == "error"] for built in result.built]
    assert sorted(found[0].code for found in errors) == ["load-failure", *["withheld"] * 4]
    (message,) = [found[0].message for found in errors if found[0].code == "load-failure"]
    assert re.search(r'about to fail\n.*\n.*facesdk/__init__.py", line \d+', message) and sys.executable in message
    assert "probe.py" not in message
    assert all(built.path is None and built.kept.is_relative_to(own_cache) for built in result.built)
    assert truewheel.check([built.kept for built in result.built]).ok


def test_a_fault_of_one_platform_leaves_the_others_and_says_that_the_release_is_incomplete(project, sdks):
    outcome = cli("build", project, "--sdk", sdks / "cpu", "--no-isolation", "-o", "dist", "--support", "macos=10.9")
    assert outcome.status == 1 and outcome.out.splitlines()[-1].startswith("incomplete")
    assert "kept for debugging in" in outcome.out
    assert list(Path().glob("dist/*manylinux*")) and not list(Path().glob("dist/*macosx*x86_64*"))


def test_a_log_gets_each_step_and_verbose_gets_the_tools_output(project, linux_sdk):
    outcome = cli("build", project, "--sdk", linux_sdk, "-o", "dist")
    steps = [line.partition("] ")[2].split()[0] for line in outcome.err.splitlines()]
    assert steps == ["Installing", "Building", "Repairing", "Checking", "Verifying", "Installing", "Testing"]
    assert "tests passed" in outcome.out
    log = Path(re.search(r"log: (.*)\)", outcome.err)[1]).read_text()
    assert "setuptools" in log and "build_wheel" in log
    assert re.search(r"\| \$ .*build_wheel", cli("build", project, "--sdk", linux_sdk, "--no-isolation", "-v").err)
    assert cli("build", project, "--sdk", linux_sdk, "--no-isolation", "-q").err == ""


def test_a_long_step_repeats_itself(monkeypatch):
    lines, has_repeated = [], threading.Event()

    def record(stream, written):
        lines.append(written[0][1])
        if len(lines) > 1:
            has_repeated.set()

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.2)
    monkeypatch.setattr(progress, "write", record)
    with progress.build_progress(0) as report:
        report("Building opencv", 0, 1)
        report("Building opencv", 30, 120)
        assert has_repeated.wait(60)
    assert lines[:2] == ["Building opencv", "Still running: Building opencv, 25% done"]


def test_the_flags_that_hints_recommend_work_under_build(project, sdks, tmp_path):
    npu = ["--sdk", sdks / "npu", "--variant", "npu", "--no-isolation"]
    assert "`-L DIR`" in cli("build", project, *npu).err
    assert cli("build", project, *npu, "-L", sdks / "vendor").out.startswith("verified")
    write(project, {"src/facesdk_gui/__init__.py": "import a_toolkit_that_is_absent"})
    configure(
        project,
        "[tool.truewheel]",
        '[tool.hatch.build.targets.wheel]\npackages = ["src/facesdk", "src/facesdk_gui"]\n[tool.truewheel]',
    )
    linux = ["--sdk", sdks / "cpu/linux-x86_64"]
    assert "`--skip facesdk_gui`" in cli("build", project, *linux, "--no-isolation").err
    assert build(project, *linux, "--skip", "facesdk_gui")


def test_a_package_that_the_standard_library_shadows_is_named_as_such(elf):
    wheel = elf.pack({"colorsys/__init__.py": ""}, "py3-none-any")
    assert "the standard library's module of that name" in cli("verify", wheel).err


ABI3_SETUP = """
import sysconfig
from setuptools import Extension, setup
limited = %s
options = {"bdist_wheel": {"py_limited_api": "cp310"}} if limited else {}
setup(name="demo", version="1", ext_modules=[Extension("demo", ["demo.c"], py_limited_api=limited)], options=options)
"""
DEMO = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo"};
PyMODINIT_FUNC PyInit_demo(void) { return PyModuleDef_Init(&definition); }
"""


def test_a_free_threaded_python_gets_a_wheel_of_its_own_beside_the_abi3_one():
    write(
        "p",
        {"setup.py": ABI3_SETUP % 'not sysconfig.get_config_var("Py_GIL_DISABLED")', "demo.c": DEMO, "PKG-INFO": ""},
    )
    pythons = [sys.executable, rig("python-3.14t") / "bin/python", rig("python-3.14") / "bin/python"]
    result = truewheel.build("p", "dist", python=pythons)
    assert [(built.name.split("-")[3], built.status) for built in result.built] == [
        ("abi3", "verified"),
        ("cp314t", "verified"),
    ]


def test_a_macs_extension_is_built_for_the_recipes_architecture_alone():
    variables = target_of_triple("arm64-apple-darwin24", "cc").deployment_variables({"macos": (10, 13)})
    assert (variables["ARCHFLAGS"], variables["_PYTHON_HOST_PLATFORM"]) == ("-arch arm64", "macosx-11.0-arm64")


def test_a_version_that_was_not_found_fails_a_strict_check():
    for version, codes in (
        ("0.0.0", ["placeholder-version"]),
        ("0.0.0.post3", ["placeholder-version"]),
        ("0.0.0.1", []),
        ("0.0.1", []),
    ):
        (file,) = truewheel.check(wheels.pack("dist", {"a.py": ""}, "py3-none-any", version=version), strict=True).files
        assert ([finding.code for finding in file.findings], file.ok) == (codes, not codes)


def test_a_library_that_disproves_the_version_withholds_every_wheel(project, sdks, tmp_path):
    folder = shutil.copytree(sdks / "cpu", tmp_path / "sdks", symlinks=True)
    for file in [*folder.rglob("version.txt"), project / "version.txt"]:
        file.write_text("1.5.0")
    result = truewheel.build(project, "dist", sdk=[folder], isolation=False)
    assert len(result.built) == 5 and not list(Path().glob("dist/*"))


def test_an_extension_that_was_left_out_points_to_the_compilers_error():
    setup = (
        "from setuptools import *; setup(name='a', version='1', ext_modules=[Extension('a', ['a.c'], optional=True)])"
    )
    write("project", {"setup.py": setup, "a.c": "#include <absent.h>", "pyproject.toml": "[tool.truewheel]"})
    outcome = cli("build", "project", "--no-isolation")
    assert outcome.status == 1 and "may have failed to compile" in outcome.err
    assert "absent.h" in Path(re.search(r"whole log is (\S+)\. ", outcome.err)[1]).read_text()
