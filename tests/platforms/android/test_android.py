"""Android wheels, judged by llvm-readelf and auditwheel."""

import json
import os
import shutil
import sys
from pathlib import Path

import lief
import pytest

import truewheel
from support import sources, wheels
from support.android import AndroidWorkshop, assert_bionic_would_load
from support.checking import assert_trips, findings, verify
from support.elf import ElfWorkshop, dynamic
from support.rigs import run
from support.workshop import cli


@pytest.fixture
def phone(tmp_path):
    return AndroidWorkshop(tmp_path)


@pytest.fixture
def sound(phone):
    return phone.wheel(phone.calling("puts"))


@pytest.mark.parametrize("arch", ["aarch64", "x86_64", "armv7l", "i686"])
def test_a_repair_holds_bionics_rules(tmp_path, arch):
    phone = AndroidWorkshop(tmp_path, arch)
    phone.library("inner", file="libc++_shared.so")
    phone.library("dep", sources.function("dep", calls=["inner"]), "-lc++_shared", "-Wl,--pack-dyn-relocs=android")
    wheel = phone.wheel(phone.extension(f"-Wl,--disable-new-dtags,-rpath,{phone.libs}"))
    repaired = phone.repair(wheel, "--strip", "all")
    assert repaired.name == wheel.name and findings(repaired) == {}
    phone.assert_reproducible(wheel)
    site = phone.install(repaired)
    binaries = list(site.rglob("*.so"))
    assert len(binaries) == 3
    for path in binaries:
        assert_bionic_would_load(path, site)
    assert "libpython3.13.so" in dynamic(site / "pkg/_ext.so", "NEEDED")


def test_the_judge_fails_what_bionic_refuses(phone):
    phone.library()
    for flags in ([], ["-Wl,-z,max-page-size=4096"]):
        site = wheels.install(phone.wheel(phone.extension(*flags, calls=() if flags else ["dep"])), phone.fresh("env"))
        with pytest.raises((AssertionError, IndexError)):
            assert_bionic_would_load(site / "pkg/_ext.so", site)


@pytest.mark.parametrize("arch", ["aarch64", "x86_64"])
def test_as_cibuildwheel_calls_auditwheel(tmp_path, arch):
    phone = AndroidWorkshop(tmp_path, arch)
    phone.library(file="libc++_shared.so")
    extension = phone.extension("-lc++_shared", calls=(), code=sources.extension())
    wheel = phone.wheel(extension)
    arguments = ("auditwheel", "repair", "--ldpaths", os.pathsep.join([str(phone.libs), "/absent"]), wheel, "-w")
    assert cli(*arguments, "ours").status == 0
    run(sys.executable, "-m", *arguments, "theirs")
    ours, theirs = Path("ours", wheel.name), Path("theirs", wheel.name)
    # Under one name, a process has one C++ runtime, whichever tool repaired its wheels.
    assert len({name for one in (ours, theirs) for name in wheels.members(one) if name.endswith(".so")}) == 2
    assert findings(theirs) == {}
    shown = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", ours).stdout)
    assert shown["overall_tag"].startswith("android_") and not shown["external_libs"]


