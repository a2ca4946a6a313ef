"""Downloads pinned files of published projects, for the scripts. Tests cannot reach an index."""

import hashlib
from urllib.parse import unquote, urlsplit

from support.rigs import REPOSITORY
from truewheel.util import network


def download(pypi, sha256):
    """Return the index's file of the project `pypi` that has this hash, downloading it unless it is there."""
    folder = REPOSITORY / "build/downloads" / sha256
    for path in folder.glob("*"):
        if hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
            return path
    folder.mkdir(parents=True, exist_ok=True)
    with network.new_session() as session:
        files = network.list_files(session, network.default_index(), pypi.partition("==")[0]) or []
        urls = [file.url for file in files if file.digests.get("sha256") == sha256]
        assert urls, f"the index has no file of {pypi} with the sha256 {sha256}"
        path = folder / unquote(urlsplit(urls[0]).path).rpartition("/")[2]
        assert network.download(session, urls[0], path) == sha256, f"{path.name} does not have its pinned sha256"
    return path
