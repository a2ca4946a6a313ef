"""Packs, takes apart and installs wheels, with code that is not truewheel's."""

import base64
import csv
import hashlib
import io
import json
import sys
import warnings
import zipfile
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile


def pack(folder, files, tag, *, name="demo", version="1.0", purelib=False, metadata="", method=zipfile.ZIP_DEFLATED):
    """`files` maps member names to text, bytes or paths. It may replace the generated .dist-info files."""
    dist_info = f"{name}-{version}.dist-info"
    python, abi, platforms = tag.split("-")
    tags = "".join(f"Tag: {python}-{one}-{platform}\n" for one in abi.split(".") for platform in platforms.split("."))
    generated = {
        f"{dist_info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{metadata}",
        f"{dist_info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: {str(purelib).lower()}\n{tags}",
    }
    members = {**files, **{member: text for member, text in generated.items() if member not in files}}
    contents = {member: _as_bytes(source) for member, source in members.items()}
    record = io.StringIO()
    rows = [(member, record_hash(data), len(data)) for member, data in contents.items()]
    csv.writer(record).writerows([*rows, (f"{dist_info}/RECORD", "", "")])
    contents.setdefault(f"{dist_info}/RECORD", record.getvalue().encode())

    Path(folder).mkdir(parents=True, exist_ok=True)
    wheel = Path(folder, f"{name}-{version}-{tag}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, data in contents.items():
            info = zipfile.ZipInfo(member, (2026, 1, 1, 0, 0, 0))
            source = members.get(member)
            info.external_attr = (source.stat().st_mode if isinstance(source, Path) else 0o100644) << 16
            archive.writestr(info, data, method, compresslevel=1)
    return wheel


def tamper(wheel, changes=None, extra=()):
    """Rewrite members (None deletes one) or add some, leaving RECORD as it was."""
    with zipfile.ZipFile(wheel) as archive:
        members = [(info, archive.read(info)) for info in archive.infolist()]
    with zipfile.ZipFile(wheel, "w") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for info, data in members:
            if (content := (changes or {}).get(info.filename, data)) is not None:
                archive.writestr(info, content)
        for member, content in extra:
            archive.writestr(member, content)
    return wheel


def with_symlinks(wheel, links):
    """Turn members into symlinks, or add them as such. `links` maps each name to its target."""
    entries = []
    for name, target in links.items():
        entries.append((zipfile.ZipInfo(name), target))
        entries[-1][0].external_attr = 0o120777 << 16
    return tamper(wheel, dict.fromkeys(links), entries)


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


def read(wheel, suffix):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(suffix)]
        return archive.read(name)


def manifest(wheel):
    return json.loads(read(wheel, "/truewheel.json"))


def platform_tags(wheel):
    """The file name's, after checking that WHEEL agrees."""
    tags = Path(wheel).stem.split("-")[-1].split(".")
    lines = read(wheel, "/WHEEL").decode().splitlines()
    assert sorted({line.split("-")[-1] for line in lines if line.startswith("Tag:")}) == tags
    return tags


def install(wheel, root):
    """Returns platlib. As on Fedora, purelib is another folder, so a path between the two would break."""
    root = Path(root)
    scheme = {
        "platlib": root / "lib/python3/site-packages",
        "purelib": root / "pure/site-packages",
        "scripts": root / "bin",
        "headers": root / "include",
        "data": root,
    }
    folders = {key: str(folder) for key, folder in scheme.items()}
    with WheelFile.open(wheel) as source:
        source.validate_record()
        installer.install(source, SchemeDictionaryDestination(folders, sys.executable, "posix"), {})
    return scheme["platlib"]


def _as_bytes(source):
    return source.read_bytes() if isinstance(source, Path) else source.encode() if isinstance(source, str) else source
