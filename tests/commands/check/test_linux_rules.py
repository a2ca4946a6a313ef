"""The rules of `check` for binaries, on Linux wheels."""

import sys

import pytest

from support import elf as tools
from support import sources
from support.checking import assert_trips, findings
from support.rigs import rig, run
from support.workshop import cli

MANYLINUX = "cp310-abi3-manylinux_2_17_x86_64"


@pytest.fixture
def plain(elf):
    return elf.extension(calls=[])


@pytest.fixture
def good(elf, plain):
    return elf.wheel(plain, tag=MANYLINUX)


def calling(elf, symbol, *flags):
    """Build an extension that imports `symbol`."""
    code = sources.extension("keep != 0", f"extern char {symbol}[]; void *keep = {symbol};")
    return elf.extension("-fno-builtin", *flags, code=code, calls=[])


def test_a_missing_library(elf, simple):
    assert_trips(simple, "missing-library", "libdep.so", "_ext.so", twin=elf.repair(simple))


def test_this_machines_libraries_do_not_count(elf, monkeypatch):
    elf.library()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
    assert "missing-library" in findings(elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}")))


def test_check_warns_of_stray_rpaths(elf):
    wheel = elf.wheel(elf.extension("-Wl,-rpath,/build/lib::$ORIGIN:lib:", calls=[]))
    words = "/build/lib, (the current folder), lib"
    assert_trips(wheel, "stray-rpath", words, severity="warning", twin=elf.repair(wheel))


def test_check_fails_an_executable_stack(elf):
    wheel = elf.wheel(elf.extension("-Wl,-z,execstack", calls=[]))
    assert_trips(wheel, "executable-stack", "pkg/_ext.so", "-Wl,-z,noexecstack", twin=elf.repair(wheel))


def test_check_fails_a_false_tag(elf):
    ext = calling(elf, "pthread_create")
    twin = elf.wheel(ext, tag="cp310-abi3-manylinux_2_34_x86_64")
    assert_trips(elf.wheel(ext, tag=MANYLINUX), "false-tag", "pthread_create@GLIBC_2.34", twin=twin)
    assert "pthread_create" in findings(twin, "--support", "glibc=2.28")["support"]


def test_the_wrong_libc(elf):
    elf.toolchain = tools.MUSL
    ext = elf.extension(calls=[])
    twin = elf.wheel(ext, tag="cp310-abi3-musllinux_1_2_x86_64")
    assert_trips(elf.wheel(ext, tag=MANYLINUX), "false-tag", "is for musl", twin=twin)
    elf.toolchain = tools.NATIVE
    mixed = elf.wheel(ext, {"pkg/libx.so": elf.library("x", None, "-Wl,--no-as-needed", "-lc")})
    assert list(findings(mixed)) == ["mixed-libc"]


def test_check_fails_the_wrong_architecture(elf, plain, good):
    wheel = elf.wheel(plain, tag="cp310-abi3-manylinux2014_aarch64")
    assert_trips(wheel, "wrong-arch", "pkg/_ext.so", "x86_64", "aarch64", twin=good)


def test_foreign_and_unknown_platforms(elf, win, plain, good):
    launcher = elf.wheel(plain, {"pkg/cli.dll": win.library()})
    assert_trips(launcher, "foreign-binary", "Windows amd64", severity="warning", twin=good)
    assert findings(launcher, "--data", "*.dll") == {}
    assert_trips(
        elf.wheel(plain, tag="cp310-abi3-freebsd_14_0_amd64"), "unknown-platform", severity="warning", twin=good
    )
    assert_trips(elf.wheel(plain, tag="cp310-abi3-linux_x86_64.win_amd64"), "mixed-platforms", twin=good)


def test_no_policy_and_a_programs_loader(elf, good):
    private = elf.wheel(calling(elf, "__libc_enable_secure"))
    assert_trips(private, "no-policy", "GLIBC_PRIVATE", twin=good)
    program = elf.compile(elf.output("tool"), "int main(void) {}", "-Wl,--dynamic-linker,/opt/ld-linux-x86-64.so.2")
    assert_trips(elf.pack({"pkg/tool": program}, "py3-none-linux_x86_64"), "program-loader", twin=good)


def test_check_fails_a_link_to_libpython(elf):
    wheel = elf.wheel(elf.extension("-Wl,--no-as-needed", elf.library(file="libpython3.12.so.1.0"), calls=[]))
    assert_trips(wheel, "libpython", "libpython3.12.so.1.0", twin=elf.repair(wheel))


def test_check_fails_an_undefined_symbol(elf, good):
    assert_trips(elf.wheel(calling(elf, "missing_fn")), "undefined-symbol", "missing_fn", "pkg/_ext.so", twin=good)
    assert "PyLong" not in findings(elf.wheel(calling(elf, "missing_fn")))["undefined-symbol"]


