"""The rule for a set of files: they are one release."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version

from truewheel.commands.check.subject import Distribution
from truewheel.errors import Finding, new_finding

_CLEAN = "Empty the folder and build again, or check each release by itself."
# Before this, any field of an sdist could change when it was built.
_STATIC_SDISTS_FROM = "2.2"


def disagreements(distributions: Sequence[Distribution]) -> dict[Path, list[Finding]]:
    """Each file is held against the first wheel. Variants share a version, and have requirements of their own."""
    ordered = sorted(distributions, key=lambda dist: dist.is_sdist)
    first_by_name = {canonicalize_name(dist.name): dist for dist in reversed(ordered)}
    return {
        dist.path: list(
            _differences(
                first_by_name[canonicalize_name(dist.name)] if _identity(dist) == _identity(ordered[0]) else ordered[0],
                dist,
            )
        )
        for dist in ordered[1:]
    }


def _differences(first: Distribution, other: Distribution) -> Iterator[Finding]:
    if _identity(first) != _identity(other):
        cause = f"is {other.name} {other.version}, but {first.path.name} is {first.name} {first.version}"
        yield new_finding("release", other.path.name, cause, _CLEAN)
        return
    if other.is_sdist and other.metadata.get("metadata_version", "") < _STATIC_SDISTS_FROM:
        return
    dynamic = {field.lower() for field in other.metadata.get("dynamic", ())} if other.is_sdist else set()
    theirs = _resolver_fields(first)
    for field, values in _resolver_fields(other).items():
        if values != theirs[field] and field.lower() not in dynamic:
            cause = f"differs from {first.path.name} in {field}: {', '.join(sorted(values ^ theirs[field]))}"
            hint = "Resolvers read one file's metadata for the whole release. Use environment markers instead."
            yield new_finding("release", other.path.name, cause, hint)


def _identity(dist: Distribution) -> tuple[str, str]:
    return canonicalize_name(dist.variant_of or dist.name), canonicalize_version(dist.version)


def _resolver_fields(dist: Distribution) -> dict[str, set[str]]:
    fields = dist.metadata
    return {
        "Requires-Dist": set(map(_normal_requirement, fields.get("requires_dist", ()))),
        "Requires-Python": {_normal_specifiers(fields.get("requires_python", ""))},
        "Provides-Extra": set(map(canonicalize_name, fields.get("provides_extra", ()))),
        "Summary": {fields.get("summary", "")},
    }


def _normal_requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return text
    requirement.name, requirement.url = canonicalize_name(requirement.name), requirement.url and "URL"
    return str(requirement)


def _normal_specifiers(text: str) -> str:
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        return text
