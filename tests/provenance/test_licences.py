import email
import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support import sources, wheels
from support.checking import findings
from support.credits import credited
from support.rigs import rig, run
from support.workshop import cli
from truewheel.commands.repair import repair
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.provenance.owners import owner_of_file

MIT = "License-Expression: MIT\n"


def sbom(wheel):
    text = wheels.read(wheel, "sboms/truewheel.cdx.json").decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    return json.loads(text)


def packages(wheel):
    return {component["name"]: component for component in sbom(wheel)["components"] if component["type"] == "library"}


def license_files(wheel):
    paths = email.message_from_bytes(wheels.read(wheel, "/METADATA")).get_all("License-File")
    return {path: wheels.read(wheel, f"/licenses/{path}") for path in paths}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_dpkg(elf):
    code = sources.extension("lzma_version_number()", "int lzma_version_number(void);")
    repaired = elf.repair(elf.wheel(elf.extension("-l:liblzma.so.5", code=code, calls=[]), metadata=MIT + "\nText.\n"))
    version = run("dpkg-query", "-W", "-f", "${Version}", "liblzma5").stdout
    assert packages(repaired)["liblzma5"]["purl"] == f"pkg:deb/debian/liblzma5@{version.replace('+', '%2B')}?arch=amd64"
    texts = license_files(repaired)
    assert Path("/usr/share/doc/liblzma5/copyright").read_bytes() in texts.values()
    assert any(path.endswith("/GPL-2") for path in texts)
    metadata = email.message_from_bytes(wheels.read(repaired, "/METADATA"))
    assert (metadata["License-Expression"], metadata.get_payload()) == ("MIT", "Text.\n")
    assert findings(repaired, with_unlicensed=True) == {}


def test_the_owner_of_a_file_is_that_of_a_links_target(tmp_path):
    (tmp_path / "link.so").symlink_to("/lib/x86_64-linux-gnu/liblzma.so.5")
    owner = owner_of_file(tmp_path / "link.so")
    assert (owner.name, owner.texts[0][1]) == ("liblzma5", Path("/usr/share/doc/liblzma5/copyright").read_bytes())
    assert owner_of_file(Path(shutil.copy(tmp_path / "link.so", tmp_path / "copy.so"))) is None


def test_an_absolute_glob_matches_by_path_even_through_a_link(elf):
    Path("link").symlink_to(elf.library().parent)
    entries = f'"/elsewhere/*" = {{ name = "other" }}\n"{Path("link").absolute()}/*" = {{ name = "ready" }}'
    write({"pyproject.toml": f"[tool.truewheel.licenses]\n{entries}"})
    assert list(packages(elf.repair(elf.wheel(elf.extension())))) == ["ready"]


def test_conda(mac):
    real = rig("macos-libraries") / "lib"
    ext = mac.extension("-rpath", real, calls=["png_access_version_number"], links=[real / "libpng16.dylib"])
    repaired = mac.repair(mac.wheel(ext))
    assert packages(repaired)["libpng"]["purl"].startswith("pkg:conda/libpng@1.6")
    assert {path.split("/")[1].partition("-")[0] for path in license_files(repaired)} == {"libpng", "libzlib"}


LAYOUTS = {
    "pkg:brew/dep@1.2": (
        "Cellar/dep/1.2/lib",
        {"Cellar/dep/1.2/COPYING": "text", "Cellar/dep/1.2/.brew/dep.rb": '  license "Zlib"\n'},
    ),
    "pkg:vcpkg/dep@1.2": (
        "installed/x64-linux/lib",
        {
            "installed/vcpkg/info/dep_1.2_x64-linux.list": "x64-linux/lib/libdep.so\n",
            "installed/x64-linux/share/dep/copyright": "text",
            "installed/x64-linux/share/dep/vcpkg.spdx.json": '{"licenseConcluded": "Zlib"}',
        },
    ),
    "pkg:apk/alpine/dep@1.2-r0?arch=x86_64": (
        "usr/lib",
        {
            "lib/apk/db/installed": "P:other\nF:usr/lib\nR:libx.so\n\nP:dep\nV:1.2-r0\nA:x86_64\nL:Zlib\nF:usr/lib\nR:libdep.so\n",
            "usr/share/licenses/dep/LICENSE": "text",
        },
    ),
}


@pytest.mark.parametrize("purl", LAYOUTS)
def test_other_package_managers_layouts(elf, purl):
    folder, files = LAYOUTS[purl]
    write(files)
    elf.libs = elf.library(folder=elf.root / folder).parent
    repaired = elf.repair(elf.wheel(elf.extension()), "--sysroot", elf.root)
    assert (packages(repaired)["dep"]["purl"], packages(repaired)["dep"]["licenses"]) == (
        purl,
        [{"expression": "Zlib"}],
    )
    assert list(license_files(repaired).values()) == [b"text"]


def test_rpm(elf):
    spec = f"""Name: dep\nVersion: 1.2\nRelease: 3\nSummary: x\nLicense: GPLv2+\nAutoReqProv: no\n%description\nx\n%install
install -D {elf.library()} %buildroot/usr/lib64/libdep.so\ninstall -D {elf.source("text")} %buildroot/usr/share/licenses/dep/COPYING
%files\n/usr/lib64/libdep.so\n%license /usr/share/licenses/dep/COPYING\n"""
    run("rpmbuild", "-bb", "--define", f"_topdir {elf.root}/rpm", elf.source(spec, ".spec"))
    root = elf.root / "root"
    run("rpm", "--root", root, "--dbpath", "/var/lib/rpm", "--install", *elf.root.glob("rpm/RPMS/*/*.rpm"))
    repaired = elf.repair(elf.wheel(elf.extension(), metadata=MIT), "--sysroot", root, search=False)
    assert packages(repaired)["dep"]["purl"] == "pkg:rpm/redhat/dep@1.2-3?arch=x86_64"
    assert list(license_files(repaired).values()) == [b"text"]
    assert "dep (GPLv2+): the package is under the GPL, while this wheel's licence is MIT" in elf.last.err