def test_a_symbol_that_an_external_may_define_is_unknown(elf):
    wheel = elf.wheel(calling(elf, "missing_fn", "-Wl,--no-as-needed", elf.library()))
    assert findings(wheel, "--external", "libdep.so")["unknown-symbol"].startswith("warning")


def test_a_bundled_library_that_lacks_the_symbol(elf, simple):
    ext = elf.extension("-Wl,-rpath,$ORIGIN")
    twin = elf.wheel(ext, {"pkg/libdep.so": elf.libs / "libdep.so"})
    stale = elf.wheel(ext, {"pkg/libdep.so": elf.library("other", file="libdep.so")})
    assert_trips(stale, "undefined-symbol", "needs dep,", twin=twin)


def test_unversioned_symbols_are_held_against_the_systems_lists(elf):
    assert findings(elf.wheel(calling(elf, "strlen", "-nostdlib"), tag=MANYLINUX)) == {}
    assert "needs getrandom" in findings(elf.wheel(calling(elf, "getrandom", "-nostdlib"), tag=MANYLINUX))["false-tag"]
    # Linked with the C driver, so libstdc++ is not loaded.
    assert_trips(
        elf.wheel(calling(elf, "_Znwm")), "undefined-symbol", twin=elf.wheel(calling(elf, "_Znwm", "-lstdc++"))
    )
    elf.toolchain = tools.MUSL
    assert_trips(elf.wheel(calling(elf, "backtrace")), "undefined-symbol", twin=elf.wheel(calling(elf, "strlcpy")))


@pytest.mark.parametrize("used", [True, False])
def test_check_fails_a_library_out_of_the_loaders_reach(elf, used):
    files = {"pkg/libb.so": elf.library("b"), "pkg/liba.so": elf.library("a", calls=["b"])}
    ext = elf.extension("-Wl,--enable-new-dtags,-rpath,$ORIGIN", calls=["a"] if used else [])
    wheel = elf.wheel(ext, files)
    assert_trips(wheel, "unreachable-library", "pkg/liba.so", "pkg/libb.so", twin=elf.repair(wheel))
    preloading = elf.wheel(ext, {**files, "pkg/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libb.so')"})
    assert findings(preloading)["unreachable-library"].startswith("note")
    wrapper = elf.wheel(ext, {**files, "pkg/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/liba.so')"})
    assert findings(wrapper)["unreachable-library"].startswith("error")


def test_an_inherited_rpath_must_hold_for_every_extension(elf):
    files = {"pkg/libb.so": elf.library("b"), "pkg/liba.so": elf.library("a", calls=["b"])}
    inheriting = elf.extension("-Wl,--disable-new-dtags,-rpath,$ORIGIN", calls=["a"])
    other = elf.extension("-Wl,--enable-new-dtags,-rpath,$ORIGIN", calls=["a"], name="_other")
    wheel = elf.wheel(inheriting, {**files, "pkg/_other.so": other})
    assert_trips(wheel, "unreachable-library", twin=elf.wheel(inheriting, files))


def test_check_accepts_a_recorded_external(elf, simple):
    repaired = elf.repair(simple, "--external", "libdep.so*")
    assert cli("check", repaired).status == 0
    assert "libdep.so cannot be looked into" in findings(repaired)["unknown-symbol"]


def test_a_provider_must_be_a_requirement(elf):
    elf.library()
    manifest = '{"format": 1, "provided": {"libdep.so": {"distribution": "other", "path": "other/libdep.so"}}}'
    parts = (elf.extension("-Wl,-rpath,$ORIGIN/../other"), {"demo-1.0.dist-info/truewheel.json": manifest})
    assert "undeclared-provider" in findings(elf.wheel(*parts))
    assert "undeclared-provider" not in findings(elf.wheel(*parts, metadata="Requires-Dist: other\n"))


def test_check_fails_a_cpu_level_that_was_not_accepted(elf, good):
    assert_trips(elf.wheel(elf.extension("-Wl,-z,x86-64-v3", calls=[])), "cpu-level", "_ext.so", "x86-64-v3", twin=good)


def test_check_fails_native_code_in_a_wheel_for_any_platform(elf):
    wheel = elf.pack({"pkg/libx.so": elf.library("x")}, "py3-none-any", purelib=True)
    assert_trips(wheel, "any-tag", "pkg/libx.so", twin=elf.repair(wheel))


def test_purelib_and_a_platform_with_no_code(elf, plain, good):
    assert_trips(elf.wheel(plain, purelib=True), "purelib", severity="note", twin=good)
    assert_trips(elf.pack({"pkg/__init__.py": ""}), "no-binaries", severity="warning", twin=good)
    assert_trips(elf.wheel(plain.read_bytes()[:999]), "bad-binary", twin=good)


