import pytest

from support import wheels
from support.macho import (
    BOTH,
    cctool,
    cctools_path,
    dependencies,
    install_name,
    resolve,
    rpaths,
    signature_problems,
    slices,
)
from support.rigs import rig, run
from support.workshop import cli

UNIVERSAL = "cp310-abi3-macosx_11_0_universal2"
SYSTEM = "/usr/lib/libSystem.B.dylib"


def contents(path):
    return [(s.name, bytes(s.content)) for binary in slices(path) for s in binary.sections]


@pytest.mark.parametrize(("archs", "platform"), [(["arm64"], "arm64"), (["x86_64"], "x86_64"), (BOTH, "universal2")])
def test_a_chain_of_libraries_is_bundled_and_signed(mac, archs, platform):
    mac.archs = archs
    mac.library("b")
    before = contents(mac.library("a", calls=["b"]))
    repaired = mac.repair(mac.wheel(mac.extension(calls=["a"]), tag=f"cp310-abi3-macosx_11_0_{platform}"), search=False)
    assert wheels.platform_tags(repaired) == [f"macosx_11_0_{platform}"]
    site = mac.judged(repaired)
    liba = site / "pkg/.dylibs/liba.dylib"
    assert set(dependencies(site / "pkg/_ext.so")) == {SYSTEM, "@loader_path/.dylibs/liba.dylib"}
    assert set(dependencies(liba)) == {SYSTEM, "@loader_path/libb.dylib"}
    assert install_name(liba) == "/demo.dylibs/liba.dylib"
    assert contents(liba) == before


def test_the_signature_judge_notices_one_flipped_byte(mac):
    mac.library()
    path = mac.judged(mac.repair(mac.wheel(mac.extension()))) / "pkg/.dylibs/libdep.dylib"
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.write_bytes(data)
    assert "mismatch" in str(signature_problems(path)).lower()


def test_real_libraries(mac):
    real = rig("macos-libraries") / "lib"
    calls = ["png_access_version_number", "WebPGetEncoderVersion"]
    ext = mac.extension("-rpath", real, calls=calls, links=[real / "libpng16.dylib", real / "libwebp.dylib"])
    repaired = mac.repair(mac.wheel(ext), search=False)
    names = {"libpng16.16.dylib", "libz.1.dylib", "libwebp.7.dylib", "libsharpyuv.0.dylib"}
    assert set(wheels.manifest(repaired)["bundled"].values()) == names
    mac.judged(repaired)
    listed = run("delocate-listdeps", repaired, env=cctools_path())
    assert (set(listed.stdout.split()), listed.stderr) == ({f"pkg/.dylibs/{name}" for name in names}, "")


@pytest.mark.parametrize("tight", ["extension", "library"])
def test_a_full_header_is_never_overrun(mac, tight):
    pads = {"extension": "0x400", "library": "0x400", tight: "0"}
    mac.library("b", install_name="b")
    mac.library("a", calls=["b"], install_name="a", pad=pads["library"])
    ext = mac.extension(calls=["a"], pad=pads["extension"])
    for full in slices(ext if tight == "extension" else mac.libs / "liba.dylib"):
        assert min(section.offset for section in full.sections) - 32 - full.header.sizeof_cmds < 8
    for name in "ab":
        (mac.libs / f"lib{name}.dylib").rename(mac.libs / name)
    message = mac.refusal(mac.wheel(ext))
    assert ("pkg/_ext.so" if tight == "extension" else "lib/a") in message and "-headerpad_max_install_names" in message


def test_a_shorter_id_is_chosen_when_only_that_does_not_fit(mac):
    library = mac.library(install_name="dep", pad="0")
    ext, before = mac.extension(), contents(library)
    library.rename(mac.libs / "dep")
    site = mac.judged(mac.repair(mac.wheel(ext)))
    assert (install_name(site / "pkg/.dylibs/dep"), contents(site / "pkg/.dylibs/dep")) == ("/_", before)


def test_rpaths_are_inherited(mac):
    mac.library("b", install_name="@rpath/libb.dylib")
    assert rpaths(mac.library("a", calls=["b"], install_name="@rpath/liba.dylib")) == []
    site = mac.judged(mac.repair(mac.wheel(mac.extension("-rpath", mac.libs, calls=["a"])), search=False))
    assert "@loader_path/libb.dylib" in dependencies(site / "pkg/.dylibs/liba.dylib")


