"""The rules that bundled libraries and linked packages are credited."""

import posixpath
import re
from collections.abc import Iterator

from truewheel.commands.check.subject import WheelSubject
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.provenance.licenses import declaring_hint
from truewheel.provenance.sbom import is_truewheel_sbom, recorded_gaps, recorded_owners
from truewheel.util.text import abbreviate

_BUNDLE_FOLDER = re.compile(r"\.(libs|dylibs)/")
_NOTICE = re.compile(r"licen[cs]e|copying|notice|third.?party", re.IGNORECASE)
_SHORTEST_STEM = 3
_MOST_NAMES_SHOWN = 8


def unlicensed(subject: WheelSubject) -> Iterator[Finding]:
    """Report bundled libraries that truewheel has no record of, and that no licence file or SBOM covers."""
    wheel = subject.wheel
    bundled = [
        node
        for node in subject.scan.nodes
        if node.location in wheel.manifest.bundled or _BUNDLE_FOLDER.search(node.location)
    ]
    if not bundled:
        return
    recorded = {*recorded_owners(wheel), *recorded_gaps(wheel).unowned}
    uncredited = [node for node in bundled if node.location not in recorded]
    if not uncredited:
        return
    # Other tools do not say which text is for which file, so any mention of a library's name has to count.
    notices = [
        name
        for name in wheel.archive.members
        if not is_truewheel_sbom(wheel, name)
        and (name.startswith(f"{wheel.dist_info}/sboms/") or _NOTICE.search(name) or name.endswith("/METADATA"))
    ]
    notice_text = b"\n".join(wheel.archive.read_small(name) for name in notices).lower()
    if unnamed := [node for node in uncredited if _stem(node.name).encode() not in notice_text]:
        names = list(dict.fromkeys(node.name for node in unnamed))
        # Of another tool's bundle this is only a guess, by name. truewheel's own has lost its record.
        severity: Severity = "warning" if any(node.location in wheel.manifest.bundled for node in unnamed) else "note"
        cause = "is bundled, but no licence file or SBOM covers it"
        hint = "Add the licences, or declare them in `[tool.truewheel.licenses]` and repair the original wheel again."
        yield new_finding("unlicensed", abbreviate(names, _MOST_NAMES_SHOWN), cause, hint, severity=severity)


def gaps(subject: WheelSubject) -> Iterator[Finding]:
    """Report the libraries and packages that a repair recorded as uncredited."""
    wheel = subject.wheel
    unowned, without_text = recorded_gaps(wheel)
    if members := [member for member in unowned if member in wheel.archive.members]:
        names = list(dict.fromkeys(map(posixpath.basename, members)))
        cause = "is bundled, but no licence file or SBOM covers it"
        hint = declaring_hint(wheel.manifest.bundled.get(members[0], names[0]))
        yield new_finding("unlicensed", abbreviate(names, _MOST_NAMES_SHOWN), cause, hint)
    if names := list(dict.fromkeys(without_text)):
        cause = "its code is in the wheel, but its licence text is not"
        yield new_finding("unlicensed", abbreviate(names, _MOST_NAMES_SHOWN), cause, declaring_hint(names[0]))


def _stem(file_name: str) -> str:
    """Return the word by which a notice would mention a library: `jpeg` for libjpeg-1a2b.so.62."""
    name = re.split(r"[-.]", file_name.lower())[0]
    stem = re.split(r"[_\d]", name.removeprefix("lib"))[0]
    return stem if len(stem) >= _SHORTEST_STEM else name


RULES = (unlicensed, gaps)
