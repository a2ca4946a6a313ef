"""Reports the files that dyld refuses for what their headers say. binary/macho/defects.py has the sources."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from truewheel.binary.macho.defects import Defect
from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, merged, new_finding
from truewheel.errors.codes import Severity
from truewheel.graph import Link, Node
from truewheel.platforms.macos.search import macho_images
from truewheel.util.text import abbreviate
from truewheel.util.versions import dotted

REPAIR_HINT = "`truewheel repair` fixes this."

# The dyld of macOS 15.4 refuses repeats from this SDK on, though later ones begin at 26.
_NO_REPEATS_FROM_SDK = (15, 0)


class Refusal(NamedTuple):
    """A defect of one slice."""

    node: Node
    image: MachOImage
    defect: Defect
    is_mendable: bool


def repeated_needs(image: MachOImage) -> list[str]:
    """Return the install names that a slice links more than once, if dyld refuses that for its SDK."""
    return _repeated(need.name for need in image.needs) if image.sdk >= _NO_REPEATS_FROM_SDK else []


def refusals(node: Node, image: MachOImage, links: Iterable[Link]) -> Iterator[Refusal]:
    """Yield what dyld refuses in a slice, apart from its rpaths and its signature."""
    for defect in image.defects:
        yield Refusal(node, image, defect, is_mendable=defect.mend is not None)
    own = (link for link in links if link.arch == image.arch and link.kind in ("wheel", "host"))
    targets = {link.need.name: link.target for link in own if link.target}
    for name in repeated_needs(image):
        defect = Defect(f"links {name} twice", "Give the linker that library once.", None, _NO_REPEATS_FROM_SDK)
        yield Refusal(node, image, defect, is_mendable=name in targets)
    for target in dict.fromkeys(targets.values()):
        if (library := target.image(image.arch)) and not library.soname:
            defect = Defect(f"links {target.location}, which is not a dylib", "Link that with `-dylib`.", None, (0, 0))
            yield Refusal(node, image, defect, is_mendable=False)


def refusal_findings(found: Iterable[Refusal]) -> list[Finding]:
    """Return one finding for each defect, however many files and slices have it."""
    findings = []
    for node, image, defect, is_mendable in found:
        is_certain = image.sdk >= defect.from_sdk
        cause = f"{defect.description}, which {'dyld refuses' if is_certain else 'some releases of dyld refuse'}"
        if (sdk := defect.from_sdk if is_certain else defect.disputed_from_sdk) and sdk > (0, 0):
            cause += f" in a file that names SDK {dotted(sdk)} or later, or no SDK"
        hint = REPAIR_HINT if is_mendable else defect.cure
        severity: Severity = "error" if is_certain else "warning"
        findings.append(new_finding("dyld-refuses", node.location, cause, hint, severity=severity))
    return merged(findings)


def unmendable_findings(links: Mapping[Node, Sequence[Link]]) -> Iterator[Finding]:
    """Report the defects that a repair leaves as they are."""
    yield from refusal_findings(refusal for refusal in _all_refusals(links) if not refusal.is_mendable)


def mendable_findings(links: Mapping[Node, Sequence[Link]]) -> Iterator[Finding]:
    """Report the other defects, and repeated rpaths."""
    yield from refusal_findings(refusal for refusal in _all_refusals(links) if refusal.is_mendable)
    for node in links:
        if repeats := dict.fromkeys(entry for image in macho_images(node) for entry in _repeated(image.rpaths)):
            yield _repeated_rpaths(node, list(repeats))


def _all_refusals(links: Mapping[Node, Sequence[Link]]) -> Iterator[Refusal]:
    for node, own in links.items():
        for image in macho_images(node):
            yield from refusals(node, image, own)


def _repeated_rpaths(node: Node, entries: Sequence[str]) -> Finding:
    cause = f"has the rpath {abbreviate(entries)} twice, which "
    if any(image.sdk >= _NO_REPEATS_FROM_SDK and _repeated(image.rpaths) for image in macho_images(node)):
        cause += "macOS 15.4 and later can refuse in a file that names SDK 15 or later, or no SDK"
        return new_finding("duplicate-rpath", node.location, cause, REPAIR_HINT, severity="error")
    cause += "dyld allows only because the file names an SDK before 15"
    return new_finding("duplicate-rpath", node.location, cause, REPAIR_HINT)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