@pytest.mark.parametrize("left", ["libdep.so", "libgomp.so.1"])
def test_a_wrapper_whose_own_library_is_left_out(elf, left):
    code = "import ctypes\n# It needs libgomp.\nname = 'sdk'\nctypes.CDLL(f'{__path__[0]}/lib{name}2.so')"
    files = {"pkg/__init__.py": code, f"pkg/{left}": elf.library(file=left)}
    whole = elf.pack({**files, "pkg/libsdk2.so": elf.library("sdk2")}, "py3-none-linux_x86_64")
    assert_trips(elf.pack(files, "py3-none-linux_x86_64"), "no-binaries", left, severity="warning", twin=whole)


def test_a_private_symbol_that_only_other_pythons_have(elf):
    ext = calling(elf, "_PyUnicode_Ready")
    wrong, right = (elf.wheel(ext, tag=f"{abi}-{abi}-linux_x86_64") for abi in ("cp312", "cp311"))
    assert_trips(wrong, "undefined-symbol", "_PyUnicode_Ready", twin=right)
    assert not findings(elf.wheel(calling(elf, "_PyOfThisBuildAlone"), tag="cp312-cp312-linux_x86_64"))


@pytest.mark.parametrize(
    ("symbol", "cause", "twin_tag"),
    [("_PyLong_Sign", "outside the stable ABI", "cp310-cp310"), ("PyType_GetName", "only from 3.11", "cp311-abi3")],
)
def test_the_stable_abi(elf, symbol, cause, twin_tag):
    ext = calling(elf, symbol)
    assert_trips(elf.wheel(ext), "abi3", symbol, cause, twin=elf.wheel(ext, tag=f"{twin_tag}-linux_x86_64"))


@pytest.mark.parametrize(
    ("suffix", "wrong", "right"),
    [
        ("cpython-311-x86_64-linux-gnu", "cp312-cp312", "cp311-cp311"),
        ("cpython-311-x86_64-linux-gnu", "cp311-abi3", "cp311-none"),
        ("cpython-311-x86_64-linux-gnu", "py3-none", "cp311-cp311"),
        ("cpython-313t-x86_64-linux-gnu", "cp313-cp313", "cp313-cp313t"),
        ("cpython-311d-x86_64-linux-gnu", "cp311-cp311", "cp311-cp311d"),
        ("abi3", "cp315-abi3.abi3t", "cp315-abi3"),
    ],
)
def test_extension_suffixes(elf, plain, suffix, wrong, right):
    files = {f"pkg/_ext.{suffix}.so": plain}
    wheel = elf.pack(files, f"{wrong}-linux_x86_64")
    assert_trips(wheel, "python-tag", suffix, twin=elf.pack(files, f"{right}-linux_x86_64"))
    elf.repair(wheel)
    assert "warning: pkg/_ext" in elf.last.err


def test_suffixes_that_no_python_of_the_system_imports(elf, mac, win):
    cases = {
        elf: (".so", ".pyd", ".so.1", ".cpython-311.so", ".cp311-x86_64-linux-gnu.so"),
        win: (".pyd", ".dll", ".abi3.pyd", ".so"),
        mac: (".so", ".dylib"),
    }
    for shop, suffixes in cases.items():
        ext = shop.extension(calls=[])
        right, *wrong = (shop.pack({f"pkg/_ext{suffix}": ext}) for suffix in suffixes)
        for wheel in wrong:
            assert_trips(wheel, "python-tag", "imports no file that ends in", twin=right)


def test_a_suffix_is_only_a_warning_if_the_package_loads_the_file_by_its_path(elf, plain, good):
    loader = """if True:
        from importlib.util import module_from_spec, spec_from_file_location
        value = module_from_spec(spec_from_file_location("_ext", f"{__path__[0]}/_ext.cp311-x86_64.so")).value"""
    files = {"pkg/_ext.cp311-x86_64.so": plain, "pkg/__init__.py": loader}
    wheel = elf.pack(files)
    assert_trips(wheel, "python-tag", "may load it by its path", severity="warning", twin=good)
    assert_trips(elf.pack({**files, "pkg/__init__.py": loader.replace("_ext", "other")}), "python-tag", twin=good)
    run(sys.executable, "-c", "import pkg; pkg.value()", cwd=elf.install(wheel))


def test_a_static_library_is_native_code(elf):
    run("ar", "rc", elf.output("libx.a"), elf.compile(elf.output("x.o"), "int x;", "-c"))
    assert findings(elf.pack({"pkg/libx.a": elf.output("libx.a")})) == {}


def test_names_that_only_an_importer_of_the_packages_own_would_take(elf, plain, good):
    assert_trips(elf.pack({"pkg/_ext.mpich.abi3.so": plain}), "python-tag", severity="warning", twin=good)
    assert_trips(elf.pack({"pkg/lib_ext.so": plain}), "no-module-init", "Drop the lib", severity="warning", twin=good)