@pytest.mark.parametrize(
    ("theirs", "ours", "is_reported"),
    [
        ("GPL-3.0-only", "MIT", True),
        ("LGPL-2.1-only", "MIT", False),
        ("GPL-2.0-only OR MIT", "MIT", False),
        ("GPL-3.0-only WITH GCC-exception-3.1", "MIT", False),
        ("(MIT OR Apache-2.0) AND GPL-2.0-only", "MIT", True),
        ("(MIT AND GPL-2.0-only) OR Zlib", "MIT", False),
        ("GPL-2.0-only AND GPL-3.0-only WITH GCC-exception-3.1", "MIT", True),
        ("GPL-3.0-only", "GPL-3.0-only", False),
    ],
)
def test_declared_owners_and_the_gpl(elf, theirs, ours, is_reported):
    elf.library()
    write(
        {
            "L": "text",
            "pyproject.toml": f'[tool.truewheel.licenses]\n"libdep*" = {{ license = "{theirs}", license-files = ["L"] }}',
        }
    )
    repaired = elf.repair(elf.wheel(elf.extension(), metadata=f"License-Expression: {ours}\n"))
    assert (list(license_files(repaired)), "GPL" in elf.last.err) == (["third-party/libdep/L"], is_reported)


def test_an_unknown_owner_is_reported_by_repair_and_by_check(elf):
    elf.library("leaf")
    elf.library(calls=["leaf"])
    theirs = {"demo-1.0.dist-info/sboms/backend.json": "{}"}
    repaired = elf.repair(elf.wheel(elf.extension(), theirs))
    assert "libdep.so, libleaf.so: no owner is known" in elf.last.err
    assert "libdep-" in findings(repaired, with_unlicensed=True)["unlicensed"]
    dep, leaf = sorted(wheels.manifest(repaired)["bundled"])
    edges = {edge["ref"]: edge["dependsOn"] for edge in sbom(repaired)["dependencies"]}
    assert (edges["pkg:pypi/demo@1.0"], edges[dep], wheels.read(repaired, "backend.json")) == ([dep], [leaf], b"{}")
    assert (
        sbom(repaired)["components"][0]["hashes"][0]["content"]
        == hashlib.sha256(wheels.read(repaired, dep)).hexdigest()
    )


def declare(**texts):
    entries = "".join(f'"lib{name}*" = {{ license-files = ["{name}.txt"] }}\n' for name in texts)
    write({"pyproject.toml": f"[tool.truewheel.licenses]\n{entries}"})
    for name, text in texts.items():
        Path(f"{name}.txt").write_bytes(text)


def test_a_text_is_stored_once_however_it_was_saved_and_no_copyright_line_is_lost(elf):
    texts = {"one": b"(c) A\nTerms.\n", "two": b"\xef\xbb\xbf\r\n (c) A\r\nTerms.", "zed": b"(c) B\nTerms.\n"}
    for name in texts:
        elf.library(name)
    declare(**texts)
    repaired = elf.repair(elf.wheel(elf.extension(calls=list(texts))))
    assert credited(repaired) == {"libone": [texts["one"]], "libtwo": [texts["one"]], "libzed": [texts["zed"]]}
    assert len(license_files(repaired)) == 3  # With the list of shared texts.
    assert set(packages(repaired)) == {"libone", "libtwo", "libzed"}
    assert findings(repaired, "--for", "pypi", with_unlicensed=True) == {}


def test_a_second_repair_shares_and_keeps_the_first_ones_texts(elf):
    for name in ("one", "two"):
        elf.library(name)
    declare(one=b"same", two=b"same")
    first = elf.repair(elf.wheel(elf.extension(calls=["one", "two"])))
    linked = [Component("late", texts=(("L", b"same"),)), Component("libone", texts=(("one.txt", b"other"),))]
    second = repair(first, Path("again"), Settings(), dry_run=False, progress=None, linked=linked).output
    assert credited(second) == {"libone": [b"same", b"other"], "libtwo": [b"same"], "late": [b"same"]}


def test_a_mention_does_not_close_a_recorded_gap_and_the_hint_does(elf):
    elf.library()
    original = elf.wheel(elf.extension(), metadata="\nIt depends on libdep.\n")
    repaired = elf.repair(original)
    assert cli("check", repaired, "--strict").status == 1
    entry = re.search(r"as in `(.+?)`", findings(repaired, with_unlicensed=True)["unlicensed"])[1]
    write({"FILE": "text", "pyproject.toml": f"[tool.truewheel.licenses]\n{entry}"})
    assert cli("check", elf.repair(original), "--strict").status == 0


def test_old_metadata_is_raised_with_its_own_licence_file(elf):
    elf.library()
    write({"L": "theirs", "pyproject.toml": '[tool.truewheel.licenses]\n"libdep*" = { license-files = ["L"] }'})
    old = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nLicense: Mine\n        \n        more\nLicense-File: docs/LICENSE\n"
    files = {"demo-1.0.dist-info/METADATA": old, "demo-1.0.dist-info/LICENSE": "ours"}
    repaired = elf.repair(elf.wheel(elf.extension(), files))
    assert license_files(repaired) == {"docs/LICENSE": b"ours", "third-party/libdep/L": b"theirs"}
    assert findings(repaired, "--for", "pypi") == {}
