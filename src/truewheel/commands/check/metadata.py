"""Rules for core metadata, in wheels and sdists alike."""

import io
import re
from collections.abc import Iterator
from email.utils import getaddresses
from typing import Any, cast

from packaging.metadata import ExceptionGroup, Metadata, RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version

from truewheel.commands.check.subject import Distribution
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.util.limits import MIB
from truewheel.util.text import human_size
from truewheel.wheel.headers import strip_leading_blanks
from truewheel.wheel.wheelfile import Wheel

_FIX = "Correct it in pyproject.toml and build again."
_PYPI_FILE_LIMIT = 100 * MIB
_PYPI_METADATA_VERSIONS = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
_BEFORE_LICENSE_FILES = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "2.3")
_LONGEST_SUMMARY = 512
_LONGEST_URL_LABEL = 32
_URL = re.compile(r"https?://[^\s/?#]+([/?#]\S*)?", re.IGNORECASE)
_HUGE_NUMBER = re.compile(r"(?<!\d)\d{1000}")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")


def parse(content: bytes) -> tuple[RawMetadata, dict[str, list[str]]]:
    """Parse METADATA or PKG-INFO, and return the fields that could be read and those that could not."""
    raw, unparsed = parse_email(strip_leading_blanks(content).replace(b"\r\n", b"\n"))
    if raw.get("metadata_version") in _BEFORE_LICENSE_FILES:
        raw.pop("license_files", None)  # setuptools wrote this field early, with another meaning.
    # Python refuses to convert a huge number, with an error that none of packaging's parsers expects.
    for field, value in list(raw.items()):
        if field != "description" and _HUGE_NUMBER.search(str(value)):
            unparsed[field] = [str(cast(dict[str, Any], raw).pop(field))]
    return raw, unparsed


def bad_first_line(file: str, hint: str) -> Finding:
    """Make the finding for a metadata file that starts with a byte order mark or a blank line."""
    cause = "opens with a byte order mark or a blank line, so installers cannot read it"
    return new_finding("bad-metadata", file, cause, hint)


def from_wheel(wheel: Wheel, settings: Settings, for_pypi: bool) -> Distribution:
    """Read a wheel's metadata into a `Distribution`."""
    archive, file = wheel.archive, f"{wheel.dist_info}/METADATA"
    raw, unparsed = parse(archive.read_small(file))
    return Distribution(
        path=archive.path,
        size=archive.size,
        name=wheel.name.distribution,
        version=wheel.name.version,
        is_sdist=False,
        metadata_file=file,
        metadata=raw,
        unparsed=unparsed,
        license_folder=f"{wheel.dist_info}/licenses",
        members=archive.members.keys(),
        max_size=settings.max_size,
        for_pypi=for_pypi,
        variant_of=wheel.manifest.variant_of,
    )


def valid_fields(dist: Distribution) -> Iterator[Finding]:
    """Report fields that are unknown, repeated or invalid, or that exclude each other."""
    causes = [f"has the unknown, repeated or malformed field {field}" for field in dist.unparsed]
    try:
        Metadata.from_raw(dist.metadata, validate=True)
    except ExceptionGroup as group:
        causes += [f"is invalid: {error}" for error in group.exceptions]
    if "license" in dist.metadata and "license_expression" in dist.metadata:
        causes.append("has both License and License-Expression, which exclude each other")
    return (new_finding("bad-metadata", dist.metadata_file, cause, _FIX) for cause in causes)


def matches_file_name(dist: Distribution) -> Iterator[Finding]:
    """Report a name or version that differs from the file name's."""
    name, version = dist.metadata.get("name", dist.name), dist.metadata.get("version", dist.version)
    is_same_name = canonicalize_name(name) == canonicalize_name(dist.name)
    is_same_version = canonicalize_version(version) == canonicalize_version(dist.version)
    if not (is_same_name and is_same_version):
        cause = f"is for {name} {version}, but the file name says {dist.name} {dist.version}"
        yield new_finding("file-name", dist.metadata_file, cause, "Do not rename distributions; build again instead.")


def placeholder_version(dist: Distribution) -> Iterator[Finding]:
    """Report the version that a backend falls back to. Only a warning, since a name may be reserved with it."""
    if re.match(r"0\.0\.0(?![\d]|\.\d)", dist.version):
        cause = f"has the version {dist.version}, which usually means that the build did not find the real one"
        hint = "Check where the project's version comes from. An SDK's wrapper sets `version` in `[tool.truewheel]`."
        yield new_finding("placeholder-version", dist.path.name, cause, hint)


def license_files(dist: Distribution) -> Iterator[Finding]:
    """Report each License-File that is not in the archive."""
    for path in dist.metadata.get("license_files", ()):
        if f"{dist.license_folder}/{path}" not in dist.members:
            cause = f"names the License-File {path}, but there is no {dist.license_folder}/{path}"
            yield new_finding("license-file", dist.metadata_file, cause, "Check `license-files` in pyproject.toml.")


