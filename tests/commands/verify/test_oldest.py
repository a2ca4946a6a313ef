"""`verify --oldest` runs a wheel on the glibc, Python and CPU that its tag promises."""

import shutil
import tempfile
from pathlib import Path

import pytest

import truewheel
from support import elf as tools
from support import sources, wheels
from support.checking import verify
from support.compiled_project import write
from support.rigs import rig, tool
from support.workshop import cli
from truewheel.util import venvs

pytestmark = pytest.mark.usefixtures("index")

GLIBC_2_17 = "cp310-abi3-manylinux_2_17_x86_64"
GLIBC_2_28 = "cp310-abi3-manylinux_2_28_x86_64"
# Initialises a table with vector instructions, as compilers do to a module's start-up code.
VECTORISED = """static float table[64];
__attribute__((constructor)) static void fill(void) { for (int i = 0; i < 64; i++) table[i] = table[i] * 3 + i; }"""
WRAPPER = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "demo"
version = "1.0"
requires-python = ">=3.10"
[tool.truewheel]
[tool.truewheel.library.dep]
into = "pkg"
"""


@pytest.fixture(autouse=True)
def fetched(no_network, monkeypatch):
    tool("qemu-x86_64")
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(rig("fetched")))


def oldest(wheel, *options, status):
    return verify(wheel, "--oldest", *options, status=status)


def wheel_running(elf, code, tag=GLIBC_2_28, **options):
    return elf.wheel(elf.extension(calls=[]), {"pkg/__init__.py": code}, tag, **options)


@pytest.mark.parametrize(("function", "status"), [("gettid", "failed"), ("getpid", "verified")])
def test_a_function_that_the_tags_glibc_lacks(elf, function, status):
    wheel = wheel_running(elf, f"import ctypes; ctypes.CDLL(None).{function}()")
    verify(wheel, status="verified")
    assert "CPython 3.10" in (output := oldest(wheel, status=status)) and "glibc 2.28" in output


def test_the_result_names_the_machine_and_the_nearest_glibc(elf):
    code = "import os, sys; assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.17' and sys.version_info[1] == 7"
    (run,) = truewheel.verify(wheel_running(elf, code, "cp36-abi3-manylinux1_x86_64"), oldest=True).runs
    assert (run.status, run.glibc, run.cpu, run.sealed, run.oldest) == ("verified", "2.17", "x86-64-v2", True, True)
    assert [(item.what, item.why) for item in run.not_examined] == [
        ("glibc 2.5", "2.17 is the nearest that can be had"),
        ("Python before 3.7", "none can be fetched"),
    ]


def test_a_cxx_runtime_that_is_newer_than_the_tags(elf):
    code = 'int new_enough(void) __asm__("_ZSt28__throw_bad_array_new_lengthv"); void *kept = new_enough;'
    library = elf.library("cxx", code, "-nostdlib", "-l:libstdc++.so.6")
    assert "GLIBCXX_3.4.29" in oldest(elf.pack({"pkg/libcxx.so": library}, GLIBC_2_28), status="failed")


@pytest.mark.parametrize(("claim", "status"), [("cp38", "failed"), ("cp310", "verified")])
def test_syntax_that_the_oldest_python_lacks(elf, claim, status):
    wheel = wheel_running(elf, "match 1:\n case 1: pass", f"{claim}-abi3-manylinux_2_28_x86_64")
    assert ("SyntaxError" in oldest(wheel, status=status)) == (status == "failed")


def test_syntax_in_a_module_that_nothing_imports(elf):
    files = {"pkg/__init__.py": "", "pkg/late.py": "match 1:\n case 1: pass", "pkg/template.py": "{{ name }} ="}
    output = oldest(elf.pack(files, "py38-none-any"), status="verified")
    assert "warning: pkg/late.py: cannot be imported by Python 3.8" in output and "template" not in output
    assert "late.py" not in oldest(elf.pack(files, "py310-none-any"), status="verified")


def test_a_tag_that_is_older_than_the_nearest_glibc_must_still_be_true(elf):
    elf.toolchain = tools.glibc217()
    library = elf.library("sdk", sources.function("sdk", calls=["secure_getenv"]))
    assert "claims manylinux1" in oldest(
        elf.pack({"libsdk.so": library}, "py3-none-manylinux1_x86_64"), status="failed"
    )


def test_text_works_whatever_this_machines_locale(elf, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    code = """import ctypes, locale, sqlite3, sys
locale.setlocale(locale.LC_ALL, "")
assert sys.getfilesystemencoding() == "utf-8"
assert ctypes.CDLL(None).iconv_open(b"EUC-JP", b"UTF-8") != -1"""
    oldest(elf.pack({"pkg.py": code}, "py3-none-manylinux_2_17_x86_64"), status="verified")


def test_an_external_is_found_by_find_library(elf):
    elf.library("npu", file="libnpu.so.1")
    code = "import ctypes.util; ctypes.CDLL(ctypes.util.find_library('npu')).npu"
    oldest(wheel_running(elf, code), "--external", "libnpu.*", "-L", elf.libs, status="verified")


def test_a_dependency_with_only_an_sdist_does_not_call_for_a_free_threaded_python(elf):
    wheel = elf.pack({"pkg.py": ""}, "py3-none-any", metadata="Requires-Python: >=3.11\nRequires-Dist: nowhere\n")
    assert "CPython 3.11" in oldest(wheel, status="failed")


def test_requires_python_and_a_version_choose_the_python(elf):
    wheel = elf.pack({"pkg/__init__.py": ""}, "py3-none-any", metadata="Requires-Python: >=3.8\n")
    assert "CPython 3.8" in oldest(wheel, status="verified")
    assert "CPython 3.11" in oldest(wheel, "--python", "3.11", status="verified")


@pytest.mark.parametrize(
    ("march", "options", "status"),
    [("haswell", [], "failed"), ("nehalem", [], "verified"), ("haswell", ["--support", "cpu=x86-64-v3"], "verified")],
)
def test_code_for_a_newer_cpu(elf, march, options, status):
    built = elf.extension("-O3", f"-march={march}", code=sources.extension("table[1]", VECTORISED), calls=[])
    output = oldest(elf.wheel(built, tag=GLIBC_2_28), *options, status=status)
    assert ("Illegal instruction" in output and "-march=native" in output) == (status == "failed")


def test_a_library_for_newer_cpus_that_the_package_leaves_alone(elf):
    library = elf.library("fast", f"{VECTORISED} float fast(void) {{ return table[1]; }}", "-O3", "-march=haswell")
    files = {"pkg/libfast_avx2.so": library}
    assert "warning: pkg/libfast_avx2.so" in oldest(
        elf.wheel(elf.extension(calls=[]), files, GLIBC_2_28), status="verified"
    )
    files["pkg/__init__.py"] = "import ctypes; ctypes.CDLL(__path__[0] + '/libfast_avx2.so')"
    oldest(elf.wheel(elf.extension(calls=[]), files, GLIBC_2_28), status="failed")


def test_a_variable_that_picks_this_machines_cpu_does_not_reach_the_emulated_one(elf, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    oldest(wheel_running(elf, "import os; assert 'OPENBLAS_CORETYPE' not in os.environ"), status="verified")


def test_without_qemu_the_cpu_is_not_examined(elf, monkeypatch):
    wheel, which = wheel_running(elf, ""), shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **options: None if "qemu" in name else which(name, **options))
    assert "an x86-64-v2 CPU: that takes `qemu-x86_64`" in oldest(wheel, status="verified")


def test_the_tests_their_scripts_and_their_children_run_there(elf, index, monkeypatch):
    (elf.root / "a folder").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(elf.root / "a folder"))
    check = "import os, subprocess, sys\ndef main(): subprocess.run([sys.executable, '-c', CODE], check=True)\n"
    check += "CODE = \"import os, pkg._ext; assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.28'\""
    files = {"runner.py": check, "runner-1.0.dist-info/entry_points.txt": "[console_scripts]\nrunner = runner:main\n"}
    wheels.pack(index, files, "py3-none-any", name="runner")
    output = oldest(wheel_running(elf, ""), "--test", "runner", "--test-requires", "runner", status="verified")
    assert "tests     passed" in output


def test_a_program_is_linked_by_the_old_loader(elf):
    new = elf.compile(elf.output("new"), "int main(void) { return 0; }")
    assert "GLIBC_2.34" in oldest(elf.pack({"demo-1.0.data/scripts/tool": new}, GLIBC_2_17), status="failed")
    elf.toolchain = tools.glibc217()
    old = elf.compile(elf.output("old"), "int main(void) { return 0; }")
    oldest(elf.pack({"demo-1.0.data/scripts/tool": old}, GLIBC_2_17), status="verified")


@pytest.mark.parametrize(("march", "status"), [("haswell", "failed"), ("nehalem", "verified")])
def test_a_program_that_the_tests_start_runs_there(elf, march, status):
    elf.toolchain = tools.glibc217()
    code = f"""#include <gnu/libc-version.h>
