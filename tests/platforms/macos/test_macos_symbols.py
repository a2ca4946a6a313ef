"""Symbols are matched by name, library and slice, among what the process loads."""

import pytest

from support import sources
from support.checking import assert_trips, findings
from support.macho import BOTH
from support.rigs import run

UNIVERSAL = "cp310-abi3-macosx_11_0_universal2"
DEP = "@loader_path/libdep.dylib"


@pytest.fixture
def good(mac):
    return mac.wheel(mac.extension(calls=[], archs=BOTH), tag=UNIVERSAL)


def test_a_slice_that_apples_linker_left_without_its_library(mac, good):
    library = mac.library(install_name=DEP)
    extension = mac.extension(archs=BOTH, linker="ld64")
    assert "_dep (dynamically looked up)" in run("llvm-nm", "-m", "-arch", "x86_64", extension).stdout
    assert "needs dep on x86_64" in mac.refusal(mac.wheel(extension, tag=UNIVERSAL))
    other = mac.library(archs=["x86_64"], folder=mac.build / "x86_64", install_name=DEP, code="int other;")
    wheel = mac.wheel(extension, {"pkg/libdep.dylib": mac.universal(library, other)}, UNIVERSAL)
    assert_trips(wheel, "undefined-symbol", "needs dep on x86_64", twin=good)


def test_a_flat_import_that_only_the_sibling_slice_defines(mac, good):
    code = sources.extension("dep()", "int dep(void);\n#ifdef __arm64__\nint dep(void) { return 1; }\n#endif\n", "_ext")
    extension = mac.link(mac.output("_ext.so"), code, "-bundle", "-undefined", "dynamic_lookup", archs=BOTH)
    assert_trips(mac.wheel(extension, tag=UNIVERSAL), "undefined-symbol", "needs dep on x86_64", twin=good)


def test_an_external_library_may_define_what_the_sibling_slice_has(mac):
    vendor = mac.library("vendor", archs=BOTH, install_name="/opt/vendor/libvendor.dylib")
    code = sources.extension("dep()", "int dep(void);\n#ifdef __arm64__\nint dep(void) { return 1; }\n#endif\n", "_ext")
    extension = mac.link(mac.output("_ext.so"), code, "-bundle", "-undefined", "dynamic_lookup", vendor, archs=BOTH)
    assert list(findings(mac.wheel(extension, tag=UNIVERSAL), "--external", "libvendor*")) == ["unknown-symbol"]


def test_a_slice_without_the_init_function(mac, good):
    empty = mac.link(mac.output("empty"), "int other;", "-bundle", archs=["arm64"])
    extension = mac.universal(mac.extension(calls=[], archs=["x86_64"]), empty)
    assert_trips(mac.wheel(extension, tag=UNIVERSAL), "wrong-arch", "arm64 slice exports no PyInit__ext", twin=good)


@pytest.mark.parametrize(
    "code",
    [
        '__attribute__((visibility("hidden"))) int PyInit__ext(void) { return 0; }',
        "int PyInit__ext(void); int f(void) { return PyInit__ext(); }",
    ],
    ids=["hidden", "imported"],
)
def test_only_an_exported_init_function_makes_an_extension(mac, code):
    extension = mac.link(mac.output("_ext.so"), code, "-bundle", "-undefined", "dynamic_lookup")
    assert "_PyInit__ext" in run("llvm-nm", extension).stdout
    assert "no-module-init" in findings(mac.pack({"pkg/_ext.abi3.so": extension}))
    assert findings(mac.pack({"pkg/_ext.abi3.so": mac.extension(calls=[])})) == {}


def test_one_lacking_symbol_in_both_slices_is_one_finding(mac):
    mac.archs = BOTH
    mac.library(install_name=DEP)
    extension = mac.extension(calls=["dep", "nowhere"], links=["-ldep"])
    stale = mac.library(install_name=DEP, code="int other;")
    found = findings(mac.wheel(extension, {"pkg/libdep.dylib": stale}, UNIVERSAL))
    assert {code: text.count("\n") for code, text in found.items()} == {"undefined-symbol": 1, "unknown-symbol": 1}


