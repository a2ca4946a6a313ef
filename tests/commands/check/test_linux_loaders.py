"""`check` against glibc's and musl's own verdicts. Each wheel is also loaded, to show that the two agree."""

import sys

import pytest

from support import elf as tools
from support import sources, wheels
from support.checking import assert_trips, findings
from support.elf import value_in
from support.rigs import run

INITIAL_EXEC = 'static __thread char block[%d] __attribute__((tls_model("initial-exec")));'
OPENS = "#include <dlfcn.h>\nint dep(void) { return 42; } int opens(char *path) { return !!dlopen(path, RTLD_NOW); }"


def extension(elf, expression, prelude, *flags, name="_ext"):
    return elf.extension(*flags, code=sources.extension(expression, prelude, name), calls=[], name=name)


def import_error(elf, wheel, code="import pkg._ext", python=(sys.executable,)):
    """What Python says as it fails, or "" if it does not."""
    result = run(*python, "-c", code, cwd=wheels.install(wheel, elf.fresh("env")), check=False)
    return f"exit {result.returncode}: {result.stderr}" if result.returncode else ""


def probe_error(elf, library):
    with pytest.raises(AssertionError) as caught:
        elf.probe(library)
    return str(caught.value)


def versioned(elf, script, code):
    return elf.library("dep", code, f"-Wl,--version-script={elf.source(script, '.map')}").read_bytes()


def test_a_symbol_under_another_version(elf):
    code = "int dep(void) { return 42; } int old(void) { return 0; } int new(void) { return 0; }"
    shipped = versioned(elf, "V1 { old; dep; }; V2 { new; };", code)
    linked = versioned(elf, "V1 { old; }; V2 { dep; new; };", code)
    ext = elf.extension("-Wl,-rpath,$ORIGIN")
    wheel, twin = (elf.wheel(ext, {"pkg/libdep.so": library}) for library in (shipped, linked))
    assert_trips(wheel, "undefined-symbol", "dep@V2", twin=twin)
    assert "undefined symbol: dep, version V2" in import_error(elf, wheel) and not import_error(elf, twin)


@pytest.mark.parametrize(("version", "is_found"), [("V1", True), ("V2", False)])
def test_an_import_with_no_version_finds_a_hidden_one_only_if_it_is_the_first(elf, version, is_found):
    elf.library()
    ext = elf.extension("-Wl,-rpath,$ORIGIN")
    code = f'int kept(void) {{ return 42; }} __asm__(".symver kept, dep@{version}");'
    wheel = elf.wheel(ext, {"pkg/libdep.so": versioned(elf, "V1 { }; V2 { };", code)})
    assert (findings(wheel) == {}) == (import_error(elf, wheel) == "") == is_found


@pytest.mark.parametrize(("flags", "loads"), [(["-nostdlib"], False), (["-Wl,--no-as-needed", "-lc"], True)])
def test_a_library_that_has_lost_its_versions(elf, flags, loads):
    versioned(elf, "V1 { dep; };", sources.function("dep"))
    ext = elf.extension("-Wl,-rpath,$ORIGIN")
    wheel = elf.wheel(ext, {"pkg/libdep.so": elf.library("dep", None, *flags)})
    assert (findings(wheel) == {}) == (import_error(elf, wheel) == "") == loads


def test_a_variable_that_a_program_copies(elf):
    linked = elf.library("dep", "int count = 42;").read_bytes()
    program = elf.compile(
        elf.output("tool"),
        "extern int count; int main(void) { return count - 42; }",
        "-fPIE",
        "-ldep",
        "-Wl,-rpath,$ORIGIN",
    )
    assert "COPY" in run("readelf", "-r", program).stdout
    wheel, twin = (
        elf.pack({"pkg/tool": program, "pkg/libdep.so": one}, "py3-none-linux_x86_64")
        for one in (elf.library(), linked)
    )
    assert_trips(wheel, "undefined-symbol", "needs count", twin=twin)
    assert "undefined symbol: count" in run(elf.install(wheel) / "pkg/tool", check=False).stderr


