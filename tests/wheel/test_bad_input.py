import json
import zipfile

import pytest

from support import wheels
from support.rigs import run
from support.workshop import cli
from truewheel.util import limits

DIST_INFO = "demo-1.0.dist-info"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"<html>404</html>", "is not a ZIP archive"),
        (lambda data: b"", "is not a ZIP archive"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:300] + bytes(50) + data[350:], "pkg/_ext.so: its co"),
    ],
)
def test_a_damaged_archive(elf, simple, change, cause):
    simple.write_bytes(change(simple.read_bytes()))
    message = elf.refusal(simple)
    assert simple.name in message and cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pkg/__init__.py": "changed"}, "pkg/__init__.py: does not match its hash"),
        ({"pkg/__init__.py": None}, "pkg/__init__.py: is listed in RECORD but is not in the wheel"),
        ({f"{DIST_INFO}/RECORD": "one,two\n"}, "line 1 is not of the form"),
        ({f"{DIST_INFO}/RECORD": None}, f"has no {DIST_INFO}/RECORD"),
        ({f"{DIST_INFO}/WHEEL": "Wheel-Version: 2.0\n"}, "has no Wheel-Version 1.x"),
        ({f"{DIST_INFO}/WHEEL": b"\xff\xfe"}, "is not UTF-8"),
    ],
)
def test_wrong_metadata(elf, simple, changes, cause):
    assert cause in elf.refusal(wheels.tamper(simple, changes))


@pytest.mark.parametrize("name", ["../evil.py", "/etc/evil", "pkg/../../evil", "C:/evil", "pkg\\..\\evil", "a\x1b[2Jb"])
def test_a_member_that_escapes(elf, simple, name):
    message = elf.refusal(wheels.tamper(simple, extra=[(name, "")]))
    assert "is not a plain relative path" in message and "\x1b" not in message


def test_a_member_that_appears_twice(elf, simple):
    assert "pkg/__init__.py: appears twice" in elf.refusal(wheels.tamper(simple, extra=[("pkg/__init__.py", "")]))


def test_two_members_for_one_installed_file(elf):
    wheel = elf.wheel(elf.extension(calls=[]), {"demo-1.0.data/platlib/pkg/__init__.py": "other"})
    assert "would be installed over pkg/__init__.py" in elf.refusal(wheel)


@pytest.mark.parametrize(
    ("content", "is_noticed_by_size"), [("longer than before", True), (None, True), ("BEFORE", False)]
)
def test_show_fails_a_wheel_that_does_not_match_its_record(elf, monkeypatch, content, is_noticed_by_size):
    wheel = elf.wheel(elf.extension(calls=[]), {"pkg/a.txt": "before"})
    assert cli("show", wheel).status == 0
    outcome = cli("show", wheels.tamper(wheel, {"pkg/a.txt": content}))
    assert outcome.status == 1 and "error: pkg/a.txt: " in outcome.err and "earns" in outcome.out
    assert cli("auditwheel", "show", wheel).status == 0
    monkeypatch.setattr("truewheel.commands.show._HASHED_UP_TO", 0)
    assert cli("show", wheel).status == is_noticed_by_size
    assert cli("show", wheel, "--why", "_ext.so").status == 1


def test_a_member_that_record_lacks_is_added_with_a_warning(elf, simple):
    repaired = elf.repair(wheels.tamper(simple, extra=[("pkg/new.py", "")]))
    assert "warning: pkg/new.py: is not listed in RECORD" in elf.last.err
    assert elf.value(repaired) == 42


@pytest.mark.parametrize("damage", [lambda d: d[:40], lambda d: d[:5000], lambda d: d[:4] + b"\xff" * 200])
def test_a_cut_or_nonsensical_binary(elf, simple, damage):
    assert "pkg/_ext.so: is not a valid binary" in elf.refusal(elf.wheel(damage(elf.extension().read_bytes())))
    dep = elf.libs / "libdep.so"
    dep.write_bytes(damage(dep.read_bytes()))
    assert f"{dep}: is not a valid binary" in elf.refusal(simple)


