import json
import sys

import pytest

from support import elf as tools
from support import sources, wheels
from support.rigs import REPOSITORY, run

HYPOT = "#include <math.h>\nvolatile double x = 42; int dep(void) { return hypot(x, x - 42); }"
THREADS = sources.extension("pthread_create != 0 && keep != 0", "#include <pthread.h>\nvoid *keep = pthread_create;")


def needing(elf, soname, symbol, version=None):
    """A library `dep` that imports `symbol` from a stand-in for a system library."""
    flags = [f"-Wl,--version-script={elf.source(f'{version} {{ global: *; }};', '.map')}"] if version else []
    stub = elf.library(symbol, None, "-nostdlib", *flags, file=soname, folder=elf.build / "stubs")
    return elf.library("dep", sources.function("dep", 0, [symbol]), "-nostdlib", stub)


def test_a_false_claim_is_dropped_with_its_alias(elf):
    wheel = elf.wheel(
        elf.extension(code=THREADS, calls=[]), tag="cp310-abi3-manylinux2014_x86_64.manylinux_2_17_x86_64"
    )
    assert wheels.platform_tags(elf.repair(wheel)) == ["manylinux_2_34_x86_64"]
    assert "claimed manylinux_2_17_x86_64, which is false" in elf.last.err
    assert "pthread_create@GLIBC_2.34" in elf.last.err


def test_a_true_but_stricter_claim_is_kept_unless_support_says_otherwise(elf):
    wheel = elf.wheel(elf.extension(calls=[]), tag="cp310-abi3-manylinux_2_28_x86_64")
    assert wheels.platform_tags(elf.repair(wheel)) == ["manylinux_2_28_x86_64"]
    assert wheels.platform_tags(elf.repair(wheel, "--support", "glibc=2.17"))[-1] == "manylinux_2_5_x86_64"


def test_a_failed_cross_build_is_not_relabelled(elf):
    message = elf.refusal(elf.wheel(elf.extension(calls=[]), tag="cp310-abi3-manylinux2014_aarch64"))
    assert "pkg/_ext.so: is for Linux x86_64, but the wheel claims Linux aarch64" in message


def test_foreign_code_beside_native_code(elf):
    native = elf.extension(calls=[])
    elf.toolchain = tools.AARCH64
    helper, foreign = elf.library(), elf.extension(calls=[], name="_arm")
    elf.toolchain = tools.NATIVE
    elf.repair(elf.wheel(native, {"pkg/helper.so": helper}))
    assert "warning: pkg/helper.so: is for Linux aarch64" in elf.last.err
    assert "pkg/_arm.so: is for Linux aarch64" in elf.refusal(elf.wheel(native, {"pkg/_arm.so": foreign}))
    assert "several platforms" in elf.refusal(elf.wheel(native, {"pkg/helper.so": helper}, "py3-none-any"))


def test_a_bundled_library_raises_the_tag(elf):
    elf.library("dep", HYPOT, "-lm")
    wheel = elf.wheel(elf.extension())
    repaired = elf.repair(wheel)
    assert wheels.platform_tags(repaired) == ["manylinux_2_35_x86_64"]
    assert "_ext.so → libdep.so needs hypot@GLIBC_2.35" in elf.last.out
    assert "_ext.so → libdep.so needs hypot@GLIBC_2.35" in elf.refusal(wheel, "--support", "glibc=2.28")


def test_a_recent_cxx_runtime_raises_the_tag(elf):
    code = """#include <condition_variable>
        void wait(std::condition_variable &c, std::unique_lock<std::mutex> &l) { c.wait(l); }
        extern "C" int dep() { return 42; }"""
    elf.compile(elf.output("libdep.so"), code, "-shared", "-lstdc++", suffix=".cpp")
    wheel = elf.wheel(elf.extension())
    assert wheels.platform_tags(elf.repair(wheel)) == ["manylinux_2_35_x86_64"]
    assert "@GLIBCXX_3.4.30" in elf.refusal(wheel, "--support", "glibc=2.28")


