"""Takes a wheel's binaries to a platform, a dependency graph and a verdict on its tags.

`show`, `repair`, `check` and `verify` all start from a survey, so they share its rules. Their answers can still
differ: `show` and `repair` also search this machine, while `check` and `verify` take the wheel as its users get it,
and each command weighs the findings in its own way.
"""

import logging
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

from truewheel.analysis.cpu import cpu_findings
from truewheel.analysis.host import host_node
from truewheel.analysis.python_api import lost_with_libpython
from truewheel.analysis.python_tags import other_pythons
from truewheel.analysis.resolver import resolve
from truewheel.config import Settings
from truewheel.errors import Finding, TruewheelError, as_warnings, merged, new_finding
from truewheel.errors.hints import LIB_PATH, Hint, Option
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.base import Bundling, HostSearch, Platform, Verdict
from truewheel.platforms.choose import Choice, choose_platform
from truewheel.results import Backport
from truewheel.util.text import abbreviate
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.requirements import requirements
from truewheel.wheel.wheelfile import Wheel

if TYPE_CHECKING:
    from truewheel.analysis.neighbours import Dependencies

_HASHED_NAME = re.compile(r"-[0-9a-f]{8,}\.")
_PIN = re.compile(r"([\w.-]+)\s*(?:\[[^\]]*\])?\s*\(?\s*===?\s*[\w.!+]+\s*(?:[,;)]|$)")


class NotABinaryError(TruewheelError):
    """The file is neither a wheel nor a binary."""


class Survey(NamedTuple):
    """What is known of a set of binaries once their needs are resolved."""

    platform: Platform
    graph: Graph
    verdict: Verdict
    findings: tuple[Finding, ...]  # About the platform and the tag; `unresolved` has the rest.
    backport: Backport | None = None  # If set, the graph is as the backport will leave it.

    @property
    def known_tags(self) -> tuple[str, ...]:
        """The true tags. There are none while a library is missing, since it might need anything."""
        return () if any(self.graph.all_links("missing")) else self.verdict.tags


def survey(
    file: str,
    nodes: Sequence[Node],
    wheel: Wheel | None,
    settings: Settings,
    host: HostSearch | None,
    bundling: Bundling | None = None,
) -> Survey:
    """Choose the platform, resolve the graph and judge its tag.

    With no `host`, the wheel is taken as its users get it, and nothing on this machine is looked at.
    """
    return survey_choice(choose_platform(file, nodes, wheel, bundling or Bundling()), settings, host)


def survey_choice(
    choice: Choice, settings: Settings, host: HostSearch | None, dependencies: "Dependencies | None" = None
) -> Survey:
    """Resolve the graph of a platform's binaries and judge its tag."""
    platform, nodes, wheel = choice.platform, choice.nodes, choice.platform.target.wheel
    graph = resolve(nodes, platform, settings.external, host, dependencies)
    if (informed := platform.informed_by(graph)) is not platform:
        logging.getLogger("truewheel.search").debug("what was found calls for other rules, so the search starts again")
        platform, graph = informed, resolve(nodes, informed, settings.external, host, dependencies)
    verdict = platform.judge(with_providers(graph, platform), settings.support)
    findings = [*choice.findings, *verdict.findings, *cpu_findings(graph, wheel, settings.support)]
    if wheel:
        findings += list(other_pythons(wheel.name, graph)) or lost_with_libpython(wheel.name, graph)
    return Survey(platform, graph, verdict, tuple(findings))


def with_providers(graph: Graph, platform: Platform) -> Graph:
    """Return the graph as `check --with` would see it, with the providers' libraries that are on this machine."""
    if not graph.provided:
        return graph
    links = {
        node: tuple(link._replace(target=graph.provided.get(link.provider)) if link.provider else link for link in own)
        for node, own in graph.links.items()
    }
    beside = {
        node: tuple(
            Link(need, image.arch, platform.outside_kind(need, image, image) or "provided")
            for image in node.images
            for need in image.needs
        )
        for node in graph.provided.values()
    }
    return graph._replace(links=links, beside=beside)


def survey_library(path: Path, settings: Settings, host: HostSearch, arch: str | None = None) -> Survey:
    """Survey a binary that is in no wheel. `arch` picks one slice of a universal one."""
    node = host_node(path.name, str(path), os.path.realpath(path))
    if not node:
        cause = "is neither a wheel nor a binary that can be loaded"
        hint = "Name a .whl file, a shared library or a program."
        raise NotABinaryError(new_finding("not-a-binary", path, cause, hint))
    node = replace(node, images=tuple(image for image in node.images if arch in (None, image.arch)))
    return survey(str(path), [node], wheel=None, settings=settings, host=host)


def host_search(settings: Settings, *, uses_system_folders: bool = True) -> HostSearch:
    """Pick out the settings that say how to search this machine."""
    return HostSearch(settings.lib_path, settings.sysroot, settings.include, settings.provided_by, uses_system_folders)


def unresolved_libraries(surveyed: Survey, provided_by: Sequence[str]) -> Iterator[Finding]:
    """Report the libraries that keep the wheel from being self-contained, each one once."""
    if surveyed.platform.instead_of_bundling:
        yield from unbundled_libraries(surveyed)
        return
    for name, users in by_library(surveyed, surveyed.graph.all_links("missing")).items():
        links = [link for _, link in users]
        lines = [f"was not found, and is needed by {name_users(surveyed.graph, users)}"]
        if folders := dict.fromkeys(folder or "." for link in links for folder in link.searched):
            lines.append(f"looked in: {', '.join(folders)}")
        lines += [f"skipped: {file}" for file in dict.fromkeys(file for link in links for file in link.rejected)]
        hint = Hint(
            surveyed.platform.search_hint,
            ". If users' machines provide it, use ",
            Option("--external", name),
            "; if another wheel does, ",
            Option("--provided-by", placeholder="DIST"),
            ".",
        )
        if provided_by:
            hint = Hint(
                hint,
                f" If {abbreviate(provided_by)} is not installed here, name its site-packages with ",
                LIB_PATH,
                ".",
            )
        yield new_finding("missing-library", name, "\n".join(lines), hint)
    yield from absent_optional_libraries(surveyed)
    yield from undeclared_providers(surveyed, provided_by)


