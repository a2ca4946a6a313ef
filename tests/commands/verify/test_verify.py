"""`verify` installs, loads and tests a wheel, and fails what only works on the build machine."""

import shlex
import sys
from pathlib import Path

import pytest

import truewheel
from support import elf as tools
from support import pe, sources, wheels
from support.checking import verify
from support.workshop import cli
from truewheel.util import venvs

pytestmark = pytest.mark.usefixtures("index")


def pure(elf, code, **options):
    """Pack a pure Python wheel whose package runs `code`."""
    return elf.pack({"pkg/__init__.py": code}, "py3-none-any", **options)


@pytest.mark.parametrize("has_uv", [True, False])
def test_verify_fails_a_library_found_through_an_absolute_rpath(elf, monkeypatch, has_uv):
    if not has_uv:
        monkeypatch.setattr(venvs, "find_uv", lambda: None)
    elf.library()
    wheel = elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}"))
    assert f"{elf.libs}/libdep.so: was loaded for pkg/_ext.so, but did not come" in verify(wheel, status="failed")
    assert "libc.so.6 (system)" in verify(elf.repair(wheel), status="verified")


def test_verify_fails_a_library_found_through_ld_library_path(elf, simple, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
    assert "libdep.so: cannot open shared object" in verify(simple, status="failed")


@pytest.mark.parametrize("first", ["", "import lzma"], ids=["alone", "loaded by Python too"])
def test_verify_fails_a_library_found_in_a_system_folder(elf, first):
    code = sources.extension("lzma_version_number()", "int lzma_version_number(void);")
    wheel = elf.wheel(elf.extension("-l:liblzma.so.5", code=code, calls=[]), {"pkg/__init__.py": first})
    assert "liblzma.so" in verify(wheel, status="failed")
    verify(elf.repair(wheel), status="verified")


def test_a_library_opened_at_run_time_from_outside(elf):
    wheel = elf.wheel(elf.extension(calls=[]), {"pkg/__init__.py": f"import ctypes; ctypes.CDLL('{elf.library()}')"})
    assert "libdep.so: was loaded at run time" in verify(wheel, status="failed")


def test_what_python_itself_loads_is_fine(elf):
    verify(
        elf.wheel(elf.extension(calls=[]), {"pkg/__init__.py": "import ctypes, hashlib, sqlite3, ssl"}),
        status="verified",
    )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import ctypes; ctypes.string_at(0)", "crashed (Segmentation fault)"),
        ("import os; os._exit(0)", "ended the process"),
        ("raise SystemExit", "SystemExit"),
        ("import time; time.sleep(600)", "did not finish in time"),
        ("import pytest", "No module named 'pytest'"),
    ],
)
def test_an_import_that_goes_wrong_is_a_finding(elf, code, cause):
    assert cause in verify(pure(elf, code), "--timeout", "3", status="failed")


def test_every_extension_and_library_is_loaded(elf):
    broken = elf.extension(code=sources.extension(name="_hidden"), calls=[], name="_hidden")
    assert "pkg.sub._hidden" in verify(
        elf.wheel(elf.extension(calls=[]), {"pkg/sub/_hidden.so": broken}), status="failed"
    )
    unused = elf.library("x", sources.function("x", calls=["nowhere"]))
    assert "pkg/libx.so: loading it fails" in verify(
        elf.wheel(elf.extension(calls=[]), {"pkg/libx.so": unused}), status="failed"
    )


def test_a_plugin_that_needs_its_package_is_a_note(elf):
    files = {
        "pkg/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so', ctypes.RTLD_GLOBAL)",
        "pkg/libdep.so": elf.library(),
        "pkg/libplugin.so": elf.library("plugin", sources.function("plugin", calls=["dep"])),
    }
    assert "note: pkg/libplugin.so: loads only after" in verify(elf.pack(files), status="verified")


def test_a_program_that_lacks_a_library(elf):
    elf.library()
    wheel = elf.pack({"pkg/tool": elf.program()})
    assert "is a program that needs libdep.so" in verify(wheel, status="failed")
    verify(elf.repair(wheel), status="verified")


def test_externals(elf):
    elf.library("leaf")
    elf.library("dep", calls=["leaf"])
    repaired = elf.repair(elf.wheel(elf.extension()), "--external", "libdep.so")
    assert "libdep.so: is external, and cannot be loaded here" in verify(repaired, status="not verified")
    assert "libleaf.so (external)" in verify(repaired, "-L", elf.libs, status="verified")


def test_loads_that_one_absent_library_stops_are_one_warning(elf):
    elf.library()
    wheel = elf.pack({f"pkg/_{name}.so": elf.extension(name=f"_{name}") for name in "abc"})
    output = verify(wheel, "--external", "libdep.so", status="not verified")
    assert output.count("importing it fails") == 1 and "the same goes for pkg._b, pkg._c" in output


def test_dependencies_are_installed_and_may_provide_libraries(elf):
    other = wheels.pack("index", {"other/libdep.so": elf.library()}, "py3-none-linux_x86_64", name="other")
    site = wheels.install(other, elf.build / "env")
    wheel = elf.wheel(elf.extension(), metadata="Requires-Dist: other\n")
    repaired = elf.repair(wheel, "-L", site, "--provided-by", "other", search=False)
    assert "1 from its dependencies" in verify(repaired, status="verified")
    assert "could not be installed" in verify(pure(elf, "", metadata="Requires-Dist: absent\n"), status="failed")


