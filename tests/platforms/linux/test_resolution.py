import os
import sys

import pytest

import truewheel
from support import elf as tools
from support import sources, wheels
from support.elf import bundled, call, dynamic, value_in
from support.rigs import run
from support.workshop import cli


def test_an_unrepaired_wheel_does_not_load(elf, simple):
    result = run(sys.executable, "-c", "import pkg._ext", cwd=elf.install(simple), check=False)
    assert "libdep.so: cannot open shared object file" in result.stderr


@pytest.mark.parametrize(("toolchain", "family"), [(tools.NATIVE, "manylinux"), (tools.MUSL, "musllinux")])
def test_the_libc_comes_from_the_rest_of_the_graph(elf, toolchain, family):
    elf.toolchain = toolchain
    elf.library("dep", '#include <stdlib.h>\nint dep(void) { return strtol("42", 0, 10); }')
    ext = elf.extension("-nostdlib")
    assert dynamic(ext, "NEEDED") == ["libdep.so"]
    repaired = elf.repair(elf.wheel(ext))
    assert wheels.platform_tags(repaired)[-1].startswith(family)
    assert elf.probe(elf.install(repaired) / "pkg/_ext.so") == 42


@pytest.mark.parametrize("scheme", ["platlib", "purelib"])
def test_paths_follow_the_installed_layout(elf, scheme):
    elf.library()
    folder = f"demo-1.0.data/{scheme}/pkg"
    repaired = elf.repair(elf.pack({f"{folder}/__init__.py": "", f"{folder}/_ext.so": elf.extension()}))
    assert not any("purelib" in member for member in wheels.members(repaired))
    site = elf.install(repaired)
    assert dynamic(site / "pkg/_ext.so", "RPATH") == ["$ORIGIN/../demo.libs"]
    assert value_in(site) == 42


@pytest.mark.parametrize("present", [True, False])
@pytest.mark.parametrize("name", ["libpython3.13t.so.1.0", "libpython3.12.so.1.0"])
def test_libpython_is_unlinked(elf, name, present):
    code = "#include <math.h>\ndouble stub(double x) { return hypot(x, x); }"
    stub = elf.library("python", code, "-lm", file=name)
    ext = elf.extension("-Wl,--no-as-needed", stub, calls=[])
    assert name in dynamic(ext, "NEEDED")
    if not present:
        stub.unlink()
    repaired = elf.repair(elf.wheel(ext))
    assert "manylinux_2_5_x86_64" in repaired.name
    site = elf.install(repaired)
    assert name not in dynamic(site / "pkg/_ext.so", "NEEDED")
    assert not list(site.glob("*.libs"))
    assert value_in(site) == 7


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("extra", ["-nostdlib", "-lc"])
def test_a_versioned_libpython_takes_its_version_needs_along(elf, extra, linker):
    script = elf.source("PYTHON_1 { global: *; };", ".map")
    code = "void PyLong_FromLong(void) {} void PyModule_Create2(void) {}"
    stub = elf.library("python", code, f"-Wl,--version-script={script}", file="libpython3.12.so.1.0")
    ext = elf.extension(stub, "-Wl,--no-as-needed", extra, f"-fuse-ld={linker}", calls=[])
    assert "PYTHON_1" in run("readelf", "-V", ext).stdout
    assert elf.value(elf.repair(elf.wheel(ext))) == 7


@pytest.mark.parametrize(
    ("toolchain", "dtags", "value"),
    [(tools.NATIVE, "disable", 1), (tools.NATIVE, "enable", 2), (tools.MUSL, "disable", 2), (tools.MUSL, "enable", 2)],
)
def test_the_copy_that_the_loader_would_take_is_bundled(elf, monkeypatch, toolchain, dtags, value):
    elf.toolchain = toolchain
    elf.library(value=1, folder=elf.build / "a")
    elf.library(value=2, folder=elf.build / "b")
    ext = elf.extension(f"-L{elf.build}/a", f"-Wl,--{dtags}-new-dtags,-rpath,{elf.build}/a")
    elf.probe(ext)
    assert int(run(elf.root / "probe", ext, env={"LD_LIBRARY_PATH": elf.build / "b"}).stdout) == value
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.build / "b"))
    site = elf.install(elf.repair(elf.wheel(ext), search=False))
    assert elf.probe(site / "pkg/_ext.so") == value


