"""truewheel.json, as it stands in wheels that were repaired with the first release."""

import json

import pytest

import truewheel
from support import wheels
from support.elf import ElfWorkshop

MANIFEST = """\
{
  "bundled": {
    "pkg/libdep-0a1b2c3d.so": "libdep.so"
  },
  "cpu_level": 2,
  "data": [
    "pkg/payload.so"
  ],
  "external": [
    "libvendor.so"
  ],
  "external_globs": [
    "libplugin*"
  ],
  "format": 1,
  "from_a_later_release": {
    "kept": [1, "two"]
  },
  "override_variables": [
    "DEMO_OVERRIDE"
  ],
  "provided": {
    "libshared.so": {
      "distribution": "provider",
      "path": "provider/libshared.so"
    }
  },
  "variant_of": "base"
}
"""
# The user's machine has libplugin.so, and the package opens it by name.
PACKAGE = """\
import ctypes, os
assert "DEMO_OVERRIDE" not in os.environ
ctypes.CDLL("libplugin.so")
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    elf = ElfWorkshop(tmp_path_factory.mktemp("manifest"))
    elf.machine = elf.library("vendor").parent
    elf.library("plugin")
    own = elf.library("dep", file="libdep-0a1b2c3d.so", folder=elf.build / "own")
    shared = elf.library("shared", folder=elf.build / "shared")
    elf.provider = elf.pack({"provider/__init__.py": "", "provider/libshared.so": shared}, name="provider")
    (own.parent / "libdep.so").symlink_to(own)
    flags = (f"-L{own.parent}", f"-L{shared.parent}", "-Wl,-rpath,$ORIGIN:$ORIGIN/../provider", "-Wl,-z,x86-64-v2")
    elf.files = {
        "pkg/__init__.py": PACKAGE,
        "pkg/_ext.so": elf.extension(*flags, calls=["dep", "vendor", "shared"]),
        "pkg/libdep-0a1b2c3d.so": own,
        "pkg/payload.so": own.read_bytes()[:100],
    }
    return elf


def stored(shop, without=None, metadata="Requires-Dist: provider\n"):
    text = MANIFEST
    if without:
        text = json.dumps({key: value for key, value in json.loads(MANIFEST).items() if key != without})
    return shop.pack({**shop.files, "demo-1.0.dist-info/truewheel.json": text}, metadata=metadata)


def codes(result, severity="error"):
    parts = getattr(result, "files", None) or result.runs
    return {finding.code for part in parts for finding in part.findings if finding.severity == severity}


def test_the_wheel_needs_no_flags(shop):
    assert truewheel.check(stored(shop)).ok
    needs = [need for library in truewheel.show(stored(shop)).libraries for need in library.needs]
    assert {(need.name, need.kind) for need in needs} >= {("libvendor.so", "external"), ("libshared.so", "provided")}


def test_every_key_survives_a_repair(shop):
    result = truewheel.repair(stored(shop))
    assert wheels.manifest(result.output).items() >= json.loads(MANIFEST).items()
    assert result.external == ("libvendor.so",)
    assert [(need.name, need.location) for need in result.provided] == [("libshared.so", "provider")]


@pytest.mark.parametrize(
    ("key", "code"), [("external", "unknown-library"), ("data", "bad-binary"), ("cpu_level", "cpu-level")]
)
def test_the_key_answers_a_finding(shop, key, code):
    for without in (None, key):
        result = truewheel.check(stored(shop, without))
        assert (code in codes(result) | codes(result, "warning")) == bool(without)


def test_provided_must_be_required(shop):
    assert codes(truewheel.check(stored(shop, metadata=""))) == {"undeclared-provider"}


def test_bundled_says_what_needs_a_licence(shop):
    assert "unlicensed" in codes(truewheel.check(stored(shop)), "warning")
    assert "unlicensed" not in codes(truewheel.check(stored(shop, without="bundled")), "warning")


def test_variant_of_joins_a_release(shop):
    base = shop.pack({"base/__init__.py": ""}, "py3-none-any", name="base", purelib=True)
    assert truewheel.check(base, stored(shop)).ok
    assert codes(truewheel.check(base, stored(shop, without="variant_of"))) == {"release"}


@pytest.mark.parametrize(
    ("without", "errors"),
    [(None, set()), ("external_globs", {"outside-library"}), ("override_variables", {"load-failure"})],
)
def test_verify_heeds_external_globs_and_override_variables(shop, index, monkeypatch, without, errors):
    (index / shop.provider.name).write_bytes(shop.provider.read_bytes())
    monkeypatch.setenv("DEMO_OVERRIDE", "set")
    result = truewheel.verify(stored(shop, without), lib_path=[shop.machine])
    assert (codes(result), result.ok) == (errors, not errors)


def test_only_the_format_is_required(elf):
    wheel = elf.wheel(elf.extension(calls=[]), {"demo-1.0.dist-info/truewheel.json": '{"format": 1}'})
    assert truewheel.check(wheel).ok


def test_a_repair_writes_the_released_keys(repaired):
    written = wheels.manifest(repaired)
    assert written.items() >= {"format": 1, "external": [], "provided": {}, "data": [], "cpu_level": 1}.items()
    ((member, name),) = written["bundled"].items()
    assert member in wheels.members(repaired) and name == "libdep.so"
