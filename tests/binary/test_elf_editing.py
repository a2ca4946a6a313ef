import re
import shutil
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import elf as tools
from support import sources
from support.elf import bundled, call, complaints, dynamic, segments, value_in
from support.rigs import run
from truewheel.binary.elf.editor import ElfEdit
from truewheel.util.pieces import assemble

TOOLCHAINS = ["NATIVE", "GOLD", "LLD", "MUSL", "AARCH64", "I686", "S390X", "POWERPC"]
LINKERS = ["bfd", "gold", "lld"]


def edit(path, output=None, **changes):
    data = path.read_bytes()
    output = output or path
    output.write_bytes(assemble(data, ElfEdit(**changes).apply(data)))
    output.chmod(0o755)
    return output


def assert_congruent(path):
    for load in segments(path, "LOAD"):
        assert load.offset % load.align == load.address % load.align


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_libraries_of_every_word_size_and_byte_order_load_after_an_edit(elf, toolchain):
    elf.toolchain = getattr(tools, toolchain)
    dep, ext = elf.library(), elf.extension()
    out = elf.root / "out"
    (out / "deep").mkdir(parents=True)
    new_dep = edit(dep, out / "deep/librenamed-dependency.so", soname="librenamed-dependency.so")
    new_ext = edit(ext, out / "ext.so", renames={"libdep.so": new_dep.name}, rpath=("$ORIGIN/deep",))
    assert complaints(new_dep) <= complaints(dep)
    assert complaints(new_ext) <= complaints(ext)
    shutil.rmtree(elf.build)
    assert dynamic(new_dep, "SONAME") == [new_dep.name]
    assert elf.probe(new_ext) == 42


@pytest.mark.parametrize("has_sections", [True, False])
@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie"]], ids=["pie", "fixed"])
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_programs_run_after_an_edit(elf, toolchain, flags, has_sections):
    elf.toolchain = getattr(tools, toolchain)
    elf.library().rename(elf.root / "libother.so")
    elf.library()
    original = elf.program(*flags, prelude="char spare[100000];")
    if not has_sections:
        run("llvm-objcopy", "--strip-sections", original)
    program = edit(original, elf.root / "tool", renames={"libdep.so": "libother.so"}, rpath=("$ORIGIN",))
    assert complaints(program) <= complaints(original)
    shutil.rmtree(elf.build)
    assert run(*elf.toolchain.runner, program).stdout == "42 1\n"
    # Older kernels look for the headers at the first segment's address plus e_phoff.
    first, (headers,) = segments(program, "LOAD")[0], segments(program, "PHDR")
    assert headers.address - headers.offset == first.address - first.offset


def test_a_program_with_a_huge_bss_is_not_padded_past_it(elf):
    elf.library()
    original = elf.program(prelude="char spare[500000000];")
    program = edit(original, elf.root / "tool", rpath=(str(elf.libs),))
    assert program.stat().st_size < original.stat().st_size + 10_000
    assert tools.header_offset(program) == tools.header_offset(original)
    assert run(program).stdout == "42 1\n"


@pytest.mark.parametrize("linker", LINKERS)
def test_segments_stay_congruent_with_huge_alignment(elf, linker):
    elf.toolchain = tools.glibc217(f"-fuse-ld={linker}")
    elf.library("b", value=2)
    dep = elf.library("dep", None, "-Wl,-z,max-page-size=0x200000", calls=["b"])
    assert {load.align for load in segments(dep, "LOAD")} == {0x200000}
    size, load_count = dep.stat().st_size, len(segments(dep, "LOAD"))
    repaired = elf.repair(elf.wheel(elf.extension()))
    assert "manylinux_2_5_x86_64" in repaired.name
    site = elf.install(repaired)
    copy = bundled(site, "dep")
    assert len(segments(copy, "LOAD")) == load_count + 1
    assert_congruent(copy)
    assert copy.stat().st_size < size + 10_000
    assert value_in(site, tools.python_on_glibc217(site)) == 44


