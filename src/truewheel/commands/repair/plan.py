"""Makes the plan of a repair: everything that the new wheel will hold, as frozen data."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import NamedTuple

from packaging.utils import canonicalize_name

from truewheel.analysis.scan import Scan
from truewheel.analysis.survey import Survey
from truewheel.commands.repair import programs
from truewheel.commands.repair.content import read_node
from truewheel.commands.repair.credits import Credits, plan_credits
from truewheel.commands.repair.faults import stop_if_unloadable
from truewheel.commands.repair.layout import lay_out
from truewheel.commands.repair.strip import Strip
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import Finding, merged, new_finding, problem, usage_error
from truewheel.errors.hints import LIB_PATH, Hint
from truewheel.graph import Node
from truewheel.platforms import reach
from truewheel.platforms.auditing import asks_its_location
from truewheel.platforms.base import Edit, Placement
from truewheel.provenance.sbom import Sbom
from truewheel.results import Backport
from truewheel.util.pieces import Buffer
from truewheel.util.text import abbreviate
from truewheel.wheel import manifest, places
from truewheel.wheel.headers import with_wheel_fields
from truewheel.wheel.record import SIGNATURE_FILES
from truewheel.wheel.wheelfile import Wheel, WheelName


class PlannedMember(NamedTuple):
    """One member of the new wheel. It has new `content`, a `node` to edit or a `file` to copy, or is `original`."""

    name: str
    original: str | None = None  # The member of the input that it comes from.
    node: Node | None = None
    edit: Edit | Strip | None = None
    content: bytes | None = None
    executable: bool = False
    file: str | None = None  # A path on this machine.
    is_alias: bool = False  # If so, it is a tiny library that only links the copy of `node`.


class DistInfo(NamedTuple):
    """The new .dist-info, and the findings about the licences in it."""

    members: tuple[PlannedMember, ...]  # Without RECORD, which follows from all the others.
    sboms: Mapping[str, Sbom]  # By member. They are written after the files whose hashes they hold.
    findings: tuple[Finding, ...]


class Plan(NamedTuple):
    """The name and contents of the repaired wheel, and the findings that came up in planning it."""

    name: WheelName
    members: tuple[PlannedMember, ...]  # Those outside .dist-info.
    # Asking the package managers takes time, so this is worked out on first use, while the binaries are compressed.
    dist_info: Callable[[], DistInfo]
    manifest: manifest.Manifest
    findings: tuple[Finding, ...]
    backport: Backport | None


def make_plan(
    wheel: Wheel,
    scanned: Scan,
    survey: Survey,
    settings: Settings,
    linked: Sequence[Component],
    *,
    strips_own_binaries: bool,
) -> Plan:
    """Decide what the repaired wheel holds: where each binary goes, how it is edited, and the new metadata."""
    read: Callable[[Node], Buffer] = partial(read_node, wheel)
    moved = programs.moving_programs(wheel, survey.graph, survey.platform)
    placements, left_to_python, layout_findings = lay_out(
        wheel, survey.graph, survey.platform, read, settings.no_rename, moved
    )
    relinked = survey.platform.relink(placements)
    stop_if_unloadable(survey, relinked.newly_required)
    own_count = sum(node.in_wheel for node in survey.graph.links)
    own = {placement.node.location: placement for placement in placements[:own_count]}

    files = dict(relinked.files)
    members = list(_input_members(wheel, scanned, own, relinked.edits, files))
    members += [
        PlannedMember(places.member_for(place, wheel.data_folder), content=files[place]) for place in sorted(files)
    ]
    members += [
        PlannedMember(places.in_site_path(programs.moved_place(wheel, wheel.place_of(name))), name)
        for name in programs.companions(wheel, survey.graph, moved)
    ]
    # Big files first, so that no core is left alone with one at the end.
    copies = [
        PlannedMember(
            places.member_for(placement.place, wheel.data_folder),
            node=placement.node,
            edit=relinked.edits.get(placement.place),
            executable=True,
            is_alias=bool(placement.alias_of),
        )
        for placement in sorted(placements[own_count:], key=lambda copy: (-copy.node.size, copy.place))
    ]
    name = replace(wheel.name, platforms=survey.verdict.tags)
    unmatched = _unmatched_externals(survey, settings.external)
    cpu_level = settings.support.get("cpu", (1,))[0]
    recorded = _manifest(wheel, scanned, survey, copies, unmatched, cpu_level)
    backport = survey.backport and replace(survey.backport, files=_backported(survey, (*members, *copies)))
    if backport:
        recorded = replace(recorded, backports=(*recorded.backports, asdict(backport)))
    wheel_text = with_wheel_fields(wheel.wheel_text, {"Root-Is-Purelib": ["false"], "Tag": sorted(set(name.tags))})
    generated = {"WHEEL": wheel_text.encode(), manifest.FILE_NAME: manifest.format_manifest(recorded)}
    credits = partial(plan_credits, wheel, placements, settings, linked, backport)
    dist_info = cache(partial(_dist_info, wheel, {**wheel.corrected_metadata_files(), **generated}, credits))
    planned = (*members, *copies)
    if settings.strip and (hint := survey.platform.instead_of_stripping):
        raise usage_error("--strip", "is not supported for this system's binaries", hint)
    if (settings.strip or settings.debug_dir) and not survey.platform.instead_of_stripping:
        keep_symbols = settings.strip == "debug"
        planned = tuple(_stripped(member, keep_symbols, strips_own_binaries) for member in planned)
    _require_distinct(wheel, planned)
    remarks = (
        *layout_findings,
        *_second_copies(placements),
        *programs.moving_findings(wheel, survey.graph, moved),
        *_remarks(wheel, survey, recorded, unmatched, settings.provided_by),
        *_unreachable_libraries(survey, left_to_python),
    )
    return Plan(name, planned, dist_info, recorded, (*merged(relinked.findings), *remarks), backport)


def _backported(survey: Survey, members: Sequence[PlannedMember]) -> tuple[str, ...]:
    """Return the names of the members that a backport changes."""
    return tuple(sorted(one.name for one in members if one.node and survey.platform.rewriting_of(one.node)))


def _stripped(member: PlannedMember, keep_symbols: bool, strips_own_binaries: bool) -> PlannedMember:
    """Return `member` with stripping put before its edit, if it is a binary that is to be stripped."""
    if not member.node or isinstance(member.edit, Strip):
        return member
    if member.original and not strips_own_binaries:
        return member
    return member._replace(edit=Strip(keep_symbols, then=member.edit))


def _input_members(
    wheel: Wheel,
    scanned: Scan,
    own: Mapping[str, Placement],
    edits: Mapping[str, Edit],
    files: dict[str, bytes],
) -> Iterator[PlannedMember]:
    """Plan the input's members outside .dist-info. Those of `files` that replace one are removed from `files`."""
    for name in wheel.archive.members:
        if name.startswith(f"{wheel.dist_info}/"):
            continue
        new_name = _out_of_purelib(wheel, scanned, name)
        placement = own.get(name)
        if placement is None:
            yield PlannedMember(new_name, name, content=files.pop(wheel.place_of(name), None))
        elif placement.is_copy:
            moved = places.in_site_path(placement.place)
            # Installers rewrite its first line only among the scripts, so it goes there even from .data/data/bin.
            script = f"{wheel.data_folder}/scripts/{placement.node.place.removeprefix(f'{places.SCRIPTS}/')}"
            yield PlannedMember(script, name, content=programs.LAUNCHER.format(program=moved).encode(), executable=True)
            yield PlannedMember(moved, name, placement.node, edits.get(placement.place), executable=True)
        else:
            is_program = placement.node.is_program
            yield PlannedMember(new_name, name, placement.node, edits.get(placement.place), executable=is_program)