@pytest.mark.parametrize(
    ("toolchain", "dtags", "inherited"),
    [(tools.NATIVE, "disable", True), (tools.NATIVE, "enable", False), (tools.MUSL, "enable", True)],
)
def test_rpath_is_inherited_and_on_musl_runpath_too(elf, toolchain, dtags, inherited):
    elf.toolchain = toolchain
    elf.library("b")
    elf.library("a", value=1, calls=["b"])
    wheel = elf.wheel(elf.extension(f"-Wl,--{dtags}-new-dtags,-rpath,{elf.libs}", calls=["a"]))
    if inherited:
        assert elf.probe(elf.install(elf.repair(wheel, search=False)) / "pkg/_ext.so") == 43
    else:
        assert "libb.so: was not found, and is needed by _ext.so → liba.so" in elf.refusal(wheel, search=False)


def test_origin_and_symlinks_on_this_machine(elf):
    private = elf.build / "private"
    elf.library("b", folder=private)
    real = elf.library("a", None, f"-L{private}", "-Wl,-rpath,${ORIGIN}/../private", value=1, calls=["b"])
    real.rename(elf.libs / "liba.so.1.2")
    real.symlink_to("liba.so.1.2")
    assert elf.value(elf.repair(elf.wheel(elf.extension(calls=["a"])))) == 43


def test_files_of_another_architecture_or_libc_are_skipped(elf):
    code = '#include <stdlib.h>\nint dep(void) { return strtol("%d", 0, 10); }'
    folders = [elf.build / name for name in ("arm", "musl", "text")]
    for toolchain, folder in zip((tools.AARCH64, tools.MUSL), folders, strict=False):
        elf.toolchain = toolchain
        elf.library("dep", code % 1, folder=folder)
    elf.output("libdep.so", folders[2]).write_text("INPUT(libdep.so.1)")
    elf.toolchain = tools.NATIVE
    elf.library("dep", code % 42)
    wheel = elf.wheel(elf.extension("-Wl,--no-as-needed", "-lc"))
    decoys = [word for folder in folders for word in ("-L", folder)]
    message = elf.refusal(wheel, *decoys, search=False)
    assert all(why in message for why in ("for aarch64, not x86_64", "for musl, not glibc", "not a library"))
    assert elf.value(elf.repair(wheel, *decoys, "-L", elf.libs, search=False)) == 42


def test_a_sysroot_has_its_own_configuration_and_absolute_symlinks(elf):
    elf.toolchain = tools.AARCH64
    root = elf.build / "root"
    real = elf.library(folder=root / "opt/store")
    ext = elf.extension(f"-L{real.parent}")
    elf.output("libdep.so", root / "opt/vendor").symlink_to("/opt/store/libdep.so")
    elf.output("ld.so.conf", root / "etc").write_text(
        "# comment\ninclude ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf\n"
    )
    elf.output("vendor.conf", root / "etc/ld.so.conf.d").write_text("/opt/vendor  # the SDK\n")
    repaired = elf.repair(elf.wheel(ext), "--sysroot", root, search=False)
    assert wheels.platform_tags(repaired) == ["manylinux2014_aarch64", "manylinux_2_17_aarch64"]
    assert value_in(elf.install(repaired), tools.python_on_aarch64()) == 42


def test_musls_path_file_in_a_sysroot(elf):
    elf.toolchain = tools.MUSL
    root = elf.build / "root"
    ext = elf.extension(f"-L{elf.library(folder=root / 'opt/lib').parent}", "-Wl,--no-as-needed", "-lc")
    elf.output("ld-musl-x86_64.path", root / "etc").write_text("/nowhere:/opt/lib\n")
    site = elf.install(elf.repair(elf.wheel(ext), "--sysroot", root, search=False))
    assert elf.probe(site / "pkg/_ext.so") == 42


