"""The hints of a build for several systems, followed to the letter."""

import re
from pathlib import Path

import pytest
import tomlkit

from support import wheels
from support.rigs import rig
from support.sdk_project import VERSION_FUNCTION, build, configure, refusal
from support.workshop import cli

pytestmark = pytest.mark.usefixtures("index")


def follow(project, hint):
    """Set each key that a hint spells out, in the table that it names."""
    document = tomlkit.parse((project / "pyproject.toml").read_text()).unwrap()
    for line, heading in re.findall(r"`([^`]+)` under `\[([^`]+)\]`", hint):
        if "DIST" not in line:
            table = document
            for name in heading.split("."):
                table = table.setdefault(name, {})
            table.update(tomlkit.parse(line).unwrap())
    (project / "pyproject.toml").write_text(tomlkit.dumps(document))


def test_each_systems_first_hint_is_its_whole_cure(project):
    configure(project, "library.FaceSDK", "library.InspireFace")
    configure(project, 'version-function = "face_version"', "")
    (project / "version.txt").unlink()
    published = sorted(wheel for wheel in rig("inspireface").glob("*.whl") if "linux" not in wheel.name)
    sdks = [option for wheel in published for option in ("--sdk", wheel)]
    failures = refusal(project, *sdks).split("error: ")
    assert any("py3-none-win_amd64.whl" in text for text in failures)
    for first in (next(text for text in failures if cause in text) for cause in ("needs macOS", "MSVCP140.dll")):
        follow(project, first)
    outcome = cli("build", project, "--no-isolation", "-o", "dist", *sdks)
    assert outcome.status == 0 and "MSVCP140" not in outcome.err, outcome.err
    externals = {wheels.platform_tags(wheel)[0]: wheels.manifest(wheel) for wheel in Path("dist").iterdir()}
    assert {tag: [*kept["external"], *kept.get("external_globs", ())] for tag, kept in externals.items()} == {
        "macosx_14_0_arm64": [],
        "macosx_15_0_x86_64": [],
        "win_amd64": ["MSVCP140.dll"],
    }


def test_a_cure_keeps_what_the_table_holds_unless_a_flag_would_win(project, elf):
    elf.library("one"), elf.library("two")
    code = VERSION_FUNCTION % "1.4.0" + "int one(void), two(void); int face(void) { return one() + two(); }"
    library = elf.library("FaceSDK", code, calls=["one", "two"], folder=elf.root / "sdk")
    configure(project, "test =", 'linux.external = ["libold.so"]\ntest =')
    whole = '`external = ["libold.so", "libone.so", "libtwo.so"]` under `[tool.truewheel.linux]`'
    assert whole in refusal(project, "--sdk", library)
    assert "`--external libtwo.so`" in refusal(project, "--sdk", library, "--external", "libone.so")


def test_one_cure_covers_each_librarys_need_of_a_later_glibc(project, elf):
    elf.library("dep", "#include <unistd.h>\nint dep(void) { char byte; return getentropy(&byte, 1); }")
    code = VERSION_FUNCTION % "1.4.0" + "int dep(void), gettid(void); int face(void) { return dep() + gettid(); }"
    elf.library("FaceSDK", code, calls=["dep"])
    configure(project, "test =", "# ")
    sdk = ["--sdk", elf.libs / "libFaceSDK.so"]
    assert refusal(project, *sdk, "--support", "glibc=2.17").count("`--support glibc=2.30`") == 2
    follow(project, refusal(project, *sdk).split("error: ")[1])
    (wheel,) = build(project, *sdk)
    assert wheels.platform_tags(wheel) == ["manylinux_2_30_x86_64"]
