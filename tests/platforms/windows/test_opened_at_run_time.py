"""DLLs that are opened in ways that ignore os.add_dll_directory, or before their package is imported."""

import pytest

from support import sources
from support.checking import assert_trips, findings
from support.pe import python, wine
from support.workshop import cli

OPENER = "import ctypes, os; core = ctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}), {})"
MAIN = '\n#include <stdio.h>\nint main(int n, char **v) { printf("%d", run(v[1])); }'


def test_native_code_opens_an_included_dll_by_its_name(win):
    win.library("plugin")
    code = sources.extension('LoadLibraryA("plugin.dll") != 0', "IMPORT void *LoadLibraryA(const char *);")
    assert win.value(win.repair(win.wheel(win.extension(code=code, calls=[])), "--include", "plugin.dll")) == 1


def test_ctypes_with_the_old_search_and_from_another_package(win):
    win.library()
    core = win.library("core", value=0, calls=["dep"], folder=win.build / "own")
    wheels = {
        "old": {"old/core.dll": core, "old/__init__.py": OPENER.format("core.dll", "winmode=0")},
        "api": {
            "data/core.dll": core,
            "data/__init__.py": "",
            "api/__init__.py": OPENER.format("../data/core.dll", ""),
        },
    }
    site = win.install(
        *(win.repair(win.pack(files, "py3-none-win_amd64", name=name)) for name, files in wheels.items())
    )
    assert [python(f"import {name}; print({name}.core.core())", site).stdout.strip() for name in wheels] == ["42", "42"]


def test_a_delay_loaded_dll_beside_the_extension_is_out_of_reach(win):
    win.linker = "lld"
    wheel = win.wheel(win.extension(delayed=["dep"]), {"pkg/dep.dll": win.library()})
    assert_trips(wheel, "unreachable-library", "delay-loads pkg/dep.dll", severity="warning", twin=win.repair(wheel))
    assert python("import pkg._ext; pkg._ext.value()", win.install(wheel), check=False).returncode


def test_an_added_folder_counts_only_if_it_is_the_wheels(win):
    ext, dll = win.extension(), win.library()
    theirs, ours = (
        win.wheel(
            ext, {"pkg/bin/dep.dll": dll, "pkg/__init__.py": f"import os\nos.add_dll_directory({start} + '/bin')"}
        )
        for start in ("os.environ['CUDA_PATH']", "os.path.dirname(__file__)")
    )
    assert_trips(theirs, "unreachable-library", "unknown", severity="warning", twin=ours)


def test_a_stale_dll_is_pointed_out(win):
    win.library("other").replace(win.libs / "dep.dll")
    repaired = win.repair(win.wheel(win.extension()))
    assert "warning: pkg/_ext.pyd: needs dep," in win.last.err and "undefined-symbol" in findings(repaired)


def opening(flags):
    """C source for `int run(const char *path)`, which opens a DLL and calls its `plugin`."""
    call = "LoadLibraryA(path)" if flags is None else f"LoadLibraryExA(path, 0, {flags})"
    return f"""#include <windows.h>
        __declspec(dllexport) int run(const char *path) {{
            HMODULE dll = {call};
            return dll ? ((int (*)(void))GetProcAddress(dll, "plugin"))() : -1;
        }}"""


def plugin_with_a_chain(win):
    win.library("b", value=2)
    win.library("a", value=1, calls=["b"])
    return win.library("plugin", value=0, calls=["a"], folder=win.build / "own")


LOADS = {"plain": None, "altered search path": "LOAD_WITH_ALTERED_SEARCH_PATH", "as Python does": "0x1100"}


@pytest.mark.parametrize("load", LOADS)
def test_native_code_opens_a_plugin_by_its_path(win, load):
    host = win.link(win.output("host.dll"), opening(LOADS[load]))
    files = {"pkg/__init__.py": "", "pkg/host.dll": host, "pkg/plugins/plugin.dll": plugin_with_a_chain(win)}
    repaired = win.repair(win.pack(files, "py3-none-win_amd64"))
    assert (findings(repaired), win.repair(repaired).read_bytes()) == ({}, repaired.read_bytes())
    code = """if True:
        import ctypes, os, pkg
        here = os.path.abspath(pkg.__path__[0])
        print(ctypes.CDLL(here + "/host.dll").run(os.path.join(here, "plugins", "plugin.dll").encode()))"""
    assert python(code, win.install(repaired)).stdout.strip() == "3"


