"""Finds the credentials for an upload: those configured, else from keyring, Trusted Publishing or a prompt."""

import base64
import binascii
import getpass
import os
import sys
import time
from typing import Literal
from urllib.parse import unquote, urljoin, urlsplit

import requests

from truewheel.commands.publish.repository import Repository, origin, public_repositories
from truewheel.errors import problem, usage_error
from truewheel.util import network

TrustedPublishing = Literal["auto", "always", "never"]

_TOKEN_USER = "__token__"
_TOKEN_PREFIX = "pypi-"
_SHORTEST_TOKEN = 16
_TOKEN_LIFETIME, _RENEW_BEFORE = 15 * 60, 5 * 60
_CI_VARIABLES = ("GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "CIRCLECI", "GOOGLE_SERVICE_ACCOUNT_NAME")
_MACAROON_LOCATION_AT = 3  # After the format's version, the field's type and its length.


class Credentials(requests.auth.AuthBase):
    """A repository's credentials, which go only into requests for its own scheme, host and port."""

    def __init__(
        self, repository: Repository, session: requests.Session, trusted: TrustedPublishing, may_prompt: bool
    ) -> None:
        self._repository = repository
        self._session = session
        self._expires = float("inf")
        # Some indexes take a token in the URL's query.
        values = {pair.rpartition("=")[2] for pair in repository.query.split("&")} | {repository.query}
        self._secrets = {secret for value in values for secret in (value, unquote(value)) if len(secret) > 1}
        self.is_trusted_publishing = False
        self._username = repository.username
        self._password = None if trusted == "always" else repository.password
        if self._password is None and trusted != "always":
            self._ask_keyring()
        if self._password is None and (
            trusted == "always" or (trusted == "auto" and repository.pypi_host and _is_in_ci())
        ):
            self._mint()
        if self._password is None and may_prompt and sys.stdin.isatty() and not repository.client_cert:
            self._prompt()
        if not self._password and repository.pypi_host:
            hint = "Set `TWINE_PASSWORD`, use ~/.pypirc or keyring (`truewheel[keyring]`), or use Trusted Publishing."
            raise usage_error(repository.url, "needs an API token, and none was found", hint)
        if self._password:
            self._username = self._username or _TOKEN_USER
            self._secrets.add(self._password)
            self._require_own_host(self._password)
        elif len(self._username or "") >= _SHORTEST_TOKEN:
            # Some indexes take their token as the user name.
            self._secrets.add(self._username or "")
            self._require_own_host(self._username or "")

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Once a session has its own authentication, requests ignores any in an address.
        index = urlsplit(self._repository.index_url or "")
        if index.username and request.method == "GET" and origin(request.url or "") == origin(index.geturl()):
            return self._with_basic_auth(request, unquote(index.username), unquote(index.password or ""))
        # PyPI's lists are public, and a minted token is only good for uploads.
        is_wanted = request.method == "POST" or not (self._repository.pypi_host or self.is_trusted_publishing)
        # With a client certificate, a user name by itself is a leftover.
        has_credentials = self._password or (self._username and not self._repository.client_cert)
        if has_credentials and is_wanted and origin(request.url or "") == origin(self._repository.url):
            if time.time() > self._expires - _RENEW_BEFORE:
                self._mint()
            return self._with_basic_auth(request, self._username or "", self._password or "")
        return request

    def _with_basic_auth(
        self, request: requests.PreparedRequest, username: str, password: str
    ) -> requests.PreparedRequest:
        encoded = base64.b64encode(f"{username}:{password}".encode(errors="surrogateescape")).decode()
        self._secrets.add(encoded)
        request.headers["Authorization"] = f"Basic {encoded}"
        return request

    def redact(self, text: str) -> str:
        """Mask every secret in `text`. What a server says may repeat what we sent."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "****")
        return text

    def _prompt(self) -> None:
        print(f"Credentials for {self._repository.url}", file=sys.stderr)
        try:
            self._username = self._username or input("Username: ")
            self._password = getpass.getpass("API token: " if self._username == _TOKEN_USER else "Password: ")
        except (EOFError, UnicodeError):
            hint = "Type them, or put them in `TWINE_USERNAME` and `TWINE_PASSWORD`."
            raise usage_error(self._repository.url, "no credentials were read at the prompt", hint) from None

    def _ask_keyring(self) -> None:
        try:
            import keyring  # type: ignore[import-not-found, unused-ignore]

            if self._username:
                self._password = keyring.get_password(self._repository.upload_url, self._username)
            elif stored := keyring.get_credential(self._repository.upload_url, None):
                self._username, self._password = stored.username, stored.password
        except Exception:  # Not installed, no backend, or locked: each backend fails in its own way.
            return

    def _require_own_host(self, password: str) -> None:
        """Refuse to send a token of PyPI's or TestPyPI's anywhere else. Such a token names the index that issued it."""
        if not password.startswith(_TOKEN_PREFIX):
            return
        try:
            token = base64.urlsafe_b64decode(password.removeprefix(_TOKEN_PREFIX) + "===")
        except (binascii.Error, ValueError):
            return
        for _, index in public_repositories().values():
            host = urlsplit(index).hostname or ""
            is_issuer = token[_MACAROON_LOCATION_AT - 1 :].startswith(bytes([len(host)]) + host.encode())
            if is_issuer and host != self._repository.pypi_host:
                cause = f"is not {host}, which issued the token, so the token was not sent"
                raise usage_error(self._repository.url, cause, "Use this repository's own credentials.")

    def _mint(self) -> None:
        """Exchange the CI job's OIDC identity for a short-lived upload token (Trusted Publishing)."""
        import id as identity

        hint = "Give the job `id-token: write`, and register it as a trusted publisher of the project."
        url = self._repository.url
        try:
            audience = self._exchange("GET", "/_/oidc/audience").json()["audience"]
            if not (token := identity.detect_credential(audience)):
                raise problem("trusted-publishing", url, "this is not a CI job that has an identity token", hint)
            self._secrets.add(token)
            answer = self._exchange("POST", "/_/oidc/mint-token", {"token": token}).json()
            if "token" not in answer:
                causes = "; ".join(f"{error['code']}: {error['description']}" for error in answer["errors"])
                raise problem("trusted-publishing", url, f"refused the CI job's identity: {self.redact(causes)}", hint)
            self._expires = float(answer.get("expires") or time.time() + _TOKEN_LIFETIME)
        except identity.IdentityError:
            raise problem("trusted-publishing", url, "the CI job could not get an identity token", hint) from None
        except (ValueError, KeyError, TypeError):
            cause = "does not seem to support Trusted Publishing"
            raise problem("trusted-publishing", url, cause, "Use an API token instead.") from None
        self._username, self._password = _TOKEN_USER, str(answer["token"])
        self.is_trusted_publishing = True
        self._secrets.add(self._password)

    def _exchange(self, method: str, path: str, body: dict[str, str] | None = None) -> requests.Response:
        url = urljoin(self._repository.url, path)
        try:
            return self._session.request(
                method, url, json=body, timeout=network.TIMEOUT, allow_redirects=False, auth=lambda r: r
            )
        except requests.RequestException as error:
            raise network.failure(url, error) from None


def _is_in_ci() -> bool:
    return any(os.environ.get(name) for name in _CI_VARIABLES)
