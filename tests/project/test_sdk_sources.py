"""Wheels and system packages as SDKs, and the credit that they get."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from support import wheels
from support.credits import credited as texts_of
from support.sdk_project import VERSION_FUNCTION, build, configure
from support.workshop import cli

pytestmark = pytest.mark.usefixtures("index")

OWN_LICENCE = 'license = "MIT"\nlicense-files = ["LICENSE"]'


def credited(wheel):
    return {component["name"]: component for component in json.loads(wheels.read(wheel, ".cdx.json"))["components"]}


def test_a_repaired_wheel_as_the_sdk(project, elf):
    elf.library()
    code = VERSION_FUNCTION % "1.0" + "int dep(void); int face(void) { return dep(); }"
    library = elf.library("FaceSDK", code, calls=["dep"], folder=elf.root / "vendor")
    files = {"vendor/libFaceSDK.so": library.read_bytes(), "vendor-1.0.dist-info/licenses/LICENSE": "Vendor's terms"}
    sdk = elf.repair(wheels.pack(Path(), files, "py3-none-linux_x86_64", name="vendor"))
    shutil.rmtree(elf.libs)
    (project / "version.txt").unlink()
    configure(project, OWN_LICENCE, "")
    configure(project, "test =", "# ")
    (wheel,) = build(project, "--sdk", sdk)
    assert wheel.name.startswith("facesdk-1.0.post3-") and len(wheels.manifest(wheel)["bundled"]) == 1
    assert credited(wheel)["vendor"]["purl"] == "pkg:pypi/vendor@1.0"
    assert b"Vendor's terms" in [wheels.read(wheel, name) for name in wheels.members(wheel) if "/licenses/" in name]


def test_a_wheel_of_the_project_is_never_replaced_by_its_own_rebuild(project, sdks):
    (wheel,) = build(project, "--sdk", sdks / "cpu/macosx-arm64")
    outcome = cli("build", project, "--no-isolation", "--sdk", wheel, "-o", "dist")
    assert outcome.status == 1 and "would be replaced by its result" in outcome.err
    assert cli("build", project, "--no-isolation", "--sdk", wheel, "-o", "again").status == 0
    assert wheels.members(Path("again", wheel.name)) == wheels.members(wheel)


@pytest.mark.parametrize("licence", ["", 'license-files = ["COPYING"]'])
def test_a_library_that_dpkg_owns_is_credited(project, licence):
    configure(project, OWN_LICENCE, licence)
    configure(project, 'glibc = "2.17", ', "")
    configure(project, 'version-function = "face_version"', "")
    configure(project, "test =", "# ")
    (project / "src/facesdk/__init__.py").write_text("")
    (wheel,) = build(project, "--sdk", "/usr/lib/x86_64-linux-gnu/libffi.so.8")
    components, member = credited(wheel), "facesdk/libs/linux/x64/libFaceSDK.so"
    assert components["libffi8"]["purl"].startswith("pkg:deb/")
    assert components[member]["hashes"][0]["content"] == hashlib.sha256(wheels.read(wheel, member)).hexdigest()
    assert wheels.read(wheel, "/copyright") == Path("/usr/share/doc/libffi8/copyright").read_bytes()


def test_a_library_that_is_named_by_its_file_has_its_sdks_licence(project, linux_sdk):
    (linux_sdk / "LICENSE").write_text("The vendor's terms")
    (wheel,) = build(project, "--sdk", linux_sdk / "lib/libFaceSDK.so")
    assert list(texts_of(wheel).values()) == [[b"The vendor's terms"]]


def test_the_last_release_as_the_sdk_keeps_its_credits(project):
    for old in (OWN_LICENCE, 'glibc = "2.17", ', 'version-function = "face_version"'):
        configure(project, old, "")
    configure(project, "test =", "# ")
    (project / "src/facesdk/__init__.py").write_text("")
    (first,) = build(project, "--sdk", "/usr/lib/x86_64-linux-gnu/libedit.so.2")
    assert len(texts_of(first)) > 2
    (second,) = build(project, "--sdk", shutil.move(first, "."))
    assert texts_of(second) == texts_of(Path(first.name))
    assert cli("check", "--strict", second).status == 0
