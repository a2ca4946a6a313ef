"""The rule for a set of files: they are one release."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version

from truewheel.commands.check.subject import Distribution
from truewheel.errors import Finding, new_finding
from truewheel.util.versions import version_numbers

_SEPARATE = (
    "Empty the folder and build again, or check each release by itself. "
    "To upload several releases, use `truewheel publish --several-releases`."
)
# Before this metadata version, any field of an sdist could change when it was built.
_STATIC_SDISTS_FROM = (2, 2)


def disagreements(distributions: Sequence[Distribution]) -> dict[Path, list[Finding]]:
    """Report, by file, where its name, version or requirements differ from the first wheel's.

    Variants share a version and have requirements of their own, so each is compared with the first file of its name.
    """
    ordered = sorted(distributions, key=lambda dist: dist.is_sdist)
    first_by_name = {canonicalize_name(dist.name): dist for dist in reversed(ordered)}
    findings = {}
    for dist in ordered[1:]:
        is_same_release = _identity(dist) == _identity(ordered[0])
        first = first_by_name[canonicalize_name(dist.name)] if is_same_release else ordered[0]
        findings[dist.path] = list(_differences(first, dist))
    return findings


def _differences(first: Distribution, other: Distribution) -> Iterator[Finding]:
    if _identity(first) != _identity(other):
        cause = f"is {other.name} {other.version}, but {first.path.name} is {first.name} {first.version}"
        yield new_finding("release", other.path.name, cause, _SEPARATE)
        return
    if other.is_sdist and version_numbers(other.metadata.get("metadata_version", "")) < _STATIC_SDISTS_FROM:
        return
    dynamic = {field.lower() for field in other.metadata.get("dynamic", ())} if other.is_sdist else set()
    expected = _resolver_fields(first)
    for field, values in _resolver_fields(other).items():
        if values != expected[field] and field.lower() not in dynamic:
            cause = f"differs from {first.path.name} in {field}: {', '.join(sorted(values ^ expected[field]))}"
            hint = "Resolvers read one file's metadata for the whole release. Use environment markers instead."
            yield new_finding("release", other.path.name, cause, hint)


def _identity(dist: Distribution) -> tuple[str, str]:
    """Return the name and version of the release that a file belongs to. A variant belongs to its base project's."""
    return canonicalize_name(dist.variant_of or dist.name), canonicalize_version(dist.version)


def _resolver_fields(dist: Distribution) -> dict[str, set[str]]:
    """Return, normalised, the fields that are read from one file for the whole release."""
    fields = dist.metadata
    return {
        "Requires-Dist": set(map(_normal_requirement, fields.get("requires_dist", ()))),
        "Requires-Python": {_normal_specifiers(fields.get("requires_python", ""))},
        "Provides-Extra": set(map(canonicalize_name, fields.get("provides_extra", ()))),
        "Summary": {fields.get("summary", "")},
    }


@lru_cache(maxsize=1024)  # The files of a release have the same ones.
def _normal_requirement(value: str) -> str:
    try:
        requirement = Requirement(value)
    except InvalidRequirement:
        return value
    requirement.name = canonicalize_name(requirement.name)
    if requirement.url:
        requirement.url = "URL"  # The result is shown, and a URL may hold a token.
    return str(requirement)


def _normal_specifiers(value: str) -> str:
    try:
        return str(SpecifierSet(value))
    except InvalidSpecifier:
        return value
