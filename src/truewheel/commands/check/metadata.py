"""Rules for core metadata, in wheels and sdists alike."""

import io
import re
from collections.abc import Iterator
from typing import Any, cast

from packaging.metadata import ExceptionGroup, Metadata, RawMetadata, parse_email
from packaging.utils import canonicalize_name, canonicalize_version

from truewheel.commands.check import pypi
from truewheel.commands.check.subject import Distribution
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.util.limits import MIB
from truewheel.util.text import human_size
from truewheel.wheel.headers import strip_leading_blanks
from truewheel.wheel.wheelfile import Wheel, parse_name

_PYPI_FILE_LIMIT = 100 * MIB
_BEFORE_LICENSE_FILES = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "2.3")
_HUGE_NUMBER = re.compile(r"(?<!\d)\d{1000}")
# docutils takes about ten seconds for each MiB, and longer for some markup.
_LONGEST_RENDERED = MIB // 4
# The markers of wheel variants, which `packaging` does not know: https://peps.python.org/pep-0825/#environment-markers
_VARIANT_MARKER = re.compile(r"\bvariant_(?:label|namespaces|features|properties)\b")


def parse(content: bytes) -> tuple[RawMetadata, dict[str, list[str]]]:
    """Parse METADATA or PKG-INFO, and return the fields that could be read and those that could not."""
    raw, unparsed = _parse_email(strip_leading_blanks(content).replace(b"\r\n", b"\n"))
    if raw.get("metadata_version") in _BEFORE_LICENSE_FILES:
        raw.pop("license_files", None)  # setuptools wrote this field early, with another meaning.
    fields = cast(dict[str, Any], raw)
    for field, value in list(fields.items()):
        if isinstance(value, str) and value.strip() == "UNKNOWN" and field not in ("name", "version"):
            del fields[field]  # distutils wrote this for a field that was not set, and PyPI drops it.
        # Python refuses to convert a huge number, with an error that none of packaging's parsers expects.
        elif field != "description" and _HUGE_NUMBER.search(str(value)):
            unparsed[field] = [str(fields.pop(field))]
    return raw, unparsed


def _parse_email(content: bytes) -> tuple[RawMetadata, dict[str, list[str]]]:
    """Parse as `parse_email` does, but keep the description from the e-mail parser, which goes line by line."""
    head, _, body = content.partition(b"\n\n")
    if not body:
        return parse_email(content)
    raw, unparsed = parse_email(head + b"\n\n.")  # The dot stands in for the description.
    if "description" in raw:
        try:
            raw["description"] = raw["description"].removesuffix(".") + body.decode()
        except UnicodeDecodeError:
            unparsed["description"] = [raw.pop("description")]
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
    fields = dist.metadata.copy()
    if fields.get("metadata_version") == "2.0":  # It was never accepted, but old tools wrote it and installers read it.
        fields["metadata_version"] = "2.1"
    if "requires_dist" in fields and not dist.is_sdist and parse_name(dist.path).variant_label:
        fields["requires_dist"] = [_VARIANT_MARKER.sub("os_name", line) for line in fields["requires_dist"]]
    try:
        Metadata.from_raw(fields, validate=True)
    except ExceptionGroup as group:
        causes += [f"is invalid: {error}" for error in group.exceptions]
    if fields.get("license") and fields.get("license_expression"):
        causes.append("has both License and License-Expression, which exclude each other")
    return (new_finding("bad-metadata", dist.metadata_file, cause, pypi.FIX) for cause in causes)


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
    if not markup.strip() or not content_type.strip().lower().startswith("text/x-rst"):
        return
    if len(markup) > _LONGEST_RENDERED:
        cause = f"has a description of {human_size(len(markup))}, which is too long to render here, and is not checked"
        hint = "Shorten it, as by linking to the change log, or render it with `python -m readme_renderer`."
        yield new_finding("description", dist.metadata_file, cause, hint, severity="warning")
    else:
        from readme_renderer import rst

        complaints = io.StringIO()
        if rst.render(markup, stream=complaints) is None:
            first = re.sub(r"^<string>:(\d+):", r"line \1:", complaints.getvalue().strip().partition("\n")[0])
            cause = f"has a description that does not render as reStructuredText: {first}"
            hint = "Fix the markup. If it is Markdown, declare its content type as `text/markdown`."
            yield new_finding("description", dist.metadata_file, cause, hint)


def size(dist: Distribution) -> Iterator[Finding]:
    """Report a file that is larger than `max-size` or, if that is not set, than PyPI's usual limit."""
    hint = "`truewheel show` tells where the bytes go."
    is_over = f"is {human_size(dist.size)} ({dist.size:,} bytes), over"
    if dist.max_size is not None:
        if dist.size > dist.max_size:
            yield new_finding("too-large", dist.path.name, f"{is_over} the limit of {human_size(dist.max_size)}", hint)
    elif dist.for_pypi and dist.size > _PYPI_FILE_LIMIT:
        max_size = Option("--max-size", placeholder="SIZE")
        hint = Hint(hint, " If PyPI has raised this project's limit, give it with ", max_size, ".")
        cause = f"{is_over} PyPI's usual limit of {human_size(_PYPI_FILE_LIMIT)}"
        yield new_finding("too-large", dist.path.name, cause, hint, severity="warning")


RULES = (
    valid_fields,
    matches_file_name,
    placeholder_version,
    license_files,
    description,
    size,
    *pypi.RULES,
)
