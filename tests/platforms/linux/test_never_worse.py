"""What worked on the build machine works after the repair, or the repair stops and says why."""

import os
import sys
from pathlib import Path

import pytest

from support import elf as tools
from support import sources, wheels
from support.checking import findings
from support.elf import dynamic, value_in
from support.rigs import run
from support.workshop import cli

ANY_PYTHON = "py3-none-linux_x86_64"
SCRIPTS, DATA = "demo-1.0.data/scripts", "demo-1.0.data/data"
# It finds its payload from the end, and holds that against the offset and the file's size that were recorded.
READS_ITS_PAYLOAD = """#include <stdio.h>
int dep(void);
int main(void) {
    long offset, size; char text[9] = ""; FILE *self = fopen("/proc/self/exe", "rb");
    fseek(self, -16, SEEK_END); fread(&offset, 8, 1, self); fread(&size, 8, 1, self);
    if (ftell(self) != size) return 1;
    fseek(self, offset, SEEK_SET); fread(text, 1, 8, self);
    printf("%%s %%d", text, %s);
}"""
READS_A_NEIGHBOUR = """#include <stdio.h>
#include <string.h>
#include <unistd.h>
int dep(void);
int main(void) {
    char path[999] = "", text[9] = ""; readlink("/proc/self/exe", path, 900); strcpy(strrchr(path, '/'), "/%s");
    fread(text, 1, 8, fopen(path, "r")); printf("%%s %%d", text, dep());
}"""
OPENS = '((int (*)(void))dlsym(dlopen("%s", RTLD_NOW), "%s"))()'


def with_payload(elf, expression, *flags):
    program = elf.compile(elf.output("tool", elf.fresh("bin")), READS_ITS_PAYLOAD % expression, "-g", *flags)
    offset = program.stat().st_size
    with program.open("ab") as file:
        file.write(b"PAYLOAD!" + offset.to_bytes(8, "little") + (offset + 24).to_bytes(8, "little"))
    return elf.pack({"pkg/tool": program}, ANY_PYTHON)


def installed_by_uv(elf, wheel):
    environment = elf.fresh("venv")
    run("uv", "venv", "-q", "--python", sys.executable, environment)
    run("uv", "pip", "install", "-q", "--no-index", "--no-cache", "--python", environment, wheel)
    elf.install(wheel)
    return environment


@pytest.mark.parametrize("options", [[], ["--strip", "all"]])
def test_a_relinked_program_keeps_its_payload_and_its_size(elf, options):
    elf.library()
    repaired = elf.repair(with_payload(elf, "dep()", "-ldep", f"-Wl,-rpath,{elf.libs}"), *options)
    assert findings(repaired) == {} and elf.repair(repaired).read_bytes() == repaired.read_bytes()
    assert run(elf.install(repaired) / "pkg/tool").stdout == "PAYLOAD! 42"


def test_a_program_with_a_payload_and_no_room_is_refused(elf):
    elf.library()
    assert "data after its end" in elf.refusal(with_payload(elf, "dep()", "-ldep", "-fuse-ld=lld"))


def test_a_program_with_a_payload_gets_no_edit_that_it_has_no_use_for(elf):
    elf.library()
    wheel = with_payload(elf, "7", "-fuse-ld=lld")
    assert wheels.read(elf.repair(wheel, "--include", "libdep.so"), "/tool") == wheels.read(wheel, "/tool")


@pytest.mark.parametrize("folder", [SCRIPTS, f"{DATA}/bin"])
def test_a_program_that_moves_leaves_a_launcher_that_starts(elf, folder):
    elf.library()
    repaired = elf.repair(elf.pack({f"{folder}/tool": elf.program()}, ANY_PYTHON))
    assert run(installed_by_uv(elf, repaired) / "bin/tool").stdout == "42 1\n"


@pytest.mark.parametrize("is_in_wheel", [False, True])
@pytest.mark.parametrize(("path", "member"), [("note", f"{SCRIPTS}/note"), ("../share/note", f"{DATA}/share/note")])
def test_a_program_stays_among_its_files(elf, path, member, is_in_wheel):
    library = {"pkg/libdep.so": elf.library()}
    program = elf.compile(elf.output("tool"), READS_A_NEIGHBOUR % path, "-ldep")
    repaired = elf.repair(
        elf.pack({f"{SCRIPTS}/tool": program, member: "found", **(library if is_in_wheel else {})}, ANY_PYTHON)
    )
    assert findings(repaired) == {}
    assert run(installed_by_uv(elf, repaired) / "bin/tool").stdout == "found 42"