def test_a_need_that_is_an_absolute_path(elf):
    dep = elf.compile(elf.output("libdep.so"), sources.function("dep"), "-shared")
    ext = elf.extension(dep, code=sources.extension(), calls=[])
    assert str(dep) in dynamic(ext, "NEEDED")
    assert elf.value(elf.repair(elf.wheel(ext), search=False)) == 42


@pytest.mark.parametrize("used", [True, False])
def test_a_library_in_the_wheel_is_not_bundled_again(elf, used):
    files = {"pkg/libb.so": elf.library("b"), "pkg/liba.so": elf.library("a", value=1, calls=["b"])}
    repaired = elf.repair(elf.wheel(elf.extension(calls=["a"] if used else []), files))
    site = elf.install(repaired)
    assert not list(site.glob("*.libs"))
    assert dynamic(site / "pkg/liba.so", "RPATH") == ["$ORIGIN"]
    assert (call(site / "pkg/liba.so", "a"), value_in(site)) == (43, 43 if used else 7)


def test_a_library_in_the_wheel_is_known_by_its_soname(elf):
    wheel = elf.wheel(
        elf.extension(elf.library(file="libdep.so.1"), code=sources.extension(), calls=[]),
        {"pkg/lib/libdep.so.1.2.3": elf.libs / "libdep.so.1"},
    )
    site = elf.install(elf.repair(wheel, search=False))
    assert value_in(site) == 42


def test_a_musl_wheel_is_repaired_and_loads(elf):
    elf.toolchain = tools.MUSL
    elf.library()
    ext = elf.extension()
    assert "libc.so" in dynamic(ext, "NEEDED")
    repaired = elf.repair(elf.wheel(ext))
    assert wheels.platform_tags(repaired) == ["musllinux_1_2_x86_64"]
    assert list(wheels.manifest(repaired)["bundled"].values()) == ["libdep.so"]
    assert elf.probe(elf.install(repaired) / "pkg/_ext.so") == 42


@pytest.mark.parametrize(
    ("arch", "triple", "names"),
    [
        ("i686", "i686-linux-musl", ["libc.musl-x86.so.1", "ld-musl-i386.so.1"]),
        ("armv7l", "armv7-linux-musleabihf", ["libc.musl-armv7.so.1", "ld-musl-armhf.so.1"]),
    ],
)
def test_every_spelling_of_musl_is_the_system(elf, arch, triple, names):
    elf.toolchain = tools.Toolchain(arch, ("clang", "-target", triple, "-nostdlib", "-fuse-ld=lld"))
    ext = elf.extension(*(elf.library("stub", file=name) for name in names), calls=[])
    assert dynamic(ext, "NEEDED") == names
    repaired = elf.repair(elf.wheel(ext))
    assert (wheels.platform_tags(repaired), wheels.manifest(repaired)["bundled"]) == ([f"musllinux_1_2_{arch}"], {})


def test_externals_are_remembered(elf, simple):
    repaired = elf.repair(simple, "--external", "libdep.so*")
    (elf.libs / "libdep.so").unlink()
    outcome = cli("show", repaired, "--json")
    (shown,) = outcome.json
    assert (outcome.status, shown["tags"]) == (0, wheels.platform_tags(repaired))
    assert {"name": "libdep.so", "kind": "external", "location": None} in shown["libraries"][0]["needs"]


def test_a_gpu_driver_is_never_bundled(elf):
    ext = elf.extension(elf.library(file="libcuda.so.1"), code=sources.extension(), calls=[])
    repaired = elf.repair(elf.wheel(ext))
    assert "external  libcuda.so.1" in elf.last.out
    assert (wheels.manifest(repaired)["external"], wheels.manifest(repaired)["bundled"]) == (["libcuda.so.1"], {})
    assert "libcuda.so.1" in dynamic(elf.install(repaired) / "pkg/_ext.so", "NEEDED")