def test_a_symbol_that_no_relocation_uses_is_not_needed(elf):
    ext = extension(elf, "7", '__asm__(".globl never_called");', "-fuse-ld=lld")
    assert "never_called" in run("nm", "-D", ext).stdout
    assert findings(elf.wheel(ext)) == {} and not import_error(elf, elf.wheel(ext))


@pytest.mark.parametrize("symbol", ["PyramidBuild", "PyEnumMeta_Check"])
@pytest.mark.parametrize("tag", ["cp310-abi3", "py3-none", "cp311-cp311"])
def test_a_symbol_that_only_starts_like_pythons(elf, symbol, tag):
    wheel = elf.wheel(extension(elf, f"{symbol}()", f"int {symbol}(void);"), tag=f"{tag}-linux_x86_64")
    assert list(findings(wheel)) == ["undefined-symbol"] and symbol in import_error(elf, wheel)


def test_a_programs_library_gets_neither_pythons_symbols_nor_its_libm(elf):
    for symbol in ("PyErr_Occurred", "cbrt"):
        library = elf.library(
            "dep", f"extern char {symbol}[]; void *keep = {symbol}; int dep(void) {{ return 42; }}", "-fno-builtin"
        )
        program = elf.program("-Wl,-rpath,$ORIGIN", "-Wl,--allow-shlib-undefined")
        wheel = elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN"), {"pkg/libdep.so": library, "pkg/tool": program})
        assert_trips(
            wheel,
            "undefined-symbol",
            symbol,
            twin=elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN"), {"pkg/libdep.so": library}),
        )
        site = wheels.install(wheel, elf.fresh("env"))
        assert value_in(site) == 42 and symbol in run(site / "pkg/tool", check=False).stderr


def test_a_symbol_of_a_library_that_is_not_linked(elf):
    files = {"pkg/libdep.so": elf.library()}
    ext = extension(elf, "dep()", "int dep(void);")
    wheel = elf.wheel(ext, files)
    assert list(findings(wheel)) == ["undefined-symbol"] and import_error(elf, wheel)
    shares = "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so', ctypes.RTLD_GLOBAL)"
    wheel = elf.wheel(ext, {**files, "pkg/__init__.py": shares})
    assert list(findings(wheel)) == ["unknown-symbol"] and not import_error(elf, wheel)


@pytest.mark.parametrize("pins_the_version", [False, True])
def test_a_function_that_moved_into_libc_needs_its_old_library_on_an_old_glibc(elf, pins_the_version):
    call = ('shm_unlink("/none")', "int shm_unlink(const char *);")
    if pins_the_version:
        bad = extension(elf, call[0], call[1] + '__asm__(".symver shm_unlink, shm_unlink@GLIBC_2.2.5");')
    elf.toolchain = tools.glibc217()
    if not pins_the_version:
        bad = extension(elf, *call)
    wheel, twin = (
        elf.wheel(ext, tag="cp310-abi3-manylinux_2_17_x86_64") for ext in (bad, extension(elf, *call, "-lrt"))
    )
    assert_trips(wheel, "false-tag", "shm_unlink without linking librt.so.1", "manylinux_2_34", twin=twin)
    for subject, fails in ((wheel, True), (twin, False)):
        python = tools.python_on_glibc217(wheels.install(subject, elf.fresh("env")))
        assert ("shm_unlink" in run(*python, "-c", "import pkg._ext", check=False).stderr) == fails


def test_a_cxx_symbol_with_no_version_still_sets_the_tag(elf):
    elf.library("dep", None, "-Wl,--no-as-needed", "-lstdc++")
    symbol = "_ZSt28__throw_bad_array_new_lengthv"
    ext = elf.extension(
        code=sources.extension("dep()", f"int dep(void); extern char {symbol}[]; void *keep = {symbol};")
    )
    assert "@" not in next(line for line in run("nm", "-D", ext).stdout.splitlines() if symbol in line)
    assert wheels.platform_tags(elf.repair(elf.wheel(ext))) == ["manylinux_2_34_x86_64"]


def test_a_symbol_that_glibc_keeps_only_for_old_files(elf):
    wheel = elf.wheel(extension(elf, "keep != 0", "extern char __exp_finite[]; void *keep = __exp_finite;"))
    assert list(findings(wheel)) == ["undefined-symbol"] and "__exp_finite" in import_error(elf, wheel)


