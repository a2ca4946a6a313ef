"""DLLs that are opened in ways that ignore os.add_dll_directory, or before their package is imported."""

from support import sources
from support.checking import assert_trips, findings
from support.pe import python

OPENER = "import ctypes, os; core = ctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}), {})"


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