def test_this_machines_libraries_are_never_taken(tmp_path, monkeypatch):
    phone = AndroidWorkshop(tmp_path, "x86_64")
    phone.library(), phone.library("zstd", file="libzstd.so.1")
    wheel = phone.wheel(phone.extension("-l:libzstd.so.1"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(phone.libs))
    refusal = phone.refusal(wheel, search=False)
    assert "libdep.so: was not found" in refusal and "libzstd.so.1: was not found" in refusal
    ElfWorkshop(tmp_path).library("dep", "int puts(); int dep(void) { return puts(0); }")
    assert "it is for Linux, not Android" in phone.refusal(wheel)


@pytest.mark.parametrize(
    ("symbol", "flags", "level", "words"),
    [
        ("getifaddrs", [], 24, "getifaddrs@LIBC_N"),
        ("getrandom", [], 28, "getrandom@LIBC_P"),
        ("AAudio_createStreamBuilder", ["-laaudio"], 26, "libaaudio.so"),
        ("puts", ["-Wl,--hash-style=gnu"], 23, "GNU hash"),
        ("puts", ["-Wl,--pack-dyn-relocs=android"], 23, "packed"),
        ("puts", ["-Wl,--pack-dyn-relocs=relr,--use-android-relr-tags"], 28, "RELR"),
        ("puts", ["-Wl,--pack-dyn-relocs=relr"], 30, "RELR"),
    ],
)
def test_the_level_comes_from_the_bytes(phone, symbol, flags, level, words):
    phone.level = 21
    extension = phone.calling(symbol, "-Wl,--hash-style=both", *flags)
    wheel, twin = (phone.wheel(extension, tag=f"cp313-cp313-android_{one}_arm64_v8a") for one in (level - 1, level))
    assert_trips(wheel, "false-tag", words, twin=twin)
    assert phone.repair(wheel).name == twin.name
    assert "is declared" in phone.refusal(wheel, "--support", "android=21")


def test_the_note_thread_local_storage_and_run_paths_raise_the_level(phone):
    def level(extension):
        return wheels.platform_tags(phone.repair(phone.wheel(extension, tag="cp313-cp313-any")))[0].split("_")[1]

    phone.level = 33
    assert level(phone.calling("puts")) == "33"
    phone.level = 21
    both = "-Wl,--hash-style=both"
    assert level(phone.calling("puts", both)) == "21"
    code = sources.extension("own", "__thread int own;")
    assert level(phone.extension("-fno-emulated-tls", calls=(), code=code)) == "29"
    phone.library("dep", None, both)
    assert level(phone.extension(both)) == "24"


def test_a_stricter_claim_is_kept_unless_support_says_otherwise(phone):
    wheel = phone.wheel(phone.calling("puts"), tag="cp313-cp313-android_30_arm64_v8a")
    assert phone.repair(wheel).name == wheel.name and "support" in findings(wheel, "--support", "android=24")
    assert "android_24" in phone.repair(wheel, "--support", "android=24").name


def test_only_a_files_own_runpath_is_followed(phone):
    files = {"pkg/libinner.so": phone.library("inner"), "pkg/libdep.so": phone.library()}
    rpath, runpath = (f"-Wl,--{how}-new-dtags,-rpath,$ORIGIN" for how in ("disable", "enable"))
    twin = phone.wheel(phone.extension(runpath), files)
    assert_trips(phone.wheel(phone.extension(rpath), files), "unreachable-library", "libdep.so", twin=twin)
    phone.library(calls=["inner"])
    wheel = phone.wheel(phone.extension(runpath), files)
    assert_trips(wheel, "unreachable-library", "libinner.so", twin=phone.repair(wheel, search=False))


def test_libpython_must_be_linked(phone, sound):
    unlinked = ElfWorkshop.extension(phone, calls=())
    assert_trips(phone.wheel(unlinked), "undefined-symbol", "only linking libpython", twin=sound)


def test_a_symbol_that_the_c_library_lacks(phone, sound):
    code = sources.extension("puts() + backtrace()", "int puts(), backtrace();")
    assert_trips(phone.wheel(phone.extension(calls=(), code=code)), "undefined-symbol", "backtrace", twin=sound)
    logging = phone.wheel(phone.calling("__android_log_print", "-llog"))
    (checked,) = truewheel.check(logging).files
    assert checked.ok and "liblog.so" in checked.not_examined[0].what


def test_a_library_that_relies_on_another_extensions_link(phone):
    phone.library("inner"), phone.library(code=sources.function("dep", calls=["inner", "puts"]))
    lone = phone.repair(phone.wheel(phone.extension()))
    assert "inner" in phone.last.err and "undefined-symbol" in findings(lone)
    sound = phone.extension(calls=["dep", "inner"], name="sound")
    both, twin = phone.wheel(phone.extension(), {"pkg/sound.so": sound}), phone.pack({"pkg/sound.so": sound})
    assert_trips(phone.repair(both), "unknown-symbol", "pkg/_ext.so", twin=phone.repair(twin), severity="warning")


def test_what_bionic_refuses(phone, sound):
    assert_trips(phone.wheel(phone.calling("puts", "-Wl,-z,max-page-size=4096")), "page-size", "16 KiB", twin=sound)
    text = phone.source(".text\n.quad value\n", ".s")
    relocated = phone.calling("puts", text, "-Wl,-z,notext")
    assert_trips(phone.wheel(relocated), "bionic-refuses", "text relocations", twin=sound)
    writable = phone.calling("puts", phone.source('.section .both,"awx"\n.quad 0\n', ".s"))
    assert_trips(phone.wheel(writable), "bionic-refuses", "writable and executable", twin=sound)
    run("llvm-objcopy", "--strip-sections", bare := phone.calling("puts"))
    assert_trips(phone.wheel(bare), "bionic-refuses", "no section header", twin=sound)
    # As after an editor that moved the table, and left its section header.
    stale = phone.calling("puts")
    parsed, content = lief.parse(str(stale)), bytearray(stale.read_bytes())
    number = [section.name for section in parsed.sections].index(".dynamic")
    content[parsed.header.section_header_offset + 64 * number + 24] ^= 16
    assert_trips(phone.wheel(bytes(content)), "bionic-refuses", "disagrees", twin=sound)


def test_a_library_that_is_linked_by_its_path(phone):
    library = phone.compile(phone.output("libdep.so"), sources.function("dep"), "-shared")
    wheel = phone.wheel(phone.extension(library, calls=(), code=sources.extension()))
    repaired = phone.repair(wheel, search=False)
    assert_trips(wheel, "missing-library", "libdep.so", twin=repaired)
    site = phone.install(repaired)
    assert_bionic_would_load(site / "pkg/_ext.so", site)


def test_linux_code_is_refused_and_a_library_of_data_is_not(tmp_path):
    phone, linux = AndroidWorkshop(tmp_path, "x86_64"), ElfWorkshop(tmp_path)
    data = linux.library("data", "int data = 1;", "-nostdlib", "-Wl,-z,max-page-size=16384")
    assert findings(phone.wheel(phone.calling("puts"), {"pkg/libdata.so": data})) == {}
    glibc = linux.extension(calls=(), code=sources.extension("puts(0)", "int puts();"))
    assert "is for Linux, not Android" in findings(phone.wheel(glibc))["wrong-platform"]
    phone.level = None  # Some linkers write no note.
    assert findings(phone.wheel(phone.calling("puts"))) == {}


def test_the_ndks_runtime_is_credited(phone):
    toolchain = phone.root / "ndk/toolchains/llvm/prebuilt/linux-x86_64"
    folder = toolchain / "sysroot/usr/lib/aarch64-linux-android"
    shutil.copy(phone.library(file="libc++_shared.so", folder=folder), phone.libs)
    (toolchain / "AndroidVersion.txt").write_text("18.0.3\nbased on r522817c\n")
    (toolchain / "NOTICE").write_text("The terms")
    wheel = phone.wheel(phone.extension("-lc++_shared", calls=(), code=sources.extension()))
    repaired = phone.repair(wheel, "-L", folder, search=False)
    assert wheels.read(repaired, "NOTICE") == b"The terms" and b"18.0.3" in wheels.read(repaired, ".cdx.json")
    assert cli("check", repaired, "--strict", "--for", "pypi").status == 0


def test_it_is_never_called_verified(sound):
    verify(sound, status="not verified"), verify(sound, "--oldest", status="not verified")


def test_diff_tells_of_a_raised_level(phone, sound):
    new = phone.repair(phone.wheel(phone.calling("getrandom"), version="2.0"))
    (change,) = truewheel.diff(sound, new).changes
    assert (change.name, change.old, change.new, change.breaks) == (
        "Android arm64_v8a",
        "Android 24",
        "Android 28",
        True,
    )