@pytest.mark.parametrize("folder", ["pkg/bin", "demo-1.0.data/scripts"])
@pytest.mark.parametrize("load", LOADS)
def test_a_program_opens_a_plugin_with_no_python_around(win, load, folder):
    files = {
        "pkg/__init__.py": "",
        f"{folder}/tool.exe": win.link(win.output("tool.exe"), opening(LOADS[load]) + MAIN),
        "pkg/plugins/plugin.dll": plugin_with_a_chain(win),
    }
    repaired = win.repair(win.pack(files, "py3-none-win_amd64"))
    assert (findings(repaired), win.repair(repaired).read_bytes()) == ({}, repaired.read_bytes())
    site = win.install(repaired)
    (tool,) = site.parents[2].rglob("tool.exe")
    assert wine(tool, f"Z:{site}/pkg/plugins/plugin.dll".replace("/", "\\")).stdout == "3"


@pytest.mark.parametrize("plugins", ["pkg/bin", "pkg/plugins"])
@pytest.mark.parametrize("python_code", ["", OPENER.format("other.dll", "")], ids=["alone", "with ctypes"])
def test_programs_of_several_folders_open_one_plugin(win, plugins, python_code):
    tools = {"pkg/bin/a.exe": "plain", "demo-1.0.data/scripts/b.exe": "plain", "pkg/tools/c.exe": "as Python does"}
    runtime = win.link(win.output("libgomp-1.dll"), sources.function("dep", 3))
    plugin = win.link(win.output("plugin.dll"), sources.function("plugin", 0, ["dep"]), runtime)
    files = {"pkg/__init__.py": "", "pkg/api.py": python_code, f"{plugins}/plugin.dll": plugin}
    files |= {name: win.link(win.output(name[-5:]), opening(LOADS[load]) + MAIN) for name, load in tools.items()}
    repaired = win.repair(win.pack(files, "py3-none-win_amd64"))
    assert (findings(repaired), win.repair(repaired).read_bytes()) == ({}, repaired.read_bytes())
    site = win.install(repaired)
    for name in tools:
        (tool,) = site.parents[2].rglob(name[-5:])
        assert wine(tool, f"Z:{site}/{plugins}/plugin.dll".replace("/", "\\")).stdout == "3", name


def test_a_plugin_that_imports_from_its_program(win):
    tool = win.link(
        win.output("tool.exe"), f"{opening(None)}{MAIN} __declspec(dllexport) int api(void) {{ return 5; }}"
    )
    code = sources.function("plugin", 0, ["api"])
    plugin = win.link(win.output("plugin.dll"), code, win.import_library("tool.exe", "api"))
    wheel = win.wheel(win.extension(calls=[]), {"pkg/bin/tool.exe": tool, "pkg/plugins/plugin.dll": plugin})
    assert findings(wheel) == {}
    site = win.install(win.repair(wheel))
    assert wine(site / "pkg/bin/tool.exe", f"Z:{site}/pkg/plugins/plugin.dll".replace("/", "\\")).stdout == "5"


@pytest.mark.parametrize("mode", ["", "winmode=0"])
@pytest.mark.parametrize("init", [{}, {"data/__init__.py": ""}], ids=["a folder", "a package"])
@pytest.mark.parametrize("module", ["api", "space/api"])
def test_a_module_outside_any_package_opens_a_dll(win, module, init, mode):
    path = "../" * module.count("/") + "data/plugin.dll"
    files = {f"{module}.py": OPENER.format(path, mode), "data/plugin.dll": plugin_with_a_chain(win), **init}
    repaired = win.repair(win.pack(files, "py3-none-win_amd64"))
    assert (findings(repaired), win.repair(repaired).read_bytes()) == ({}, repaired.read_bytes())
    code = f"import {module.replace('/', '.')} as api; print(api.core.plugin())"
    assert python(code, win.install(repaired)).stdout.strip() == "3"


def test_ctypes_calls_a_forwarded_export(win):
    win.linker = "lld"
    win.library("real")
    files = {"pkg/core.dll": win.link(win.output("core.dll"), "", "/export:dep=real.real")}
    files["pkg/__init__.py"] = OPENER.format("core.dll", "")
    repaired = win.repair(win.pack(files, "py3-none-win_amd64"))
    beside = win.pack({**files, "pkg/real.dll": win.libs / "real.dll"}, "py3-none-win_amd64")
    assert_trips(beside, "unreachable-library", "forwards exports to pkg/real.dll", severity="warning", twin=repaired)
    code = "import pkg; print(pkg.core.dep())"
    assert [python(code, win.install(one), check=False).stdout.strip() for one in (beside, repaired)] == ["", "42"]


