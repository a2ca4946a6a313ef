"""`--debug-dir`, judged by gdb and LLVM."""

import re
import shutil
import sys
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.checking import findings
from support.compiled_project import make_project
from support.elf import AARCH64, GOLD, I686, LLD, NATIVE, S390X, ElfWorkshop, bundled, complaints
from support.pe import bundled as bundled_dll
from support.pe import value_in
from support.rigs import run
from support.workshop import cli

CRASH = """static __attribute__((noinline)) int deep(volatile int *address) {
    return *address;
}
int dep(void) { return deep(0) + 1; }
"""


def kept(folder="symbols"):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def gdb(*arguments, folder=None):
    settings = ["-iex", f"set debug-file-directory {Path(folder or 'nowhere').absolute()}"]
    result = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", *settings, *arguments, check=False)
    return result.stdout + result.stderr


def backtrace(site, folder=None):
    code = f"import sys; sys.path.insert(0, {str(site)!r}); import pkg._ext; pkg._ext.value()"
    return gdb("-ex", "run", "-ex", "bt 3", "--args", sys.executable, "-c", code, folder=folder)


def sections(path):
    return re.findall(r"\] (\.\S+)", run("readelf", "-SW", path).stdout)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_gdb_gives_the_line_of_a_crash(elf, build_id):
    elf.library("dep", CRASH, "-g", f"-Wl,--build-id={build_id}")
    wheel = elf.wheel(elf.extension("-g", f"-Wl,--build-id={build_id}"))
    repaired = elf.repair(wheel, "--debug-dir", "symbols")
    assert "symbols   2 files in symbols" in elf.last.out
    site = elf.install(repaired)
    assert not {".debug_info", ".symtab"} & {*sections(bundled(site, "dep")), *sections(site / "pkg/_ext.so")}
    crash = r"#0 .* in deep \(address=0x0\) at \S+\.c:2\n#1 .* in dep \(\) at \S+\.c:4\n#2 .* at \S+\.c:\d"
    assert "SIGSEGV" in (plain := backtrace(site)) and not re.search(crash, plain)
    assert re.search(crash, backtrace(site, "symbols"))
    # By the debug link alone, whose checksum gdb compares.
    for file in kept():
        shutil.copy(file, site / "pkg")
        shutil.copy(file, site / "demo.libs")
    assert re.search(crash, backtrace(site))


@pytest.mark.parametrize("toolchain", [NATIVE, GOLD, LLD, AARCH64, I686, S390X], ids=lambda one: " ".join(one.compiler))
def test_every_kind_of_elf_file_stays_sound(tmp_path, toolchain):
    elf = ElfWorkshop(tmp_path, toolchain)
    before = complaints(elf.library("dep", None, "-g", "-gz", "-Wl,--build-id=none"))
    library = elf.library("top", None, calls=["dep"], folder=elf.build)
    site = elf.install(elf.repair(elf.pack({"pkg/libtop.so": library}), "--debug-dir", "symbols"))
    stripped = bundled(site, "dep")
    assert complaints(stripped) <= before
    (build_id,) = re.findall(r"Build ID: (\w+)", run("readelf", "-n", stripped).stdout)
    assert complaints(Path(f"symbols/.build-id/{build_id[:2]}/{build_id[2:]}.debug")) <= before
    address = re.search(r"(\w+) T dep", run("llvm-nm", "-D", stripped).stdout)[1]
    shutil.copy(Path(f"symbols/.build-id/{build_id[:2]}/{build_id[2:]}.debug"), stripped.parent)
    assert re.search(r"source\d+\.c:\d", run("llvm-symbolizer", "-e", stripped, f"0x{address}").stdout)


def test_the_wheel_and_the_symbols_are_the_same_each_time(elf):
    elf.library("dep", None, "-g", "-Wl,--build-id=none")
    wheel = elf.wheel(elf.extension("-g"))
    one, two = (elf.repair(wheel, "--debug-dir", name, "-j", jobs) for name, jobs in (("one", 1), ("two", 4)))
    assert one.read_bytes() == two.read_bytes() and elf.value(one) == 42
    assert [file.read_bytes() for file in kept("one")] == [file.read_bytes() for file in kept("two")]


def test_a_second_repair_keeps_the_fuller_file(elf):
    elf.library("dep", None, "-g")
    first = elf.repair(elf.wheel(elf.extension("-g")), "--debug-dir", "symbols", "--strip", "debug")
    before = {file: file.read_bytes() for file in kept()}
    site = elf.install(elf.repair(first, "--debug-dir", "symbols"))
    assert {file: file.read_bytes() for file in kept()} == before
    assert "source" in gdb("-ex", "info line dep", bundled(site, "dep"), folder="symbols")


def test_a_failure_or_a_dry_run_keeps_nothing(elf):
    elf.library("dep", None, "-g")
    wheel = elf.wheel(elf.extension("-g"))
    elf.refusal(wheel, "--debug-dir", "symbols", "--max-size", "1 kB")
    assert cli("repair", wheel, "-L", elf.libs, "--debug-dir", "symbols", "--dry-run").status == 0
    assert kept() == []
    Path("file").touch()
    assert cli("repair", wheel, "-L", elf.libs, "--debug-dir", "file").status == 2
    assert "file/below: cannot be written" in elf.refusal(wheel, "--debug-dir", "file/below")


