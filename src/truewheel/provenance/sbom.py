"""Writes and reads the software bill of materials (SBOM) that lists what was bundled and linked in.

Format: https://cyclonedx.org/docs/1.6/json/

Its place in a wheel: https://peps.python.org/pep-0770/
"""

import base64
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from truewheel._version import __version__
from truewheel.config.component import Component, purl
from truewheel.results import Backport
from truewheel.wheel.wheelfile import Wheel

_NO_OWNER = {"name": "truewheel:gap", "value": "unknown-owner"}
_NO_TEXT = {"name": "truewheel:gap", "value": "no-license-text"}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Sbom(NamedTuple):
    """The contents of an SBOM, except for the files' hashes, which exist only once the files are written."""

    distribution: str
    version: str
    files: Mapping[str, Component | None]  # The bundled members, with their owners.
    needs: Mapping[str, Sequence[str]]  # Member → the bundled members that it loads; "" for the wheel's own.
    linked: Sequence[Component]
    backport: Backport | None = None

    def render(self, hashes: Mapping[str, str]) -> bytes:
        """Return the CycloneDX document. It has no time or serial number, so the same wheel gives the same bytes."""
        root = purl("pypi", self.distribution.replace("_", "-"), self.version)
        owners = [owner for owner in (*self.files.values(), *self.linked) if owner]
        parts = [part for owner in owners for part in owner.flattened()]
        # Of two that go by one name, the one without a text is kept, so that its gap is recorded.
        packages = {_reference(part): part for part in sorted(parts, key=lambda part: not part.texts)}
        edges: dict[str, set[str]] = {ref: set(map(_reference, package.contains)) for ref, package in packages.items()}
        edges[root] = {*self.needs.get("", ()), *map(_reference, self.linked)}
        for member, owner in self.files.items():
            edges[member] = set(self.needs.get(member, ()))
            if owner:
                edges[member].add(_reference(owner))
        document = {
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {
                "tools": {"components": [{"type": "application", "name": "truewheel", "version": __version__}]},
                "component": {
                    "type": "library",
                    "bom-ref": root,
                    "name": self.distribution,
                    "version": self.version,
                    "purl": root,
                    **({"pedigree": _pedigree(self.backport)} if self.backport else {}),
                },
            },
            "components": [
                *(_package(ref, packages[ref]) for ref in sorted(packages)),
                *(_file(member, hashes[member], self.files[member], self.backport) for member in sorted(self.files)),
            ],
            "dependencies": [{"ref": ref, "dependsOn": sorted(edges[ref] - {ref})} for ref in sorted(edges)],
        }
        # With an indent, `json` falls back on its pure Python encoder, and the other cores are idle by now.
        return json.dumps(document).encode() + b"\n"


class Gaps(NamedTuple):
    """What the repairs of a wheel could not credit."""

    unowned: list[str]  # Bundled members.
    without_text: list[str]  # The names of packages.


def recorded_owners(wheel: Wheel) -> dict[str, Component]:
    """Return each bundled member's owner, as the SBOMs that truewheel wrote into the wheel give it."""
    owners: dict[str, Component] = {}
    for document in _documents(wheel):
        with suppress(*_MALFORMED):
            packages = {
                item["bom-ref"]: _as_component(item) for item in document["components"] if item["type"] == "library"
            }
            owners |= {
                edge["ref"]: packages[ref]
                for edge in document["dependencies"]
                for ref in edge["dependsOn"]
                if ref in packages
            }
    return owners


class Recorded(NamedTuple):
    """Whom the SBOMs that truewheel wrote into a wheel credit."""

    owners: dict[str, Component]  # By member.
    linked: list[Component]  # What the wheel's own binaries hold.


