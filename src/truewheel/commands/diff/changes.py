"""Compares the contents of two wheels."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from truewheel.commands.check.hygiene import is_repository_name
from truewheel.commands.diff.contents import Contents
from truewheel.commands.diff.modules import Importer
from truewheel.errors import Finding
from truewheel.errors.codes import CHECK_TOPICS, CODES
from truewheel.results.diff import Delta, SizeChange, Topic
from truewheel.wheel.library_names import name_and_version

# The errors that keep a wheel from installing or loading. The CPU's level is compared by itself.
_FAULTS = {
    *(code for topic in ("tag", "self-contained", "clean") for code in CHECK_TOPICS[topic]),
    *("bad-binary", "bad-metadata", "bad-archive", "record", "symlink"),
} - {"cpu-level", *(code for code, entry in CODES.items() if entry.is_declared_limit)}
_BINARY_NAME = re.compile(r"(?<![\w.+-])[\w.+-]{1,200}\.(?:so|pyd|dll|dylib)\b")


def content_changes(old: Contents, new: Contents, importers: Mapping[str, Importer]) -> Iterator[Delta]:
    """Yield how `new` differs from `old`. `importers` has the lost modules that `new` still imports."""
    yield from _cpu_change(old, new)
    yield from _new_faults(old, new)
    yield from _lost_code(old, new, importers)
    yield from _compared("library", _libraries(old), _libraries(new))
    yield from _compared("external", old.externals, new.externals)
    yield from _module_changes(old, new)
    for name, binary in sorted(old.binaries.items()):
        if name in new.binaries and (lost := binary.exports - new.binaries[name].exports):
            yield Delta("symbol", "removed", name, items=tuple(sorted(lost)))
    yield from _compared("script", old.scripts, new.scripts)
    yield from _compared("requirement", old.requirements, new.requirements)
    yield from _compared("licence", old.licences, new.licences)
    for change in _compared("licence", old.licence_files, new.licence_files):
        yield replace(change, old="", new="")  # Hashes tell people nothing.
    if old.packages is not None and new.packages is not None:
        before, after = old.packages, new.packages
        yield from _compared(
            "package",
            {name: one.version for name, one in before.items()},
            {name: one.version for name, one in after.items()},
        )
        yield from _compared(
            "licence",
            {name: one.license for name, one in before.items() if name in after and one.license},
            {name: one.license for name, one in after.items() if one.license},
        )


def size_changes(old: Contents, new: Contents) -> tuple[SizeChange, ...]:
    """Return the size of each part of the two wheels, the greatest change first."""
    parts = (SizeChange(name, old.sizes.get(name, 0), new.sizes.get(name, 0)) for name in {**old.sizes, **new.sizes})
    return tuple(sorted(parts, key=lambda part: (-abs(part.new - part.old), -part.new, part.name)))


def _compared(topic: Topic, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Delta]:
    for name in sorted({*old, *new}):
        if name not in new:
            yield Delta(topic, "removed", name, old=old[name])
        elif name not in old:
            yield Delta(topic, "added", name, new=new[name])
        elif old[name] != new[name]:
            yield Delta(topic, "changed", name, old[name], new[name])


def _libraries(contents: Contents) -> dict[str, str]:
    return {name: binary.version for name, binary in contents.binaries.items() if not binary.is_extension}


def _module_changes(old: Contents, new: Contents) -> Iterator[Delta]:
    kinds = [
        {name: "an extension" if module.is_extension else "Python" for name, module in side.modules.items()}
        for side in (old, new)
    ]
    for change in _compared("module", *kinds):
        topic: Topic = "extension" if "an extension" in (change.old, change.new) else "module"
        yield replace(change, topic=topic) if change.action == "changed" else Delta(topic, change.action, change.name)


def _cpu_change(old: Contents, new: Contents) -> Iterator[Delta]:
    """Yield a change in the level that is certain or, failing that, in the one that may be needed."""
    if not old.cpu_levels or not new.cpu_levels or old.cpu_levels == new.cpu_levels:
        return

    def described(certain: int, possible: int) -> str:
        return f"x86-64-v{possible}" if certain == possible else f"perhaps x86-64-v{possible}"

    (was, may_have_been), (now, may_be) = old.cpu_levels, new.cpu_levels
    if now > was:
        before, after = described(was, may_have_been), f"x86-64-v{now}"
        yield Delta("cpu", "raised", "x86-64", before, after, breaks=now > may_have_been)
    elif may_be != may_have_been:
        before, after = described(was, may_have_been), described(now, may_be)
        yield Delta("cpu", "raised" if may_be > may_have_been else "lowered", "x86-64", before, after)


def _lost_code(old: Contents, new: Contents, importers: Mapping[str, Importer]) -> Iterator[Delta]:
    """Yield the signs that code was left out by mistake: users, or the wheel's other modules, still ask for it."""
    # With a new requirement, code may have moved to a distribution of its own.
    may_have_moved = any(
        "; extra ==" not in name for name in new.requirements.keys() - old.requirements.keys() - {"Python"}
    )
    for module, importer in importers.items():
        is_vital = importer.is_vital or old.modules[module].is_extension
        breaks = is_vital and ("." in module or not may_have_moved)
        yield Delta("fault", "added", module, new=f"it is gone, and {importer.name} still imports it", breaks=breaks)
    before, after = ({name.partition(".")[0] for name in side.modules} for side in (old, new))
    for top in sorted(before - after - importers.keys()):
        if not top.startswith("_") and not is_repository_name(f"{top}/") and not is_repository_name(f"{top}.py"):
            cause = f"`import {top}` fails{', unless a new requirement has it' if may_have_moved else ''}"
            yield Delta("fault", "added", top, new=cause, breaks=not may_have_moved)
    if old.binaries and not new.binaries and new.claims_a_platform:
        cause = "the wheel still claims a platform, and has no binary left"
        yield Delta("fault", "added", "no-binaries", new=cause, breaks=not may_have_moved)


def _new_faults(old: Contents, new: Contents) -> Iterator[Delta]:
    """Yield the errors of `check` that the old wheel did not have, or had for other binaries."""
    known = {sign for finding in old.errors for sign in _signs(finding)}
    fresh = [finding for finding in new.errors if finding.code in _FAULTS and not known.issuperset(_signs(finding))]
    # A binary that no tag allows makes the wheel's own tag false too.
    has_false_tag = any(finding.code == "false-tag" for finding in fresh)
    for finding in fresh:
        if finding.code != "no-policy" or not has_false_tag:
            cause = finding.message.partition("\n")[0]
            yield Delta("fault", "added", finding.code, new=f"{finding.file}: {cause}", breaks=True)


def _signs(finding: Finding) -> Iterator[tuple[str, str, str]]:
    """Yield what stays the same of a fault between releases: its code and file, with each binary that it names."""
    is_about_wheel = finding.file.endswith(".whl") or ".dist-info/" in finding.file
    file = "" if is_about_wheel else name_and_version(posixpath.basename(finding.file.partition(", ")[0]))[0]
    named = [] if is_about_wheel else _BINARY_NAME.findall(finding.message)
    for binary in ("", *named):
        yield finding.code, file, name_and_version(binary)[0]
