"""The cache of compressed libraries changes the time that a repair takes, and nothing else."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
import zlib

import pytest

from support import sources
from support.workshop import cli
from truewheel.commands.repair import content as repair_content
from truewheel.util.blobs import Blobs
from truewheel.wheel import codec
from truewheel.wheel.compressor import Compressor

SIZE = 1_100_000  # Large enough for its hash to be kept too.


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/compressed/libraries"


@pytest.fixture(params=["whole", "in chunks"])
def compressions(request, monkeypatch):
    """The sizes of the large inputs that the compressors are given."""
    if request.param == "in chunks":
        monkeypatch.setattr(codec, "WHOLE_FILE_BYTES", 100_000)
        monkeypatch.setattr(codec, "CHUNK_BYTES", 1 << 17)
    sizes = []

    def counted(original):
        def compress(data, *arguments):
            if len(data) > 1 << 16:
                sizes.append(len(data))
            return original(data, *arguments)

        return compress

    for name in ("compress", "compress_chunk"):
        monkeypatch.setattr(codec, name, counted(getattr(codec, name)))
    return sizes


def large_library(elf, seed=0, value=42):
    filler = elf.build / "filler"
    filler.write_bytes(random.Random(seed).randbytes(SIZE))
    data = elf.source(f'.section .rodata\n.incbin "{filler}"\n.section .note.GNU-stack,"",@progbits\n', ".s")
    return elf.library("dep", sources.function("dep", value), data)


@pytest.fixture
def wheel(elf):
    large_library(elf)
    return elf.wheel(elf.extension())


def uncached(elf, wheel, monkeypatch, *options):
    with monkeypatch.context() as patch:
        patch.setenv("TRUEWHEEL_COMPRESSION_CACHE", "0")
        return elf.repair(wheel, *options).read_bytes()


def stored(store):
    return [path for path in store.iterdir() if not path.name.startswith(".")]


def test_a_release_compresses_its_library_once(elf, wheel, store, compressions, monkeypatch):
    expected = uncached(elf, wheel, monkeypatch)
    assert not store.exists()
    once = compressions.copy()
    compressions.clear()
    others = [elf.wheel(elf.extension(), tag=f"cp3{minor}-abi3-linux_x86_64") for minor in (11, 12)]
    assert cli("repair", wheel, *others, "-L", elf.libs).status == 0
    assert elf.repair(wheel).read_bytes() == expected
    # A copy has another path and inode, and the same content.
    moved = shutil.copytree(elf.libs, elf.root / "moved")
    assert elf.repair(wheel, "-L", moved, search=False).read_bytes() == expected
    assert once and sorted(compressions) == sorted(once)


def test_another_edit_or_level_is_another_entry(elf, wheel, store, compressions, monkeypatch):
    elf.repair(wheel)
    for options in (["--no-rename", "libdep.so"], ["--strip", "all"]):
        assert elf.repair(wheel, *options).read_bytes() == uncached(elf, wheel, monkeypatch, *options)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
    compressions.clear()
    assert cli("auditwheel", "repair", "-z", "1", wheel).status == 0 and compressions
    compressions.clear()
    monkeypatch.setattr(codec, "compressor_name", lambda: "a later version")
    assert elf.repair(wheel) and compressions


def test_a_library_that_changes_in_place_and_keeps_its_time(elf, wheel, store):
    path = elf.libs / "libdep.so"
    elf.repair(wheel)
    before = path.stat()
    os.link(path, elf.root / "inode")
    (elf.root / "inode").write_bytes(large_library(elf, value=43).read_bytes())
    os.replace(elf.root / "inode", path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)
    assert elf.value(elf.repair(wheel)) == 43


@pytest.mark.parametrize("damage", ["flipped bit", "cut short", "emptied", "swapped", "folder"])
def test_damage_only_costs_time(elf, wheel, store, compressions, damage):
    expected = elf.repair(wheel).read_bytes()
    contents = {path: path.read_bytes() for path in stored(store)}
    others = [*contents.values()][1:] + [*contents.values()][:1]
    for (path, content), other in zip(contents.items(), others, strict=True):
        path.unlink()
        if damage == "folder":
            path.mkdir()
        else:
            flipped = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
            path.write_bytes({"flipped bit": flipped, "cut short": content[:-1], "swapped": other}.get(damage, b""))
    compressions.clear()
    assert elf.repair(wheel).read_bytes() == expected and compressions
    assert not list(store.glob("*.partial"))


def test_a_cache_that_cannot_be_written(elf, wheel, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "file/cache"))
    assert elf.repair(wheel).read_bytes() == uncached(elf, wheel, monkeypatch)


def test_the_least_recently_used_goes_first(elf, store, compressions, monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_COMPRESSION_CACHE", "2900 kB")

    builds = {seed: large_library(elf, seed).read_bytes() for seed in (1, 2, 3)}
    wheel = elf.wheel(elf.extension())

    def is_compressed(seed):
        (elf.libs / "libdep.so").write_bytes(builds[seed])
        compressions.clear()
        elf.repair(wheel)
        assert sum(path.stat().st_size for path in stored(store)) <= 2_900_000
        return bool(compressions)

    assert [is_compressed(seed) for seed in (1, 2, 1, 3, 1, 2)] == [True, True, False, True, False, True]


def test_the_limit_is_a_size(elf, wheel, monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_COMPRESSION_CACHE", "plenty")
    outcome = cli("repair", wheel, "-L", elf.libs)
    assert outcome.status == 2 and "TRUEWHEEL_COMPRESSION_CACHE" in outcome.err


def test_cache_lists_and_prunes_it(elf, wheel, store):
    elf.repair(wheel)
    (entry,) = cli("cache", "--kind", "compressed", "--prune", "--json").json["entries"]
    assert entry["size"] > SIZE and not store.exists()


def test_processes_that_run_at_once_or_are_killed(elf, wheel, store, monkeypatch):
    expected = uncached(elf, wheel, monkeypatch)

    def start(folder):
        command = [sys.executable, "-m", "truewheel", "repair", "-q", wheel, "-L", elf.libs, "-w", folder]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    with start("killed") as victim:
        while victim.poll() is None and not (store.exists() and stored(store)):
            time.sleep(0.001)
        victim.send_signal(signal.SIGKILL)
    processes = {folder: start(folder) for folder in ("one", "two", "three")}
    for folder, process in processes.items():
        assert process.wait() == 0
        assert [path.read_bytes() for path in (elf.root / folder).iterdir()] == [expected]


def test_wheels_of_one_call_share_work_and_get_the_bytes_that_they_get_alone(elf, wheel, store, monkeypatch):
    # Another version gives the library another name, and so another edit.
    batch = [wheel, elf.wheel(elf.extension(), tag="cp312-abi3-linux_x86_64"), elf.wheel(elf.extension(), version="2")]
    expected = {uncached(elf, one, monkeypatch) for one in batch}
    reads = []
    original = repair_content.read_unchanged
    monkeypatch.setattr(
        repair_content, "read_unchanged", lambda path, *rest: reads.append(path) or original(path, *rest)
    )
    assert cli("repair", *batch, "-L", elf.libs, "-w", "out").status == 0
    assert {path.read_bytes() for path in (elf.root / "out").iterdir()} == expected
    assert reads.count(str(elf.libs / "libdep.so")) == 2


@pytest.fixture
def head_start(monkeypatch):
    """Lets the head start take on this file's libraries, and finish them. Has the edits that it began with."""
    monkeypatch.setattr("truewheel.commands.repair.head_start._SMALLEST", SIZE)
    edits, start = [], Compressor.start

    def start_and_wait(compressor, load, size, origin, edit):
        loaded = threading.Event()
        start(compressor, lambda: (loaded.set(), load())[1], size, origin, edit)
        assert loaded.wait(30)
        edits.append(edit)

    monkeypatch.setattr(Compressor, "start", start_and_wait)
    return edits