@pytest.mark.parametrize(
    "tag",
    [
        "py3-none-win_amd64",
        "cp27-cp27m-linux_x86_64",
        "py3-none-manylinux_2_99_x86_64",
        "py3-none-musllinux_1_2_x86_64",
    ],
)
def test_a_wheel_for_another_machine_is_not_verified(elf, tag):
    assert "is not for this Python" in verify(elf.pack({"pkg/__init__.py": ""}, tag), status="not verified")


def test_variables_that_could_mislead_or_leak_are_cleared(elf, monkeypatch):
    names = ["PYTHONPATH", "LD_LIBRARY_PATH", "DEMO_LIBRARY", "TWINE_PASSWORD", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"]
    for name in names:
        monkeypatch.setenv(name, "x")
    files = {
        "pkg/__init__.py": f"import os; assert not set({names}) & set(os.environ); assert not os.listdir()",
        "demo-1.0.dist-info/truewheel.json": '{"format": 1, "override_variables": ["DEMO_LIBRARY"]}',
    }
    verify(elf.pack(files, "py3-none-any"), status="verified")


class TestTheUsersTests:
    @pytest.fixture
    def project(self, tmp_path, monkeypatch):
        folder = tmp_path / "my project; $HOME"
        folder.mkdir()
        monkeypatch.chdir(folder)
        return folder

    def test_they_run_against_the_installed_wheel(self, elf, simple, project):
        wheels.pack(elf.root / "index", {"helper.py": "ANSWER = 42"}, "py3-none-any", name="helper")
        (project / "check.py").write_text("import helper, pkg._ext; assert pkg._ext.value() == helper.ANSWER")
        (project / "pyproject.toml").write_text('[tool.truewheel]\ntest = "python {project}/check.py"\n')
        repaired = elf.repair(simple)
        assert "No module named 'helper'" in verify(repaired, status="failed")
        assert "tests     passed" in verify(repaired, "--test-requires", "helper", status="verified")

    def test_the_source_tree_must_not_be_what_they_import(self, elf, project):
        Path("pkg").mkdir()
        Path("pkg/__init__.py").touch()
        Path("check.py").write_text("import pkg")
        output = verify(pure(elf, ""), "--test", "python {project}/check.py", status="failed")
        assert f"pkg: was imported from {project}/pkg/__init__.py" in output

    def test_what_they_load_counts(self, elf, simple):
        repaired = elf.repair(simple)
        code = f"import ctypes; ctypes.CDLL('{elf.library('late')}')"
        assert "liblate.so" in verify(repaired, "--test", shlex.join(["python", "-c", code]), status="failed")


def test_several_interpreters_and_the_api(elf, simple):
    other = tools.rig("python-glibc217") / "bin/python3.12"
    result = truewheel.verify(elf.repair(simple), python=[sys.executable, other])
    assert result.ok and "CPython 3.12" in result.runs[1].description
    assert [Path(library.path).parent.name for library in result.runs[1].loaded if library.origin == "wheel"] == [
        "demo.libs",
        "pkg",
    ]
    assert cli("verify", simple, "--python", "9.9").status == 2


@pytest.mark.parametrize("has_uv", [True, False])
def test_aarch64_under_qemu(elf, monkeypatch, has_uv):
    if not has_uv:
        monkeypatch.setattr(venvs, "find_uv", lambda: None)
    elf.toolchain = tools.AARCH64
    elf.library()
    wheel = elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}"))
    *runner, python = tools.python_on_aarch64()
    options = ("--runner", shlex.join(map(str, runner)), "--python", python)
    test = ("--test", "python -c 'import pkg._ext; assert pkg._ext.value() == 42'")
    assert "Linux aarch64" in verify(elf.repair(wheel), *options, *test, status="verified")
    assert "libdep.so: was loaded for pkg/_ext.so" in verify(wheel, *options, status="failed")


@pytest.mark.parametrize("added", [False, True], ids=["missing", "from the build folder"])
def test_windows_under_wine(win, monkeypatch, added):
    pe.start_wine()
    for name, value in pe.wine_environment().items():
        monkeypatch.setenv(name, value)
    win.library()
    options = ("--runner", "wine", "--python", pe.windows_python())
    code = f"import os; os.add_dll_directory('Z:{win.libs}')" if added else ""
    wheel = win.wheel(win.extension(), {"pkg/__init__.py": code})
    expected = "dep.dll: was loaded for pkg/_ext.pyd" if added else "DLL load failed"
    assert expected in verify(wheel, *options, status="failed")
    test = ("--test", "python -c 'import pkg._ext; assert pkg._ext.value() == 42'")
    assert "2 from the wheel" in verify(win.repair(wheel), *options, *test, status="verified")


def test_an_extension_that_cannot_be_the_one_imported(elf):
    native = elf.extension(calls=[])
    shadowed = elf.pack({"pkg/__init__.py": "", "pkg/_ext.py": "", "pkg/_ext.cpython-39-x86_64-linux-gnu.so": native})
    assert "gives _ext.py, not the extension" in verify(shadowed, status="failed")
    elf.toolchain = tools.AARCH64
    foreign = elf.wheel(native, {"pkg/_arm.so": elf.extension(calls=[], name="_arm")}, "py3-none-linux_x86_64")
    assert "pkg/_arm.so: is for Linux aarch64" in verify(foreign, status="failed")


def test_an_absent_external_does_not_excuse_broken_python(elf):
    elf.library()
    wheel = elf.wheel(elf.extension(), {"pkg/__init__.py": "import undeclared"})
    assert "No module named 'undeclared'" in verify(elf.repair(wheel, "--external", "libdep.so"), status="failed")