def test_path_is_left_alone_where_only_python_loads(win):
    win.library()
    code = "import os; before = os.environ['PATH']; import pkg._ext; print(os.environ['PATH'] == before)"
    assert python(code, win.install(win.repair(win.wheel(win.extension())))).stdout.strip() == "True"


def test_a_plain_load_that_no_hook_can_precede_is_pointed_out(win):
    code = sources.extension('LoadLibraryA("x") != 0', "IMPORT void *LoadLibraryA(const char *);")
    files = {"_ext.pyd": win.extension(code=code, calls=[]), "plugins/plugin.dll": plugin_with_a_chain(win)}
    win.repair(win.pack({**files, "api.py": OPENER.format("other.dll", "")}))
    assert "warning: _ext.pyd: calls LoadLibrary" in win.last.err


def test_one_delay_loaded_dll_gives_one_finding(win):
    win.linker = "lld"
    files = {"pkg/dep.dll": win.library(), "pkg/a.dll": win.library("a", calls=["dep"], delayed=["dep"])}
    files |= {f"pkg/{name}.pyd": win.extension(calls=["a"], name=name) for name in ("_x", "_y")}
    assert findings(win.wheel(win.extension(calls=["a"]), files))["unreachable-library"].count("\n") == 1
    files["pkg/__init__.py"] = (
        "import os; os.environ['PATH'] += os.pathsep + os.path.dirname(os.path.abspath(__file__))"
    )
    wheel = win.wheel(win.extension(calls=["a"]), files)
    assert (findings(wheel), win.value(wheel)) == ({}, 84)


def test_a_preloaded_dll_finds_what_lies_beside_the_extension(win):
    win.linker = "lld"
    files = {"pkg/b.dll": win.library("b", value=2), "pkg/lib/a.dll": win.library("a", value=1, calls=["b"])}
    ext = win.extension(calls=["a"], delayed=["a"])
    preloading = (
        f"import os\nos.add_dll_directory(os.path.dirname(__file__) + '/lib')\ntry: {OPENER.format('lib/a.dll', '')}"
    )
    in_vain = win.wheel(ext, {**files, "pkg/__init__.py": f"{preloading}\nexcept OSError: pass"})
    repaired = win.repair(win.wheel(ext, files))
    assert_trips(in_vain, "unreachable-library", "delay-loads pkg/lib/a.dll", severity="warning", twin=repaired)
    assert python("import pkg._ext; pkg._ext.value()", win.install(in_vain), check=False).returncode
    assert win.value(repaired) == 3


@pytest.mark.parametrize("call", ['LoadLibraryExA(getenv("PLUGIN"), 0, 8)', 'LoadLibraryA(getenv("PLUGIN"))'])
def test_a_top_level_extension_opens_a_plugin_of_a_package_that_is_not_imported(win, call):
    declarations = f"IMPORT void *{call.partition('(')[0]}(); char *getenv(const char *);"
    code = sources.extension(f"{call} != 0", declarations)
    files = {"_ext.pyd": win.extension(code=code, calls=[]), "pkg/plugin.dll": plugin_with_a_chain(win)}
    repaired = win.repair(win.pack({**files, "pkg/__init__.py": ""}))
    assert (findings(repaired), win.repair(repaired).read_bytes()) == ({}, repaired.read_bytes())
    site = win.install(repaired)
    plugin = f"Z:{site}/pkg/plugin.dll".replace("/", "\\")
    assert python("import _ext; print(_ext.value())", site, env={"PLUGIN": plugin}).stdout.strip() == "1"


def test_an_included_dll_is_found_by_name_where_no_package_runs_first(win):
    win.library("plugin")
    code = sources.extension('LoadLibraryA("plugin.dll") != 0', "IMPORT void *LoadLibraryA(const char *);")
    opener = "import ctypes; value = ctypes.CDLL('plugin.dll').plugin"
    wheel = win.pack({"_ext.pyd": win.extension(code=code, calls=[]), "api.py": opener})
    repaired = win.repair(wheel, "--include", "plugin.dll")
    assert win.repair(repaired).read_bytes() == repaired.read_bytes()
    assert (win.value(repaired, "_ext"), win.value(repaired, "api")) == (1, 42)


def test_a_function_opens_a_dll_with_the_old_search(win):
    files = {"pkg/__init__.py": "", "pkg/dep.dll": win.library(), "pkg/core.dll": win.library("core", calls=["dep"])}
    files["pkg/api.py"] = f"def value():\n    {OPENER.format('core.dll', 'winmode=0')}\n    return core.core()"
    wheel = win.pack(files, "py3-none-win_amd64")
    repaired = win.repair(wheel)
    assert (list(findings(wheel)), findings(repaired)) == (["unreachable-library"], {})
    assert python("import pkg.api; pkg.api.value()", win.install(wheel), check=False).returncode
    assert win.value(repaired, "pkg.api") == 84


