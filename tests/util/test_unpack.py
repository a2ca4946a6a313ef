"""Unpacking keeps what builds need from an archive, and writes nothing outside its folder."""

import io
import os
import stat
import tarfile
import zipfile

import pytest

from truewheel.errors import TruewheelError
from truewheel.util import limits
from truewheel.util.unpack import unpack

FILE, SYMLINK, HARD_LINK = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
MTIME = 1_500_000_000

# Each member is a name, a type, and the contents or the link's target.
ESCAPES = {
    "parent": [("../outside/new", FILE, "x")],
    "absolute name": [("{outside}/new", FILE, "x")],
    "relative link": [("link", SYMLINK, "../outside")],
    "absolute link": [("link", SYMLINK, "{outside}")],
    "chain of links": [("link", SYMLINK, "here/../outside"), ("here", SYMLINK, ".")],
    "file below a link": [("link", SYMLINK, "../outside"), ("link/new", FILE, "x")],
    "link below a link": [("link", SYMLINK, "../outside"), ("link/new", SYMLINK, ".")],
    "file over a link": [("link", SYMLINK, "../outside/kept"), ("link", FILE, "x")],
}


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, kind, content in members:
            info = tarfile.TarInfo(name)
            info.type, info.mtime, info.mode = kind, MTIME, 0o4777 if name.endswith(".sh") else 0o400
            if kind == FILE:
                info.size = len(content)
            else:
                info.linkname = content
            archive.addfile(info, io.BytesIO(content.encode()))
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, kind, content in members:
            info = zipfile.ZipInfo(name)
            info.external_attr = ((stat.S_IFLNK if kind == SYMLINK else stat.S_IFREG) | 0o644) << 16
            archive.writestr(info, content)
    return path


def refusal(archive, folder):
    with pytest.raises(TruewheelError) as raised:
        unpack(archive, folder)
    return raised.value.findings[0].code


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "kept").write_text("kept")
    return folder


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize("escape", ESCAPES)
def test_an_escaping_archive_is_refused_and_writes_nothing_outside(tmp_path, outside, write, escape):
    members = [
        (name.format(outside=outside), kind, content.format(outside=outside)) for name, kind, content in ESCAPES[escape]
    ]
    assert refusal(write(tmp_path / "archive", members), tmp_path / "out") == "bad-member"
    assert os.listdir(outside) == ["kept"] and (outside / "kept").read_text() == "kept"


def test_a_hard_link_to_a_file_outside_is_refused(tmp_path, outside):
    archive = write_tar(tmp_path / "archive", [("link", HARD_LINK, "../outside/kept")])
    assert refusal(archive, tmp_path / "out") == "bad-member"
    assert os.listdir(tmp_path / "out") == []


def test_times_execute_bits_and_inner_links_are_kept_and_special_files_passed_over(tmp_path):
    members = [
        ("run.sh", FILE, "run"),
        ("lib/data", FILE, "data"),
        ("lib/link", SYMLINK, "../run.sh"),
        ("copy", HARD_LINK, "lib/data"),
        ("fifo", tarfile.FIFOTYPE, ""),
        ("device", tarfile.CHRTYPE, ""),
    ]
    out = tmp_path / "out"
    unpack(write_tar(tmp_path / "archive", members), out)
    assert sorted(os.listdir(out)) == ["copy", "lib", "run.sh"]
    assert (out / "lib/link").read_text() == "run" and (out / "copy").read_text() == "data"
    assert [stat.S_IMODE((out / name).stat().st_mode) for name in ("run.sh", "lib/data")] == [0o755, 0o644]
    assert (out / "run.sh").stat().st_mtime == MTIME


@pytest.mark.parametrize("limit", ["MEMBERS", "UNPACKED_BYTES"])
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    archive = write_tar(tmp_path / "archive", [("one", FILE, "x"), ("two", FILE, "x")])
    assert refusal(archive, tmp_path / "out") == "past-limit"
