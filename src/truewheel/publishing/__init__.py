"""publish: check the whole batch, rehearse if asked, then upload what the repository lacks."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from truewheel import checks
from truewheel.config import Settings
from truewheel.errors import Finding, TruewheelError, misuse, problem, raise_errors
from truewheel.files import scratch_folder
from truewheel.publishing import form
from truewheel.publishing.client import Client, name_is_taken
from truewheel.publishing.credentials import TrustedPublishing
from truewheel.publishing.form import Upload
from truewheel.publishing.repository import Access, find_repository, with_environment
from truewheel.results import Progress, Published, PublishResult, VerifyResult

_SIDECARS = (".attestation", ".asc")
_LISTING_ATTEMPTS, _LISTING_WAIT = 12, 5


@dataclass(frozen=True)
class Request:
    paths: Sequence[Path]
    settings: Settings
    access: Access
    rehearse: str | None
    trusted: TrustedPublishing
    may_prompt: bool
    send_attestations: bool  # They go along with Trusted Publishing in any case.
    comment: str | None
    dry_run: bool
    project: Path
    progress: Progress | None


def publish(request: Request) -> PublishResult:
    access = with_environment(request.access)
    with ExitStack() as stack:
        real = stack.enter_context(closing(Client(find_repository(access), request.trusted, request.may_prompt)))
        clients = [real]
        if request.rehearse:
            # The options and variables hold the real target's credentials, which must not go here.
            own = Access(
                request.rehearse, cert=access.cert, config_file=access.config_file, allow_http=access.allow_http
            )
            clients.append(
                stack.enter_context(closing(Client(find_repository(own), request.trusted, request.may_prompt)))
            )
            if clients[1].repository.url.rstrip("/") == real.repository.url.rstrip("/"):
                raise misuse(
                    "--rehearse",
                    "names the real target, so there would be no rehearsal",
                    "Name another, like testpypi.",
                )
        uploads, findings = _checked(request, for_pypi=any(client.repository.pypi_host for client in clients))
        for client in clients:
            if not (request.dry_run and client.repository.pypi_host):
                client.log_in()
        # Every conflict, on either index, is found before anything is sent.
        present = [_already_there(client, uploads) for client in clients]
        rehearsed: list[VerifyResult] = []
        if request.rehearse and not request.dry_run:
            _send_all(request, clients[1], uploads, present[1])
            rehearsed = list(_fetch_and_verify(request, clients[1], uploads))
        if not request.dry_run:
            _send_all(request, real, uploads, present[0])
    files = (
        Published(u.path, "skipped" if u.path in present[0] else "pending" if request.dry_run else "uploaded")
        for u in uploads
    )
    return PublishResult(real.repository.url, tuple(files), tuple(rehearsed), tuple(findings))


def _checked(request: Request, *, for_pypi: bool) -> tuple[list[Upload], list[Finding]]:
    paths = checks.distribution_files([path for path in request.paths if path.suffix not in _SIDECARS])
    # The checks hold the interpreter's lock for much of their time, and hashing does not.
    hasher = ThreadPoolExecutor(1)
    digests = {path: hasher.submit(form.digests_of, path) for path in paths if path.is_file()}
    hasher.shutdown(wait=False)
    if request.progress:
        request.progress("Checking", 0, 1)
    result, distributions = checks.examine(paths, request.settings, for_pypi=for_pypi, strict=False)
    findings = [
        finding if file.path.name in finding.file else replace(finding, file=f"{file.path.name}: {finding.file}")
        for file in result.files
        for finding in file.findings
    ]
    raise_errors(findings)
    # Wheels first: while a release has only its sdist, everyone who installs it has to compile.
    ordered = sorted(distributions, key=lambda dist: dist.is_sdist)
    uploads = [Upload(dist, digests[dist.path].result()) for dist in ordered]
    by_name: dict[str, Upload] = {}
    for upload in uploads:
        if by_name.setdefault(upload.path.name, upload).digests != upload.digests:
            raise problem(
                "name-taken", upload.path, f"has the same name as {by_name[upload.path.name].path}", "Leave one out."
            )
        if not form.attestations(upload.path) and request.send_attestations:
            raise problem("attestation", upload.path, "has no attestation beside it", "Make one, or upload without.")
    return list(by_name.values()), findings


def _already_there(client: Client, uploads: Sequence[Upload]) -> set[Path]:
    listings = {name: client.listed(name) for name in {upload.distribution.name for upload in uploads}}
    listed = [
        (upload, file) for upload in uploads if (file := listings[upload.distribution.name].get(upload.path.name))
    ]
    raise_errors(
        f
        for upload, file in listed
        if not client.holds(upload, file)
        for f in name_is_taken(upload, client.repository).findings
    )
    return {upload.path for upload, _ in listed}


def _send_all(request: Request, client: Client, uploads: Sequence[Upload], present: set[Path]) -> None:
    sent: list[Finding] = []
    for upload in (upload for upload in uploads if upload.path not in present):
        is_attested = request.send_attestations or client.log_in().is_trusted_publishing
        rows = form.fields(upload, request.comment, form.attestations(upload.path) if is_attested else [])
        try:
            client.send(upload, rows, partial(_report, request.progress, upload))
        except TruewheelError as error:
            raise TruewheelError(*sent, *error.findings) from None
        sent.append(
            Finding(
                "uploaded", "note", str(upload.path), f"was uploaded to {client.repository.url} before this failure"
            )
        )


def _report(progress: Progress | None, upload: Upload, sent: int) -> None:
    if progress:
        progress(f"Uploading {upload.path.name}", sent, upload.distribution.size)


def _fetch_and_verify(request: Request, client: Client, uploads: Sequence[Upload]) -> Iterator[VerifyResult]:
    """The copies are installed as files, so their dependencies come from the normal index."""
    from truewheel import verifying

    with scratch_folder() as folder:
        for upload in uploads:
            copy = folder / upload.path.name
            if _download(client, upload, copy) != upload.digests["sha256"]:
                cause = f"came back from {client.repository.url} with other contents"
                raise problem("rehearsal", upload.path, cause, "Nothing was sent to the real target. Check that index.")
            if not upload.distribution.is_sdist:
                result = verifying.verify(
                    copy,
                    request.settings,
                    project=request.project,
                    progress=request.progress,
                )
                if errors := [
                    finding for run in result.runs for finding in run.findings if finding.severity == "error"
                ]:
                    hint = "Nothing was sent to the real target. The next rehearsal needs a new version."
                    raise TruewheelError(
                        *errors, Finding("rehearsal", "error", str(upload.path), "failed its rehearsal", hint)
                    )
                yield replace(result, wheel=upload.path)
            copy.unlink()


def _download(client: Client, upload: Upload, path: Path) -> str:
    for _ in range(_LISTING_ATTEMPTS):
        if file := client.listed(upload.distribution.name).get(upload.path.name):
            return client.download(file, path)
        time.sleep(_LISTING_WAIT)  # Caches in front of an index lag.
    cause = f"was uploaded to {client.repository.url}, but its file list does not show it"
    raise problem("rehearsal", upload.path, cause, "Nothing was sent to the real target. Run this again in a minute.")