def test_forbidden_symbols_apply_to_bundled_libraries(elf):
    needing(elf, "libz.so.1", "uncompress2")
    assert wheels.platform_tags(elf.repair(elf.wheel(elf.extension()))) == ["manylinux_2_34_x86_64"]
    assert "_ext.so → libdep.so needs uncompress2 from libz.so.1" in elf.last.out


def test_a_symbol_that_no_policy_allows_gets_its_library_bundled(elf):
    needing(elf, "libz.so.1", "zcalloc")
    repaired = elf.repair(elf.wheel(elf.extension()), "-L", elf.build / "stubs")
    assert "libz.so.1" in wheels.manifest(repaired)["bundled"].values()
    assert elf.value(repaired) == 42


@pytest.mark.parametrize(
    ("soname", "version", "policy"),
    [
        ("libc.so.6", "GLIBC_2.12", "2_12"),
        ("libc.so.6", "GLIBC_2.14", "2_17"),
        ("libc.so.6", "GLIBC_2.29", "2_31"),
        ("libc.so.6", "GLIBC_ABI_DT_RELR", "2_36"),
        ("libstdc++.so.6", "GLIBCXX_3.4.21", "2_24"),
        ("libstdc++.so.6", "CXXABI_1.3.13", "2_34"),
        ("libgcc_s.so.1", "GCC_7.0.0", "2_27"),
        ("libz.so.1", "ZLIB_1.2.12", "2_37"),
        ("libatomic.so.1", "LIBATOMIC_1.0", "2_24"),
        ("libX11.so.6", "X11_9", "2_5"),
    ],
)
def test_each_family_of_symbol_versions_agrees_with_auditwheel(elf, soname, version, policy):
    needing(elf, soname, "function", version)
    repaired = elf.repair(elf.wheel(elf.extension("-Wl,--no-as-needed", "-lc")))
    assert wheels.platform_tags(repaired)[-1] == f"manylinux_{policy}_x86_64"
    assert (
        f"manylinux_{policy}_x86_64" == json.loads(run("auditwheel", "show", "--json", repaired).stdout)["overall_tag"]
    )


def test_glibc_versions_between_and_beyond_the_policies(elf):
    needing(elf, "libc.so.6", "function", "GLIBC_2.29")
    repaired = elf.repair(elf.wheel(elf.extension()), "--support", "glibc=2.30")
    assert wheels.platform_tags(repaired) == ["manylinux_2_30_x86_64"]
    needing(elf, "libc.so.6", "function", "GLIBC_2.77")
    assert wheels.platform_tags(elf.repair(elf.wheel(elf.extension("-nostdlib")))) == ["manylinux_2_77_x86_64"]


@pytest.mark.parametrize(("soname", "version"), [("libc.so.6", "GLIBC_PRIVATE"), ("libstdc++.so.6", "GLIBCXX_3.4.99")])
def test_no_policy_fits(elf, soname, version):
    needing(elf, soname, "function", version)
    assert f"function@{version}, which no manylinux policy allows" in elf.refusal(elf.wheel(elf.extension()))


def test_a_library_that_only_later_policies_promise(elf):
    needing(elf, "libmvec.so.1", "function")
    assert wheels.platform_tags(elf.repair(elf.wheel(elf.extension()))) == ["manylinux_2_24_x86_64"]


def test_packed_relocations_need_a_loader_that_knows_them(elf):
    ext = elf.extension("-fuse-ld=lld", "-Wl,--pack-dyn-relocs=relr", "-nostdlib", calls=[])
    assert wheels.platform_tags(elf.repair(elf.wheel(ext))) == ["manylinux_2_36_x86_64"]


@pytest.mark.parametrize(
    ("arch", "triple", "tags"),
    [
        ("i686", "i686-linux-gnu", ["manylinux1_i686", "manylinux_2_5_i686"]),
        ("armv7l", "armv7-linux-gnueabihf", ["manylinux2014_armv7l", "manylinux_2_17_armv7l"]),
        ("ppc64le", "powerpc64le-linux-gnu", ["manylinux2014_ppc64le", "manylinux_2_17_ppc64le"]),
        ("ppc64", "powerpc64-linux-gnu", ["manylinux2014_ppc64", "manylinux_2_17_ppc64"]),
        ("riscv64", "riscv64-linux-gnu", ["manylinux_2_31_riscv64"]),
    ],
)
def test_each_architecture_starts_at_its_own_policy(elf, arch, triple, tags):
    relax = ["-mno-relax"] if arch == "riscv64" else []
    elf.toolchain = tools.Toolchain(arch, ("clang", "-target", triple, "-nostdlib", "-fuse-ld=lld", *relax))
    elf.library()
    assert wheels.platform_tags(elf.repair(elf.wheel(elf.extension()))) == tags