#include <string.h>
{VECTORISED}
int main(int count, char **words) {{
    return strcmp(gnu_get_libc_version(), "2.17") || strcmp(strrchr(words[0], '/'), "/tool") || table[1] != count;
}}"""
    program = elf.compile(elf.output("tool"), code, "-O3", f"-march={march}")
    output = oldest(elf.pack({"demo-1.0.data/scripts/tool": program}, GLIBC_2_17), "--test", "tool", status=status)
    assert ("-march=native" in output) == (status == "failed")


def test_a_foreign_program_is_not_mistaken_for_this_machines(elf, win):
    tool("wine")
    elf.toolchain = tools.AARCH64
    code = '#include <stdio.h>\nint main(void) { puts("ours"); return 3; }'
    program = elf.compile(elf.output("true"), code, "-static")
    wheel = elf.pack({"demo-1.0.data/scripts/sync": program}, "py3-none-manylinux_2_28_aarch64")
    assert "ours" in oldest(wheel, "--test", "sync", status="failed")
    wheel = win.pack({"demo-1.0.data/scripts/sync.exe": win.link(win.output("sync.exe"), code)}, "py311-none-win_amd64")
    assert "ours" in oldest(wheel, "--test", "sync", status="failed")


def test_dependencies_are_those_of_that_python_and_glibc(elf, index):
    files = {"needed.py": "", "needed-1.0.data/data/share/needed.txt": ""}
    wheels.pack(index, files, "py3-none-manylinux_2_28_x86_64", name="needed")
    code = "import needed, sys; open(sys.prefix + '/share/needed.txt')"
    wheel = wheel_running(elf, code, GLIBC_2_17, metadata='Requires-Dist: needed; python_version < "3.11"\n')
    assert "glibc 2.17: 2.28 is the oldest that its dependencies have wheels for" in oldest(wheel, status="verified")


def test_with_no_uv_one_is_fetched_and_uses_pips_index(elf, index, monkeypatch):
    monkeypatch.setattr(venvs, "find_uv", lambda: None)
    monkeypatch.delenv("UV_CONFIG_FILE")
    wheels.pack(index, {"needed.py": ""}, "py3-none-any", name="needed")
    oldest(wheel_running(elf, "import needed", metadata="Requires-Dist: needed\n"), status="verified")


def test_the_oldest_machine_is_sealed_too(elf):
    (elf.build / "model.bin").touch()
    output = oldest(wheel_running(elf, f"open('{elf.build}/model.bin')"), status="failed")
    assert f"wants {elf.build}/model.bin" in output


def test_aarch64_needs_no_runner(elf):
    elf.toolchain = tools.AARCH64
    elf.library()
    wheel = elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}"), tag="cp37-abi3-manylinux_2_28_aarch64")
    test = ("--test", "python -c 'import pkg._ext; assert pkg._ext.value() == 42'")
    repaired = elf.repair(wheel, "--support", "glibc=2.28")
    assert "Linux aarch64" in oldest(repaired, *test, status="verified")
    assert "libdep.so: was loaded for pkg/_ext.so" in oldest(wheel, status="failed")


def test_windows_needs_no_runner(win):
    tool("wine")
    win.library()
    files = {"demo-1.0.data/scripts/other.dll": win.library("other")}
    wheel = win.wheel(win.extension(), files)
    test = ("--test", "python -c 'import pkg._ext; assert pkg._ext.value() == 42'")
    output = oldest(win.repair(wheel), "--python", "3.11", *test, status="verified")
    assert "real Windows: Wine stood in" in output and "other.dll" in output
    assert "not in the wheel: dep.dll, which _ext.pyd needs" in oldest(wheel, "--python", "3.11", status="failed")


def test_the_c_runtime_that_python_for_windows_ships(win):
    tool("wine")
    (runtime,) = rig("fetched").glob("runtimes/cpython-3.11-windows*/vcruntime140_1.dll")
    code = sources.extension("(long long)__CxxFrameHandler4", "__declspec(dllimport) int __CxxFrameHandler4(void);")
    wheel = win.wheel(win.extension(runtime, code=code, calls=[]))
    (run,) = truewheel.verify(wheel, oldest=True, python=["3.11"]).runs
    assert run.status == "verified" and any(library.path.endswith("140_1.dll") for library in run.loaded)


def test_pythons_copy_may_answer_for_a_runtime_that_the_wheel_has_too(win):
    tool("wine")
    runtimes = {
        f"pkg/{path.name}": path for path in rig("fetched").glob("runtimes/cpython-3.11-windows*/vcruntime140*.dll")
    }
    code = sources.extension("(long long)__CxxFrameHandler4", "__declspec(dllimport) int __CxxFrameHandler4(void);")
    wheel = win.wheel(win.extension(runtimes["pkg/vcruntime140_1.dll"], code=code, calls=[]), runtimes)
    assert truewheel.verify(wheel, oldest=True, python=["3.11"]).ok


def test_an_old_python_for_windows_spells_its_folders_otherwise(win):
    tool("wine")
    win.library()
    wheel = win.repair(win.wheel(win.extension(), tag="cp37-abi3-win_amd64"))
    (run,) = truewheel.verify(wheel, oldest=True).runs
    assert run.python_version.startswith("3.7") and [library.origin for library in run.loaded].count("wheel") == 2


def test_an_old_python_for_windows_loads_a_dll_with_those_beside_it(win):
    tool("wine")
    files = {"pkg/__init__.py": "", "pkg/dep.dll": win.library(), "pkg/top.dll": win.library("top", calls=["dep"])}
    assert truewheel.verify(win.pack(files, "py3-none-win_amd64"), oldest=True, python=["3.7"]).ok


def test_a_new_and_free_threaded_python_for_windows(win):
    tool("wine")
    wheel = win.pack({"demo/__init__.py": "", "demo/dep.dll": win.library()}, "cp314-cp314t-win_amd64")
    assert "free-threaded" in oldest(wheel, status="verified")


def test_a_thread_may_exit_under_the_emulator(elf):
    elf.toolchain = tools.AARCH64
    code = "import threading, time; threading.Thread().start(); time.sleep(0.2)"
    oldest(wheel_running(elf, code, "cp37-abi3-manylinux_2_28_aarch64"), status="verified")


class TestMusl:
    TAG = "py3-none-musllinux_1_2_x86_64"

    @pytest.fixture(autouse=True)
    def musl(self, elf):
        elf.toolchain = tools.MUSL

    @pytest.mark.parametrize(("function", "status"), [("getpid", "verified"), ("gnu_get_libc_version", "failed")])
    def test_a_library_is_linked_by_musls_loader(self, elf, function, status):
        library = elf.library("sdk", sources.function("sdk", calls=[function]))
        output = oldest(elf.pack({"pkg/libsdk.so": library}, self.TAG), status=status)
        assert "musl's loader" in output and "its Python code" in output

    def test_tests_cannot_be_run(self, elf):
        oldest(elf.pack({"pkg/libsdk.so": elf.library()}, self.TAG), "--test", "false", status="not verified")

    def test_an_extension_is_linked_but_not_verified(self, elf):
        elf.library()
        wheel = elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}"), tag="cp310-abi3-musllinux_1_2_x86_64")
        assert "did not come from the wheel" in oldest(wheel, status="failed")
        assert "was only linked" in oldest(elf.repair(wheel), status="not verified")


def test_where_there_is_no_oldest_machine_it_says_so(elf):
    Path("pyproject.toml").write_text("[tool.truewheel]\noldest = true\n")
    output = verify(wheel_running(elf, "", "cp310-abi3-linux_x86_64"), status="not verified")
    assert "warning" in output and "its tag promises no glibc" in output
    assert "Choose one of" in verify(wheel_running(elf, ""), "--python", "3.6", status="not verified")
    assert "no old macOS" in verify(
        elf.pack({"pkg/__init__.py": ""}, "py3-none-macosx_11_0_arm64"), status="not verified"
    )


def test_offline_with_an_empty_cache_it_says_what_it_lacks(elf, monkeypatch, tmp_path, dead_end):
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("TRUEWHEEL_CONDA_CHANNEL", dead_end)
    outcome = cli("verify", "--oldest", wheel_running(elf, ""))
    assert outcome.status == 1 and "CPython 3.10" in outcome.err and "glibc 2.28" in outcome.err


@pytest.mark.parametrize(("function", "status"), [("gettid", "failed"), ("getpid", "verified")])
def test_build_does_the_same(elf, function, status):
    code = f"import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so'); ctypes.CDLL(None).{function}"
    write("project", {"pyproject.toml": WRAPPER, "pkg/__init__.py": code})
    outcome = cli("build", "project", "--sdk", elf.library(), "--no-isolation", "--oldest", "-o", "dist")
    assert (outcome.status, len(list(Path().glob("dist/*.whl")))) == ((0, 1) if status == "verified" else (1, 0)), (
        outcome
    )
    assert ("undefined symbol: gettid" in outcome.err) == (status == "failed")
    assert "glibc 2.17" in outcome.out + outcome.err


def test_build_proves_a_backport_on_its_floor_unasked(elf):
    code = "import ctypes; assert ctypes.CDLL(__path__[0] + '/libdep.so').dep() > 0"
    write("project", {"pyproject.toml": WRAPPER, "pkg/__init__.py": code})
    library = elf.library(code=sources.function("dep", calls=["gettid"]))
    command = ("build", "project", "--sdk", library, "--no-isolation", "--support", "glibc=2.28")
    assert "`--backport`" in cli(*command).err
    outcome = cli(*command, "--backport")
    assert outcome.status == 0, outcome
    assert "manylinux_2_28" in outcome.out and "glibc 2.28, " in outcome.out and "bundled shim: gettid" in outcome.out


def test_a_wheel_may_define_a_late_symbol_of_the_system_itself(elf):
    own = elf.library("own", "int gettid(void) { return 42; }")
    extension = elf.extension(
        "-lown", "-Wl,-rpath,$ORIGIN", calls=[], code=sources.extension("gettid()", "int gettid(void);")
    )
    oldest(elf.wheel(extension, {"pkg/libown.so": own}, GLIBC_2_28), status="verified")
