"""Pinned packages go from a channel into the cache whole, once, or not at all."""

import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support.compiled_project import write
from support.indexes import serve_folder
from support.rigs import run, tool
from truewheel import TruewheelError, fetch
from truewheel.fetch.bundles import Bundle, Package

PLACEHOLDER = "/opt/build" + "_placehold" * 25


@pytest.fixture(autouse=True)
def channel(no_network, tmp_path, monkeypatch):
    (tmp_path / "channel/linux-64").mkdir(parents=True)
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "a cache's folder"))
    with serve_folder(tmp_path / "channel") as url:
        monkeypatch.setenv("TRUEWHEEL_CONDA_CHANNEL", url)
        yield


def pinned(name):
    content = Path("channel/linux-64", name).read_bytes()
    return Package(f"linux-64/{name}", hashlib.sha256(content).hexdigest(), len(content))


def package(name, files, paths=()):
    """Pack a conda package with tar, zstd and zip, and put it in the channel."""
    folder, archive = Path(f"{name}.files"), Path("channel/linux-64", name).absolute()
    write(folder, {**files, "info/paths.json": json.dumps({"paths": list(paths)})})
    tops = sorted(set(os.listdir(folder)) - {"info"})
    if name.endswith(".tar.bz2"):
        run("tar", "-cjf", archive, "info", *tops, cwd=folder)
    else:
        run("tar", "-I", tool("zstd"), "-cf", "pkg-x.tar.zst", *tops, cwd=folder)
        run("tar", "-I", tool("zstd"), "-cf", "info-x.tar.zst", "info", cwd=folder)
        run(tool("zip"), "-0", archive, "pkg-x.tar.zst", "info-x.tar.zst", cwd=folder)
    return pinned(name)


def program(*packages):
    return Bundle("uv", packages, "program")


def files_in(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.glob("*/*")}


def refusal(*bundles):
    with pytest.raises(TruewheelError) as raised:
        fetch.fetch(bundles, None)
    (finding,) = raised.value.findings
    return finding


def test_both_formats_are_unpacked_and_the_later_package_wins():
    first = package("a.tar.bz2", {"bin/uv": "old", "lib/liba.so.1": "a", "share/manual": "unwanted"})
    steps = []
    bundle = program(first, package("b.conda", {"bin/uv": "new"}))
    (root,) = fetch.fetch([bundle], lambda *step: steps.append(step))
    assert files_in(root) == {"bin/uv": "new", "lib/liba.so.1": "a"}
    assert steps[-1] == ("Fetching uv", bundle.size, bundle.size)


def test_a_second_fetch_needs_no_channel(monkeypatch, dead_end):
    bundle = program(package("a.conda", {"bin/uv": "uv"}))
    roots = fetch.fetch([bundle], None)
    monkeypatch.setenv("TRUEWHEEL_CONDA_CHANNEL", dead_end)
    assert fetch.fetch([bundle], None) == roots


def test_fetches_at_once_download_once():
    bundle, finished = program(package("a.conda", {"bin/uv": "uv"})), set()
    with ThreadPoolExecutor(4) as pool:
        roots = list(pool.map(lambda number: fetch.fetch([bundle], lambda *_: finished.add(number))[0], range(4)))
    assert len(finished) == 1 and all(files_in(root) == {"bin/uv": "uv"} for root in roots)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content[:-1], "bytes, not the pinned"),
        (lambda content: content + b"more", "more than the pinned"),
        (lambda content: content[::-1], "has the sha256"),
    ],
)
def test_a_file_that_is_not_the_pinned_one_is_refused_and_the_next_fetch_starts_again(damage, words):
    bundle, file = program(package("a.conda", {"bin/uv": "uv"})), Path("channel/linux-64/a.conda")
    shutil.copy(file, "good")
    file.write_bytes(damage(file.read_bytes()))
    assert words in refusal(bundle).message
    shutil.copy("good", file)
    assert files_in(*fetch.fetch([bundle], None)) == {"bin/uv": "uv"}


def test_offline_it_lists_only_what_is_lacking_and_no_password(monkeypatch, dead_end):
    there, lacking = (replace(program(package(f"{name}.conda", {"bin/uv": name})), title=name) for name in ("A1", "B2"))
    fetch.fetch([there], None)
    monkeypatch.setenv("TRUEWHEEL_CONDA_CHANNEL", dead_end.replace("//", "//user:hunter2@"))
    finding = refusal(there, lacking, replace(lacking, title="C3"))
    assert finding.code == "fetch" and finding.message.startswith("lacks B2 (0.0 MB), C3 (0.0 MB).")
    assert "hunter2" not in finding.message


def test_a_pinned_file_that_is_no_package():
    Path("channel/linux-64/a.conda").write_text("a proxy's page")
    assert refusal(program(pinned("a.conda"))).code == "bad-archive"


def test_the_build_prefix_becomes_the_entrys():
    data, library = "lib/python3.9/_sysconfigdata_x.py", "lib/libcrypto.so.3"
    files = {data: f"prefix = '{PLACEHOLDER}'", library: f"\0{PLACEHOLDER}/ssl\0next"}
    modes = {data: "text", library: "binary"}
    paths = [{"_path": name, "prefix_placeholder": PLACEHOLDER, "file_mode": mode} for name, mode in modes.items()]
    (root,) = fetch.fetch([Bundle("Python", (package("a.conda", files, paths),), "linux-python")], None)
    exec((root / data).read_text(), names := {})
    assert names["prefix"] == str(root)
    assert (root / library).read_text() == f"\0{root}/ssl".ljust(len(files[library]) - 4, "\0") + "next"


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_every_pinned_python_has_a_sysroot_to_run_on(arch):
    newest = fetch.sysroots(arch)[-1].glibc
    pythons = fetch.pythons("linux", arch)
    assert pythons and all(python.glibc <= newest for python in pythons)