def recorded_credits(wheel: Wheel, texts_of: Callable[[Component], tuple[tuple[str, bytes], ...]]) -> Recorded:
    """Return the recorded components whole: each with its texts, and with what is linked into it."""
    recorded = Recorded({}, [])
    for document in _documents(wheel):
        with suppress(*_MALFORMED):
            items = {item["bom-ref"]: item for item in document["components"] if item["type"] == "library"}
            bare = {ref: replace(_as_component(item), purl=str(ref)) for ref, item in items.items()}
            packages = {ref: replace(package, texts=texts_of(package)) for ref, package in bare.items()}
            edges = {edge["ref"]: list(filter(items.get, edge["dependsOn"])) for edge in document["dependencies"]}
            whole = {
                ref: replace(package, contains=tuple(packages[part] for part in edges.get(ref, ())))
                for ref, package in packages.items()
            }
            recorded.linked.extend(whole[ref] for ref in edges.pop(document["metadata"]["component"]["bom-ref"]))
            recorded.owners.update({ref: whole[refs[0]] for ref, refs in edges.items() if refs and ref not in items})
    return recorded


def recorded_gaps(wheel: Wheel) -> Gaps:
    """Return the gaps that the SBOMs that truewheel wrote into the wheel record."""
    gaps = Gaps([], [])
    for document in _documents(wheel):
        with suppress(*_MALFORMED):
            for item in document["components"]:
                if _NO_OWNER in item.get("properties", ()):
                    gaps.unowned.append(str(item["name"]))
                if _NO_TEXT in item.get("properties", ()):
                    gaps.without_text.append(str(item["name"]))
    return gaps


def listed_packages(wheel: Wheel) -> list[Component] | None:
    """Return the third-party packages in a wheel's CycloneDX SBOMs, whichever tool wrote them. None if it has none."""
    packages = None
    for name in wheel.archive.members:
        if name.startswith(f"{wheel.dist_info}/sboms/"):
            with suppress(*_MALFORMED):
                items = json.loads(wheel.archive.read_small(name))["components"]
                listed = [_as_component(item) for item in items if item.get("type") != "file"]
                packages = [*(packages or ()), *listed]
    own = canonicalize_name(wheel.name.distribution)
    return packages and [package for package in packages if canonicalize_name(package.name) != own]


def _documents(wheel: Wheel) -> Iterator[Any]:
    for name in filter(partial(is_truewheel_sbom, wheel), wheel.archive.members):
        with suppress(*_MALFORMED):
            yield json.loads(wheel.archive.read_small(name))


def is_truewheel_sbom(wheel: Wheel, member: str) -> bool:
    """Return whether a member is an SBOM that truewheel wrote."""
    return member.startswith(f"{wheel.dist_info}/sboms/truewheel")


def _as_component(item: Mapping[str, Any]) -> Component:
    stated = (item.get("licenses") or [{}])[0]
    licence = stated.get("license", {})
    return Component(
        str(item["name"]),
        str(item.get("version", "")),
        str(stated.get("expression") or licence.get("id") or licence.get("name", "")),
    )


def _reference(component: Component) -> str:
    return component.purl or purl("generic", component.name, component.version)


def _package(reference: str, component: Component) -> dict[str, object]:
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    fields: dict[str, object] = {"type": "library", "bom-ref": reference, "name": component.name, "purl": reference}
    if component.version:
        fields["version"] = component.version
    if component.license:
        try:
            fields["licenses"] = [{"expression": canonicalize_license_expression(component.license)}]
        except InvalidLicenseExpression:
            fields["licenses"] = [{"license": {"name": component.license}}]
    if not component.texts:
        fields["properties"] = [_NO_TEXT]
    return fields


def _file(member: str, record_hash: str, owner: Component | None, backport: Backport | None) -> dict[str, object]:
    digest = base64.urlsafe_b64decode(record_hash.partition("=")[2] + "=").hex()
    hashes = [{"alg": "SHA-256", "content": digest}]
    fields: dict[str, object] = {"type": "file", "bom-ref": member, "name": member, "hashes": hashes}
    if not owner:
        fields["properties"] = [_NO_OWNER]
    if backport and member in backport.files:
        fields["pedigree"] = {"notes": f"Backported to glibc {backport.glibc} by truewheel."}
    return fields


def _pedigree(backport: Backport) -> dict[str, str]:
    differences = (f" {', '.join(one.symbols)}: {one.effect}." for one in backport.differences)
    return {"notes": f"Backported to glibc {backport.glibc} by truewheel.{''.join(differences)}"}
