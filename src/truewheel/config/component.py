"""Describes third-party software in a wheel, for its licence files and its SBOM."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Component:
    """A third-party package whose code is in a wheel."""

    name: str
    version: str = ""
    license: str = ""  # An SPDX expression if it can be had; otherwise the owner's own words.
    texts: tuple[tuple[str, bytes], ...] = ()  # Each licence file's name and contents.
    purl: str = ""
    contains: tuple["Component", ...] = ()  # What is linked into it statically.

    def flattened(self) -> list["Component"]:
        """Return this component and all that is linked into it, at any depth."""
        return [self, *(inner for part in self.contains for inner in part.flattened())]


@dataclass(frozen=True)
class WrappedComponent(Component):
    """A component whose library the build put into the wheel as a file of its own."""

    member: str = ""


def purl(kind: str, name: str, version: str, **qualifiers: str) -> str:
    """Return a package URL. `kind` may end in a namespace, as "deb/debian" does.

    Specification: https://github.com/package-url/purl-spec
    """
    query = "&".join(f"{key}={quote(value, safe=':')}" for key, value in sorted(qualifiers.items()) if value)
    url = f"pkg:{kind}/{quote(name, safe='')}"
    if version:
        url += f"@{quote(version, safe=':')}"
    if query:
        url += f"?{query}"
    return url
