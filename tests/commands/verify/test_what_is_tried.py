"""Beyond imports: entry points, .pth files, programs, extras, and everything in one process."""

import sys

import pytest

from support import elf as tools
from support import sources, wheels
from support.checking import verify
from support.rigs import rig, run
from support.workshop import cli
from truewheel.util import venvs

pytestmark = pytest.mark.usefixtures("index")

ENTRY_POINTS = "demo-1.0.dist-info/entry_points.txt"


def pure(elf, files, **options):
    return elf.pack({"demo/__init__.py": "", **files}, "py3-none-any", **options)


def extension(elf, name, expression="7", declarations=""):
    return elf.extension(code=sources.extension(expression, declarations, name), calls=[], name=name)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("demo.cli:main", None),
        ("demo.cli : Tool.run [color]", None),
        ("demo.gone:main", "No module named 'demo.gone'"),
        ("demo:cli", "has no attribute 'cli'"),
        ("demo.cli:__name__", "a script calls it, but it is a str"),
        ("demo.cli:renamed", "has no attribute 'renamed'"),
    ],
)
def test_a_script_is_looked_up_and_not_called(elf, target, cause):
    cli_module = "def main(): raise OSError\nclass Tool: run = main"
    scripts = f"[console_scripts]\nfine = demo.cli:main\ntool = {target}\n"
    wheel = pure(elf, {"demo/cli.py": cli_module, ENTRY_POINTS: scripts})
    output = verify(wheel, status="failed" if cause else "verified")
    if cause:
        assert "error: script tool: loading its entry point" in output and cause in output
        assert "error: script fine" not in output
        verify(wheel, "--skip", "script tool", status="verified")


def test_a_plugin_may_need_the_program_that_loads_it(elf):
    files = {"demo/plugin.py": "import pytest", ENTRY_POINTS: "[pytest11]\ndemo = demo.plugin\ngone = demo:gone\n"}
    output = verify(pure(elf, files), status="verified")
    assert "note: pytest11 demo: needs the module pytest" in output and "warning: pytest11 gone" in output
    assert "1 thing not examined" in output
    assert "error: pytest11 gone" in verify(pure(elf, {ENTRY_POINTS: "[pytest11]\ngone = demo.gone"}), status="failed")


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("raise SystemExit(2)", "verified", "script tool: its module exits as it is imported"),
        ("try: import gone\nexcept ImportError: raise SystemExit('sorry')", "failed", "SystemExit: sorry"),
    ],
)
def test_a_script_that_exits_as_it_is_imported(elf, code, status, said):
    wheel = pure(elf, {"demo/cli.py": code, ENTRY_POINTS: "[console_scripts]\ntool = demo.cli:main"})
    assert said in verify(wheel, status=status)


def test_a_module_whose_name_and_file_are_no_plain_strings(elf):
    code = """import enum, sys, types
class Name(str, enum.Enum): ODD = "odd\\N{SNOWMAN}"
odd = sys.modules[Name.ODD] = types.ModuleType("odd")
odd.__file__ = Name.ODD"""
    verify(pure(elf, {"demo/__init__.py": code}), status="verified")


def test_loose_modules_and_script_files_are_not_examined(elf):
    files = {"samples/one.py": "1 / 0", "samples/used.py": "", "demo/__init__.py": "import samples.used"}
    output = verify(pure(elf, {**files, "demo-1.0.data/scripts/tool": "#!python\n1 / 0"}), status="verified")
    assert "samples.one: a module that lies loose" in output and "scripts/tool: a script that is no entry" in output


def test_programs_for_other_systems_in_a_wheel_for_any(elf, win):
    launcher = win.link(win.output("launcher.exe"), "int main(void) { return 0; }")
    output = verify(pure(elf, {"demo/launcher.exe": launcher, "demo/libdep.so": elf.library()}), status="verified")
    assert "demo/launcher.exe: it is for another platform" in output


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import ctypes; ctypes.string_at(0)", "starting Python crashed"),
        ("import nowhere", "starting Python prints an error"),
        ("/home/builder/src", "adds /home/builder/src to `sys.path`"),
    ],
)
def test_a_pth_file_that_goes_wrong(elf, line, cause):
    assert f"demo.pth: {cause}" in verify(pure(elf, {"demo.pth": f"{line}\r\n"}), status="failed")