def test_code_right_after_the_program_headers_survives(elf):
    script = elf.source(
        "SECTIONS { . = SIZEOF_HEADERS; .note.gnu.build-id : { *(.note.gnu.build-id) } .init : { *(.init) }"
        " .text : { *(.text*) } .dynsym : { *(.dynsym) } .rodata : { *(.rodata*) } . = ALIGN(0x1000);"
        " .dynamic : { *(.dynamic) } }",
        ".ld",
    )
    code = """static int flag;
        __attribute__((constructor)) static void set(void) { flag = 42; }
        int dep(void) { return flag; }"""
    dep = elf.library("dep", code, "-fuse-ld=lld", "-Wl,--build-id,--no-rosegment,-z,norelro", f"-Wl,-T,{script}")
    (note,) = segments(dep, "NOTE")
    init = int(re.search(r"\(INIT\)\s+(\w+)", run("readelf", "-d", dep).stdout)[1], 16)
    assert (note.offset, init) == (64 + 56 * len(segments(dep)), note.offset + note.file_size)
    edited = edit(dep, elf.root / "libdep.so", rpath=("$ORIGIN/a/long/path",))
    assert edited.read_bytes()[note.offset : init + 20] == dep.read_bytes()[note.offset : init + 20]
    assert call(edited, "dep") == 42


@pytest.mark.parametrize("linker", LINKERS)
def test_version_needs_follow_the_new_names(elf, linker):
    for name in "abd":
        script = elf.source(f"{name.upper()}_1 {{ global: {name}; }};", ".map")
        elf.library(name, None, f"-Wl,--version-script={script}", value=1)
    ext = elf.extension(f"-fuse-ld={linker}", calls="abd")
    assert len(re.findall(r"File: lib[abd]\.so", run("readelf", "-V", ext).stdout)) == 3
    site = elf.install(elf.repair(elf.wheel(ext)))
    names = {bundled(site, name).name for name in "abd"}
    assert names <= set(dynamic(site / "pkg/_ext.so", "NEEDED"))
    assert names <= set(re.findall(r"File: (\S+)", run("readelf", "-V", site / "pkg/_ext.so").stdout))
    assert value_in(site) == 3


@pytest.mark.slow
def test_a_huge_library_is_edited_in_bounded_memory(elf):
    filler = elf.build / "filler"
    with filler.open("wb") as file:
        file.truncate(750_000_000)
    labels = "".join(f".globl s{index}_{'x' * 1000}\ns{index}_{'x' * 1000}: .byte 0\n" for index in range(30_000))
    stack = '.section .note.GNU-stack,"",@progbits\n'
    data = elf.source(f'.section .rodata\n.incbin "{filler}"\n{labels}{stack}', ".s")
    dep = elf.library("dep", None, data, "-s")
    assert dep.stat().st_size > 780_000_000
    wheel, out = elf.wheel(elf.extension()), elf.root / "out"
    result = run("time", "-f", "%M", sys.executable, "-m", "truewheel", "repair", wheel, "-L", elf.libs, "-w", out)
    assert int(result.stderr.split()[-1]) < 300_000
    (repaired,) = out.iterdir()
    # Once more, now that the library is a member that has to be spooled.
    again = run("time", "-f", "%M", sys.executable, "-m", "truewheel", "repair", repaired, "-w", elf.root / "again")
    assert int(again.stderr.split()[-1]) < 300_000
    assert elf.value(repaired) == 42


@pytest.mark.parametrize("linker", LINKERS)
def test_a_second_edit_extends_the_first_ones_segment(elf, linker):
    dep = elf.library("dep", None, f"-fuse-ld={linker}")
    run("llvm-objcopy", "--strip-sections", dep)  # With no sections to go by, an edit moves the headers.
    before, load_count = complaints(dep), len(segments(dep, "LOAD"))
    edit(dep, soname="libdep-first.so", rpath=("$ORIGIN/one",))
    size = dep.stat().st_size
    assert tools.header_offset(dep) > size // 2
    edit(dep, soname="libdep-second-and-longer.so", rpath=("$ORIGIN/one", "$ORIGIN/two"))
    assert (dynamic(dep, "SONAME"), dynamic(dep, "RPATH")) == (
        ["libdep-second-and-longer.so"],
        ["$ORIGIN/one:$ORIGIN/two"],
    )
    assert len(segments(dep, "LOAD")) == load_count + 1
    assert dep.stat().st_size < size + 100
    assert complaints(dep) <= before
    assert call(dep, "dep") == 42