def test_a_program_opens_a_plugin_that_counts_on_its_package(win):
    adds_folder = "import os, ctypes; os.add_dll_directory(os.path.join(os.path.dirname(__file__), 'lib'))"
    files = {
        "pkg/__init__.py": adds_folder,
        "pkg/api.py": OPENER.format("other.dll", ""),
        "pkg/bin/tool.exe": win.link(win.output("tool.exe"), opening(LOADS["as Python does"]) + MAIN),
        "pkg/lib/dep.dll": win.library(),
        "pkg/plugins/plugin.dll": win.library("plugin", value=0, calls=["dep"]),
    }
    wheel = win.pack(files, "py3-none-win_amd64")
    twin = win.pack({**files, "pkg/bin/dep.dll": files["pkg/lib/dep.dll"]}, "py3-none-win_amd64")
    assert "pkg/bin/tool.exe may open it first" in findings(wheel)["unreachable-library"]
    assert "unreachable-library" not in findings(twin)

    def output(wheel):
        site = win.install(wheel)
        return wine(
            site / "pkg/bin/tool.exe", f"Z:{site}/pkg/plugins/plugin.dll".replace("/", "\\"), check=False
        ).stdout

    assert output(twin) == "42" != output(wheel)


BESIDE_ITSELF = """#include <windows.h>
    #include <string.h>
    __declspec(dllexport) int core(void) {
        char path[MAX_PATH];
        GetModuleFileNameA(GetModuleHandleA("core.dll"), path, sizeof path - 16);
        strcpy(strrchr(path, '\\\\') + 1, "plugin.dll");
        HMODULE dll = LoadLibraryA(path);
        return dll ? ((int (*)(void))GetProcAddress(dll, "plugin"))() : -1;
    }
    __declspec(dllexport) int service(void) { return 1; }"""
ADDS_LIBS = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'libs'))\n"


@pytest.mark.parametrize("last_line", ["from pkg import _ext", "import pkgutil"], ids=["own package", "namespace"])
def test_a_library_stays_beside_its_plugins_in_a_package_that_extends_its_path(win, last_line):
    win.library(value=41)
    core = win.link(win.output("core.dll"), BESIDE_ITSELF)
    code = "int service(void), dep(void); __declspec(dllexport) int plugin(void) { return service() + dep(); }"
    plugin = win.link(win.output("plugin.dll"), code, win.import_library("core.dll", "service"), calls=["dep"])
    declarations = "int core(void); IMPORT void *LoadLibraryA(const char *);"
    ext = win.extension(code=sources.extension('core() + !LoadLibraryA("kernel32")', declarations), calls=["core"])
    init = f"__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n{ADDS_LIBS}{last_line}\n"
    files = {"pkg/__init__.py": init, "pkg/libs/core.dll": core, "pkg/libs/plugin.dll": plugin}
    repaired = win.repair(win.wheel(ext, files))
    assert win.value(repaired) == 42
    is_hooked = b"truewheel" in (win.install(repaired) / "pkg/__init__.py").read_bytes()
    assert is_hooked == ("_ext" in last_line)


@pytest.mark.parametrize("init", [{}, {"sdk/__init__.py": ""}], ids=["folder", "package that is not imported"])
def test_a_library_that_python_code_may_lead_to_is_not_copied_away_from_its_plugins(win, init):
    win.library(value=41)
    core = win.link(win.output("core.dll"), f"{BESIDE_ITSELF} int dep(void); int (*used)(void) = dep;", calls=["dep"])
    code = "int service(void), dep(void); __declspec(dllexport) int plugin(void) { return service() + dep(); }"
    files = {
        "sdk/libs/core.dll": core,
        "sdk/libs/plugin.dll": win.link(
            win.output("plugin.dll"), code, win.import_library("core.dll", "service"), calls=["dep"]
        ),
        "_ext.pyd": win.extension(calls=["core"]),
        "api.py": ADDS_LIBS.replace("'libs'", "'sdk', 'libs'") + "from _ext import value",
    }
    repaired = win.repair(win.pack({**init, **files}))
    assert "core.dll: is where the loader does not look, and is left there, since api.py may" in win.last.err
    assert win.repair(repaired).read_bytes() == repaired.read_bytes()
    assert win.value(repaired, "api") == 42


