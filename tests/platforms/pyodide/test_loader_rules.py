"""`check` predicts what the real runtime does with each kind of side module."""

import pytest

from support import sources
from support.checking import assert_trips, findings
from support.rigs import run
from support.workshop import cli

THROWS = """extern "C" { %s }
__attribute__((noinline)) static void fail(int number) { if (number) throw number; }
volatile int seven = 7;
extern "C" int caught(void) { try { fail(seven); } catch (int number) { return number; } return 0; }
""" % sources.extension("caught()", "int caught(void);")  # noqa: UP031


@pytest.fixture(params=["2025_0", "2026_0"])
def abi(request, wasm):
    wasm.abi = request.param
    return request.param


def alone(wasm, expression, declarations, *flags):
    return wasm.wheel(wasm.extension(*flags, calls=(), code=sources.extension(expression, declarations)))


def assert_error(wheel, code, *words):
    found = findings(wheel)
    assert list(found) == [code] and found[code].startswith("error"), found
    assert all(word in found[code] for word in words), found


def test_a_run_path_leads_to_a_library(wasm, abi):
    wasm.compiler = "emscripten"
    library = wasm.library()
    wheel = wasm.wheel(wasm.extension("-Wl,-rpath,$ORIGIN/../demo.libs"), {"demo.libs/libdep.so": library})
    assert (findings(wheel), wasm.outcomes(wheel)) == ({}, ["ok", 42])


def test_a_library_beside_its_user_is_not_found_even_once_it_is_loaded(wasm, abi):
    library = wasm.library()
    wheel = wasm.wheel(wasm.extension(), {"pkg/libdep.so": library})
    load = "import ctypes, pkg; ctypes.CDLL(pkg.__path__[0] + '/libdep.so').dep()"
    assert wasm.outcomes(wheel, load, "import pkg._ext") == [42, "ImportError"]
    assert_error(wheel, "unreachable-library", "pkg/libdep.so")


def test_a_library_in_site_packages_is_found(wasm, abi):
    library = wasm.library()
    wheel = wasm.wheel(wasm.extension(), {"libdep.so": library})
    assert (findings(wheel), wasm.outcomes(wheel)) == ({}, ["ok", 42])


def test_an_undefined_function_loads_and_then_kills_the_runtime(wasm, abi):
    wheel = alone(wasm, "absent()", "int absent(void);")
    assert wasm.outcomes(wheel) == ["ok", "fatal"]
    assert_error(wheel, "undefined-symbol", "absent", "the first call ends the whole runtime")


def test_undefined_data_spoils_later_loads_too(wasm, abi):
    extension = wasm.extension(calls=(), code=sources.extension("absent", "extern int absent;"))
    wheel = wasm.wheel(extension, {"pkg/sound.so": wasm.extension(calls=(), name="sound")})
    assert wasm.outcomes(wheel, "import pkg._ext", "import pkg.sound") == ["ImportError"] * 2
    assert_error(wheel, "undefined-symbol", "absent", "does not load")


def test_weak_imports_and_the_runtimes_own_functions_are_fine(wasm, abi):
    wasm.compiler = "emscripten"
    declarations = """#include <emscripten.h>
        #include <unistd.h>
        __attribute__((weak)) int absent(void); __attribute__((weak)) extern int nothing;
        EM_JS(int, in_javascript, (void), { return 5; });"""
    expression = "(absent ? absent() : 1) + (&nothing ? 0 : 1) + in_javascript() + (emscripten_get_now() > 0)"
    wheel = alone(wasm, expression, declarations)
    assert (findings(wheel), wasm.outcomes(wheel)) == ({}, ["ok", 8])


def test_a_wrong_signature_does_not_load(wasm, abi):
    wheel = alone(wasm, "PyFloat_FromDouble(1)", "int PyFloat_FromDouble(int);")
    assert wasm.outcomes(wheel, "import pkg._ext") == ["ImportError"]
    assert_error(wheel, "wrong-signature", "PyFloat_FromDouble for (i32) → i32", "it is (f64) → i32")


def test_threads_do_not_load(wasm, abi):
    wasm.compiler = "emscripten"
    wheel = alone(wasm, "7", "", "-pthread")
    assert wasm.outcomes(wheel, "import pkg._ext") == ["ImportError"]
    assert "-pthread" in findings(wheel)["wasm-features"] and "threads" in wasm.refusal(wheel)


@pytest.mark.parametrize(
    ("abi", "flag", "expected"),
    [
        ("2024_0", "-fexceptions", ["ok", 7]),
        ("2024_0", "-fwasm-exceptions", ["ImportError", "NameError"]),
        ("2025_0", "-fexceptions", ["ok", "fatal"]),
        ("2026_0", "-fexceptions", ["ok", "fatal"]),
        ("2026_0", "-fwasm-exceptions", ["ok", 7]),
    ],
)
def test_the_exceptions_model_must_be_the_abis(wasm, abi, flag, expected):
    wasm.abi, wasm.compiler = abi, "emscripten"
    wheel = wasm.wheel(wasm.extension(flag, calls=(), code=THROWS, suffix=".cpp"))
    assert wasm.outcomes(wheel) == expected
    if 7 in expected:
        assert findings(wheel) == {}
    else:
        assert_error(wheel, "wasm-features", "exceptions")


