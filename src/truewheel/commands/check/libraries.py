"""Rules for a wheel's libraries: each that is needed is there, and is the one that the loader finds."""

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from truewheel.analysis.survey import (
    absent_optional_libraries,
    by_library,
    name_users,
    unbundled_libraries,
    undeclared_providers,
)
from truewheel.commands.check.loading import Excuse, LoadOrder
from truewheel.commands.check.subject import SurveyedWheel
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import EXTERNAL, Hint, Option
from truewheel.graph import Link, Node
from truewheel.platforms import reach
from truewheel.util.text import abbreviate
from truewheel.wheel import places
from truewheel.wheel.requirements import requirements


def missing_libraries(native: SurveyedWheel) -> Iterator[Finding]:
    """Report needed libraries that are not in the wheel, of the system, external, or a dependency's."""
    survey, wheel = native.survey, native.subject.wheel
    if survey.platform.instead_of_bundling:
        yield from unbundled_libraries(survey)
        return
    missing = by_library(survey, survey.graph.all_links("missing"))
    required = requirements(wheel, survey.platform.markers) if missing else {}
    unseen = [name for name, when in required.items() if when == "always" and not native.dependencies.was_given(name)]
    unseen = [name for name in unseen if name != canonicalize_name(wheel.name.distribution)]
    unknown: dict[str, dict[str, list[tuple[Node, Link]]]] = {}
    of_plugins: dict[str, list[tuple[Node, Link]]] = {}
    for name, users in missing.items():
        if provider := " or ".join(project for project in unseen if _is_searched(native, project, users)):
            unknown.setdefault(provider, {})[name] = users
            continue
        if all(node in native.plugins.optional for node, _ in users):
            of_plugins[name] = users
            continue
        cause = f"is needed by {name_users(survey.graph, users)}, but is neither in the wheel nor part of the system"
        cause += "".join(f"\n{line}" for line in dict.fromkeys(line for _, link in users for line in link.rejected))
        hint = Hint(
            "Run `truewheel repair` to bundle it. If users' machines provide it, use ", Option("--external", name), "."
        )
        if unseen:
            hint = Hint(hint, " If a dependency does, show that with `truewheel check --with WHEEL`.")
        if all(link.need.delayed for _, link in users):
            cause += "\nit is delay-loaded, so only a call into it fails"
            yield new_finding("missing-library", name, cause, hint, severity="warning")
        else:
            yield new_finding("missing-library", name, cause, hint)
    if of_plugins:
        users = [user for group in of_plugins.values() for user in group]
        cause = "is neither in the wheel nor part of the system, so these plugins do not load: "
        cause += name_users(survey.graph, users)
        hint = Hint(
            "Leave those plugins out, or bundle what they need. If users' machines provide it, use ", EXTERNAL, "."
        )
        yield new_finding("missing-library", abbreviate(list(of_plugins)), cause, hint, severity="warning")
    for provider, libraries in unknown.items():
        users = [user for group in libraries.values() for user in group]
        cause = (
            f"is needed by {name_users(survey.graph, users)} and is not in the wheel; "
            f"its search path leads to where the dependency {provider} may have it"
        )
        hint = Hint(
            f"Settle it with `truewheel check --with` and the wheel of {provider}, "
            f"or record it with `truewheel repair --provided-by DIST`."
        )
        yield new_finding("unknown-library", abbreviate(list(libraries)), cause, hint)
    yield from absent_optional_libraries(survey)
    yield from undeclared_providers(survey)


def unreachable_libraries(native: SurveyedWheel) -> Iterator[Finding]:
    """Report needed libraries that the wheel or a dependency has, where the loader does not look.

    Those of one folder make one finding, and so do those that may be found after all for one reason.
    """
    links = [(node, link) for node, link in native.survey.graph.all_links("wheel", "provided") if not link.reachable]
    if not links or native.survey.platform.instead_of_bundling:
        return
    order = LoadOrder(native.survey, native.plugins, native.dependencies)
    groups: dict[tuple[str, Excuse | None], list[tuple[Node, Link]]] = {}
    for node, link in links:
        assert link.target
        excuse = order.excuse(link)
        groups.setdefault(("" if excuse else link.target.folder, excuse), []).append((node, link))
    for (_, excuse), group in groups.items():
        yield _unreachable(group, excuse)