def test_a_dll_is_not_copied_away_from_its_assembly(win):
    assembly = '<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0">{}</assembly>'
    identity = '<assemblyIdentity type="win32" name="Own" version="1.0.0.0"/>'
    manifest = win.source(
        assembly.format(f"<dependency><dependentAssembly>{identity}</dependentAssembly></dependency>"), ".manifest"
    )
    dll = win.link(
        win.output("dep.dll"),
        "__declspec(dllexport) int dep(void) { return 42; }",
        win.resources(f'2 24 "{manifest}"\n'),
    )
    files = {"sdk/dep.dll": dll, "sdk/Own.manifest": assembly.format(identity), "_ext.pyd": win.extension()}
    result = cli("repair", win.pack(files), "-w", win.root / "out")
    assert (
        result.status == 1
        and "sdk/dep.dll: would have to be copied to dep.dll, away from its assembly Own" in result.err
    )


def asking_where_it_lies(win, name):
    code = f'#include <windows.h>\nconst char *name = "{name}"; void *asks = GetModuleFileNameA, *opens = LoadLibraryA;'
    return win.library(extra=f"\n{code}", calls=["inner"])


@pytest.mark.parametrize(
    ("name", "is_tied"), [("%s/Model.BIN", True), ("c:/build/dep.pdb", False), ("inner.dll", False)]
)
def test_only_a_name_that_a_dll_may_open_ties_it_to_its_folder(win, name, is_tied):
    inner = win.library("inner")
    files = {
        "_ext.pyd": win.extension(),
        "pkg/dep.dll": asking_where_it_lies(win, name),
        **dict.fromkeys(["pkg/inner.dll", "pkg/spare/inner.dll"], inner),
        **dict.fromkeys(["pkg/model.bin", "pkg/dep.pdb"], "data"),
    }
    if is_tied:
        assert "could no longer open pkg/model.bin" in win.refusal(win.pack(files), search=False)
    else:
        assert win.value(win.repair(win.pack(files), search=False), "_ext") == 84


def test_a_plugins_dll_that_cannot_be_copied_to_a_program_is_warned_of(win):
    files = {
        "pkg/__init__.py": "import ctypes; ctypes.CDLL('kernel32')",
        "demo-1.0.data/scripts/tool.exe": win.link(win.output("tool.exe"), opening(LOADS["plain"]) + MAIN),
        "pkg/plugins/inner.dll": win.library("inner"),
        "pkg/plugins/dep.dll": asking_where_it_lies(win, "model.bin"),
        "pkg/plugins/model.bin": "data",
        "pkg/plugins/plugin.dll": win.library("plugin", value=0, calls=["dep"]),
    }
    win.repair(win.pack(files, "py3-none-win_amd64"), search=False)
    assert "a copy there could not open pkg/plugins/model.bin" in win.last.err


def test_a_preloaded_dll_clashes_with_a_namesake_in_pythons_process_alone(win):
    other, program = win.library(value=1, folder=win.build / "other"), "int dep(void); int main(void) { dep(); }"
    users = {"tool.exe": win.link(win.output("tool.exe"), program, calls=["dep"]), "_ext.pyd": win.extension()}
    win.linker = "lld"
    files = {"pkg/dep.dll": win.library(), "pkg/other/dep.dll": other}
    with_program, with_extension = (
        win.wheel(win.extension(delayed=["dep"]), {**files, f"pkg/other/{name}": user}) for name, user in users.items()
    )
    assert win.value(win.repair(with_program, search=False)) == 42
    assert "pkg/other/_ext.pyd would then get it" in win.refusal(with_extension, search=False)


@pytest.mark.parametrize(
    "call", ['GetModuleHandleA("dep.dll")', 'GetModuleHandleW(L"Dep.DLL")', 'LoadLibraryA("dep.dll")']
)
def test_native_code_looks_up_a_dll_that_it_also_links(win, call):
    win.library()
    declarations = f"int dep(void); IMPORT void *{call.partition('(')[0]}(const void *);"
    code = sources.extension(f"dep() + ({call} != 0)", declarations)
    wheel = win.wheel(win.extension(code=code))
    without = win.repair(wheel)
    assert "may ask for dep.dll by that name" in win.last.err
    cured = win.repair(wheel, "--include", win.libs / "dep.dll")
    assert "may ask" not in win.last.err
    assert (win.value(without), win.value(cured)) == (42, 43)


def test_a_name_in_the_import_or_export_table_is_no_sign_of_a_lookup(win):
    lookup = 'void *__stdcall GetModuleHandleA(const char *); void *other(void) { return GetModuleHandleA("x.dll"); }'
    win.library(extra=lookup)
    win.repair(win.wheel(win.extension(code=sources.extension("dep()", f"int dep(void); {lookup}"))))
    assert "may ask" not in win.last.err