def test_a_bound_symbol_is_not_taken_from_another_library(mac, good):
    mac.library(install_name=DEP)
    other = mac.library("other", install_name="@loader_path/libother.dylib", code=sources.function("dep"))
    extension = mac.extension(links=["-ldep", "-lother"])
    files = {"pkg/libdep.dylib": mac.library(install_name=DEP, code="int x;"), "pkg/libother.dylib": other}
    assert_trips(mac.wheel(extension, files), "undefined-symbol", "nothing in pkg/libdep.dylib", twin=good)


def test_a_weak_import_may_be_lacking(mac):
    mac.library(install_name=DEP)
    code = sources.extension("dep ? dep() : 0", "__attribute__((weak_import)) int dep(void);", "_ext")
    extension = mac.link(mac.output("_ext.so"), code, "-bundle", "-undefined", "dynamic_lookup", "-ldep")
    assert findings(mac.wheel(extension, {"pkg/libdep.dylib": mac.library(install_name=DEP, code="int x;")})) == {}


def test_a_weak_definition_may_come_from_any_library_under_chained_fixups(mac):
    weak = "__attribute__((weak)) int dep(void) { return 1; }"
    mac.library(install_name=DEP, code=weak)
    other = mac.library("other", install_name="@loader_path/libother.dylib", code=weak)
    extension = mac.extension("-fixup_chains", links=["-ldep", "-lother"], linker="ld64")
    stale = mac.library(install_name=DEP, code="int x;")
    twin = mac.wheel(extension, {"pkg/libdep.dylib": stale, "pkg/libother.dylib": other})
    other = mac.library("other", install_name="@loader_path/libother.dylib")
    wheel = mac.wheel(extension, {"pkg/libdep.dylib": stale, "pkg/libother.dylib": other})
    assert_trips(wheel, "undefined-symbol", "needs dep,", twin=twin)


def test_a_flat_import_needs_its_library_to_be_loaded(mac):
    files = {"pkg/libdep.dylib": mac.library(install_name=DEP)}
    extension = mac.extension(links=[])
    twin = mac.wheel(extension, {**files, "pkg/_core.so": mac.extension(name="_core")})
    assert_trips(mac.wheel(extension, files), "unknown-symbol", "pkg/libdep.dylib", severity="warning", twin=twin)


def test_a_plugin_takes_symbols_from_its_host(mac):
    host = mac.link(mac.output("tool"), "int dep(void) { return 1; } int main(void) { return 0; }")
    plugin = mac.link(mac.output("plugin"), sources.function("f", calls=["dep"]), "-bundle", "-bundle_loader", host)
    assert findings(mac.pack({"pkg/tool": host, "pkg/plugin.so": plugin}, "py3-none-macosx_11_0_arm64")) == {}


def test_another_files_link_shows_that_the_system_has_a_flat_import(mac):
    code = 'int puts(const char *); int dep(void) { return puts(""); }'
    files = {"pkg/libflat.dylib": mac.library("flat", "-flat_namespace", code=code)}
    tag = "py3-none-macosx_11_0_arm64"
    twin = mac.pack({**files, "pkg/libdep.dylib": mac.library(code=code)}, tag)
    assert_trips(mac.pack(files, tag), "unknown-symbol", "puts", severity="warning", twin=twin)


def test_a_dependencys_library_is_looked_into(mac):
    mac.library(install_name="@loader_path/../other/libdep.dylib")
    wheel = mac.wheel(mac.extension(), metadata="Requires-Dist: other\n")
    results = []
    for code in (sources.function("dep"), "int x;"):
        library = mac.library(install_name="@rpath/libdep.dylib", code=code)
        other = mac.pack({"other/libdep.dylib": library}, "py3-none-macosx_11_0_arm64", name="other")
        results.append(list(findings(wheel, "--with", other)))
    assert results == [[], ["undefined-symbol"]]


def test_a_flat_import_is_not_pythons_for_starting_with_py(mac, good):
    wheel = mac.wheel(mac.extension(calls=["PyramidBuild"], links=[]))
    assert_trips(wheel, "unknown-symbol", "PyramidBuild", severity="warning", twin=good)
