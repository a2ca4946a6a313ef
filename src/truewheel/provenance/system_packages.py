"""The owners that dpkg, apk and rpm know. The first two keep plain files, so any host can read a sysroot's."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from truewheel.config.component import Component, purl
from truewheel.platforms.sysroot import real_path
from truewheel.provenance.reading import license_texts, read_bytes, read_text

_COMMON_LICENSE = re.compile(rb"/usr/share/common-licenses/([\w.+-]*\w)")
_ALL_FILES_LICENSE = re.compile(r"^Files:\s+\*\s*\n(?:.+\n)*?License: *(.+)", re.MULTILINE)
_DEBIAN_NAMES = {"expat": "MIT"}
_RPM_FORMAT = (
    "%{NAME}\\t%{VERSION}-%{RELEASE}\\t%{ARCH}\\t%{EPOCHNUM}\\t%{LICENSE}\\n[%{FILEFLAGS:fflags}\\t%{FILENAMES}\\n]"
)


def owners(sysroot: Path | None, paths: Sequence[str]) -> dict[str, Component]:
    found: dict[str, Component] = {}
    for root in dict.fromkeys([Path(os.path.realpath(sysroot or "/")), Path("/")]):
        start = os.path.join(root, "")
        for manager in (_dpkg, _apk, _rpm):
            # Packages list /lib or /usr/lib, whichever they were built for; the two are one folder now.
            spellings = {
                spelling: path
                for path in paths
                if path not in found and path.startswith(start)
                for inner in ["/" + path.removeprefix(start).replace(os.sep, "/")]
                for spelling in (inner, inner.removeprefix("/usr"), f"/usr{inner}")
            }
            found |= {spellings[listed]: owner for listed, owner in (manager(root, spellings) if spellings else ())}
    return found


def _vendor(root: Path, default: str) -> str:
    match = re.search(r'^ID="?([\w.-]+)', read_text(real_path(root, str(root / "etc/os-release"))), re.MULTILINE)
    return match[1] if match else default


def _dpkg(root: Path, wanted: Mapping[str, str]) -> Iterator[tuple[str, Component]]:
    info = root / "var/lib/dpkg/info"
    if not info.is_dir():
        return
    left = {os.fsencode(spelling): path for spelling, path in wanted.items()}
    status, vendor = "\n" + read_text(root / "var/lib/dpkg/status"), _vendor(root, "debian")
    stanzas = {stanza.partition("\n")[0]: stanza for stanza in status.split("\nPackage: ")}
    # Nearly every library is in a package named like libfoo1:amd64, so those come first.
    listings = [name for name in os.listdir(info) if name.endswith(".list")]
    for listing in sorted(
        listings, key=lambda name: (not name.startswith("lib"), "-dev" in name, ":" not in name, name)
    ):
        if not left:
            return
        if owned := left.keys() & read_bytes(f"{info}/{listing}").split(b"\n"):
            name, _, arch = listing.removesuffix(".list").partition(":")
            component = _debian_component(root, vendor, name, arch, stanzas.get(name, ""))
            yield from ((os.fsdecode(spelling), component) for spelling in owned)
            done = {left[spelling] for spelling in owned}
            left = {spelling: path for spelling, path in left.items() if path not in done}


def _debian_component(root: Path, vendor: str, name: str, arch: str, stanza: str) -> Component:
    fields = dict(re.findall(r"^(Version|Architecture): (.+)", stanza, re.MULTILINE))
    version = fields.get("Version", "")
    file = os.path.join(root, "usr/share/doc", name, "copyright")
    notice = read_bytes(real_path(root, file) if root.name else file)  # Only a sysroot's links need our help.
    # A copyright file only refers to the common licences, and the wheel has to carry them.
    common = sorted({root / "usr/share/common-licenses" / text.decode() for text in _COMMON_LICENSE.findall(notice)})
    stated = _ALL_FILES_LICENSE.search(notice.decode("utf-8", "replace"))
    texts = ((("copyright", notice),) if notice else ()) + license_texts(common)
    address = purl(f"deb/{vendor}", name, version, arch=arch or fields.get("Architecture", ""))
    return Component(name, version, _as_spdx(stated[1].strip()) if stated else "", texts, address)


def _as_spdx(debian: str) -> str:
    """Debian's short names, where they differ from SPDX's in a regular way."""

    def gnu(match: re.Match[str]) -> str:
        return f"{match[1]}-{match[2]}{match[3] or '.0'}-{'or-later' if match[4] else 'only'}"

    return _DEBIAN_NAMES.get(debian.lower()) or re.sub(r"\b([AL]?GPL)-(\d)(\.\d)?(\+)?(?=\s|$)", gnu, debian)


def _apk(root: Path, wanted: Mapping[str, str]) -> Iterator[tuple[str, Component]]:
    for stanza in read_text(root / "lib/apk/db/installed").split("\n\n"):
        fields, owned = {}, []
        for key, _, value in (line.partition(":") for line in stanza.splitlines()):
            fields[key] = value
            if key == "R" and (path := f"/{fields.get('F', '')}/{value}") in wanted:  # A file, in the last folder.
                owned.append(path)
        if owned:
            name, version = fields.get("P", ""), fields.get("V", "")
            texts = license_texts(sorted((root / "usr/share/licenses" / fields.get("o", name)).glob("*")))
            address = purl(f"apk/{_vendor(root, 'alpine')}", name, version, arch=fields.get("A", ""))
            yield from ((path, Component(name, version, fields.get("L", ""), texts, address)) for path in owned)


def _rpm(root: Path, wanted: Mapping[str, str]) -> Iterator[tuple[str, Component]]:
    """Its database has had three binary formats, so this one is asked through its program."""
    database = next((db for db in ("usr/lib/sysimage/rpm", "var/lib/rpm") if any((root / db).glob("*"))), None)
    if not database or not (rpm := shutil.which("rpm")):
        return
    from truewheel.util import processes

    done = set()
    for path in wanted:
        if wanted[path] in done:
            continue
        command = [
            rpm,
            "--dbpath",
            str(root / database),
            "--query",
            "--whatprovides",
            path,
            "--queryformat",
            _RPM_FORMAT,
        ]
        finished = processes.run(command, env=processes.child_environment(), cwd=root)
        rows = [line.split("\t") for line in finished.output.splitlines() if "\t" in line]
        if finished.status == 0 and rows and len(rows[0]) == 5:
            name, version, arch, epoch, stated = rows[0]
            files = [row[1] for row in rows[1:] if "l" in row[0] or re.search(r"/doc/.*(LICEN[CS]E|COPYING)", row[1])]
            address = purl(f"rpm/{_vendor(root, 'redhat')}", name, version, arch=arch, epoch=epoch.strip("0") and epoch)
            done.add(wanted[path])
            yield (
                path,
                Component(name, version, stated, license_texts(root / file.lstrip("/") for file in files), address),
            )
