"""Parses a project's page of the simple repository API, as HTML (PEP 503) or JSON (PEP 691).

The libraries for this do not fit. pypi-simple brings pydantic and is slow to import. mousebender ignores
`<base href>` and a link's text, and fails on a fragment that is not a hash.
"""

import json
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urldefrag, urljoin

from truewheel.errors import FormatError


class IndexFile(NamedTuple):
    """A file that an index lists: its name, its absolute URL, its digests by algorithm, and what else it tells."""

    name: str
    url: str
    digests: dict[str, str]
    requires_python: str = ""
    is_yanked: bool = False
    size: int | None = None  # Only JSON has these two (PEP 700).
    upload_time: str = ""  # In ISO 8601.


def read_page(content_type: str, content: bytes, url: str) -> list[IndexFile] | None:
    """Return the files on the page from `url`, or None for a content type that no index uses.

    Raises FormatError if the page is malformed.
    """
    try:
        if content_type == "application/vnd.pypi.simple.v1+json":
            return [_json_file(entry, url) for entry in json.loads(content)["files"]]
        if content_type in ("text/html", "application/vnd.pypi.simple.v1+html"):
            links = _LinkParser(url)
            links.feed(content.decode(errors="replace"))
            return links.files
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError):  # The last is HTMLParser's.
        raise FormatError("it is not a file list") from None
    return None


def _json_file(entry: dict[str, Any], page_url: str) -> IndexFile:
    digests = {algorithm: str(digest) for algorithm, digest in entry["hashes"].items()}
    size = entry.get("size")
    return IndexFile(
        name=str(entry["filename"]),
        url=urljoin(page_url, entry["url"]),
        digests=digests,
        requires_python=str(entry.get("requires-python") or ""),
        is_yanked=bool(entry.get("yanked")),
        size=size if isinstance(size, int) and 0 <= size < 1 << 60 else None,
        upload_time=str(entry.get("upload-time") or ""),
    )


class _LinkParser(HTMLParser):
    """Collects a page's links as files, each named by the link's text."""

    def __init__(self, base: str) -> None:
        super().__init__()
        self.files: list[IndexFile] = []
        self._base = base
        self._is_in_link = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if not (href := attributes.get("href")):
            return
        if tag == "base":
            self._base = urljoin(self._base, href)
        elif tag == "a":
            url, fragment = urldefrag(urljoin(self._base, href))
            pythons = attributes.get("data-requires-python") or ""
            self.files.append(IndexFile("", url, dict(parse_qsl(fragment)), pythons, "data-yanked" in attributes))
            self._is_in_link = True

    def handle_data(self, data: str) -> None:
        if self._is_in_link:
            self.files[-1] = self.files[-1]._replace(name=(self.files[-1].name + data).strip())

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._is_in_link = False
