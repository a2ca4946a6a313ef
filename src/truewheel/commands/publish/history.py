"""Compares a release with what the index holds of its project, going by the file list alone.

PyPI's limits: https://docs.pypi.org/project-management/storage-limits/
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta, timezone

from packaging.version import InvalidVersion, Version

from truewheel.analysis.audience import Offer, compare_audiences
from truewheel.analysis.releases import latest, offers_of, releases_of
from truewheel.commands.check.subject import Distribution
from truewheel.errors import Finding, new_finding
from truewheel.results.diff import Delta
from truewheel.util.network import redact_url
from truewheel.util.network.pages import IndexFile
from truewheel.util.text import abbreviate, human_size

_OPEN_FOR = timedelta(days=14)  # After a release's first file, PyPI takes more for this long.
CLOSED_HINT = "Raise the version, or add `.post1` to it, and publish the whole release again."
_QUOTA = 10 << 30
_JUMP_FACTOR, _JUMP_BYTES = 1.5, 10**6
_LOSSES_NAMED = 8


def history_findings(
    batch: Sequence[Distribution], listed: Mapping[str, IndexFile], index_url: str, *, is_pypi: bool
) -> list[Finding]:
    """Return what is worth knowing of one release's files, given the project's files on the index at `index_url`."""
    name, subject = batch[0].name, f"{batch[0].name} {batch[0].version}"
    unsent = [_as_listed(dist) for dist in batch if dist.path.name not in listed]
    try:
        version = Version(batch[0].version)
    except InvalidVersion:
        return []
    if not unsent:
        return []
    releases = releases_of(listed.values())
    published = releases.get(version, [])
    findings: list[Finding] = []
    if is_pypi:
        findings += _closed(subject, published)
        findings += _quota(subject, list(listed.values()), published, unsent)
    if previous := latest(releases, below=version):
        old = offers_of(file for file in releases[previous] if not file.is_yanked)
        new = offers_of(file for file in (*published, *unsent) if not file.is_yanked)
        if not any(offer.requires_python for offer in old):  # Not every index lists it.
            new = [offer._replace(requires_python="") for offer in new]
        changes, pairs = compare_audiences(old, new)
        command = f"`truewheel diff {name}=={previous} FOLDER --index-url {shlex.quote(redact_url(index_url))}`"
        findings += _losses(subject, previous, changes, command, is_pypi)
        findings += _size_jump(previous, list(pairs), command)
    return findings


def _as_listed(dist: Distribution) -> IndexFile:
    return IndexFile(dist.path.name, "", {}, dist.metadata.get("requires_python", ""), size=dist.size)


def _closed(subject: str, published: Sequence[IndexFile]) -> Iterator[Finding]:
    """Warn of a release that is too old for new files. PyPI's clock decides, so the upload is still tried."""
    times = filter(None, (_parse_time(file.upload_time) for file in published))
    if (first := min(times, default=None)) and datetime.now(timezone.utc) - first > _OPEN_FOR:
        cause = f"was first published on {first:%Y-%m-%d}, and PyPI takes no new files after {_OPEN_FOR.days} days"
        yield new_finding("release-closed", subject, cause, CLOSED_HINT)


def _parse_time(text: str) -> datetime | None:
    try:
        return datetime.strptime(text[:19], "%Y-%m-%dT%H:%M:%S").replace(tzinfo=timezone.utc)
    except ValueError:
        return None


def _quota(
    subject: str, listed: Sequence[IndexFile], published: Sequence[IndexFile], unsent: Sequence[IndexFile]
) -> Iterator[Finding]:
    if any(file.size is None for file in listed):
        return
    before, own = _total(listed), _total((*published, *unsent))
    after = before + _total(unsent)
    sizes = f"takes {human_size(own)}, and brings the project to {human_size(after)}"
    if before > _QUOTA:
        yield new_finding("quota", subject, f"{sizes}. Its quota has been raised, and PyPI does not list it")
    elif after > _QUOTA:
        cause = f"{sizes}, over PyPI's usual quota of {human_size(_QUOTA)}, so its last files may be refused"
        hint = "Unless the quota has been raised, ask PyPI for that or delete old releases."
        yield new_finding("quota", subject, cause, hint, severity="warning")
    else:
        fitting = (_QUOTA - after) // max(own, 1)
        cause = f"{sizes}. PyPI's usual quota of {human_size(_QUOTA)} has room for {fitting:,} more of that size"
        yield new_finding("quota", subject, cause)


def _total(files: Sequence[IndexFile]) -> int:
    return sum(file.size or 0 for file in files)


def _losses(
    subject: str, previous: Version, changes: Sequence[Delta], command: str, is_pypi: bool
) -> Iterator[Finding]:
    losses = [_loss(change) for change in changes if change.breaks]
    if not losses:
        return
    lines = losses[:_LOSSES_NAMED]
    if len(losses) > len(lines):
        lines.append(f"and {len(losses) - len(lines)} more")
    deadline = f", which PyPI allows for {_OPEN_FOR.days} days after the release's first file" if is_pypi else ""
    hint = f"If that is not meant, publish the missing wheels too{deadline}. {command} tells more."
    yield new_finding(
        "lost-users", subject, "\n".join([f"has no wheel for some who had one in {previous}:", *lines]), hint
    )


def _loss(change: Delta) -> str:
    what = f"{change.name} needs {change.new}, up from {change.old}" if change.action == "raised" else change.name
    return f"{what} ({abbreviate(change.where)})" if change.where else what


def _size_jump(previous: Version, pairs: Sequence[tuple[Offer, Offer]], command: str) -> Iterator[Finding]:
    jumps = sorted(
        (new.size - old.size, old.size, new.size, new.file_name)
        for old, new in pairs
        if old.size and new.size and new.size >= max(old.size * _JUMP_FACTOR, old.size + _JUMP_BYTES)
    )
    if jumps:
        _, was, now, file_name = jumps[-1]
        cause = f"is {human_size(now)}, up from {human_size(was)} in {previous}"
        if others := sorted({name for *_, name in jumps} - {file_name}):
            cause += f"\nalso much larger: {abbreviate(others)}"
        yield new_finding("size-jump", file_name, cause, f"{command} shows where the size went.")
