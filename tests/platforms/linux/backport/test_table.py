"""The backport's table, held against real builds of glibc."""

import functools
import re

import pytest

import truewheel
from support.elf import ElfWorkshop
from support.glibcs import glibc239, pinned, run_on
from support.rigs import run
from truewheel.platforms.linux.backport.decided import DECIDED, SHIM, Cure
from truewheel.platforms.linux.backport.table import cure_for, first_glibc_with

LIBRARIES = "libc.so.6 libm.so.6 libpthread.so.0 libdl.so.2 librt.so.1 libutil.so.1 libresolv.so.2 libanl.so.1"


@functools.cache
def exports(glibc, arch):
    """Each symbol's library, name and version, and whether that version is the default."""
    found = {}
    for library in LIBRARIES.split():
        listing = run("llvm-nm", "-D", "--defined-only", pinned(f"glibc-{glibc}-{arch}") / "lib64" / library).stdout
        for name, at, version in re.findall(r" [^A] (\w+)(@@?)(GLIBC_2\S+)", listing):
            found[library, name, version] = at == "@@"
    return found


def cures(arch, floor):
    too_new = ((name, version) for _, name, version in exports("2.39", arch) if first_glibc_with(version, arch) > floor)
    return {key: cure for key in too_new if isinstance(cure := cure_for(*key, arch, floor), Cure)}


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("floor", [(2, 17), (2, 28)])
def test_each_cure_is_in_the_library_that_it_names(arch, floor):
    older = {(c.library, c.name, c.version) for c in cures(arch, floor).values() if c.library != SHIM}
    assert len(older) > 200
    assert older <= exports(f"2.{floor[1]}", arch).keys()


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("floor", [(2, 17), (2, 28)])
def test_what_is_not_too_new_needs_no_cure(arch, floor):
    """A symbol that moved between libraries without a new version would not be found where a new linker says it is."""
    newest = exports("2.39", arch)
    kept = {key for key, is_default in newest.items() if is_default and first_glibc_with(key[2], arch) <= floor}
    assert kept <= exports(f"2.{floor[1]}", arch).keys()


def test_each_decision_is_about_a_real_symbol_and_has_a_reason():
    real = {(name, version) for _, name, version in exports("2.39", "x86_64")}
    assert {key for key in DECIDED if key[1].startswith("GLIBC_")} <= real
    assert all(cure.reason for cure in DECIDED.values())


@pytest.mark.parametrize(
    ("name", "version"), [("totalorder", "GLIBC_2.31"), ("_Fork", "GLIBC_2.34"), ("cfsetispeed", "GLIBC_2.42")]
)
def test_a_function_that_changed_or_is_unknown_has_none(name, version):
    assert cure_for(name, version, "x86_64", (2, 28)) == first_glibc_with(version, "x86_64")


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("floor", [(2, 17), (2, 28)])
def test_a_program_that_imports_the_whole_table_starts(tmp_path, arch, floor):
    elf = ElfWorkshop(tmp_path, glibc239(arch))
    defaults = {(name, version) for (_, name, version), is_default in exports("2.39", arch).items() if is_default}
    names = sorted(name for name, _ in cures(arch, floor).keys() & defaults if name != "__libc_start_main")
    code = "".join(f"extern char {name}[];\n" for name in names)
    code += f"void *all[] = {{{', '.join(names)}}}; int main(void) {{ return 0; }}"
    wheel = elf.pack({"pkg/all": elf.compile(elf.output("all"), code, "-w", "-fno-builtin", "-lm")})
    support = {"glibc": f"2.{floor[1]}", "cpu": "x86-64-v3"}
    result = truewheel.repair(wheel, tmp_path / "out", support=support, backport=True)
    assert {*result.backport.rebound, *result.backport.shimmed} >= set(names)
    site = elf.install(result.output)
    for glibc in dict.fromkeys([f"2.{floor[1]}", "2.28", "2.39"]):
        run_on(glibc, arch, site, site / "pkg/all")
