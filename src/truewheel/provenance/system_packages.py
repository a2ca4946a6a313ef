"""Asks dpkg, apk and rpm which package owns a file.

The first two keep their databases in plain files, so any host can read a sysroot's.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from truewheel.config.component import Component, purl
from truewheel.platforms.sysroot import real_path
from truewheel.provenance.reading import Texts, license_texts, read_bytes, read_text

_COMMON_LICENSE = re.compile(rb"/usr/share/common-licenses/([\w.+-]*\w)")
_ALL_FILES_LICENSE = re.compile(r"\nFiles:\s+\*\s*\n(?:.+\n)*?License: *(.+)")
_NAME_START = len("libfo")
_DEBIAN_NAMES = {"expat": "MIT"}
_RPM_FORMAT = (
    "%{NAME}\\t%{VERSION}-%{RELEASE}\\t%{ARCH}\\t%{EPOCHNUM}\\t%{LICENSE}\\n[%{FILEFLAGS:fflags}\\t%{FILENAMES}\\n]"
)


def owners(sysroot: Path | None, paths: Sequence[str]) -> dict[str, Component]:
    """Return the system package that owns each path, leaving out the paths that none owns."""
    by_path: dict[str, Component] = {}
    for root in dict.fromkeys([Path(os.path.realpath(sysroot or "/")), Path("/")]):
        for manager in (_dpkg, _apk, _rpm):
            if spellings := _spellings(root, [path for path in paths if path not in by_path]):
                by_path |= {spellings[listed]: owner for listed, owner in manager(root, spellings)}
    return by_path


def _spellings(root: Path, paths: Sequence[str]) -> dict[str, str]:
    """Map each name that a package might list to the path under `root` that it stands for."""
    start = os.path.join(root, "")
    spellings = {}
    for path in paths:
        if path.startswith(start):
            in_root = "/" + path.removeprefix(start).replace(os.sep, "/")
            # Packages list /lib or /usr/lib, whichever they were built for; the two are one folder now.
            for spelling in (in_root, in_root.removeprefix("/usr"), f"/usr{in_root}"):
                spellings[spelling] = path
    return spellings


def _vendor(root: Path, default: str) -> str:
    """Return the distribution's ID.

    Format: https://www.freedesktop.org/software/systemd/man/os-release.html
    """
    match = re.search(r'^ID="?([\w.-]+)', read_text(real_path(root, str(root / "etc/os-release"))), re.MULTILINE)
    return match[1] if match else default


def _dpkg(root: Path, wanted: Mapping[str, str]) -> Iterator[tuple[str, Component]]:
    """Yield each wanted path that a Debian package lists, with that package."""
    info = root / "var/lib/dpkg/info"
    if not info.is_dir():
        return
    unowned = {os.fsencode(spelling): path for spelling, path in wanted.items()}
    status, vendor = "\n" + read_text(root / "var/lib/dpkg/status"), _vendor(root, "debian")
    stanzas = {stanza.partition("\n")[0]: stanza for stanza in status.split("\nPackage: ")}
    common_license = cache(lambda short: license_texts([root / "usr/share/common-licenses" / short]))
    # Nearly every library is in a package named like libfoo1:amd64, so those come first.
    starts = tuple({os.path.basename(path)[:_NAME_START].lower() for path in wanted})
    listings = [name for name in os.listdir(info) if name.endswith(".list")]
    listings.sort(
        key=lambda name: (name[:3] != "lib", "-dev" in name, not name.startswith(starts), ":" not in name, name)
    )
    for listing in listings:
        if not unowned:
            return
        if owned := unowned.keys() & read_bytes(f"{info}/{listing}").split(b"\n"):
            name, _, arch = listing.removesuffix(".list").partition(":")
            component = _debian_component(root, vendor, name, arch, stanzas.get(name, ""), common_license)
            yield from ((os.fsdecode(spelling), component) for spelling in owned)
            done = {unowned[spelling] for spelling in owned}
            unowned = {spelling: path for spelling, path in unowned.items() if path not in done}


def _debian_component(
    root: Path, vendor: str, name: str, arch: str, stanza: str, common_license: Callable[[str], Texts]
) -> Component:
    """Describe a Debian package, from its stanza in dpkg's status file and its copyright file.

    Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/
    """
    fields = dict(re.findall(r"^(Version|Architecture): (.+)", stanza, re.MULTILINE))
    version = fields.get("Version", "")
    file = os.path.join(root, "usr/share/doc", name, "copyright")
    notice = read_bytes(real_path(root, file) if root.name else file)  # Only a sysroot's links need our help.
    # A copyright file only refers to the common licences, and the wheel has to carry them.
    common = sorted({short.decode() for short in _COMMON_LICENSE.findall(notice)})
    stated = _ALL_FILES_LICENSE.search("\n" + notice.decode("utf-8", "replace"))
    texts = tuple(text for short in common for text in common_license(short))
    if notice:
        texts = (("copyright", notice), *texts)
    url = purl(f"deb/{vendor}", name, version, arch=arch or fields.get("Architecture", ""))
    return Component(name, version, _as_spdx(stated[1].strip()) if stated else "", texts, url)


def _as_spdx(debian: str) -> str:
    """Turn Debian's short licence names into SPDX's, where the two differ in a regular way."""

    def gnu(match: re.Match[str]) -> str:
        return f"{match[1]}-{match[2]}{match[3] or '.0'}-{'or-later' if match[4] else 'only'}"

    return _DEBIAN_NAMES.get(debian.lower()) or re.sub(r"\b([AL]?GPL)-(\d)(\.\d)?(\+)?(?=\s|$)", gnu, debian)


def _apk(root: Path, wanted: Mapping[str, str]) -> Iterator[tuple[str, Component]]:
    """Yield each wanted path that an Alpine package lists, with that package.

    Format: https://wiki.alpinelinux.org/wiki/Apk_spec
    """
    for stanza in read_text(root / "lib/apk/db/installed").split("\n\n"):
        fields, owned = {}, []
        for key, _, value in (line.partition(":") for line in stanza.splitlines()):
            fields[key] = value
            if key == "R" and (path := f"/{fields.get('F', '')}/{value}") in wanted:  # A file, in the last folder.
                owned.append(path)
        if owned:
            name, version = fields.get("P", ""), fields.get("V", "")
            texts = license_texts(sorted((root / "usr/share/licenses" / fields.get("o", name)).glob("*")))
            url = purl(f"apk/{_vendor(root, 'alpine')}", name, version, arch=fields.get("A", ""))
            yield from ((path, Component(name, version, fields.get("L", ""), texts, url)) for path in owned)


def _rpm(root: Path, wanted: Mapping[str, str]) -> Iterator[tuple[str, Component]]:
    """Yield each wanted path that an RPM package provides, with that package.

    The database has had three binary formats, so it is read through the rpm program.
    """
    database = next((db for db in ("usr/lib/sysimage/rpm", "var/lib/rpm") if any((root / db).glob("*"))), None)
    if not database or not (rpm := shutil.which("rpm")):
        return
    from truewheel.util import processes

    done = set()
    for path in wanted:
        if wanted[path] in done:
            continue
        command = [rpm, "--dbpath", str(root / database), "--query", "--whatprovides", path]
        command += ["--queryformat", _RPM_FORMAT]
        finished = processes.run(command, env=processes.child_environment(), cwd=root)
        rows = [line.split("\t") for line in finished.output.splitlines() if "\t" in line]
        if finished.status == 0 and rows and len(rows[0]) == 5:
            name, version, arch, epoch, stated = rows[0]
            files = [row[1] for row in rows[1:] if "l" in row[0] or re.search(r"/doc/.*(LICEN[CS]E|COPYING)", row[1])]
            if not epoch.strip("0"):  # Zero is what rpm prints for a package with no epoch.
                epoch = ""
            url = purl(f"rpm/{_vendor(root, 'redhat')}", name, version, arch=arch, epoch=epoch)
            texts = license_texts(root / file.lstrip("/") for file in files)
            done.add(wanted[path])
            yield path, Component(name, version, stated, texts, url)
