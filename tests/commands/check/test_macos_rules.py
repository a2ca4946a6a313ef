"""The rules of `check` for binaries, on macOS wheels."""

import pytest

from support.checking import assert_trips, findings
from support.macho import BOTH

UNIVERSAL = "cp310-abi3-macosx_11_0_universal2"


class TestMacOS:
    @pytest.fixture
    def good(self, mac):
        return mac.wheel(mac.extension(calls=[], archs=BOTH), tag=UNIVERSAL)

    def test_a_missing_library(self, mac):
        mac.library()
        wheel = mac.wheel(mac.extension())
        assert_trips(wheel, "missing-library", "libdep.dylib", twin=mac.repair(wheel))

    def test_check_notes_an_absent_weak_library(self, mac, good):
        wheel = mac.wheel(mac.extension(links=["-weak_library", mac.library()]))
        assert_trips(wheel, "optional-library", severity="note", twin=good)

    def test_check_fails_a_minimum_os_above_the_tag(self, mac):
        ext = mac.extension(calls=[], minimum="14.5")
        wrong, right = (mac.wheel(ext, tag=f"cp310-abi3-macosx_{major}_0_arm64") for major in (14, 15))
        assert_trips(wrong, "false-tag", "_ext.so needs macOS 14.5", twin=right)

    def test_check_fails_a_missing_slice(self, mac, good):
        thin = mac.wheel(mac.extension(calls=[], archs=["x86_64"]), tag=UNIVERSAL)
        assert_trips(thin, "false-tag", "no arm64 code in pkg/_ext.so", twin=good)
        mac.library(archs=BOTH, install_name="@loader_path/libdep.dylib")
        fat = mac.extension(archs=BOTH)
        files = {"pkg/libdep.dylib": mac.library(archs=["x86_64"], install_name="@loader_path/libdep.dylib")}
        assert "no arm64 code in pkg/libdep.dylib" in findings(mac.wheel(fat, files, UNIVERSAL))["false-tag"]

    def test_check_reads_a_framework_binary(self, mac, good):
        files = {"pkg/Foo.framework/Versions/A/Foo": mac.library("foo")}
        wheel = mac.wheel(mac.extension(calls=[], archs=BOTH), files, UNIVERSAL)
        assert_trips(wheel, "false-tag", "no x86_64 code in pkg/Foo.framework/Versions/A/Foo", twin=good)

    def test_signatures(self, mac):
        data = bytearray(mac.extension(calls=[]).read_bytes())
        data[9000] ^= 1
        for ext in (bytes(data), mac.extension("-no_adhoc_codesign", calls=[])):
            wheel = mac.wheel(ext)
            assert_trips(wheel, "bad-signature", "arm64", twin=mac.repair(wheel))

    def test_ios_and_libpython(self, mac, good):
        assert_trips(
            mac.wheel(mac.extension("-adhoc_codesign", calls=[], platform="ios", minimum="14.0")),
            "wrong-platform",
            twin=good,
        )
        mac.library(install_name="@rpath/libpython3.12.dylib")
        assert_trips(mac.wheel(mac.extension()), "libpython", twin=good)

    def test_symbols(self, mac, good):
        name = "@loader_path/libdep.dylib"
        inner = mac.library("inner", code="int dep(void) { return 1; }", install_name="@loader_path/libinner.dylib")
        files = {"pkg/libinner.dylib": inner, "pkg/libdep.dylib": mac.library(install_name=name)}
        ext = mac.extension()
        mac.library(code="int other;", install_name=name)
        stale = mac.wheel(ext, files)
        mac.library("dep", "-reexport_library", inner, code="int other;", install_name=name)
        assert_trips(stale, "undefined-symbol", "needs dep,", twin=mac.wheel(ext, files))
        assert_trips(mac.wheel(mac.extension(links=[])), "unknown-symbol", "needs dep;", severity="warning", twin=good)