def test_a_program_that_must_move_takes_its_siblings_and_warns_of_the_rest(elf):
    opener = "#include <dlfcn.h>\nint dep(void) { return 42; } void *plugin(char *name) { return dlopen(name, 2); }"
    files = {"pkg/libdep.so": elf.library("dep", opener), f"{SCRIPTS}/note": "found"}
    files[f"{SCRIPTS}/tool"] = elf.compile(elf.output("tool"), READS_A_NEIGHBOUR % "note", "-ldep")
    elf.repair(elf.pack({**files, f"{DATA}/share/table": ""}, ANY_PYTHON))
    assert (
        "warning: demo-1.0.data/scripts/tool: moves into site-packages" in elf.last.err
        and "share/table" in elf.last.err
    )
    repaired = elf.repair(elf.pack(files, ANY_PYTHON))
    assert "warning" not in elf.last.err
    assert run(installed_by_uv(elf, repaired) / "bin/tool").stdout == "found 42"


@pytest.mark.parametrize("name", ['"%s/share/table.bin"', 'L"table.bin"', '"%stable.bin"'])
def test_a_library_is_not_copied_away_from_the_data_that_it_names(elf, name):
    def wheel(text, locates="dladdr"):
        code = f"int {locates}(void *, void *); const void *name = {text};\n"
        code += f"int dep(void) {{ void *found[4]; return {locates}(dep, found) ? 42 : 0; }}"
        library = elf.library("dep", code, "-fshort-wchar", "-w")
        files = {f"{DATA}/lib/libdep.so": library, f"{DATA}/lib/share/table.bin": "1"}
        return elf.pack({**files, "pkg/tool": elf.program()}, ANY_PYTHON)

    assert f"could no longer open {DATA}/lib/share/table.bin" in elf.refusal(wheel(name), search=False)
    elf.repair(wheel('"%s/share/timetable.bin"'), search=False)
    assert "libdep.so: asks where it lies, and is copied" in elf.last.err
    elf.repair(wheel(name, locates="strcoll"), search=False)
    assert "asks where it lies" not in elf.last.err


def test_a_run_path_through_one_pythons_folder_serves_only_that_python(elf):
    folder = f"python3.{sys.version_info.minor}"
    files = {
        "pkg/libdep.so": elf.library(),
        f"{SCRIPTS}/tool": elf.program(f"-Wl,-rpath,$ORIGIN/../lib/{folder}/site-packages/pkg"),
    }
    abi = f"cp3{sys.version_info.minor}"
    assert list(findings(elf.pack(files, f"{abi}-{abi}-linux_x86_64"))) == ["narrow-tag"]
    assert list(findings(elf.pack(files, ANY_PYTHON))) == ["unreachable-library"]
    # Here site-packages is below lib/python3.
    site = elf.install(elf.repair(elf.pack(files, ANY_PYTHON)))
    assert run(site.parents[2] / "bin/tool", env={"PYTHONPATH": site}).stdout == "42 1\n"


@pytest.mark.parametrize("toolchain", [tools.NATIVE, tools.AARCH64, tools.I686, tools.S390X])
def test_a_library_that_is_included_under_two_names_loads_once(elf, toolchain):
    elf.toolchain = toolchain
    elf.library("count", "int count(void) { static int calls; return ++calls; }", file="libcount.so.1")
    (elf.libs / "libcount.so").symlink_to("libcount.so.1")
    calls = " + ".join(OPENS % (name, "count") for name in ("libcount.so", "libcount.so.1"))
    wheel = elf.wheel(elf.extension(code=sources.extension(calls, "#include <dlfcn.h>"), calls=[]))
    options = ("--include", "libcount.so.1", "--include", "libcount.so")
    repaired = elf.repair(wheel, *options)
    assert findings(repaired) == {} and elf.repair(repaired, *options).read_bytes() == repaired.read_bytes()
    assert elf.probe(elf.install(repaired) / "pkg/_ext.so") == 1 + 2


@pytest.mark.parametrize("names_it_elsewhere", [False, True])
def test_ctypes_finds_an_included_library_by_its_bare_name(elf, names_it_elsewhere):
    elf.compile(elf.output("libdep.so"), sources.function("dep"), "-shared")
    name = "NAME" if names_it_elsewhere else "'libdep.so'"
    files = {
        "pkg/__init__.py": "NAME = 'libdep.so'" if names_it_elsewhere else "",
        "pkg/sdk.py": f'"""Doc."""\nimport ctypes\nfrom pkg import *\nvalue = ctypes.CDLL({name}).dep',
    }
    repaired = elf.repair(elf.wheel(elf.extension(calls=[]), files), "--include", "libdep.so")
    assert (
        findings(repaired) == {}
        and elf.repair(repaired, "--include", "libdep.so").read_bytes() == repaired.read_bytes()
    )
    assert value_in(elf.install(repaired), module="pkg.sdk") == 42


