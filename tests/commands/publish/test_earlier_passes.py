"""`publish` does not read a wheel that passed before, and nothing gets through by that."""

import os
import shutil
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.workshop import cli
from truewheel.commands import check
from truewheel.commands.check import passes


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    scanned, original = [], check.scan
    monkeypatch.setattr(
        check, "scan", lambda wheel, *rest, **options: scanned.append(wheel) or original(wheel, *rest, **options)
    )
    return scanned


def codes(*paths, **options):
    try:
        findings = truewheel.publish(*paths, dry_run=True, **options).findings
    except truewheel.TruewheelError as error:
        findings = error.findings
    return {finding.code for finding in findings if finding.severity != "note"}


def test_a_checked_wheel_is_not_read_again_and_keeps_its_warnings(as_pypi, scans):
    wheel = wheels.pack("dist", {"pkg/__init__.py": "", "tests/__init__.py": ""}, "py3-none-any")
    expected = truewheel.publish(wheel, dry_run=True).findings
    assert "shared-top-level" in {finding.code for finding in expected}
    assert cli("cache", "--prune", "--kind", "checked").status == 0
    assert truewheel.check(wheel).ok and truewheel.check(wheel).ok and len(scans) == 3
    assert truewheel.publish(shutil.copytree("dist", "moved"), dry_run=True).findings == expected and len(scans) == 3


def test_pypis_rules_apply_to_a_wheel_that_passed_without_them(as_pypi, scans, elf):
    wheel = elf.wheel(elf.extension(calls=()))
    assert truewheel.check(wheel).ok
    assert "pypi-tag" in codes(wheel) and len(scans) == 1


def test_other_bytes_under_the_same_name_size_and_time(as_pypi, scans):
    wheel = wheels.pack("dist", {"pkg/__init__.py": "good"}, "py3-none-any", method=0)
    assert truewheel.check(wheel).ok
    before = wheel.stat()
    wheel.write_bytes(wheel.read_bytes().replace(b"good", b"evil"))
    os.utime(wheel, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "bad-archive" in codes(wheel)


def test_other_options_names_and_neighbours(as_pypi, scans, elf):
    library = elf.library()
    tag = "cp310-abi3-manylinux_2_34_x86_64"
    wheel = elf.wheel(elf.extension("-Wl,-rpath,$ORIGIN/../base"), tag=tag, metadata="Requires-Dist: base\n")
    base = elf.pack({"base/libdep.so": library}, tag, name="base")
    assert truewheel.check(wheel, external=["libdep.so"]).ok
    assert truewheel.check(wheel, base).ok and truewheel.check(wheel, beside=[base]).ok
    scans.clear()
    codes(wheel)
    assert len(scans) == 1
    assert codes(shutil.copy(wheel, Path(wheel.name.replace("x86_64", "aarch64")))) & {"wrong-arch", "tag-mismatch"}


def test_a_failure_is_not_kept_and_nor_is_another_installations_pass(as_pypi, scans, simple, monkeypatch):
    assert truewheel.check(simple, ignore=["missing-library"]).ok
    assert "missing-library" in codes(simple) and len(scans) == 2
    wheel = wheels.pack("dist", {"pkg/__init__.py": ""}, "py3-none-any")
    assert truewheel.check(wheel).ok
    monkeypatch.setattr(passes, "_installation", lambda: "upgraded")
    assert codes(wheel) == set() and len(scans) == 4