def _out_of_purelib(wheel: Wheel, scanned: Scan, name: str) -> str:
    """Return a member's new name, which is in the wheel's root if it has to leave purelib.

    purelib and platlib can be different folders, and a native wheel's root is platlib.
    """
    purelib = f"{wheel.data_folder}/purelib/"
    if not name.startswith(purelib):
        return name
    if wheel.is_purelib or any(node.location.startswith(purelib) for node in scanned.nodes):
        return name.removeprefix(purelib)
    return name


def _dist_info(wheel: Wheel, files: Mapping[str, bytes], find_credits: Callable[[], Credits]) -> DistInfo:
    """Plan .dist-info, with `files` and the credits added or replaced, and without RECORD and its signatures."""
    credits = find_credits()
    files = {**files, **credits.files}
    folder = f"{wheel.dist_info}/"
    dropped = {folder + name for name in ("RECORD", *SIGNATURE_FILES)}
    members = {name: PlannedMember(name, name) for name in wheel.archive.members if name.startswith(folder)}
    members |= {folder + name: PlannedMember(folder + name, content=content) for name, content in files.items()}
    planned = tuple(member for name, member in members.items() if name not in dropped)
    _require_distinct(wheel, planned)
    return DistInfo(planned, credits.sboms, credits.findings)


