"""Adds third-party licence texts to a wheel, and warns of those that are missing or copyleft.

Specification: https://peps.python.org/pep-0639/
"""

import glob
import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, count

from truewheel.config.component import Component
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.provenance.reading import wording
from truewheel.util.memo import remembered
from truewheel.util.text import abbreviate
from truewheel.util.versions import version_numbers
from truewheel.wheel.headers import metadata_values, with_metadata
from truewheel.wheel.wheelfile import Wheel

_FOLDER = "third-party"
_SHARED = f"{_FOLDER}/SHARED.txt"
_SHARED_HEADING = b"Each text is stored once. These packages have the same text as the file that is named.\n\n"
_LONGEST_NAME = 60  # Windows limits a path's length.
_FIRST_WITH_LICENSE_FILES = "2.4"
_GPL = re.compile(r"(?<![A-Z])A?GPL", re.IGNORECASE)
_MAX_NAMES_SHOWN = 8


def license_files(wheel: Wheel, components: Sequence[Component], *, keeps_version: bool) -> dict[str, bytes]:
    """Return the files to write, by path in .dist-info: the licence texts, and a METADATA that lists them.

    With `keeps_version`, a METADATA that is too old to list them stays as it is.
    """
    texts = _texts(wheel, components)
    if not texts:
        return {}
    metadata = wheel.metadata_text()
    version = "".join(metadata_values(metadata, "Metadata-Version"))
    listed = metadata_values(metadata, "License-File")
    if version_numbers(version) < version_numbers(_FIRST_WITH_LICENSE_FILES):
        if keeps_version:
            return {f"licenses/{path}": text for path, text in texts.items()}
        # Before 2.4 these lines promised nothing. From it on, each needs its file in licenses/.
        version = _FIRST_WITH_LICENSE_FILES
        existing = {path: _existing_license_text(wheel, path) for path in listed}
        texts = {path: text for path, text in existing.items() if text is not None} | texts
        listed = []
    changes = {"Metadata-Version": [version], "License-File": list(dict.fromkeys([*listed, *texts]))}
    files = {f"licenses/{path}": text for path, text in texts.items()}
    files["METADATA"] = with_metadata(metadata, changes).encode()
    return files


def license_findings(
    wheel: Wheel, owners: Mapping[Node, Component | None], components: Sequence[Component]
) -> Iterator[Finding]:
    """Report libraries with no known owner, owners with no licence text, and GPL code in a wheel that is not GPL."""
    if unknown := [node.name for node, owner in owners.items() if owner is None]:
        cause = "no owner is known, so the wheel carries no licence for it"
        yield new_finding("unknown-owner", abbreviate(unknown, _MAX_NAMES_SHOWN), cause, declaring_hint(unknown[0]))
    if names := list(dict.fromkeys(component.name for component in components if not component.texts)):
        cause = "no licence text was found on this machine"
        yield new_finding("no-license-text", abbreviate(names, _MAX_NAMES_SHOWN), cause, declaring_hint(names[0]))
    copyleft = [
        f"{component.name} ({component.license})" for component in components if _is_only_gpl(component.license)
    ]
    if copyleft and (own := _own_license(wheel.metadata_text())) and not _GPL.search(own.replace("LGPL", "GPL")):
        cause = f"the package is under the GPL, while this wheel's licence is {own}"
        hint = "Check whether that covers the library itself. The wheel's own licence fields are left as they are."
        yield new_finding("copyleft", abbreviate(copyleft, _MAX_NAMES_SHOWN), cause, hint)


def declaring_hint(name: str) -> str:
    """Return the hint that tells how to give a licence text to a library, a crate or another package."""
    entry = f'{json.dumps(glob.escape(name), ensure_ascii=False)} = {{ license-files = ["FILE"] }}'
    return (
        f"Save each one's licence in the project, and declare it under `[tool.truewheel.licenses]`, as in `{entry}`."
        " Then build again, or repair the original wheel."
    )


def stored_texts(wheel: Wheel, component: Component) -> tuple[tuple[str, bytes], ...]:
    """Return the texts that truewheel put into a wheel for a component."""
    start, members = f"{wheel.dist_info}/licenses/{_FOLDER}/", wheel.archive.members
    own = [member for member in members if member.startswith(f"{start}{_folder_of(component)}/")]
    if (listing := f"{wheel.dist_info}/licenses/{_SHARED}") in members:
        label, lines = _label_of(component), wheel.archive.read_small(listing).decode(errors="replace").splitlines()
        own += [start + line.removeprefix(label) for line in lines if line.startswith(label)]
    files = [member for member in own if member in members and not member.endswith("/")]
    return tuple((member.rpartition("/")[2], wheel.archive.read_small(member)) for member in files)


