"""Talks to one repository. Whether a file is there is decided by hashes, never by the words of a refusal."""

import hashlib
import html
import re
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import requests

from truewheel import network
from truewheel.errors import TruewheelError, problem
from truewheel.files import scratch_folder
from truewheel.network import IndexFile
from truewheel.publishing import form
from truewheel.publishing.credentials import Credentials, TrustedPublishing
from truewheel.publishing.form import Upload
from truewheel.publishing.repository import Repository, is_loopback

_ATTEMPTS = 5
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 300.0
_TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_STORED = (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.NO_CONTENT)
_QUOTED = 400


class _Session(requests.Session):
    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        # Left alone, requests lets REQUESTS_CA_BUNDLE override the repository's own certificate.
        settings = super().merge_environment_settings(
            url, proxies, stream, verify or (self.verify is not True and self.verify) or None, cert
        )
        # A proxy would carry loopback's plain HTTP, credentials and all, over the network.
        return {**settings, "proxies": {}} if is_loopback(url) else settings


class Client:
    def __init__(self, repository: Repository, trusted: TrustedPublishing, may_prompt: bool) -> None:
        self.repository = repository
        self._session = _Session()
        self._session.headers.update(network.new_session().headers)
        self._session.verify, self._session.cert = repository.cert or True, repository.client_cert
        self._how = (trusted, may_prompt)
        self._credentials: Credentials | None = None
        self._candidates = repository.index_candidates()

    def close(self) -> None:
        self._session.close()

    def log_in(self) -> Credentials:
        if not self._credentials:
            self._session.auth = self._credentials = Credentials(self.repository, self._session, *self._how)
        return self._credentials

    def listed(self, project: str) -> dict[str, IndexFile]:
        for index in self._candidates:
            try:
                files = network.list_files(self._session, index, project)
            except TruewheelError:
                if self.repository.index_url:
                    raise
                continue  # Only a guess, and the upload will tell if the server is down.
            if files:
                self._candidates = [index]
                return {file.name: file for file in files}
        return {}

    def holds(self, upload: Upload, file: IndexFile) -> bool:
        """Whether the listed file has our bytes."""
        for algorithm in sorted(file.digests.keys() & hashlib.algorithms_guaranteed, key=lambda name: name != "sha256"):
            return file.digests[algorithm].lower() == (
                upload.digests.get(algorithm) or form.digest_of(upload.path, algorithm)
            )
        with scratch_folder() as folder:
            return self.download(file, folder / "file") == upload.digests["sha256"]

    def download(self, file: IndexFile, path: Path) -> str:
        return network.download(self._session, file.url, path)

    def send(self, upload: Upload, rows: list[tuple[str, str]], advance: Callable[[int], None]) -> None:
        for attempt in range(_ATTEMPTS):
            body, url = form.Body(upload, rows, advance), self.repository.url
            wait = _FIRST_WAIT * 2**attempt
            try:
                headers = {"Content-Type": body.content_type}
                response = self._session.post(
                    url, data=body, headers=headers, timeout=network.TIMEOUT, allow_redirects=False
                )
            except requests.RequestException as error:
                failure, may_pass = network.failure(url, error), not isinstance(error, requests.exceptions.SSLError)
            else:
                if response.status_code in _STORED:
                    return
                failure = self._refusal(upload, response)
                may_pass = (
                    response.status_code in _TRY_AGAIN or response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR
                )
                wait = _retry_after(response.headers.get("Retry-After", "")) or wait
            # The index may have stored the file and then failed, or somebody may have been quicker.
            if self._has_arrived(upload):
                return
            if not may_pass or attempt + 1 == _ATTEMPTS or wait > _LONGEST_WAIT:
                raise failure
            time.sleep(wait)

    def _has_arrived(self, upload: Upload) -> bool:
        try:
            file = self.listed(upload.distribution.name).get(upload.path.name)
            is_ours = file is not None and self.holds(upload, file)
        except TruewheelError:
            return False
        if file and not is_ours:
            raise name_is_taken(upload, self.repository)
        return is_ours

    def _refusal(self, upload: Upload, response: requests.Response) -> TruewheelError:
        redact = self.log_in().redact
        if response.is_redirect:
            target = network.public(urljoin(response.url, response.headers["Location"]))
            cause = redact(f"was not uploaded: {self.repository.url} redirects to {target}")
            return problem("upload", upload.path, cause, "If that is the repository's upload address, use it instead.")
        text = " ".join(
            html.unescape(re.sub(r"(?s)<(head|style|script).*?</\1>|<[^>]*>", " ", response.text[:20_000])).split()
        )
        said = redact(f"{response.status_code} {response.reason}") + (f"\n{redact(text)[:_QUOTED]}" if text else "")
        hint = "Publishing again sends only what is missing. If the file is there, name the list with --index-url."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            hint = "Check the credentials, and that they may upload to this project."
        return problem("upload", upload.path, f"was refused by {self.repository.url}: {said}", hint)


def name_is_taken(upload: Upload, repository: Repository) -> TruewheelError:
    cause = f"is at {repository.url} already, with other contents"
    return problem(
        "name-taken", upload.path, cause, "A published file cannot be replaced. Raise the version and build again."
    )


def _retry_after(value: str) -> float | None:
    try:
        return (
            float(value)
            if value.strip().isdecimal()
            else max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        )
    except ValueError:
        return None