def test_nothing_to_keep_is_a_warning(elf, mac):
    elf.library("dep", None, "-s")
    mac.library()
    for shop, extension in ((elf, elf.extension("-s")), (mac, mac.extension())):
        result = truewheel.repair(shop.wheel(extension), lib_path=[shop.libs], debug_dir="symbols")
        assert "debug-files" in [finding.code for finding in result.findings] and result.debug_files == ()


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id",)])
@pytest.mark.parametrize("options", [(), ("--strip", "debug")])
def test_mingw(win, flags, options):
    original = win.library("dep", "-g", *flags).stat().st_size
    site = win.install(win.repair(win.wheel(win.extension("-g", *flags)), "--debug-dir", "symbols", *options))
    dll = bundled_dll(site, "dep")
    assert value_in(site) == 42 and dll.stat().st_size < original * 0.6
    line = r'Line \d+ of "\S+source\d+\.c"'
    assert not re.search(line, gdb("-ex", "info line dep", dll))
    if flags:
        assert re.search(line, gdb("-ex", "info line dep", dll, folder="symbols"))
    for file in kept():
        shutil.copy(file, dll.parent)
    assert re.search(line, gdb("-ex", "info line dep", dll))


def guid_of(pdb):
    return re.search(r"GUID: \{(.*)\}", run("llvm-pdbutil", "dump", "--summary", pdb).stdout)[1].replace("-", "")


def test_build_keeps_the_symbols(index, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-g")
    (wheel,) = [one for one in truewheel.build(make_project(), debug_dir="symbols").built if one.name.endswith(".whl")]
    (extension,) = wheels.install(wheel.path, "env").glob("*.so")
    assert wheel.status == "verified" and ".debug_info" not in run("readelf", "-S", extension).stdout
    assert any(".debug_info" in run("readelf", "-S", path, check=False).stdout for path in wheel.debug_files)


def test_pdb_files_are_collected(win):
    win.linker = "lld"
    win.library("dep", "/debug", "/pdbaltpath:C:\\build\\dep.pdb")
    extension = win.extension("/debug", "/pdbaltpath:%_PDB%")
    wheel = win.wheel(extension, {"pkg/_ext.pdb": extension.with_suffix(".pdb"), "pkg/protein.pdb": "ATOM"})
    assert (
        cli("show", wheel, "-L", win.libs, "--json").json[0]["debug_size"]
        == extension.with_suffix(".pdb").stat().st_size
    )
    repaired = win.repair(wheel, "--debug-dir", "symbols")
    assert [name for name in wheels.members(repaired) if name.endswith(".pdb")] == ["pkg/protein.pdb"]
    assert kept() == [
        Path("symbols", pdb.name, f"{guid_of(pdb)}1", pdb.name)
        for pdb in (extension.with_suffix(".pdb"), win.libs / "dep.pdb")
    ]
    assert cli("delvewheel", "repair", "--include-symbols", "--add-path", win.libs, wheel).status == 0
    (output,) = Path("wheelhouse").iterdir()
    assert wheels.read(output, "demo.libs/dep.pdb") == (win.libs / "dep.pdb").read_bytes()
    shutil.copy(extension.with_suffix(".pdb"), win.libs / "dep.pdb")
    win.repair(wheel, "--debug-dir", "later")
    assert "dep.pdb: is from another build" in win.last.err and len(kept("later")) == 1


def test_show_and_check_say_how_much_is_debug_data(elf):
    filler = elf.source('.section .debug_str\n.fill 2000000\n.section .note.GNU-stack,"",@progbits\n', ".s")
    extension = elf.extension("-g", filler, calls=())
    table = run("size", "-A", extension).stdout
    expected = sum(map(int, re.findall(r"^\.debug\S+ +(\d+)", table, re.MULTILINE)))
    wheel = elf.repair(elf.wheel(extension))
    assert cli("show", wheel, "--json").json[0]["debug_size"] == expected == truewheel.show(extension).debug_size
    assert "2.0 MB  of all that is debug data  99%" in cli("show", wheel).out
    assert "holds 2.0 MB of debug data" in findings(wheel)["debug-data"]
    assert findings(elf.repair(wheel, "--debug-dir", "symbols")) == {}


def split_off(library):
    debug_file = library.with_name(f"{library.name}.debug")
    run("objcopy", "--only-keep-debug", library, debug_file)
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug_file}", library)
    return debug_file


@pytest.mark.parametrize("is_in_wheel", [False, True])
def test_a_debug_link_is_followed(elf, is_in_wheel):
    library = elf.library("dep", CRASH, "-g", "-Wl,--build-id")
    files = {f"pkg/{file.name}": file for file in (library, split_off(library))}
    wheel = elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN"), files if is_in_wheel else {})
    repaired = elf.repair(wheel, "--debug-dir", "symbols")
    assert "debug information" not in elf.last.err
    assert re.search(r"in deep \(address=0x0\) at \S+\.c:2", backtrace(elf.install(repaired), "symbols"))


@pytest.mark.parametrize(("build_id", "why"), [("sha1", "no file of that build"), ("none", "it has no build ID")])
def test_a_debug_link_that_cannot_be_followed_is_a_warning(elf, build_id, why):
    debug_file = split_off(elf.library("dep", CRASH, "-g", f"-Wl,--build-id={build_id}"))
    if build_id == "sha1":
        debug_file.write_bytes(debug_file.read_bytes() + b"changed")
    elf.repair(elf.wheel(elf.extension()), "--debug-dir", "symbols")
    assert f"in libdep.so.debug, which is not kept, since {why}" in elf.last.err