def unbundled_libraries(surveyed: Survey) -> Iterator[Finding]:
    """Report the needed libraries that will not be found, on a system for which none can be bundled."""
    links = surveyed.graph.all_links("missing", "wheel")
    lost = ((node, link) for node, link in links if not link.target or not link.reachable)
    for name, users in by_library(surveyed, lost).items():
        link, system = users[0][1], surveyed.platform.target.system.title
        cause = f"is needed by {name_users(surveyed.graph, users)} as {link.need.name}, "
        hint = surveyed.platform.instead_of_bundling
        if link.target:
            cause += f"which will not lead to {link.target.location} on {system}"
            yield new_finding("unreachable-library", name, cause, hint)
        else:
            yield new_finding("missing-library", name, f"{cause}which is neither part of {system} nor Python's", hint)
    yield from absent_optional_libraries(surveyed)


def absent_optional_libraries(surveyed: Survey) -> Iterator[Finding]:
    """Note each weakly linked library that was not found."""
    for name, users in by_library(surveyed, surveyed.graph.all_links("absent")).items():
        cause = f"was not found, and is left out because it is optional for {name_users(surveyed.graph, users)}"
        yield new_finding("optional-library", name, cause)


def symbol_warnings(surveyed: Survey) -> list[Finding]:
    """Return, as warnings, the undefined symbols and the loader's other refusals, which `check` will fail.

    They do not stop a repair, because what loads a plugin may make up for them, and `check` can be told to ignore them.
    """
    return as_warnings(merged(load_errors(surveyed)))


def load_errors(surveyed: Survey) -> list[Finding]:
    """Return the undefined symbols and the loader's other refusals."""
    graph = with_providers(surveyed.graph, surveyed.platform)
    findings = [*surveyed.platform.audit_symbols(graph), *surveyed.platform.refusals(graph)]
    return [finding for finding in findings if finding.severity == "error"]


def undeclared_providers(surveyed: Survey, provided_by: Sequence[str] = ()) -> Iterator[Finding]:
    """Report libraries from another distribution that `provided_by` or the wheel's requirements leave out."""
    wheel = surveyed.platform.target.wheel
    provided = by_library(surveyed, surveyed.graph.all_links("provided"))
    if not wheel or not provided:
        return
    declared: set[str] = {canonicalize_name(name) for name in provided_by}
    declared |= {provider.distribution for provider in wheel.manifest.provided.values()}
    required = requirements(wheel, surveyed.platform.markers)
    for name, users in provided.items():
        provider, is_seen = next((link.provider, bool(link.target)) for _, link in users if link.provider)
        distribution = provider.distribution
        if is_seen and distribution not in required:
            continue  # `check --with` has found it in a dependency's dependency.
        if distribution not in declared and not is_seen:
            cause = (
                f"belongs to the installed distribution {distribution}, and a private copy would be loaded "
                f"beside that one; it is needed by {name_users(surveyed.graph, users)}"
            )
            option = Option("--provided-by", distribution)
            hint: str = Hint("Use ", option, f", and list {distribution} in the project's dependencies.")
            yield new_finding("other-distribution", name, cause, hint)
        elif distribution not in required:
            cause = f"is provided by {distribution}, which the wheel's Requires-Dist does not install on this system"
            hint = f"Add {distribution} to the project's dependencies and build again."
            yield new_finding("undeclared-provider", name, cause, hint)
        elif required[distribution] == "extra":
            cause = f"is provided by {distribution}, which only an extra installs"
            hint = f"Make {distribution} a plain dependency, unless the package works without this library."
            yield new_finding("undeclared-provider", name, cause, hint, severity="warning")
        elif _HASHED_NAME.search(posixpath.basename(provider.path)) and not _is_pinned(wheel, distribution):
            cause = f"has a name that the repair of {distribution} gave it, and that its next release may not have"
            hint = f"Require exactly the release of {distribution} that this was built against, with `==`."
            yield new_finding("unpinned-provider", name, cause, hint)


def _is_pinned(wheel: Wheel, distribution: str) -> bool:
    """Return whether the wheel requires one exact version of a distribution."""
    pins = map(_PIN.match, metadata_values(wheel.metadata_text(), "Requires-Dist"))
    return any(pin and canonicalize_name(pin[1]) == distribution for pin in pins)


def by_library(surveyed: Survey, links: Iterator[tuple[Node, Link]]) -> dict[str, list[tuple[Node, Link]]]:
    """Group links by the library's file name. Names that the system takes as equal go under the first spelling."""
    groups: dict[str, list[tuple[Node, Link]]] = {}
    spellings: dict[str, str] = {}
    for node, link in links:
        name = surveyed.platform.file_name(link.need)
        groups.setdefault(spellings.setdefault(surveyed.platform.normalize_name(name), name), []).append((node, link))
    return groups


def name_users(graph: Graph, users: Sequence[tuple[Node, Link]]) -> str:
    """Name the chains that lead to a library, for a message."""
    return abbreviate(list(dict.fromkeys(" → ".join(graph.chain(node)) for node, _ in users)))
