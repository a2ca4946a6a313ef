"""publish: check the whole batch, rehearse if asked, then upload what the repository lacks."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from truewheel.commands import check
from truewheel.commands.publish import form, sidecars
from truewheel.commands.publish.client import Client, name_is_taken
from truewheel.commands.publish.credentials import TrustedPublishing
from truewheel.commands.publish.form import Upload
from truewheel.commands.publish.history import history_findings
from truewheel.commands.publish.leniency import tolerated
from truewheel.commands.publish.rehearsal import fetch_and_verify, rehearsal_repository
from truewheel.commands.publish.repository import Access, find_repository, with_environment
from truewheel.config import Settings
from truewheel.errors import Finding, TruewheelError, new_finding, problem, raise_errors
from truewheel.errors.codes import Severity
from truewheel.errors.hints import INDEX_URL, Hint
from truewheel.results import Progress
from truewheel.results.publish import Published, PublishResult
from truewheel.results.verify import VerifyResult
from truewheel.util.digests import Digests
from truewheel.util.network.pages import IndexFile
from truewheel.util.network.retries import for_a_minute

_Listings = Mapping[str, Mapping[str, IndexFile]]  # By project, then by file name.


@dataclass(frozen=True)
class PublishRequest:
    """What to publish, where and how. `truewheel.publish` describes the options."""

    paths: Sequence[Path]
    digests: Digests
    settings: Settings
    several_releases: bool
    access: Access
    rehearse: str | None
    trusted: TrustedPublishing
    may_prompt: bool
    send_attestations: bool  # They go along with Trusted Publishing in any case.
    comment: str | None
    dry_run: bool
    project: Path
    progress: Progress | None
    # twine's command line goes on without a file list, and in spite of the faults that installers put up with.
    is_lenient: bool = False


def publish(request: PublishRequest) -> PublishResult:
    """Check the files, rehearse if asked, and upload those that the repository lacks."""
    access = with_environment(request.access)
    with ExitStack() as stack:
        connect = partial(
            Client, trusted=request.trusted, may_prompt=request.may_prompt, needs_list=not request.is_lenient
        )
        real = stack.enter_context(closing(connect(find_repository(access))))
        clients = [real]
        if request.rehearse:
            rehearsal = rehearsal_repository(request.rehearse, access, real.repository)
            clients.append(stack.enter_context(closing(connect(rehearsal))))
        uploads, findings = _check_uploads(request, for_pypi=any(client.repository.pypi_host for client in clients))
        for client in clients:
            if not (request.dry_run and client.repository.pypi_host):
                client.log_in()
        # Every conflict, on either index, is found before anything is sent.
        listings = [_listings(client, uploads) for client in clients]
        present = [_already_there(client, uploads, own) for client, own in zip(clients, listings, strict=True)]
        history = _history(real, uploads, listings[0])
        rehearsed: list[VerifyResult] = []
        if request.rehearse and not request.dry_run:
            findings += _send_all(request, clients[1], uploads, present[1])
            rehearsed = list(fetch_and_verify(clients[1], uploads, request.settings, request.project, request.progress))
        if not request.dry_run:
            try:
                findings += _send_all(request, real, uploads, present[0])
            except TruewheelError as error:
                # They may be why it failed.
                limits = [one for one in history if one.code in ("release-closed", "quota") and one.severity != "note"]
                raise TruewheelError(*limits, *error.findings) from None
        findings += history
        findings += [warning for client in clients for warning in client.file_list.warnings()]
        is_attested = request.send_attestations or real.is_trusted_publishing is not False
        findings += sidecars.left_out(request.paths, is_attested=is_attested)
    files = []
    for upload in uploads:
        if upload.path in present[0]:
            files.append(Published(upload.path, "skipped"))
        else:
            files.append(Published(upload.path, "pending" if request.dry_run else "uploaded"))
    return PublishResult(real.repository.url, tuple(files), tuple(rehearsed), tuple(findings))


def is_unattended() -> bool:
    """Return whether TWINE_NON_INTERACTIVE forbids prompts."""
    return os.environ.get("TWINE_NON_INTERACTIVE", "").lower() not in ("", "0", "false", "no")


def _check_uploads(request: PublishRequest, *, for_pypi: bool) -> tuple[list[Upload], list[Finding]]:
    """Run `check` and raise its errors. Return the uploads in the order to send them, and the other findings."""
    paths = check.distribution_files([path for path in request.paths if path.suffix not in sidecars.SUFFIXES])
    sidecars.require_distributions(request.paths, paths)
    if request.progress:
        request.progress("Checking", 0, 1)
    result, distributions = check.examine(
        paths,
        request.settings,
        for_pypi=for_pypi,
        strict=False,
        several_releases=request.several_releases,
        digests=request.digests,
        reuses_passes=not request.is_lenient,  # A stored hint cannot be reworded for twine.
    )
    findings = [
        finding if file.path.name in finding.file else replace(finding, file=f"{file.path.name}: {finding.file}")
        for file in result.files
        for finding in file.findings
    ]
    if request.is_lenient:
        findings = tolerated(findings, needs_description=for_pypi)
    raise_errors(findings)
    # Wheels first: while a release has only its sdist, everyone who installs it has to compile.
    ordered = sorted(distributions, key=lambda dist: dist.is_sdist)
    uploads = [
        Upload(dist, request.digests.of(dist.path), sidecars.attestations(dist.path, request.paths)) for dist in ordered
    ]
    by_name: dict[str, Upload] = {}
    for upload in uploads:
        if by_name.setdefault(upload.path.name, upload).digests != upload.digests:
            cause = f"has the same name as {by_name[upload.path.name].path}, but other contents"
            raise problem("name-taken", upload.path, cause, "Leave one out.")
        if not upload.attestations and request.send_attestations:
            hint = f"Create `{upload.path.name}.publish.attestation`, or leave out `--attestations`."
            raise problem("attestation", upload.path, "has no attestation beside it", hint)
    return list(by_name.values()), findings


def _listings(client: Client, uploads: Sequence[Upload]) -> _Listings:
    return {name: client.listed(name) for name in {upload.distribution.name for upload in uploads}}


def _history(client: Client, uploads: Sequence[Upload], listings: _Listings) -> list[Finding]:
    if not client.file_list.is_found:
        return []
    is_pypi = bool(client.repository.pypi_host)
    releases = check.by_release(upload.distribution for upload in uploads)
    compare = partial(history_findings, index_url=client.file_list.url, is_pypi=is_pypi)
    return [finding for batch in releases for finding in compare(batch, listings[batch[0].name])]


def _already_there(client: Client, uploads: Sequence[Upload], listings: _Listings) -> set[Path]:
    """Return the paths of the uploads that the repository has. Raise if it has other bytes under any of their names."""
    present: set[Path] = set()
    conflicts: list[Finding] = []
    for upload in uploads:
        if file := listings[upload.distribution.name].get(upload.path.name):
            present.add(upload.path)
            if not client.holds(upload, file):
                conflicts += name_is_taken(upload, client.repository).findings
    raise_errors(conflicts)
    return present


def _send_all(request: PublishRequest, client: Client, uploads: Sequence[Upload], present: set[Path]) -> list[Finding]:
    sent: list[Finding] = []
    missing = [upload for upload in uploads if upload.path not in present]
    for upload in missing:
        rows = form.fields(upload, request.comment, request.send_attestations or client.log_in().is_trusted_publishing)
        try:
            client.send(upload, rows, partial(_report, request.progress, upload))
        except TruewheelError as error:
            raise TruewheelError(*sent, *error.findings) from None
        sent.append(new_finding("uploaded", upload.path, f"was sent to {client.repository.url} before this failure"))
    return _confirm(client, missing)


def _confirm(client: Client, sent: Sequence[Upload]) -> list[Finding]:
    """Wait until the file list shows the files that were sent. A 200 alone may come from a login page or a gateway."""
    url = client.repository.url
    for _ in for_a_minute():
        try:
            shown = _already_there(client, sent, _listings(client, sent))
        except TruewheelError as error:
            note = new_finding("uploaded", url, "accepted the files, but its file list does not confirm them")
            raise TruewheelError(note, *error.findings) from None
        sent = [upload for upload in sent if upload.path not in shown]
        if not sent or not client.file_list.is_expected:
            return []
    # PyPI answers 200 only for a stored file, and its list comes through a cache that may lag for longer.
    severity: Severity = "warning" if client.repository.pypi_host else "error"
    cause = f"was accepted by {url}, but its file list does not show it"
    hint = Hint(
        "Check the upload address, or name the right index with ",
        INDEX_URL,
        ". Publishing again sends what is missing.",
    )
    findings = [new_finding("unconfirmed", upload.path, cause, hint, severity=severity) for upload in sent]
    raise_errors(findings)
    return findings


def _report(progress: Progress | None, upload: Upload, sent: int) -> None:
    if progress:
        progress(f"Uploading {upload.path.name}", sent, upload.distribution.size)
