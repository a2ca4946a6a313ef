"""`--backport` as a user meets it: what is built here runs on an old glibc, or is refused with the reason."""

import json
import re
import sys

import pytest

import truewheel
from support import sources, wheels
from support.elf import (
    AARCH64,
    GOLD,
    I686,
    LLD,
    MUSL,
    NATIVE,
    ElfWorkshop,
    Toolchain,
    bundled,
    complaints,
    dynamic,
    value_in,
)
from support.glibcs import cxx_neighbour, glibc239, python_on, run_on
from support.rigs import old_desktop_folder, rig, run
from support.workshop import cli

TO_228 = ("--support", "glibc=2.28", "--backport")
TO_217 = ("--support", "glibc=2.17", "--backport")
PRINT_VALUE = "import pkg._ext as m; print(m.value())"

NEW_C = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>
static volatile double three = 3;
static int one = 1, *pointers[200] = {&one, [3] = &one, [70] = &one, [199] = &one};
static void *work(void *result) { return result; }
int dep(void) {
    struct stat status;
    pthread_t thread;
    void *result;
    pthread_create(&thread, 0, work, (void *)34);
    pthread_join(thread, &result);
    int *volatile *table = pointers;
    int ones = *table[0] * *table[3] * *table[70] * *table[199];
    return (long)result + hypot(three, 4) + !stat("/", &status) + (gettid() > 0) + ones * !!dlsym(0, "puts");
}
"""
STREAMS = """
#include <filesystem>
#include <future>
#include <locale>
#include <sstream>
#include <variant>
struct Local { std::string text = "4"; };
extern "C" int dep() {
    std::ostringstream text;
    text << std::async(std::launch::async, [] { static thread_local Local local; return local.text; }).get();
    try { std::filesystem::file_size("/absent"); }
    catch (const std::system_error &error) { text << error.code().value(); }
    const char *a = "a";
    std::use_facet<std::collate<char>>(text.getloc()).transform(a, a + 1);
    return std::get<int>(std::variant<int, float>(std::stoi(text.str())));
}
"""


def cxx_library(elf, code=STREAMS, *flags, name="dep"):
    flags = ("-std=c++17", "-shared", f"-Wl,-soname,lib{name}.so", *flags, "-lstdc++")
    return elf.compile(elf.output(f"lib{name}.so"), code, *flags, suffix=".cc")


def value_on(glibc, site):
    return int(python_on(glibc, site, PRINT_VALUE).stdout)


def program_wheel(elf, *flags, **options):
    return elf.pack({"pkg/tool": elf.program(*flags, **options)})


@pytest.fixture
def too_new(elf):
    elf.library("dep", NEW_C, "-lm")
    return elf.wheel(elf.extension())


@pytest.mark.parametrize("toolchain", [NATIVE, GOLD, LLD], ids=["bfd", "gold", "lld"])
@pytest.mark.parametrize("glibc", ["2.17", "2.28"])
def test_c_runs_on_the_floor_and_here(tmp_path, toolchain, glibc):
    elf = ElfWorkshop(tmp_path, toolchain)
    before = complaints(elf.library("dep", NEW_C, "-lm"))
    wheel = elf.wheel(elf.extension())
    plain, repaired = elf.repair(wheel), elf.repair(wheel, "--support", f"glibc={glibc}", "--backport")
    tag = f"manylinux_{glibc.replace('.', '_')}_x86_64"
    assert tag in wheels.platform_tags(repaired)
    assert truewheel.check(repaired, strict=True, ignore=["unlicensed"]).ok
    assert json.loads(run("auditwheel", "show", "--json", repaired).stdout)["overall_tag"] == "manylinux_2_17_x86_64"
    site = elf.install(repaired)
    assert value_on(glibc, site) == value_in(site) == 42
    assert toolchain is LLD or complaints(bundled(site, "dep")) <= before
    assert "GLIBC_2.3" in python_on(glibc, elf.install(plain), PRINT_VALUE, check=False).stderr
    run("strip", bundled(site, "dep"))
    assert value_on(glibc, site) == 42


@pytest.mark.parametrize(
    "flags",
    [
        ("-Wl,-z,pack-relative-relocs",),
        ("-fuse-ld=lld", "-Wl,--pack-dyn-relocs=relr"),
        ("-Wl,-z,pack-relative-relocs", "-nostartfiles"),
        ("-Wl,-z,mark-plt",),
        ("-Wl,-z,mark-plt,-z,pack-relative-relocs,-z,now",),
    ],
    ids=" ".join,
)
def test_loader_features_are_rewritten(elf, flags):
    linker = elf.output("ld", elf.build / "linker")
    linker.symlink_to(rig("binutils") / "bin/x86_64-conda-linux-gnu-ld")
    original = elf.library("dep", NEW_C, f"-B{linker.parent}", *flags, "-lm")
    before, wheel = complaints(original), elf.wheel(elf.extension())
    assert truewheel.show(wheel, lib_path=[elf.libs]).tags == ("manylinux_2_36_x86_64",)
    repaired = elf.repair(wheel, *TO_217)
    assert "rewritten: " in elf.last.out
    site = elf.install(repaired)
    assert value_on("2.17", site) == value_on("2.28", site) == value_in(site) == 42
    # This elflint takes any section called .relr.dyn for a REL table, and does not know lld's layout.
    assert "lld" in flags[0] or all(".relr.dyn" in line for line in complaints(bundled(site, "dep")) - before)
    run("strip", bundled(site, "dep"))
    assert value_on("2.17", site) == 42


def test_a_gap_between_the_relocations_raises_the_tag_unless_it_is_closed(elf):
    script = elf.source("SECTIONS { .gap : { QUAD(1) } } INSERT AFTER .rela.dyn;", ".ld")
    elf.library("dep", 'int puts(const char *); int dep(void) { return 41 + puts(""); }', f"-Wl,-T,{script}")
    wheel = elf.wheel(elf.extension())
    plain, closed = elf.repair(wheel), elf.repair(wheel, *TO_217)
    assert wheels.platform_tags(plain) == ["manylinux_2_24_x86_64"]
    assert python_on("2.17", elf.install(plain), PRINT_VALUE, check=False).returncode
    assert value_on("2.28", elf.install(plain)) == value_on("2.17", elf.install(closed)) == 42


def test_aarch64_with_packed_relocations_and_vector_calls(tmp_path):
    elf = ElfWorkshop(tmp_path, Toolchain("aarch64", ("clang", "--target=aarch64-linux-gnu", "-fuse-ld=lld")))
    elf.library("vector", "__attribute__((aarch64_vector_pcs)) int vector(void) { return 0; }")
    code = NEW_C + "__attribute__((aarch64_vector_pcs)) int vector(void); int more(void) { return vector(); }"
    elf.library("dep", code, "-Wl,--pack-dyn-relocs=relr", "-lm", "-lvector")
    site = elf.install(elf.repair(program_wheel(elf, "-Wl,--pack-dyn-relocs=relr"), *TO_217))
    assert "BIND_NOW" in run("readelf", "-d", bundled(site, "dep")).stdout
    for glibc in ("2.17", "2.28", "2.39"):
        assert run_on(glibc, "aarch64", site, site / "pkg/tool").stdout == "42 1\n"


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-PIC"), ("-fuse-ld=lld",)], ids=["pie", "no-pie", "lld"])
def test_a_programs_constructors_run_once(elf, flags):
    prelude = """#include <sys/single_threaded.h>
        __attribute__((constructor)) static void start(void) { printf("start %d ", __libc_single_threaded > 1); }"""
    elf.library()
    program = elf.program(*flags, prelude=prelude)
    site = elf.install(elf.repair(elf.pack({"demo-1.0.data/scripts/tool": program}), *TO_217))
    for glibc in ("2.17", "2.28"):
        assert run_on(glibc, "x86_64", site, site / "demo.scripts/tool").stdout == "start 0 42 1\n"
    assert run(site / "demo.scripts/tool").stdout == "start 0 42 1\n"


def test_a_program_keeps_the_data_after_its_end(elf):
    elf.library()
    program = elf.program()
    program.write_bytes(program.read_bytes() + b"payload")
    size = program.stat().st_size
    site = elf.install(elf.repair(elf.pack({"pkg/tool": program}), *TO_228))
    assert run_on("2.28", "x86_64", site, site / "pkg/tool").stdout == "42 1\n"
    assert (site / "pkg/tool").read_bytes()[size - 7 :] == b"payload"


def test_a_cxx_program_can_start_threads_with_the_systems_runtime(elf):
    code = "#include <thread>\nint main() { int n = 1; std::thread([&] { n = 0; }).join(); return n; }"
    program = elf.compile(elf.output("tool"), code, "-O2", "-lstdc++", suffix=".cc")
    site = elf.install(elf.repair(elf.pack({"pkg/tool": program}), *TO_228))
    assert "libstdc++" not in elf.last.out
    run_on("2.28", "x86_64", site, site / "pkg/tool")


@pytest.mark.parametrize("glibc", ["2.17", "2.28"])
def test_cxx17_gets_a_runtime_that_is_safe_beside_the_systems(elf, glibc):
    cxx_library(elf)
    other = cxx_neighbour(elf)
    repaired = elf.repair(elf.wheel(elf.extension()), "--support", f"glibc={glibc}", "--backport", "--no-rename", "*")
    assert "in place of the system's: libstdc++.so.6" in elf.last.out
    assert truewheel.check(repaired, strict=True, ignore=["unlicensed"]).ok
    site = elf.install(repaired)
    other.rename(site / "other.so")
    assert not list(site.glob("*.libs/libgcc_s*"))
    for mode in ("LOCAL", "GLOBAL"):
        theirs = f"import ctypes; other = ctypes.CDLL('./other.so', ctypes.RTLD_{mode}).other; other()"
        ours = f"import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_{mode}); from pkg._ext import value; value()"
        for steps in ((theirs, ours), (ours, theirs)):
            code = "\n".join([*steps, "print(value(), other())"])
            assert python_on(glibc, site, code).stdout == run(sys.executable, "-c", code, cwd=site).stdout == "42 3\n"


def test_cxx_on_aarch64_needs_its_runtime_at_hand(tmp_path):
    elf = ElfWorkshop(tmp_path, AARCH64)
    cxx_library(elf)
    wheel = program_wheel(elf)
    site = elf.install(elf.repair(wheel, *TO_228, "-L", "/usr/aarch64-linux-gnu/lib"))
    assert run_on("2.28", "aarch64", site, site / "pkg/tool").stdout == "42 1\n"


def test_exceptions_pass_through_a_static_unwinder(elf):
    code = 'extern "C" int dep() { try { throw 42; } catch (int value) { return value; } }'
    cxx_library(elf, code, "-static-libgcc", "-Wl,--exclude-libs,ALL", "-l:libstdc++.a")
    site = elf.install(elf.repair(elf.wheel(elf.extension()), *TO_217))
    assert "_dl_find_object: before glibc 2.35" in elf.last.out
    # Every other time, the library lands in the gap between an old loader's own segments.
    assert {value_on("2.17", site) for _ in range(16)} == {value_in(site)} == {42}


def test_cxx_objects_may_not_cross_to_another_runtime(elf):
    cxx_library(
        elf,
        '#include <string>\nint size(std::string text) { return 0; }\nextern "C" int plain() { return 0; }',
        name="far",
    )
    cxx_library(elf, STREAMS + 'int size(std::string); int more() { return size("a"); }', "-lfar")
    said = elf.refusal(elf.wheel(elf.extension()), *TO_228, "--external", "libfar.so")
    assert "_ext.so → libdep.so needs _Z4size" in said and "from libfar.so" in said and "private libstdc++" in said
    cxx_library(elf, STREAMS + 'extern "C" int plain(); int more() { return plain(); }', "-lfar")
    elf.repair(elf.wheel(elf.extension()), *TO_228, "--external", "libfar.so")


RUST = """
use std::{cell::RefCell, collections::HashMap, fs, process, thread};
thread_local!(static TEXT: RefCell<String> = RefCell::new("x".repeat(39)));
#[no_mangle]
pub extern "C" fn dep() -> i32 {
    let length = thread::spawn(|| TEXT.with(|text| text.borrow().len())).join().unwrap();
    let caught = std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err();
    let absent = process::Command::new("/absent").current_dir("/").status().is_err();
    let map = HashMap::from([(fs::metadata("/").unwrap().is_dir(), length)]);
    map[&true] as i32 + caught as i32 + absent as i32 + std::hint::black_box(0f64).exp() as i32
}
fn main() { println!("{}", dep()); }
"""
GO = """package main
import "C"
import ("fmt"; "os/user")
//export dep
func dep() C.int {
    answer := make(chan int)
    go func() { _, failure := user.Lookup("nobody at all"); if failure != nil { answer <- 42 } }()
    return C.int(<-answer)
}
func main() { fmt.Println(dep()) }
"""


def build_rust(elf, output, is_library):
    kind = "cdylib" if is_library else "bin"
    run(
        "rustc",
        "--edition=2021",
        "-O",
        "--crate-name=dep",
        f"--crate-type={kind}",
        elf.source(RUST, ".rs"),
        "-o",
        output,
    )


def build_go(elf, output, is_library):
    mode = "-buildmode=c-shared" if is_library else "-buildmode=default"
    variables = {"GOCACHE": elf.root / "go-cache", "CGO_ENABLED": "1", "GOTOOLCHAIN": "local"}
    run("go", "build", mode, "-o", output, elf.source(GO, ".go"), env=variables)


@pytest.mark.parametrize("build", [build_rust, build_go])
def test_other_languages(elf, build):
    build(elf, elf.output("libdep.so"), True)
    build(elf, elf.output("tool"), False)
    site = elf.install(elf.repair(elf.wheel(elf.extension(), {"pkg/tool": elf.libs / "tool"}), *TO_217))
    for glibc in ("2.17", "2.28"):
        assert value_on(glibc, site) == 42
        assert run_on(glibc, "x86_64", site, site / "pkg/tool").stdout == "42\n"
    assert value_in(site) == 42


def test_the_summary_and_the_wheel_name_each_difference(tmp_path):
    elf = ElfWorkshop(tmp_path, glibc239("x86_64"))
    elf.library(code='#define _GNU_SOURCE\n#include <stdlib.h>\nint dep(void) { return 42 + strtol("0b1", 0, 0); }')
    wheel = elf.wheel(elf.extension())
    repaired = elf.repair(wheel, *TO_228, "--support", "cpu=x86-64-v3")
    assert "differs   __isoc23_strtol: the prefix `0b`" in elf.last.out
    assert f"truewheel verify --oldest {repaired}" in elf.last.out
    (record,) = wheels.manifest(repaired)["backports"]
    (member,) = record["files"]
    assert (record["glibc"], record["rebound"], record["shimmed"]) == ("2.28", ["__isoc23_strtol"], [])
    assert record["differences"][0]["symbols"] == ["__isoc23_strtol"]
    sbom = json.loads(wheels.read(repaired, ".cdx.json"))
    assert "`0b`" in sbom["metadata"]["component"]["pedigree"]["notes"]
    assert [part["name"] for part in sbom["components"] if "pedigree" in part] == [member]
    assert value_on("2.28", elf.install(repaired)) == 42


def test_all_that_has_no_cure_is_listed_at_once(elf):
    elf.library(
        "deep", "int _Fork(void), mbrtoc8(void), stat(void); int deep(void) { return _Fork() + mbrtoc8() + stat(); }"
    )
    elf.library(
        "dep", "int deep(void), totalorder(void); int dep(void) { return deep() + totalorder(); }", "-ldeep", "-lm"
    )
    wheel = elf.wheel(elf.extension())
    said = elf.refusal(wheel, *TO_228)
    assert "_ext.so → libdep.so → libdeep.so needs _Fork@GLIBC_2.34, mbrtoc8@GLIBC_2.36\n" in said
    assert "_ext.so → libdep.so needs totalorder@GLIBC_2.31\n" in said
    assert "--support glibc=2.36" in said
    assert "`--backport` cannot help; 2.35 is blocked by mbrtoc8" in elf.refusal(wheel, "--support", "glibc=2.28")


def test_a_weak_import_may_be_absent_unless_an_older_function_has_its_name(elf):
    weak = "int {0}(void) __attribute__((weak)); int dep(void) {{ return {0} ? 1 : 42; }}"
    elf.library("dep", weak.format("totalorder"), "-Wl,--no-as-needed", "-lm")
    assert "totalorder@GLIBC_2.31" in elf.refusal(elf.wheel(elf.extension()), *TO_228)
    elf.library("dep", weak.format("_Fork"), "-Wl,--no-as-needed", "-lc")
    site = elf.install(elf.repair(elf.wheel(elf.extension()), *TO_228))
    assert (value_on("2.28", site), value_in(site)) == (42, 1)


def test_one_name_under_two_versions(elf):
    code = """double exp(double), old(double); __asm__(".symver old, exp@GLIBC_2.2.5");
        static volatile double zero; int dep(void) { return 40 + exp(zero) + old(zero); }"""
    elf.library("dep", code, "-lm")
    assert value_on("2.17", elf.install(elf.repair(elf.wheel(elf.extension()), *TO_217))) == 42


def test_without_the_flag_the_error_and_show_tell_how_low_it_could_go(elf):
    elf.library("dep", NEW_C + "int thrd_yield(void); int more(void) { return thrd_yield(); }", "-lm")
    wheel = elf.wheel(elf.extension())
    said = elf.refusal(wheel, "--support", "glibc=2.28")
    assert "pass `--backport`" in said and "down to glibc 2.28; 2.27 is blocked by thrd_yield@GLIBC_2.28" in said
    assert "`--backport` can go down only to glibc 2.28" in elf.refusal(wheel, "--support", "glibc=2.17")
    shown = cli("show", wheel, "-L", elf.libs).out
    assert "could go down to glibc 2.28" in shown and "libdep.so needs thrd_yield@GLIBC_2.28" in shown
    reach = cli("show", "--json", elf.libs / "libdep.so").json[0]["backport_reach"]
    assert (reach["glibc"], reach["blocked"], reach["blockers"][0]["platform"]) == ("2.28", "2.27", "glibc 2.28")
    planned = truewheel.show(wheel, lib_path=[elf.libs], support={"glibc": "2.28"}, backport=True, detailed=True)
    assert (planned.tags, planned.findings) == (("manylinux_2_28_x86_64",), ())


@pytest.mark.parametrize(
    ("call", "library", "bundled_at"),
    [
        ("compressBound", "libz.so.1", ()),
        ("crc32_z", "libz.so.1", ("2.17",)),
        ("crc32_combine_gen", "libz.so.1", ("2.17", "2.28")),
        ("XML_ParserCreate", "libexpat.so.1", ()),
        ("XML_SetBillionLaughsAttackProtectionActivationThreshold", "libexpat.so.1", ("2.17", "2.28")),
        ("g_memdup2", "libglib-2.0.so.0", ("2.17", "2.28")),
    ],
)
def test_a_system_library_is_bundled_only_if_the_floors_is_too_old(elf, call, library, bundled_at):
    elf.library("dep", f"void {call}(void); void *used = {call}; int dep(void) {{ return 42; }}", f"-l:{library}")
    wheel = elf.wheel(elf.extension())
    repaired = {glibc: elf.repair(wheel, "--support", f"glibc={glibc}", "--backport") for glibc in ("2.17", "2.28")}
    for glibc, output in repaired.items():
        site = elf.install(output)
        assert (library not in dynamic(bundled(site, "dep"), "NEEDED")) == (glibc in bundled_at)
        old = {"mounts": ("--ro-bind", old_desktop_folder(), "/old"), "env": {"LD_LIBRARY_PATH": "/old"}}
        assert python_on(glibc, site, PRINT_VALUE, **old).stdout == "42\n"


def test_a_private_x11_cannot_serve_the_systems_opengl(elf):
    code = "void XSetIOErrorExitHandler(void), glEnd(void); int dep(void) { XSetIOErrorExitHandler(); glEnd(); }"
    elf.library("dep", code, "-l:libX11.so.6", "-l:libGL.so.1")
    assert "libGL.so.1, which cannot share objects with a private libX11" in elf.refusal(
        elf.wheel(elf.extension()), *TO_228
    )


def test_a_wheel_that_needs_none_is_repaired_as_ever(simple, elf):
    assert elf.repair(simple, *TO_228).read_bytes() == elf.repair(simple, "--support", "glibc=2.28").read_bytes()


def test_it_needs_a_floor_that_it_can_reach(too_new, elf):
    for options, said in (((), "--support glibc=2.28"), (("--support", "glibc=2.12"), "down to glibc 2.17")):
        outcome = cli("repair", too_new, "-L", elf.libs, "--backport", *options)
        assert outcome.status == 2 and said in outcome.err


def test_other_platforms_are_left_alone_or_told_so(tmp_path, win):
    win.library()
    win.repair(win.wheel(win.extension()), "--backport")
    musl = ElfWorkshop(tmp_path / "musl", MUSL)
    musl.library(code='int puts(const char *); int dep(void) { return puts(""); }')
    musl.repair(musl.wheel(musl.extension()), "--backport")
    i686 = ElfWorkshop(tmp_path / "i686", I686)
    i686.library("dep", NEW_C, "-lm")
    assert "Only x86-64 and aarch64" in i686.refusal(i686.wheel(i686.extension()), *TO_228)


def test_the_same_bytes_every_time_with_no_compiler(elf, monkeypatch):
    cxx_library(elf)
    wheel = elf.wheel(elf.extension())
    (elf.root / "pyproject.toml").write_text('[tool.truewheel]\nbackport = true\nsupport.glibc = "2.17"\n')
    elf.assert_reproducible(wheel)
    expected = elf.repair(wheel).read_bytes()
    monkeypatch.setenv("PATH", "")
    assert elf.repair(wheel).read_bytes() == expected


def test_a_repaired_or_backported_wheel_can_go_lower(too_new, elf):
    lower = elf.repair(elf.repair(elf.repair(too_new), "--support", "glibc=2.31", "--backport"), *TO_217, "--strip=all")
    assert [record["glibc"] for record in wheels.manifest(lower)["backports"]] == ["2.31", "2.17"]
    assert truewheel.check(lower, strict=True, ignore=["unlicensed"]).ok
    assert value_on("2.17", elf.install(lower)) == 42


def test_a_changed_runtime_never_has_the_name_of_another_copy(elf):
    code = sources.function("dep", 42, ("omp_get_max_threads",))
    elf.library("dep", code, "-l:libgomp.so.1")
    wheel = elf.wheel(elf.extension())
    outputs = elf.repair(wheel), elf.repair(wheel, *TO_228), elf.repair(wheel, *TO_217)
    copies = {
        (name, wheels.read(one, name)) for one in outputs for name in wheels.members(one) if "libs/libgomp" in name
    }
    assert len({name for name, _ in copies}) == len(copies) > 1


def test_a_weak_need_for_a_version_counts(elf):
    """New linkers mark a version weak if only weak symbols use it, as in most Rust binaries."""
    code = "int gettid(void) __attribute__((weak)); int dep(void) { return gettid && gettid() > 0 ? 42 : 0; }"
    library = elf.library("dep", code, "-Wl,--no-as-needed", "-lc")
    table = int(re.search(r"\.gnu\.version_r +\w+ +\w+ (\w+)", run("readelf", "-SW", library).stdout)[1], 16)
    entry = int(re.search(r"0x(\w+): +Name: GLIBC_2.30", run("readelf", "-V", library).stdout)[1], 16)
    with library.open("r+b") as file:
        file.seek(table + entry + 4)
        file.write(b"\2")
    assert "GLIBC_2.30  Flags: WEAK" in run("readelf", "-V", library).stdout
    wheel = elf.wheel(elf.extension())
    plain, lowered = elf.repair(wheel), elf.repair(wheel, *TO_217)
    assert wheels.platform_tags(plain) == ["manylinux_2_31_x86_64"]
    assert "link time reference" in python_on("2.17", elf.install(plain), PRINT_VALUE, check=False).stderr
    assert value_on("2.17", elf.install(lowered)) == 42


FACETS = """
#include <condition_variable>
#include <locale>
template <int N> struct Facet : std::locale::facet { static std::locale::id id; int number = N; };
template <int N> std::locale::id Facet<N>::id;
template <int N> int alone() { return std::use_facet<Facet<N>>(std::locale({}, new Facet<N>)).number; }
extern "C" int first() { return alone<4>(); }
extern "C" int second() { return alone<2>(); }
extern "C" int dep() {
    std::locale both(std::locale({}, new Facet<4>), new Facet<2>);
    return std::use_facet<Facet<4>>(both).number * 10 + std::use_facet<Facet<2>>(both).number;
}
void wait(std::condition_variable &condition, std::unique_lock<std::mutex> &lock) { condition.wait(lock); }
"""


def test_two_runtimes_do_not_number_one_facet(elf):
    other = cxx_library(elf, FACETS, name="other").rename(elf.root / "other.so")
    cxx_library(elf, FACETS)
    site = elf.install(elf.repair(elf.wheel(elf.extension()), *TO_228))
    assert " std::uncaught_exceptions" in elf.last.out
    code = f"from ctypes import CDLL; a, b = CDLL({str(other)!r}), CDLL({str(bundled(site, 'dep'))!r})\n"
    assert run(sys.executable, "-c", code + "a.first(), b.second(); print(a.dep(), b.dep())").stdout == "42 42\n"


def test_a_private_glib_cannot_serve_a_library_from_outside(elf):
    code = "void g_memdup2(void), g_file_new_for_path(void); int dep(void) { g_memdup2(); g_file_new_for_path(); }"
    elf.library("dep", code, "-l:libglib-2.0.so.0", "-l:libgio-2.0.so.0")
    said = elf.refusal(elf.wheel(elf.extension()), *TO_228, "--external", "libgio*")
    assert "libgio-2.0.so.0, which cannot share objects with a private libglib" in said


def test_the_size_of_a_signal_stack_is_mended_in_every_file(elf):
    elf.library(
        "size", "#define _GNU_SOURCE\n#include <signal.h>\nint size(void) { return SIGSTKSZ >= 8192 ? 41 : 0; }"
    )
    elf.library("dep", "int size(void), gettid(void); int dep(void) { return size() + (gettid() > 0); }", "-lsize")
    assert value_on("2.28", elf.install(elf.repair(elf.wheel(elf.extension()), *TO_228))) == 42


def test_an_absolute_symbol_needs_a_loader_that_knows_it(elf):
    elf.library(
        "dep", NEW_C + "extern char number[]; long get(void) { return (long)number; }", "-lm", "-Wl,--defsym,number=42"
    )
    wheel = elf.wheel(elf.extension())
    assert "the absolute symbol number" in elf.refusal(wheel, *TO_217)
    elf.repair(wheel, *TO_228)


def test_signed_return_addresses_need_an_unwinder_that_knows_them(tmp_path):
    elf = ElfWorkshop(tmp_path, AARCH64)
    code = 'extern "C" int gettid(); struct A { ~A() { gettid(); } }; extern "C" int dep() { A a; return gettid(); }'
    wheel = elf.pack({"pkg/libdep.so": cxx_library(elf, code, "-mbranch-protection=standard", "-nostartfiles")})
    assert "signed return addresses" in elf.refusal(wheel, *TO_217)
    elf.repair(wheel, *TO_228)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_programs_copy_of_a_variable_cannot_be_renamed(elf, linker):
    code = "#include <math.h>\nint main(int count, char **words) { return lgamma(count) + signgam; }"
    wheel = elf.pack(
        {"pkg/tool": elf.compile(elf.output("tool"), code, "-fno-PIC", "-no-pie", f"-fuse-ld={linker}", "-lm")}
    )
    assert "needs __signgam@GLIBC_2.23" in elf.refusal(wheel, *TO_217, "--dry-run")
    assert truewheel.show(wheel).backport_reach.glibc == "2.24"


def test_a_library_that_is_not_at_hand_is_the_only_error(too_new, elf):
    (said,) = re.findall("error: .*", elf.refusal(too_new, *TO_228, search=False))
    assert "libdep.so: was not found" in said
    cxx_library(elf)
    wheel = elf.wheel(elf.extension())
    said = elf.refusal(wheel, *TO_228, "--sysroot", elf.root)
    assert "libstdc++.so.6: must be bundled, since glibc 2.28's" in said and "--external" not in said
    assert "declared to come from outside" in elf.refusal(wheel, *TO_228, "--external", "libstdc++*")


def test_auditwheels_command_line_gives_no_older_tag_than_the_floor(too_new, elf, monkeypatch):
    (elf.root / "pyproject.toml").write_text('[tool.truewheel]\nbackport = true\nsupport.glibc = "2.28"\n')
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
    assert cli("auditwheel", "repair", "--plat", "manylinux_2_34_x86_64", too_new).status == 0
    assert [wheels.platform_tags(one) for one in elf.root.glob("wheelhouse/*")] == [["manylinux_2_28_x86_64"]]
