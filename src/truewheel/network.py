"""HTTP: a session, an index's file list, and downloads."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit, urlunsplit

import requests

from truewheel._version import __version__
from truewheel.errors import TruewheelError, problem

TIMEOUT = (15, 300)  # Seconds to connect, and to wait for each read.

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.1"
_CHUNK = 1 << 20


class IndexFile(NamedTuple):
    name: str
    url: str
    digests: dict[str, str]


def new_session() -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = f"truewheel/{__version__}"
    return session


def pypi_index() -> str:
    import pypi_simple

    return pypi_simple.PYPI_SIMPLE_ENDPOINT


def default_index() -> str:
    """The one that the user's installer reads."""
    names = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    return next(filter(None, map(os.environ.get, names)), None) or pypi_index()


def public(url: str) -> str:
    """An address as it may be shown: without its credentials and its query."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "(a malformed address)"
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment=""))


def failure(url: str, error: Exception) -> TruewheelError:
    response = getattr(error, "response", None)
    # The exception's own text repeats the address, credentials and all, so only its innermost cause is used.
    innermost: BaseException = error
    while inner := innermost.__cause__ or innermost.__context__:
        innermost = inner
    detail = getattr(innermost, "strerror", None) or type(innermost).__name__
    cause = (
        f"answered {response.status_code} {response.reason}" if response is not None else f"cannot be reached: {detail}"
    )
    hint = (
        "Pass the issuer's certificate with --cert."
        if isinstance(error, requests.exceptions.SSLError)
        else "Check the address, the network and any proxy."
    )
    return problem("network", public(url), cause, hint)


def list_files(session: requests.Session, index: str, project: str) -> list[IndexFile] | None:
    """None if the index does not know the project."""
    url = f"{index.rstrip('/')}/{re.sub(r'[-_.]+', '-', project).lower()}/"
    headers = {"Accept": _ACCEPT, "Cache-Control": "no-cache"}
    try:
        response = session.get(url, headers=headers, timeout=TIMEOUT, allow_redirects=False)
        # Some servers send a project that they lack on to PyPI, whose files are not theirs.
        if response.next and urlsplit(response.next.url or "").netloc == urlsplit(response.url).netloc:
            response = session.get(response.next.url or "", headers=headers, timeout=TIMEOUT, allow_redirects=False)
        if response.status_code == requests.codes.not_found or response.is_redirect:
            return None
        response.raise_for_status()
    except requests.RequestException as error:
        raise failure(url, error) from None
    import pypi_simple  # Slow, so not before there is a page to read.

    try:
        page = pypi_simple.ProjectPage.from_response(response, project)
    except (ValueError, pypi_simple.UnsupportedContentTypeError, pypi_simple.UnsupportedRepoVersionError):
        raise problem(
            "network", public(url), "is not a package index's file list", "Check the index's address."
        ) from None
    return [IndexFile(package.filename, package.url, package.digests) for package in page.packages]


def download(session: requests.Session, url: str, path: Path) -> str:
    """Returns the SHA-256."""
    digest = hashlib.sha256()
    try:
        with session.get(url, stream=True, timeout=TIMEOUT, headers={"Accept-Encoding": "identity"}) as response:
            response.raise_for_status()
            with path.open("wb") as file:
                for chunk in response.iter_content(_CHUNK):
                    digest.update(chunk)
                    file.write(chunk)
    except requests.RequestException as error:
        raise failure(url, error) from None
    return digest.hexdigest()
