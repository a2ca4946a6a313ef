"""DLLs that have the name of one of Windows's, or of a compiler's runtime."""

import shutil

import pytest

from support import sources, wheels
from support.checking import assert_trips, findings
from support.pe import python, rewrite, set_linker
from support.rigs import rig


def bundled_names(wheel):
    return list(wheels.manifest(wheel)["bundled"].values())


def named(win, dll, *flags, value=42, function="dep", folder=None):
    return win.link(win.output(dll, folder), sources.function(function, value), *flags)


def user_of(win, dll):
    return win.extension(win.import_library(dll, "dep"), code=sources.extension(), calls=[])


def test_the_maintainers_dll_with_a_system_name_is_bundled(win):
    named(win, "icuuc.dll")
    repaired = win.repair(win.wheel(user_of(win, "icuuc.dll")))
    assert (bundled_names(repaired), findings(repaired), win.value(repaired)) == (["icuuc.dll"], {}, 42)


def test_copies_of_the_systems_dlls_are_not(win):
    wheel = win.wheel(user_of(win, "dbghelp.dll"))
    version = '1 VERSIONINFO\nBEGIN\nBLOCK "StringFileInfo"\nBEGIN\nBLOCK "040904b0"\nBEGIN\n{}\nEND\nEND\nEND\n'
    for company, expected in (("Microsoft Corporation", []), ("Someone", ["dbghelp.dll"])):
        named(win, "dbghelp.dll", win.resources(version.format(f'VALUE "CompanyName", "{company}"')))
        assert bundled_names(win.repair(wheel)) == expected
    shutil.copy(win.libs / "dbghelp.dll", win.libs / "kernel32.dll")
    assert bundled_names(win.repair(wheel)) == []


def test_nor_is_a_namesake_that_lacks_what_a_bundled_dll_imports(win):
    named(win, "icuuc.dll", function="other")
    win.link(win.output("a.dll"), sources.function("a", calls=["dep"]), win.import_library("icuuc.dll", "dep"))
    assert bundled_names(win.repair(win.wheel(win.extension(calls=["a"])))) == ["a.dll"]


@pytest.mark.parametrize("dll", ["ucrtbase.dll", "api-ms-win-crt-heap-l1-1-0.dll", "opengl32.dll"])
def test_some_names_are_always_the_systems(win, dll):
    named(win, dll)
    assert bundled_names(win.repair(win.wheel(user_of(win, dll)))) == []


def test_condas_and_wines_folders_give_nothing(win):
    code = sources.extension("GetFileVersionInfoSizeA(0, 0)", "IMPORT int GetFileVersionInfoSizeA(char *, int *);")
    wheel = win.wheel(win.extension("-lversion", code=code, calls=[]))
    for folder in (rig("python-windows"), rig("wine") / "drive_c/windows/system32"):
        assert bundled_names(win.repair(wheel, "-L", folder)) == []


@pytest.mark.parametrize("dll", ["libomp140.x86_64.dll", "libstdc++-6.dll", "icuuc.dll"])
def test_a_dll_in_the_wheel_gives_way_to_another_of_its_name(win, dll):
    ext, other = user_of(win, dll), named(win, dll, value=1, folder=win.root / "other")
    wheel = win.wheel(ext, {f"pkg/{dll}": named(win, dll)})
    repaired = win.repair(win.wheel(ext))
    assert_trips(wheel, "system-name", f"pkg/{dll}", severity="warning", twin=repaired)
    code = f"import ctypes; ctypes.CDLL('Z:{other}'); import pkg._ext; print(pkg._ext.value())"
    assert [python(code, win.install(one)).stdout.strip() for one in (wheel, repaired)] == ["1", "42"]


@pytest.mark.parametrize(("minor", "severity"), [(28, "warning"), (44, "note")])
def test_microsofts_runtime_is_a_warning_only_if_others_can_crash_on_it(win, minor, severity):
    runtime = rewrite(named(win, "msvcp140.dll"), set_linker(14, minor))
    code = "int dep(void); int main(void) { return dep(); }"
    tool = win.link(win.output("tool.exe"), code, win.import_library("msvcp140.dll", "dep"))
    wheel = win.wheel(user_of(win, "msvcp140.dll"), {"pkg/msvcp140.dll": runtime})
    twin = win.pack({"pkg/tool.exe": tool, "pkg/msvcp140.dll": runtime}, "py3-none-win_amd64")
    assert_trips(wheel, "system-name", "pkg/msvcp140.dll", severity=severity, twin=twin)


def test_an_included_runtime_that_is_linked_too_is_renamed(win):
    named(win, "vcomp140.dll")
    repaired = win.repair(win.wheel(user_of(win, "vcomp140.dll")), "--include", "vcomp140.dll")
    assert not any(name.endswith("/vcomp140.dll") for name in wheels.members(repaired))
    assert win.value(repaired) == 42


@pytest.mark.parametrize("dll", ["ucrtbased.dll", "vcruntime140d.dll", "msvcp140_1d.dll", "vcruntime140_threadsd.dll"])
def test_a_debug_runtime_is_pointed_out(win, dll):
    wheel = win.wheel(user_of(win, dll))
    assert list(findings(wheel)) == ["missing-library"]
    named(win, dll)
    repaired = win.repair(wheel)
    assert "debug runtime" in win.last.err
    assert "debug runtime" in findings(repaired, with_unlicensed=True)["unlicensed"]


def test_two_wheels_never_install_one_runtime_file(win):
    named(win, "libgcc_s_seh-1.dll")
    extension = user_of(win, "libgcc_s_seh-1.dll")

    def bundled(name, member):
        return wheels.manifest(win.repair(win.pack({member: extension, f"{name}/__init__.py": ""}, name=name)))[
            "bundled"
        ]

    assert bundled("a", "_ext.pyd").keys().isdisjoint(bundled("b", "_ext.pyd"))
    # In folders of their own, equal copies have one name, and so load once.
    assert len({member.partition("/")[2] for name in "ab" for member in bundled(name, f"{name}/_ext.pyd")}) == 1