def test_initial_exec_storage_on_musl(elf):
    elf.toolchain = tools.MUSL
    bad, good = (extension(elf, "++block[0]", code) for code in (INITIAL_EXEC % 4, "static __thread char block[4];"))
    assert_trips(elf.wheel(bad), "thread-local", "initial-exec", twin=elf.wheel(good))
    assert "initial-exec TLS" in probe_error(elf, bad) and elf.probe(good) == 1
    elf.repair(elf.wheel(bad))
    assert "warning: pkg/_ext.so: has thread-local storage" in elf.last.err


def test_a_programs_own_libraries_may_have_any_initial_exec_storage(elf):
    elf.toolchain = tools.MUSL
    library = elf.library("dep", INITIAL_EXEC % 9000 + "int dep(void) { return ++block[0]; }")
    wheel = elf.pack({"pkg/tool": elf.program("-Wl,-rpath,$ORIGIN"), "pkg/libdep.so": library}, "py3-none-linux_x86_64")
    assert findings(wheel) == {} and run(elf.install(wheel) / "pkg/tool").stdout == "1 1\n"


def test_a_programs_plugin_finds_its_hosts_storage_in_place(elf):
    library = elf.library("dep", INITIAL_EXEC % 9000 + "int dep(void) { return ++block[0]; }")
    files = {"pkg/tool": elf.program("-Wl,-rpath,$ORIGIN"), "pkg/libdep.so": library}
    files["pkg/libplugin.so"] = elf.library("plugin", None, "-Wl,-rpath,$ORIGIN", calls=["dep"])
    by_python = {**files, "pkg/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libplugin.so')"}
    wheel, opened = (elf.pack(members, "py3-none-linux_x86_64") for members in (files, by_python))
    assert_trips(wheel, "thread-local", severity="warning", twin=elf.wheel(elf.extension(calls=[])))
    assert_trips(opened, "thread-local", twin=elf.wheel(elf.extension(calls=[])))
    assert "static TLS block" in import_error(elf, opened, "import pkg")


def test_more_initial_exec_storage_than_glibc_keeps(elf):
    wheel, twin = (elf.wheel(extension(elf, "++block[0]", INITIAL_EXEC % size)) for size in (1800, 1500))
    assert_trips(wheel, "thread-local", "1,800 bytes", twin=twin)
    assert "static TLS block" in import_error(elf, wheel) and not import_error(elf, twin)
    files = {f"pkg/{name}.so": extension(elf, "++block[0]", INITIAL_EXEC % 1000, name=name) for name in "ab"}
    assert_trips(elf.pack(files), "thread-local", "together with b.so", severity="warning", twin=twin)
    assert "static TLS block" in import_error(elf, elf.pack(files), "import pkg.a, pkg.b")


def test_initial_exec_storage_of_another_library(elf):
    library = elf.library("dep", "__thread char block[4000];")
    user = 'extern __thread char block[] __attribute__((tls_model("%s")));'
    wheel, twin = (
        elf.wheel(
            extension(elf, "++block[0]", user % model, "-Wl,--no-as-needed", "-ldep", "-Wl,-rpath,$ORIGIN"),
            {"pkg/libdep.so": library},
        )
        for model in ("initial-exec", "global-dynamic")
    )
    assert_trips(wheel, "thread-local", "pkg/libdep.so", twin=twin)
    assert "static TLS block" in import_error(elf, wheel) and not import_error(elf, twin)


@pytest.mark.parametrize("is_exported", [False, True])
def test_indirect_functions_on_musl(elf, is_exported):
    code = "static int real(void) { return 42; } static void *pick(void) { return real; }"
    code += f'{"" if is_exported else "static"} int chosen(void) __attribute__((ifunc("pick")));'
    twin = elf.wheel(extension(elf, "chosen()", code))
    elf.toolchain = tools.MUSL
    if is_exported:
        files = {"pkg/libchosen.so": elf.library("chosen", code)}
        ext = elf.extension(f"-Wl,-rpath,$ORIGIN:{elf.libs}", calls=["chosen"])
        assert "needs chosen" in findings(elf.wheel(ext, files))["undefined-symbol"]
    else:
        ext = extension(elf, "chosen()", code)
        assert_trips(elf.wheel(ext), "relocations", "IFUNC", twin=twin)
    assert ("symbol not found" if is_exported else "unsupported relocation") in probe_error(elf, ext)