def _manifest(
    wheel: Wheel,
    scanned: Scan,
    survey: Survey,
    copies: Sequence[PlannedMember],
    unmatched: Sequence[str],
    cpu_level: int,
) -> manifest.Manifest:
    """Return the input's manifest with what this repair adds to it."""
    old, platform = wheel.manifest, survey.platform
    external = {platform.file_name(link.need) for _, link in survey.graph.all_links("external")}
    provided = {
        platform.normalize_name(platform.file_name(link.need)): link.provider
        for _, link in survey.graph.all_links("provided")
        if link.provider
    }
    return replace(
        old,
        bundled={**old.bundled, **{copy.name: copy.node.name for copy in copies if copy.node}},
        external=tuple(sorted({*old.external, *external})),
        external_globs=(*old.external_globs, *unmatched),
        provided={**old.provided, **provided},
        data=tuple(_out_of_purelib(wheel, scanned, name) for name in scanned.payload),
        cpu_level=max(old.cpu_level, cpu_level),
    )


def _unmatched_externals(survey: Survey, external: Sequence[str]) -> list[str]:
    """Return the `external` globs that match no link, except those with a folder, which speak of this machine."""
    platform = survey.platform
    linked = {
        platform.normalize_name(platform.file_name(link.need))
        for links in survey.graph.links.values()
        for link in links
    }
    globs = (glob for glob in external if "/" not in glob)
    return [glob for glob in globs if not any(fnmatchcase(name, platform.normalize_name(glob)) for name in linked)]


def _require_distinct(wheel: Wheel, members: Sequence[PlannedMember]) -> None:
    """Raise if two members would install as one file, or if a name cannot go into a wheel."""
    by_place: dict[str, PlannedMember] = {}
    for member in members:
        if re.search("[\\x00-\\x1f\\ud800-\\udfff]", member.name):
            cause = "has a name that is not printable UTF-8, so it cannot go into a wheel"
            raise problem("bad-member", member.name, cause, "Rename it, and link against the new name.")
        if (other := by_place.setdefault(wheel.place_of(member.name), member)) is not member:
            cause = f"would be installed over {other.original or other.name}"
            raise problem("bad-member", member.original or member.name, cause, "Leave one of the two out of the build.")


def _second_copies(placements: Sequence[Placement]) -> Iterator[Finding]:
    """Warn of the copies of the wheel's own libraries that may not do as the originals do.

    If an extension gets one, a process could load both. One that asks where it lies may look for files from there.
    """
    copies = {
        link.target.location: target
        for placement in placements
        for link, target in placement.links
        if placement.node.is_extension and link.kind == "wheel" and link.target and target != link.target.place
    }
    for location, target in copies.items():
        cause = f"is copied to {places.in_site_path(target or '')}; that copy shares neither its state nor its folder"
        hint = "Put the extension and the library into one regular package."
        yield new_finding("unreachable-library", location, cause, hint, severity="warning")
    others = (one.node for one in placements if one.is_copy and one.node.in_wheel and not one.alias_of)
    asking = (node.location for node in others if not node.is_program and asks_its_location(node))
    if locations := [location for location in dict.fromkeys(asking) if location not in copies]:
        cause = "asks where it lies, and is copied to another folder, from which it would not find files of its own"
        hint = "If it reads any, move what links it into the package that holds it."
        yield new_finding("unreachable-library", abbreviate(locations), cause, hint, severity="warning")


def _unreachable_libraries(survey: Survey, left: Sequence[Node]) -> Iterator[Finding]:
    """Report the wheel's libraries that the loader did not find: those that are left so, and those now linked."""
    if left:
        cause = (
            f"is where the loader does not look, and is left there, since {survey.platform.search_widener} may make up "
            "for that at run time"
        )
        hint = "If it does not, put the extension and the library into one regular package."
        locations = [node.location for node in left]
        yield new_finding("unreachable-library", abbreviate(locations), cause, hint, severity="warning")
    with_left = set(reach.reached(reach.downward(survey.graph), left))
    unreached = (link.target for _, link in survey.graph.all_links("wheel") if link.target and not link.reachable)
    if locations := list(dict.fromkeys(node.location for node in unreached if node not in with_left)):
        cause = "was in the wheel, where the loader did not look; this copy is now linked"
        yield new_finding("unreachable-library", abbreviate(locations), cause, severity="note")


def _remarks(
    wheel: Wheel, survey: Survey, recorded: manifest.Manifest, unmatched: Sequence[str], provided_by: Sequence[str]
) -> Iterator[Finding]:
    """Report dropped signatures, and options that matched nothing."""
    for name in SIGNATURE_FILES:
        if (member := f"{wheel.dist_info}/{name}") in wheel.archive.members:
            yield new_finding("signature", member, "is left out: it signs the wheel as it was before the repair")
    for glob in unmatched:
        cause = "matches no library that is linked, so it is recorded for those that are opened at run time"
        yield new_finding("unused-external", glob, cause)
    providers = {provider.distribution for provider in recorded.provided.values()}
    for distribution in provided_by:
        if canonicalize_name(distribution) not in providers:
            hint = Hint("Check its spelling. If it is not installed here, name its site-packages with ", LIB_PATH, ".")
            yield new_finding("unused-provider", distribution, "provides nothing that the wheel needs", hint)