@pytest.mark.parametrize("scheme", ["purelib", "platlib"])
def test_paths_follow_the_installed_layout(mac, scheme):
    mac.library()
    folder = f"demo-1.0.data/{scheme}/pkg"
    site = mac.judged(mac.repair(mac.pack({f"{folder}/__init__.py": "", f"{folder}/sub/_ext.so": mac.extension()})))
    assert "@loader_path/../.dylibs/libdep.dylib" in dependencies(site / "pkg/sub/_ext.so")


def test_a_weak_library_may_be_absent(mac):
    library = mac.library("opt")
    weak = mac.wheel(mac.extension(calls=["opt"], links=["-weak_library", library]))
    strong = mac.wheel(mac.extension(calls=["opt"]))
    library.unlink()
    assert "libopt.dylib: was not found" in mac.refusal(strong)
    ext = mac.judged(mac.repair(weak)) / "pkg/_ext.so"
    assert "note: libopt.dylib: was not found, and is left out because it is optional" in mac.last.err
    assert set(dependencies(ext)) - set(dependencies(ext, weak=False)) == {str(library)}


def test_weak_and_reexported_libraries_keep_their_kind(mac):
    mac.library("a", "-reexport_library", mac.library("b"))
    site = mac.judged(mac.repair(mac.wheel(mac.extension(calls=["b"], links=["-weak-la"]))))
    assert "libb.dylib (compatibility version 0.0.0, current version 0.0.0, reexport)" in (
        cctool("otool", "-L", site / "pkg/.dylibs/liba.dylib").stdout
    )
    assert dependencies(site / "pkg/_ext.so", weak=False) == [SYSTEM]


@pytest.mark.parametrize(("minimum", "tag"), [("14.5", "15_0"), ("14.0", "14_0"), ("15.2", "26_0")])
def test_the_tag_is_rounded_up(mac, minimum, tag):
    mac.library(minimum=minimum)
    wheel = mac.wheel(mac.extension())
    assert wheels.platform_tags(mac.repair(wheel)) == [f"macosx_{tag}_arm64"]
    assert f"_ext.so → libdep.dylib needs macOS {minimum}" in mac.last.out
    assert "claimed macosx_11_0_arm64, which is false" in mac.last.err
    assert f"libdep.dylib needs macOS {minimum}" in mac.refusal(wheel, "--support", "macos=13")


@pytest.mark.parametrize(
    ("intel", "arm", "claim", "tags"),
    [
        ("10.9", "11.0", "any", ["macosx_10_9_universal2"]),
        ("10.13", "12.0", "macosx_10_9_universal2", ["macosx_10_13_x86_64", "macosx_12_0_arm64"]),
        ("12.0", "12.0", "macosx_10_9_universal2", ["macosx_12_0_universal2"]),
        ("10.9", "11.0", "macosx_14_0_universal2", ["macosx_14_0_universal2"]),
        ("10.9", "11.0", "macosx_10_9_arm64", ["macosx_11_0_arm64"]),
        ("10.9", "11.0", "macosx_13_3_arm64", ["macosx_11_0_arm64"]),
    ],
)
def test_every_slice_counts(mac, intel, arm, claim, tags):
    parts = [mac.extension(calls=[], archs=[arch], minimum=low) for arch, low in zip(BOTH, (intel, arm), strict=True)]
    run("llvm-lipo", "-create", *parts, "-output", mac.build / "fat")
    assert wheels.platform_tags(mac.repair(mac.wheel(mac.build / "fat", tag=f"py3-none-{claim}"))) == tags


def test_universal2_needs_both_everywhere(mac):
    thin = mac.wheel(mac.extension(calls=[], archs=["x86_64"]), tag=UNIVERSAL)
    assert wheels.platform_tags(mac.repair(thin)) == ["macosx_11_0_x86_64"]
    assert "there is no arm64 code in pkg/_ext.so" in mac.last.err
    mac.library(archs=BOTH)
    fat = mac.wheel(mac.extension(archs=BOTH), tag=UNIVERSAL)
    mac.library(archs=["x86_64"])
    assert "libdep.dylib (it is for x86_64, not arm64)" in mac.refusal(fat)


def test_a_binary_with_no_file_suffix_is_repaired(mac):
    mac.library(archs=BOTH)
    framework = {"pkg/Foo.framework/Versions/A/Foo": mac.library("foo", calls=["dep"], install_name="@rpath/Foo")}
    repaired = mac.repair(mac.wheel(mac.extension(calls=[], archs=BOTH), framework, UNIVERSAL))
    assert "there is no x86_64 code in pkg/Foo.framework/Versions/A/Foo" in mac.last.err
    assert wheels.platform_tags(repaired) == ["macosx_11_0_arm64"]
    assert "pkg/.dylibs/libdep.dylib" in wheels.members(repaired)