def test_a_symbol_that_only_looks_like_this_pythons(elf):
    later, numpys = calling(elf, "PyList_GetItemRef"), calling(elf, "PyArray_API")
    twin = elf.wheel(later, tag="cp313-cp313-linux_x86_64")
    for ext in (later, numpys):
        assert_trips(elf.wheel(ext, tag="cp311-cp311-linux_x86_64"), "undefined-symbol", "nor cp311", twin=twin)


def test_the_whole_c_api_under_a_tag_for_every_python(elf, plain):
    wrong, right = (elf.wheel(ext, tag="py3-none-linux_x86_64") for ext in (calling(elf, "_PyLong_Sign"), plain))
    assert_trips(wrong, "python-tag", "_PyLong_Sign", twin=right)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("libsdk.so.1", "version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ("sdk.dll", "", "empty"),
        ("_other.abi3.so", "<html>404</html>", "not a binary"),
    ],
)
def test_a_file_that_has_only_a_binarys_name(elf, plain, name, content, cause):
    wheel = elf.wheel(plain, {f"pkg/{name}": content})
    assert_trips(wheel, "bad-binary", cause, twin=elf.wheel(plain, {"pkg/libsdk.so": "INPUT(libsdk.so.1)"}))
    assert cause in elf.refusal(wheel) and cause in cli("verify", wheel).err
    assert findings(wheel, "--data", f"*/{name}") == {}


def test_the_build_machines_suffix_on_a_cross_build(elf):
    elf.toolchain = tools.AARCH64
    ext, tag = elf.extension(calls=[]), "cp311-cp311-linux_aarch64"
    wrong, right = (elf.pack({f"_ext.cpython-311-{cpu}-linux-gnu.so": ext}, tag) for cpu in ("x86_64", "aarch64"))
    assert_trips(wrong, "python-tag", "x86_64-linux-gnu", twin=right)


def test_an_extension_with_no_init_function(elf, plain):
    wrong, right = (elf.pack({f"pkg/{name}.abi3.so": plain}) for name in ("_renamed", "_ext"))
    assert_trips(wrong, "no-module-init", "PyInit__renamed", severity="warning", twin=right)
    assert_trips(
        elf.pack({"pkg/_renamed.so": plain}), "no-module-init", "PyInit__renamed", severity="warning", twin=right
    )


def test_a_ctypes_wheel_for_one_python(elf):
    narrow, wide = (
        elf.pack({"pkg/libx.so": elf.library("x")}, f"{tag}-linux_x86_64") for tag in ("cp312-cp312", "py3-none")
    )
    assert_trips(narrow, "narrow-tag", "Tag it `py3-none`", severity="note", twin=wide)


def test_published_wheels():
    for wheel in rig("inspireface").glob("*.whl"):
        errors = [code for code, text in findings(wheel).items() if text.startswith("error")]
        assert errors == (
            ["false-tag"] if "macosx" in wheel.name else ["missing-library"] if "win" in wheel.name else []
        )
    (deepseek,) = rig("deepseek-recipe").glob("*.whl")
    assert "/opt/opencv-min/lib" in findings(deepseek)["stray-rpath"]


def test_an_older_build_that_lacks_a_symbol_version(elf):
    def versioned(version):
        return elf.library("dep", None, f"-Wl,--version-script={elf.source(version + ' { global: dep; };', '.map')}")

    new = versioned("V2").read_bytes()
    ext = elf.extension("-Wl,-rpath,$ORIGIN")
    old = elf.wheel(ext, {"pkg/libdep.so": versioned("V1")})
    assert_trips(old, "undefined-symbol", "needs version V2", twin=elf.wheel(ext, {"pkg/libdep.so": new}))
    assert "needs version V2" in elf.refusal(elf.wheel(ext))


def test_a_system_library_by_the_build_machines_path(elf):
    stub = elf.compile(elf.output("libz.so.1"), "int x;", "-shared")
    wheel = elf.wheel(elf.extension("-Wl,--no-as-needed", stub, calls=[]))
    assert_trips(wheel, "missing-library", "by that whole path", twin=elf.repair(wheel))


def test_the_wheels_own_folder_is_no_sign_of_a_dependency(elf):
    elf.library()
    wheel = elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN"), metadata="Requires-Dist: pkg-utils\n")
    assert list(findings(wheel)) == ["missing-library"]


def test_a_path_through_a_folder_that_is_not_installed(elf):
    files = {"pkg/libdep.so": elf.library()}
    ext = elf.extension("-Wl,-rpath,$ORIGIN/build/..")
    assert_trips(elf.wheel(ext, files), "unreachable-library", twin=elf.wheel(ext, {**files, "pkg/build/file": ""}))
    assert elf.value(elf.repair(elf.wheel(ext, files))) == 42