def test_a_pth_file_cannot_hide_an_outside_library(elf):
    files = {"demo/__init__.py": f"import ctypes; ctypes.CDLL('{elf.library()}')", "demo.pth": "import demo\nsub\n"}
    assert "libdep.so: was loaded at run time" in verify(pure(elf, files), "--unsealed", status="failed")
    verify(pure(elf, {"demo.pth": "import demo\nsub\n"}), status="verified")


@pytest.mark.parametrize(
    ("shebang", "status"),
    [
        ("/home/builder/venv/bin/python", "failed"),
        ("/usr/bin/python3.11", "failed"),
        ("python", "verified"),
        ("/usr/bin/env bash", "verified"),
    ],
)
def test_the_interpreter_of_a_script(elf, shebang, status):
    verify(pure(elf, {"demo-1.0.data/scripts/tool": f"#!{shebang}\n"}), status=status)


def test_a_script_for_the_systems_python(elf):
    output = verify(pure(elf, {"demo-1.0.data/scripts/tool": "#!/usr/bin/python3\n"}), status="verified")
    assert "does not see the packages of a virtual environment" in output


def test_a_program_whose_loader_is_the_build_machines(elf):
    loader = elf.build / "ld.so"
    loader.symlink_to("/lib64/ld-linux-x86-64.so.2")
    program = elf.compile(elf.output("tool"), "int main(void) { return 0; }", f"-Wl,--dynamic-linker={loader}")
    assert f"is started by {loader}" in verify(elf.pack({"pkg/tool": program}), "--unsealed", status="failed")


def test_a_program_without_its_execute_bit(elf):
    program = elf.compile(elf.output("tool"), "int main(void) { return 0; }")
    assert "cannot be run as installed" in verify(elf.pack({"pkg/tool": program.read_bytes()}), status="verified")
    assert "cannot be run as installed" not in verify(elf.pack({"pkg/tool": program}), status="verified")


def test_a_program_is_linked_and_not_run(elf):
    elf.library()
    trace = elf.root / "it-ran"
    prelude = f'__attribute__((constructor)) void early(void) {{ fopen("{trace}", "w"); }}'
    program = elf.program("-Wl,-rpath,$ORIGIN", prelude=prelude)
    sound = elf.pack({"pkg/tool": program, "pkg/libdep.so": elf.libs / "libdep.so"})
    assert "pkg/tool" in verify(sound, "--unsealed", status="verified")
    assert not trace.exists()
    stale = elf.library("dep", sources.function("other"), folder=elf.build / "stale")
    output = verify(elf.pack({"pkg/tool": program, "pkg/libdep.so": stale}), status="failed")
    assert "pkg/tool: is a program that the loader cannot link" in output and "undefined symbol: dep" in output


@pytest.mark.parametrize(("model", "status"), [("initial-exec", "failed"), ("global-dynamic", "verified")])
def test_extensions_are_imported_into_one_process(elf, model, status):
    storage = f'static __thread char buffer[900] __attribute__((tls_model("{model}")));'
    files = {f"demo/{name}.so": extension(elf, name, "++buffer[3]", storage) for name in "abc"}
    output = verify(elf.pack({"demo/__init__.py": "", **files}), status=status)
    assert ("static TLS" in output) == (status == "failed")


def test_modules_that_work_in_one_order_only(elf):
    files = {
        "demo/_ext.so": extension(elf, "_ext"),
        "other.py": "",
        "demo/__init__.py": "import sys; assert 'other' not in sys.modules",
    }
    assert "warning: demo._ext: works alone, but after" in verify(elf.pack(files), status="verified")