@pytest.mark.parametrize("calls", [["dep"], []])
def test_only_relative_rpaths_stay(mac, calls):
    mac.archs = BOTH
    mac.library()
    entries = ["/build/lib", "lib", "", "@loader_path/libs", "@loader_path/libs"]
    ext = mac.extension(*(word for entry in entries for word in ("-rpath", entry)), calls=calls)
    assert rpaths(ext, "arm64")[:4] == entries[:4]
    site = mac.judged(mac.repair(mac.wheel(ext, tag=UNIVERSAL)))
    assert [rpaths(site / "pkg/_ext.so", arch) for arch in BOTH] == [["@loader_path/libs"]] * 2


def test_each_slice_is_resolved_by_itself(mac):
    parts = []
    for arch in BOTH:
        library = mac.library(archs=[arch], folder=mac.build / arch)
        parts.append(mac.extension(archs=[arch], links=[library]))
    run("llvm-lipo", "-create", *parts, "-output", mac.build / "fat")
    ext = mac.judged(mac.repair(mac.wheel(mac.build / "fat", tag=UNIVERSAL), search=False)) / "pkg/_ext.so"
    for arch in BOTH:
        assert cctool("lipo", "-archs", resolve(ext, dependencies(ext, arch)[-1])).stdout.split() == [arch]


def test_slices_that_the_wheel_is_not_for_are_left_out_of_copies(mac):
    mac.library(archs=BOTH)
    site = mac.judged(mac.repair(mac.wheel(mac.extension())))
    assert cctool("lipo", "-archs", site / "pkg/.dylibs/libdep.dylib").stdout.split() == ["arm64"]


def test_dyld_variables_come_before_and_after_the_path(mac, monkeypatch):
    wheel = mac.wheel(mac.extension(links=[mac.library()]))
    for folder in ("early", "late"):
        mac.library(folder=mac.build / folder)

    def source():
        return cli("show", wheel, "--json").json[0]["libraries"][1]["location"]

    monkeypatch.setenv("DYLD_FALLBACK_LIBRARY_PATH", str(mac.build / "late"))
    assert source() == str(mac.libs / "libdep.dylib")
    (mac.libs / "libdep.dylib").unlink()
    assert source() == str(mac.build / "late/libdep.dylib")
    monkeypatch.setenv("DYLD_LIBRARY_PATH", str(mac.build / "early"))
    assert source() == str(mac.build / "early/libdep.dylib")


def test_frameworks(mac, monkeypatch):
    inner = "Foo.framework/Versions/A/Foo"
    library = mac.library(install_name=f"/Library/Frameworks/{inner}").rename(mac.output(inner, mac.build / "fw"))
    system = mac.library("cf", install_name="/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation")
    monkeypatch.setenv("DYLD_FRAMEWORK_PATH", str(mac.build / "fw"))
    repaired = mac.repair(mac.wheel(mac.extension(links=[library, system])))
    assert wheels.manifest(repaired)["bundled"] == {"pkg/.dylibs/Foo": "Foo"}


def test_programs_and_executable_path(mac):
    mac.library()
    inner = mac.library("inner", install_name="@executable_path/../lib/libinner.dylib")
    tool = mac.link(
        mac.output("tool"), "int inner(void), dep(void); int main() { return inner() + dep(); }", inner, "-ldep"
    )
    site = mac.judged(mac.repair(mac.pack({"pkg/bin/tool": tool, "pkg/lib/libinner.dylib": inner})))
    assert "@loader_path/../../demo.dylibs/libdep.dylib" in dependencies(site / "pkg/bin/tool")


def test_two_names_for_one_library_never_become_one_path(mac):
    library = mac.library()
    alias = mac.library("alias")
    ext = mac.extension(links=[library, alias])
    alias.unlink()
    alias.symlink_to(library)
    names = dependencies(mac.judged(mac.repair(mac.wheel(ext))) / "pkg/_ext.so")
    assert len(set(names)) == len(names) == 3


@pytest.mark.parametrize("platform", ["ios", "ios-simulator"])
def test_ios_code_is_an_error(mac, platform):
    wheel = mac.wheel(mac.extension(calls=[], platform=platform, minimum="14.0"))
    assert "pkg/_ext.so: is for " in mac.refusal(wheel) and "iOS" in mac.last.err


