"""Where to upload, from the options, the TWINE_* variables and .pypirc."""

import configparser
import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from truewheel import network
from truewheel.config import unknown_key
from truewheel.errors import misuse
from truewheel.text import decode_saved

_DEFAULT_PORTS = {"http": 80, "https": 443}
_KEYS = ("repository", "username", "password", "ca_cert", "client_cert")


@dataclass(frozen=True)
class Access:
    """What the caller says of a repository. Whatever is None comes from elsewhere."""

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
    url: str  # Never with credentials in it.
    index_url: str | None
    pypi_host: str | None  # For PyPI and TestPyPI: the host that their tokens name.
    username: str | None
    password: str | None = field(repr=False)
    cert: str | None
    client_cert: str | None
    allow_http: bool

    def index_candidates(self) -> list[str]:
        """Where the usual servers keep their file lists: Warehouse and Azure, devpi, and the rest."""
        base = self.url.rstrip("/")
        if self.index_url:
            return [self.index_url]
        if base.endswith(("/legacy", "/upload")):
            return [f"{base.rpartition('/')[0]}/simple/"]
        return [f"{base}/simple/", f"{base}/+simple/"]


def public_repositories() -> dict[str, tuple[str, str]]:
    """PyPI's and TestPyPI's upload address and index."""
    index = network.pypi_index()
    host = urlsplit(index).hostname
    return {
        "pypi": (f"https://upload.{host}/legacy/", index),
        "testpypi": (f"https://test.{host}/legacy/", f"https://test.{host}/simple/"),
    }


def with_environment(access: Access) -> Access:
    names = ("repository", "repository_url", "username", "password", "cert")
    ambient = {name: os.environ.get(f"TWINE_{name.upper()}") or None for name in names if getattr(access, name) is None}
    if access.repository:
        ambient.pop("repository_url", None)  # A repository that is named outright wins over a variable.
    return Access(**{**vars(access), **ambient})


def find_repository(access: Access) -> Repository:
    name = access.repository or "pypi"
    if url := access.repository_url or (name if "://" in name else None):
        section: Mapping[str, str] = {}
    else:
        section = _section(name, access.config_file)
        url = section["repository"]
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in _DEFAULT_PORTS and bool(origin(url)[1])
    except ValueError:
        is_sound = False
    if not is_sound:
        raise misuse(
            "repository", "its address is not an http or https URL", "Write it like https://example.org/legacy/."
        )
    index = _public_index(url)
    repository = Repository(
        url=parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
        index_url=access.index_url or index,
        pypi_host=urlsplit(index).hostname if index else None,
        username=access.username
        or unquote(parts.username or "")
        or ("__token__" if index else section.get("username")),
        password=access.password or unquote(parts.password or "") or section.get("password") or None,
        cert=_existing(access.cert or section.get("ca_cert")),
        client_cert=_existing(access.client_cert or section.get("client_cert")),
        allow_http=access.allow_http,
    )
    for address in filter(None, (url, access.index_url if "@" in (access.index_url or "") else None)):
        if address.lower().startswith("http:") and not is_loopback(address) and not access.allow_http:
            cause = "is plain HTTP, so credentials would travel in the clear"
            raise misuse(
                network.public(address), cause, "Use https, or pass --allow-http for a network that you trust."
            )
    return repository


def _public_index(url: str) -> str | None:
    """PyPI's or TestPyPI's index, if `url` is on one of their hosts."""
    if "pypi" not in origin(url)[1]:
        return None  # Spares a private index the slow import that knows their addresses.
    hosts = {
        origin(address)[1:]: index for upload, index in public_repositories().values() for address in (upload, index)
    }
    return hosts.get(origin(url)[1:])


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS.get(parts.scheme, 0)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _existing(path: str | None) -> str | None:
    if path and not os.path.exists(path := os.path.expanduser(path)):
        raise misuse(path, "is named as a certificate, but does not exist", "Check the path.")
    return path or None


def _section(name: str, config_file: str | None) -> dict[str, str]:
    file = Path(config_file or "~/.pypirc").expanduser()
    parser = _read_pypirc(file) if config_file or file.exists() else configparser.RawConfigParser()
    defaults = {known: {"repository": upload} for known, (upload, _) in public_repositories().items()}
    sections = {
        section.strip(): section for section in parser.sections() if section not in ("distutils", "server-login")
    }
    if name not in sections and name not in defaults:
        raise unknown_key(str(file), name, {*sections, *defaults}, "repository")
    values = defaults.get(name, {})
    for section in ("server-login", sections.get(name, "")):
        values |= {
            key: _as_meant(key, parser.get(section, key)) for key in _KEYS if parser.has_option(section or "-", key)
        }
    if not values.get("repository"):
        raise misuse(
            file, f"[{name}] has no repository address", "Add a line like repository = https://example.org/legacy/."
        )
    return values


def _read_pypirc(file: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_file(decode_saved(file.read_bytes()).splitlines())
    except OSError as error:
        raise misuse(file, f"cannot be read: {error.strerror}", "Check the path and its permissions.") from None
    except configparser.Error as error:
        # The parser's own message quotes the line, which may be the one with the token.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [("?",)])[0][0]
        raise misuse(
            file, f"line {line} cannot be read", "Each line is `key = value`, under a heading such as [pypi]."
        ) from None
    return parser


def _as_meant(key: str, value: str) -> str:
    """People add quotes and trailing comments. A password that is not a token may really hold those."""
    bare = re.sub(r"\s+[#;].*", "", value.strip(), flags=re.DOTALL)
    bare = bare[1:-1] if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in "\"'" else bare
    return value.strip() if key == "password" and not bare.startswith("pypi-") else bare
