"""Each function of the shim against glibc's own, and the generated files against their scripts."""

import difflib
import functools
import re
import sys
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.elf import ElfWorkshop, complaints, glibc217
from support.glibcs import glibc239, pinned, run_on
from support.rigs import REPOSITORY, missing, rig, run
from truewheel.platforms.linux import backport
from truewheel.platforms.linux.backport.decided import DECIDED, EXTENDED, SHIM
from truewheel.platforms.linux.backport.shim_library import shim_node, shim_release

ARCHITECTURES = ("x86_64", "aarch64")
PACKAGE = Path(backport.__file__).parent
SHIMMED = {name: cure.name for (name, _), cure in DECIDED.items() if cure.library == SHIM}
SHIMMED |= {name: cure.name for name, (_, cure) in EXTENDED.items()}

pytestmark = pytest.mark.xdist_group("shim")


def for_architecture(names, arch):
    return {name for name in names if arch == "x86_64" or not name.endswith("f128")}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives the folder, the program as it was built, the backported one, and the repair's result."""

    @functools.cache
    def build(arch):
        elf = ElfWorkshop(tmp_path_factory.mktemp(arch), glibc239(arch))
        code = Path(__file__).with_name("calls.c").read_text()
        program = elf.compile(elf.root / "calls", code, "-w", "-fno-builtin", "-lm", "-lgcc_s")
        wheel = elf.pack({"pkg/calls": program})
        support = {"glibc": "2.17", "cpu": "x86-64-v3"}  # That sysroot's start-up code is for such a CPU.
        result = truewheel.repair(wheel, elf.root / "out", support=support, backport=True)
        return elf.root, program, elf.install(result.output) / "pkg/calls", result

    return build


@pytest.mark.parametrize("glibc", ["2.17", "2.28", "2.39"])
@pytest.mark.parametrize(("arch", "kernel"), [("x86_64", ()), ("x86_64", ("old-kernel",)), ("aarch64", ())])
def test_the_same_results_as_from_the_real_functions(built, arch, kernel, glibc):
    folder, original, backported, result = built(arch)
    expected = run_on("2.39", arch, folder, original, *kernel).stdout.splitlines()
    assert expected[:3] == ["preinit 1", "first constructor 1 1", "second constructor"]
    found = run_on(glibc, arch, folder, backported, *kernel).stdout.splitlines()
    if glibc == "2.17":  # The one difference that this program can see, which the summary names.
        expected = [re.sub(r"^(exp(2|10).* = 0, errno) 34", r"\1 0", line) for line in expected]
        assert any("exp10" in one.symbols and "errno" in one.effect for one in result.backport.differences)
    assert not list(difflib.unified_diff(expected, found, n=0))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_that_program_calls_all_of_the_shim_and_needs_it(built, arch):
    folder, original, backported, result = built(arch)
    assert set(result.backport.shimmed) == for_architecture(SHIMMED, arch)
    assert "GLIBC_2.3" in run_on("2.28", arch, folder, original, check=False).stderr
    assert complaints(backported) <= complaints(original)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_it_exports_what_the_table_says_and_nothing_by_default(arch, tmp_path):
    (tmp_path / SHIM).write_bytes(shim_node(arch).content)
    rows = map(str.split, run("llvm-nm", "-D", "--defined-only", tmp_path / SHIM).stdout.splitlines())
    exported = {name for _, kind, name in rows if kind != "A"}
    assert exported == {f"{name}@TRUEWHEEL_{shim_release()}" for name in for_architecture(SHIMMED.values(), arch)}
    assert not complaints(tmp_path / SHIM)


def test_it_answers_no_other_library(elf):
    """Not even where it is loaded globally, and the system has no such function."""
    elf.library(code="int gettid(void); int dep(void) { return gettid() > 0; }")
    site = elf.install(elf.repair(elf.wheel(elf.extension()), "--support", "glibc=2.28", "--backport"))
    (shim,) = site.glob("*.libs/libtruewheel-shim-*")
    code = "int gettid(void) __attribute__((weak)); int main(void) { return gettid != 0; }"
    other = ElfWorkshop(elf.root, glibc217()).compile(site / "other", code)
    assert run_on("2.28", "x86_64", site, other, env={"LD_PRELOAD": shim}).stderr == ""


def test_its_licence_is_in_the_wheel_and_asks_nothing(built):
    text = wheels.read(built("x86_64")[3].output, f"truewheel-shim-{shim_release()}/LICENSE").decode()
    assert text.startswith("MIT No Attribution") and "shall be included" not in text
    assert all("SPDX-License-Identifier: MIT-0" in path.read_text() for path in PACKAGE.glob("shim/*.[ch]"))


@pytest.mark.parametrize(("script", "output"), [("update-shim", "shim.txt"), ("update-backports", "generated.txt")])
def test_generated_data_is_current(script, output, tmp_path):
    if not Path("/etc/debian_version").is_file() or not Path("/etc/debian_version").read_text().startswith("12"):
        missing("Debian 12's toolchain")
    cache = tmp_path / "cache/runtimes"
    cache.mkdir(parents=True)
    for root in (pinned(f"glibc-{glibc}-{arch}") for glibc in ("2.17", "2.28", "2.39") for arch in ARCHITECTURES):
        (cache / root.name).symlink_to(root)
    rig("centos7-desktop")
    run(sys.executable, REPOSITORY / "scripts" / script, tmp_path / output, env={"TRUEWHEEL_CACHE_DIR": cache.parent})
    assert (tmp_path / output).read_text() == (PACKAGE / output).read_text()
