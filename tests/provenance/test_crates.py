import os
import re
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support import wheels
from support.checking import findings
from support.credits import credited
from support.workshop import cli
from truewheel.commands.repair import repair
from truewheel.config import Settings
from truewheel.config.project import load_project
from truewheel.provenance.crates import linked_crates

BUILD = {"build.rs": "fn main() {}"}
LICENSED = {**BUILD, "LICENSE": "bindings"}


def crate(name, files=(), tables=""):
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n{tables}'
    for path, text in {"Cargo.toml": manifest, "src/lib.rs": "", **dict(files)}.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_text(text)


def needs(*names, table="dependencies", extra=""):
    return f"[{table}]\n" + "".join(f'{name} = {{ path = "../{name}"{extra} }}\n' for name in names)


def linked(tables):
    crate("root", tables=tables)
    return linked_crates(Path("root/Cargo.toml").absolute(), "x86_64-unknown-linux-gnu", [], os.environ)


def texts(components):
    return {part.name: [text.decode() for _, text in part.texts] for top in components for part in top.flattened()}


@pytest.mark.parametrize(
    ("files", "vendored"),
    [
        ({"z/COPYING": "z", "z/src/z.c": "", "z/test/LICENSE": "no", "examples/a/LICENSE": "no"}, {"z": ["z"]}),
        ({"z/COPYING.LIB": "z", "z/z.c": "", "z/license.c": "no", "src/smoke.c": ""}, {"z": ["z"]}),
        ({"z/LICENSES/MIT.txt": "z", "z/z.c": ""}, {"z": ["z"]}),
        ({"z/src/z.c": "", "z/test-data/LICENSE": "no"}, {"z": []}),
        ({"z/COPYING": "\n", "z/z.c": ""}, {"z": []}),
        ({"vendor/a/COPYING": "a", "vendor/a/a.c": "", "vendor/b/b.c": ""}, {"vendor/a": ["a"], "vendor/b": []}),
        ({"src/z.c": ""}, {"src/z.c": []}),
        ({"lib/libz.a": ""}, {"lib": []}),
        ({"src/shim.c": "", "build/expando.c": "", "tests/t.c": "", "include/z.h": ""}, {}),
    ],
)
def test_what_a_sys_crate_vendors(files, vendored):
    crate("z-sys", {**LICENSED, **files})
    expected = {f"z-sys/{folder}": found for folder, found in vendored.items()}
    assert texts(linked(needs("z-sys"))) == {"z-sys": ["bindings"], **expected}


def test_a_text_that_is_named_for_the_vendored_code_covers_it():
    crate("z-sys", {**LICENSED, "LICENSE-zlib": "z", "zlib-1.3/z.c": ""})
    assert texts(linked(needs("z-sys"))) == {"z-sys": ["bindings", "z"]}


def test_other_crates_own_their_c_unless_it_is_in_a_vendor_folder():
    notice = "/* Copyright Someone Else */\n"
    crate("hash", {**LICENSED, "c/a.c": notice + "int a;", "c/b.c": notice, "third_party/z/z.c": ""})
    assert texts(linked(needs("hash"))) == {"hash": ["bindings", notice], "hash/third_party/z": []}


def test_c_that_a_feature_leaves_uncompiled_is_no_gap():
    crate("cc")
    tables = needs("cc", table="build-dependencies", extra=", optional = true")
    crate("z-sys", {**LICENSED, "z/z.c": ""}, tables)
    assert list(texts(linked(needs("z-sys")))) == ["z-sys"]
    assert list(texts(linked(needs("z-sys", extra=', features = ["cc"]')))) == ["z-sys", "z-sys/z"]


def test_a_source_crate_is_credited_though_only_a_build_script_uses_it():
    crate("z-src", {"LICENSE": "script", "z/LICENSE": "z", "z/z.c": ""})
    assert texts(linked(needs("z-src", table="build-dependencies"))) == {"z-src": ["script"], "z-src/z": ["z"]}


def test_what_a_workspaces_member_vendors_is_credited_without_it():
    crate("root/z-sys", {**BUILD, "z/COPYING": "z", "z/z.c": ""})
    manifest = Path("root/z-sys/Cargo.toml")
    manifest.write_text(manifest.read_text().replace("root/", ""))
    assert texts(linked('[workspace]\n[dependencies]\nz-sys = { path = "z-sys" }')) == {"z-sys/z": ["z"]}


def test_crates_that_are_not_linked_are_not_credited():
    for name in ("tool", "tester", "windows", "for-tests"):
        crate(name)
    crate("macros", tables="[lib]\nproc-macro = true\n")
    crate("used", tables=needs("for-tests", extra=", optional = true"))
    tables = needs("used", "macros") + needs("tool", table="build-dependencies")
    tables += needs("windows", table="target.'cfg(windows)'.dependencies")
    tables += needs("tester", "used", table="dev-dependencies").replace('used"', 'used", features = ["for-tests"]')
    assert list(texts(linked(tables))) == ["used"]


@pytest.mark.parametrize(
    ("files", "gap", "entry"),
    [({}, "z-sys", None), ({**LICENSED, "z/z.c": ""}, "z-sys/z", None), ({**LICENSED, "z/z.c": ""}, "z-sys/z", "z-*")],
)
def test_a_gap_fails_a_strict_check_until_it_is_declared(elf, files, gap, entry):
    crate("z-sys", files)
    crate("z-core", {"LICENSE": "core"})
    components, original = linked(needs("z-sys", "z-core")), elf.wheel(elf.extension(calls=[]))

    def repaired(settings):
        return repair(original, Path("out"), settings, dry_run=False, progress=None, linked=components).output

    wheel = repaired(Settings())
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(wheels.read(wheel, ".cdx.json").decode()) is None
    assert cli("check", wheel, "--strict").status == 1
    reported = findings(wheel, with_unlicensed=True)["unlicensed"]
    assert reported.startswith(f"warning {gap}: ")

    line = re.search(r"as in `(.+?)`", reported)[1].replace(gap, entry or gap)
    Path("FILE").write_text("declared")
    Path("pyproject.toml").write_text(f"[tool.truewheel.licenses]\n{line}")
    wheel = repaired(Settings(licenses=load_project(".").licenses))
    assert cli("check", wheel, "--strict").status == 0
    assert credited(wheel)[f"{gap.replace('/', '_')}-1.0.0"] == [b"declared"]
    assert credited(wheel)["z-core-1.0.0"] == [b"core"]
