"""Licence texts for the wheel (PEP 639), and what is worth a warning."""

import re
from collections.abc import Iterator, Mapping, Sequence

from truewheel.config.component import Component
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.util.text import abbreviate
from truewheel.wheel.headers import metadata_values, with_metadata
from truewheel.wheel.wheelfile import Wheel

_FOLDER = "third-party"
_FIRST_WITH_LICENSE_FILES = "2.4"
_GPL = re.compile(r"(?<![A-Z])A?GPL", re.IGNORECASE)
_NAMED = 8


def license_files(wheel: Wheel, components: Sequence[Component]) -> dict[str, bytes]:
    """New contents by path in .dist-info: the texts, and METADATA with a line for each."""
    texts = dict(_texts(components))
    if not texts:
        return {}
    metadata = wheel.metadata_text()
    version = "".join(metadata_values(metadata, "Metadata-Version"))
    listed = metadata_values(metadata, "License-File")
    if _numbers(version) < _numbers(_FIRST_WITH_LICENSE_FILES):
        # Before 2.4 these lines promised nothing. From it on, each needs its file in licenses/.
        version, old = _FIRST_WITH_LICENSE_FILES, {path: _old_text(wheel, path) for path in listed}
        texts = {path: text for path, text in old.items() if text is not None} | texts
        listed = []
    changes = {"Metadata-Version": [version], "License-File": list(dict.fromkeys([*listed, *texts]))}
    return {f"licenses/{path}": text for path, text in texts.items()} | {
        "METADATA": with_metadata(metadata, changes).encode()
    }


def remarks(
    wheel: Wheel, owners: Mapping[Node, Component | None], components: Sequence[Component]
) -> Iterator[Finding]:
    hint = "Declare it under [tool.truewheel.licenses], with its license and license-files."
    if unknown := [node.name for node, owner in owners.items() if owner is None]:
        yield new_finding(
            "unknown-owner",
            abbreviate(unknown, _NAMED),
            "no owner is known, so the wheel carries no licence for it",
            hint,
        )
    if bare := [component.name for component in components if not component.texts]:
        yield new_finding(
            "no-license-text", abbreviate(bare, _NAMED), "no licence text was found on this machine", hint
        )
    copyleft = [
        f"{component.name} ({component.license})" for component in components if _is_only_gpl(component.license)
    ]
    if copyleft and (own := _own_license(wheel.metadata_text())) and not _GPL.search(own.replace("LGPL", "GPL")):
        cause = f"the package is under the GPL, while this wheel's licence is {own}"
        hint = "Check whether that covers the library itself. The wheel's own licence fields are left as they are."
        yield new_finding("copyleft", abbreviate(copyleft, _NAMED), cause, hint)


def _texts(components: Sequence[Component]) -> Iterator[tuple[str, bytes]]:
    """A text that several owners share is stored once, under the first."""
    paths: set[str] = set()
    stored: set[bytes] = set()
    for component in components:
        folder = _plain("-".join(filter(None, [component.name, component.version.rpartition(":")[2]])))
        for index, (name, content) in enumerate(component.texts):
            # Each owner keeps its first text, so that every one can be found by its name.
            if index == 0 or content not in stored:
                path = f"{_FOLDER}/{folder}/{_plain(name)}"
                path += f".{index}" if path.lower() in paths else ""
                paths.add(path.lower())
                stored.add(content)
                yield path, _as_utf8(content)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)]


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+-]|\.(?=\.|$)|^\.", "_", name, flags=re.ASCII)


def _as_utf8(content: bytes) -> bytes:
    try:
        return content.decode().encode()
    except UnicodeDecodeError:
        return content.decode("latin-1").encode()


def _old_text(wheel: Wheel, path: str) -> bytes | None:
    names = (
        f"{wheel.dist_info}/{inner}" for inner in (f"licenses/{path}", f"license_files/{path}", path.rpartition("/")[2])
    )
    member = next((name for name in names if name in wheel.archive.members), None)
    return wheel.archive.read_small(member) if member and ".." not in path and not path.startswith("/") else None


def _own_license(metadata: str) -> str:
    classifiers = [
        c.rpartition(":: ")[2] for c in metadata_values(metadata, "Classifier") if c.startswith("License ::")
    ]
    stated = [*metadata_values(metadata, "License-Expression"), *classifiers, *metadata_values(metadata, "License")]
    return stated[0].partition("\n")[0] if stated else ""


def _is_only_gpl(expression: str) -> bool:
    """Whether every way to meet the expression takes the GPL. It may be a package manager's free text."""
    if (group := re.search(r"\(([^()]*\s(?:and|or)\s[^()]*)\)", expression, re.IGNORECASE)) is not None:
        verdict = " GPL " if _is_only_gpl(group[1]) else " other "
        return _is_only_gpl(expression[: group.start()] + verdict + expression[group.end() :])
    choices = re.split(r"\s+or\s+(?!later)", expression, flags=re.IGNORECASE)
    return all(
        any(_GPL.search(part) and "exception" not in part.lower() for part in re.split(r"\s+AND\s+", choice))
        for choice in choices
    )
