"""What a repair makes of the faults in its input as an archive: symlinks, and a RECORD that is out of date."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from truewheel.errors import Finding, new_finding, weighed_for_repair
from truewheel.errors.hints import Hint, Option
from truewheel.util.text import abbreviate
from truewheel.wheel.symlinks import Symlinks
from truewheel.wheel.wheelfile import Wheel

_ACCEPT = Hint("Build the wheel again. If it was edited on purpose, accept it with ", Option("--rewrite-record"), ".")
_MEANT = "If the wheel was not edited on purpose, build it again."


def input_findings(wheel: Wheel, scanned: Iterable[Finding], *, rewrites_record: bool) -> list[Finding]:
    """Weigh the findings of a scan for a wheel that `open_for_repair` opened, and add those about its symlinks."""
    assert wheel.symlinks
    # A copy's faults are those of its original, and a link that stays has a finding of its own below.
    copies, broken = wheel.symlinks.copies, wheel.symlinks.broken
    own = [finding for finding in scanned if finding.file not in copies and finding.file not in broken]
    findings = []
    stale = []
    for finding in weighed_for_repair(own):
        if finding.code in ("record", "unrecorded") and rewrites_record:
            stale.append(finding.file)
        elif finding.code == "record":
            findings.append(replace(finding, hint=_ACCEPT))
        else:
            findings.append(finding)
    return [*findings, *_edits(wheel, stale), *weighed_for_repair(_symlinks(wheel.symlinks))]


def _edits(wheel: Wheel, stale: Sequence[str]) -> Iterator[Finding]:
    """Report, as warnings, how the wheel has changed since its RECORD was written."""
    members = wheel.archive.members
    entries = Counter(entry.filename for entry in wheel.archive.entries if not entry.is_dir())
    names_by_cause = {
        "does not match RECORD, which is written anew": [name for name in stale if name in members],
        "is not in the wheel, and is dropped from RECORD": [name for name in stale if name not in members],
        "is in the archive more than once, and the last is kept": [name for name in entries if entries[name] > 1],
    }
    for cause, names in names_by_cause.items():
        if names:
            yield new_finding("record", abbreviate(names), cause, _MEANT, severity="warning")


def _symlinks(symlinks: Symlinks) -> Iterator[Finding]:
    if symlinks.followed:
        cause = "is a symlink, which installers would turn into a text file, so a copy takes its place"
        hint = "To save the room, ship only the name that is used."
        yield new_finding("symlink", abbreviate(symlinks.followed), cause, hint)
    for link, why in symlinks.broken.items():
        cause = f"is a symlink that {why}, so it stays one, and installers turn it into a text file"
        yield new_finding("symlink", link, cause, "Store the real file under this name, or leave it out.")