def description(dist: Distribution) -> Iterator[Finding]:
    """Report a reStructuredText description that does not render. Markdown and plain text always do."""
    markup = dist.metadata.get("description", "")
    content_type = dist.metadata.get("description_content_type", "text/x-rst")
    if markup.strip() and content_type.strip().lower().startswith("text/x-rst"):
        from readme_renderer import rst

        complaints = io.StringIO()
        if rst.render(markup, stream=complaints) is None:
            first = re.sub(r"^<string>:(\d+):", r"line \1:", complaints.getvalue().strip().partition("\n")[0])
            cause = f"has a description that does not render as reStructuredText: {first}"
            hint = "Fix the markup. If it is Markdown, declare its content type as `text/markdown`."
            yield new_finding("description", dist.metadata_file, cause, hint)


def size(dist: Distribution) -> Iterator[Finding]:
    """Report a file that is larger than `max-size` or, if that is not set, than PyPI's usual limit."""
    limit, hint = dist.max_size, "`truewheel show` tells where the bytes go."
    if limit is None and dist.for_pypi:
        limit = _PYPI_FILE_LIMIT
        max_size = Option("--max-size", placeholder="SIZE")
        hint = Hint(hint, " If PyPI has raised this project's limit, give it with ", max_size, ".")
    if limit is not None and dist.size > limit:
        cause = f"is {human_size(dist.size)} ({dist.size:,} bytes), over the limit of {human_size(limit)}"
        yield new_finding("too-large", dist.path.name, cause, hint)


def local_version(dist: Distribution) -> Iterator[Finding]:
    """Report a local version, such as 1.0+abc, which PyPI refuses."""
    if dist.for_pypi and "+" in dist.version:
        cause = f"has the local version {dist.version}, which PyPI refuses"
        hint = "Build from a clean, tagged commit, or drop the `+` and what follows it."
        yield new_finding("local-version", dist.path.name, cause, hint)


def direct_urls(dist: Distribution) -> Iterator[Finding]:
    """Report requirements that are given by URL, which PyPI refuses."""
    if not dist.for_pypi:
        return
    for line in dist.metadata.get("requires_dist", ()):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # valid_fields reports it.
        if requirement.url:  # Not shown: it may hold a token.
            cause = f"requires {requirement.name} by URL, which PyPI refuses"
            yield new_finding("direct-url", dist.metadata_file, cause, "Depend on a released version instead.")


def classifiers(dist: Distribution) -> Iterator[Finding]:
    """Report unknown and deprecated classifiers, which PyPI refuses."""
    if not dist.for_pypi or not (used := dist.metadata.get("classifiers")):
        return
    import difflib

    import trove_classifiers

    for classifier in used:
        if classifier in trove_classifiers.classifiers:
            continue
        nearest = trove_classifiers.deprecated_classifiers.get(classifier)
        if not nearest:
            nearest = difflib.get_close_matches(classifier, trove_classifiers.sorted_classifiers, n=1, cutoff=0.9)
        cause = f"has the classifier `{classifier}`, which PyPI refuses"
        hint = f"Did you mean `{nearest[0]}`?" if nearest else "Remove it. If it is new, upgrade `trove-classifiers`."
        yield new_finding("classifier", dist.metadata_file, cause, hint)


def pypi_fields(dist: Distribution) -> Iterator[Finding]:
    """Report URLs, e-mail addresses, a summary or a metadata version that PyPI refuses."""
    if not dist.for_pypi:
        return
    fields = cast(dict[str, Any], dist.metadata)
    labelled = dist.metadata.get("project_urls", {})
    urls = {**labelled, **{key: fields[key] for key in ("home_page", "download_url") if fields.get(key)}}
    addresses = getaddresses([fields[key] for key in ("author_email", "maintainer_email") if fields.get(key)])
    causes = [
        f"the URL label `{label}`, longer than {_LONGEST_URL_LABEL} characters"
        for label in labelled
        if len(label) > _LONGEST_URL_LABEL
    ]
    causes += [f"a malformed URL for {label}" for label, url in urls.items() if not _URL.fullmatch(url)]
    causes += [f"the malformed e-mail address `{address}`" for _, address in addresses if not _EMAIL.fullmatch(address)]
    if len(fields.get("summary", "")) > _LONGEST_SUMMARY:
        causes.append(f"a summary of over {_LONGEST_SUMMARY} characters")
    if fields.get("metadata_version") not in _PYPI_METADATA_VERSIONS:
        causes.append(f"Metadata-Version {fields.get('metadata_version')}")
    for cause in causes:
        yield new_finding("pypi-metadata", dist.metadata_file, f"has {cause}, which PyPI refuses", _FIX)


RULES = (
    valid_fields,
    matches_file_name,
    placeholder_version,
    license_files,
    description,
    size,
    local_version,
    direct_urls,
    classifiers,
    pypi_fields,
)
