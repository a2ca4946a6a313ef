import glob
import re
import struct
import sys

import lief
import pytest

import truewheel
from support import sources, wheels
from support.elf import ElfWorkshop
from support.pe import bundled, imports, parse, python, rewrite, set_linker, value_in, windows_python, wine
from support.rigs import REPOSITORY, rig, run
from support.workshop import cli


@pytest.mark.parametrize("linker", ["mingw", "lld"])
def test_the_repaired_wheel_computes_and_the_unrepaired_one_fails(win, linker):
    win.linker = linker
    win.library("b", value=2)
    win.library("a", value=1, calls=["b"])
    wheel = win.wheel(win.extension(calls=["a"]))
    repaired = win.repair(wheel)
    assert "DLL load failed" in python("import pkg._ext", win.install(wheel), check=False).stderr
    assert win.value(repaired) == 3


@pytest.mark.parametrize(("arch", "tag"), [("x86", "win32"), ("arm64", "win_arm64")])
def test_other_architectures_pass_independent_readers(win, arch, tag):
    win.arch, win.linker = arch, "lld"
    win.library("late")
    win.library("a", calls=["late"], delayed=["late"])
    repaired = win.repair(win.wheel(win.extension(calls=["a"]), tag="cp310-abi3-any"))
    assert wheels.platform_tags(repaired) == [tag]
    site = win.install(repaired)
    assert bundled(site, "a").name in imports(site / "pkg/_ext.pyd")
    assert imports(bundled(site, "a"), "DELAY_IMPORT") == [bundled(site, "late").name]
    assert lief.PE.check_layout(lief.PE.parse(str(bundled(site, "a")))) == (True, "")
    assert bundled(site, "late").name in run("llvm-readobj", "--coff-imports", bundled(site, "a")).stdout


def test_cxx_exceptions_cross_dlls(win):
    thrower = '#include <stdexcept>\nextern "C" __declspec(dllexport) int b() { throw std::runtime_error("42"); }'
    catcher = """#include <stdexcept>\n#include <cstdlib>\nextern "C" int b();
        extern "C" __declspec(dllexport) int a() {
            try { return b(); } catch (std::exception &e) { return std::atoi(e.what()); }
        }"""
    win.link(win.output("b.dll"), thrower, suffix=".cpp")
    win.link(win.output("a.dll"), catcher, calls=["b"], suffix=".cpp")
    (runtime,) = glob.glob("/usr/lib/gcc/x86_64-w64-mingw32/*-win32")
    repaired = win.repair(win.wheel(win.extension(calls=["a"])), "-L", runtime)
    assert {"libstdc++-6.dll", "libgcc_s_seh-1.dll"} < set(wheels.manifest(repaired)["bundled"].values())
    assert win.value(repaired) == 42


LAYOUTS = {
    "package": ({"pkg/__init__.py": ""}, "pkg/sub/_ext.pyd"),
    "namespace": ({}, "space/_ext.pyd"),
    "package in a namespace": ({"space/pkg/__init__.py": ""}, "space/pkg/_ext.pyd"),
    "pkgutil namespace": (
        {"space/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"},
        "space/_ext.pyd",
    ),
    "top level": ({}, "_ext.pyd"),
}


