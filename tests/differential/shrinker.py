"""Shrinks a project for as long as it still shows a fault."""

from dataclasses import replace

from differential.project import settled


def shrink(project, still_fails):
    """Return a project for which `still_fails` holds, and of which no one step simpler does."""
    tried = {project}
    while True:
        for candidate in map(settled, _simpler(project)):
            if candidate in tried or not candidate.entries:
                continue
            tried.add(candidate)
            if still_fails(candidate):
                project = candidate
                break
        else:
            return project


def _simpler(project):
    """Yield projects that are one step simpler, the longest steps first."""
    yield replace(project, binaries=tuple(replace(binary, traits=()) for binary in project.binaries))
    yield replace(project, options=())
    for binary in project.binaries:
        yield _without(project, binary)
    for binary in project.binaries:
        yield project.with_binary(replace(binary, traits=()))
    for binary in project.binaries:
        half = len(binary.traits) // 2
        for traits in (binary.traits[:half], binary.traits[half:], *_each_left_out(binary.traits)):
            yield project.with_binary(replace(binary, traits=traits))
    for options in _each_left_out(project.options):
        yield replace(project, options=options)
    for binary in project.binaries:
        yield from map(project.with_binary, _plainer(binary))
    if project.target != "windows":
        yield replace(project, target="glibc")


def _plainer(binary):
    for uses in _each_left_out(binary.uses):
        yield replace(binary, uses=uses)
    yield replace(binary, namesake="")
    yield replace(binary, place="package")
    if binary.place in ("prefix", "external", "dependency"):
        yield replace(binary, place="build")
    if binary.kind == "plugin":
        yield replace(binary, kind="library", place="package")
    if binary.kind in ("program", "ctypes"):
        yield replace(binary, kind="extension", place="package")


def _without(project, gone):
    """Remove a binary, and let its users use what it used."""
    binaries = []
    for binary in project.binaries:
        if binary != gone:
            uses = [name for used in binary.uses for name in (gone.uses if used == gone.name else [used])]
            namesake = "" if binary.namesake == gone.name else binary.namesake
            binaries.append(replace(binary, uses=tuple(sorted(set(uses))), namesake=namesake))
    return replace(project, binaries=tuple(binaries))


def _each_left_out(items):
    return [items[:index] + items[index + 1 :] for index in range(len(items))]
