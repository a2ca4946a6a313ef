"""Reads what a wheel means to its users, in a form that does not depend on the tool that made it."""

import configparser
import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from truewheel.analysis.cpu import cpu_levels
from truewheel.analysis.neighbours import Neighbours
from truewheel.analysis.survey import Survey
from truewheel.analysis.targeting import settings_for_file
from truewheel.commands.check import apply_wheel_rules, survey_without_rules
from truewheel.commands.check.subject import WheelSubject
from truewheel.commands.check.unexamined import unexamined
from truewheel.commands.diff.modules import Module, modules_of
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import Finding
from truewheel.graph import Node
from truewheel.provenance.sbom import listed_packages
from truewheel.results import Unexamined
from truewheel.util.versions import dotted
from truewheel.wheel import places
from truewheel.wheel.entry_points import SCRIPT_GROUPS, read_entry_points
from truewheel.wheel.library_names import name_and_version
from truewheel.wheel.wheelfile import Wheel, open_wheel

_LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
_EXTRA = re.compile(r'(?: and )?(extra == "[^"]*")(?: and )?')
_LONGEST_LICENCE_NAME = 80
_FOLDER_DEPTH = 2
# Whether a file exports these depends on its linker, and no program uses them.
_LINKERS_OWN = frozenset(
    ("_init", "_fini", "_edata", "_end", "__bss_start", "__bss_start__", "__bss_end__", "_bss_end__", "__end__")
)


class Binary(NamedTuple):
    """The files of a wheel that go by one name."""

    name: str
    version: str
    is_extension: bool
    exports: frozenset[str]


@dataclass(frozen=True)
class Contents:
    """One wheel, as `diff` compares it. The mappings lead from a name to its version or other value."""

    size: int
    claims_a_platform: bool
    binaries: Mapping[str, Binary]  # By module name, or by a library's own name.
    externals: Mapping[str, str]  # The libraries that neither the wheel nor the tag provides.
    packages: Mapping[str, Component] | None  # None if the wheel has no SBOM.
    modules: Mapping[str, Module]
    scripts: Mapping[str, str]
    requirements: Mapping[str, str]
    licences: Mapping[str, str]
    licence_files: Mapping[str, str]  # Their hashes.
    sizes: Mapping[str, int]
    cpu_levels: tuple[int, int] | None
    errors: tuple[Finding, ...]
    not_examined: tuple[Unexamined, ...]


def read_contents(path: Path, settings: Settings, *, checks: bool) -> Contents:
    """Describe a wheel. It has `errors` only with `checks`, which take most of the time."""
    settings = settings_for_file(path, settings)
    findings: list[Finding] = []
    with ExitStack() as stack:
        wheel = stack.enter_context(open_wheel(path))
        if checks:
            subject, surveys = apply_wheel_rules(wheel, settings, False, Neighbours((), (), stack), findings)
        else:
            subject, surveys = survey_without_rules(wheel, settings)
        modules = modules_of(wheel, subject.scan.nodes)
        extensions = {module.member: name for name, module in modules.items() if module.is_extension}
        names = {node: extensions.get(node.location) or _own_name(wheel, node)[0] for node in subject.scan.nodes}
        packages = listed_packages(wheel)
        return Contents(
            size=wheel.archive.size,
            claims_a_platform="any" not in wheel.name.platforms,
            binaries=_binaries(wheel, names, extensions),
            externals=dict(_externals(surveys)),
            packages=None if packages is None else _by_name(packages),
            modules=modules,
            scripts=dict.fromkeys(_scripts(wheel), ""),
            requirements=_requirements(subject),
            licences=_licences(subject),
            licence_files=dict(_licence_files(subject)),
            sizes=_sizes(wheel, {node.location: name for node, name in names.items()}),
            cpu_levels=max(filter(None, (cpu_levels(survey.graph, wheel) for survey in surveys)), default=None),
            errors=tuple(one for one in findings if one.severity == "error" and one.code not in settings.ignore),
            not_examined=tuple(unexamined(subject, surveys, findings)),
        )


def _own_name(wheel: Wheel, node: Node) -> tuple[str, str]:
    """Return a library's name and version. Windows ignores letter case, and some tools do not keep it."""
    name, version = name_and_version(wheel.manifest.bundled.get(node.location, node.name))
    if node.images[0].system == "windows":
        resource = getattr(node.images[0], "file_version", None)
        return name.lower(), dotted(resource) if resource and any(resource) else version
    return name, version