@pytest.mark.parametrize("delayed", [[], ["a", "b"]], ids=["static", "delayed"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_package_layout(win, layout, delayed):
    files, member = LAYOUTS[layout]
    win.linker = "lld"
    win.library("b", value=2)
    win.library("a", value=1, calls=["b"], delayed=delayed[1:])
    ext = win.extension(calls=["a"], delayed=delayed[:1])
    assert imports(ext, "DELAY_IMPORT") == [f"{name}.dll" for name in delayed[:1]]
    repaired = win.repair(win.pack({**files, member: ext}))
    assert ("__init__" in "".join(files) and "pkgutil" not in layout) == any(
        ".libs" in m for m in wheels.members(repaired)
    )
    assert win.repair(repaired).read_bytes() == repaired.read_bytes()
    assert win.value(repaired, member.removesuffix(".pyd").replace("/", ".")) == 3


def test_two_wheels_with_different_dlls_of_one_name_share_a_process(win):
    repaired = []
    for name, value in (("one", 1), ("two", 2)):
        win.library(value=value)
        repaired.append(
            win.repair(win.pack({f"{name}/__init__.py": "", f"{name}/_ext.pyd": win.extension()}, name=name))
        )
    code = "import one._ext, two._ext; print(one._ext.value(), two._ext.value())"
    assert python(code, win.install(*repaired)).stdout.split() == ["1", "2"]


def test_forwarded_exports(win):
    win.linker = "lld"
    win.library("real", value=40)
    data = "__declspec(dllexport) int number = 1; __declspec(dllexport) int own(void) { return 1; }"
    win.link(win.output("dep.dll"), data, "/export:dep=real.real")
    code = sources.extension("dep() + own() + number", "int dep(void), own(void); __declspec(dllimport) int number;")
    ext = win.extension(win.import_library("dep.dll", "dep", "own", "number DATA"), code=code, calls=[])
    site = win.install(win.repair(win.wheel(ext)))
    forwarders = [symbol.forwarder for symbol in parse(bundled(site, "dep")).DIRECTORY_ENTRY_EXPORT.symbols]
    assert [text.decode() for text in forwarders if text] == [f"{bundled(site, 'real').stem}.real"]
    assert value_in(site) == 42


def test_names_of_any_length_and_case(win):
    name = "long" * 30
    win.library(name).rename(win.libs / f"{name.upper()}.DLL")
    assert win.value(win.repair(win.wheel(win.extension(calls=[name])))) == 42


@pytest.mark.parametrize("spare_headers", range(13))
def test_symbols_survive_with_or_without_room_in_the_headers(win, spare_headers):
    """Thirteen section counts in a row include one that fills the headers to the last entry."""
    extra = "".join(f'__attribute__((section(".s{i}"), used)) int filler{i} = 1;' for i in range(spare_headers))
    win.library("b", value=2)
    original = win.library("a", "-Wl,--build-id", value=1, calls=["b"], extra=extra)
    before, symbols = parse(original), run("llvm-nm", original).stdout
    assert before.FILE_HEADER.PointerToSymbolTable >= before.get_overlay_data_start_offset()
    site = win.install(win.repair(win.wheel(win.extension(calls=["a"]))))
    after = parse(bundled(site, "a"))
    assert (after.get_overlay(), run("llvm-nm", bundled(site, "a")).stdout) == (before.get_overlay(), symbols)
    assert after.verify_checksum()
    assert after.__data__[after.DIRECTORY_ENTRY_DEBUG[0].struct.PointerToRawData :].startswith(b"RSDS")
    is_full = before.sections[-1].get_file_offset() + 80 > before.OPTIONAL_HEADER.SizeOfHeaders
    assert (after.OPTIONAL_HEADER.SizeOfHeaders > before.OPTIONAL_HEADER.SizeOfHeaders) == is_full
    if is_full or not spare_headers:
        assert value_in(site) == 3


def test_a_voided_authenticode_signature_is_removed(win):
    win.linker = "lld"
    win.library("b", value=2)
    for name, calls in (("a", ["b"]), ("b", [])):
        path = win.library(name, value=1, calls=calls)
        size, certificate = path.stat().st_size, struct.pack("<IHH", 24, 0x200, 2) + b"a certificate..."

        def point_at_certificate(image, size=size):
            image.OPTIONAL_HEADER.DATA_DIRECTORY[4].VirtualAddress = size
            image.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size = 24

        path.write_bytes(rewrite(path, point_at_certificate).read_bytes() + certificate)
    unedited = path.read_bytes()
    site = win.install(win.repair(win.wheel(win.extension(calls=["a"]))))
    assert "a.dll: had an Authenticode signature" in win.last.err and "b.dll: had" not in win.last.err
    assert parse(bundled(site, "a")).OPTIONAL_HEADER.DATA_DIRECTORY[4].Size == 0
    assert b"a certificate" not in bundled(site, "a").read_bytes()
    assert (bundled(site, "b").read_bytes(), value_in(site)) == (unedited, 2)


def test_a_runtime_older_than_the_compiler_is_not_bundled(win):
    for folder, minor in (("old", 16), ("new", 42)):
        script = win.source(f"1 VERSIONINFO\nFILEVERSION 14,{minor},0,0\nBEGIN\nEND\n", ".rc")
        run("x86_64-w64-mingw32-windres", script, f"{script}.o")
        win.library("msvcp140", f"{script}.o", value=minor, folder=win.build / folder)
    wheel = win.wheel(rewrite(win.extension(calls=["msvcp140"]), set_linker(14, 40)))
    message = win.refusal(wheel, "-L", win.build / "old")
    assert f"{win.build}/old/msvcp140.dll (it is version 14.16, older than the 14.40 compiler)" in message
    assert win.value(win.repair(wheel, "-L", win.build / "old", "-L", win.build / "new")) == 42


@pytest.mark.parametrize("flags", [0x2000, 0x800])
def test_dependent_load_flags_are_cleared(win, flags):
    win.linker = "lld"
    win.library("b", value=2)
    original = win.library("a", value=1, calls=["b"], extra=win.load_config(flags))
    assert lief.PE.parse(str(original)).load_configuration.dependent_load_flags == flags
    site = win.install(win.repair(win.wheel(win.extension(calls=["a"]))))
    assert "a.dll: had DependentLoadFlags" in win.last.err
    assert lief.PE.parse(str(bundled(site, "a"))).load_configuration.dependent_load_flags == 0
    assert value_in(site) == 3


def test_a_ctypes_only_package_finds_its_dlls(win):
    win.library()
    files = {"pkg/__init__.py": "", "pkg/core.dll": win.library("core", value=1, calls=["dep"])}
    site = win.install(win.repair(win.pack(files, "py3-none-win_amd64")))
    assert python("import ctypes, pkg; print(ctypes.CDLL(pkg.__path__[0] + '/core.dll').core())", site).stdout == "43\n"


def test_dlls_that_import_each_other_are_bundled(win):
    exported = "__declspec(dllexport) int"
    win.link(win.output("a.dll"), f"int b(int); {exported} a(int n) {{ return n ? b(n) : 40; }}", calls=["b"])
    win.link(win.output("b.dll"), f"int a(int); {exported} b(int n) {{ return a(n - 1) + 1; }}", calls=["a"])
    site = win.install(win.repair(win.wheel(win.extension(calls=["a"], code=sources.extension("a(2)", "int a(int);")))))
    a, b = bundled(site, "a"), bundled(site, "b")
    assert (b.name in imports(a), a.name in imports(b), value_in(site)) == (True, True, 42)


def test_a_dll_elsewhere_in_the_wheel_is_found_without_a_copy(win):
    repaired = win.repair(win.wheel(win.extension(), {"pkg/lib/DEP.dll": win.library()}))
    assert (wheels.manifest(repaired)["bundled"], win.value(repaired)) == ({}, 42)


@pytest.mark.parametrize("folder", ["pkg", "demo-1.0.data/scripts", "demo-1.0.data/data/bin"])
def test_a_programs_dlls_lie_beside_it(win, folder):
    win.library()
    code = '#include <stdio.h>\nint core(void); int main(void) { printf("%d", core()); }'
    files = {
        "pkg/__init__.py": "",
        "pkg/core.dll": win.library("core", value=1, calls=["dep"]),
        f"{folder}/tool.exe": win.link(win.output("tool.exe"), code, calls=["core"]),
    }
    repaired = win.repair(win.pack(files))
    assert len([name for name in wheels.members(repaired) if re.match(f"{folder}/(core|dep-.*).dll", name)]) == 2
    (tool,) = win.install(repaired).parents[2].rglob("tool.exe")
    assert wine(tool).stdout == "43"


def test_included_and_provided_dlls(win):
    other = win.pack({"other/lib/dep.dll": win.library(folder=win.build / "other")}, name="other")
    site = wheels.install(other, win.build / "env")
    win.library("plugin", value=5)
    wheel = win.wheel(win.extension(), metadata="Requires-Dist: other\n")
    assert "--provided-by other" in win.refusal(wheel, "-L", site / "other/lib")
    repaired = win.repair(wheel, "-L", site, "--provided-by", "other", "--include", "plugin.dll")
    code = "import ctypes, pkg._ext; print(pkg._ext.value(), ctypes.CDLL('plugin.dll').plugin())"
    assert python(code, win.install(other, repaired)).stdout.split() == ["42", "5"]


@pytest.mark.parametrize(
    ("dll", "python_tag", "kind"),
    [
        ("KERNEL32.dll", "cp310", "system"),
        ("api-ms-win-crt-heap-l1-1-0.dll", "cp310", "system"),
        ("gdiplus.dll", "cp310", "system"),
        ("python312.dll", "cp312", "interpreter"),
        ("VCRUNTIME140.dll", "cp38", "interpreter"),
        ("vcruntime140_1.dll", "cp39", "interpreter"),
        ("vcruntime140_1.dll", "cp38", "missing"),
        ("msvcp140.dll", "cp310", "missing"),
        ("vcomp140.dll", "cp310", "missing"),
        ("libcrypto.dll", "cp310", "missing"),
        ("nvcuda.dll", "cp310", "external"),
    ],
)
def test_what_stays_out(win, dll, python_tag, kind):
    win.linker = "lld"
    ext = win.extension(win.import_library(dll, "dep"), code=sources.extension(), calls=[])
    needs = truewheel.show(win.wheel(ext, tag=f"{python_tag}-abi3-win_amd64")).libraries[0].needs
    assert {need.name: need.kind for need in needs}[dll] == kind


def test_a_cut_dll_and_a_text_that_starts_like_one(win):
    ext = win.extension(calls=[])
    win.repair(win.wheel(ext, {"pkg/countries.txt": "MZ Mozambique\n" * 20}))
    for size in (100, 300, 5000):
        assert "pkg/_ext.pyd: is not a valid binary" in win.refusal(win.wheel(ext.read_bytes()[:size]))


def six_libraries(shop, suffix):
    for index, name in enumerate("uvwxyz"):
        shop.library(name, calls="uvwxyz"[:index])
    files = {f"pkg/_{name}{suffix}": shop.extension(calls=[name, "u"], name=f"_{name}") for name in "xyz"}
    return shop.pack({"pkg/__init__.py": "", **files})


def test_a_repair_gives_the_same_bytes_every_time(win):
    win.assert_reproducible(six_libraries(win, ".pyd"))


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_truewheel_itself_gives_the_same_bytes_on_windows(win, tmp_path, system):
    shop = ElfWorkshop(tmp_path / "elf") if system == "linux" else win
    wheel = six_libraries(shop, ".so" if system == "linux" else ".pyd")
    command = ("-m", "truewheel", "repair", f"Z:{wheel}", "-L", f"Z:{shop.libs}", "-w", "on-windows")
    wine(windows_python(), "-B", *command, env={"PYTHONPATH": f"Z:{REPOSITORY}/src"}, cwd=tmp_path)
    (theirs,) = (tmp_path / "on-windows").iterdir()
    assert theirs.read_bytes() == shop.repair(wheel).read_bytes()


def test_inspirefaces_missing_runtime(win):
    (published,) = rig("inspireface").glob("*win_amd64.whl")
    assert "MSVCP140.dll: was not found" in cli("show", published).err
    repaired = win.repair(published, "-L", rig("python-windows") / "redist")
    # The package's own import needs numpy, so only its first lines are run: the hook.
    code = """if True:
        import ctypes, glob, os
        path = os.path.abspath("inspireface/__init__.py")
        exec(open(path).read().rpartition("# truewheel: end")[0], {"__file__": path})
        library = ctypes.CDLL(os.path.abspath(*glob.glob("inspireface/**/*.dll", recursive=True)))
        version = (ctypes.c_int * 3)()
        library.HFQueryInspireFaceVersion(version)
        print(*version)"""
    assert "FileNotFoundError" in python(code, win.install(published), check=False).stderr
    assert python(code, win.install(repaired)).stdout.split() == ["1", "2", "4"]


def test_the_list_of_system_dlls_is_what_its_script_writes(tmp_path):
    run(sys.executable, REPOSITORY / "scripts/update-windows-dlls", tmp_path / "list")
    assert (tmp_path / "list").read_text() == (
        REPOSITORY / "src/truewheel/platforms/windows/system_dlls.txt"
    ).read_text()


def test_a_programs_dlls_do_not_get_pythons_runtime(win):
    win.library("vcruntime140_1")
    files = {
        "pkg/core.dll": win.library("core", calls=["vcruntime140_1"]),
        "pkg/_ext.pyd": win.extension(calls=["core"]),
    }
    tool = win.link(win.output("tool.exe"), "int core(void); int main(void) { return core(); }", calls=["core"])
    assert wheels.manifest(win.repair(win.pack(files)))["bundled"] == {}
    assert list(wheels.manifest(win.repair(win.pack({**files, "pkg/tool.exe": tool})))["bundled"].values()) == [
        "vcruntime140_1.dll"
    ]
