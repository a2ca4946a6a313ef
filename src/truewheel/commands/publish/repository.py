"""Where to upload, from the options, the TWINE_* variables and .pypirc."""

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from truewheel.commands.publish import pypirc
from truewheel.errors import usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.util import network

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PUBLIC_NAMES = ("pypi", "testpypi")
_NO_LIST = "none"


@dataclass(frozen=True)
class Access:
    """The caller's options for reaching a repository. Whatever is None comes from a variable or from .pypirc."""

    repository: str | None = None
    repository_url: str | None = None
    index_url: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    cert: str | None = None
    client_cert: str | None = None
    config_file: str | None = None
    allow_http: bool = False


@dataclass(frozen=True)
class Repository:
    """A repository's URLs, credentials and certificates, once every source has been read."""

    url: str  # As it may be shown: without credentials or a query.
    query: str = field(repr=False)
    index_url: str | None = field(repr=False)
    pypi_host: str | None  # For PyPI and TestPyPI: the host that their tokens name.
    username: str | None
    password: str | None = field(repr=False)
    cert: str | None
    client_cert: str | None
    allow_http: bool

    @property
    def upload_url(self) -> str:
        """The URL to post files to, with its query. It may hold a token, so messages show `url`."""
        return self._with_query(self.url)

    def index_candidates(self) -> list[str]:
        """Return where the file list may be: the given one, or those of Warehouse, Azure, devpi and others."""
        base = self.url.rstrip("/")
        if self.index_url:
            return [] if self.index_url == _NO_LIST else [self.index_url]
        if base.endswith(("/legacy", "/upload")):
            return [self._with_query(f"{base.rpartition('/')[0]}/simple/")]
        return [self._with_query(f"{base}/{folder}/") for folder in ("simple", "+simple")]

    def _with_query(self, url: str) -> str:
        return f"{url}?{self.query}" if self.query else url


def public_repositories() -> dict[str, tuple[str, str]]:
    """Return the upload URL and the index URL of PyPI and of TestPyPI, by their names in .pypirc."""
    index = network.pypi_index()
    host = urlsplit(index).hostname
    return {
        "pypi": (f"https://upload.{host}/legacy/", index),
        "testpypi": (f"https://test.{host}/legacy/", f"https://test.{host}/simple/"),
    }


def with_environment(access: Access) -> Access:
    """Fill in what `access` leaves open from the TWINE_* variables."""
    names = ("repository", "repository_url", "username", "password", "cert")
    from_variables = {
        name: os.environ.get(f"TWINE_{name.upper()}") or None for name in names if getattr(access, name) is None
    }
    if access.repository:
        from_variables.pop("repository_url", None)  # A repository that is named outright wins over a variable.
    return Access(**{**vars(access), **from_variables})


def find_repository(access: Access) -> Repository:
    """Resolve `access` to a repository, reading .pypirc unless a URL is given."""
    name = access.repository or "pypi"
    if url := access.repository_url or (name if "://" in name else None):
        section: Mapping[str, str] = {}
    else:
        section = _section(name, access.config_file)
        url = section["repository"]
    _require_url(url, "repository", "legacy")
    if access.index_url and access.index_url != _NO_LIST:
        _require_url(access.index_url, "--index-url", "simple")
    parts = urlsplit(url)
    index = _public_index(url)
    default_username = "__token__" if index else section.get("username")
    # An empty password is one, except for PyPI, where it is a CI secret that was never set.
    passwords = (access.password, parts.password and unquote(parts.password), section.get("password"))
    repository = Repository(
        url=network.redact_url(url),
        query=parts.query,
        index_url=access.index_url or index,
        pypi_host=urlsplit(index).hostname if index else None,
        username=access.username or unquote(parts.username or "") or default_username,
        password=next((password for password in passwords if password or (password == "" and not index)), None),
        cert=_certificate_path(access.cert or section.get("ca_cert")),
        client_cert=_certificate_path(access.client_cert or section.get("client_cert")),
        allow_http=access.allow_http,
    )
    if not access.allow_http:
        _refuse_plain_http(url)
        # The index's URL only matters if it holds credentials of its own.
        if access.index_url and ("@" in access.index_url or "?" in access.index_url):
            _refuse_plain_http(access.index_url)
    return repository


def _refuse_plain_http(url: str) -> None:
    if url.lower().startswith("http:") and not is_loopback(url):
        cause = "is plain HTTP, so credentials would travel in the clear"
        hint = Hint("Use https. On a network that you trust, allow plain HTTP with ", Option("--allow-http"), ".")
        raise usage_error(network.redact_url(url), cause, hint)


def _require_url(url: str, where: str, example: str) -> None:
    """Refuse a URL that is not valid HTTP or HTTPS.

    The message leaves the URL out: in a malformed one, nothing tells where the credentials are.
    """
    try:
        scheme, host, _ = origin(url)
        is_valid = scheme in _DEFAULT_PORTS and bool(host.encode("idna")) and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid or " " in url:
        hint = f"Write it like `https://example.org/{example}/`."
        raise usage_error(where, "is not a valid HTTP or HTTPS URL", hint)


def _public_index(url: str) -> str | None:
    """Return PyPI's or TestPyPI's index if `url` is on one of their hosts, or else None."""
    if "pypi" not in origin(url)[1]:
        return None  # Spares a private index the import that knows their addresses.
    hosts = {
        origin(address)[1:]: index for upload, index in public_repositories().values() for address in (upload, index)
    }
    return hosts.get(origin(url)[1:])


def origin(url: str) -> tuple[str, str, int]:
    """Return the scheme, host and port of `url`."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS.get(parts.scheme, 0)


def is_loopback(url: str) -> bool:
    """Return whether `url` points at this machine's loopback interface."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _certificate_path(path: str | None) -> str | None:
    if path and not os.path.exists(path := os.path.expanduser(path)):
        raise usage_error(path, "is named as a certificate, but does not exist", "Check the path.")
    return path or None


def _section(name: str, config_file: str | None) -> dict[str, str]:
    file = Path(os.path.expanduser(config_file or "~/.pypirc"))
    values = pypirc.read_section(file, name, must_exist=bool(config_file), built_in=_PUBLIC_NAMES)
    if name in _PUBLIC_NAMES and "repository" not in values:
        values["repository"] = public_repositories()[name][0]
    if not values.get("repository"):
        hint = "Add a line like `repository = https://example.org/legacy/`."
        raise usage_error(file, f"[{name}] has no `repository` URL", hint)
    return values
