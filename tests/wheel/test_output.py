import errno
import io
import random
import struct
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import wheels
from support.rigs import run
from support.workshop import cli
from truewheel.wheel import codec, writer


@pytest.mark.parametrize(
    ("epoch", "expected"),
    [
        ("0", (1980, 1, 1, 0, 0, 0)),
        ("315532799", (1980, 1, 1, 0, 0, 0)),
        ("1700000000", (2023, 11, 14, 22, 13, 20)),
        ("99999999999", (2107, 12, 31, 23, 59, 58)),
    ],
)
def test_source_date_epoch_sets_every_members_time(elf, simple, monkeypatch, epoch, expected):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    with zipfile.ZipFile(elf.repair(simple)) as archive:
        assert {info.date_time for info in archive.infolist()} == {expected}


def test_zip64_fields_are_built_for_each_header(elf, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 20_000)
    monkeypatch.setattr(writer, "ZIP64_FROM", 20_000)
    monkeypatch.setattr(codec, "WHOLE_FILE_BYTES", 1000)
    monkeypatch.setattr(codec, "CHUNK_BYTES", 4096)
    elf.library()
    files = {"pkg/big.bin": random.Random(0).randbytes(50_000), "pkg/late.txt": "small"}
    wheel = elf.wheel(elf.extension(), files)
    assert zipfile.ZipFile(wheel).getinfo("pkg/late.txt").extra.startswith(b"\1\0")
    repaired = elf.repair(wheel)
    late = zipfile.ZipFile(repaired).getinfo("pkg/late.txt")
    assert late.extra == struct.pack("<HHQ", 1, 8, late.header_offset)
    assert struct.unpack_from("<H", repaired.read_bytes(), late.header_offset + 28) == (0,)  # No local extra field.
    site = elf.root / "site"
    run("uv", "pip", "install", "--no-index", "--no-cache", "--python", sys.executable, "--target", site, repaired)
    assert (site / "pkg/big.bin").read_bytes() == files["pkg/big.bin"]
    assert elf.value(repaired) == 42


@pytest.mark.parametrize("failure", ["missing library", "full disk", "too large"])
@pytest.mark.parametrize("older", [True, False])
def test_a_failure_leaves_nothing_behind(elf, simple, monkeypatch, failure, older):
    out = elf.root / "out"
    out.mkdir()
    if older:
        (out / elf.repair(simple).name).write_bytes(b"older")
    before = {path: path.read_bytes() for path in (simple, *out.iterdir())}
    options = {"missing library": [], "too large": ["-L", elf.libs, "--max-size", "1 kB"]}.get(
        failure, ["-L", elf.libs]
    )
    if failure == "full disk":

        def fail(self):
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(writer.ZipWriter, "finish", fail)
    outcome = cli("repair", simple, "-w", out, *options)
    assert outcome.status == 1 and "hint:" in outcome.err
    assert {path: path.read_bytes() for path in (simple, *out.iterdir())} == before


def test_a_really_full_disk(elf, simple):
    out = elf.root / "out"
    out.mkdir()
    script = f'"$@"; status=$?; ls -A {out}; exit $status'
    room = ("bwrap", "--bind", "/", "/", "--dev", "/dev", "--size", "4096", "--tmpfs", out, "sh", "-c", script, "sh")
    result = run(*room, sys.executable, "-m", "truewheel", "repair", simple, "-L", elf.libs, "-w", out, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "No space left on device\n  hint: Free some space" in result.stderr


def test_a_repair_gives_the_same_bytes_with_any_hash_seed_and_thread_count(elf):
    for index, name in enumerate("uvwxyz"):
        elf.library(name, calls="uvwxyz"[:index])
    wheel = elf.pack({f"pkg/_{name}.so": elf.extension(calls=[name, "u"], name=f"_{name}") for name in "xyz"})
    elf.assert_reproducible(wheel)


def test_no_path_of_this_machine_gets_into_the_wheel(elf):
    elf.library()
    repaired = elf.repair(elf.wheel(elf.extension("-s", f"-Wl,-rpath,{elf.libs}")))
    with zipfile.ZipFile(repaired) as archive:
        assert not [name for name in archive.namelist() if str(elf.root).encode() in archive.read(name)]


def test_an_input_is_never_replaced(elf, simple):
    repaired = elf.repair(simple)
    outcome = cli("repair", repaired, "-w", repaired.parent)
    assert outcome.status == 1 and "inputs are never changed" in outcome.err


def test_modes_odd_names_and_stored_members_survive(elf):
    elf.library()
    script = elf.source("#!/bin/sh\n", ".sh")
    script.chmod(0o750)
    files = {"pkg/run.sh": script, 'pkg/ä, "b".txt': "x", "pkg/empty": ""}
    repaired = elf.repair(elf.wheel(elf.extension(), files, method=zipfile.ZIP_STORED))
    modes = {info.filename: info.external_attr >> 16 for info in zipfile.ZipFile(repaired).infolist()}
    assert (modes["pkg/run.sh"], modes["pkg/empty"]) == (0o100755, 0o100644)
    assert (elf.install(repaired) / 'pkg/ä, "b".txt').read_text() == "x"


def test_the_standard_zlib_serves_when_the_fast_libraries_are_absent(elf, simple):
    code = (
        "import sys; sys.modules.update(deflate=None, zlib_ng=None); import truewheel;"
        "print(truewheel.repair(sys.argv[1], lib_path=[sys.argv[2]]).output)"
    )
    assert elf.value(elf.root / run(sys.executable, "-c", code, simple, elf.libs).stdout.strip()) == 42


@given(
    contents=st.lists(st.tuples(st.binary(max_size=300), st.integers(0, 400)), max_size=6), threads=st.integers(1, 4)
)
def test_zipfile_reads_back_whatever_is_written_whole_or_in_chunks(contents, threads):
    files = {f"file{index}": pattern * repeats for index, (pattern, repeats) in enumerate(contents)}
    output = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "WHOLE_FILE_BYTES", 5000)
        patch.setattr(codec, "CHUNK_BYTES", 20_000)
        zip_writer = writer.ZipWriter(output, threads, lambda size: None)
        rows = zip_writer.add(
            writer.Entry(name, writer.content_from_bytes(data), (2020, 1, 1, 0, 0, 0)) for name, data in files.items()
        )
        zip_writer.finish()
    with zipfile.ZipFile(output) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
    assert [row.hash for row in rows] == [wheels.record_hash(data) for data in files.values()]
