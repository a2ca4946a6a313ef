"""Finds the externals and system libraries that this machine lacks, and the failures that they explain."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

from truewheel.analysis.resolver import is_external
from truewheel.binary.image import Need
from truewheel.commands.verify.attempts import Attempt
from truewheel.commands.verify.clean_env import ProbeResult
from truewheel.commands.verify.installation import Installation
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import LIB_PATH, Hint
from truewheel.graph import Node
from truewheel.platforms.auditing import loaded_with
from truewheel.results import Unexamined

_PYTHON_MISTAKE = re.compile(r"(Syntax|Indentation|Tab|ModuleNotFound|Name)Error|ImportError: cannot import name")


def _stem(path: str) -> str:
    """Return a library's name up to its first dot, since a process shows libfoo.so.1.2 for the symlink libfoo.so.1."""
    return re.split(r"[/\\]", path)[-1].partition(".")[0].lower()


def _is_declared(installation: Installation, name: str) -> bool:
    platform = installation.platform
    is_driver = platform.loaded_kind("", [os.path.basename(name)]) == "external"
    return is_driver or is_external(platform, Need(name), installation.settings.external)


def _asked_for(probed: ProbeResult) -> set[str]:
    """Return the libraries that a process asked for by ctypes, or asked the loader for in vain."""
    return {*(opened.name for opened in probed.report.opened), *(load.name for load in probed.report.not_found)}


def absent_libraries(installation: Installation, failed: Collection[ProbeResult]) -> list[str]:
    """Return the libraries that users' machines are to provide, and that cannot be loaded here."""
    platform, graph = installation.platform, installation.graph
    needs = {link.need.name for _, link in graph.all_links("external")}
    asked = {name for probed in failed for name in _asked_for(probed)}
    needs |= {name for name in asked if _is_declared(installation, name) and not os.path.dirname(name)}
    needs |= set(filter(platform.is_often_absent, [*asked, *(link.need.name for _, link in graph.all_links("system"))]))
    if failed and installation.clean_env.runtime.runner:  # Wine has not all of Windows's DLLs.
        needs |= {link.need.name for _, link in graph.all_links("system") if not link.need.delayed}
    wanted = {name if name.startswith("/") else os.path.basename(name) for name in needs}
    # One that was loaded is here, even if only the wheel knows how to find it and its bare name would fail.
    seen = {_stem(path) for report in installation.reports for path in report.libraries}
    names = sorted(name for name in wanted if _stem(name) not in seen)
    results = installation.probe_each([[f"load:{name}"] for name in names])
    return [name for name, probed in zip(names, results, strict=True) if probed.failure]


def explains(installation: Installation, attempt: Attempt, probed: ProbeResult, absent: Collection[str]) -> bool:
    """Tell whether there is evidence that an attempt failed for want of one of the `absent` libraries."""
    names = set(map(os.path.basename, absent))

    def is_blocked(node: Node) -> bool:
        links = loaded_with(installation.graph, node, installation.interpreter.machine.arch)
        return any(os.path.basename(link.need.name) in names for _, link in links)

    raised = probed.report.raised
    if not names or not raised or _PYTHON_MISTAKE.match(raised.summary):
        return False
    if attempt.node and is_blocked(attempt.node):
        return True
    # A wrapper may word the error as it likes, and Windows names only the file that was asked for.
    stems = {*map(_stem, names), *(_stem(node.name) for node in installation.graph.links if is_blocked(node))}
    words = {*map(_stem, _asked_for(probed)), *re.findall(r"[\w+-]+", f"{raised.summary} {raised.causes}".lower())}
    return bool(stems & words)


def findings(installation: Installation, absent: Iterable[str]) -> Iterator[Finding]:
    """Report each absent library."""
    for name in absent:
        if installation.platform.loaded_kind("", [name]) == "system" and not _is_declared(installation, name):
            cause = "is one of the tag's system libraries, and cannot be loaded here"
            hint: str = "Install the system package that has it."
            if installation.clean_env.runtime.is_oldest:
                hint = "It cannot be fetched. Verify without `--oldest`, on a machine that has it."
            yield new_finding("absent-system-library", name, cause, hint)
        else:
            hint = Hint("Verify on a machine that has it. If this one does, name its folder with ", LIB_PATH, ".")
            yield new_finding("absent-external", name, "is external, and cannot be loaded here", hint)


def needs_module(attempt: Attempt, module: str) -> Unexamined:
    """Return the entry for an attempt that went no further than a module that is not installed."""
    return Unexamined(attempt.subject, f"it needs the module {module}")