def shared_names(native: SurveyedWheel) -> Iterator[Finding]:
    """Report different libraries that are linked or opened under one name, of which a process gets only the first."""
    graph, platform, hashes = native.survey.graph, native.survey.platform, native.subject.scan.hashes
    in_python = set(reach.reached(reach.downward(graph), (root for root in graph.roots if not root.is_program)))
    by_name: dict[str, dict[str, Node]] = {}
    bundled = native.subject.wheel.manifest.bundled
    unused = {platform.normalize_name(node.place): node for node in graph.links if node.location not in bundled}
    for _, link in graph.all_links("wheel"):
        if link.target:
            unused.pop(platform.normalize_name(link.target.place), None)
    for node, link in graph.all_links("wheel"):
        image = link.target.image(link.arch) if link.target and node in in_python else None
        if link.target and image and link.need.name in platform.loaded_names(link.need, image):
            copies = by_name.setdefault(platform.normalize_name(link.need.name), {})
            copies.setdefault(hashes[link.target.location], link.target)
            # One that lies beside its user, and that the search passes over, is most likely the one that was linked.
            beside = unused.get(platform.normalize_name(f"{node.folder}/{link.need.name}"))
            if beside and link.target.location not in bundled:
                copies.setdefault(hashes[beside.location], beside)
    # A library that Python opens by its path answers to its own name from then on.
    for node in graph.links:
        names = () if node.is_program else platform.preloaded_names(node, node.images[0])
        linked_names = by_name.keys() & map(platform.normalize_name, names)
        # Most often it is the one that is linked, and then no Python code has to be read.
        linked_names = {name for name in linked_names if hashes[node.location] not in by_name[name]}
        if linked_names and platform.target.python_code.openings_of(node.name):
            for name in linked_names:
                by_name[name].setdefault(hashes[node.location], node)
    for name, copies in by_name.items():
        first, *others = copies.values()
        if others:
            cause = (
                f"differs from {abbreviate([other.location for other in others])}, but they all answer to {name}, "
                "so a process uses whichever it loads first for all"
            )
            hint = "Give each a name of its own, or link every binary against one."
            yield new_finding("shared-name", first.location, cause, hint)


def _is_searched(native: SurveyedWheel, project: str, users: Sequence[tuple[Node, Link]]) -> bool:
    """Return whether a user's run path leads out of the wheel, to a folder that `project` may install."""
    words = {project.replace("-", ""), project.removeprefix("py"), *project.split("-")}

    def may_be_its(folder: str) -> bool:
        if native.subject.wheel.has_folder(folder):
            return False
        top = places.in_site_path(folder).partition("/")[0].lower()
        # Some distributions install their libraries into the environment's own lib folder.
        return folder == f"{places.ROOT}/lib" or bool(words & {re.split(r"[._]", top)[0], top.replace("_", "")})

    return any(may_be_its(folder) for _, link in users for folder in link.searched)


def _unreachable(group: Sequence[tuple[Node, Link]], excuse: Excuse | None) -> Finding:
    (node, link), *_ = group
    assert link.target and link.entry
    needs = f"needs {link.need.name}" if link.entry is node else f"loads {node.location}, which needs {link.need.name}"
    where = f"in the wheel at {link.target.location}" if link.kind == "wheel" else f"at {link.target.location}"
    cause = f"{needs}, which is {where}, where the loader does not look"
    if excuse:
        cause += f"; {excuse.reason}"
    entries = dict.fromkeys(other.entry.location for _, other in group if other.entry and other.entry is not link.entry)
    libraries = dict.fromkeys(
        other.target.name for _, other in group if other.target and other.target is not link.target
    )
    if libraries:
        cause += f"\nalso out of reach: {abbreviate(list(libraries))}"
    if entries:
        cause += f"\nthe same goes for {abbreviate(list(entries))}"
    hint = "Run `truewheel repair` to link them."
    if link.provider and link.provider.distribution:
        hint = f"Run `truewheel repair --provided-by {link.provider.distribution}` to link them."
    severity = excuse.severity if excuse else "error"
    return new_finding("unreachable-library", link.entry.location, cause, hint, severity=severity)


RULES = (
    missing_libraries,
    unreachable_libraries,
    shared_names,
)