def test_packed_relocations(elf):
    def packed(*flags):
        return elf.wheel(elf.extension("-Wl,--no-as-needed", "-lc", *flags, calls=[]))

    twin = packed("-Wl,-z,pack-relative-relocs")
    for kind, word in (("relr", "GLIBC_ABI_DT_RELR"), ("android", "Android")):
        wheel = packed("-fuse-ld=lld", f"-Wl,--pack-dyn-relocs={kind}")
        assert_trips(wheel, "relocations", word, twin=twin)
        assert import_error(elf, wheel)
    assert not import_error(elf, twin)
    elf.toolchain = tools.MUSL
    assert_trips(packed("-Wl,-z,pack-relative-relocs"), "relocations", "1.2.4", severity="warning", twin=packed())
    repaired = elf.repair(packed("-Wl,-z,pack-relative-relocs"), "--support", "musl=1.2.4")
    assert (
        wheels.platform_tags(repaired) == ["musllinux_1_2_x86_64"]
        and findings(repaired, "--support", "musl=1.2.4") == {}
    )


def test_a_library_for_small_pages_only(elf):
    elf.toolchain = tools.AARCH64
    small, large = elf.extension("-Wl,-z,max-page-size=4096", calls=[]), elf.extension(calls=[])
    assert_trips(elf.wheel(small), "page-size", "4 KiB", "max-page-size=65536", twin=elf.wheel(large))
    assert elf.probe(small) == 7
    elf.toolchain = tools.Toolchain("aarch64", tools.AARCH64.compiler, (*tools.AARCH64.runner, "-p", "65536"))
    assert "aligned" in probe_error(elf, small) and elf.probe(large) == 7


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["-shared", "-Wl,-z,nodlopen"], "cannot be dlopen"), (["-pie", "-rdynamic"], "position-independent")],
)
def test_a_file_that_cannot_be_opened_at_run_time(elf, flags, words):
    code = sources.extension("7") + "int main(void) { return 0; }"
    ext = elf.compile(elf.output("_ext.so"), code, *flags, "-Wl,--unresolved-symbols=ignore-all")
    assert "not-loadable" in findings(elf.wheel(ext)) and words in import_error(elf, elf.wheel(ext))


def test_a_static_cxx_runtime_that_is_exported(elf):
    def linked(*flags):
        elf.toolchain = tools.Toolchain("x86_64", ("g++",))
        return elf.compile(
            elf.output("libx.so", elf.fresh("lib")), sources.USES_LOCALES, "-shared", *flags, suffix=".cc"
        )

    wheel, twin = (
        elf.pack({"pkg/libx.so": linked("-static-libstdc++", *flags)}, "py3-none-linux_x86_64")
        for flags in ([], ["-Wl,--exclude-libs,ALL"])
    )
    assert_trips(wheel, "cxx-runtime", "--exclude-libs", severity="warning", twin=twin)
    code = f"import ctypes; ctypes.CDLL('{linked()}').f(); ctypes.CDLL('pkg/libx.so').f()"
    assert import_error(elf, wheel, code) and not import_error(elf, twin, code)


def test_a_file_that_names_glibc_and_no_version_of_it_is_for_musl_too(elf):
    stub = elf.library("atoi", None, "-nostdlib", "-fno-builtin", file="libc.so.6", folder=elf.root / "stub")
    both = extension(elf, 'atoi("42")', "int atoi(const char *);", "-nostdlib", stub)
    elf.toolchain = tools.MUSL
    wheel = elf.wheel(both, {"pkg/libx.so": elf.library("x")}, tag="cp310-abi3-musllinux_1_2_x86_64")
    assert findings(wheel) == {} and elf.probe(both) == 42


def test_an_extensions_suffix_tells_the_c_library_that_it_does_not_link(elf):
    ext = elf.extension("-nostdlib", calls=[])
    for abi, family in (("musl", "musllinux"), ("gnu", "manylinux")):
        wheel = elf.pack({f"pkg/_ext.cpython-311-x86_64-linux-{abi}.so": ext}, "cp311-cp311-linux_x86_64")
        assert all(tag.startswith(family) for tag in wheels.platform_tags(elf.repair(wheel)))


