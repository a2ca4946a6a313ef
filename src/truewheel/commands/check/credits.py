"""The rule that bundled libraries are credited."""

import re
from collections.abc import Iterator

from truewheel.commands.check.subject import WheelSubject
from truewheel.errors import Finding, new_finding
from truewheel.provenance.sbom import is_ours, recorded_owners
from truewheel.util.text import abbreviate

_BUNDLE_FOLDER = re.compile(r"\.(libs|dylibs)/")
_NOTICE = re.compile(r"licen[cs]e|copying|notice|third.?party", re.IGNORECASE)
_SHORTEST_STEM = 3
_NAMED = 8


def unlicensed(subject: WheelSubject) -> Iterator[Finding]:
    wheel = subject.wheel
    bundled = [
        n for n in subject.scan.nodes if n.location in wheel.manifest.bundled or _BUNDLE_FOLDER.search(n.location)
    ]
    if not bundled:
        return
    owned = recorded_owners(wheel)
    # Other tools do not say which text is for which file, so there it has to do that the name comes up.
    others = [
        name
        for name in wheel.archive.members
        if not is_ours(wheel, name)
        and (name.startswith(f"{wheel.dist_info}/sboms/") or _NOTICE.search(name) or name.endswith("/METADATA"))
    ]
    left = [node for node in bundled if node.location not in owned]
    text = b"\n".join(wheel.archive.read_small(name) for name in others if left).lower()
    if names := [node.name for node in left if _stem(node.name).encode() not in text]:
        hint = "Add the texts, or declare them under [tool.truewheel.licenses] and repair the original wheel again."
        yield new_finding(
            "unlicensed", abbreviate(names, _NAMED), "is bundled, but no licence file or SBOM covers it", hint
        )


def _stem(file_name: str) -> str:
    name = re.split(r"[-.]", file_name.lower())[0]
    stem = re.split(r"[_\d]", name.removeprefix("lib"))[0]
    return stem if len(stem) >= _SHORTEST_STEM else name


RULES = (unlicensed,)