def test_a_library_that_patchelf_edited_can_be_edited_again(elf):
    elf.library("b", value=2)
    dep = elf.library(calls=["b"])
    ext = elf.extension()
    run("patchelf", "--set-rpath", "/" + "x" * 5000, dep)
    assert elf.value(elf.repair(elf.wheel(ext))) == 44


@pytest.mark.parametrize("strip", ["strip", "llvm-strip"])
@pytest.mark.parametrize("build", ["-g", "-s"])
@pytest.mark.parametrize("linker", LINKERS)
def test_bundled_files_survive_a_later_strip(elf, linker, build, strip):
    elf.library("b", value=2)
    elf.library("dep", None, build, f"-fuse-ld={linker}", calls=["b"])
    site = elf.install(elf.repair(elf.wheel(elf.extension(build, f"-fuse-ld={linker}"))))
    assert value_in(site) == 44
    for path in (bundled(site, "dep"), site / "pkg/_ext.so"):
        run(strip, "-s", path)
        assert_congruent(path)
    assert value_in(site) == 44


def test_the_added_segment_suits_the_targets_pages(elf):
    root = tools.aarch64_root()
    elf.toolchain = tools.AARCH64
    elf.library("dep", None, "-Wl,-z,max-page-size=0x10000")
    site = elf.install(elf.repair(elf.wheel(elf.extension()), "--sysroot", root))
    *old, added = segments(bundled(site, "dep"), "LOAD")
    assert (added.align, added.offset % 0x10000, added.address % 0x10000) == (0x10000, 0, 0)
    assert all(load.address + load.memory_size <= added.address for load in old)
    assert value_in(site, tools.python_on_aarch64()) == 42


def test_a_dead_runpath_gives_way_to_origin(elf):
    elf.library("b", value=2)
    liba = elf.library("a", None, "-Wl,--enable-new-dtags,-rpath,/no/such/dir", value=1, calls=["b"])
    assert dynamic(liba, "RUNPATH") == ["/no/such/dir"]
    site = elf.install(elf.repair(elf.wheel(elf.extension(calls=["a"]))))
    copy = bundled(site, "a")
    assert (dynamic(copy, "RUNPATH"), dynamic(copy, "RPATH")) == ([], ["$ORIGIN"])
    assert b"/no/such" not in copy.read_bytes()
    assert call(copy, "a") == value_in(site) == 3


def test_new_entries_join_the_useful_old_ones(elf):
    elf.library()
    inner = elf.library("inner", value=1, calls=["dep"])
    wheel = elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN", calls=["inner"]), {"pkg/libinner.so": inner})
    site = elf.install(elf.repair(wheel))
    assert dynamic(site / "pkg/_ext.so", "R(?:UN)?PATH") == ["$ORIGIN"]
    assert dynamic(site / "pkg/libinner.so", "RPATH") == ["$ORIGIN/../demo.libs"]
    assert value_in(site) == 43


