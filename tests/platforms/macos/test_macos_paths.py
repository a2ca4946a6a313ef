"""Install names and rpaths that are stray, ambiguous or in the wrong case, and the floors that tags cannot name."""

import pytest

from support import wheels
from support.checking import assert_trips, findings
from support.macho import BOTH, dependencies, resolve, rpaths

EXTERNAL = ("--external", "libdep*")


@pytest.mark.parametrize(
    ("name", "rpath"), [("@rpath/libDep.dylib", "@loader_path/lib"), ("@rpath/libdep.dylib", "@loader_path/Lib")]
)
def test_a_path_in_another_letter_case_works_on_most_volumes(mac, name, rpath):
    files = {"pkg/lib/libdep.dylib": mac.library(install_name=name)}
    wheel = mac.wheel(mac.extension("-rpath", rpath), files)
    repaired = mac.repair(wheel, search=False)
    assert_trips(wheel, "letter-case", "pkg/lib/libdep.dylib", severity="warning", twin=repaired)
    mac.judged(repaired)


@pytest.mark.parametrize(
    ("name", "calls", "severity"),
    [
        ("@rpath/libdep.dylib", ["dep"], "warning"),
        ("@loader_path/libdep.dylib", ["dep", "dlopen"], "warning"),
        ("@loader_path/libdep.dylib", ["dep"], "note"),
    ],
)
def test_a_stray_rpath_is_a_warning_where_dyld_follows_it(mac, name, calls, severity):
    mac.archs = BOTH
    files = {"pkg/libdep.dylib": mac.library(install_name=name)}
    extension = mac.extension("-rpath", "/build/lib", "-rpath", "@loader_path", calls=calls, links=["-ldep"])
    wheel = mac.wheel(extension, files, "cp310-abi3-macosx_11_0_universal2")
    assert_trips(wheel, "stray-rpath", "/build/lib", severity=severity, twin=mac.repair(wheel))
    assert findings(wheel)["stray-rpath"].count("\n") == 1


@pytest.mark.parametrize("users_have", ["/opt/homebrew/lib", "@loader_path/../vendor/lib", "@executable_path/../lib"])
def test_an_external_that_is_looked_for_only_on_the_build_machine(mac, users_have):
    mac.library(install_name="@rpath/libdep.dylib")
    flags = ("-rpath", "@loader_path", "-rpath", "/Users/runner/lib")
    wheel, twin = mac.wheel(mac.extension(*flags)), mac.wheel(mac.extension(*flags, "-rpath", users_have))
    assert_trips(wheel, "stray-rpath", "only in /Users/runner/lib", severity="warning", twin=twin, options=EXTERNAL)
    repaired = mac.repair(wheel, *EXTERNAL)
    assert "only in /Users/runner/lib" in mac.last.err and "stray-rpath" in findings(repaired)
    assert "/Users/runner/lib" in rpaths(mac.install(repaired) / "pkg/_ext.so")


def test_an_external_whose_install_name_is_on_the_build_machine(mac):
    mac.library(install_name="/usr/local/lib/libdep.dylib")
    twin = mac.wheel(mac.extension())
    mac.library(install_name="/Users/runner/lib/libdep.dylib")
    wheel = mac.wheel(mac.extension())
    assert_trips(wheel, "stray-rpath", "/Users/runner/lib", severity="warning", twin=twin, options=EXTERNAL)


def test_the_rpath_to_a_missing_library_is_no_second_finding(mac):
    mac.library(install_name="@rpath/libdep.dylib")
    assert list(findings(mac.wheel(mac.extension("-rpath", "/opt/homebrew/lib")))) == ["missing-library"]


def test_a_library_must_be_found_under_each_extension_that_loads_it(mac):
    inner = mac.library("inner", install_name="@rpath/libinner.dylib")
    outer = mac.library(calls=["inner"], install_name="@loader_path/../libdep.dylib")
    files = {"pkg/libdep.dylib": outer, "pkg/a/libinner.dylib": inner}
    files["pkg/a/_ext.so"] = files["pkg/b/_ext.so"] = mac.extension("-rpath", "@loader_path")
    twin = mac.pack({**files, "pkg/b/_ext.so": mac.extension("-rpath", "@loader_path/../a")})
    assert_trips(mac.pack(files), "unreachable-library", "libinner.dylib", twin=twin)


