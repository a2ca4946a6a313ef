"""The `repair` command, which scans a wheel, surveys its binaries, plans the new wheel and writes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.analysis.scan import scan
from truewheel.analysis.survey import Survey, host_search, survey, unresolved_libraries
from truewheel.analysis.targeting import settings_for_file
from truewheel.binary.image import Detail
from truewheel.commands.repair.compression import caching_compressor
from truewheel.commands.repair.content import library_stamps
from truewheel.commands.repair.debug_folder import debug_folder
from truewheel.commands.repair.head_start import start_library
from truewheel.commands.repair.mending import input_findings
from truewheel.commands.repair.options import DialectOptions
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import Finding, TruewheelError, new_finding, problem, raise_errors
from truewheel.results import Dependency, Progress
from truewheel.util.files import atomic_output
from truewheel.util.scratch import Scratch
from truewheel.util.text import human_size
from truewheel.wheel.compressor import Compressor
from truewheel.wheel.wheelfile import Wheel, open_for_repair
from truewheel.wheel.writer import write_wheel

if TYPE_CHECKING:
    from truewheel.commands.repair.pdb_files import Pdb
    from truewheel.commands.repair.plan import Plan
    from truewheel.results.repair import RepairResult

_LARGEST_NAMED = 3
_NO_DIALECT = DialectOptions()


class NoBinariesError(TruewheelError):
    """The wheel holds no native code, so there is nothing to repair."""


def repair(
    path: Path,
    wheel_dir: Path,
    settings: Settings,
    *,
    dry_run: bool,
    progress: Progress | None,
    keep: Collection[Path] = (),
    linked: Sequence[Component] = (),
    dialect: DialectOptions = _NO_DIALECT,
) -> RepairResult:
    """Write a self-contained, truthfully tagged copy of a wheel into `wheel_dir`.

    `keep` lists files that the output must not replace, other than the input. `linked` is the third-party code that
    the build compiled into the wheel's own binaries, which is credited along with what is bundled.
    """
    settings = settings_for_file(path, settings)
    rewrites_record = bool(settings.rewrite_record)
    compressing = (
        nullcontext(Compressor()) if dry_run else caching_compressor(dialect.compression_level, settings.jobs - 1)
    )
    with open_for_repair(path, rewrites_record=rewrites_record) as wheel, compressing as compressor:
        unpacked = sum(member.file_size for member in wheel.archive.members.values())
        advance = _progress_counter(progress, "Reading", unpacked)
        scanned = scan(wheel, settings, verify=True, detail=Detail.SIGNATURES, advance=advance)
        findings = input_findings(wheel, scanned.findings, rewrites_record=rewrites_record)
        raise_errors(findings)
        if not scanned.nodes:
            hint = "A pure Python wheel needs no repair. If it should hold a library, check what the build packages."
            raise NoBinariesError(new_finding("no-binaries", path, "holds no native code", hint, severity="error"))
        host = host_search(settings, uses_system_folders=dialect.uses_system_folders)
        may_backport = settings.backport or "glibc" in settings.support
        if not (may_backport or settings.strip or settings.debug_dir):  # Those make edits that cannot be guessed.
            host = host._replace(on_linked=partial(start_library, wheel, compressor, Scratch()))
        surveyed = survey(str(path), scanned.nodes, wheel, settings, host, dialect.bundling)
        if may_backport:
            from truewheel.analysis.backporting import with_backport

            surveyed = with_backport(surveyed, settings, host)
        stamps = library_stamps(surveyed.graph)
        findings += [*unresolved_libraries(surveyed, settings.provided_by), *surveyed.findings]
        raise_errors(findings)
        surveyed = _with_required_tag(surveyed, path, settings, dialect)
        # These come late so that they are imported while the head start keeps the other cores busy.
        from truewheel.commands.repair.faults import remaining_faults
        from truewheel.commands.repair.plan import make_plan
        from truewheel.commands.repair.write import entries_for, sbom_entries
        from truewheel.results.repair import Bundled, RepairResult

        plan = make_plan(wheel, scanned, surveyed, settings, linked, strips_own_binaries=dialect.strips_own_binaries)
        raise_errors(plan.findings)
        findings += remaining_faults(wheel, surveyed)
        # PyPI looks for .dist-info under the file name's spelling of the version, such as 2026.01.
        output = wheel_dir / str(replace(plan.name, version=path.name.split("-")[1]))
        if any(_is_same_file(output, other) for other in keep):
            cause = f"would replace {output}, which is another input or output of this call"
            raise problem("output-clash", path, cause, "Repair the two into different folders.")
        plan, pdb_files = _with_pdb_files(wheel, plan, settings, dialect)
        size, debug = None, None
        if not dry_run:
            if _is_same_file(output, path):
                cause = "would be replaced by its own repair, and inputs are never changed"
                raise problem("output-clash", output, cause, "Choose another folder with `-w DIR`.")
            # The wheel appears last, so that there is never one whose symbols are lost.
            with atomic_output(output) as file, debug_folder(settings.debug_dir) as debug:
                if debug:
                    from truewheel.commands.repair.debug_links import keep_linked_files

                    findings += keep_linked_files(wheel, plan, debug)
                    for pdb in pdb_files:
                        debug.add(pdb.store_path, pdb.chunks(wheel))
                entries = entries_for(wheel, plan, scanned.hashes, stamps, debug)
                advance = _progress_counter(progress, "Compressing", _bytes_to_compress(plan))
                compressor.stop_starting()
                sboms = partial(sbom_entries, plan)
                size = write_wheel(file, wheel.dist_info, entries, settings.jobs, advance, sboms, compressor)
                # Members that are copied still compressed were checked when they were scanned, and not since.
                wheel.archive.require_unchanged()
                _require_small_enough(plan, output, size, settings.max_size)
        if debug and not debug.paths:
            findings.append(_no_debug_files(path, surveyed))
        findings += [*plan.findings, *plan.dist_info().findings]
    return RepairResult(
        source=path,
        output=output,
        size=size,
        tags=surveyed.verdict.tags,
        reasons=surveyed.verdict.reasons,
        bundled=tuple(
            Bundled(name=member.node.name, source=member.node.location, member=member.name, size=member.node.size)
            for member in plan.members
            if member.node and not member.original and not member.is_alias
        ),
        edited=tuple(
            member.name for member in plan.members if member.original and (member.edit or member.content is not None)
        ),
        external=plan.manifest.external,
        provided=tuple(
            Dependency(name, "provided", provider.distribution)
            for name, provider in sorted(plan.manifest.provided.items())
        ),
        findings=tuple(findings),
        backport=plan.backport,
        debug_files=debug.paths if debug else (),
    )


def _with_required_tag(surveyed: Survey, path: Path, settings: Settings, dialect: DialectOptions) -> Survey:
    """Put the tag that a dialect asks for into the verdict, or raise if the binaries do not allow it."""
    if not (tag := dialect.required_tag):
        return surveyed
    system, arch = surveyed.platform.target.system, surveyed.graph.roots[0].images[0].arch
    if system.architectures_of(tag) != (arch,):
        cause = f"is for {system.title} {arch}, not for {tag}"
        raise problem("wrong-arch", path, cause, f"Ask for a tag for {system.title} {arch}.")
    required = surveyed.platform.claiming(tag).judge(surveyed.graph, settings.support)
    if required.false_claims:
        claim = required.false_claims[0]
        raise problem("support", path, f"cannot be {tag}: {claim.cause}", claim.hint)
    tags = set(required.tags)
    if not dialect.only_required_tag:
        tags.update(surveyed.verdict.tags)
    return surveyed._replace(verdict=surveyed.verdict._replace(tags=tuple(sorted(tags))))


def _with_pdb_files(wheel: Wheel, plan: Plan, settings: Settings, dialect: DialectOptions) -> tuple[Plan, list[Pdb]]:
    """Find the PDB files if they are wanted. Return the plan with or without them, and the files."""
    if not settings.debug_dir and not dialect.includes_pdb_files:
        return plan, []
    from truewheel.commands.repair import pdb_files

    found, findings = pdb_files.find_pdb_files(wheel, plan)
    change = pdb_files.with_pdb_files if dialect.includes_pdb_files else pdb_files.without_pdb_files
    return change(plan, found)._replace(findings=(*plan.findings, *findings)), found


def _no_debug_files(path: Path, surveyed: Survey) -> Finding:
    if hint := surveyed.platform.instead_of_stripping:
        cause = f"is neither stripped nor are its symbols kept, since it is for {surveyed.platform.target.system.title}"
        return new_finding("debug-files", path.name, cause, hint)
    hint = "Compile with `-g` or `/Zi`, and keep the build from stripping its output."
    return new_finding("debug-files", path.name, "has no symbols or debug information to keep", hint)


def _bytes_to_compress(plan: Plan) -> int:
    return sum(member.node.size for member in plan.members if member.node and (member.edit or not member.original))


def _require_small_enough(plan: Plan, output: Path, size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        binaries = {member.node for member in plan.members if member.node}
        nodes = sorted(binaries, key=lambda node: (-node.size, node.name))
        largest = ", ".join(f"{node.name} ({human_size(node.size)})" for node in nodes[:_LARGEST_NAMED])
        cause = (
            f"would be {human_size(size)} ({size:,} bytes), over the limit of {human_size(limit)}; "
            f"its largest binaries, unpacked, are {largest}"
        )
        hint = "Link a smaller build of the dependencies; `truewheel show` tells what brings each one in."
        raise problem("too-large", output.name, cause, hint)


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _progress_counter(progress: Progress | None, stage: str, total: int) -> Callable[[int], None]:
    """Return a function that adds up the bytes done and tells `progress`."""
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        if progress:
            progress(stage, min(done, total), total)

    return advance
