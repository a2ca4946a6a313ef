"""HTTP: a session, an index's file list, and downloads."""

import hashlib
import re
import ssl
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from http.client import responses
from pathlib import Path
from urllib.parse import urljoin, urlsplit, urlunsplit

import requests
from packaging.utils import canonicalize_name

from truewheel._version import __version__
from truewheel.errors import Finding, FormatError, TruewheelError, new_finding, problem
from truewheel.util.network.pages import IndexFile, read_page

TIMEOUT = (15, 300)  # Seconds to connect, and to wait for each read.

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.1"
_CHUNK = 1 << 20
_MAX_REDIRECTS = 5
_TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_NO_PAGES = (HTTPStatus.BAD_REQUEST, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.GONE, HTTPStatus.NOT_IMPLEMENTED)
AUTH_FAILURES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class TransientError(TruewheelError):
    """A failure that may pass on another attempt, after `retry_after` seconds if the server said so."""

    def __init__(self, *findings: Finding, retry_after: float | None = None) -> None:
        super().__init__(*findings)
        self.retry_after = retry_after


class ForbiddenError(TruewheelError):
    """The server wants other credentials."""


class NoIndexError(TruewheelError):
    """What answers at that address is not a package index."""


def new_session() -> requests.Session:
    """Return an HTTP session that identifies itself as truewheel."""
    session = requests.Session()
    session.headers["User-Agent"] = f"truewheel/{__version__}"
    return session


def pypi_index() -> str:
    """Return the URL of PyPI's simple index."""
    from distlib.index import DEFAULT_INDEX

    return urljoin(DEFAULT_INDEX, "/simple/")


def default_index() -> str:
    """Return the URL of the index that uv or pip is set to use, or else PyPI's."""
    from truewheel.util.network.installers import configured_index

    return configured_index() or pypi_index()


def redact_url(url: str) -> str:
    """Return `url` as it may be shown: without its credentials, query and fragment."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "(a malformed address)"
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment=""))


def failure(url: str, error: Exception) -> TruewheelError:
    """Turn a request's exception into an error that shows no credentials. It is transient if a retry may help."""
    hint = "Check the address, the network and any proxy."
    if (response := getattr(error, "response", None)) is not None:
        # The standard phrase, because the server's own may repeat the credentials.
        cause = f"answered {response.status_code} {responses.get(response.status_code, '')}".strip()
        return refusal(response, new_finding("network", redact_url(url), cause, hint))
    # The exception's own text repeats the address, credentials and all, so only its innermost cause is used.
    innermost: BaseException = error
    while inner := innermost.__cause__ or innermost.__context__ or _wrapped(innermost):
        innermost = inner
    cause = f"cannot be reached: {getattr(innermost, 'strerror', None) or type(innermost).__name__}"
    if isinstance(innermost, ssl.SSLCertVerificationError):
        hint = "Name the issuer's certificate in `REQUESTS_CA_BUNDLE`, or with `--cert FILE` when publishing."
        return problem("network", redact_url(url), cause, hint)
    if url.startswith("https:") and isinstance(innermost, ssl.SSLError | ConnectionResetError | BrokenPipeError):
        hint += " If the server wants a client certificate, `publish` takes one with `--client-cert FILE`."
    # An end in mid-stream is a dropped connection. Any other TLS failure will be the same next time.
    is_final = isinstance(error, ValueError) or (
        isinstance(innermost, ssl.SSLError) and not isinstance(innermost, ssl.SSLEOFError)
    )
    finding = new_finding("network", redact_url(url), cause, hint)
    return TruewheelError(finding) if is_final else TransientError(finding)


def _wrapped(error: BaseException) -> BaseException | None:
    return next((argument for argument in error.args if isinstance(argument, BaseException)), None)


def refusal(response: requests.Response, finding: Finding) -> TruewheelError:
    """Wrap `finding` in the kind of error that the response's status calls for."""
    status = response.status_code
    if status in _NO_PAGES:
        return NoIndexError(finding)
    if status in _TRY_AGAIN or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return TransientError(finding, retry_after=_seconds_to_wait(response.headers.get("Retry-After", "")))
    return ForbiddenError(finding) if status in AUTH_FAILURES else TruewheelError(finding)


def asks_for_password(response: requests.Response) -> bool:
    """Return whether the response is a login page."""
    return bool(re.search(rb"(?i)<input[^<>]{0,500}type=.?password", response.content))


def list_files(session: requests.Session, index: str, project: str) -> list[IndexFile] | None:
    """Return the files that `index` lists for `project`, or None if it does not know the project."""
    url = _url_below(index, f"{canonicalize_name(project)}/")
    if (response := _get_page(session, url, stream=False)) is None:
        return None
    if asks_for_password(response):
        raise ForbiddenError(new_finding("network", redact_url(url), "is a login page", "Check the credentials."))
    content_type = response.headers.get("Content-Type", "text/html").partition(";")[0].strip().lower()
    cause = "is not a package index's file list"
    not_a_list = new_finding("network", redact_url(url), cause, "Check the index's address.")
    try:
        files = read_page(content_type, response.content, response.url)
    except FormatError:
        raise TruewheelError(not_a_list) from None
    if files is None:
        raise NoIndexError(not_a_list)
    return files


def has_page(session: requests.Session, index: str) -> bool:
    """Return whether an index is at this URL. Its list of projects may be huge or private, and is not read."""
    try:
        response = _get_page(session, _url_below(index, ""), stream=True)
    except (NoIndexError, ForbiddenError):
        return False
    if response is not None:
        response.close()
    return response is not None


def download(session: requests.Session, url: str, path: Path, on_chunk: Callable[[int], None] | None = None) -> str:
    """Save `url` to `path`, and return its SHA-256 in hex. `on_chunk` is told the bytes so far, and may raise."""
    digest = hashlib.sha256()
    try:
        with session.get(url, stream=True, timeout=TIMEOUT, headers={"Accept-Encoding": "identity"}) as response:
            response.raise_for_status()
            with path.open("wb") as file:
                for chunk in response.iter_content(_CHUNK):
                    digest.update(chunk)
                    file.write(chunk)
                    if on_chunk:
                        on_chunk(file.tell())
    except requests.RequestException as error:
        raise failure(url, error) from None
    return digest.hexdigest()


def _url_below(index: str, name: str) -> str:
    address, separator, query = index.partition("?")
    return f"{address.rstrip('/')}/{name}{separator}{query}"


def _get_page(session: requests.Session, url: str, *, stream: bool) -> requests.Response | None:
    """Fetch a page of an index. Return None if it is not there, or redirects to another host."""
    headers = {"Accept": _ACCEPT, "Cache-Control": "no-cache"}
    get = partial(session.get, headers=headers, timeout=TIMEOUT, allow_redirects=False, stream=stream)
    try:
        response = get(url)
        # Some servers send a project that they lack on to PyPI, whose files are not theirs.
        for _ in range(_MAX_REDIRECTS):
            if not response.next or urlsplit(response.next.url or "").netloc != urlsplit(response.url).netloc:
                break
            response = get(response.next.url or "")
        if response.status_code == HTTPStatus.NOT_FOUND or response.is_redirect:
            response.close()
            return None
        if not response.ok:
            response.close()
            response.raise_for_status()
    except (requests.RequestException, ValueError) as error:
        raise failure(url, error) from None
    return response


def _seconds_to_wait(retry_after: str) -> float | None:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None