def test_a_package_is_imported_once_for_all_the_extensions_that_it_imports(elf):
    names = [f"_e{number}" for number in range(6)]
    count = elf.root / "imports"
    init = f"open('{count}', 'a').write('x'); from . import {', '.join(names)}"
    wheel = elf.pack({"demo/__init__.py": init, **{f"demo/{name}.so": extension(elf, name) for name in names}})
    (result,) = cli("verify", wheel, "--unsealed", "--json", "-j", "2").json
    assert result["runs"][0]["exercised"] == ["demo", *(f"demo.{name}" for name in names)]
    assert count.read_text() == "x"


def test_a_broken_package_is_one_finding(elf):
    files = {"demo/__init__.py": "raise OSError", **{f"demo/{name}.so": extension(elf, name) for name in "abc"}}
    output = verify(elf.pack(files), status="failed")
    assert output.count("error:") == 1 and "demo.a, demo.b, demo.c: a package above it" in output


@pytest.mark.parametrize("has_uv", [True, False])
def test_nothing_stands_in_for_an_undeclared_dependency(elf, monkeypatch, has_uv):
    if not has_uv:
        monkeypatch.setattr(venvs, "find_uv", lambda: None)
    options = ("--test", "python -c 'import demo'", "--test-requires", "setuptools")
    output = verify(pure(elf, {"demo/__init__.py": "import setuptools"}), *options, status="failed")
    assert "No module named 'setuptools'" in output


class TestExtras:
    @pytest.fixture(autouse=True)
    def published(self, index):
        wheels.pack(index, {"helper.py": "ANSWER = 42"}, "py3-none-any", name="helper")
        wheels.pack(index, {"imaging.py": ""}, "py3-none-any", name="unlike")

    def wheel(self, elf, files, *requirements):
        return pure(elf, files, metadata="".join(f'Requires-Dist: {line}; extra == "all"\n' for line in requirements))

    @pytest.mark.parametrize(
        ("code", "status"), [("import helper, imaging", "verified"), ("import helper; 1 / 0", "failed")]
    )
    def test_a_module_is_tried_with_its_extra(self, elf, code, status):
        output = verify(self.wheel(elf, {"demo_more.py": code}, "helper", "unlike"), status=status)
        assert ("note: demo_more: needs the module helper" if status == "verified" else "ZeroDivisionError") in output

    def test_the_main_package_must_do_without(self, elf):
        verify(self.wheel(elf, {"demo/__init__.py": "import helper"}, "helper"), status="failed")

    def test_a_module_that_no_extra_has(self, elf):
        assert "No module named 'nowhere'" in verify(
            self.wheel(elf, {"more.py": "import nowhere"}, "helper"), status="failed"
        )

    def test_an_extra_that_cannot_be_installed_is_a_note(self, elf):
        output = verify(self.wheel(elf, {"more.py": "import private"}, "private"), status="verified")
        assert "more: it needs the module private" in output


class TestNothingExercised:
    def test_everything_is_skipped(self, elf):
        wheel = elf.pack({"demo/__init__.py": "", "demo/libdep.so": elf.library()})
        assert "demo/libdep.so: was never loaded" in verify(wheel, "--skip", "*", status="not verified")
        verify(wheel, "--skip", "*.so", status="not verified")
        verify(elf.pack({"data.txt": ""}, "py3-none-any"), status="not verified")

    def test_a_skipped_library_that_the_package_loads(self, elf):
        init = "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so')"
        verify(
            elf.pack({"demo/__init__.py": init, "demo/libdep.so": elf.library()}), "--skip", "*.so", status="verified"
        )

    def test_the_only_library_is_for_another_architecture(self, elf):
        program = elf.compile(elf.output("tool"), "int main(void) { return 0; }")
        elf.toolchain = tools.AARCH64
        files = {"demo/__init__.py": "", "demo/tool": program, "demo/libdep.so": elf.library()}
        wheel = elf.pack(files, "py3-none-linux_x86_64")
        assert "demo/libdep.so: is for another platform" in verify(wheel, status="not verified")
        verify(wheel, "--data", "*.so", status="verified")


