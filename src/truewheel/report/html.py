"""show --html: one page that needs no network. The data goes in as JSON, and the script sets only text."""

import base64
import hashlib
import json
from collections import Counter
from importlib import resources

from truewheel.report.as_json import to_json
from truewheel.results.show import ShowResult
from truewheel.wheel.library_names import name_and_version, without_hashes


def html_page(result: ShowResult) -> str:
    """Return the whole page for `result`, with its style, script and data inside it."""
    page, colours, style, script = (
        (resources.files(__package__) / "page" / name).read_text("utf-8")
        for name in ("page.html", "colours.css", "page.css", "page.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, nothing in the data can end its element.
    data = f'{{"report": {to_json(result)}, "labels": {json.dumps(_labels(result))}}}'.replace("<", "\\u003c")
    page = page.replace("@STYLE@", colours + style).replace("@DIGEST@", digest).replace("@SCRIPT@", script)
    head, _, tail = page.partition("@DATA@")
    return head + data + tail


def _labels(result: ShowResult) -> dict[str, str]:
    """Map each file name to the library's own name. Files that share one keep the version that tells them apart."""
    own = {library.name: name_and_version(library.name)[0] for library in result.libraries}
    uses = Counter(own.values())
    return {name: label if uses[label] == 1 else without_hashes(name) for name, label in own.items()}
