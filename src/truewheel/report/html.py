"""show --html: one page that needs no network. The data goes in as JSON, and the script sets only text."""

import base64
import hashlib
from importlib import resources

from truewheel.report.as_json import to_json
from truewheel.results import ShowResult


def html_page(result: ShowResult) -> str:
    """Return the whole page for `result`, with its style, script and data inside it."""
    page, style, script = (
        (resources.files(__package__) / "page" / name).read_text("utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, nothing in the data can end its element.
    data = to_json(result).replace("<", "\\u003c")
    page = page.replace("@STYLE@", style).replace("@DIGEST@", digest).replace("@SCRIPT@", script)
    head, _, tail = page.partition("@DATA@")
    return head + data + tail