@pytest.mark.parametrize(
    ("init", "status"),
    [
        ("from . import _ext", "not verified"),
        ("try: from . import _ext\nexcept ImportError: raise RuntimeError('no device') from None", "not verified"),
        ("raise ImportError('the wrapper is too old')", "failed"),
        ("try: from . import _ext\nexcept ImportError: from os import nothing", "failed"),
    ],
)
def test_an_absent_external_excuses_only_what_it_explains(elf, init, status):
    elf.library()
    verify(elf.repair(elf.wheel(elf.extension(), {"pkg/__init__.py": init}), "--external", "libdep.so"), status=status)


def test_an_external_that_is_opened_at_run_time_may_be_absent(elf):
    wheel = pure(elf, {"demo/__init__.py": "import ctypes; ctypes.CDLL('libnpu.so.1')"})
    verify(wheel, status="failed")
    assert "libnpu.so.1: is external" in verify(wheel, "--external", "libnpu*", status="not verified")


def test_a_system_library_that_slim_images_lack(elf):
    code = sources.extension("!XOpenDisplay", "void *XOpenDisplay(char *);")
    wheel = elf.wheel(elf.extension("-Wl,--no-as-needed", "-l:libX11.so.6", code=code, calls=[]))
    assert "note: libX11.so.6: is allowed by the tag, but slim" in verify(wheel, status="verified")


class TestNeighbours:
    def test_flushing_subnormal_numbers(self, elf):
        fast_math = run("gcc", "-print-file-name=crtfastmath.o").stdout.strip()
        output = verify(elf.wheel(elf.extension(fast_math, calls=[])), status="verified")
        assert "warning: pkg._ext: loading it makes floating-point arithmetic flush" in output
        assert "warning" not in verify(elf.wheel(elf.extension(calls=[])), status="verified")

    @pytest.mark.parametrize("is_declared", [False, True])
    def test_turning_the_gil_back_on(self, elf, is_declared):
        python = rig("python-3.14t")
        code = f"""#include <Python.h>
static PyModuleDef_Slot slots[] = {{ {"{Py_mod_gil, Py_MOD_GIL_NOT_USED}," if is_declared else ""} {{0}} }};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_ext", .m_slots = slots}};
PyMODINIT_FUNC PyInit__ext(void) {{ return PyModuleDef_Init(&module); }}"""
        built = elf.extension(f"-I{python}/include/python3.14t", code=code, calls=[])
        wheel = elf.wheel(built, tag="cp314-cp314t-linux_x86_64")
        output = verify(wheel, "--python", python / "bin/python3.14t", status="verified")
        assert ("turns the GIL back on" in output) != is_declared

    def neighbour(self, elf, name, library):
        files = {f"{name}/__init__.py": "from . import _ext", f"{name}/{library.name}": library}
        calls = sources.extension(f"{name}()", f"int {name}(void);")
        files[f"{name}/_ext.so"] = elf.extension(library, "-Wl,-rpath,$ORIGIN", code=calls, calls=[])
        return wheels.pack("index", files, "cp310-abi3-linux_x86_64", name=name)

    def test_two_libraries_of_one_name(self, elf):
        ours, _ = (
            self.neighbour(elf, name, elf.library(name, file="libshared.so", folder=elf.build / name))
            for name in ("ours", "theirs")
        )
        output = verify(ours, "--with", "theirs", status="failed")
        assert "theirs: when it comes before" in output and "theirs: when it comes after" in output
        apart = self.neighbour(elf, "apart", elf.library("apart"))
        assert "beside    apart" in verify(ours, "--with", apart, status="verified")

    def test_two_openmp_runtimes(self, elf):
        ours = self.neighbour(elf, "ours", elf.library("ours", file="libgomp-1a2b3c4d.so.1"))
        self.neighbour(elf, "theirs", elf.library("theirs", file="libiomp5.so"))
        output = verify(ours, "--with", "theirs>=1", status="verified")
        assert "2 OpenMP runtimes into one process: ours/libgomp-1a2b3c4d.so.1, theirs/libiomp5.so" in output

    def test_a_neighbour_that_is_not_to_be_had(self, elf):
        assert "nowhere: could not be installed" in verify(pure(elf, {}), "--with", "nowhere", status="failed")
        assert cli("verify", pure(elf, {}), "--with", "not a name", "--python", sys.executable).status == 2