def test_a_link_to_python_is_an_error(mac):
    mac.library(install_name="/Library/Frameworks/Python.framework/Versions/3.12/Python")
    wheel = mac.wheel(mac.extension())
    assert "-undefined dynamic_lookup" in mac.refusal(wheel)
    shown = cli("show", wheel)
    assert shown.status == 1 and "would load a second Python" in shown.err


def test_an_external_keeps_the_rpath_that_finds_it(mac):
    mac.library(install_name="@rpath/libdep.dylib")
    repaired = mac.repair(mac.wheel(mac.extension("-rpath", "/opt/vendor/lib")), "--external", "libdep*")
    assert rpaths(mac.install(repaired) / "pkg/_ext.so") == ["/opt/vendor/lib"]


def test_a_broken_signature_is_replaced_even_with_nothing_else_to_edit(mac):
    data = bytearray(mac.extension(calls=[]).read_bytes())
    data[9000] ^= 1
    mac.judged(mac.repair(mac.wheel(bytes(data))))
    assert "had an invalid signature" in mac.last.err


def test_java_classes_and_static_libraries_are_not_binaries(mac):
    run("clang", "-target", "arm64-apple-macos11", "-c", mac.source("int x;"), "-o", mac.build / "x.o")
    files = {"pkg/A.class": bytes.fromhex("cafebabe00000034") + bytes(100), "pkg/x.o": mac.build / "x.o"}
    mac.repair(mac.wheel(mac.extension(calls=[]), files))
    assert mac.last.err == ""


def test_a_repair_gives_the_same_bytes_every_time(mac):
    mac.archs = BOTH
    for index, name in enumerate("uvwxyz"):
        mac.library(name, calls="uvwxyz"[:index])
    files = {f"pkg/_{name}.so": mac.extension(calls=[name, "u"], name=f"_{name}") for name in "xyz"}
    mac.assert_reproducible(mac.pack(files, UNIVERSAL))


@pytest.mark.parametrize(("claim", "needs"), [("macosx_11_0_arm64", "14"), ("macosx_12_0_x86_64", "15")])
def test_inspirefaces_false_tags(mac, claim, needs):
    (published,) = rig("inspireface").glob(f"*{claim}.whl")
    assert f"claims {claim}, which is false: libInspireFace.dylib needs macOS {needs}.0" in cli("show", published).err
    assert wheels.platform_tags(mac.repair(published)) == [f"macosx_{needs}_0_{claim.split('_', 3)[3]}"]


def test_a_program_that_links_the_build_machines_python(mac):
    mac.library(install_name="/opt/homebrew/Python.framework/Versions/3.12/Python")
    wheel = mac.pack({"pkg/tool": mac.link(mac.output("tool"), "int dep(void); int main() { return dep(); }", "-ldep")})
    assert "--external" in mac.refusal(wheel)
    assert wheels.manifest(mac.repair(wheel, "--external", "Python"))["external"] == ["Python"]


def test_an_inherited_rpath_that_finds_an_external_stays(mac):
    mac.library("vendor", install_name="@rpath/libvendor.dylib")
    mac.library(calls=["vendor"])
    repaired = mac.repair(mac.wheel(mac.extension("-rpath", "/opt/vendor/lib")), "--external", "libvendor*")
    assert "stray-rpath" not in cli("check", repaired).out
    assert rpaths(mac.judged(repaired) / "pkg/_ext.so") == ["/opt/vendor/lib"]


def test_a_bundle_can_be_included_and_another_devices_says_why_not(mac):
    wheel = mac.wheel(mac.extension(calls=[]))
    phone = mac.library("phone", platform="ios", minimum="14.0")
    assert "it is for iOS" in mac.refusal(wheel, "--include", phone)
    repaired = mac.repair(wheel, "--include", mac.extension(calls=[], name="plugin"))
    assert (mac.judged(repaired) / "pkg/.dylibs/plugin.so").is_file()


def test_a_program_that_moves_keeps_its_way_to_the_environments_libraries(mac):
    mac.library()
    code = "int dep(void); int main(void) { return dep(); }"
    tool = mac.link(mac.output("tool"), code, "-ldep", "-rpath", "@executable_path/../lib")
    site = mac.judged(mac.repair(mac.pack({"demo-1.0.data/scripts/tool": tool})))
    (entry,) = rpaths(site / "demo.scripts/tool")
    assert (site / entry.replace("@executable_path", "demo.scripts")).resolve() == site.parents[2] / "lib"