def test_a_tag_that_shuts_out_the_declared_floor(elf):
    wheel = elf.wheel(elf.extension(calls=[]), tag="cp310-abi3-manylinux_2_34_x86_64")
    support = ("--support", "glibc=2.17")
    assert_trips(wheel, "support", "glibc 2.17", options=support, twin=elf.repair(wheel, *support))


def test_two_libraries_under_one_name(elf):
    files = {}
    for folder, value in (("a", 1), ("b", 2)):
        files[f"pkg/{folder}/libdep.so"] = elf.library(value=value).read_bytes()
        files[f"pkg/{folder}/_ext.so"] = elf.extension("-Wl,-rpath,$ORIGIN")
    wheel, twin = elf.pack(files), elf.pack({**files, "pkg/b/libdep.so": files["pkg/a/libdep.so"]})
    assert_trips(wheel, "shared-name", "pkg/a/libdep.so", "pkg/b/libdep.so", severity="warning", twin=twin)
    assert import_error(elf, wheel, "import pkg.a._ext, pkg.b._ext as b; assert b.value() == 2")


def test_a_library_that_python_opens_takes_the_name_of_a_linked_one(elf):
    opens = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'other/libdep.so'))\n"
    files = {"pkg/other/libdep.so": elf.library(value=1).read_bytes(), "pkg/libdep.so": elf.library(value=2)}
    files["pkg/_ext.so"] = elf.extension("-Wl,-rpath,$ORIGIN")
    wheel, twin = elf.pack({**files, "pkg/__init__.py": opens}), elf.pack({**files, "pkg/__init__.py": ""})
    assert_trips(wheel, "shared-name", "pkg/other/libdep.so", severity="warning", twin=twin)
    assert import_error(elf, wheel, "import pkg._ext as e; assert e.value() == 2")


def test_a_plugin_may_need_the_library_that_opens_it(elf):
    files = {"pkg/libdep.so": elf.library("dep", OPENS), "pkg/__init__.py": ""}
    plugin = elf.library("plugin", calls=["dep"])
    wheel = elf.pack({**files, "pkg/plugins/libplugin.so": plugin}, "py3-none-linux_x86_64")
    assert findings(wheel)["unreachable-library"].startswith("warning")
    assert not import_error(
        elf, wheel, "import ctypes; assert ctypes.CDLL('pkg/libdep.so').opens(b'pkg/plugins/libplugin.so')"
    )
    # A wrapper's own library is no plugin, though what it needs can open libraries.
    for others in (
        {"pkg/libplugin.so": plugin},
        {"pkg/sdk/libplugin.so": plugin, "pkg/names.py": "LINUX = 'libplugin.so'"},
    ):
        assert findings(elf.pack({**files, **others}))["unreachable-library"].startswith("error")


def host_and_plugin(elf, looked_up, folder):
    """A library that looks a name up, and its plugin, which needs a library that is left out."""
    host = f'#include <dlfcn.h>\nint dep(void) {{ return 42 + !!dlsym(dlopen("libplugin.so", 2), "{looked_up}"); }}'
    files = {"pkg/libdep.so": elf.library("dep", host)}
    elf.library("gone")
    plugin = elf.library("dep_plugin_start", None, "-Wl,-rpath,$ORIGIN:$ORIGIN/..", calls=["dep", "gone"])
    return {**files, f"{folder}/libplugin.so": plugin}


@pytest.mark.parametrize("folder", ["pkg/plugins", "pkg"])
@pytest.mark.parametrize(
    ("looked_up", "severity"),
    [("dep_plugin_start", "warning"), ("dep_plugin_", "warning"), ("dep_", "error"), ("another_name", "error")],
)
def test_a_library_that_only_a_plugin_lacks(elf, folder, looked_up, severity):
    files = host_and_plugin(elf, looked_up, folder)
    wheel = elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN"), files)
    assert findings(wheel)["missing-library"].startswith(f"{severity} libgone.so")
    assert not import_error(elf, wheel, "import pkg._ext as e; assert e.value() == 42")


