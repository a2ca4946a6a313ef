"""Talks to one repository. Whether a file is there is decided by hashes, never by the words of a refusal."""

import hashlib
import html
import re
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import requests

from truewheel.commands.publish import form
from truewheel.commands.publish.credentials import Credentials, TrustedPublishing
from truewheel.commands.publish.form import Upload
from truewheel.commands.publish.history import CLOSED_HINT
from truewheel.commands.publish.listing import FileList
from truewheel.commands.publish.repository import Repository, is_loopback
from truewheel.errors import TruewheelError, new_finding, problem
from truewheel.errors.hints import INDEX_URL, Hint
from truewheel.util import network
from truewheel.util.digests import digest_of
from truewheel.util.files import scratch_folder
from truewheel.util.network.pages import IndexFile
from truewheel.util.network.retries import retried

_ACCEPTED = (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.ACCEPTED, HTTPStatus.NO_CONTENT)
# A SHAKE digest has whatever length its maker chose, which may be too short to prove anything.
_COMPARABLE = {name for name in hashlib.algorithms_guaranteed if not name.startswith("shake_")}
_QUOTED_CHARACTERS = 400


class _Session(requests.Session):
    """A session in which the environment neither replaces the certificate nor sends loopback through a proxy."""

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        # Left alone, requests lets REQUESTS_CA_BUNDLE override the repository's own certificate.
        if not verify and self.verify is not True:
            verify = self.verify
        settings = super().merge_environment_settings(url, proxies, stream, verify or None, cert)
        # A proxy would carry loopback's plain HTTP, credentials and all, over the network.
        return {**settings, "proxies": {}} if is_loopback(url) else settings


class Client:
    """A connection to one repository, for listing, downloading and uploading files."""

    def __init__(
        self, repository: Repository, trusted: TrustedPublishing, may_prompt: bool, *, needs_list: bool
    ) -> None:
        self.repository = repository
        self._session = _Session()
        self._session.headers.update(network.new_session().headers)
        self._session.verify, self._session.cert = repository.cert or True, repository.client_cert
        self._trusted = trusted
        self._may_prompt = may_prompt
        self._credentials: Credentials | None = None
        self.file_list = FileList(repository, self._session, must_be_readable=needs_list)

    def close(self) -> None:
        """Close the connections."""
        self._session.close()

    def log_in(self) -> Credentials:
        """Find the credentials on the first call, attach them to the session, and return them."""
        if not self._credentials:
            self._credentials = Credentials(self.repository, self._session, self._trusted, self._may_prompt)
            self._session.auth = self._credentials
        return self._credentials

    @property
    def is_trusted_publishing(self) -> bool | None:
        """Whether the token came from Trusted Publishing, or None before logging in."""
        return self._credentials.is_trusted_publishing if self._credentials else None

    def listed(self, project: str) -> dict[str, IndexFile]:
        """Return the repository's files for `project`, by name."""
        return retried(partial(self.file_list.files, project))

    def holds(self, upload: Upload, file: IndexFile) -> bool:
        """Return whether the listed `file` has the bytes of `upload`. Without a usable digest, it is downloaded."""
        if algorithms := file.digests.keys() & _COMPARABLE:
            algorithm = "sha256" if "sha256" in algorithms else max(algorithms)
            ours = upload.digests.get(algorithm) or digest_of(upload.path, algorithm)
            return file.digests[algorithm].lower() == ours
        with scratch_folder() as folder:
            return self.download(file, folder / "file") == upload.digests["sha256"]

    def download(self, file: IndexFile, path: Path) -> str:
        """Save a listed file to `path`, and return its SHA-256."""
        return retried(partial(network.download, self._session, file.url, path))

    def send(self, upload: Upload, rows: list[tuple[str, str]], advance: Callable[[int], None]) -> None:
        """Upload one file with the form fields `rows`, calling `advance` with the number of bytes sent so far."""
        retried(partial(self._attempt, upload, rows, advance))

    def _attempt(self, upload: Upload, rows: list[tuple[str, str]], advance: Callable[[int], None]) -> None:
        body, url = form.Body(upload, rows, advance), self.repository.upload_url
        headers = {"Content-Type": body.content_type}
        try:
            # The body is written under the time-out for connecting, which a slow link would run into.
            response = self._session.post(
                url, data=body, headers=headers, timeout=max(network.TIMEOUT), allow_redirects=False
            )
        except requests.RequestException as error:
            failure = network.failure(url, error)
        else:
            if response.status_code in _ACCEPTED and not network.asks_for_password(response):
                return
            failure = self._refusal(upload, response)
        # The index may have stored the file and then failed, or somebody may have been quicker.
        if not self._has_arrived(upload):
            raise failure

    def _has_arrived(self, upload: Upload) -> bool:
        try:
            file = self.file_list.files(upload.distribution.name).get(upload.path.name)
            is_ours = file is not None and self.holds(upload, file)
        except TruewheelError:
            return False
        if file and not is_ours:
            raise name_is_taken(upload, self.repository)
        return is_ours

    def _refusal(self, upload: Upload, response: requests.Response) -> TruewheelError:
        redact = self.log_in().redact
        if response.is_redirect:
            target = network.redact_url(urljoin(response.url, response.headers["Location"]))
            cause = redact(f"was not uploaded: {self.repository.url} redirects to {target}")
            return problem("upload", upload.path, cause, "If that is the repository's upload address, use it instead.")
        if response.ok and network.asks_for_password(response):
            cause = f"was not uploaded: {self.repository.url} answered with a login page"
            return problem("upload", upload.path, cause, "Check the upload address and the credentials.")
        without_markup = re.sub(r"(?s)<(head|style|script).*?</\1>|<[^>]*>", " ", response.text[:20_000])
        answer = redact(f"{response.status_code} {response.reason}")
        if text := " ".join(html.unescape(without_markup).split()):
            answer += f"\n{redact(text)[:_QUOTED_CHARACTERS]}"
        hint: str = Hint(
            "Publishing again sends only what is missing. If the file is there already, name the index with ",
            INDEX_URL,
            ".",
        )
        if response.status_code in network.AUTH_FAILURES:
            hint = "Check the credentials, and that they may upload to this project."
        elif "releases older than" in answer:
            hint = CLOSED_HINT
        cause = f"was refused by {self.repository.url}: {answer}"
        return network.refusal(response, new_finding("upload", upload.path, cause, hint))


def name_is_taken(upload: Upload, repository: Repository) -> TruewheelError:
    """Make the error for a file name that the repository already has with other contents."""
    cause = f"is at {repository.url} already, with other contents"
    hint = "A published file cannot be replaced. Raise the version and build again."
    return problem("name-taken", upload.path, cause, hint)
