"""Has the real loader link each of the wheel's programs. None is run, since nobody knows what it would do."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.reports import Report
from truewheel.commands.verify.seal.contents import traced_files
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.platforms.auditing import loaded_with
from truewheel.results import Unexamined
from truewheel.util.limits import MIB
from truewheel.util.parallel import run_in_order
from truewheel.util.processes import ProcessResult
from truewheel.util.text import abbreviate

# What `ldd -r` sets: load everything, bind every symbol, print what is wrong, and stop before any code runs.
_TRACE = ("LD_TRACE_LOADED_OBJECTS=1", "LD_BIND_NOW=1", "LD_WARN=1")
_FAULT = re.compile(r"^.*(?:not found|undefined symbol|error while loading).*$", re.MULTILINE)
_MOST_FAULTS = 10
_LOADER_FOLDERS = ("/lib", "/lib64")


def link_programs(installation: Installation) -> None:
    """Record each program as linked, as failed, or as not examined."""
    absent = {f.file for f in installation.findings if f.code in ("absent-external", "absent-system-library")}
    linkable, unlinkable = [], []
    for node in installation.graph.links:
        if not node.is_program or any(fnmatchcase(node.location, glob) for glob in installation.settings.skip):
            continue
        installation.findings += _not_executable(installation, node)
        links = [link for _, link in loaded_with(installation.graph, node, installation.interpreter.machine.arch)]
        if findings := [*_missing_libraries(installation, node), *_foreign_loader(node)]:
            installation.findings += findings
        elif _command(installation, node) and absent.isdisjoint(link.need.name for link in links):
            linkable.append(node)
        elif links:  # A static program has nothing to link.
            unlinkable.append(node.location)
    jobs = ((MIB, partial(_link, installation, node)) for node in linkable)
    for node, process in zip(linkable, run_in_order(jobs, installation.settings.jobs), strict=True):
        _record(installation, node, process)
    if unlinkable:
        why = "the loader cannot be asked to link a program here, so its needs were only read"
        installation.not_examined.append(Unexamined(abbreviate(unlinkable), why))


def _missing_libraries(installation: Installation, program: Node) -> Iterator[Finding]:
    for link in installation.graph.links[program]:
        if link.kind == "missing" or (link.kind == "wheel" and not link.reachable):
            cause = f"is a program that needs {link.need.name}, and will not find it in the wheel"
            yield new_finding("outside-library", program.location, cause, "Run `truewheel repair` to bundle it.")


def _loader_of(program: Node) -> str | None:
    return getattr(program.images[0], "interpreter", None)


def _foreign_loader(program: Node) -> Iterator[Finding]:
    loader = _loader_of(program)
    if loader and posixpath.dirname(loader) not in _LOADER_FOLDERS:
        hint = "Link it with the system's usual loader, and not that of conda, Nix or a sysroot."
        yield new_finding("outside-file", program.location, f"is started by {loader}, which users will not have", hint)


def _not_executable(installation: Installation, program: Node) -> Iterator[Finding]:
    if installation.interpreter.machine.has_shell and not os.access(installation.file_of(program), os.X_OK):
        hint = "Give it the execute bit before it is packed, unless the package does that as it runs."
        yield new_finding("not-executable", program.location, "is a program that cannot be run as installed", hint)


def _command(installation: Installation, program: Node) -> list[str]:
    """Return the command that links a program without running it, or none if there is no such way."""
    runtime, path = installation.clean_env.runtime, str(installation.file_of(program))
    loader = _loader_of(program)
    if not loader or runtime.has_unknown_runner:
        return []
    if "musl" in loader:
        return [loader, "--list", path] if os.path.exists(loader) else []
    runner = list(runtime.runner)
    arguments = [path] if runtime.is_oldest else [loader, path]
    if runtime.cpu:  # The emulator has a loader of its own, which must not see the variables.
        return [runner[0], "-E", ",".join(_TRACE), *runner[1:], *arguments]
    return ["/usr/bin/env", *_TRACE, *runner, *arguments]


def _link(installation: Installation, program: Node) -> ProcessResult:
    clean_env = replace(installation.clean_env, logs_loader=False)
    return clean_env.run(_command(installation, program), clean_env.variables, clean_env.timeout).process


def _record(installation: Installation, program: Node, process: ProcessResult) -> None:
    faults = [line.strip() for line in _FAULT.findall(process.output) if "weak version" not in line]
    if process.status == 0 and not faults:
        installation.exercised.append(program.location)
        files = [str(installation.file_of(program)), *traced_files(process.output).values()]
        installation.reports.append(Report(libraries=files))
        return
    detail = "\n".join(faults[:_MOST_FAULTS]) or process.tail(_MOST_FAULTS) or process.describe_exit()
    hint = "Run `truewheel check` for the cause, and `truewheel repair` to bundle a library that is missing."
    cause = f"is a program that the loader cannot link:\n{detail}"
    installation.findings.append(new_finding("load-failure", program.location, cause, hint))