def _folder_of(component: Component) -> str:
    version = component.version.rpartition(":")[2]
    return _safe_file_name("-".join(filter(None, [component.name[:_LONGEST_NAME], version])))


def _label_of(component: Component) -> str:
    """Return how a component's lines in SHARED.txt start."""
    return " ".join(filter(None, [component.name, component.version])) + ": "


def _texts(wheel: Wheel, components: Sequence[Component]) -> dict[str, bytes]:
    """Return the licence texts to add, by path in licenses/.

    A text that several owners share is stored once, under the first. SHARED.txt leads there from the others.
    """
    start = f"{wheel.dist_info}/licenses/"
    earlier = {
        member.removeprefix(start): wheel.archive.read_small(member)
        for member in wheel.archive.members
        if member.startswith(f"{start}{_FOLDER}/") and not member.endswith("/")
    }
    stored = {wording(content): path for path, content in earlier.items()}
    taken = {path.lower() for path in earlier}
    texts: dict[str, bytes] = {}
    shared: list[str] = []
    # Many packages carry the same long texts, and so do the wheels of a release.
    as_utf8, wording_of = remembered("licence texts", lambda: (cache(_as_utf8), cache(wording)))
    for component in components:
        folder = _folder_of(component)
        for name, raw in component.texts:
            content, path = as_utf8(raw), f"{_FOLDER}/{folder}/{_safe_file_name(name)}"
            if (key := wording_of(content)) not in stored:
                stored[key] = _unused(path, taken)
                taken.add(stored[key].lower())
                texts[stored[key]] = content
            elif not stored[key].startswith(f"{_FOLDER}/{folder}/"):
                shared.append(f"{_label_of(component)}{stored[key].removeprefix(f'{_FOLDER}/')}\n")
    if shared:
        texts[_SHARED] = earlier.get(_SHARED, _SHARED_HEADING) + "".join(dict.fromkeys(shared)).encode(errors="replace")
    return texts


def _unused(path: str, taken: Container[str]) -> str:
    """Return `path`, with a number added if it is among the lower-case paths that are `taken`."""
    candidates = chain([path], (f"{path}.{number}" for number in count(1)))
    return next(candidate for candidate in candidates if candidate.lower() not in taken)


def _safe_file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]|\.(?=\.|$)|^\.", "_", name, flags=re.ASCII)


def _as_utf8(content: bytes) -> bytes:
    try:
        return content.decode().encode()
    except UnicodeDecodeError:
        return content.decode("latin-1").encode()


def _existing_license_text(wheel: Wheel, path: str) -> bytes | None:
    """Read a licence file that METADATA lists, from any of the folders where backends used to put it."""
    if ".." in path or path.startswith("/"):
        return None
    for candidate in (f"licenses/{path}", f"license_files/{path}", path.rpartition("/")[2]):
        if (member := f"{wheel.dist_info}/{candidate}") in wheel.archive.members:
            return wheel.archive.read_small(member)
    return None


def _own_license(metadata: str) -> str:
    classifiers = [
        c.rpartition(":: ")[2] for c in metadata_values(metadata, "Classifier") if c.startswith("License ::")
    ]
    stated = [*metadata_values(metadata, "License-Expression"), *classifiers, *metadata_values(metadata, "License")]
    return stated[0].partition("\n")[0] if stated else ""


def _is_only_gpl(expression: str) -> bool:
    """Return whether every way to satisfy the expression involves the GPL. It may be a package manager's free text."""
    if (group := re.search(r"\(([^()]*\s(?:and|or)\s[^()]*)\)", expression, re.IGNORECASE)) is not None:
        replacement = " GPL " if _is_only_gpl(group[1]) else " other "
        return _is_only_gpl(expression[: group.start()] + replacement + expression[group.end() :])
    choices = re.split(r"\s+or\s+(?!later)", expression, flags=re.IGNORECASE)
    return all(
        any(_GPL.search(part) and "exception" not in part.lower() for part in re.split(r"\s+AND\s+", choice))
        for choice in choices
    )
