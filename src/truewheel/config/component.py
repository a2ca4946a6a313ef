"""A piece of third-party software in a wheel, as its licence files and its SBOM describe it."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Component:
    name: str
    version: str = ""
    license: str = ""  # An SPDX expression if it can be had; otherwise the owner's own words.
    texts: tuple[tuple[str, bytes], ...] = ()  # File name and contents.
    purl: str = ""
    contains: tuple["Component", ...] = ()  # What is linked into it statically.

    def with_contents(self) -> list["Component"]:
        return [self, *(inner for part in self.contains for inner in part.with_contents())]


def purl(kind: str, name: str, version: str, **qualifiers: str) -> str:
    """A package URL. `kind` may end in a namespace, as "deb/debian" does."""
    query = "&".join(f"{key}={quote(value, safe=':')}" for key, value in sorted(qualifiers.items()) if value)
    return (
        f"pkg:{kind}/{quote(name, safe='')}"
        + f"@{quote(version, safe=':')}" * bool(version)
        + f"?{query}" * bool(query)
    )