def test_the_only_way_into_a_folder_of_libraries_is_no_plugin(elf):
    wheel = elf.pack(host_and_plugin(elf, "dep_plugin_start", "pkg"), "py3-none-linux_x86_64")
    assert findings(wheel)["missing-library"].startswith("error libgone.so")


def test_the_order_in_which_a_package_loads_its_libraries(elf):
    files = {"pkg/libdep.so": elf.library(), "pkg/_ext.so": elf.extension()}
    files["pkg/_core.so"] = elf.extension("-Wl,-rpath,$ORIGIN", name="_core")
    opens = "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so')\n"
    for code, severity in (
        (opens + "from . import _ext", "note"),
        ("from . import _core", "note"),
        ("from . import _ext\n" + opens, "warning"),
        ("import os\nif os.name == 'nt':\n    " + opens, "warning"),
        ("def load():\n    " + opens, "warning"),
        ("def load():\n    for _ in 'a':\n        " + opens + "load()", "note"),
        ("", "error"),
    ):
        wheel = elf.pack({**files, "pkg/__init__.py": code})
        assert findings(wheel)["unreachable-library"].startswith(severity)
        assert (import_error(elf, wheel) == "") == (severity == "note")


def test_opening_a_library_beforehand_needs_its_soname(elf):
    library = elf.compile(elf.output("libdep.so"), sources.function("dep"), "-shared")
    opens = "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so')"
    wheel = elf.wheel(elf.extension(), {"pkg/libdep.so": library, "pkg/__init__.py": opens})
    assert findings(wheel)["unreachable-library"].startswith("error") and import_error(elf, wheel)


def test_python_code_excuses_no_program_that_a_shell_starts(elf):
    files = {
        "pkg/libdep.so": elf.library(),
        "pkg/__init__.py": "import ctypes, os\nctypes.CDLL('libdep.so')\nos.environ['LD_LIBRARY_PATH'] = ''",
    }
    for place, severity in (("demo-1.0.data/scripts/tool", "error"), ("pkg/bin/tool", "warning")):
        assert findings(elf.pack({**files, place: elf.program()}))["unreachable-library"].startswith(severity)


def test_libraries_out_of_reach_for_one_reason_make_one_finding_that_names_the_entry_point(elf):
    files = {"pkg/lib/libb.so": elf.library("b"), "pkg/lib/liba.so": elf.library("a", calls=["b"])}
    files |= {f"pkg/_e{number}.so": elf.extension(calls=["a"], name=f"_e{number}") for number in range(6)}
    (line,) = [
        line for line in findings(elf.pack(files))["unreachable-library"].splitlines() if line.startswith("error")
    ]
    assert line.startswith("error pkg/_e0.so: loads pkg/lib/liba.so, which needs libb.so")


def test_a_library_that_is_loaded_only_under_one_of_two_roots(elf):
    """The second extension gets libb only because the first one's own need has loaded it."""
    files = {"pkg/libb.so": elf.library("b"), "pkg/liba.so": elf.library("a", calls=["b"])}
    files["pkg/_both.so"] = elf.extension("-Wl,--enable-new-dtags,-rpath,$ORIGIN", calls=["a", "b"], name="_both")
    wheel = elf.wheel(elf.extension("-Wl,--enable-new-dtags,-rpath,$ORIGIN", calls=["a"]), files)
    assert_trips(wheel, "unreachable-library", "pkg/_ext.so: loads pkg/liba.so", twin=elf.pack(files))
    assert import_error(elf, wheel) and not import_error(elf, wheel, "import pkg._both")


def test_an_extension_that_links_another_pythons_library(elf):
    ext = elf.extension("-Wl,--no-as-needed", elf.library(file="libpython3.14.so.1.0"), calls=[])
    wheel = elf.wheel(ext, tag="cp311-cp311-linux_x86_64")
    assert "built against libpython3.14" in findings(wheel)["python-tag"] and "libpython3.14" in elf.refusal(wheel)
    assert findings(elf.repair(elf.wheel(ext, tag="cp314-cp314-linux_x86_64"))) == {}


