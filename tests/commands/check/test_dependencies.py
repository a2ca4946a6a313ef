"""What `check` takes as evidence that a dependency has a library: a run path, or the dependency's own bytes."""

import sys

import pytest

import truewheel
from support import sources, wheels
from support.checking import findings
from support.elf import value_in
from support.rigs import run
from support.workshop import cli

INTO_OTHER = "-Wl,-rpath,$ORIGIN/../other"
REQUIRES = "Requires-Dist: other\n"


@pytest.fixture
def other(elf):
    return elf.pack({"other/__init__.py": "", "other/libdep.so": elf.library()}, "py3-none-linux_x86_64", name="other")


def unexamined(wheel, *options):
    return {
        item["what"]: item["why"] for item in cli("check", wheel, "--json", *options).json["files"][0]["not_examined"]
    }


@pytest.mark.parametrize(
    ("library", "requirement"),
    [("libyaml-0.so.2", "PyYAML"), ("libc10.so", "torch>=2"), ("libcublas.so.12", "nvidia-cublas-cu12")],
)
def test_a_name_like_a_dependencys_excuses_nothing(elf, library, requirement):
    ext = elf.extension(elf.library(file=library), code=sources.extension(), calls=[])
    found = findings(elf.wheel(ext, metadata=f"Requires-Dist: {requirement}\n"))
    assert list(found) == ["missing-library"] and "--with" in found["missing-library"]


@pytest.mark.parametrize(
    ("folder", "requirement"), [("../vendor_sdk/lib", "vendor-sdk"), ("../nvidia/cublas/lib", "nvidia-cublas-cu12")]
)
def test_a_run_path_into_a_dependency_leaves_the_library_unknown(elf, folder, requirement):
    elf.library()
    ext = elf.extension(f"-Wl,-rpath,$ORIGIN/{folder}")
    wheel = elf.wheel(ext, metadata=f"Requires-Dist: {requirement}\n")
    assert findings(wheel)["unknown-library"].startswith("warning") and unexamined(wheel)
    for unrelated in ("numpy", f"{requirement}; extra == 'test'"):
        assert list(findings(elf.wheel(ext, metadata=f"Requires-Dist: {unrelated}\n"))) == ["missing-library"]


@pytest.mark.parametrize("form", ["wheel", "folder of wheels", "site-packages", "plain folder", "batch"])
def test_the_dependencys_bytes_settle_it(elf, other, form):
    wheel = elf.wheel(elf.extension(INTO_OTHER), metadata=REQUIRES)
    plain = elf.output("libdep.so", elf.root / "plain/other")
    plain.write_bytes(wheels.read(other, "libdep.so"))
    site = elf.install(other, wheel)
    given = {"wheel": other, "folder of wheels": other.parent, "site-packages": site, "plain folder": plain.parents[1]}
    options = [other] if form == "batch" else ["--with", given[form]]
    outcome = cli("check", wheel, *options, "--strict")
    assert outcome.status == 0 and "not examined" not in outcome.out, outcome
    assert value_in(site) == 42


def test_a_dependency_that_lacks_the_library_or_the_symbol(elf, other):
    wheel = elf.wheel(elf.extension(INTO_OTHER), metadata=REQUIRES)
    stale = elf.pack({"other/libdep.so": elf.library("renamed", file="libdep.so")}, name="other")
    empty = elf.pack({"other/__init__.py": ""}, "py3-none-any", name="other")
    assert "needs dep," in findings(wheel, "--with", stale)["undefined-symbol"]
    assert list(findings(wheel, "--with", empty)) == ["missing-library"]
    assert truewheel.check(wheel, beside=[other], strict=True).ok


def test_a_symbol_may_be_further_down_in_the_dependencys_own_dependency(elf):
    third = elf.pack({"third/libleaf.so": elf.library("leaf")}, name="third")
    library = elf.library("dep", None, "-Wl,-rpath,$ORIGIN/../third", calls=["leaf"])
    other = elf.pack({"other/libdep.so": library}, name="other", metadata="Requires-Dist: third\n")
    code = sources.extension("dep() + leaf()", "int dep(void), leaf(void);")
    wheel = elf.wheel(elf.extension(INTO_OTHER, code=code), metadata=REQUIRES)
    assert list(findings(wheel, "--with", other)) == ["unknown-symbol"]
    assert findings(wheel, "--with", other, "--with", third) == {}
    assert value_in(elf.install(third, other, wheel)) == 126


def test_a_wheel_that_is_not_required_provides_nothing(elf, other):
    wheel = elf.wheel(elf.extension(INTO_OTHER))
    assert "is not from a dependency" in findings(wheel, "--with", other)["missing-library"]
    assert all(code in cli("check", wheel, other).out for code in ("[missing-library]", "[release]"))


def test_a_dependency_for_another_architecture_provides_nothing(elf, win, other):
    wheel = elf.wheel(elf.extension(INTO_OTHER), metadata=REQUIRES)
    foreign = win.pack({"other/libdep.so": win.library()}, name="other")
    assert list(findings(wheel, "--with", foreign)) == ["missing-library"]


