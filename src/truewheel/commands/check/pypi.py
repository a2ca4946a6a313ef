"""Rules for metadata that installers put up with and PyPI refuses. They apply under `--for pypi`.

PyPI's own are in Warehouse: https://github.com/pypi/warehouse/blob/main/warehouse/forklift/metadata.py
"""

import re
from collections.abc import Iterator
from email.utils import getaddresses
from typing import Any, cast

from packaging.requirements import InvalidRequirement, Requirement

from truewheel.commands.check.subject import Distribution
from truewheel.errors import Finding, new_finding

FIX = "Correct it in pyproject.toml and build again."

_METADATA_VERSIONS = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
_LONGEST_SUMMARY = 512
_LONGEST_URL_LABEL = 32
_MOST_SUGGESTIONS = 20  # Each is a search of all classifiers.
# PyPI escapes most of what a URL may not hold, and does not insist on a host. Square brackets it leaves, and refuses.
_URL = re.compile(r"https?:(?://[^/?#]*(?=[/?#]|\Z))?[^\[\]#]*(?:#.*)?", re.IGNORECASE | re.DOTALL)
_LONGEST_ADDRESS = 254
_MAILBOX_PART = re.compile(r"[\w!#$%&'*+/=?^`{|}~\-\u00a1-\U0010ffff]+")
_DOMAIN_LABEL = re.compile(r"(?!-|(?!xn)..--)[a-z0-9\-\u00a1-\U0010ffff]{1,63}(?<!-)")
# These are set aside for special uses, and get no mail.
_RESERVED_DOMAINS = ("arpa", "invalid", "local", "localhost", "onion", "test")


def local_version(dist: Distribution) -> Iterator[Finding]:
    """Report a local version, such as 1.0+abc, which PyPI refuses."""
    if dist.for_pypi and "+" in dist.version:
        cause = f"has the local version {dist.version}, which PyPI refuses"
        hint = "Build from a clean, tagged commit, or drop the `+` and what follows it."
        yield new_finding("local-version", dist.path.name, cause, hint)


def direct_urls(dist: Distribution) -> Iterator[Finding]:
    """Report distributions that are required, provided or made obsolete by URL, which PyPI refuses."""
    if not dist.for_pypi:
        return
    lines_by_verb = {
        "requires": dist.metadata.get("requires_dist", []),
        "provides": dist.metadata.get("provides_dist", []),
        "obsoletes": dist.metadata.get("obsoletes_dist", []),
    }
    for verb, lines in lines_by_verb.items():
        for requirement in map(_requirement, lines):
            if requirement and requirement.url:  # Not shown: it may hold a token.
                cause = f"{verb} {requirement.name} by URL, which PyPI refuses"
                yield new_finding("direct-url", dist.metadata_file, cause, "Name a released version instead.")


def classifiers(dist: Distribution) -> Iterator[Finding]:
    """Report unknown and deprecated classifiers, which PyPI refuses."""
    if not dist.for_pypi or not (used := dist.metadata.get("classifiers")):
        return
    import difflib

    import trove_classifiers

    refused = [classifier for classifier in dict.fromkeys(used) if classifier not in trove_classifiers.classifiers]
    for number, classifier in enumerate(refused):
        nearest = trove_classifiers.deprecated_classifiers.get(classifier)
        if not nearest and number < _MOST_SUGGESTIONS:
            nearest = difflib.get_close_matches(classifier, trove_classifiers.sorted_classifiers, n=1, cutoff=0.9)
        cause = f"has the classifier `{classifier}`, which PyPI refuses"
        hint = f"Did you mean `{nearest[0]}`?" if nearest else "Remove it. If it is new, upgrade `trove-classifiers`."
        yield new_finding("classifier", dist.metadata_file, cause, hint)


def other_fields(dist: Distribution) -> Iterator[Finding]:
    """Report the URLs, e-mail addresses and other fields that PyPI refuses."""
    if dist.for_pypi:
        fields = cast(dict[str, Any], dist.metadata)
        for fault in (*_url_faults(fields), *_other_faults(fields)):
            yield new_finding("pypi-metadata", dist.metadata_file, f"has {fault}, which PyPI refuses", FIX)


def _url_faults(fields: dict[str, Any]) -> Iterator[str]:
    for label, url in fields.get("project_urls", {}).items():
        if not label:
            yield "a Project-URL with no label"
        elif len(label) > _LONGEST_URL_LABEL:
            yield f"the URL label `{label}`, longer than {_LONGEST_URL_LABEL} characters"
        if not _URL.fullmatch(url):
            yield f"a malformed URL for {label}"
    for key in ("home_page", "download_url"):
        if fields.get(key) and not _URL.fullmatch(fields[key]):
            yield f"a malformed URL for {key}"


def _other_faults(fields: dict[str, Any]) -> Iterator[str]:
    for key in ("author_email", "maintainer_email"):
        # PyPI reads the field as one address, and passes over a list or anything else that is not one.
        addresses = [address for _, address in getaddresses([fields.get(key, "")])]
        if len(addresses) == 1 and addresses[0] and not _is_email_address(addresses[0]):
            yield f"the invalid e-mail address `{addresses[0]}`"
    for key, name in (("provides_dist", "Provides-Dist"), ("obsoletes_dist", "Obsoletes-Dist")):
        if not all(map(_requirement, fields.get(key, ()))):
            yield f"a {name} that is not written like a requirement"
    if len(fields.get("summary", "")) > _LONGEST_SUMMARY:
        yield f"a summary of over {_LONGEST_SUMMARY} characters"
    if fields.get("metadata_version") not in _METADATA_VERSIONS:
        yield f"Metadata-Version {fields.get('metadata_version')}"


def _is_email_address(address: str) -> bool:
    """Return whether mail from anywhere could be sent to `address`, going by its form."""
    mailbox, _, domain = address.lower().rpartition("@")
    labels = domain.split(".")
    if len(address) > _LONGEST_ADDRESS or len(labels) < 2 or labels[-1] in _RESERVED_DOMAINS:
        return False
    is_well_formed = all(map(_MAILBOX_PART.fullmatch, mailbox.split("."))) and all(map(_DOMAIN_LABEL.fullmatch, labels))
    return is_well_formed and not domain[-1].isdigit()


def _requirement(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


RULES = (local_version, direct_urls, classifiers, other_fields)