def test_an_extension_left_from_another_python(elf):
    files = {f"pkg/_ext.cpython-{version}-x86_64-linux-gnu.so": elf.extension(calls=[]) for version in (310, 311)}
    wheel, twin = elf.pack(files, "cp311-cp311-linux_x86_64"), elf.pack(files, "cp310.cp311-none-linux_x86_64")
    assert "warning pkg/_ext.cpython-310" in findings(wheel)["python-tag"] and "python-tag" not in findings(twin)


def test_ctypes_libraries_that_are_named_like_extensions_get_one_note(elf):
    files = {f"pkg/_raw{number}.abi3.so": elf.library() for number in range(9)}
    files["pkg/load.py"] = "import ctypes\ndef load(path): return ctypes.CDLL(path)"
    found = findings(elf.pack(files, "py3-none-linux_x86_64"))
    assert list(found) == ["no-module-init"] and found["no-module-init"].count("note ") == 1
    assert "warning" not in found["no-module-init"]


def test_an_unused_copy_of_a_library_is_not_judged_as_if_it_were_opened(elf):
    leaf, library = elf.library("b"), elf.library("a", calls=["b"], file="liba.so.1")
    files = {"pkg/libb.so": leaf, "pkg/liba.so.1": library, "pkg/liba.so": library}
    ext = elf.extension(
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN", library, code=sources.extension("a()", "int a(void);"), calls=[]
    )
    assert findings(elf.wheel(ext, files)) == {} and not import_error(elf, elf.wheel(ext, files))
    opened = elf.wheel(ext, {**files, "pkg/sdk.py": "import ctypes; ctypes.CDLL('pkg/liba.so')"})
    assert "unreachable-library" in findings(opened) and import_error(elf, opened, "import pkg.sdk")


def test_a_glibc_library_in_a_wheel_for_musl(elf):
    built = {
        symbol: elf.library(
            "dep", f"extern char {symbol}[]; void *keep = {symbol}; int dep(void) {{ return 42; }}", "-fno-builtin"
        ).read_bytes()
        for symbol in ("puts", "backtrace")
    }
    elf.toolchain = tools.MUSL
    elf.library()
    ext = elf.extension("-Wl,-rpath,$ORIGIN")
    works, fails = (
        elf.wheel(ext, {"pkg/libdep.so": one}, tag="cp310-abi3-musllinux_1_2_x86_64") for one in built.values()
    )
    assert list(findings(works)) == ["mixed-libc"] and findings(works)["mixed-libc"].startswith("warning")
    assert "backtrace" in findings(fails)["undefined-symbol"]
    assert elf.probe(wheels.install(works, elf.fresh("env")) / "pkg/_ext.so") == 42
    assert "backtrace" in probe_error(elf, wheels.install(fails, elf.fresh("env")) / "pkg/_ext.so")


def test_opening_the_library_that_fails_is_no_way_to_load_what_it_needs(elf):
    files = {"libc1.so": elf.library("c1"), "pkg/libb.so": elf.library("b", calls=["c1"])}
    files["pkg/liba.so"] = elf.library("a", None, "-Wl,-rpath,$ORIGIN", calls=["b", "c1"])
    wheel = elf.pack({**files, "pkg/sdk.py": "import ctypes; ctypes.CDLL('pkg/liba.so')"}, "py3-none-linux_x86_64")
    assert findings(wheel)["unreachable-library"].startswith("error") and import_error(elf, wheel, "import pkg.sdk")


def test_a_library_that_python_opens_before_what_it_calls_back(elf):
    files = {"pkg/libdep.so": elf.library("dep", sources.function("dep", 0, ["callback"]))}
    code = sources.extension("dep()", "int dep(void); int callback(void) { return 1; }")
    ext = elf.extension("-Wl,-rpath,$ORIGIN", code=code)
    wheel = elf.wheel(ext, {**files, "pkg/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so')"})
    assert_trips(wheel, "unknown-symbol", "may open libdep.so", severity="warning", twin=elf.wheel(ext, files))
    assert import_error(elf, wheel) and not import_error(elf, elf.wheel(ext, files))


def test_an_object_file_under_an_extensions_name(elf):
    wheel = elf.pack({"pkg/_ext.abi3.so": elf.compile(elf.output("ext.o"), sources.extension("7"), "-c")})
    assert "object file" in findings(wheel)["bad-binary"] and import_error(elf, wheel)


