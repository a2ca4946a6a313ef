"""Reads a release from an index, and downloads its wheels one at a time."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from packaging.version import InvalidVersion, Version

from truewheel.analysis.audience import Offer
from truewheel.analysis.releases import latest, offers_of, releases_of
from truewheel.commands.diff.sides import Side, offer_of
from truewheel.errors import problem
from truewheel.errors.hints import INDEX_URL, Hint
from truewheel.util import network
from truewheel.util.digests import digest_of
from truewheel.util.files import scratch_folder
from truewheel.util.network.pages import IndexFile
from truewheel.util.network.retries import retried

_NEWEST_NAMED = 5


def published_side(project: str, version: str, index_url: str | None, stack: ExitStack) -> Side:
    """Return a release on the index at `index_url`, or else on the installer's. The version may be "latest"."""
    index = index_url or network.default_index()
    session = stack.enter_context(network.new_session())
    listed: list[IndexFile] | None = retried(partial(network.list_files, session, index, project))
    releases = releases_of(listed or ())
    wanted = None
    with suppress(InvalidVersion):
        wanted = latest(releases) if version == "latest" else Version(version)
    if wanted is None or wanted not in releases:
        newest = ", ".join(map(str, sorted(releases, reverse=True)[:_NEWEST_NAMED]))
        hint = f"Its newest versions are {newest}." if newest else Hint("Check the name, or give ", INDEX_URL, ".")
        raise problem("no-such-release", f"{project}=={version}", f"is not on {network.redact_url(index)}", hint)
    files = {file.name: file for file in releases[wanted]}
    # Installers pass over a yanked file, unless the whole release is yanked and is asked for by its version.
    usable = [file for file in files.values() if not file.is_yanked] or list(files.values())

    @contextmanager
    def fetch(offer: Offer) -> Iterator[Path]:
        file = files[offer.file_name]
        with scratch_folder() as folder:
            path = folder / file.name
            digests = {"sha256": retried(partial(network.download, session, _with_credentials(file.url, index), path))}
            known = (name for name in file.digests if name in hashlib.algorithms_guaranteed and "shake" not in name)
            for algorithm in known:
                if (digests.get(algorithm) or digest_of(path, algorithm)) != file.digests[algorithm].lower():
                    cause = "does not have the hash that the index lists"
                    raise problem("network", network.redact_url(file.url), cause, "Try again, and check any proxy.")
            yield path

    offers = offers_of(usable)
    if offers and not any(offer.requires_python for offer in offers):
        # Not every index lists it. An installer then reads it in the wheel.
        with fetch(min(offers, key=lambda offer: offer.size or 0)) as path:
            requires_python = offer_of(path).requires_python
        offers = [offer._replace(requires_python=requires_python) for offer in offers]
    has_sdist = any(not file.name.endswith(".whl") for file in usable)
    return Side(f"{project} {wanted}", tuple(offers), has_sdist, is_one_wheel=False, fetch=fetch)


def _with_credentials(url: str, index: str) -> str:
    """Give a file's URL the credentials in the index's, if the two are on one server."""
    file, home = urlsplit(url), urlsplit(index)
    is_same_server = (file.scheme, file.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return file._replace(netloc=home.netloc).geturl() if is_same_server else url