def test_a_library_that_only_an_earlier_import_can_have_loaded(elf):
    opens = "import ctypes; ctypes.CDLL(__path__[0] + '/libdep.so')"
    other = elf.pack({"other/__init__.py": opens, "other/libdep.so": elf.library()}, name="other")
    ext = elf.extension()
    careless, careful = (elf.wheel(ext, {"pkg/__init__.py": code}, metadata=REQUIRES) for code in ("", "import other"))
    assert findings(careless, "--with", other)["unreachable-library"].startswith("warning")
    assert findings(careful, "--with", other)["unreachable-library"].startswith("note")
    idle = elf.pack({"other/__init__.py": "", "other/libdep.so": elf.libs / "libdep.so"}, name="other")
    assert findings(careful, "--with", idle)["unreachable-library"].startswith("warning")
    assert run(sys.executable, "-c", "import pkg._ext", cwd=elf.install(other, careless), check=False).returncode
    assert value_in(elf.install(other, careful)) == 42


def test_a_recorded_provider_that_has_moved_its_library(elf, other):
    site = wheels.install(other, elf.build / "env")
    repaired = elf.repair(
        elf.wheel(elf.extension(), metadata=REQUIRES), "-L", site, "--provided-by", "other", search=False
    )
    moved = elf.pack({"other/lib/libdep.so": elf.libs / "libdep.so"}, name="other")
    assert "left to other" in unexamined(repaired)["libdep.so"]
    assert (findings(repaired, "--with", other), unexamined(repaired, "--with", other)) == ({}, {})
    assert "other has no other/libdep.so" in findings(repaired, "--with", moved)["missing-library"]


def test_a_providers_renamed_library_needs_an_exact_version(elf, simple):
    elf.library()
    provider = elf.repair(elf.pack({"other/_ext.so": elf.extension()}, name="other"))
    site = wheels.install(provider, elf.build / "env")
    ext = elf.extension(*site.glob("other.libs/*"), code=sources.extension(), calls=[])
    for requirement, is_safe in (("other", False), ("other>=1.0", False), ("other==1.*", False), ("other==1.0", True)):
        wheel = elf.wheel(ext, metadata=f"Requires-Dist: {requirement}\n")
        repaired = elf.repair(wheel, "-L", site, "--provided-by", "other", search=False)
        assert ("with `==`" in elf.last.err) == ("unpinned-provider" in findings(repaired)) == (not is_safe)


def test_a_copy_of_an_external_settles_its_symbols(elf, simple):
    external = ("--external", "libdep.so")
    assert "users' machines" in unexamined(simple, *external)["libdep.so"]
    assert findings(simple, *external, "--with", elf.libs) == {}
    elf.library("renamed", file="libdep.so")
    assert list(findings(simple, *external, "--with", elf.libs)) == ["undefined-symbol"]


def test_a_dependency_may_define_a_function_that_is_named_like_pythons(elf):
    other = elf.pack({"other/libPyEnum_Check.so": elf.library("PyEnum_Check")}, name="other")
    wheel = elf.wheel(elf.extension(INTO_OTHER, calls=["PyEnum_Check"]), metadata=REQUIRES)
    assert list(findings(wheel)) == ["unknown-library"]
    assert findings(wheel, "--with", other) == {}


def test_the_cpu_check_does_not_follow_links_into_a_dependency(elf, other):
    wheel = elf.wheel(elf.extension(INTO_OTHER, "-Wl,-z,x86-64-v3"), metadata=REQUIRES)
    assert list(findings(wheel, "--with", other)) == ["cpu-level"]


@pytest.mark.parametrize(
    "requirement",
    [
        "other; sys_platform == 'win32'",
        "other; platform_machine == 'aarch64'",
        "other; python_version < '3.9'",
        "other>=2",
    ],
)
def test_a_dependency_that_would_not_be_installed_provides_nothing(elf, other, requirement):
    wheel = elf.wheel(
        elf.extension(INTO_OTHER), tag="cp311-cp311-linux_x86_64", metadata=f"Requires-Dist: {requirement}\n"
    )
    assert cli("check", wheel, "--with", other, "--strict").status == 1


def test_the_newest_release_that_is_allowed_counts(elf, other):
    ext = elf.extension(INTO_OTHER)
    later = elf.pack({"other/libdep.so": elf.library("renamed", file="libdep.so")}, name="other", version="2.0")
    for requirement, codes in (("other", ["undefined-symbol"]), ("other<2", [])):
        wheel = elf.wheel(ext, metadata=f"Requires-Dist: {requirement}\n")
        assert list(findings(wheel, "--with", other, "--with", later)) == codes


def test_with_refuses_what_is_neither_a_wheel_nor_a_folder(simple):
    outcome = cli("check", simple, "--with", "nowhere")
    assert outcome.status == 1 and "nowhere: is neither a wheel nor a folder" in outcome.err