def test_a_loader_in_the_wrong_one_of_the_systems_folders(elf):
    program = elf.compile(elf.output("tool"), "int main(void) {}", "-Wl,--dynamic-linker,/lib/ld-linux-x86-64.so.2")
    assert "program-loader" in findings(elf.pack({"pkg/tool": program}))


def test_an_extension_that_links_a_sanitizer(elf):
    wheel = elf.repair(elf.wheel(elf.extension("-fsanitize=address", calls=[])))
    assert "libasan" in findings(wheel)["not-loadable"] and "ASan runtime" in import_error(elf, wheel)


def test_a_function_of_a_late_musl(elf):
    elf.toolchain = tools.MUSL
    ext = extension(elf, "keep != 0", "extern char statx[]; void *keep = statx;")
    assert "1.2.5" in findings(elf.wheel(ext))["unknown-symbol"] and "statx" in probe_error(elf, ext)
    assert findings(elf.wheel(ext), "--support", "musl=1.2.5") == {}


def test_what_old_tools_wrote_and_installers_take(elf):
    ext, dist_info = elf.extension(calls=[]), "demo-1.0.dist-info"
    old = elf.wheel(ext, {f"{dist_info}/METADATA": "Metadata-Version: 2.0\nName: demo\nVersion: 1.0\n"})
    assert findings(old) == {} and "pypi-metadata" in findings(old, "--for", "pypi")
    fields = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"
    wheel = elf.wheel(ext, {f"{dist_info}/WHEEL": fields}, tag="py2.py3-none-linux_x86_64")
    assert findings(wheel)["tag-mismatch"].startswith("warning")


def test_a_static_program_that_names_a_loader(elf):
    elf.toolchain = tools.MUSL
    for flags, is_broken in (([], True), (["-Wl,--no-dynamic-linker"], False)):
        program = elf.compile(elf.output("tool"), "int main(void) { return 0; }", "-static", "-fuse-ld=lld", *flags)
        is_reported = "not-loadable" in findings(elf.pack({"pkg/tool": program}))
        assert is_reported == bool(run(program, check=False).returncode) == is_broken


def test_a_programs_library_that_uses_libc_and_does_not_link_it(elf):
    def wheel(*flags):
        code = 'unsigned long strlen(const char *); int leaf(void) { return strlen("abc"); }'
        leaf = elf.library("leaf", code, "-fno-builtin", "-Wl,-z,now", *flags).read_bytes()
        dep = elf.library("dep", None, "-Wl,-rpath,$ORIGIN", calls=["leaf"])
        files = {"pkg/tool": elf.program("-Wl,-rpath,$ORIGIN"), "pkg/libdep.so": dep, "pkg/libleaf.so": leaf}
        return elf.pack(files, "py3-none-linux_x86_64")

    underlinked, twin = wheel("-nostdlib"), wheel()
    assert_trips(underlinked, "relocations", "libleaf.so", "strlen", twin=twin, severity="warning")
    assert run(wheels.install(twin, elf.fresh("env")) / "pkg/tool").stdout == "45 1\n"
    assert run(wheels.install(underlinked, elf.fresh("env")) / "pkg/tool", check=False).returncode


def test_a_run_path_that_gives_one_python_another_library_than_the_rest(elf):
    def wheel(other):
        user = elf.library("user", None, "-Wl,-rpath,$ORIGIN/python3.11/site-packages/pkg:$ORIGIN", calls=["dep"])
        files = {"pkg/libdep.so": own, "demo-1.0.data/data/lib/libdep.so": other}
        return elf.pack({**files, "demo-1.0.data/data/lib/libuser.so": user}, "py3-none-linux_x86_64")

    own, other = (elf.library(value=value).read_bytes() for value in (1, 2))
    found = findings(wheel(other))["unreachable-library"]
    assert found.startswith("error") and "is in the wheel at pkg/libdep.so" in found
    assert "unreachable-library" not in findings(wheel(own))
    stripped = elf.library("dep", None, "-s", value=1).read_bytes()
    assert stripped != own and "unreachable-library" not in findings(wheel(stripped))
