"""What a repaired wheel loads must be what the unrepaired one loaded."""

import sys

import pytest

import truewheel
from support import sources, wheels
from support.checking import assert_trips
from support.elf import bundled, dynamic
from support.rigs import run

OPENS_PLUGIN = """#include <dlfcn.h>
#include <stdio.h>
int dep(void);
int main(void) { printf("%d", dep() + ((int (*)(void))dlsym(dlopen("libplugin.so", RTLD_NOW), "plugin"))()); }
"""


def test_a_library_that_embeds_python_for_a_program_keeps_its_link(elf):
    python = elf.library("Py_Initialize", file="libpython3.12.so.1.0", folder=elf.root / "python")
    elf.library("dep", sources.function("dep", 0, ["Py_Initialize"]), python)
    repaired = elf.repair(elf.pack({"pkg/tool": elf.program(f"-Wl,-rpath-link,{python.parent}")}))
    assert wheels.manifest(repaired)["external"] == [python.name]
    assert run(elf.install(repaired) / "pkg/tool", env={"LD_LIBRARY_PATH": python.parent}).stdout == "42 1\n"


@pytest.mark.parametrize(("is_found", "value"), [(True, 42), (False, 7)])
def test_a_file_that_shares_only_the_soname_is_the_last_resort(elf, is_found, value):
    mock = elf.library(value=7).read_bytes()
    elf.library()
    repaired = elf.repair(elf.wheel(elf.extension(), {"pkg/tests/mock.so": mock}), search=is_found)
    assert ("note: pkg/tests/mock.so" in elf.last.err) != is_found
    assert elf.value(repaired) == value


def test_a_program_that_moves_still_finds_its_plugins(elf):
    files = {
        "pkg/libdep.so": elf.library("dep", "#include <dlfcn.h>\nint dep(void) { return 42 * !!dlopen(0, RTLD_NOW); }"),
        "demo-1.0.data/scripts/tool": elf.compile(
            elf.output("tool"), OPENS_PLUGIN, "-ldep", "-Wl,-rpath,$ORIGIN/../lib"
        ),
        "demo-1.0.data/data/lib/libplugin.so": elf.library("plugin", value=1),
    }
    assert run(elf.install(elf.repair(elf.pack(files))) / "demo.scripts/tool").stdout == "43"


def test_an_included_system_library_does_not_give_way_to_the_systems(elf):
    script = elf.source("GLIBCXX_3.4.99 { global: dep; };", ".map")
    newer = elf.library("dep", None, f"-Wl,--version-script={script}", file="libstdc++.so.6")
    ext = elf.extension(newer, "-Wl,-rpath,$ORIGIN", code=sources.extension(), calls=[])
    assert "--include" in elf.refusal(elf.wheel(ext))
    repaired = elf.repair(elf.wheel(ext), "--include", newer.name)
    assert_trips(elf.wheel(ext, {"pkg/libstdc++.so.6": newer}), "system-name", severity="warning", twin=repaired)
    code = "import ctypes; ctypes.CDLL('libstdc++.so.6'); import pkg._ext; print(pkg._ext.value())"
    assert run(sys.executable, "-c", code, cwd=elf.install(repaired)).stdout == "42\n"


def test_a_symbol_with_no_version_still_sets_the_tag(elf):
    """The library is linked without -lm, so nothing but the symbol's name shows which glibc has it."""
    underlinked = "extern char fmaximum[]; void *keep = fmaximum; int dep(void) { return 42; }"
    elf.library("dep", underlinked, "-fno-builtin")
    wheel = elf.wheel(elf.extension())
    shown = truewheel.show(wheel, lib_path=[elf.libs])
    assert wheels.platform_tags(elf.repair(wheel)) == list(shown.tags) == ["manylinux_2_35_x86_64"]
    assert "libdep.so needs fmaximum" in elf.last.out

    own = elf.extension("-fno-builtin", code=sources.extension("fmaximum()", "int fmaximum(void);"), calls=[])
    elf.library("fmaximum", None, "-fno-builtin")
    linked = elf.extension("-fno-builtin", calls=["fmaximum"])
    assert "manylinux_2_35_x86_64" in wheels.platform_tags(elf.repair(elf.wheel(own)))
    assert "manylinux_2_5_x86_64" in wheels.platform_tags(elf.repair(elf.wheel(linked)))


def test_a_stale_library_is_pointed_out(elf, simple):
    elf.repair(simple)
    assert "needs dep" not in elf.last.err
    elf.library("other", file="libdep.so")
    elf.repair(simple)
    assert "warning: pkg/_ext.so: needs dep, which nothing that it loads defines" in elf.last.err


@pytest.mark.parametrize(
    ("marker", "outcome"),
    [
        ("python_version >= '3.99' and platform_machine == 'riscv64'", ""),
        ('"linux" in sys_platform or extra == "gpu"', ""),
        ("extra == 'gpu' and os_name != 'nt'", "only an extra installs"),
        ("sys_platform == 'win32'", "does not install on this system"),
        ("(platform_system=='Darwin') and extra=='gpu'", "does not install on this system"),
    ],
)
def test_a_provider_must_be_installed_on_this_system(elf, marker, outcome):
    site = wheels.install(elf.pack({"other/libdep.so": elf.library()}, name="other"), elf.build / "env")
    wheel = elf.wheel(elf.extension(), metadata=f"Requires-Dist: other; {marker}\n")
    attempt = elf.refusal if "this system" in outcome else elf.repair
    attempt(wheel, "-L", site, "--provided-by", "other", search=False)
    assert outcome in elf.last.err and bool(outcome) == bool(elf.last.err)


def test_an_external_by_the_folder_that_it_is_found_in(elf):
    elf.library("leaf", folder=elf.libs / "vendor")
    elf.library("dep", None, f"-L{elf.libs}/vendor", f"-Wl,-rpath,{elf.libs}/vendor", calls=["leaf"])
    repaired = elf.repair(elf.wheel(elf.extension()), "--external", "*/vendor/*")
    assert wheels.manifest(repaired)["external"] == ["libleaf.so"] and b"vendor" not in wheels.read(repaired, "l.json")
    assert "libleaf.so" in dynamic(bundled(elf.install(repaired), "dep"), "NEEDED")


def test_a_program_gets_its_execute_bit(elf):
    wheel = elf.pack({"pkg/tool": elf.compile(elf.output("tool"), "int main(void) { return 0; }").read_bytes()})
    repaired = elf.repair(wheel)
    assert_trips(
        wheel, "not-executable", "pkg/tool", severity="warning", twin=repaired, options=["--ignore=narrow-tag"]
    )
    run(elf.install(repaired) / "pkg/tool")
