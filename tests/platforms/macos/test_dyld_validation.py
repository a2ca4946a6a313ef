"""What dyld refuses in a header: `check` finds it by the file's SDK, and `repair` mends what it safely can."""

import struct

import apple_platform
import pytest

from support import sources
from support.checking import assert_trips, findings
from support.macho import BOTH, apple_edit, dependencies, header_objections, slices
from support.rigs import run

POINTER = "int puts(const char *); void *dep(void) { return puts; }"
SYSTEM = "/usr/lib/libSystem.B.dylib"


def without_uuid(mac, sdk):
    return mac.library("dep", "-no_uuid", linker="ld64", sdk=sdk)


def without_libsystem(mac, sdk):
    run("clang", "-target", "arm64-apple-macos11", "-c", mac.source(sources.function("dep")), "-o", mac.build / "dep.o")
    target = ("-arch", "arm64", "-platform_version", "macos", "11.0", sdk, "-headerpad", "0x400")
    run("ld64.lld", *target, "-dylib", mac.build / "dep.o", "-o", mac.output("libdep.dylib"))
    return mac.output("libdep.dylib")


def with_field(path, after, offset, value):
    """Set the 32-bit field that lies `offset` bytes after a segment's or section's name."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(after) + offset, value)
    path.write_bytes(data)
    apple_platform.sign(path)
    return path


def with_writable_constants(mac, sdk, code=POINTER):
    return with_field(mac.library(code=code, linker="ld64", sdk=sdk), b"__DATA_CONST\0", 60, 0)


def with_zero_fill_offset(mac, sdk):
    library = mac.library(code="static int count; int dep(void) { return ++count; }", linker="ld64", sdk=sdk)
    return with_field(library, b"__bss\0", 48, 0x4000)


def with_misaligned_strings(mac, sdk):
    library = mac.library(code=POINTER, linker="ld64", sdk=sdk)
    run("llvm-strip", "-S", library)
    if "string table" not in header_objections(library):
        pytest.skip("this llvm-strip aligns the string table")
    return library


def wheel_of(mac, library):
    return mac.pack({"pkg/libdep.dylib": library}, "py3-none-macosx_11_0_arm64")


def symbols(path):
    return run("llvm-nm", "-m", path).stdout


@pytest.mark.parametrize(
    ("build", "objection", "words", "allowed", "refused"),
    [
        (without_uuid, "uuid", "LC_UUID", "11.3", "12.0"),
        (without_libsystem, "no dylib", "libSystem", "15.2", "15.4"),
        (with_writable_constants, "read-only", "SG_READ_ONLY", "13.3", "26.0"),
        (with_zero_fill_offset, "zero-fill", "zero-fill", "26.0", "27.0"),
        (with_misaligned_strings, "string table", "string table", "26.0", "27.0"),
    ],
)
def test_a_defect_counts_from_its_sdk_on_and_is_mended(mac, build, objection, words, allowed, refused):
    old = wheel_of(mac, build(mac, allowed))
    library = build(mac, refused)
    assert header_objections(library) == [objection]
    wheel, before = wheel_of(mac, library), symbols(library)
    assert_trips(wheel, "dyld-refuses", words, "truewheel repair", twin=old)
    repaired = mac.repair(wheel)
    assert words in mac.last.err and findings(repaired) == {}
    mended = mac.judged(repaired) / "pkg/libdep.dylib"
    assert (header_objections(mended), symbols(mended)) == ([], before)


@pytest.mark.parametrize("sdk", ["0.0", "20.0"])
def test_a_file_with_no_real_sdk_is_held_to_every_rule(mac, sdk):
    twin = wheel_of(mac, with_zero_fill_offset(mac, "16.0"))
    assert_trips(wheel_of(mac, with_zero_fill_offset(mac, sdk)), "dyld-refuses", "no SDK", twin=twin)


def test_a_rule_that_only_some_releases_apply_is_a_warning(mac):
    wheel = wheel_of(mac, with_writable_constants(mac, "14.0"))
    assert_trips(wheel, "dyld-refuses", "some releases", severity="warning", twin=mac.repair(wheel))


def test_a_bundled_library_is_mended_too_and_gets_a_uuid_of_its_own(mac):
    without_uuid(mac, "14.0")
    mac.library("other", "-no_uuid", linker="ld64", sdk="14.0")
    site = mac.judged(mac.repair(mac.wheel(mac.extension(calls=["dep", "other"]))))
    assert len({bytes(one.uuid.uuid) for path in site.glob("pkg/.dylibs/*") for one in slices(path)}) == 2


def test_a_segment_that_may_be_written_to_is_not_made_read_only(mac):
    code = '__attribute__((section("__DATA_CONST,__counter"))) int count = 1; int dep(void) { return ++count; }'
    repaired = mac.repair(wheel_of(mac, with_writable_constants(mac, "26.0", code)))
    assert "warning: pkg/libdep.dylib: has a __DATA_CONST segment" in mac.last.err
    assert "newer linker" in findings(repaired)["dyld-refuses"]


def test_a_defect_stays_and_is_reported_if_the_header_has_no_room_to_mend_it(mac):
    library = mac.library(sdk="14.0", pad="0")
    data = bytearray(library.read_bytes())
    # No linker here both leaves out the UUID and fills the header, so the command becomes an obsolete LC_IDENT.
    struct.pack_into("<I", data, data.index(struct.pack("<2I", 0x1B, 24)), 0x8)
    repaired = mac.repair(wheel_of(mac, bytes(data)))
    assert "warning: pkg/libdep.dylib: has no LC_UUID" in mac.last.err
    assert list(findings(repaired)) == ["dyld-refuses"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [(("-segalign", "1000"), "pages of 16 KiB"), (("-segprot", "__DATA", "rwx", "rwx"), "not rw-")],
)
def test_linker_options_that_dyld_refuses(mac, flags, words):
    options = {"code": "int dep = 1;", "linker": "ld64", "sdk": "26.0"}
    twin = wheel_of(mac, mac.library(**options))
    assert_trips(wheel_of(mac, mac.library("dep", *flags, **options)), "dyld-refuses", words, flags[0], twin=twin)


def test_a_slice_off_its_page_is_moved(mac):
    parts = [mac.library("dep", "-adhoc_codesign", archs=[arch], folder=mac.build / arch) for arch in BOTH]
    fat = mac.output("fat")
    run("llvm-lipo", "-create", *parts, "-segalign", "arm64", "10", "-output", fat)
    assert header_objections(fat) == ["slice offset"]
    wheel = mac.pack({"pkg/libdep.dylib": fat}, "py3-none-macosx_11_0_universal2")
    repaired = mac.repair(wheel)
    assert_trips(wheel, "dyld-refuses", "page boundary", twin=repaired)
    assert header_objections(mac.judged(repaired) / "pkg/libdep.dylib") == []


def linked_twice(mac, name, sdk):
    mac.library(install_name="@rpath/libdep.dylib")
    mac.library("alias", install_name="/alias", code="int unused;")
    extension = mac.extension("-lalias", "-rpath", "@loader_path", sdk=sdk, linker="ld64")
    apple_edit("install_name_tool", "-change", "/alias", name, extension)
    assert header_objections(extension) == ["dylib twice"]
    return mac.wheel(extension, {"pkg/libdep.dylib": mac.libs / "libdep.dylib"})


def test_a_library_that_is_linked_twice_gets_two_spellings(mac):
    wheel = linked_twice(mac, "@rpath/libdep.dylib", "15.0")
    twin = linked_twice(mac, "@rpath/libdep.dylib", "14.5")
    assert_trips(wheel, "dyld-refuses", "links @rpath/libdep.dylib twice", "truewheel repair", twin=twin)
    repaired = mac.repair(wheel)
    assert findings(repaired) == {} and "twice" not in mac.last.err
    names = dependencies(mac.judged(repaired) / "pkg/_ext.so")
    assert names == [SYSTEM, "@loader_path/libdep.dylib", "@loader_path/./libdep.dylib"]


def test_a_system_library_that_is_linked_twice_is_reported_by_the_repair(mac):
    repaired = mac.repair(linked_twice(mac, SYSTEM, "26.0"))
    assert f"warning: pkg/_ext.so: links {SYSTEM} twice" in mac.last.err
    assert "that library once" in findings(repaired)["dyld-refuses"]


@pytest.mark.parametrize(("sdk", "severity"), [("14.5", "warning"), ("15.0", "error"), ("0.0", "error")])
def test_a_repeated_rpath(mac, sdk, severity):
    library = mac.library("dep", "-rpath", "@loader_path", "-rpath", "@loader_path", sdk=sdk)
    wheel = wheel_of(mac, library)
    assert_trips(wheel, "duplicate-rpath", "@loader_path", severity=severity, twin=mac.repair(wheel))


def test_a_bundle_cannot_stand_in_for_a_dylib(mac):
    library = mac.library(install_name="@loader_path/libdep.dylib")
    extension = mac.extension()
    twin = mac.wheel(extension, {"pkg/libdep.dylib": library})
    bundle = mac.link(mac.output("bundle"), sources.function("dep"), "-bundle")
    assert_trips(mac.wheel(extension, {"pkg/libdep.dylib": bundle}), "dyld-refuses", "not a dylib", twin=twin)


def test_one_defect_in_many_files_and_slices_is_one_finding(mac):
    library = mac.library("dep", "-no_uuid", linker="ld64", archs=BOTH)
    apple_platform.sign(library)
    wheel = mac.pack({f"pkg/lib{name}.dylib": library for name in "abc"}, "py3-none-macosx_11_0_universal2")
    text = findings(wheel)["dyld-refuses"]
    assert text.count("LC_UUID") == 1 and all(f"pkg/lib{name}.dylib" in text for name in "abc")