@pytest.mark.parametrize(("options", "reads"), [([], 1), (["--no-rename", "libdep.so"], 2)], ids=["right", "wrong"])
def test_a_guess_at_an_edit_changes_only_the_work_done(elf, wheel, head_start, monkeypatch, options, reads):
    monkeypatch.setenv("TRUEWHEEL_COMPRESSION_CACHE", "0")
    expected = elf.repair(wheel, "-j", "1", *options).read_bytes()
    assert not head_start
    paths, original = [], repair_content.read_unchanged
    monkeypatch.setattr(
        repair_content, "read_unchanged", lambda path, *rest: paths.append(path) or original(path, *rest)
    )
    assert elf.repair(wheel, "-j", "2", *options).read_bytes() == expected
    assert len(head_start) == 1 and paths.count(str(elf.libs / "libdep.so")) == reads


def test_a_dry_run_compresses_nothing(elf, wheel, head_start, store):
    assert cli("repair", wheel, "-L", elf.libs, "-j", "2", "--dry-run").status == 0
    assert not head_start and not store.exists()


def test_many_small_entries_do_not_pile_up(tmp_path):
    store = Blobs(tmp_path / "store", 100 << 20, zlib.crc32)
    for number in range(1200):
        store.put(str(number), b"small")
        os.utime(tmp_path / "store" / str(number), (number, number))
    store.trim()
    assert [number for number in range(1200) if store.get(str(number))] == list(range(200, 1200))