def test_a_library_cannot_take_data_from_its_user(wasm):
    wasm.library(code="extern int shared; int dep(void) { return shared; }")
    code = sources.extension("dep()", "int dep(void); int shared = 3;")
    wheel = wasm.repair(wasm.wheel(wasm.extension(code=code)))
    assert wasm.outcomes(wheel, "import pkg._ext") == ["ImportError"]
    assert_error(wheel, "undefined-symbol", "shared")


def test_a_function_from_two_steps_down_is_found(wasm):
    wasm.library("inner"), wasm.library(calls=["inner"])
    wheel = wasm.repair(wasm.wheel(wasm.extension(code=sources.extension("inner()", "int inner(void);"))))
    assert wasm.outcomes(wheel, how="install") == ["ok", 42] and findings(wheel)["unknown-symbol"].startswith("note")


@pytest.mark.parametrize("is_sound_first", [True, False])
def test_the_first_extension_in_the_archive_decides_what_a_library_can_call(wasm, is_sound_first):
    wasm.library("inner"), wasm.library(code=sources.function("dep", calls=["inner"]))
    files = {"pkg/sound.so": wasm.extension(calls=["dep", "inner"], name="sound"), "pkg/_ext.so": wasm.extension()}
    wheel = wasm.repair(wasm.pack(files if is_sound_first else dict(reversed(files.items()))))
    assert wasm.outcomes(wheel, how="install") == ["ok", 84 if is_sound_first else "fatal"]
    assert list(findings(wheel)) == ["unknown-symbol" if is_sound_first else "undefined-symbol"]


def test_the_runtimes_function_wins_over_a_librarys(wasm):
    wasm.library(code='const char *zlibVersion(void) { return "*"; }')
    code = sources.extension("*zlibVersion()", "const char *zlibVersion(void);")
    wheel = wasm.repair(wasm.wheel(wasm.extension(code=code)))
    assert wasm.outcomes(wheel) == ["ok", ord("1")] and "zlibVersion" in findings(wheel)["shadowed-symbol"]


def test_another_modules_signature_is_not_enforced(wasm):
    wasm.library()
    extension = wasm.extension()
    wasm.library(code="int dep(int number) { return 42 + number; }")
    wheel = wasm.repair(wasm.wheel(extension))
    assert wasm.outcomes(wheel) == ["ok", 42] and findings(wheel)["wrong-signature"].startswith("warning")


def test_one_abi_loads_a_library_once_for_each_folder(wasm, abi):
    wasm.library(code="static int count; int dep(void) { return ++count; }")
    wheel = wasm.repair(wasm.wheel(wasm.extension(), {"pkg/sub/other.so": wasm.extension(name="other")}))
    counts = wasm.outcomes(wheel, "import pkg._ext; pkg._ext.value()", "import pkg.sub.other; pkg.sub.other.value()")
    assert (counts, list(findings(wheel))) == (([1, 1], ["loaded-twice"]) if abi == "2025_0" else ([1, 2], []))


def test_a_plain_module_named_so_fails_the_installer(wasm):
    plain = wasm.output("plain.wasm")
    run("clang", "--target=wasm32", "-nostdlib", "-Wl,--no-entry", wasm.source("int f;"), "-o", plain)
    extension = wasm.extension(calls=())
    wheel, twin = (wasm.wheel(extension, {f"pkg/plain.{suffix}": plain}) for suffix in ("so", "wasm"))
    assert len(wasm.outcomes(wheel, "pass", how="install")) > 1
    assert_trips(wheel, "not-loadable", "side module", twin=twin)


def test_a_side_module_for_javascript_is_data(wasm):
    grammar = wasm.library(calls=(), code=sources.function("dep", calls=["of_the_page"]))
    assert findings(wasm.pack({"pkg/__init__.py": "", "pkg/grammar.wasm": grammar}, "py3-none-any")) == {}
    assert findings(wasm.wheel(wasm.extension(calls=()), {"pkg/grammar.wasm": grammar})) == {}
    assert "any-tag" in findings(wasm.pack({"pkg/libdep.so": grammar}, "py3-none-any"))


@pytest.mark.parametrize(
    ("tag", "code"),
    [
        ("cp313-cp313-pyemscripten_2026_0_wasm32", "python-tag"),
        ("cp315-abi3-pyemscripten_2026_0_wasm32", "python-tag"),
        ("cp310-abi3-pyemscripten_2026_0_wasm32", None),
        ("cp314-cp314-pyodide_2026_0_wasm32", None),
        ("cp316-cp316-pyemscripten_2027_0_wasm32", "unknown-platform"),
        ("cp314-cp314-manylinux_2_28_x86_64", "wrong-arch"),
    ],
)
def test_tags(wasm, tag, code):
    wheel = wasm.wheel(wasm.extension(calls=()), tag=tag)
    assert list(findings(wheel)) == ([code] if code else [])
    not_examined = cli("check", wheel, "--json").json["files"][0]["not_examined"]
    assert any("no list of symbols" in item["why"] for item in not_examined) == (code == "unknown-platform")