def test_on_musl_a_package_loads_what_its_extension_opens_by_name(elf):
    """There is no Python for musl here, so the loader is given the same file as the package's code would give it."""
    elf.toolchain = tools.MUSL
    elf.library()
    ext = elf.extension(code=sources.extension(OPENS % ("libdep.so", "dep"), "#include <dlfcn.h>"), calls=[])
    top_level = elf.repair(elf.pack({"_ext.so": ext}), "--include", "libdep.so")
    assert elf.repair(top_level, "--include", "libdep.so").read_bytes() == top_level.read_bytes()
    assert elf.probe(wheels.install(top_level, elf.fresh("env")) / "_ext.so") == 42
    site = elf.install(elf.repair(elf.wheel(ext), "--include", "libdep.so"))
    assert "['../demo.libs/open-libdep.so']" in (site / "pkg/__init__.py").read_text()
    with pytest.raises(AssertionError):
        elf.probe(site / "pkg/_ext.so")
    assert (
        run(elf.root / "probe", site / "pkg/_ext.so", env={"LD_PRELOAD": site / "demo.libs/open-libdep.so"}).stdout
        == "42\n"
    )


@pytest.mark.parametrize(
    ("cause", "library"),
    [
        ("needs absent", "int absent(void); int dep(void) { return absent(); }"),
        ("initial-exec", '__thread int n __attribute__((tls_model("initial-exec"))); int dep(void) { return n; }'),
    ],
)
def test_on_musl_an_included_library_that_cannot_load_is_not_linked_into_its_opener(elf, cause, library):
    elf.toolchain = tools.MUSL
    elf.library(code=library)
    ext = elf.extension(code=sources.extension(OPENS % ("libdep.so", "dep"), "#include <dlfcn.h>"), calls=[])
    refused = cli("repair", elf.pack({"_ext.so": ext}), "-L", elf.libs, "--include", "libdep.so")
    assert refused.status == 1 and cause in refused.err
    elf.repair(elf.wheel(ext), "--include", "libdep.so")  # A package can load it, and go on if that fails.


def test_a_runtime_that_is_linked_and_included_answers_to_both(elf):
    elf.library("count", "int count(void) { static int calls; return ++calls; }", file="libomp.so")
    code = sources.extension(f"count() + {OPENS % ('libomp.so', 'count')}", "#include <dlfcn.h>\nint count(void);")
    site = elf.install(elf.repair(elf.wheel(elf.extension("-lomp", code=code, calls=[])), "--include", "libomp.so"))
    assert "libomp.so" not in dynamic(site / "pkg/_ext.so", "NEEDED") and value_in(site) == 1 + 2


def test_a_programs_plugin_that_embeds_python_keeps_its_link(elf):
    python = elf.library("Py_Initialize", file="libpython3.12.so.1.0", folder=elf.root / "python")
    files = {"pkg/libembed.so": elf.library("embed", sources.function("embed", 0, ["Py_Initialize"]), python)}
    main = f"#include <dlfcn.h>\nint main(void) {{ return {OPENS % ('libembed.so', 'embed')} - 42; }}"
    files["pkg/tool"] = elf.compile(elf.output("tool"), main, "-Wl,-rpath,$ORIGIN")
    run(elf.install(elf.repair(elf.pack(files, ANY_PYTHON))) / "pkg/tool", env={"LD_LIBRARY_PATH": python.parent})