def _binaries(wheel: Wheel, names: Mapping[Node, str], extensions: Mapping[str, str]) -> dict[str, Binary]:
    by_name: dict[str, list[Node]] = {}
    for node, name in names.items():
        by_name.setdefault(name, []).append(node)
    binaries = {}
    for name, nodes in by_name.items():
        versions = sorted({_own_name(wheel, node)[1] for node in nodes} - {""})
        # Copies under shorter names, which were links once, are the same library.
        full = [version for version in versions if not any(other.startswith(f"{version}.") for other in versions)]
        exports = frozenset().union(*(image.exports or () for node in nodes for image in node.images))
        binaries[name] = Binary(name, ", ".join(full), nodes[0].location in extensions, exports - _LINKERS_OWN)
    return binaries


def _externals(surveys: Sequence[Survey]) -> Iterator[tuple[str, str]]:
    for survey in surveys:
        for _, link in survey.graph.all_links("external", "provided", "missing"):
            yield name_and_version(survey.platform.normalize_name(survey.platform.file_name(link.need)))


def _by_name(packages: Sequence[Component]) -> dict[str, Component]:
    """Index packages by name. One that is there in several versions, as a crate may be, has them all."""
    groups: dict[str, list[Component]] = {}
    for package in packages:
        groups.setdefault(package.name, []).append(package)
    return {
        name: Component(
            name,
            ", ".join(sorted({package.version for package in group})),
            ", ".join(sorted({package.license for package in group} - {""})),
        )
        for name, group in groups.items()
    }


def _scripts(wheel: Wheel) -> Iterator[str]:
    """Yield the commands that a wheel installs."""
    with suppress(configparser.Error, UnicodeDecodeError):  # `check` reports it.
        groups = read_entry_points(wheel)
        yield from (name for group in SCRIPT_GROUPS for name in groups.get(group, ()))
    yield from (
        posixpath.basename(place) for place in map(wheel.place_of, wheel.archive.members) if places.is_script(place)
    )


def _requirements(subject: WheelSubject) -> dict[str, str]:
    """Return what is asked of Python and of each requirement. An extra's requirement has that in its name."""
    metadata = subject.distribution.metadata
    allowed: dict[str, set[str]] = {}
    if python := metadata.get("requires_python"):
        allowed["Python"] = {",".join(sorted(python.replace(" ", "").split(","), reverse=True))}
    for line in metadata.get("requires_dist", ()):
        try:
            parsed = Requirement(line)
        except (InvalidRequirement, RecursionError):
            allowed[line] = set()
            continue
        extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
        marker = str(parsed.marker or "")
        extra = _EXTRA.search(marker)
        name = f"{canonicalize_name(parsed.name)}{extras}{f'; {extra[1]}' if extra else ''}"
        # An address may hold credentials.
        limits = "from a URL" if parsed.url else ",".join(sorted(map(str, parsed.specifier), reverse=True))
        condition = _EXTRA.sub("", marker, count=1)
        allowed.setdefault(name, set()).add(f"{limits} if {condition}".strip() if condition else limits)
    return {name: "; ".join(sorted(cases)) for name, cases in allowed.items()}


def _licences(subject: WheelSubject) -> dict[str, str]:
    """Return the wheel's own licence, in the most exact form in which its metadata states one."""
    metadata = subject.distribution.metadata
    text = metadata.get("license", "").strip()
    is_a_name = len(text) <= _LONGEST_LICENCE_NAME and "\n" not in text
    classified = [
        line.rpartition(" :: ")[2] for line in metadata.get("classifiers", ()) if line.startswith("License ::")
    ]
    stated = metadata.get("license_expression") or (text if is_a_name else "") or ", ".join(sorted(classified))
    return {"the project": stated} if stated else {}


def _licence_files(subject: WheelSubject) -> Iterator[tuple[str, str]]:
    folder = f"{subject.wheel.dist_info}/"
    for member in subject.wheel.archive.members:
        path = member.removeprefix(folder)
        if member.startswith(folder) and _LICENCE_FILE.search(path):
            yield (
                path.removeprefix("licenses/").removeprefix("license_files/"),
                hashlib.sha256(subject.wheel.archive.read_small(member)).hexdigest(),
            )


def _sizes(wheel: Wheel, binaries: Mapping[str, str]) -> dict[str, int]:
    """Return the compressed size of each binary, and of the other files by folder."""
    sizes: dict[str, int] = {}
    for name, member in wheel.archive.members.items():
        if name in binaries:
            part = binaries[name]
        elif name.startswith(f"{wheel.dist_info}/"):
            part = "metadata"
        else:
            path = places.in_site_path(wheel.place_of(name)).removeprefix(f"{places.ROOT}/")
            folder = "/".join(posixpath.dirname(path).split("/")[:_FOLDER_DEPTH])
            part = f"{folder}/" if folder else path
        sizes[part] = sizes.get(part, 0) + member.compress_size
    return sizes
