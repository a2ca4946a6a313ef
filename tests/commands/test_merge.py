import hashlib
import json
from pathlib import Path

import pytest

import truewheel
from support import macho, wheels
from support.checking import findings
from support.rigs import run
from support.workshop import cli

X86_64, ARM64 = "cp310-abi3-macosx_10_13_x86_64", "cp310-abi3-macosx_11_0_arm64"


def half(mac, tag, files=None, *, calls=("dep",), minimum=None, **options):
    """A repaired wheel for one architecture, which bundles the libraries that it calls."""
    mac.archs = (tag.split("_", 3)[3],)
    minimum = minimum or ".".join(tag.split("_")[1:3])
    for name in calls:
        mac.library(name, minimum=minimum)
    return mac.repair(mac.wheel(mac.extension(calls=calls, minimum=minimum), files, tag, **options))


def test_the_binaries_are_those_that_lipo_makes(mac):
    halves = half(mac, X86_64), half(mac, ARM64)
    result = truewheel.merge(*halves, "out")
    assert result.output == Path("out/demo-1.0-cp310-abi3-macosx_10_13_universal2.whl") and len(result.joined) == 2
    assert findings(result.output) == {}
    for member in result.joined:
        for wheel, name in zip(halves, "ab", strict=True):
            Path(name).write_bytes(wheels.read(wheel, member))
        run("llvm-lipo", "-create", "a", "b", "-output", "fat")
        assert wheels.read(result.output, member) == Path("fat").read_bytes()
    mac.judged(result.output)


def test_the_order_of_the_wheels_changes_no_binary(mac):
    halves = half(mac, X86_64), half(mac, ARM64)
    one, other = truewheel.merge(*halves, "a").output, truewheel.merge(*reversed(halves), "b").output
    assert one.name == other.name and wheels.read(one, "_ext.so") == wheels.read(other, "_ext.so")


def test_the_sboms_have_the_joined_files_hashes(mac):
    output = truewheel.merge(half(mac, X86_64), half(mac, ARM64), "out").output
    sboms = [json.loads(wheels.read(output, name)) for name in wheels.members(output) if "/sboms/" in name]
    files = [item for sbom in sboms for item in sbom["components"] if item["type"] == "file"]
    assert files
    for file in files:
        assert file["hashes"][0]["content"] == hashlib.sha256(wheels.read(output, file["bom-ref"])).hexdigest()


def test_a_library_that_one_architecture_needs_stays_thin(mac):
    output = truewheel.merge(half(mac, X86_64, calls=("dep", "quad")), half(mac, ARM64), "out").output
    assert "universal2" in output.name and findings(output) == {}
    assert sorted(wheels.manifest(output)["bundled"].values()) == ["libdep.dylib", "libquad.dylib"]
    mac.judged(output)


def test_an_extension_that_one_architecture_lacks_is_refused(mac):
    mac.archs = ("arm64",)
    extra = {"pkg/_neon.so": mac.extension(calls=[], name="_neon")}
    result = cli("merge", half(mac, X86_64), half(mac, ARM64, extra), "-w", "out")
    assert result.status == 1 and "_neon.so" in result.err and not list(Path().glob("out/*"))


def test_floors_that_no_universal2_tag_can_say_get_a_tag_each(mac):
    result = truewheel.merge(half(mac, X86_64), half(mac, "cp310-abi3-macosx_13_0_arm64"), "out")
    assert result.tags == ("macosx_10_13_x86_64", "macosx_13_0_arm64") and findings(result.output) == {}


def test_static_libraries_are_joined(mac):
    halves = []
    for tag, arch in ((X86_64, "x86_64"), (ARM64, "arm64")):
        run("clang", "-target", f"{arch}-apple-macos11", "-c", mac.source("int f(void) { return 1; }"), "-o", "f.o")
        run("llvm-ar", "--format=darwin", "rc", f"{arch}.a", "f.o")
        halves.append(half(mac, tag, {"pkg/libf.a": Path(f"{arch}.a")}))
    Path("libf.a").write_bytes(wheels.read(truewheel.merge(*halves, "out").output, "libf.a"))
    assert run("llvm-lipo", "-archs", "libf.a").stdout.split() == ["x86_64", "arm64"]


def test_a_python_file_that_differs_stops_the_merge_but_not_the_dialect(mac):
    halves = half(mac, X86_64, {"pkg/arch.py": "x86"}), half(mac, ARM64, {"pkg/arch.py": "arm"})
    refused = cli("merge", *halves)
    assert refused.status == 1 and "pkg/arch.py: differs" in refused.err and not Path("wheelhouse").exists()
    lenient = cli("delocate-merge", *halves)
    (output,) = halves[0].parent.glob("*universal2.whl")
    assert lenient.status == 0 and "warning: pkg/arch.py" in lenient.err and wheels.read(output, "arch.py") == b"arm"


def test_delocate_gives_the_same_name_and_members(mac):
    halves = half(mac, X86_64), half(mac, ARM64)
    assert cli("delocate-merge", *halves, "-w", "ours").status == 0
    Path("theirs").mkdir()
    run("delocate-merge", *halves, "-w", "theirs", env=macho.cctools_path())
    (ours,), (theirs,) = Path("ours").iterdir(), Path("theirs").iterdir()
    assert ours.name == theirs.name
    assert set(wheels.members(ours)) >= {name for name in wheels.members(theirs) if not name.endswith("/")}


@pytest.mark.parametrize(
    ("tag", "options", "words"),
    [
        (X86_64, {}, "is for x86_64, as"),
        (ARM64, {"version": "1.1"}, "another project, version or Python"),
        (ARM64.replace("cp310", "cp311"), {}, "another project, version or Python"),
        (ARM64, {"metadata": "Requires-Dist: other\n"}, "METADATA: differs"),
    ],
)
def test_wheels_that_do_not_belong_together(mac, tag, options, words):
    result = cli("merge", half(mac, X86_64), half(mac, tag, **options))
    assert result.status == 1 and words in result.err


def test_a_wheel_for_another_system_and_a_wrong_count(mac, simple):
    assert "is not a macOS wheel" in cli("merge", half(mac, X86_64), simple).err
    assert cli("merge", simple).status == 2