def test_all_missing_libraries_are_listed_at_once(elf):
    for name in "bx":
        elf.library(name)
    elf.library("a", calls=["x"])
    wheel = elf.wheel(elf.extension(calls="ab"))
    for name in "bx":
        (elf.libs / f"lib{name}.so").unlink()
    message = elf.refusal(wheel)
    assert "libb.so: was not found, and is needed by _ext.so\n" in message
    assert "libx.so: was not found, and is needed by _ext.so → liba.so\n" in message
    assert f"looked in: {elf.libs}, " in message


def test_two_wheels_with_different_libraries_of_one_name_share_a_process(elf):
    repaired = []
    for name, value in (("one", 1), ("two", 2)):
        elf.library("leaf", value=value)
        elf.library("dep", value=0, calls=["leaf"])
        repaired.append(elf.repair(elf.pack({f"{name}/_ext.so": elf.extension()}, name=name)))
    code = "import one._ext, two._ext; print(one._ext.value(), two._ext.value())"
    assert run(sys.executable, "-c", code, cwd=elf.install(*repaired)).stdout == "1 2\n"


def test_one_wheel_with_different_libraries_of_one_name(elf):
    files = {}
    for name, value in (("a", 1), ("b", 2), ("c", 2)):
        folder = elf.library(value=value, folder=elf.build / name).parent
        files[f"pkg/_{name}.so"] = elf.extension(f"-L{folder}", f"-Wl,-rpath,{folder}", name=f"_{name}")
    (elf.build / "c/libdep.so").write_bytes((elf.build / "b/libdep.so").read_bytes())
    wheel = elf.pack(files)
    assert "must keep its name" in elf.refusal(wheel, "--no-rename", "libdep*", search=False)
    site = elf.install(elf.repair(wheel, search=False))
    code = "from pkg import _a, _b, _c; print(_a.value(), _b.value(), _c.value())"
    assert run(sys.executable, "-c", code, cwd=site).stdout == "1 2 2\n"
    assert len(os.listdir(site / "demo.libs")) == 2


def test_libraries_that_need_each_other(elf):
    elf.library("a", "int leaf(void) { return 2; }")
    elf.library("b", "int leaf(void); int b(void) { return leaf(); }", "-la")
    elf.library("a", "int b(void); int leaf(void) { return 2; } int a(void) { return b() + 1; }", "-lb")
    assert elf.value(elf.repair(elf.wheel(elf.extension(calls=["a"])))) == 3


@pytest.mark.parametrize("by_path", [True, False])
def test_an_included_library_keeps_its_name_and_can_be_opened(elf, by_path):
    elf.library()
    plugin = elf.library("plugin", value=1, calls=["dep"])
    opener = '((int (*)(void))dlsym(dlopen("libplugin.so", RTLD_NOW), "plugin"))()'
    wheel = elf.wheel(elf.extension(code=sources.extension(opener, "#include <dlfcn.h>"), calls=[]))
    assert "libnone.so: was not found" in elf.refusal(wheel, "--include", "libnone.so")
    option = ("--include", plugin if by_path else plugin.name)
    repaired = elf.repair(wheel, *option)
    assert elf.repair(repaired, *option).read_bytes() == repaired.read_bytes()
    assert elf.value(repaired) == 43


def test_no_rename(elf, simple):
    site = elf.install(elf.repair(simple, "--no-rename", "libd*"))
    assert bundled(site, "dep").name == "libdep.so"
    assert value_in(site) == 42


def test_a_script_program_moves_and_leaves_a_launcher(elf):
    elf.library()
    repaired = elf.repair(elf.pack({"demo-1.0.data/scripts/tool": elf.program()}, "py3-none-linux_x86_64"))
    environment = elf.root / "venv"
    run("uv", "venv", "-q", "--python", sys.executable, environment)
    run("uv", "pip", "install", "-q", "--no-index", "--no-cache", "--python", environment, repaired)
    assert elf.repair(repaired).read_bytes() == repaired.read_bytes()
    (elf.libs / "libdep.so").unlink()
    assert run(environment / "bin/tool", "one", "two words").stdout == "42 3\n"


