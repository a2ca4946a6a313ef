"""What macOS asks of code signatures: a valid one on arm64, and one team throughout a hardened program."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.graph import Link, Node
from truewheel.platforms.macos.rpaths import leading_to
from truewheel.platforms.macos.search import as_macho, macho_images
from truewheel.platforms.macos.validation import REPAIR_HINT
from truewheel.util.text import join_with_and


def needs_signing(image: MachOImage) -> bool:
    """Return whether a slice has an invalid signature, or lacks the one that arm64 requires."""
    return image.signature == "invalid" or (image.signature == "none" and image.arch == "arm64")


def failing_library_validation(
    links: Mapping[Node, Sequence[Link]], is_resigned: Callable[[Node], bool] = lambda node: False
) -> set[Node]:
    """Return the programs that take only their own team's libraries, and load one that is not, or will not be."""
    by_team: dict[str, set[Node]] = {}
    for node in links:
        for image in macho_images(node):
            if image.is_program and image.trust.validates_libraries:
                by_team.setdefault(image.trust.team, set()).add(node)
    failing = set()
    for team, programs in by_team.items():

        def is_refused(link: Link, team: str = team) -> bool:
            if not link.target or not (image := link.target.image(link.arch)):
                return False
            return not team or as_macho(image).trust.team != team or is_resigned(link.target)

        failing |= programs & leading_to(links, is_refused)
    return failing


def signature_findings(links: Mapping[Node, Sequence[Link]]) -> Iterator[Finding]:
    """Report the files whose signatures keep them from running."""
    failing = failing_library_validation(links)
    for node in links:
        if bad := [image for image in macho_images(node) if needs_signing(image)]:
            state = "an invalid" if any(image.signature == "invalid" for image in bad) else "no"
            architectures = [image.arch for image in bad]
            cause = f"has {state} code signature for {join_with_and(architectures)}"
            # Only Apple silicon kills a process over it.
            severity: Severity = "error" if "arm64" in architectures else "warning"
            yield new_finding("bad-signature", node.location, cause, REPAIR_HINT, severity=severity)
        elif node in failing:
            cause = "is signed to load only its own team's libraries, but links one that no team or another one signed"
            hint = "Sign it and its libraries with one certificate, or let `truewheel repair` drop that restriction."
            yield new_finding("bad-signature", node.location, cause, hint)