def test_object_files_and_detached_debug_information_are_not_binaries(elf):
    ext = elf.extension("-g", calls=[])
    run("objcopy", "--only-keep-debug", ext, elf.build / "debug")
    files = {"pkg/_ext.debug": elf.build / "debug", "pkg/part.o": elf.compile(elf.output("part.o"), "int x;", "-c")}
    assert elf.value(elf.repair(elf.wheel(ext, files))) == 7


def test_a_pure_wheel(elf):
    assert "holds no native code" in elf.refusal(elf.pack({"pkg/__init__.py": ""}, "py3-none-any"))


def test_an_unknown_platform(elf):
    assert "freebsd_14_0_amd64" in elf.refusal(elf.wheel(elf.extension(calls=[]), tag="py3-none-freebsd_14_0_amd64"))


def test_paths_that_are_not_wheels(elf, simple):
    assert "is not named like a wheel" in elf.refusal(simple.rename(simple.with_name("demo (1).whl")))
    for path in ("absent.whl", elf.root):
        outcome = cli("repair", path)
        assert outcome.status == 1 and f"{path}: " in outcome.err and "hint:" in outcome.err


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MEMBERS", 3), ("UNPACKED_BYTES", 1000), ("ZIP_DIRECTORY_BYTES", 100), ("TEXT_FILE_BYTES", 10)],
)
def test_limits(elf, simple, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert "is past truewheel's limits" in elf.refusal(simple)


def test_a_compression_bomb(elf, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_EXEMPT_BYTES", 1000)
    assert "times its size" in elf.refusal(elf.wheel(elf.extension(calls=[]), {"pkg/zeros": bytes(20_000_000)}))


def test_metadata_as_editors_save_it(elf):
    text = "\ufeffWheel-Version: 1.0\r\n\r\nroot-is-purelib: False\r\nTag: cp310-abi3-linux_x86_64\r\n\r\n"
    wheel = elf.wheel(elf.extension(calls=[]), {"My.Demo-1.0.dist-info/WHEEL": text}, name="My.Demo")
    record = b"\xef\xbb\xbf" + wheels.read(wheel, "RECORD").replace(b"\r\n", b"\r\n\r\n")
    repaired = elf.repair(wheels.tamper(wheel, {"My.Demo-1.0.dist-info/RECORD": record}))
    assert repaired.name.startswith("my_demo-1.0-")
    assert wheels.platform_tags(repaired) == ["manylinux1_x86_64", "manylinux_2_5_x86_64"]
    assert elf.value(repaired) == 7


def test_members_with_data_descriptors_and_folder_entries(elf, simple):
    class Unseekable:
        def __init__(self, file):
            self.write, self.flush = file.write, file.flush

    with zipfile.ZipFile(simple) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    with simple.open("wb") as file, zipfile.ZipFile(Unseekable(file), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {"pkg/": b"", **contents}.items():
            archive.writestr(name, data)
    assert zipfile.ZipFile(simple).getinfo("pkg/_ext.so").flag_bits & 8
    repaired = elf.repair(simple)
    assert not any(info.flag_bits & 8 for info in zipfile.ZipFile(repaired).infolist())
    assert elf.value(repaired) == 42


def test_manifests_of_format_1_keep_opening_with_what_later_releases_add(elf):
    elf.library()
    stored = {
        "format": 1,
        "bundled": {},
        "external": ["libdep.so"],
        "provided": {},
        "data": [],
        "cpu_level": 1,
        "new": [1],
    }
    wheel = elf.wheel(elf.extension(), {f"{DIST_INFO}/truewheel.json": json.dumps(stored)})
    assert wheels.manifest(elf.repair(wheel)) == stored


@pytest.mark.parametrize("text", ['{"format": 2}', "[", '{"format": 1, "external": [3]}', "null"])
def test_a_manifest_that_cannot_be_read(elf, text):
    wheel = elf.wheel(elf.extension(calls=[]), {f"{DIST_INFO}/truewheel.json": text})
    assert "truewheel.json: cannot be read" in elf.refusal(wheel)
