"""What a repair makes of members that are symlinks. The file system is the judge of where a link leads."""

import os
import zipfile
from pathlib import Path

import pytest

from support import wheels
from support.checking import findings
from support.elf import call
from support.workshop import cli

FILES = {"pkg/a.txt": "a", "pkg/real/b.txt": "b", "pkg/real/deep/c.txt": "c", "pkg/real0.txt": "0"}


def linked(elf, links, files=FILES):
    return wheels.with_symlinks(elf.wheel(elf.extension(calls=[]), files | links), links)


def texts_below(folder):
    found = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    return {str(path.relative_to(folder)): path.read_text() for path in found if path.suffix == ".txt"}


@pytest.mark.parametrize(
    "links",
    [
        {"pkg/link.txt": "a.txt"},
        {"pkg/one.txt": "./two.txt", "pkg/two.txt": "../pkg/real/b.txt"},
        {"pkg/folder": "real/"},
        {"pkg/folder": "real", "pkg/real/up.txt": "../a.txt", "pkg/real/inner": "deep"},
        {"pkg/folder": "real/deep", "pkg/link.txt": "folder/../b.txt"},
    ],
)
def test_a_link_becomes_a_copy_of_what_it_leads_to(elf, links):
    for name, text in FILES.items():
        elf.output(name, "tree").write_text(text)
    for name, target in links.items():
        Path("tree", name).symlink_to(target)
    repaired = elf.repair(linked(elf, links))
    assert elf.last.err.count("a copy takes its place") == 1 and findings(repaired) == {}
    assert texts_below(elf.install(repaired) / "pkg") == texts_below("tree/pkg")


def test_a_link_to_a_library_is_relinked_for_its_own_place_and_has_its_mode(elf):
    elf.library()
    library = elf.library("user", calls=["dep"])
    repaired = elf.repair(linked(elf, {"pkg/libuser.so": "lib/libuser.so.1"}, {"pkg/lib/libuser.so.1": library}))
    modes = {
        zipfile.ZipFile(repaired).getinfo(f"pkg/{name}").external_attr for name in ("libuser.so", "lib/libuser.so.1")
    }
    assert modes == {0o100755 << 16}
    site = elf.install(repaired)
    assert call(site / "pkg/libuser.so", "user") == call(site / "pkg/lib/libuser.so.1", "user")


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ("absent.txt", "leads to no file of the wheel"),
        ("/etc/hostname", "leads out of the wheel"),
        ("../../pkg/a.txt", "leads out of the wheel"),
        ("link", "leads round in a circle"),
        (".", "leads to a folder that holds the link itself"),
        ("..", "leads to a folder that holds the link itself"),
    ],
)
def test_a_link_that_cannot_be_followed_is_reported_and_still_found_by_check(elf, target, why):
    repaired = elf.repair(linked(elf, {"pkg/link": target}))
    assert f"warning: pkg/link: is a symlink that {why}" in elf.last.err
    assert list(findings(repaired)) == ["symlink"]


def test_folders_that_link_to_each_other(elf):
    elf.repair(linked(elf, {"pkg/x/y": "../y", "pkg/y/x": "../x"}))
    assert elf.last.err.count("holds the link itself") == 2


def test_links_that_multiply_the_files_meet_a_limit(elf, monkeypatch):
    monkeypatch.setattr("truewheel.wheel.symlinks._MOST_STEPS", 10_000)
    links = {f"pkg/{level}/{side}": f"../{level + 1}" for level in range(30) for side in "ab"}
    assert "past truewheel's limits" in elf.refusal(linked(elf, links, {"pkg/30/a.txt": ""}))


def test_the_target_is_still_held_to_record_and_reported_once(elf):
    wheel = wheels.tamper(linked(elf, {"pkg/link.txt": "a.txt"}), {"pkg/a.txt": "changed"})
    assert elf.refusal(wheel).count("error:") == 1 and cli("show", wheel).status == 1