@pytest.mark.parametrize("toolchain", [tools.S390X, tools.I686], ids=["s390x", "i686"])
def test_cross_repaired_wheels_load(elf, toolchain):
    elf.toolchain = toolchain
    elf.library("dep", HYPOT.replace("hypot(x, x - 42)", "exp(log(x)) + 0.5"), "-lm")
    repaired = elf.repair(elf.wheel(elf.extension()))
    assert wheels.platform_tags(repaired) == [f"manylinux_2_31_{toolchain.arch}"]
    assert elf.probe(elf.install(repaired) / "pkg/_ext.so") == 42


def test_musl_claims(elf):
    elf.toolchain = tools.MUSL
    ext = elf.extension(calls=[])
    assert wheels.platform_tags(elf.repair(elf.wheel(ext), "--support", "musl=1.1")) == ["musllinux_1_1_x86_64"]
    repaired = elf.repair(elf.wheel(ext, tag="cp310-abi3-manylinux_2_17_x86_64"))
    assert wheels.platform_tags(repaired) == ["musllinux_1_2_x86_64"]
    assert "pkg/_ext.so is for musl" in elf.last.err


def test_a_static_program_keeps_claims_of_both_families(elf):
    program = elf.compile(elf.output("tool"), "int main(void) { return 0; }", "-static")
    tags = ["manylinux2014_x86_64", "manylinux_2_17_x86_64", "musllinux_1_1_x86_64"]
    wheel = elf.pack({"demo-1.0.data/scripts/tool": program}, f"py3-none-{'.'.join(tags)}")
    assert wheels.platform_tags(elf.repair(wheel)) == tags


def test_a_program_with_its_build_machines_loader(elf):
    program = elf.compile(elf.output("tool"), "int main(void) {}", "-Wl,--dynamic-linker,/nix/x/ld-linux-x86-64.so.2")
    assert "/nix/x/ld-linux-x86-64.so.2" in elf.refusal(elf.pack({"pkg/tool": program}))


@pytest.mark.parametrize("where", ["libdep.so", "_ext.so"])
def test_a_cpu_level_is_never_passed_in_silence(elf, where):
    flags = {where: ["-Wl,-z,x86-64-v3"]}
    elf.library("dep", None, *flags.get("libdep.so", []))
    wheel = elf.wheel(elf.extension(*flags.get("_ext.so", [])))
    assert f"{where} needs an x86-64-v3 CPU" in elf.refusal(wheel)
    assert "x86-64-v3" in elf.refusal(wheel, "--support", "cpu=x86-64-v2")
    elf.repair(elf.repair(wheel, "--support", "cpu=x86-64-v3"))
    assert "needs an x86-64-v3 CPU" in elf.last.err


def test_a_pure_tag_on_native_code_is_replaced(elf):
    files = {"pkg/__init__.py": "", "pkg/libx.so": elf.library("x"), "demo-1.0.data/purelib/pkg/more.py": ""}
    repaired = elf.repair(elf.pack(files, "py3-none-any", purelib=True))
    assert repaired.name == "demo-1.0-py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl"
    lines = wheels.read(repaired, "/WHEEL").decode().splitlines()
    assert [line for line in lines if "Purelib" in line] == ["Root-Is-Purelib: false"]
    assert (elf.install(repaired) / "pkg/more.py").exists()


def test_the_policy_file_is_what_its_script_writes(tmp_path):
    run(sys.executable, REPOSITORY / "scripts/update-policies", tmp_path / "policies.json")
    shipped = REPOSITORY / "src/truewheel/platforms/linux/policies.json"
    assert (tmp_path / "policies.json").read_text() == shipped.read_text()