def test_the_environment_cannot_replace_a_library_of_the_wheel(elf):
    other = elf.library(value=1, folder=elf.root / "other")
    files = {"pkg/libdep.so": elf.library()}
    ext = elf.extension("-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    size, site = ext.stat().st_size, elf.install(elf.repair(elf.wheel(ext, files)))
    code = "import pkg._ext; print(pkg._ext.value())"
    assert run(sys.executable, "-c", code, cwd=site, env={"LD_LIBRARY_PATH": other.parent}).stdout == "42\n"
    assert (site / "pkg/_ext.so").stat().st_size == size


@pytest.mark.parametrize("variable", ["$LIB", "${PLATFORM}"])
def test_a_run_path_with_one_of_glibcs_variables(elf, variable):
    for folder in ("lib/x86_64-linux-gnu", "x86_64", "haswell"):
        library = elf.library(folder=elf.build / "opt" / folder)
    ext = elf.extension(f"-L{library.parent}", f"-Wl,-rpath,{elf.build}/opt/{variable}")
    assert elf.probe(ext) == 42
    assert elf.value(elf.repair(elf.wheel(ext), search=False)) == 42


def test_a_library_that_only_the_loaders_cache_knows(elf):
    root = elf.build / "root"
    ext = elf.extension(f"-L{elf.library(folder=root / 'opt/sdk').parent}")
    (root / "etc").mkdir()
    assert "was not found" in elf.refusal(elf.wheel(ext), "--sysroot", root, search=False)
    run("unshare", "--map-root-user", "/sbin/ldconfig", "-r", root, "/opt/sdk")
    assert elf.value(elf.repair(elf.wheel(ext), "--sysroot", root, search=False)) == 42


@pytest.mark.parametrize(
    ("own_needs", "dependency_needs", "is_bundled"),
    [(["libEGL.so.1"], [], False), ([], ["libEGL.so.1", "libGL.so.1"], False), ([], ["libEGL.so.1"], True)],
)
def test_the_graphics_libraries_all_come_from_one_place(elf, own_needs, dependency_needs, is_bundled):
    dispatch = elf.library("dispatch", file="libGLdispatch.so.0")
    for name in ("libEGL.so.1", "libGL.so.1"):
        elf.library("gl", None, "-Wl,--no-as-needed", dispatch, file=name)
    elf.library("dep", None, "-Wl,--no-as-needed", *(elf.libs / name for name in dependency_needs))
    repaired = elf.repair(elf.wheel(elf.extension("-Wl,--no-as-needed", *(elf.libs / name for name in own_needs))))
    recorded = wheels.manifest(repaired)
    graphics = {"libEGL.so.1", "libGLdispatch.so.0"}
    assert set(recorded["bundled"].values()) == ({"libdep.so", *graphics} if is_bundled else {"libdep.so"})
    assert recorded["external"] == ([] if is_bundled else ["libEGL.so.1"]) and cli("check", repaired).status == 0


def test_sixteen_wheels_load_libgomp_once_under_auditwheels_name(elf):
    ext = elf.extension(
        "-lgomp",
        "-Wl,--no-as-needed",
        "-lc",
        code=sources.extension("omp_get_num_procs()", "int omp_get_num_procs(void);"),
        calls=[],
    )
    raw = [elf.pack({f"p{number}/_ext.so": ext}, name=f"p{number}") for number in range(16)]
    run(
        "auditwheel",
        "repair",
        raw[0],
        "-w",
        "theirs",
        env={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
    )
    site = elf.install(*Path("theirs").iterdir(), *map(elf.repair, raw[1:]))
    code = "for n in range(16): __import__(f'p{n}._ext')\n"
    code += "print(len({line.split()[-1] for line in open('/proc/self/maps') if 'libgomp' in line}))"
    assert run(sys.executable, "-c", code, cwd=site).stdout == "1\n"


def test_runtimes_share_a_name_only_if_they_and_all_that_they_load_are_equal(elf):
    storage = 'static __thread int n __attribute__((tls_model("initial-exec")));'
    repaired = []
    for name, value in (("one", 1), ("two", 2), ("three", 1)):
        elf.library("leaf", None, "-s", value=value)
        elf.library("dep", storage + "int leaf(void); int dep(void) { return 10 * ++n + leaf(); }", "-lleaf", "-s")
        repaired.append(elf.repair(elf.pack({f"{name}/_ext.so": elf.extension()}, name=name)))
    code = "import one._ext, two._ext, three._ext; print(one._ext.value(), two._ext.value(), three._ext.value())"
    assert run(sys.executable, "-c", code, cwd=elf.install(*repaired)).stdout == "11 12 21\n"


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_private_cxx_runtime_is_safe_beside_the_systems(elf, mode, order):
    elf.toolchain = tools.Toolchain("x86_64", ("g++",))
    other = elf.compile(elf.output("other.so", elf.root), sources.USES_LOCALES, "-shared", suffix=".cc")
    repaired = elf.repair(elf.pack({"pkg/libx.so": other}, ANY_PYTHON), "--include", "libstdc++.so.6")
    assert findings(repaired) == {}
    loads = [f"ctypes.CDLL('{other}', ctypes.{mode}).f()", "ctypes.CDLL('pkg/libx.so').f()"][::order]
    assert (
        run(sys.executable, "-c", f"import ctypes; print({', '.join(loads)})", cwd=elf.install(repaired)).stdout
        == "4 4\n"
    )


def test_repair_warns_of_what_check_will_fail_in_a_bundled_library(elf):
    elf.library("dep", sources.function("dep", 1, ["forgotten"]))
    repaired = elf.repair(elf.wheel(elf.extension()))
    assert "libdep.so: needs forgotten" in elf.last.err and list(findings(repaired)) == ["undefined-symbol"]


@pytest.mark.parametrize(("value", "is_bundled"), [(42, False), (7, True)])
def test_the_wheels_namesake_does_not_stand_in_for_a_different_library(elf, value, is_bundled):
    packed = elf.library("dep", None, "-s", value=value).read_bytes()
    elf.library()
    repaired = elf.repair(
        elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}"), {"pkg/other/libdep.so": packed}), search=False
    )
    assert bool(wheels.manifest(repaired)["bundled"]) == is_bundled and elf.value(repaired) == 42


@pytest.mark.parametrize(("has_run_path", "value"), [(True, 42), (False, 7)])
def test_an_included_namesake_gives_way_to_the_run_path_and_not_to_lib_path(elf, has_run_path, value):
    included = elf.library(value=7, folder=elf.build / "other")
    elf.library()
    flags = [f"-Wl,-rpath,{elf.libs}"] if has_run_path else []
    assert elf.value(elf.repair(elf.wheel(elf.extension(*flags)), "--include", str(included))) == value


def test_repair_looks_into_a_providers_library(elf):
    site = wheels.install(elf.pack({"other/libdep.so": elf.library()}, name="other"), elf.build / "env")
    code = sources.extension("dep() + later()", "int dep(void), later(void);")
    elf.repair(
        elf.wheel(elf.extension(code=code), metadata="Requires-Dist: other\n"),
        "-L",
        site,
        "--provided-by",
        "other",
        search=False,
    )
    assert "needs later, which nothing" in elf.last.err


def test_a_link_to_libpython_is_not_removed_if_the_oldest_python_needs_it(elf):
    python = elf.library("PyList_GetItemRef", file="libpython3.13.so.1.0")
    ext = elf.extension(python, code=sources.extension("PyList_GetItemRef()", "int PyList_GetItemRef(void);"), calls=[])
    assert "which Python 3.10 lacks" in elf.refusal(elf.wheel(ext))
    elf.repair(elf.wheel(ext, tag="cp313-abi3-linux_x86_64"))


@pytest.mark.parametrize(("function", "is_bundled"), [("dep", True), ("zlibCompileFlags", False)])
def test_a_library_under_a_system_librarys_name_is_bundled_if_it_has_more(elf, function, is_bundled):
    library = elf.library(function, file="libz.so.1")
    ext = elf.extension(
        library, f"-Wl,-rpath,{elf.libs}", code=sources.extension(f"!!{function}()", f"int {function}(void);"), calls=[]
    )
    repaired = elf.repair(elf.wheel(ext), search=False)
    assert bool(wheels.manifest(repaired)["bundled"]) == is_bundled and elf.value(repaired) == 1


def test_a_program_that_stays_works_after_pip_install_target(elf):
    elf.library()
    repaired = elf.repair(elf.pack({f"{SCRIPTS}/tool": elf.program(), f"{SCRIPTS}/note": ""}, ANY_PYTHON))
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", "target", repaired)
    assert run(elf.root / "target/bin/tool").stdout == "42 1\n"


@pytest.mark.parametrize(("name", "is_linked"), [("f'libdep.{\"so\"}'", False), ("'libdep.so'", True)])
def test_ctypes_finds_a_library_by_a_computed_name_or_one_that_was_renamed(elf, name, is_linked):
    elf.library()
    files = {"pkg/sdk.py": f"import ctypes\nvalue = ctypes.CDLL({name}).dep"}
    wheel = elf.wheel(elf.extension(calls=["dep"] if is_linked else []), files)
    assert (
        value_in(elf.install(elf.repair(wheel, *([] if is_linked else ["--include", "libdep.so"]))), module="pkg.sdk")
        == 42
    )


def test_a_library_keeps_the_data_after_its_end_last(elf):
    elf.library()
    repaired = elf.repair(elf.wheel(elf.extension().read_bytes() + b"PAYLOAD!"))
    assert wheels.read(repaired, "_ext.so").endswith(b"PAYLOAD!") and elf.value(repaired) == 42


def test_a_different_library_in_the_wheel_does_not_beat_the_one_that_was_named(elf):
    files = {"pkg/tests/libdep.so": elf.library(value=7).read_bytes()}
    elf.library()
    assert elf.value(elf.repair(elf.wheel(elf.extension(), files))) == 42