def test_the_users_own_volume_is_not_the_system(mac):
    mac.library(install_name="/System/Volumes/Data/Users/runner/libdep.dylib")
    assert list(findings(mac.wheel(mac.extension()))) == ["missing-library"]


def two_packages(mac, answers):
    files = {}
    for package, answer in zip("ab", answers, strict=True):
        code = f"int dep(void) {{ return {answer}; }}"
        files[f"{package}/libdep.dylib"] = mac.library(install_name="@rpath/libdep.dylib", code=code).read_bytes()
        files[f"{package}/_ext.so"] = mac.extension("-rpath", "@loader_path")
    return files


def test_different_libraries_under_one_rpath_name_are_linked_by_path(mac):
    files = two_packages(mac, [1, 2])
    wheel, equal = mac.pack(files), mac.pack({**files, "b/libdep.dylib": files["a/libdep.dylib"]})
    assert_trips(wheel, "shared-name", "a/libdep.dylib", "b/libdep.dylib", severity="warning", twin=equal)
    repaired = mac.repair(wheel)
    assert findings(repaired) == {}
    site = mac.judged(repaired)
    for extension in (site / "a/_ext.so", site / "b/_ext.so"):
        assert resolve(extension, dependencies(extension)[-1]) == extension.with_name("libdep.dylib")


def test_a_variant_that_the_package_preloads_can_still_take_its_place(mac):
    files = two_packages(mac, [1, 2])
    del files["b/_ext.so"]
    wheel = mac.pack(files)
    assert findings(wheel) == {}
    assert wheels.read(mac.repair(wheel), "a/_ext.so") == wheels.read(wheel, "a/_ext.so")


def test_a_link_that_works_stays_if_the_header_has_no_room_for_a_better_one(mac):
    inner = mac.library("inner", install_name="@rpath/i")
    outer = mac.library(calls=["inner"], install_name="@rpath/libdep.dylib", pad="0")
    extension = mac.extension("-rpath", "@loader_path", "-rpath", "@loader_path/a/long/way/down/the/tree")
    wheel = mac.wheel(extension, {"pkg/libdep.dylib": outer, "pkg/a/long/way/down/the/tree/i": inner})
    assert "@rpath/i" in dependencies(mac.judged(mac.repair(wheel)) / "pkg/libdep.dylib")


@pytest.mark.parametrize(
    ("arch", "minimum", "tag", "rounded_up"),
    [("arm64", "14.4", "14_0", "15_0"), ("x86_64", "10.15.4", "10_15", "11_0")],
)
def test_a_declared_point_release_keeps_the_tag_of_its_major_version(mac, arch, minimum, tag, rounded_up):
    extension = mac.extension(calls=[], archs=[arch], minimum=minimum)
    wheel = mac.wheel(extension, tag=f"cp310-abi3-macosx_{tag}_{arch}")
    declared = ("--support", f"macos={minimum}")
    assert " ".join(declared) in findings(wheel)["false-tag"]
    assert [text.split()[0] for text in findings(wheel, *declared).values()] == ["note"]
    late = mac.repair(wheel)
    assert wheels.platform_tags(late) == [f"macosx_{rounded_up}_{arch}"]
    for source in (wheel, late):
        assert wheels.platform_tags(mac.repair(source, *declared)) == [f"macosx_{tag}_{arch}"]
        assert "admits earlier releases too" in mac.last.err


def test_a_tag_that_shuts_out_the_declared_floor(mac):
    wheel, declared = (
        mac.wheel(mac.extension(calls=[]), tag="cp310-abi3-macosx_14_0_arm64"),
        ("--support", "macos=12"),
    )
    twin = mac.repair(wheel, *declared)
    assert_trips(wheel, "support", "macOS 12.0 cannot install", "macosx_11_0_arm64", twin=twin, options=declared)
    # No arm64 Mac is older than macOS 11.
    assert findings(twin, "--support", "macos=10.13") == {}


def test_files_that_miss_the_declared_floor_alike_are_one_finding(mac):
    files = {f"pkg/lib{name}.dylib": mac.library(name, minimum="14.0") for name in "ab"}
    found = findings(mac.pack(files, "py3-none-macosx_14_0_arm64"), "--support", "macos=12")
    (line,) = found.pop("support").splitlines()
    assert "liba.dylib needs macOS 14.0" in line and "libb.dylib" in line and not found