def test_a_self_contained_script_stays_in_place(elf):
    program = elf.compile(elf.output("tool"), "int main(void) { return 0; }")
    repaired = elf.repair(elf.pack({"demo-1.0.data/scripts/tool": program}))
    assert wheels.read(repaired, "scripts/tool") == program.read_bytes()


def test_binaries_in_the_data_scheme_get_libraries_that_they_can_reach(elf):
    elf.library()
    files = {
        "demo-1.0.data/data/libexec/tool": elf.program(),
        "demo-1.0.data/data/lib/libx.so": elf.library("x", calls=["dep"]),
    }
    site = elf.install(elf.repair(elf.wheel(elf.extension(), files)))
    root = site.parents[2]
    site = site.rename(elf.root / "elsewhere")  # No path may lead from one to the other.
    assert (run(root / "libexec/tool").stdout, call(root / "lib/libx.so", "x"), value_in(site)) == ("42 1\n", 84, 42)


def test_payload_is_left_alone_and_remembered(elf):
    firmware = elf.library("firmware", None, "-Wl,-rpath,/x").read_bytes()[:2000]
    wheel = elf.wheel(elf.extension(calls=[]), {"pkg/blobs/boot.elf": firmware})
    assert "--data" in elf.refusal(wheel)
    repaired = elf.repair(wheel, "--data", "*/blobs/*")
    assert wheels.read(repaired, "boot.elf") == firmware
    assert truewheel.show(repaired).findings == ()


class TestProvidedByAnotherWheel:
    @pytest.fixture
    def torch(self, elf):
        library = elf.library(file="libtorchy.so")
        return elf.pack({"torchy/__init__.py": "", "torchy/lib/libtorchy.so": library}, name="torchy")

    @pytest.fixture
    def build_site(self, elf, torch):
        return wheels.install(torch, elf.build / "env")

    def wheel(self, elf, site, metadata):
        flags = (f"-L{site}/torchy/lib", "-ltorchy", f"-Wl,-rpath,{site}/torchy/lib")
        return elf.wheel(elf.extension(*flags, code=sources.extension(), calls=[]), metadata=metadata)

    def test_without_the_flag_the_repair_stops(self, elf, build_site):
        wheel = self.wheel(elf, build_site, "Requires-Dist: torchy\n")
        assert "--provided-by torchy" in elf.refusal(wheel, search=False)

    def test_it_must_be_a_requirement(self, elf, build_site):
        wheel = self.wheel(elf, build_site, "Requires-Dist: torchy-extras\n")
        assert "Requires-Dist" in elf.refusal(wheel, "--provided-by", "torchy", search=False)

    def test_the_installed_copy_is_used(self, elf, torch, build_site):
        wheel = self.wheel(elf, build_site, "Requires-Dist: Torchy (>=1)\n")
        repaired = elf.repair(wheel, "--provided-by", "torchy", search=False)
        expected = {"libtorchy.so": {"distribution": "torchy", "path": "torchy/lib/libtorchy.so"}}
        assert (wheels.manifest(repaired)["provided"], wheels.manifest(repaired)["bundled"]) == (expected, {})
        assert value_in(elf.install(torch, repaired)) == 42
        assert elf.repair(repaired, search=False).read_bytes() == repaired.read_bytes()

    def test_it_is_found_by_name_with_no_path_to_the_library(self, elf, torch, build_site):
        ext = elf.extension("-ltorchy", code=sources.extension(), calls=[])
        wheel = elf.wheel(ext, metadata="Requires-Dist: torchy\n")
        repaired = elf.repair(wheel, "--provided-by", "torchy", "-L", build_site, search=False)
        assert value_in(elf.install(torch, repaired)) == 42