def test_an_entry_that_leaves_the_wheel_survives(elf):
    elf.library()
    site = elf.install(elf.repair(elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN/../../../../lib"))))
    assert dynamic(site / "pkg/_ext.so", "RPATH") == ["$ORIGIN/../../../../lib:$ORIGIN/../demo.libs"]
    assert value_in(site) == 42


@pytest.mark.parametrize(
    ("calls", "rpath", "value"), [(["dep"], "$ORIGIN:$ORIGIN/../demo.libs", 42), ([], "$ORIGIN", 7)]
)
def test_build_machine_and_current_folder_rpaths_are_removed(elf, calls, rpath, value):
    elf.library()
    ext = elf.extension("-Wl,-rpath,/build/lib::$ORIGIN:lib:", calls=calls)
    assert dynamic(ext, "RUNPATH") == ["/build/lib::$ORIGIN:lib:"]
    site = elf.install(elf.repair(elf.wheel(ext)))
    assert dynamic(site / "pkg/_ext.so", "R(?:UN)?PATH") == [rpath]
    assert "/build/lib" in elf.last.err
    assert value_in(site) == value


def test_erasing_an_old_path_spares_a_symbol_that_shares_its_tail(elf):
    ext = elf.library("x", sources.function("lib") + sources.function("value", 1, ["lib"]), "-Wl,-rpath,/build/lib")
    assert ext.read_bytes().count(b"\0lib\0") == 1  # Only in .symtab's strings.
    assert call(edit(ext, rpath=()), "value") == 43
    assert b"/build" not in ext.read_bytes()


def test_an_executable_stack_is_cleared_with_a_warning(elf):
    dep = elf.library("dep", None, "-Wl,-z,execstack")
    ext = elf.extension("-Wl,-z,execstack")
    assert all("E" in segments(path, "GNU_STACK")[0].flags for path in (dep, ext))
    site = elf.install(elf.repair(elf.wheel(ext)))
    assert all("E" not in segments(path, "GNU_STACK")[0].flags for path in (bundled(site, "dep"), site / "pkg/_ext.so"))
    assert re.search(r"warning: pkg/_ext.so.*executable stack", elf.last.err)
    assert re.search(r"warning: pkg/_ext.so.*executable stack.*\n.*the same goes for \S*libdep.so", elf.last.err)
    assert value_in(site) == 42


def test_a_missing_stack_header_is_added(elf):
    code = ".globl dep\n.type dep,@function\ndep: mov $42, %eax\nret\n"
    dep = elf.compile(elf.output("libdep.so"), code, "-shared", "-nostdlib", suffix=".s")
    assert not segments(dep, "GNU_STACK")
    site = elf.install(elf.repair(elf.wheel(elf.extension())))
    assert segments(bundled(site, "dep"), "GNU_STACK")[0].flags == "RW "
    assert value_in(site) == 42


@pytest.mark.parametrize("has_sections", [True, False])
@pytest.mark.parametrize("linker", LINKERS)
def test_exceptions_unwind_through_an_edited_library(elf, linker, has_sections):
    """The unwinder reads the moved program headers from memory. A small file with a .bss is the hard case."""
    code = """#include <stdexcept>
        static volatile char zeros[8192];
        extern "C" int dep() {
            try { throw std::runtime_error("x"); } catch (std::exception &) { return 42 + zeros[0]; }
        }"""
    flags = ("-shared", "-s", f"-fuse-ld={linker}", "-lstdc++")
    dep = elf.compile(elf.output("libdep.so"), code, *flags, suffix=".cpp")
    wheel = elf.wheel(elf.extension())
    if not has_sections:
        run("llvm-objcopy", "--strip-sections", dep)
    assert elf.value(elf.repair(wheel)) == 42


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_file_without_section_headers(elf, style):
    code = "#include <math.h>\nvolatile double x = 42; int dep(void) { return hypot(x, x - 42); }"
    dep = elf.library("dep", code, "-lm", f"-Wl,--hash-style={style}")
    ext = elf.extension()
    run("llvm-objcopy", "--strip-sections", dep)
    repaired = elf.repair(elf.wheel(ext))
    assert "hypot@GLIBC_2.35" in elf.last.out
    assert elf.value(repaired) == 42


names = st.text("abcxyzé-_.0", min_size=1, max_size=300)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(st.tuples(names, st.lists(names, max_size=3)), min_size=1, max_size=3))
def test_any_run_of_edits_leaves_the_last_one_and_a_working_library(elf, edits):
    library = elf.library("dep", None, "-fuse-ld=lld")
    for soname, folders in edits:
        rpath = tuple(f"$ORIGIN/{folder}" for folder in folders)
        edit(library, soname=soname, rpath=rpath)
    assert dynamic(library, "SONAME") == [soname]
    assert dynamic(library, "RPATH") == ([":".join(rpath)] if rpath else [])
    assert call(library, "dep") == 42
