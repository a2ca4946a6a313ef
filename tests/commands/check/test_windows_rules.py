"""The rules of `check` for binaries, on Windows wheels."""

import pytest

from support import sources
from support.checking import assert_trips, findings
from support.pe import python, rewrite, set_linker
from support.rigs import run


class TestWindows:
    def test_a_missing_library(self, win):
        win.library()
        wheel = win.wheel(win.extension())
        assert_trips(wheel, "missing-library", "dep.dll", twin=win.repair(wheel))

    def test_a_dll_in_a_folder_that_nothing_adds(self, win):
        files = {"pkg/lib/dep.dll": win.library()}
        wheel = win.wheel(win.extension(), files)
        assert_trips(wheel, "unreachable-library", "pkg/lib/dep.dll", twin=win.repair(wheel))

    def test_bin_is_not_the_folder_of_scripts(self, win):
        tool = win.link(win.output("tool.exe"), "int dep(void); int main(void) { return dep(); }", calls=["dep"])
        apart, twin = (
            win.pack(
                {"demo-1.0.data/data/bin/tool.exe": tool, f"demo-1.0.data/{folder}/dep.dll": win.library()},
                "py3-none-win_amd64",
            )
            for folder in ("scripts", "data/bin")
        )
        assert_trips(apart, "unreachable-library", "dep.dll", twin=twin)

    def test_delvewheels_output_passes(self, win):
        win.library()
        run("delvewheel", "repair", win.wheel(win.extension(), name="pkg"), "--add-path", win.libs, "-w", "theirs")
        assert findings("theirs") == {}

    def test_a_dll_that_lacks_the_symbol(self, win):
        ext = win.extension()
        stale, twin = (win.wheel(ext, {"pkg/dep.dll": win.library(name)}) for name in ("other", "dep"))
        assert_trips(stale, "undefined-symbol", "needs dep,", twin=twin)

    def test_the_wrong_architecture(self, win):
        ext = win.extension(calls=[])
        assert_trips(win.wheel(ext, tag="cp310-abi3-win_arm64"), "wrong-arch", "amd64", "arm64", twin=win.wheel(ext))

    def test_an_abi3_extension_that_links_one_python(self, win):
        ext = win.extension(win.import_library("python312.dll", "dep"), code=sources.extension(), calls=[])
        assert_trips(win.wheel(ext), "python-tag", "python312.dll", twin=win.wheel(ext, tag="cp312-cp312-win_amd64"))

    def test_an_old_runtime(self, win):
        def wheel(runtime, compiler):
            dll = rewrite(win.link(win.output("msvcp140.dll"), sources.function("dep")), set_linker(14, runtime))
            ext = win.extension(win.import_library("msvcp140-1.dll", "dep"), code=sources.extension(), calls=[])
            return win.wheel(rewrite(ext, set_linker(14, compiler)), {"pkg/msvcp140-1.dll": dll})

        assert_trips(wheel(30, 40), "old-runtime", "14.30", "14.40", "crash", severity="warning", twin=wheel(30, 30))
        assert_trips(wheel(40, 44), "old-runtime", "14.40", "14.44", severity="note", twin=wheel(44, 44))

    def test_dependent_load_flags(self, win):
        win.linker = "lld"
        files = {
            "pkg/b.dll": win.library("b"),
            "pkg/a.dll": win.library("a", calls=["b"], extra=win.load_config(0x800)),
        }
        wheel = win.wheel(win.extension(calls=["a"]), files)
        assert_trips(wheel, "dependent-load-flags", severity="warning", twin=win.repair(wheel))

    def test_an_ordinal_that_is_not_exported(self, win):
        ext = win.extension(win.import_library("dep.dll", "dep @5 NONAME"), code=sources.extension(), calls=[])
        stale, twin = (
            win.wheel(ext, {"pkg/dep.dll": win.link(win.output("dep.dll"), sources.function("dep"), definition)})
            for definition in (win.source(f"EXPORTS\ndep @{ordinal} NONAME\n", ".def") for ordinal in (4, 5))
        )
        assert_trips(stale, "undefined-symbol", "needs #5,", twin=twin)
        assert (fails_to_load(win, stale), win.value(twin)) == (True, 42)

    def test_a_forwarded_export_that_leads_nowhere(self, win):
        win.linker = "lld"
        files = {"pkg/real.dll": win.library("real")}
        stale, twin = (
            win.wheel(win.extension(), {**files, "pkg/dep.dll": win.link(win.output("dep.dll"), "", *exports)})
            for exports in (["/export:dep=real.gone"], ["/export:dep=real.real", "/export:unused=real.gone"])
        )
        assert_trips(stale, "undefined-symbol", "needs dep,", "dep.dll forwards", "pkg/real.dll", twin=twin)
        assert (fails_to_load(win, stale), win.value(twin)) == (True, 42)

    def test_a_delay_loaded_function_that_is_not_exported(self, win):
        win.linker = "lld"
        wheel = win.wheel(win.extension(delayed=["dep"]))
        win.library("other").replace(win.libs / "dep.dll")
        stale = win.repair(wheel)
        win.library()
        assert_trips(stale, "undefined-symbol", "needs dep,", severity="warning", twin=win.repair(wheel))

    def test_a_symbol_that_a_bundled_dll_lacks_is_pointed_out_by_repair(self, win):
        win.library("other").replace(win.libs / "b.dll")
        win.library("a", calls=["b"])
        repaired = win.repair(win.wheel(win.extension(calls=["a"])))
        assert "a.dll: needs b," in win.last.err and "undefined-symbol" in findings(repaired)

    def test_an_import_without_a_suffix(self, win):
        ext = win.extension(win.import_library("dep.xxx", "dep"), code=sources.extension(), calls=[])
        ext.write_bytes(ext.read_bytes().replace(b"dep.xxx\0", b"dep\0\0\0\0\0"))
        wheel = win.wheel(ext, {"pkg/dep.dll": win.library()})
        assert (findings(wheel), win.value(wheel)) == ({}, 42)

    @pytest.mark.parametrize(
        ("dll", "bad", "good"),
        [
            ("python310.dll", "cp311-cp311", "cp310-cp310"),
            ("python311.dll", "cp311-abi3", "cp311-cp311"),
            ("python311_d.dll", "cp311-cp311", "cp311-cp311d"),
        ],
    )
    def test_a_dll_that_links_another_python(self, win, dll, bad, good):
        code = sources.function("dep", calls=["Py_IsInitialized"])
        files = {"pkg/dep.dll": win.link(win.output("dep.dll"), code, win.import_library(dll, "Py_IsInitialized"))}
        wheel, twin = (win.wheel(win.extension(), files, tag=f"{tag}-win_amd64") for tag in (bad, good))
        assert_trips(wheel, "python-tag", "pkg/dep.dll", dll, twin=twin)

    def test_free_threaded_python_has_no_python3_dll(self, win):
        wheel, twin = (win.wheel(win.extension(calls=[]), tag=f"cp313-{abi}-win_amd64") for abi in ("cp313t", "cp313"))
        assert_trips(wheel, "python-tag", "python3.dll", twin=twin)

    def test_only_imports_from_pythons_dll_are_its_c_api(self, win):
        def wheel(dll):
            code = sources.extension("PyDate_FromDate()", "int PyDate_FromDate(void);")
            return win.wheel(win.extension(win.import_library(dll, "PyDate_FromDate"), code=code, calls=[]))

        assert "abi3" in findings(wheel("PYTHON3.dll"))
        assert list(findings(wheel("helper.dll"))) == ["missing-library"]

    def test_a_program_for_a_windows_that_does_not_exist(self, win):
        future, twin = (
            win.pack(
                {"pkg/tool.exe": win.link(win.output("tool.exe"), "int main(void) {}", flag)}, "py3-none-win_amd64"
            )
            for flag in ("-Wl,--major-subsystem-version,11", "-Wl,--subsystem,console:10.0")
        )
        assert_trips(future, "bad-binary", "subsystem version 11", twin=twin)

    def test_a_dll_that_demands_a_signature(self, win):
        win.library("b")
        demanding = win.library("dep", "-Wl,--forceinteg", calls=["b"])
        wheel = win.wheel(win.extension(), {"pkg/dep.dll": demanding, "pkg/b.dll": win.libs / "b.dll"})
        # The edit of a bundled copy voids any signature, so the demand goes with it.
        assert_trips(wheel, "bad-signature", "pkg/dep.dll", twin=win.repair(win.wheel(win.extension())))

    def test_a_side_by_side_assembly(self, win):
        identity = '<assemblyIdentity type="win32" name="{}" version="1.0.0.0" processorArchitecture="amd64"/>'
        assembly = '<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0">{}</assembly>'

        def wheel(name, files=None, calls=()):
            dependency = f"<dependency><dependentAssembly>{identity.format(name)}</dependentAssembly></dependency>"
            manifest = win.source(assembly.format(dependency), ".manifest")
            return win.wheel(win.extension(win.resources(f'2 24 "{manifest}"\n'), calls=calls), files)

        twin = wheel("Microsoft.Windows.Common-Controls")
        assert_trips(wheel("Microsoft.VC90.CRT"), "missing-library", "Microsoft.VC90.CRT", "_ext.pyd", twin=twin)
        own = assembly.format(identity.format("Own") + '<file name="dep.dll"/>')
        private = wheel("Own", {"pkg/Own/Own.manifest": own, "pkg/Own/dep.dll": win.library()}, ["dep"])
        assert (findings(private), win.value(private)) == ({}, 42)


def fails_to_load(win, wheel):
    return python("import pkg._ext as m; m.value()", win.install(wheel), check=False).returncode != 0


def test_a_function_that_the_claimed_pythons_dll_lacks(win):
    python = win.library("python311", extra="__declspec(dllexport) int PyList_GetItemRef(void) { return 0; }")
    code = "int PyList_GetItemRef(void); __declspec(dllexport) int f(void) { return PyList_GetItemRef(); }"
    wheel = win.pack({"pkg/user.dll": win.library("user", python, extra=code)}, "cp311-cp311-win_amd64")
    assert "PyList_GetItemRef" in findings(wheel)["undefined-symbol"]


def test_a_linked_dll_that_python_also_opens_by_name_keeps_it(win):
    win.library()
    wheel = win.wheel(win.extension(), {"pkg/__init__.py": "import ctypes\nctypes.CDLL('dep.dll')\n"})
    assert win.value(win.repair(wheel)) == 42


def test_repair_warns_of_a_second_copy_of_the_wheels_own_dll(win):
    library = win.library()
    win.repair(win.pack({"_ext.pyd": win.extension(), "libs/dep.dll": library}))
    assert "warning: libs/dep.dll: is copied to dep.dll" in win.last.err
